//! One part being written, to one file after another if their size is limited.
//!
//! Encoding, compressing and storing all run at the same time.

use std::ffi::OsString;
use std::io::{self, Write};
use std::sync::Arc;

use flate2::write::ZlibEncoder;

use super::encoder::{Encoder, Framing};
use super::names::{Destination, file_name};
use super::sequence::Markers;
use crate::error::{Error, InFile, Result};
use crate::parallel::{Ordered, Share, Workers};
use crate::storage::{Sink, scheme};

pub(super) struct PartFile {
    destination: Arc<Destination>,
    name: Arc<str>,
    /// That of the next file.
    number: usize,
    /// The names of the files so far, relative to the folder.
    made: Vec<String>,
    /// Of the latest file.
    path: OsString,
    encoder: Encoder,
    is_empty: bool,
    sealing: Ordered<Result<Vec<u8>>>,
    /// What `sealing` holds.
    share: Share,
    /// The outlet is here or else in `storing`, whose one job gives it back with the used buffer.
    outlet: Option<Outlet>,
    storing: Ordered<Result<(Outlet, Vec<u8>)>>,
}

impl PartFile {
    /// `number` is that of the first file.
    pub fn create(
        destination: Arc<Destination>,
        name: Arc<str>,
        number: usize,
        encoder: Encoder,
        workers: Workers,
    ) -> Result<Self> {
        let mut file = Self {
            destination,
            name,
            number,
            made: Vec::new(),
            path: OsString::new(),
            encoder,
            is_empty: true,
            sealing: Ordered::queue(workers),
            share: Share::of_writer(),
            outlet: None,
            storing: Ordered::queue(Workers::waiting(1)),
        };
        file.outlet = Some(file.next_outlet()?);
        Ok(file)
    }

    fn next_outlet(&mut self) -> Result<Outlet> {
        let Destination { store, task, .. } = &*self.destination;
        let number = self.encoder.max_file_size().map(|_| self.number);
        let name = file_name(&self.name, *task, number, &self.encoder.ending());
        self.path = self.destination.path_of(&name);
        if scheme(&self.path).is_none() && store.stat(&self.path)?.is_some() {
            let cause = "two output names mean this one path, as \"a\" and \"A\" do on some disks";
            return Err(Error::invalid(cause).in_file(&self.path));
        }
        self.made.push(name);
        self.number += 1;
        Outlet::new(store.create(&self.path)?, self.encoder.framing()).in_file(&self.path)
    }

    /// The size of the latest file, once all that was pushed is in it.
    pub fn stored_size(&mut self) -> Result<u64> {
        self.store_sealed(0)?;
        let (outlet, _) = self.take_outlet()?;
        Ok(self.outlet.insert(outlet).stored_size())
    }

    /// Takes whole encoded records, waiting while more than `backlog` pieces are being compressed,
    /// or more than the process's budget allows. Returns an empty buffer to fill next.
    pub fn push(&mut self, encoded: Vec<u8>, backlog: usize) -> Result<Vec<u8>> {
        self.is_empty = false;
        if !self.encoder.seals() {
            return self.store(encoded);
        }
        let (encoder, capacity) = (self.encoder.clone(), encoded.capacity());
        let weight = encoder.sealing_weight(encoded.len()).max(1);
        self.sealing.push(move || encoder.seal(encoded))?;
        self.store_sealed(backlog.min(self.share.allowance() / weight))?;
        self.share.hold(self.sealing.pending() * weight);
        Ok(Vec::with_capacity(capacity))
    }

    /// Writes the last records, and names the files once they are durable. A small one starts no thread.
    pub fn finish(mut self, encoded: Vec<u8>) -> Result<Vec<String>> {
        // An empty file still needs one stream of its codec.
        let needed = !encoded.is_empty() || self.is_empty && self.encoder.is_stream();
        let last = needed.then(|| self.encoder.seal(encoded)).transpose().in_file(&self.path)?;
        self.store_sealed(0)?;
        let (mut outlet, _) = self.take_outlet()?;
        if let Some(last) = last {
            outlet = self.with_room(outlet, &last)?;
            outlet.write(&last).in_file(&self.path)?;
        }
        outlet.finish().in_file(&self.path)?;
        Ok(self.made)
    }

    /// `outlet`, or the next file's if `sealed` would make this one too large.
    fn with_room(&mut self, outlet: Outlet, sealed: &[u8]) -> Result<Outlet> {
        let limit =
            self.encoder.max_file_size().filter(|_| outlet.has_records && !self.encoder.is_raw());
        if limit.is_none_or(|limit| outlet.stored_size() + sealed.len() as u64 <= limit) {
            return Ok(outlet);
        }
        outlet.finish().in_file(&self.path)?;
        self.next_outlet()
    }

    fn store_sealed(&mut self, backlog: usize) -> Result<()> {
        while self.sealing.pending() > backlog
            && let Some(sealed) = self.sealing.pop()?
        {
            self.store(sealed.in_file(&self.path)?)?;
        }
        Ok(())
    }

    fn store(&mut self, mut sealed: Vec<u8>) -> Result<Vec<u8>> {
        let (outlet, spare) = self.take_outlet()?;
        let mut outlet = self.with_room(outlet, &sealed)?;
        self.storing.push(move || {
            outlet.write(&sealed)?;
            sealed.clear();
            Ok((outlet, sealed))
        })?;
        Ok(spare)
    }

    fn take_outlet(&mut self) -> Result<(Outlet, Vec<u8>)> {
        match self.outlet.take() {
            Some(outlet) => Ok((outlet, Vec::new())),
            None => self.storing.pop()?.expect("a failed file is dropped").in_file(&self.path),
        }
    }
}

/// One open file.
struct Outlet {
    framed: Framed,
    has_records: bool,
}

enum Framed {
    Plain(Counted),
    Marked(Counted, Markers),
    Zlib(Box<ZlibEncoder<Counted>>),
}

impl Outlet {
    fn new(sink: Box<dyn Sink>, framing: Framing) -> Result<Self> {
        let mut file = Counted { sink, size: 0 };
        let framed = match framing {
            Framing::None => Framed::Plain(file),
            Framing::Sequence { header, markers } => {
                file.write_all(&header)?;
                Framed::Marked(file, markers)
            }
            Framing::ZlibStream { level } => {
                let level = level.map(|level| flate2::Compression::new(level.unsigned_abs()));
                Framed::Zlib(Box::new(ZlibEncoder::new(file, level.unwrap_or_default())))
            }
        };
        Ok(Self { framed, has_records: false })
    }

    fn stored_size(&self) -> u64 {
        match &self.framed {
            Framed::Plain(file) | Framed::Marked(file, _) => file.size,
            Framed::Zlib(stream) => stream.total_out(),
        }
    }

    fn write(&mut self, sealed: &[u8]) -> Result<()> {
        self.has_records = true;
        Ok(match &mut self.framed {
            Framed::Plain(file) => file.write_all(sealed),
            Framed::Marked(file, markers) => markers.write(sealed, file),
            Framed::Zlib(stream) => stream.write_all(sealed),
        }?)
    }

    fn finish(self) -> Result<()> {
        match self.framed {
            Framed::Plain(file) | Framed::Marked(file, _) => file.sink.finish(),
            Framed::Zlib(stream) => stream.finish()?.sink.finish(),
        }
    }
}

struct Counted {
    sink: Box<dyn Sink>,
    size: u64,
}

impl Write for Counted {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.write(bytes).inspect(|&count| self.size += count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}
