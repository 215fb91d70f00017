//! The schema of written files: physical names, field ids, and Spark's names in lists and maps.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType as Arrow, Field, Fields, Schema, SchemaRef};
use deltawire_types::{DataType, Error, Result, StructField, StructType};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Encoding;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::schema::types::ColumnPath;

use super::{Codec, SPARK_SCHEMA_KEY, WriteSpec};
use crate::uniform::nested_ids::Nested;
use crate::{ColumnMapping, field_id, physical_name};

pub const SCHEMA_ROOT: &str = "spark_schema";
const ROW_GROUP_BYTES: usize = 128 << 20;

pub fn file_schema(spec: &WriteSpec) -> Result<SchemaRef> {
    let fields = spec.stored_fields().map(|(_, field)| stored_field(field, spec.mapping));
    Ok(Arc::new(Schema::new(fields.collect::<Result<Fields>>()?)))
}

pub fn writer_options(spec: &WriteSpec, codec: Codec) -> ArrowWriterOptions {
    let schema: StructType = spec.stored_fields().map(|(_, field)| field.clone()).collect();
    let schema = KeyValue::new(SPARK_SCHEMA_KEY.into(), schema.to_json().to_string());
    let mut properties = WriterProperties::builder()
        .set_compression(codec.compression)
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
        .set_key_value_metadata((spec.mapping == ColumnMapping::None).then(|| vec![schema]));
    // Ids mostly rise by one, and so take next to no room as differences.
    if let Some(columns) = &spec.row_columns {
        let id = ColumnPath::new(vec![columns.id.clone()]);
        properties = properties
            .set_column_dictionary_enabled(id.clone(), false)
            .set_column_encoding(id, Encoding::DELTA_BINARY_PACKED);
    }
    ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true)
}

fn stored_field(field: &StructField, mapping: ColumnMapping) -> Result<Field> {
    let id = field_id(field).filter(|_| mapping != ColumnMapping::None);
    let data_type = stored_type(&field.data_type, &Nested::of(field), mapping)?;
    Ok(with_id(Field::new(physical_name(field, mapping), data_type, true), id))
}

fn with_id(field: Field, id: Option<i32>) -> Field {
    let metadata = id.map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string()));
    field.with_metadata(HashMap::from_iter(metadata))
}

fn stored_type(data_type: &DataType, place: &Nested, mapping: ColumnMapping) -> Result<Arrow> {
    let inner = |name, data_type, nullable| -> Result<Field> {
        let place = place.inner(name);
        let field = Field::new(name, stored_type(data_type, &place, mapping)?, nullable);
        Ok(with_id(field, place.id().filter(|_| mapping != ColumnMapping::None)))
    };
    Ok(match data_type {
        DataType::Struct(fields) if !fields.is_empty() => Arrow::Struct(
            fields.iter().map(|field| stored_field(field, mapping)).collect::<Result<_>>()?,
        ),
        DataType::Array { element, .. } => Arrow::List(Arc::new(inner("element", element, true)?)),
        DataType::Map { key, value, .. } => {
            let pair = vec![inner("key", key, false)?, inner("value", value, true)?];
            Arrow::Map(Arc::new(Field::new_struct("key_value", pair, false)), false)
        }
        DataType::Struct(_) | DataType::YearMonthInterval { .. } | DataType::CalendarInterval => {
            return Err(Error::unsupported(format_args!("writing {data_type} to files")));
        }
        DataType::Variant => super::variant::unshredded_type(),
        other => other.to_arrow(),
    })
}
