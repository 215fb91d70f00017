//! The bounded buffer between an operation and its client.
//!
//! The producer waits while too much is unsent. What was sent is kept for a client that reattaches,
//! until it is released or newer responses push it out, so the producer never waits for a release.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use deltawire_proto::spark::connect::DataType;
use deltawire_proto::spark::connect::execute_plan_response::{ObservedMetrics, ResponseType};
use deltawire_types::{Error, Result};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::Notify;
use uuid::Uuid;

use super::OperationState;
use crate::errors::invalid_cursor;

const MAX_UNSENT_BYTES: usize = 8 << 20;
/// More than sockets and HTTP/2 windows hold, which is what a broken connection loses.
const MAX_SENT_BYTES: usize = 32 << 20;
const RESPONSE_OVERHEAD_BYTES: usize = 256;

#[derive(Clone, Default)]
pub struct Payload {
    pub body: Option<ResponseType>,
    pub schema: Option<DataType>,
    pub metrics: Vec<ObservedMetrics>,
}

impl From<ResponseType> for Payload {
    fn from(body: ResponseType) -> Self {
        Self { body: Some(body), ..Self::default() }
    }
}

pub struct Responses {
    /// A response's id is this and its position.
    id_prefix: u64,
    state: Mutex<State>,
    changed: Notify,
}

struct State {
    sent: Queue,
    unsent: Queue,
    /// The position of the first of `unsent`.
    next: u64,
    outcome: Option<Result<()>>,
    /// Only the newest cursor may read.
    newest_cursor: u64,
    unattended_since: Option<Instant>,
}

/// The right to read, until another stream attaches.
#[derive(Clone, Copy)]
pub struct Cursor(u64);

pub struct Unattended {
    pub duration: Duration,
    /// Whether the operation has ended and all of it was sent.
    pub delivered: bool,
    pub bytes: usize,
}

#[derive(Default)]
struct Queue {
    payloads: VecDeque<(Payload, usize)>,
    bytes: usize,
}

impl Default for Responses {
    fn default() -> Self {
        let state = State {
            sent: Queue::default(),
            unsent: Queue::default(),
            next: 0,
            outcome: None,
            newest_cursor: 0,
            unattended_since: Some(Instant::now()),
        };
        let (id_prefix, _) = Uuid::new_v4().as_u64_pair();
        Self { id_prefix, state: Mutex::new(state), changed: Notify::new() }
    }
}

impl Responses {
    pub fn has_room(&self) -> bool {
        self.state.lock().unsent.bytes < MAX_UNSENT_BYTES
    }

    pub async fn room(&self) {
        self.when(|state| (state.unsent.bytes < MAX_UNSENT_BYTES).then_some(())).await;
    }

    /// Waits for room.
    pub async fn push(&self, payload: Payload) {
        self.room().await;
        self.change(|state| {
            if state.outcome.is_none() {
                state.unsent.push_back(payload);
            }
        });
    }

    /// Adds what may as well be lost, if the client has read all before it.
    pub fn offer(&self, payload: Payload) {
        self.change(|state| {
            if state.outcome.is_none() && state.unsent.payloads.is_empty() {
                state.unsent.push_back(payload);
            }
        });
    }

    /// Ends the operation after what it has pushed, unless it has ended already.
    pub fn finish(&self, outcome: Result<()>) {
        self.change(|state| {
            if state.outcome.is_none() {
                if outcome.is_ok() {
                    let body = ResponseType::ResultComplete(Default::default());
                    state.unsent.push_back(body.into());
                }
                state.outcome = Some(outcome);
            }
        });
    }

    /// Ends the operation at once, and tells whether it was still running.
    pub fn abort(&self, error: Error) -> bool {
        self.change(|state| {
            let running = state.outcome.is_none();
            if running {
                state.unsent = Queue::default();
                state.outcome = Some(Err(error));
            }
            running
        })
    }

    /// Starts reading after the response of that id, or from the first.
    pub fn attach(&self, after: Option<&str>) -> Result<Cursor> {
        self.change(|state| {
            let start = after.map_or(Ok(0), |id| self.position_after(id, state))?;
            if state.next - start > state.sent.payloads.len() as u64 {
                let message = "The responses to resume from are no longer kept.";
                return Err(invalid_cursor("INVALID_CURSOR.POSITION_NOT_AVAILABLE", message));
            }
            while state.next > start {
                state.sent.move_last_to_front_of(&mut state.unsent);
                state.next -= 1;
            }
            state.newest_cursor += 1;
            state.unattended_since = None;
            Ok(Cursor(state.newest_cursor))
        })
    }

    pub fn detach(&self, cursor: Cursor) {
        let mut state = self.state.lock();
        if state.newest_cursor == cursor.0 {
            state.unattended_since = Some(Instant::now());
        }
    }

    /// The next response and its id, or `None` after the last.
    pub async fn next(&self, cursor: Cursor) -> Result<Option<(Uuid, Payload)>> {
        let next = self.when(|state| {
            if state.newest_cursor != cursor.0 {
                let message = "Another stream now reads this operation.";
                return Some(Err(invalid_cursor("INVALID_CURSOR.DISCONNECTED", message)));
            }
            let Some(payload) = state.unsent.pop_front() else {
                return state.outcome.clone().map(|outcome| outcome.map(|()| None));
            };
            while state.sent.bytes > MAX_SENT_BYTES {
                state.sent.pop_front();
            }
            state.sent.push_back(payload.clone());
            state.next += 1;
            Some(Ok(Some((Uuid::from_u64_pair(self.id_prefix, state.next - 1), payload))))
        });
        let next = next.await;
        self.changed.notify_waiters();
        next
    }

    /// Forgets the response of that id and all before it.
    pub fn release_until(&self, id: &str) {
        let mut state = self.state.lock();
        // A release that a reattach has overtaken frees nothing.
        if let Ok(start) = self.position_after(id, &state) {
            while state.sent.payloads.len() as u64 > state.next - start {
                state.sent.pop_front();
            }
        }
    }

    pub fn state(&self) -> OperationState {
        match &self.state.lock().outcome {
            None => OperationState::Running,
            Some(Ok(())) => OperationState::Succeeded,
            Some(Err(error)) if error.condition() == "OPERATION_CANCELED" => {
                OperationState::Cancelled
            }
            Some(Err(_)) => OperationState::Failed,
        }
    }

    /// `None` while a stream is attached.
    pub fn unattended(&self) -> Option<Unattended> {
        let state = self.state.lock();
        Some(Unattended {
            duration: state.unattended_since?.elapsed(),
            delivered: state.outcome.is_some() && state.unsent.payloads.is_empty(),
            bytes: state.sent.bytes,
        })
    }

    /// At most `state.next`.
    fn position_after(&self, id: &str, state: &State) -> Result<u64> {
        match Uuid::try_parse(id).map(|id| id.as_u64_pair()) {
            Ok((prefix, position)) if prefix == self.id_prefix && position < state.next => {
                Ok(position + 1)
            }
            _ => {
                let message = format!("This operation has sent no response '{id}'.");
                Err(invalid_cursor("INVALID_CURSOR.POSITION_NOT_FOUND", message))
            }
        }
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.changed.notify_waiters();
        result
    }

    async fn when<T>(&self, mut ready: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(value) = ready(&mut self.state.lock()) {
                return value;
            }
            changed.await;
        }
    }
}

impl Queue {
    fn push_back(&mut self, payload: Payload) {
        let bytes = RESPONSE_OVERHEAD_BYTES
            + payload.body.as_ref().map_or(0, ResponseType::encoded_len)
            + payload.metrics.iter().map(Message::encoded_len).sum::<usize>();
        self.bytes += bytes;
        self.payloads.push_back((payload, bytes));
    }

    fn pop_front(&mut self) -> Option<Payload> {
        let (payload, bytes) = self.payloads.pop_front()?;
        self.bytes -= bytes;
        Some(payload)
    }

    fn move_last_to_front_of(&mut self, other: &mut Self) {
        if let Some((payload, bytes)) = self.payloads.pop_back() {
            self.bytes -= bytes;
            other.bytes += bytes;
            other.payloads.push_front((payload, bytes));
        }
    }
}
