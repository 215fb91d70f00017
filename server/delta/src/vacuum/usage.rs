//! Which of the files that the log names are still needed.

use std::collections::HashSet;

use deltawire_storage::Store;
use deltawire_types::Result;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;

use super::{PARALLEL_REQUESTS, Start};
use crate::actions::{Action, DeletionVectorDescriptor, Remove};
use crate::log::{Listing, read_commit, require_commit};
use crate::{Snapshot, deletion_vector};

pub(super) struct Usage {
    store: Store,
    needed: HashSet<Path>,
    /// Of needed files that the log places outside the table. A symbolic link can make that a second
    /// path to the table's own folder.
    needed_names: HashSet<String>,
    /// Inside the table only, so that a shallow clone never deletes its source's files.
    expired: HashSet<Path>,
    complete: bool,
}

impl Usage {
    /// Reads every commit that the log holds, as checkpoints forget removed files after the
    /// table's own retention, and `cutoff` may lie before that.
    pub(super) async fn of(snapshot: &Snapshot, cutoff: i64) -> Result<Self> {
        let store = snapshot.store();
        let mut usage = Self::new(store);
        for add in snapshot.files() {
            usage.note(&add.path, add.deletion_vector.as_ref(), true)?;
        }
        usage.needed.extend(crate::uniform::iceberg::files_in_use(snapshot).await?);
        usage.needed.extend(crate::uniform::hudi::files_in_use(snapshot).await?);
        for remove in snapshot.tombstones().await? {
            usage.note_removal(&remove, cutoff)?;
        }

        let mut commits = Listing::whole(store).await?.commits;
        commits.retain(|version, _| *version <= snapshot.version());
        usage.complete = commits.contains_key(&0);
        let log_begins = commits.values().next().map(|file| file.last_modified.timestamp_millis());
        let reads = stream::iter(commits.into_keys()).map(|version| read_commit(store, version));
        let mut reads = reads.buffered(PARALLEL_REQUESTS);
        while let Some(commit) = reads.try_next().await? {
            let Some((actions, file)) = commit else { continue };
            let retained = file.last_modified.timestamp_millis() > cutoff;
            for action in actions {
                match action {
                    Action::Remove(remove) => usage.note_removal(&remove, cutoff)?,
                    Action::Cdc(changes) => usage.note(&changes.path, None, retained)?,
                    Action::CommitInfo(info) => {
                        let swept_until = Start::of(&info).map(|start| start.cutoff_millis);
                        usage.complete |= swept_until.is_some() && swept_until >= log_begins;
                    }
                    _ => {}
                }
            }
        }
        Ok(usage)
    }

    /// What the commits after `snapshot` and before version `end` added.
    pub(super) async fn since(snapshot: &Snapshot, end: i64) -> Result<Self> {
        let mut usage = Self::new(snapshot.store());
        for version in snapshot.version() + 1..end {
            for action in require_commit(snapshot.store(), version).await? {
                match action {
                    Action::Add(add) => {
                        usage.note(&add.path, add.deletion_vector.as_ref(), true)?
                    }
                    Action::Cdc(changes) => usage.note(&changes.path, None, true)?,
                    _ => {}
                }
            }
        }
        Ok(usage)
    }

    pub(super) fn needs(&self, file: &Path) -> bool {
        self.needed.contains(file)
            || file.filename().is_some_and(|it| self.needed_names.contains(it))
    }

    /// Whether every removal is still in the log, or was dealt with by an earlier vacuum.
    pub(super) fn is_complete(&self) -> bool {
        self.complete
    }

    pub(super) fn into_expired(mut self) -> Vec<Path> {
        std::mem::take(&mut self.expired).into_iter().filter(|file| !self.needs(file)).collect()
    }

    fn new(store: &Store) -> Self {
        Self {
            store: store.clone(),
            needed: HashSet::new(),
            needed_names: HashSet::new(),
            expired: HashSet::new(),
            complete: false,
        }
    }

    fn note_removal(&mut self, remove: &Remove, cutoff: i64) -> Result<()> {
        let retained = remove.deletion_timestamp > Some(cutoff);
        self.note(&remove.path, remove.deletion_vector.as_ref(), retained)
    }

    fn note(
        &mut self,
        uri: &str,
        vector: Option<&DeletionVectorDescriptor>,
        needed: bool,
    ) -> Result<()> {
        let vector = vector.map(|it| deletion_vector::file_path(&self.store, it)).transpose()?;
        for file in vector.flatten().into_iter().chain([self.store.resolve(uri)?]) {
            match (file.prefix_matches(self.store.root()), needed) {
                (true, true) => drop(self.needed.insert(file)),
                (true, false) => drop(self.expired.insert(file)),
                (false, true) => self.needed_names.extend(file.filename().map(str::to_owned)),
                (false, false) => {}
            }
        }
        Ok(())
    }
}
