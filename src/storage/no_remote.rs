//! Stands in for the remote stores in a build without them.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::sync::Arc;

use super::Store;
use crate::error::{Error, Result};

const ADVICE: &str = "this build has no remote stores; build with the Cargo feature `remote`";

#[derive(Clone, Default)]
pub struct Options {}

impl Options {
    pub fn new(options: BTreeMap<String, String>) -> Result<Self> {
        match options.keys().next() {
            Some(key) => Err(Error::invalid(format!("unknown storage option {key:?}: {ADVICE}"))),
            None => Ok(Self {}),
        }
    }

    pub fn all(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }
}

pub fn store(_options: &Options, _url: &OsStr) -> Result<Arc<dyn Store>> {
    Err(Error::invalid(ADVICE))
}

pub fn resolve(_options: &Options, _typed: &OsStr) -> Result<OsString> {
    Err(Error::invalid(ADVICE))
}
