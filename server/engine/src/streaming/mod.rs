//! Streaming queries, as one ordinary batch query after another.
//!
//! For each batch, [`Stream::plan_batch`] asks each `source` how far it now reaches, and records
//! that in the `checkpoint`. [`Stream::run_batch`] resolves the query anew over just those rows.
//! `shape` finds the taps that the resolver left, each `operator` runs in turn against its `state`,
//! and the rest goes to the `sink`. [`Stream::commit_batch`] then stores the state. A batch that
//! was planned and not committed runs again after a restart, on the same rows.

mod checkpoint;
mod operator;
mod progress;
mod shape;
mod sink;
pub(crate) mod source;
mod start;
mod state;
mod tap;

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use deltawire_storage::Location;
use deltawire_syntax::plan::{HeldRows, Plan, Trigger, WriteStream};
use deltawire_types::{Error, Result};
use serde_json::Value;
use tokio::sync::watch;
use uuid::Uuid;

use self::checkpoint::{Checkpoint, Committed, Planned};
pub(crate) use self::operator::Operator;
use self::progress::Measures;
pub use self::progress::shown_time;
use self::shape::Shape;
pub(crate) use self::sink::MemoryTable;
use self::sink::Sink;
use self::source::{Offset, Source};
pub use self::start::ALREADY_RUNNING;
use self::state::State;
pub(crate) use self::tap::{Role, Tap};
use crate::Session;
use crate::catalog::DatabaseName;
use crate::resolve::{Relation, Resolver, without_watermarks};

/// How long an idle stream goes without looking whether another run has taken its checkpoint.
const CLAIM_CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// One run of a streaming query. After an error it is of no further use.
pub struct Stream {
    pub about: Arc<About>,
    session: Arc<Session>,
    request: WriteStream,
    reads: Vec<(Plan, DatabaseName)>,
    sources: Vec<Box<dyn Source>>,
    states: Vec<State>,
    sink: Sink,
    checkpoint: Option<Location>,
    claim_checked: Instant,
    last_started: DateTime<Utc>,
    /// The number of the next batch, and where each source stands before it.
    batch: i64,
    offsets: Vec<Offset>,
    watermarks: Watermarks,
    /// Whether the watermark alone can make an operator emit or forget rows.
    evicts: bool,
    planned: Option<(Planned, Measures)>,
    _claim: start::Claim,
}

pub struct About {
    /// It lasts as long as the checkpoint.
    pub id: Uuid,
    pub run_id: Uuid,
    pub name: Option<String>,
    pub sources: Vec<String>,
    pub sink: String,
}

/// In milliseconds since 1970.
#[derive(Default)]
struct Watermarks {
    /// That of the last batch. The next drops the rows up to it as late.
    last: i64,
    /// That of the next batch, which emits and evicts up to it.
    next: i64,
    /// How far each `withWatermark` has got in this run.
    each: Vec<i64>,
}

impl Stream {
    /// The copy of its starter's session that it runs in.
    pub fn session(&self) -> &Arc<Session> {
        &self.session
    }

    /// They change when a source may have new rows. Other processes' writes give no sign.
    pub fn signals(&self) -> Vec<watch::Receiver<()>> {
        self.sources.iter().filter_map(|source| source.signal()).collect()
    }

    /// Whether asking for new rows takes requests to an object store.
    pub fn is_remote(&self) -> bool {
        self.sources.iter().any(|source| source.is_remote())
    }

    /// Whether the next batch is one that an earlier run left unfinished.
    pub fn has_unfinished_batch(&self) -> bool {
        self.planned.is_some()
    }

    /// Whether there is a batch to run.
    pub async fn plan_batch(&mut self) -> Result<bool> {
        if self.planned.is_some() {
            return Ok(true);
        }
        let (mut resolver, mut measures) = (Resolver::new(&self.session)?, Measures::start());
        let mut ends = Vec::new();
        for (source, start) in self.sources.iter_mut().zip(&self.offsets) {
            ends.push(
                source.next(&mut resolver, start, self.request.trigger != Trigger::Once).await?,
            );
        }
        measures.lap("latestOffset");
        let is_due = ends != self.offsets || self.owes_batch()?;
        let checkpoint = self.checkpoint(&resolver)?;
        if let Some(checkpoint) = &checkpoint
            && (is_due || self.claim_checked.elapsed() > CLAIM_CHECK_INTERVAL)
        {
            checkpoint.check_claim().await?;
            self.claim_checked = Instant::now();
        }
        if !is_due {
            return Ok(false);
        }
        let planned = Planned {
            time_millis: measures.started.timestamp_millis(),
            late_millis: self.watermarks.last,
            watermark_millis: self.watermarks.next,
            starts: self.offsets.clone(),
            ends,
        };
        if let Some(checkpoint) = checkpoint {
            checkpoint.plan(self.batch, &planned).await?;
        }
        measures.lap("walCommit");
        self.planned = Some((planned, measures));
        Ok(true)
    }

    /// Gives the batch's number and rows, if they are for the function of `foreachBatch`.
    pub async fn run_batch(&mut self) -> Result<Option<(i64, HeldRows)>> {
        let (planned, mut measures) = self.planned.take().ok_or_else(not_planned)?;
        let mut resolver = Resolver::new(&self.session)?;
        resolver.set_query_time(planned.time_millis.saturating_mul(1000));
        resolver.set_seed_offset(self.seed_offset());
        let mut slices = Vec::new();
        for (source, (start, end)) in
            self.sources.iter_mut().zip(planned.starts.iter().zip(&planned.ends))
        {
            slices.push(source.read(&mut resolver, start, end).await?);
        }
        (resolver.streams.reads, resolver.streams.slices) = (self.reads.clone(), slices);
        measures.lap("getBatch");

        let (rows, shape) = resolve(&mut resolver, &self.request)?;
        if !resolver.streams.found.is_empty() || shape.operators.len() != self.states.len() {
            return Err(Error::unsupported("a change of the views that a running stream reads"));
        }
        measures.lap("queryPlanning");

        for (operator, state) in shape.operators.iter().zip(&mut self.states) {
            measures
                .operators
                .push(operator.run(resolver.executor(), state, self.request.mode, &planned).await?);
        }
        let handed = self.sink.write(&mut resolver, self.batch, rows).await?;
        measures.note_taps(&shape, self.sources.len());
        self.advance_watermark(&shape);
        self.planned = Some((planned, measures));
        Ok(handed.map(|rows| (self.batch, rows)))
    }

    /// Gives the batch's progress, as Spark's JSON.
    pub async fn commit_batch(&mut self) -> Result<Value> {
        let (planned, mut measures) = self.planned.take().ok_or_else(not_planned)?;
        measures.lap("addBatch");
        let checkpoint = self.checkpoint(&Resolver::new(&self.session)?)?;
        let mut committed =
            Committed { watermark_millis: self.watermarks.next, ..Committed::default() };
        for (source, end) in self.sources.iter_mut().zip(&planned.ends) {
            source.commit(end)?;
            committed.sources.push(match source.state() {
                Some(state) => Some(state.save(checkpoint.as_ref(), self.batch).await?),
                None => None,
            });
        }
        for state in &mut self.states {
            committed.operators.push(state.save(checkpoint.as_ref(), self.batch).await?);
        }
        if let Some(checkpoint) = checkpoint {
            checkpoint.commit(self.batch, &committed).await?;
        }
        measures.lap("commitOffsets");
        let progress = self.progress(&planned, &measures);
        (self.batch, self.offsets) = (self.batch + 1, planned.ends);
        (self.watermarks.last, self.last_started) = (planned.watermark_millis, measures.started);
        Ok(progress)
    }

    /// It is the same when a batch runs again. Seeds lie far apart, as each partition adds its index.
    fn seed_offset(&self) -> i64 {
        (self.about.id.as_u64_pair().0 as i64).wrapping_add(self.batch << 20)
    }

    /// A batch without rows, so that results do not wait for the next row to come.
    fn owes_batch(&self) -> Result<bool> {
        let setting = "spark.sql.streaming.noDataMicroBatches.enabled";
        Ok(self.evicts
            && self.watermarks.next > self.watermarks.last
            && self.request.trigger != Trigger::Once
            && self.session.settings().flag(setting)? != Some(false))
    }

    fn advance_watermark(&mut self, shape: &Shape) {
        let Watermarks { next, each, .. } = &mut self.watermarks;
        each.resize(shape.watermarks.len(), 0);
        for (own, (tap, delay_millis)) in each.iter_mut().zip(&shape.watermarks) {
            let latest = tap.seen().times.map(|times| times.latest.saturating_sub(*delay_millis));
            *own = latest.unwrap_or(0).max(*own);
        }
        let policy = self.session.settings().get("spark.sql.streaming.multipleWatermarkPolicy");
        let follows_fastest = policy.is_some_and(|it| it.trim().eq_ignore_ascii_case("max"));
        let agreed = if follows_fastest { each.iter().max() } else { each.iter().min() };
        *next = agreed.copied().unwrap_or(0).max(*next);
    }

    fn checkpoint(&self, resolver: &Resolver) -> Result<Option<Checkpoint>> {
        let open = |location| Checkpoint::open(resolver.access(), location, self.about.run_id);
        self.checkpoint.as_ref().map(open).transpose()
    }
}

/// A cache would hide the taps.
fn resolve(resolver: &mut Resolver, request: &WriteStream) -> Result<(Relation, Shape)> {
    let Relation { plan, names } =
        without_watermarks(resolver.without_caches(|it| it.relation(&request.input))?);
    if !resolver.is_stream(&plan) && resolver.streams.reads.is_empty() {
        let message = "writeStream needs a DataFrame that comes from readStream.";
        return Err(Error::analysis("WRITE_STREAM_NOT_ALLOWED", "42601", message));
    }
    let plan = resolver.tap(Role::Output, None, plan)?;
    let shape = Shape::of(&plan, request.mode, resolver.streams.reads.len())?;
    let rows = Relation { plan, names };
    shape.drop_unread_times(&rows)?;
    Ok((rows, shape))
}

fn not_planned() -> Error {
    Error::internal("A stream has no batch planned.")
}
