//! Every call that differs between operating systems, each with a portable twin.

pub use imp::*;

#[cfg(unix)]
mod imp {
    use std::fs::{File, Metadata};
    use std::io;
    use std::os::fd::AsFd;
    use std::os::unix::fs::{FileExt, MetadataExt};
    use std::path::Path;
    use std::time::Duration;

    use rustix::event::{PollFd, PollFlags, poll};
    use rustix::fs::{Mode, OFlags};

    pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        file.read_exact_at(buffer, offset)
    }

    pub fn file_identity(metadata: &Metadata) -> u64 {
        metadata.ino()
    }

    pub fn link_count(metadata: &Metadata) -> u64 {
        metadata.nlink()
    }

    /// When the file last changed in any way. Unlike its mtime, no tool can set this back.
    pub fn change_time(metadata: &Metadata) -> i64 {
        metadata.ctime().wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec())
    }

    /// Swaps two names in one step, or returns false if the file system cannot.
    #[cfg(any(target_os = "linux", target_vendor = "apple"))]
    pub fn exchange(one: &Path, other: &Path) -> io::Result<bool> {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        use rustix::io::Errno;
        match renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE) {
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => Ok(false),
            outcome => Ok(outcome.map(|()| true)?),
        }
    }

    #[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
    pub fn exchange(_one: &Path, _other: &Path) -> io::Result<bool> {
        Ok(false)
    }

    /// Makes a folder's names durable, where it can be opened and its file system offers that.
    pub fn sync_folder(folder: &Path) -> io::Result<()> {
        use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
        match File::open(folder).and_then(|folder| folder.sync_all()) {
            Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
                Ok(())
            }
            outcome => outcome,
        }
    }

    pub fn standard_input() -> io::Result<File> {
        Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
    }

    /// Opens a pipe without waiting for its writer, where `wait_readable` can wait for that.
    pub fn open_pipe(path: &Path) -> io::Result<File> {
        let wait = if cfg!(target_os = "linux") { OFlags::NONBLOCK } else { OFlags::empty() };
        Ok(rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC | wait, Mode::empty())?.into())
    }

    pub fn wait_readable(pipe: &File, longest: Duration) -> io::Result<bool> {
        let longest = longest.try_into().map_err(io::Error::other)?;
        match poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&longest)) {
            Err(rustix::io::Errno::INTR) => Ok(false),
            ready => Ok(ready? > 0),
        }
    }
}

#[cfg(windows)]
mod imp {
    use std::fs::{File, Metadata};
    use std::io;
    use std::os::windows::fs::{FileExt, MetadataExt};
    use std::os::windows::io::AsHandle;
    use std::path::Path;
    use std::time::Duration;

    pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let mut filled = 0;
        while filled < buffer.len() {
            match file.seek_read(&mut buffer[filled..], offset + filled as u64)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => filled += count,
            }
        }
        Ok(())
    }

    pub fn file_identity(metadata: &Metadata) -> u64 {
        metadata.creation_time()
    }

    pub fn link_count(_metadata: &Metadata) -> u64 {
        1
    }

    pub fn change_time(metadata: &Metadata) -> i64 {
        metadata.last_write_time() as i64
    }

    pub fn exchange(_one: &Path, _other: &Path) -> io::Result<bool> {
        Ok(false)
    }

    pub fn sync_folder(_folder: &Path) -> io::Result<()> {
        Ok(())
    }

    pub fn standard_input() -> io::Result<File> {
        Ok(io::stdin().as_handle().try_clone_to_owned()?.into())
    }

    pub fn open_pipe(path: &Path) -> io::Result<File> {
        File::open(path)
    }

    pub fn wait_readable(_pipe: &File, _longest: Duration) -> io::Result<bool> {
        Ok(true)
    }
}
