//! The threads on which all of a process's readers wait for remote files.
//!
//! Work never queues here, where it could be stuck behind a silent server. It gets a thread at
//! once or is turned away, and work that a caller is waiting for is never turned away.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{PerProcess, budget};
use crate::error::Result;

/// No thread beyond these is started in order to work ahead, unless one reader asks for more.
const USUAL_THREADS: usize = 32;
/// Readers that take turns mostly find their bytes fetched, and each thread costs memory.
const THREADS_IN_CROWD: usize = 8;
const LONGEST_IDLE: Duration = Duration::from_secs(2);

static POOL: PerProcess<Pool> = PerProcess::new();

type Work = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Pool {
    state: Mutex<State>,
    offered: Condvar,
}

#[derive(Default)]
struct State {
    threads: usize,
    idle: usize,
    /// Each has an idle thread that will take it.
    offers: Vec<Work>,
}

/// Starts `work` and returns true, unless the pool is busy and the work is not `urgent`.
pub fn start(work: impl FnOnce() + Send + 'static, threads: usize, urgent: bool) -> Result<bool> {
    let pool = POOL.get(|| Ok(Pool::default()))?;
    let mut state = pool.lock();
    let busy = state.busy();
    if !urgent && busy >= most_busy(threads) {
        return Ok(false);
    }
    if busy == state.threads {
        std::thread::Builder::new().name("mrformats-net".into()).spawn(|| pool.serve())?;
        state.threads += 1;
        state.idle += 1;
    }
    state.offers.push(Box::new(work));
    pool.offered.notify_one();
    Ok(true)
}

/// Whether urgent work has taken the pool past its size.
pub fn is_overfull(threads: usize) -> bool {
    POOL.get(|| Ok(Pool::default())).is_ok_and(|pool| pool.lock().busy() > most_busy(threads))
}

fn most_busy(threads: usize) -> usize {
    if budget::is_crowded() { THREADS_IN_CROWD } else { threads.max(USUAL_THREADS) }
}

impl State {
    fn busy(&self) -> usize {
        self.threads - self.idle + self.offers.len()
    }
}

impl Pool {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self) {
        let mut state = self.lock();
        loop {
            let waited =
                self.offered.wait_timeout_while(state, LONGEST_IDLE, |it| it.offers.is_empty());
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
            state.idle -= 1;
            let Some(work) = state.offers.pop() else { break };
            drop(state);
            work();
            state = self.lock();
            state.idle += 1;
        }
        state.threads -= 1;
    }
}
