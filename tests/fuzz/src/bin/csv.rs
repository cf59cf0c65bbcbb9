//! CSV rows agree with the `csv` crate, at any split size, and make valid Arrow.
#![no_main]

use libfuzzer_sys::fuzz_target;
use mrformats::batch::Layout;
use mrformats::batch::rows::{CsvLayout, Selection};
use mrformats::input::InputPosition;
use mrformats::record::encoding::Encoding;
use mrformats_fuzz::{Reading, plain_text, read, read_splits};
use serde_json::{Value, json};

fuzz_target!(|data: &[u8]| {
    let [flags, read_size, one, other, bytes @ ..] = data else { return };
    // With `is_any`, the header and the dialect are the fuzzer's too.
    let is_any = flags & 1 == 1;
    let wide = Encoding::Wide { unit: 2, big_endian: None };
    let layout = CsvLayout {
        text: plain_text(if is_any && flags & 2 == 2 { wide } else { Encoding::Utf8 }).into(),
        separator: (!is_any).then_some(b','),
        quote: Some(b'"'),
        escape: (is_any && flags & 4 == 4).then_some(b'\\'),
        has_header: !is_any || flags & 8 == 8,
        selection: Selection::default().into(),
    };
    let bytes = [if is_any { &b""[..] } else { b"a,b\n1,2\n" }, bytes].concat();
    let (input, _file) = Reading::skipping(*read_size).input(Layout::Csv(layout), &bytes);
    let (records, is_whole) = read(&input, InputPosition::default());
    if is_whole {
        assert_eq!(read_splits(&input, &[(*one).into(), (*other).into()]).0, records);
    }
    // A row with a backslash before a quote may be refused here, and not by the crate.
    if is_any || !is_whole || bytes.contains(&b'\\') || str::from_utf8(&bytes).is_err() {
        return;
    }
    // The line that is added is a row of its own unless the last quote is never closed.
    let marked = [&bytes[..], b"\nend"].concat();
    let reader = csv::ReaderBuilder::new().flexible(true).from_reader(&marked[..]);
    let mut rows: Vec<_> = reader.into_records().map(Result::unwrap).collect();
    rows.pop();
    let good =
        rows.iter().filter(|row| row.len() == 2).map(|row| json!({"a": row[0], "b": row[1]}));
    let ours = records.iter().map(|(_, row)| serde_json::from_slice::<Value>(row).unwrap());
    assert_eq!(ours.collect::<Vec<_>>(), good.collect::<Vec<_>>());
});
