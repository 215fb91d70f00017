//! A file whose column chunks may go into a new one as they are.

use std::mem::discriminant;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::array::timezone::Tz;
use arrow::datatypes::{Fields, Schema};
use deltawire_types::{Error, Result};
use parquet::arrow::arrow_writer::ArrowRowGroupWriterFactory;
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use parquet::basic::Repetition;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::writer::SerializedFileWriter;
use roaring::RoaringTreemap;

use crate::actions::Add;
use crate::scan::{Footer, ScanFile, ScanSpec, blame_vacuum, read_footer};
use crate::write::file::Job;
use crate::write::variant::FileColumns;
use crate::write::{Codec, Encoding, WriteSpec, layout};
use crate::{ColumnMapping, deletion_vector};

pub(super) struct Source {
    /// Without its deletion vector.
    pub file: ScanFile,
    pub codec: Codec,
    /// As we would write them, but that some may be required.
    pub columns: FileColumns,
    /// The rows that were deleted earlier, and those that are deleted or updated now.
    pub removed: RoaringTreemap,
    footer: Arc<Footer>,
}

impl Source {
    /// `None` unless the file is what `job` would write, and keeps most of its rows.
    pub async fn open(
        job: &Job,
        scan: &ScanSpec,
        add: &Add,
        removed: &RoaringTreemap,
        zone: Tz,
    ) -> Result<Option<Self>> {
        let spec = &job.spec;
        let Encoding::Parquet(codec) = spec.encoding else { return Ok(None) };
        let mut file = scan.file(add, zone)?;
        if spec.shreds_variants || file.size / 2 > spec.target_file_size {
            return Ok(None);
        }
        let footer = read_footer(&spec.store, &file).await;
        let footer = footer.map_err(|error| blame_vacuum(&spec.store, error))?;
        let mut removed = removed.clone();
        if let Some(vector) = file.deletion_vector.take() {
            removed |= deletion_vector::read(&spec.store, &vector).await?;
        }
        let metadata = footer.metadata();
        let mut chunks = metadata.row_groups().iter().flat_map(|group| group.columns());
        if removed.len() > footer.rows() / 2
            || spec.max_file_rows.is_some_and(|most| footer.rows() > most as u64)
            || footer.has_legacy_calendar()
            || metadata.file_metadata().column_orders().is_none()
            || !has_offset_indexes(metadata)
            || !chunks.all(|chunk| can_copy(chunk, codec, file.size))
        {
            return Ok(None);
        }
        let columns = same_columns(job, metadata)?;
        Ok(columns.map(|columns| Self { file, codec, columns, removed, footer }))
    }

    pub fn metadata(&self) -> &ParquetMetaData {
        self.footer.metadata()
    }

    pub fn row_groups(&self) -> usize {
        self.metadata().num_row_groups()
    }

    pub fn rows_of(&self, group: usize) -> Range<u64> {
        self.footer.rows_of(group)
    }

    pub fn leaves(&self, column: usize) -> Range<usize> {
        self.footer.leaves(column)
    }

    /// About how much so many rows take in memory.
    pub fn bytes_of_rows(&self, rows: u64) -> u64 {
        let groups = self.metadata().row_groups().iter();
        let bytes =
            groups.map(|it| it.total_byte_size().unsigned_abs()).fold(0, u64::saturating_add);
        let least = 16 * self.columns.schema.fields().len() as u64;
        rows.saturating_mul(least.max(bytes / self.footer.rows().max(1)))
    }

    pub fn largest_group_bytes(&self) -> usize {
        let groups = self.metadata().row_groups().iter();
        groups.map(|group| group.compressed_size() as usize).max().unwrap_or(0)
    }

    pub fn writer(
        &self,
        spec: &WriteSpec,
    ) -> Result<(SerializedFileWriter<Vec<u8>>, ArrowRowGroupWriterFactory)> {
        let options = layout::writer_options(spec, self.codec)
            .with_parquet_schema(self.columns.parquet_schema()?);
        let schema = Arc::clone(&self.columns.schema);
        Ok(ArrowWriter::try_new_with_options(Vec::new(), schema, options)?
            .into_serialized_writer()?)
    }

    /// What a writer needs to know of a chunk besides its bytes.
    pub fn describe_chunk(&self, group: usize, leaf: usize) -> Result<ColumnCloseResult> {
        let (metadata, rows) = (self.metadata(), self.rows_of(group));
        let offsets = metadata.offset_index().and_then(|all| all.get(group)?.get(leaf));
        let offsets = offsets.ok_or_else(|| Error::internal("A chunk lost its offset index."))?;
        let bounds = metadata.column_index().and_then(|all| all.get(group)?.get(leaf));
        let chunk = metadata.row_group(group).column(leaf);
        Ok(ColumnCloseResult {
            bytes_written: chunk.compressed_size().unsigned_abs(),
            rows_written: rows.end - rows.start,
            metadata: chunk.clone(),
            bloom_filter: None,
            column_index: bounds.filter(|it| !matches!(it, ColumnIndexMetaData::NONE)).cloned(),
            offset_index: Some(offsets.clone()),
        })
    }
}

/// A file must have one for all chunks or for none, and the chunks that we encode have one.
fn has_offset_indexes(file: &ParquetMetaData) -> bool {
    let leaves = file.file_metadata().schema_descr().num_columns();
    file.offset_index().is_some_and(|groups| {
        groups.len() == file.num_row_groups() && groups.iter().all(|it| it.len() == leaves)
    })
}

/// Whether the chunk lies within the file, has the codec, and has statistics that can go to the log.
fn can_copy(chunk: &ColumnChunkMetaData, codec: Codec, file_size: u64) -> bool {
    let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
    let end = start.checked_add(chunk.compressed_size()).and_then(|end| u64::try_from(end).ok());
    let is_measured = chunk.statistics().is_some_and(|stats| {
        stats.null_count_opt().is_some()
            && !(stats.is_min_max_deprecated() && stats.min_bytes_opt().is_some())
    });
    (1..=chunk.data_page_offset()).contains(&start)
        && chunk.compressed_size() > 0
        && end.is_some_and(|end| end < file_size)
        && chunk.file_path().is_none()
        && discriminant(&chunk.compression()) == discriminant(&codec.compression)
        && is_measured
}

/// The table's columns, if the file has just those, in the same order and types.
fn same_columns(job: &Job, file: &ParquetMetaData) -> Result<Option<FileColumns>> {
    let stored = file.file_metadata().schema_descr().root_schema().get_fields();
    if stored.len() != job.schema.fields().len() {
        return Ok(None);
    }
    let fields = job.schema.fields().iter().zip(stored).map(|(field, stored)| {
        let info = stored.get_basic_info();
        let is_required = info.has_repetition() && info.repetition() == Repetition::REQUIRED;
        let mut field = field.as_ref().clone().with_nullable(!is_required);
        // Some writers leave ids in files whose table makes no use of them.
        if info.has_id() && job.spec.mapping == ColumnMapping::None {
            field.metadata_mut().insert(PARQUET_FIELD_ID_META_KEY.into(), info.id().to_string());
        }
        field
    });
    let schema = Arc::new(Schema::new(fields.collect::<Fields>()));
    let no_rows = RecordBatch::new_empty(Arc::clone(&schema));
    let columns = FileColumns::new(&job.spec, &schema, &no_rows)?;
    Ok((columns.parquet_schema()?.root_schema().get_fields() == stored).then_some(columns))
}
