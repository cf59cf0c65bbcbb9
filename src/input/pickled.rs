//! What a copy of an input in another process needs besides its spec and its segments.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Input;
use super::block_offsets::BlockOffsets;
use super::checkpoint_file::CheckpointFile;
use crate::error::Result;

#[derive(Default, Serialize, Deserialize)]
pub struct Learnt {
    block_offsets: Arc<BlockOffsets>,
    ignores_keys: bool,
    cuts_fingerprint: Option<u32>,
}

impl Input {
    /// May take a pass over bzip2 files, which spares each copy one.
    pub fn learnt(&self) -> Result<Learnt> {
        self.survey_for_any_part()?;
        Ok(Learnt {
            block_offsets: self.block_offsets.clone(),
            ignores_keys: self.ignores_keys,
            cuts_fingerprint: self.checkpoints.as_ref().and_then(|file| file.cuts_fingerprint),
        })
    }

    pub fn knowing(self, Learnt { block_offsets, ignores_keys, cuts_fingerprint }: Learnt) -> Self {
        let reopened = self.checkpoint_path().map(Into::into);
        let checkpoints =
            reopened.map(|path| CheckpointFile::unopened(path, cuts_fingerprint).into());
        Self { block_offsets, ignores_keys, checkpoints, ..self }
    }
}
