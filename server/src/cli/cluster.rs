//! `deltawire scheduler` and `deltawire worker`: a part of a cluster on a port, until a signal.

use std::io::{self, Write};
use std::net::SocketAddr;

use deltawire_cluster::scheduler::Scheduler;
use deltawire_cluster::worker::{Options, Worker};
use deltawire_cluster::{Failure, VERSION};
use tokio::runtime::Handle;

use super::signals::Signals;
use crate::config::{SchedulerConfig, WorkerConfig};
use crate::listener;
use crate::server::cores;

/// Ballista logs as faults what we expect and report ourselves, such as a failed statement.
pub const LOG_FILTER: &str = "warn,deltawire=info,ballista=off";

pub async fn schedule(config: &SchedulerConfig, queries: &Handle) -> Result<(), Failure> {
    let mut signals = Signals::watch()?;
    let (address, security) = (resolve(&config.listen)?, config.keys.load()?);
    let scheduler = Scheduler::start(address, &security, queries).await?;
    announce(&scheduler.url())?;
    tokio::select! {
        failure = scheduler.serve() => Err(failure),
        _ = signals.next() => Ok(()),
    }
}

pub async fn work(config: &WorkerConfig, queries: &Handle) -> Result<(), Failure> {
    let mut signals = Signals::watch()?;
    let options = Options {
        scheduler: config.scheduler.clone(),
        address: resolve(&config.listen)?,
        advertised_host: config.advertise.clone(),
        cores: config.cores.unwrap_or(cores() as u32),
        engine: config.engine_options(),
    };
    let worker = Worker::start(options, &config.keys.load()?, queries)?;
    announce(&worker.url())?;
    worker.serve(async { _ = signals.next().await }).await
}

fn resolve(address: &str) -> Result<SocketAddr, Failure> {
    Ok(listener::resolve(address)
        .map_err(|cause| format!("cannot listen on {address}: {cause}"))?)
}

fn announce(url: &str) -> io::Result<()> {
    tracing::info!("this is version {VERSION}");
    writeln!(io::stdout(), "listening on {url}")
}
