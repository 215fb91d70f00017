//! Finds and deletes the files that no retained version needs.
//!
//! A file that no commit names may belong to a writer that is still running. So a vacuum lists
//! first, then commits its [`Start`], and spares whatever was committed up to that. A writer that
//! commits later sees the start among the commits that it lost to, and fails if its files are at risk.

mod start;
mod usage;
mod walk;

use std::collections::BTreeSet;
use std::sync::Arc;

use deltawire_storage::Location;
use deltawire_types::{Error, ErrorKind, Result};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectMeta;
use object_store::path::Path;

pub use self::start::{END_OPERATION, Start};
use self::usage::Usage;
use crate::{Snapshot, now_millis};

const PARALLEL_REQUESTS: usize = 16;

pub struct Vacuum {
    snapshot: Arc<Snapshot>,
    files: Vec<ObjectMeta>,
    empty_folders: Vec<Path>,
    folders_searched: usize,
}

impl Vacuum {
    /// Searches the table's folder, so it also finds what failed writes left behind.
    pub async fn full(snapshot: Arc<Snapshot>, retention_millis: i64) -> Result<Self> {
        let cutoff = now_millis().saturating_sub(retention_millis);
        let usage = Usage::of(&snapshot, cutoff).await?;
        let walk::Found { mut files, empty_folders, folders } = walk::search(&snapshot).await?;
        files.extend(crate::uniform::iceberg::leftovers(&snapshot).await?);
        files.retain(|file| {
            file.last_modified.timestamp_millis() <= cutoff && !usage.needs(&file.location)
        });
        Ok(Self { snapshot, files, empty_folders, folders_searched: folders })
    }

    /// Considers only the files that the log names.
    pub async fn lite(snapshot: Arc<Snapshot>, retention_millis: i64) -> Result<Self> {
        let cutoff = now_millis().saturating_sub(retention_millis);
        let usage = Usage::of(&snapshot, cutoff).await?;
        if !usage.is_complete() {
            let message = "The log no longer names every removed file. Run a full VACUUM.";
            let kind = ErrorKind::IllegalState;
            return Err(Error::new(kind, "DELTA_CANNOT_VACUUM_LITE", "55000", message));
        }
        let store = snapshot.store().clone();
        let head = |path: Path| {
            let store = store.clone();
            async move { store.head(&path).await }
        };
        let found = stream::iter(usage.into_expired()).map(head).buffered(PARALLEL_REQUESTS);
        let files: Vec<_> = found.try_collect::<Vec<_>>().await?.into_iter().flatten().collect();
        let folders: BTreeSet<_> = files.iter().map(|file| file.location.parent()).collect();
        Ok(Self { folders_searched: folders.len(), snapshot, files, empty_folders: Vec::new() })
    }

    /// The files and empty folders to delete, in order.
    pub fn locations(&self) -> BTreeSet<Location> {
        let paths = self.files.iter().map(|file| &file.location).chain(&self.empty_folders);
        paths.map(|path| self.snapshot.store().locate(path)).collect()
    }

    /// How many files and empty folders there are to delete.
    pub fn count(&self) -> u64 {
        (self.files.len() + self.empty_folders.len()) as u64
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }

    pub fn folders_searched(&self) -> u64 {
        self.folders_searched as u64
    }

    /// `start` is the version of this vacuum's [`Start`]. Returns how many were deleted.
    pub async fn delete(mut self, start: i64) -> Result<u64> {
        let meanwhile = Usage::since(&self.snapshot, start).await?;
        self.files.retain(|file| !meanwhile.needs(&file.location));
        let store = self.snapshot.store();
        let mut deleted = self.files.len() as u64;
        let delete = |file: ObjectMeta| async move {
            store.delete(&file.location).await?;
            // Hadoop keeps a hidden checksum beside each local file.
            match (store.locate(&file.location).parent(), file.location.filename()) {
                (Some(folder), Some(name)) if store.is_local() => {
                    store.delete(folder.join(&format!(".{name}.crc"))?.path()).await
                }
                _ => Ok(()),
            }
        };
        let deletions = stream::iter(self.files).map(delete).buffer_unordered(PARALLEL_REQUESTS);
        deletions.try_collect::<()>().await?;
        for folder in &self.empty_folders {
            deleted += u64::from(store.delete_empty_folder(folder).await?);
        }
        Ok(deleted)
    }
}
