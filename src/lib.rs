//! The core of mrformats.

pub mod error;
pub mod parallel;

pub mod storage;

pub mod codec;

pub mod record;

#[cfg(feature = "python")]
mod bindings;
