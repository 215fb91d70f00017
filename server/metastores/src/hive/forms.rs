//! Between our records and Thrift's.

use std::collections::BTreeMap;

use hive_metastore as hms;
use pilota::{AHashMap, FastStr};

use crate::records::Original;
use crate::{Column, Database, Format, Partition, Table, TableKind};

pub(super) fn database_of(found: hms::Database) -> Database {
    Database {
        name: text(&found.name),
        location: optional(&found.location_uri),
        comment: optional(&found.description),
        parameters: pairs(&found.parameters),
        original: Original { hive: found, ..Original::default() },
    }
}

pub(super) fn database(database: &Database) -> hms::Database {
    hms::Database {
        name: field(&database.name),
        location_uri: database.location.as_deref().and_then(field),
        description: database.comment.as_deref().and_then(field),
        parameters: map(&database.parameters),
        ..database.original.hive.clone()
    }
}

pub(super) fn table_of(found: hms::Table) -> Table {
    let files = found.sd.clone().unwrap_or_default();
    let serde = files.serde_info.unwrap_or_default();
    Table {
        database: text(&found.db_name),
        name: text(&found.table_name),
        kind: TableKind::of(&text(&found.table_type)),
        created: found.create_time.map(i64::from),
        location: optional(&files.location),
        format: Format {
            input: text(&files.input_format),
            output: text(&files.output_format),
            serde: text(&serde.serialization_lib),
            options: pairs(&serde.parameters),
        },
        columns: columns_of(&files.cols),
        partition_keys: columns_of(&found.partition_keys),
        has_buckets: files.num_buckets > Some(0),
        parameters: pairs(&found.parameters),
        original: Original { hive: found, ..Original::default() },
    }
}

pub(super) fn table(table: &Table) -> hms::Table {
    hms::Table {
        db_name: field(&table.database),
        table_name: field(&table.name),
        table_type: field(table.kind.name()),
        owner: table.original.hive.owner.clone().or_else(|| field("deltawire")),
        sd: Some(files(table)),
        partition_keys: columns(&table.partition_keys),
        parameters: map(&table.parameters),
        ..table.original.hive.clone()
    }
}

pub(super) fn partition_of(found: hms::Partition) -> Partition {
    let files = found.sd.unwrap_or_default();
    Partition {
        values: found.values.iter().flatten().map(FastStr::to_string).collect(),
        location: text(&files.location),
        serde: text(&files.serde_info.unwrap_or_default().serialization_lib),
    }
}

pub(super) fn partition(table: &Table, partition: &Partition) -> hms::Partition {
    hms::Partition {
        db_name: field(&table.database),
        table_name: field(&table.name),
        values: Some(partition.values.iter().map(FastStr::new).collect()),
        sd: Some(hms::StorageDescriptor { location: field(&partition.location), ..files(table) }),
        parameters: Some(AHashMap::default()),
        ..Default::default()
    }
}

fn files(table: &Table) -> hms::StorageDescriptor {
    let new = || hms::StorageDescriptor {
        num_buckets: Some(-1),
        bucket_cols: Some(Vec::new()),
        sort_cols: Some(Vec::new()),
        parameters: Some(AHashMap::default()),
        ..Default::default()
    };
    let old = table.original.hive.sd.clone().unwrap_or_else(new);
    hms::StorageDescriptor {
        cols: columns(&table.columns),
        location: table.location.as_deref().and_then(field),
        input_format: field(&table.format.input),
        output_format: field(&table.format.output),
        serde_info: Some(hms::SerDeInfo {
            name: old.serde_info.as_ref().and_then(|serde| serde.name.clone()),
            serialization_lib: field(&table.format.serde),
            parameters: map(&table.format.options),
        }),
        ..old
    }
}

fn columns_of(found: &Option<Vec<hms::FieldSchema>>) -> Vec<Column> {
    let column = |it: &hms::FieldSchema| Column {
        name: text(&it.name),
        data_type: text(&it.r#type),
        comment: optional(&it.comment),
    };
    found.iter().flatten().map(column).collect()
}

fn columns(columns: &[Column]) -> Option<Vec<hms::FieldSchema>> {
    let column = |it: &Column| hms::FieldSchema {
        name: field(&it.name),
        r#type: field(&it.data_type),
        comment: it.comment.as_deref().and_then(field),
    };
    Some(columns.iter().map(column).collect())
}

fn optional(field: &Option<FastStr>) -> Option<String> {
    field.as_ref().map(FastStr::to_string).filter(|text| !text.is_empty())
}

fn text(field: &Option<FastStr>) -> String {
    optional(field).unwrap_or_default()
}

fn field(text: &str) -> Option<FastStr> {
    Some(FastStr::new(text))
}

fn pairs(map: &Option<AHashMap<FastStr, FastStr>>) -> BTreeMap<String, String> {
    map.iter().flatten().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

pub(super) fn map(pairs: &BTreeMap<String, String>) -> Option<AHashMap<FastStr, FastStr>> {
    Some(pairs.iter().map(|(key, value)| (FastStr::new(key), FastStr::new(value))).collect())
}
