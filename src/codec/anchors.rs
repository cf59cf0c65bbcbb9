//! The places that a decoder has passed and could start from again.

use std::collections::VecDeque;

use super::Anchor;

/// Beyond this many, every other one is forgotten: an earlier anchor serves too, only slower.
const MOST_ANCHORS: usize = 4096;

#[derive(Default)]
pub struct Anchors(VecDeque<Anchor>);

impl Anchors {
    pub fn note(&mut self, anchor: Anchor) {
        self.0.pop_back_if(|last| last.decoded == anchor.decoded);
        if self.0.len() == MOST_ANCHORS {
            self.0 = self.0.iter().copied().step_by(2).collect();
        }
        self.0.push_back(anchor);
    }

    /// The last anchor at or before `decoded`. Those before that one are forgotten.
    pub fn before(&mut self, decoded: u64) -> Option<Anchor> {
        let passed = self.0.partition_point(|anchor| anchor.decoded <= decoded);
        self.0.drain(..passed.checked_sub(1)?);
        self.0.front().copied()
    }
}
