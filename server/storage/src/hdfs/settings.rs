//! The clusters that the operator lets the server reach.

use std::time::Duration;

use deltawire_types::Result;
use hdfs_native::{Client, ClientBuilder};

use crate::cloud::misconfigured;
use crate::origin::{Bucket, Service};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Settings {
    clusters: Vec<Bucket>,
    config_folder: Option<String>,
    timeout: Option<Duration>,
}

impl Settings {
    /// Whether there is such a setting.
    pub fn set(&mut self, name: &str, value: &str) -> Result<bool> {
        let invalid = |expected| misconfigured(format!("The setting {name} must be {expected}."));
        match name {
            "hdfs_name_nodes" => {
                let names = value.split(',').map(str::trim).filter(|name| !name.is_empty());
                let clusters = names.map(|name| Bucket::parse(Service::Hdfs, "hdfs", name));
                self.clusters = clusters
                    .collect::<Option<_>>()
                    .ok_or_else(|| invalid("a list of HOST:PORT and names of name services"))?;
            }
            "hdfs_config_folder" => self.config_folder = Some(value.to_owned()),
            "hdfs_timeout_seconds" => {
                let seconds = value.parse::<u32>().ok().filter(|seconds| *seconds > 0);
                let seconds = seconds.ok_or_else(|| invalid("a whole number above 0"))?;
                self.timeout = Some(Duration::from_secs(seconds.into()));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// A URL names its host, so without the list any user could send the server anywhere.
    pub(super) fn client(&self, cluster: &Bucket) -> Result<Client> {
        let place = &cluster.spelling;
        let Some(listed) = self.clusters.iter().find(|listed| *listed == cluster) else {
            return Err(misconfigured(format!(
                "The server is not set up for {place}. The operator can add it to hdfs_name_nodes."
            )));
        };
        let mut builder = ClientBuilder::new().with_url(&listed.spelling);
        if let Some(folder) = &self.config_folder {
            builder = builder.with_config_dir(folder);
        }
        builder.build().map_err(|cause| {
            misconfigured(format!(
                "The server's settings for {place} cannot be used: {cause}. A name without a port \
                 must be a name service of hdfs-site.xml."
            ))
        })
    }
}
