//! Avro files as Iceberg has them: every field with an id.

use std::collections::HashMap;
use std::fmt::Display;

use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{Codec, DeflateSettings, Reader, Schema, Writer};
use bytes::Bytes;
use deltawire_types::{Error, Result};
use serde_json::{Value as Json, json};
use uuid::Uuid;

use crate::uniform::conversion_failed;

const MAGIC: &[u8] = b"Obj\x01";

pub(super) struct FileSchema {
    /// The parsed form forgets attributes that Iceberg needs, such as `adjust-to-utc`.
    text: String,
    parsed: Schema,
}

impl FileSchema {
    pub(super) fn new(schema: &Json) -> Result<Self> {
        let text = schema.to_string();
        Ok(Self { parsed: Schema::parse_str(&text).map_err(unwritable)?, text })
    }

    /// Fields of `rows` that the schema lacks are left out.
    pub(super) fn encode<'a>(
        &self,
        properties: &[(&str, String)],
        rows: impl IntoIterator<Item = &'a Value>,
    ) -> Result<Bytes> {
        let own = [("avro.schema", self.text.as_str()), ("avro.codec", "deflate")];
        let entries = properties.iter().map(|(key, value)| (*key, value.as_str())).chain(own);
        let entries = entries.map(|(key, value)| (key.to_owned(), Value::Bytes(value.into())));
        let entries = Value::Map(entries.collect::<HashMap<_, _>>());
        let (mut header, marker) = (MAGIC.to_vec(), Uuid::new_v4().into_bytes());
        let map = Schema::map(Schema::Bytes).build();
        let writer = GenericDatumWriter::builder(&map).build().map_err(unwritable)?;
        writer.write_value_ref(&mut header, &entries).map_err(unwritable)?;
        header.extend(marker);

        let codec = Codec::Deflate(DeflateSettings::default());
        let writer = Writer::append_to_with_codec(&self.parsed, header, codec, marker);
        let mut writer = writer.map_err(unwritable)?;
        for row in rows {
            writer.unvalidated_append_value_ref(row).map_err(unwritable)?;
        }
        Ok(writer.into_inner().map_err(unwritable)?.into())
    }

    /// Refuses a file of another schema, as its rows could not be written again as they are.
    pub(super) fn decode(&self, uri: &str, file: &[u8]) -> Result<Vec<Value>> {
        if !file.windows(self.text.len()).any(|part| part == self.text.as_bytes()) {
            return Err(damaged(uri, "it has another schema"));
        }
        decode(uri, file)
    }
}

pub(super) fn decode(uri: &str, file: &[u8]) -> Result<Vec<Value>> {
    Reader::new(file).and_then(Iterator::collect).map_err(|cause| damaged(uri, cause))
}

pub(super) fn damaged(uri: &str, cause: impl Display) -> Error {
    conversion_failed(format!("{uri} is damaged: {cause}."))
}

fn unwritable(cause: apache_avro::Error) -> Error {
    Error::internal(format!("Iceberg metadata has no Avro form: {cause}"))
}

pub(super) fn required(id: i32, name: &str, of: impl Into<Json>) -> Json {
    json!({"name": name, "type": of.into(), "field-id": id})
}

pub(super) fn optional(id: i32, name: &str, of: impl Into<Json>) -> Json {
    json!({"name": name, "type": ["null", of.into()], "default": null, "field-id": id})
}

pub(super) fn record_type(name: &str, fields: Vec<Json>) -> Json {
    json!({"type": "record", "name": name, "fields": fields})
}

pub(super) fn list_type(element_id: i32, of: impl Into<Json>) -> Json {
    json!({"type": "array", "items": of.into(), "element-id": element_id})
}

/// A map from field ids. Its values have the id after that of its keys.
pub(super) fn map_type(key_id: i32, of: &str) -> Json {
    let value_id = key_id + 1;
    let pair = vec![required(key_id, "key", "int"), required(value_id, "value", of)];
    let items = record_type(&format!("k{key_id}_v{value_id}"), pair);
    json!({"type": "array", "logicalType": "map", "items": items})
}

pub(super) fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    Value::Record(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

/// The value of an [`optional`] field.
pub(super) fn maybe(value: Option<impl Into<Value>>) -> Value {
    value.map_or(Value::Null, |value| Value::Union(1, Box::new(value.into())))
}

pub(super) fn map(pairs: Vec<(i32, Value)>) -> Value {
    let pair = |(key, value)| record([("key", Value::Int(key)), ("value", value)]);
    maybe(Some(Value::Array(pairs.into_iter().map(pair).collect())))
}

/// `None` for a NULL.
pub(super) fn present(value: &Value) -> Option<&Value> {
    match value {
        Value::Union(_, inner) => present(inner),
        Value::Null => None,
        other => Some(other),
    }
}

pub(super) fn fields(record: &Value) -> &[(String, Value)] {
    if let Value::Record(fields) = record { fields } else { &[] }
}

pub(super) fn field<'a>(record: &'a Value, name: &str) -> Option<&'a Value> {
    present(&fields(record).iter().find(|(found, _)| found == name)?.1)
}

pub(super) fn number(record: &Value, name: &str) -> Option<i64> {
    match field(record, name)? {
        Value::Int(number) => Some((*number).into()),
        Value::Long(number) => Some(*number),
        _ => None,
    }
}

pub(super) fn text<'a>(record: &'a Value, name: &str) -> Option<&'a str> {
    if let Value::String(text) = field(record, name)? { Some(text) } else { None }
}
