//! Every codec made of streams, Snappy's and LZ4's framings among them: all routes must agree.

#![no_main]

use mrformats::codec::{Codec, Start};
use mrformats_fuzz::{Damage, MOST_DECODED, blames_the_input, compress, drain, open};

/// Each codec, and a header from which the search can find framings that we never write.
const STARTS: [(Codec, &[u8]); 10] = [
    (Codec::Gzip, b""),
    (Codec::Deflate, b""),
    (Codec::Zstd, b""),
    (Codec::Xz, b""),
    (Codec::Snappy, b""),
    (Codec::Snappy, b"\xff\x06\0\0sNaPpY"),
    (Codec::Snappy, b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01"),
    (Codec::Lz4, b""),
    (Codec::Lz4, b"\x04\x22\x4d\x18\x40\x40\xc0"),
    (Codec::Lz4, b"\x02\x21\x4c\x18"),
];

libfuzzer_sys::fuzz_target!(|input: (u8, u16, Vec<Vec<u8>>, Damage)| {
    let (choice, buffer_size, streams, damage) = input;
    let (codec, header) = STARTS[usize::from(choice) % STARTS.len()];
    let stored = match header {
        [] => damage.apply(compress(codec, &streams)),
        _ => [header, &damage.apply(streams.concat())].concat(),
    };
    let read = |threads, size| drain(&mut *open(codec, &stored, Start::Beginning, threads), size);
    let Some((text, is_sound)) = read(1, 1 << 17) else { return };
    let Some(again) = read(2, usize::from(buffer_size) + 1) else { return };
    assert_eq!((&text, is_sound), (&again.0, again.1));

    let mut whole = Vec::new();
    let outcome = codec.decompress(&stored, 2 * MOST_DECODED, &mut whole).map_err(blames_the_input);
    assert!(stored.is_empty() || outcome.is_ok() == is_sound);
    assert!(!is_sound || whole == text);
});
