//! The threads that do network I/O, and the clients that live on them. Both belong to one process.

use std::collections::HashMap;
use std::hash::Hash;
use std::pin::{Pin, pin};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

use crate::error::{Error, ErrorKind, Result};
use crate::parallel::{PerProcess, Workers, interrupt, process_id};

/// Enough to decrypt what a fast network delivers.
const MOST_THREADS: usize = 8;
/// Credentials that rotate would otherwise grow a cache without end.
const MOST_CLIENTS: usize = 64;
pub const FIRST_PAUSE: Duration = Duration::from_millis(100);
pub const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// No request is tried again after this long.
pub const RETRY_TIME: Duration = Duration::from_secs(120);

pub fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: PerProcess<Runtime> = PerProcess::new();
    RUNTIME.get(|| {
        // This fails only if a provider is already installed, as after a fork.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds quickly")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let threads = Workers::new(None).threads().min(MOST_THREADS);
        let mut builder = Builder::new_multi_thread();
        Ok(builder.worker_threads(threads).thread_name("mrformats-io").enable_all().build()?)
    })
}

/// Blocks until `work` is done, or drops it on an interrupt.
pub fn wait<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let (runtime, mut work) = (runtime()?, pin!(work));
    loop {
        interrupt::check()?;
        let briefly = async { tokio::time::timeout(interrupt::PATIENCE, &mut work).await };
        if let Ok(outcome) = runtime.handle().block_on(briefly) {
            return outcome;
        }
    }
}

/// Repeats `attempt`, with growing pauses, while it fails in a way that may pass.
pub async fn retry<T, F>(retries: usize, attempt: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let (started, mut pause) = (std::time::Instant::now(), FIRST_PAUSE);
    for _ in 0..retries {
        match attempt().await {
            Err(error)
                if matches!(error.kind(), ErrorKind::Io(_)) && started.elapsed() < RETRY_TIME => {}
            outcome => return outcome,
        }
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    attempt().await
}

/// Work that runs in the background until it is done or dropped.
pub struct Task<T>(JoinHandle<Result<T>>);

impl<T: Send + 'static> Task<T> {
    pub fn start(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<Self> {
        Ok(Self(runtime()?.spawn(work)))
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        let outcome = Pin::new(&mut self.0).poll(context);
        outcome.map(|done| done.map_err(|panic| Error::new(ErrorKind::Internal, panic))?)
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// A value that a forked child may neither use nor drop, since its sockets are the parent's.
pub struct Unforked<T> {
    process: u32,
    value: Option<T>,
}

impl<T> Unforked<T> {
    pub fn new(value: T) -> Self {
        Self { process: process_id(), value: Some(value) }
    }

    pub fn get(&self) -> Result<&T> {
        self.value.as_ref().filter(|_| self.process == process_id()).ok_or_else(forked)
    }

    pub fn get_mut(&mut self) -> Result<&mut T> {
        self.value.as_mut().filter(|_| self.process == process_id()).ok_or_else(forked)
    }
}

fn forked() -> Error {
    Error::new(ErrorKind::Internal, "the file was opened before fork(); open it in this process")
}

impl<T> Drop for Unforked<T> {
    fn drop(&mut self) {
        if self.process != process_id() {
            std::mem::forget(self.value.take());
        }
    }
}

/// This process's clients, by their settings, so that every format shares their connections.
pub struct Clients<K, C>(PerProcess<Mutex<HashMap<K, C>>>);

impl<K: Clone + Eq + Hash, C: Clone> Clients<K, C> {
    pub const fn new() -> Self {
        Self(PerProcess::new())
    }

    pub fn get(&self, settings: &K, connect: impl FnOnce() -> Result<C>) -> Result<C> {
        let clients = self.0.get(|| Ok(Mutex::default()))?;
        if let Some(client) = lock(clients).get(settings) {
            return Ok(client.clone());
        }
        runtime()?;
        let client = connect()?;
        let mut clients = lock(clients);
        if clients.len() >= MOST_CLIENTS {
            clients.clear();
        }
        Ok(clients.entry(settings.clone()).or_insert(client).clone())
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
