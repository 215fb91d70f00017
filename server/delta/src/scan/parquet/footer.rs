//! Parquet footers.

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType as Arrow, FieldRef, Fields, Schema, TimeUnit};
use bytes::Bytes;
use deltawire_storage::{Location, Store, Usage};
use deltawire_types::{DataType, Result, StructField, StructType};
use futures::FutureExt;
use futures::future::BoxFuture;
use object_store::ObjectStoreExt;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::async_reader::MetadataFetch;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{LogicalType, Type};
use parquet::errors::ParquetError;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{
    PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::schema::types::ColumnDescPtr;

use super::footer_cache::Cache;
use crate::scan::ScanFile;
use crate::scan::errors::{bad_footer, damaged};

/// Labels the columns that a file stores as INT96, which have calendar rules of their own.
pub const INT96_ZONE: &str = "+00:00";
const CACHE_BYTES: usize = 256 << 20;
const BATCH_BYTES: i64 = 16 << 20;
const LIKELY_FOOTER_BYTES: usize = 64 << 10;
const SETTLING_MILLIS: i64 = 2000;

/// A file's location, size and time.
type Key = (Location, u64, i64);

static CACHE: LazyLock<Mutex<Cache<Key, Arc<Footer>>>> =
    LazyLock::new(|| Mutex::new(Cache::new(CACHE_BYTES)));

#[derive(Debug)]
pub struct Footer {
    /// Decodes strings and the bytes of variants as views, and INT96 as microseconds.
    pub(super) reader: ArrowReaderMetadata,
    /// For each top-level column, the position of its first leaf.
    pub(super) first_leaves: Vec<usize>,
    /// The index of each row group's first row, and then the number of rows.
    pub(super) row_starts: Vec<usize>,
    bytes: usize,
}

impl Footer {
    pub fn rows(&self) -> u64 {
        self.row_starts.last().map_or(0, |rows| *rows as u64)
    }

    pub(crate) fn metadata(&self) -> &ParquetMetaData {
        self.reader.metadata()
    }

    pub(crate) fn rows_of(&self, group: usize) -> Range<u64> {
        self.row_starts[group] as u64..self.row_starts[group + 1] as u64
    }

    pub(crate) fn has_legacy_calendar(&self) -> bool {
        let calendar = super::Calendar::of(self.metadata().file_metadata());
        calendar.legacy_dates || calendar.legacy_int96
    }

    /// As many rows of these top-level columns as fit in a batch, where they are widest.
    pub(super) fn rows_in_a_batch(&self, roots: &[usize]) -> usize {
        let width = |group: &RowGroupMetaData| {
            let leaves = roots.iter().flat_map(|root| {
                let end = self.first_leaves.get(root + 1).copied().unwrap_or(group.num_columns());
                self.first_leaves.get(*root).and_then(|start| group.columns().get(*start..end))
            });
            // A dictionary hides the size of values that repeat, which newer files also state.
            let bytes = leaves.flatten().map(|leaf| {
                leaf.uncompressed_size().max(leaf.unencoded_byte_array_data_bytes().unwrap_or(0))
            });
            bytes.fold(0, i64::saturating_add) / group.num_rows().max(1)
        };
        let widest = self.reader.metadata().row_groups().iter().map(width).fold(1, i64::max);
        (BATCH_BYTES / widest).max(1) as usize
    }

    /// The schema that Spark left in the file, or else the one that its Parquet types imply.
    pub fn schema(&self) -> Result<StructType> {
        let entries = self.reader.metadata().file_metadata().key_value_metadata();
        let declared = entries
            .and_then(|entries| entries.iter().find(|e| e.key == crate::write::SPARK_SCHEMA_KEY))
            .and_then(|entry| serde_json::from_str(entry.value.as_ref()?).ok())
            .and_then(|json| StructType::from_json(&json).ok());
        if let Some(declared) = declared {
            return Ok(declared);
        }
        let stored = self.reader.parquet_schema().root_schema().get_fields();
        let fields = self.reader.schema().fields().iter().zip(stored).map(|(field, stored)| {
            let data_type = match stored.get_basic_info().logical_type_ref() {
                Some(LogicalType::Variant(_)) => DataType::Variant,
                _ => DataType::from_arrow(field.data_type())?,
            };
            Ok(StructField::new(field.name(), data_type, field.is_nullable()))
        });
        fields.collect()
    }
}

pub async fn read_footer(store: &Store, file: &ScanFile) -> Result<Arc<Footer>> {
    store.check(&file.path, Usage::Read)?;
    let key = (store.locate(&file.path), file.size, file.modified);
    if let Some(footer) = CACHE.lock().get(&key) {
        return Ok(footer);
    }
    let loaded = AssertUnwindSafe(load(store, file)).catch_unwind().await;
    let loaded = loaded.map_err(|_| damaged(&key.0, "its footer is damaged"))?;
    // A size too small for a footer fails before the store is asked.
    if loaded.is_err() {
        store.objects().head(&file.path).await.map_err(|cause| bad_footer(&key.0, cause))?;
    }
    let footer = Arc::new(loaded.map_err(|cause| bad_footer(&key.0, cause))?);
    // A cloud store counts whole seconds, so a new file may yet be replaced under the same key.
    if !store.is_local() && crate::now_millis() - file.modified / 1_000_000 < SETTLING_MILLIS {
        return Ok(footer);
    }
    CACHE.lock().put(key, Arc::clone(&footer), footer.bytes);
    Ok(footer)
}

async fn load(store: &Store, file: &ScanFile) -> Result<Footer, ParquetError> {
    if file.size < FOOTER_SIZE as u64 {
        // The reader gives up on such a size unseen, but a missing file is the better explanation.
        store.objects().head(&file.path).await.map_err(|e| ParquetError::External(Box::new(e)))?;
    }
    let metadata = ParquetMetaDataReader::new()
        .with_prefetch_hint(Some(LIKELY_FOOTER_BYTES))
        .with_page_index_policy(PageIndexPolicy::Optional)
        .load_and_finish(Fetch { store, file, footer_start: None }, file.size)
        .await?;
    let mut row_starts = vec![0_usize];
    let mut rows = 0_usize;
    for group in metadata.row_groups() {
        let more = usize::try_from(group.num_rows()).ok().and_then(|more| rows.checked_add(more));
        rows = more.ok_or_else(|| ParquetError::General("impossible row count".into()))?;
        row_starts.push(rows);
    }
    // An embedded Arrow schema is ignored, as Spark ignores it.
    let parquet_schema = metadata.file_metadata().schema_descr();
    let stored = parquet_to_arrow_schema(parquet_schema, None)?;
    let mut leaves = parquet_schema.columns().iter();
    let mut first_leaves = Vec::new();
    let decoded = stored.fields().iter().map(|field| {
        first_leaves.push(parquet_schema.num_columns() - leaves.len());
        as_decoded(field, &mut leaves, false)
    });
    let schema = Arc::new(Schema::new(decoded.collect::<Fields>()));
    let bytes = metadata.memory_size() + schema.fields().size();
    let options = ArrowReaderOptions::new().with_schema(schema);
    let reader = ArrowReaderMetadata::try_new(Arc::new(metadata), options)?;
    Ok(Footer { reader, first_leaves, row_starts, bytes })
}

fn as_decoded(
    field: &FieldRef,
    leaves: &mut std::slice::Iter<ColumnDescPtr>,
    in_variant: bool,
) -> FieldRef {
    let data_type = match field.data_type() {
        Arrow::Struct(fields) => {
            let in_variant = in_variant || super::variant::is_variant(fields);
            Arrow::Struct(
                fields.iter().map(|field| as_decoded(field, leaves, in_variant)).collect(),
            )
        }
        Arrow::List(element) => Arrow::List(as_decoded(element, leaves, in_variant)),
        Arrow::Map(entries, sorted) => Arrow::Map(as_decoded(entries, leaves, false), *sorted),
        leaf => match (leaves.next().map(|leaf| leaf.physical_type()), leaf) {
            (Some(Type::INT96), Arrow::Timestamp(..)) => {
                Arrow::Timestamp(TimeUnit::Microsecond, Some(INT96_ZONE.into()))
            }
            (_, Arrow::Utf8) => Arrow::Utf8View,
            (_, Arrow::Binary) if in_variant => Arrow::BinaryView,
            _ => leaf.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

struct Fetch<'a> {
    store: &'a Store,
    file: &'a ScanFile,
    footer_start: Option<u64>,
}

impl Fetch<'_> {
    /// The library reads the end of the file first, and then the whole footer if that is longer.
    fn check(&mut self, start: u64, bytes: &[u8]) -> Result<(), ParquetError> {
        if let (None, [.., a, b, c, d, _, _, _, _]) = (self.footer_start, bytes) {
            let length = u64::from(u32::from_le_bytes([*a, *b, *c, *d])) + FOOTER_SIZE as u64;
            self.footer_start = self.file.size.checked_sub(length);
        }
        let offset = self.footer_start.and_then(|footer| footer.checked_sub(start));
        offset.and_then(|offset| bytes.get(offset as usize..)).map_or(Ok(()), super::nesting::check)
    }
}

impl MetadataFetch for Fetch<'_> {
    fn fetch(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        Box::pin(async move {
            let (start, length) = (range.start, range.end.saturating_sub(range.start));
            let bytes = self.store.objects().get_range(&self.file.path, range).await?;
            if bytes.len() as u64 == length {
                self.check(start, &bytes).map(|()| bytes)
            } else {
                Err(ParquetError::EOF("the file is shorter than expected".into()))
            }
        })
    }
}
