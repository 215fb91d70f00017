//! One worker's time in the cluster. We poll Ballista on its behalf whenever there may be work.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::BALLISTA_PROTOCOL_VERSION;
use ballista_core::serde::protobuf::executor_resource::Resource;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpc;
use ballista_core::serde::protobuf::{
    ExecutorRegistration, ExecutorResource, ExecutorSpecification, ExecutorStoppedParams,
    PollWorkParams, TaskDefinition, TaskStatus,
};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tonic::{Request, Status, Streaming};

use super::{Shared, lineage};
use crate::protocol::{Arrival, Command, Order, Report, Task, describe};

/// Ballista does not announce the tasks that it tries again.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub struct Attendance {
    shared: Arc<Shared>,
    worker: ExecutorRegistration,
    address: String,
    orders: UnboundedSender<Order>,
    ended_jobs: UnboundedReceiver<String>,
}

impl Attendance {
    pub fn new(
        shared: Arc<Shared>,
        Arrival { id, host, port, cores }: Arrival,
        peer: IpAddr,
        orders: UnboundedSender<Order>,
    ) -> Result<Self, Status> {
        let peer = peer.to_canonical();
        let host = match host.as_deref().map_or(Ok(peer), str::parse) {
            Ok(address) if address.is_loopback() && !peer.is_loopback() => {
                let message = "a worker on another machine must --listen beyond loopback";
                return Err(Status::failed_precondition(message));
            }
            Ok(IpAddr::V6(address)) => format!("[{address}]"),
            Ok(address) => address.to_string(),
            Err(_) => host.unwrap_or_default(),
        };
        let address = format!("{host}:{port}");
        tracing::info!(cores, "the worker at {address} has joined");
        let (to_forget, ended_jobs) = mpsc::unbounded_channel();
        shared.roster.add(&id, cores, to_forget);
        let resources = vec![ExecutorResource { resource: Some(Resource::Vcores(cores)) }];
        let worker = ExecutorRegistration {
            id,
            host: Some(host),
            port,
            grpc_port: port,
            specification: Some(ExecutorSpecification { resources }),
            os_info: Some(Default::default()),
            ballista_protocol_version: BALLISTA_PROTOCOL_VERSION,
        };
        Ok(Self { shared, worker, address, orders, ended_jobs })
    }

    pub async fn run(mut self, reports: Streaming<Report>) {
        let reason = match self.follow(reports).await {
            Ok(()) => "its connection has closed".to_owned(),
            Err(status) => describe(&status),
        };
        tracing::warn!("the worker at {} has left: {reason}", self.address);
        let stopped = ExecutorStoppedParams { executor_id: self.worker.id.clone(), reason };
        if let Err(status) = self.shared.ballista.executor_stopped(Request::new(stopped)).await {
            tracing::error!("cannot reassign its tasks: {}", status.message());
        }
    }

    async fn follow(&mut self, mut reports: Streaming<Report>) -> Result<(), Status> {
        let mut work = self.shared.work.subscribe();
        let mut ended_task = None;
        loop {
            self.poll(ended_task.take()).await?;
            tokio::select! {
                report = reports.message() => match report? {
                    Some(report) => ended_task = report.ended,
                    None => return Ok(()),
                },
                // Sent from here, it cannot overtake a task of that job.
                Some(job) = self.ended_jobs.recv() => self.send(Command::Forget(job)),
                () = self.orders.closed() => return Ok(()),
                _ = work.changed() => {}
                () = tokio::time::sleep(POLL_INTERVAL) => {}
            }
        }
    }

    async fn poll(&self, ended_task: Option<TaskStatus>) -> Result<(), Status> {
        let Shared { ballista, roster, work, .. } = &*self.shared;
        if let Some(task) = &ended_task {
            roster.end_task(&self.worker.id, &task.job_id);
        }
        let poll = PollWorkParams {
            metadata: Some(self.worker.clone()),
            num_free_vcores: roster.free_cores(&self.worker.id),
            task_status: Vec::from_iter(ended_task),
        };
        let tasks = ballista.poll_work(Request::new(poll)).await?.into_inner().tasks;
        if tasks.is_empty() {
            return Ok(());
        }
        // A stage that a poll has started is not announced either.
        work.send_replace(());
        let jobs = ballista.state.task_manager.get_running_job_cache();
        for task in tasks {
            let Some(job) = jobs.get(task.job_id.as_str()) else { continue };
            let graph = job.execution_graph.read().await;
            if let Some(redone_inputs) = lineage::redone_inputs(&graph, &task) {
                roster.start_task(&self.worker.id, &task.job_id);
                let definition = TaskDefinition { props: Vec::new(), ..task };
                self.send(Command::Run(Task { definition, redone_inputs }));
            }
        }
        Ok(())
    }

    fn send(&self, command: Command) {
        // `follow` notices that the call has ended.
        let _ = self.orders.send(Order { command: Some(command) });
    }
}

impl Drop for Attendance {
    fn drop(&mut self) {
        self.shared.roster.remove(&self.worker.id);
    }
}
