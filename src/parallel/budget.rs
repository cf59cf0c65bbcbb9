//! One budget for all the memory that a process holds in order to work ahead.
//!
//! Nothing ever waits for the budget. Work that a caller needs now is always done, and only work
//! ahead asks for room, so readers that stand idle cannot block one that is busy.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::PerProcess;

const MIB: usize = 1 << 20;
/// The allocator and the threads' own buffers make the resident size two or three times this.
const TOTAL: usize = 128 * MIB;
/// Divided among the open readers, each of which may use its part even when `TOTAL` is spent.
const RESERVE: usize = 32 * MIB;
/// What a lone reader may hold at first, and the most that any takes from the reserve.
const FIRST_WINDOW: usize = 16 * MIB;
/// A window doubles with each result that is taken, but a reader's results are too small for that
/// to go on past the largest step.
const LEAST_STEP: usize = 32 << 10;
const LARGEST_STEP: usize = MIB;
/// Readers that take turns keep each other's threads busy, so up to this many times less will do.
const MOST_THRIFT: usize = 8;
/// Up to this many readers that take turns make reads of the usual size.
const FEW_READERS: usize = 16;
/// A read shrinks to no less than this part of its usual size.
const SMALLEST_PORTION: usize = 16;
/// The crowd is forgotten by this part with each turn, so a few turns in a row do not hide it.
const FORGETTING: usize = 64;

#[derive(Default)]
struct Ledger {
    held: AtomicUsize,
    readers: AtomicUsize,
    /// How many results all readers have taken.
    turns: AtomicUsize,
    /// About how many readers are taking turns, as those of a join do. Idle ones do not count.
    crowd: AtomicUsize,
}

/// A forked child starts afresh, since it cannot use the readers that it inherits.
fn ledger() -> &'static Ledger {
    static LEDGER: PerProcess<Ledger> = PerProcess::new();
    LEDGER.get(|| Ok(Ledger::default())).expect("making a ledger does not fail")
}

/// `usual`, or less while many readers take turns, since each holds a few reads at the least.
pub fn portion(usual: usize) -> usize {
    let parts = ledger().crowd.load(Relaxed).div_ceil(FEW_READERS).next_power_of_two();
    usual.div_ceil(parts.min(SMALLEST_PORTION))
}

/// Runs `work`, which is about to start `count` readers. Even the first of them then starts small.
pub fn expecting_readers<T>(count: usize, work: impl FnOnce() -> T) -> T {
    let _stand_ins: Vec<_> = (0..count).map(|_| Share::of_reader()).collect();
    work()
}

pub(super) fn is_crowded() -> bool {
    ledger().crowd.load(Relaxed) > FEW_READERS
}

/// The most that one of the readers that are now taking turns should hold.
pub fn fair_share() -> usize {
    ledger().fair_share()
}

impl Ledger {
    fn fair_share(&self) -> usize {
        let crowd = self.crowd.load(Relaxed).max(1);
        TOTAL / crowd / crowd.min(MOST_THRIFT)
    }
}

/// What one queue holds of the budget. It is given back on drop.
pub struct Share {
    ledger: &'static Ledger,
    held: usize,
    /// Grows as results are taken, so that a glance at an input holds little. A writer has none.
    window: Option<usize>,
    /// Set for a reader: the turn on which it last took a result.
    last_turn: Option<usize>,
}

impl Share {
    pub(super) fn of_reader() -> Self {
        let ledger = ledger();
        ledger.crowd.store(ledger.readers.fetch_add(1, Relaxed) + 1, Relaxed);
        let mut share = Self::of_decoder();
        share.last_turn = Some(ledger.turns.load(Relaxed));
        share
    }

    /// For what a reader's codec decodes ahead.
    pub fn of_decoder() -> Self {
        let ledger = ledger();
        let crowd = ledger.crowd.load(Relaxed).max(1);
        Self { ledger, held: 0, window: Some(FIRST_WINDOW / crowd / crowd), last_turn: None }
    }

    pub fn of_writer() -> Self {
        Self { ledger: ledger(), held: 0, window: None, last_turn: None }
    }

    /// The most that this should hold now.
    pub fn allowance(&self) -> usize {
        let others = self.ledger.held.load(Relaxed).saturating_sub(self.held);
        // A third of what is free is left for whoever comes next.
        let free = TOTAL.saturating_sub(others) / 3 * 2;
        let reserved = FIRST_WINDOW.min(RESERVE / self.ledger.readers.load(Relaxed).max(1));
        let wanted = self.window.map_or(TOTAL, |window| window.min(self.ledger.fair_share()));
        wanted.min(free.max(reserved))
    }

    /// Declares all that this holds now.
    pub fn hold(&mut self, bytes: usize) {
        if bytes != self.held {
            self.ledger.held.fetch_add(bytes.wrapping_sub(self.held), Relaxed);
            self.held = bytes;
        }
    }

    /// Notes that the consumer has taken a result.
    pub fn took_one(&mut self) {
        if let Some(window) = &mut self.window {
            let largest = if self.last_turn.is_some() { LARGEST_STEP } else { TOTAL };
            *window = TOTAL.min(*window + (*window).clamp(LEAST_STEP, largest));
        }
        if let Some(last_turn) = &mut self.last_turn {
            let Ledger { turns, crowd, readers, .. } = self.ledger;
            let turn = turns.fetch_add(1, Relaxed).wrapping_add(1);
            let since = turn.wrapping_sub(std::mem::replace(last_turn, turn));
            let earlier = crowd.load(Relaxed);
            let remembered = earlier - earlier.div_ceil(FORGETTING);
            crowd.store(since.max(remembered).min(readers.load(Relaxed)), Relaxed);
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.hold(0);
        if self.last_turn.is_some() {
            let left = self.ledger.readers.fetch_sub(1, Relaxed) - 1;
            self.ledger.crowd.fetch_min(left, Relaxed);
        }
    }
}
