//! An external sort of byte strings, under every verb that brings records together.
//!
//! A map task's [`Sorter`] spills sorted [`Run`]s and samples their keys. Only then are the keys
//! cut into ranges, so nothing is mapped twice. A reduce task [`Merge`]s one range of every run.
//! Equal keys stay in the order in which they came.

mod entry;
pub mod key;
mod merge;
mod run;
mod sample;
mod sorter;
mod spill;

pub use entry::{Entry, prefix, put_length, take_length};
pub use merge::Merge;
pub use run::Run;
pub use sorter::{Sorted, Sorter};
pub use spill::{Place, SpillFile, damaged};
