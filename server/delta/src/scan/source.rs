//! The scan as a node of a physical plan.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::Statistics;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::error::Result as PlanResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{
    DynamicFilterTracking, EquivalenceProperties, Partitioning, PhysicalExprRef,
};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::execution_plan::SchedulingType;
use datafusion::physical_plan::filter_pushdown::{FilterPushdownPropagation, PushedDown};
use datafusion::physical_plan::limit::LimitStream;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan};
use deltawire_types::{Error, Result};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::filter::{Filters, renumber};
use super::keys::{KeyFilter, KeyTest};
use super::{
    Format, ScanFile, ScanSpec, Selection, Stage, TextFormat, no_such_column, parquet, statistics,
};

/// Less than this is not worth a partition of its own.
const MIN_PARTITION_BYTES: u64 = 1 << 20;
/// Opening a file costs about as much as reading this much of it.
const OPENING_BYTES: u64 = 16 << 10;
/// Text is read in pieces of about this size, so that progress through one large file shows.
const TEXT_PIECE_BYTES: u64 = 32 << 20;

#[derive(Clone, Debug)]
pub struct FileScan {
    pub spec: Arc<ScanSpec>,
    /// Every column on offer.
    pub table: SchemaRef,
    /// The positions in `table` of the columns of `schema`.
    pub projection: Vec<usize>,
    pub schema: SchemaRef,
    pub filters: Filters,
    /// For each partition.
    pub limit: Option<usize>,
    pub(super) selection: Arc<Selection>,
    pub(super) partitions: Arc<[Vec<Piece>]>,
    stage: Stage,
    metrics: ExecutionPlanMetricsSet,
}

#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub file: usize,
    pub bytes: Range<u64>,
}

#[derive(Clone, Copy, Default)]
pub struct FileCounts {
    pub read: usize,
    pub skipped: usize,
}

/// The files that the scans of a plan read, as URIs, each once.
pub fn input_files(plan: &Arc<dyn ExecutionPlan>) -> Vec<String> {
    let files = scans(plan).into_iter().flat_map(|scan| {
        scan.selection.files.iter().map(|file| scan.spec.store.locate(&file.path).to_uri())
    });
    files.unique().collect()
}

pub fn file_counts(plan: &Arc<dyn ExecutionPlan>) -> FileCounts {
    let scans = scans(plan);
    FileCounts {
        read: scans.iter().map(|scan| scan.selection.files.len()).sum(),
        skipped: scans.iter().map(|scan| scan.selection.skipped).sum(),
    }
}

fn scans(plan: &Arc<dyn ExecutionPlan>) -> Vec<&FileScan> {
    let (mut scans, mut pending) = (Vec::new(), vec![plan]);
    while let Some(node) = pending.pop() {
        pending.extend(node.children());
        let source = node.downcast_ref::<DataSourceExec>().map(DataSourceExec::data_source);
        scans.extend(source.and_then(|source| source.downcast_ref::<FileScan>()));
    }
    scans
}

/// `plan` with leave to drop the rows whose `column` is not among a join's keys, if it is a scan
/// that can. If `is_steady`, it drops all rows of a value or none.
pub fn with_key_filter(
    plan: &Arc<dyn ExecutionPlan>,
    column: usize,
    filter: &Arc<KeyFilter>,
    is_steady: bool,
) -> Option<Arc<dyn ExecutionPlan>> {
    let scan = plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref::<FileScan>()?;
    if scan.limit.is_some()
        || matches!(scan.spec.format, Format::Text(_))
        || scan.filters.exact.iter().any(is_volatile)
    {
        return None;
    }
    let at = *scan.projection.get(column)?;
    let mut scan = scan.clone();
    scan.filters.keys.push(KeyTest {
        column: Column::new(scan.table.field(at).name(), at),
        filter: Arc::clone(filter),
        bounds: scan.selection.bounds.get(&at).cloned(),
        came_in_time: is_steady.then(Arc::default),
    });
    Some(DataSourceExec::from_data_source(scan))
}

impl FileScan {
    pub fn new(
        spec: Arc<ScanSpec>,
        selection: Selection,
        projection: Vec<usize>,
        max_partitions: usize,
    ) -> Result<Self> {
        let partitions = deal(&spec.format, &selection.files, max_partitions);
        Self::of_pieces(spec, selection, projection, partitions)
    }

    pub(super) fn of_pieces(
        spec: Arc<ScanSpec>,
        selection: Selection,
        projection: Vec<usize>,
        partitions: Vec<Vec<Piece>>,
    ) -> Result<Self> {
        let table = spec.columns().to_arrow();
        Ok(Self {
            schema: Arc::new(table.project(&projection)?),
            stage: Stage::new(partitions.iter().map(|pieces| pieces.len() as u64).sum()),
            partitions: partitions.into(),
            selection: Arc::new(selection),
            filters: Filters::default(),
            limit: None,
            metrics: ExecutionPlanMetricsSet::new(),
            spec,
            table,
            projection,
        })
    }

    fn read(
        self: &Arc<Self>,
        piece: Piece,
        rows: usize,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let Some(file) = self.selection.files.get(piece.file).cloned() else {
            return stream::iter([Err(Error::internal("A scan lacks one of its files."))]).boxed();
        };
        file.tolerance.apply(match &self.spec.format {
            Format::Parquet => {
                let table = self.spec.store.clone();
                let batches = parquet::read(Arc::clone(self), file, piece.bytes, rows);
                batches.map_err(move |error| super::blame_vacuum(&table, error)).boxed()
            }
            Format::Text(format) => self.read_text(Arc::clone(format), file, piece.bytes),
        })
    }

    fn read_text(
        self: &Arc<Self>,
        format: Arc<dyn TextFormat>,
        file: ScanFile,
        bytes: Range<u64>,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let scan = Arc::clone(self);
        let (width, location) = (self.spec.schema.len(), self.spec.store.locate(&file.path));
        let is_stored = |at: &&usize| **at < width && !self.spec.partition_columns.contains(at);
        let stored = self.projection.iter().filter(is_stored);
        let batches = format.read(&self.spec.store, &file, bytes, stored.copied().collect());
        let complete = move |batch: RecordBatch| {
            let mut stored = batch.columns().iter().cloned();
            let column = |at: &usize| match scan.spec.partition_value(&file, *at) {
                Some(value) => Ok(value.to_array_of_size(batch.num_rows())?),
                None if *at >= width => {
                    let hidden =
                        scan.spec.hidden.get(at - width).ok_or_else(|| no_such_column(*at))?;
                    let described =
                        parquet::Described { file: &file, location: &location, footer: None };
                    let unnumbered = Int64Array::new_null(batch.num_rows());
                    described.column(hidden)?.values(&unnumbered, &|root| Err(no_such_column(root)))
                }
                None => stored.next().ok_or_else(|| no_such_column(*at)),
            };
            let columns = scan.projection.iter().map(column).collect::<Result<_>>()?;
            batch_of(&scan.schema, columns, batch.num_rows())
        };
        batches.map(move |batch| complete(batch?)).boxed()
    }
}

pub fn batch_of(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

/// Gives each partition an equal, consecutive share of the bytes, so rows keep their order.
fn deal(format: &Format, files: &[ScanFile], max_partitions: usize) -> Vec<Vec<Piece>> {
    let total = files.iter().fold(0_u64, |sum, file| sum.saturating_add(file.size + OPENING_BYTES));
    let count = (total / MIN_PARTITION_BYTES).clamp(1, max_partitions.max(1) as u64);
    let share = total.div_ceil(count);
    let mut partitions = Vec::new();
    let (mut pieces, mut load) = (Vec::new(), 0_u64);
    for (at, file) in files.iter().enumerate() {
        let (can_split, longest) = match format {
            Format::Text(text) if text.can_split(file) => (true, TEXT_PIECE_BYTES),
            Format::Text(_) => (false, u64::MAX),
            Format::Parquet => (true, u64::MAX),
        };
        let mut start = 0;
        loop {
            let is_last = partitions.len() as u64 + 1 >= count;
            let cut = share.saturating_sub(load).max(MIN_PARTITION_BYTES / 4).saturating_add(start);
            let worth_cutting = file.size.saturating_sub(cut) > MIN_PARTITION_BYTES / 4;
            let end = if can_split && !is_last && worth_cutting { cut } else { file.size };
            let end = end.min(start.saturating_add(longest));
            pieces.push(Piece { file: at, bytes: start..end });
            load = load.saturating_add(end - start + OPENING_BYTES);
            if load >= share - share / 16 && !is_last {
                partitions.push(std::mem::take(&mut pieces));
                load = 0;
            }
            if end == file.size {
                break;
            }
            start = end;
        }
    }
    if !pieces.is_empty() || partitions.is_empty() {
        partitions.push(pieces);
    }
    partitions
}

impl DataSource for FileScan {
    fn open(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> PlanResult<SendableRecordBatchStream> {
        let pieces = self.partitions.get(partition).cloned();
        let pieces = pieces.ok_or_else(|| Error::internal("A scan lacks that partition."))?;
        let rows = context.session_config().batch_size().min(self.limit.unwrap_or(usize::MAX));
        let scan = Arc::new(self.clone());
        let batches = stream::iter(pieces).flat_map(move |piece| {
            let bytes = piece.bytes.end - piece.bytes.start;
            scan.stage.task(&context, bytes, scan.read(piece, rows.max(1024)))
        });
        let batches = RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches.err_into());
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        Ok(Box::pin(LimitStream::new(Box::pin(cooperative(batches)), 0, self.limit, metrics)))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let format = match &self.spec.format {
            Format::Parquet => "parquet",
            Format::Text(text) => text.name(),
        };
        let names = self.projection.iter().map(|at| self.table.field(*at).name());
        write!(
            f,
            "{format} {}, files_read={}, files_skipped={}, partitions={}, columns=[{}]",
            self.spec.store.location(),
            self.selection.files.len(),
            self.selection.skipped,
            self.partitions.len(),
            names.format(", ")
        )?;
        if self.filters.iter().next().is_some() {
            write!(f, ", filters=[{}]", self.filters.iter().format(", "))?;
        }
        if !self.filters.keys.is_empty() {
            let keys = self.filters.keys.iter().map(|test| test.column.name());
            write!(f, ", join_keys=[{}]", keys.format(", "))?;
        }
        self.limit.map_or(Ok(()), |limit| write!(f, ", limit={limit}"))
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.partitions.len())
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(Arc::clone(&self.schema))
    }

    fn scheduling_type(&self) -> SchedulingType {
        SchedulingType::Cooperative
    }

    fn partition_statistics(&self, partition: Option<usize>) -> PlanResult<Arc<Statistics>> {
        let whole = statistics::estimate(&self.table, &self.selection, &self.projection);
        let narrowed = self.limit.is_some() || self.filters.iter().next().is_some();
        Ok(Arc::new(match partition {
            Some(_) if self.partitions.len() > 1 => Statistics::new_unknown(&self.schema),
            _ if narrowed => whole.to_inexact(),
            _ => whole,
        }))
    }

    fn with_fetch(&self, limit: Option<usize>) -> Option<Arc<dyn DataSource>> {
        Some(Arc::new(Self { limit, ..self.clone() }))
    }

    fn fetch(&self) -> Option<usize> {
        self.limit
    }

    fn metrics(&self) -> ExecutionPlanMetricsSet {
        self.metrics.clone()
    }

    /// Takes over the choosing and renaming of columns, and so learns which only filters need.
    fn try_swapping_with_projection(
        &self,
        wanted: &ProjectionExprs,
    ) -> PlanResult<Option<Arc<dyn DataSource>>> {
        let mut projection = Vec::new();
        let mut fields: Vec<Field> = Vec::new();
        for wanted in wanted.iter() {
            let at = wanted.expr.downcast_ref::<Column>().map(Column::index);
            let Some(at) = at.and_then(|at| self.projection.get(at)) else { return Ok(None) };
            projection.push(*at);
            fields.push(self.table.field(*at).clone().with_name(&wanted.alias));
        }
        let schema = Arc::new(Schema::new(fields));
        Ok(Some(Arc::new(Self { projection, schema, ..self.clone() })))
    }

    fn try_pushdown_filters(
        &self,
        filters: Vec<PhysicalExprRef>,
        _: &ConfigOptions,
    ) -> PlanResult<FilterPushdownPropagation<Arc<dyn DataSource>>> {
        if filters.is_empty() || self.limit.is_some() || matches!(self.spec.format, Format::Text(_))
        {
            let refused = vec![PushedDown::No; filters.len()];
            return Ok(FilterPushdownPropagation::with_parent_pushdown_result(refused));
        }
        let mut scan = self.clone();
        let mut answers = Vec::new();
        for filter in &filters {
            let filter = renumber(filter, |at| self.projection.get(at).copied())?;
            if DynamicFilterTracking::classify(&filter).contains_dynamic_filter() {
                scan.filters.dynamic.push(filter);
                answers.push(PushedDown::No);
            } else {
                scan.filters.exact.push(filter);
                answers.push(PushedDown::Yes);
            }
        }
        Ok(FilterPushdownPropagation::with_parent_pushdown_result(answers)
            .with_updated_node(Arc::new(scan) as _))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        for filter in self.filters.iter() {
            if visit(filter)? == TreeNodeRecursion::Stop {
                return Ok(TreeNodeRecursion::Stop);
            }
        }
        Ok(TreeNodeRecursion::Continue)
    }
}
