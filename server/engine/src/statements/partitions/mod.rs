//! `SHOW PARTITIONS`, and adding, dropping, recovering and truncating them.

mod layout;

use std::collections::{BTreeSet, HashSet};

use deltawire_delta::partition_value::{folder_name, format_in_zone};
use deltawire_syntax::plan::{Expr, PartitionChange, PartitionSpec, Plan, SortKey};
use deltawire_types::{Error, Result, ScalarValue, quote_name, quote_path, same_name};
pub(super) use layout::{Layout, Values, discover_columns, partition_folders};

use super::listing::{listing, rows_of, text};
use super::subject::Subject;
use crate::access::Need;
use crate::catalog::{FileTable, TableEntry};
use crate::resolve::Resolver;
use crate::rows::Rows;

pub(super) async fn show(
    resolver: &mut Resolver,
    name: &[String],
    spec: &PartitionSpec,
    as_folders: bool,
) -> Result<Rows> {
    let partitions = match resolver.session().file_table(name, "SHOW PARTITIONS").await? {
        Some((entry, table)) => {
            let layout = partitioned(resolver, &entry, &table, Need::Read)?;
            let values = layout.values(resolver, spec)?;
            layout.matching(&values).await?
        }
        None => {
            let rows = of_delta(resolver, name, spec).await?;
            if !as_folders {
                return Ok(rows);
            }
            folders_of(resolver, &rows)?
        }
    };
    listing([text("partition")], partitions.into_iter().map(|partition| [partition]))
}

pub(super) async fn alter(
    resolver: &mut Resolver,
    name: &[String],
    change: &PartitionChange,
) -> Result<Rows> {
    let (shown, repairs) = (quote_path(name), matches!(change, PartitionChange::Repair { .. }));
    let Some((entry, table)) = resolver.session().file_table(name, "ALTER TABLE").await? else {
        let message = format!("{shown} is a Delta table, whose partitions follow from its rows.");
        return Err(if repairs {
            Error::analysis("NOT_SUPPORTED_COMMAND_FOR_V2_TABLE", "0A000", message)
        } else {
            let condition = "INVALID_PARTITION_OPERATION.PARTITION_MANAGEMENT_IS_UNSUPPORTED";
            Error::analysis(condition, "42601", message)
        });
    };
    if repairs && table.partition_columns.is_empty() {
        let message = format!("{shown} has no partitions to recover.");
        return Err(Error::analysis("NOT_A_PARTITIONED_TABLE", "42809", message));
    }
    let layout = partitioned(resolver, &entry, &table, Need::Modify)?;
    let present = layout.partitions().await?;
    let (mut added, mut dropped) = (BTreeSet::new(), BTreeSet::new());
    match change {
        PartitionChange::Add { partitions, if_not_exists } => {
            for spec in partitions {
                let values = layout.values(resolver, spec)?;
                let partition = layout.partition_of(&values)?.ok_or_else(|| {
                    let message = format!("A partition of {shown} needs a value for each column.");
                    Error::analysis("PARTITION_COLUMN_NOT_FOUND_IN_SCHEMA", "42000", message)
                })?;
                if !present.iter().any(|other| layout.matches(other, &values)) {
                    added.insert(partition);
                } else if !if_not_exists {
                    let message = format!("{shown} already has the partition {partition}.");
                    return Err(Error::analysis("PARTITIONS_ALREADY_EXIST", "428FT", message));
                }
            }
        }
        PartitionChange::Drop { partitions, if_exists } => {
            for spec in partitions {
                let values = layout.values(resolver, spec)?;
                let found = present.iter().filter(|it| layout.matches(it, &values));
                let found: Vec<_> = found.cloned().collect();
                if found.is_empty() && !if_exists {
                    return Err(not_found(&entry, &values));
                }
                dropped.extend(found);
            }
        }
        PartitionChange::Repair { add, drop } => {
            let stored = layout.stored().await?;
            for partition in present.difference(&stored).filter(|_| *drop).collect::<Vec<_>>() {
                if !layout.store.is_folder(&layout.store.path(partition)?).await? {
                    dropped.insert(partition.clone());
                }
            }
            added.extend(stored.into_iter().filter(|_| *add));
        }
    }
    let change = |list: &mut BTreeSet<String>| {
        list.extend(added.iter().cloned());
        list.retain(|partition| !dropped.contains(partition));
    };
    layout.edit((!repairs).then_some(&present), change).await?;
    if entry.managed {
        for partition in &dropped {
            layout.store.delete_folder(&layout.store.path(partition)?).await?;
        }
    }
    Ok(Rows::default())
}

/// The partitions stay, with no rows.
pub(super) async fn truncate(
    resolver: &mut Resolver,
    entry: &TableEntry,
    table: &FileTable,
    spec: &PartitionSpec,
) -> Result<Rows> {
    if !entry.managed {
        let message = format!("{} is external, so its files are not deleted.", entry.name);
        return Err(Error::analysis("CANNOT_TRUNCATE_EXTERNAL_TABLE", "0A000", message)
            .with("tableName", &entry.name));
    }
    let layout = Layout::of(resolver, entry, table, Need::Modify)?;
    let values = layout.values(resolver, spec)?;
    let partitions =
        if values.is_empty() { [String::new()].into() } else { layout.matching(&values).await? };
    if partitions.is_empty() && layout.partition_of(&values)?.is_some() {
        return Err(not_found(entry, &values));
    }
    layout.clear(&partitions, &HashSet::new()).await?;
    Ok(Rows::default())
}

fn partitioned(
    resolver: &Resolver,
    entry: &TableEntry,
    table: &FileTable,
    need: Need,
) -> Result<Layout> {
    if table.partition_columns.is_empty() {
        let condition = "INVALID_PARTITION_OPERATION.PARTITION_SCHEMA_IS_EMPTY";
        let message = format!("{} is not partitioned.", entry.name);
        return Err(Error::analysis(condition, "42601", message).with("name", &entry.name));
    }
    Layout::of(resolver, entry, table, need)
}

fn not_found(entry: &TableEntry, values: &Values) -> Error {
    let values: Vec<_> = values.iter().map(|(name, value)| format!("{name} = {value}")).collect();
    let message = format!("{} has no partition ({}).", entry.name, values.join(", "));
    Error::analysis("PARTITIONS_NOT_FOUND", "428FT", message).with("tableName", &entry.name)
}

/// One row of values for each partition.
async fn of_delta(resolver: &mut Resolver, name: &[String], spec: &PartitionSpec) -> Result<Rows> {
    let (columns, shown) =
        (Subject::find(resolver.session(), name).await?.partition_columns, quote_path(name));
    if columns.is_empty() {
        let (condition, message) = (
            "DELTA_SHOW_PARTITION_IN_NON_PARTITIONED_TABLE",
            format!("{shown} is not partitioned."),
        );
        return Err(Error::analysis(condition, "42809", message).with("tableName", shown));
    }
    let column = |name: &String| Expr::column(vec![name.clone()]);
    let mut input = Plan::table(name);
    for (key, value) in spec {
        let Some(value) = value.clone().filter(|_| columns.iter().any(|it| same_name(it, key)))
        else {
            let message = format!("{} is no partition column with a value.", quote_name(key));
            let condition = "DELTA_SHOW_PARTITION_IN_NON_PARTITIONED_COLUMN";
            return Err(Error::analysis(condition, "42P10", message));
        };
        let condition = Expr::call("<=>", vec![column(key), value]);
        input = Plan::Filter { input: Box::new(input), condition };
    }
    let values = Plan::select(input, columns.iter().map(column).collect());
    let distinct =
        Plan::Deduplicate { input: Box::new(values), columns: Vec::new(), within_watermark: false };
    let keys = columns.iter().map(column).map(SortKey::ascending).collect();
    rows_of(resolver, &Plan::Sort { input: Box::new(distinct), keys, global: true }).await
}

fn folders_of(resolver: &Resolver, rows: &Rows) -> Result<BTreeSet<String>> {
    let (zone, mut partitions) = (resolver.context().time_zone.to_arrow()?, BTreeSet::new());
    for batch in &rows.batches {
        for row in 0..batch.num_rows() {
            let mut folders = Vec::new();
            for (field, column) in rows.schema.iter().zip(batch.columns()) {
                let text = format_in_zone(&ScalarValue::try_from_array(column, row)?, zone)?;
                folders.push(folder_name(&field.name, text.as_deref()));
            }
            partitions.insert(folders.join("/"));
        }
    }
    Ok(partitions)
}
