//! Where work runs, and on how many threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use once_cell::race::OnceNonZeroUsize;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::{Ordered, PerProcess, budget, interrupt, network_threads};
use crate::error::{Error, ErrorKind, Result};

static SHARED: PerProcess<ThreadPool> = PerProcess::new();
static FOR_CROWD: PerProcess<ThreadPool> = PerProcess::new();

/// The budget for working ahead keeps no more than this busy, and each keeps buffers of its own.
const MOST_THREADS: usize = 64;
/// Many readers that take turns feed one slow consumer, or else their callers do the work. More
/// threads than this would only add the megabytes that the allocator keeps for each thread.
const THREADS_FOR_CROWD: usize = 4;

/// An allowance of threads for one job.
#[derive(Clone)]
pub struct Workers {
    threads: usize,
    home: Home,
}

/// Work that waits on a network, a disk or a pipe must not hold up the shared pool.
#[derive(Clone)]
enum Home {
    Shared,
    Dedicated(Arc<PerProcess<ThreadPool>>),
    Network,
}

static DEFAULT_THREADS: AtomicUsize = AtomicUsize::new(usize::MAX);

impl Workers {
    /// Leaves the other cores to other processes, wherever no number of threads is asked for.
    pub fn limit_default(threads: usize) {
        DEFAULT_THREADS.store(threads, Ordering::Relaxed);
    }

    /// `threads` at once, the caller's own included; `None` is every usable core.
    pub fn new(threads: Option<usize>) -> Self {
        let default = || usable_cores().min(DEFAULT_THREADS.load(Ordering::Relaxed));
        let threads = threads.unwrap_or_else(default).clamp(1, MOST_THREADS);
        Self { threads, home: Home::Shared }
    }

    /// Threads of their own, for work that may wait for long. The caller takes no part in it, and
    /// so stays free to notice an interrupt.
    pub fn waiting(threads: usize) -> Self {
        Self { home: Home::Dedicated(Arc::default()), ..Self::new(Some(threads)) }
    }

    /// Like `waiting`, but on threads that all readers of remote files share.
    pub fn on_network(threads: usize) -> Self {
        Self { home: Home::Network, ..Self::new(Some(threads)) }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    pub(super) fn caller_helps(&self) -> bool {
        matches!(self.home, Home::Shared)
    }

    /// Starts or queues `work`, or returns false if it is not `urgent` and no thread can be spared.
    pub(super) fn start(&self, work: impl FnOnce() + Send + 'static, urgent: bool) -> Result<bool> {
        let pool = match self.home {
            Home::Network => return network_threads::start(work, self.threads, urgent),
            Home::Shared if !urgent && budget::is_crowded() => {
                FOR_CROWD.get(|| new_pool(THREADS_FOR_CROWD.min(usable_cores())))?
            }
            _ => self.pool()?,
        };
        pool.spawn(work);
        Ok(true)
    }

    /// Whether a helper should give its thread back rather than go on to work ahead.
    pub(super) fn are_too_many(&self) -> bool {
        matches!(self.home, Home::Network) && network_threads::is_overfull(self.threads)
    }

    /// The results of short jobs, in order. An interrupt is noticed between any two of them.
    pub fn run_all<T: Send + 'static>(
        &self,
        jobs: impl ExactSizeIterator<Item = impl FnOnce() -> T + Send + 'static>,
    ) -> Result<Vec<T>> {
        if jobs.len() < 2 {
            return jobs.map(|job| interrupt::check().map(|()| job())).collect();
        }
        let mut queue = Ordered::queue(self.clone());
        for job in jobs {
            queue.push(job)?;
        }
        std::iter::from_fn(|| queue.pop().transpose()).collect()
    }

    /// The pool behind this allowance, for rayon's own algorithms. Never use rayon's global pool:
    /// it hangs in a forked child.
    pub fn pool(&self) -> Result<&ThreadPool> {
        let (pool, size) = match &self.home {
            Home::Dedicated(pool) => (&**pool, self.threads),
            _ => (&SHARED, self.threads.max(usable_cores().min(MOST_THREADS))),
        };
        pool.get_if(|pool| pool.current_num_threads() >= size, || new_pool(size))
    }
}

fn new_pool(size: usize) -> Result<ThreadPool> {
    ThreadPoolBuilder::new()
        .num_threads(size)
        .thread_name(|index| format!("mrformats-{index}"))
        .build()
        .map_err(|cause| Error::new(ErrorKind::Io(None), cause))
}

fn usable_cores() -> usize {
    // Asking reads cgroup files, which costs more than reading a small input.
    static CORES: OnceNonZeroUsize = OnceNonZeroUsize::new();
    let ask = || std::thread::available_parallelism().unwrap_or(std::num::NonZero::<usize>::MIN);
    CORES.get_or_init(ask).get()
}
