//! Lets long work notice that its caller wants it to stop.
//!
//! Every loop that can run or wait for long calls [`check`]. On a caller's thread that runs the
//! caller's hook (Ctrl-C); on a worker it fails once the consumer has gone.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use crate::error::Result;

/// The longest that anything may wait between two checks.
pub const PATIENCE: Duration = Duration::from_millis(50);

type Hook = Rc<dyn Fn() -> Result<()>>;

thread_local! {
    static HOOK: RefCell<Option<Hook>> = const { RefCell::new(None) };
}

/// Runs `work` with `hook` answering this thread's checks.
pub fn with<T>(hook: impl Fn() -> Result<()> + 'static, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Hook>);
    impl Drop for Restore {
        fn drop(&mut self) {
            HOOK.set(self.0.take());
        }
    }
    let _outer = Restore(HOOK.replace(Some(Rc::new(hook))));
    work()
}

pub fn check() -> Result<()> {
    HOOK.with_borrow(Clone::clone).map_or(Ok(()), |hook| hook())
}
