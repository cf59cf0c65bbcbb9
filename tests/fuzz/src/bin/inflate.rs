//! One gzip member must give what zlib-rs gives, up to the same fault.

#![no_main]

use mrformats::codec::{Codec, Start};
use mrformats_fuzz::{Damage, compress, drain, open};
use zlib_rs::{Inflate, InflateFlush, Status};

libfuzzer_sys::fuzz_target!(|input: (Vec<u8>, Damage)| {
    let stored = input.1.apply(compress(Codec::Gzip, &[input.0]));
    let mut decoder = open(Codec::Gzip, &stored, Start::Beginning, 1);
    let Some((text, is_sound)) = drain(&mut *decoder, 1 << 16) else { return };

    let (mut reference, mut expected) = (Inflate::new(true, 15 + 16), vec![0; text.len() + 999]);
    let status = reference.decompress(&stored, &mut expected, InflateFlush::NoFlush);
    expected.truncate(reference.total_out() as usize);
    match status {
        Ok(Status::StreamEnd) if reference.total_in() < stored.len() as u64 => {
            assert!(text.starts_with(&expected));
        }
        _ => assert_eq!((text, is_sound), (expected, status == Ok(Status::StreamEnd))),
    }
});
