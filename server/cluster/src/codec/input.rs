//! Rows that another stage has made, as a leaf of a fragment.

use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use arrow::array::RecordBatch;
use arrow::compute::SortOptions;
use ballista_core::error::BallistaError;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result as PlanResult};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{
    AcrossPartitions, ConstExpr, EquivalenceProperties, PhysicalExprRef, PhysicalSortExpr,
};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use deltawire_delta::scan::batch_of;
use deltawire_types::Result;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::Plan;
use super::functions::Functions;
use super::operator::{decode_schema, encode_schema};

/// What the planner knew of the rows. The nodes above may have been spared a sort for it.
#[derive(Serialize, Deserialize)]
pub(super) struct Facts {
    schema: ByteBuf,
    /// Keys, and whether each descends and has NULL first.
    orderings: Vec<Vec<(ByteBuf, bool, bool)>>,
    /// With whether the value is the same in all partitions.
    constants: Vec<(ByteBuf, bool)>,
    equal: Vec<Vec<ByteBuf>>,
}

/// What the inputs of a running fragment share.
#[derive(Clone)]
pub(super) struct Shuffles {
    /// Ballista's own, which says how to reach other workers.
    pub context: Arc<TaskContext>,
    /// Ballista must get this back as it is, to compute lost rows again.
    pub failure: Arc<OnceLock<Arc<DataFusionError>>>,
}

pub(super) struct InputExec {
    /// It may have further columns.
    source: Plan,
    shuffles: Shuffles,
    properties: Arc<PlanProperties>,
}

impl Facts {
    /// A fact about an expression that cannot be sent is left out.
    pub fn of(plan: &Plan) -> Result<Self> {
        let (known, functions) = (plan.equivalence_properties(), Functions::default());
        let encode = |expr: &PhysicalExprRef| functions.encode_expr(expr).ok();
        let key = |key: &PhysicalSortExpr| {
            Some((encode(&key.expr)?, key.options.descending, key.options.nulls_first))
        };
        let constant = |it: ConstExpr| {
            Some((encode(&it.expr)?, it.across_partitions != AcrossPartitions::Heterogeneous))
        };
        Ok(Self {
            schema: encode_schema(&plan.schema())?,
            orderings: known
                .oeq_class()
                .iter()
                .map(|it| it.iter().map_while(key).collect())
                .collect(),
            constants: known.constants().into_iter().filter_map(constant).collect(),
            equal: known
                .eq_group()
                .iter()
                .map(|it| it.iter().filter_map(encode).collect())
                .collect(),
        })
    }

    fn decode(self) -> Result<EquivalenceProperties> {
        let (schema, functions) = (decode_schema(&self.schema)?, Functions::default());
        let decode = |expr: &ByteBuf| functions.decode_expr(expr, &schema).ok();
        let mut known = EquivalenceProperties::new(Arc::clone(&schema));
        for class in &self.equal {
            for (left, right) in class.iter().filter_map(decode).tuple_windows() {
                known.add_equal_conditions(left, right)?;
            }
        }
        known.add_constants(self.constants.iter().filter_map(|(expr, is_uniform)| {
            let across = match is_uniform {
                true => AcrossPartitions::Uniform(None),
                false => AcrossPartitions::Heterogeneous,
            };
            Some(ConstExpr::new(decode(expr)?, across))
        }))?;
        let key = |(expr, descending, nulls_first): &(ByteBuf, bool, bool)| {
            Some(PhysicalSortExpr::new(decode(expr)?, SortOptions::new(*descending, *nulls_first)))
        };
        known.add_orderings(self.orderings.iter().map(|keys| keys.iter().map_while(key)));
        Ok(known)
    }
}

impl Shuffles {
    pub fn new(context: Arc<TaskContext>) -> Self {
        Self { context, failure: Arc::default() }
    }
}

impl InputExec {
    pub fn plan(facts: Facts, source: Plan, shuffles: Shuffles) -> Result<Plan> {
        let properties = Arc::new(PlanProperties::new(
            facts.decode()?,
            Partitioning::UnknownPartitioning(source.output_partitioning().partition_count()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        Ok(Arc::new(Self { source, shuffles, properties }))
    }
}

impl ExecutionPlan for InputExec {
    fn name(&self) -> &str {
        "InputExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> PlanResult<Plan> {
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        _: Arc<TaskContext>,
    ) -> PlanResult<SendableRecordBatchStream> {
        let (schema, source) = (self.schema(), Arc::clone(&self.source));
        let Shuffles { context, failure } = self.shuffles.clone();
        // Fetching begins with `execute`, so that waits until the rows are wanted.
        let batches = stream::once(async move { source.execute(partition, context) }).try_flatten();
        let restore = move |batch: PlanResult<RecordBatch>| match batch {
            Ok(batch) => {
                let (_, mut columns, rows) = batch.into_parts();
                columns.truncate(schema.fields().len());
                Ok(batch_of(&schema, columns, rows)?)
            }
            Err(error) => {
                let first = failure.get_or_init(|| retry_broken_transfer(error).into());
                Err(DataFusionError::Shared(Arc::clone(first)))
            }
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.map(restore))))
    }
}

/// Ballista takes a transfer that breaks before its schema for an Arrow error, which fails the job.
/// After an I/O error it runs the task again, and then finds out whether the files are lost.
fn retry_broken_transfer(error: DataFusionError) -> DataFusionError {
    match error.find_root() {
        DataFusionError::External(cause)
            if matches!(cause.downcast_ref(), Some(BallistaError::ArrowError(_))) =>
        {
            io::Error::other(cause.to_string()).into()
        }
        _ => error,
    }
}

impl DisplayAs for InputExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for InputExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use arrow::error::ArrowError;
    use ballista_core::client::BlockDataStream;
    use ballista_core::serde::protobuf::FailedTask;
    use ballista_core::serde::protobuf::failed_task::FailedReason;

    use super::*;

    fn as_reported(fetch: BallistaError) -> FailedTask {
        let error = retry_broken_transfer(fetch.into_datafusion());
        BallistaError::from(DataFusionError::Shared(error.into())).into()
    }

    #[tokio::test]
    async fn a_transfer_that_breaks_before_its_schema_is_tried_again() {
        let broken = || Err(ArrowError::IpcError("broken pipe".into()).into());
        for body in [vec![], vec![broken()]] {
            let error = BlockDataStream::try_new(stream::iter(body)).await.err().unwrap();
            let task = as_reported(error.into());
            assert!(task.retryable && task.count_to_failures, "{task:?}");
        }
    }

    #[test]
    fn lost_files_are_still_computed_again() {
        let task = as_reported(BallistaError::FetchFailed("worker".into(), 1, 0, "gone".into()));
        assert!(matches!(task.failed_reason, Some(FailedReason::FetchPartitionError(_))));
    }
}
