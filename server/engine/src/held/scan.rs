//! Held rows as a table that DataFusion can query.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::{StreamExt, TryFutureExt};
use tokio::sync::OnceCell;

use super::Held;
use super::store::Contents;

#[derive(Debug)]
pub(crate) struct HeldTable(pub Arc<Held>);

struct HeldScan {
    held: Arc<Held>,
    columns: Arc<[usize]>,
    /// Keeps all partitions of one query on the same rows, even if they are evicted meanwhile.
    contents: Arc<OnceCell<deltawire_types::Result<Arc<Contents>>>>,
    properties: Arc<PlanProperties>,
}

/// Whether `plan` reads held rows, and the user said how many partitions they are in.
pub(crate) fn holds_chosen_partitions(plan: &Arc<dyn ExecutionPlan>) -> bool {
    let scan = plan.downcast_ref::<HeldScan>();
    scan.is_some_and(|scan| scan.held.has_chosen_partitions.load(Ordering::Relaxed))
}

#[async_trait]
impl TableProvider for HeldTable {
    fn schema(&self) -> SchemaRef {
        self.0.arrow_schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn statistics(&self) -> Option<Statistics> {
        let rows = Precision::Inexact(self.0.current()?.rows());
        Some(Statistics::new_unknown(&self.schema()).with_num_rows(rows))
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.0.schema.len()).collect());
        let schema = Arc::new(self.schema().project(&columns)?);
        let partitions = Partitioning::UnknownPartitioning(self.0.partition_count().await?);
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            partitions,
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Ok(Arc::new(HeldScan {
            held: Arc::clone(&self.0),
            columns: columns.into(),
            contents: Arc::default(),
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
        }))
    }
}

impl ExecutionPlan for HeldScan {
    /// Spark's name, which programs look for in plans.
    fn name(&self) -> &str {
        "InMemoryTableScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    /// Estimates only, as evicted rows may come back otherwise.
    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let mut statistics = Statistics::new_unknown(&self.schema());
        if let (Some(contents), None) = (self.held.current(), args.partition()) {
            let bytes = contents.bytes() / self.held.schema.len().max(1) * self.columns.len();
            statistics.num_rows = Precision::Inexact(contents.rows());
            statistics.total_byte_size = Precision::Inexact(bytes);
        }
        Ok(Arc::new(statistics))
    }

    fn execute(&self, reader: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let readers = self.properties.partitioning.partition_count();
        let (held, columns) = (Arc::clone(&self.held), Arc::clone(&self.columns));
        let contents = Arc::clone(&self.contents);
        let batches = async move {
            let contents = contents.get_or_init(|| held.contents(task)).await.clone()?;
            let batches = contents.read(reader, readers);
            Ok::<_, DataFusionError>(batches.map(move |batch| Ok(batch?.project(&columns)?)))
        };
        let batches = batches.try_flatten_stream().boxed();
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(self.schema(), batches))))
    }
}

impl DisplayAs for HeldScan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

impl fmt::Debug for HeldScan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} columns={:?}, {:?}", self.name(), self.columns, self.held)
    }
}
