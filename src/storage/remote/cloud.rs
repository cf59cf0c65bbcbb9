//! Settings for one bucket, from the options and then the environment, and the clients they make.

pub mod odd_keys;

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::signer::Signer;
use object_store::{BackoffConfig, ClientOptions, ObjectStore, RetryConfig};

use super::address::{Address, Service};
use super::options::{Options, Settings, is_cloud_key};
use super::runtime::{Clients, FIRST_PAUSE, LONGEST_PAUSE, RETRY_TIME};
use super::{aws, failure};
use crate::error::{Error, Result};

pub trait CloudClient: ObjectStore + MultipartStore + PaginatedListStore + Signer {}
impl<T: ObjectStore + MultipartStore + PaginatedListStore + Signer> CloudClient for T {}

pub type Client = Arc<dyn CloudClient>;

/// What the three clouds' builders have alike, but under no trait of `object_store`'s.
pub trait Builder {
    fn with_connector(self, connector: impl HttpConnector) -> Self;
}

macro_rules! builders {
    ($($builder:ty),*) => {$(
        impl Builder for $builder {
            fn with_connector(self, connector: impl HttpConnector) -> Self {
                self.with_http_connector(connector)
            }
        }
    )*};
}
builders!(AmazonS3Builder, GoogleCloudStorageBuilder, MicrosoftAzureBuilder);

/// Parts of the names of settings that say who is asking. They never come from two sources.
const IDENTITY: &[&str] =
    &["access_key", "account_key", "token", "sas", "secret", "service_account", "application_cred"];

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Cloud {
    service: Service,
    /// The bucket's URL.
    pub root: String,
    /// Under `object_store`'s own name for each.
    pub settings: Settings,
    max_retries: usize,
}

/// A download may take any time while bytes arrive; an upload hears nothing until it is over.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Traffic {
    Download,
    Upload,
}

impl Traffic {
    pub fn client_options(self) -> ClientOptions {
        let silence = Duration::from_secs(if self == Self::Download { 30 } else { 600 });
        ClientOptions::new().with_timeout_disabled().with_read_timeout(silence)
    }
}

impl Cloud {
    pub fn new(options: &Options, address: &Address<'_>) -> Result<Self> {
        let service = address.service;
        let (given, environment) = match service {
            Service::S3 => sources::<AmazonS3ConfigKey>(options, "AWS_", address.scheme)?,
            Service::Google => sources::<GoogleConfigKey>(options, "GOOGLE_", address.scheme)?,
            _ => sources::<AzureConfigKey>(options, "AZURE_", address.scheme)?,
        };
        let mut settings = match service {
            Service::S3 => aws::settings(options, given, environment)?,
            _ => layered(given, environment),
        };
        let is_plain_endpoint = |(key, value): (&String, &String)| {
            ["aws_endpoint", "google_base_url", "azure_storage_endpoint"].contains(&key.as_str())
                && value.starts_with("http://")
        };
        if settings.iter().any(is_plain_endpoint) {
            settings.entry("allow_http".into()).or_insert("true".into());
        }
        if service == Service::Google {
            // Batches go to Google's JSON API, which other endpoints lack.
            settings.entry("google_disable_bulk_delete".into()).or_insert("true".into());
        }
        let root = format!("{}://{}", address.scheme.to_ascii_lowercase(), address.authority);
        Ok(Self { service, root, settings, max_retries: options.max_retries() })
    }

    pub fn client(&self, traffic: Traffic) -> Result<Client> {
        static CLIENTS: Clients<(Cloud, Traffic), Client> = Clients::new();
        CLIENTS.get(&(self.clone(), traffic), || self.connect(traffic.client_options()))
    }

    /// `None` unless this is S3 with credentials. The other clouds may need further requests and
    /// permissions to sign a URL.
    pub fn sender_of_signed_urls(&self) -> Result<Option<HttpClient>> {
        static SENDERS: Clients<Cloud, HttpClient> = Clients::new();
        if self.service != Service::S3 || self.settings.contains_key("aws_skip_signature") {
            return Ok(None);
        }
        let connect = || {
            let options = Traffic::Download.client_options();
            let options = self.apply_settings(options, ClientOptions::with_config);
            ReqwestConnector::default().connect(&options).map_err(|error| self.bad_settings(&error))
        };
        SENDERS.get(self, connect).map(Some)
    }

    fn connect(&self, options: ClientOptions) -> Result<Client> {
        let built = match self.service {
            Service::S3 => return aws::connect(self, options),
            Service::Google => {
                let builder = GoogleCloudStorageBuilder::new().with_client_options(options);
                let builder = self.configure(builder, GoogleCloudStorageBuilder::with_config);
                let builder = builder.with_url(&self.root).with_retry(self.retry());
                builder.build().map(|client| Arc::new(client) as Client)
            }
            _ => {
                let builder = MicrosoftAzureBuilder::new().with_client_options(options);
                let mut builder = self.configure(builder, MicrosoftAzureBuilder::with_config);
                if let Ok(endpoint) = std::env::var("IDENTITY_ENDPOINT")
                    && builder.get_config_value(&AzureConfigKey::MsiEndpoint).is_none()
                {
                    builder = builder.with_msi_endpoint(endpoint);
                }
                let builder = builder.with_url(&self.root).with_retry(self.retry());
                builder.build().map(|client| Arc::new(client) as Client)
            }
        };
        built.map_err(|error| self.bad_settings(&error))
    }

    pub fn configure<B: Builder, K: FromStr>(
        &self,
        builder: B,
        set: impl Fn(B, K, String) -> B,
    ) -> B {
        self.apply_settings(builder.with_connector(odd_keys::StandIns), set)
    }

    fn apply_settings<B, K: FromStr>(&self, builder: B, set: impl Fn(B, K, String) -> B) -> B {
        let known =
            self.settings.iter().filter_map(|(key, value)| Some((key.parse().ok()?, value)));
        known.fold(builder, |builder, (key, value)| set(builder, key, value.clone()))
    }

    pub fn retry(&self) -> RetryConfig {
        let backoff =
            BackoffConfig { init_backoff: FIRST_PAUSE, max_backoff: LONGEST_PAUSE, base: 3.0 };
        RetryConfig { backoff, max_retries: self.max_retries, retry_timeout: RETRY_TIME }
    }

    pub fn bad_settings(&self, error: &object_store::Error) -> Error {
        Error::invalid(format!("bad storage options: {}", self.failure(error).cause()))
    }

    pub fn failure(&self, error: &object_store::Error) -> Error {
        failure::from_cloud(error, &self.settings)
    }

    /// Gives a request's failure as one of ours.
    pub fn check<T>(&self, outcome: object_store::Result<T>) -> Result<T> {
        outcome.map_err(|error| self.failure(&error))
    }
}

/// The options and the environment's variables that one cloud knows.
fn sources<K: FromStr + AsRef<str>>(
    options: &Options,
    prefix: &str,
    scheme: &str,
) -> Result<(Settings, Settings)> {
    let own_name = |key: &str| Some(key.parse::<K>().ok()?.as_ref().to_owned());
    let mut given = Settings::new();
    for (key, value) in options.those(is_cloud_key) {
        let names_a_cloud = ["aws_", "google_", "azure_"].iter().any(|name| key.starts_with(name));
        if let Some(name) = own_name(&key) {
            given.insert(name, value);
        } else if !names_a_cloud {
            // Ignoring an endpoint, say, would send requests to the public cloud.
            return Err(Error::invalid(format!("{scheme}:// has no storage option {key:?}")));
        }
    }
    let environment = std::env::vars_os().filter_map(|(key, value)| {
        let key = key.to_str().filter(|key| key.starts_with(prefix) && !value.is_empty())?;
        Some((own_name(&key.to_ascii_lowercase())?, value.into_string().ok()?))
    });
    Ok((given, environment.collect()))
}

fn is_identity(key: &str) -> bool {
    IDENTITY.iter().any(|part| key.contains(part))
}

pub fn has_identity(settings: &Settings) -> bool {
    settings.keys().any(|key| is_identity(key))
}

pub fn without_identity(mut settings: Settings) -> Settings {
    settings.retain(|key, _| !is_identity(key));
    settings
}

/// `first`, and from `fallback` what it lacks.
pub fn layered(first: Settings, fallback: Settings) -> Settings {
    let mut settings = if has_identity(&first) { without_identity(fallback) } else { fallback };
    settings.extend(first);
    settings
}
