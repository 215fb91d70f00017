//! Manifests, and the list of them that makes a snapshot.

use apache_avro::types::Value;
use deltawire_types::Result;

use super::avro::{
    self, FileSchema, damaged, list_type, maybe, optional, record, record_type, required,
};
use super::datum::Datum;
use super::entry::{Content, Entry, Status};
use super::folder::Folder;
use crate::uniform::Compat;

/// A row of a manifest list.
pub(super) struct Manifest {
    pub(super) uri: String,
    pub(super) content: Content,
    /// Of the entries that are live.
    pub(super) files: usize,
    pub(super) rows: i64,
    pub(super) row: Value,
}

/// What a manifest's row says besides its entries.
pub(super) struct Origin {
    pub(super) snapshot_id: i64,
    pub(super) sequence_number: i64,
    pub(super) partition_fields: usize,
}

impl Manifest {
    /// Its length is 0 until [`Self::set_length`].
    pub(super) fn of(uri: String, content: Content, entries: &[Entry], origin: &Origin) -> Self {
        let of = |status| entries.iter().filter(move |entry| entry.status == status);
        let files = |status| Value::Int(of(status).count() as i32);
        let rows = |status| Value::Long(of(status).map(Entry::rows).fold(0, i64::saturating_add));
        let live = || entries.iter().filter(|entry| entry.is_live());
        let oldest = live().map(|entry| entry.sequence_number).min();
        let partitions = (0..origin.partition_fields).map(|at| summary(entries, at));
        let row = record([
            ("manifest_path", uri.as_str().into()),
            ("partition_spec_id", Value::Int(0)),
            ("content", Value::Int(content as i32)),
            ("sequence_number", origin.sequence_number.into()),
            ("min_sequence_number", oldest.unwrap_or(origin.sequence_number).into()),
            ("added_snapshot_id", origin.snapshot_id.into()),
            ("added_files_count", files(Status::Added)),
            ("existing_files_count", files(Status::Existing)),
            ("deleted_files_count", files(Status::Deleted)),
            ("added_rows_count", rows(Status::Added)),
            ("existing_rows_count", rows(Status::Existing)),
            ("deleted_rows_count", rows(Status::Deleted)),
            ("partitions", maybe(Some(Value::Array(partitions.collect())))),
            ("key_metadata", Value::Null),
            ("first_row_id", maybe(entries.iter().filter_map(Entry::first_row_id).min())),
        ]);
        let rows = live().map(Entry::rows).fold(0, i64::saturating_add);
        Self { uri, content, files: live().count(), rows, row }
    }

    pub(super) fn set_length(&mut self, bytes: usize) {
        if let Value::Record(fields) = &mut self.row {
            fields.push(("manifest_length".to_owned(), Value::Long(bytes as i64)));
        }
    }

    fn from_avro(row: Value) -> Option<Self> {
        let sum = |[a, b]: [&str; 2]| avro::number(&row, a)?.checked_add(avro::number(&row, b)?);
        Some(Self {
            uri: avro::text(&row, "manifest_path")?.to_owned(),
            content: match avro::number(&row, "content")? {
                0 => Content::Data,
                _ => Content::Deletes,
            },
            files: sum(["added_files_count", "existing_files_count"])?.try_into().ok()?,
            rows: sum(["added_rows_count", "existing_rows_count"])?,
            row,
        })
    }
}

/// With a `schema`, the file must have it.
pub(super) async fn read_list(
    folder: &Folder,
    uri: &str,
    schema: Option<&FileSchema>,
) -> Result<Vec<Manifest>> {
    read(folder, uri, schema, Manifest::from_avro).await
}

/// The live entries.
pub(super) async fn read_entries(
    folder: &Folder,
    uri: &str,
    schema: Option<&FileSchema>,
) -> Result<Vec<Entry>> {
    let mut entries = read(folder, uri, schema, Entry::from_avro).await?;
    entries.retain(Entry::is_live);
    Ok(entries)
}

async fn read<T>(
    folder: &Folder,
    uri: &str,
    schema: Option<&FileSchema>,
    parse: fn(Value) -> Option<T>,
) -> Result<Vec<T>> {
    let file = folder.read(uri).await?;
    let rows = schema.map_or_else(|| avro::decode(uri, &file), |it| it.decode(uri, &file))?;
    let rows: Option<_> = rows.into_iter().map(parse).collect();
    rows.ok_or_else(|| damaged(uri, "a row lacks a field"))
}

pub(super) fn list_schema(compat: Compat) -> Result<FileSchema> {
    let summary = vec![
        required(509, "contains_null", "boolean"),
        optional(518, "contains_nan", "boolean"),
        optional(510, "lower_bound", "bytes"),
        optional(511, "upper_bound", "bytes"),
    ];
    let mut fields = vec![
        required(500, "manifest_path", "string"),
        required(501, "manifest_length", "long"),
        required(502, "partition_spec_id", "int"),
        required(517, "content", "int"),
        required(515, "sequence_number", "long"),
        required(516, "min_sequence_number", "long"),
        required(503, "added_snapshot_id", "long"),
        required(504, "added_files_count", "int"),
        required(505, "existing_files_count", "int"),
        required(506, "deleted_files_count", "int"),
        required(512, "added_rows_count", "long"),
        required(513, "existing_rows_count", "long"),
        required(514, "deleted_rows_count", "long"),
        optional(507, "partitions", list_type(508, record_type("r508", summary))),
        optional(519, "key_metadata", "bytes"),
    ];
    fields.extend((compat == Compat::V3).then(|| optional(520, "first_row_id", "long")));
    FileSchema::new(&record_type("manifest_file", fields))
}

/// The range of one partition field.
fn summary(entries: &[Entry], at: usize) -> Value {
    let values: Vec<_> = entries.iter().filter_map(|entry| entry.partition_value(at)).collect();
    let ordered = || values.iter().filter(|value| !value.is_nan());
    let bound = |value: Option<&Datum>| maybe(value.cloned().map(Datum::into_bound));
    record([
        ("contains_null", Value::Boolean(values.len() < entries.len())),
        ("contains_nan", maybe(Some(values.iter().any(Datum::is_nan)))),
        ("lower_bound", bound(ordered().min_by(|left, right| left.compare(right)))),
        ("upper_bound", bound(ordered().max_by(|left, right| left.compare(right)))),
    ])
}
