//! How the columns of a table are found in its files.

use deltawire_types::{Error, Result, StructField, StructType, quote_path};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::schema::{all_fields, map_fields, needs_column_mapping};

pub(crate) const ID_KEY: &str = "delta.columnMapping.id";
pub(crate) const PHYSICAL_NAME_KEY: &str = "delta.columnMapping.physicalName";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ColumnMapping {
    #[default]
    None,
    Name,
    Id,
}

/// The field's name in data files, statistics and partition values.
pub fn physical_name(field: &StructField, mapping: ColumnMapping) -> &str {
    match mapping {
        ColumnMapping::None => &field.name,
        ColumnMapping::Name | ColumnMapping::Id => field
            .metadata
            .get(PHYSICAL_NAME_KEY)
            .and_then(|name| name.as_str())
            .unwrap_or(&field.name),
    }
}

/// The field's Parquet field id, in a table with column mapping.
pub fn field_id(field: &StructField) -> Option<i32> {
    field.metadata.get(ID_KEY)?.as_i64()?.try_into().ok()
}

/// Gives an id and a physical name to each field that has none, and returns the highest id.
/// Fields of `unmapped` are in files already, so they keep their names there.
pub(crate) fn assign_ids(
    schema: &StructType,
    highest_id: i64,
    unmapped: Option<&StructType>,
) -> (StructType, i64) {
    let ids = all_fields(schema).into_iter().filter_map(|(_, field)| field_id(field));
    let mut highest_id = ids.map(i64::from).fold(highest_id, i64::max);
    let written = unmapped.map(all_fields).unwrap_or_default();
    let schema = map_fields(schema, &mut |path, field| {
        field.metadata.entry(ID_KEY).or_insert_with(|| {
            highest_id = highest_id.saturating_add(1);
            highest_id.into()
        });
        field.metadata.entry(PHYSICAL_NAME_KEY).or_insert_with(|| {
            if written.iter().any(|(old_path, _)| old_path == path) {
                field.name.clone().into()
            } else {
                format!("col-{}", Uuid::new_v4()).into()
            }
        });
    });
    (schema, highest_id)
}

/// The schema for files that hold each field under its own name.
pub(crate) fn without_ids(schema: &StructType) -> Result<StructType> {
    let unfit = all_fields(schema).into_iter().filter(|(_, it)| needs_column_mapping(&it.name));
    let unfit = unfit.map(|(path, _)| quote_path(&path)).join(", ");
    if !unfit.is_empty() {
        return Err(Error::analysis(
            "DELTA_INVALID_COLUMN_NAMES_WHEN_REMOVING_COLUMN_MAPPING",
            "42K05",
            format!("These names need column mapping, so rename them first: {unfit}."),
        )
        .with("invalidColumnNames", unfit));
    }
    let maps =
        |key: &str| key.starts_with("delta.columnMapping.") || key.starts_with("parquet.field.");
    Ok(map_fields(schema, &mut |_, field| field.metadata.retain(|key, _| !maps(key))))
}
