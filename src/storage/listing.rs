//! Turns what the user typed (files, folders, globs, comma lists) into a list of files.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::path::is_separator;

use super::local::STANDARD_INPUT;
use super::{FileInfo, FileKind, Storage, Store, fan_out, glob, scheme};
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::parallel::interrupt;

/// What to do with a folder inside an input folder.
#[derive(Clone, Copy, Debug, Default)]
pub struct Subfolders {
    pub recursive: bool,
    /// Pass over them where they would be an error.
    pub ignore: bool,
    /// Read a MapFile folder's `data`, and never its `index`.
    pub map_files: bool,
}

pub fn list_inputs(
    storage: &Storage,
    typed: &[OsString],
    subfolders: Subfolders,
) -> Result<Vec<FileInfo>> {
    if typed.is_empty() {
        return Err(Error::invalid("no input paths were given"));
    }
    let mut files = Vec::new();
    Listing { storage, subfolders }.add_each(typed, &mut files)?;
    Ok(files)
}

type Files = Vec<FileInfo>;

struct Listing<'a> {
    storage: &'a Storage,
    subfolders: Subfolders,
}

impl Listing<'_> {
    fn add_each(&self, typed: &[impl AsRef<OsStr>], files: &mut Files) -> Result<()> {
        let typed: Vec<&OsStr> = typed.iter().map(AsRef::as_ref).collect();
        // Resolving numbers the URLs that hold secrets, so it must happen in order.
        for url in typed.iter().filter(|path| is_web(path)) {
            self.storage.resolve(url)?;
        }
        let is_url = |path: &&OsStr| scheme(path).is_some();
        fan_out::for_each(typed, is_url, files, |path, files| self.add_typed(path, files))
    }

    fn add_typed(&self, typed: &OsStr, files: &mut Files) -> Result<()> {
        interrupt::check()?;
        if typed == STANDARD_INPUT {
            files.push(standard_input());
            return Ok(());
        }
        let text = typed.to_str().unwrap_or_default();
        let items = glob::split_commas(text);
        // Taken literally, a list of URLs would send the secrets of one to the server of another.
        if scheme(typed).is_some() && items[1..].iter().any(|it| scheme(it.as_ref()).is_some()) {
            return self.add_each(&items, files);
        }
        let path = self.storage.resolve(typed)?;
        let store = self.storage.store(&path)?;
        if let Some(found) = store.stat(&path)? {
            return self.add(&*store, found, &[], files);
        }
        let missing = |cause| Error::new(ErrorKind::NotFound, cause).in_file(&path);
        // A web server lists nothing, and a query or a password may hold any character.
        if is_web(typed) {
            let mut urls = glob::expand_braces(text).unwrap_or_default();
            urls.reverse();
            return if urls.len() > 1 {
                self.add_each(&urls, files)
            } else {
                Err(missing("no such file"))
            };
        }
        if items.len() > 1 {
            return self.add_each(&items, files);
        }
        if !glob::is_pattern(text) {
            return Err(missing("no such file or folder"));
        }
        let matches = self.matches(text).in_file(&path)?;
        if matches.is_empty() {
            return Err(missing("the pattern matches no files"));
        }
        let mut found = Vec::new();
        each(matches, &mut found, |found, files| self.add(&*store, found, &[], files))?;
        // `**` can match a folder and also something further down, which listing it finds again.
        let mut seen = HashSet::new();
        found.retain(|file| !text.contains("**") || seen.insert(file.path.clone()));
        files.append(&mut found);
        Ok(())
    }

    /// `above` holds the folders being listed, to notice a link that leads back into one.
    fn add(
        &self,
        store: &dyn Store,
        found: FileInfo,
        above: &[FileInfo],
        files: &mut Files,
    ) -> Result<()> {
        if found.kind != FileKind::Folder {
            files.push(found);
            return Ok(());
        }
        check_no_loop(&found, above)?;
        let mut children = visible_children(store, &found.path)?;
        if self.subfolders.map_files && is_map_file(&children) {
            files.push(children.swap_remove(0));
            return Ok(());
        }
        if !above.is_empty() && !self.subfolders.recursive {
            let cause = "is a folder; pass recursive=True to read the files in it";
            return match self.subfolders.ignore {
                true => Ok(()),
                false => Err(Error::new(ErrorKind::IsADirectory, cause).in_file(&found.path)),
            };
        }
        let above = [above, &[found]].concat();
        each(children, files, |child, files| self.add(store, child, &above, files))
    }

    fn matches(&self, pattern: &str) -> Result<Vec<FileInfo>> {
        let mut matches = Vec::new();
        for pattern in glob::expand_braces(pattern)? {
            // The fixed part is resolved alone: the current folder's name is not a pattern.
            let (root, names) = split_fixed_root(&pattern);
            let root = self.storage.resolve(root.as_ref())?;
            let store = self.storage.store(&root)?;
            if let Some(root) = store.stat(&root)? {
                walk(&*store, root, &names, &[], &mut matches)?;
            }
        }
        matches.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        matches.dedup_by(|a, b| a.path == b.path);
        if pattern.contains("**") {
            drop_files_in_matched_folders(&mut matches);
        }
        Ok(matches)
    }
}

fn is_web(path: &OsStr) -> bool {
    scheme(path).is_some_and(|scheme| scheme.to_ascii_lowercase().starts_with("http"))
}

/// Looks into each entry, with remote folders side by side.
fn each(
    entries: Files,
    files: &mut Files,
    look: impl Fn(FileInfo, &mut Files) -> Result<()> + Sync,
) -> Result<()> {
    let waits = |entry: &FileInfo| entry.kind == FileKind::Folder && scheme(&entry.path).is_some();
    fan_out::for_each(entries, waits, files, look)
}

fn standard_input() -> FileInfo {
    let (path, kind) = (STANDARD_INPUT.into(), FileKind::Pipe);
    FileInfo { path, kind, size: 0, modified: 0, identity: 0, version: None, block_size: None }
}

fn visible_children(store: &dyn Store, folder: &OsStr) -> Result<Vec<FileInfo>> {
    let mut children = store.list(folder)?;
    children.retain(|child| !is_hidden(child));
    children.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(children)
}

fn is_hidden(file: &FileInfo) -> bool {
    matches!(file.name().as_encoded_bytes().first(), Some(b'_' | b'.'))
}

fn is_map_file(children: &[FileInfo]) -> bool {
    let names: Vec<_> = children.iter().take(4).map(FileInfo::name).collect();
    let only_data = names == ["data"] || names == ["data", "index"];
    only_data && children[0].kind == FileKind::File
}

fn check_no_loop(folder: &FileInfo, above: &[FileInfo]) -> Result<()> {
    let same = |outer: &FileInfo| {
        (outer.identity, outer.modified) == (folder.identity, folder.modified)
            && std::fs::canonicalize(&outer.path).is_ok_and(|outer| {
                std::fs::canonicalize(&folder.path).is_ok_and(|inner| inner == outer)
            })
    };
    match above.iter().any(same) {
        true => Err(Error::invalid("a link leads back to a folder above it").in_file(&folder.path)),
        false => Ok(()),
    }
}

/// Cuts a pattern into the path before its first wildcard, and the names from there on.
fn split_fixed_root(pattern: &str) -> (&str, Vec<&str>) {
    let host = scheme(pattern.as_ref()).map_or(0, |scheme| scheme.len() + "://".len());
    let is_wild = |c| "*?[\\".contains(c) && !is_separator(c);
    let Some(wild) = pattern[host..].find(is_wild) else {
        return (pattern, Vec::new());
    };
    let cut = pattern[..host + wild].rfind(is_separator).map_or(0, |at| at + 1);
    let names = pattern[cut..].split(is_separator).filter(|name| !["", "."].contains(name));
    (if cut == 0 { "." } else { &pattern[..cut] }, names.collect())
}

fn walk(
    store: &dyn Store,
    at: FileInfo,
    names: &[&str],
    above: &[FileInfo],
    matches: &mut Vec<FileInfo>,
) -> Result<()> {
    interrupt::check()?;
    let is_folder = at.kind == FileKind::Folder;
    match names {
        [] => matches.push(at),
        ["**"] if !is_folder => matches.push(at),
        _ if !is_folder => {}
        ["**", rest @ ..] => {
            check_no_loop(&at, above)?;
            // A last `**` or `**/*` stands for files only, since it reaches into folders anyway.
            let names = if rest == ["*"] { &names[..1] } else { names };
            if names.len() > 1 {
                walk(store, at.clone(), rest, &[], matches)?;
            }
            let children = visible_children(store, &at.path)?;
            let above = [above, &[at]].concat();
            each(children, matches, |child, matches| walk(store, child, names, &above, matches))?;
        }
        [name, rest @ ..] if !glob::is_pattern(name) => {
            let mut path = at.path;
            path.extend(["/".as_ref(), OsStr::new(name)]);
            if let Some(child) = store.stat(&path)?.filter(|c| !(rest.is_empty() && is_hidden(c))) {
                walk(store, child, rest, above, matches)?;
            }
        }
        [name, rest @ ..] => {
            let matcher = glob::name_matcher(name)?;
            let mut children = visible_children(store, &at.path)?;
            children.retain(|child| matcher.is_match(child.name()));
            each(children, matches, |child, matches| walk(store, child, rest, above, matches))?;
        }
    }
    Ok(())
}

/// Listing the folder decides which of its files are read: of a MapFile's, only `data`.
fn drop_files_in_matched_folders(matches: &mut Vec<FileInfo>) {
    let folders = matches.iter().filter(|found| found.kind == FileKind::Folder);
    let folders: HashSet<_> = folders.map(|found| found.path.clone()).collect();
    matches.retain(|found| {
        let parent = std::path::Path::new(&found.path).parent().unwrap_or("".as_ref());
        found.kind == FileKind::Folder || !folders.contains(parent.as_os_str())
    });
}
