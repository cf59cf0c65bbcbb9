//! The core of mrformats. Data flows one way, and only `bindings` knows Python.
//!
//! - [`storage`] lists files and reads bytes by range; [`codec`] decodes them.
//! - [`archive`] presents the members of zip and tar archives as files.
//! - [`record`] finds where records begin and end, and [`batch`] makes columns of them.
//! - [`split`] cuts files into segments, by arithmetic alone.
//! - [`input`] drives segments through all of that, on the threads of [`parallel`].
//! - [`count`], [`join`], [`shuffle`] and [`output`] consume records.

pub mod archive;
pub mod batch;
pub mod codec;
pub mod count;
pub mod error;
pub mod input;
pub mod join;
pub mod output;
pub mod parallel;
pub mod record;
pub mod shuffle;
mod simd;
pub mod split;
pub mod storage;

#[cfg(feature = "python")]
mod bindings;
