//! The index on disk: a header, the windows, the table, and a footer.
//!
//! Each window is a gzip member, so it has a checksum of its own. The table is JSON. The footer is
//! three little-endian 64-bit numbers: where the table starts, and the CRC-32s of windows and table.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use super::Entry;
use crate::codec::Codec;
use crate::codec::deflate::WINDOW_SIZE;
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::parallel::interrupt;
use crate::storage::own_file::{Draft, OwnFormat};
use crate::storage::platform;

static FORMAT: OwnFormat =
    OwnFormat { description: "a checkpoint index", magic: *b"\x89mrformatsCP", version: 1 };
const FOOTER_SIZE: u64 = 24;
const READ_SIZE: u64 = 1 << 20;

/// Where in the index a checkpoint's history is.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct HistorySpan {
    offset: u64,
    length: u16,
}

pub struct IndexWriter {
    draft: Draft,
    windows: Arc<WindowWriter>,
}

/// Takes windows from many threads, in any order.
pub struct WindowWriter {
    path: PathBuf,
    tail: Mutex<Tail>,
}

struct Tail {
    file: File,
    size: u64,
    checksum: crc32fast::Hasher,
}

impl IndexWriter {
    pub fn create(path: &Path) -> Result<Self> {
        let draft = FORMAT.create(path)?;
        let file = draft.file().try_clone().in_file(path)?;
        let tail = Tail { file, size: OwnFormat::HEADER_SIZE, checksum: crc32fast::Hasher::new() };
        let windows = WindowWriter { path: path.to_owned(), tail: Mutex::new(tail) };
        Ok(Self { draft, windows: Arc::new(windows) })
    }

    pub fn windows(&self) -> Arc<WindowWriter> {
        self.windows.clone()
    }

    pub fn finish(self, entries: &[Entry]) -> Result<IndexReader> {
        let (path, mut tail) = (self.windows.path.clone(), self.windows.lock());
        let mut rest = serde_json::to_vec(entries).map_err(std::io::Error::from)?;
        let footer = Footer {
            windows_end: tail.size,
            table_end: tail.size + rest.len() as u64,
            windows_checksum: tail.checksum.clone().finalize().into(),
            table_checksum: crc32fast::hash(&rest).into(),
        };
        let stored = [footer.windows_end, footer.windows_checksum, footer.table_checksum];
        rest.extend(stored.map(u64::to_le_bytes).as_flattened());
        tail.file.write_all(&rest).in_file(&path)?;
        Ok(IndexReader { file: self.draft.commit()?, path, footer })
    }
}

impl WindowWriter {
    pub fn add(&self, history: &[u8]) -> Result<HistorySpan> {
        let mut stored = Vec::new();
        Codec::Gzip.compress(history, Some(1), &mut stored)?;
        let mut tail = self.lock();
        let window = HistorySpan { offset: tail.size, length: stored.len() as u16 };
        tail.file.write_all(&stored).in_file(&self.path)?;
        tail.size += stored.len() as u64;
        tail.checksum.update(&stored);
        Ok(window)
    }

    fn lock(&self) -> MutexGuard<'_, Tail> {
        self.tail.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Where an index's parts end, and their checksums. It tells one index from another.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Footer {
    windows_end: u64,
    table_end: u64,
    windows_checksum: u64,
    table_checksum: u64,
}

pub struct IndexReader {
    file: File,
    path: PathBuf,
    pub footer: Footer,
}

impl IndexReader {
    /// Reads only the footer.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let Some(file) = FORMAT.open(path)? else { return Ok(None) };
        let size = file.metadata().in_file(path)?.len();
        let index = Self { file, path: path.to_owned(), footer: Footer::default() };
        let table_end = size.checked_sub(FOOTER_SIZE).ok_or_else(|| index.damaged())?;
        let stored = index.read(table_end..size)?;
        let [windows_end, windows_checksum, table_checksum] =
            [0, 1, 2].map(|field| u64::from_le_bytes(stored.as_chunks().0[field]));
        if !(OwnFormat::HEADER_SIZE..table_end).contains(&windows_end) {
            return Err(index.damaged());
        }
        let footer = Footer { windows_end, table_end, windows_checksum, table_checksum };
        Ok(Some(Self { footer, ..index }))
    }

    /// Reads and verifies the table.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let Footer { windows_end, table_end, table_checksum, .. } = self.footer;
        self.verify(windows_end..table_end, table_checksum)?;
        serde_json::from_slice(&self.read(windows_end..table_end)?).map_err(|_| self.damaged())
    }

    pub fn verify_windows(&self) -> Result<()> {
        self.verify(OwnFormat::HEADER_SIZE..self.footer.windows_end, self.footer.windows_checksum)
    }

    pub fn read_window(&self, HistorySpan { offset, length }: HistorySpan) -> Result<Vec<u8>> {
        let end = offset.saturating_add(length.into());
        if end > self.footer.windows_end {
            return Err(self.damaged());
        }
        let (stored, mut history) = (self.read(offset..end)?, Vec::new());
        match Codec::Gzip.decompress(&stored, WINDOW_SIZE, &mut history) {
            Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::TooLarge) => {
                Err(self.damaged())
            }
            outcome => outcome.map(|()| history),
        }
    }

    fn verify(&self, range: Range<u64>, expected: u64) -> Result<()> {
        let mut checksum = crc32fast::Hasher::new();
        for start in range.clone().step_by(READ_SIZE as usize) {
            interrupt::check()?;
            checksum.update(&self.read(start..range.end.min(start + READ_SIZE))?);
        }
        if u64::from(checksum.finalize()) == expected { Ok(()) } else { Err(self.damaged()) }
    }

    fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        platform::read_exact_at(&self.file, &mut bytes, range.start).in_file(&self.path)?;
        Ok(bytes)
    }

    fn damaged(&self) -> Error {
        Error::corrupt("the checkpoint index is damaged; call splittable() again to rebuild it")
            .in_file(&self.path)
    }
}
