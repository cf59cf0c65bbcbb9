//! Batches made ready, on the workers, for whichever form the user turns out to ask for.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use arrow_array::ArrayRef;

use super::arrow::Columns;
use super::format::Format;
use crate::batch::{Batch, Column};
use crate::bindings::cpython::{KnownLayouts, Wide};
use crate::error::Result;
use crate::input::Consumer;
use crate::storage::FileInfo;

/// What one reader's user has asked for so far.
pub struct Demand {
    pub format: Format,
    objects: AtomicBool,
    arrow: OnceLock<Columns>,
}

pub struct Ready {
    pub batch: Batch,
    pub file: Arc<FileInfo>,
    /// For each column, its text in the forms that CPython stores.
    pub wide: Vec<Option<Wide>>,
    arrays: OnceLock<Result<Vec<ArrayRef>>>,
}

/// Some consecutive records of a ready batch.
pub type Slice = (Arc<Ready>, Range<usize>);

impl Demand {
    pub fn new(format: Format) -> Self {
        Self { format, objects: false.into(), arrow: OnceLock::new() }
    }

    pub fn want_objects(&self) {
        self.objects.store(true, Ordering::Relaxed);
    }

    pub fn want_arrow(&self) -> Result<&Columns> {
        if let Some(columns) = self.arrow.get() {
            return Ok(columns);
        }
        let columns = Columns::of(&self.format, false)?;
        Ok(self.arrow.get_or_init(|| columns))
    }
}

impl Consumer for Demand {
    type Output = Arc<Ready>;

    fn consume(&self, batch: Batch, file: &Arc<FileInfo>) -> (Arc<Ready>, usize) {
        let widens = self.objects.load(Ordering::Relaxed) && KnownLayouts::get().is_some();
        let mut wide = Vec::<Option<Wide>>::with_capacity(batch.columns.len());
        for column in &batch.columns {
            let sibling = wide.last().and_then(Option::as_ref);
            wide.push(match column {
                Column::Strings(strings) if widens => Wide::new(strings, sibling),
                _ => None,
            });
        }
        let mut weight = batch.weight() + wide.iter().flatten().map(Wide::weight).sum::<usize>();
        let ready = Ready { batch, file: file.clone(), wide, arrays: OnceLock::new() };
        if let Some(Ok(arrays)) = self.arrow.get().map(|columns| ready.arrays(columns)) {
            weight += arrays.iter().map(|array| array.get_buffer_memory_size()).sum::<usize>();
        }
        (ready.into(), weight)
    }
}

impl Ready {
    #[inline(always)]
    pub fn column(&self, at: usize) -> (&Column, Option<&Wide>) {
        (&self.batch.columns[at], self.wide[at].as_ref())
    }

    pub fn arrays(&self, columns: &Columns) -> Result<&[ArrayRef]> {
        self.arrays
            .get_or_init(|| columns.arrays(&self.batch, &self.file))
            .as_deref()
            .map_err(Clone::clone)
    }
}
