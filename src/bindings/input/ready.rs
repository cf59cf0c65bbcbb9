//! Batches made ready, on the workers, for whichever form the user turns out to ask for.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use arrow_array::ArrayRef;

use super::arrow::Columns;
use super::format::Format;
use super::wide::Wide;
use crate::batch::{Batch, Column};
use crate::error::Result;
use crate::input::Digest;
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
    wide: [Option<Wide>; 2],
    arrays: OnceLock<Result<Vec<ArrayRef>>>,
}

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

impl Digest for Demand {
    type Output = Arc<Ready>;

    fn digest(&self, batch: Batch, file: &Arc<FileInfo>) -> (Arc<Ready>, usize) {
        let widen = |column: &Column, sibling: Option<&Wide>| match column {
            Column::Strings(strings) if self.objects.load(Ordering::Relaxed) => {
                Wide::new(strings, sibling)
            }
            _ => None,
        };
        let key = widen(&batch.key, None);
        let value = widen(&batch.value, key.as_ref());
        let mut weight =
            batch.weight() + [&key, &value].into_iter().flatten().map(Wide::weight).sum::<usize>();
        let ready =
            Ready { batch, file: file.clone(), wide: [key, value], arrays: OnceLock::new() };
        if let Some(Ok(arrays)) = self.arrow.get().map(|columns| ready.arrays(columns)) {
            weight += arrays.iter().map(|array| array.get_buffer_memory_size()).sum::<usize>();
        }
        (ready.into(), weight)
    }
}

impl Ready {
    #[inline(always)]
    pub fn wide(&self) -> [Option<&Wide>; 2] {
        [self.wide[0].as_ref(), self.wide[1].as_ref()]
    }

    pub fn arrays(&self, columns: &Columns) -> Result<&[ArrayRef]> {
        self.arrays
            .get_or_init(|| columns.arrays(&self.batch, &self.file))
            .as_deref()
            .map_err(Clone::clone)
    }
}
