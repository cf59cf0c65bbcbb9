//! Splits, chance markers and damage; and mibz2 against the reference decoder.

use ::bzip2::bufread::MultiBzDecoder;

use super::*;
use crate::codec::bzip2::markers::markers_in;

/// The bytes of the blocks that start between two stored bytes.
fn read_share(stored: &[u8], start: usize, end: usize, threads: usize) -> Result<Vec<u8>> {
    let (first, workers) = (Start::FirstBlockFrom(start as u64), Workers::new(Some(threads)));
    let mut decoder = Codec::Bzip2.decoder(file(stored), first, end as u64, &workers)?;
    let (mut text, mut buffer) = (Vec::new(), vec![0; 30_000]);
    while decoder.owned_end().is_none() {
        match decoder.read(&mut buffer)? {
            0 => return Ok(text),
            count => text.extend(&buffer[..count]),
        }
    }
    text.truncate(decoder.owned_end().unwrap() as usize - start);
    Ok(text)
}

fn read_shares(stored: &[u8], size: usize, threads: usize) -> Result<Vec<u8>> {
    let starts = (0..stored.len()).step_by(size);
    let shares = starts.map(|start| read_share(stored, start, start + size, threads));
    Ok(shares.collect::<Result<Vec<_>>>()?.concat())
}

/// A block's header has a bit for each byte value in use. These values spell the marker there.
fn text_with_chance_markers(length: usize) -> Vec<u8> {
    let values: Vec<u8> =
        (0..48).filter(|bit| 0x3141_5926_5359_u64 >> (47 - bit) & 1 == 1).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut text: Vec<u8> = (0..2 * length).map(|_| values[random.usize(..values.len())]).collect();
    text.dedup(); // A run's count would be one more value.
    text.truncate(length);
    text
}

#[test]
fn each_block_belongs_to_exactly_one_share() {
    let text = prose(450_000, 1);
    let stored = compress(Codec::Bzip2, [&[], &text[..250_000], &[], &text[250_000..]]);
    for (size, threads) in [(5000, 1), (20_011, 3), (70_000, 2), (stored.len(), 4)] {
        assert!(read_shares(&stored, size, threads).unwrap() == text, "size {size}");
    }
    let stored = compress(Codec::Bzip2, text[..90].chunks(30));
    for size in 1..stored.len() {
        assert_eq!(read_shares(&stored, size, 2).unwrap(), text[..90], "size {size}");
    }
}

#[test]
fn a_marker_that_occurs_by_chance_does_no_harm() {
    let text = text_with_chance_markers(350_000);
    let stored = compress(Codec::Bzip2, [&text[..]]);
    let markers = markers_in(&stored);
    assert_eq!(markers.len(), 2 * 4);
    for threads in [1, 3] {
        assert_gives(read(Codec::Bzip2, &stored, threads), &text);
        for border in markers.iter().flat_map(|bit| [bit / 8, bit / 8 + 1]).map(|at| at as usize) {
            let halves = [(0, border), (border, stored.len())];
            let halves =
                halves.map(|(start, end)| read_share(&stored, start, end, threads).unwrap());
            assert!(halves.concat() == text, "border {border}");
        }
    }
}

#[test]
fn a_damaged_marker_or_block_fails_the_share_before_it() {
    let stored = compress(Codec::Bzip2, [&prose(350_000, 2)[..]]);
    let starts: Vec<_> = markers_in(&stored).iter().map(|bit| *bit as usize / 8).collect();
    for (offset, cause) in [(2, "marker"), (7, "checksum")] {
        let mut damaged = stored.clone();
        damaged[starts[2] + offset] ^= 1;
        let error = read_share(&damaged, starts[1], starts[1] + 1, 2).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::Corrupt) && error.cause().contains(cause));
    }
}

#[test]
fn a_damaged_first_block_is_not_taken_for_a_chance_marker() {
    let mut stored = compress(Codec::Bzip2, [&prose(250_000, 3)[..]]);
    let second = markers_in(&stored)[1] as usize / 8;
    stored[second + 500] ^= 1;
    assert!(is_corrupt(&read_share(&stored, second - 9, stored.len(), 2).map(drop)));
}

#[test]
fn long_runs_expand_as_they_are_read() {
    let mut random = fastrand::Rng::with_seed(4);
    let runs = (0..30_000)
        .map(|n| vec![random.u8(..6); random.usize(1..if n % 2 == 0 { 7 } else { 900 })]);
    let text = runs.collect::<Vec<_>>().concat();
    let mut stored = compress(Codec::Bzip2, [&text[..]]);
    assert_gives(read(Codec::Bzip2, &stored, 2), &text);
    stored[11] ^= 1;
    let (got, outcome) = read(Codec::Bzip2, &stored, 2);
    assert!(got.is_empty() && is_corrupt(&outcome));
}

#[test]
fn damaged_streams_get_the_reference_decoders_verdict() {
    let mut random = fastrand::Rng::with_seed(5);
    let sound = compress(Codec::Bzip2, prose(3000, 5).chunks(2000));
    for round in 0..3000 {
        let mut stored = sound.clone();
        let place = random.usize(..if round % 2 == 0 { 150 } else { sound.len() });
        stored[place] ^= 1 << random.u8(..8);
        let mut expected = Vec::new();
        let verdict = MultiBzDecoder::new(&stored[..]).read_to_end(&mut expected);
        let (got, outcome) = read(Codec::Bzip2, &stored, 1);
        assert_eq!(outcome.is_ok(), verdict.is_ok(), "round {round}: {outcome:?}");
        assert!(outcome.is_err() || got == expected, "round {round}");
    }
}

#[test]
fn a_block_that_hadoop_randomised_reads_at_any_bit() {
    // Hadoop's BZip2Codec wrote this, from the text below.
    let stream = include_bytes!("../../../tests/data/randomised.bz2");
    let text = b"again and again\n".repeat(2000);
    for shift in 0..8 {
        let shifted =
            stream.windows(2).map(|two| (u16::from_be_bytes([two[0], two[1]]) >> shift) as u8);
        let start = Start::FirstBlockFrom(1);
        let mut decoder = open(Codec::Bzip2, file(&shifted.collect::<Vec<_>>()), start, 1);
        assert!(drain(&mut *decoder, 999).0 == text, "shift {shift}");
    }
    let mut damaged = stream.to_vec();
    damaged[11] ^= 1;
    assert!(is_corrupt(&read(Codec::Bzip2, &damaged, 1).1));
}
