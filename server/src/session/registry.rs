//! Finds, makes and ends sessions.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use deltawire_engine::{Engine, Identity};
use deltawire_types::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use uuid::Uuid;

use super::Session;
use crate::config::Config;
use crate::errors::{invalid_handle, parse_id, too_many};

const REMEMBERED_RELEASES: usize = 1000;
const LONGEST_SWEEP_INTERVAL: Duration = Duration::from_secs(10);

/// What every request says of its session.
pub struct Caller<'a> {
    pub identity: Arc<Identity>,
    pub session_id: &'a str,
    /// The server-side id in the responses so far, if there were any.
    pub observed_id: Option<&'a str>,
}

pub struct Sessions {
    engine: Arc<Engine>,
    idle_timeout: Duration,
    result_timeout: Duration,
    most_per_user: usize,
    state: Mutex<State>,
}

type Key = (String, Uuid);

#[derive(Default)]
struct State {
    open: HashMap<Key, Open>,
    released: VecDeque<Key>,
}

struct Open {
    session: Arc<Session>,
    last_used: Instant,
}

impl Sessions {
    pub fn new(engine: Arc<Engine>, config: &Config) -> Self {
        Self {
            engine,
            idle_timeout: Duration::from_secs(config.session_timeout),
            result_timeout: Duration::from_secs(config.result_timeout),
            most_per_user: config.max_sessions_per_user as usize,
            state: Mutex::default(),
        }
    }

    pub fn find_or_create(&self, caller: &Caller) -> Result<Arc<Session>> {
        let key = caller.key()?;
        let mut state = self.state.lock();
        if let Some(session) = state.find(&key, caller)? {
            return Ok(session);
        }
        let engine = self.engine.new_session(Arc::clone(&caller.identity));
        self.add(&mut state, key, Session::new(&caller.identity.user, caller.session_id, engine))
    }

    pub fn find(&self, caller: &Caller) -> Result<Arc<Session>> {
        let found = self.state.lock().find(&caller.key()?, caller)?;
        found.ok_or_else(|| caller.error("INVALID_HANDLE.SESSION_NOT_FOUND", "is no session."))
    }

    /// Opens a copy of `original`, under the id that was asked for or else a random one.
    pub fn open_clone(&self, original: &Session, id: Option<String>) -> Result<Arc<Session>> {
        let id = id.filter(|id| !id.is_empty()).unwrap_or_else(|| Uuid::new_v4().to_string());
        let refuse = |condition, why: &str| {
            let message = format!("A clone cannot have the id '{id}', which {why}.");
            Err(Error::new(ErrorKind::Execution, condition, "42K04", message)
                .with("targetSessionId", &id))
        };
        let Ok(key) = parse_id(&id).map(|id| (original.user.clone(), id)) else {
            return refuse("INVALID_CLONE_SESSION_REQUEST.TARGET_SESSION_ID_FORMAT", "is no UUID");
        };
        let mut state = self.state.lock();
        if state.open.contains_key(&key) {
            let condition = "INVALID_CLONE_SESSION_REQUEST.TARGET_SESSION_ID_ALREADY_EXISTS";
            return refuse(condition, "a session has");
        }
        if state.released.contains(&key) {
            let condition = "INVALID_CLONE_SESSION_REQUEST.TARGET_SESSION_ID_ALREADY_CLOSED";
            return refuse(condition, "a closed session had");
        }
        self.add(&mut state, key, original.clone_as(&id))
    }

    fn add(&self, state: &mut State, key: Key, session: Session) -> Result<Arc<Session>> {
        let open = state.open.keys().filter(|(user, _)| *user == session.user).count();
        if open >= self.most_per_user {
            return Err(too_many(open, "open sessions", "--max-sessions-per-user"));
        }
        tracing::debug!(user = session.user, session = session.id, "session opened");
        let session = Arc::new(session);
        state.open.insert(key, Open { session: Arc::clone(&session), last_used: Instant::now() });
        Ok(session)
    }

    /// Each with the time since its last request.
    pub fn all(&self) -> Vec<(Arc<Session>, Duration)> {
        let state = self.state.lock();
        state.open.values().map(|it| (Arc::clone(&it.session), it.last_used.elapsed())).collect()
    }

    /// See [`Operations::drain`](crate::operation::Operations::drain).
    pub fn drain(&self, patience: Option<Duration>) -> bool {
        self.all().iter().filter(|(session, _)| session.operations.drain(patience)).count() > 0
    }

    pub fn end_streams(&self, cause: &Error) {
        self.all().iter().for_each(|(session, _)| session.streams.close(&Err(cause.clone())));
    }

    pub fn cancel_everything(&self) {
        self.all().iter().for_each(|(session, _)| session.operations.close());
    }

    pub fn release(&self, caller: &Caller, allow_reconnect: bool) -> Result<Option<Arc<Session>>> {
        let key = caller.key()?;
        let mut state = self.state.lock();
        let Some(Open { session, .. }) = state.open.remove(&key) else { return Ok(None) };
        if !allow_reconnect {
            state.released.push_front(key);
            state.released.truncate(REMEMBERED_RELEASES);
        }
        session.operations.close();
        session.streams.close(&Ok(()));
        Ok(Some(session))
    }

    /// Run this on a big stack: dropping a session drops the plans of its views.
    pub async fn expire_forever(&self) {
        let interval = LONGEST_SWEEP_INTERVAL.min(self.idle_timeout.min(self.result_timeout) / 4);
        loop {
            tokio::time::sleep(interval).await;
            let is_expired = |_: &Key, open: &mut Open| {
                open.session.operations.abandon_unattended(self.result_timeout);
                // Requests, running operations, their responses and streams each hold the session.
                if Arc::strong_count(&open.session) > 1 {
                    open.last_used = Instant::now();
                }
                open.last_used.elapsed() > self.idle_timeout
            };
            let expired: Vec<_> = self.state.lock().open.extract_if(is_expired).collect();
            for (_, Open { session, .. }) in expired {
                tracing::info!(user = session.user, session = session.id, "session expired");
            }
        }
    }
}

impl State {
    /// A client that has seen another server-side id is never told that its session is merely
    /// missing, as it would then run its plan again.
    fn find(&mut self, key: &Key, caller: &Caller) -> Result<Option<Arc<Session>>> {
        let observed = caller.observed_id.filter(|id| !id.is_empty());
        match self.open.get_mut(key) {
            Some(open) if observed.is_none_or(|id| id == open.session.server_id) => {
                open.last_used = Instant::now();
                open.session.engine.set_identity(Arc::clone(&caller.identity));
                Ok(Some(Arc::clone(&open.session)))
            }
            None if self.released.contains(key) => {
                Err(caller.error("INVALID_HANDLE.SESSION_CLOSED", "is a session that was closed."))
            }
            None if observed.is_none() => Ok(None),
            _ => Err(caller.error(
                "INVALID_HANDLE.SESSION_CHANGED",
                "is a session that expired or was lost in a restart. Start a new one.",
            )),
        }
    }
}

impl Caller<'_> {
    fn key(&self) -> Result<Key> {
        Ok((self.identity.user.clone(), parse_id(self.session_id)?))
    }

    fn error(&self, condition: &'static str, message: &str) -> Error {
        invalid_handle(condition, self.session_id, message)
    }
}
