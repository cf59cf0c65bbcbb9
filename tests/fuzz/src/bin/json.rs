//! JSON rows agree with `serde_json`, at any split size, and make valid Arrow.
#![no_main]

use libfuzzer_sys::fuzz_target;
use mrformats::batch::Layout;
use mrformats::batch::rows::{JsonLayout, Selection};
use mrformats::input::InputPosition;
use mrformats::record::encoding::Encoding;
use mrformats_fuzz::{Reading, plain_text, read, read_splits};
use serde_json::Value;

fuzz_target!(|data: &[u8]| {
    let [flags, read_size, border, bytes @ ..] = data else { return };
    let (multiline, has_columns) = (flags & 1 == 1, flags & 2 == 2);
    let columns = has_columns.then(|| vec!["a".into(), "b.c".into()]);
    let selection = Selection::new(columns, None, true).unwrap().into();
    let layout = JsonLayout { text: plain_text(Encoding::Utf8).into(), multiline, selection };
    let (input, _file) = Reading::skipping(*read_size).input(Layout::Json(layout), bytes);
    let (records, is_whole) = read(&input, InputPosition::default());
    if !is_whole {
        return;
    }
    assert_eq!(read_splits(&input, &[(*border).into()]).0, records);
    assert_eq!(input.count().unwrap().0, records.len() as u64);
    let rows = || records.iter().map(|(_, row)| serde_json::from_slice::<Value>(row).ok());
    if multiline {
        if let (Ok(Value::Array(items)), false) = (serde_json::from_slice(bytes), has_columns) {
            assert!(rows().map(|row| row.map(plain)).eq(items.into_iter().map(plain).map(Some)));
        }
        return;
    }
    let mut offset = 0;
    for line in bytes.split(|byte| b"\n\r".contains(byte)) {
        let ours = records.iter().position(|record| record.0 == offset);
        offset += line.len() as u64 + 1;
        match serde_json::from_slice::<Value>(line) {
            Ok(value) if has_columns => assert_eq!(ours.is_some(), value.is_object()),
            Ok(value) => {
                assert_eq!(rows().nth(ours.unwrap()).unwrap().map(plain), Some(plain(value)))
            }
            // Python takes more than the standard does.
            Err(error) => {
                let has = |part: &[u8]| memchr::memmem::find(line, part).is_some();
                let is_pythons = [&b"NaN"[..], b"Infinity", b"\\ud", b"\\uD", b"\xef\xbb\xbf"]
                    .into_iter()
                    .any(has);
                let is_limit =
                    ["out of range", "recursion"].iter().any(|it| error.to_string().contains(it));
                assert!(ours.is_none() || is_pythons || is_limit, "{error}");
            }
        }
    }
});

/// `-0` is an integer to Python and a float to `serde_json`.
fn plain(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(plain).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, it)| (key, plain(it))).collect(),
        number if number.as_f64() == Some(0.0) => 0.into(),
        other => other,
    }
}
