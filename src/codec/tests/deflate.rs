//! sirocco, and our way of driving it, against zlib-rs.

use std::collections::BTreeSet;

use zlib_rs::{Deflate, DeflateFlush, Inflate, InflateFlush, Status};

use super::*;

const GZIP_WINDOW_BITS: u8 = 15 + 16;

/// What zlib-rs gets out of one member, and whether that was all of `stored` and sound.
fn reference(stored: &[u8]) -> (Vec<u8>, bool) {
    let (mut inflate, mut text) = (Inflate::new(true, GZIP_WINDOW_BITS), vec![0; 1 << 19]);
    let status = inflate.decompress(stored, &mut text, InflateFlush::NoFlush);
    text.truncate(inflate.total_out() as usize);
    (text, status == Ok(Status::StreamEnd) && inflate.total_in() == stored.len() as u64)
}

#[test]
fn damaged_members_give_the_reference_decoders_bytes_and_verdict() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..600 {
        let mut stored = Vec::new();
        let text = prose(random.usize(..if round % 4 == 0 { 200_000 } else { 2000 }), round);
        Codec::Gzip.compress(&text, Some(random.i32(0..4)), &mut stored).unwrap();
        let place = random.usize(10..stored.len());
        match round % 3 {
            0 => stored.truncate(place),
            _ => stored[place] ^= random.u8(..),
        }
        let (expected, is_sound) = reference(&stored);
        let mut decoder = open(Codec::Gzip, file(&stored), Start::Beginning, 1);
        let (got, outcome) = drain(&mut *decoder, random.usize(1..150_000));
        assert_eq!(outcome.is_ok(), is_sound, "round {round}");
        assert_eq!(got.len(), expected.len(), "round {round}");
        assert!(got == expected, "round {round}");
    }
}

#[test]
fn damage_right_after_a_full_buffer_loses_nothing_before_it() {
    let text = [&[255, 255, 199, 199, 255, 255, 255][..], &[87; 36]].concat();
    let mut sound = Vec::new();
    Codec::Gzip.compress(&text, Some(1), &mut sound).unwrap();
    for place in 10..sound.len() {
        let stored = [&sound[..place], &[65, 255, 255, 0]].concat();
        for buffer_size in 1..50 {
            let mut decoder = open(Codec::Gzip, file(&stored), Start::Beginning, 1);
            let (got, outcome) = drain(&mut *decoder, buffer_size);
            assert!(is_corrupt(&outcome));
            assert_eq!(got, reference(&stored).0, "{place} {buffer_size}");
        }
    }
}

#[test]
fn a_member_continues_from_a_block_at_any_bit() {
    let mut random = fastrand::Rng::with_seed(2);
    let noise: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(3000).collect();
    let mut shifts = BTreeSet::new();
    for round in 0..40 {
        // Noise makes a stored block, which has to find the file's own byte borders.
        let history = prose(if round % 2 == 0 { 40_000 } else { 300 } + round, 3);
        let rest = [&noise[..], &history[history.len() - 300..], b"and more"];
        let (mut deflate, mut stored) = (Deflate::new(6, true, GZIP_WINDOW_BITS), vec![0; 50_000]);
        let mut add = |text: &[u8], flush| {
            let end = deflate.total_out() as usize;
            deflate.compress(text, &mut stored[end..], flush).unwrap();
            deflate.total_out() as usize
        };
        let block_byte = add(&history, DeflateFlush::Block) as u64;
        add(rest[0], DeflateFlush::Block);
        add(rest[1], DeflateFlush::Block);
        let end = add(rest[2], DeflateFlush::Finish);
        let stored = [&stored[..end], &compress(Codec::Gzip, [&b"!"[..]])].concat();
        let expected = [&rest.concat()[..], b"!"].concat();
        let works = |shift: &u64| {
            let anchor = Anchor { stored_bit: 8 * block_byte + shift, decoded: 0 };
            let start = Start::Anchor { anchor, window: Some(history.clone()) };
            let decoder = Codec::Gzip.decoder(file(&stored), start, u64::MAX, &Workers::new(None));
            decoder.is_ok_and(
                |mut it| matches!(drain(&mut *it, 999), (got, Ok(())) if got == expected),
            )
        };
        let working: Vec<_> = (0..8).filter(works).collect();
        assert!(!working.is_empty(), "round {round}");
        shifts.extend(working);
    }
    assert_eq!(shifts.len(), 8);
}

#[test]
fn a_continued_member_ends_at_its_trailer_however_its_bytes_arrive() {
    for length in 0..300 {
        let text = prose(length, 4);
        let stored = compress(Codec::Gzip, [&text[..], b"!"]);
        let anchor = Anchor { stored_bit: 0, decoded: 0 };
        let start = Start::Anchor { anchor, window: Some(Vec::new()) };
        let mut decoder = open(Codec::Gzip, trickle(&stored[10..]), start, 1);
        assert_gives(drain(&mut *decoder, 100), &[&text[..], b"!"].concat());
    }
}
