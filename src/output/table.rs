//! Arrow batches to a task's files.
//!
//! Where encoding is all the work there is, other threads encode runs of rows ahead. They stop at
//! anything unusual, and leave it to the one loop that can refuse a row.

use std::collections::VecDeque;

use arrow_array::RecordBatch;

use super::arrow::{CellReader, column};
use super::encoder::{EncodedPiece, Encoder};
use super::{PartWriter, Refusal};
use crate::error::Result;
use crate::parallel::Ordered;

/// A run aims for a full piece, and is cut short at several.
const RUN_BYTES: usize = 9 << 17;
const LONGEST_RUN: usize = 4 * RUN_BYTES;
/// Until a run has shown how long rows are.
const FIRST_RUN_ROWS: usize = 2048;

/// How many rows make a run, as learnt from a table's earlier batches.
pub struct RunLength(usize);

impl Default for RunLength {
    fn default() -> Self {
        Self(FIRST_RUN_ROWS)
    }
}

impl PartWriter {
    /// Each column must be of a type that has an `arrow::sample`, and if there are three, the first
    /// names the file. `written` counts the rows, up to any that is refused.
    pub fn write_batch(
        &mut self,
        batch: RecordBatch,
        RunLength(run_rows): &mut RunLength,
        written: &mut u64,
    ) -> Result<Result<(), Refusal>> {
        let is_worth_it = batch.num_columns() == 2 && batch.num_rows() > *run_rows;
        match self.plain_layout().filter(|_| is_worth_it) {
            Some(encoder) => self.write_runs(batch, &encoder, run_rows, written),
            None => self.write_rows(&batch, written),
        }
    }

    fn write_runs(
        &mut self,
        mut rest: RecordBatch,
        encoder: &Encoder,
        run_rows: &mut usize,
        written: &mut u64,
    ) -> Result<Result<(), Refusal>> {
        let (mut encoding, mut runs) = (Ordered::queue(self.workers()), VecDeque::new());
        loop {
            while runs.len() < 2 * self.workers().threads() && rest.num_rows() > 0 {
                let (encoder, run) =
                    (encoder.clone(), rest.slice(0, rest.num_rows().min(*run_rows)));
                rest = after(&rest, run.num_rows());
                runs.push_back(run.clone());
                encoding.push(move || encode(encoder, &run))?;
            }
            let Some((run, piece)) = runs.pop_front().zip(encoding.pop()?) else {
                return Ok(Ok(()));
            };
            let row_bytes = piece.bytes.len() / piece.records.max(1);
            *run_rows = RUN_BYTES.div_ceil(row_bytes.max(1));
            let left = after(&run, piece.records);
            *written += piece.records as u64;
            self.append_piece(piece)?;
            if let Err(refusal) = self.write_rows(&left, written)? {
                return Ok(Err(refusal));
            }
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
fn encode(mut encoder: Encoder, run: &RecordBatch) -> EncodedPiece {
    let (pair, mut piece) = (columns(run), EncodedPiece::default());
    piece.bytes.reserve(RUN_BYTES.min(64 * run.num_rows()) * 5 / 4);
    for row in 0..run.num_rows() {
        let is_refused = encoder.encode(pair[0](row), pair[1](row), &mut piece).is_err();
        if is_refused || piece.bytes.len() > LONGEST_RUN {
            break;
        }
    }
    piece
}

fn columns(batch: &RecordBatch) -> Vec<CellReader<'_>> {
    batch.columns().iter().map(|array| column(array).expect("the schema was checked")).collect()
}

fn after(batch: &RecordBatch, rows: usize) -> RecordBatch {
    batch.slice(rows, batch.num_rows() - rows)
}
