//! The command line.

mod cluster;
mod demo;
mod embedded;
mod failure;
mod output;
mod runner;
mod serve;
mod shell;
mod signals;
mod target;
mod token;

use std::io::IsTerminal;
use std::process::ExitCode;

use tracing_subscriber::EnvFilter;

use self::failure::{Cause, Failure};
use crate::config::{Config, DEFAULT_WAREHOUSE, LogFormat, SchedulerConfig, WorkerConfig};
use crate::server::Runtimes;

#[derive(clap::Parser)]
#[command(name = "deltawire", version, about)]
pub enum Command {
    /// Serve Spark Connect and Delta Connect until interrupted
    Serve(Config),
    /// Run SQL at a prompt, or from a script
    Sql(shell::Options),
    /// Build a Delta table of shop events, then query it, change it and go back in time
    Demo(demo::Options),
    /// Make, list and revoke the tokens that users connect with
    Token(token::Options),
    /// Hand the work of servers to the workers of a cluster
    Scheduler(SchedulerConfig),
    /// Run a scheduler's tasks
    Worker(WorkerConfig),
}

impl Command {
    pub fn run(self) -> ExitCode {
        self.try_run().map_or_else(|failure| failure.report(), |()| ExitCode::SUCCESS)
    }

    fn try_run(self) -> Result<(), Failure> {
        let misused = |cause| Failure::new(Cause::Usage, cause);
        match &self {
            Self::Serve(flags) => {
                let config = flags.with_file().map_err(misused)?;
                with_runtimes("warn,deltawire=info", config.log_format, |runtimes| {
                    let serving = serve::run(&config, runtimes.queries.handle());
                    runtimes.network.block_on(serving).map_err(Failure::other)
                })
            }
            Self::Sql(options) => {
                with_runtimes("warn", LogFormat::Text, |it| shell::run(options, it))
            }
            Self::Demo(options) => {
                with_runtimes("warn", LogFormat::Text, |it| demo::run(options, it))
            }
            Self::Token(options) => token::run(options).map_err(Failure::other),
            Self::Scheduler(flags) => {
                let config = flags.with_file().map_err(misused)?;
                with_runtimes(cluster::LOG_FILTER, config.log_format, |runtimes| {
                    let serving = cluster::schedule(&config, runtimes.queries.handle());
                    runtimes.network.block_on(serving).map_err(Failure::other)
                })
            }
            Self::Worker(flags) => {
                let config = flags.with_file().map_err(misused)?;
                with_runtimes(cluster::LOG_FILTER, config.log_format, |runtimes| {
                    let serving = cluster::work(&config, runtimes.queries.handle());
                    runtimes.network.block_on(serving).map_err(Failure::other)
                })
            }
        }
    }
}

fn with_runtimes(
    log_filter: &str,
    log_format: LogFormat,
    work: impl FnOnce(&Runtimes) -> Result<(), Failure>,
) -> Result<(), Failure> {
    start_log(log_filter, log_format);
    let runtimes = Runtimes::start().map_err(Failure::other)?;
    let outcome = work(&runtimes);
    runtimes.stop();
    outcome
}

fn start_log(default_filter: &str, format: LogFormat) {
    let filter = EnvFilter::try_from_env("DELTAWIRE_LOG");
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter.unwrap_or_else(|_| EnvFilter::new(default_filter)))
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false);
    match format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
}
