//! The rows of `range`, as a node of a physical plan.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExprRef};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::execution_plan::SchedulingType;
use datafusion::physical_plan::limit::LimitStream;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan};
use deltawire_delta::scan::Stage;
use deltawire_types::{DataType, Error, StructField, StructType};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::memory::batch_of;

/// Progress through a partition is told in this many steps.
const TASKS_PER_PARTITION: i128 = 50;

#[derive(Clone, Debug)]
pub struct Counting {
    /// One for each partition.
    pub slices: Arc<[Slice]>,
    /// For each partition.
    pub limit: Option<usize>,
    schema: SchemaRef,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Slice {
    pub(crate) first: i128,
    pub(crate) step: i128,
    pub(crate) rows: i128,
}

impl Counting {
    pub(crate) fn columns() -> StructType {
        [StructField::new("id", DataType::Long, false)].into_iter().collect()
    }

    pub fn plan(
        slices: Vec<Slice>,
        has_column: bool,
        limit: Option<usize>,
    ) -> Arc<dyn ExecutionPlan> {
        let schema = if has_column { Self::columns().to_arrow() } else { Schema::empty().into() };
        let stage = Stage::new(slices.len() as u64 * TASKS_PER_PARTITION as u64);
        DataSourceExec::from_data_source(Self { slices: slices.into(), limit, schema, stage })
    }

    pub fn of(node: &Arc<dyn ExecutionPlan>) -> Option<&Self> {
        node.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
    }

    pub(crate) fn bytes(&self) -> u64 {
        let most = self.limit.map_or(i128::MAX, |limit| limit as i128);
        let rows: i128 = self.slices.iter().map(|slice| slice.rows.min(most)).sum();
        u64::try_from(rows * size_of::<i64>() as i128).unwrap_or(u64::MAX)
    }
}

impl Slice {
    fn batch(self, schema: &SchemaRef, offset: i128, most_rows: i128) -> Result<RecordBatch> {
        // Every value lies between the range's two ends, so wrapping arithmetic gives it exactly.
        let (start, step) = ((self.first + offset * self.step) as i64, self.step as i64);
        let rows = (self.rows - offset).min(most_rows) as i64;
        let column = |_| -> ArrayRef {
            let values = (0..rows).map(|row| start.wrapping_add(row.wrapping_mul(step)));
            Arc::new(Int64Array::from_iter_values(values))
        };
        Ok(batch_of(schema, schema.fields().iter().map(column).collect(), rows as usize)?)
    }
}

impl DataSource for Counting {
    fn open(&self, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let slice = self.slices.get(partition).copied();
        let slice = slice.ok_or_else(|| Error::internal("A range lacks that partition."))?;
        let (schema, stage) = (Arc::clone(&self.schema), self.stage);
        let batch_rows = task.session_config().batch_size() as i128;
        let batch_count = (slice.rows + batch_rows - 1) / batch_rows;
        let batches = stream::iter(0..TASKS_PER_PARTITION).flat_map(move |number| {
            let start = |number| batch_count * number / TASKS_PER_PARTITION;
            let schema = Arc::clone(&schema);
            let batches = (start(number)..start(number + 1))
                .map(move |batch| slice.batch(&schema, batch * batch_rows, batch_rows));
            stage.task(&task, 0, stream::iter(batches))
        });
        let batches = cooperative(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches));
        let metrics = BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), partition);
        Ok(Box::pin(LimitStream::new(Box::pin(batches), 0, self.limit, metrics)))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "range, partitions={}", self.slices.len())?;
        self.limit.map_or(Ok(()), |limit| write!(f, ", limit={limit}"))
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.slices.len())
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(Arc::clone(&self.schema))
    }

    fn scheduling_type(&self) -> SchedulingType {
        SchedulingType::Cooperative
    }

    fn partition_statistics(&self, _: Option<usize>) -> Result<Arc<Statistics>> {
        Ok(Statistics::new_unknown(&self.schema).into())
    }

    fn with_fetch(&self, limit: Option<usize>) -> Option<Arc<dyn DataSource>> {
        Some(Arc::new(Self { limit, ..self.clone() }))
    }

    fn fetch(&self) -> Option<usize> {
        self.limit
    }

    fn try_swapping_with_projection(
        &self,
        _: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}
