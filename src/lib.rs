//! The core of mrformats.

pub mod error;
pub mod parallel;

pub mod storage;

pub mod codec;

pub mod record;

pub mod join;

pub mod output;

#[cfg(feature = "python")]
mod bindings;
