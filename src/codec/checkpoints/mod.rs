//! The checkpoint index: places inside compressed files where decoding can start, with true offsets.

mod block_finder;
mod file;
mod guard;
mod survey;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use self::file::{Footer, HistorySpan, IndexReader, IndexWriter};
pub(super) use self::guard::SPAN;
use self::guard::{Guard, Recorder};
use super::{Anchor, Codec, Start};
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::parallel::{Ordered, Workers};
use crate::storage::{Access, FileInfo, FileKind, ReadAt, Storage, platform, scheme};

/// How many tables a process keeps for `reopen`.
const TABLES_KEPT: usize = 4;

#[derive(Clone)]
pub struct Checkpoints {
    index: Arc<IndexReader>,
    table: Arc<Table>,
}

struct Table {
    files: BTreeMap<OsString, Arc<Entry>>,
    cuts_fingerprint: u32,
}

/// The checkpoints of one file.
#[derive(Clone)]
pub struct FileCheckpoints {
    index: Arc<IndexReader>,
    entry: Arc<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    stamp: Stamp,
    decoded_size: u64,
    /// Ascending. The file's beginning is not among them.
    points: Vec<Point>,
    /// Of a gzip file's stored bytes; otherwise empty.
    checksums: Vec<u32>,
}

/// Differs whenever a file's checkpoints could.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp {
    file: FileInfo,
    codec: String,
    /// Of a local file: it shows a rewrite that kept the size and put the mtime back.
    change_time: Option<i64>,
}

#[derive(Serialize, Deserialize)]
struct Point {
    anchor: Anchor,
    window: Option<HistorySpan>,
}

impl Checkpoints {
    pub fn supports(codec: Codec) -> bool {
        matches!(codec, Codec::Gzip | Codec::Bzip2 | Codec::Zstd)
    }

    /// gzip and bzip2 have a checkpoint shortly before any byte, whereas a frame of another codec
    /// can be as long as its file.
    pub fn lie_near_any_byte(codec: Codec) -> bool {
        matches!(codec, Codec::Gzip | Codec::Bzip2)
    }

    /// The index at `path` if it is sound and knows every file as it is now; otherwise a new one,
    /// made by decoding and verifying them all, and saved there.
    pub fn open_or_build(
        path: &Path,
        files: &[(Arc<FileInfo>, Codec)],
        storage: &Storage,
        workers: &Workers,
    ) -> Result<Self> {
        let mut wanted = BTreeMap::new();
        for (file, codec) in files {
            wanted.insert(&*file.path, (Stamp::new(file, *codec)?, *codec));
        }
        match Self::open_if_current(path, &wanted) {
            Ok(Some(saved)) => Ok(saved),
            Err(error) if !matches!(error.kind(), ErrorKind::Corrupt) => Err(error),
            _ => Self::build(path, wanted.into_values(), storage, workers),
        }
    }

    /// `None` if there is no index at `path` that this release can use.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let Some(index) = IndexReader::open(path)? else { return Ok(None) };
        let entries = index.entries()?;
        Ok(Some(Self::new(index, entries)))
    }

    /// Like `open`, but does not read a table that this process read lately. Each task opens the
    /// index anew, and a table lists every file, so a job would take quadratic time.
    pub fn reopen(path: &Path) -> Result<Option<Self>> {
        // Only ever tried, never waited for: a fork could leave it locked.
        static RECENT: Mutex<Vec<(Footer, Arc<Table>)>> = Mutex::new(Vec::new());
        let Some(index) = IndexReader::open(path)? else { return Ok(None) };
        let footer = index.footer;
        let kept = RECENT.try_lock().ok().and_then(|recent| {
            recent.iter().find(|(read_with, _)| *read_with == footer).map(|kept| kept.1.clone())
        });
        if let Some(table) = kept {
            return Ok(Some(Self { index: index.into(), table }));
        }
        let entries = index.entries()?;
        let opened = Self::new(index, entries);
        if let Ok(mut recent) = RECENT.try_lock() {
            recent.truncate(TABLES_KEPT - 1);
            recent.insert(0, (footer, opened.table.clone()));
        }
        Ok(Some(opened))
    }

    /// Differs between two indexes that would put the borders of splits in different places.
    pub fn cuts_fingerprint(&self) -> u32 {
        self.table.cuts_fingerprint
    }

    /// `None` unless this very version of the file was indexed.
    pub fn of(&self, file: &FileInfo) -> Option<FileCheckpoints> {
        let entry = self.table.files.get(&file.path)?;
        entry.stamp.file.check_unchanged(file, false).ok()?;
        Some(FileCheckpoints { index: self.index.clone(), entry: entry.clone() })
    }

    fn new(index: IndexReader, entries: Vec<Entry>) -> Self {
        let by_path = |entry: Entry| (entry.stamp.file.path.clone(), Arc::new(entry));
        let mut cuts = crc32fast::Hasher::new();
        for entry in entries.iter().filter(|entry| entry.stamp.codec == Codec::Zstd.name()) {
            let points = entry.points.iter().map(|point| point.anchor.decoded);
            points.chain([entry.decoded_size]).for_each(|cut| cuts.update(&cut.to_le_bytes()));
        }
        let files = entries.into_iter().map(by_path).collect();
        let table = Table { files, cuts_fingerprint: cuts.finalize() };
        Self { index: index.into(), table: table.into() }
    }

    fn open_if_current(
        path: &Path,
        wanted: &BTreeMap<&OsStr, (Stamp, Codec)>,
    ) -> Result<Option<Self>> {
        let Some(saved) = Self::open(path)? else { return Ok(None) };
        let stamp_of = |path: &OsStr| saved.table.files.get(path).map(|entry| &entry.stamp);
        if wanted.iter().any(|(path, (stamp, _))| stamp_of(path) != Some(stamp)) {
            return Ok(None);
        }
        saved.index.verify_windows()?;
        Ok(Some(saved))
    }

    fn build(
        path: &Path,
        files: impl Iterator<Item = (Stamp, Codec)>,
        storage: &Storage,
        workers: &Workers,
    ) -> Result<Self> {
        let writer = IndexWriter::create(path)?;
        // One file can take minutes, so the caller must stay free to notice an interrupt.
        let mut surveys = Ordered::<Result<Entry>>::queue(Workers::waiting(workers.threads()));
        for (stamp, codec) in files {
            let (storage, workers, windows) = (storage.clone(), workers.clone(), writer.windows());
            surveys.push(move || {
                let file = &stamp.file;
                let access = Access { growing: false, ahead: 0..file.size };
                let contents = storage.store(&file.path)?.open(file, &access)?;
                let recorder = Arc::new(Recorder::new(contents.clone()));
                let contents = if codec == Codec::Gzip { recorder.clone() } else { contents };
                let (decoded_size, points) =
                    survey::survey(codec, contents, &windows, &workers).in_file(&file.path)?;
                Ok(Entry { stamp, decoded_size, points, checksums: recorder.checksums() })
            })?;
        }
        let mut entries = Vec::new();
        while let Some(entry) = surveys.pop()? {
            entries.push(entry?);
        }
        Ok(Self::new(writer.finish(&entries)?, entries))
    }
}

impl Stamp {
    fn new(file: &FileInfo, codec: Codec) -> Result<Self> {
        if file.kind != FileKind::File {
            return Err(Error::invalid("a pipe cannot be indexed").in_file(&file.path));
        }
        let change_time = match scheme(&file.path) {
            None => {
                Some(platform::change_time(&std::fs::metadata(&file.path).in_file(&file.path)?))
            }
            Some(_) => None,
        };
        Ok(Self { file: file.clone(), codec: codec.name().into(), change_time })
    }
}

impl FileCheckpoints {
    pub fn decoded_size(&self) -> u64 {
        self.entry.decoded_size
    }

    /// The most decoded bytes between two checkpoints.
    pub fn longest_gap(&self) -> u64 {
        let points = || self.entry.points.iter().map(|point| point.anchor.decoded);
        let gaps = [0].into_iter().chain(points()).zip(points().chain([self.decoded_size()]));
        gaps.map(|(start, end)| end.saturating_sub(start)).max().unwrap_or(0)
    }

    /// The last place at or before a decoded byte from which a decoder can start.
    pub fn start_before(&self, decoded: u64) -> Result<Start> {
        let points = &self.entry.points;
        let passed = points.partition_point(|point| point.anchor.decoded <= decoded);
        let Some(point) = points[..passed].last() else { return Ok(Start::Beginning) };
        let window = point.window.map(|window| self.index.read_window(window)).transpose()?;
        Ok(Start::Anchor { anchor: point.anchor, window })
    }

    /// The file to decode from: reads fail unless they give the bytes that were indexed.
    pub fn guard(&self, file: Arc<dyn ReadAt>) -> Arc<dyn ReadAt> {
        match self.entry.checksums.is_empty() {
            true => file,
            false => Arc::new(Guard { file, entry: self.entry.clone() }),
        }
    }

    /// Where the stored bytes end that are worth decoding ahead, for a reader of the bytes before
    /// `decoded`.
    pub fn stored_end(&self, decoded: u64) -> u64 {
        self.points_from(decoded).first().map_or(u64::MAX, |point| point.anchor.stored_bit / 8)
    }

    /// The next checkpoint inside a gzip member. Only by starting at those can threads share one.
    pub fn inside_member_after(&self, decoded: u64) -> Option<u64> {
        let later = self.points_from(decoded.saturating_add(1));
        later.iter().find(|point| point.window.is_some()).map(|point| point.anchor.decoded)
    }

    fn points_from(&self, decoded: u64) -> &[Point] {
        let points = &self.entry.points;
        &points[points.partition_point(|point| point.anchor.decoded < decoded)..]
    }

    /// The first checkpoint at or after a decoded byte, or else the file's end.
    pub fn first_from(&self, decoded: u64) -> u64 {
        self.points_from(decoded).first().map_or(self.decoded_size(), |point| point.anchor.decoded)
    }
}
