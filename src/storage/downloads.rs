//! Keeps the download of an archive from a web server that has no ranges, which each member's
//! reader would otherwise start anew.

use std::sync::{Arc, Mutex, PoisonError};

use super::{Access, FileInfo, ReadAt, Storage, listing};
use crate::error::{Error, Result};
use crate::parallel::PerProcess;

/// The latest one. It lasts as long as the format does.
pub type LastDownload = Arc<PerProcess<Mutex<Option<Download>>>>;

pub struct Download {
    file: FileInfo,
    opened: Arc<dyn ReadAt>,
    last_start: u64,
}

impl Storage {
    /// Like `open`, for a file of which many parts are opened in turn.
    pub fn open_part(&self, file: &FileInfo, access: &Access) -> Result<Arc<dyn ReadAt>> {
        // A web server's file has a block size only if it cannot be read by range.
        if !listing::is_web(&file.path) || file.block_size.is_none() {
            return self.open(file, access);
        }
        let last = self.last_download.get(|| Ok(Mutex::default()))?;
        let mut last = last.lock().unwrap_or_else(PoisonError::into_inner);
        let start = access.ahead.start;
        let Some(kept) = last.as_mut().filter(|kept| kept.file == *file) else {
            let opened = self.open(file, &Access { ahead: 0..0, ..*access })?;
            *last =
                Some(Download { file: file.clone(), opened: opened.clone(), last_start: start });
            return Ok(opened);
        };
        let is_new_pass = start <= std::mem::replace(&mut kept.last_start, start);
        let opened = kept.opened.clone();
        drop(last);
        if is_new_pass {
            self.check_unchanged(file)?;
        }
        Ok(opened)
    }

    /// For a reader of bytes that were fetched earlier, which would hide a change.
    pub fn check_unchanged(&self, listed: &FileInfo) -> Result<()> {
        let gone =
            || Error::changed("the file was deleted after it was listed").in_file(&listed.path);
        let now = self.store(&listed.path)?.stat(&listed.path)?;
        listed.check_unchanged(&now.ok_or_else(gone)?, false)
    }
}
