//! HDFS, object stores and HTTP. Each supplies ranges of bytes; one read-ahead serves them all.

mod address;
mod aws;
mod bucket;
mod cloud;
mod failure;
mod hdfs;
mod hdfs_messages;
mod hdfs_open_block;
mod http;
mod options;
mod read_ahead;
mod runtime;
mod upload;

use std::ffi::{OsStr, OsString};
use std::sync::Arc;

use address::{Address, Service};
pub use options::Options;

use super::{FileInfo, FileKind, Store};
use crate::error::{InFile, Result};

/// A store holds settings only, so it outlives a `fork()`. Clients are looked up on each use.
pub fn store(options: &Options, url: &OsStr) -> Result<Arc<dyn Store>> {
    let address = Address::parse(url)?;
    Ok(match address.service {
        Service::Hdfs => Arc::new(hdfs::Hdfs::new(options, &address)),
        Service::Http => Arc::new(http::Http::new(options)),
        _ => Arc::new(bucket::Bucket::new(cloud::Cloud::new(options, &address).in_file(url)?)),
    })
}

pub fn resolve(options: &Options, typed: &OsStr) -> Result<OsString> {
    let address = Address::parse(typed)?;
    Ok(match address.service {
        Service::Http => http::hide_secrets(options, &typed.to_string_lossy())?.into(),
        _ => address.child(address.key),
    })
}

fn entry(path: OsString, kind: FileKind) -> FileInfo {
    FileInfo::new(path, kind)
}
