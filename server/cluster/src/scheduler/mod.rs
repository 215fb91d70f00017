//! `deltawire scheduler`: Ballista's scheduler, behind the service of `protocol`.
//!
//! Ballista's own service is not served. It has a worker poll for tasks or take them on an
//! unguarded port, and finds out minutes late that a worker or a server has gone.

mod attendance;
mod job;
mod lineage;
mod roster;
mod survey;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::utils::default_session_builder;
use ballista_scheduler::cluster::{BallistaCluster, JobState};
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion::prelude::SessionContext;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};

use self::attendance::Attendance;
use self::roster::Roster;
use crate::codec::Codec;
use crate::metrics::{self, Metric};
use crate::protocol::{
    Census, Job, JobEvent, MAX_MESSAGE_BYTES, Nothing, Order, Report, scheduler_server,
};
use crate::security::Port;
use crate::{Failure, Security, settings};

pub struct Scheduler {
    port: Port,
    shared: Arc<Shared>,
}

struct Shared {
    ballista: SchedulerServer<LogicalPlanNode, PhysicalPlanNode>,
    jobs: Arc<dyn JobState>,
    session: Arc<SessionContext>,
    roster: Roster,
    /// Sent to when tasks may be waiting for a core.
    work: watch::Sender<()>,
    /// Plans are decoded and cut here, apart from the network.
    planning: Handle,
    submitted_jobs: AtomicU64,
}

struct Service(Arc<Shared>);

impl Scheduler {
    pub async fn start(
        address: SocketAddr,
        security: &Security,
        planning: &Handle,
    ) -> Result<Self, Failure> {
        let port = security.bind(address)?;
        let work = watch::Sender::new(());
        let announcer = work.clone();
        let config = SchedulerConfig {
            scheduling_policy: TaskSchedulingPolicy::PullStaged,
            on_work_available: Some(Arc::new(move |_| announcer.send_replace(()))),
            override_physical_codec: Some(Arc::new(Codec::default())),
            // Orders reach a worker through its own call, which also has jobs forgotten.
            override_create_grpc_client_endpoint: Some(Arc::new(|_| Err("not dialled".into()))),
            finished_job_data_clean_up_interval_seconds: 0,
            finished_job_state_clean_up_interval_seconds: 0,
            ..SchedulerConfig::default()
        };
        let (builder, producer) = (Arc::new(default_session_builder), Arc::new(settings::session));
        let state = BallistaCluster::new_memory(port.url(), builder, producer);
        let jobs = state.job_state();
        let shared = Shared {
            ballista: planning.spawn(create_scheduler(state, Arc::new(config))).await??,
            jobs,
            session: Arc::new(SessionContext::new_with_config(settings::session())),
            roster: Roster::default(),
            work,
            planning: planning.clone(),
            submitted_jobs: AtomicU64::new(0),
        };
        Ok(Self { port, shared: Arc::new(shared) })
    }

    pub fn url(&self) -> String {
        self.port.url()
    }

    /// Returns only if serving breaks down.
    pub async fn serve(self) -> Failure {
        let Self { port, shared } = self;
        let service = scheduler_server::SchedulerServer::new(Service(Arc::clone(&shared)))
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
            .max_encoding_message_size(MAX_MESSAGE_BYTES);
        port.serve(Routes::new(service), metrics::route(move || shared.metrics())).await
    }
}

impl Shared {
    fn metrics(&self) -> Vec<Metric> {
        let (size, jobs) = (self.roster.size(), self.submitted_jobs.load(Ordering::Relaxed));
        let running = self.ballista.running_job_number() as u64;
        vec![
            ("scheduler_workers", "Workers that have joined and not left.", size.workers),
            ("scheduler_cores", "Their cores.", size.cores),
            ("scheduler_tasks_running", "Their cores that have a task.", size.tasks),
            ("scheduler_jobs_running", "Jobs that have not ended.", running),
            ("scheduler_jobs_total", "Jobs submitted.", jobs),
        ]
    }
}

#[tonic::async_trait]
impl scheduler_server::Scheduler for Service {
    type AttendStream = BoxStream<'static, Result<Order, Status>>;
    type RunStream = BoxStream<'static, Result<JobEvent, Status>>;

    async fn attend(
        &self,
        request: Request<Streaming<Report>>,
    ) -> Result<Response<Self::AttendStream>, Status> {
        let (peer, mut reports) = (request.remote_addr(), request.into_inner());
        let arrival = reports.message().await?.and_then(|report| report.arrival);
        let (Some(arrival), Some(peer)) = (arrival, peer) else {
            return Err(Status::invalid_argument("a worker must first say who it is"));
        };
        let (orders, mut to_send) = mpsc::unbounded_channel();
        let attendance = Attendance::new(Arc::clone(&self.0), arrival, peer.ip(), orders)?;
        self.0.planning.spawn(attendance.run(reports));
        Ok(Response::new(stream::poll_fn(move |waker| to_send.poll_recv(waker)).map(Ok).boxed()))
    }

    async fn run(&self, request: Request<Job>) -> Result<Response<Self::RunStream>, Status> {
        let (events, mut to_send) = mpsc::channel(2);
        self.0.submitted_jobs.fetch_add(1, Ordering::Relaxed);
        self.0.planning.spawn(job::run(Arc::clone(&self.0), request.into_inner(), events));
        Ok(Response::new(stream::poll_fn(move |waker| to_send.poll_recv(waker)).map(Ok).boxed()))
    }

    async fn count(&self, _: Request<Nothing>) -> Result<Response<Census>, Status> {
        Ok(Response::new(Census { cores: self.0.roster.size().cores }))
    }
}
