//! Finds S3 credentials in the order that boto3 does. `object_store` reads no profiles itself.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use object_store::aws::{AmazonS3Builder, AwsCredential, resolve_bucket_region};
use object_store::{ClientOptions, CredentialProvider, RetryConfig};
use serde::Deserialize;

use super::cloud::{Client, Cloud, has_identity, layered, without_identity};
use super::options::{Options, Settings};
use super::runtime::wait;
use crate::error::{Error, ErrorKind, InFile, Result};

pub const PROFILE_OPTIONS: [&str; 2] = ["profile", "aws_profile"];
/// Our own setting: a command that prints credentials, as a JSON list of its words.
const COMMAND: &str = "secret_command";
/// Credentials are renewed this long before they expire.
const RENEWAL: TimeDelta = TimeDelta::minutes(5);

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn settings(options: &Options, given: Settings, mut environment: Settings) -> Result<Settings> {
    let chosen = PROFILE_OPTIONS.iter().find_map(|key| options.get(key));
    if chosen.is_some() {
        environment = without_identity(environment);
    }
    if let Some(endpoint) = variable("AWS_EC2_METADATA_SERVICE_ENDPOINT") {
        let endpoint = endpoint.trim_end_matches('/').to_owned();
        environment.entry("aws_metadata_endpoint".into()).or_insert(endpoint);
    }
    let named = chosen.or_else(|| variable("AWS_PROFILE"));
    let profile = match (read_profile(named.as_deref().unwrap_or("default"))?, named) {
        (None, Some(name)) => return Err(Error::invalid(format!("no AWS profile {name:?}"))),
        (profile, _) => profile.unwrap_or_default(),
    };
    Ok(layered(layered(one_name_each(given), one_name_each(environment)), profile))
}

/// Two settings have a second name, which must not outrank a better source.
fn one_name_each(mut settings: Settings) -> Settings {
    if let Some(endpoint) = settings.remove("aws_endpoint_url_s3") {
        settings.insert("aws_endpoint".into(), endpoint);
    }
    if let Some(region) = settings.remove("aws_default_region") {
        settings.entry("aws_region".into()).or_insert(region);
    }
    settings
}

fn read_profile(name: &str) -> Result<Option<Settings>> {
    let in_config = [format!("profile {name}"), "default".into()];
    let in_config = &in_config[..if name == "default" { 2 } else { 1 }];
    let mut profile = read_section("AWS_CONFIG_FILE", "config", in_config)?;
    if let Some(keys) = read_section("AWS_SHARED_CREDENTIALS_FILE", "credentials", &[name.into()])?
    {
        profile.get_or_insert_default().extend(keys);
    }
    Ok(profile.map(|profile| profile_settings(name, &profile)))
}

fn read_section(moved_by: &str, file: &str, titles: &[String]) -> Result<Option<Settings>> {
    use std::io::ErrorKind::{NotADirectory, NotFound};
    let usual = || Some(std::env::home_dir()?.join(".aws").join(file));
    let Some(path) = variable(moved_by).map(PathBuf::from).or_else(usual) else { return Ok(None) };
    let text = match std::fs::read_to_string(&path) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(None),
        text => text.in_file(&path)?,
    };
    let (mut section, mut inside) = (None::<Settings>, false);
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])) {
        if let Some((title, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            inside = titles.iter().any(|wanted| wanted == title.trim());
            section = section.or(inside.then(Settings::new));
        } else if inside && let Some((key, value)) = line.split_once('=') {
            section.get_or_insert_default().insert(key.trim().to_lowercase(), value.trim().into());
        }
    }
    Ok(section)
}

fn profile_settings(name: &str, profile: &Settings) -> Settings {
    let copy = |keys: &[&str]| -> Settings {
        let own_name = |key: &str| format!("aws_{}", key.trim_start_matches("aws_"));
        keys.iter().filter_map(|key| Some((own_name(key), profile.get(*key)?.clone()))).collect()
    };
    let command = |words: &[&str]| [(COMMAND.into(), serde_json::json!(words).to_string())].into();
    let has = |key: &str| profile.contains_key(key);
    let mut settings = if has("web_identity_token_file") {
        copy(&["web_identity_token_file", "role_arn", "role_session_name"])
    } else if has("role_arn") || has("sso_session") || has("sso_start_url") {
        command(&["aws", "configure", "export-credentials", "--profile", name])
    } else if let Some(line) =
        profile.get("credential_process").filter(|_| !has("aws_access_key_id"))
    {
        command(&if cfg!(windows) { ["cmd", "/C", line] } else { ["sh", "-c", line] })
    } else {
        copy(&["aws_access_key_id", "aws_secret_access_key", "aws_session_token"])
    };
    settings.extend(copy(&["region"]));
    settings.extend(profile.get("endpoint_url").map(|url| ("aws_endpoint".into(), url.clone())));
    settings
}

pub fn connect(cloud: &Cloud, options: ClientOptions) -> Result<Client> {
    let settings = &cloud.settings;
    let builder = AmazonS3Builder::new().with_client_options(options.clone());
    let mut builder = cloud.configure(builder, AmazonS3Builder::with_config).with_url(&cloud.root);
    let is_unsigned = settings.get("aws_skip_signature").is_some_and(|value| {
        ["1", "true", "on", "yes", "y"].contains(&value.to_ascii_lowercase().as_str())
    });
    let in_container = settings.contains_key("aws_container_credentials_relative_uri");
    if let Some(words) = settings.get(COMMAND) {
        let words = serde_json::from_str(words).map_err(Error::invalid)?;
        builder = builder.with_credentials(Arc::new(FromCommand { words, last: None.into() }));
    } else if !has_identity(settings) && !in_container && !is_unsigned {
        builder = with_instance_role(cloud, builder)?;
    }
    if !settings.contains_key("aws_region") && !settings.contains_key("aws_endpoint") {
        let bucket = cloud.root.rsplit('/').next().unwrap_or_default();
        // Without an answer the default region is tried, and its reply says what is wrong.
        if let Ok(region) = wait(async { Ok(resolve_bucket_region(bucket, &options).await) })? {
            builder = builder.with_region(region);
        }
    }
    let client = builder.with_retry(cloud.retry()).build();
    Ok(Arc::new(client.map_err(|error| cloud.bad_settings(&error))?))
}

/// The last resort. It is tried at once, and briefly, since most machines are not on EC2.
fn with_instance_role(cloud: &Cloud, builder: AmazonS3Builder) -> Result<AmazonS3Builder> {
    let cause = "no AWS credentials in storage_options, the environment, a profile or the \
        instance; for a public bucket pass storage_options={'skip_signature': True}";
    let none = Error::new(ErrorKind::PermissionDenied, cause);
    if variable("AWS_EC2_METADATA_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true")) {
        return Err(none);
    }
    let brief = builder.clone().with_retry(RetryConfig { max_retries: 2, ..cloud.retry() });
    let role = brief.build().map_err(|error| cloud.bad_settings(&error))?.credentials().clone();
    wait(async { role.get_credential().await.map_err(|_| none) })?;
    Ok(builder.with_credentials(role))
}

/// Credentials that a program prints, in the format of `credential_process`.
#[derive(Debug)]
struct FromCommand {
    words: Vec<String>,
    last: tokio::sync::Mutex<Option<(Arc<AwsCredential>, DateTime<Utc>)>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Printed {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<DateTime<Utc>>,
}

#[async_trait::async_trait]
impl CredentialProvider for FromCommand {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut last = self.last.lock().await;
        if let Some((credential, _)) = last.as_ref().filter(|(_, renew)| Utc::now() < *renew) {
            return Ok(credential.clone());
        }
        let words = self.words.clone();
        let printed = tokio::task::spawn_blocking(move || run(&words)).await?.map_err(|cause| {
            let path = "the AWS profile".into();
            object_store::Error::Unauthenticated { path, source: cause.into() }
        })?;
        let now = Utc::now();
        let renew = printed.expiration.map(|end| end - RENEWAL.min((end - now) / 2));
        let credential = Arc::new(AwsCredential {
            key_id: printed.access_key_id,
            secret_key: printed.secret_access_key,
            token: printed.session_token,
        });
        *last = Some((credential.clone(), renew.unwrap_or(DateTime::<Utc>::MAX_UTC)));
        Ok(credential)
    }
}

/// The program's output stays out of the error, since it may hold the secret.
fn run(words: &[String]) -> Result<Printed, String> {
    let name = match words[0].as_str() {
        "aws" => "`aws configure export-credentials`, which roles and single sign-on need,",
        _ => "its credential_process",
    };
    let output = Command::new(&words[0]).args(&words[1..]).stderr(Stdio::inherit()).output();
    let output = output.map_err(|error| format!("{name} cannot run: {error}"))?;
    let printed = serde_json::from_slice(&output.stdout).ok().filter(|_| output.status.success());
    printed.ok_or(format!("{name} gave no credentials ({})", output.status))
}
