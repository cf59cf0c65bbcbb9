//! Where work runs, and on how many threads.

use std::sync::Arc;

use once_cell::race::OnceNonZeroUsize;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::PerProcess;
use crate::error::{Error, ErrorKind, Result};

static SHARED: PerProcess<ThreadPool> = PerProcess::new();

/// More threads than this only add memory.
const MOST_THREADS: usize = 256;

/// An allowance of threads for one job.
#[derive(Clone)]
pub struct Workers {
    threads: usize,
    /// Set for work that waits on a network or a pipe, which must not hold up the shared pool.
    dedicated: Option<Arc<PerProcess<ThreadPool>>>,
}

impl Workers {
    /// `threads` at once, the caller's own included; `None` is every usable core.
    pub fn new(threads: Option<usize>) -> Self {
        let threads = threads.unwrap_or_else(usable_cores).clamp(1, MOST_THREADS);
        Self { threads, dedicated: None }
    }

    /// Threads of their own, for work that may wait for long. The caller takes no part in it, and
    /// so stays free to notice an interrupt.
    pub fn waiting(threads: usize) -> Self {
        Self { dedicated: Some(Arc::default()), ..Self::new(Some(threads)) }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    pub(super) fn caller_helps(&self) -> bool {
        self.dedicated.is_none()
    }

    /// The pool behind this allowance, for rayon's own algorithms. Never use rayon's global pool:
    /// it hangs in a forked child.
    pub fn pool(&self) -> Result<&ThreadPool> {
        let (pool, size) = match &self.dedicated {
            Some(pool) => (&**pool, self.threads),
            None => (&SHARED, self.threads.max(usable_cores())),
        };
        pool.get_if(
            |pool| pool.current_num_threads() >= size,
            || {
                ThreadPoolBuilder::new()
                    .num_threads(size)
                    .thread_name(|index| format!("mrformats-{index}"))
                    .build()
                    .map_err(|cause| Error::new(ErrorKind::Io(None), cause))
            },
        )
    }
}

fn usable_cores() -> usize {
    // Asking reads cgroup files, which costs more than reading a small input.
    static CORES: OnceNonZeroUsize = OnceNonZeroUsize::new();
    let ask = || std::thread::available_parallelism().unwrap_or(std::num::NonZero::<usize>::MIN);
    CORES.get_or_init(ask).get()
}
