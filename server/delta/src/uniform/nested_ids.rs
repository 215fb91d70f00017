//! Field ids for the elements of arrays and the keys and values of maps, which Iceberg needs.
//!
//! The nearest field holds them, under paths such as `PHYSICAL_NAME.value.element`.

use deltawire_types::{DataType, StructField, StructType};
use serde_json::{Map, Value};

use crate::schema::{all_fields, map_fields};
use crate::{ColumnMapping, physical_name};

/// Writers use the first. The protocol names the second.
const KEYS: [&str; 2] = ["delta.columnMapping.nested.ids", "parquet.field.nested.ids"];

/// A place inside the type of a field.
#[derive(Clone)]
pub(crate) struct Nested<'a> {
    ids: Option<&'a Map<String, Value>>,
    path: String,
}

impl<'a> Nested<'a> {
    pub(crate) fn of(field: &'a StructField) -> Self {
        Self { ids: ids_of(field), path: physical_name(field, ColumnMapping::Name).to_owned() }
    }

    /// `part` is `element`, `key` or `value`.
    pub(crate) fn inner(&self, part: &str) -> Self {
        Self { ids: self.ids, path: format!("{}.{part}", self.path) }
    }

    pub(crate) fn id(&self) -> Option<i32> {
        self.ids?.get(&self.path)?.as_i64()?.try_into().ok()
    }
}

/// Gives an id to each place that has none, and returns the highest id.
pub(crate) fn assign(schema: &StructType, highest: i64) -> (StructType, i64) {
    let mut highest = highest.max(self::highest(schema));
    let schema = map_fields(schema, &mut |_, field| {
        let mut ids = ids_of(field).cloned().unwrap_or_default();
        let mut paths = Vec::new();
        collect_paths(&field.data_type, &Nested::of(field).path, &mut paths);
        for path in paths {
            ids.entry(path).or_insert_with(|| {
                highest = highest.saturating_add(1);
                highest.into()
            });
        }
        if !ids.is_empty() {
            field.metadata.insert(KEYS[0].into(), ids.into());
        }
    });
    (schema, highest)
}

pub(crate) fn highest(schema: &StructType) -> i64 {
    let ids = all_fields(schema).into_iter().filter_map(|(_, field)| ids_of(field));
    ids.flat_map(Map::values).filter_map(Value::as_i64).max().unwrap_or(0)
}

fn ids_of(field: &StructField) -> Option<&Map<String, Value>> {
    KEYS.iter().find_map(|key| field.metadata.get(*key)?.as_object())
}

fn collect_paths(data_type: &DataType, path: &str, paths: &mut Vec<String>) {
    let parts = match data_type {
        DataType::Array { element, .. } => vec![("element", element)],
        DataType::Map { key, value, .. } => vec![("key", key), ("value", value)],
        _ => Vec::new(),
    };
    for (part, inner) in parts {
        let path = format!("{path}.{part}");
        paths.push(path.clone());
        collect_paths(inner, &path, paths);
    }
}
