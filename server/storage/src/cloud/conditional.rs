//! Put-if-absent over a network: whether a store has it, and what became of a put that failed.

use std::time::Duration;

use bytes::Bytes;
use deltawire_types::{Error, ErrorKind, Result};
use object_store::path::Path;
use object_store::{Error as StoreError, ObjectStore, ObjectStoreExt, PutMode};
use uuid::Uuid;

use super::CloudStore;
use super::failure::storage_error;
use crate::Put;

/// The condition of a put that may have landed, or may yet.
pub const OUTCOME_UNKNOWN: &str = UNKNOWN.0;
const UNKNOWN: (&str, &str) = ("WRITE_OUTCOME_UNKNOWN", "40003");
pub(super) const PROBE_PREFIX: &str = ".deltawire-probe-";
const MOST_ATTEMPTS: u32 = 4;
const PAUSE: Duration = Duration::from_millis(100);

impl CloudStore {
    /// A request that failed may have landed, or may still be on its way. Only a file under that
    /// name settles it, so this repeats the put until there is one, and then looks whose it is.
    pub(crate) async fn put_if_absent(&self, path: &Path, bytes: Bytes) -> Result<Put> {
        self.check_writable(path).await?;
        let mut attempts = 0;
        loop {
            attempts += 1;
            let mut failure =
                match self.put_opts(path, bytes.clone().into(), PutMode::Create.into()).await {
                    Ok(_) => return Ok(Put::Created),
                    Err(failure) => failure,
                };
            let is_refusal = matches!(
                failure,
                StoreError::PermissionDenied { .. } | StoreError::NotFound { .. }
            );
            // S3 also answers with a clash while another put is under way, which may then fail.
            match async { self.get(path).await?.bytes().await }.await {
                Ok(found) if found == bytes => return Ok(Put::Created),
                Ok(_) => return Ok(Put::AlreadyExists),
                Err(StoreError::NotFound { .. } | StoreError::PermissionDenied { .. })
                    if is_refusal && attempts == 1 =>
                {
                    return Err(failure.into());
                }
                Err(StoreError::NotFound { .. }) => {}
                Err(unread) => failure = unread,
            }
            if attempts == MOST_ATTEMPTS {
                let (place, cause) = (&self.bucket.spelling, Error::from(failure));
                let message =
                    format!("{place}/{path} may or may not be written: {}", cause.message());
                return Err(Error::new(ErrorKind::Execution, UNKNOWN.0, UNKNOWN.1, message));
            }
            tokio::time::sleep(PAUSE * attempts).await;
        }
    }

    /// Some stores take the condition and overwrite all the same, which would lose commits. The
    /// first write tries it beside its own file, where the credentials are sure to reach.
    pub(super) async fn check_writable(&self, beside: &Path) -> Result<()> {
        let trial = async || {
            if self.probe(beside).await? {
                return Ok(());
            }
            // This is not remembered, as the trial's file may have been deleted with its folder.
            let place = &self.bucket.spelling;
            Err(Error::unsupported(format_args!("writing to {place}, which cannot put-if-absent")))
        };
        self.keeps_existing.get_or_try_init(trial).await.copied()
    }

    async fn probe(&self, beside: &Path) -> Result<bool> {
        let name = format!("{PROBE_PREFIX}{}", Uuid::new_v4());
        let path = beside.parent().unwrap_or_default().join(name);
        let put = || self.client.put_opts(&path, "probe".into(), PutMode::Create.into());
        let second = match put().await {
            Ok(_) | Err(StoreError::AlreadyExists { .. }) => {
                let second = put().await;
                // If it stays, listings leave it out.
                let _ = self.client.delete(&path).await;
                second
            }
            failure => failure,
        };
        match second {
            Err(StoreError::AlreadyExists { .. } | StoreError::Precondition { .. }) => Ok(true),
            Ok(_) | Err(StoreError::NotImplemented { .. }) => Ok(false),
            Err(failure) => Err(storage_error(format!(
                "Cannot write to {}, as a trial put-if-absent failed: {}",
                self.bucket.spelling,
                self.censor.describe(&failure)
            ))),
        }
    }
}
