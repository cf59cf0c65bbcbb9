//! Blocking reads over a slow store: what will be read next is fetched by concurrent requests.
//!
//! The window ahead of the reader starts small and grows with what has been read, so that a
//! glance at a file costs little and files that wait their turn hold little. All the sizes shrink
//! while many readers take turns, as those of a join do.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{BoxFuture, FutureExt, Shared};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::runtime::{Clients, Task, Unforked, lock, wait};
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::parallel::{self, PerProcess};
use crate::storage::{Access, FileInfo, ReadAt, Store};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const FIRST_REQUEST: u64 = 512 * KIB;
const SMALLEST_REQUEST: u64 = 64 * KIB;
const LARGEST_REQUEST: u64 = 4 * MIB;
/// Every open file may fetch this far ahead, whatever the others hold.
const SMALLEST_WINDOW: u64 = MIB;
const LARGEST_WINDOW: u64 = 32 * MIB;
/// What all of a process's files together may hold beyond their smallest windows.
const SHARED_BUDGET: u64 = 96 * MIB;
/// However many readers take turns, this much is held before and behind each.
const SMALLEST_MARGIN: u64 = 16 * KIB;
/// A split's reader looks back for a delimiter, and reads on to the end of its last record.
const MARGIN: u64 = 32 * KIB;
/// How far behind the reader a chunk is kept: if all of it was read, and if not.
const KEPT_IF_READ: u64 = 512 * KIB;
const KEPT_IF_UNREAD: u64 = 16 * MIB;
/// Reads outside the window fetch at least this much, and the last few are kept.
const SMALLEST_STRAY: u64 = 16 * KIB;
const STRAYS_KEPT: usize = 3;
/// Each request under way needs a socket. A silent server holds up only its own requests.
const MOST_REQUESTS_TO_SERVER: usize = 48;
/// How long to spend on learning whether a read failed because the file changed.
const DIAGNOSIS_TIME: Duration = Duration::from_secs(2);

/// One version of one file.
#[async_trait::async_trait]
pub trait Ranges: Send + Sync {
    /// The bytes of a range that is not empty, retried as needed.
    async fn fetch(&self, range: Range<u64>) -> Result<Bytes>;

    /// What is at the file's path now.
    async fn current(&self) -> Result<Option<FileInfo>>;
}

pub struct RemoteFile {
    file: Arc<(FileInfo, Access)>,
    connect: Box<dyn Fn() -> Result<Arc<dyn Ranges>> + Send + Sync>,
    /// A forked child connects again, so that an open index works in a data loader's workers.
    opened: PerProcess<Unforked<Opened>>,
}

struct Opened {
    ranges: Arc<dyn Ranges>,
    sockets: Arc<Semaphore>,
    window: Mutex<FetchedRanges>,
}

struct FetchedRanges {
    /// In file order.
    chunks: VecDeque<Chunk>,
    strays: VecDeque<Chunk>,
    /// The part of the planned range that no request has covered.
    unasked: Range<u64>,
    /// Bytes read since the start, or since the last jump forward.
    streak: u64,
}

struct Chunk {
    range: Range<u64>,
    data: Shared<Task<Bytes>>,
    read: u64,
    _budget: Option<SemaphorePermit<'static>>,
}

impl RemoteFile {
    pub fn open(
        file: &FileInfo,
        access: &Access,
        connect: impl Fn() -> Result<Arc<dyn Ranges>> + Send + Sync + 'static,
    ) -> Result<Arc<dyn ReadAt>> {
        let (connect, opened) = (Box::new(connect), PerProcess::new());
        let remote = Self { file: Arc::new((file.clone(), access.clone())), connect, opened };
        let ranges = &remote.opened().in_file(&file.path)?.ranges;
        // Requests for bytes notice a change, but an empty file sees none.
        if file.size == 0 {
            check_current(file, wait(ranges.current()).in_file(&file.path)?, access.growing)?;
        }
        Ok(Arc::new(remote))
    }

    fn path(&self) -> &OsString {
        &self.file.0.path
    }

    fn opened(&self) -> Result<&Opened> {
        let open = || {
            let Range { start, end } = self.file.1.ahead;
            let unasked = match start < end {
                true => start.saturating_sub(MARGIN)..self.size().min(end.saturating_add(MARGIN)),
                false => 0..0,
            };
            let (chunks, strays) = Default::default();
            let window = Mutex::new(FetchedRanges { chunks, strays, unasked, streak: 0 });
            let (ranges, sockets) = ((self.connect)()?, sockets_to_server(self.path())?);
            Ok(Unforked::new(Opened { ranges, sockets, window }))
        };
        self.opened.get(open)?.get()
    }

    fn fetch(&self, opened: &Opened, range: Range<u64>) -> BoxFuture<'static, Result<Bytes>> {
        let (ranges, sockets, file) =
            (opened.ranges.clone(), opened.sockets.clone(), self.file.clone());
        Box::pin(async move {
            let _socket = sockets.acquire().await;
            let error = match ranges.fetch(range.clone()).await {
                Ok(bytes) if bytes.len() as u64 == range.end - range.start => {
                    return Ok(apart(bytes));
                }
                Ok(_) => Error::new(ErrorKind::Io(None), "a reply has the wrong length"),
                Err(error) => error,
            };
            if let Ok(Ok(now)) = tokio::time::timeout(DIAGNOSIS_TIME, ranges.current()).await {
                check_current(&file.0, now, file.1.growing)?;
            }
            Err(error)
        })
    }

    /// Copies from one chunk, and says how much.
    fn read_some(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let opened @ Opened { window, .. } = self.opened()?;
        let request = |range: Range<u64>, budget| {
            let data = Task::start(self.fetch(opened, range.clone()))?.shared();
            Ok(Chunk { range, data, read: 0, _budget: budget })
        };
        let wanted = offset..offset + buffer.len() as u64;
        let (start, data) = lock(window).take(wanted, self.size(), &request)?;
        let arrived = data.peek().cloned().unwrap_or_else(|| wait(data));
        let bytes = arrived.inspect_err(|_| lock(window).forget_failures())?;
        let bytes = &bytes[(offset - start) as usize..];
        let count = bytes.len().min(buffer.len());
        buffer[..count].copy_from_slice(&bytes[..count]);
        Ok(count)
    }
}

impl ReadAt for RemoteFile {
    fn size(&self) -> u64 {
        self.file.0.size
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        if offset + buffer.len() as u64 > self.size() {
            return Err(Error::new(ErrorKind::Internal, "a read past the end").in_file(self.path()));
        }
        let mut filled = 0;
        while filled < buffer.len() {
            let rest = &mut buffer[filled..];
            filled += self.read_some(rest, offset + filled as u64).in_file(self.path())?;
        }
        Ok(())
    }
}

fn sockets_to_server(url: &OsStr) -> Result<Arc<Semaphore>> {
    static SERVERS: Clients<String, Arc<Semaphore>> = Clients::new();
    let server = url.to_string_lossy().split_inclusive('/').take(3).collect();
    SERVERS.get(&server, || Ok(Semaphore::new(MOST_REQUESTS_TO_SERVER).into()))
}

/// A short reply can be a slice of a connection's much larger buffer, and would keep it alive.
fn apart(reply: Bytes) -> Bytes {
    if reply.len() < FIRST_REQUEST as usize { Bytes::copy_from_slice(&reply) } else { reply }
}

fn portion(usual: u64) -> u64 {
    parallel::portion(usual as usize) as u64
}

/// What is held on either side of the reader shrinks faster than requests do: the more readers
/// take turns, the longer each request has to arrive.
fn margin(usual: u64) -> u64 {
    portion(portion(usual)).max(SMALLEST_MARGIN)
}

/// Fails unless `now` is the file that was listed.
pub fn check_current(listed: &FileInfo, now: Option<FileInfo>, growing: bool) -> Result<()> {
    let gone = || Error::changed("the file was deleted after it was listed").in_file(&listed.path);
    listed.check_unchanged(&now.ok_or_else(gone)?, growing)
}

/// The file to read: as it was listed, or if it may grow, as it is now.
pub fn as_grown(store: &impl Store, listed: &FileInfo, access: &Access) -> Result<FileInfo> {
    if !access.growing {
        return Ok(listed.clone());
    }
    let now = store.stat(&listed.path)?;
    check_current(listed, now.clone(), true)?;
    Ok(now.unwrap_or_else(|| listed.clone()))
}

type Request<'a> = &'a dyn Fn(Range<u64>, Option<SemaphorePermit<'static>>) -> Result<Chunk>;

impl FetchedRanges {
    /// The start and the bytes of a chunk that holds the first of `wanted`.
    fn take(
        &mut self,
        wanted: Range<u64>,
        size: u64,
        request: Request<'_>,
    ) -> Result<(u64, Shared<Task<Bytes>>)> {
        let holds = |chunk: &Chunk| chunk.range.contains(&wanted.start);
        if self.unasked.contains(&wanted.start) || self.chunks.iter().any(holds) {
            self.advance(&wanted, request)?;
        } else if !self.strays.iter().any(holds) {
            self.add_stray(&wanted, size, request)?;
        }
        let chunk = self.chunks.iter_mut().chain(&mut self.strays).find(|chunk| holds(chunk));
        let chunk = chunk.expect("a chunk was found or requested");
        let count = wanted.end.min(chunk.range.end) - wanted.start;
        chunk.read += count;
        self.streak += count;
        Ok((chunk.range.start, chunk.data.clone()))
    }

    /// Drops what lies well behind `wanted`, and requests it and what follows.
    fn advance(&mut self, wanted: &Range<u64>, request: Request<'_>) -> Result<()> {
        static BUDGET: PerProcess<Semaphore> = PerProcess::new();
        let budget = BUDGET.get(|| Ok(Semaphore::new(SHARED_BUDGET as usize)))?;
        let smallest = portion(SMALLEST_WINDOW);
        let largest = (parallel::fair_share() as u64).clamp(smallest, LARGEST_WINDOW);
        let kept_if_read = margin(KEPT_IF_READ);
        self.chunks.retain(|Chunk { range, read, .. }| {
            let all_read = *read >= range.end - range.start;
            range.end + if all_read { kept_if_read } else { KEPT_IF_UNREAD } > wanted.start
        });
        if wanted.start > self.unasked.start + 2 * LARGEST_REQUEST {
            (self.unasked.start, self.streak) = (wanted.start, 0);
        }
        let needed = wanted.start + margin(SMALLEST_WINDOW);
        let horizon = needed + (4 * self.streak).min(largest - smallest);
        let first = portion(FIRST_REQUEST).max(SMALLEST_REQUEST);
        let usual = self.streak.min(LARGEST_REQUEST).min(largest / 2).max(first);
        while self.unasked.start < horizon.min(self.unasked.end) {
            let Range { start, end } = self.unasked;
            // A short tail is not worth a request of its own.
            let length = if end - start < usual + usual / 2 { end - start } else { usual };
            let (length, share) = match budget.try_acquire_many(length as u32) {
                Ok(share) => (length, Some(share)),
                Err(_) if start < needed => (length.min(smallest), None),
                Err(_) => break,
            };
            self.chunks.push_back(request(start..start + length, share)?);
            self.unasked.start += length;
        }
        Ok(())
    }

    /// Strays that follow one another double in size, as for a record that runs far past a split.
    fn add_stray(&mut self, wanted: &Range<u64>, size: u64, request: Request<'_>) -> Result<()> {
        let before = self.strays.iter().find(|stray| stray.range.end == wanted.start);
        let doubled = before.map_or(0, |stray| 2 * (stray.range.end - stray.range.start));
        let length = doubled.max(wanted.end - wanted.start).clamp(SMALLEST_STRAY, LARGEST_REQUEST);
        self.strays.truncate(STRAYS_KEPT - 1);
        self.strays.push_front(request(wanted.start..size.min(wanted.start + length), None)?);
        Ok(())
    }

    /// So that a later read of the same bytes asks again.
    fn forget_failures(&mut self) {
        let may_succeed = |chunk: &Chunk| !matches!(chunk.data.peek(), Some(Err(_)));
        self.chunks.retain(may_succeed);
        self.strays.retain(may_succeed);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU64;
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;
    use crate::storage::FileKind;

    struct Counted(Bytes, AtomicU64);

    #[async_trait::async_trait]
    impl Ranges for Counted {
        async fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
            self.1.fetch_add(range.end - range.start, Relaxed);
            Ok(self.0.slice(range.start as usize..range.end as usize))
        }

        async fn current(&self) -> Result<Option<FileInfo>> {
            Ok(None)
        }
    }

    fn open(ahead: Range<u64>) -> (Arc<Counted>, Arc<dyn ReadAt>) {
        let mut bytes = vec![0; 40 * MIB as usize];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        let file = FileInfo { size: 40 * MIB, ..super::super::entry("f".into(), FileKind::File) };
        let store = Arc::new(Counted(bytes.into(), AtomicU64::new(0)));
        let (shared, access) = (store.clone(), Access { growing: false, ahead });
        (store, RemoteFile::open(&file, &access, move || Ok(shared.clone())).unwrap())
    }

    fn check(store: &Counted, file: &dyn ReadAt, offset: u64, length: u64) {
        let mut buffer = vec![0; length.min(file.size() - offset) as usize];
        file.read_exact_at(&mut buffer, offset).unwrap();
        assert!(buffer == store.0[offset as usize..][..buffer.len()]);
    }

    #[test]
    fn overlapping_pieces_out_of_order_fetch_each_byte_once() {
        let (store, file) = open(MIB..33 * MIB);
        let mut pieces: Vec<u64> = (4..132).collect();
        pieces.chunks_mut(16).for_each(|some| some.reverse());
        for piece in pieces {
            check(&store, &*file, piece * 256 * KIB - 1, 260 * KIB);
        }
        assert_eq!(store.1.load(Relaxed), 32 * MIB + 2 * MARGIN);
    }

    #[test]
    fn reads_anywhere_are_right() {
        let (store, file) = open(5 * MIB..30 * MIB);
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..300 {
            check(&store, &*file, random.u64(..40 * MIB), 1 << random.u32(..24));
        }
    }

    #[test]
    fn a_glance_fetches_little() {
        let (store, file) = open(0..40 * MIB);
        check(&store, &*file, 0, 100);
        assert!(store.1.load(Relaxed) <= SMALLEST_WINDOW);
    }
}
