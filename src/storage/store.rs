//! What each kind of storage provides.

use std::ffi::{OsStr, OsString};
use std::sync::Arc;
use std::time::SystemTime;

use super::{Access, FileInfo, ReadAt, Sink};
use crate::error::{Error, Result};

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

    // The rest serve the committers of remote stores. Each store has those that its own needs.

    /// A small file's contents; `None` if it is not there.
    fn read_small(&self, path: &OsStr) -> Result<Option<Vec<u8>>> {
        unsupported(path)
    }

    /// Without `replace`, fails with `AlreadyExists` unless this call made the file.
    fn write_small(&self, path: &OsStr, _bytes: &[u8], _replace: bool) -> Result<()> {
        unsupported(path)
    }

    /// The files at every depth in a folder, which need not exist.
    fn list_below(&self, folder: &OsStr) -> Result<Vec<FileInfo>> {
        unsupported(folder)
    }

    /// Deletes those that exist, and where folders are real, all that is in them.
    fn remove(&self, paths: &[OsString]) -> Result<()> {
        paths.iter().try_for_each(|path| unsupported(path))
    }

    /// Deletes with requests that the store itself refuses if they reach it after `deadline`.
    /// Returns false if any was refused or failed, or if the store has no such requests.
    fn remove_before(&self, _paths: &[OsString], _deadline: SystemTime) -> Result<bool> {
        Ok(false)
    }

    /// Makes a folder and any above it, unless they exist.
    fn make_folder(&self, path: &OsStr) -> Result<()> {
        unsupported(path)
    }

    /// Atomic. Fails with `AlreadyExists` if something is at `to`.
    fn rename(&self, from: &OsStr, _to: &OsStr) -> Result<()> {
        unsupported(from)
    }

    /// Gives `to` the mode and the group of `from`, if that exists, as far as the user may.
    fn copy_permissions(&self, from: &OsStr, _to: &OsStr) -> Result<()> {
        unsupported(from)
    }

    /// Completes, or else aborts, the open uploads that these receipts stand for.
    fn settle_uploads(&self, receipts: &[OsString], _publish: bool) -> Result<()> {
        receipts.iter().try_for_each(|path| unsupported(path))
    }
}

fn unsupported<T>(path: &OsStr) -> Result<T> {
    Err(Error::invalid("this store cannot do that").in_file(path))
}
