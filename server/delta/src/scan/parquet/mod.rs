//! Reads a piece of one Parquet file, a row group at a time.

mod adapter;
mod calendar;
mod cursor;
mod dropped;
mod flat;
mod footer;
mod footer_cache;
mod hidden;
mod narrow;
mod nesting;
mod pruning;
mod rows;
mod variant;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use adapter::{Adapter, Matcher};
use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::BatchCoalescer;
use calendar::Calendar;
use cursor::Cursor;
use datafusion::datasource::physical_plan::parquet::RowGroupAccess;
use datafusion::physical_expr::utils::collect_columns;
use deltawire_types::{Error, Result, ScalarValue};
pub use footer::{Footer, read_footer};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use hidden::Computed;
pub use hidden::Described;
use itertools::Itertools;
use object_store::path::Path;
use parquet::arrow::arrow_reader::RowSelection;
use pruning::Pruner;
use roaring::RoaringTreemap;
use rows::{RowGroup, Selected};

use super::errors::damaged;
use super::filter::{Decoder, Filters, RowFilter};
use super::source::{FileScan, batch_of};
use super::{Hidden, RowMask, ScanFile, no_such_column};
use crate::deletion_vector;

/// The rows that lie as far into the file's rows as `bytes` lie into its bytes.
pub fn read(
    scan: Arc<FileScan>,
    file: ScanFile,
    bytes: Range<u64>,
    batch_rows: usize,
) -> BoxStream<'static, Result<RecordBatch>> {
    if lacks_join_keys(&scan, &file) {
        return stream::empty().boxed();
    }
    let location = scan.spec.store.locate(&file.path);
    let batches = stream::once(Reader::open(scan, file, bytes, batch_rows)).map_ok(|reader| {
        stream::try_unfold(reader, |mut reader| async {
            Ok(reader.next().await?.map(|batch| (batch, reader)))
        })
    });
    // The Parquet decoder panics on some kinds of damage.
    AssertUnwindSafe(batches.try_flatten())
        .catch_unwind()
        .map(move |batch| batch.map_err(|_| damaged(&location, "its pages cannot be decoded"))?)
        .boxed()
}

/// Whether a join has ruled out the file's partition, so that it need not be opened.
fn lacks_join_keys(scan: &FileScan, file: &ScanFile) -> bool {
    scan.filters.keys.iter().any(|test| {
        let value = scan.spec.partition_value(file, test.column.index());
        let found = |value: &ScalarValue| test.keys()?.contains(&value.to_array().ok()?).ok();
        value.and_then(found).is_some_and(|found| found.count_set_bits() == 0)
    })
}

/// Where the values of one of the table's columns come from.
enum Source {
    /// From this top-level column of the file.
    Stored(usize, Adapter),
    Constant(ScalarValue),
    Hidden(Computed),
    VariantPart(variant::Part),
}

impl Source {
    /// The top-level columns of the file that it needs all of.
    fn whole_roots(&self) -> Vec<usize> {
        match self {
            Self::Stored(root, _) => vec![*root],
            Self::Hidden(computed) => computed.roots(),
            Self::Constant(_) | Self::VariantPart(_) => Vec::new(),
        }
    }
}

struct OpenFile {
    scan: Arc<FileScan>,
    name: String,
    path: Path,
    footer: Arc<Footer>,
    /// By position in the table, for the columns that the scan needs.
    sources: BTreeMap<usize, Source>,
    batch_rows: usize,
}

struct Reader {
    file: OpenFile,
    rows: Range<usize>,
    deleted: RoaringTreemap,
    only: Option<Arc<RoaringTreemap>>,
    /// Those that the file's constants have not settled.
    filters: Filters,
    prepared: Option<Prepared>,
    groups: Range<usize>,
    current: Option<Remainder>,
}

/// The filters as they stood in one generation.
struct Prepared {
    generation: u64,
    pruner: Pruner,
    row_filter: RowFilter,
}

/// What is left of a filtered row group.
struct Remainder {
    /// The rows that passed, in the output columns that the filters had decoded anyway.
    passed: Option<BatchCoalescer>,
    cursor: Cursor,
    /// The output columns that `cursor` reads.
    late: Vec<usize>,
    /// For each output column, its position among those of `passed` and then of `cursor`.
    order: Vec<usize>,
}

impl OpenFile {
    async fn open(scan: Arc<FileScan>, file: &ScanFile, batch_rows: usize) -> Result<Self> {
        let spec = &scan.spec;
        let location = spec.store.locate(&file.path);
        let name = location.to_string();
        let footer = read_footer(&spec.store, file).await?;
        let mut needed = scan.filters.columns();
        needed.extend(&scan.projection);
        let mut sources = BTreeMap::new();
        let mut stored = Vec::new();
        for column in needed {
            let source = match (spec.partition_value(file, column), spec.schema.fields.get(column))
            {
                (Some(value), _) => Source::Constant(value.clone()),
                (None, Some(field)) => {
                    stored.push((column, field, None));
                    continue;
                }
                (None, None) => {
                    let hidden = spec.hidden.get(column - spec.schema.len());
                    if let Some(Hidden::VariantPart(part)) = hidden {
                        let whole = spec.schema.iter().find(|field| field.name == part.column);
                        stored.push((
                            column,
                            whole.ok_or_else(|| no_such_column(column))?,
                            Some(part),
                        ));
                        continue;
                    }
                    let described = Described { file, location: &location, footer: Some(&footer) };
                    Source::Hidden(described.column(hidden.ok_or_else(|| no_such_column(column))?)?)
                }
            };
            sources.insert(column, source);
        }
        let calendar = Calendar::of(footer.reader.metadata().file_metadata());
        let matches = Matcher { file: &name, mapping: spec.mapping, calendar }.match_fields(
            stored.iter().map(|(_, field, _)| *field),
            footer.reader.schema().fields(),
        )?;
        for ((column, field, part), found) in stored.into_iter().zip(matches) {
            let source = match (found, part) {
                (Some((root, Adapter::Variant | Adapter::Shredded)), Some(part)) => {
                    Source::VariantPart(variant::Part::new(&footer, root, &part.path))
                }
                (Some((root, adapter)), _) => Source::Stored(root, adapter),
                (None, _) => {
                    Source::Constant(ScalarValue::try_new_null(&field.data_type.to_arrow())?)
                }
            };
            sources.insert(column, source);
        }
        let roots = sources.values().filter_map(|source| match source {
            Source::Stored(root, _) => Some(*root),
            _ => None,
        });
        let batch_rows = batch_rows.min(footer.rows_in_a_batch(&roots.collect::<Vec<_>>()));
        Ok(Self { scan, name, path: file.path.clone(), footer, sources, batch_rows })
    }

    fn constant(&self, column: usize) -> Option<&ScalarValue> {
        match self.sources.get(&column)? {
            Source::Constant(value) => Some(value),
            _ => None,
        }
    }

    /// The filters that need each row, unless the others rule the whole file out.
    fn unsettled_filters(&self) -> Result<Option<Filters>> {
        let filters = &self.scan.filters;
        let is_constant = |filter: &_| {
            collect_columns(filter).iter().all(|column| self.constant(column.index()).is_some())
        };
        // Only leading filters, as a later one may rely on an earlier one to guard it.
        let mut exact = filters.exact.iter().cloned().peekable();
        let settled = exact.peeking_take_while(is_constant).collect();
        let settled = Filters { exact: settled, ..Filters::default() };
        let mut row = vec![0];
        RowFilter::new(&settled, &self.scan.table)?.narrow(&mut row, &mut Constants(self))?;
        // Partition values have met the keys that had arrived before the file was opened.
        let mut keys = filters.keys.clone();
        keys.retain(|test| !self.scan.spec.partition_columns.contains(&test.column.index()));
        let rest = Filters { exact: exact.collect(), dynamic: filters.dynamic.clone(), keys };
        Ok(Some(rest).filter(|_| !row.is_empty()))
    }
}

/// Reads the columns that have one value in a whole file.
struct Constants<'a>(&'a OpenFile);

impl Decoder for Constants<'_> {
    fn values(&mut self, column: usize, rows: &[u32]) -> Result<ArrayRef> {
        let value = self.0.constant(column).ok_or_else(|| no_such_column(column))?;
        Ok(value.to_array_of_size(rows.len())?)
    }

    fn codes(&mut self, _: usize, _: &[u32]) -> Result<Option<(ArrayRef, Vec<u32>)>> {
        Ok(None)
    }
}

impl Reader {
    async fn open(
        scan: Arc<FileScan>,
        file: ScanFile,
        bytes: Range<u64>,
        batch_rows: usize,
    ) -> Result<Self> {
        let open = OpenFile::open(scan, &file, batch_rows).await?;
        let mut deleted = match &file.deletion_vector {
            Some(vector) => deletion_vector::read(&open.scan.spec.store, vector).await?,
            None => RoaringTreemap::new(),
        };
        if let Some(RowMask::Except(rows)) = &file.mask {
            deleted |= rows.as_ref();
        }
        let starts = &open.footer.row_starts;
        let rows = row_at(starts, bytes.start, file.size)..row_at(starts, bytes.end, file.size);
        let (filters, groups) = match open.unsettled_filters()? {
            Some(filters) => (filters, 0..starts.len() - 1),
            None => (Filters::default(), 0..0),
        };
        let only = match file.mask {
            Some(RowMask::Only(rows)) => Some(rows),
            _ => None,
        };
        Ok(Self { file: open, rows, deleted, only, filters, prepared: None, groups, current: None })
    }

    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(current) = &mut self.current
                && let Some(batch) = current.next(&self.file)?
            {
                return Ok(Some(batch));
            }
            self.current = None;
            let Some(index) = self.groups.next() else { return Ok(None) };
            self.current = self.start_group(index).await?;
        }
    }

    async fn start_group(&mut self, index: usize) -> Result<Option<Remainder>> {
        let Some((file_rows, mut selection)) = self.live_rows(index) else { return Ok(None) };
        if u32::try_from(file_rows.len()).is_err() {
            return Err(Error::unsupported("a Parquet row group of over 4 billion rows"));
        }
        let generation = self.filters.generation();
        let prepared = match self.prepared.take() {
            Some(prepared) if prepared.generation == generation => prepared,
            _ => {
                let filters = self.filters.current()?;
                let pruner = Pruner::new(&self.file, filters.conditions().iter());
                let row_filter = RowFilter::new(&filters, &self.file.scan.table)?;
                Prepared { generation, pruner, row_filter }
            }
        };
        let prepared = self.prepared.insert(prepared);
        match prepared.pruner.access(index) {
            RowGroupAccess::Skip => return Ok(None),
            RowGroupAccess::Scan => {}
            RowGroupAccess::Selection(pages) => selection = selection.intersection(&pages),
        }
        let keys = self.filters.keys.iter();
        for pages in keys.filter_map(|test| pruning::pages_with_keys(&self.file, test, index)) {
            selection = selection.intersection(&pages);
        }
        let (first_row, rows) = (file_rows.start, file_rows.len());
        let group = RowGroup { index, first_row, rows, selected: Selected::of(&selection) };
        Remainder::filter(&self.file, group, &mut prepared.row_filter).await.map(Some)
    }

    /// The rows of a group, and those of them that belong to this piece and are not deleted.
    fn live_rows(&self, index: usize) -> Option<(Range<usize>, RowSelection)> {
        let starts = &self.file.footer.row_starts;
        let (first_row, end_row) = (*starts.get(index)?, *starts.get(index + 1)?);
        let (mut next, end) = (self.rows.start.max(first_row), self.rows.end.min(end_row));
        if next >= end {
            return None;
        }
        let rows = end_row - first_row;
        if let Some(only) = &self.only {
            let mut only = only.iter();
            only.advance_to(next as u64);
            let only = only.map(|row| row as usize).take_while(|row| *row < end);
            let runs = only.map(|row| row - first_row..row - first_row + 1);
            return Some((first_row..end_row, RowSelection::from_consecutive_ranges(runs, rows)));
        }
        let mut deleted = self.deleted.iter();
        deleted.advance_to(next as u64);
        let gaps = deleted.map(|row| row as usize).take_while(|row| *row < end).chain([end]);
        let runs =
            gaps.map(|gap| std::mem::replace(&mut next, gap + 1) - first_row..gap - first_row);
        Some((first_row..end_row, RowSelection::from_consecutive_ranges(runs, rows)))
    }
}

impl Remainder {
    async fn filter(file: &OpenFile, mut group: RowGroup, filter: &mut RowFilter) -> Result<Self> {
        let wanted = file.scan.projection.iter().copied().unique();
        let (early, late): (Vec<_>, Vec<_>) = wanted.partition(|at| filter.columns.contains(at));
        let mut passed = None;
        if !filter.is_empty() {
            let schema = Arc::new(file.scan.table.project(&early)?);
            let mut kept = BatchCoalescer::new(Arc::clone(&schema), file.batch_rows);
            let mut all_rows = Vec::new();
            let mut cursor = Cursor::open(file, group, &filter.columns).await?;
            while let Some((mut rows, mut batch)) = cursor.next(file)? {
                filter.narrow(&mut rows, &mut batch)?;
                if !rows.is_empty() && !early.is_empty() {
                    let columns = early.iter().map(|column| batch.values(*column, &rows));
                    kept.push_batch(batch_of(&schema, columns.try_collect()?, rows.len())?)?;
                }
                all_rows.extend(rows);
                tokio::task::consume_budget().await;
            }
            kept.finish_buffered_batch()?;
            passed = Some(kept);
            group = RowGroup { selected: Selected::Listed(all_rows), ..cursor.group };
        }
        let position = |at| early.iter().chain(&late).position(|column| column == at);
        let order = file.scan.projection.iter().filter_map(position).collect();
        Ok(Self { passed, cursor: Cursor::open(file, group, &late).await?, late, order })
    }

    fn next(&mut self, file: &OpenFile) -> Result<Option<RecordBatch>> {
        let Some((rows, mut batch)) = self.cursor.next(file)? else { return Ok(None) };
        let late: Vec<_> = self.late.iter().map(|at| batch.values(*at, &rows)).try_collect()?;
        let early = self.passed.as_mut().and_then(BatchCoalescer::next_completed_batch);
        let all: Vec<&ArrayRef> =
            early.iter().flat_map(RecordBatch::columns).chain(&late).collect();
        let columns = self.order.iter().filter_map(|at| all.get(*at).copied().cloned()).collect();
        batch_of(&file.scan.schema, columns, rows.len()).map(Some)
    }
}

/// The row at which a piece that begins at `byte` begins: a row group's first, if one is near.
fn row_at(row_starts: &[usize], byte: u64, size: u64) -> usize {
    let rows = row_starts.last().copied().unwrap_or(0);
    let row = (rows as u128 * u128::from(byte) / u128::from(size.max(1))) as usize;
    let group = row_starts.iter().tuple_windows().find(|(_, end)| row < **end);
    match group {
        Some((start, end)) if row - start < (end - start) / 16 => *start,
        Some((start, end)) if end - row < (end - start) / 16 => *end,
        _ => row,
    }
}
