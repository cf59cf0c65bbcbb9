//! A splittable input's checkpoint index, which another process may find missing or rebuilt.

use std::path::PathBuf;
use std::sync::OnceLock;

use super::plan::Cuts;
use crate::codec::Codec;
use crate::codec::checkpoints::{Checkpoints, FileCheckpoints};
use crate::storage::FileInfo;

/// Opened on first use. Where it is missing, readers decode forward.
pub(super) struct CheckpointFile {
    pub path: PathBuf,
    /// That of the index with which the input was made splittable.
    pub cuts_fingerprint: Option<u32>,
    opened: OnceLock<Option<Checkpoints>>,
}

impl CheckpointFile {
    pub fn opened(path: PathBuf, checkpoints: Checkpoints) -> Self {
        let cuts_fingerprint = Some(checkpoints.cuts_fingerprint());
        Self { path, cuts_fingerprint, opened: Some(checkpoints).into() }
    }

    pub fn unopened(path: PathBuf, cuts_fingerprint: Option<u32>) -> Self {
        Self { path, cuts_fingerprint, opened: OnceLock::new() }
    }

    fn index(&self) -> Option<&Checkpoints> {
        self.opened.get_or_init(|| Checkpoints::reopen(&self.path).ok().flatten()).as_ref()
    }

    pub fn of(&self, file: &FileInfo) -> Option<FileCheckpoints> {
        self.index()?.of(file)
    }

    /// The same in every process, or else `Unknown`: shares must agree on their borders.
    pub fn cuts(&self, file: &FileInfo, codec: Codec) -> Cuts {
        let is_same = |index: &&Checkpoints| {
            self.cuts_fingerprint.is_none_or(|made_with| made_with == index.cuts_fingerprint())
        };
        match codec {
            _ if !Checkpoints::supports(codec) => Cuts::Nowhere,
            _ if Checkpoints::lie_near_any_byte(codec) => Cuts::Anywhere,
            _ => match self.index().filter(is_same).and_then(|index| index.of(file)) {
                Some(checkpoints) => Cuts::AtCheckpoints(checkpoints),
                None => Cuts::Unknown(self.path.clone()),
            },
        }
    }
}
