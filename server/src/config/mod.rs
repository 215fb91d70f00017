//! What the operator decides: the flags of `deltawire serve`, which a file may also give.

mod cluster;
mod file;
mod memory;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum, value_parser};

pub use self::cluster::{ClusterKeys, SchedulerConfig, WorkerConfig};
use crate::scheduler::Limits;
use crate::server::{Result, cores};

pub const DEFAULT_WAREHOUSE: &str = "./warehouse";

#[derive(Clone, Parser)]
#[command(args_override_self = true, about = None, long_about = None)]
pub struct Config {
    /// A TOML file with any of these flags as keys, and [storage] and [catalogs.NAME] tables
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where to listen; port 0 picks a free port
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:15002")]
    pub listen: String,
    /// The folder or URL of the catalog and of managed tables
    #[arg(long, value_name = "DIR", default_value = DEFAULT_WAREHOUSE)]
    pub warehouse: String,
    /// Where the console and /metrics listen, or "off" [default: port 4040 of the same host]
    #[arg(long, value_name = "HOST:PORT")]
    pub console: Option<String>,
    #[arg(long, value_enum, default_value_t = LogFormat::Text)]
    /// The form of the log on standard error
    pub log_format: LogFormat,
    /// Append a line of JSON for each statement to this file
    #[arg(long, value_name = "FILE")]
    pub audit_log: Option<PathBuf>,

    /// The server's certificate chain, in PEM
    #[arg(long, value_name = "FILE", help_heading = "Identity")]
    pub tls_certificate: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", help_heading = "Identity")]
    pub tls_key: Option<PathBuf>,
    /// Accept the tokens that `deltawire token` keeps in this file
    #[arg(long, value_name = "FILE", help_heading = "Identity")]
    pub tokens: Option<PathBuf>,
    /// Accept JWTs signed by these keys: a JWK set, or public keys in PEM
    #[arg(long, value_name = "FILE", help_heading = "Identity")]
    pub jwt_keys: Option<PathBuf>,
    /// The issuer that a JWT must have
    #[arg(long, value_name = "ISS", help_heading = "Identity")]
    pub jwt_issuer: Option<String>,
    /// The audience that a JWT must have
    #[arg(long, value_name = "AUD", help_heading = "Identity")]
    pub jwt_audience: Option<String>,
    /// The claim that names the user
    #[arg(long, value_name = "CLAIM", default_value = "sub", help_heading = "Identity")]
    pub jwt_user_claim: String,
    /// The claim that lists the user's groups
    #[arg(long, value_name = "CLAIM", default_value = "groups", help_heading = "Identity")]
    pub jwt_groups_claim: String,
    /// Members of this group are administrators
    #[arg(long, value_name = "GROUP", help_heading = "Identity")]
    pub administrator_group: Option<String>,
    /// Listen beyond loopback without authentication: whoever connects may do anything
    #[arg(long, help_heading = "Identity")]
    pub allow_unauthenticated: bool,

    /// The memory for all running statements, such as 4GB [default: 60% of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = memory::parse_size, help_heading = "Limits")]
    pub memory_limit: Option<usize>,
    /// Where statements spill [default: the system's temporary folder]
    #[arg(long, value_name = "DIR", help_heading = "Limits")]
    pub spill_folder: Option<PathBuf>,
    /// The memory for cached rows and checkpoints, of all sessions together
    #[arg(long, value_name = "MIB", default_value_t = 1024, help_heading = "Limits")]
    pub cache_memory: u32,
    /// Open sessions of one user
    #[arg(long, value_name = "N", default_value_t = 1000, help_heading = "Limits")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub max_sessions_per_user: u32,
    /// Statements that run at once [default: 4 for each core, and at least 32]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub max_running: Option<u32>,
    /// Statements of one user that run at once [default: half of --max-running]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub max_running_per_user: Option<u32>,
    /// Unfinished statements of one user, running or waiting
    #[arg(long, value_name = "N", default_value_t = 500, help_heading = "Limits")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub max_statements_per_user: u32,
    /// Cancel a statement this long after it arrived; 0 is never
    #[arg(long, value_name = "SECONDS", default_value_t = 86_400, help_heading = "Limits")]
    pub statement_timeout: u64,
    /// End a session after this long without a request
    #[arg(long, value_name = "SECONDS", default_value_t = 3600, help_heading = "Limits")]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    pub session_timeout: u64,
    /// Cancel a statement and free its result after this long without a connected client
    #[arg(long, value_name = "SECONDS", default_value_t = 300, help_heading = "Limits")]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    pub result_timeout: u64,
    /// How long running statements and checkpoints may take to finish after a signal
    #[arg(long, value_name = "SECONDS", default_value_t = 30, help_heading = "Limits")]
    pub shutdown_grace: u64,

    /// The interpreter for Python functions [default: the python3 beside this program, or on the PATH]
    #[arg(long, value_name = "PATH", help_heading = "Python")]
    pub python: Option<PathBuf>,
    /// Python processes that run at once [default: 4 for each core, and at least 32]
    #[arg(long, value_name = "N", help_heading = "Python")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub python_workers: Option<u32>,
    /// Fail a Python function that gives no answer for this long; 0 is never
    #[arg(long, value_name = "SECONDS", default_value_t = 3600, help_heading = "Python")]
    pub python_timeout: u32,
    /// End a Python process after this long without work
    #[arg(long, value_name = "SECONDS", default_value_t = 300, help_heading = "Python")]
    pub python_idle_timeout: u32,

    /// Run large work on the cluster of this scheduler, such as http://127.0.0.1:50050
    #[arg(long, value_name = "URL", help_heading = "Cluster")]
    pub cluster: Option<String>,
    /// Work that reads less stays in this process; 0 ships all that can be shipped
    #[arg(long, value_name = "SIZE", default_value = "1GiB", help_heading = "Cluster")]
    #[arg(value_parser = memory::parse_bytes)]
    pub cluster_min_bytes: u64,
    #[command(flatten)]
    pub cluster_keys: ClusterKeys,

    /// Secrets, so they have no flags.
    #[arg(skip)]
    storage: BTreeMap<String, String>,
    #[arg(skip)]
    catalogs: BTreeMap<String, BTreeMap<String, String>>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl Config {
    /// Puts the file's values under those of the command line, which made `self`.
    pub fn with_file(&self) -> Result<Self> {
        let Some(path) = &self.config else { return Ok(self.clone()) };
        let (config, file::Sections { storage, catalogs }) = file::under_command_line(path)?;
        Ok(Self { storage, catalogs, ..config })
    }

    /// For a server whose one session lasts as long as the process, however long the prompt waits.
    pub fn embedded(warehouse: &str) -> Self {
        Self {
            warehouse: warehouse.to_owned(),
            session_timeout: u64::MAX,
            statement_timeout: 0,
            ..Self::parse_from(["serve"])
        }
    }

    pub fn authenticates(&self) -> bool {
        self.tokens.is_some() || self.jwt_keys.is_some()
    }

    pub fn engine_options(&self) -> deltawire_engine::Options {
        let Self { config, tokens, jwt_keys, tls_certificate, tls_key, audit_log, .. } = self;
        let private = [config, tokens, jwt_keys, tls_certificate, tls_key, audit_log];
        let private = private.into_iter().chain(self.cluster_keys.files());
        deltawire_engine::Options {
            warehouse: self.warehouse.clone(),
            cache_bytes: (self.cache_memory as usize).saturating_mul(1 << 20),
            memory_bytes: self.memory_limit.or_else(memory::default_limit),
            spill_folder: self.spill_folder.clone(),
            storage: self.storage.clone(),
            catalogs: self.catalogs.clone(),
            checks_privileges: self.authenticates(),
            private_files: private.flatten().cloned().collect(),
            python: deltawire_engine::python::Options {
                interpreter: self.python.clone(),
                workers: self.python_workers.map_or((4 * cores()).max(32), |count| count as usize),
                timeout: Some(Duration::from_secs(self.python_timeout.into()))
                    .filter(|it| !it.is_zero()),
                idle_timeout: Duration::from_secs(self.python_idle_timeout.into()),
            },
        }
    }

    pub fn limits(&self) -> Limits {
        let running = self.max_running.map_or((4 * cores()).max(32), |count| count as usize);
        let per_user = self.max_running_per_user.map(|count| count as usize);
        Limits {
            running,
            running_per_user: per_user.unwrap_or(running.div_ceil(2)),
            statements_per_user: self.max_statements_per_user as usize,
            timeout: Some(Duration::from_secs(self.statement_timeout)).filter(|it| !it.is_zero()),
        }
    }
}
