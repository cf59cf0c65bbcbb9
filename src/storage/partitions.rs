//! Folders named like `day=2027-01-04`, as Spark and Hive write them.

use std::ffi::OsStr;
use std::path::Path;

use percent_encoding::percent_decode_str;

use super::FileInfo;

/// What Spark and Hive write for a missing value.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// A field's name, and its value unless that is null.
pub type Partition = (String, Option<String>);

pub fn parse(folder_name: &OsStr) -> Option<Partition> {
    let text = folder_name.to_string_lossy();
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty())?;
    Some((unescape(name), (value != NULL).then(|| unescape(value))))
}

/// Adds those of the folders between `root` and `file`. Of two with one name, the inner one counts.
pub fn add_between(root: &OsStr, file: &mut FileInfo) {
    let path = Path::new(&file.path);
    let folders = path.strip_prefix(root).unwrap_or(path).parent();
    for partition in folders.into_iter().flatten().filter_map(parse) {
        file.partitions.retain(|outer| outer.0 != partition.0);
        file.partitions.push(partition);
    }
}

/// Text whose escapes do not spell UTF-8 was never escaped.
fn unescape(text: &str) -> String {
    percent_decode_str(text).decode_utf8().map_or_else(|_| text.into(), Into::into)
}
