//! Which object store a location is in.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

const AZURE_DOMAINS: [&str; 2] = [".dfs.core.windows.net", ".blob.core.windows.net"];
const LONGEST_NAME: usize = 255;
const USUAL_HDFS_PORT: u16 = 8020;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Service {
    S3,
    Azure,
    Google,
    Hdfs,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Origin {
    Disk,
    Cloud(Arc<Bucket>),
}

/// A bucket, a container of Azure's or an HDFS cluster. All spellings of one are equal, so that no
/// cache or grant takes them for two.
#[derive(Debug)]
pub(crate) struct Bucket {
    pub service: Service,
    pub name: String,
    /// The Azure account that the URL names. A server has one, so this only has to match.
    pub account: Option<String>,
    pub canonical: String,
    /// As it was written. Spark needs `s3a://` in a log that it is to read.
    pub spelling: String,
}

impl Service {
    pub fn of_scheme(scheme: &str) -> Option<Self> {
        match scheme {
            "s3" | "s3a" => Some(Self::S3),
            "az" | "abfs" | "abfss" => Some(Self::Azure),
            "gs" => Some(Self::Google),
            "hdfs" => Some(Self::Hdfs),
            _ => None,
        }
    }

    fn scheme(self) -> &'static str {
        match self {
            Self::S3 => "s3",
            Self::Azure => "az",
            Self::Google => "gs",
            Self::Hdfs => "hdfs",
        }
    }
}

impl Bucket {
    /// Reads what stands between `scheme://` and the path. `None` unless it is only a name: a host,
    /// a port or credentials are the operator's to give. A cluster's name is its host and port.
    pub fn parse(service: Service, scheme: &str, authority: &str) -> Option<Self> {
        let cluster;
        let (name, account) = match authority.split_once('@') {
            None if service == Service::Hdfs => {
                cluster = cluster_name(authority)?;
                (cluster.as_str(), None)
            }
            Some((container, host)) if service == Service::Azure => {
                let host = host.to_ascii_lowercase();
                let account = AZURE_DOMAINS.iter().find_map(|domain| host.strip_suffix(domain))?;
                (container, Some(account.to_owned()))
            }
            _ => (authority, None),
        };
        let host = if service == Service::Hdfs { name.split(':').next()? } else { name };
        (is_name(host) && account.as_deref().is_none_or(is_name)).then(|| Self {
            service,
            name: name.to_owned(),
            account,
            canonical: format!("{}://{name}", service.scheme()),
            spelling: format!("{scheme}://{authority}"),
        })
    }
}

fn cluster_name(authority: &str) -> Option<String> {
    let lower = authority.to_ascii_lowercase();
    let Some((host, port)) = lower.split_once(':') else { return Some(lower) };
    let port: u16 = port.parse().ok()?;
    Some(if port == USUAL_HDFS_PORT { host.to_owned() } else { format!("{host}:{port}") })
}

/// Capitals are left out because a host name ignores them, which would give one bucket two names.
fn is_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= LONGEST_NAME
        && text.starts_with(is_plain)
        && text.chars().all(|c| is_plain(c) || "-_.".contains(c))
}

impl PartialEq for Bucket {
    fn eq(&self, other: &Self) -> bool {
        self.canonical == other.canonical
    }
}

impl Eq for Bucket {}

impl PartialOrd for Bucket {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Bucket {
    fn cmp(&self, other: &Self) -> Ordering {
        self.canonical.cmp(&other.canonical)
    }
}

impl Hash for Bucket {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.canonical.hash(state);
    }
}
