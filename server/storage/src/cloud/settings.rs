//! The operator's endpoints and credentials, from the environment and the configuration file.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::str::FromStr;

use deltawire_types::{Error, ErrorKind, Result};
use object_store::ClientConfigKey;
use object_store::RetryConfig;
use object_store::aws::AmazonS3ConfigKey as S3;
use object_store::azure::AzureConfigKey as Azure;
use object_store::gcp::GoogleConfigKey as Google;

pub(super) const INSTANCE_CREDENTIALS: &str = "use_instance_credentials";
const MAX_RETRIES: &str = "max_retries";
const GCLOUD_LOGIN: &str = ".config/gcloud/application_default_credentials.json";

/// It has no `Debug` form, as it holds secrets.
#[derive(Default)]
pub(crate) struct Settings {
    pub(super) s3: Section<S3>,
    pub(super) azure: Section<Azure>,
    pub(super) google: Section<Google>,
    pub(super) hdfs: crate::hdfs::Settings,
}

/// The settings of one service.
pub(super) struct Section<K> {
    pub values: HashMap<K, String>,
    asks_instance: bool,
    pub retry: RetryConfig,
}

pub(super) trait Key: Copy + Eq + Hash + FromStr + AsRef<str> + 'static {
    const PREFIX: &'static str;
    /// The key that would name one bucket for all locations.
    const BUCKET: Self;
    const ENDPOINT: Self;
    const ALLOW_HTTP: Self;

    /// Whether a client can do without the machine's metadata address.
    fn has_credentials(section: &Section<Self>) -> bool;

    /// The one key for several that do the same job, so that a later one overrides an earlier.
    fn merged(self) -> Self {
        self
    }
}

impl Key for S3 {
    const PREFIX: &'static str = "aws_";
    const BUCKET: Self = Self::Bucket;
    const ENDPOINT: Self = Self::Endpoint;
    const ALLOW_HTTP: Self = Self::Client(ClientConfigKey::AllowHttp);

    fn has_credentials(section: &Section<Self>) -> bool {
        let ways: [&[Self]; 4] = [
            &[Self::AccessKeyId, Self::SecretAccessKey],
            &[Self::WebIdentityTokenFile, Self::RoleArn],
            &[Self::ContainerCredentialsRelativeUri],
            &[Self::ContainerCredentialsFullUri, Self::ContainerAuthorizationTokenFile],
        ];
        ways.iter().any(|keys| section.has_all(keys)) || section.is_on(Self::SkipSignature)
    }

    fn merged(self) -> Self {
        match self {
            Self::S3Endpoint => Self::Endpoint,
            Self::DefaultRegion => Self::Region,
            other => other,
        }
    }
}

impl Key for Azure {
    const PREFIX: &'static str = "azure_";
    const BUCKET: Self = Self::ContainerName;
    const ENDPOINT: Self = Self::Endpoint;
    const ALLOW_HTTP: Self = Self::Client(ClientConfigKey::AllowHttp);

    fn has_credentials(section: &Section<Self>) -> bool {
        let ways: [&[Self]; 5] = [
            &[Self::AccessKey],
            &[Self::SasKey],
            &[Self::Token],
            &[Self::ClientId, Self::AuthorityId, Self::ClientSecret],
            &[Self::ClientId, Self::AuthorityId, Self::FederatedTokenFile],
        ];
        let switches = [Self::UseAzureCli, Self::UseEmulator, Self::SkipSignature];
        ways.iter().any(|keys| section.has_all(keys))
            || switches.iter().any(|key| section.is_on(*key))
    }
}

impl Key for Google {
    const PREFIX: &'static str = "google_";
    const BUCKET: Self = Self::Bucket;
    const ENDPOINT: Self = Self::BaseUrl;
    const ALLOW_HTTP: Self = Self::Client(ClientConfigKey::AllowHttp);

    fn has_credentials(section: &Section<Self>) -> bool {
        let ways = [Self::ServiceAccount, Self::ServiceAccountKey, Self::ApplicationCredentials];
        let has_login = |home| std::path::Path::new(&home).join(GCLOUD_LOGIN).exists();
        ways.iter().any(|key| section.get(*key).is_some())
            || section.is_on(Self::SkipSignature)
            || std::env::var_os("HOME").is_some_and(has_login)
    }
}

impl Settings {
    /// `given` overrides the environment, in which names that we don't know are other programs'.
    pub fn read(given: &BTreeMap<String, String>) -> Result<Self> {
        let mut settings = Self::default();
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.to_str()?.to_ascii_lowercase(), value.into_string().ok()?))
        };
        // In order of name, which puts the more specific of two merged keys last.
        let environment: BTreeMap<_, _> = std::env::vars_os().filter_map(text).collect();
        for (name, value) in &environment {
            settings.set(name, value)?;
        }
        settings.amend(given)?;
        Ok(settings)
    }

    pub(super) fn amend(&mut self, given: &BTreeMap<String, String>) -> Result<()> {
        if given.keys().any(|name| name.eq_ignore_ascii_case(S3::AccessKeyId.as_ref())) {
            // A session token belongs to the key that it came with.
            self.s3.values.remove(&S3::Token);
        }
        for (name, value) in given {
            if !self.set(&name.to_ascii_lowercase(), value)? {
                return Err(misconfigured(format!(
                    "'{name}' is not a storage setting. Each starts with aws_, azure_, google_ \
                     or hdfs_, and none names a bucket."
                )));
            }
        }
        Ok(())
    }

    /// Refuses a session's setting or a statement's option by which Spark or `deltalake` would take
    /// an endpoint or credentials. Ignoring it would use another place than the user meant, unless
    /// the server reaches no cloud at all.
    pub fn refuse_override(&self, name: &str) -> Result<()> {
        if is_the_operators(name)
            && (self.s3.is_usable() || self.azure.is_usable() || self.google.is_usable())
        {
            let error = Error::unsupported(format_args!("setting '{name}' from a session"));
            return Err(
                error.adding("Only the operator sets endpoints and credentials of storage.")
            );
        }
        Ok(())
    }

    /// Whether there is such a setting.
    fn set(&mut self, name: &str, value: &str) -> Result<bool> {
        let value = value.trim();
        Ok(self.s3.set(name, value)?
            || self.azure.set(name, value)?
            || self.google.set(name, value)?
            || self.hdfs.set(name, value)?)
    }
}

impl<K> Default for Section<K> {
    fn default() -> Self {
        Self { values: HashMap::new(), asks_instance: false, retry: RetryConfig::default() }
    }
}

impl<K: Key> Section<K> {
    pub fn get(&self, key: K) -> Option<&str> {
        self.values.get(&key).map(String::as_str)
    }

    pub fn is_usable(&self) -> bool {
        self.asks_instance || K::has_credentials(self)
    }

    fn has_all(&self, keys: &[K]) -> bool {
        keys.iter().all(|key| self.values.contains_key(key))
    }

    pub fn is_on(&self, key: K) -> bool {
        self.get(key).and_then(parse_flag) == Some(true)
    }

    /// The values that no message may show.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let is_secret = |name: &str| {
            ["_key", "_key_id", "_key_base64", "_secret", "_token", "proxy_url"]
                .iter()
                .any(|ending| name.ends_with(ending))
        };
        self.values.iter().filter(move |(key, _)| is_secret(key.as_ref())).map(|(_, it)| &**it)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<bool> {
        let invalid = |expected| misconfigured(format!("The setting {name} must be {expected}."));
        match name.strip_prefix(K::PREFIX) {
            None => return Ok(false),
            Some(INSTANCE_CREDENTIALS) => {
                self.asks_instance = parse_flag(value).ok_or_else(|| invalid("true or false"))?;
            }
            Some(MAX_RETRIES) => {
                self.retry.max_retries = value.parse().map_err(|_| invalid("a whole number"))?;
            }
            Some(_) => match name.parse::<K>().ok().filter(|key| *key != K::BUCKET) {
                None => return Ok(false),
                Some(_) if value.is_empty() => {}
                Some(key) => drop(self.values.insert(key.merged(), value.to_owned())),
            },
        }
        Ok(true)
    }
}

fn is_the_operators(name: &str) -> bool {
    const HADOOP: [&str; 5] = ["fs.s3", "fs.azure.", "fs.adl.", "fs.gs.", "google.cloud."];
    const TOPICS: [&str; 10] =
        ["auth", "credential", "endpoint", "key", "proxy", "role", "sas", "secret", "token", "url"];
    const BARE: [&str; 5] =
        ["access_key_id", "account_key", "endpoint", "endpoint_url", "secret_access_key"];
    let lower = name.to_ascii_lowercase();
    let key = lower.strip_prefix("spark.hadoop.").unwrap_or(&lower);
    let is_hadoops = HADOOP.iter().any(|prefix| key.starts_with(prefix))
        && TOPICS.iter().any(|topic| key.contains(topic));
    is_hadoops || BARE.contains(&key) || Settings::default().set(key, "0").unwrap_or(true)
}

pub(crate) fn misconfigured(message: String) -> Error {
    Error::new(ErrorKind::IllegalState, "STORAGE_NOT_CONFIGURED", "F0000", message)
}

/// As `object_store` reads them.
fn parse_flag(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "true" | "on" | "yes" | "y" => Some(true),
        "0" | "false" | "off" | "no" | "n" => Some(false),
        _ => None,
    }
}
