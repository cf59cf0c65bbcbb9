//! A checkpoint index may hold anything, even with its table's checksum right.

#![no_main]

use std::fs;
use std::sync::{Arc, LazyLock};

use mrformats::codec::checkpoints::Checkpoints;
use mrformats::codec::{Codec, Source};
use mrformats::parallel::Workers;
use mrformats::storage::{FileInfo, LocalStore, Storage, Store};
use mrformats_fuzz::{Damage, blames_the_input, compress};

const FOOTER_SIZE: usize = 24;

struct Sample {
    stored: Arc<Vec<u8>>,
    file: FileInfo,
    index: Vec<u8>,
}

static SAMPLE: LazyLock<Sample> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let (data, index) = (folder.path().join("data"), folder.path().join("index"));
    let text: String = (0..200_000).map(|number| format!("{number}\n")).collect();
    let stored = compress(Codec::Gzip, &[text.into(), b"more\n".into()]);
    fs::write(&data, &stored).unwrap();
    let file = LocalStore.stat(data.as_os_str()).unwrap().unwrap();
    let files = [(Arc::new(file.clone()), Codec::Gzip)];
    Checkpoints::open_or_build(&index, &files, &Storage::default(), &Workers::new(None)).unwrap();
    Sample { stored: Arc::new(stored), file, index: fs::read(index).unwrap() }
});

libfuzzer_sys::fuzz_target!(|input: (u32, Damage, Damage)| {
    let (decoded, to_table, to_whole) = input;
    let (rest, footer) = SAMPLE.index.split_at(SAMPLE.index.len() - FOOTER_SIZE);
    let (windows, table) = rest.split_at(u64::from_le_bytes(footer.as_chunks().0[0]) as usize);
    let table = to_table.apply(table.to_vec());
    let checksum = u64::from(crc32fast::hash(&table)).to_le_bytes();
    let index = tempfile::NamedTempFile::new().unwrap();
    fs::write(&index, to_whole.apply([windows, &table, &footer[..16], &checksum].concat()))
        .unwrap();

    let outcome = Checkpoints::open(index.path()).and_then(|saved| {
        let Some(points) = saved.and_then(|saved| saved.of(&SAMPLE.file)) else { return Ok(0) };
        let start = points.start_before(points.first_from(decoded.into()))?;
        let source = Source::File(SAMPLE.stored.clone());
        Codec::Gzip.decoder(source, start, u64::MAX, &Workers::new(Some(1)))?.read(&mut [0; 999])
    });
    outcome.map(drop).unwrap_or_else(blames_the_input);
});
