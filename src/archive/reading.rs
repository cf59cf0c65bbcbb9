//! Opens a member as a file. One that is compressed is quick only if it is read in order.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::cursor::{Cursor, HELD_BYTES, Promise};
use super::shared_cursors::{SharedCursor, Stream};
use super::{tar, zip};
use crate::codec::{Codec, Source, Start, copy_some};
use crate::error::{Error, ErrorKind, Result};
use crate::parallel::Workers;
use crate::storage::{Access, FileInfo, Member, Packing, ReadAt, Storage, scheme};

/// `size` is the member's, and `ahead` the part of it that will be read.
pub fn open(
    Member { archive, offset, packing }: &Member,
    size: u64,
    ahead: Range<u64>,
    storage: &Storage,
    workers: Workers,
) -> Result<Arc<dyn ReadAt>> {
    let start = *offset;
    Ok(match *packing {
        Packing::Plain | Packing::CutShort => {
            let ahead = start + ahead.start.min(size)..start + ahead.end.min(size);
            Arc::new(Part { stored: stored(storage, archive, ahead)?, start, size })
        }
        Packing::InStream { codec, digest, is_last } => Arc::new(InStream {
            stream: (archive.clone(), digest),
            range: start..start + size,
            is_last,
            codec,
            storage: storage.clone(),
            workers,
            progress: Mutex::default(),
        }),
        Packing::Zipped { codec, stored_size, checksum } => {
            let stored = stored(storage, archive, start..start + zip::HEADER_SIZE + stored_size)?;
            let start = zip::data_start(&*stored, start)?;
            let data = Arc::new(Part { stored, start, size: stored_size });
            Arc::new(Zipped { data, codec, size, checksum, workers, cursor: Mutex::default() })
        }
        Packing::Unreadable(ref cause) => return Err(Error::corrupt(cause)),
    })
}

/// About how much memory an open member holds; 0 for any other file.
pub fn reader_bytes(file: &FileInfo) -> usize {
    match file.packing() {
        Some(Packing::InStream { codec, .. }) => {
            HELD_BYTES + codec.decoder_weight(file.outermost().size)
        }
        Some(Packing::Zipped { codec, stored_size, .. }) => {
            let decoder = codec.map_or(0, |codec| codec.decoder_weight(*stored_size));
            file.size.min(HELD_BYTES as u64) as usize + decoder
        }
        _ => 0,
    }
}

pub(super) fn stored(
    storage: &Storage,
    archive: &FileInfo,
    ahead: Range<u64>,
) -> Result<Arc<dyn ReadAt>> {
    storage.open_part(archive, &Access { growing: false, ahead })
}

/// `read_exact_at`, for a file that has a `read_some_at` of its own.
pub(super) fn fill(file: &dyn ReadAt, buffer: &mut [u8], offset: u64) -> Result<()> {
    let mut filled = 0;
    while filled < buffer.len() {
        filled += file.read_some_at(&mut buffer[filled..], offset + filled as u64)?;
    }
    Ok(())
}

/// A range of an archive's own bytes.
struct Part {
    stored: Arc<dyn ReadAt>,
    start: u64,
    size: u64,
}

impl ReadAt for Part {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        fill(self, buffer, offset)
    }

    fn read_some_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let at = self.start + offset;
        match self.stored.size().saturating_sub(at).min(buffer.len() as u64) as usize {
            0 => Err(tar::truncated()),
            count => self.stored.read_exact_at(&mut buffer[..count], at).map(|()| count),
        }
    }
}

struct Zipped {
    data: Arc<dyn ReadAt>,
    codec: Option<Codec>,
    size: u64,
    checksum: u32,
    workers: Workers,
    cursor: Mutex<Option<Cursor>>,
}

impl ReadAt for Zipped {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        fill(self, buffer, offset)
    }

    fn read_some_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let mut held = self.cursor.lock().unwrap_or_else(PoisonError::into_inner);
        let mut cursor = match held.take().filter(|cursor| cursor.start() <= offset) {
            Some(cursor) => cursor,
            None => {
                let promise = Promise { size: self.size, checksum: self.checksum };
                let decoder = zip::decoder(self.data.clone(), self.codec, &promise, &self.workers)?;
                Cursor::new(decoder, Some(promise))
            }
        };
        let count = match cursor.bytes_at(offset) {
            Ok([]) => Err(zip::damaged("a member is shorter than the directory says")),
            Ok(bytes) => Ok(copy_some(bytes, buffer)),
            Err(error) if matches!(error.kind(), ErrorKind::Corrupt) => {
                Err(Error::corrupt(format!("the zip member is damaged: {}", error.cause())))
            }
            Err(error) => Err(error),
        }?;
        *held = Some(cursor);
        Ok(count)
    }
}

/// A member of a compressed tar archive.
struct InStream {
    stream: Stream,
    range: Range<u64>,
    is_last: bool,
    codec: Codec,
    storage: Storage,
    workers: Workers,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    cursor: Option<SharedCursor>,
    has_begun: bool,
    has_ended: bool,
}

impl InStream {
    fn cursor_before(&self, offset: u64, has_begun: bool) -> Result<SharedCursor> {
        let (archive, _) = &self.stream;
        let Some(idle) = SharedCursor::take(&self.stream, offset) else {
            let source = Source::File(stored(&self.storage, archive, 0..archive.size)?);
            let decoder = self.codec.decoder(source, Start::Beginning, u64::MAX, &self.workers)?;
            return Ok(SharedCursor::new(self.stream.clone(), Cursor::new(decoder, None)));
        };
        // What it has decoded already would hide a change. A server is asked only on a second pass.
        if !has_begun && (scheme(&archive.path).is_none() || offset < idle.served) {
            self.storage.check_unchanged(archive)?;
        }
        Ok(idle)
    }
}

impl ReadAt for InStream {
    fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        fill(self, buffer, offset)
    }

    fn read_some_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let offset = self.range.start + offset;
        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        let mut shared = match progress.cursor.take().filter(|held| held.reaches(offset)) {
            Some(held) => held,
            None => self.cursor_before(offset, progress.has_begun)?,
        };
        let count = match shared.cursor.bytes_at(offset)? {
            [] => return Err(tar::truncated()),
            bytes => copy_some(bytes, buffer),
        };
        shared.served = offset + count as u64;
        (progress.has_begun, progress.has_ended) = (true, shared.served == self.range.end);
        // The next member need not wait until this one is closed.
        match progress.has_ended {
            true => shared.give_back(),
            false => progress.cursor = Some(shared),
        }
        Ok(count)
    }
}

impl Drop for InStream {
    fn drop(&mut self) {
        let progress = self.progress.get_mut().unwrap_or_else(PoisonError::into_inner);
        if let Some(shared) = progress.cursor.take() {
            shared.give_back();
        } else if self.is_last && progress.has_ended {
            SharedCursor::close_all(&self.stream);
        }
    }
}
