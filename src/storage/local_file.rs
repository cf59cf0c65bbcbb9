//! An open local file. Reads use `pread`, never a mapping, which a truncation would turn into a
//! fatal signal.

use std::fs::File;
use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use once_cell::race::OnceBox;

use super::local::describe;
use super::rewrites::{Watch, settled_metadata};
use super::{Access, FileInfo, ReadAt, platform};
use crate::error::{Error, ErrorKind, InFile, Result};

/// Further files are opened for each read. macOS allows a process 256 descriptors by default.
const MOST_KEPT_OPEN: usize = 96;

/// A forked child inherits this count along with the descriptors, and no lock guards either.
static KEPT_OPEN: AtomicUsize = AtomicUsize::new(0);

pub struct LocalFile {
    kept: OnceBox<Kept>,
    size: u64,
    /// `None` for one of our own files, which are replaced but never written again.
    input: Option<(FileInfo, Watch)>,
}

/// A descriptor that counts towards `KEPT_OPEN`.
struct Kept(File);

impl LocalFile {
    /// Fails with `Changed` unless the file is still as listed.
    pub fn open(listed: &FileInfo, access: &Access) -> Result<Self> {
        let file = File::open(&listed.path).in_file(&listed.path)?;
        let metadata = match access.growing {
            true => settled_metadata(&file, listed).in_file(&listed.path)?,
            false => file.metadata().in_file(&listed.path)?,
        };
        let now = describe(listed.path.clone(), &metadata);
        listed.check_unchanged(&now, access.growing)?;
        if now.size == 0
            && platform::read_exact_at(&file, &mut [0], 0).is_ok()
            && file.metadata().is_ok_and(|later| later.len() == 0)
        {
            let cause = "it has contents but no size, as in /proc; pipe it in, or copy it first";
            return Err(Error::invalid(cause).in_file(&listed.path));
        }
        let watch = Watch::new(&metadata, access);
        let opened = Self { kept: OnceBox::new(), size: now.size, input: Some((now, watch)) };
        opened.keep_if_room(file);
        Ok(opened)
    }

    pub fn new(file: File) -> Result<Self> {
        let size = file.metadata()?.len();
        Ok(Self { kept: OnceBox::with_value(Kept::new(file)), size, input: None })
    }

    fn keep_if_room(&self, file: File) {
        if KEPT_OPEN.load(Relaxed) < MOST_KEPT_OPEN {
            drop(self.kept.set(Kept::new(file)));
        }
    }

    fn read_from(&self, file: &File, buffer: &mut [u8], offset: u64) -> Result<()> {
        read_exact_at(file, buffer, offset)?;
        match &self.input {
            Some((opened, watch)) => watch.check(file, opened, (buffer, offset)),
            None => Ok(()),
        }
    }
}

impl ReadAt for LocalFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        if let Some(Kept(file)) = self.kept.get() {
            return self.read_from(file, buffer, offset);
        }
        let (opened, _) = self.input.as_ref().expect("our own files are kept open");
        let file = File::open(&opened.path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                Error::changed("the file was moved or deleted while it was being read")
            }
            _ => error.into(),
        })?;
        self.read_from(&file, buffer, offset).map(|()| self.keep_if_room(file))
    }
}

pub(super) fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> Result<()> {
    platform::read_exact_at(file, buffer, offset).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => shrank(),
        _ => error.into(),
    })
}

pub(super) fn shrank() -> Error {
    Error::new(ErrorKind::Changed, "the file shrank while it was being read")
}

impl Kept {
    fn new(file: File) -> Box<Self> {
        KEPT_OPEN.fetch_add(1, Relaxed);
        Box::new(Self(file))
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        KEPT_OPEN.fetch_sub(1, Relaxed);
    }
}
