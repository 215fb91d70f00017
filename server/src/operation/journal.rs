//! A durable record of the writes whose session cannot vouch for them.
//!
//! A client that has seen a response names the server-side session in each request, and that id
//! does not survive a restart or an expiry. A write sent before any response has no such guard:
//! resent, it would open a new session and run again. So it first creates a file here.

use std::time::{Duration, SystemTime};

use deltawire_engine::Engine;
use deltawire_storage::{OUTCOME_UNKNOWN, Put, Store};
use deltawire_types::{Error, ErrorKind, Result};
use uuid::Uuid;

use crate::errors::{already_started, parse_id};
use crate::session::Session;

/// The last part is the version of the format, which is one file for each write. Only its name counts.
const FOLDER: &str = "_started_writes/v1";
/// Clients give up after minutes.
const RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);
const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct WriteJournal(Store);

impl WriteJournal {
    pub fn open(engine: &Engine) -> Result<Self> {
        engine.own_folder(FOLDER).map(Self)
    }

    /// Succeeds once for each operation, also across servers that share the warehouse.
    pub async fn claim(&self, session: &Session, operation: Uuid) -> Result<()> {
        let user = crc32fast::hash(session.user.as_bytes());
        let path = self.0.path(&format!("{user:08x}.{}.{operation}", parse_id(&session.id)?))?;
        match self.0.put_if_absent(&path, self.0.marker()).await {
            Ok(Put::Created) => Ok(()),
            Ok(Put::AlreadyExists) => Err(already_started(operation)),
            // Only the record is in doubt.
            Err(error) if error.condition() == OUTCOME_UNKNOWN => {
                let message = format!("The statement was not run. {}", error.message());
                Err(Error::new(ErrorKind::Execution, "STORAGE_ERROR", "58030", message))
            }
            Err(error) => Err(error),
        }
    }

    pub async fn expire_forever(self) {
        loop {
            if let Err(error) = self.expire().await {
                tracing::warn!("cannot clean up {}: {error}", self.0.location());
            }
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }

    async fn expire(&self) -> Result<()> {
        for record in self.0.list(self.0.root()).await? {
            if SystemTime::from(record.last_modified).elapsed().is_ok_and(|age| age > RETENTION) {
                self.0.delete(&record.location).await?;
            }
        }
        Ok(())
    }
}
