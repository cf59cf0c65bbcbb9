//! HDFS, through its own wire protocol.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use hdfs_native::client::FileStatus;
use hdfs_native::file::{FileReader, FileWriter};
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};

use super::address::Address;
use super::bucket::absent_as_none;
use super::entry;
use super::hdfs_open_block::{Cluster, OpenBlock};
use super::options::{Options, Settings};
use super::read_ahead::{Ranges, RemoteFile, as_grown, check_current};
use super::runtime::{Clients, Unforked, retry, runtime, wait};
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::storage::{Access, FileInfo, FileKind, ReadAt, Sink, Store};

type Setter = fn(ClientBuilder, String) -> ClientBuilder;

const OWN_OPTIONS: [(&str, Setter); 5] = [
    ("hdfs_user", ClientBuilder::with_user),
    ("hadoop_conf_dir", ClientBuilder::with_config_dir),
    ("kerberos_principal", ClientBuilder::with_kerberos_principal),
    ("kerberos_keytab", ClientBuilder::with_kerberos_keytab),
    ("kerberos_cache", ClientBuilder::with_kerberos_cache),
];
const HADOOP_KEYS: [&str; 5] =
    ["dfs.", "hadoop.security.", "fs.defaultFS", "fs.viewfs.", "fs.permissions."];
pub const DEFAULT_PORT: u16 = 8020;
/// The client tries every replica itself, so a read needs few tries more.
const MOST_READ_RETRIES: usize = 3;

pub fn is_option(key: &str) -> bool {
    OWN_OPTIONS.iter().any(|(name, _)| *name == key)
        || HADOOP_KEYS.iter().any(|prefix| key.starts_with(prefix))
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Hdfs {
    root: String,
    settings: Settings,
    retries: usize,
}

impl Hdfs {
    pub fn new(options: &Options, address: &Address<'_>) -> Self {
        let mut settings = options.those(is_option);
        // The client would read this itself, but a cached one would then miss a change.
        if let Ok(folder) = std::env::var("HADOOP_CONF_DIR") {
            settings.entry("hadoop_conf_dir".into()).or_insert(folder);
        }
        let root = format!("{}://{}", address.scheme, address.authority);
        Self { root, settings, retries: options.max_retries().min(MOST_READ_RETRIES) }
    }

    fn client(&self) -> Result<Client> {
        static CLIENTS: Clients<Hdfs, Client> = Clients::new();
        CLIENTS.get(self, || {
            // A name with no port is a name service if the configuration has one, else a host.
            let as_host =
                |error| self.connect(&format!("{}:{DEFAULT_PORT}", self.root)).or(Err(error));
            self.connect(&self.root).or_else(as_host)
        })
    }

    fn connect(&self, url: &str) -> Result<Client> {
        let mut settings = self.settings.clone();
        if url.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok()) {
            // There is no standby to wait for, so a wrong address need not take minutes to fail.
            settings.entry("dfs.client.failover.max.attempts".into()).or_insert("3".into());
        }
        let mut builder = ClientBuilder::new().with_io_runtime(runtime()?.handle().clone());
        for (name, set) in OWN_OPTIONS {
            if let Some(value) = settings.remove(name) {
                builder = set(builder, value);
            }
        }
        Ok(builder.with_url(url).with_config(settings).build()?)
    }

    fn ask<T>(
        &self,
        url: &OsStr,
        request: impl AsyncFnOnce(&Client, &str) -> Result<T>,
    ) -> Result<T> {
        wait(request(&self.client().in_file(url)?, &path_of(url)?)).in_file(url)
    }

    /// Finds the blocks of `file`, of which `size` bytes are to be read.
    async fn locate(&self, file: &FileInfo, size: u64, growing: bool) -> Result<Blocks> {
        let (client, path) = (self.client()?, path_of(&file.path)?);
        let located = async {
            let reader = client.read(&path).await?;
            let open = self.open_block(file, &path, reader.file_length() as u64).await?;
            Ok::<_, Error>((reader, open))
        };
        let located = located.await;
        // Asked second, this shows that the blocks just located are the listed file's.
        check_current(file, status(&client, &file.path).await?, growing)?;
        let (reader, open) = located?;
        Ok(Blocks { client, file: file.clone(), size, reader, open, retries: self.retries })
    }

    /// The block that a writer is filling after the `complete` bytes, if there is one.
    async fn open_block(
        &self,
        file: &FileInfo,
        path: &str,
        complete: u64,
    ) -> Result<Option<OpenBlock>> {
        // The name node learns a length from the writer only at a flush or at the end of a block.
        let is_open = file.size > complete;
        let ends_a_block = file.block_size.is_some_and(|block| file.size.is_multiple_of(block));
        if !is_open && (file.size == 0 || !ends_a_block) {
            return Ok(None);
        }
        let found = match Cluster::new(&self.root, &self.settings)? {
            Some(cluster) => cluster.open_block(path, complete).await,
            None if is_open => Err(Error::invalid("a writer holds it open; use its hdfs:// URL")),
            None => Ok(None),
        };
        match found {
            // A sign-in that only `hdfs-native` can make must not keep a closed file from being read.
            Err(error) if !is_open && matches!(error.kind(), ErrorKind::PermissionDenied) => {
                Ok(None)
            }
            found => found,
        }
    }

    fn writer(&self, url: &OsStr, replace: bool) -> Result<Box<dyn Sink>> {
        self.ask(url, async |client, path| {
            let writer = client.create(path, WriteOptions::default().overwrite(replace)).await?;
            let block_size = client.get_file_info(path).await?.blocksize.unwrap_or(u64::MAX);
            let (url, writer) = (url.to_owned(), Unforked::new(writer));
            Ok(Box::new(Writer { url, writer, block_size, written: 0, failure: None }) as _)
        })
    }
}

impl Store for Hdfs {
    fn stat(&self, url: &OsStr) -> Result<Option<FileInfo>> {
        self.ask(url, async |client, _| status(client, url).await)
    }

    fn list(&self, folder: &OsStr) -> Result<Vec<FileInfo>> {
        let address = Address::parse(folder)?;
        let found =
            self.ask(folder, async |client, path| Ok(client.list_status(path, false).await?));
        Ok(found?.iter().map(|status| describe(address.child(&status.path[1..]), status)).collect())
    }

    fn open(&self, listed: &FileInfo, access: &Access) -> Result<Arc<dyn ReadAt>> {
        let file = as_grown(self, listed, access)?;
        // Only opening a file shows that a writer holds it, and how far it can then be read.
        let open_end = Arc::new(OnceLock::new());
        let open_as = |size| {
            let (store, pinned, open_end) = (self.clone(), file.clone(), open_end.clone());
            let growing = access.growing;
            RemoteFile::open(&FileInfo { size, ..file.clone() }, access, move || {
                let locate = || store.locate(&pinned, size, growing);
                let blocks = wait(retry(store.retries, locate)).in_file(&pinned.path)?;
                if let Some(open) = &blocks.open {
                    open_end.get_or_init(|| open.range.end);
                }
                Ok(Arc::new(blocks))
            })
        };
        let as_listed = open_as(file.size)?;
        match open_end.get() {
            Some(&end) if end > file.size => Ok(Arc::new(BeingWritten(open_as(end)?))),
            _ => Ok(as_listed),
        }
    }

    fn create(&self, url: &OsStr) -> Result<Box<dyn Sink>> {
        self.writer(url, true)
    }

    fn write_small(&self, url: &OsStr, bytes: &[u8], replace: bool) -> Result<()> {
        let mut writer = self.writer(url, replace)?;
        writer.write_all(bytes)?;
        writer.finish()
    }

    fn remove(&self, urls: &[OsString]) -> Result<()> {
        let delete = async |client: &Client, path: &str| Ok(client.delete(path, true).await?);
        urls.iter().try_for_each(|url| self.ask(url, delete).map(drop))
    }

    fn make_folder(&self, url: &OsStr) -> Result<()> {
        self.ask(url, async |client, path| Ok(client.mkdirs(path, 0o777, true).await?))
    }

    fn rename(&self, from: &OsStr, to: &OsStr) -> Result<()> {
        self.ask(from, async |client, path| Ok(client.rename(path, &path_of(to)?, false).await?))
    }

    fn copy_permissions(&self, from: &OsStr, to: &OsStr) -> Result<()> {
        self.ask(to, async |client, path| {
            let model = client.get_file_info(&path_of(from)?).await.map_err(Error::from);
            let Some(model) = absent_as_none(model)? else { return Ok(()) };
            client.set_permission(path, u32::from(model.permission) | 0o700).await?;
            match client.set_owner(path, None, Some(&model.group)).await {
                Err(HdfsError::PermissionDenied(_)) => Ok(()),
                outcome => Ok(outcome?),
            }
        })
    }
}

fn path_of(url: &OsStr) -> Result<String> {
    let names = Address::parse(url)?.key.split('/').filter(|name| !name.is_empty());
    Ok(format!("/{}", names.collect::<Vec<_>>().join("/")))
}

async fn status(client: &Client, url: &OsStr) -> Result<Option<FileInfo>> {
    let status = match client.get_file_info(&path_of(url)?).await {
        // Nothing can be below a file, or have a name that HDFS forbids.
        Err(HdfsError::RPCError(class, _))
            if class.ends_with("InvalidPathException")
                || class.ends_with("NotDirectoryException") =>
        {
            None
        }
        status => absent_as_none(status.map_err(Error::from))?,
    };
    Ok(status.map(|status| describe(url.to_owned(), &status)))
}

fn describe(url: OsString, status: &FileStatus) -> FileInfo {
    FileInfo {
        size: status.length as u64,
        modified: (status.modification_time as i64).saturating_mul(1_000_000),
        block_size: status.blocksize.filter(|&size| size > 0),
        ..entry(url, if status.isdir { FileKind::Folder } else { FileKind::File })
    }
}

impl From<HdfsError> for Error {
    fn from(error: HdfsError) -> Self {
        use HdfsError::*;
        let kind = match &error {
            FileNotFound(_) => ErrorKind::NotFound,
            AlreadyExists(_) => ErrorKind::AlreadyExists,
            PermissionDenied(_) | SASLError(_) | GSSAPIError(..) => ErrorKind::PermissionDenied,
            ChecksumError => ErrorKind::Corrupt,
            InvalidPath(_) | InvalidArgument(_) | UrlParseError(_) => ErrorKind::Invalid,
            _ => ErrorKind::Io(None),
        };
        // The server's Java stack follows the first line.
        Self::new(kind, error.to_string().lines().next().unwrap_or_default())
    }
}

/// A file's blocks as they were when it was opened. A file put in its place has other blocks.
struct Blocks {
    client: Client,
    file: FileInfo,
    /// The listed size, or more if the open block has more.
    size: u64,
    reader: FileReader,
    open: Option<OpenBlock>,
    retries: usize,
}

impl Blocks {
    async fn read(&self, range: &Range<u64>) -> Result<Bytes> {
        let border = range.end.min(self.reader.file_length() as u64).max(range.start);
        let complete = match border - range.start {
            0 => Bytes::new(),
            length => self.reader.read_range(range.start as usize, length as usize).await?,
        };
        match &self.open {
            _ if border == range.end => Ok(complete),
            Some(open) if range.end <= open.range.end => {
                Ok([complete, open.read(border..range.end).await?].concat().into())
            }
            _ => Err(Error::changed("the file shrank while it was being read")),
        }
    }
}

#[async_trait::async_trait]
impl Ranges for Blocks {
    async fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        retry(self.retries, || self.read(&range)).await
    }

    async fn current(&self) -> Result<Option<FileInfo>> {
        let size = |now: &FileInfo| if now.size == self.file.size { self.size } else { now.size };
        let now = status(&self.client, &self.file.path).await?;
        Ok(now.map(|now| FileInfo { size: size(&now), ..now }))
    }
}

struct BeingWritten(Arc<dyn ReadAt>);

impl ReadAt for BeingWritten {
    fn size(&self) -> u64 {
        self.0.size()
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        self.0.read_exact_at(buffer, offset)
    }

    fn is_being_written(&self) -> bool {
        true
    }
}

struct Writer {
    url: OsString,
    writer: Unforked<FileWriter>,
    block_size: u64,
    written: u64,
    /// Once bytes are lost, the file must never be finished.
    failure: Option<Error>,
}

impl Writer {
    fn step(&mut self, step: impl AsyncFnOnce(&mut FileWriter) -> Result<()>) -> Result<()> {
        if self.failure.is_none() {
            self.failure = wait(step(self.writer.get_mut()?)).in_file(&self.url).err();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }
}

/// Has the data nodes put the current block on disk, which closing it does not.
async fn sync_block(writer: &mut FileWriter) -> Result<()> {
    match writer.hsync().await {
        Err(HdfsError::OperationFailed(cause)) if cause.contains("erasure-coded") => Ok(()),
        outcome => Ok(outcome?),
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = self.block_size - self.written % self.block_size;
        let bytes = &bytes[..room.min(bytes.len() as u64) as usize];
        self.step(async |writer| {
            writer.write_bytes(Bytes::copy_from_slice(bytes)).await?;
            if bytes.len() as u64 == room { sync_block(writer).await } else { Ok(()) }
        })?;
        self.written += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sink for Writer {
    fn finish(mut self: Box<Self>) -> Result<()> {
        if !self.written.is_multiple_of(self.block_size) {
            self.step(sync_block)?;
        }
        self.step(async |writer| Ok(writer.close().await?))
    }
}
