//! A table's definition in Hudi's words: an Avro schema, and `hoodie.properties`.

use deltawire_types::{DataType, Result, StructField, StructType};
use serde_json::{Value, json};

use super::refusal;
use crate::Definition;
use crate::uniform::iceberg::avro_type;

pub(super) fn avro(schema: &StructType) -> Result<Value> {
    record(schema, &mut 0)
}

pub(super) fn table_properties(table: &Definition) -> String {
    let partitions = table.partition_columns().join(",");
    let keys = match table.partition_columns().len() {
        0 => "Nonpartitioned",
        1 => "Simple",
        _ => "Complex",
    };
    let keys = format!("org.apache.hudi.keygen.{keys}KeyGenerator");
    let properties = [
        ("table.name", "delta"),
        ("table.type", "COPY_ON_WRITE"),
        ("table.version", "6"),
        ("table.base.file.format", "PARQUET"),
        ("table.timeline.timezone", "UTC"),
        ("table.partition.fields", &partitions),
        ("table.keygenerator.class", &keys),
        ("timeline.layout.version", "1"),
        ("populate.meta.fields", "false"),
        ("datasource.write.drop.partition.columns", "false"),
        ("datasource.write.hive_style_partitioning", "true"),
        ("datasource.write.partitionpath.urlencode", "true"),
    ];
    let set = properties.into_iter().filter(|(_, value)| !value.is_empty());
    set.map(|(key, value)| format!("hoodie.{key}={value}\n")).collect()
}

/// `count` numbers the types that Avro wants a name for. Files have every field as optional.
fn record(members: &StructType, count: &mut i32) -> Result<Value> {
    *count += 1;
    let name = format!("record_{count}");
    let field = |StructField { name, data_type, .. }: &StructField| {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_plain || name.starts_with(|c: char| c.is_ascii_digit()) {
            return Err(refusal(format_args!(
                "needs names that Avro allows, and `{name}` is none"
            )));
        }
        Ok(json!({"name": name, "type": optional(data_type, count)?, "default": null}))
    };
    let fields = members.iter().map(field).collect::<Result<Value>>()?;
    Ok(json!({"type": "record", "name": name, "fields": fields}))
}

fn optional(data_type: &DataType, count: &mut i32) -> Result<Value> {
    use DataType as T;
    let inner = match data_type {
        T::Struct(members) => record(members, count)?,
        T::Array { element, .. } => json!({"type": "array", "items": optional(element, count)?}),
        T::Map { key, value, .. } if **key == T::String => {
            json!({"type": "map", "values": optional(value, count)?})
        }
        T::Boolean | T::Integer | T::Long | T::Float | T::Double | T::String | T::Binary => {
            avro_type(data_type, 0)
        }
        T::Decimal { .. } | T::Date | T::Timestamp => {
            *count += 1;
            avro_type(data_type, *count)
        }
        other => return Err(refusal(format_args!("does not allow the type {other}"))),
    };
    Ok(json!(["null", inner]))
}
