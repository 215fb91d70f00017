//! A session's operations: those that can still be read, and the ids of those that cannot.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use deltawire_types::Result;
use parking_lot::Mutex;
use uuid::Uuid;

use super::{Operation, OperationState};
use crate::errors::{already_started, cancelled, invalid_handle};

/// What a client that never releases may leave behind in results that were sent in full.
const MAX_DELIVERED_BYTES: usize = 64 << 20;
const MAX_DELIVERED_OPERATIONS: usize = 256;
const REMEMBERED_OPERATIONS: usize = 1000;

#[derive(Default)]
pub struct Operations(Mutex<State>);

#[derive(Default)]
struct State {
    live: HashMap<Uuid, Arc<Operation>>,
    recent: VecDeque<(Uuid, OperationState)>,
    /// Never forgotten, unlike `recent`.
    writes: HashSet<Uuid>,
    closed: bool,
}

pub enum Started {
    New(Arc<Operation>),
    /// The request was resent while its operation could still be read.
    Before(Arc<Operation>),
}

impl Operations {
    pub fn start(&self, operation: Operation) -> Result<Started> {
        let mut state = self.0.lock();
        if state.closed {
            return Err(cancelled(false));
        }
        if let Some(existing) = state.live.get(&operation.id) {
            return Ok(Started::Before(Arc::clone(existing)));
        }
        if state.remembers(operation.id) {
            return Err(already_started(operation.id));
        }
        state.trim_delivered();
        let operation = Arc::new(operation);
        state.live.insert(operation.id, Arc::clone(&operation));
        Ok(Started::New(operation))
    }

    pub fn find(&self, id: Uuid) -> Result<Arc<Operation>> {
        let state = self.0.lock();
        state.live.get(&id).cloned().ok_or_else(|| {
            if state.remembers(id) {
                let message = "is an operation that was released, or left unread for too long.";
                invalid_handle("INVALID_HANDLE.OPERATION_ABANDONED", id, message)
            } else {
                invalid_handle("INVALID_HANDLE.OPERATION_NOT_FOUND", id, "is no operation.")
            }
        })
    }

    pub fn states(&self) -> HashMap<Uuid, OperationState> {
        let state = self.0.lock();
        let live = state.live.values().map(|operation| (operation.id, operation.responses.state()));
        state.recent.iter().copied().chain(live).collect()
    }

    /// Succeeds once for each id in the life of the session.
    pub fn claim_write(&self, id: Uuid) -> Result<()> {
        if self.0.lock().writes.insert(id) { Ok(()) } else { Err(already_started(id)) }
    }

    /// Cancels the chosen operations, and names those that were running.
    pub fn interrupt(&self, chosen: impl Fn(&Operation) -> bool) -> Vec<Uuid> {
        let state = self.0.lock();
        state.live.values().filter(|op| chosen(op) && op.cancel()).map(|op| op.id).collect()
    }

    pub fn remove(&self, id: Uuid) {
        self.0.lock().remove(id);
    }

    pub fn unfinished(&self) -> usize {
        self.0.lock().live.values().filter(|operation| operation.is_running()).count()
    }

    /// Cancels the reads whose client has been gone for longer than `patience`, or with `None` all
    /// reads. Tells whether any operation still runs or has something to send.
    pub fn drain(&self, patience: Option<Duration>) -> bool {
        let is_awaited = |operation: &&Arc<Operation>| {
            let left = operation.responses.unattended();
            let is_wanted = patience.is_some_and(|patience| {
                left.is_none_or(|left| !left.delivered && left.duration < patience)
            });
            let is_awaited = is_wanted || (operation.writes() && operation.is_running());
            if !is_awaited {
                operation.cancel();
            }
            is_awaited
        };
        self.0.lock().live.values().filter(is_awaited).count() > 0
    }

    /// `timeout` is how long an operation waits for its client to come back.
    pub fn abandon_unattended(&self, timeout: Duration) {
        let mut state = self.0.lock();
        let is_abandoned = |operation: &&Arc<Operation>| {
            operation.responses.unattended().is_some_and(|left| left.duration > timeout)
        };
        let ids: Vec<_> = state.live.values().filter(is_abandoned).map(|op| op.id).collect();
        ids.into_iter().for_each(|id| state.remove(id));
    }

    pub fn close(&self) {
        let mut state = self.0.lock();
        state.closed = true;
        for (_, operation) in state.live.drain() {
            operation.cancel();
        }
    }
}

impl State {
    fn remembers(&self, id: Uuid) -> bool {
        self.writes.contains(&id) || self.recent.iter().any(|(known, _)| *known == id)
    }

    fn remove(&mut self, id: Uuid) {
        if let Some(operation) = self.live.remove(&id) {
            operation.cancel();
            self.recent.push_front((id, operation.responses.state()));
            self.recent.truncate(REMEMBERED_OPERATIONS);
        }
    }

    fn trim_delivered(&mut self) {
        let mut delivered: Vec<_> = (self.live.values())
            .filter_map(|operation| Some((operation.id, operation.responses.unattended()?)))
            .filter(|(_, left)| left.delivered)
            .collect();
        delivered.sort_unstable_by_key(|(_, left)| left.duration);
        let mut bytes = 0;
        for (newer, (id, left)) in delivered.into_iter().enumerate() {
            bytes += left.bytes;
            if bytes > MAX_DELIVERED_BYTES || newer >= MAX_DELIVERED_OPERATIONS {
                self.remove(id);
            }
        }
    }
}
