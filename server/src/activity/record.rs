//! What is known of one statement. All its text is bounded, and free of secrets.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use deltawire_engine::{Trace, without_secrets};
use deltawire_types::Error;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

const MAX_STATEMENT_BYTES: usize = 16 << 10;
const MAX_MESSAGE_BYTES: usize = 2 << 10;
const SUMMARY_BYTES: usize = 300;

pub struct Origin {
    pub user: String,
    pub session: String,
    pub id: Uuid,
    /// Cancels the statement.
    pub stop: CancellationToken,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Resolves a plan, and does not run it.
    Analysis,
    Query,
    Write,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Queued,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

pub struct Record {
    pub number: u64,
    pub origin: Origin,
    pub trace: Arc<Trace>,
    arrived: (DateTime<Utc>, Instant),
    rows: AtomicU64,
    state: Mutex<State>,
}

struct State {
    kind: Kind,
    phase: Phase,
    statement: String,
    took: Option<Duration>,
    error: Option<(&'static str, String)>,
}

impl Record {
    pub(super) fn new(number: u64, origin: Origin, kind: Kind) -> Self {
        let state =
            State { kind, phase: Phase::Queued, statement: String::new(), took: None, error: None };
        Self {
            number,
            origin,
            trace: Arc::default(),
            arrived: (Utc::now(), Instant::now()),
            rows: AtomicU64::new(0),
            state: Mutex::new(state),
        }
    }

    pub fn start(&self) {
        let mut state = self.state.lock();
        if state.phase == Phase::Queued {
            state.phase = Phase::Running;
        }
    }

    /// Keeps the first description that it is given.
    pub fn describe<T: AsRef<str>>(&self, statement: impl FnOnce() -> T) {
        if self.state.lock().statement.is_empty() {
            let text = without_secrets(&cut(statement().as_ref().trim(), MAX_STATEMENT_BYTES));
            self.state.lock().statement = text;
        }
    }

    pub fn set_kind(&self, kind: Kind) {
        self.state.lock().kind = kind;
    }

    pub fn add_rows(&self, rows: usize) {
        self.rows.fetch_add(rows as u64, Ordering::Relaxed);
    }

    /// Whether this was its first end.
    pub(super) fn end(&self, error: Option<&Error>) -> bool {
        let mut state = self.state.lock();
        if state.took.is_some() {
            return false;
        }
        state.took = Some(self.arrived.1.elapsed());
        state.phase = match error.map(Error::condition) {
            None => Phase::Succeeded,
            Some("OPERATION_CANCELED") => Phase::Cancelled,
            Some(_) => Phase::Failed,
        };
        // A message may quote a secret of the statement without the words that give it away.
        let quotes_secret = state.statement.contains(deltawire_engine::REDACTED);
        state.error = error.map(|error| {
            let message = if quotes_secret { "" } else { error.message() };
            (error.condition(), without_secrets(&cut(message, MAX_MESSAGE_BYTES)))
        });
        true
    }

    pub fn has_ended(&self) -> bool {
        self.state.lock().took.is_some()
    }

    pub fn kind(&self) -> Kind {
        self.state.lock().kind
    }

    pub fn phase(&self) -> Phase {
        self.state.lock().phase
    }

    pub fn rows(&self) -> u64 {
        self.rows.load(Ordering::Relaxed)
    }

    pub fn took(&self) -> Duration {
        self.state.lock().took.unwrap_or_else(|| self.arrived.1.elapsed())
    }

    pub fn for_list(&self) -> Value {
        self.to_json(SUMMARY_BYTES)
    }

    /// Has no error message, which may quote rows.
    pub(super) fn for_audit(&self) -> Value {
        let mut json = self.to_json(usize::MAX);
        json.as_object_mut().map(|fields| fields.shift_remove("number"));
        json
    }

    pub fn in_full(&self) -> Value {
        let mut json = self.to_json(usize::MAX);
        json["placement"] = json!(self.trace.placement());
        let state = self.state.lock();
        json["message"] = json!(state.error.as_ref().map(|(_, message)| message));
        // A plan shows constants without the names that would mark them as secret.
        let has_secret = state.statement.contains(deltawire_engine::REDACTED);
        json["plan"] = json!((!has_secret).then(|| without_secrets(&self.trace.plans())));
        json
    }

    fn to_json(&self, statement_bytes: usize) -> Value {
        let (took, files) = (self.took(), self.trace.files());
        let state = self.state.lock();
        json!({
            "number": self.number,
            "user": self.origin.user,
            "session": self.origin.session,
            "operation": self.origin.id.to_string(),
            "kind": state.kind,
            "statement": cut(&state.statement, statement_bytes),
            "state": state.phase,
            "condition": state.error.as_ref().map(|(condition, _)| condition),
            "arrived": super::audit::time(self.arrived.0),
            "seconds": took.as_secs_f64(),
            "rows": self.rows(),
            "files_read": files.read,
            "files_skipped": files.skipped,
        })
    }
}

fn cut(text: &str, bytes: usize) -> String {
    match text.get(..text.floor_char_boundary(bytes)) {
        Some(start) if start.len() < text.len() => format!("{start}…"),
        _ => text.to_owned(),
    }
}
