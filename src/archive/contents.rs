//! An archive's table of contents, and the limits that bound its memory.

use std::collections::HashSet;

use crate::error::{Error, Result};
use crate::storage::{Packing, Subfolders};

pub const MOST_MEMBERS: u64 = 1_000_000;
pub const LONGEST_NAME: usize = 4096;
const MOST_BYTES_OF_NAMES: usize = 128 << 20;

pub struct Entry {
    pub name: Vec<u8>,
    pub offset: u64,
    pub size: u64,
    pub packing: Packing,
}

#[derive(Default)]
pub struct Contents {
    /// The files, in the archive's order.
    pub entries: Vec<Entry>,
    pub is_last_cut_short: bool,
    bytes_of_names: usize,
}

impl Contents {
    pub fn add(&mut self, mut entry: Entry) -> Result<()> {
        if entry.name.len() > LONGEST_NAME {
            return Err(name_too_long());
        }
        entry.name = tidy(&entry.name);
        self.bytes_of_names += entry.name.len();
        if self.bytes_of_names > MOST_BYTES_OF_NAMES {
            let most = MOST_BYTES_OF_NAMES >> 20;
            return Err(past_limit(format!("its members' names take over {most} MiB")));
        }
        if self.entries.len() as u64 == MOST_MEMBERS {
            return Err(too_many_members());
        }
        self.entries.push(entry);
        Ok(())
    }

    /// Those that a listing of the same files in folders would give.
    pub fn visible(mut self, rules: Subfolders) -> Vec<Entry> {
        self.entries.retain(|entry| steps(&entry.name).all(|step| rules.shows(step, "*")));
        if rules.map_files {
            let folder_of = |entry: &Entry, file: &[u8]| {
                let folder = entry.name.strip_suffix(file)?;
                folder.last().is_none_or(|&last| last == b'/').then(|| folder.to_vec())
            };
            let maps: HashSet<_> =
                self.entries.iter().filter_map(|entry| folder_of(entry, b"data")).collect();
            self.entries
                .retain(|entry| folder_of(entry, b"index").is_none_or(|it| !maps.contains(&it)));
        }
        self.entries
    }
}

fn steps(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    name.split(|&byte| byte == b'/')
}

/// Without `.`, `..` and a leading slash, so that a member's path stays below its archive's.
pub fn tidy(name: &[u8]) -> Vec<u8> {
    let kept: Vec<_> = steps(name).filter(|step| !matches!(*step, b"" | b"." | b"..")).collect();
    kept.join(&b'/')
}

pub fn past_limit(what: String) -> Error {
    Error::invalid(format!("the archive is past a limit: {what}; unpack it first"))
}

pub fn too_many_members() -> Error {
    past_limit(format!("it has over {MOST_MEMBERS} members"))
}

pub fn name_too_long() -> Error {
    past_limit(format!("a member's name is over {LONGEST_NAME} bytes long"))
}
