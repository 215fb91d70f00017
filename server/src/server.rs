//! A running server: its two runtimes, its gRPC services, and its way of stopping.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use deltawire_engine::{Engine, Options};
use deltawire_proto::spark::connect::spark_connect_service_server::SparkConnectServiceServer;
use deltawire_syntax::connect::MAX_PLAN_BYTES;
use futures::Stream;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::codec::CompressionEncoding;
use tonic::transport::server::{Connected, Router};

use crate::operation::WriteJournal;
use crate::service::Service;
use crate::session::Sessions;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Health and reflection decode with no limit on depth, so their size has to bound it.
const MAX_AUXILIARY_REQUEST_BYTES: usize = 4096;
pub const DEFAULT_CACHE_MEBIBYTES: u32 = 1024;
pub const WRITE_GRACE: Duration = Duration::from_secs(30);
const CONNECTION_GRACE: Duration = Duration::from_millis(250);

pub fn mebibytes(count: u32) -> usize {
    usize::try_from(u64::from(count) << 20).unwrap_or(usize::MAX)
}

/// Queries have threads of their own, so that a busy server still answers the network.
pub struct Runtimes {
    pub network: Runtime,
    pub queries: Runtime,
}

impl Runtimes {
    pub fn start() -> io::Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Self {
            network: runtime("network", cores.div_ceil(4))?,
            queries: runtime("query", cores)?,
        })
    }

    pub fn stop(self) {
        self.queries.shutdown_timeout(CONNECTION_GRACE);
        self.network.shutdown_background();
    }
}

/// Plans are decoded on one runtime and resolved on the other, by recursion on both.
fn runtime(name: &str, threads: usize) -> io::Result<Runtime> {
    Builder::new_multi_thread()
        .thread_name(name)
        .worker_threads(threads)
        .thread_stack_size(deltawire_proto::STACK_BYTES)
        .enable_all()
        .build()
}

pub struct Server {
    serving: JoinHandle<std::result::Result<(), tonic::transport::Error>>,
    stopping: CancellationToken,
    writes: TaskTracker,
}

impl Server {
    /// Serves `connections` on the current runtime.
    pub async fn start<C>(
        connections: impl Stream<Item = io::Result<C>> + Send + 'static,
        warehouse: &str,
        session_timeout: Duration,
        cache_bytes: usize,
        queries: &Handle,
    ) -> Result<Self>
    where
        C: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static,
    {
        let options =
            Options { warehouse: warehouse.to_owned(), cache_bytes, ..Options::default() };
        let engine = queries.spawn(async move { Engine::open(&options).await }).await?;
        let engine =
            engine.map_err(|cause| format!("cannot open the warehouse {warehouse}: {cause}"))?;
        let journal = WriteJournal::open(&engine)?;
        let sessions = Arc::new(Sessions::new(engine, session_timeout));

        let (stopping, writes) = (CancellationToken::new(), TaskTracker::new());
        let sweeps = futures::future::join(
            Arc::clone(&sessions).expire_forever(),
            journal.clone().expire_forever(),
        );
        queries.spawn(stopping.clone().run_until_cancelled_owned(sweeps));

        let service =
            Service { sessions, journal, queries: queries.clone(), writes: writes.clone() };
        let stop = stopping.clone().cancelled_owned();
        let serving =
            tokio::spawn(router(service).await?.serve_with_incoming_shutdown(connections, stop));
        Ok(Self { serving, stopping, writes })
    }

    /// Returns only if serving breaks down.
    pub async fn failure(&mut self) -> Result<()> {
        Ok((&mut self.serving).await??)
    }

    /// Starts no new write, and waits for those that run.
    pub async fn stop(self) -> Result<()> {
        self.stopping.cancel();
        self.writes.close();
        if timeout(WRITE_GRACE, self.writes.wait()).await.is_err() {
            tracing::warn!("abandoning {} unfinished writes", self.writes.len());
        }
        // Idle clients may never answer the goodbye, so their silence is no failure.
        timeout(CONNECTION_GRACE, self.serving).await.map_or(Ok(()), |outcome| Ok(outcome??))
    }
}

async fn router(service: Service) -> Result<Router> {
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<SparkConnectServiceServer<Service>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(deltawire_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let connect = SparkConnectServiceServer::new(service)
        .accept_compressed(CompressionEncoding::Gzip)
        .max_decoding_message_size(MAX_PLAN_BYTES);
    let small = MAX_AUXILIARY_REQUEST_BYTES;
    Ok(tonic::transport::Server::builder()
        .initial_stream_window_size(8 << 20)
        .initial_connection_window_size(32 << 20)
        .max_frame_size(1 << 20)
        .add_service(connect)
        .add_service(health.max_decoding_message_size(small))
        .add_service(reflection().build_v1()?.max_decoding_message_size(small))
        .add_service(reflection().build_v1alpha()?.max_decoding_message_size(small)))
}
