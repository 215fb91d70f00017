//! Between our records and Glue's JSON.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::records::Original;
use crate::{Column, Database, Format, Partition, Table, TableKind};

/// What Glue takes back of the records that it gives, beyond the fields of our own.
const KEPT_OF_DATABASE: [&str; 3] =
    ["CreateTableDefaultPermissions", "TargetDatabase", "FederatedDatabase"];
const KEPT_OF_TABLE: [&str; 6] =
    ["Description", "Owner", "LastAccessTime", "LastAnalyzedTime", "Retention", "TargetTable"];

pub(super) fn database_of(found: &Value) -> Database {
    Database {
        name: text(&found["Name"]),
        location: optional(&found["LocationUri"]),
        comment: optional(&found["Description"]),
        parameters: pairs(&found["Parameters"]),
        original: Original { glue: found.clone(), ..Original::default() },
    }
}

pub(super) fn database(database: &Database) -> Value {
    let own = json!({
        "Name": database.name,
        "LocationUri": database.location,
        "Description": database.comment,
        "Parameters": database.parameters,
    });
    merged(&only(&KEPT_OF_DATABASE, &database.original.glue), own)
}

pub(super) fn table_of(found: &Value) -> Table {
    let files = &found["StorageDescriptor"];
    Table {
        database: text(&found["DatabaseName"]),
        name: text(&found["Name"]),
        kind: TableKind::of(&text(&found["TableType"])),
        created: found["CreateTime"].as_f64().map(|seconds| seconds as i64),
        location: optional(&files["Location"]),
        format: Format {
            input: text(&files["InputFormat"]),
            output: text(&files["OutputFormat"]),
            serde: text(&files["SerdeInfo"]["SerializationLibrary"]),
            options: pairs(&files["SerdeInfo"]["Parameters"]),
        },
        columns: columns_of(&files["Columns"]),
        partition_keys: columns_of(&found["PartitionKeys"]),
        has_buckets: files["NumberOfBuckets"].as_i64() > Some(0),
        parameters: pairs(&found["Parameters"]),
        original: Original { glue: found.clone(), ..Original::default() },
    }
}

pub(super) fn table(table: &Table) -> Value {
    let old = &table.original.glue;
    let own = json!({
        "Name": table.name,
        "TableType": table.kind.name(),
        "StorageDescriptor": files(table),
        "PartitionKeys": columns(&table.partition_keys, &old["PartitionKeys"]),
        "Parameters": table.parameters,
    });
    merged(&only(&KEPT_OF_TABLE, old), own)
}

pub(super) fn partition_of(found: &Value) -> Partition {
    let files = &found["StorageDescriptor"];
    Partition {
        values: items(&found["Values"]).map(text).collect(),
        location: text(&files["Location"]),
        serde: text(&files["SerdeInfo"]["SerializationLibrary"]),
    }
}

pub(super) fn partition(table: &Table, partition: &Partition) -> Value {
    let files = merged(&files(table), json!({"Location": partition.location}));
    json!({"Values": partition.values, "StorageDescriptor": files})
}

/// A partition that was read, as it is written.
pub(super) fn same_partition(found: &Value) -> Value {
    only(
        &["Values", "StorageDescriptor", "Parameters", "LastAccessTime", "LastAnalyzedTime"],
        found,
    )
}

fn files(table: &Table) -> Value {
    let (old, format) = (&table.original.glue["StorageDescriptor"], &table.format);
    let given = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    let serde = json!({"SerializationLibrary": given(&format.serde), "Parameters": format.options});
    let own = json!({
        "Columns": columns(&table.columns, &old["Columns"]),
        "Location": table.location,
        "InputFormat": given(&format.input),
        "OutputFormat": given(&format.output),
        "SerdeInfo": merged(&old["SerdeInfo"], serde),
    });
    merged(old, own)
}

fn columns_of(found: &Value) -> Vec<Column> {
    let column = |it: &Value| Column {
        name: text(&it["Name"]),
        data_type: text(&it["Type"]),
        comment: optional(&it["Comment"]),
    };
    items(found).map(column).collect()
}

fn columns(columns: &[Column], old: &Value) -> Value {
    let old: BTreeMap<_, _> = items(old).map(|it| (text(&it["Name"]), it)).collect();
    let column = |it: &Column| {
        let own = json!({"Name": it.name, "Type": it.data_type, "Comment": it.comment});
        merged(old.get(&it.name).copied().unwrap_or(&Value::Null), own)
    };
    columns.iter().map(column).collect()
}

/// The fields of `own` over those of `old`, without the ones that are null.
fn merged(old: &Value, own: Value) -> Value {
    let mut fields = old.as_object().cloned().unwrap_or_default();
    if let Value::Object(own) = own {
        fields.extend(own);
    }
    fields.retain(|_, value| !value.is_null());
    fields.into()
}

fn only(keys: &[&str], record: &Value) -> Value {
    keys.iter()
        .filter(|key| !record[key].is_null())
        .map(|key| (*key, record[key].clone()))
        .collect()
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn optional(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

pub(super) fn text(value: &Value) -> String {
    optional(value).unwrap_or_default()
}

fn pairs(map: &Value) -> BTreeMap<String, String> {
    map.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), text(value))).collect()
}
