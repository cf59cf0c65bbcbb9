//! One side of a join: sorted runs, such as a folder's files, merged into one sorted stream.

use std::cmp::Ordering;

/// Records that claim to be sorted by key. The order is the run's to define, and may fail.
pub trait Run {
    type Key;
    type Value;
    type Error;

    fn pull(&mut self) -> Result<Option<Record<Self>>, Self::Error>;

    fn compare(left: &Self::Key, right: &Self::Key) -> Result<Ordering, Self::Error>;

    /// The error for having just pulled `key`, which is less than the `previous` one.
    fn unsorted(&self, previous: &Self::Key, key: &Self::Key) -> Self::Error;

    /// Learns that a resumed join would start this run after its first `count` records.
    fn settle(&mut self, _count: u64) {}
}

pub type Record<R> = (<R as Run>::Key, <R as Run>::Value);

struct Head<R: Run> {
    record: Record<R>,
    run: usize,
}

/// Equal keys come in the order of their runs.
pub struct Merge<R: Run> {
    runs: Vec<R>,
    /// How many records of each run have been popped.
    popped: Vec<u64>,
    /// A binary min-heap, by hand because comparing can fail: each unfinished run's next record.
    heads: Vec<Head<R>>,
    /// The runs that were popped since the last `settle`.
    unsettled: Vec<usize>,
}

impl<R: Run> Merge<R> {
    pub fn new(mut runs: Vec<R>) -> Result<Self, R::Error> {
        let mut heads = Vec::new();
        for (run, records) in runs.iter_mut().enumerate() {
            heads.extend(records.pull()?.map(|record| Head { record, run }));
        }
        let mut merge = Self { popped: vec![0; runs.len()], runs, heads, unsettled: Vec::new() };
        for at in (0..merge.heads.len() / 2).rev() {
            merge.sift_down(at)?;
        }
        Ok(merge)
    }

    pub fn runs(&self) -> &[R] {
        &self.runs
    }

    pub fn peek(&self) -> Option<&Record<R>> {
        self.heads.first().map(|head| &head.record)
    }

    /// Takes the next record, of which there must be one, and tells whether its key comes again.
    pub fn pop(&mut self) -> Result<(R::Value, bool), R::Error> {
        let run = self.heads[0].run;
        let (key, value, mut again);
        if let Some(record) = self.runs[run].pull()? {
            (key, value) = std::mem::replace(&mut self.heads[0].record, record);
            let next = &self.heads[0].record.0;
            again = match R::compare(&key, next)? {
                Ordering::Greater => return Err(self.runs[run].unsorted(&key, next)),
                order => order.is_eq(),
            };
        } else {
            (key, value) = self.heads.swap_remove(0).record;
            again = false;
        }
        self.popped[run] += 1;
        if self.unsettled.last() != Some(&run) {
            self.unsettled.push(run);
        }
        if !again {
            self.sift_down(0)?;
            if let Some(head) = self.heads.first().filter(|head| head.run != run) {
                again = R::compare(&key, &head.record.0)?.is_eq();
            }
        }
        Ok((value, again))
    }

    /// Declares that nothing popped so far will be needed again.
    pub fn settle(&mut self) {
        while let Some(run) = self.unsettled.pop() {
            self.runs[run].settle(self.popped[run]);
        }
    }

    fn sift_down(&mut self, mut at: usize) -> Result<(), R::Error> {
        loop {
            let mut least = at;
            for child in 2 * at + 1..self.heads.len().min(2 * at + 3) {
                let (left, right) = (&self.heads[child], &self.heads[least]);
                let order = R::compare(&left.record.0, &right.record.0)?;
                if order.then(left.run.cmp(&right.run)).is_lt() {
                    least = child;
                }
            }
            if least == at {
                return Ok(());
            }
            self.heads.swap(at, least);
            at = least;
        }
    }
}
