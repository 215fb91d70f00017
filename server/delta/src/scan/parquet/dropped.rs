//! Finds files that still hold the values of dropped columns.

use arrow::datatypes::{DataType as Arrow, Field, Fields};
use deltawire_types::{DataType, Result, StructField, StructType, same_name};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::read_footer;
use crate::change_feed::CHANGE_TYPE_COLUMN;
use crate::scan::{ScanFile, ScanSpec};
use crate::{ColumnMapping, field_id, physical_name};

impl ScanSpec {
    /// Only with column mapping can a column be dropped without rewriting its files.
    pub async fn holds_dropped_columns(&self, file: &ScanFile) -> Result<bool> {
        if self.mapping == ColumnMapping::None {
            return Ok(false);
        }
        let footer = read_footer(&self.store, file).await?;
        Ok(has_other_fields(footer.reader.schema().fields(), &self.columns(), self.mapping))
    }
}

/// The field of `known` that a file's field holds the values of.
pub(super) fn declared_as<'a>(
    stored: &Field,
    known: &'a StructType,
    mapping: ColumnMapping,
) -> Option<&'a StructField> {
    let id = stored.metadata().get(PARQUET_FIELD_ID_META_KEY).and_then(|id| id.parse().ok());
    known.iter().find(|field| match mapping {
        ColumnMapping::Id if field_id(field).is_some() => id == field_id(field),
        _ => same_name(stored.name(), physical_name(field, mapping)),
    })
}

fn has_other_fields(stored: &Fields, known: &StructType, mapping: ColumnMapping) -> bool {
    stored.iter().filter(|stored| stored.name() != CHANGE_TYPE_COLUMN).any(|stored| {
        declared_as(stored, known, mapping)
            .is_none_or(|field| holds_more(stored.data_type(), &field.data_type, mapping))
    })
}

fn holds_more(stored: &Arrow, known: &DataType, mapping: ColumnMapping) -> bool {
    match (stored, known) {
        (Arrow::Struct(stored), DataType::Struct(known)) => {
            has_other_fields(stored, known, mapping)
        }
        (Arrow::List(stored), DataType::Array { element, .. }) => {
            holds_more(stored.data_type(), element, mapping)
        }
        (Arrow::Map(entries, _), DataType::Map { key, value, .. }) => match entries.data_type() {
            Arrow::Struct(pair) => pair
                .iter()
                .zip([key, value])
                .any(|(stored, known)| holds_more(stored.data_type(), known, mapping)),
            _ => false,
        },
        _ => false,
    }
}
