//! An open local file. Reads use `pread`, never a mapping, which a truncation would turn into a
//! fatal signal.

use std::ffi::OsString;
use std::fs::File;
use std::io;

use super::local::describe;
use super::{Access, FileInfo, ReadAt, platform};
use crate::error::{Error, ErrorKind, InFile, Result};

pub struct LocalFile {
    file: File,
    size: u64,
}

impl LocalFile {
    /// Fails with `Changed` unless the file is still as listed.
    pub fn open(listed: &FileInfo, access: &Access) -> Result<Self> {
        let file = File::open(&listed.path).in_file(&listed.path)?;
        let now = describe(OsString::new(), &file.metadata().in_file(&listed.path)?);
        listed.check_unchanged(&now, access.growing)?;
        if now.size == 0
            && platform::read_exact_at(&file, &mut [0], 0).is_ok()
            && file.metadata().is_ok_and(|later| later.len() == 0)
        {
            let cause = "it has contents but no size, as in /proc; pipe it in, or copy it first";
            return Err(Error::invalid(cause).in_file(&listed.path));
        }
        Ok(Self { file, size: now.size })
    }

    pub fn new(file: File) -> Result<Self> {
        Ok(Self { size: file.metadata()?.len(), file })
    }
}

impl ReadAt for LocalFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        platform::read_exact_at(&self.file, buffer, offset).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                Error::new(ErrorKind::Changed, "the file shrank while it was being read")
            }
            _ => error.into(),
        })
    }
}
