//! Keeps a listing from mixing two versions of a folder that a job overwrites.
//!
//! Each listed file is checked when it is read, so what is left to catch here is a file that is
//! missed, or one of another version. The names are those that the committers use.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use super::{FileInfo, FileKind, Storage, Store, child_path, fan_out, scheme};
use crate::error::{Error, ErrorKind, Result};

const SUCCESS: &str = "_SUCCESS";
/// On an object store, the folder in an output that holds the state of its jobs.
const PENDING: &str = "_pending";
/// With no `_SUCCESS` beside `_pending`, this says that the parts of two jobs may be mixed.
const JOURNAL: &str = "_pending/journal";
/// Where folders are real, a job on `NAME` works in the sibling `.NAME.HASH.job-ID`.
pub const STAGING: &str = ".job-";
/// A staging folder's name holds this many characters of its output's.
pub const STAGING_NAME_LENGTH: usize = 32;
/// Where in its staging folder a job keeps the old output, between its two renames.
const DISPLACED: &str = "displaced";
/// An object store lists this many names in one reply, with room to spare.
const SURELY_ONE_PAGE: usize = 500;

fn overwritten(folder: &OsStr) -> Error {
    Error::changed("the folder was replaced while it was listed; make the format again")
        .in_file(folder)
}

fn has_real_folders(path: &OsStr) -> bool {
    scheme(path).is_none_or(|it| ["hdfs", "viewfs"].iter().any(|fs| it.eq_ignore_ascii_case(fs)))
}

/// The folders that hold `path`, from the nearest to the root of its store.
fn folders_above(path: &OsStr) -> impl Iterator<Item = &OsStr> {
    let scheme_length = scheme(path).map_or(0, |scheme| scheme.len() + "://".len());
    let folders = Path::new(path).ancestors().skip(1).map(Path::as_os_str);
    folders.take_while(move |folder| folder.len() > scheme_length)
}

/// What the user may not see is taken not to be there.
fn is_there<T>(found: Result<Option<T>>) -> Result<bool> {
    match found {
        Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied) => Ok(false),
        found => Ok(found?.is_some()),
    }
}

// Where folders are real, a job puts a new folder in the place of the old.

/// Runs `look`, and fails if by then `folder` is another folder. Files may come and go in it.
pub fn unless_replaced(
    store: &dyn Store,
    folder: &FileInfo,
    look: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let outcome = look();
    let may_follow = |error: &Error| matches!(error.kind(), ErrorKind::NotFound);
    if has_real_folders(&folder.path)
        && outcome.as_ref().err().is_none_or(may_follow)
        && is_replaced(store, folder)?
    {
        return Err(overwritten(&folder.path));
    }
    outcome
}

fn is_replaced(store: &dyn Store, folder: &FileInfo) -> Result<bool> {
    let Some(now) = store.stat(&folder.path)? else { return Ok(true) };
    if (now.identity, &now.version) != (folder.identity, &folder.version) {
        return Ok(true);
    }
    // HDFS shows no identity, only a time. But a finished output changes only by being replaced.
    if now.identity == 0 && now.modified != folder.modified {
        for holder in std::iter::once(&*folder.path).chain(folders_above(&folder.path)) {
            if is_there(store.stat(&child_path(holder, SUCCESS)))? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Adds the outputs that `children` lacks because their jobs were between two renames. Each is
/// like no real folder, so `unless_replaced` fails for a listing that enters it.
pub fn add_displaced(
    store: &dyn Store,
    folder: &OsStr,
    children: &mut Vec<FileInfo>,
) -> Result<()> {
    let mut displaced = Vec::new();
    let folders = || children.iter().filter(|child| child.kind == FileKind::Folder);
    for staging in folders().filter(|_| has_real_folders(folder)) {
        let Some(name) = output_name(staging) else { continue };
        let is_output = |child: &FileInfo| {
            child.name().to_string_lossy().chars().take(STAGING_NAME_LENGTH).eq(name.chars())
        };
        if folders().any(is_output) {
            continue;
        }
        let path = child_path(folder, name);
        // In this order, since the job may finish meanwhile.
        if is_there(store.stat(&child_path(&staging.path, DISPLACED)))? {
            let version = Some(DISPLACED.into());
            displaced.push(FileInfo { version, ..FileInfo::new(path, FileKind::Folder) });
        } else {
            displaced.extend(store.stat(&path)?.filter(|now| now.kind == FileKind::Folder));
        }
    }
    children.append(&mut displaced);
    Ok(())
}

fn output_name(staging: &FileInfo) -> Option<&str> {
    let (name_and_hash, _) = staging.name().to_str()?.strip_prefix('.')?.rsplit_once(STAGING)?;
    Some(name_and_hash.rsplit_once('.')?.0).filter(|name| !["", ".", ".."].contains(name))
}

// On an object store, a job replaces the objects one by one.

/// The folders of object stores in which a commit could have spoilt a listing.
#[derive(Default)]
pub struct Outputs {
    /// Those that may be outputs in mid-commit.
    unsure: Mutex<BTreeSet<OsString>>,
    /// Outputs that one request does not show whole, so that a commit could pass unseen.
    to_list_again: Mutex<BTreeSet<OsString>>,
}

fn note(folders: &Mutex<BTreeSet<OsString>>, folder: &OsStr) {
    folders.lock().unwrap_or_else(PoisonError::into_inner).insert(folder.to_owned());
}

impl Outputs {
    pub fn note_listed(&self, folder: &OsStr, children: &[FileInfo]) {
        if has_real_folders(folder) {
            return;
        }
        let has = |name: &str| children.iter().any(|child| child.name() == name);
        let is_subfolder = |it: &FileInfo| it.kind == FileKind::Folder && it.name() != PENDING;
        if has(SUCCESS) {
            if children.len() > SURELY_ONE_PAGE || children.iter().any(is_subfolder) {
                note(&self.to_list_again, folder);
            }
        } else if has(PENDING) {
            note(&self.unsure, folder);
            note(&self.to_list_again, folder);
        }
    }

    /// For a path that was reached by name, and so may lie inside an output that is never listed.
    pub fn note_folders_above(&self, path: &OsStr) {
        if !has_real_folders(path) {
            folders_above(path).for_each(|folder| note(&self.unsure, folder));
        }
    }

    /// Fails for an output in mid-commit, and gives those that need listing again.
    fn settle(self, storage: &Storage) -> Result<BTreeSet<OsString>> {
        let [unsure, mut to_list_again] = [self.unsure, self.to_list_again]
            .map(|folders| folders.into_inner().unwrap_or_else(PoisonError::into_inner));
        let look = |folder: OsString, finished: &mut Vec<OsString>| {
            let store = storage.store(&folder)?;
            let has = |name| is_there(store.read_small(&child_path(&folder, name)));
            // In this order, since a commit writes `_SUCCESS` before it removes its journal.
            match (has(JOURNAL)?, has(SUCCESS)?) {
                (_, true) => finished.push(folder),
                (false, false) => {}
                (true, false) => {
                    let cause = "a job is committing to this folder, or was killed while it did; \
                        wait for it, or run it again";
                    return Err(Error::changed(cause).in_file(folder));
                }
            }
            Ok(())
        };
        let mut finished = Vec::new();
        fan_out::for_each(Vec::from_iter(unsure), |_| true, &mut finished, look)?;
        to_list_again.extend(finished);
        Ok(to_list_again)
    }
}

/// Runs `list`, and fails unless it saw one whole version of each output on an object store.
/// Every `_SUCCESS` is alike, so only a second listing shows that a commit came and went.
pub fn list_whole_outputs(
    storage: &Storage,
    list: impl Fn(&Outputs) -> Result<Vec<FileInfo>>,
) -> Result<Vec<FileInfo>> {
    let list_and_settle = || {
        let outputs = Outputs::default();
        Ok::<_, Error>((list(&outputs)?, outputs.settle(storage)?))
    };
    let (files, outputs) = list_and_settle()?;
    if outputs.is_empty() {
        return Ok(files);
    }
    let (again, _) = list_and_settle()?;
    let [before, after] = [&files, &again].map(|files| {
        BTreeSet::from_iter(files.iter().map(|it| (&it.path, it.size, it.modified, &it.version)))
    });
    let changed = before.symmetric_difference(&after);
    if let Some(output) =
        changed.flat_map(|it| folders_above(it.0)).find(|it| outputs.contains(*it))
    {
        return Err(overwritten(output));
    }
    Ok(files)
}
