//! Sessions: one for each user and session id, until it is released or has been idle too long.

mod blobs;
mod registry;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use deltawire_engine::without_secrets;
use deltawire_syntax::connect::Blobs;
use deltawire_syntax::plan::HeldRows;
use deltawire_types::{Error, Result};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use uuid::Uuid;

pub use blobs::{BlobStore, MAX_BLOB_BYTES};
pub use registry::{Caller, Sessions};

use crate::activity::{Entry, Kind, Origin};
use crate::errors;
use crate::operation::Operations;
use crate::server::Shared;
use crate::streams::Streams;

const REMEMBERED_ERRORS: usize = 20;

pub struct Session {
    pub user: String,
    /// As the client spelled it.
    pub id: String,
    /// Fresh for each session, so that a client notices when its session was replaced.
    pub server_id: String,
    pub opened: Instant,
    pub engine: Arc<deltawire_engine::Session>,
    pub operations: Operations,
    pub streams: Streams,
    /// Shared with its clones.
    pub blobs: Arc<BlobStore>,
    pub checkpoints: Mutex<HashMap<String, HeldRows>>,
    errors: Mutex<VecDeque<(Uuid, Error)>>,
}

impl Blobs for Session {
    fn read(&self, hash: &str) -> Result<Option<Bytes>> {
        self.engine.hold_upload(self.blobs.length(hash))?;
        self.blobs.read(hash)
    }

    fn checkpoint(&self, id: &str) -> Option<HeldRows> {
        self.checkpoints.lock().get(id).cloned()
    }
}

impl Session {
    fn new(user: &str, id: &str, engine: Arc<deltawire_engine::Session>) -> Self {
        Self {
            user: user.to_owned(),
            id: id.to_owned(),
            server_id: Uuid::new_v4().to_string(),
            opened: Instant::now(),
            engine,
            operations: Operations::default(),
            streams: Streams::default(),
            blobs: Arc::default(),
            checkpoints: Mutex::default(),
            errors: Mutex::default(),
        }
    }

    fn clone_as(&self, id: &str) -> Self {
        Self {
            blobs: Arc::clone(&self.blobs),
            checkpoints: Mutex::new(self.checkpoints.lock().clone()),
            ..Self::new(&self.user, id, self.engine.fork())
        }
    }

    /// Opens the record of a statement, which `stop` cancels.
    pub fn begin(&self, shared: &Shared, id: Uuid, stop: CancellationToken, kind: Kind) -> Entry {
        let origin = Origin { user: self.user.clone(), session: self.id.clone(), id, stop };
        shared.activity.begin(origin, kind)
    }

    /// Keeps the error for `FetchErrorDetails`, and gives its status.
    pub fn report(&self, error: Error) -> Status {
        if error.condition() == "INTERNAL_ERROR" {
            tracing::error!(session = self.id, "{}", without_secrets(error.message()));
        }
        let id = Uuid::new_v4();
        let status = errors::to_status(&error, Some(id));
        let mut errors = self.errors.lock();
        errors.push_front((id, error));
        errors.truncate(REMEMBERED_ERRORS);
        status
    }

    pub fn reported(&self, id: Uuid) -> Option<Error> {
        self.errors.lock().iter().find(|(known, _)| *known == id).map(|(_, error)| error.clone())
    }
}
