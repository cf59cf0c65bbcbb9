//! The one error type: a kind, a cause, and where it happened.

use std::ffi::{OsStr, OsString};
use std::sync::Arc;
use std::{fmt, io};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, named for what a caller can act on.
#[derive(Clone, Debug)]
pub enum ErrorKind {
    NotFound,
    IsADirectory,
    AlreadyExists,
    PermissionDenied,
    /// A bad option or argument, or a value that an output cannot hold.
    Invalid,
    Decode,
    Corrupt,
    TooLarge,
    Changed,
    /// Any other failure of a disk or a service, with the system's error number if it has one.
    Io(Option<i32>),
    /// The consumer went away, so nobody sees this.
    Cancelled,
    /// A bug, or a misuse such as reading across a fork.
    Internal,
    /// Raised by the caller's own hook, and handed back to it unchanged.
    Foreign(Arc<dyn std::error::Error + Send + Sync>),
}

#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    cause: String,
    path: Option<OsString>,
    offset: Option<u64>,
}

impl Error {
    pub fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        let cause = cause.to_string();
        Self(Box::new(Details { kind, cause, path: None, offset: None }))
    }

    pub fn invalid(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, cause)
    }

    pub fn corrupt(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Corrupt, cause)
    }

    pub fn changed(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Changed, cause)
    }

    /// Names the file, unless a lower layer already did.
    pub fn in_file(mut self, path: impl AsRef<OsStr>) -> Self {
        self.0.path.get_or_insert_with(|| path.as_ref().to_owned());
        self
    }

    /// Gives the record's byte offset, unless a lower layer already did.
    pub fn at(mut self, offset: u64) -> Self {
        self.0.offset.get_or_insert(offset);
        self
    }

    /// Replaces the offset, if there is one.
    pub fn map_offset(mut self, replace: impl FnOnce(u64) -> Option<u64>) -> Self {
        self.0.offset = self.0.offset.and_then(replace);
        self
    }

    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    pub fn path(&self) -> Option<&OsStr> {
        self.0.path.as_deref()
    }

    pub fn offset(&self) -> Option<u64> {
        self.0.offset
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.path(), self.offset()) {
            (Some(path), Some(offset)) => write!(f, "{}, offset {offset}: ", path.display())?,
            (Some(path), None) => write!(f, "{}: ", path.display())?,
            (None, _) => {}
        }
        f.write_str(self.cause())
    }
}

impl std::error::Error for Error {}

/// Recovers an `Error` that travelled through a library's `io::Read` or `io::Write`.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| {
            let kind = match error.kind() {
                io::ErrorKind::NotFound => ErrorKind::NotFound,
                io::ErrorKind::IsADirectory => ErrorKind::IsADirectory,
                io::ErrorKind::AlreadyExists => ErrorKind::AlreadyExists,
                io::ErrorKind::PermissionDenied => ErrorKind::PermissionDenied,
                _ => ErrorKind::Io(error.raw_os_error()),
            };
            Self::new(kind, error)
        })
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// Adds a file's name to any failure.
pub trait InFile<T> {
    fn in_file(self, path: impl AsRef<OsStr>) -> Result<T>;
}

impl<T, E: Into<Error>> InFile<T> for Result<T, E> {
    fn in_file(self, path: impl AsRef<OsStr>) -> Result<T> {
        self.map_err(|error| error.into().in_file(path))
    }
}
