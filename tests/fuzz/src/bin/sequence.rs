//! A SequenceFile may hold anything. If it reads whole, its splits must give the same records.

#![no_main]

use mrformats::batch::{Layout, SequenceMode};
use mrformats::codec::Codec;
use mrformats::input::InputPosition;
use mrformats::record::writable::write_vlong;
use mrformats_fuzz::{Damage, Reading, compress, read, read_splits};

const MARKER: &[u8] = b"\xff\xff\xff\xff0123456789abcdef";
const CLASSES: [&str; 12] = [
    "Text",
    "BytesWritable",
    "IntWritable",
    "VLongWritable",
    "FloatWritable",
    "BooleanWritable",
    "NullWritable",
    "MapWritable",
    "SortedMapWritable",
    "MD5Hash",
    "ArrayPrimitiveWritable",
    "Unknown",
];

/// Serialised values.
type Group = Vec<Vec<u8>>;

#[derive(PartialEq)]
enum Packing {
    Plain,
    ByRecord,
    ByBlock,
}

fn prefixed(bytes: &[u8], out: &mut Vec<u8>) {
    write_vlong(bytes.len() as i64, out);
    out.extend(bytes);
}

/// Keys are NullWritable. A marker precedes each group of values.
fn sequence_file(class: &str, packing: &Packing, groups: &[Group]) -> Vec<u8> {
    let pack = |bytes: Vec<u8>| compress(Codec::Snappy, &[bytes]);
    let name = |class| format!("org.apache.hadoop.io.{class}");
    let mut out = b"SEQ\x06".to_vec();
    ["NullWritable", class].iter().for_each(|class| prefixed(name(*class).as_bytes(), &mut out));
    out.extend([*packing != Packing::Plain, *packing == Packing::ByBlock].map(u8::from));
    if *packing != Packing::Plain {
        prefixed(name("compress.SnappyCodec").as_bytes(), &mut out);
    }
    out.extend([0; 4].iter().chain(&MARKER[4..]));
    for values in groups {
        out.extend(MARKER);
        if *packing == Packing::ByBlock {
            let mut lengths = Vec::new();
            values.iter().for_each(|value| write_vlong(value.len() as i64, &mut lengths));
            write_vlong(values.len() as i64, &mut out);
            for section in [vec![0; values.len()], vec![], lengths, values.concat()] {
                prefixed(&pack(section), &mut out);
            }
            continue;
        }
        for value in values.iter().cloned() {
            let value = if *packing == Packing::ByRecord { pack(value) } else { value };
            out.extend([&(value.len() as u32).to_be_bytes()[..], &[0; 4], &value].concat());
        }
    }
    out
}

libfuzzer_sys::fuzz_target!(|input: (Reading, [u8; 3], [u16; 3], Damage, Vec<Group>)| {
    let (reading, choices, borders, damage, groups) = input;
    let [class, packing, mode] = choices.map(usize::from);
    let packing = &[Packing::Plain, Packing::ByRecord, Packing::ByBlock][packing % 3];
    let mode = [SequenceMode::Typed, SequenceMode::Text, SequenceMode::Binary][mode % 3];
    let sound = sequence_file(CLASSES[class % CLASSES.len()], packing, &groups);
    let stored = damage.apply(sound.clone());
    let (input, _file) = reading.input(Layout::Sequence(mode), &stored);
    let (records, is_sound) = read(&input, InputPosition::default());

    // A record that holds the marker cannot be told from a real one, so that must be an error.
    let (by_splits, splits_are_sound) = read_splits(&input, &borders);
    assert!(!(is_sound && splits_are_sound) || by_splits == records);
    if stored == sound && is_sound {
        assert_eq!(records.len(), groups.iter().map(Vec::len).sum::<usize>());
    }
});
