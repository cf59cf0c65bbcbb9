//! Records to files: the reading pipeline, called from the other end.
//!
//! A [`PartWriter`] encodes [`Value`]s into a `EncodedPiece` for each file, as its [`Encoder`] says. Full
//! pieces are compressed on all cores, and stored in order by a thread that does nothing else.
//! Which files become visible is decided by the committer, in Python.

pub mod arrow;
mod encoder;
mod file;
pub mod json;
mod names;
mod parts;
mod sequence;
mod spill;
mod table;
mod text;
mod value;
mod writable;

pub use encoder::Encoder;
pub use names::Destination;
pub use parts::PartWriter;
pub use table::RunLength;
pub use value::{Refusal, Value};
pub use writable::MapBuilder;
