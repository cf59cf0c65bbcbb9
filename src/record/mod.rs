//! Where records begin and end, over slices, with no I/O.

pub mod writable;
