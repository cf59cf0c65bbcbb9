//! Makes one lane of the members of a compressed tar archive, so that one decoder serves them all.

use std::iter::Peekable;

use crate::archive::Reservation;
use crate::parallel::{Lane, Step};

pub struct InTurn<L: Iterator> {
    lanes: Peekable<L>,
    weight: usize,
    _decoder: Reservation,
}

impl<L: Iterator> InTurn<L> {
    pub fn new(lanes: L, weight: usize) -> Self {
        Self { lanes: lanes.peekable(), weight, _decoder: Reservation::default() }
    }
}

impl<T, L: Iterator<Item = Box<dyn Lane<T>>> + Send> Lane<T> for InTurn<L> {
    fn advance(&mut self) -> Step<T> {
        let Some(lane) = self.lanes.peek_mut() else { return Step { job: None, last: true } };
        let Step { job, last } = lane.advance();
        if last {
            self.lanes.next();
        }
        Step { job, last: self.lanes.peek().is_none() }
    }

    fn weight(&self) -> usize {
        self.weight
    }
}
