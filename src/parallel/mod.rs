//! Threads: a pool that survives `fork()`, an ordered and bounded scheduler, and interruption.

pub mod interrupt;
mod ordered;
mod per_process;
mod pool;
mod process_id;

pub use ordered::{Done, Job, Lane, Ordered, Step};
pub use per_process::PerProcess;
pub use pool::Workers;
pub use process_id::process_id;
