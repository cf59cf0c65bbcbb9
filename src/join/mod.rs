//! The streaming join of sorted sources, over any keys and values, with no I/O.
//!
//! For each key, one source leads: its values are streamed, so it may repeat a key any number of
//! times. Only the other sources' values for that key are held, to make the cross product.

mod merge;

pub use merge::{Merge, Record, Run};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// The keys that every source has.
    Inner,
    /// The keys that any source has.
    Outer,
    /// For each key, the values of the last source that has it.
    Override,
}

/// A source, and its part in the current key.
struct Side<R: Run> {
    source: Merge<R>,
    has_key: bool,
    /// The values held for the cross product, and which of them is in the current row.
    values: Vec<R::Value>,
    chosen: usize,
}

/// A cursor over joined rows. After an error it must not be advanced again.
pub struct Join<R: Run> {
    op: Op,
    sides: Vec<Side<R>>,
    /// The leading side, whose next record is in the current row. `None` when there is no row.
    lead: Option<usize>,
    /// The rows made from the lead's next record so far.
    rows: u64,
}

impl<R: Run> Join<R> {
    pub fn new(op: Op, sources: Vec<Merge<R>>) -> Self {
        let side = |source| Side { source, has_key: false, values: Vec::new(), chosen: 0 };
        Self { op, sides: sources.into_iter().map(side).collect(), lead: None, rows: 0 }
    }

    /// Moves to the next row and returns the lead's record in it, or `None` at the end.
    pub fn advance(&mut self) -> Result<Option<&Record<R>>, R::Error> {
        if !self.next_combination() {
            if !self.next_of_lead()? {
                self.next_key()?;
            }
            self.rows = 0;
        }
        self.rows += u64::from(self.lead.is_some());
        Ok(self.lead.and_then(|lead| self.sides[lead].source.peek()))
    }

    /// Each source's value in the current row of an inner or outer join.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Option<&R::Value>> {
        self.sides.iter().enumerate().map(|(at, side)| match self.lead {
            Some(lead) if lead == at => side.source.peek().map(|(_, value)| value),
            _ => side.values.get(side.chosen),
        })
    }

    pub fn runs(&self) -> impl Iterator<Item = &R> {
        self.sides.iter().flat_map(|side| side.source.runs())
    }

    /// To resume, start each run where it has settled and pass over this many rows.
    pub fn rows_since_settled(&self) -> u64 {
        self.rows
    }

    /// Turns the held values like an odometer, the last source fastest.
    fn next_combination(&mut self) -> bool {
        self.sides.iter_mut().rev().any(|side| {
            side.chosen = if side.chosen + 1 < side.values.len() { side.chosen + 1 } else { 0 };
            side.chosen != 0
        })
    }

    fn next_of_lead(&mut self) -> Result<bool, R::Error> {
        let Some(lead) = self.lead else { return Ok(false) };
        let source = &mut self.sides[lead].source;
        let (_, again) = source.pop()?;
        if again {
            source.settle();
        }
        Ok(again)
    }

    /// An inner join reads every source to its end, since disorder there could hide a match.
    fn next_key(&mut self) -> Result<(), R::Error> {
        (self.lead, self.rows) = (None, 0);
        while self.lead.is_none() {
            for side in &mut self.sides {
                side.values.clear();
                side.source.settle();
            }
            let Some(first) = self.mark_least_key()? else { break };
            self.lead = match self.op {
                Op::Inner => self.sides.iter().all(|side| side.has_key).then_some(first),
                Op::Outer => Some(first),
                Op::Override => self.sides.iter().rposition(|side| side.has_key),
            };
            let hold = self.lead.is_some() && self.op != Op::Override;
            for (at, side) in self.sides.iter_mut().enumerate() {
                let mut again = side.has_key && self.lead != Some(at);
                while again {
                    let value;
                    (value, again) = side.source.pop()?;
                    if hold {
                        side.values.push(value);
                    } else {
                        side.source.settle();
                    }
                }
            }
        }
        Ok(())
    }

    /// Sets `has_key` on the sides whose next key is the least, and returns the first of them.
    fn mark_least_key(&mut self) -> Result<Option<usize>, R::Error> {
        let mut first: Option<usize> = None;
        for at in 0..self.sides.len() {
            let least = first.and_then(|first| self.sides[first].source.peek());
            let order = match (self.sides[at].source.peek(), least) {
                (None, _) => std::cmp::Ordering::Greater,
                (Some(_), None) => std::cmp::Ordering::Less,
                (Some((key, _)), Some((least, _))) => R::compare(key, least)?,
            };
            if order.is_lt() {
                self.sides[..at].iter_mut().for_each(|side| side.has_key = false);
                first = Some(at);
            }
            self.sides[at].has_key = order.is_le();
        }
        Ok(first)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Row = (u8, Vec<Option<u32>>);
    type Sources = Vec<Vec<Vec<(u8, u32)>>>;

    struct Listed {
        records: std::vec::IntoIter<(u8, u32)>,
        settled: usize,
    }

    impl Run for Listed {
        type Key = u8;
        type Value = u32;
        type Error = (u8, u8);

        fn pull(&mut self) -> Result<Option<(u8, u32)>, (u8, u8)> {
            Ok(self.records.next())
        }
        fn compare(left: &u8, right: &u8) -> Result<std::cmp::Ordering, (u8, u8)> {
            Ok(left.cmp(right))
        }
        fn unsorted(&self, previous: &u8, key: &u8) -> (u8, u8) {
            (*previous, *key)
        }
        fn settle(&mut self, count: u64) {
            self.settled = count as usize;
        }
    }

    fn join(op: Op, sources: &Sources) -> Join<Listed> {
        let run = |records: &Vec<_>| Listed { records: records.clone().into_iter(), settled: 0 };
        let merge = |runs: &Vec<_>| Merge::new(runs.iter().map(run).collect()).unwrap();
        Join::new(op, sources.iter().map(merge).collect())
    }

    fn next_row(join: &mut Join<Listed>) -> Option<Row> {
        let (key, value) = *join.advance().unwrap()?;
        Some(match join.op {
            Op::Override => (key, vec![Some(value)]),
            _ => (key, join.values().map(Option::<&u32>::copied).collect()),
        })
    }

    fn nested_loops(op: Op, sources: &Sources) -> Vec<Row> {
        let rows_of = |key: u8| {
            let values = |runs: &Vec<Vec<(u8, u32)>>| -> Vec<_> {
                runs.iter().flatten().filter(|r| r.0 == key).map(|r| Some(r.1)).collect()
            };
            let mut sides: Vec<_> = sources.iter().map(values).collect();
            match (op, sides.iter().rfind(|side| !side.is_empty())) {
                (Op::Inner, _) | (_, None) => {}
                (Op::Outer, _) => sides.iter_mut().for_each(|s| s.resize(s.len().max(1), None)),
                (Op::Override, Some(last)) => sides = vec![last.clone()],
            }
            let rows = sides.iter().fold(vec![vec![]], |rows, side| {
                rows.iter()
                    .flat_map(|row| side.iter().map(|v| [&row[..], &[*v]].concat()))
                    .collect()
            });
            rows.into_iter().map(move |row| (key, row))
        };
        (0..8).flat_map(rows_of).collect()
    }

    #[test]
    fn equals_nested_loops_and_resumes_after_any_row() {
        let mut rng = fastrand::Rng::with_seed(5);
        for op in [Op::Inner, Op::Outer, Op::Override].repeat(200) {
            let mut sources: Sources = vec![vec![]; rng.usize(1..4)];
            for runs in &mut sources {
                runs.resize(rng.usize(0..5), vec![]);
                for run in runs {
                    run.extend((0..rng.usize(0..5)).map(|_| (rng.u8(0..8), rng.u32(..))));
                    run.sort_by_key(|record| record.0);
                }
            }
            let expected = nested_loops(op, &sources);
            let mut whole = join(op, &sources);
            for done in 0..=expected.len() {
                let mut rest = sources.clone();
                for (records, run) in rest.iter_mut().flatten().zip(whole.runs()) {
                    records.drain(..run.settled);
                }
                let mut resumed = join(op, &rest);
                let rows = std::iter::from_fn(|| next_row(&mut resumed));
                let rows: Vec<_> = rows.skip(whole.rows_since_settled() as usize).collect();
                assert_eq!(rows, expected[done..]);
                assert_eq!(next_row(&mut whole).as_ref(), expected.get(done));
            }
        }
    }

    #[test]
    fn inner_join_finds_disorder_after_another_source_has_ended() {
        let sources = vec![vec![vec![(1, 0)]], vec![vec![(2, 0), (3, 0), (1, 0)]]];
        assert_eq!(join(Op::Inner, &sources).advance().err(), Some((3, 1)));
    }
}
