//! A metastore lists a partition by its values, and an entry by its folder.

use std::collections::BTreeSet;
use std::sync::Arc;

use deltawire_delta::partition_value::{folder_name, unescape};
use deltawire_metastores::{Metastore, Partition, Table};
use deltawire_storage::Location;
use deltawire_types::{Result, same_name};
use itertools::Itertools;

use super::Reading;
use super::spark_form::absolute;
use crate::catalog::{FileTable, TableEntry};

/// Values are read from the names of folders, so each partition's must say what the catalog does.
pub(super) fn read(
    table: &mut FileTable,
    root: &Location,
    record: &Table,
    partitions: Vec<Partition>,
) -> Reading<()> {
    let mut folders = BTreeSet::new();
    for Partition { values, location, serde } in partitions {
        if serde != record.format.serde {
            return Err(format!("its partition {values:?} is read with {serde}"));
        }
        let misplaced = || format!("its partition {values:?} has a location of its own");
        let at = absolute(&location).ok().filter(|at| root.contains(at)).ok_or_else(misplaced)?;
        let parts = at.path().prefix_match(root.path()).into_iter().flatten();
        let parts = parts.map(|part| part.as_ref().to_owned()).collect_vec();
        let columns = &table.partition_columns;
        if parts.len() != columns.len() || values.len() != columns.len() {
            return Err(misplaced());
        }
        for ((part, column), value) in parts.iter().zip(columns).zip(&values) {
            let (name, text) = part.split_once('=').ok_or_else(misplaced)?;
            if !same_name(&unescape(name), column) || unescape(text) != *value {
                return Err(misplaced());
            }
            // New rows would go into a folder beside it, which the catalog could not list.
            if *part != folder_name(column, Some(value)) {
                table.read_only =
                    Some("its partitions' folders are spelt otherwise than its columns");
            }
        }
        folders.insert(parts.join("/"));
    }
    table.partitions = Some(Arc::new(folders));
    Ok(())
}

/// Takes the metastore's list from that of `old` to that of `new`.
pub(super) async fn write(
    metastore: &dyn Metastore,
    record: &Table,
    old: Option<&TableEntry>,
    new: &TableEntry,
) -> Result<()> {
    let (before, after) = (old.map(listed).unwrap_or_default(), listed(new));
    let moved = old.is_some_and(|old| old.location != new.location);
    let dropped = before.iter().filter(|folder| moved || !after.contains(*folder));
    metastore.drop_partitions(record, &dropped.map(|folder| values(folder)).collect_vec()).await?;
    let partition = |folder: &String| -> Result<Partition> {
        let (location, serde) =
            (new.location.join(folder)?.to_string(), record.format.serde.clone());
        Ok(Partition { values: values(folder), location, serde })
    };
    let added = after.iter().filter(|folder| moved || !before.contains(*folder));
    let added: Vec<_> = added.map(partition).try_collect()?;
    metastore.add_partitions(record, &added).await
}

fn listed(entry: &TableEntry) -> Arc<BTreeSet<String>> {
    entry.definition.as_ref().and_then(|table| table.partitions.clone()).unwrap_or_default()
}

fn values(folder: &str) -> Vec<String> {
    let value = |part: &str| unescape(part.split_once('=').map_or(part, |(_, value)| value));
    folder.split('/').map(value).collect()
}
