//! All the files of one task attempt, with few of them open and bounded memory.

use std::ffi::{OsStr, OsString};
use std::mem::take;
use std::sync::Arc;

use hashbrown::HashMap;

use super::encoder::{EncodedPiece, Encoder};
use super::file::PartFile;
use super::spill::{Entry, Spill};
use super::{Refusal, Value};
use crate::error::{Error, InFile, Result};
use crate::parallel::{Ordered, Workers, interrupt};
use crate::storage::{Store, scheme};

/// The first files to fill a piece stay open. Records for the rest wait in the spill.
const MOST_OPEN: usize = 8;
/// The most memory that files which are not open may hold together.
const WAITING_BYTES: usize = 32 << 20;
/// Finishing a file is mostly waiting for a disk or a server, so several do it at once.
const FINISHING_AT_ONCE: usize = 16;

/// Where an attempt's files go.
pub struct Destination {
    pub store: Arc<dyn Store>,
    pub folder: OsString,
    pub task: u64,
}

pub struct PartWriter {
    destination: Destination,
    encoder: Encoder,
    workers: Workers,
    parts: Vec<Part>,
    numbers: HashMap<Box<[u8]>, usize>,
    open: usize,
    /// The capacity of the pieces of the parts that are not open.
    waiting_bytes: usize,
    spill: Option<Spill>,
}

struct Part {
    /// Relative to the folder.
    file_name: String,
    encoder: Encoder,
    piece: EncodedPiece,
    file: Option<Box<PartFile>>,
    /// The latest of the records that come before `piece`, if the file is not open.
    spilled: Option<Entry>,
}

impl PartWriter {
    pub fn new(destination: Destination, encoder: Encoder, workers: Workers) -> Self {
        let (parts, numbers) = Default::default();
        Self {
            destination,
            encoder,
            workers,
            parts,
            numbers,
            open: 0,
            waiting_bytes: 0,
            spill: None,
        }
    }

    /// Makes sure of a file, even if it gets no record. Files are numbered from 0.
    pub fn add_part(&mut self, name: &str) -> usize {
        let mut file_name = format!("{name}-r-{:05}", self.destination.task);
        file_name.extend(self.encoder.extension().map(|extension| format!(".{extension}")));
        let (encoder, piece) = (self.encoder.clone(), EncodedPiece::default());
        self.parts.push(Part { file_name, encoder, piece, file: None, spilled: None });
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
        let number = match name {
            None => 0,
            Some(Value::Text(name)) if let Some(&number) = self.numbers.get(name) => number,
            Some(name) => self.add_named_part(name, key, value)?,
        };
        let part = &mut self.parts[number];
        let capacity = part.piece.bytes.capacity();
        let encoded = part.encoder.encode(key, value, &mut part.piece);
        if part.file.is_none() {
            self.waiting_bytes += part.piece.bytes.capacity() - capacity;
        }
        encoded?;
        Ok((part.encoder.is_full(&part.piece) || self.waiting_bytes > WAITING_BYTES)
            .then_some(number))
    }

    #[cold]
    fn add_named_part(&mut self, name: Value, key: Value, value: Value) -> Result<usize, Refusal> {
        let Value::Text(name) = name else {
            return Err(Refusal::of_type(format_args!(
                "a name must be a str, not {}",
                name.type_name()
            )));
        };
        let name = str::from_utf8(name).map_err(Refusal::of_value)?;
        check_name(name)?;
        // A refused record must not leave an empty file.
        self.encoder.clone().encode(key, value, &mut EncodedPiece::default())?;
        Ok(self.add_part(name))
    }

    pub(super) fn workers(&self) -> Workers {
        self.workers.clone()
    }

    /// Set if a record's bytes depend on no other record, and are stored as they are.
    pub(super) fn plain_layout(&self) -> Option<Encoder> {
        (self.encoder.is_stream() && self.encoder.extension().is_none())
            .then(|| self.encoder.clone())
    }

    /// Adds records that `plain_layout` encoded to the first file, and flushes it.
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

    /// Returns the files' names once they are all durable.
    pub fn finish(mut self) -> Result<Vec<String>> {
        let alone = self.parts.len() == 1;
        let mut finishing = Ordered::queue(Workers::waiting(FINISHING_AT_ONCE));
        let started = (0..self.parts.len()).try_for_each(|number| {
            interrupt::check()?;
            let file = self.parts[number].file.take().map_or_else(|| self.open_file(number), Ok)?;
            let last = take(&mut self.parts[number].piece).bytes;
            if alone {
                return file.finish(last);
            }
            finishing.push(move || file.finish(last))?;
            match finishing.pending() < FINISHING_AT_ONCE {
                true => Ok(()),
                false => finishing.pop()?.unwrap_or(Ok(())),
            }
        });
        // Also after a failure, so that no file turns up once the attempt has been cleared away.
        let mut outcome = started;
        while let Some(finished) = finishing.pop()? {
            outcome = outcome.and(finished);
        }
        outcome.map(|()| self.parts.into_iter().map(|part| part.file_name).collect())
    }

    fn backlog(&self) -> usize {
        (2 * self.workers.threads()).div_ceil(self.open.max(1))
    }

    fn is_local(&self) -> bool {
        scheme(&self.destination.folder).is_none()
    }

    /// Makes a part's file and sends it what was spilled, up to less than a piece.
    fn open_file(&mut self, number: usize) -> Result<Box<PartFile>> {
        let (backlog, is_local, part) = (self.backlog(), self.is_local(), &mut self.parts[number]);
        let Destination { store, folder, .. } = &self.destination;
        let path = [folder.as_os_str(), part.file_name.as_ref()].join(OsStr::new("/"));
        if is_local && store.stat(&path)?.is_some() {
            let cause = "two output names mean this one path, as \"a\" and \"A\" do on some disks";
            return Err(Error::invalid(cause).in_file(path));
        }
        let mut file =
            PartFile::create(&**store, &path, part.encoder.clone(), self.workers.clone())?;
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
            let entry = spill.append(piece, part.spilled);
            part.spilled = Some(entry.map_err(|error| error.in_file(folder()))?);
        }
        Ok(())
    }
}

fn check_name(name: &str) -> Result<(), Refusal> {
    let forbidden = |c: char| c.is_control() || c == '\\' || cfg!(windows) && c == ':';
    let fault = if name.starts_with('/') {
        "is absolute"
    } else if name.split('/').any(|step| step == "..") {
        "leaves the output folder"
    } else if name.split('/').any(|step| !crate::storage::is_visible(step.as_bytes(), "*")) {
        "is hidden, so readers would skip it"
    } else if name.split('/').any(str::is_empty) {
        "has an empty part"
    } else if name.contains(forbidden) {
        "holds a character that not every store allows"
    } else {
        return Ok(());
    };
    Err(Refusal::of_value(format_args!("the output name {name:?} {fault}")))
}
