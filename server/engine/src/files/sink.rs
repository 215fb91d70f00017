//! Writes the rows of a query as a folder of plain files.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use deltawire_delta::ColumnMapping;
use deltawire_delta::write::{Codec, Encoding, WriteSpec, write_empty_file, write_files_here};
use deltawire_functions::records::{Lacking, invalid_option, refuse};
use deltawire_storage::{Location, Store};
use deltawire_syntax::plan::SaveMode;
use deltawire_types::{DataType, Error, ErrorKind, Options, Result, StructType};
use object_store::path::Path;

use super::errors::check_columns;
use super::{Env, Kind, encoder, listing, with_defaults};

const LACKING: &Lacking = &[("replaceWhere", None)];

pub struct Sink<'a> {
    pub format: &'a str,
    pub path: &'a str,
    pub mode: SaveMode,
    pub partition_by: &'a [String],
    pub options: &'a Options,
}

/// Gives the new files. An overwrite removes the old ones only once the new ones are whole.
pub async fn write(
    env: &Env,
    sink: Sink<'_>,
    schema: &StructType,
    input: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
) -> Result<HashSet<Path>> {
    let options = with_defaults(env, sink.options);
    let spec = describe(env, &sink, schema, &options)?;
    let is_partitioned = !spec.partition_columns.is_empty();
    let is_dynamic = match options.get("partitionOverwriteMode").unwrap_or("static") {
        mode if mode.eq_ignore_ascii_case("static") => false,
        mode if mode.eq_ignore_ascii_case("dynamic") => is_partitioned,
        mode => return Err(invalid_option("partitionOverwriteMode", mode, "static or dynamic")),
    };
    let store = spec.store.clone();
    let existed = listing::exists(&store, store.root()).await?;
    let path = store.location();
    match sink.mode {
        _ if !existed => {}
        SaveMode::Ignore => return Ok(HashSet::new()),
        SaveMode::ErrorIfExists => {
            let message = format!("{path} already exists. Choose the mode overwrite or append.");
            return Err(
                Error::analysis("PATH_ALREADY_EXISTS", "42K04", message).with("outputPath", path)
            );
        }
        _ if store.is_folder(store.root()).await? => {}
        _ => return Err(Error::unsupported(format_args!("writing a folder over the file {path}"))),
    }
    let keeps_partitions = crate::execution::has_chosen_partitions(&input);
    let mut adds =
        write_files_here(WriteSpec { keeps_partitions, ..spec.clone() }, input, context).await?;
    if adds.is_empty() && !is_partitioned {
        adds.push(write_empty_file(spec).await?);
    }
    let new = adds.iter().map(|add| store.resolve(&add.path)).collect::<Result<_>>()?;
    if existed && sink.mode == SaveMode::Overwrite {
        remove_old(&store, &new, is_dynamic).await?;
    }
    store.put(&store.path("_SUCCESS")?, store.marker()).await?;
    Ok(new)
}

fn describe(env: &Env, sink: &Sink, schema: &StructType, options: &Options) -> Result<WriteSpec> {
    let kind = Kind::parse(sink.format)?;
    refuse(options, LACKING)?;
    if schema.is_empty() {
        let message = format!("{} files need at least one column.", kind.name());
        return Err(Error::analysis("EMPTY_SCHEMA_NOT_SUPPORTED_FOR_DATASOURCE", "0A000", message)
            .with("format", kind.name()));
    }
    schema.check_collations_storable()?;
    check_columns(kind.name(), schema, |data_type| *data_type == DataType::CalendarInterval)?;
    let partition_columns = partition_columns(schema, sink.partition_by)?;
    // Folders spell a column as `partitionBy` did.
    let mut fields = schema.fields.to_vec();
    for (at, name) in partition_columns.iter().zip(sink.partition_by) {
        fields[*at].name.clone_from(name);
    }
    let store = env.access.store(&Location::parse(sink.path)?, crate::access::Need::Modify)?;
    let mut spec =
        WriteSpec::new(store, fields.into_iter().collect(), ColumnMapping::None, partition_columns);
    let stored: StructType = spec.stored_fields().map(|(_, field)| field.clone()).collect();
    spec.encoding = match kind {
        Kind::Parquet => {
            let setting = env.settings.get("spark.sql.parquet.compression.codec").cloned();
            let name = options.get("compression").or(options.get("parquet.compression"));
            Encoding::Parquet(Codec::parse(name.or(setting.as_deref()).unwrap_or("snappy"))?)
        }
        Kind::Csv => encoder::csv(&env.context.time_zone, stored, options)?,
        Kind::Json => encoder::json(&env.context.time_zone, stored, options)?,
        Kind::Text => encoder::text(&stored, options)?,
        Kind::Binary => {
            let condition = "UNSUPPORTED_FEATURE.WRITE_FOR_BINARY_SOURCE";
            let message = "The format binaryFile can only be read.";
            return Err(Error::new(ErrorKind::Unsupported, condition, "0A000", message));
        }
    };
    if let Some(text) = options.get("maxRecordsPerFile") {
        let rows: i64 =
            text.parse().map_err(|_| invalid_option("maxRecordsPerFile", text, "a number"))?;
        spec.max_file_rows = usize::try_from(rows).ok().filter(|rows| *rows > 0);
    }
    spec.stats_columns.clear();
    spec.folder_zone = Some(env.context.time_zone.to_arrow()?);
    Ok(spec)
}

fn partition_columns(schema: &StructType, names: &[String]) -> Result<Vec<usize>> {
    let mut positions = Vec::new();
    let mut fields = Vec::new();
    for name in names {
        let (position, field) = schema.find(name).ok_or_else(|| {
            let message = format!("There is no column '{name}' to partition by.");
            Error::analysis("PARTITION_COLUMN_NOT_FOUND_IN_SCHEMA", "42000", message)
                .with("column", name)
                .with("schema", DataType::Struct(schema.clone()).simple_name())
        })?;
        if field.data_type.is_nested() || field.data_type == DataType::Variant {
            let message =
                format!("The column '{name}' of type {} cannot name folders.", field.data_type);
            return Err(Error::analysis("INVALID_PARTITION_COLUMN_DATA_TYPE", "0A000", message)
                .with("type", format_args!("\"{}\"", field.data_type)));
        }
        positions.push(position);
        fields.push(field.clone());
    }
    check_columns("Partitioned", &fields.into_iter().collect(), |_| false)?;
    if !names.is_empty() && positions.len() == schema.len() {
        let message = "At least one column must be left for the files after partitioning.";
        return Err(Error::analysis("ALL_PARTITION_COLUMNS_NOT_ALLOWED", "KD005", message));
    }
    Ok(positions)
}

/// Removes all but the `new` files: everywhere, or only from the folders that hold them.
async fn remove_old(store: &Store, new: &HashSet<Path>, only_beside_new: bool) -> Result<()> {
    let holders: HashSet<Path> = new.iter().filter_map(Path::parent).collect();
    let ancestors = |folder: &Path| std::iter::successors(Some(folder.clone()), Path::parent);
    let needed: HashSet<Path> = holders.iter().flat_map(ancestors).collect();
    let mut pending =
        if only_beside_new { holders.into_iter().collect() } else { vec![store.root().clone()] };
    while let Some(folder) = pending.pop() {
        let children = store.list_children(&folder).await?;
        for file in children.objects.iter().filter(|file| !new.contains(&file.location)) {
            store.delete(&file.location).await?;
        }
        for child in children.common_prefixes {
            if needed.contains(&child) {
                pending.push(child);
            } else {
                store.delete_folder(&child).await?;
            }
        }
    }
    Ok(())
}
