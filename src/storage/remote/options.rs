//! The user's `storage_options`.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};

use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;

use super::{aws, hdfs};
use crate::error::{Error, Result};

pub type Settings = BTreeMap<String, String>;

const MAX_RETRIES: &str = "max_retries";

/// Clones share their contents. A key that is a URL maps a path to the secret URL it stands for.
#[derive(Clone, Default)]
pub struct Options(Arc<RwLock<Settings>>);

impl Options {
    pub fn new(options: Settings) -> Result<Self> {
        if let Some(key) = options.keys().find(|key| !is_known(key)) {
            return Err(Error::invalid(format!("unknown storage option {key:?}")));
        }
        if options.get(MAX_RETRIES).is_some_and(|count| count.parse::<usize>().is_err()) {
            return Err(Error::invalid("the storage option max_retries must be a whole number"));
        }
        Ok(Self(Arc::new(RwLock::new(options))))
    }

    pub fn all(&self) -> Settings {
        self.those(|_| true)
    }

    pub(super) fn those(&self, wanted: impl Fn(&str) -> bool) -> Settings {
        let all = self.0.read().unwrap_or_else(PoisonError::into_inner);
        all.iter().filter(|(key, _)| wanted(key)).map(|(k, v)| (k.clone(), v.clone())).collect()
    }

    pub(super) fn get(&self, key: &str) -> Option<String> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).get(key).cloned()
    }

    /// Sets `key` unless it has another value, and says whether it now has this one.
    pub(super) fn claim(&self, key: &str, value: &str) -> bool {
        let mut all = self.0.write().unwrap_or_else(PoisonError::into_inner);
        all.entry(key.to_owned()).or_insert_with(|| value.to_owned()) == value
    }

    pub(super) fn max_retries(&self) -> usize {
        self.get(MAX_RETRIES).and_then(|count| count.parse().ok()).unwrap_or(10)
    }
}

/// Whether `object_store` defines this key, for any cloud.
pub fn is_cloud_key(key: &str) -> bool {
    key.parse::<AmazonS3ConfigKey>().is_ok()
        || key.parse::<GoogleConfigKey>().is_ok()
        || key.parse::<AzureConfigKey>().is_ok()
}

fn is_known(key: &str) -> bool {
    is_cloud_key(key)
        || hdfs::is_option(key)
        || aws::PROFILE_OPTIONS.contains(&key)
        || key == MAX_RETRIES
        || key.contains("://")
}
