use std::fs;
use std::path::{Path, PathBuf};

use super::*;
use crate::codec::checkpoints::Checkpoints;
use crate::storage::{FileInfo, LocalStore, Storage, Store};

struct Indexed {
    folder: tempfile::TempDir,
    codec: Codec,
}

impl Indexed {
    fn new(codec: Codec, stored: &[u8]) -> Self {
        let indexed = Self { folder: tempfile::tempdir().unwrap(), codec };
        fs::write(indexed.data(), stored).unwrap();
        indexed
    }

    fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    fn index(&self) -> PathBuf {
        self.folder.path().join("index")
    }

    fn listed(&self) -> FileInfo {
        LocalStore.stat(self.data().as_os_str()).unwrap().unwrap()
    }

    fn build(&self) -> Result<Checkpoints> {
        let files = [(Arc::new(self.listed()), self.codec)];
        Checkpoints::open_or_build(&self.index(), &files, &Storage::default(), &Workers::new(None))
    }
}

fn modified(path: &Path) -> std::time::SystemTime {
    fs::metadata(path).unwrap().modified().unwrap()
}

#[test]
fn every_checkpoint_leads_to_the_rest_of_the_file() {
    let text = prose(4 << 20, 1);
    for (codec, size) in [
        (Codec::Gzip, 3 << 20),
        (Codec::Gzip, 999),
        (Codec::Bzip2, 3 << 20),
        (Codec::Zstd, 1 << 19),
    ] {
        let stored = compress(codec, text.chunks(size));
        let indexed = Indexed::new(codec, &stored);
        indexed.build().unwrap();
        let saved = Checkpoints::open(&indexed.index()).unwrap().unwrap();
        let points = saved.of(&indexed.listed()).unwrap();
        assert_eq!(points.decoded_size(), text.len() as u64);
        for decoded in [0, 1_500_000, 2_800_000, text.len()] {
            let start = points.start_before(decoded as u64).unwrap();
            let from = match &start {
                Start::Anchor { anchor, .. } => anchor.decoded as usize,
                _ => 0,
            };
            assert!(from <= decoded && decoded - from < 1_400_000, "{codec:?}: {from}, {decoded}");
            assert_gives(drain(&mut *open(codec, file(&stored), start, 2), 1 << 18), &text[from..]);
        }
    }
}

#[test]
fn zstd_is_cut_at_its_frames() {
    let indexed = Indexed::new(Codec::Zstd, &compress(Codec::Zstd, prose(250, 2).chunks(100)));
    let points = indexed.build().unwrap().of(&indexed.listed()).unwrap();
    assert_eq!([1, 100, 101, 201].map(|at| points.first_from(at)), [100, 100, 200, 250]);
}

#[test]
fn an_index_is_reused_until_its_file_changes_even_in_disguise() {
    let stored = |text: &[u8]| compress(Codec::Gzip, [text]);
    let (before, after) = (stored(&[b'a'; 500]), stored(&[b'a'; 501]));
    assert_eq!(before.len(), after.len());
    let indexed = Indexed::new(Codec::Gzip, &before);
    indexed.build().unwrap();
    let (built, listed) = (modified(&indexed.index()), indexed.listed());
    std::thread::sleep(std::time::Duration::from_millis(20));
    let saved = indexed.build().unwrap();
    assert_eq!(modified(&indexed.index()), built);
    assert!(saved.of(&FileInfo { size: 1, ..listed.clone() }).is_none());

    let written = modified(&indexed.data());
    fs::write(indexed.data(), after).unwrap();
    fs::File::options().write(true).open(indexed.data()).unwrap().set_modified(written).unwrap();
    assert_eq!(indexed.listed(), listed);
    assert_eq!(indexed.build().unwrap().of(&listed).unwrap().decoded_size(), 501);
}

#[test]
fn a_damaged_index_is_noticed_and_rebuilt() {
    let indexed = Indexed::new(Codec::Gzip, &compress(Codec::Gzip, [&prose(1_500_000, 3)[..]]));
    indexed.build().unwrap();
    let sound = fs::read(indexed.index()).unwrap();
    let flipped = |place: usize| [&sound[..place], &[!sound[place]], &sound[place + 1..]].concat();
    let end = sound.len();
    for damaged in [flipped(500), flipped(end - 40), flipped(end - 23), sound[..end / 2].to_vec()] {
        fs::write(indexed.index(), damaged).unwrap();
        let used = Checkpoints::open(&indexed.index()).and_then(|saved| {
            saved.unwrap().of(&indexed.listed()).unwrap().start_before(u64::MAX).map(drop)
        });
        assert!(is_corrupt(&used));
        indexed.build().unwrap();
        assert!(fs::read(indexed.index()).unwrap() == sound);
    }
}

#[test]
fn a_damaged_file_gets_no_index() {
    for codec in [Codec::Gzip, Codec::Bzip2, Codec::Zstd] {
        let stored = compress(codec, [&prose(5000, 4)[..]]);
        let mut wrong_checksum = stored.clone();
        wrong_checksum[stored.len() - 2] ^= 1;
        for damaged in
            [&stored[..stored.len() - 1], &wrong_checksum, &[&stored[..], b"\n"].concat()]
        {
            let indexed = Indexed::new(codec, damaged);
            let outcome = indexed.build().map(drop);
            assert!(is_corrupt(&outcome), "{codec:?}");
            assert_eq!(outcome.unwrap_err().path(), Some(indexed.data().as_os_str()));
            assert_eq!(fs::read_dir(&indexed.folder).unwrap().count(), 1);
        }
    }
}
