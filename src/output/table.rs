//! Arrow batches to a task's files.
//!
//! Where encoding is all the work there is, other threads encode runs of rows ahead. They stop at
//! anything unusual, and leave it to the one loop that can refuse a row.

use std::collections::VecDeque;

use arrow_array::RecordBatch;

use super::arrow::{Column, column};
use super::layout::{Layout, Piece};
use super::{PartWriter, Refusal};
use crate::error::Result;
use crate::parallel::{Ordered, interrupt};

/// A run aims for a full piece, and is cut short at several.
const RUN_BYTES: usize = 9 << 17;
const LONGEST_RUN: usize = 4 * RUN_BYTES;
/// Fewer rows take less time than waking a thread.
const LEAST_ROWS_AHEAD: usize = 2048;

impl PartWriter {
    /// Each column must be of a type that has an `arrow::sample`, and if there are three, the first
    /// names the file. `written` counts the rows, up to any that is refused.
    pub fn write_table(
        &mut self,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        written: &mut u64,
    ) -> Result<Result<(), Refusal>> {
        let (mut ahead, mut runs) = (Ordered::queue(self.workers()), VecDeque::new());
        let (mut batches, mut unqueued) = (batches.fuse(), None::<RecordBatch>);
        let (most_runs, mut rows_in_a_run) = (2 * self.workers().threads(), LEAST_ROWS_AHEAD);
        loop {
            while runs.len() < most_runs
                && let Some(batch) =
                    unqueued.take().map(Ok).or_else(|| batches.next()).transpose()?
            {
                let is_worth_it = batch.num_columns() == 2 && batch.num_rows() >= LEAST_ROWS_AHEAD;
                let Some(layout) = self.plain_text_layout().filter(|_| is_worth_it) else {
                    runs.push_back((batch, false));
                    break;
                };
                let run = batch.slice(0, rows_in_a_run.min(batch.num_rows()));
                unqueued = Some(after(&batch, run.num_rows())).filter(|rest| rest.num_rows() > 0);
                runs.push_back((run.clone(), true));
                ahead.push(move || encode(layout, &run))?;
            }
            let Some((mut run, is_encoded)) = runs.pop_front() else { return Ok(Ok(())) };
            if is_encoded && let Some(piece) = ahead.pop()? {
                rows_in_a_run = (piece.records * RUN_BYTES
                    / piece.bytes.len().max(piece.records).max(1))
                .max(1);
                run = after(&run, piece.records);
                *written += piece.records as u64;
                self.append_piece(piece)?;
            }
            if let Err(refusal) = self.write_rows(&run, written)? {
                return Ok(Err(refusal));
            }
            interrupt::check()?;
        }
    }

    fn write_rows(&mut self, rows: &RecordBatch, written: &mut u64) -> Result<Result<(), Refusal>> {
        let columns = columns(rows);
        let (name, pair) = columns.split_at(columns.len() - 2);
        for row in 0..rows.num_rows() {
            match self.append(name.first().map(|name| name(row)), pair[0](row), pair[1](row)) {
                Ok(None) => {}
                Ok(Some(part)) => self.flush(part)?,
                Err(refusal) => return Ok(Err(refusal)),
            }
            *written += 1;
        }
        Ok(Ok(()))
    }
}

/// The first rows of `run`, or all of them.
fn encode(mut layout: Layout, run: &RecordBatch) -> Piece {
    let (pair, mut piece) = (columns(run), Piece::default());
    piece.bytes.reserve(RUN_BYTES.min(64 * run.num_rows()) * 5 / 4);
    for row in 0..run.num_rows() {
        let is_refused = layout.encode(pair[0](row), pair[1](row), &mut piece).is_err();
        if is_refused || piece.bytes.len() > LONGEST_RUN {
            break;
        }
    }
    piece
}

fn columns(batch: &RecordBatch) -> Vec<Column<'_>> {
    batch.columns().iter().map(|array| column(array).expect("the schema was checked")).collect()
}

fn after(batch: &RecordBatch, rows: usize) -> RecordBatch {
    batch.slice(rows, batch.num_rows() - rows)
}
