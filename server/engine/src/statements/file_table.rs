//! Tables of plain files, whose definition the catalog keeps.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use deltawire_syntax::plan::{
    Buckets, CreateMode, CreateTable, DEFAULT_KEY, InsertMode, Plan, SaveMode,
};
use deltawire_types::{Error, Options, Result, StructField, StructType, quote_name, same_name};
use object_store::path::Path;

use super::listing::count_rows;
use super::partitions::{Layout, Values, discover_columns};
use crate::access::Need;
use crate::catalog::{FileTable, Statistics, TableEntry, check_definition};
use crate::errors::column_not_among;
use crate::files::{self, Sink};
use crate::resolve::{Relation, Resolver};
use crate::rows::Rows;

const OVERWRITE_MODE: &str = "partitionOverwriteMode";

/// Gives the new files.
pub(super) async fn write(
    resolver: &Resolver,
    sink: Sink<'_>,
    rows: Relation,
) -> Result<HashSet<Path>> {
    let (schema, executor) = (rows.schema(), resolver.executor());
    let plan = executor.plan(rows.into_plan()?).await?;
    files::write(&resolver.file_env(), sink, &schema, plan, executor.task_context()).await
}

/// Writes rows that have the table's columns. `fixed` are the values of a `PARTITION` clause.
pub(super) async fn insert(
    resolver: &Resolver,
    entry: &TableEntry,
    table: &FileTable,
    mode: &InsertMode,
    fixed: &Values,
    rows: Relation,
) -> Result<()> {
    if let Some(why) = table.read_only {
        return Err(Error::unsupported(format_args!("writing to {}, as {why}", entry.name)));
    }
    let setting = resolver.session().settings().get("spark.sql.sources.partitionOverwriteMode");
    let chosen = table.options.get(OVERWRITE_MODE).or(setting.as_deref());
    let is_dynamic = match mode {
        InsertMode::ReplaceWhere(_) => {
            return Err(Error::unsupported("overwriting by a condition in a table of plain files"));
        }
        InsertMode::OverwritePartitions => true,
        InsertMode::Overwrite if fixed.len() == table.partition_columns.len() => false,
        InsertMode::Overwrite => chosen.is_some_and(|mode| same_name(mode, "dynamic")),
        InsertMode::Append => false,
    };
    let layout = Layout::of(resolver, entry, table, Need::Modify)?;
    let replaces_matching = *mode == InsertMode::Overwrite && !is_dynamic;
    let clears = replaces_matching && !fixed.is_empty();
    let replaced = if replaces_matching { layout.matching(fixed).await? } else { BTreeSet::new() };
    let mode =
        if *mode == InsertMode::Append || clears { SaveMode::Append } else { SaveMode::Overwrite };
    let new = write_into(resolver, entry, table, mode, is_dynamic, rows).await?;
    if clears {
        layout.clear(&replaced, &new).await?;
    }
    if table.partitions.is_none() {
        return Ok(());
    }
    let mut written = layout.holding(&new);
    written.extend(layout.partition_of(fixed)?);
    let change = |list: &mut BTreeSet<String>| {
        list.retain(|partition| !replaced.contains(partition));
        list.extend(written.iter().cloned());
    };
    layout.edit(None, change).await
}

async fn write_into(
    resolver: &Resolver,
    entry: &TableEntry,
    table: &FileTable,
    mode: SaveMode,
    is_dynamic: bool,
    rows: Relation,
) -> Result<HashSet<Path>> {
    let mut options = table.options.clone();
    options.insert(OVERWRITE_MODE, if is_dynamic { "dynamic" } else { "static" });
    let (format, path) = (&entry.provider, &entry.location.to_string());
    let partition_by = &table.partition_columns;
    write(resolver, Sink { format, path, mode, partition_by, options: &options }, rows).await
}

/// Writes the table's first files, and returns what the catalog must keep.
pub(super) async fn create(
    resolver: &mut Resolver,
    entry: &TableEntry,
    creation: &CreateTable,
    rows: Option<Relation>,
) -> Result<FileTable> {
    if creation.cluster_by.is_some() || creation.collation.is_some() {
        let provider = &entry.provider;
        return Err(Error::unsupported(format_args!(
            "clustering or a default collation in a {provider} table"
        )));
    }
    let store = resolver.access().store(&entry.location, Need::Modify)?;
    let mut options = creation.options.clone();
    options.remove("path");
    let mut partition_columns = creation.partition_by.clone();
    let columns = match &rows {
        Some(rows) => rows.schema(),
        None if !creation.columns.is_empty() => {
            creation.columns.iter().try_for_each(|field| check_column(field, &entry.provider))?;
            creation.columns.iter().cloned().collect()
        }
        None if store.has_files().await? => {
            partition_columns = discover_columns(&store).await?;
            inferred_columns(resolver, entry, &options)?
        }
        None => {
            let message = format!("{} has no list of columns, and no files to tell.", entry.name);
            return Err(Error::analysis("UNABLE_TO_INFER_SCHEMA", "42KD9", message)
                .with("format", &entry.provider));
        }
    };
    let mut table = FileTable {
        schema: partitions_last(&columns, &partition_columns)?,
        partitions: (!partition_columns.is_empty()).then(Arc::default),
        partition_columns,
        options,
        comment: creation.comment.clone(),
        properties: creation.properties.iter().cloned().collect(),
        buckets: creation.buckets.clone(),
        statistics: None,
        read_only: None,
    };
    if !entry.name.is_embedded() {
        check_definition(&table)?;
    }
    check_buckets(table.buckets.as_ref(), &table.schema)?;
    let replace = matches!(creation.mode, CreateMode::Replace | CreateMode::CreateOrReplace);
    let rows = match rows {
        Some(rows) => rows,
        None if !replace && store.has_files().await? => return Ok(table),
        None => resolver.rows(Rows { schema: table.schema.clone(), batches: Vec::new() })?,
    };
    let mode = if replace { SaveMode::Overwrite } else { SaveMode::Append };
    write_into(resolver, entry, &table, mode, false, rows).await?;
    if table.partitions.is_some() {
        let layout = Layout::of(resolver, entry, &table, Need::Modify)?;
        table.partitions = Some(Arc::new(layout.stored().await?));
    }
    Ok(table)
}

pub(super) async fn analyze(resolver: &mut Resolver, entry: &TableEntry) -> Result<Rows> {
    let rows = count_rows(resolver, &entry.name.parts()).await?;
    let store = resolver.access().store(&entry.location, Need::Modify)?;
    let bytes = store.list(store.root()).await?.iter().map(|file| file.size).sum();
    let record = |entry: &mut TableEntry| {
        entry.definition.iter_mut().for_each(|it| it.statistics = Some(Statistics { bytes, rows }));
        Ok(())
    };
    resolver.access().catalog().alter_table(&entry.name, &record).await?;
    Ok(Rows::default())
}

/// Refuses what only a Delta table enforces.
pub(super) fn check_column(field: &StructField, format: &str) -> Result<()> {
    if field.metadata.keys().any(|key| key == DEFAULT_KEY || key.starts_with("delta.")) {
        return Err(Error::unsupported(format_args!(
            "a default, generated or identity column in a {format} table"
        )));
    }
    if field.data_type.has_lengths() {
        return Err(Error::unsupported(format_args!("CHAR and VARCHAR in a {format} table")));
    }
    Ok(())
}

fn inferred_columns(
    resolver: &mut Resolver,
    entry: &TableEntry,
    options: &Options,
) -> Result<StructType> {
    let (format, paths) = (Some(entry.provider.clone()), vec![entry.location.to_string()]);
    let files = Plan::Source { format, paths, schema: None, options: options.clone() };
    Ok(resolver.relation(&files)?.schema())
}

fn check_buckets(buckets: Option<&Buckets>, schema: &StructType) -> Result<()> {
    let mut names = buckets.into_iter().flat_map(|it| it.columns.iter().chain(&it.sorted_by));
    let Some(name) = names.find(|name| schema.find(name).is_none()) else { return Ok(()) };
    let message = format!("The table has no column {} for its buckets.", quote_name(name));
    Err(Error::analysis("COLUMN_NOT_DEFINED_IN_TABLE", "42703", message)
        .with("colName", quote_name(name)))
}

pub(super) fn partitions_last(columns: &StructType, partition_by: &[String]) -> Result<StructType> {
    let plain = |field: &StructField| StructField {
        data_type: field.data_type.without_lengths(),
        ..field.clone()
    };
    let columns: StructType = columns.as_nullable().iter().map(plain).collect();
    let stored =
        columns.iter().filter(|it| !partition_by.iter().any(|name| same_name(name, &it.name)));
    let partitions = partition_by.iter().map(|name| {
        let missing = || column_not_among(name, columns.iter().map(|field| field.name.as_str()));
        columns.find(name).map(|(_, field)| field.clone()).ok_or_else(missing)
    });
    stored.cloned().map(Ok).chain(partitions).collect()
}
