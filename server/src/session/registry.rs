//! Finds, makes and ends sessions.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use deltawire_engine::{Engine, Identity};
use deltawire_types::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use uuid::Uuid;

use super::Session;
use crate::errors::{invalid_handle, parse_id};

const REMEMBERED_RELEASES: usize = 1000;
const LONGEST_SWEEP_INTERVAL: Duration = Duration::from_secs(10);

/// What every request says of its session.
pub struct Caller<'a> {
    pub user: &'a str,
    pub session_id: &'a str,
    /// The server-side id in the responses so far, if there were any.
    pub observed_id: Option<&'a str>,
}

pub struct Sessions {
    engine: Arc<Engine>,
    idle_timeout: Duration,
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
    pub fn new(engine: Arc<Engine>, idle_timeout: Duration) -> Self {
        Self { engine, idle_timeout, state: Mutex::default() }
    }

    pub fn find_or_create(&self, caller: &Caller) -> Result<Arc<Session>> {
        let key = caller.key()?;
        let mut state = self.state.lock();
        if let Some(session) = state.find(&key, caller)? {
            return Ok(session);
        }
        let identity = Identity { user: caller.user.to_owned(), ..Identity::default() };
        let engine = self.engine.new_session(Arc::new(identity));
        let session = Arc::new(Session::new(caller.user, caller.session_id, engine));
        state.open.insert(key, Open { session: Arc::clone(&session), last_used: Instant::now() });
        tracing::debug!(user = caller.user, session = caller.session_id, "session opened");
        Ok(session)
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
        let session = Arc::new(original.clone_as(&id));
        state.open.insert(key, Open { session: Arc::clone(&session), last_used: Instant::now() });
        Ok(session)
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
        Ok(Some(session))
    }

    /// Run this on a big stack: dropping a session drops the plans of its views.
    pub async fn expire_forever(self: Arc<Self>) {
        loop {
            tokio::time::sleep(LONGEST_SWEEP_INTERVAL.min(self.idle_timeout / 4)).await;
            let is_expired = |_: &Key, open: &mut Open| {
                open.session.operations.abandon_unattended();
                // Requests, running operations and response streams each hold the session.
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
        Ok((self.user.to_owned(), parse_id(self.session_id)?))
    }

    fn error(&self, condition: &'static str, message: &str) -> Error {
        invalid_handle(condition, self.session_id, message)
    }
}
