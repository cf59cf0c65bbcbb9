//! Bytes by range, and the few operations on names that listing and committing need.

mod downloads;
mod fan_out;
mod glob;
mod listing;
mod local;
mod local_file;
mod member;
mod overwrites;
pub mod own_file;
pub mod partitions;
mod path_text;
pub mod platform;
#[cfg_attr(not(feature = "remote"), path = "no_remote.rs")]
mod remote;
mod repeats;
mod rewrites;
mod store;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

pub use listing::{Subfolders, is_visible, list_inputs, listed_apart};
pub use local::{LocalStore, open_pipe};
pub use local_file::LocalFile;
pub use member::{Member, Packing};
pub use partitions::Partition;
use serde::{Deserialize, Serialize};
pub use store::Store;

use crate::codec::Codec;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileKind {
    File,
    Folder,
    /// A pipe, a terminal or standard input: it has no size and can be read once.
    Pipe,
    /// A link that cannot be followed. It is an error only to a listing that wants it.
    BrokenLink,
}

/// What a listing saw. A reader refuses a file that is no longer like this.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileInfo {
    /// An absolute path or a URL, never holding a secret.
    #[serde(with = "path_text")]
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
    /// What a web server says that the bytes are compressed with, whatever the file's name.
    #[serde(default)]
    pub content_encoding: Option<Codec>,
    /// The name and value of each folder like `day=2027-01-04` below the one that was asked for.
    #[serde(default)]
    pub partitions: Vec<Partition>,
    /// Set for a file inside an archive. Its time, identity and version are then the archive's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<Box<Member>>,
}

impl FileInfo {
    /// An entry of which nothing more is known.
    pub fn new(path: OsString, kind: FileKind) -> Self {
        let (version, block_size, content_encoding) = (None, None, None);
        Self {
            path,
            kind,
            size: 0,
            modified: 0,
            identity: 0,
            version,
            block_size,
            content_encoding,
            partitions: Vec::new(),
            member: None,
        }
    }

    /// The file that a store holds: this one, or its archive.
    pub fn outermost(&self) -> &FileInfo {
        self.member.as_ref().map_or(self, |member| &member.archive)
    }

    pub fn packing(&self) -> Option<&Packing> {
        self.member.as_ref().map(|member| &member.packing)
    }

    /// Whether it is an archive's member in which a read cannot start just anywhere.
    pub fn is_packed(&self) -> bool {
        self.packing().is_some_and(|packing| *packing != Packing::Plain)
    }

    /// The codec of the compressed tar archive that it lies in.
    pub fn stream_codec(&self) -> Option<Codec> {
        if let Packing::InStream { codec, .. } = self.packing()? { Some(*codec) } else { None }
    }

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

    /// The same, but it may stop early, after at least one byte. An archive's member does, so that
    /// the bytes before a fault come before its error.
    fn read_some_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        self.read_exact_at(buffer, offset).map(|()| buffer.len())
    }

    /// Whether a writer holds it open on HDFS, where the listed size then lags behind `size`.
    fn is_being_written(&self) -> bool {
        false
    }

    fn read_range(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read_exact_at(&mut bytes, range.start).map(|()| bytes)
    }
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

/// Finds the store for a path, with the user's `storage_options`.
#[derive(Clone, Default)]
pub struct Storage {
    options: remote::Options,
    last_download: downloads::LastDownload,
}

impl Storage {
    pub fn new(options: BTreeMap<String, String>) -> Result<Self> {
        Ok(Self { options: remote::Options::new(options)?, last_download: Arc::default() })
    }

    /// What `new` needs to make this again in another process: the options, and the secrets that
    /// `resolve` took out of URLs. For pickles only.
    pub fn options(&self) -> BTreeMap<String, String> {
        self.options.all()
    }

    pub fn store(&self, path: &OsStr) -> Result<Arc<dyn Store>> {
        match scheme(path) {
            None => Ok(Arc::new(LocalStore)),
            Some(_) => remote::store(&self.options, path),
        }
    }

    pub fn open(&self, file: &FileInfo, access: &Access) -> Result<Arc<dyn ReadAt>> {
        self.store(&file.path)?.open(file, access)
    }

    /// What the user typed, as a store's path: absolute, with `~` and `file://` resolved, and
    /// with no password or query. Show this, never what was typed.
    pub fn resolve(&self, path: &OsStr) -> Result<OsString> {
        match scheme(path) {
            None | Some("file") => local::resolve(path),
            Some(_) => remote::resolve(&self.options, path),
        }
    }
}

/// The path of `name` in a folder of any store.
fn child_path(folder: &OsStr, name: &str) -> OsString {
    let slash = if folder.as_encoded_bytes().ends_with(b"/") { "" } else { "/" };
    [folder, slash.as_ref(), name.as_ref()].into_iter().collect()
}

/// `s3` of `s3://bucket/key`; `None` for a local path.
pub fn scheme(path: &OsStr) -> Option<&str> {
    let bytes = path.as_encoded_bytes();
    let length = bytes.iter().position(|byte| !byte.is_ascii_alphanumeric())?;
    (length > 1 && bytes[length..].starts_with(b"://")).then(|| path.to_str()?.get(..length))?
}
