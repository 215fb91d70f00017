//! One run of a streaming query, as clients and the console see it.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use deltawire_engine::streaming::About;
use deltawire_engine::{Trace, without_secrets};
use deltawire_types::{Error, ErrorKind, Result};
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::errors::STREAM_FAILED;
use crate::operation::Operation;

pub struct Query {
    pub about: Arc<About>,
    /// The operation that started it, and that operation's tags.
    pub operation: Uuid,
    pub tags: Vec<String>,
    pub(super) status: watch::Sender<Status>,
    /// Asks an idle driver to look for new rows now.
    pub(super) nudge: Notify,
    pub(super) stopping: CancellationToken,
    pub(super) asked_outcome: OnceLock<Result<()>>,
    started: Instant,
}

#[derive(Default)]
pub(super) struct Status {
    pub phase: Phase,
    /// When the last look for new rows began that found none.
    pub caught_up: Option<Instant>,
    /// Oldest first.
    pub progress: VecDeque<Value>,
    pub last_batch: Option<Value>,
    pub trace: Option<Arc<Trace>>,
    pub batches: u64,
    pub rows: u64,
}

#[derive(Default)]
pub(super) enum Phase {
    #[default]
    Starting,
    Processing,
    AwaitingData,
    AwaitingTrigger,
    /// With the cause of a failure, and how long it ran.
    Ended(Result<()>, Duration),
}

impl Query {
    pub(super) fn new(about: Arc<About>, operation: &Operation) -> Self {
        Self {
            about,
            operation: operation.id,
            tags: operation.tags.clone(),
            status: watch::Sender::default(),
            nudge: Notify::new(),
            stopping: CancellationToken::new(),
            asked_outcome: OnceLock::new(),
            started: Instant::now(),
        }
    }

    pub fn is_active(&self) -> bool {
        !matches!(self.status.borrow().phase, Phase::Ended(..))
    }

    /// Asks it to stop. A batch under way is given up, and runs again after a restart.
    pub fn end_with(&self, outcome: Result<()>) {
        let _ = self.asked_outcome.set(outcome);
        self.stopping.cancel();
    }

    /// Returns once its checkpoint is free.
    pub async fn stop(&self) {
        self.end_with(Ok(()));
        let _ = self.wait_for(|_| false).await;
    }

    /// Waits until `condition` holds or the query has ended, and gives its failure if it had one.
    pub(super) async fn wait_for(&self, condition: impl Fn(&Status) -> bool) -> Result<()> {
        let is_due =
            |status: &Status| condition(status) || matches!(status.phase, Phase::Ended(..));
        let _ = self.status.subscribe().wait_for(is_due).await;
        self.failure().map_or(Ok(()), Err)
    }

    pub(super) fn failure(&self) -> Option<Error> {
        let Phase::Ended(Err(cause), _) = &self.status.borrow().phase else { return None };
        Some(self.failed_by(cause))
    }

    pub(super) fn failed_by(&self, cause: &Error) -> Error {
        let About { id, run_id, .. } = &*self.about;
        let message =
            format!("Query [id = {id}, runId = {run_id}] terminated with exception: {cause}");
        Error::new(ErrorKind::Execution, STREAM_FAILED, "XXKST", message)
            .with("id", id)
            .with("runId", run_id)
            .with("message", cause)
    }

    pub(super) fn enter(&self, phase: Phase) {
        self.status.send_modify(|status| status.phase = phase);
    }

    pub(super) fn finish(&self, outcome: Result<()>) {
        self.enter(Phase::Ended(outcome, self.started.elapsed()));
    }

    pub fn for_console(&self) -> Value {
        let status = self.status.borrow();
        let (state, took) = match &status.phase {
            Phase::Ended(outcome, took) => {
                (if outcome.is_ok() { "succeeded" } else { "failed" }, *took)
            }
            _ => ("running", self.started.elapsed()),
        };
        let last = status.last_batch.as_ref();
        json!({
            "id": self.about.id.to_string(),
            "run_id": self.about.run_id.to_string(),
            "name": self.about.name,
            "state": state,
            "message": without_secrets(&status.phase.message()),
            "sources": self.about.sources,
            "sink": self.about.sink,
            "batches": status.batches,
            "rows": status.rows,
            "seconds": took.as_secs_f64(),
            "last_batch_seconds": last.and_then(|it| it["batchDuration"].as_f64()).map(|it| it / 1000.0),
            "watermark": last.map(|it| &it["eventTime"]["watermark"]),
        })
    }
}

impl Phase {
    /// In Spark's words, which programs wait for.
    pub fn message(&self) -> String {
        match self {
            Self::Starting => "Initializing sources",
            Self::Processing => "Processing new data",
            Self::AwaitingData => "Waiting for data to arrive",
            Self::AwaitingTrigger => "Waiting for next trigger",
            Self::Ended(Ok(()), _) => "Stopped",
            Self::Ended(Err(cause), _) => return format!("Terminated with exception: {cause}"),
        }
        .to_owned()
    }
}
