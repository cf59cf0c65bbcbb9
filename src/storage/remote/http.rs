//! Files on web servers, read only.
//!
//! `object_store`'s own HTTP store needs `HEAD`, which a signed URL forbids, and ranges, which
//! simple servers lack. So only its connections are used.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::stream::{BoxStream, Fuse, StreamExt, TryStreamExt};
use object_store::ClientConfigKey;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpRequestBody, HttpResponse,
    ReqwestConnector,
};
use url::Url;

use super::cloud::Traffic;
use super::options::{Options, Settings};
use super::read_ahead::{Ranges, RemoteFile, as_grown};
use super::runtime::{Clients, retry, wait};
use super::{entry, failure};
use crate::codec::Codec;
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::storage::{Access, FileInfo, FileKind, ReadAt, Sink, Store, platform};

/// Stands, with a number, where a URL's user name would, in place of its password and its query.
const HIDDEN: &str = "hidden-";

/// Values of `Content-Encoding` that leave the bytes as they are. Uploaders set some by mistake.
const NOT_COMPRESSION: [&str; 7] =
    ["", "identity", "aws-chunked", "none", "binary", "utf-8", "utf8"];

/// The path by which a URL is known. What it leaves out is kept in `options`.
pub fn hide_secrets(options: &Options, typed: &str) -> Result<String> {
    let url = parse(typed)?;
    let has_secret =
        url.query().is_some() || url.password().is_some() || !url.username().is_empty();
    if !has_secret || url.username().starts_with(HIDDEN) && url.password().is_none() {
        return Ok(typed.to_owned());
    }
    let place = &url[url::Position::BeforeHost..url::Position::AfterPath];
    let mut names = (1..).map(|number| format!("{}://{HIDDEN}{number}@{place}", url.scheme()));
    Ok(names.find(|name| options.claim(name, typed)).expect("the numbers never end"))
}

fn parse(url: &str) -> Result<Url> {
    Url::parse(url).map_err(|error| Error::invalid(format!("a URL is malformed: {error}")))
}

#[derive(Clone)]
pub struct Http(Options);

impl Http {
    pub fn new(options: &Options) -> Self {
        Self(options.clone())
    }

    fn resource(&self, path: &OsStr) -> Result<Resource> {
        static CLIENTS: Clients<Settings, HttpClient> = Clients::new();
        let name = path.to_string_lossy().into_owned();
        let url = parse(&self.0.get(&name).unwrap_or(name.clone()))?;
        if url.username().starts_with(HIDDEN) && url.password().is_none() {
            return Err(Error::invalid("only the format that was given the whole URL can read it"));
        }
        let mut settings = self.0.those(|key| key.parse::<ClientConfigKey>().is_ok());
        settings.entry("allow_http".into()).or_insert((url.scheme() == "http").to_string());
        let client = CLIENTS.get(&settings, || {
            let known = settings.iter().filter_map(|(key, value)| Some((key.parse().ok()?, value)));
            let options = Traffic::Download.client_options();
            let options = known.fold(options, |options, (key, it)| options.with_config(key, it));
            let client = ReqwestConnector::default().connect(&options);
            client.map_err(|error| Error::invalid(failure::describe(&error, &settings)))
        })?;
        Ok(Resource { client, url, name, retries: self.0.max_retries() })
    }
}

impl Store for Http {
    fn stat(&self, path: &OsStr) -> Result<Option<FileInfo>> {
        wait(self.resource(path).in_file(path)?.stat()).in_file(path)
    }

    fn list(&self, folder: &OsStr) -> Result<Vec<FileInfo>> {
        Err(Error::invalid("HTTP has no folders to list").in_file(folder))
    }

    fn open(&self, listed: &FileInfo, access: &Access) -> Result<Arc<dyn ReadAt>> {
        let (store, growing) = (self.clone(), access.growing);
        let file = as_grown(self, listed, access)?;
        RemoteFile::open(&file.clone(), access, move || {
            let (resource, file) = (store.resource(&file.path)?, file.clone());
            Ok(Arc::new(Pinned { resource, file, growing, spool: None.into() }))
        })
    }

    fn create(&self, path: &OsStr) -> Result<Box<dyn Sink>> {
        Err(Error::invalid("HTTP is read only").in_file(path))
    }
}

struct Resource {
    client: HttpClient,
    url: Url,
    name: String,
    retries: usize,
}

fn broken(error: HttpError) -> Error {
    Error::new(ErrorKind::Io(None), failure::describe(&error, &Settings::new()))
}

fn header<'a>(reply: &'a HttpResponse, name: &str) -> Option<&'a str> {
    reply.headers().get(name)?.to_str().ok()
}

fn is_partial(reply: &HttpResponse) -> bool {
    reply.status() == 206
}

/// The codec that a reply's `Content-Encoding` names. Sizes and ranges count the encoded bytes, so
/// the file is read as any compressed one is. A store such as S3 sends the header with an object
/// that was uploaded with it, whatever the request accepts.
fn content_encoding(reply: &HttpResponse, name: &OsStr) -> Result<Option<Codec>> {
    let values = reply.headers().get_all("content-encoding").into_iter();
    let values: Vec<_> = values.map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
    let stated = values.join(", ").to_ascii_lowercase();
    let mut layers = stated.split(',').map(str::trim).filter(|it| !NOT_COMPRESSION.contains(it));
    let Some(layer) = layers.next().filter(|_| reply.status() != 416) else { return Ok(None) };
    // `a.gz` with `gzip` is compressed once, but `a.bz2` with `gzip` twice.
    let is_only_one = |codec: &Codec| Codec::from_path(name).is_none_or(|named| named == *codec);
    match Codec::from_name(layer.trim_start_matches("x-")).ok().filter(is_only_one) {
        Some(codec) if layers.next().is_none() => Ok(Some(codec)),
        _ => Err(Error::invalid(format!(
            "the server sends it with Content-Encoding: {stated}, and only one layer of gzip, \
             deflate or zstd can be read; download it first"
        ))),
    }
}

impl Resource {
    /// One request. Only failures that may pass are `Io`.
    async fn get(&self, range: &Range<u64>) -> Result<HttpResponse> {
        let (mut request, mut url) = (HttpRequest::new(HttpRequestBody::empty()), self.url.clone());
        let mut headers = vec![("range", format!("bytes={}-{}", range.start, range.end - 1))];
        if !url.username().is_empty() || url.password().is_some() {
            let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let pair: Vec<u8> = percent_encoding::percent_decode_str(&pair).collect();
            headers.push(("authorization", format!("Basic {}", BASE64_STANDARD.encode(pair))));
            let _ = (url.set_username(""), url.set_password(None));
        }
        headers.push(("accept-encoding", "identity".into()));
        for (name, value) in headers {
            request.headers_mut().insert(name, value.parse().map_err(Error::invalid)?);
        }
        *request.uri_mut() = url.as_str().parse().map_err(Error::invalid)?;
        let reply = self.client.execute(request).await.map_err(broken)?;
        let kind = match reply.status().as_u16() {
            200 | 206 => return Ok(reply),
            // An empty file has no first byte.
            416 if range.start == 0 => return Ok(reply),
            416 => ErrorKind::Changed,
            404 | 410 => ErrorKind::NotFound,
            401 | 403 => ErrorKind::PermissionDenied,
            408 | 429 | 500.. => ErrorKind::Io(None),
            _ => ErrorKind::Invalid,
        };
        Err(Error::new(kind, format!("the server replied {}", reply.status())))
    }

    /// The file, with a size of 0 if the reply does not give it.
    fn describe(&self, reply: &HttpResponse) -> Result<FileInfo> {
        let size = match reply.status().as_u16() {
            200 => header(reply, "content-length"),
            _ => header(reply, "content-range").and_then(|range| range.rsplit('/').next()),
        };
        let version = header(reply, "etag").or(header(reply, "last-modified"));
        let size = size.and_then(|size| size.parse().ok()).unwrap_or(0);
        let version = version.filter(|_| reply.status() != 416).map(Into::into);
        let file = entry(self.name.clone().into(), FileKind::File);
        let content_encoding = content_encoding(reply, &file.path)?;
        Ok(FileInfo { size, version, content_encoding, ..file })
    }

    async fn stat(&self) -> Result<Option<FileInfo>> {
        let attempt = || async {
            let reply = self.get(&(0..1)).await?;
            let (mut file, is_whole) = (self.describe(&reply)?, reply.status() == 200);
            if file.size == 0 && is_partial(&reply) {
                return Err(Error::invalid("the server does not give the file's size"));
            }
            if file.size == 0 || !is_whole {
                let count = |size, bytes: Bytes| async move { Ok(size + bytes.len() as u64) };
                let body = reply.into_body().bytes_stream().try_fold(0, count).await;
                file.size = file.size.max(body.map_err(broken)? * u64::from(is_whole));
            }
            // Without ranges each split would download all before it, so the file is one block.
            Ok(FileInfo { block_size: is_whole.then_some(file.size.max(1)), ..file })
        };
        super::bucket::absent_as_none(retry(self.retries, attempt).await)
    }
}

struct Pinned {
    resource: Resource,
    file: FileInfo,
    growing: bool,
    spool: tokio::sync::Mutex<Option<Spool>>,
}

/// The download from a server that has no ranges, kept in a nameless file as far as it has come.
struct Spool {
    body: Fuse<BoxStream<'static, Result<Bytes, HttpError>>>,
    file: File,
    length: u64,
}

impl Pinned {
    async fn get(&self, range: &Range<u64>) -> Result<HttpResponse> {
        let reply = self.resource.get(range).await?;
        let mut now = self.resource.describe(&reply)?;
        if reply.status() == 200 && header(&reply, "content-length").is_none() {
            now.size = self.file.size;
        }
        if now.content_encoding != self.file.content_encoding {
            return Err(Error::changed("the file's Content-Encoding changed after it was listed"));
        }
        self.file.check_unchanged(&now, self.growing)?;
        let expected = format!("bytes {}-{}/{}", range.start, range.end - 1, now.size);
        match is_partial(&reply) && header(&reply, "content-range") != Some(&expected) {
            true => Err(Error::invalid("the server sent other bytes than were asked for")),
            false => Ok(reply),
        }
    }

    async fn attempt(&self, range: &Range<u64>) -> Result<Bytes> {
        if self.file.block_size.is_none() {
            let reply = self.get(range).await?;
            if is_partial(&reply) {
                return reply.into_body().bytes().await.map_err(broken);
            }
        }
        // The spool is put back only on success, so that a broken download starts again.
        let mut kept = self.spool.lock().await;
        let mut spool = match kept.take() {
            Some(spool) => spool,
            None => {
                let body = self.get(&(0..self.file.size)).await?.into_body().bytes_stream();
                Spool { body: body.fuse(), file: tempfile::tempfile()?, length: 0 }
            }
        };
        // A reply with no length shows only by its end whether the file is as long as it was.
        let must_end = range.end == self.file.size && !self.growing;
        while spool.length < range.end + u64::from(must_end)
            && let Some(bytes) = spool.body.try_next().await.map_err(broken)?
        {
            // On Windows a read at an offset moves the position.
            std::io::Seek::seek(&mut spool.file, std::io::SeekFrom::End(0))?;
            spool.file.write_all(&bytes)?;
            spool.length += bytes.len() as u64;
        }
        if spool.length < range.end {
            return Err(match self.file.version {
                Some(_) => Error::new(ErrorKind::Io(None), "the download ended early"),
                None => Error::changed("the download is shorter than when the file was listed"),
            });
        }
        if !self.growing {
            let size = spool.length.max(self.file.size);
            self.file.check_unchanged(&FileInfo { size, ..self.file.clone() }, false)?;
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        platform::read_exact_at(&kept.insert(spool).file, &mut bytes, range.start)?;
        Ok(bytes.into())
    }
}

#[async_trait::async_trait]
impl Ranges for Pinned {
    async fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        retry(self.resource.retries, || self.attempt(&range)).await
    }

    async fn current(&self) -> Result<Option<FileInfo>> {
        self.resource.stat().await
    }
}
