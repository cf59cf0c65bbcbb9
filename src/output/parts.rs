//! All the files of one task attempt, with few of them open and bounded memory.

use std::mem::take;
use std::sync::Arc;

use hashbrown::HashMap;

use super::encoder::{EncodedPiece, Encoder};
use super::file::PartFile;
use super::names::{Destination, check_name};
use super::spill::{Entry, Spill};
use super::{Refusal, Value};
use crate::error::{InFile, Result};
use crate::parallel::{Ordered, Workers, interrupt};
use crate::storage::scheme;

/// The first files to fill a piece stay open. Records for the rest wait in the spill.
const MOST_OPEN: usize = 8;
/// The most memory that files which are not open may hold together.
const WAITING_BYTES: usize = 32 << 20;
/// Finishing a file is mostly waiting for a disk or a server, so several do it at once.
const FINISHING_AT_ONCE: usize = 16;

pub struct PartWriter {
    destination: Arc<Destination>,
    encoder: Encoder,
    workers: Workers,
    parts: Vec<Part>,
    numbers: HashMap<Box<[u8]>, usize>,
    open: usize,
    /// The capacity of the pieces of the parts that are not open.
    waiting_bytes: usize,
    spill: Option<Spill>,
    finishing: Finishing,
    /// The names of the files that are durable.
    finished: Vec<String>,
}

struct Finishing(Ordered<Result<Vec<String>>>);

impl Finishing {
    fn pop_beyond(&mut self, left: usize) -> Result<Option<Result<Vec<String>>>> {
        if left == 0 || self.0.pending() > left { self.0.pop() } else { Ok(None) }
    }
}

impl Drop for Finishing {
    /// Waits, so that no file turns up once a failed attempt has been cleared away.
    fn drop(&mut self) {
        while let Ok(Some(_)) = self.0.pop() {}
    }
}

struct Part {
    name: Arc<str>,
    /// How many times `end_file` has ended one.
    ended: usize,
    encoder: Encoder,
    piece: EncodedPiece,
    file: Option<Box<PartFile>>,
    /// The latest of the records that come before `piece`, if the file is not open.
    spilled: Option<Entry>,
    spilled_bytes: u64,
}

impl Part {
    fn has_file_to_end(&self) -> bool {
        self.ended == 0 || self.file.is_some() || self.spilled.is_some() || self.piece.records > 0
    }
}

impl PartWriter {
    pub fn new(destination: Destination, encoder: Encoder, workers: Workers) -> Self {
        let (parts, numbers) = Default::default();
        Self {
            destination: destination.into(),
            encoder,
            workers,
            parts,
            numbers,
            open: 0,
            waiting_bytes: 0,
            spill: None,
            finishing: Finishing(Ordered::queue(Workers::waiting(FINISHING_AT_ONCE))),
            finished: Vec::new(),
        }
    }

    /// Makes sure of a file, even if it gets no record. Files are numbered from 0.
    pub fn add_part(&mut self, name: &str) -> usize {
        let (encoder, piece) = (self.encoder.clone(), EncodedPiece::default());
        self.parts.push(Part {
            name: name.into(),
            ended: 0,
            encoder,
            piece,
            file: None,
            spilled: None,
            spilled_bytes: 0,
        });
        self.numbers.insert(name.as_bytes().into(), self.parts.len() - 1);
        self.parts.len() - 1
    }

    /// Adds a record to the named file, or with no name to the first. Does no I/O: if it returns a
    /// part's number, `flush` that part before the next record.
    #[inline(always)]
    pub fn append(
        &mut self,
        name: Option<Value>,
        key: Value,
        value: Value,
    ) -> Result<Option<usize>, Refusal> {
        self.add(
            name,
            #[inline(always)]
            |encoder, piece| encoder.encode(key, value, piece),
        )
    }

    /// As `append`, for a record whose bytes `encode` adds to a buffer.
    #[inline(always)]
    pub fn append_encoded<E: From<Refusal>>(
        &mut self,
        name: Option<Value>,
        encode: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
    ) -> Result<Option<usize>, E> {
        self.add(name, |_, piece| {
            let start = piece.bytes.len();
            encode(&mut piece.bytes).inspect_err(|_| piece.bytes.truncate(start))?;
            piece.records += 1;
            Ok(())
        })
    }

    #[inline(always)]
    fn add<E: From<Refusal>>(
        &mut self,
        name: Option<Value>,
        encode: impl FnOnce(&mut Encoder, &mut EncodedPiece) -> Result<(), E>,
    ) -> Result<Option<usize>, E> {
        let (number, is_new) = match name {
            None => (0, false),
            Some(Value::Text(name)) if let Some(&number) = self.numbers.get(name) => {
                (number, false)
            }
            Some(name) => (self.add_named_part(name)?, true),
        };
        let part = &mut self.parts[number];
        let capacity = part.piece.bytes.capacity();
        let encoded = encode(&mut part.encoder, &mut part.piece);
        if part.file.is_none() {
            self.waiting_bytes += part.piece.bytes.capacity() - capacity;
        }
        if let Err(refusal) = encoded {
            if is_new {
                self.drop_last_part(); // A refused record must not leave an empty file.
            }
            return Err(refusal);
        }
        Ok((part.encoder.is_full(&part.piece) || self.waiting_bytes > WAITING_BYTES)
            .then_some(number))
    }

    #[cold]
    fn add_named_part(&mut self, name: Value) -> Result<usize, Refusal> {
        let Value::Text(name) = name else {
            return Err(Refusal::of_type(format_args!(
                "a name must be a str, not {}",
                name.type_name()
            )));
        };
        let name = str::from_utf8(name).map_err(Refusal::of_value)?;
        check_name(name)?;
        Ok(self.add_part(name))
    }

    #[cold]
    fn drop_last_part(&mut self) {
        if let Some(part) = self.parts.pop() {
            self.numbers.remove(part.name.as_bytes());
            self.waiting_bytes -= part.piece.bytes.capacity();
        }
    }

    pub(super) fn encoder(&self) -> &Encoder {
        &self.encoder
    }

    pub(super) fn workers(&self) -> Workers {
        self.workers.clone()
    }

    /// Whether records are stored as they are encoded, in one file, so that pieces may end anywhere.
    pub(super) fn takes_pieces(&self) -> bool {
        let encoder = &self.encoder;
        encoder.is_stream() && encoder.extension().is_none() && encoder.max_file_size().is_none()
    }

    /// Adds records to the first file of a writer that `takes_pieces`, and flushes it.
    pub(super) fn append_piece(&mut self, mut piece: EncodedPiece) -> Result<()> {
        let part = &mut self.parts[0];
        let capacity = part.piece.bytes.capacity();
        if part.piece.bytes.is_empty() {
            part.piece.bytes = piece.bytes;
        } else {
            part.piece.bytes.append(&mut piece.bytes);
        }
        part.piece.records += piece.records;
        if part.file.is_none() {
            self.waiting_bytes = self.waiting_bytes + part.piece.bytes.capacity() - capacity;
        }
        self.flush(0)
    }

    /// Gives files that have no classes yet those of these values.
    pub fn infer_classes(&mut self, samples: [Value; 2]) {
        self.parts.iter_mut().for_each(|part| part.encoder.infer_classes(samples));
    }

    /// Sends records on their way. After an error the writer can only be dropped.
    pub fn flush(&mut self, number: usize) -> Result<()> {
        interrupt::check()?;
        let part = &self.parts[number];
        if part.encoder.is_full(&part.piece) {
            if part.file.is_none() && self.open < MOST_OPEN {
                self.parts[number].file = Some(self.open_file(number)?);
                self.open += 1;
            }
            let (backlog, part) = (self.backlog(), &mut self.parts[number]);
            match &mut part.file {
                Some(file) => part.piece.bytes = file.push(take(&mut part.piece).bytes, backlog)?,
                None => self.spill_part(number)?,
            }
        }
        if self.waiting_bytes > WAITING_BYTES {
            (0..self.parts.len()).try_for_each(|number| self.spill_part(number))?;
        }
        Ok(())
    }

    /// The size of a part's latest file. What is not compressed yet counts as it is.
    pub fn stored_size(&mut self, name: &str) -> Result<u64> {
        let Some(&number) = self.numbers.get(name.as_bytes()) else { return Ok(0) };
        let part = &mut self.parts[number];
        let stored =
            part.file.as_mut().map_or(Ok(part.spilled_bytes), |file| file.stored_size())?;
        Ok(stored + part.piece.bytes.len() as u64)
    }

    /// Ends a part's file of raw bytes. With a `max_file_size`, more records may follow.
    pub fn end_file(&mut self, name: &str) -> Result<()> {
        let Some(&number) = self.numbers.get(name.as_bytes()) else { return Ok(()) };
        // A large file is waited for, since it holds much memory until it is stored.
        self.finish_part(number, self.parts[number].file.is_some())
    }

    /// Returns the files' names once they are all durable.
    pub fn finish(mut self) -> Result<Vec<String>> {
        let alone = self.parts.len() == 1;
        (0..self.parts.len()).try_for_each(|number| self.finish_part(number, alone))?;
        self.collect_finished(0)?;
        Ok(self.finished)
    }

    fn finish_part(&mut self, number: usize, waits: bool) -> Result<()> {
        interrupt::check()?;
        if !self.parts[number].has_file_to_end() {
            return Ok(());
        }
        let open = self.parts[number].file.take().inspect(|_| self.open -= 1);
        let file = open.map_or_else(|| self.open_file(number), Ok)?;
        let last = take(&mut self.parts[number].piece).bytes;
        self.parts[number].ended += 1;
        if waits {
            self.finished.extend(file.finish(last)?);
            return Ok(());
        }
        self.finishing.0.push(move || file.finish(last))?;
        self.collect_finished(FINISHING_AT_ONCE - 1)
    }

    fn collect_finished(&mut self, left: usize) -> Result<()> {
        while let Some(names) = self.finishing.pop_beyond(left)? {
            self.finished.extend(names?);
        }
        Ok(())
    }

    fn backlog(&self) -> usize {
        (2 * self.workers.threads()).div_ceil(self.open.max(1))
    }

    /// Makes a part's file and sends it what was spilled, up to less than a piece.
    fn open_file(&mut self, number: usize) -> Result<Box<PartFile>> {
        let (backlog, workers, part) = (self.backlog(), self.workers(), &mut self.parts[number]);
        let (destination, name) = (self.destination.clone(), part.name.clone());
        let path = destination.path_of(&name);
        let mut file =
            PartFile::create(destination, name, part.ended, part.encoder.clone(), workers)?;
        part.spilled_bytes = 0;
        self.waiting_bytes -= part.piece.bytes.capacity();
        if let (Some(last), Some(spill)) = (part.spilled.take(), &self.spill) {
            let mut piece = EncodedPiece::default();
            for entry in spill.chain(last).in_file(&path)? {
                spill.read_onto(entry, &mut piece).in_file(&path)?;
                if part.encoder.is_full(&piece) {
                    piece.bytes = file.push(take(&mut piece).bytes, backlog)?;
                }
            }
            piece.bytes.append(&mut part.piece.bytes);
            part.piece = EncodedPiece { records: piece.records + part.piece.records, ..piece };
        }
        Ok(Box::new(file))
    }

    fn spill_part(&mut self, number: usize) -> Result<()> {
        if self.parts[number].file.is_some() {
            return Ok(());
        }
        // Beside the output if possible: the system's temporary folder may itself be memory.
        let folder = || match scheme(&self.destination.folder) {
            None => self.destination.folder.clone().into(),
            Some(_) => std::env::temp_dir(),
        };
        let part = &mut self.parts[number];
        let piece = take(&mut part.piece);
        self.waiting_bytes -= piece.bytes.capacity();
        if !piece.bytes.is_empty() {
            let spill = match &mut self.spill {
                Some(spill) => spill,
                none => none.insert(Spill::create(&folder()).in_file(folder())?),
            };
            part.spilled_bytes += piece.bytes.len() as u64;
            let entry = spill.append(piece, part.spilled);
            part.spilled = Some(entry.map_err(|error| error.in_file(folder()))?);
        }
        Ok(())
    }
}
