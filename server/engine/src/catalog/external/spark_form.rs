//! A table as Spark keeps it in a metastore.
//!
//! Hive's own fields cannot hold all that Spark knows, so Spark puts the format and the schema
//! into parameters, and the folder into the option `path`. A table that Hive made has none of these.

use std::collections::BTreeMap;

use deltawire_metastores::{Format, Table, TableKind};
use deltawire_storage::Location;
use deltawire_types::{Error, Result, same_name};

use super::columns::{self, SCHEMA};
use super::{Outline, Reading};
use crate::catalog::{FileTable, Statistics, TableEntry, TableName};

const PROVIDER: &str = "spark.sql.sources.provider";
/// `catalog` if the metastore lists the partitions. Otherwise every folder is one.
const PARTITION_PROVIDER: &str = "spark.sql.partitionProvider";
const BYTES: &str = "spark.sql.statistics.totalSize";
const ROWS: &str = "spark.sql.statistics.numRows";
const COMMENT: &str = "comment";
const PATH: &str = "path";
const SERIALIZATION: &str = "serialization.format";
const TABLE_TYPE: &str = "table_type";
const ICEBERG: &str = "ICEBERG";
const ICEBERG_POINTER: &str = "metadata_location";
/// With all that start with `spark.sql.`, the parameters that are no table properties.
const RESERVED: [&str; 13] = [
    "COLUMN_STATS_ACCURATE",
    "EXTERNAL",
    COMMENT,
    ICEBERG_POINTER,
    "numFiles",
    "numRows",
    "projection.enabled",
    "rawDataSize",
    "storage_handler",
    TABLE_TYPE,
    "totalSize",
    "transactional",
    "transient_lastDdlTime",
];
/// The input format, output format and serde.
const PARQUET: [&str; 3] = [
    "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
    "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
    "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
];
/// What Spark names for files that Hive cannot read.
const NOT_FOR_HIVE: [&str; 3] = [
    "org.apache.hadoop.mapred.SequenceFileInputFormat",
    "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat",
    "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
];

/// The entry, without its partitions.
pub(super) fn entry(name: &TableName, record: &Table) -> Reading<TableEntry> {
    let provider = provider(record)?;
    let location = location(record)?;
    let definition = (provider != "delta").then(|| definition(record)).transpose()?;
    Ok(TableEntry {
        name: name.clone(),
        provider,
        location,
        managed: record.is_managed(),
        definition,
    })
}

pub(super) fn location(record: &Table) -> Reading<Location> {
    let path = record.format.options.iter().find(|(key, _)| same_name(key, PATH));
    let path = path.filter(|_| is_sparks(record)).map(|(_, path)| path);
    absolute(path.or(record.location.as_ref()).ok_or("it has no location")?)
}

/// Spark and Hive write a path as it is, with nothing escaped.
pub(super) fn absolute(path: &str) -> Reading<Location> {
    if !Location::is_absolute(path) {
        return Err(format!("its location {path} is not absolute"));
    }
    Location::parse(path).map_err(|error| error.message().trim_end_matches('.').to_owned())
}

pub(super) fn lists_partitions(record: &Table) -> bool {
    !record.partition_keys.is_empty()
        && (!is_sparks(record) || parameter(record, PARTITION_PROVIDER) == Some("catalog"))
}

pub(super) fn is_sparks(record: &Table) -> bool {
    parameter(record, PROVIDER).is_some_and(|provider| !same_name(provider, "hive"))
}

fn provider(record: &Table) -> Reading<String> {
    if let TableKind::Other(kind) = &record.kind {
        return Err(format!("it is a {kind}"));
    }
    let Format { input, serde, .. } = &record.format;
    let other_format = parameter(record, TABLE_TYPE).or(parameter(record, "storage_handler"));
    match (parameter(record, PROVIDER).filter(|_| is_sparks(record)), other_format) {
        (Some(provider), _) if same_name(provider, "delta") => Ok("delta".to_owned()),
        // As Athena and Glue's crawlers mark one.
        (_, Some(format)) if same_name(format, "delta") => Ok("delta".to_owned()),
        (_, Some(format)) => Err(format!("its format is {format}")),
        _ if record.is_on("transactional") => Err("it is a transactional table of Hive".into()),
        _ if record.is_on("projection.enabled") => Err("it has partition projection".into()),
        (Some(provider), _) => {
            let is_known =
                ["csv", "json", "parquet", "text"].iter().any(|it| same_name(it, provider));
            is_known.then(|| provider.to_lowercase()).ok_or(format!("its format is {provider}"))
        }
        _ if input == PARQUET[0] && serde == PARQUET[2] => Ok("parquet".to_owned()),
        _ => Err(format!("it is read with {input} and {serde}")),
    }
}

fn definition(record: &Table) -> Reading<FileTable> {
    let mut table = columns::read(record)?;
    if record.has_buckets || parameter(record, &format!("{SCHEMA}.numBuckets")).is_some() {
        table.read_only = Some("its files are split into buckets");
    }
    let options = record.format.options.iter();
    let number = |key| parameter(record, key)?.parse().ok();
    let mut properties = record.parameters.clone();
    properties.retain(|key, _| !is_reserved(key));
    Ok(FileTable {
        options: options
            .filter(|(key, _)| !same_name(key, PATH) && *key != SERIALIZATION)
            .collect(),
        comment: parameter(record, COMMENT).map(str::to_owned),
        statistics: number(BYTES).zip(number(ROWS)).map(|(bytes, rows)| Statistics { bytes, rows }),
        properties,
        ..table
    })
}

/// Refuses what a metastore cannot keep.
pub fn check_definition(table: &FileTable) -> Result<()> {
    if table.buckets.is_some() {
        return Err(Error::unsupported("buckets in a table of Hive Metastore or Glue"));
    }
    let Some(key) = table.properties.keys().find(|key| is_reserved(key)) else { return Ok(()) };
    Err(Error::unsupported(format_args!("the property '{key}', which the metastore sets itself")))
}

pub(super) fn new_record(entry: &TableEntry) -> Result<Table> {
    let (database, name) = (entry.name.database.clone(), entry.name.table.clone());
    let mut record = Table { database, name, ..Table::default() };
    let Some(table) = &entry.definition else {
        make_delta(&mut record, entry);
        return Ok(record);
    };
    let suits_hive = entry.provider == "parquet" && columns::suit_hive(table);
    set_provider(&mut record, entry, if suits_hive { PARQUET } else { NOT_FOR_HIVE });
    record.format.options.extend(table.options.iter().map(|(key, to)| (key.into(), to.into())));
    record.partition_keys = columns::partition_keys(table);
    define(&mut record, &FileTable::default(), table)?;
    Ok(record)
}

/// Hive lets no partition key or type change, so a converted table keeps its columns.
pub(super) fn make_delta(record: &mut Table, entry: &TableEntry) {
    record.parameters.retain(|key, _| !key.starts_with("spark.sql."));
    set_provider(record, entry, NOT_FOR_HIVE);
    columns::write_none(record);
}

/// Changes only what differs between the entries.
pub(super) fn amend(record: &mut Table, old: &TableEntry, new: &TableEntry) -> Result<()> {
    if (&old.location, old.managed) != (&new.location, new.managed) {
        place(record, new);
    }
    let definitions = old.definition.as_ref().zip(new.definition.as_ref());
    definitions.map_or(Ok(()), |(old, new)| define(record, old, new))
}

/// Writes what other readers need to know of a Delta table, whose log stays the truth.
pub(super) fn show(record: &mut Table, outline: &Outline, with_columns: bool) {
    if with_columns {
        columns::show(record, &outline.schema);
    }
    match &outline.iceberg_metadata {
        Some(location) => {
            let marks = [(PROVIDER, "delta"), (TABLE_TYPE, ICEBERG), (ICEBERG_POINTER, location)];
            record.parameters.extend(marks.map(|(key, to)| (key.to_owned(), to.to_owned())));
        }
        None if outline.has_iceberg => {}
        None if parameter(record, TABLE_TYPE).is_some_and(|it| same_name(it, ICEBERG)) => {
            record.parameters.retain(|key, _| key != TABLE_TYPE && key != ICEBERG_POINTER);
        }
        None => {}
    }
}

fn set_provider(record: &mut Table, entry: &TableEntry, classes: [&str; 3]) {
    record.parameters.insert(PROVIDER.to_owned(), entry.provider.clone());
    record.parameters.insert(PARTITION_PROVIDER.to_owned(), "catalog".to_owned());
    let [input, output, serde] = classes.map(str::to_owned);
    let options = BTreeMap::from([(SERIALIZATION.to_owned(), "1".to_owned())]);
    record.format = Format { input, output, serde, options };
    place(record, entry);
}

fn place(record: &mut Table, entry: &TableEntry) {
    record.set_managed(entry.managed);
    record.location = Some(entry.location.to_string());
    if is_sparks(record) {
        record.format.options.retain(|key, _| !same_name(key, PATH));
        record.format.options.insert(PATH.to_owned(), entry.location.to_string());
    }
}

fn define(record: &mut Table, old: &FileTable, new: &FileTable) -> Result<()> {
    check_definition(new)?;
    if old.schema != new.schema {
        columns::write(record, new, record.format.serde == PARQUET[2]);
    }
    let parameters = |table: &FileTable| {
        let mut all = table.properties.clone();
        all.extend(table.comment.clone().map(|comment| (COMMENT.to_owned(), comment)));
        for Statistics { bytes, rows } in table.statistics.iter() {
            all.extend(
                [(BYTES, bytes), (ROWS, rows)].map(|(key, to)| (key.into(), to.to_string())),
            );
        }
        all
    };
    let old = parameters(old);
    record.parameters.retain(|key, _| !old.contains_key(key));
    record.parameters.extend(parameters(new));
    Ok(())
}

pub(super) fn parameter<'a>(record: &'a Table, key: &str) -> Option<&'a str> {
    record.parameters.get(key).map(String::as_str)
}

fn is_reserved(key: &str) -> bool {
    key.starts_with("spark.sql.") || RESERVED.contains(&key)
}
