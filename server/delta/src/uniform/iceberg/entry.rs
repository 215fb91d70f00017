//! The rows of a manifest: one for each data file or deletion vector.

use apache_avro::types::Value;
use deltawire_types::Result;

use super::avro::{
    self, FileSchema, list_type, map_type, maybe, optional, record, record_type, required,
};
use super::datum::{Datum, avro_type};
use super::puffin::Puffin;
use super::schema::{Layout, Partition};
use super::statistics::Metrics;
use crate::actions::Add;
use crate::uniform::Compat;
use crate::{ColumnMapping, partition_value, physical_name};

/// The id of the column in which delete files name their data files.
const FILE_PATH_ID: i32 = 2_147_483_546;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Content {
    Data = 0,
    Deletes = 1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Existing = 0,
    Added = 1,
    Deleted = 2,
}

pub(super) struct Entry {
    pub(super) status: Status,
    pub(super) snapshot_id: i64,
    pub(super) sequence_number: i64,
    /// The record `data_file`, which goes from manifest to manifest as it is.
    pub(super) file: Value,
}

/// What the entries of a data file and of its vector share.
pub(super) struct Described<'a> {
    pub(super) uri: &'a str,
    pub(super) add: &'a Add,
    pub(super) layout: &'a Layout,
}

impl Entry {
    pub(super) fn from_avro(row: Value) -> Option<Self> {
        let statuses = [Status::Existing, Status::Added, Status::Deleted];
        let status = *statuses.get(usize::try_from(avro::number(&row, "status")?).ok()?)?;
        let snapshot_id = avro::number(&row, "snapshot_id")?;
        let sequence_number = avro::number(&row, "sequence_number")?;
        let Value::Record(fields) = row else { return None };
        let (_, file) = fields.into_iter().find(|(name, _)| name == "data_file")?;
        Some(Self { status, snapshot_id, sequence_number, file })
    }

    pub(super) fn into_avro(self) -> Value {
        record([
            ("status", Value::Int(self.status as i32)),
            ("snapshot_id", maybe(Some(self.snapshot_id))),
            ("sequence_number", maybe(Some(self.sequence_number))),
            ("file_sequence_number", maybe(Some(self.sequence_number))),
            ("data_file", self.file),
        ])
    }

    pub(super) fn is_live(&self) -> bool {
        self.status != Status::Deleted
    }

    pub(super) fn uri(&self) -> &str {
        avro::text(&self.file, "file_path").unwrap_or_default()
    }

    /// The data file that it is, or that it deletes from.
    pub(super) fn data_uri(&self) -> &str {
        avro::text(&self.file, "referenced_data_file").unwrap_or_else(|| self.uri())
    }

    pub(super) fn rows(&self) -> i64 {
        avro::number(&self.file, "record_count").unwrap_or_default()
    }

    pub(super) fn first_row_id(&self) -> Option<i64> {
        avro::number(&self.file, "first_row_id")
    }

    pub(super) fn partition_value(&self, at: usize) -> Option<Datum> {
        let (_, value) = avro::fields(avro::field(&self.file, "partition")?).get(at)?;
        Datum::from_avro(avro::present(value)?)
    }
}

impl Described<'_> {
    pub(super) fn data_file(&self, rows: i64, metrics: Metrics) -> Result<Value> {
        self.file(
            metrics,
            [
                ("content", Value::Int(Content::Data as i32)),
                ("file_path", self.uri.into()),
                ("file_format", "PARQUET".into()),
                ("record_count", rows.into()),
                ("file_size_in_bytes", self.add.size.into()),
                ("first_row_id", maybe(self.add.base_row_id)),
                ("referenced_data_file", Value::Null),
                ("content_offset", Value::Null),
                ("content_size_in_bytes", Value::Null),
            ],
        )
    }

    pub(super) fn vector(&self, uri: &str, puffin: &Puffin, rows: i64) -> Result<Value> {
        let bound = vec![(FILE_PATH_ID, Value::Bytes(self.uri.into()))];
        self.file(
            Metrics { lower: bound.clone(), upper: bound, ..Metrics::default() },
            [
                ("content", Value::Int(Content::Deletes as i32)),
                ("file_path", uri.into()),
                ("file_format", "PUFFIN".into()),
                ("record_count", rows.into()),
                ("file_size_in_bytes", Value::Long(puffin.file.len() as i64)),
                ("first_row_id", Value::Null),
                ("referenced_data_file", maybe(Some(self.uri))),
                ("content_offset", maybe(Some(puffin.offset as i64))),
                ("content_size_in_bytes", maybe(Some(puffin.length as i64))),
            ],
        )
    }

    fn file(&self, metrics: Metrics, own: [(&str, Value); 9]) -> Result<Value> {
        let value = |Partition { source, avro_name, .. }: &Partition| {
            let text = self.add.partition_values.get(physical_name(source, ColumnMapping::Name));
            let text = text.and_then(Option::as_deref);
            let value = partition_value::parse(text, &source.data_type, partition_value::utc()?)?;
            Ok((avro_name.clone(), maybe(Datum::of(value).map(Datum::into_avro))))
        };
        let partition = self.layout.partitions.iter().map(value).collect::<Result<_>>()?;
        let shared = [
            ("partition", Value::Record(partition)),
            ("value_counts", avro::map(metrics.values)),
            ("null_value_counts", avro::map(metrics.nulls)),
            ("lower_bounds", avro::map(metrics.lower)),
            ("upper_bounds", avro::map(metrics.upper)),
            ("column_sizes", Value::Null),
            ("nan_value_counts", Value::Null),
            ("key_metadata", Value::Null),
            ("split_offsets", Value::Null),
            ("equality_ids", Value::Null),
            ("sort_order_id", Value::Null),
        ];
        Ok(record(own.into_iter().chain(shared)))
    }
}

pub(super) fn schema(layout: &Layout) -> Result<FileSchema> {
    let partition = layout.partitions.iter().map(|Partition { id, source, avro_name }| {
        optional(*id, avro_name, avro_type(&source.data_type, *id))
    });
    let mut file = vec![
        required(134, "content", "int"),
        required(100, "file_path", "string"),
        required(101, "file_format", "string"),
        required(102, "partition", record_type("r102", partition.collect())),
        required(103, "record_count", "long"),
        required(104, "file_size_in_bytes", "long"),
        optional(108, "column_sizes", map_type(117, "long")),
        optional(109, "value_counts", map_type(119, "long")),
        optional(110, "null_value_counts", map_type(121, "long")),
        optional(137, "nan_value_counts", map_type(138, "long")),
        optional(125, "lower_bounds", map_type(126, "bytes")),
        optional(128, "upper_bounds", map_type(129, "bytes")),
        optional(131, "key_metadata", "bytes"),
        optional(132, "split_offsets", list_type(133, "long")),
        optional(135, "equality_ids", list_type(136, "int")),
        optional(140, "sort_order_id", "int"),
    ];
    if layout.compat == Compat::V3 {
        file.extend([
            optional(142, "first_row_id", "long"),
            optional(143, "referenced_data_file", "string"),
            optional(144, "content_offset", "long"),
            optional(145, "content_size_in_bytes", "long"),
        ]);
    }
    let entry = vec![
        required(0, "status", "int"),
        optional(1, "snapshot_id", "long"),
        optional(3, "sequence_number", "long"),
        optional(4, "file_sequence_number", "long"),
        required(2, "data_file", record_type("r2", file)),
    ];
    FileSchema::new(&record_type("manifest_entry", entry))
}
