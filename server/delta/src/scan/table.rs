//! A set of data files as a table that DataFusion can query.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Statistics;
use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use deltawire_types::Result;
use parking_lot::Mutex;

use super::source::FileScan;
use super::{Bounds, Format, Hidden, ScanFile, ScanSpec, VariantPart, statistics};
use crate::Snapshot;
use crate::clustering::FiltersSeen;
use crate::partition_value::utc;
use crate::skipping::FileFilter;

/// Knows a table's files.
pub trait FileIndex: Debug + Send + Sync {
    /// At least the files that hold a row for which all `filters` are true.
    fn select(&self, spec: &ScanSpec, filters: &[Expr]) -> Result<Selection>;

    /// The version of a Delta table that these files are the whole of.
    fn snapshot(&self) -> Option<&Arc<Snapshot>> {
        None
    }
}

#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub files: Vec<ScanFile>,
    /// How many files were ruled out.
    pub skipped: usize,
    pub bounds: Bounds,
    /// Whether some stored row has each of those bounds.
    pub are_bounds_tight: bool,
    /// About how many values some columns have in the whole table, by position.
    pub distinct_counts: BTreeMap<usize, usize>,
}

/// A fixed list of files, of which none is skipped.
impl FileIndex for Selection {
    fn select(&self, _: &ScanSpec, _: &[Expr]) -> Result<Selection> {
        Ok(self.clone())
    }
}

#[derive(Clone, Debug)]
pub struct FileTable {
    spec: Arc<ScanSpec>,
    schema: SchemaRef,
    index: Arc<dyn FileIndex>,
    distinct_counts: BTreeMap<usize, usize>,
    filters_seen: Option<Arc<FiltersSeen>>,
    /// The files that an estimate found for some filters, which the scan will ask for next.
    estimated: Arc<Mutex<Option<Found>>>,
}

type Found = (Vec<Expr>, Selection);

impl FileTable {
    pub fn new(spec: ScanSpec, index: impl FileIndex + 'static) -> Self {
        Self {
            schema: spec.columns().to_arrow(),
            spec: Arc::new(spec),
            index: Arc::new(index),
            distinct_counts: BTreeMap::new(),
            filters_seen: None,
            estimated: Arc::default(),
        }
    }

    /// See [`Selection::distinct_counts`].
    #[must_use]
    pub fn with_distinct_counts(self, distinct_counts: BTreeMap<usize, usize>) -> Self {
        Self { distinct_counts, ..self }
    }

    /// Has the filters of each scan noted.
    #[must_use]
    pub fn noting_filters(self, seen: &Arc<FiltersSeen>) -> Self {
        Self { filters_seen: Some(Arc::clone(seen)), ..self }
    }

    /// Puts another index in front of the table's own.
    #[must_use]
    pub fn wrapping_index(
        self,
        wrap: impl FnOnce(Arc<dyn FileIndex>) -> Arc<dyn FileIndex>,
    ) -> Self {
        Self { index: wrap(self.index), estimated: Arc::default(), ..self }
    }

    /// The same table with a hidden column for each of `parts`, if its files are Parquet.
    pub fn with_variant_parts(&self, parts: Vec<VariantPart>) -> Option<Self> {
        let mut spec = self.spec.as_ref().clone();
        spec.hidden.extend(parts.into_iter().map(Hidden::VariantPart));
        matches!(spec.format, Format::Parquet).then(|| Self {
            schema: spec.columns().to_arrow(),
            spec: Arc::new(spec),
            estimated: Arc::default(),
            ..self.clone()
        })
    }

    pub fn snapshot(&self) -> Option<&Arc<Snapshot>> {
        self.index.snapshot()
    }

    /// The rows of the files that `filters` leave, in all columns.
    pub fn estimate(&self, filters: &[Expr]) -> Result<Statistics> {
        let selection = self.select(filters)?;
        let statistics = statistics::estimate(&self.schema, &selection, &self.all_columns());
        *self.estimated.lock() = Some((filters.to_vec(), selection));
        Ok(statistics)
    }

    /// The number of rows and some columns' least and greatest values, if the log has them exactly.
    pub fn exact_bounds(&self) -> Option<(u64, Bounds)> {
        if self.snapshot()?.num_files() > statistics::MAX_FILES_FOR_BOUNDS {
            return None;
        }
        let selection = self.select(&[]).ok().filter(|all| all.are_bounds_tight)?;
        let rows = selection.files.iter().try_fold(0_u64, |sum, file| {
            let is_whole = file.deletion_vector.is_none() && file.mask.is_none();
            sum.checked_add(file.rows.filter(|rows| is_whole && *rows > 0)?)
        });
        Some((rows?, selection.bounds))
    }

    fn select(&self, filters: &[Expr]) -> Result<Selection> {
        if let Some((_, selection)) = self.estimated.lock().take_if(|(asked, _)| asked == filters) {
            return Ok(selection);
        }
        let distinct_counts = self.distinct_counts.clone();
        Ok(Selection { distinct_counts, ..self.index.select(&self.spec, filters)? })
    }

    /// A plan of one partition, which reads all files one after another.
    pub fn scan_in_order(&self) -> Result<Arc<dyn ExecutionPlan>> {
        let files = self.index.select(&self.spec, &[])?;
        Ok(DataSourceExec::from_data_source(FileScan::new(
            Arc::clone(&self.spec),
            files,
            self.all_columns(),
            1,
        )?))
    }

    fn all_columns(&self) -> Vec<usize> {
        (0..self.schema.fields().len()).collect()
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Here filters only choose files. They move into the scan after joins are planned, as the
    /// limit does, so that DataFusion's estimates count them.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::error::Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        if let (Some(seen), Some(snapshot)) = (&self.filters_seen, self.snapshot()) {
            seen.note(snapshot, &FileFilter::new(snapshot.definition(), filters, utc()?));
        }
        Ok(DataSourceExec::from_data_source(FileScan::new(
            Arc::clone(&self.spec),
            self.select(filters)?,
            projection.cloned().unwrap_or_else(|| self.all_columns()),
            state.config().target_partitions(),
        )?))
    }
}
