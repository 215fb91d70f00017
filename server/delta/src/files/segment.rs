//! A run of `add` actions in Arrow arrays, and what has been parsed from them so far.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use arrow::array::timezone::Tz;
use arrow::array::{
    Array, ArrayAccessor, ArrayRef, AsArray, BooleanArray, Int32Array, Int64Array, MapArray,
    StringArray, StructArray, UInt32Array, UInt64Array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use deltawire_types::{DataType, Error, Result, ScalarValue, StructField};
use indexmap::IndexSet;
use parking_lot::Mutex;

use super::packed::Texts;
use super::{ColumnStatistics, FileKey, StatisticsColumn, stats_json};
use crate::actions::{Add, DeletionVectorDescriptor, Tags};
use crate::log::{add_fields, to_struct_array};
use crate::{ColumnMapping, partition_value, physical_name};

#[derive(Debug)]
pub(crate) struct Segment {
    /// With NULL in the place of `stats`.
    rows: StructArray,
    stats: Texts,
    columns: Columns,
    /// Each row's key digest and position, sorted.
    index: Vec<(u64, usize)>,
    row_counts: OnceLock<UInt64Array>,
    statistics: Mutex<HashMap<StatisticsColumn, Arc<ColumnStatistics>>>,
    partitions: Mutex<HashMap<(PartitionColumn, String), Arc<ParsedPartition>>>,
    bytes: AtomicUsize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PartitionColumn {
    pub(crate) physical_name: String,
    pub(crate) data_type: DataType,
}

#[derive(Debug)]
struct ParsedPartition {
    values: ArrayRef,
    /// Files that are no longer live may be from a time when the column had another type.
    failures: Vec<(usize, Error)>,
}

#[derive(Debug)]
struct Columns {
    path: StringArray,
    partition_values: MapArray,
    size: Int64Array,
    modification_time: Int64Array,
    data_change: BooleanArray,
    tags: MapArray,
    vector_storage: StringArray,
    vector_path: StringArray,
    vector_offset: Int32Array,
    vector_size: Int32Array,
    vector_cardinality: Int64Array,
    vectors: StructArray,
    base_row_id: Int64Array,
    default_row_commit_version: Int64Array,
    clustering_provider: StringArray,
}

impl Segment {
    /// `rows` has the fields of [`add_fields`].
    pub(crate) fn new(rows: StructArray) -> Result<Self> {
        let columns = Columns::of(&rows)?;
        if columns.path.null_count() + columns.size.null_count() > 0 {
            return Err(Error::internal("an add action lacks its path or size"));
        }
        let stats = Texts::new(member(&rows, "stats")?);
        let rows = with_stats(&rows, StringArray::new_null(rows.len()))?;
        let digest = |row| {
            FileKey::digest_of(columns.path.value(row), columns.deletion_vector(row).as_ref())
        };
        let mut index: Vec<_> = (0..rows.len()).map(|row| (digest(row), row)).collect();
        index.sort_unstable();
        let bytes = rows.get_array_memory_size() + stats.memory_bytes() + size_of_val(&*index);
        Ok(Self {
            rows,
            stats,
            columns,
            index,
            row_counts: OnceLock::new(),
            statistics: Mutex::default(),
            partitions: Mutex::default(),
            bytes: bytes.into(),
        })
    }

    pub(super) fn from_adds(adds: &[Add]) -> Result<Self> {
        Self::new(to_struct_array(adds, &add_fields())?)
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.bytes.load(Ordering::Relaxed)
    }

    pub(super) fn rows(&self) -> Result<StructArray> {
        with_stats(&self.rows, self.stats.to_array()?)
    }

    pub(super) fn file_size(&self, row: usize) -> i64 {
        self.columns.size.value(row)
    }

    /// For each file, its rows that are not deleted, if its statistics say.
    pub(super) fn row_counts(&self) -> &UInt64Array {
        self.row_counts.get_or_init(|| {
            let mut stats = self.stats.reader();
            let count = |row| {
                let deleted = self.columns.deletion_vector(row).map_or(0, |it| it.cardinality);
                stats_json::rows(stats.get(row)?)?.checked_sub(deleted.try_into().ok()?)
            };
            self.bytes.fetch_add(self.len() * size_of::<u64>(), Ordering::Relaxed);
            (0..self.len()).map(count).collect()
        })
    }

    pub(crate) fn adds<'a>(&'a self, rows: &'a BooleanBuffer) -> impl Iterator<Item = Add> {
        let (columns, mut stats) = (&self.columns, self.stats.reader());
        rows.set_indices().map(move |row| Add {
            path: columns.path.value(row).to_owned(),
            partition_values: string_map(&columns.partition_values, row).unwrap_or_default(),
            size: columns.size.value(row),
            modification_time: cell(&columns.modification_time, row).unwrap_or_default(),
            data_change: cell(&columns.data_change, row).unwrap_or_default(),
            stats: stats.get(row).map(str::to_owned),
            tags: string_map(&columns.tags, row),
            deletion_vector: columns.deletion_vector(row),
            base_row_id: cell(&columns.base_row_id, row),
            default_row_commit_version: cell(&columns.default_row_commit_version, row),
            clustering_provider: cell(&columns.clustering_provider, row).map(str::to_owned),
        })
    }

    /// The rows of those files, which are given with their digests, in order.
    pub(super) fn find(&self, keys: &[(u64, &FileKey)]) -> Vec<usize> {
        let are_dense = keys.len() * 16 > self.len();
        let (mut rest, mut found) = (self.index.as_slice(), Vec::new());
        for (digest, key) in keys {
            let is_before = |entry: &(u64, usize)| entry.0 < *digest;
            let before = match are_dense {
                true => rest.iter().take_while(|entry| is_before(entry)).count(),
                false => rest.partition_point(is_before),
            };
            rest = &rest[before..];
            let alike = rest.iter().take_while(|entry| entry.0 == *digest).map(|entry| entry.1);
            found.extend(alike.filter(|row| self.key(*row) == **key));
        }
        found
    }

    pub(crate) fn statistics(&self, column: &StatisticsColumn) -> Result<Arc<ColumnStatistics>> {
        let mut cache = self.statistics.lock();
        if let Some(parsed) = cache.get(column) {
            return Ok(Arc::clone(parsed));
        }
        let parsed = Arc::new(ColumnStatistics::parse(&self.stats, self.len(), column)?);
        self.bytes.fetch_add(parsed.memory_bytes(), Ordering::Relaxed);
        cache.insert(column.clone(), Arc::clone(&parsed));
        Ok(parsed)
    }

    /// Fails if one of the `needed` rows holds text that is not of the column's type.
    pub(crate) fn partition_values(
        &self,
        column: &PartitionColumn,
        zone: Tz,
        needed: &BooleanBuffer,
    ) -> Result<ArrayRef> {
        let zoned = column.data_type == DataType::Timestamp;
        let key = (column.clone(), if zoned { format!("{zone:?}") } else { String::new() });
        let mut cache = self.partitions.lock();
        let parsed = match cache.get(&key) {
            Some(parsed) => Arc::clone(parsed),
            None => {
                let parsed = Arc::new(self.parse_partition(column, zone)?);
                self.bytes.fetch_add(parsed.values.get_array_memory_size(), Ordering::Relaxed);
                cache.insert(key, Arc::clone(&parsed));
                parsed
            }
        };
        match parsed.failures.iter().find(|(row, _)| needed.value(*row)) {
            Some((_, error)) => Err(error.clone()),
            None => Ok(Arc::clone(&parsed.values)),
        }
    }

    fn parse_partition(&self, column: &PartitionColumn, zone: Tz) -> Result<ParsedPartition> {
        let mut distinct = IndexSet::from([None]);
        let codes = (0..self.len()).map(|row| {
            let mut entries = map_entries(&self.columns.partition_values, row);
            let text = entries.find(|(name, _)| *name == column.physical_name);
            distinct.insert_full(text.and_then(|(_, text)| text)).0 as u32
        });
        let codes = UInt32Array::from_iter_values(codes);
        let parsed: Vec<_> = distinct
            .into_iter()
            .map(|text| partition_value::parse(text, &column.data_type, zone))
            .collect();
        let failure = |(row, code): (usize, &u32)| {
            Some((row, parsed.get(*code as usize)?.as_ref().err()?.clone()))
        };
        let failures = codes.values().iter().enumerate().filter_map(failure).collect();
        let null = ScalarValue::try_new_null(&column.data_type.to_arrow())?;
        let values = parsed.into_iter().map(|value| value.unwrap_or_else(|_| null.clone()));
        Ok(ParsedPartition {
            values: take(&ScalarValue::iter_to_array(values)?, &codes, None)?,
            failures,
        })
    }

    fn key(&self, row: usize) -> FileKey {
        FileKey::new(self.columns.path.value(row), self.columns.deletion_vector(row).as_ref())
    }
}

impl PartitionColumn {
    pub(crate) fn of(field: &StructField, mapping: ColumnMapping) -> Self {
        Self {
            physical_name: physical_name(field, mapping).to_owned(),
            data_type: field.data_type.clone(),
        }
    }
}

impl Columns {
    fn of(rows: &StructArray) -> Result<Self> {
        let vectors: StructArray = member(rows, "deletionVector")?;
        Ok(Self {
            path: member(rows, "path")?,
            partition_values: member(rows, "partitionValues")?,
            size: member(rows, "size")?,
            modification_time: member(rows, "modificationTime")?,
            data_change: member(rows, "dataChange")?,
            tags: member(rows, "tags")?,
            vector_storage: member(&vectors, "storageType")?,
            vector_path: member(&vectors, "pathOrInlineDv")?,
            vector_offset: member(&vectors, "offset")?,
            vector_size: member(&vectors, "sizeInBytes")?,
            vector_cardinality: member(&vectors, "cardinality")?,
            vectors,
            base_row_id: member(rows, "baseRowId")?,
            default_row_commit_version: member(rows, "defaultRowCommitVersion")?,
            clustering_provider: member(rows, "clusteringProvider")?,
        })
    }

    fn deletion_vector(&self, row: usize) -> Option<DeletionVectorDescriptor> {
        let storage_type = cell(&self.vector_storage, row).filter(|kind| !kind.is_empty())?;
        self.vectors.is_valid(row).then(|| DeletionVectorDescriptor {
            storage_type: storage_type.to_owned(),
            path_or_inline_dv: self.vector_path.value(row).to_owned(),
            offset: cell(&self.vector_offset, row),
            size_in_bytes: self.vector_size.value(row),
            cardinality: self.vector_cardinality.value(row),
        })
    }
}

fn with_stats(rows: &StructArray, stats: StringArray) -> Result<StructArray> {
    let (fields, mut columns, nulls) = rows.clone().into_parts();
    if let Some((at, _)) = fields.find("stats") {
        columns[at] = Arc::new(stats);
    }
    Ok(StructArray::try_new(fields, columns, nulls)?)
}

fn member<T: Array + Clone + 'static>(rows: &StructArray, name: &str) -> Result<T> {
    let column = rows.column_by_name(name).and_then(|column| column.as_any().downcast_ref());
    column.cloned().ok_or_else(|| Error::internal(format!("add.{name} has the wrong type")))
}

fn cell<A: ArrayAccessor>(column: A, row: usize) -> Option<A::Item> {
    column.is_valid(row).then(|| column.value(row))
}

fn string_map(column: &MapArray, row: usize) -> Option<Tags> {
    let owned = |(key, value): (&str, Option<&str>)| (key.to_owned(), value.map(str::to_owned));
    column.is_valid(row).then(|| map_entries(column, row).map(owned).collect())
}

fn map_entries(column: &MapArray, row: usize) -> impl Iterator<Item = (&str, Option<&str>)> {
    let (keys, values) = (column.keys().as_string::<i32>(), column.values().as_string::<i32>());
    let range = match column.value_offsets().get(row..row + 2) {
        Some([start, end]) => *start as usize..*end as usize,
        _ => 0..0,
    };
    range.map(move |entry| (keys.value(entry), cell(values, entry)))
}
