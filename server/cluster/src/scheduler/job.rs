//! One job, from its submission until its server has read the result or gone away.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_core::JobId;
use ballista_core::serde::protobuf::JobStatus;
use ballista_core::serde::protobuf::job_status::Status;
use datafusion_proto::bytes::physical_plan_from_bytes_with_extension_codec;
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::time::{MissedTickBehavior, sleep};

use super::survey::Survey;
use super::{Shared, lineage};
use crate::Failure;
use crate::codec::Codec;
use crate::protocol::{End, Job, JobEvent, Nothing};
use crate::settings::WAIT_FOR_WORKERS;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
/// A job stands still if no task of it runs or waits. Ballista's recovery can leave it so.
const LONGEST_STANDSTILL: Duration = Duration::from_secs(10);
/// A task that ends each worker it runs on must not end them all.
const MAX_LOSSES_OF_A_TASK: usize = 4;

struct Submitted {
    shared: Arc<Shared>,
    id: JobId,
    is_repeatable: bool,
    statuses: Receiver<JobStatus>,
}

pub async fn run(shared: Arc<Shared>, job: Job, events: Sender<JobEvent>) {
    let mut job = match Submitted::new(shared, job).await {
        Ok(job) => job,
        Err(cause) => {
            let end = Some(End::Failed(cause.to_string()));
            let _ = events.send(JobEvent { stages: Vec::new(), end }).await;
            return;
        }
    };
    let last = tokio::select! {
        last = job.follow(&events) => Some(last),
        () = events.closed() => None,
    };
    if let Some(last) = last
        && events.send(last).await.is_ok()
    {
        events.closed().await;
    }
    job.discard().await;
}

impl Submitted {
    async fn new(shared: Arc<Shared>, job: Job) -> Result<Self, Failure> {
        let (session, codec) = (Arc::clone(&shared.session), Codec::default());
        let plan =
            physical_plan_from_bytes_with_extension_codec(&job.plan, &session.task_ctx(), &codec)?;
        // Ballista drops a status that finds no room, and sends one for each stage.
        let (subscriber, statuses) = mpsc::channel(1 << 20);
        let id = shared.ballista.submit_physical_plan("", session, plan, Some(subscriber)).await?;
        Ok(Self { shared, id, is_repeatable: job.is_repeatable, statuses })
    }

    /// Reports progress, and returns the last event.
    async fn follow(&mut self, events: &Sender<JobEvent>) -> JobEvent {
        let mut ticks = tokio::time::interval(PROGRESS_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut last_staffed, mut last_moving) = (Instant::now(), Instant::now());
        loop {
            tokio::select! {
                biased;
                status = self.statuses.recv() => match status.map(|it| it.status) {
                    Some(Some(Status::Successful(job))) => return self.end(End::Succeeded(job)).await,
                    Some(Some(Status::Failed(job))) => return self.end(End::Failed(job.error)).await,
                    Some(_) => continue,
                    None => return self.end(End::Failed("The job has vanished".into())).await,
                },
                _ = ticks.tick() => {}
            }
            let Some(survey) = self.survey().await else {
                last_moving = Instant::now();
                continue;
            };
            if self.shared.roster.size().workers > 0 {
                last_staffed = Instant::now();
            }
            if survey.has_waiting_tasks || self.shared.roster.holds_task_of(self.id.as_str()) {
                last_moving = Instant::now();
            }
            let end = if last_staffed.elapsed() > WAIT_FOR_WORKERS {
                Some(End::NoWorkers(Nothing {}))
            } else if last_moving.elapsed() > LONGEST_STANDSTILL {
                Some(End::Spoilt("the job came to a standstill".into()))
            } else if survey.most_losses >= MAX_LOSSES_OF_A_TASK {
                Some(End::Failed(format!("A task was lost {MAX_LOSSES_OF_A_TASK} times")))
            } else {
                self.spoilt(&survey)
            };
            let event = JobEvent { stages: survey.stages, end };
            if event.end.is_some() {
                return event;
            }
            // A slow reader gets a later report.
            let _ = events.try_send(event);
        }
    }

    async fn survey(&self) -> Option<Survey> {
        let running = self.shared.ballista.state.task_manager.get_running_job_cache();
        Some(Survey::of(&*running.get(&self.id)?.execution_graph.read().await))
    }

    fn spoilt(&self, survey: &Survey) -> Option<End> {
        (survey.has_losses && !self.is_repeatable).then(|| End::Spoilt("a worker was lost".into()))
    }

    async fn end(&self, end: End) -> JobEvent {
        // Ballista tells us a moment before it files the job.
        while !self.is_filed().await {
            sleep(Duration::from_millis(1)).await;
        }
        let graph = self.shared.jobs.get_execution_graph(&self.id).await.ok().flatten();
        let survey = graph.as_ref().map(Survey::of).unwrap_or_default();
        let end = match end {
            End::Succeeded(job) => (graph.and_then(|graph| lineage::audit(&graph, job)))
                .map_or_else(|| End::Spoilt("shuffle files were mislaid".into()), End::Succeeded),
            failed => failed,
        };
        JobEvent { end: self.spoilt(&survey).or(Some(end)), stages: survey.stages }
    }

    async fn is_filed(&self) -> bool {
        let status = self.shared.jobs.get_job_status(&self.id).await.ok().flatten();
        matches!(status.and_then(|it| it.status), Some(Status::Successful(_) | Status::Failed(_)))
    }

    async fn discard(self) {
        // A job that is still being planned does not hear of its cancellation.
        while !self.is_filed().await
            && self.shared.ballista.cancel_job(self.id.clone()).await.is_ok()
        {
            sleep(Duration::from_millis(10)).await;
        }
        self.shared.roster.forget(self.id.as_str());
        if let Err(cause) = self.shared.jobs.remove_job(&self.id).await {
            tracing::warn!("cannot forget the job {}: {cause}", self.id);
        }
    }
}
