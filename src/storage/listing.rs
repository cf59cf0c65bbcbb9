//! Turns what the user typed (files, folders, globs, comma lists) into a list of files.

use std::ffi::{OsStr, OsString};
use std::path::is_separator;

use super::local::{STANDARD_INPUT, broken_link_error};
use super::overwrites::{self, Outputs};
use super::{
    FileInfo, FileKind, Storage, Store, child_path, fan_out, glob, partitions, repeats, scheme,
};
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::parallel::interrupt;

/// The endings of a file that `hadoop fs -put` is still writing, and of EMR's mark of a folder.
const NOT_DATA: [&str; 2] = ["._COPYING_", "_$folder$"];

/// What to do with a folder inside an input folder.
#[derive(Clone, Copy, Debug, Default)]
pub struct Subfolders {
    pub recursive: bool,
    /// Pass over them where they would be an error.
    pub ignore: bool,
    /// Read a MapFile folder's `data`, and never its `index`.
    pub map_files: bool,
    /// List names that start with `_` or `.` too.
    pub hidden: bool,
    /// Enter folders named like `day=2027-01-04`, even without `recursive`.
    pub partitions: bool,
}

impl Subfolders {
    /// Whether a pattern's `step` can see this name.
    pub fn shows(&self, name: &[u8], step: &str) -> bool {
        let is_staging = name.starts_with(b".")
            && memchr::memmem::find(name, overwrites::STAGING.as_bytes()).is_some();
        if self.hidden { ends_well(name, step) && !is_staging } else { is_visible(name, step) }
    }
}

pub fn list_inputs(
    storage: &Storage,
    typed: &[OsString],
    subfolders: Subfolders,
) -> Result<Vec<FileInfo>> {
    if typed.is_empty() {
        return Err(Error::invalid("no input paths were given"));
    }
    overwrites::list_whole_outputs(storage, |outputs| {
        let mut files = Vec::new();
        Listing { storage, subfolders, outputs }.add_each(typed, &mut files)?;
        Ok(files)
    })
}

/// The paths of a comma list or of a range of numbers, if `typed` is one.
pub fn listed_apart(typed: &OsStr) -> Option<Vec<OsString>> {
    let text = typed.to_str()?;
    match &glob::split_commas(text)[..] {
        [_] if !glob::has_number_range(text) => None,
        [_] => Some(glob::expand_braces(text).ok()?.into_iter().map(Into::into).collect()),
        items => Some(items.iter().map(Into::into).collect()),
    }
}

type Files = Vec<FileInfo>;

struct Listing<'a> {
    storage: &'a Storage,
    subfolders: Subfolders,
    outputs: &'a Outputs,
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
            files.push(FileInfo::new(STANDARD_INPUT.into(), FileKind::Pipe));
            return Ok(());
        }
        let text = typed.to_str().unwrap_or_default();
        let items = glob::split_commas(text);
        // Taken literally, a list of URLs would send the secrets of one to the server of another.
        if scheme(typed).is_some() && items[1..].iter().any(|it| scheme(it.as_ref()).is_some()) {
            return self.add_each(&items, files);
        }
        let path = self.storage.resolve(typed)?;
        // Many web servers answer for a missing file with something other than "not found".
        if is_web(typed) && glob::has_number_range(text) {
            return self.add_each(&glob::expand_braces(text).in_file(&path)?, files);
        }
        let store = self.storage.store(&path)?;
        if let Some(found) = store.stat(&path)? {
            if found.kind == FileKind::Folder {
                self.outputs.note_folders_above(&found.path);
            }
            let root = found.path.clone();
            return self.add_once(&*store, &root, vec![found], false, files);
        }
        let missing = |cause| Error::new(ErrorKind::NotFound, cause).in_file(&path);
        // A web server lists nothing, and a query or a password may hold any character.
        if is_web(typed) {
            let urls = glob::expand_braces(text).unwrap_or_default();
            return if urls.len() > 1 {
                self.add_each(&urls, files)
            } else {
                Err(missing("no such file"))
            };
        }
        let (folder, pattern) = text.split_at(self.literal_length(text)?);
        let mut items = glob::split_commas(pattern);
        if items.len() > 1 {
            items[0] = &text[..folder.len() + items[0].len()];
            return self.add_each(&items, files);
        }
        if !glob::is_pattern(pattern) {
            return Err(missing("no such file or folder"));
        }
        let matches = self.matches(folder, pattern).in_file(&path)?;
        if matches.is_empty() {
            return Err(missing("the pattern matches no files"));
        }
        let root = self.storage.resolve(split_fixed_root(text, folder.len()).0.as_ref())?;
        self.add_once(&*store, &root, matches, pattern.contains("**"), files)
    }

    /// How much of `text` is folders that exist, though a name such as `run [1]` or `Smith, J`
    /// looks like a pattern or a list.
    fn literal_length(&self, text: &str) -> Result<usize> {
        let (mut length, mut end) = (0, host_end(text));
        for step in text[end..].split_inclusive(is_separator) {
            end += step.len();
            let Some(name) = step.strip_suffix(is_separator) else { break };
            if glob::is_pattern(name) || name.contains([',', '}']) {
                let path = self.storage.resolve(text[..end].as_ref())?;
                match self.storage.store(&path)?.stat(&path)? {
                    Some(found) if found.kind != FileKind::File => length = end,
                    _ => break,
                }
            }
        }
        Ok(length)
    }

    /// Adds all that one typed path stands for, and no file twice. `root` is its fixed start.
    fn add_once(
        &self,
        store: &dyn Store,
        root: &OsStr,
        matches: Files,
        has_double_star: bool,
        files: &mut Files,
    ) -> Result<()> {
        let mut found = Vec::new();
        each(matches, &mut found, |found, files| self.add(store, found, &[], files))?;
        repeats::remove(&mut found, has_double_star || self.subfolders.recursive)?;
        for file in found.iter_mut().filter(|_| self.subfolders.partitions) {
            partitions::add_between(root, file);
        }
        match files.is_empty() {
            true => *files = found,
            false => files.append(&mut found),
        }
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
        match found.kind {
            FileKind::Folder => {}
            FileKind::BrokenLink => return Err(broken_link_error(&found.path)),
            FileKind::File | FileKind::Pipe => {
                files.push(found);
                return Ok(());
            }
        }
        check_no_loop(&found, above)?;
        overwrites::unless_replaced(store, &found, || {
            let children = self.children(store, &found, "*")?;
            let is_wanted = above.is_empty()
                || self.subfolders.recursive
                || self.subfolders.partitions && partitions::parse(found.name()).is_some();
            if is_wanted || self.is_map_file(&children) {
                let above = [above, std::slice::from_ref(&found)].concat();
                each(children, files, |child, files| self.add(store, child, &above, files))
            } else if self.subfolders.ignore {
                Ok(())
            } else {
                let cause = "is a folder; pass recursive=True to read the files in it";
                Err(Error::new(ErrorKind::IsADirectory, cause).in_file(&found.path))
            }
        })
    }

    /// What `pattern` matches in `folder`, which is literal, and is empty or ends in a separator.
    fn matches(&self, folder: &str, pattern: &str) -> Result<Files> {
        let (mut matches, is_numbered) = (Vec::new(), glob::has_number_range(pattern));
        let sort = |files: &mut [FileInfo]| files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        let whole = |pattern: String| [folder, &pattern].concat();
        let patterns = glob::expand_braces(pattern)?.into_iter().map(whole).collect();
        let is_url = |pattern: &String| scheme(pattern.as_ref()).is_some();
        fan_out::for_each(patterns, is_url, &mut matches, |pattern, matches| {
            // The fixed part is resolved alone: the current folder's name is not a pattern.
            let (root, names) = split_fixed_root(&pattern, folder.len());
            let root = self.storage.resolve(root.as_ref())?;
            let (store, earlier) = (self.storage.store(&root)?, matches.len());
            self.outputs.note_folders_above(&root);
            if let Some(root) = store.stat(&root)? {
                self.walk(&*store, root, &names, &[], matches)?;
            }
            if is_numbered && matches.len() == earlier {
                let error = Error::new(ErrorKind::NotFound, "this is missing from the range");
                return Err(error.in_file(self.storage.resolve(pattern.as_ref())?));
            }
            sort(&mut matches[earlier..]);
            Ok(())
        })?;
        // A range keeps its own order, in which 9 comes before 10.
        if !is_numbered {
            sort(&mut matches);
        }
        Ok(matches)
    }

    /// Adds what the steps in `names` lead to from `at`.
    fn walk(
        &self,
        store: &dyn Store,
        at: FileInfo,
        names: &[&str],
        above: &[FileInfo],
        matches: &mut Files,
    ) -> Result<()> {
        interrupt::check()?;
        match (names, at.kind) {
            ([], _) => matches.push(at),
            ([name, rest @ ..], FileKind::Folder) if !glob::is_pattern(name) => {
                if let Some(child) = store.stat(&child_path(&at.path, name))? {
                    if child.kind == FileKind::Folder {
                        self.outputs.note_folders_above(&child.path);
                    }
                    self.walk(store, child, rest, above, matches)?;
                }
            }
            (["**", rest @ ..], FileKind::Folder) => {
                check_no_loop(&at, above)?;
                overwrites::unless_replaced(store, &at, || {
                    // A last `**` or `**/*` stands for files only, as it enters folders anyway.
                    let is_last = matches!(rest, [] | ["*"]);
                    let mut children = self.children(store, &at, "*")?;
                    if is_last {
                        matches.extend(children.extract_if(.., |it| it.kind != FileKind::Folder));
                    } else {
                        children.retain(|child| child.kind == FileKind::Folder);
                        self.walk(store, at.clone(), rest, &[], matches)?;
                    }
                    let above = [above, std::slice::from_ref(&at)].concat();
                    each(children, matches, |it, found| self.walk(store, it, names, &above, found))
                })?;
            }
            ([name, rest @ ..], FileKind::Folder) => {
                overwrites::unless_replaced(store, &at, || {
                    let children = matching(self.children(store, &at, name)?, name)?;
                    each(children, matches, |it, found| self.walk(store, it, rest, above, found))
                })?;
            }
            (_, FileKind::BrokenLink) => return Err(broken_link_error(&at.path)),
            (["**"], _) => matches.push(at),
            _ => {}
        }
        Ok(())
    }

    /// The children that a pattern's `step` can see, in order.
    fn children(&self, store: &dyn Store, folder: &FileInfo, step: &str) -> Result<Files> {
        let mut children = store.list(&folder.path)?;
        self.outputs.note_listed(&folder.path, &children);
        overwrites::add_displaced(store, &folder.path, &mut children)?;
        children.retain(|child| self.subfolders.shows(child.name().as_encoded_bytes(), step));
        children.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        if self.is_map_file(&children) {
            children.retain(|child| child.name() == "data");
        }
        Ok(children)
    }

    fn is_map_file(&self, children: &[FileInfo]) -> bool {
        // Hadoop's checksum files lie beside the two.
        let visible = children.iter().filter(|it| is_visible(it.name().as_encoded_bytes(), "*"));
        let visible: Vec<_> = visible.take(3).collect();
        let names: Vec<_> = visible.iter().map(|child| child.name()).collect();
        let only_data = names == ["data"] || names == ["data", "index"];
        self.subfolders.map_files && only_data && visible[0].kind != FileKind::Folder
    }
}

pub(super) fn is_web(path: &OsStr) -> bool {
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

/// A name that is not data is seen only by a step that spells out the part that hides it. As in
/// Spark, `_day=1` is a partition, and not hidden.
pub fn is_visible(name: &[u8], step: &str) -> bool {
    let starts_well = match name.first() {
        Some(b'.') => step.starts_with('.'),
        Some(b'_') => step.starts_with('_') || name.contains(&b'='),
        _ => true,
    };
    starts_well && ends_well(name, step)
}

fn ends_well(name: &[u8], step: &str) -> bool {
    NOT_DATA.iter().all(|end| !name.ends_with(end.as_bytes()) || step.ends_with(end))
}

/// The children that `step` matches. One that is called `run [1]` is meant by that step, but a
/// stray file called `*` must not hide its siblings.
fn matching(mut children: Files, step: &str) -> Result<Files> {
    if !step.contains(['*', '?'])
        && let Some(named) = children.iter().position(|child| child.name() == step)
    {
        return Ok(vec![children.swap_remove(named)]);
    }
    let matcher = glob::name_matcher(step)?;
    children.retain(|child| matcher.is_match(child.name()));
    Ok(children)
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

/// Where a URL's path starts; 0 for a local path.
fn host_end(text: &str) -> usize {
    let Some(scheme) = scheme(text.as_ref()) else { return 0 };
    let host = scheme.len() + "://".len();
    text[host..].find('/').map_or(text.len(), |length| host + length)
}

/// Cuts a pattern into the path before its first wildcard, and the names from there on. The first
/// `literal` bytes hold no wildcard.
fn split_fixed_root(pattern: &str, literal: usize) -> (&str, Vec<&str>) {
    let start = literal.max(host_end(pattern));
    let is_wild = |c| "*?[{\\".contains(c) && !is_separator(c);
    let Some(wild) = pattern[start..].find(is_wild) else {
        return (pattern, Vec::new());
    };
    let cut = pattern[..start + wild].rfind(is_separator).map_or(0, |at| at + 1);
    let names = pattern[cut..].split(is_separator).filter(|name| !["", "."].contains(name));
    (if cut == 0 { "." } else { &pattern[..cut] }, names.collect())
}
