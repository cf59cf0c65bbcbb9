//! The local file system.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::UNIX_EPOCH;

use rayon::prelude::*;

use super::{Access, FileInfo, FileKind, LocalFile, ReadAt, Sink, Store, platform};
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::parallel::{Workers, interrupt};

pub const STANDARD_INPUT: &str = "-";
/// A folder's entries are looked up on all cores, this many between two interrupt checks.
const ENTRIES_AT_ONCE: usize = 8192;
/// Fewer look-ups than this take less time than waking a thread.
const ENTRIES_PER_THREAD: usize = 256;
const SYNC_BYTES: u64 = 4 << 20;

pub struct LocalStore;

impl Store for LocalStore {
    fn stat(&self, path: &OsStr) -> Result<Option<FileInfo>> {
        use io::ErrorKind::{InvalidFilename, NotADirectory, NotFound};
        match fs::metadata(path) {
            Ok(metadata) => Ok(Some(describe(path.to_owned(), &metadata))),
            Err(_) if Path::new(path).is_symlink() => {
                Ok(Some(FileInfo::new(path.to_owned(), FileKind::BrokenLink)))
            }
            Err(error) if matches!(error.kind(), NotFound | NotADirectory | InvalidFilename) => {
                Ok(None)
            }
            Err(error) => Err(error).in_file(path),
        }
    }

    fn list(&self, folder: &OsStr) -> Result<Vec<FileInfo>> {
        let look_up = |entry: &fs::DirEntry| match entry.metadata() {
            Ok(metadata) if !metadata.is_symlink() => {
                Some(Ok(describe(entry.path().into(), &metadata)))
            }
            _ => self.stat(entry.path().as_os_str()).transpose(),
        };
        let mut entries = fs::read_dir(folder).in_file(folder)?;
        let mut children = Vec::new();
        loop {
            interrupt::check()?;
            let some = entries.by_ref().take(ENTRIES_AT_ONCE).collect::<io::Result<Vec<_>>>();
            let some = some.in_file(folder)?;
            let found: Result<Vec<_>> = match some.len() {
                0 => return Ok(children),
                1..=ENTRIES_PER_THREAD => some.iter().filter_map(look_up).collect(),
                _ => Workers::new(None).pool()?.install(|| {
                    some.par_iter().with_min_len(ENTRIES_PER_THREAD).filter_map(look_up).collect()
                }),
            };
            children.append(&mut found?);
        }
    }

    fn open(&self, listed: &FileInfo, access: &Access) -> Result<Arc<dyn ReadAt>> {
        Ok(Arc::new(LocalFile::open(listed, access)?))
    }

    fn create(&self, path: &OsStr) -> Result<Box<dyn Sink>> {
        if let Some(folder) = Path::new(path).parent() {
            fs::create_dir_all(folder).in_file(folder)?;
        }
        let file = File::create(path).in_file(path)?.into();
        Ok(Box::new(LocalSink { file, unsynced: 0, syncing: None }))
    }
}

pub(super) fn describe(path: OsString, metadata: &Metadata) -> FileInfo {
    let kind = match metadata.file_type() {
        kind if kind.is_file() => FileKind::File,
        kind if kind.is_dir() => FileKind::Folder,
        _ => FileKind::Pipe,
    };
    let modified = metadata.modified().map_or(0, |time| match time.duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_nanos() as i64,
        Err(before) => -(before.duration().as_nanos() as i64),
    });
    let (size, identity) = (metadata.len(), platform::file_identity(metadata));
    // A deleted folder's inode number is soon used again, but not with the same time of birth.
    let born = (kind == FileKind::Folder).then(|| metadata.created().ok()).flatten();
    let version = born.map(|time| format!("{time:?}"));
    FileInfo { size, modified, identity, version, ..FileInfo::new(path, kind) }
}

/// Why a `BrokenLink` cannot be followed.
pub(super) fn broken_link_error(link: &OsStr) -> Error {
    let error = match fs::metadata(link) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => error.into(),
        _ => Error::new(ErrorKind::NotFound, "the link's target does not exist"),
    };
    error.in_file(link)
}

pub(super) fn resolve(typed: &OsStr) -> Result<OsString> {
    let url_path = typed.to_str().and_then(|text| {
        let rest = text.strip_prefix("file://localhost").or(text.strip_prefix("file://"));
        rest.or(text.strip_prefix("file:").filter(|rest| rest.starts_with('/')))
    });
    let mut path = PathBuf::from(url_path.map_or(typed, OsStr::new));
    // Hadoop takes a URL's `%20` literally, whereas `Path.as_uri` means a space by it.
    if let Some(escaped) = url_path.filter(|_| !path.exists()) {
        path = percent_encoding::percent_decode_str(escaped).decode_utf8_lossy().as_ref().into();
    }
    if let Ok(rest) = path.strip_prefix("~")
        && let Some(home) = std::env::home_dir().filter(|_| !path.exists())
    {
        path = home.join(rest);
    }
    if path.as_os_str().is_empty() {
        return Err(Error::invalid("a path is empty"));
    }
    Ok(std::path::absolute(path).in_file(typed)?.components().collect::<PathBuf>().into())
}

/// Keeps the disk busy while the file is written, so that `finish` has little left to wait for.
struct LocalSink {
    file: Arc<File>,
    /// Bytes written since the latest sync began.
    unsynced: u64,
    syncing: Option<JoinHandle<io::Result<()>>>,
}

impl LocalSink {
    /// The system reports a failed write-back only once, so no sync's outcome may be dropped.
    fn await_sync(&mut self) -> io::Result<()> {
        self.syncing.take().map_or(Ok(()), |sync| sync.join().expect("a sync does not panic"))
    }
}

impl Write for LocalSink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unsynced >= SYNC_BYTES && self.syncing.as_ref().is_none_or(JoinHandle::is_finished)
        {
            self.await_sync()?;
            let file = self.file.clone();
            self.syncing = Some(thread::Builder::new().spawn(move || file.sync_data())?);
            self.unsynced = 0;
        }
        let count = self.file.write(bytes)?;
        self.unsynced += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sink for LocalSink {
    fn finish(mut self: Box<Self>) -> Result<()> {
        self.await_sync()?;
        Ok(self.file.sync_all()?)
    }
}

/// Opens a pipe or standard input, whose reads give up on an interrupt.
pub fn open_pipe(path: &OsStr) -> Result<Box<dyn Read + Send>> {
    let pipe = match path == STANDARD_INPUT {
        true => platform::standard_input(),
        false => platform::open_pipe(path.as_ref()),
    };
    Ok(Box::new(Pipe(pipe.in_file(path)?)))
}

struct Pipe(File);

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        use io::ErrorKind::{Interrupted, WouldBlock};
        loop {
            interrupt::check()?;
            if platform::wait_readable(&self.0, interrupt::PATIENCE)? {
                match self.0.read(buffer) {
                    Err(error) if matches!(error.kind(), Interrupted | WouldBlock) => {}
                    outcome => return outcome,
                }
            }
        }
    }
}
