//! Batches made ready, on the workers, for whichever form the user turns out to ask for.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use arrow_array::ArrayRef;

use super::arrow::Columns;
use super::format::Format;
use super::objects::Prepared;
use crate::batch::{Batch, Column, Content};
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
    /// One for each column.
    pub prepared: Vec<Prepared>,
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
        let (mut prepared, mut weight) = (Vec::<Prepared>::new(), batch.weight());
        for column in &batch.columns {
            let sibling = prepared.last().and_then(|sibling| sibling.wide.as_ref());
            let wide = match column {
                Column::Strings(strings) if widens => Wide::new(strings, sibling),
                Column::Rows(rows) if widens && rows.tape.content != Content::Ascii => {
                    Wide::new(&rows.token_texts(), None)
                }
                _ => None,
            };
            weight += wide.as_ref().map_or(0, Wide::weight);
            prepared.push(Prepared { wide, ..Prepared::default() });
        }
        let ready = Ready { batch, file: file.clone(), prepared, arrays: OnceLock::new() };
        if let Some(Ok(arrays)) = self.arrow.get().map(|columns| ready.arrays(columns)) {
            weight += arrays.iter().map(|array| array.get_buffer_memory_size()).sum::<usize>();
        }
        (ready.into(), weight)
    }
}

impl Ready {
    #[inline(always)]
    pub fn column(&self, at: usize) -> (&Column, Option<&Prepared>) {
        (&self.batch.columns[at], self.prepared.get(at))
    }

    pub fn arrays(&self, columns: &Columns) -> Result<&[ArrayRef]> {
        self.arrays
            .get_or_init(|| columns.arrays(&self.batch, &self.file))
            .as_deref()
            .map_err(Clone::clone)
    }
}
