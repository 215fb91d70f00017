//! `deltawire worker`: runs tasks for a scheduler, and serves their shuffle files.

mod folder;
mod membership;
mod task;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_executor::flight_service::BallistaFlightService;
use deltawire_engine::cluster::Worker as Engine;
use tokio::runtime::Handle;
use tonic::service::Routes;

use self::folder::Folder;
use self::membership::Membership;
use self::task::Runner;
use crate::codec::Codec;
use crate::metrics::{self, Metric};
use crate::peers::Peers;
use crate::protocol::{self, Arrival, MAX_MESSAGE_BYTES};
use crate::security::Port;
use crate::{Failure, Security};

/// Ballista's shuffle writer spills at this size anyway.
const MAX_BUFFER_BYTES: usize = 256 << 20;
const STOP_GRACE: Duration = Duration::from_secs(2);

pub struct Options {
    pub scheduler: String,
    pub address: SocketAddr,
    /// The host under which the other processes reach `address`.
    pub advertised_host: Option<String>,
    pub cores: u32,
    /// Of these, the storage, the memory and the spill folder count.
    pub engine: deltawire_engine::Options,
}

pub struct Worker {
    port: Port,
    engine: Arc<Engine>,
    membership: Membership,
}

impl Worker {
    /// Call it on the network's runtime.
    pub fn start(options: Options, security: &Security, queries: &Handle) -> Result<Self, Failure> {
        let Options { scheduler: url, address, advertised_host, cores, mut engine } = options;
        let scheduler = protocol::client(security.scheduler(&url)?.connect_lazy());
        let port = security.bind(address)?;

        // Up to a quarter of the memory is for rows on their way to shuffle files.
        let tasks = cores.max(1) as usize;
        let buffer_bytes =
            MAX_BUFFER_BYTES.min(engine.memory_bytes.unwrap_or(usize::MAX) / 4 / tasks);
        engine.memory_bytes = engine.memory_bytes.map(|all| all - buffer_bytes * tasks);
        let parent = engine.spill_folder.clone().unwrap_or_else(std::env::temp_dir);
        let engine = Engine::open(&engine)?;
        let folder = Folder::create(&parent).map_err(|cause| {
            format!("cannot keep shuffle files in {} (--spill-folder): {cause}", parent.display())
        })?;
        let (codec, peers) = (Codec::for_worker(Arc::clone(&engine)), Peers::new(security.clone()));

        let bound_host = Some(address.ip()).filter(|ip| !ip.is_unspecified());
        let host = advertised_host.or_else(|| Some(bound_host?.to_string()));
        let membership = Membership {
            url,
            scheduler,
            arrival: Arrival { id: String::new(), host, port: port.address.port().into(), cores },
            runner: Arc::new(Runner::new(folder, codec, peers, buffer_bytes)),
            queries: queries.clone(),
            jobs: HashMap::new(),
        };
        Ok(Self { port, engine, membership })
    }

    pub fn url(&self) -> String {
        self.port.url()
    }

    /// Works until `stop`, and then deletes its files. Other workers do its tasks again.
    pub async fn serve(self, stop: impl Future<Output = ()>) -> Result<(), Failure> {
        let Self { port, engine, mut membership } = self;
        let runner = Arc::clone(&membership.runner);
        let files = BallistaFlightService::new(runner.folder.path().to_string_lossy().into_owned());
        let files = FlightServiceServer::new(files).max_encoding_message_size(MAX_MESSAGE_BYTES);
        let metrics = metrics::route(move || read_metrics(&runner, &engine));
        let outcome = tokio::select! {
            failure = port.serve(Routes::new(files), metrics) => Err(failure),
            refusal = membership.keep() => Err(refusal),
            () = stop => Ok(()),
        };
        let _ = tokio::time::timeout(STOP_GRACE, membership.stop_tasks()).await;
        membership.runner.folder.delete();
        outcome
    }
}

fn read_metrics(runner: &Runner, engine: &Engine) -> Vec<Metric> {
    let (tasks, work) = (&runner.counts, engine.counts());
    let now = |count: &AtomicU64| count.load(Ordering::Relaxed);
    vec![
        ("worker_tasks_running", "Tasks that have not ended.", now(&tasks.running)),
        ("worker_tasks_total", "Tasks that succeeded.", now(&tasks.succeeded)),
        ("worker_failed_tasks_total", "Tasks that failed or were stopped.", now(&tasks.failed)),
        ("worker_rows_total", "Rows that tasks gave.", now(&tasks.rows)),
        ("worker_shuffled_bytes_total", "Their size in shuffle files.", now(&tasks.shuffled_bytes)),
        ("worker_scanned_bytes_total", "The size of the data files read.", work.scanned_bytes),
        ("worker_written_files_total", "Data files written.", work.written_files),
        ("worker_memory_used_bytes", "Memory that tasks have reserved.", work.memory_in_use),
        ("worker_spilled_bytes_total", "Written to spill files.", work.spilled_bytes),
    ]
}
