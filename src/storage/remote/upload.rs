//! Writing objects, and publishing them later with no rename and no copy.
//!
//! A file made at `OUT/_pending/JOB/attempts/ATTEMPT/NAME` is uploaded in parts to `OUT/NAME`, but
//! the upload is left open, so no object appears there. What appears at the file's own path is a
//! receipt, with which any process can complete the upload or abort it. A receipt with no parts
//! goes to `OUT/_pending/JOB/started/` first, so that a killed writer's upload can be aborted too.
//! A file made in `OUT/_pending/JOB/success/` stands for `OUT/_SUCCESS` in the same way.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use object_store::PutMode;
use object_store::multipart::PartId;
use serde::{Deserialize, Serialize};

use super::bucket::{Object, absent_as_none};
use super::runtime::{Task, Unforked, runtime, wait};
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::storage::Sink;

const PENDING: &str = "/_pending/";
const RECEIPT_VERSION: u32 = 1;
/// Parts double in size every thousand, since S3 takes at most 10,000.
const FIRST_PART_SIZE: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 4;
const UPLOADS_SETTLED_AT_ONCE: usize = 32;
const ABORT_TIME: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
struct Receipt {
    version: u32,
    upload: String,
    /// Below the output folder.
    name: String,
    parts: Vec<String>,
    size: u64,
}

/// The pieces of a path under a job's pending folder.
struct Pending<'a> {
    output: &'a str,
    job: &'a str,
    /// What follows the job's folder.
    rest: &'a str,
}

impl<'a> Pending<'a> {
    fn of(object: &'a Object) -> Option<Self> {
        let (output, below) = object.url.to_str()?.rsplit_once(PENDING)?;
        let (job, rest) = below.split_once('/')?;
        Some(Self { output, job, rest })
    }

    fn name(&self) -> Option<&'a str> {
        if self.rest.starts_with("success/") {
            return Some("_SUCCESS");
        }
        Some(self.rest.strip_prefix("attempts/")?.split_once('/')?.1)
    }
}

pub struct Upload(Unforked<Parts>);

struct Parts {
    target: Object,
    /// Where the receipt goes, and the target's name in it, if completing is left for later.
    deferred: Option<(Object, String)>,
    /// Set while there is an open upload that is ours to abort.
    id: Option<String>,
    buffer: Vec<u8>,
    sending: VecDeque<Task<PartId>>,
    sent: Vec<PartId>,
    /// The bytes in `sending` and `sent`.
    size: u64,
    /// Once a part is lost, the file must never be finished.
    failure: Option<Error>,
}

impl Upload {
    pub fn new(object: Object) -> Result<Self> {
        let (target, deferred) = match Pending::of(&object) {
            Some(pending) if let Some(name) = pending.name() => {
                let target = object.sibling(&format!("{}/{name}", pending.output))?;
                (target, Some((object.clone(), name.to_owned())))
            }
            _ => (object, None),
        };
        let (id, buffer, sending, sent, size, failure) = Default::default();
        let parts = Parts { target, deferred, id, buffer, sending, sent, size, failure };
        Ok(Self(Unforked::new(parts)))
    }

    fn step(&mut self, step: impl AsyncFnOnce(&mut Parts) -> Result<()>) -> Result<()> {
        let parts = self.0.get_mut()?;
        if parts.failure.is_none() {
            parts.failure = wait(step(parts)).in_file(&parts.target.url).err();
        }
        parts.failure.clone().map_or(Ok(()), Err)
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.get()?.room() == 0 {
            self.step(Parts::send).map_err(io::Error::from)?;
        }
        let parts = self.0.get_mut()?;
        let count = bytes.len().min(parts.room());
        parts.buffer.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sink for Upload {
    fn finish(mut self: Box<Self>) -> Result<()> {
        self.step(Parts::finish)
    }
}

impl Parts {
    fn count(&self) -> usize {
        self.sent.len() + self.sending.len()
    }

    fn room(&self) -> usize {
        (FIRST_PART_SIZE << (self.count() / 1000)) - self.buffer.len()
    }

    async fn start(&mut self) -> Result<String> {
        if let Some(id) = &self.id {
            return Ok(id.clone());
        }
        let Object { cloud, client, key, .. } = &self.target;
        let id = cloud.check(client.create_multipart(key).await)?;
        self.id = Some(id.clone());
        if let Some((place, name)) = &self.deferred
            && let Some(Pending { output, job, .. }) = Pending::of(place)
        {
            let unique = twox_hash::XxHash3_128::oneshot(format!("{name}/{id}").as_bytes());
            let place = place.sibling(&format!("{output}{PENDING}{job}/started/{unique:x}"))?;
            self.write_receipt(&place, name, &id).await?;
        }
        Ok(id)
    }

    async fn send(&mut self) -> Result<()> {
        let id = self.start().await?;
        self.collect(PARTS_IN_FLIGHT - 1).await?;
        let (index, bytes) = (self.count(), std::mem::take(&mut self.buffer));
        self.size += bytes.len() as u64;
        let Object { cloud, client, key, .. } = self.target.clone();
        let put = async move { cloud.check(client.put_part(&key, &id, index, bytes.into()).await) };
        self.sending.push_back(Task::start(put)?);
        Ok(())
    }

    /// Waits until at most `left` parts are on their way.
    async fn collect(&mut self, left: usize) -> Result<()> {
        let extra = self.sending.len().saturating_sub(left);
        for part in self.sending.drain(..extra) {
            self.sent.push(part.await?);
        }
        Ok(())
    }

    async fn finish(&mut self) -> Result<()> {
        if self.id.is_none() && self.deferred.is_none() {
            return self.target.put(std::mem::take(&mut self.buffer), PutMode::Overwrite).await;
        }
        let id = self.start().await?;
        if !self.buffer.is_empty() {
            self.send().await?;
        }
        self.collect(0).await?;
        match &self.deferred {
            Some((place, name)) => self.write_receipt(place, name, &id).await?,
            None => complete(&self.target, &id, self.sent.clone(), self.size).await?,
        }
        self.id = None;
        Ok(())
    }

    async fn write_receipt(&self, place: &Object, name: &str, id: &str) -> Result<()> {
        let parts = self.sent.iter().map(|part| part.content_id.clone()).collect();
        let (upload, name) = (id.to_owned(), name.to_owned());
        let receipt = Receipt { version: RECEIPT_VERSION, upload, name, parts, size: self.size };
        place.put(serde_json::to_vec(&receipt).map_err(Error::invalid)?, PutMode::Overwrite).await
    }
}

impl Drop for Parts {
    /// A deferred upload is left to its committer, which holds a receipt for it.
    fn drop(&mut self) {
        self.sending.clear();
        if let (Some(id), None, Ok(runtime)) = (&self.id, &self.deferred, runtime()) {
            let briefly = async { tokio::time::timeout(ABORT_TIME, abort(&self.target, id)).await };
            let _ = runtime.handle().block_on(briefly);
        }
    }
}

async fn complete(target: &Object, id: &String, parts: Vec<PartId>, size: u64) -> Result<()> {
    let before = target.head().await?;
    let outcome = target.client.complete_multipart(&target.key, id, parts).await;
    let Err(error) = target.cloud.check(outcome) else { return Ok(()) };
    // If the reply to a success is lost, some stores refuse the retry.
    match target.head().await {
        Ok(Some(now)) if now.size == size && Some(&now) != before.as_ref() => Ok(()),
        _ => Err(error),
    }
}

async fn abort(target: &Object, id: &String) -> Result<()> {
    absent_as_none(target.cloud.check(target.client.abort_multipart(&target.key, id).await))?;
    Ok(())
}

/// Completes or aborts the uploads that these receipts stand for. After a failure no more are
/// begun, but those under way are seen through, so that the caller finds a store at rest.
pub async fn settle(receipts: Vec<Object>, publish: bool) -> Result<()> {
    let failure = std::sync::OnceLock::new();
    let one = async |place: Object| {
        if failure.get().is_none()
            && let Err(error) = settle_one(&place, publish).await
        {
            failure.get_or_init(|| error);
        }
    };
    stream::iter(receipts).for_each_concurrent(UPLOADS_SETTLED_AT_ONCE, one).await;
    failure.into_inner().map_or(Ok(()), Err)
}

async fn settle_one(place: &Object, publish: bool) -> Result<()> {
    let lost = || Error::new(ErrorKind::Io(None), "the upload is gone; did another job abort it?");
    let Some(bytes) = absent_as_none(place.get().await).in_file(&place.url)? else {
        return if publish { Err(lost().in_file(&place.url)) } else { Ok(()) };
    };
    let receipt = serde_json::from_slice::<Receipt>(&bytes).ok();
    let receipt = receipt.filter(|receipt| receipt.version == RECEIPT_VERSION);
    let Some((receipt, pending)) = receipt.zip(Pending::of(place)) else {
        return Err(Error::corrupt("not an upload's receipt").in_file(&place.url));
    };
    let target = place.sibling(&format!("{}/{}", pending.output, receipt.name))?;
    if !publish {
        return abort(&target, &receipt.upload).await.in_file(&target.url);
    }
    let parts = receipt.parts.into_iter().map(|content_id| PartId { content_id }).collect();
    let done = absent_as_none(complete(&target, &receipt.upload, parts, receipt.size).await);
    done.and_then(|done| done.ok_or_else(lost)).in_file(&target.url)
}
