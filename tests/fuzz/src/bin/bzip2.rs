//! A bzip2 file must get the reference decoder's verdict, and cutting it in two must lose nothing.

#![no_main]

use std::io::Read;
use std::sync::Arc;

use bzip2::bufread::MultiBzDecoder;
use mrformats::codec::{Codec, Source, Start};
use mrformats::parallel::Workers;
use mrformats_fuzz::{Damage, compress, drain, open};

libfuzzer_sys::fuzz_target!(|input: (u16, Vec<Vec<u8>>, Damage)| {
    let (border, streams, damage) = input;
    let stored = damage.apply(compress(Codec::Bzip2, &streams));
    let source = Source::File(Arc::new(stored.clone()));
    let border = u64::from(border) % (stored.len() as u64 + 1);
    let mut first =
        Codec::Bzip2.decoder(source, Start::Beginning, border, &Workers::new(Some(2))).unwrap();
    let mut second = open(Codec::Bzip2, &stored, Start::FirstBlockFrom(border), 2);
    let (Some((text, is_sound)), Some(rest)) = (drain(&mut *first, 999), drain(&mut *second, 999))
    else {
        return;
    };

    let mut expected = Vec::new();
    let verdict = MultiBzDecoder::new(&stored[..]).read_to_end(&mut expected);
    assert!(stored.is_empty() || is_sound == verdict.is_ok());
    if is_sound {
        assert_eq!(text, expected);
        let owned = first.owned_end().map_or(text.len(), |end| end as usize);
        assert_eq!(rest, (text[owned..].to_vec(), true));
    }
});
