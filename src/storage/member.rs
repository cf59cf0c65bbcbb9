//! What a listing notes of a file that lies inside an archive. `crate::archive` reads it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::FileInfo;
use crate::codec::Codec;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub archive: Arc<FileInfo>,
    /// Where its bytes start in a tar archive once decompressed, or its header in a zip archive.
    pub offset: u64,
    pub packing: Packing,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Packing {
    /// As it is, in an uncompressed tar archive.
    Plain,
    /// The same, but the archive ends before it does.
    CutShort,
    /// Somewhere in a compressed tar archive.
    InStream {
        codec: Codec,
        /// Of the decompressed archive. It tells apart two with the same path, size and time.
        digest: u64,
        is_last: bool,
    },
    Zipped {
        codec: Option<Codec>,
        stored_size: u64,
        checksum: u32,
    },
    /// Reading it fails with this cause. It also stands for the damaged rest of an archive.
    Unreadable(String),
}
