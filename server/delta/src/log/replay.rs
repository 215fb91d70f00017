//! Folds a checkpoint and the commits after it into a snapshot.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use deltawire_storage::Store;
use deltawire_types::{Error, ErrorKind, Result};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectMeta;

use super::checkpoint_reader::{Contents, Wanted, read_checkpoint};
use super::commit_path;
use super::entry::actions_in;
use super::file::LogFile;
use super::listing::{Listing, Step};
use crate::actions::{Action, DomainMetadata, Metadata, Protocol, Remove, Txn};
use crate::errors::{missing_commit, version_not_found};
use crate::files::{FileChanges, FileKey, FileSet};
use crate::{Definition, Snapshot};

const PARALLEL_COMMITS: usize = 16;

#[derive(Default)]
pub(super) struct Replay {
    protocol: Option<Protocol>,
    definition: Option<Arc<Definition>>,
    /// Newer than `definition`. Only the last one is parsed.
    metadata: Option<Metadata>,
    txns: Arc<BTreeMap<String, Txn>>,
    domains: Arc<BTreeMap<String, DomainMetadata>>,
    files: FileSet,
    changes: FileChanges,
}

impl Replay {
    pub(super) fn after(snapshot: &Snapshot) -> Self {
        Self {
            protocol: Some(snapshot.protocol.clone()),
            definition: Some(Arc::clone(&snapshot.definition)),
            txns: Arc::clone(&snapshot.txns),
            domains: Arc::clone(&snapshot.domains),
            files: snapshot.files.clone(),
            ..Self::default()
        }
    }

    pub(super) async fn apply_all(
        &mut self,
        mut actions: BoxStream<'_, Result<Vec<Action>>>,
    ) -> Result<()> {
        while let Some(actions) = actions.try_next().await? {
            self.apply(actions)?;
        }
        Ok(())
    }

    fn apply(&mut self, actions: Vec<Action>) -> Result<()> {
        for action in actions {
            match action {
                Action::Protocol(protocol) => self.protocol = Some(protocol),
                Action::Metadata(metadata) => self.metadata = Some(metadata),
                Action::Txn(txn) => {
                    Arc::make_mut(&mut self.txns).insert(txn.app_id.clone(), txn);
                }
                Action::DomainMetadata(domain) if domain.removed => {
                    Arc::make_mut(&mut self.domains).remove(&domain.domain);
                }
                Action::DomainMetadata(domain) => {
                    Arc::make_mut(&mut self.domains).insert(domain.domain.clone(), domain);
                }
                Action::Add(add) => self.changes.add(add),
                Action::Remove(remove) => self.changes.remove(&remove),
                Action::CommitInfo(_) | Action::Cdc(_) => {}
            }
        }
        if self.changes.is_large() {
            self.files.apply(std::mem::take(&mut self.changes))?;
        }
        Ok(())
    }

    pub(super) fn finish(
        mut self,
        store: &Store,
        version: i64,
        anchor: ObjectMeta,
    ) -> Result<Snapshot> {
        let lacking = |action: &str| {
            let table = store.location();
            let message = format!("The log of {table} has no {action} at version {version}.");
            Error::new(ErrorKind::IllegalState, "DELTA_STATE_RECOVER_ERROR", "XXKDS", message)
                .with("operation", action)
                .with("version", version)
        };
        let protocol = self.protocol.ok_or_else(|| lacking("protocol"))?;
        protocol.check_readable(store.location())?;
        let definition = match self.metadata {
            Some(metadata) => {
                let definition = Definition::new(metadata)?;
                crate::schema::check_type_changes(definition.schema())?;
                Arc::new(definition)
            }
            None => self.definition.ok_or_else(|| lacking("metadata"))?,
        };
        self.files.apply(self.changes)?;
        let Self { txns, domains, files, .. } = self;
        let store = store.clone();
        Ok(Snapshot { store, version, anchor, protocol, definition, txns, domains, files })
    }
}

/// Reads `version`, or the latest, from nothing. `None` if there is no table.
pub(crate) async fn load(store: &Store, version: Option<i64>) -> Result<Option<Snapshot>> {
    let mut listing = Listing::for_reading(store, version).await?;
    let Some(latest) = listing.latest_version() else { return Ok(None) };
    let target = version.unwrap_or(latest);
    if target > latest && listing.partial {
        listing = Listing::whole(store).await?;
    }
    let earliest = listing.earliest_version().ok_or_else(|| truncated(store))?;
    if !(earliest..=latest).contains(&target) {
        return Err(version_not_found(target, earliest, latest));
    }

    let (start, contents) = starting_point(store, &mut listing, target, Wanted::State).await?;
    let mut replay = Replay { files: FileSet::of(contents.segments), ..Replay::default() };
    replay.apply(contents.entry.actions)?;
    replay.apply_all(entries(store, &listing, start, target)).await?;
    replay.finish(store, target, anchor(store, &listing, target).await?).map(Some)
}

/// The files that were removed up to `version` and that the log still remembers.
pub(crate) async fn read_tombstones(store: &Store, version: i64) -> Result<Vec<Remove>> {
    let mut listing = Listing::for_reading(store, Some(version)).await?;
    let (start, first) = starting_point(store, &mut listing, version, Wanted::Tombstones).await?;
    let mut entries =
        stream::iter([Ok(first.entry.actions)]).chain(entries(store, &listing, start, version));
    let mut tombstones = HashMap::new();
    while let Some(actions) = entries.try_next().await? {
        for action in actions {
            match action {
                Action::Add(add) => drop(tombstones.remove(&FileKey::of_add(&add))),
                Action::Remove(remove) => {
                    let key = FileKey::of_remove(&remove);
                    tombstones.insert(key, Remove { stats: None, ..remove });
                }
                _ => {}
            }
        }
    }
    Ok(tombstones.into_values().collect())
}

/// The newest checkpoint up to `target` that can be read, or else nothing, at version -1.
async fn starting_point(
    store: &Store,
    listing: &mut Listing,
    target: i64,
    wanted: Wanted,
) -> Result<(i64, Contents)> {
    let mut damage = None;
    loop {
        for checkpoint in listing.checkpoints.iter().rev().filter(|it| it.version <= target) {
            if damage.is_some() && !listing.commits.contains_key(&(checkpoint.version + 1)) {
                continue;
            }
            match read_checkpoint(store, checkpoint, wanted).await {
                Ok(contents) => return Ok((checkpoint.version, contents)),
                Err(error) => {
                    tracing::warn!(%error, "passing over a checkpoint");
                    damage.get_or_insert(error);
                }
            }
        }
        if !listing.partial {
            break;
        }
        *listing = Listing::whole(store).await?;
    }
    match damage {
        Some(error) if !listing.commits.contains_key(&0) => Err(error),
        _ => Ok((-1, Contents::default())),
    }
}

fn entries<'a>(
    store: &'a Store,
    listing: &'a Listing,
    after: i64,
    target: i64,
) -> BoxStream<'a, Result<Vec<Action>>> {
    let files = stream::iter(listing.steps(after, target)).map(|step| open_step(store, step));
    files.buffered(PARALLEL_COMMITS).map_ok(actions_in).try_flatten().boxed()
}

async fn open_step(store: &Store, step: Step) -> Result<LogFile> {
    let path = step.compacted.map_or_else(|| commit_path(store, step.last), Ok)?;
    LogFile::open(store, &path).await?.ok_or_else(|| missing_commit(store.location(), step.last))
}

async fn anchor(store: &Store, listing: &Listing, version: i64) -> Result<ObjectMeta> {
    let checkpoint = || listing.checkpoints.iter().find(|it| it.version == version)?.parts.first();
    let file = match listing.commits.get(&version).or_else(checkpoint) {
        Some(listed) => Some(listed.clone()),
        None => store.head(&commit_path(store, version)?).await?,
    };
    file.ok_or_else(|| missing_commit(store.location(), version))
}

fn truncated(store: &Store) -> Error {
    let table = store.location();
    let message = format!(
        "The log of {table} has lost its first entries, and no checkpoint stands in for them."
    );
    Error::new(ErrorKind::IllegalState, "DELTA_TRUNCATED_TRANSACTION_LOG", "42K03", message)
        .with("path", table)
}
