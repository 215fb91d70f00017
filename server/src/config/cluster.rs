//! The flags of `deltawire scheduler` and `deltawire worker`, and those that `serve` shares.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{Args, Parser, value_parser};
use deltawire_cluster::{Credentials, Failure, Security};

use super::{LogFormat, file, memory};
use crate::server::Result;

#[derive(Clone, Args)]
pub struct ClusterKeys {
    /// A file with the secret that all processes of the cluster share
    #[arg(long, value_name = "FILE", help_heading = "Cluster")]
    cluster_secret: Option<PathBuf>,
    /// For mutual TLS in the cluster: a certificate chain for the name "deltawire", in PEM
    #[arg(long, value_name = "FILE", help_heading = "Cluster")]
    cluster_certificate: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", help_heading = "Cluster")]
    cluster_key: Option<PathBuf>,
    /// The authority that signs the cluster's certificates and no others, in PEM
    #[arg(long, value_name = "FILE", help_heading = "Cluster")]
    cluster_authority: Option<PathBuf>,
}

#[derive(Clone, Parser)]
#[command(args_override_self = true, about = None, long_about = None)]
pub struct SchedulerConfig {
    /// A TOML file with any of these flags as keys
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where to listen; port 0 picks a free port
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50050")]
    pub listen: String,
    /// The form of the log on standard error
    #[arg(long, value_enum, default_value_t = LogFormat::Text)]
    pub log_format: LogFormat,
    #[command(flatten)]
    pub keys: ClusterKeys,
}

#[derive(Clone, Parser)]
#[command(args_override_self = true, about = None, long_about = None)]
pub struct WorkerConfig {
    /// A TOML file with any of these flags as keys, and a [storage] table
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The scheduler to work for
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:50050")]
    pub scheduler: String,
    /// Where servers and other workers read its results; port 0 picks a free port
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:0")]
    pub listen: String,
    /// The host under which they reach that port [default: that of --listen, or for 0.0.0.0 the
    /// address that the scheduler sees]
    #[arg(long, value_name = "HOST")]
    pub advertise: Option<String>,
    /// The form of the log on standard error
    #[arg(long, value_enum, default_value_t = LogFormat::Text)]
    pub log_format: LogFormat,
    /// Tasks that run at once [default: the machine's cores]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    #[arg(value_parser = value_parser!(u32).range(1..=4096))]
    pub cores: Option<u32>,
    /// The memory for all running tasks, such as 4GB [default: 60% of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = memory::parse_size, help_heading = "Limits")]
    memory_limit: Option<usize>,
    /// Where tasks spill and keep shuffle files [default: the system's temporary folder]
    #[arg(long, value_name = "DIR", help_heading = "Limits")]
    spill_folder: Option<PathBuf>,
    #[command(flatten)]
    pub keys: ClusterKeys,
    #[arg(skip)]
    storage: BTreeMap<String, String>,
}

impl ClusterKeys {
    pub fn load(&self) -> Result<Security, Failure> {
        let [secret, certificate, key, authority] = self.files().map(Clone::clone);
        Security::load(&Credentials { secret, certificate, key, authority })
    }

    pub(super) fn files(&self) -> [&Option<PathBuf>; 4] {
        [
            &self.cluster_secret,
            &self.cluster_certificate,
            &self.cluster_key,
            &self.cluster_authority,
        ]
    }
}

impl SchedulerConfig {
    pub fn with_file(&self) -> Result<Self> {
        let Some(path) = &self.config else { return Ok(self.clone()) };
        match file::under_command_line(path)? {
            (config, sections) if sections.storage.is_empty() => Ok(config),
            _ => Err(format!("cannot use {}: a scheduler has no storage", path.display()).into()),
        }
    }
}

impl WorkerConfig {
    pub fn with_file(&self) -> Result<Self> {
        let Some(path) = &self.config else { return Ok(self.clone()) };
        file::under_command_line(path).map(|(config, it)| Self { storage: it.storage, ..config })
    }

    pub fn engine_options(&self) -> deltawire_engine::Options {
        deltawire_engine::Options {
            memory_bytes: self.memory_limit.or_else(memory::default_limit),
            spill_folder: self.spill_folder.clone(),
            storage: self.storage.clone(),
            ..Default::default()
        }
    }
}
