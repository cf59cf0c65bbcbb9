//! Local files in our own formats: told from other files by a header, and replaced atomically.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::{Error, ErrorKind, InFile, Result};

/// A draft's name is hidden from listings, and has random letters between these.
const DRAFT_PREFIX: &str = ".mrformats-";
const DRAFT_SUFFIX: &str = ".draft";
/// What the magic of every `OwnFormat` holds.
const FAMILY: &[u8] = b"mrf";

/// A kind of file that we can always make again, such as an index.
pub struct OwnFormat {
    /// For messages, as in "a checkpoint index".
    pub description: &'static str,
    pub magic: [u8; 12],
    pub version: u32,
}

impl OwnFormat {
    /// The magic and the version come first; the contents start here.
    pub const HEADER_SIZE: u64 = 16;

    /// The file, positioned after its header. `None` if it is absent, empty or of another version,
    /// and so may be replaced. Fails with `AlreadyExists` if the path holds something else.
    pub fn open(&self, path: &Path) -> Result<Option<File>> {
        let foreign = || {
            let cause = format!("this exists and is not {}; choose another path", self.description);
            Err(Error::new(ErrorKind::AlreadyExists, cause).in_file(path))
        };
        // Asked before opening, since opening a pipe waits for its writer.
        match fs::metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(error).in_file(path),
            Ok(metadata) if !metadata.is_file() => return foreign(),
            Ok(_) => {}
        }
        let file = File::open(path).in_file(path)?;
        let mut header = Vec::new();
        (&file).take(Self::HEADER_SIZE).read_to_end(&mut header).in_file(path)?;
        match header.strip_prefix(&self.magic) {
            Some(version) => Ok((version == self.version.to_le_bytes()).then_some(file)),
            None if header.is_empty() => Ok(None),
            None => foreign(),
        }
    }

    /// Starts a file, with its header written, that will replace `path`. Makes any folders above
    /// it. Fails as `open` does.
    pub fn create(&'static self, path: &Path) -> Result<Draft> {
        self.open(path)?;
        // A link stays a link.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).in_file(path)?;
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder).in_file(folder)?;
        clear_dead_drafts(folder);
        // With the usual permissions rather than a temporary file's.
        let mut file = tempfile::Builder::new()
            .prefix(DRAFT_PREFIX)
            .suffix(DRAFT_SUFFIX)
            .make_in(folder, |name| File::create_new(name))
            .in_file(&path)?;
        // The lock comes before the header, so a draft with a header and no lock is a dead one's.
        // Where the file system has no locks, no draft is ever taken for dead.
        let _ = file.as_file().try_lock();
        file.write_all(&[&self.magic[..], &self.version.to_le_bytes()].concat()).in_file(&path)?;
        Ok(Draft { format: self, file, path })
    }
}

/// Removes what killed builds left in a folder. One that cannot be removed is no reason to fail.
fn clear_dead_drafts(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let is_draft = |name: &str| name.starts_with(DRAFT_PREFIX) && name.ends_with(DRAFT_SUFFIX);
        if entry.file_name().to_str().is_some_and(is_draft) {
            let _ = remove_if_dead(&entry);
        }
    }
}

fn remove_if_dead(draft: &fs::DirEntry) -> io::Result<()> {
    if !draft.file_type()?.is_file() {
        return Ok(());
    }
    // NFS locks only a file that is open for writing.
    let mut file = File::options().read(true).write(true).open(draft.path())?;
    let mut header = [0; OwnFormat::HEADER_SIZE as usize];
    file.read_exact(&mut header)?;
    if memchr::memmem::find(&header, FAMILY).is_some() && file.try_lock().is_ok() {
        fs::remove_file(draft.path())?;
    }
    Ok(())
}

/// A file being written. Dropped before `commit`, it leaves nothing behind.
pub struct Draft {
    format: &'static OwnFormat,
    file: NamedTempFile,
    path: PathBuf,
}

impl Draft {
    /// Unbuffered, and open for reading too.
    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    /// Puts the file in place. The handle stays on these contents, whoever replaces them later.
    pub fn commit(self) -> Result<File> {
        self.file().sync_all().in_file(&self.path)?;
        // Something else may have appeared there during a long build.
        self.format.open(&self.path)?;
        let file = self.file.persist(&self.path).map_err(io::Error::from).in_file(&self.path)?;
        // On Windows the lock would keep other readers out.
        let _ = file.unlock();
        Ok(file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: OwnFormat = OwnFormat { description: "a test", magic: [7; 12], version: 1 };
    const SECOND: OwnFormat = OwnFormat { version: 2, ..FIRST };

    #[test]
    fn only_a_committed_draft_is_seen() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("own");
        drop(FIRST.create(&path).unwrap());
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);

        let draft = FIRST.create(&path).unwrap();
        draft.file().write_all(b"contents").unwrap();
        assert!(FIRST.open(&path).unwrap().is_none());
        draft.commit().unwrap();
        assert_eq!(io::read_to_string(FIRST.open(&path).unwrap().unwrap()).unwrap(), "contents");
        assert!(SECOND.open(&path).unwrap().is_none());
    }

    #[test]
    fn another_file_is_never_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("own");
        let draft = FIRST.create(&path).unwrap();
        fs::write(&path, "precious").unwrap();
        for error in
            [draft.commit().err(), FIRST.create(&path).err(), FIRST.open(folder.path()).err()]
        {
            assert!(matches!(error.unwrap().kind(), ErrorKind::AlreadyExists));
        }
        assert_eq!(fs::read(&path).unwrap(), b"precious");
    }
}
