//! Which process this is. Every hand-over asks, to notice a `fork()`, so it makes no system call.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// 0 until it is first asked for.
static KNOWN: AtomicU32 = AtomicU32::new(0);

pub fn process_id() -> u32 {
    if KNOWN.load(Relaxed) == 0 {
        if !renew_after_forks() {
            return std::process::id();
        }
        renew();
    }
    KNOWN.load(Relaxed)
}

extern "C" fn renew() {
    KNOWN.store(std::process::id(), Relaxed);
}

#[cfg(unix)]
fn renew_after_forks() -> bool {
    type Handler = Option<extern "C" fn()>;
    unsafe extern "C" {
        fn pthread_atfork(before: Handler, in_parent: Handler, in_child: Handler) -> i32;
    }
    // SAFETY: the handler only calls `getpid` and stores a number, which a forked child may do. It
    // stays loaded, since Python never unloads a module, and running it twice does no harm.
    unsafe { pthread_atfork(None, None, Some(renew)) == 0 }
}

#[cfg(not(unix))]
fn renew_after_forks() -> bool {
    true
}
