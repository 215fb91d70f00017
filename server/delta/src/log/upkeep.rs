//! When a table's log is checkpointed and cut.

use std::sync::Arc;
use std::time::Duration;

use deltawire_types::Result;
use tokio::time::Instant;

use super::Listing;
use super::checkpoint_reader::{Wanted, read_checkpoint, sidecars_of};
use super::checkpoint_writer::write_checkpoint;
use super::checksum::write_checksum;
use super::cleanup::{clean_up, cut_log, protected_before};
use crate::errors::missing_commit;
use crate::{AsOf, Snapshot, Table, now_millis, threads};

/// A checkpoint lists every file, so beyond this many it costs more than the commits it sums up.
const MOST_FILES_WITHOUT_REST: usize = 1000;
/// The next one then waits this many times as long as it took, and at least [`SHORTEST_REST`].
const REST_AFTER_CHECKPOINT: u32 = 4;
const SHORTEST_REST: Duration = Duration::from_secs(5);

/// What is to be written beside a commit.
pub(crate) struct FollowUp {
    pub(crate) version: i64,
    pub(crate) txn_id: String,
    pub(crate) in_commit_timestamp: Option<i64>,
    pub(crate) checksum: bool,
    pub(crate) checkpoint: bool,
}

impl Table {
    /// Writes a checkpoint of the latest version now.
    pub async fn checkpoint(&self) -> Result<()> {
        let snapshot = self.require_latest().await?;
        snapshot.protocol.check_writable(&snapshot.definition, self.location())?;
        let _alone = self.shared.checkpointing.lock().await;
        checkpoint_and_clean_up(snapshot).await
    }

    /// Sees to it that a version has a checkpoint that can be read. Deletes nothing.
    pub async fn checkpoint_at(&self, version: i64) -> Result<()> {
        let snapshot = self.snapshot(AsOf::Version(version)).await?;
        snapshot.protocol.check_writable(&snapshot.definition, self.location())?;
        let _alone = self.shared.checkpointing.lock().await;
        write_checkpoint(snapshot).await?;
        let listing = Listing::for_version(self.store(), Some(version)).await?;
        let written = listing.checkpoint_of(version);
        let written = written.ok_or_else(|| missing_commit(self.location(), version))?;
        read_checkpoint(self.store(), written, Wanted::State).await.map(drop)
    }

    /// Deletes the versions that were superseded at least `retention` ago, whatever the table's
    /// own retention. Returns the earliest version that is left.
    pub async fn truncate_history(&self, retention: Duration) -> Result<i64> {
        let latest = self.require_latest().await?;
        let retention = i64::try_from(retention.as_millis()).unwrap_or(i64::MAX);
        let kept_since = now_millis().saturating_sub(retention).saturating_add(1);
        let listing = Listing::whole(self.store()).await?;
        let earliest = listing.earliest_version().unwrap_or(latest.version);
        let first_kept = listing.last_commit_before(kept_since);
        let Some(first_kept) =
            first_kept.filter(|it| *it > earliest && *it >= protected_before(&latest))
        else {
            return Ok(earliest);
        };
        self.checkpoint_at(first_kept).await?;
        let _alone = self.shared.checkpointing.lock().await;
        cut_log(&latest, kept_since).await?;
        Ok(Listing::whole(self.store()).await?.earliest_version().unwrap_or(first_kept))
    }

    /// Whether the log holds a checkpoint that only a reader with `v2Checkpoint` can use.
    pub async fn has_v2_checkpoints(&self) -> Result<bool> {
        for checkpoint in &Listing::whole(self.store()).await?.checkpoints {
            if checkpoint.has_unique_name()
                || !sidecars_of(self.store(), checkpoint).await?.is_empty()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Writes a version's checksum, and starts its checkpoint. On disk the checksum is waited for:
    /// that takes next to no time, and the caller may then move or delete the folder.
    pub(crate) async fn follow_up(&self, due: FollowUp) {
        if !due.checksum && !due.checkpoint {
            return;
        }
        let (table, running) = (self.clone(), Arc::clone(&self.shared.following_up));
        let running = running.read_owned().await;
        let work = async move {
            if let Err(error) = table.write_beside_commit(due).await {
                tracing::warn!(%error, "a commit's checksum or checkpoint was not written");
            }
            drop(running);
        };
        if self.store().is_local() { work.await } else { drop(self.background().spawn(work)) }
    }

    async fn write_beside_commit(&self, due: FollowUp) -> Result<()> {
        let mut snapshot = self.require_latest().await?;
        if snapshot.version != due.version {
            snapshot = self.snapshot(AsOf::Version(due.version)).await?;
        }
        if due.checkpoint {
            self.checkpoint_later(Arc::clone(&snapshot));
        }
        if due.checksum {
            write_checksum(&snapshot, &due.txn_id, due.in_commit_timestamp).await?;
        }
        Ok(())
    }

    /// Checkpoints `snapshot` in the background. If they fall behind, only the newest is written.
    fn checkpoint_later(&self, snapshot: Arc<Snapshot>) {
        if self.shared.next_checkpoint.lock().replace(snapshot).is_some() {
            return;
        }
        let table = self.clone();
        self.background().spawn(async move {
            let mut rested = table.shared.rest_until.lock().await;
            if let Some(time) = rested.take() {
                table.background().rest_until(time).await;
            }
            let _alone = table.shared.checkpointing.lock().await;
            let Some(snapshot) = table.shared.next_checkpoint.lock().take() else { return };
            let (started, files) = (Instant::now(), snapshot.num_files());
            if let Err(error) = threads::apart(checkpoint_and_clean_up(snapshot)).await {
                let table = table.location();
                tracing::warn!(%table, %error, "a checkpoint or log clean-up failed");
            }
            let rest = SHORTEST_REST.max(started.elapsed() * REST_AFTER_CHECKPOINT);
            *rested = (files > MOST_FILES_WITHOUT_REST).then(|| Instant::now() + rest);
        });
    }
}

async fn checkpoint_and_clean_up(snapshot: Arc<Snapshot>) -> Result<()> {
    write_checkpoint(Arc::clone(&snapshot)).await?;
    clean_up(&snapshot).await
}
