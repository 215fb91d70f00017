//! Runs one query's batches when its trigger says. It has a turn in the scheduler only while it
//! computes, so an idle stream, or one that waits for its Python function, holds nobody up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use deltawire_engine::streaming::Stream;
use deltawire_engine::{Trace, without_secrets};
use deltawire_proto::spark::connect::StreamingQueryEventType as Event;
use deltawire_syntax::plan::{HeldRows, StreamFunction, Trigger, WriteStream};
use deltawire_types::{Error, Result};
use futures::FutureExt;
use futures::future::{BoxFuture, select_all};
use serde_json::{Value, json};
use tokio::sync::{Mutex, watch};

use super::callback::Callback;
use super::query::{Phase, Query};
use crate::scheduler::Place;
use crate::server::Shared;
use crate::session::Session;

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
/// Each look at an object store is a request that is paid for.
const REMOTE_PAUSE_FACTOR: u32 = 10;
const IDLE_REPORT_INTERVAL: Duration = Duration::from_secs(10);
const MOST_KEPT_REPORTS: usize = 10_000;

pub struct Driver {
    shared: Arc<Shared>,
    session: Arc<Session>,
    query: Arc<Query>,
    place: Arc<Place>,
    /// A step holds the lock until its thread has really ended.
    stream: Arc<Mutex<Stream>>,
    trigger: Trigger,
    callback: Option<Callback>,
    signals: Vec<watch::Receiver<()>>,
    longest_pause: Duration,
    kept_reports: usize,
    reported: Option<Instant>,
}

enum Step {
    Idle(Option<Value>),
    ForFunction(i64, HeldRows),
    Committed(Value),
}

impl Driver {
    pub fn new(
        shared: &Arc<Shared>,
        session: &Arc<Session>,
        query: &Arc<Query>,
        place: Arc<Place>,
        stream: Stream,
        request: &WriteStream,
    ) -> Result<Self> {
        let settings = stream.session().settings();
        let kept = settings.get("spark.sql.streaming.numRecentProgressUpdates");
        let factor = if stream.is_remote() { REMOTE_PAUSE_FACTOR } else { 1 };
        Ok(Self {
            shared: Arc::clone(shared),
            session: Arc::clone(session),
            query: Arc::clone(query),
            place,
            trigger: request.trigger,
            callback: match &request.function {
                Some(StreamFunction::EachBatch(function)) => {
                    Some(Callback::open(shared, session, function)?)
                }
                _ => None,
            },
            signals: stream.signals(),
            longest_pause: settings.polling_delay().saturating_mul(factor).max(SHORTEST_PAUSE),
            kept_reports: kept
                .and_then(|it| it.trim().parse().ok())
                .unwrap_or(1)
                .clamp(1, MOST_KEPT_REPORTS),
            reported: None,
            stream: Arc::new(Mutex::new(stream)),
        })
    }

    pub async fn run(mut self, recovered: Result<()>) {
        let (query, session) = (Arc::clone(&self.query), Arc::clone(&self.session));
        let (id, run_id) = (query.about.id.to_string(), query.about.run_id.to_string());
        tracing::info!(user = session.user, id, run_id, "stream started");
        let work = async { recovered.map(|()| self.batches())?.await };
        let outcome = query.stopping.run_until_cancelled(Box::pin(work)).await;
        let outcome = outcome.or_else(|| query.asked_outcome.get().cloned()).unwrap_or(Ok(()));
        drop(self.callback.take());
        // The last step's thread may still hold the stream, and with it the checkpoint.
        crate::server::until(|| Arc::strong_count(&self.stream) == 1).await;
        drop(self);

        let cause = outcome.as_ref().err();
        match cause {
            Some(cause) => {
                tracing::warn!(id, run_id, condition = cause.condition(), "stream failed")
            }
            None => tracing::info!(id, run_id, "stream ended"),
        }
        if let Some(bug) = cause.filter(|cause| cause.condition() == "INTERNAL_ERROR") {
            tracing::error!(id, "{}", without_secrets(bug.message()));
        }
        let (exception, condition) = (cause.map(Error::to_string), cause.map(Error::condition));
        let failure = cause.map(|cause| query.failed_by(cause));
        query.finish(outcome.clone());
        session.streams.last_end.send_modify(|last| match failure {
            Some(failure) => *last = Some(Err(failure)),
            None => drop(last.get_or_insert(Ok(()))),
        });
        session.streams.announce(Event::QueryTerminatedEvent, || {
            json!({"id": id, "runId": run_id, "exception": exception, "errorClassOnException": condition})
        });
    }

    async fn batches(&mut self) -> Result<()> {
        if self.stream.lock().await.has_unfinished_batch() {
            self.batch().await?;
        }
        let mut pause = SHORTEST_PAUSE;
        loop {
            let due = self.next_trigger();
            let has_run = self.batch().await?;
            pause = if has_run { SHORTEST_PAUSE } else { (pause * 2).min(self.longest_pause) };
            match (self.trigger, due) {
                (Trigger::Once, _) => return Ok(()),
                (Trigger::AvailableNow, _) if !has_run => return Ok(()),
                (_, Some(due)) => {
                    self.query.enter(Phase::AwaitingTrigger);
                    tokio::time::sleep_until(due.into()).await;
                }
                (_, None) if has_run => {}
                (_, None) => self.await_data(pause).await,
            }
        }
    }

    /// As in Spark, at the next multiple of the interval since 1970.
    fn next_trigger(&self) -> Option<Instant> {
        let Trigger::Every(interval) = self.trigger else { return None };
        let now = u128::try_from(chrono::Utc::now().timestamp_millis()).ok()?;
        let passed = Duration::from_millis(now.checked_rem(interval.as_millis())?.try_into().ok()?);
        Some(Instant::now() + (interval - passed))
    }

    async fn await_data(&mut self, pause: Duration) {
        self.query.enter(Phase::AwaitingData);
        let commits = self.signals.iter_mut().map(|signal| signal.changed().map(drop).boxed());
        let _ = tokio::time::timeout(
            pause,
            select_all(commits.chain([self.query.nudge.notified().boxed()])),
        )
        .await;
    }

    /// Whether there was one to run.
    async fn batch(&mut self) -> Result<bool> {
        self.signals.iter_mut().for_each(watch::Receiver::mark_unchanged);
        let (started, query) = (Instant::now(), Arc::clone(&self.query));
        let is_report_due = self.reported.is_none_or(|at| at.elapsed() >= IDLE_REPORT_INTERVAL);
        let step =
            self.in_turn(move |stream| next_step(stream, query, is_report_due).boxed()).await?;
        let progress = match step {
            Step::Committed(progress) => progress,
            Step::ForFunction(batch, rows) => {
                let callback = self.callback.as_mut();
                callback
                    .ok_or_else(|| Error::internal("A stream lacks its function."))?
                    .call(batch, rows)
                    .await?;
                self.in_turn(|stream| stream.commit_batch().boxed()).await?
            }
            Step::Idle(progress) => {
                if let Some(progress) = progress {
                    self.report_idleness(progress);
                }
                self.query.status.send_modify(|status| status.caught_up = Some(started));
                return Ok(false);
            }
        };
        self.session.streams.announce(Event::QueryProgressEvent, || json!({"progress": progress}));
        self.query.status.send_modify(|status| {
            status.batches += 1;
            status.rows += progress["numInputRows"].as_u64().unwrap_or(0);
            status.last_batch = Some(progress.clone());
        });
        self.keep_report(progress);
        Ok(true)
    }

    fn report_idleness(&mut self, progress: Value) {
        if self.reported.is_some() {
            let event = || json!({"id": progress["id"], "runId": progress["runId"], "timestamp": super::now()});
            self.session.streams.announce(Event::QueryIdleEvent, event);
        }
        self.keep_report(progress);
    }

    fn keep_report(&mut self, progress: Value) {
        self.reported = Some(Instant::now());
        self.query.status.send_modify(|status| {
            if status.progress.len() >= self.kept_reports {
                status.progress.pop_front();
            }
            status.progress.push_back(progress);
        });
    }

    async fn in_turn<T: Send + 'static>(
        &self,
        work: impl for<'a> FnOnce(&'a mut Stream) -> BoxFuture<'a, Result<T>> + Send + 'static,
    ) -> Result<T> {
        let mut stream = Arc::clone(&self.stream).lock_owned().await;
        let work = async move { work(&mut stream).await };
        let outcome = self.shared.scheduler.run_batch(Arc::clone(&self.place), work).await;
        self.place.end_turn();
        outcome
    }
}

async fn next_step(stream: &mut Stream, query: Arc<Query>, is_report_due: bool) -> Result<Step> {
    if !stream.plan_batch().await? {
        return Ok(Step::Idle(is_report_due.then(|| stream.idle_progress())));
    }
    query.enter(Phase::Processing);
    let trace = Arc::<Trace>::default();
    let for_function = trace.follow(Box::pin(stream.run_batch())).await?;
    query.status.send_modify(|status| status.trace = Some(trace));
    Ok(match for_function {
        Some((batch, rows)) => Step::ForFunction(batch, rows),
        None => Step::Committed(stream.commit_batch().await?),
    })
}
