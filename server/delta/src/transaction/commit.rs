//! Commits: check what others committed meanwhile, then claim the next version with a
//! put-if-absent.

use std::time::Duration;

use bytes::Bytes;
use deltawire_storage::{OUTCOME_UNKNOWN, Put};
use deltawire_types::{Error, ErrorKind, Result};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::{Operation, Transaction};
use crate::actions::{Action, CommitInfo, Metadata};
use crate::log::{FollowUp, commit_path, encode_commit, read_commit_info};
use crate::properties::{STAMPED_SINCE_TIME, STAMPED_SINCE_VERSION};
use crate::{Snapshot, now_millis};

const MOST_ATTEMPTS: u64 = 10_000;
const LONGEST_PAUSE_MILLIS: u64 = 50;
const ENGINE: &str = concat!("deltawire/", env!("CARGO_PKG_VERSION"));

impl Transaction {
    /// Returns the new version once it is durable.
    pub async fn commit(mut self, operation: Operation) -> Result<i64> {
        let outcome = self.claim_next_version(&operation).await;
        let has_files = self.new_files.maybe_committed && self.new_files.any();
        if let Some(reservation) = self.hudi_instant.get_mut() {
            reservation.is_used = has_files;
        }
        if outcome.is_err() {
            self.new_files.delete().await;
        } else if let Ok(definition) = self.definition() {
            let redefined = self.new_definition.is_some();
            self.table.keep_manifests_current(definition, redefined, &self.actions).await;
            if definition.has_uniform() {
                // The table keeps the failure to report, and tries again.
                drop(self.table.convert().await);
            }
        }
        outcome
    }

    pub fn omit_checksum(&mut self) {
        self.writes_checksum = false;
    }

    async fn claim_next_version(&mut self, operation: &Operation) -> Result<i64> {
        self.check_files_for_hudi()?;
        self.fit_files_for_iceberg(operation).await?;
        let table = self.table.clone();
        let mut checked = self.catch_up().await?;
        let harms_nobody = self.is_blind_append() && self.new_definition.is_none();
        let _turn = if harms_nobody { None } else { table.wait_for_turn().await };
        let _alone = table.shared.committing.lock().await;
        let id = Uuid::new_v4().to_string();
        for attempt in 0..MOST_ATTEMPTS {
            let latest = table.latest().await?;
            self.check_winners(checked.as_deref(), latest.as_deref()).await?;
            self.check_vacuums(checked.as_deref(), latest.as_deref()).await?;
            checked = latest;

            let version = checked.as_ref().map_or(0, |latest| latest.version + 1);
            let (entry, stamp) = self.entry(operation, &id, checked.as_deref()).await?;
            if self.put(version, entry, &id).await? {
                table.follow_up(self.follow_up(version, id, stamp)).await;
                return Ok(version);
            }
            let pause = rand::random_range(0..=attempt.min(LONGEST_PAUSE_MILLIS));
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
        let message = format!("Other writers took the next version {MOST_ATTEMPTS} times over.");
        let kind = ErrorKind::IllegalState;
        Err(Error::new(kind, "DELTA_MAX_COMMIT_RETRIES_EXCEEDED", "40000", message))
    }

    /// Whether the version is ours. A put can land and still report a failure, so the entry's
    /// `txnId` decides.
    async fn put(&mut self, version: i64, entry: Bytes, id: &str) -> Result<bool> {
        let store = self.table.store();
        let path = commit_path(store, version)?;
        self.new_files.maybe_committed = true;
        let outcome = store.put_if_absent_after(&path, entry, &self.syncs).await;
        self.table.note_commit();
        let failure = match outcome {
            Ok(put) => {
                self.new_files.maybe_committed = put == Put::Created;
                return Ok(put == Put::Created);
            }
            // The entry may yet land, so its files stay.
            Err(error) if error.condition() == OUTCOME_UNKNOWN => return Err(error),
            Err(error) => error,
        };
        let in_doubt = |doubt: &str, cause: &Error| {
            let (table, cause) = (store.location(), cause.message());
            let message = format!("Version {version} of {table} {doubt}: {cause}");
            Error::new(ErrorKind::Execution, "STORAGE_ERROR", "58030", message)
        };
        let found = read_commit_info(store, version)
            .await
            .map_err(|cause| in_doubt("may or may not be this write", &cause))?;
        if found.is_some_and(|info| info.text("txnId") == Some(id)) {
            // A disk that fails after the entry has its name has not promised to keep it.
            return Err(in_doubt("is this write, but may not survive a power cut", &failure));
        }
        self.new_files.maybe_committed = false;
        Err(failure)
    }

    /// The log entry that follows `last`, and its in-commit timestamp.
    async fn entry(
        &self,
        operation: &Operation,
        id: &str,
        last: Option<&Snapshot>,
    ) -> Result<(Bytes, Option<i64>)> {
        let definition = self.definition()?;
        let mut metadata = self.new_definition.as_ref().map(|new| new.metadata().clone());
        if let (Some(metadata), Some(last)) = (&mut metadata, last) {
            self.move_protection(metadata, last);
        }
        let mut stamp = None;
        if definition.properties().in_commit_timestamps_since().is_some() {
            let mut time = now_millis();
            if let Some(last) = last {
                time = time.max(self.table.commit_time(last).await?.saturating_add(1));
                metadata.iter_mut().for_each(|metadata| note_first_stamp(metadata, last, time));
            }
            stamp = Some(time);
        }
        let head = [
            Some(Action::CommitInfo(self.commit_info(operation, id, stamp))),
            metadata.map(Action::Metadata),
            self.new_protocol.clone().map(Action::Protocol),
            self.carried_clustering(last)?.map(Action::DomainMetadata),
        ];
        let actions = self.with_row_ids(last).await?;
        Ok((encode_commit(head.iter().flatten().chain(actions.iter()))?, stamp))
    }

    fn commit_info(&self, operation: &Operation, id: &str, stamp: Option<i64>) -> CommitInfo {
        // Spark cannot read a history in which a parameter is a JSON array or object.
        let parameters = operation.parameters.iter().map(|(key, value)| match value {
            Value::Null | Value::String(_) => (*key, value.clone()),
            other => (*key, other.to_string().into()),
        });
        let metrics = operation.metrics.iter().map(|(key, value)| (*key, value.to_string()));
        let is_vacuum = operation.name.starts_with("VACUUM");
        let isolation =
            if self.changes_rows() && !is_vacuum { "Serializable" } else { "SnapshotIsolation" };
        let fields: [(_, Value); 13] = [
            ("inCommitTimestamp", stamp.into()),
            ("timestamp", stamp.unwrap_or_else(now_millis).into()),
            ("userName", self.table.user.as_deref().into()),
            ("operation", operation.name.into()),
            ("operationParameters", parameters.collect()),
            ("readVersion", self.snapshot.as_ref().map(|read| read.version).into()),
            ("isolationLevel", isolation.into()),
            ("isBlindAppend", self.is_blind_append().into()),
            ("operationMetrics", metrics.collect()),
            ("userMetadata", operation.user_metadata.clone().into()),
            ("tags", self.row_tracking_tags()),
            ("engineInfo", ENGINE.into()),
            ("txnId", id.into()),
        ];
        let present = fields.into_iter().filter(|(_, value)| !value.is_null());
        CommitInfo(present.map(|(key, value)| (key.to_owned(), value)).collect::<Map<_, _>>())
    }

    fn follow_up(&self, version: i64, txn_id: String, stamp: Option<i64>) -> FollowUp {
        let interval = self.definition().map(|table| table.properties().checkpoint_interval());
        let checkpoint = version > 0 && interval.is_ok_and(|interval| version % interval == 0);
        let checksum = self.writes_checksum;
        FollowUp { version, txn_id, in_commit_timestamp: stamp, checksum, checkpoint }
    }
}

/// Keeps in the properties where in-commit timestamps began, if that was after version 0.
fn note_first_stamp(metadata: &mut Metadata, last: &Snapshot, time: i64) {
    let already_stamped = last.properties().in_commit_timestamps_since().is_some();
    for (key, now) in [(STAMPED_SINCE_VERSION, last.version + 1), (STAMPED_SINCE_TIME, time)] {
        let earlier = last.properties().get(key).map(str::to_owned);
        let value = if already_stamped { earlier } else { Some(now.to_string()) };
        metadata.configuration.extend(value.map(|value| (key.to_owned(), value)));
    }
}
