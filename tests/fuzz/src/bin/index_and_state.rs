//! A record index and a reader's state may hold anything, with their checksums and fingerprints right.

#![no_main]

use std::sync::{Arc, LazyLock};

use mrformats::batch::Position;
use mrformats::codec::Anchor;
use mrformats::error::Result;
use mrformats::input::{Index, Input, InputPosition, ResumePoint, State};
use mrformats::record::encoding::Encoding;
use mrformats_fuzz::{Damage, Reading, blames_the_input, read, text_layout};
use tempfile::NamedTempFile;

struct Sample {
    input: Arc<Input>,
    index: Vec<u8>,
    _file: NamedTempFile,
}

static SAMPLE: LazyLock<Sample> = LazyLock::new(|| {
    let text: String = (0..150).map(|number| format!("{number}\n")).collect();
    let (once, _file) =
        Reading::PLAIN.input(text_layout(Encoding::Utf8, None, None), text.as_ref());
    let input = Arc::new(once.with_segments([&once.segments[..]; 2].concat()));
    Sample { index: Index::new(input.clone(), None).unwrap().0.to_bytes().unwrap(), input, _file }
});

fn look_up(stored: Vec<u8>, wanted: [u64; 3]) -> Result<()> {
    let index = Index::from_bytes(SAMPLE.input.clone(), stored)?;
    let mut wanted: Vec<_> = wanted.iter().filter_map(|n| n.checked_rem(index.records())).collect();
    wanted.sort();
    wanted.dedup();
    if let [first, .., last] = wanted[..] {
        read(&index.range(first..last)?.into(), InputPosition::default());
    }
    wanted.iter().for_each(|&record| drop(index.get(record)));
    let (count, mut take, mut found) = (wanted.len(), index.take(wanted)?, 0);
    while let picks @ [_, ..] = &take.next_picks(1 << 20)?[..] {
        found += picks.iter().map(|picks| picks.records.len()).sum::<usize>();
    }
    assert_eq!(found, count);
    Ok(())
}

fn resume(bookmark: InputPosition, share: Option<usize>, damage: &Damage) -> Result<()> {
    let whole = &SAMPLE.input;
    let input = share.map_or(Ok(whole.clone()), |index| whole.shard(index % 2, 2).map(Arc::new))?;
    let json = damage.apply(input.state(ResumePoint { bookmark, growth: None })?.to_json().into());
    let state = State::from_json(&String::from_utf8_lossy(&json))?;
    if let Ok(ResumePoint { bookmark, .. }) = input.resume_point(&state) {
        assert!(input.bytes_before(bookmark) <= input.length);
        read(&input, bookmark);
    }
    let other = share.map(|index| whole.shard(1 - index % 2, 2)?.state(ResumePoint::default()));
    let states: Vec<_> = [state].into_iter().chain(other.transpose()?).collect();
    read(&whole.remaining(&states)?.shard(0, 2)?.into(), InputPosition::default());
    Ok(())
}

type RawPosition = Option<(u64, usize, Option<(u64, u64)>)>;

libfuzzer_sys::fuzz_target!(|input: (bool, [u64; 3], u8, RawPosition, Option<usize>, Damage)| {
    let (is_index, wanted, segment, place, share, damage) = input;
    let position = place.map(|(offset, skip, anchor)| {
        let anchor = anchor.map(|(stored_bit, decoded)| Anchor { stored_bit, decoded });
        Position { offset, skip, anchor }
    });
    let outcome = match is_index {
        true => look_up(damage.apply(SAMPLE.index.clone()), wanted),
        false => resume(InputPosition { segment: segment.into(), position }, share, &damage),
    };
    outcome.unwrap_or_else(blames_the_input);
});
