//! A worker's call to the scheduler. When it ends, the scheduler takes the worker's tasks and files
//! for lost, so the worker drops them too and joins again under a new name.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc::{self, UnboundedSender};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::{Code, Status, Streaming};
use uuid::Uuid;

use super::task::Runner;
use crate::Failure;
use crate::protocol::{Arrival, Client, Command, Order, Report, describe};

const RETRY_INTERVAL: Duration = Duration::from_millis(250);

pub struct Membership {
    pub url: String,
    pub scheduler: Client,
    pub arrival: Arrival,
    pub runner: Arc<Runner>,
    pub queries: Handle,
    pub jobs: HashMap<String, Tasks>,
}

#[derive(Default)]
pub struct Tasks {
    stop: CancellationToken,
    running: TaskTracker,
}

impl Membership {
    /// Returns only if the scheduler refuses us.
    pub async fn keep(&mut self) -> Failure {
        let mut last_complaint = String::new();
        loop {
            let id = Uuid::new_v4().to_string();
            let (reports, to_send) = mpsc::unbounded();
            let arrival = Some(Arrival { id: id.clone(), ..self.arrival.clone() });
            let _ = reports.unbounded_send(Report { arrival, ended: None });
            let ended = match self.scheduler.attend(to_send).await {
                Ok(orders) => {
                    tracing::info!("joined the scheduler at {}", self.url);
                    last_complaint.clear();
                    self.obey(&id, orders.into_inner(), reports).await
                }
                Err(status) => status,
            };
            let complaint = describe(&ended);
            if matches!(ended.code(), Code::Unauthenticated | Code::FailedPrecondition) {
                return format!("the scheduler at {} refuses us: {complaint}", self.url).into();
            }
            if complaint != last_complaint {
                tracing::warn!("waiting for the scheduler at {}: {complaint}", self.url);
                last_complaint = complaint;
            }
            for (job, tasks) in std::mem::take(&mut self.jobs) {
                self.forget(job, tasks);
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }

    pub async fn stop_tasks(&mut self) {
        futures::future::join_all(self.jobs.drain().map(|(_, tasks)| tasks.stop())).await;
    }

    fn forget(&self, job: String, tasks: Tasks) {
        let runner = Arc::clone(&self.runner);
        tokio::spawn(async move {
            tasks.stop().await;
            tokio::task::spawn_blocking(move || runner.folder.remove_job(&job));
        });
    }

    async fn obey(
        &mut self,
        id: &str,
        mut orders: Streaming<Order>,
        reports: UnboundedSender<Report>,
    ) -> Status {
        loop {
            match orders.message().await.map(|order| order?.command) {
                Ok(Some(Command::Run(task))) => {
                    let runner = Arc::clone(&self.runner);
                    let tasks = self.jobs.entry(task.definition.job_id.clone()).or_default();
                    let (id, stop, reports) = (id.to_owned(), tasks.stop.clone(), reports.clone());
                    let run = async move {
                        let ended = Some(runner.run(id, task, &stop).await);
                        // If the call has ended, nobody waits for this.
                        let _ = reports.unbounded_send(Report { arrival: None, ended });
                    };
                    tasks.running.spawn_on(run, &self.queries);
                }
                Ok(Some(Command::Forget(job))) => {
                    if let Some(tasks) = self.jobs.remove(&job) {
                        self.forget(job, tasks);
                    }
                }
                Ok(None) => return Status::unavailable("it has ended the call"),
                Err(status) => return status,
            }
        }
    }
}

impl Tasks {
    async fn stop(self) {
        self.stop.cancel();
        self.running.close();
        self.running.wait().await;
    }
}
