//! The parts of a URL. As in Hadoop, a path is literal: `%20` is three characters of a name.

use std::ffi::{OsStr, OsString};

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Service {
    S3,
    Google,
    Azure,
    Hdfs,
    Http,
}

pub struct Address<'a> {
    pub service: Service,
    pub scheme: &'a str,
    /// A bucket, a container or a host.
    pub authority: &'a str,
    /// The path, with no slash at either end.
    pub key: &'a str,
}

impl<'a> Address<'a> {
    /// Its errors leave out the URL, which may hold a secret.
    pub fn parse(url: &'a OsStr) -> Result<Self> {
        let parts = url.to_str().and_then(|url| url.split_once("://"));
        let (scheme, rest) = parts.ok_or(Error::invalid("a URL is needed"))?;
        let service = match scheme.to_ascii_lowercase().as_str() {
            "s3" | "s3a" => Service::S3,
            "gs" => Service::Google,
            "az" | "abfs" | "abfss" => Service::Azure,
            "hdfs" | "viewfs" => Service::Hdfs,
            "http" | "https" => Service::Http,
            _ => {
                let known = "hdfs, s3, s3a, gs, az, http, https and file";
                return Err(Error::invalid(format!("no store for {scheme}://; there are {known}")));
            }
        };
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        let has_user = match service {
            Service::S3 | Service::Google => authority.contains([':', '@']),
            Service::Azure => authority.contains(':'),
            Service::Hdfs => authority.contains('@'),
            Service::Http => false,
        };
        let is_signed = rest.split_once('?').is_some_and(|(_, query)| {
            service != Service::Http && (query.contains("sig=") || query.contains("Signature="))
        });
        if has_user || is_signed {
            let advice = "pass them in storage_options";
            return Err(Error::invalid(format!(
                "a {scheme}:// URL cannot hold credentials or an endpoint; {advice}"
            )));
        }
        if authority.is_empty() && service != Service::Hdfs {
            return Err(Error::invalid(format!("a {scheme}:// URL names no bucket or host")));
        }
        Ok(Self { service, scheme, authority, key: key.trim_matches('/') })
    }

    /// The URL of another key in the same bucket or cluster.
    pub fn child(&self, key: &str) -> OsString {
        let slash = if key.is_empty() { "" } else { "/" };
        format!("{}://{}{slash}{key}", self.scheme, self.authority).into()
    }
}
