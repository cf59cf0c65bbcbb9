//! Runs work ahead of one consumer, within a memory budget, and hands it over in order.
//!
//! Work comes in lanes. A lane is the serial part (inflating one file), and each step of it gives
//! a job, the parallel part (framing one buffer). Lanes run beside each other too. A consumer that
//! would wait works instead, so small inputs start no thread and nested use cannot deadlock.

use std::collections::{BTreeMap, VecDeque};
use std::iter::Peekable;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::{Share, Workers, interrupt, process_id};
use crate::error::{Error, ErrorKind, Result};

/// What bookkeeping is taken to cost, so that weightless results are bounded too.
const LEAST_WEIGHT: usize = 1024;
/// The lane being consumed may hold this much for each thread, whatever later lanes hold.
const HEAD_WEIGHT: usize = 2 << 20;
/// A waiting consumer gets this many helpers, however many threads other consumers have taken.
const URGENT_HELPERS: usize = 4;

pub trait Lane<T>: Send {
    /// Does a bounded amount of serial work.
    fn advance(&mut self) -> Step<T>;

    /// About how many bytes it holds from its first step to its last, apart from its jobs.
    fn weight(&self) -> usize;
}

pub struct Step<T> {
    pub job: Option<Job<T>>,
    pub last: bool,
}

pub struct Job<T> {
    /// The bytes that the job holds until it has run.
    weight: usize,
    run: Box<dyn FnOnce() -> Done<T> + Send>,
}

impl<T> Job<T> {
    pub fn new(weight: usize, run: impl FnOnce() -> Done<T> + Send + 'static) -> Self {
        Self { weight: weight.max(LEAST_WEIGHT), run: Box::new(run) }
    }
}

pub struct Done<T> {
    pub value: T,
    /// The bytes that `value` and `rest` hold.
    pub weight: usize,
    /// Work left out to bound memory. It runs once `value` has been taken, and comes next.
    pub rest: Option<Job<T>>,
}

type Lanes<T> = Box<dyn Iterator<Item = Box<dyn Lane<T>>> + Send>;
/// A lane's number, and a job's number within it.
type Ticket = (usize, usize);

pub struct Ordered<T> {
    shared: Arc<Shared<T>>,
    process: u32,
}

struct Shared<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
    abandoned: Arc<AtomicBool>,
    workers: Workers,
}

struct State<T> {
    unopened: Peekable<Lanes<T>>,
    /// Lanes with results still to hand over; the front one has the number `head`.
    open: VecDeque<Account>,
    head: usize,
    idle: BTreeMap<usize, Box<dyn Lane<T>>>,
    waiting: BTreeMap<Ticket, Job<T>>,
    done: BTreeMap<Ticket, Done<T>>,
    /// The sum of the open lanes' weights.
    weight: usize,
    /// What the lanes that have not ended hold themselves.
    lanes_weight: usize,
    /// `None` for a queue, which its caller bounds.
    share: Option<Share>,
    budget: usize,
    head_budget: usize,
    helpers: usize,
    consumer_asleep: bool,
    panic: Option<Error>,
}

#[derive(Default)]
struct Account {
    issued: usize,
    taken: usize,
    ended: bool,
    weight: usize,
}

enum Work<T> {
    Advance(usize, Box<dyn Lane<T>>),
    Run(Ticket, Job<T>),
}

impl<T: Send + 'static> Ordered<T> {
    /// Runs `lanes`, starting no more work while about `budget` bytes wait for the consumer, or
    /// fewer if the process's budget is short.
    pub fn of_lanes(
        workers: Workers,
        budget: usize,
        lanes: impl Iterator<Item = Box<dyn Lane<T>>> + Send + 'static,
    ) -> Self {
        Self::new(workers, budget, Box::new(lanes), Some(Share::of_reader()))
    }

    fn new(workers: Workers, budget: usize, lanes: Lanes<T>, share: Option<Share>) -> Self {
        let state = State {
            unopened: lanes.peekable(),
            open: VecDeque::new(),
            head: 0,
            idle: BTreeMap::new(),
            waiting: BTreeMap::new(),
            done: BTreeMap::new(),
            weight: 0,
            lanes_weight: 0,
            share,
            budget,
            head_budget: budget.min(HEAD_WEIGHT * workers.threads()),
            helpers: 0,
            consumer_asleep: false,
            panic: None,
        };
        let shared = Shared {
            state: Mutex::new(state),
            changed: Condvar::new(),
            abandoned: Arc::default(),
            workers,
        };
        Self { shared: Arc::new(shared), process: process_id() }
    }

    /// An empty queue to `push` to. The caller bounds it, by `pending`.
    pub fn queue(workers: Workers) -> Self {
        Self::new(workers, usize::MAX, Box::new(std::iter::empty()), None)
    }

    pub fn push(&mut self, run: impl FnOnce() -> T + Send + 'static) -> Result<()> {
        let mut state = self.lock()?;
        let lane = state.head + state.open.len();
        state.open.push_back(Account { ended: true, ..Account::default() });
        let job = Job::new(0, || Done { value: run(), weight: 0, rest: None });
        let ticket = state.issue(lane, &job);
        state.waiting.insert(ticket, job);
        self.shared.recruit(&mut state);
        Ok(())
    }

    /// How many pushed jobs `pop` has yet to hand over.
    pub fn pending(&self) -> usize {
        self.lock().map_or(0, |state| state.open.len())
    }

    /// The next result. An interrupt loses nothing: the call can be made again.
    pub fn pop(&mut self) -> Result<Option<T>> {
        let shared = &self.shared;
        loop {
            interrupt::check()?;
            let mut state = self.lock()?;
            if let Some(value) = state.take() {
                shared.recruit(&mut state);
                return Ok(Some(value));
            }
            if let Some(panic) = &state.panic {
                return Err(panic.clone());
            }
            if state.open.is_empty() && state.unopened.peek().is_none() {
                return Ok(None);
            }
            if shared.workers.caller_helps() {
                if let Some(work) = state.claim(true) {
                    drop(shared.perform(state, work));
                    continue;
                }
            } else {
                let urgent = state.helpers < URGENT_HELPERS;
                shared.try_recruit(&mut state, urgent)?;
            }
            state.consumer_asleep = true;
            drop(shared.changed.wait_timeout(state, interrupt::PATIENCE));
        }
    }

    fn lock(&self) -> Result<MutexGuard<'_, State<T>>> {
        if self.process != process_id() {
            let cause = "this was opened before a fork and its threads are gone; open it again";
            return Err(Error::new(ErrorKind::Internal, cause));
        }
        Ok(self.shared.lock())
    }
}

impl<T> Drop for Ordered<T> {
    fn drop(&mut self) {
        // No lock and no wait: this also runs in forked children and at interpreter exit.
        self.shared.abandoned.store(true, Ordering::Relaxed);
    }
}

impl<T: Send + 'static> Shared<T> {
    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts one more helper if there is work for it. That one recruits the next.
    fn recruit(self: &Arc<Self>, state: &mut State<T>) {
        // If no thread can be started, the consumer does the work or else meets the error itself.
        // A queue's jobs already hold their memory, so nothing is saved by putting them off.
        let is_queue = state.share.is_none();
        drop(self.try_recruit(state, is_queue));
    }

    fn try_recruit(self: &Arc<Self>, state: &mut State<T>, urgent: bool) -> Result<()> {
        let most = self.workers.threads() - usize::from(self.workers.caller_helps());
        if state.helpers < most && state.is_worth_waking() {
            let shared = Arc::clone(self);
            state.helpers += usize::from(self.workers.start(move || shared.help(), urgent)?);
        }
        Ok(())
    }

    fn help(self: Arc<Self>) {
        let mut state = self.lock();
        while !self.abandoned.load(Ordering::Relaxed)
            && let Some(work) = state.claim(false)
        {
            state = self.perform(state, work);
            if std::mem::take(&mut state.consumer_asleep) {
                self.changed.notify_one();
            }
            if self.workers.are_too_many() {
                break;
            }
        }
        state.helpers -= 1;
    }

    fn perform<'a>(
        self: &'a Arc<Self>,
        mut state: MutexGuard<'a, State<T>>,
        work: Work<T>,
    ) -> MutexGuard<'a, State<T>> {
        self.recruit(&mut state);
        drop(state);
        let abandoned = Arc::clone(&self.abandoned);
        let cancelled = move || match abandoned.load(Ordering::Relaxed) {
            true => Err(Error::new(ErrorKind::Cancelled, "cancelled")),
            false => Ok(()),
        };
        let attempt = AssertUnwindSafe(|| match work {
            Work::Advance(number, lane) => self.advance(number, lane),
            Work::Run(ticket, job) => self.run(ticket, job),
        });
        interrupt::with(cancelled, || catch_unwind(attempt)).unwrap_or_else(|_| {
            let mut state = self.lock();
            state.panic = Some(Error::new(ErrorKind::Internal, "a worker failed; this is a bug"));
            state
        })
    }

    fn advance(&self, number: usize, mut lane: Box<dyn Lane<T>>) -> MutexGuard<'_, State<T>> {
        let (Step { job, last }, lane_weight) = (lane.advance(), lane.weight());
        let lane = (!last).then_some(lane);
        let mut state = self.lock();
        let job = job.map(|job| (state.issue(number, &job), job));
        match (lane, job) {
            (Some(lane), job) => {
                state.idle.insert(number, lane);
                state.waiting.extend(job);
            }
            (None, job) => {
                state.account(number).ended = true;
                state.lanes_weight -= lane_weight;
                state.declare();
                if let Some((ticket, job)) = job {
                    // Nothing serial is left, so run the job while its bytes are in this cache.
                    drop(state);
                    return self.run(ticket, job);
                }
            }
        }
        state
    }

    fn run(&self, ticket: Ticket, job: Job<T>) -> MutexGuard<'_, State<T>> {
        let mut done = (job.run)();
        done.weight = done.weight.max(LEAST_WEIGHT);
        let mut state = self.lock();
        state.reweigh(ticket.0, job.weight, done.weight);
        state.done.insert(ticket, done);
        state
    }
}

impl<T> State<T> {
    fn account(&mut self, lane: usize) -> &mut Account {
        &mut self.open[lane - self.head]
    }

    fn reweigh(&mut self, lane: usize, from: usize, to: usize) {
        self.weight = self.weight + to - from;
        let account = self.account(lane);
        account.weight = account.weight + to - from;
        self.declare();
    }

    fn declare(&mut self) {
        if let Some(share) = &mut self.share {
            share.hold(self.weight + self.lanes_weight);
        }
    }

    fn allowance(&self) -> usize {
        self.share.as_ref().map_or(usize::MAX, Share::allowance)
    }

    fn issue(&mut self, lane: usize, job: &Job<T>) -> Ticket {
        self.reweigh(lane, 0, job.weight);
        let account = self.account(lane);
        account.issued += 1;
        (lane, account.issued - 1)
    }

    fn retire_ended_lanes(&mut self) {
        while self.open.front().is_some_and(|lane| lane.ended && lane.taken == lane.issued) {
            self.open.pop_front();
            self.head += 1;
        }
    }

    fn take(&mut self) -> Option<T> {
        self.retire_ended_lanes();
        let ticket = (self.head, self.open.front()?.taken);
        let Done { value, weight, rest } = self.done.remove(&ticket)?;
        self.reweigh(ticket.0, weight, rest.as_ref().map_or(0, |job| job.weight));
        match rest {
            Some(job) => drop(self.waiting.insert(ticket, job)),
            None => self.account(ticket.0).taken += 1,
        }
        self.retire_ended_lanes();
        if let Some(share) = &mut self.share {
            share.took_one();
        }
        Some(value)
    }

    /// Whether an idle lane may go on, within `1 / divisor` of its budget. The lane that is being
    /// consumed always may once its results are taken.
    fn idle_lane_fits(&self, divisor: usize) -> bool {
        self.idle.first_key_value().is_some_and(|(&lane, _)| {
            let allowance = self.allowance();
            let room = self.budget.min(allowance.saturating_sub(self.lanes_weight));
            let head_room = self.head_budget.min(allowance / 2);
            self.weight < room / divisor
                || lane == self.head && self.open[0].weight <= head_room / divisor
        })
    }

    fn new_lane_fits(&mut self, divisor: usize) -> bool {
        let Some(lane_weight) = self.unopened.peek().map(|lane| lane.weight()) else {
            return false;
        };
        let room = self.allowance().saturating_sub(self.lanes_weight + lane_weight);
        self.weight + self.open.len() * LEAST_WEIGHT <= self.budget.min(room) / divisor
    }

    /// Waking a thread costs more than a small job does, so wait until half the budget is free.
    fn is_worth_waking(&mut self) -> bool {
        !self.waiting.is_empty() || self.idle_lane_fits(2) || self.new_lane_fits(2)
    }

    /// Serial work goes first, since it bounds the whole, unless jobs pile up or are needed now.
    fn claim(&mut self, for_consumer: bool) -> Option<Work<T>> {
        let jobs_first = self.waiting.len() > usize::from(!for_consumer);
        if !jobs_first && self.idle_lane_fits(1) {
            return self.idle.pop_first().map(|(number, lane)| Work::Advance(number, lane));
        }
        if let Some((ticket, job)) = self.waiting.pop_first() {
            return Some(Work::Run(ticket, job));
        }
        if !self.new_lane_fits(1) {
            return None;
        }
        let lane = self.unopened.next()?;
        self.open.push_back(Account::default());
        self.lanes_weight += lane.weight();
        self.declare();
        Some(Work::Advance(self.head + self.open.len() - 1, lane))
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;
    use std::sync::atomic::AtomicUsize;

    use super::*;

    /// Gives each number of a range as a job that weighs 1 MiB.
    struct Numbers(Range<usize>, Arc<AtomicUsize>);

    impl Lane<usize> for Numbers {
        fn advance(&mut self) -> Step<usize> {
            self.1.fetch_add(1, Ordering::Relaxed);
            let job =
                |value| Job::new(1 << 20, move || Done { value, weight: 1 << 20, rest: None });
            Step { job: self.0.next().map(job), last: self.0.is_empty() }
        }

        fn weight(&self) -> usize {
            0
        }
    }

    fn numbers(workers: Workers, each: usize, steps: Arc<AtomicUsize>) -> Ordered<usize> {
        let lane = move |n| Box::new(Numbers(n * each..(n + 1) * each, steps.clone())) as _;
        Ordered::of_lanes(workers, 4 << 20, (0..100).map(lane))
    }

    #[test]
    fn results_come_in_order_on_any_threads() {
        let (one, five) = (Workers::new(Some(1)), Workers::new(Some(5)));
        for workers in [one, five, Workers::waiting(3), Workers::on_network(3)] {
            for each in [0, 1, 30] {
                let mut ordered = numbers(workers.clone(), each, Arc::default());
                let got: Vec<_> = std::iter::from_fn(|| ordered.pop().unwrap()).collect();
                assert_eq!(got, (0..100 * each).collect::<Vec<_>>());
            }
        }
    }

    #[test]
    fn a_stalled_consumer_stops_the_read_ahead() {
        let steps = Arc::new(AtomicUsize::new(0));
        let mut ordered = numbers(Workers::new(Some(4)), 30, steps.clone());
        ordered.pop().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(100));
        assert!(steps.load(Ordering::Relaxed) < 20);
    }

    #[test]
    fn a_panic_becomes_an_error() {
        let mut queue = Ordered::<()>::queue(Workers::new(Some(2)));
        queue.push(|| panic!("on purpose")).unwrap();
        assert!(matches!(queue.pop().unwrap_err().kind(), ErrorKind::Internal));
    }

    #[test]
    fn an_interrupt_loses_nothing() {
        let mut ordered = numbers(Workers::new(Some(2)), 3, Arc::default());
        assert!(interrupt::with(|| Err(Error::invalid("stop")), || ordered.pop()).is_err());
        assert_eq!(ordered.pop().unwrap(), Some(0));
    }
}
