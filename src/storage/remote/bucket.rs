//! S3, Google Cloud Storage and Azure, where a folder is any prefix that has objects under it.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::client::{HttpClient, HttpRequest, HttpRequestBody};
use object_store::list::PaginatedListOptions;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt, PutMode};
use reqwest::Method;

use super::address::Address;
use super::cloud::{Client, Cloud, Traffic, odd_keys};
use super::entry;
use super::read_ahead::{Ranges, RemoteFile};
use super::runtime::wait;
use super::upload::{self, Upload};
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::storage::{Access, FileInfo, FileKind, ReadAt, Sink, Store};

const DELETES_AT_ONCE: usize = 32;

pub struct Bucket(Arc<Cloud>);

/// One key, with the means to ask about it.
#[derive(Clone)]
pub struct Object {
    pub cloud: Arc<Cloud>,
    pub client: Client,
    pub key: Path,
    pub url: OsString,
}

impl Bucket {
    pub fn new(cloud: Cloud) -> Self {
        Self(Arc::new(cloud))
    }

    fn ask<T>(&self, url: &OsStr, request: impl AsyncFnOnce(Object) -> Result<T>) -> Result<T> {
        let object = Object::new(&self.0, url, Traffic::Download)?;
        wait(request(object)).in_file(url)
    }
}

impl Store for Bucket {
    fn stat(&self, path: &OsStr) -> Result<Option<FileInfo>> {
        self.ask(path, async |object| {
            let folder = Some(entry(path.to_owned(), FileKind::Folder));
            if object.key.is_root() {
                return Ok(absent_as_none(object.has_children().await)?.and(folder));
            }
            match object.head().await {
                Ok(Some(file)) if file.size > 0 => Ok(Some(file)),
                Ok(None) => {
                    let has_children = absent_as_none(object.has_children().await)?;
                    Ok(folder.filter(|_| has_children == Some(true)))
                }
                Err(error) if !matches!(error.kind(), ErrorKind::PermissionDenied) => Err(error),
                // An empty object may mark a folder, and a policy may allow only what is inside.
                file => match object.has_children().await {
                    Ok(true) => Ok(folder),
                    Err(error) if file.is_err() => Err(error),
                    Err(error) if !matches!(error.kind(), ErrorKind::PermissionDenied) => {
                        Err(error)
                    }
                    _ => file,
                },
            }
        })
    }

    fn list(&self, folder: &OsStr) -> Result<Vec<FileInfo>> {
        let address = Address::parse(folder)?;
        self.ask(folder, async |Object { cloud, client, key, .. }| {
            let found = cloud.check(client.list_with_delimiter(Some(&key)).await)?;
            let mut folders = found.common_prefixes;
            folders.sort_unstable();
            let is_marker = |meta: &ObjectMeta| {
                let names_a_folder = || folders.binary_search(&meta.location).is_ok();
                meta.location == key || meta.size == 0 && names_a_folder()
            };
            let files = found.objects.iter().filter(|meta| !is_marker(meta));
            let files = files.map(|meta| describe(address.child(meta.location.as_ref()), meta));
            let folder = |key: &Path| entry(address.child(key.as_ref()), FileKind::Folder);
            Ok(files.chain(folders.iter().map(folder)).collect())
        })
    }

    fn open(&self, file: &FileInfo, access: &Access) -> Result<Arc<dyn ReadAt>> {
        let (cloud, listed) = (self.0.clone(), file.clone());
        // An object is replaced, never appended to.
        RemoteFile::open(file, &Access { growing: false, ..access.clone() }, move || {
            let object = Object::new(&cloud, &listed.path, Traffic::Download)?;
            Ok(Arc::new(Pinned { object, listed: listed.clone() }))
        })
    }

    fn create(&self, path: &OsStr) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Upload::new(Object::new(&self.0, path, Traffic::Upload)?)?))
    }

    fn read_small(&self, path: &OsStr) -> Result<Option<Vec<u8>>> {
        self.ask(path, async |object| Ok(absent_as_none(object.get().await)?.map(Vec::from)))
    }

    fn write_small(&self, path: &OsStr, bytes: &[u8], replace: bool) -> Result<()> {
        let mode = if replace { PutMode::Overwrite } else { PutMode::Create };
        self.ask(path, async |object| object.put(bytes.to_vec(), mode).await)
    }

    fn list_below(&self, folder: &OsStr) -> Result<Vec<FileInfo>> {
        let address = Address::parse(folder)?;
        self.ask(folder, async |Object { cloud, client, key, .. }| {
            let found: Vec<_> = cloud.check(client.list(Some(&key)).try_collect().await)?;
            let files = found.iter().filter(|meta| meta.location != key);
            Ok(files.map(|meta| describe(address.child(meta.location.as_ref()), meta)).collect())
        })
    }

    fn remove(&self, paths: &[OsString]) -> Result<()> {
        let Some(first) = paths.first() else { return Ok(()) };
        let keys = paths.iter().map(|url| key_of(url)).collect::<Result<Vec<_>>>()?;
        self.ask(first, async |Object { cloud, client, .. }| {
            let mut outcomes = client.delete_stream(stream::iter(keys).map(Ok).boxed());
            while let Some(outcome) = outcomes.next().await {
                absent_as_none(cloud.check(outcome))?;
            }
            Ok(())
        })
    }

    fn remove_before(&self, paths: &[OsString], deadline: SystemTime) -> Result<bool> {
        let Some(sender) = self.0.sender_of_signed_urls()? else { return Ok(false) };
        let objects = paths.iter().map(|url| Object::new(&self.0, url, Traffic::Download));
        let objects = objects.collect::<Result<Vec<_>>>()?;
        let deletes = stream::iter(&objects).map(|object| object.delete_before(deadline, &sender));
        let outcomes = deletes.buffer_unordered(DELETES_AT_ONCE);
        wait(async { Ok(outcomes.fold(true, async |all, done| all && done.is_some()).await) })
    }

    fn settle_uploads(&self, receipts: &[OsString], publish: bool) -> Result<()> {
        let receipts = receipts.iter().map(|url| Object::new(&self.0, url, Traffic::Upload));
        wait(upload::settle(receipts.collect::<Result<_>>()?, publish))
    }
}

impl Object {
    fn new(cloud: &Arc<Cloud>, url: &OsStr, traffic: Traffic) -> Result<Self> {
        let (key, client) = (key_of(url)?, cloud.client(traffic).in_file(url)?);
        Ok(Self { cloud: cloud.clone(), client, key, url: url.to_owned() })
    }

    /// Another object of the same bucket.
    pub fn sibling(&self, url: &str) -> Result<Self> {
        Ok(Self { key: key_of(url.as_ref())?, url: url.into(), ..self.clone() })
    }

    pub async fn head(&self) -> Result<Option<FileInfo>> {
        let meta = absent_as_none(self.cloud.check(self.client.head(&self.key).await))?;
        Ok(meta.map(|meta| describe(self.url.clone(), &meta)))
    }

    pub async fn get(&self) -> Result<Bytes> {
        self.cloud.check(async { self.client.get(&self.key).await?.bytes().await }.await)
    }

    pub async fn put(&self, bytes: Vec<u8>, mode: PutMode) -> Result<()> {
        self.cloud.check(self.client.put_opts(&self.key, bytes.into(), mode.into()).await).map(drop)
    }

    /// Through a signed URL that expires then. `None` if the object may still be there.
    async fn delete_before(&self, deadline: SystemTime, sender: &HttpClient) -> Option<()> {
        let left = deadline.duration_since(SystemTime::now()).ok()?;
        let url = self.client.signed_url(Method::DELETE, &self.key, left).await.ok()?;
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.method_mut() = Method::DELETE;
        *request.uri_mut() = url.as_str().parse().ok()?;
        sender.execute(request).await.ok()?.status().is_success().then_some(())
    }

    async fn has_children(&self) -> Result<bool> {
        let prefix = (!self.key.is_root()).then(|| format!("{}/", self.key));
        let mut options = PaginatedListOptions { max_keys: Some(2), ..Default::default() };
        // A page may be empty and yet not be the last.
        loop {
            let page = self.client.list_paginated(prefix.as_deref(), options.clone()).await;
            let page = self.cloud.check(page)?;
            if !page.result.objects.is_empty() || page.page_token.is_none() {
                return Ok(!page.result.objects.is_empty());
            }
            options.page_token = page.page_token;
        }
    }
}

struct Pinned {
    object: Object,
    listed: FileInfo,
}

#[async_trait::async_trait]
impl Ranges for Pinned {
    async fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        let Object { cloud, client, key, .. } = &self.object;
        let if_match = self.listed.version.as_ref().map(|etag| format!("\"{etag}\""));
        let options = GetOptions { range: Some(range.into()), if_match, ..Default::default() };
        let reply = cloud.check(client.get_opts(key, options).await)?;
        // Not every server honours `If-Match`.
        self.listed.check_unchanged(&describe(OsString::new(), &reply.meta), false)?;
        cloud.check(reply.bytes().await)
    }

    async fn current(&self) -> Result<Option<FileInfo>> {
        self.object.head().await
    }
}

fn key_of(url: &OsStr) -> Result<Path> {
    let key = Address::parse(url)?.key;
    odd_keys::check(key).in_file(url)?;
    Path::parse(key).map_err(Error::invalid).in_file(url)
}

/// Listings and headers differ in how they quote an ETag and round a time, so a time is used
/// only where there is no ETag.
fn describe(url: OsString, meta: &ObjectMeta) -> FileInfo {
    let version = meta.e_tag.as_ref().map(|etag| etag.trim_matches('"').to_owned());
    let seconds = if version.is_some() { 0 } else { meta.last_modified.timestamp() };
    let modified = seconds.saturating_mul(1_000_000_000);
    FileInfo { size: meta.size, modified, version, ..entry(url, FileKind::File) }
}

pub fn absent_as_none<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound) => Ok(None),
        outcome => outcome.map(Some),
    }
}
