//! Where runs are kept.

use std::fs::File;
use std::io::{BufWriter, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;

use crate::error::{Error, InFile, Result};
use crate::storage::platform;

const WRITE_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub enum Place {
    /// Opened for each read, so that a merge of any number of files holds none open.
    Named(Arc<PathBuf>),
    Open(Arc<File>),
    Memory(Bytes),
}

impl Place {
    /// The same, for many reads in a row.
    pub(super) fn opened(&self) -> Result<Self> {
        match self {
            Self::Named(path) => Ok(Self::Open(File::open(&**path).in_file(&**path)?.into())),
            other => Ok(other.clone()),
        }
    }

    pub(super) fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        match self {
            Self::Named(path) => self.opened()?.read(offset, out).in_file(&**path),
            Self::Open(file) => Ok(platform::read_exact_at(file, out, offset)?),
            Self::Memory(bytes) => {
                let rest = bytes.get(offset as usize..).and_then(|rest| rest.get(..out.len()));
                out.copy_from_slice(rest.ok_or_else(damaged)?);
                Ok(())
            }
        }
    }
}

pub fn damaged() -> Error {
    Error::corrupt("a shuffle's temporary file is damaged")
}

/// A file that runs are appended to, by one thread at a time.
#[derive(Clone)]
pub struct SpillFile {
    file: Arc<File>,
    /// Its own, or for a file with no name its folder's.
    path: PathBuf,
}

impl SpillFile {
    pub fn named(path: PathBuf) -> Result<Self> {
        Ok(Self { file: File::create_new(&path).in_file(&path)?.into(), path })
    }

    /// A file in `TMPDIR` that the system removes, however the process ends.
    pub fn unnamed() -> Result<Self> {
        let path = std::env::temp_dir();
        Ok(Self { file: tempfile::tempfile_in(&path).in_file(&path)?.into(), path })
    }

    pub fn place(&self) -> Place {
        Place::Open(self.file.clone())
    }

    /// Where the bytes that `fill` wrote now are.
    pub fn append(&self, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Range<u64>> {
        let write = || -> Result<_> {
            let mut out = BufWriter::with_capacity(WRITE_BYTES, &*self.file);
            let start = out.seek(SeekFrom::End(0))?;
            fill(&mut out)?;
            Ok(start..out.seek(SeekFrom::End(0))?)
        };
        write().in_file(&self.path)
    }
}
