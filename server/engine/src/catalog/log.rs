//! The embedded catalog's files: numbered entries, each written only if absent, and a checkpoint.
//!
//! Entries are never deleted. If they were, a server that fell behind could take a used number.

use std::fmt::Display;

use bytes::Bytes;
use deltawire_storage::{OUTCOME_UNKNOWN, Put, Store};
use deltawire_types::{Error, ErrorKind, Result};
use futures::TryStreamExt;
use object_store::path::Path;
use parking_lot::RwLock;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::permissions::Stamp;
use super::state::{Change, State};

/// The newest format that this release reads. A file has the oldest that holds all it says, so
/// that only a release which would ignore some of that refuses it.
const FORMAT: u32 = 5;
const FORMAT_WITHOUT_METASTORES: u32 = 4;
const FORMAT_WITHOUT_PYTHON: u32 = 3;
const FORMAT_WITHOUT_RIGHTS: u32 = 2;
const CHECKPOINT: &str = "checkpoint.json";
pub(super) const CHECKPOINT_INTERVAL: u64 = 100;

#[derive(Debug)]
pub(super) struct Log {
    store: Store,
    state: RwLock<State>,
    /// Spares this server's writers from racing each other. Safety rests on put-if-absent alone.
    writing: tokio::sync::Mutex<()>,
}

#[derive(Deserialize)]
struct Header {
    format: u32,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    format: u32,
    /// Tells a writer whether an entry is its own.
    id: String,
    change: Change,
    #[serde(flatten)]
    stamp: Stamp,
}

#[derive(Serialize, Deserialize)]
struct Checkpoint<S> {
    format: u32,
    state: S,
}

impl Log {
    pub async fn open(store: Store) -> Result<Self> {
        let log = Self { store, state: RwLock::default(), writing: Default::default() };
        let path = log.store.path(CHECKPOINT)?;
        if let Some(bytes) = log.store.read(&path).await? {
            match log.decode::<Checkpoint<State>>(&path, &bytes) {
                Ok(checkpoint) => *log.state.write() = checkpoint.state,
                Err(error) if error.kind() == ErrorKind::Unsupported => return Err(error),
                Err(error) => tracing::warn!(%error, "reading the catalog's whole log instead"),
            }
        }
        let newest = log.newest_listed().await?;
        let version = log.read(|state| Ok(state.version)).await?;
        if version < newest {
            return Err(log.damaged(&log.entry_path(version + 1)?, "it is missing"));
        }
        Ok(log)
    }

    /// Looks at the latest state. When nothing has changed, this costs one failed read.
    pub async fn read<T>(&self, look: impl FnOnce(&State) -> Result<T>) -> Result<T> {
        loop {
            let known = self.state.read().version;
            let path = self.entry_path(known.saturating_add(1))?;
            let Some(bytes) = self.store.read(&path).await? else {
                return look(&self.state.read());
            };
            let entry: Entry = self.decode(&path, &bytes)?;
            let mut state = self.state.write();
            if state.version == known && state.apply(entry.change, entry.stamp).is_none() {
                return Err(self.damaged(&path, "it does not follow from the entries before it"));
            }
        }
    }

    /// Looks at the state as it was last read.
    pub fn peek<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.state.read())
    }

    /// Commits the change that `decide` wants, asking again whenever another server gets in first.
    pub async fn update<T>(
        &self,
        decide: impl Fn(&State) -> Result<(Option<(Change, Stamp)>, T)>,
    ) -> Result<T> {
        let _turn = self.writing.lock().await;
        loop {
            let (known, (change, outcome)) =
                self.read(|state| Ok((state.version, decide(state)?))).await?;
            let Some((change, stamp)) = change else { return Ok(outcome) };
            if self.append(known, change, stamp).await? {
                if (known + 1).is_multiple_of(CHECKPOINT_INTERVAL)
                    && let Err(error) = self.write_checkpoint().await
                {
                    tracing::warn!(%error, "the catalog's checkpoint was not written");
                }
                return Ok(outcome);
            }
        }
    }

    /// Whether the entry after `known` is now this change.
    async fn append(&self, known: u64, change: Change, stamp: Stamp) -> Result<bool> {
        let previous = self.entry_path(known)?;
        if known > 0 && self.store.head(&previous).await?.is_none() {
            return Err(self.damaged(&previous, "it is missing"));
        }
        let path = self.entry_path(known + 1)?;
        let has_rights = change.is_of_rights() || stamp != Stamp::default();
        let format = format_for(has_rights, change.grants_python(), change.names_other_catalog());
        let bytes = encode(&Entry { format, id: uuid::Uuid::new_v4().to_string(), change, stamp })?;
        let put = self.store.put_if_absent(&path, bytes.clone()).await;
        match put {
            Ok(Put::Created) => return Ok(true),
            Err(error) if error.condition() == OUTCOME_UNKNOWN => return Err(error),
            _ => {}
        }
        // A disk can fail after the entry has its name.
        match self.store.read(&path).await? {
            Some(found) => Ok(found == bytes),
            None => Err(put.err().unwrap_or_else(|| self.damaged(&path, "it is not a file"))),
        }
    }

    /// An older checkpoint may overwrite a newer one, which only costs time.
    async fn write_checkpoint(&self) -> Result<()> {
        let bytes = self
            .read(|state| {
                let rights = &state.permissions;
                let format = format_for(
                    !rights.is_empty(),
                    rights.grant_python(),
                    state.names_other_catalog(),
                );
                encode(&Checkpoint { format, state })
            })
            .await?;
        self.store.put(&self.store.path(CHECKPOINT)?, bytes).await
    }

    async fn newest_listed(&self) -> Result<u64> {
        let (folder, known) = (self.store.path("log")?, self.state.read().version);
        let files = self.store.objects().list_with_offset(Some(&folder), &self.entry_path(known)?);
        let version = |path: &Path| path.filename()?.strip_suffix(".json")?.parse().ok();
        let newest = files.try_fold(known, async |newest, file| {
            Ok(newest.max(version(&file.location).unwrap_or(0)))
        });
        Ok(newest.await?)
    }

    fn entry_path(&self, version: u64) -> Result<Path> {
        self.store.path(&format!("log/{version:020}.json"))
    }

    fn decode<T: DeserializeOwned>(&self, path: &Path, bytes: &[u8]) -> Result<T> {
        let damaged = |cause| self.damaged(path, cause);
        let Header { format } = serde_json::from_slice(bytes).map_err(damaged)?;
        if format > FORMAT {
            return Err(Error::unsupported(format_args!(
                "catalog format {format}, which a newer release wrote to {} (this release reads \
                 format {FORMAT})",
                self.store.locate(path)
            )));
        }
        serde_json::from_slice(bytes).map_err(damaged)
    }

    fn damaged(&self, path: &Path, cause: impl Display) -> Error {
        let message = format!("Cannot use the catalog file {}: {cause}.", self.store.locate(path));
        Error::new(ErrorKind::IllegalState, "CATALOG_DAMAGED", "XX001", message)
    }
}

fn format_for(has_rights: bool, grants_python: bool, names_other_catalog: bool) -> u32 {
    match (has_rights, grants_python) {
        _ if names_other_catalog => FORMAT,
        (_, true) => FORMAT_WITHOUT_METASTORES,
        (true, false) => FORMAT_WITHOUT_PYTHON,
        (false, false) => FORMAT_WITHOUT_RIGHTS,
    }
}

fn encode(value: &impl Serialize) -> Result<Bytes> {
    serde_json::to_vec(value).map(Bytes::from).map_err(|cause| Error::internal(cause.to_string()))
}
