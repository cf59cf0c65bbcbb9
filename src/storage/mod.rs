//! Bytes by range, and the few operations on names that listing and committing need.

mod glob;
mod listing;
mod local;
pub mod own_file;
pub mod platform;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

pub use listing::{Subfolders, list_inputs};
pub use local::{LocalStore, open_pipe};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileKind {
    File,
    Folder,
    /// A pipe, a terminal or standard input: it has no size and can be read once.
    Pipe,
}

/// What a listing saw. A reader refuses a file that is no longer like this.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileInfo {
    /// An absolute path or a URL, never holding a secret.
    pub path: OsString,
    pub kind: FileKind,
    pub size: u64,
    /// Nanoseconds since 1970.
    pub modified: i64,
    /// Stays the same while a file is only appended to: an inode number, or else 0.
    pub identity: u64,
    /// The store's own mark of these exact contents, such as an ETag.
    pub version: Option<String>,
    /// Set where the store has blocks of its own, as HDFS does.
    pub block_size: Option<u64>,
}

impl FileInfo {
    /// The path's last component.
    pub fn name(&self) -> &OsStr {
        std::path::Path::new(&self.path).file_name().unwrap_or_default()
    }

    /// Fails unless `now` is the file that was listed, or with `growing` that file appended to.
    pub fn check_unchanged(&self, now: &FileInfo, growing: bool) -> Result<()> {
        let (was, is) = (self.size, now.size);
        let cause = if growing && self.identity == now.identity && is > was {
            return Ok(());
        } else if growing && self.identity != now.identity {
            "the file was replaced after it was listed".into()
        } else if is > was {
            format!(
                "the file grew from {was} to {is} bytes after it was listed; for a live log pass growing=True"
            )
        } else if is < was {
            format!("the file shrank from {was} to {is} bytes after it was listed")
        } else if (self.modified, &self.version) != (now.modified, &now.version) {
            "the file was modified after it was listed; make the format again".into()
        } else {
            return Ok(());
        };
        Err(Error::changed(cause).in_file(&self.path))
    }
}

/// How a file is about to be read.
#[derive(Clone, Debug)]
pub struct Access {
    /// Accept the listed file with more bytes appended.
    pub growing: bool,
    /// The part that will be read roughly in order, which a slow store should fetch ahead. Reads
    /// outside it work too.
    pub ahead: Range<u64>,
}

/// An open file, shared by the threads that read it.
pub trait ReadAt: Send + Sync {
    /// The size when it was opened.
    fn size(&self) -> u64;

    /// Fills `buffer` from `offset`; the range lies within `size`. Fails with `Changed` if those
    /// bytes are gone.
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()>;
}

impl ReadAt for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        buffer.copy_from_slice(&self[offset as usize..][..buffer.len()]);
        Ok(())
    }
}

/// A file being written. Dropped unfinished, it may leave a partial file but no open upload.
pub trait Sink: Write + Send {
    /// Returns once every byte is durable.
    fn finish(self: Box<Self>) -> Result<()>;
}

/// One kind of storage. Paths are absolute paths or whole URLs, and every error names its path.
pub trait Store: Send + Sync {
    /// `None` if nothing is there. Links are followed.
    fn stat(&self, path: &OsStr) -> Result<Option<FileInfo>>;

    /// A folder's children, hidden ones too, in any order.
    fn list(&self, folder: &OsStr) -> Result<Vec<FileInfo>>;

    /// Fails with `Changed` unless the file is still as listed.
    fn open(&self, file: &FileInfo, access: &Access) -> Result<Arc<dyn ReadAt>>;

    /// Makes or replaces a file, and any folders above it.
    fn create(&self, path: &OsStr) -> Result<Box<dyn Sink>>;
}

/// Finds the store for a path, with the user's `storage_options`.
#[derive(Clone, Default)]
pub struct Storage {}

impl Storage {
    pub fn new(options: BTreeMap<String, String>) -> Result<Self> {
        match options.keys().next() {
            Some(key) => Err(Error::invalid(format!("unknown storage option {key:?}"))),
            None => Ok(Self {}),
        }
    }

    pub fn store(&self, path: &OsStr) -> Result<Arc<dyn Store>> {
        match scheme(path) {
            None => Ok(Arc::new(LocalStore)),
            Some(scheme) => Err(Error::invalid(format!("no store for {scheme}://"))),
        }
    }

    /// What the user typed, as a store's path: absolute, with `~` and `file://` resolved.
    pub fn resolve(&self, path: &OsStr) -> Result<OsString> {
        match scheme(path) {
            None | Some("file") => local::resolve(path),
            Some(_) => Ok(path.to_owned()),
        }
    }
}

/// `s3` of `s3://bucket/key`; `None` for a local path.
pub fn scheme(path: &OsStr) -> Option<&str> {
    let (scheme, _) = path.to_str()?.split_once("://")?;
    (scheme.len() > 1 && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric())).then_some(scheme)
}
