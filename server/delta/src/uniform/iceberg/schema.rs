//! A table's definition in Iceberg's words: schema, partition spec and name mapping.

use std::collections::HashMap;

use deltawire_types::{DataType, Result, StructField, StructType};
use serde_json::{Value, json};

use crate::uniform::nested_ids::{self, Nested};
use crate::uniform::{Compat, conversion_failed};
use crate::{ColumnMapping, Definition, field_id, physical_name};

pub(super) const FIRST_PARTITION_ID: i32 = 1000;

pub(super) struct Layout {
    pub(super) compat: Compat,
    /// Those of the schema.
    pub(super) fields: Value,
    /// Finds the columns in files that were written without ids.
    pub(super) name_mapping: Value,
    pub(super) last_column_id: i64,
    pub(super) partitions: Vec<Partition>,
}

pub(super) struct Partition {
    pub(super) id: i32,
    pub(super) source: StructField,
    /// Avro allows only ASCII letters, digits and underscores.
    pub(super) avro_name: String,
}

impl Layout {
    pub(super) fn of(table: &Definition) -> Result<Self> {
        let compat = table.iceberg_compat();
        let compat = compat.ok_or_else(|| conversion_failed("IcebergCompat is switched off."))?;
        let partitions = table.partition_fields().zip(FIRST_PARTITION_ID..).map(|(source, id)| {
            Partition { id, avro_name: avro_name(&source.name), source: source.clone() }
        });
        let highest = table.properties().max_column_id().max(nested_ids::highest(table.schema()));
        Ok(Self {
            compat,
            fields: fields(table.schema())?,
            name_mapping: name_mapping(table.schema()),
            last_column_id: highest,
            partitions: partitions.collect(),
        })
    }

    pub(super) fn schema(&self, id: i64) -> Value {
        json!({"type": "struct", "schema-id": id, "fields": self.fields})
    }

    pub(super) fn partition_fields(&self) -> Value {
        let field = |Partition { id, source, .. }: &Partition| {
            let (name, source) = (&source.name, field_id(source));
            json!({"name": name, "transform": "identity", "source-id": source, "field-id": id})
        };
        self.partitions.iter().map(field).collect()
    }
}

/// The types of the fields that can have bounds, by id.
pub(super) fn leaf_types(fields: &Value) -> HashMap<i64, &str> {
    let mut types = HashMap::new();
    for field in fields.as_array().into_iter().flatten() {
        types.extend(field["id"].as_i64().zip(field["type"].as_str()));
        types.extend(leaf_types(&field["type"]["fields"]));
    }
    types
}

fn fields(members: &StructType) -> Result<Value> {
    let field = |field: &StructField| {
        let mut json = json!({
            "id": id_of(field_id(field), field)?,
            "name": field.name,
            "required": !field.nullable,
            "type": type_of(&field.data_type, &Nested::of(field), field)?,
        });
        if let Some(comment) = field.metadata.get("comment").filter(|it| it.is_string()) {
            json["doc"] = comment.clone();
        }
        Ok(json)
    };
    members.iter().map(field).collect()
}

/// Elements and values are never required, as no Delta writer checks them.
fn type_of(data_type: &DataType, place: &Nested, field: &StructField) -> Result<Value> {
    let inner = |part, data_type| -> Result<(i32, Value)> {
        let place = place.inner(part);
        Ok((id_of(place.id(), field)?, type_of(data_type, &place, field)?))
    };
    Ok(match data_type {
        DataType::Boolean => "boolean".into(),
        DataType::Byte | DataType::Short | DataType::Integer => "int".into(),
        DataType::Long => "long".into(),
        DataType::Float => "float".into(),
        DataType::Double => "double".into(),
        DataType::Decimal { precision, scale } => format!("decimal({precision}, {scale})").into(),
        DataType::String | DataType::Char(_) | DataType::Varchar(_) => "string".into(),
        DataType::Binary => "binary".into(),
        DataType::Date => "date".into(),
        DataType::Timestamp => "timestamptz".into(),
        DataType::TimestampNtz => "timestamp".into(),
        DataType::Variant => "variant".into(),
        DataType::Struct(members) => json!({"type": "struct", "fields": fields(members)?}),
        DataType::Array { element, .. } => {
            let (id, element) = inner("element", element)?;
            json!({"type": "list", "element-id": id, "element": element, "element-required": false})
        }
        DataType::Map { key, value, .. } => {
            let ((key_id, key), (value_id, value)) = (inner("key", key)?, inner("value", value)?);
            json!({
                "type": "map",
                "key-id": key_id,
                "key": key,
                "value-id": value_id,
                "value": value,
                "value-required": false,
            })
        }
        other => return Err(conversion_failed(format!("Iceberg has no type for {other}."))),
    })
}

fn id_of(id: Option<i32>, field: &StructField) -> Result<i32> {
    id.ok_or_else(|| conversion_failed(format!("`{}` lacks a field id.", field.name)))
}

fn name_mapping(members: &StructType) -> Value {
    let member = |field: &StructField| {
        let name = physical_name(field, ColumnMapping::Name);
        mapped(field_id(field), name, &field.data_type, &Nested::of(field))
    };
    members.iter().map(member).collect()
}

fn mapped(id: Option<i32>, name: &str, data_type: &DataType, place: &Nested) -> Value {
    let inner = |part, data_type| {
        let place = place.inner(part);
        mapped(place.id(), part, data_type, &place)
    };
    let mut json = json!({"field-id": id, "names": [name]});
    json["fields"] = match data_type {
        DataType::Struct(members) => name_mapping(members),
        DataType::Array { element, .. } => json!([inner("element", element)]),
        DataType::Map { key, value, .. } => json!([inner("key", key), inner("value", value)]),
        _ => return json,
    };
    json
}

fn avro_name(name: &str) -> String {
    let spell = |(at, c): (usize, char)| match c {
        '0'..='9' if at == 0 => format!("_{c}"),
        _ if c.is_ascii_alphanumeric() || c == '_' => c.into(),
        _ => format!("_x{:X}", u32::from(c)),
    };
    name.chars().enumerate().map(spell).collect()
}
