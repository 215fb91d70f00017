//! `CONVERT TO DELTA`: a first log entry that lists the Parquet files of a folder.

mod folder;

use std::sync::Arc;

use deltawire_delta::actions::{Action, Metadata};
use deltawire_delta::write::measure_files;
use deltawire_delta::{Operation, Table, properties, schema};
use deltawire_storage::Location;
use deltawire_types::{Error, Result, StructType, quote_if_needed, same_name};
use itertools::Itertools;
use serde_json::json;

use super::listing::{listing, text};
use super::partitions::partition_folders;
use crate::access::Need;
use crate::catalog::{FileTable, TableEntry, TableName};
use crate::column_values::as_copied;
use crate::resolve::Resolver;
use crate::rows::Rows;
use crate::tables::delta_path;
use crate::write::{self, evolution};

pub(super) async fn run(
    resolver: &mut Resolver,
    name: &[String],
    partitions: Option<&StructType>,
    statistics: bool,
) -> Result<()> {
    let session = Arc::clone(resolver.session());
    let access = resolver.access().clone();
    if let Some((format, path)) = as_path(name) {
        let table = access.delta_table(&Location::parse(path)?, Need::Own)?;
        if delta_path(name).is_some() {
            return table.require_latest().await.map(drop);
        }
        require_parquet(format)?;
        let partitions = partitions.cloned().unwrap_or_default();
        return convert(resolver, &table, &partitions, None, statistics).await;
    }

    session.refuse_view(name, "CONVERT TO DELTA")?;
    let TableEntry { name, provider, location, managed, definition } =
        session.table_entry(name).await?;
    let Some(definition) = definition else { return Ok(()) };
    require_parquet(&provider)?;
    let own = definition.partition_columns.iter().filter_map(|name| definition.schema.find(name));
    let own: StructType = own.map(|(_, field)| field.clone()).collect();
    let outline = |it: &StructType| {
        it.iter().map(|field| (field.name.to_lowercase(), field.data_type.clone())).collect_vec()
    };
    if partitions.is_some_and(|given| outline(given) != outline(&own)) {
        let message = format!("PARTITIONED BY does not match how {name} is partitioned.");
        return Err(Error::analysis(
            "DELTA_UNEXPECTED_PARTITION_SCHEMA_FROM_USER",
            "KD009",
            message,
        ));
    }
    let table = access.delta_table(&location, Need::Own)?;
    convert(resolver, &table, &own, Some((&name, &definition)), statistics).await?;
    // If this fails, the statement can be run again: it then finds the log and comes here.
    access.catalog().replace_table(TableEntry::delta(name, location, managed)).await?;
    access.publish(table.location()).await;
    Ok(())
}

/// Delta Connect asks for the name by which the new table can be opened.
pub(super) fn result(name: &[String], report_name: bool) -> Result<Rows> {
    if !report_name {
        return Ok(Rows::default());
    }
    let name = match as_path(name) {
        Some((_, path)) => {
            format!("delta.{}", quote_if_needed(&Location::parse(path)?.to_string()))
        }
        None => name.iter().map(|part| quote_if_needed(part)).join("."),
    };
    listing([text("value")], [[name]])
}

fn as_path(name: &[String]) -> Option<(&str, &str)> {
    match name {
        [format, path] if path.contains('/') => Some((format, path)),
        _ => None,
    }
}

fn require_parquet(format: &str) -> Result<()> {
    if same_name(format, "parquet") {
        return Ok(());
    }
    let message = format!("Only Parquet can be converted to Delta, not {format}.");
    Err(Error::analysis("DELTA_CONVERT_NON_PARQUET_TABLE", "0AKDC", message)
        .with("sourceName", format))
}

/// Does nothing to a folder that has a log.
async fn convert(
    resolver: &mut Resolver,
    table: &Table,
    partitions: &StructType,
    in_catalog: Option<(&TableName, &FileTable)>,
    statistics: bool,
) -> Result<()> {
    if table.exists().await? {
        return Ok(());
    }
    let (store, settings) = (table.store(), resolver.session().settings());
    let mut files = folder::files(resolver.access(), store).await?;
    // A dropped partition stays out. With none listed yet, the folders say what there is.
    if let Some(listed) = in_catalog.and_then(|(_, it)| it.partitions.as_ref())
        && !listed.is_empty()
    {
        files.retain(|file| listed.contains(&partition_folders(store, &file.path).join("/")));
    }
    let mut adds = folder::describe(resolver.context(), store, &files, partitions)?;
    let mut configuration = write::default_properties(settings)?;
    let columns = match in_catalog {
        Some((_, it)) => {
            configuration
                .extend(properties::validate(it.properties.iter().map(|(k, v)| (&**k, &**v)))?);
            it.schema.clone()
        }
        None => schema::merge(&folder::schema(store, &files).await?, partitions)?,
    };
    if let Some(mode) =
        configuration.get("delta.columnMapping.mode").filter(|it| !same_name(it, "none"))
    {
        let feature = format!("converting with column mapping mode '{mode}'; set it afterwards");
        return Err(Error::unsupported(feature));
    }

    // No row is checked, so no column may promise to be NOT NULL.
    let columns = schema::to_stored(&as_copied(&columns.as_nullable()));
    let partition_columns = partitions.iter().map(|field| field.name.clone()).collect_vec();
    let mut transaction = table.begin(None)?;
    transaction.replace_metadata(Metadata {
        description: in_catalog.and_then(|(_, it)| it.comment.clone()),
        ..evolution::new_metadata(&columns, &partition_columns, configuration)
    })?;
    if statistics {
        let context = resolver.executor().task_context();
        adds = measure_files(store, transaction.definition()?, adds, context).await?;
    }

    // As in Spark, only a statement that names a path records partition columns.
    let listed = if in_catalog.is_some() { Vec::new() } else { partition_columns };
    let mut parameters = vec![
        ("numFiles", adds.len().to_string().into()),
        ("partitionedBy", json!(listed).to_string().into()),
        ("collectStats", statistics.to_string().into()),
        ("sourceFormat", "parquet".into()),
    ];
    parameters.extend(in_catalog.map(|(name, _)| ("catalogTable", name.to_string().into())));
    let operation = Operation {
        name: "CONVERT",
        parameters,
        metrics: [("numConvertedFiles", adds.len() as u64)].into(),
        ..Operation::default()
    };
    // Pushed, not added as new files: a failed commit must not delete them.
    adds.into_iter().try_for_each(|add| transaction.push(Action::Add(add)))?;
    write::commit(resolver, transaction, operation).await.map(drop)
}
