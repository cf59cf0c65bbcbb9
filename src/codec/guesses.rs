//! Decoding ahead from places where a block or a stream seems to start.
//!
//! A marker can occur by chance, so a result counts only when serial decoding arrives at exactly
//! its place. A wrong guess wastes time and nothing else.

use std::collections::VecDeque;

use crate::error::Result;
use crate::parallel::{Ordered, Share, Workers};

pub struct Guesses<T> {
    workers: Workers,
    /// Made on first use, since most small files never need it.
    queue: Option<Ordered<T>>,
    /// The place of each job in `queue`, ascending.
    places: VecDeque<u64>,
    share: Share,
    /// The most bytes that one job holds.
    weight: usize,
}

impl<T: Send + 'static> Guesses<T> {
    pub fn new(workers: &Workers) -> Self {
        let (places, share) = (VecDeque::new(), Share::of_decoder());
        Self { workers: workers.clone(), queue: None, places, share, weight: 0 }
    }

    /// Whether another job would keep a thread busy, and fits the budget if each holds `weight`.
    pub fn has_room(&mut self, weight: usize) -> bool {
        let threads = self.workers.threads();
        self.weight = weight;
        threads > 1 && self.places.len() < (self.share.allowance() / weight).min(2 * threads)
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    pub fn push(&mut self, place: u64, job: impl FnOnce() -> T + Send + 'static) -> Result<()> {
        self.queue.get_or_insert_with(|| Ordered::queue(self.workers.clone())).push(job)?;
        self.places.push_back(place);
        self.share.hold(self.places.len() * self.weight);
        Ok(())
    }

    /// The result for `place`, if it was guessed. Earlier guesses were wrong, and are dropped.
    pub fn take(&mut self, place: u64) -> Result<Option<T>> {
        self.share.took_one();
        while let Some(queue) = &mut self.queue
            && self.places.front().is_some_and(|&first| first <= place)
        {
            let result = queue.pop()?;
            self.share.hold((self.places.len() - 1) * self.weight);
            if self.places.pop_front() == Some(place) {
                return Ok(result);
            }
        }
        Ok(None)
    }
}
