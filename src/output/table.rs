//! Arrow batches to a task's files.
//!
//! Where encoding is all the work there is, other threads encode runs of rows ahead. They stop at
//! anything unusual, and leave it to the one loop that can refuse a row.

use std::collections::VecDeque;

use arrow_array::RecordBatch;

use super::arrow::{CellReader, column};
use super::encoder::{EncodedPiece, Encoder};
use super::json::RowEncoder;
use super::{PartWriter, Refusal, Value};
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

/// The first rows of a run, or all of them.
struct Encoded {
    piece: EncodedPiece,
    /// Where each row ends, for JSON.
    ends: Vec<usize>,
}

impl PartWriter {
    /// If `named`, the first column names the file. For JSON the others must be of types that it
    /// `can_encode`, and otherwise they are a key and a value that each have an `arrow::sample`.
    /// `written` counts the rows, up to any that is refused.
    pub fn write_batch(
        &mut self,
        batch: RecordBatch,
        named: bool,
        RunLength(run_rows): &mut RunLength,
        written: &mut u64,
    ) -> Result<Result<(), Refusal>> {
        let is_worth_it = !named && self.takes_pieces() && batch.num_rows() > *run_rows;
        match is_worth_it || self.encoder().is_json() {
            true => self.write_runs(batch, named, run_rows, written),
            false => self.write_rows(&batch, named, written),
        }
    }

    fn write_runs(
        &mut self,
        mut rest: RecordBatch,
        named: bool,
        run_rows: &mut usize,
        written: &mut u64,
    ) -> Result<Result<(), Refusal>> {
        let (mut encoding, mut runs) = (Ordered::queue(self.workers()), VecDeque::new());
        loop {
            while runs.len() < 2 * self.workers().threads() && rest.num_rows() > 0 {
                let (encoder, run) =
                    (self.encoder().clone(), rest.slice(0, rest.num_rows().min(*run_rows)));
                rest = after(&rest, run.num_rows());
                runs.push_back(run.clone());
                encoding.push(move || match encoder.is_json() {
                    true => encode_json(&run, named),
                    false => encode_pairs(encoder, &run),
                })?;
            }
            let Some((run, Encoded { piece, ends })) = runs.pop_front().zip(encoding.pop()?) else {
                return Ok(Ok(()));
            };
            let row_bytes = piece.bytes.len() / piece.records.max(1);
            *run_rows = RUN_BYTES.div_ceil(row_bytes.max(1));
            let (done, left) = (piece.records, after(&run, piece.records));
            if !named && self.takes_pieces() {
                *written += done as u64;
                self.append_piece(piece)?;
            } else {
                // One by one, so that pieces and files end at the same rows for any runs.
                let copied =
                    self.append_each(&run.slice(0, done), named, written, |parts, name, row| {
                        let start = row.checked_sub(1).map_or(0, |before| ends[before]);
                        parts.append(
                            name,
                            Value::Null,
                            Value::Bytes(&piece.bytes[start..ends[row]]),
                        )
                    })?;
                if copied.is_err() {
                    return Ok(copied);
                }
            }
            if let Err(refusal) = self.write_rows(&left, named, written)? {
                return Ok(Err(refusal));
            }
        }
    }

    fn write_rows(
        &mut self,
        rows: &RecordBatch,
        named: bool,
        written: &mut u64,
    ) -> Result<Result<(), Refusal>> {
        if self.encoder().is_json() {
            let json = row_encoder(rows, named);
            return self.append_each(rows, named, written, |parts, name, row| {
                parts.append_encoded(name, |out| json.encode(row, out))
            });
        }
        let pair = &columns(rows)[usize::from(named)..];
        self.append_each(rows, named, written, |parts, name, row| {
            parts.append(name, pair[0](row), pair[1](row))
        })
    }

    fn append_each(
        &mut self,
        rows: &RecordBatch,
        named: bool,
        written: &mut u64,
        append: impl Fn(&mut Self, Option<Value>, usize) -> Result<Option<usize>, Refusal>,
    ) -> Result<Result<(), Refusal>> {
        let names = named.then(|| column(rows.column(0)).expect("the schema was checked"));
        for row in 0..rows.num_rows() {
            match append(self, names.as_ref().map(|name| name(row)), row) {
                Ok(None) => {}
                Ok(Some(part)) => self.flush(part)?,
                Err(refusal) => return Ok(Err(refusal)),
            }
            *written += 1;
        }
        Ok(Ok(()))
    }
}

fn encode_pairs(mut encoder: Encoder, run: &RecordBatch) -> Encoded {
    let (pair, mut piece) = (columns(run), EncodedPiece::default());
    piece.bytes.reserve(RUN_BYTES.min(64 * run.num_rows()) * 5 / 4);
    for row in 0..run.num_rows() {
        let is_refused = encoder.encode(pair[0](row), pair[1](row), &mut piece).is_err();
        if is_refused || piece.bytes.len() > LONGEST_RUN {
            break;
        }
    }
    Encoded { piece, ends: Vec::new() }
}

fn encode_json(run: &RecordBatch, named: bool) -> Encoded {
    let json = row_encoder(run, named);
    let mut bytes = Vec::with_capacity(RUN_BYTES.min(run.num_rows() << 13) * 5 / 4);
    let mut ends = Vec::with_capacity(run.num_rows());
    while ends.len() < run.num_rows()
        && bytes.len() <= LONGEST_RUN
        && json.encode(ends.len(), &mut bytes).is_ok()
    {
        ends.push(bytes.len());
    }
    Encoded { piece: EncodedPiece { bytes, records: ends.len() }, ends }
}

fn row_encoder(rows: &RecordBatch, named: bool) -> RowEncoder<'_> {
    let first = usize::from(named);
    RowEncoder::new(&rows.schema_ref().fields()[first..], &rows.columns()[first..])
}

fn columns(batch: &RecordBatch) -> Vec<CellReader<'_>> {
    batch.columns().iter().map(|array| column(array).expect("the schema was checked")).collect()
}

fn after(batch: &RecordBatch, rows: usize) -> RecordBatch {
    batch.slice(rows, batch.num_rows() - rows)
}
