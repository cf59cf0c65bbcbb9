//! Shares of an input, and what is left of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::plan::Cuts;
use super::{Input, State};
use crate::error::{Error, Result};
use crate::split::Segment;

impl Input {
    /// Share `index` of `count`, which must be greater.
    pub fn shard(&self, index: usize, count: usize) -> Result<Self> {
        self.refuse_pipes("sharded")?;
        let total = self.length;
        let border =
            |share: usize| (u128::from(total) * share as u128).div_ceil(count as u128) as u64;
        let (low, high) = (border(index), border(index + 1));
        let (mut segments, mut next) = (Vec::new(), 0);
        for segment in &self.segments {
            let (at, length) = (next, segment.length());
            next += length;
            if next < low || at > high {
                continue;
            }
            let cuts = if length == 0 { Cuts::Nowhere } else { self.cuts(segment) };
            if let Cuts::Nowhere = cuts {
                let middle = at + length / 2;
                if (low..high).contains(&middle) || middle == total && index + 1 == count {
                    segments.push(segment.clone());
                }
                continue;
            }
            let cut =
                |border: u64| cuts.at_or_after(segment.start + border.saturating_sub(at), segment);
            let range = cut(low)?..cut(high)?;
            if !range.is_empty() {
                segments.push(segment.part(range));
            }
        }
        let shares = [&self.shares[..], &[(index, count)]].concat();
        Ok(Self { shares, ..self.with_segments(segments) })
    }

    /// What is unread, given the state of a reader of each share. Shares may be shares of shares.
    pub fn remaining(self: &Arc<Self>, states: &[State]) -> Result<Self> {
        let mut segments = Vec::new();
        self.add_unread(states.iter().collect(), &mut segments)?;
        Ok(self.with_segments(segments))
    }

    fn add_unread(self: &Arc<Self>, states: Vec<&State>, unread: &mut Vec<Segment>) -> Result<()> {
        let depth = self.shares.len();
        if let Some(state) = states.iter().find(|state| state.shares.len() <= depth) {
            let bookmark = self.resume_point(state)?.bookmark;
            if states.len() > 1 {
                return Err(Error::invalid("the same share is repeated among the states"));
            }
            let mut from = bookmark.position;
            let rest = self.segments[bookmark.segment..].iter();
            unread.extend(rest.map(|segment| self.spec.narrow(segment, from.take(), None)));
            return Ok(());
        }
        let count = states.first().ok_or(Error::invalid("no states were given"))?.shares[depth].1;
        let mut by_share = BTreeMap::<usize, Vec<&State>>::new();
        for state in states {
            match state.shares[depth] {
                (index, of) if of == count && index < count => {
                    by_share.entry(index).or_default().push(state)
                }
                _ => return Err(Error::invalid("the states are from different numbers of shares")),
            }
        }
        let repeated = |states: &[&State]| {
            states.len() > 1 && states.iter().any(|state| state.shares.len() == depth + 1)
        };
        if let Some((index, _)) = by_share.iter().find(|(_, states)| repeated(states)) {
            return Err(Error::invalid(format!(
                "share {index} of {count} is repeated among the states"
            )));
        }
        for index in 0..count {
            let missing =
                || Error::invalid(format!("the state of share {index} of {count} is missing"));
            Arc::new(self.shard(index, count)?)
                .add_unread(by_share.remove(&index).ok_or_else(missing)?, unread)?;
        }
        Ok(())
    }
}
