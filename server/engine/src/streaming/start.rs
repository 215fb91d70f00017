//! Starts a run of a query: checks it, claims its checkpoint, and finds where the last run stopped.

use std::sync::Arc;
use std::time::Instant;

use deltawire_storage::Location;
use deltawire_syntax::plan::{Trigger, WriteStream};
use deltawire_types::{Error, ErrorKind, Result};
use itertools::Itertools;
use uuid::Uuid;

use super::checkpoint::{Checkpoint, Committed, Last};
use super::progress::Measures;
use super::sink::Kind;
use super::source::{Run, other_sources};
use super::state::{State, other_operators};
use super::{About, Stream, Watermarks, resolve};
use crate::resolve::Resolver;
use crate::{Engine, Session};

/// The condition of a start on a checkpoint that is in use. Its parameter `id` is the query's.
pub const ALREADY_RUNNING: &str = "CONCURRENT_QUERY";

/// Keeps other runs of the query from starting on this server.
pub(super) struct Claim(Arc<Engine>, Uuid);

impl Session {
    /// Call [`Stream::recover`] next.
    pub async fn start_stream(self: &Arc<Self>, request: WriteStream) -> Result<Stream> {
        let session = self.fork();
        session.settings().refuse_overrides(&request.options)?;
        let mut resolver = Resolver::new(&session)?;
        let (rows, shape) = resolve(&mut resolver, &request)?;
        let kind = Kind::of(&mut resolver, &request).await?;
        let pool = &self.engine().executor.resources.pool;
        let states =
            shape.operators.iter().map(|it| State::new(it.layout()?, pool)).try_collect()?;

        let (location, run_id) = (checkpoint_location(self, &request, &kind)?, Uuid::new_v4());
        let mut id = Uuid::new_v4();
        if let Some(location) = &location {
            let checkpoint = Checkpoint::open(resolver.access(), location, run_id)?;
            id = checkpoint.query_id().await?;
            if !kind.resumes(request.mode) && checkpoint.last().await?.is_some() {
                let message = format!(
                    "The memory sink has lost the rows of the earlier run. Delete {location} to start over."
                );
                return Err(Error::analysis("STREAM_CHECKPOINT_NOT_RESUMABLE", "42K03", message));
            }
        }
        let claim = Claim::take(self.engine(), id)?;
        let sink = kind.open(self, &session, &request, rows.schema(), id).await?;
        let (reads, sources) = (resolver.streams.reads, resolver.streams.found);
        let about = About {
            id,
            run_id,
            name: request.name.clone(),
            sources: sources.iter().map(|source| source.description()).collect(),
            sink: sink.description(),
        };
        Ok(Stream {
            about: Arc::new(about),
            evicts: shape.evicts(request.mode),
            session,
            request,
            reads,
            sources,
            states,
            sink,
            checkpoint: location,
            claim_checked: Instant::now(),
            last_started: chrono::Utc::now(),
            batch: 0,
            offsets: Vec::new(),
            watermarks: Watermarks::default(),
            planned: None,
            _claim: claim,
        })
    }
}

impl Stream {
    /// Finds where each source stands. As in Spark, an error here ends the query, not its start.
    pub async fn recover(&mut self) -> Result<()> {
        let mut resolver = Resolver::new(&self.session)?;
        let checkpoint = self.checkpoint(&resolver)?;
        let mut last = None;
        if let Some(checkpoint) = &checkpoint {
            checkpoint.claim().await?;
            last = checkpoint.last().await?;
        }
        match last.zip(checkpoint.as_ref()) {
            Some((last, checkpoint)) => self.resume(checkpoint, last).await?,
            None => self.begin(&mut resolver, checkpoint.as_ref()).await?,
        }
        let is_finite = self.request.trigger == Trigger::AvailableNow;
        let run = Run { resumes: self.batch > 0, is_finite };
        for (source, start) in self.sources.iter_mut().zip(&self.offsets) {
            source.prepare(&mut resolver, start, run).await?;
        }
        Ok(())
    }

    /// A start at the present moment is stored, so that a restart before the first batch leaves no gap.
    async fn begin(
        &mut self,
        resolver: &mut Resolver,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<()> {
        let mut earlier = match checkpoint {
            Some(checkpoint) => checkpoint.start().await?.into_iter(),
            None => Vec::new().into_iter(),
        };
        let mut moments = Vec::new();
        for source in &self.sources {
            let start = match earlier.next().flatten().filter(|_| source.starts_now()) {
                Some(start) => start,
                None => source.first_offset(resolver).await?,
            };
            moments.push(source.starts_now().then(|| start.clone()));
            self.offsets.push(start);
        }
        match checkpoint.filter(|_| moments.iter().any(Option::is_some)) {
            Some(checkpoint) => checkpoint.set_start(&moments).await,
            None => Ok(()),
        }
    }

    async fn resume(&mut self, checkpoint: &Checkpoint, last: Last) -> Result<()> {
        let Last { batch, planned, is_committed, committed } = last;
        if [planned.starts.len(), planned.ends.len()] != [self.sources.len(); 2] {
            return Err(other_sources());
        }
        self.watermarks.last = planned.watermark_millis;
        self.watermarks.next = planned.watermark_millis;
        if let Some(Committed { watermark_millis, sources, operators }) = committed {
            if operators.len() != self.states.len() {
                return Err(other_operators());
            }
            self.watermarks.next = watermark_millis;
            for (state, saved) in self.states.iter_mut().zip(operators) {
                state.load(checkpoint, saved).await?;
            }
            for (source, saved) in self.sources.iter_mut().zip(sources) {
                match (source.state(), saved) {
                    (Some(state), Some(saved)) => state.load(checkpoint, saved).await?,
                    (None, None) => {}
                    _ => return Err(other_sources()),
                }
            }
        }
        if is_committed {
            (self.batch, self.offsets) = (batch + 1, planned.ends);
        } else {
            (self.batch, self.offsets) = (batch, planned.starts.clone());
            self.planned = Some((planned, Measures::start()));
        }
        Ok(())
    }
}

impl Claim {
    fn take(engine: &Arc<Engine>, id: Uuid) -> Result<Self> {
        if engine.running_streams.lock().insert(id) {
            return Ok(Self(Arc::clone(engine), id));
        }
        let message = format!(
            "The query {id} is already running on this checkpoint. Stop it first, or set \
             spark.sql.streaming.stopActiveRunOnRestart to have that done."
        );
        Err(Error::new(ErrorKind::IllegalState, ALREADY_RUNNING, "0A000", message).with("id", id))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.running_streams.lock().remove(&self.1);
    }
}

fn checkpoint_location(
    session: &Session,
    request: &WriteStream,
    sink: &Kind,
) -> Result<Option<Location>> {
    if let Some(given) = request.options.get("checkpointLocation") {
        return Location::parse(given).map(Some);
    }
    if let Some(parent) = session.settings().get("spark.sql.streaming.checkpointLocation") {
        let name = request.name.clone().unwrap_or_else(|| Uuid::new_v4().to_string());
        if name.contains('/') || name == "." || name == ".." {
            let message =
                format!("The query's name '{name}' is no name for its checkpoint's folder.");
            return Err(Error::analysis("INVALID_OPTION_VALUE", "22023", message));
        }
        return Location::parse(&parent)?.join(&name).map(Some);
    }
    if sink.needs_checkpoint() {
        let message = "A stream into a table needs the option checkpointLocation.";
        return Err(Error::analysis("STREAM_CHECKPOINT_NOT_SET", "42K03", message));
    }
    Ok(None)
}
