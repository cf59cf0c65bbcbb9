//! One file being written. Encoding, compressing and storing all run at the same time.

use std::ffi::{OsStr, OsString};
use std::io::Write;

use flate2::write::ZlibEncoder;

use super::encoder::{Encoder, Framing};
use super::sequence::Markers;
use crate::error::{InFile, Result};
use crate::parallel::{Ordered, Share, Workers};
use crate::storage::{Sink, Store};

pub(super) struct PartFile {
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
    pub fn create(
        store: &dyn Store,
        path: &OsStr,
        encoder: Encoder,
        workers: Workers,
    ) -> Result<Self> {
        let outlet = Outlet::new(store.create(path)?, encoder.framing()).in_file(path)?;
        Ok(Self {
            path: path.to_owned(),
            encoder,
            is_empty: true,
            sealing: Ordered::queue(workers),
            share: Share::of_writer(),
            outlet: Some(outlet),
            storing: Ordered::queue(Workers::waiting(1)),
        })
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

    /// Writes the last records, and returns once the file is durable. A small file starts no thread.
    pub fn finish(mut self, encoded: Vec<u8>) -> Result<()> {
        // An empty file still needs one stream of its codec.
        let needed = !encoded.is_empty() || self.is_empty && self.encoder.is_stream();
        let last = needed.then(|| self.encoder.seal(encoded)).transpose().in_file(&self.path)?;
        self.store_sealed(0)?;
        let (mut outlet, _) = self.take_outlet()?;
        if let Some(last) = last {
            outlet.write(&last).in_file(&self.path)?;
        }
        outlet.finish().in_file(&self.path)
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
        let (mut outlet, spare) = self.take_outlet()?;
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

enum Outlet {
    Plain(Box<dyn Sink>),
    Marked(Box<dyn Sink>, Markers),
    Zlib(Box<ZlibEncoder<Box<dyn Sink>>>),
}

impl Outlet {
    fn new(mut sink: Box<dyn Sink>, framing: Framing) -> Result<Self> {
        Ok(match framing {
            Framing::None => Self::Plain(sink),
            Framing::Sequence { header, markers } => {
                sink.write_all(&header)?;
                Self::Marked(sink, markers)
            }
            Framing::ZlibStream { level } => {
                let level = level.map(|level| flate2::Compression::new(level.unsigned_abs()));
                Self::Zlib(Box::new(ZlibEncoder::new(sink, level.unwrap_or_default())))
            }
        })
    }

    fn write(&mut self, sealed: &[u8]) -> Result<()> {
        Ok(match self {
            Self::Plain(sink) => sink.write_all(sealed),
            Self::Marked(sink, markers) => markers.write(sealed, sink),
            Self::Zlib(stream) => stream.write_all(sealed),
        }?)
    }

    fn finish(self) -> Result<()> {
        match self {
            Self::Plain(sink) | Self::Marked(sink, _) => sink.finish(),
            Self::Zlib(stream) => stream.finish()?.finish(),
        }
    }
}
