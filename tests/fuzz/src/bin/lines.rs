//! Text through any splits and buffers must equal one plain left-to-right read.

#![no_main]

use std::sync::LazyLock;

use mrformats::codec::signature::Signature;
use mrformats::input::InputPosition;
use mrformats::record::encoding::Encoding;
use mrformats::record::lines::RecordStart;
use mrformats_fuzz::{Reading, Record, read, read_splits, text_layout};

const MARK: &[u8] = "\u{feff}".as_bytes();
static HASH: LazyLock<RecordStart> =
    LazyLock::new(|| RecordStart::new("#", None, 1 << 20).unwrap());

/// With `joined`, only a line that starts with `#` starts a record.
fn model(text: &[u8], ends: &[&[u8]], joined: bool) -> Vec<Record> {
    let (mut lines, mut start, mut at) = (Vec::<std::ops::Range<usize>>::new(), 0, 0);
    while start < text.len() {
        let end = ends.iter().find(|end| text[at..].starts_with(end));
        if end.is_none() && at < text.len() {
            at += 1;
            continue;
        }
        match lines.last_mut() {
            Some(last) if joined && !text[start..at].starts_with(b"#") => last.end = at,
            _ => lines.push(start..at),
        }
        at += end.map_or(0, |end| end.len());
        start = at;
    }
    lines.into_iter().map(|line| (line.start as u64, text[line].to_vec())).collect()
}

libfuzzer_sys::fuzz_target!(|input: (Reading, u8, bool, Vec<u8>, [u16; 4], &[u8])| {
    let (reading, choice, joined, mut delimiter, borders, text) = input;
    let encoding = match choice % 4 {
        0 => Encoding::Bytes,
        1 => Encoding::Utf8,
        wide => Encoding::Wide { unit: 1 << (wide - 1), big_endian: None },
    };
    delimiter.truncate(delimiter.len().min(8) / encoding.unit() * encoding.unit());
    let layout = text_layout(
        encoding.clone(),
        Some(delimiter.clone()).filter(|bytes| !bytes.is_empty()),
        joined.then(|| HASH.clone()),
    );
    let (input, _file) = reading.input(layout, text);
    let (records, is_sound) = read(&input, InputPosition::default());
    assert_eq!(read_splits(&input, &borders), (records.clone(), is_sound));
    let count = input.count().ok().map(|(count, _)| count);
    assert_eq!(count, is_sound.then_some(records.len() as u64));
    let may_be_refused = Signature::of(text).is_some()
        || matches!(text, [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, 0, 0xfe, 0xff, ..]);
    if encoding.unit() > 1 || text.starts_with(MARK) || may_be_refused {
        return;
    }

    let is_good = |(_, line): &Record| {
        reading.max_record_size.is_none_or(|size| line.len() <= usize::from(size) + 1)
            && (matches!(encoding, Encoding::Bytes) || str::from_utf8(line).is_ok())
    };
    let ends: &[&[u8]] =
        if delimiter.is_empty() { &[b"\r\n", b"\r", b"\n"] } else { &[&delimiter] };
    let mut expected = model(text, ends, joined);
    let first_bad = expected.iter().position(|record| !is_good(record));
    match first_bad {
        Some(bad) if !reading.skip_bad_records => expected.truncate(bad),
        _ => expected.retain(is_good),
    }
    assert_eq!((records, is_sound), (expected, reading.skip_bad_records || first_bad.is_none()));
});
