//! Writes one row group again: each of its columns is copied, or else encoded.

use std::cmp::Reverse;
use std::io::Cursor;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::interleave;
use bytes::Bytes;
use datafusion::common::runtime::SpawnedTask;
use datafusion::datasource::source::DataSource;
use datafusion::execution::TaskContext;
use deltawire_types::{Error, Result, conform};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::writer::SerializedFileWriter;
use roaring::RoaringTreemap;

use super::held::Updates;
use super::source::Source;
use crate::errors::task_failed;
use crate::scan::{FileScan, RowMask, ScanFile, ScanSpec, Selection, damaged, read_failed};
use crate::write::file::Job;
use crate::write::stats::Collector;

/// A column that a statement changes mostly differs in its first rows, which lie in few pages.
const FIRST_COMPARED: usize = 8;

pub(super) struct Group {
    pub job: Arc<Job>,
    pub scan: Arc<ScanSpec>,
    pub context: Arc<TaskContext>,
    pub source: Arc<Source>,
    pub updates: Arc<Updates>,
    pub index: usize,
}

/// Has no columns if no row is left.
pub(super) struct Rewritten(Vec<(Vec<Chunk>, Collector)>);

enum Chunk {
    Copied(Window, ColumnCloseResult),
    Encoded(ArrowColumnChunk),
}

/// One column of a group. Rows go by their index in the file.
struct Column {
    group: Arc<Group>,
    in_file: usize,
    in_table: usize,
    /// Updated ones included.
    kept: Arc<RoaringTreemap>,
    updated: Arc<RoaringTreemap>,
    writers: Vec<ArrowColumnWriter>,
    stats: Collector,
}

impl Group {
    pub async fn rewrite(self) -> Result<Rewritten> {
        let mut all = RoaringTreemap::new();
        all.insert_range(self.source.rows_of(self.index));
        let updated = Arc::new(&all & &self.updates.places);
        let kept = Arc::new((all - &self.source.removed) | updated.as_ref());
        if kept.is_empty() {
            return Ok(Rewritten(Vec::new()));
        }
        let group = Arc::new(self);
        let (source, spec) = (&group.source, &group.job.spec);
        let mut writers = source.writer(spec)?.1.create_column_writers(group.index)?.into_iter();
        let columns = spec.stored_fields().enumerate().map(|(in_file, (in_table, _))| Column {
            group: Arc::clone(&group),
            in_file,
            in_table,
            kept: Arc::clone(&kept),
            updated: Arc::clone(&updated),
            writers: writers.by_ref().take(source.leaves(in_file).len()).collect(),
            stats: group.job.stats.clone(),
        });
        // The largest start first, so that the cores finish together.
        let columns = columns.sorted_by_cached_key(|column| Reverse(column.stored_bytes()));
        let start = |column: Column| async {
            let (at, task) = (column.in_file, SpawnedTask::spawn(column.rewrite()));
            Ok::<_, Error>((at, task.join().await.map_err(task_failed)??))
        };
        let cores = group.context.session_config().target_partitions();
        let tasks = stream::iter(columns).map(start).buffer_unordered(cores).boxed();
        let mut columns: Vec<_> = tasks.try_collect().await?;
        columns.sort_by_key(|(at, _)| *at);
        Ok(Rewritten(columns.into_iter().map(|(_, column)| column).collect()))
    }
}

impl Column {
    fn stored_bytes(&self) -> i64 {
        let Group { source, index, .. } = self.group.as_ref();
        let chunks = &source.metadata().row_group(*index).columns()[source.leaves(self.in_file)];
        chunks.iter().map(|chunk| chunk.uncompressed_size()).fold(0, i64::saturating_add)
    }

    async fn rewrite(mut self) -> Result<(Vec<Chunk>, Collector)> {
        let new = self.group.updates.values(self.in_table, &self.updated)?;
        let new = new.map(|values| conform(&values, self.field().data_type())).transpose()?;
        let rows = self.group.source.rows_of(self.group.index);
        let mut is_same = self.kept.len() == rows.end - rows.start;
        if let Some(new) = &new {
            let first = Arc::new(self.updated.iter().take(FIRST_COMPARED).collect());
            is_same =
                is_same && self.has(&first, new).await? && self.has(&self.updated, new).await?;
        }
        let chunks = if is_same { self.copy().await? } else { self.encode(new).await? };
        Ok((chunks, self.stats))
    }

    fn field(&self) -> &arrow::datatypes::Field {
        self.group.source.columns.schema.field(self.in_file)
    }

    /// The old values of some rows, in the type in which the file stores them.
    fn read(&self, rows: &Arc<RoaringTreemap>) -> Result<BoxStream<'static, Result<ArrayRef>>> {
        let Group { scan, source, context, .. } = self.group.as_ref();
        let file = ScanFile { mask: Some(RowMask::Only(Arc::clone(rows))), ..source.file.clone() };
        let selection = Selection { files: vec![file], ..Selection::default() };
        let scan = FileScan::new(Arc::clone(scan), selection, vec![self.in_table], 1)?;
        let stored = self.field().data_type().clone();
        let batches = scan.open(0, Arc::clone(context))?;
        Ok(batches.map(move |batch| conform(batch?.column(0), &stored)).boxed())
    }

    /// Whether `values` begin with those of `rows`, bit for bit.
    fn has(
        &self,
        rows: &Arc<RoaringTreemap>,
        values: &ArrayRef,
    ) -> impl Future<Output = Result<bool>> + use<> {
        let (old, values, count) = (self.read(rows), Arc::clone(values), rows.len() as usize);
        async move {
            let (mut old, mut compared) = (old?, 0);
            while let Some(old) = old.try_next().await? {
                if old.to_data() != values.slice(compared, old.len()).to_data() {
                    return Ok(false);
                }
                compared += old.len();
            }
            Ok(compared == count)
        }
    }

    async fn copy(&mut self) -> Result<Vec<Chunk>> {
        let group = Arc::clone(&self.group);
        let (source, store) = (&group.source, &group.job.spec.store);
        let chunks = source.leaves(self.in_file).map(|it| source.describe_chunk(group.index, it));
        let chunks: Vec<_> = chunks.try_collect()?;
        if self.stats.needs_values(self.in_file) {
            let mut values = self.read(&self.kept)?;
            while let Some(values) = values.try_next().await? {
                self.stats.observe_column(self.in_file, &values);
            }
        } else {
            let nulls = chunks.first().and_then(|it| it.metadata.statistics()?.null_count_opt());
            self.stats.count_nulls(self.in_file, nulls.unwrap_or(0) as usize);
        }
        let ranges = chunks.iter().map(|chunk| chunk.metadata.byte_range());
        let ranges = ranges.map(|(start, length)| start..start + length).collect_vec();
        let fetched = store.objects().get_ranges(&source.file.path, &ranges).await;
        let fetched =
            fetched.map_err(|cause| read_failed(store.locate(&source.file.path), cause))?;
        let windows =
            ranges.iter().zip(fetched).map(|(it, bytes)| Window { start: it.start, bytes });
        Ok(windows.zip(chunks).map(|(bytes, chunk)| Chunk::Copied(bytes, chunk)).collect())
    }

    async fn encode(&mut self, new: Option<ArrayRef>) -> Result<Vec<Chunk>> {
        let (kept, field) = (Arc::clone(&self.kept), self.field().clone());
        let positions = self.updated.iter().map(|row| kept.rank(row) as usize - 1).collect_vec();
        let mut positions = positions.into_iter().enumerate().peekable();
        let (mut old, mut done) = (self.read(&kept)?, 0);
        while let Some(mut values) = old.try_next().await? {
            let end = done + values.len();
            if let Some(new) =
                new.as_ref().filter(|_| positions.peek().is_some_and(|it| it.1 < end))
            {
                let mut picks = (0..values.len()).map(|row| (0, row)).collect_vec();
                for (number, position) in positions.peeking_take_while(|it| it.1 < end) {
                    picks[position - done] = (1, number);
                }
                values = interleave(&[&values, new], &picks)?;
            }
            self.stats.observe_column(self.in_file, &values);
            for (writer, leaf) in self.writers.iter_mut().zip(compute_leaves(&field, &values)?) {
                writer.write(&leaf)?;
            }
            done = end;
        }
        if done as u64 != kept.len() {
            return Err(damaged(&self.group.source.file.name, "some rows are missing"));
        }
        self.writers.drain(..).map(|writer| Ok(Chunk::Encoded(writer.close()?))).collect()
    }
}

impl Rewritten {
    pub fn append_to(
        self,
        file: &mut SerializedFileWriter<Vec<u8>>,
        stats: &mut Collector,
    ) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let bytes = self.0.iter().flat_map(|(chunks, _)| chunks).map(|chunk| match chunk {
            Chunk::Copied(window, _) => window.bytes.len(),
            Chunk::Encoded(chunk) => chunk.close().bytes_written as usize,
        });
        file.inner_mut().reserve(bytes.sum::<usize>() + (64 << 10));
        let mut group = file.next_row_group()?;
        for (chunks, seen) in self.0 {
            stats.absorb(&seen);
            for chunk in chunks {
                match chunk {
                    Chunk::Copied(window, chunk) => group.append_column(&window, chunk)?,
                    Chunk::Encoded(chunk) => chunk.append_to_row_group(&mut group)?,
                }
            }
        }
        Ok(group.close().map(drop)?)
    }
}

/// The bytes of a file from `start` on.
struct Window {
    start: u64,
    bytes: Bytes,
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for Window {
    type T = Cursor<Bytes>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        self.get_bytes(start, self.len().saturating_sub(start) as usize).map(Cursor::new)
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        let within = start.checked_sub(self.start);
        self.bytes
            .get_bytes(within.ok_or_else(|| ParquetError::EOF("no such chunk".into()))?, length)
    }
}
