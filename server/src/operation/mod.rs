//! Running operations. Each `ExecutePlan` starts a [`Job`] through the scheduler, which fills the
//! operation's [`Responses`]; any number of successive streams read them on the network runtime.

mod batches;
mod job;
mod journal;
mod metrics;
mod progress;
mod responses;
mod size;
pub mod statement;
mod table;

use std::sync::atomic::{AtomicBool, Ordering};

use tokio_util::sync::CancellationToken;
use uuid::Uuid;

pub use deltawire_proto::spark::connect::get_status_response::operation_status::OperationState;
pub use job::{Delivery, Job};
pub use journal::WriteJournal;
pub use responses::{Cursor, Payload, Responses};
pub use table::{Operations, Started};

pub struct Operation {
    pub id: Uuid,
    pub tags: Vec<String>,
    /// Whether it outlives the stream that reads it.
    pub reattachable: bool,
    pub responses: Responses,
    writes: AtomicBool,
    stop: CancellationToken,
}

impl Operation {
    pub fn new(id: Uuid, tags: Vec<String>, reattachable: bool) -> Self {
        Self {
            id,
            tags,
            reattachable,
            responses: Responses::default(),
            writes: AtomicBool::new(false),
            stop: CancellationToken::new(),
        }
    }

    /// Whether it was still running.
    pub fn cancel(&self) -> bool {
        let was_running = self.responses.abort(crate::errors::cancelled(self.writes()));
        self.stop.cancel();
        was_running
    }

    fn writes(&self) -> bool {
        self.writes.load(Ordering::SeqCst)
    }

    fn is_running(&self) -> bool {
        self.responses.state() == OperationState::Running
    }
}
