//! A session's streaming queries. Each has a `driver` task, which runs its batches as statements.

mod callback;
pub mod commands;
mod driver;
mod query;

use std::sync::Arc;

use deltawire_engine::streaming::{ALREADY_RUNNING, Stream, shown_time};
use deltawire_proto::spark::connect::{StreamingQueryEventType, StreamingQueryListenerEvent};
use deltawire_syntax::plan::WriteStream;
use deltawire_types::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{broadcast, watch};
use uuid::Uuid;

use self::driver::Driver;
pub use self::query::Query;
use crate::errors::cancelled;
use crate::operation::Operation;
use crate::server::Shared;
use crate::session::Session;

const REMEMBERED_ENDS: usize = 100;
/// A listener that falls further behind misses events.
const BUFFERED_EVENTS: usize = 1024;

#[derive(Default)]
pub struct Streams {
    state: Mutex<State>,
    /// Held while one starts, so that two cannot take the same name.
    starting: tokio::sync::Mutex<()>,
    /// How the last one ended, until the client resets it. A failure is kept over a later success.
    last_end: watch::Sender<Option<Result<()>>>,
}

#[derive(Default)]
struct State {
    /// Oldest first.
    queries: Vec<Arc<Query>>,
    listeners: Option<broadcast::Sender<StreamingQueryListenerEvent>>,
    is_closed: bool,
}

/// Returns once the query runs.
pub async fn start(
    shared: &Arc<Shared>,
    session: &Arc<Session>,
    operation: &Operation,
    request: WriteStream,
) -> Result<Arc<Query>> {
    let _alone = session.streams.starting.lock().await;
    if let Some(name) = &request.name
        && session.streams.active().iter().any(|query| query.about.name.as_ref() == Some(name))
    {
        let message = format!("A query named {name} is already running in this session.");
        return Err(Error::new(ErrorKind::IllegalArgument, "STREAM_NAME_IN_USE", "42710", message));
    }
    // A stream counts as one unfinished statement for as long as it runs.
    let place = shared.scheduler.admit(&session.user)?;
    let mut stream = open(shared, session, &request).await?;
    let recovered = stream.recover().await;
    let query = Arc::new(Query::new(Arc::clone(&stream.about), operation));
    let driver = Driver::new(shared, session, &query, place, stream, &request)?;
    session.streams.add(&query)?;
    shared.scheduler.supervise(driver.run(recovered));
    Ok(query)
}

async fn open(shared: &Shared, session: &Session, request: &WriteStream) -> Result<Stream> {
    let error = match session.engine.start_stream(request.clone()).await {
        Err(error) if error.condition() == ALREADY_RUNNING => error,
        outcome => return outcome,
    };
    if session.engine.settings().flag("spark.sql.streaming.stopActiveRunOnRestart")? != Some(true) {
        return Err(error);
    }
    let own = shared.sessions.all().into_iter().filter(|(other, _)| other.user == session.user);
    let mut running = own.flat_map(|(other, _)| other.streams.active());
    let is_rival =
        |query: &Arc<Query>| error.parameters().contains(&("id", query.about.id.to_string()));
    let Some(rival) = running.find(is_rival) else {
        return Err(error.adding("That stops only a query of your own."));
    };
    rival.stop().await;
    session.engine.start_stream(request.clone()).await
}

impl Streams {
    /// Those that run, and the last that have ended.
    pub fn all(&self) -> Vec<Arc<Query>> {
        self.state.lock().queries.clone()
    }

    pub fn active(&self) -> Vec<Arc<Query>> {
        self.state.lock().queries.iter().filter(|query| query.is_active()).cloned().collect()
    }

    /// Stops the chosen ones, and names the operations that started them.
    pub fn interrupt(&self, chosen: impl Fn(&Query) -> bool) -> Vec<Uuid> {
        let chosen = self.active().into_iter().filter(|query| chosen(query));
        chosen.inspect(|query| query.end_with(Ok(()))).map(|query| query.operation).collect()
    }

    /// Stops all with this outcome, and starts no more.
    pub fn close(&self, outcome: &Result<()>) {
        let mut state = self.state.lock();
        state.is_closed = true;
        state.queries.iter().for_each(|query| query.end_with(outcome.clone()));
    }

    fn add(&self, query: &Arc<Query>) -> Result<()> {
        let State { queries, is_closed, .. } = &mut *self.state.lock();
        if *is_closed {
            return Err(cancelled(false));
        }
        let ended = queries.iter().filter(|query| !query.is_active()).count();
        let mut surplus = ended.saturating_sub(REMEMBERED_ENDS);
        queries.retain(|query| {
            let is_forgotten = surplus > 0 && !query.is_active();
            surplus -= usize::from(is_forgotten);
            !is_forgotten
        });
        queries.push(Arc::clone(query));
        Ok(())
    }

    fn announce(&self, kind: StreamingQueryEventType, event: impl FnOnce() -> Value) {
        if let Some(listeners) = &self.state.lock().listeners {
            let event_json = event().to_string();
            let _ =
                listeners.send(StreamingQueryListenerEvent { event_json, event_type: kind.into() });
        }
    }

    fn listen(&self) -> broadcast::Receiver<StreamingQueryListenerEvent> {
        let mut state = self.state.lock();
        state.listeners.get_or_insert_with(|| broadcast::Sender::new(BUFFERED_EVENTS)).subscribe()
    }
}

fn now() -> String {
    shown_time(chrono::Utc::now().timestamp_millis())
}
