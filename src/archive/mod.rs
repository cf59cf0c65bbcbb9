//! Zip and tar archives, as lists of files. Nothing is extracted: a member is found by its offset,
//! and its name is only ever shown.

mod contents;
mod cursor;
mod reading;
mod shared_cursors;
mod tar;
mod zip;

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::Arc;

use globset::GlobBuilder;
pub use reading::{open, reader_bytes};
pub use shared_cursors::Reservation;

use self::contents::{Contents, Entry};
use crate::codec::Codec;
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::parallel::{Ordered, Workers};
use crate::storage::{
    FileInfo, FileKind, Member, Packing, Storage, Subfolders, list_inputs, listed_apart, partitions,
};

#[derive(Clone, Copy)]
enum Kind {
    Zip,
    Tar(Option<Codec>),
}

impl Kind {
    /// By the extension, in any case.
    fn of(file: &FileInfo) -> Option<Self> {
        Self::named(Path::new(&file.path)).filter(|_| file.kind == FileKind::File)
    }

    fn named(path: &Path) -> Option<Self> {
        let ends_in =
            |path: &Path, end| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(end));
        match Codec::from_path(path.as_os_str()) {
            Some(codec) => {
                ends_in(path.file_stem()?.as_ref(), "tar").then_some(Self::Tar(Some(codec)))
            }
            None if ends_in(path, "tgz") => Some(Self::Tar(Some(Codec::Gzip))),
            None if ends_in(path, "tar") => Some(Self::Tar(None)),
            None => ends_in(path, "zip").then_some(Self::Zip),
        }
    }
}

/// Lists archives.
#[derive(Clone)]
pub struct Lister {
    pub storage: Storage,
    pub workers: Workers,
    pub subfolders: Subfolders,
    /// List what cannot be read too, so that each pass meets it and warns.
    pub skip_bad_files: bool,
    /// The members' names, or a pattern or folder of them, if only some are wanted.
    pub only: Option<String>,
}

/// Cuts `a.zip/b/*.csv` into the archive and what is wanted of it.
fn inside_archive(typed: &OsStr) -> Option<(&str, &str)> {
    let text = typed.to_str()?;
    let mut cuts = text.match_indices('/').map(|(at, _)| (&text[..at], &text[at + 1..]));
    cuts.find(|(archive, _)| Kind::named(Path::new(archive)).is_some())
}

impl Lister {
    /// The files and members that the `typed` paths stand for.
    pub fn list(&self, typed: &[OsString]) -> Result<Vec<FileInfo>> {
        let listed = |typed: &[OsString]| list_inputs(&self.storage, typed, self.subfolders);
        // A folder may be named like an archive, so a path is first taken as it is.
        let missing = match listed(typed) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound) => error,
            files => return self.expand(files?),
        };
        match typed {
            [one]
                if inside_archive(one).is_some()
                    && let Some(each) = listed_apart(one) =>
            {
                self.list(&each)
            }
            [one] if let Some((archive, only)) = inside_archive(one) => {
                let lister = Self { only: Some(only.into()), ..self.clone() };
                let mut archives = listed(&[archive.into()])?;
                archives.retain(|file| Kind::of(file).is_some());
                Some(lister.expand(archives)?).filter(|members| !members.is_empty()).ok_or(missing)
            }
            [_, _, ..] if typed.iter().any(|path| inside_archive(path).is_some()) => {
                Ok(typed.chunks(1).map(|one| self.list(one)).collect::<Result<Vec<_>>>()?.concat())
            }
            _ => Err(missing),
        }
    }

    /// `files`, with each archive replaced by its members.
    fn expand(&self, files: Vec<FileInfo>) -> Result<Vec<FileInfo>> {
        // One archive can take minutes, so the caller must stay free to notice an interrupt.
        let mut listings = Ordered::queue(Workers::waiting(self.workers.threads()));
        for (file, kind) in files.iter().filter_map(|file| Some((file, Kind::of(file)?))) {
            let (lister, file) = (self.clone(), Arc::new(file.clone()));
            listings.push(move || lister.members(&file, kind).in_file(&file.path))?;
        }
        if listings.pending() == 0 {
            return Ok(files);
        }
        let mut expanded = Vec::new();
        for file in files {
            match Kind::of(&file) {
                Some(_) => expanded.extend(listings.pop()?.transpose()?.into_iter().flatten()),
                None => expanded.push(file),
            }
        }
        Ok(expanded)
    }

    fn members(&self, archive: &Arc<FileInfo>, kind: Kind) -> Result<Vec<FileInfo>> {
        let mut contents = Contents::default();
        let outcome = match kind {
            Kind::Zip => zip::list(reading::stored(&self.storage, archive, 0..0)?, &mut contents),
            Kind::Tar(codec) => {
                let stored = reading::stored(&self.storage, archive, 0..archive.size)?;
                tar::list(stored, codec, &self.workers, &mut contents)
            }
        };
        let damage = match outcome {
            Err(error) if self.skip_bad_files && matches!(error.kind(), ErrorKind::Corrupt) => {
                Some(error)
            }
            outcome => outcome.map(|()| None)?,
        };
        let ends_in_a_member = contents.is_last_cut_short;
        let last_offset = contents.entries.last().map(|last| last.offset);
        let mut entries = contents.visible(self.subfolders);
        if let Some(only) = &self.only {
            let glob = GlobBuilder::new(only).literal_separator(true).build();
            let (glob, folder) = (glob.ok().map(|it| it.compile_matcher()), Path::new(only));
            entries.retain(|entry| {
                let name = os_string(entry.name.clone());
                Path::new(&name).starts_with(folder)
                    || glob.as_ref().is_some_and(|it| it.is_match(&name))
            });
        }
        let last = entries.last().map(|last| last.offset);
        // A member that is cut short reports the damage itself.
        if let Some(damage) = damage.filter(|_| !(ends_in_a_member && last == last_offset)) {
            let packing = Packing::Unreadable(damage.cause().into());
            entries.push(Entry { name: Vec::new(), offset: 0, size: 0, packing });
        }
        if let Some(Packing::InStream { is_last, .. }) =
            entries.last_mut().map(|last| &mut last.packing)
        {
            *is_last = true;
        }
        entries.into_iter().map(|entry| self.describe(archive, entry)).collect()
    }

    fn describe(&self, archive: &Arc<FileInfo>, entry: Entry) -> Result<FileInfo> {
        let Entry { name, offset, size, packing } = entry;
        let mut path = archive.path.clone();
        if !name.is_empty() {
            path.extend([OsStr::new("/"), &os_string(name)]);
        }
        if let (Packing::Unreadable(cause), false) = (&packing, self.skip_bad_files) {
            return Err(Error::corrupt(cause).in_file(path));
        }
        let mut member = FileInfo { path, size, content_encoding: None, ..(**archive).clone() };
        if self.subfolders.partitions {
            partitions::add_between(&archive.path, &mut member);
        }
        member.member = Some(Box::new(Member { archive: archive.clone(), offset, packing }));
        Ok(member)
    }
}

#[cfg(unix)]
fn os_string(name: Vec<u8>) -> OsString {
    std::os::unix::ffi::OsStringExt::from_vec(name)
}

#[cfg(not(unix))]
fn os_string(name: Vec<u8>) -> OsString {
    String::from_utf8_lossy(&name).into_owned().into()
}
