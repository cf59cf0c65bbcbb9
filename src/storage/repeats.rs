//! Drops the files that one folder or pattern reaches more than once.

use std::ffi::OsString;
use std::path::Path;

use hashbrown::HashMap;

use super::{FileInfo, scheme};
use crate::error::Result;
use crate::parallel::interrupt;

/// Of the paths to one file, keeps the first of those that pass through the fewest links. Hard
/// links are separate files. So are equal links side by side, which someone made on purpose,
/// unless the listing `crosses_folders`.
pub fn remove(files: &mut Vec<FileInfo>, crosses_folders: bool) -> Result<()> {
    let mut routes: HashMap<OsString, Vec<(usize, usize)>> = HashMap::new();
    for index in suspects(files) {
        interrupt::check()?;
        let (target, links) = follow(&files[index]);
        routes.entry(target).or_default().push((links, index));
    }
    let mut keep = vec![true; files.len()];
    for routes in routes.values_mut() {
        routes.sort_unstable_by_key(|&(links, index)| (links, &files[index].path, index));
        for (&(_, before), &(links, index)) in routes.iter().zip(&routes[1..]) {
            let is_other_path = files[before].path != files[index].path;
            keep[index] = !crosses_folders && links == routes[0].0 && is_other_path;
        }
    }
    let mut keep = keep.into_iter();
    files.retain(|_| keep.next() == Some(true));
    Ok(())
}

/// The files that look like another. Only these are worth a system call.
fn suspects(files: &[FileInfo]) -> Vec<usize> {
    let mut first_seen = HashMap::with_capacity(files.len());
    let mut suspects = Vec::new();
    for (index, file) in files.iter().enumerate() {
        // A remote file has no identity but its path.
        let likeness = (file.identity, (file.identity == 0).then_some(&file.path));
        let first = *first_seen.entry(likeness).or_insert(index);
        if first != index {
            suspects.extend([first, index]);
        }
    }
    suspects.sort_unstable();
    suspects.dedup();
    suspects
}

/// The file's true path, and how many links its listed one passes through.
fn follow(file: &FileInfo) -> (OsString, usize) {
    let path = Path::new(&file.path);
    match scheme(&file.path).is_none().then(|| path.canonicalize()) {
        Some(Ok(target)) if target != path => {
            (target.into(), path.ancestors().filter(|step| step.is_symlink()).count())
        }
        _ => (file.path.clone(), 0),
    }
}
