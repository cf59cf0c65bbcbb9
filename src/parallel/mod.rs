//! Threads: a pool that survives `fork()`, an ordered and bounded scheduler, and interruption.

pub mod interrupt;
mod ordered;
mod per_process;
mod pool;

pub use ordered::{Done, Job, Lane, Ordered, Step};
pub use per_process::PerProcess;
pub use pool::Workers;
