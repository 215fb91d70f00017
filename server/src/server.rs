//! A running server: its two runtimes, its gRPC services, and its way of stopping.

use std::fs::OpenOptions;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use deltawire_cluster::Link;
use deltawire_engine::Engine;
use deltawire_proto::spark::connect::spark_connect_service_server::SparkConnectServiceServer;
use deltawire_syntax::connect::MAX_PLAN_BYTES;
use futures::StreamExt;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tonic::codec::CompressionEncoding;
use tonic::transport::server::Router;
use tonic_health::ServingStatus;
use tonic_health::server::{HealthReporter, HealthService};

use crate::activity::{Activity, Entry};
use crate::config::Config;
use crate::identity::{Authenticator, Pass};
use crate::listener::Connections;
use crate::operation::WriteJournal;
use crate::scheduler::Scheduler;
use crate::service::{Gate, Service};
use crate::session::Sessions;

pub type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// Health and reflection decode with no limit on depth, so their size has to bound it.
const MAX_AUXILIARY_REQUEST_BYTES: usize = 4096;
const MAX_CALLS_PER_CONNECTION: u32 = 1024;
/// The scheduler's limits bound the threads of statements, so Tokio's must not.
const MAX_BLOCKING_THREADS: usize = 1 << 16;
const CONNECTION_GRACE: Duration = Duration::from_millis(250);
/// While stopping, a client that has gone gets no time to come back for more than this.
const RETURN_GRACE: Duration = Duration::from_secs(1);

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Creates a file that only this account can read.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.create(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// Queries have threads of their own, so that a busy server still answers the network.
pub struct Runtimes {
    pub network: Runtime,
    pub queries: Runtime,
}

impl Runtimes {
    pub fn start() -> io::Result<Self> {
        Ok(Self {
            network: (runtime("network", cores().div_ceil(4)))
                .max_blocking_threads(MAX_BLOCKING_THREADS)
                .build()?,
            queries: runtime("query", cores()).build()?,
        })
    }

    pub fn stop(self) {
        self.queries.shutdown_timeout(CONNECTION_GRACE);
        self.network.shutdown_background();
    }
}

/// Plans are decoded on one runtime and run on the other, by recursion on both.
fn runtime(name: &str, threads: usize) -> Builder {
    let mut builder = Builder::new_multi_thread();
    builder.thread_name(name).worker_threads(threads).enable_all();
    builder.thread_stack_size(deltawire_proto::STACK_BYTES);
    builder
}

/// What the gRPC service and the console both work with.
pub struct Shared {
    pub engine: Arc<Engine>,
    pub authenticator: Authenticator,
    pub sessions: Sessions,
    pub scheduler: Scheduler,
    pub activity: Arc<Activity>,
    pub journal: WriteJournal,
}

impl Shared {
    /// Runs work that returns one answer and no stream, under the limits of a statement.
    pub async fn analyse<T: Send + 'static>(
        &self,
        entry: Entry,
        work: impl Future<Output = deltawire_types::Result<T>> + Send + 'static,
    ) -> deltawire_types::Result<T> {
        let (origin, record) = (&entry.record.origin, Arc::clone(&entry.record));
        let work = async move {
            record.start();
            work.await
        };
        let run = async { self.scheduler.run(self.scheduler.admit(&origin.user)?, work).await };
        let outcome = origin.stop.run_until_cancelled(run).await;
        let outcome = outcome.unwrap_or_else(|| Err(crate::errors::cancelled(false)));
        entry.end(&outcome);
        outcome
    }
}

pub struct Server {
    shared: Arc<Shared>,
    serving: JoinHandle<Result<(), tonic::transport::Error>>,
    health: HealthReporter,
    stopping: CancellationToken,
    grace: Duration,
}

impl Server {
    /// Serves `connections` on the current runtime.
    pub async fn start(
        connections: Connections,
        config: &Config,
        queries: &Handle,
    ) -> Result<Self> {
        let (authenticator, activity) = (Authenticator::new(config)?, Activity::new(config)?);
        let link = config.cluster.as_ref().map(|url| Link::new(url, config.cluster_keys.load()?));
        let link = link.transpose().map_err(|cause| cause.to_string())?;
        let (options, warehouse) = (config.engine_options(), &config.warehouse);
        let engine = queries.spawn(async move { Engine::open(&options).await }).await?;
        let engine =
            engine.map_err(|cause| format!("cannot open the warehouse {warehouse}: {cause}"))?;
        if let Some(link) = link {
            engine.use_cluster(Arc::new(link), config.cluster_min_bytes);
        }
        let shared = Arc::new(Shared {
            authenticator,
            sessions: Sessions::new(Arc::clone(&engine), config),
            scheduler: Scheduler::new(config.limits(), queries.clone()),
            activity: Arc::new(activity),
            journal: WriteJournal::open(&engine)?,
            engine,
        });

        let (stopping, swept) = (CancellationToken::new(), Arc::clone(&shared));
        queries.spawn(stopping.clone().run_until_cancelled_owned(async move {
            tokio::join!(swept.sessions.expire_forever(), swept.journal.clone().expire_forever())
        }));

        let health = HealthReporter::new();
        health.set_serving::<SparkConnectServiceServer<Service>>().await;
        let serving = router(&shared, &health)?.serve_with_incoming_shutdown(
            connections.map(Ok::<_, io::Error>),
            stopping.clone().cancelled_owned(),
        );
        let grace = Duration::from_secs(config.shutdown_grace);
        Ok(Self { shared, serving: tokio::spawn(serving), health, stopping, grace })
    }

    pub fn shared(&self) -> Arc<Shared> {
        Arc::clone(&self.shared)
    }

    /// Returns only if serving breaks down.
    pub async fn failure(&mut self) -> Result<()> {
        Ok((&mut self.serving).await??)
    }

    /// Starts nothing new, and waits for what runs. After `hurry`, it waits only for writes.
    pub async fn stop(self, hurry: impl Future<Output = ()>) -> Result<()> {
        let Shared { engine, scheduler, sessions, .. } = &*self.shared;
        let started = Instant::now();
        scheduler.close();
        sessions.end_streams(&crate::errors::stream_shut_down());
        self.health.set_not_serving::<SparkConnectServiceServer<Service>>().await;
        self.health.set_service_status("", ServingStatus::NotServing).await;
        let drained = async {
            tokio::select! {
                () = until(|| !sessions.drain(Some(RETURN_GRACE))) => {}
                () = hurry => until(|| !sessions.drain(None)).await,
            }
        };
        if timeout(self.grace, drained).await.is_err() {
            tracing::warn!("cancelling {} unfinished statements", scheduler.unfinished());
        }
        sessions.cancel_everything();
        let _ = timeout(RETURN_GRACE, until(|| scheduler.unfinished() == 0)).await;
        let grace_left = self.grace.saturating_sub(started.elapsed());
        if timeout(grace_left, engine.finish_background_work()).await.is_err() {
            tracing::warn!("abandoning unfinished checksums, checkpoints or conversions");
        }
        self.stopping.cancel();
        // Idle clients may never answer the goodbye, so their silence is no failure.
        timeout(CONNECTION_GRACE, self.serving).await.map_or(Ok(()), |outcome| Ok(outcome??))
    }
}

pub async fn until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Serves only the holder of `pass`, until `closing`.
pub fn serve_holder(
    shared: &Arc<Shared>,
    pass: Pass,
    connections: Connections,
    closing: CancellationToken,
) -> impl Future<Output = Result<(), tonic::transport::Error>> + use<> {
    let connections = connections.map(Ok::<_, io::Error>);
    connect_router(shared, Some(pass))
        .serve_with_incoming_shutdown(connections, closing.cancelled_owned())
}

fn connect_router(shared: &Arc<Shared>, pass: Option<Pass>) -> Router {
    let connect = SparkConnectServiceServer::new(Service(Arc::clone(shared)))
        .accept_compressed(CompressionEncoding::Gzip)
        .max_decoding_message_size(MAX_PLAN_BYTES);
    tonic::transport::Server::builder()
        .initial_stream_window_size(8 << 20)
        .initial_connection_window_size(32 << 20)
        .max_frame_size(1 << 20)
        .max_concurrent_streams(MAX_CALLS_PER_CONNECTION)
        .add_service(Gate::new(connect, Arc::clone(shared), pass))
}

fn router(shared: &Arc<Shared>, health: &HealthReporter) -> Result<Router> {
    let health = HealthService::from_health_reporter(health.clone());
    let health = tonic_health::pb::health_server::HealthServer::new(health);
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(deltawire_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let small = MAX_AUXILIARY_REQUEST_BYTES;
    Ok(connect_router(shared, None)
        .add_service(health.max_decoding_message_size(small))
        .add_service(reflection().build_v1()?.max_decoding_message_size(small))
        .add_service(reflection().build_v1alpha()?.max_decoding_message_size(small)))
}
