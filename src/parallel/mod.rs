//! Threads: pools that survive `fork()`, an ordered and bounded scheduler, and interruption.

mod budget;
pub mod interrupt;
mod network_threads;
mod ordered;
mod per_process;
mod pool;
mod process_id;
mod spares;

pub use budget::{Share, expecting_readers, fair_share, portion};
pub use ordered::{Done, Job, Lane, Ordered, Step};
pub use per_process::PerProcess;
pub use pool::Workers;
pub use process_id::process_id;
pub use spares::Spares;
