//! Skips row groups and pages whose statistics rule a filter out.

use std::sync::Arc;

use arrow::datatypes::{DataType as Arrow, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::physical_plan::parquet::{
    PagePruningAccessPlanFilter, ParquetAccessPlan, ParquetFileMetrics, RowGroupAccess,
    RowGroupAccessPlanFilter,
};
use datafusion::physical_expr::expressions::{Column, lit};
use datafusion::physical_expr::{PhysicalExprRef, conjunction_opt};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use itertools::Itertools;
use parquet::arrow::arrow_reader::RowSelection;
use parquet::basic::Type;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::page_index::column_index::ColumnIndexMetaData;

use super::adapter::Adapter;
use super::{OpenFile, Source};
use crate::scan::keys::KeyTest;

pub struct Pruner {
    metadata: Arc<ParquetMetaData>,
    schema: SchemaRef,
    filters: Option<(Arc<PruningPredicate>, PagePruningAccessPlanFilter)>,
    metrics: ParquetFileMetrics,
}

impl Pruner {
    pub fn new<'a>(file: &OpenFile, filters: impl Iterator<Item = &'a PhysicalExprRef>) -> Self {
        let schema = Arc::clone(file.footer.reader.schema());
        let filter =
            conjunction_opt(filters.filter_map(|filter| over_stored_columns(file, filter)));
        let filters = filter.and_then(|filter| {
            let pages = PagePruningAccessPlanFilter::new(&filter, Arc::clone(&schema));
            let builder = PruningPredicateBuilder::new().with_file_schema(Arc::clone(&schema));
            Some((builder.build(filter)?, pages))
        });
        // DataFusion wants a set of metrics for each file, which would grow with the table.
        let metrics = ParquetFileMetrics::new(0, "", &ExecutionPlanMetricsSet::new());
        Self { metadata: Arc::clone(file.footer.reader.metadata()), schema, filters, metrics }
    }

    pub fn access(&self, row_group: usize) -> RowGroupAccess {
        let Some((groups, pages)) = &self.filters else { return RowGroupAccess::Scan };
        let parquet_schema = self.metadata.file_metadata().schema_descr();
        let mut plan = RowGroupAccessPlanFilter::new(ParquetAccessPlan::new_all(1));
        let group = std::slice::from_ref(self.metadata.row_group(row_group));
        plan.prune_by_statistics(&self.schema, parquet_schema, group, groups, &self.metrics);
        if plan.is_empty() {
            return RowGroupAccess::Skip;
        }
        let mut plan = ParquetAccessPlan::new_none(self.metadata.num_row_groups());
        plan.scan(row_group);
        let plan = pages.prune_plan_with_page_index(
            plan,
            &self.schema,
            parquet_schema,
            &self.metadata,
            &self.metrics,
        );
        plan.into_inner().into_iter().nth(row_group).unwrap_or(RowGroupAccess::Scan)
    }
}

/// The pages of a row group whose bounds have one of a join's keys between them, if that is known.
pub fn pages_with_keys(file: &OpenFile, test: &KeyTest, row_group: usize) -> Option<RowSelection> {
    let keys = test.keys_to_skip_by()?.listed.as_ref()?;
    let Source::Stored(root, Adapter::Same) = file.sources.get(&test.column.index())? else {
        return None;
    };
    let (metadata, leaf) = (file.footer.reader.metadata(), *file.footer.first_leaves.get(*root)?);
    let pages = metadata.offset_index()?.get(row_group)?.get(leaf)?.page_locations();
    let index = metadata.column_index()?.get(row_group)?.get(leaf)?;
    let bounds = |page: usize| match index {
        ColumnIndexMetaData::INT32(index) => {
            Some((i64::from(*index.min_value(page)?), i64::from(*index.max_value(page)?)))
        }
        ColumnIndexMetaData::INT64(index) => {
            Some((*index.min_value(page)?, *index.max_value(page)?))
        }
        _ => None,
    };
    let has_key = |(least, greatest)| {
        keys.get(keys.partition_point(|key| *key < least)).is_some_and(|key| *key <= greatest)
    };
    let rows = file.footer.rows_of(row_group).count();
    let starts = pages.iter().map(|page| page.first_row_index as usize).chain([rows]);
    let is_sound = matches!(index, ColumnIndexMetaData::INT32(_) | ColumnIndexMetaData::INT64(_))
        && index.num_pages() == pages.len() as u64
        && pages.first()?.first_row_index == 0
        && starts.clone().is_sorted();
    let kept =
        starts.tuple_windows().enumerate().filter(|(page, _)| bounds(*page).is_none_or(has_key));
    is_sound.then(|| {
        RowSelection::from_consecutive_ranges(kept.map(|(_, (start, end))| start..end), rows)
    })
}

/// The filter in terms of the file's own columns, if their statistics can speak for it.
fn over_stored_columns(file: &OpenFile, filter: &PhysicalExprRef) -> Option<PhysicalExprRef> {
    let mut usable = true;
    let rewritten = Arc::clone(filter).transform_up(|node| {
        let Some(column) = node.downcast_ref::<Column>() else { return Ok(Transformed::no(node)) };
        Ok(match file.sources.get(&column.index()) {
            Some(Source::Constant(value)) => Transformed::yes(lit(value.clone())),
            Some(Source::Stored(root, Adapter::Same)) if has_true_bounds(file, *root) => {
                let name = file.footer.reader.schema().field(*root).name();
                Transformed::yes(Arc::new(Column::new(name, *root)) as PhysicalExprRef)
            }
            _ => {
                usable = false;
                Transformed::no(node)
            }
        })
    });
    rewritten.ok().filter(|_| usable).map(|rewritten| rewritten.data)
}

/// Bounds of floats leave out NaN, and old writers compared bytes as signed numbers.
fn has_true_bounds(file: &OpenFile, root: usize) -> bool {
    let reader = &file.footer.reader;
    let data_type = reader.schema().field(root).data_type();
    let parquet_schema = reader.parquet_schema();
    let Some(leaf) = file.footer.first_leaves.get(root).copied() else { return false };
    let ordered = match parquet_schema.columns().get(leaf).map(|column| column.physical_type()) {
        Some(Type::BOOLEAN | Type::INT32 | Type::INT64) => true,
        Some(Type::BYTE_ARRAY) if matches!(data_type, Arrow::Decimal128(..)) => false,
        Some(Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY) => {
            reader.metadata().file_metadata().column_orders().is_some()
        }
        _ => false,
    };
    ordered && !data_type.is_nested()
}
