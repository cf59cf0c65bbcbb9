//! Records to files: the reading pipeline, called from the other end.
//!
//! A [`PartWriter`] encodes [`Value`]s into a `Piece` for each file, as its [`Layout`] says. Full
//! pieces are compressed on all cores, and stored in order by a thread that does nothing else.
//! Which files become visible is decided by the committer, in Python.

pub mod arrow;
mod file;
mod layout;
mod parts;
mod sequence;
mod spill;
mod table;
mod text;
mod value;
mod writable;

pub use layout::Layout;
pub use parts::{Destination, PartWriter};
pub use table::RunLength;
pub use value::{Refusal, Value};
pub use writable::MapBuilder;
