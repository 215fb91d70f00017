//! Writes a table's Hudi timeline: a copy-on-write table of version 6, without a metadata table.
//!
//! Hudi's readers list the table's folder. They take a file whose name holds an instant that the
//! timeline has completed, unless an instant has replaced it. So a transaction reserves an instant
//! before it writes, and the conversion completes that instant after the commit.

mod instant;
mod rules;
mod schema;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use deltawire_storage::{Store, decode_uri_path};
use deltawire_types::Result;
use object_store::path::Path;
use serde_json::{Value, json};

pub(crate) use self::instant::{Reservation, file_name, instant_in, with_instant};
pub(crate) use self::rules::{check, refusal};
use super::conversion_failed;
use crate::Snapshot;
use crate::actions::{Action, Add};
use crate::log::require_commit;

const PROPERTIES: &str = ".hoodie/hoodie.properties";
/// Holds the last version that was converted. A race may set it back, which only repeats work.
const PROGRESS: &str = ".hoodie/.delta/converted";
/// Readers take a file from before the first instant for committed, so this leaves room for none.
const FIRST_INSTANT: &str = "19700101000000000";

/// A data file as Hudi knows it.
struct BaseFile {
    partition: String,
    id: String,
    instant: String,
}

impl Snapshot {
    /// The last version that Hudi's readers see.
    pub async fn hudi_version(&self) -> Result<Option<i64>> {
        let text = self.store().read(&self.store().path(PROGRESS)?).await?;
        Ok(text.and_then(|text| str::from_utf8(&text).ok()?.parse().ok()))
    }
}

pub(super) async fn convert(target: &Snapshot) -> Result<()> {
    let (store, last) = (target.store(), target.hudi_version().await?);
    if last >= Some(target.version) {
        return Ok(());
    }
    let timeline = Timeline { target, schema: schema::avro(target.schema())?.to_string() };
    if last.is_none() {
        let (path, ours) = (store.path(PROPERTIES)?, schema::table_properties(&target.definition));
        if store.read(&path).await?.is_some_and(|found| found != ours) {
            return Err(conversion_failed("Another writer keeps the Hudi timeline."));
        }
        timeline.complete(FIRST_INSTANT, &[], &[]).await?;
        store.put(&path, ours.into()).await?;
    }
    for version in last.map_or(0, |last| last + 1)..=target.version {
        timeline.follow(require_commit(store, version).await?).await?;
    }
    store.put(&store.path(PROGRESS)?, target.version.to_string().into()).await
}

/// The removed files that Hudi's readers still take, as the timeline lags.
pub(crate) async fn files_in_use(table: &Snapshot) -> Result<Vec<Path>> {
    let (store, mut files) = (table.store(), Vec::new());
    if table.definition.has_hudi()
        && let Some(last) = table.hudi_version().await?
    {
        for version in last.saturating_add(1)..=table.version {
            for action in require_commit(store, version).await? {
                if let Action::Remove(remove) = action {
                    files.push(store.resolve(&remove.path)?);
                }
            }
        }
    }
    Ok(files)
}

struct Timeline<'a> {
    target: &'a Snapshot,
    schema: String,
}

impl Timeline<'_> {
    /// Doing this twice for one commit changes no row.
    async fn follow(&self, actions: Vec<Action>) -> Result<()> {
        let (mut added, mut removed, mut redefines) = (Vec::new(), HashSet::new(), false);
        for action in actions {
            match action {
                Action::Add(add) => added.push((BaseFile::of(&add.path)?, add)),
                Action::Remove(remove) => drop(removed.insert(remove.path)),
                Action::Metadata(_) => redefines = true,
                _ => {}
            }
        }
        added.iter().for_each(|(_, add)| _ = removed.remove(&add.path));
        let mut removed = removed.iter().map(|it| BaseFile::of(it)).collect::<Result<Vec<_>>>()?;

        let store = self.target.store();
        let instants: BTreeSet<_> = added.iter().map(|(file, _)| file.instant.clone()).collect();
        for instant in instants {
            // Files that are only described again have a completed one.
            if store.head(&instant::completed(store, &instant)?).await?.is_none() {
                let own: Vec<_> = added.iter().filter(|(it, _)| it.instant == instant).collect();
                self.complete(&instant, &own, &std::mem::take(&mut removed)).await?;
            }
        }
        // Readers take the schema from the latest instant, which the files' own need not be.
        if redefines || !removed.is_empty() {
            let reservation = Reservation::new(store).await?;
            self.complete(reservation.instant(), &[], &removed).await?;
        }
        Ok(())
    }

    async fn complete(
        &self,
        instant: &str,
        added: &[&(BaseFile, Add)],
        removed: &[BaseFile],
    ) -> Result<()> {
        let store = self.target.store();
        let mut written: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
        for (file, add) in added {
            written.entry(&file.partition).or_default().push(json!({
                "fileId": file.id,
                "path": decode_uri_path(&add.path)?,
                "partitionPath": file.partition,
                "prevCommit": "null",
                "numWrites": add.num_records().unwrap_or_default(),
                "totalWriteBytes": add.size,
                "fileSizeInBytes": add.size,
            }));
        }
        for partition in written.keys() {
            mark_partition(store, partition, instant).await?;
        }
        let mut replaced: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        removed.iter().for_each(|it| replaced.entry(&it.partition).or_default().push(&it.id));
        let commit = json!({
            "partitionToWriteStats": written,
            "partitionToReplaceFileIds": replaced,
            "compacted": false,
            "operationType": "UNKNOWN",
            "extraMetadata": {"schema": self.schema},
        });
        store.put(&instant::completed(store, instant)?, commit.to_string().into()).await?;
        store.delete(&instant::marker(store, instant)?).await
    }
}

/// Hudi's Java readers know a partition's folder by this file.
async fn mark_partition(store: &Store, partition: &str, instant: &str) -> Result<()> {
    let path = store.path(&format!("{partition}/.hoodie_partition_metadata"))?;
    if store.head(&path).await?.is_some() {
        return Ok(());
    }
    let depth = partition.split_terminator('/').count();
    store.put(&path, format!("commitTime={instant}\npartitionDepth={depth}\n").into()).await
}

impl BaseFile {
    fn of(uri: &str) -> Result<Self> {
        let path = decode_uri_path(uri)?;
        let (partition, name) = path.rsplit_once('/').unwrap_or(("", &path));
        let (Some((id, _)), Some(instant)) = (name.split_once('_'), instant_in(name)) else {
            let message = format!("Another writer added {path}, a name that Hudi cannot read.");
            return Err(conversion_failed(message));
        };
        Ok(Self { partition: partition.into(), id: id.into(), instant: instant.into() })
    }
}
