//! What a task's files are called, and where they are made.

use std::ffi::{OsStr, OsString};
use std::sync::Arc;

use super::Refusal;
use crate::storage::{Store, is_visible};

/// Where an attempt's files go.
pub struct Destination {
    pub store: Arc<dyn Store>,
    pub folder: OsString,
    pub task: u64,
}

impl Destination {
    pub(super) fn path_of(&self, file_name: &str) -> OsString {
        [self.folder.as_os_str(), file_name.as_ref()].join(OsStr::new("/"))
    }
}

/// The name of one of a part's files, which have a `number` if there can be several.
pub(super) fn file_name(name: &str, task: u64, number: Option<usize>, ending: &str) -> String {
    match number {
        None => format!("{name}-r-{task:05}{ending}"),
        Some(number @ ..100_000) => format!("{name}-r-{task:05}-{number:05}{ending}"),
        // A letter sorts after every digit.
        Some(number) => format!("{name}-r-{task:05}-x{number:012}{ending}"),
    }
}

pub(super) fn check_name(name: &str) -> Result<(), Refusal> {
    fault_of(name).map_or(Ok(()), |fault| {
        Err(Refusal::of_value(format_args!("the output name {name:?} {fault}")))
    })
}

/// Why `name` cannot be a path in the output folder.
pub(super) fn fault_of(name: &str) -> Option<&'static str> {
    let forbidden = |c: char| c.is_control() || c == '\\' || cfg!(windows) && c == ':';
    Some(if name.starts_with('/') {
        "is absolute"
    } else if name.split('/').any(|step| step == "..") {
        "leaves the output folder"
    } else if name.split('/').any(|step| !is_visible(step.as_bytes(), "*")) {
        "is hidden, so readers would skip it"
    } else if name.split('/').any(str::is_empty) {
        "has an empty part"
    } else if name.contains(forbidden) {
        "holds a character that not every store allows"
    } else {
        return None;
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_sort_in_the_order_of_their_numbers() {
        let numbers = [0, 9, 10, 99_999, 100_000, 999_999, 1_000_000];
        assert!(numbers.map(|number| file_name("part", 0, Some(number), ".gz")).is_sorted());
    }
}
