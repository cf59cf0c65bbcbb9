//! What every codec must do, and the samples and readers that the other tests share.

mod bzip2;
mod checkpoints;
mod deflate;

use std::io::{self, Read};
use std::sync::Arc;

use super::{Anchor, CODECS, Codec, Decoder, Source, Start};
use crate::error::{Error, ErrorKind, Result};
use crate::parallel::{Workers, interrupt};
use crate::storage::ReadAt;

fn codecs() -> impl Iterator<Item = Codec> {
    CODECS.iter().map(|row| row.0)
}

/// Lines of words, which compress about as prose does.
fn prose(length: usize, seed: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let words: Vec<String> =
        (0..500).map(|n| (0..2 + n % 7).map(|_| random.lowercase()).collect()).collect();
    let mut text = Vec::new();
    while text.len() < length {
        text.extend(words[random.usize(..words.len())].bytes());
        text.push(if random.u8(..8) == 0 { b'\n' } else { b' ' });
    }
    text.truncate(length);
    text
}

/// One stream for each piece, at the fastest level.
fn compress<'a>(codec: Codec, pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let (mut stored, level) = (Vec::new(), codec.level(Some(1)).ok());
    pieces.into_iter().for_each(|piece| codec.compress(piece, level, &mut stored).unwrap());
    stored
}

fn file(stored: &[u8]) -> Source {
    Source::File(Arc::new(stored.to_vec()))
}

/// A pipe that gives one byte at a time.
fn trickle(stored: &[u8]) -> Source {
    struct Trickle(io::Cursor<Vec<u8>>);
    impl Read for Trickle {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(&mut buffer[..1])
        }
    }
    Source::Pipe(Box::new(Trickle(io::Cursor::new(stored.to_vec()))))
}

fn open(codec: Codec, source: Source, start: Start, threads: usize) -> Box<dyn Decoder> {
    codec.decoder(source, start, u64::MAX, &Workers::new(Some(threads))).unwrap()
}

/// Everything up to the end or the first error.
fn drain(decoder: &mut dyn Decoder, buffer_size: usize) -> (Vec<u8>, Result<()>) {
    let (mut text, mut buffer) = (Vec::new(), vec![0; buffer_size]);
    loop {
        match decoder.read(&mut buffer) {
            Ok(count) if count > 0 => text.extend(&buffer[..count]),
            outcome => return (text, outcome.map(drop)),
        }
    }
}

fn read(codec: Codec, stored: &[u8], threads: usize) -> (Vec<u8>, Result<()>) {
    drain(&mut *open(codec, file(stored), Start::Beginning, threads), 100_000)
}

#[track_caller]
fn assert_gives((text, outcome): (Vec<u8>, Result<()>), expected: &[u8]) {
    outcome.unwrap();
    assert!(text == expected, "got {} bytes, unlike the {} expected", text.len(), expected.len());
}

fn is_corrupt(outcome: &Result<()>) -> bool {
    outcome.as_ref().is_err_and(|error| matches!(error.kind(), ErrorKind::Corrupt))
}

#[test]
fn streams_read_whole_through_any_buffer() {
    let text = prose(700_000, 1);
    for codec in codecs() {
        let stored = compress(codec, [&text[..10], &[], &text[10..600_000], &text[600_000..], &[]]);
        for size in [7, 32 << 10, (32 << 10) + 1, 70_000, 1 << 20] {
            assert_gives(drain(&mut *open(codec, file(&stored), Start::Beginning, 2), size), &text);
        }
        let mut decoder = open(codec, trickle(&stored), Start::Beginning, 2);
        assert_gives(drain(&mut *decoder, 40_000), &text);
    }
}

#[test]
fn decompress_appends_up_to_its_limit() {
    let text = prose(300_000, 2);
    for codec in codecs() {
        let stored = compress(codec, text.chunks(200_000));
        let error = codec.decompress(&stored, text.len() - 1, &mut Vec::new()).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::TooLarge), "{codec:?}");
        assert!(is_corrupt(&codec.decompress(&stored[..99], usize::MAX, &mut Vec::new())));
        for limit in [text.len(), usize::MAX] {
            let mut out = b"kept".to_vec();
            codec.decompress(&stored, limit, &mut out).unwrap();
            assert!(out == [b"kept", &text[..]].concat(), "{codec:?}");
        }
        codec.decompress(&compress(codec, [&[][..]]), 0, &mut Vec::new()).unwrap();
    }
}

#[test]
fn a_cut_inside_a_stream_is_corrupt_after_the_bytes_before_it() {
    let text = prose(600, 3);
    for codec in codecs() {
        let border = compress(codec, [&text[..300]]).len();
        let stored = compress(codec, text.chunks(300));
        for cut in (1..stored.len()).filter(|&cut| cut != border) {
            let (got, outcome) = read(codec, &stored[..cut], 2);
            assert!(is_corrupt(&outcome), "{codec:?} cut at {cut}");
            assert!(outcome.unwrap_err().cause().contains("truncated"), "{codec:?} cut at {cut}");
            assert!(text.starts_with(&got) && (cut < border || got.len() >= 300));
        }
    }
}

#[test]
fn no_flipped_bit_gets_past_a_checksum() {
    let text = prose(300, 4);
    for codec in codecs() {
        let stored = compress(codec, [&text[..]]);
        let has_checksum = !matches!(codec, Codec::Snappy | Codec::Lz4);
        for bit in 0..8 * stored.len() {
            let mut damaged = stored.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            let (got, outcome) = read(codec, &damaged, 1);
            let harmless = outcome.is_ok() && (got == text || !has_checksum);
            assert!(harmless || is_corrupt(&outcome), "{codec:?}, bit {bit}: {outcome:?}");
        }
    }
}

#[test]
fn trailing_junk_is_corrupt_after_the_whole_text_and_stays_so() {
    for codec in codecs() {
        for junk in [&b"\n"[..], b"\0\0\0!", b"some more lines\n"] {
            let stored = [&compress(codec, [&b"a\nb\n"[..]])[..], junk].concat();
            let mut decoder = open(codec, file(&stored), Start::Beginning, 2);
            let (got, outcome) = drain(&mut *decoder, 100);
            assert!(got == b"a\nb\n" && is_corrupt(&outcome), "{codec:?}, {junk:?}");
            assert!(is_corrupt(&drain(&mut *decoder, 100).1));
        }
    }
}

#[test]
fn wrong_contents_name_the_option_that_helps() {
    let cause = |codec, stored: &[u8]| read(codec, stored, 1).1.unwrap_err().cause().to_owned();
    for codec in codecs() {
        assert!(cause(codec, b"just some text\n").contains("compression=None"), "{codec:?}");
    }
    let zstd = compress(Codec::Zstd, [&b"text"[..]]);
    assert!(cause(Codec::Gzip, &zstd).contains("compression=\"zstd\""));
}

#[test]
fn an_empty_file_is_whole_only_where_hadoop_says_so() {
    for codec in codecs() {
        let is_whole = matches!(codec, Codec::Bzip2 | Codec::Snappy | Codec::Lz4);
        assert_eq!(read(codec, b"", 1).1.is_ok(), is_whole, "{codec:?}");
    }
}

#[test]
fn short_streams_read_alike_on_any_threads_even_when_damaged() {
    let text = prose(5 << 20, 5);
    for (codec, size) in [(Codec::Gzip, 60_000), (Codec::Zstd, 1 << 20), (Codec::Zstd, 900)] {
        let mut stored = compress(codec, text.chunks(size));
        assert_gives(read(codec, &stored, 3), &text);
        let place = stored.len() * 2 / 3;
        stored[place] ^= 0x10;
        let (serial, parallel) = (read(codec, &stored, 1), read(codec, &stored, 3));
        assert!(serial.0 == parallel.0 && is_corrupt(&serial.1) && is_corrupt(&parallel.1));
    }
}

#[test]
fn false_magic_numbers_and_sudden_long_streams_do_no_harm() {
    let inner = compress(Codec::Gzip, prose(3 << 20, 6).chunks(5000));
    let (long, mut stored) = (vec![b'x'; 20 << 20], Vec::new());
    for piece in inner.chunks(200_000) {
        Codec::Gzip.compress(piece, Some(0), &mut stored).unwrap();
    }
    stored.extend(compress(Codec::Gzip, [&long[..], &inner]));
    assert_gives(read(Codec::Gzip, &stored, 3), &[&inner[..], &long, &inner].concat());
}

#[test]
fn decoding_resumes_at_the_start_of_any_stream() {
    let (text, size) = (prose(1_500_000, 7), 70_000);
    for codec in codecs() {
        let stored = compress(codec, text.chunks(size));
        let mut decoder = open(codec, file(&stored), Start::Beginning, 3);
        assert_gives(drain(&mut *decoder, 1 << 18), &text);
        for decoded in [0, size - 1, size, 1_000_000, text.len()] {
            let anchor = decoder.anchor_before(decoded as u64).unwrap();
            assert_eq!(anchor.decoded as usize, decoded / size * size, "{codec:?}");
            let mut resumed = open(codec, file(&stored), Start::Anchor { anchor, window: None }, 2);
            assert_gives(drain(&mut *resumed, 1 << 18), &text[anchor.decoded as usize..]);
        }
    }
}

#[test]
fn a_false_anchor_is_an_error() {
    for codec in codecs() {
        let stored = compress(codec, [&prose(1000, 8)[..]]);
        for stored_bit in [3, 80, 8 * stored.len() as u64, u64::MAX - 7] {
            let start = Start::Anchor { anchor: Anchor { stored_bit, decoded: 5 }, window: None };
            let decoder = codec.decoder(file(&stored), start, u64::MAX, &Workers::new(Some(2)));
            assert!(decoder.and_then(|mut it| drain(&mut *it, 100).1).is_err(), "{codec:?}");
        }
    }
}

#[test]
fn a_failing_source_keeps_its_kind_of_error() {
    struct Shrunk(Vec<u8>);
    impl ReadAt for Shrunk {
        fn size(&self) -> u64 {
            self.0.size()
        }

        fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
            if offset > 0 { Err(Error::changed("gone")) } else { self.0.read_exact_at(buffer, 0) }
        }
    }
    let text = prose(800_000, 9);
    for codec in codecs() {
        let source = Source::File(Arc::new(Shrunk(compress(codec, [&text[..]]))));
        let (_, outcome) = drain(&mut *open(codec, source, Start::Beginning, 2), 1 << 18);
        assert!(matches!(outcome.unwrap_err().kind(), ErrorKind::Changed), "{codec:?}");
    }
}

#[test]
fn endless_empty_streams_can_be_interrupted_and_nothing_is_lost() {
    for codec in codecs() {
        let empty = compress(codec, [&[][..]]);
        let stored = [empty.repeat(400_000 / empty.len()), compress(codec, [&b"end"[..]])].concat();
        let mut decoder = open(codec, file(&stored), Start::Beginning, 2);
        let checks = std::cell::Cell::new(0);
        let impatient = move || match checks.replace(checks.get() + 1) {
            0 => Ok(()),
            _ => Err(Error::invalid("stop")),
        };
        let (got, outcome) = interrupt::with(impatient, || drain(&mut *decoder, 100));
        assert!(got.is_empty() && outcome.unwrap_err().cause() == "stop", "{codec:?}");
        assert_gives(drain(&mut *decoder, 100), b"end");
    }
}

#[test]
fn a_level_that_the_codec_lacks_is_refused() {
    for codec in codecs() {
        let error = codec.compress(b"text", Some(23), &mut Vec::new()).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::Invalid));
    }
}
