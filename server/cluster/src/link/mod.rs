//! A server's link to its cluster.

mod fetch;

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::bytes::physical_plan_to_bytes_with_extension_codec;
use deltawire_delta::scan::{Progress, Stage, StageProgress};
use deltawire_engine::cluster::{Cluster, Results};
use deltawire_types::{Error, ErrorKind, Result};
use tonic::{Code, Status};

use crate::codec::{self, Codec, Package};
use crate::peers::Peers;
use crate::protocol::{self, Client, End, Job, Nothing, StageCounts, describe};
use crate::settings::WAIT_FOR_WORKERS;
use crate::{Failure, Security};

const MAX_RUNS: u32 = 4;
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub struct Link {
    url: String,
    scheduler: Client,
    peers: Peers,
}

enum Setback {
    /// Another run may succeed.
    Spoilt(String),
    Failed(Error),
}

/// Shows a job's stages in a statement's progress. Each run of the job takes the same places.
struct Stages {
    progress: Arc<Progress>,
    known: HashMap<u64, Stage>,
}

impl Link {
    /// Connects when there is work. Call it on the network's runtime.
    pub fn new(url: &str, security: Security) -> Result<Self, Failure> {
        let scheduler = protocol::client(security.scheduler(url)?.connect_lazy());
        Ok(Self { url: url.to_owned(), scheduler, peers: Peers::new(security) })
    }

    async fn run_once(
        &self,
        package: &Package,
        job: Job,
        stages: &mut Stages,
        results: &dyn Results,
    ) -> Result<(), Setback> {
        // The job and its files last as long as this call.
        let call = self.scheduler.clone().run(job).await;
        let mut events = call.map_err(|status| self.lost(&status))?.into_inner();
        loop {
            let event = events.message().await.map_err(|status| self.lost(&status))?;
            let event = event.ok_or_else(|| self.unavailable("has dropped the job"))?;
            event.stages.iter().for_each(|counts| stages.show(counts));
            return match event.end {
                None => continue,
                Some(End::Succeeded(job)) => {
                    fetch::all(&self.peers, job.partition_location, results).await
                }
                Some(End::Failed(text)) => {
                    Err(package.error_in(&text).unwrap_or_else(|| failed(text.trim_end())).into())
                }
                Some(End::Spoilt(reason)) => Err(Setback::Spoilt(reason)),
                Some(End::NoWorkers(_)) => Err(self.deserted().into()),
            };
        }
    }

    fn lost(&self, status: &Status) -> Error {
        let is_refusal = matches!(status.code(), Code::Unauthenticated | Code::FailedPrecondition);
        let what = if is_refusal { "refuses this server" } else { "cannot be reached" };
        self.unavailable(format_args!("{what}: {}", describe(status)))
    }

    fn deserted(&self) -> Error {
        let seconds = WAIT_FOR_WORKERS.as_secs();
        self.unavailable(format_args!("has had no worker for {seconds} seconds"))
    }

    fn unavailable(&self, what: impl Display) -> Error {
        let message = format!("The cluster's scheduler at {} {what}.", self.url);
        Error::new(ErrorKind::Execution, "CLUSTER_UNAVAILABLE", "08006", message)
    }
}

#[async_trait]
impl Cluster for Link {
    async fn cores(&self) -> Result<usize> {
        let asked = Instant::now();
        loop {
            let census = self.scheduler.clone().count(Nothing {}).await;
            match census.map_err(|status| self.lost(&status))?.into_inner().cores {
                0 if asked.elapsed() > WAIT_FOR_WORKERS => return Err(self.deserted()),
                0 => tokio::time::sleep(PAUSE).await,
                cores => return Ok(cores as usize),
            }
        }
    }

    fn check(&self, node: &Arc<dyn ExecutionPlan>) -> Result<(), String> {
        codec::check(node)
    }

    fn check_whole(&self, plan: &Arc<dyn ExecutionPlan>) -> Result<(), String> {
        codec::check_whole(plan)
    }

    async fn run(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        progress: Arc<Progress>,
        results: &dyn Results,
    ) -> Result<()> {
        let package = codec::package(&plan)?;
        let plan = Arc::clone(&package.plan);
        let plan = physical_plan_to_bytes_with_extension_codec(plan, &Codec::default())?;
        let job = Job { plan, is_repeatable: package.is_repeatable };
        let mut stages = Stages { progress, known: HashMap::new() };
        let mut runs = 1;
        loop {
            match self.run_once(&package, job.clone(), &mut stages, results).await {
                Ok(()) => return Ok(()),
                Err(Setback::Failed(error)) => return Err(error),
                Err(Setback::Spoilt(reason)) if runs == MAX_RUNS => {
                    return Err(failed(format_args!("In the last of {runs} runs, {reason}")));
                }
                Err(Setback::Spoilt(reason)) => tracing::warn!("a job runs again, as {reason}"),
            }
            results.restart();
            tokio::time::sleep(PAUSE * runs).await;
            runs += 1;
        }
    }
}

impl Stages {
    fn show(&mut self, &StageCounts { id, tasks, running, completed }: &StageCounts) {
        let stage = self.known.entry(id).or_insert_with(|| Stage::new(tasks));
        let seen = StageProgress { tasks, started: running + completed, completed, bytes: 0 };
        self.progress.set(*stage, seen);
    }
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

fn failed(cause: impl Display) -> Error {
    let message = format!("The cluster could not run the statement. {cause}.");
    Error::new(ErrorKind::Execution, "EXECUTION_FAILED", "58000", message)
}
