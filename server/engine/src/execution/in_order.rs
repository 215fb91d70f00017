//! Reads partitions one after another, as Spark does, so that a result or a `LIMIT` with no sort
//! has the rows in the order in which they are stored. DataFusion would take them as they come.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::{RecordBatchReceiverStream, RecordBatchStreamAdapter};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use deltawire_types::Error;
use futures::{StreamExt, TryStreamExt, future, stream};

use super::partitions::StepExec;

/// How many batches a partition may run ahead while an earlier one is being read.
const READ_AHEAD: usize = 8;

#[derive(Debug)]
pub struct InOrderExec {
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

/// One partition with the rows of all. They come in order unless the partitions feed each other,
/// as then an unread one would pile up or stall the rest.
pub fn gather(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    if plan.output_partitioning().partition_count() == 1 {
        return Ok(plan);
    }
    let as_they_come = CoalescePartitionsExec::new(Arc::clone(&plan));
    Ok(if is_entangled(&plan) {
        Arc::new(as_they_come)
    } else {
        Arc::new(InOrderExec { input: plan, properties: Arc::clone(as_they_come.properties()) })
    })
}

/// Whether the partitions of `plan` feed each other.
pub(super) fn is_entangled(plan: &Arc<dyn ExecutionPlan>) -> bool {
    let walk = plan.apply(|node| {
        Ok(if node.is::<RepartitionExec>() || node.name().contains("Join") {
            TreeNodeRecursion::Stop
        } else if node.downcast_ref::<StepExec>().is_some_and(StepExec::frees_partitions) {
            TreeNodeRecursion::Jump
        } else {
            TreeNodeRecursion::Continue
        })
    });
    matches!(walk, Ok(TreeNodeRecursion::Stop) | Err(_))
}

/// Some partitions of `plan` as one, in order where [`gather`] would keep it.
pub(super) fn read(
    plan: &Arc<dyn ExecutionPlan>,
    partitions: Range<usize>,
    task: Arc<TaskContext>,
) -> Result<SendableRecordBatchStream> {
    if partitions.len() == 1 {
        return plan.execute(partitions.start, task);
    }
    let (input, at_once) = (Arc::clone(plan), task.session_config().target_partitions());
    let start = move |partition| input.execute(partition, Arc::clone(&task)).map(read_ahead);
    let batches = if is_entangled(plan) {
        stream::select_all(partitions.map(start).collect::<Result<Vec<_>>>()?).boxed()
    } else {
        let started = stream::iter(partitions).map(move |it| future::ready(start(it)));
        started.buffered(at_once).try_flatten().boxed()
    };
    Ok(Box::pin(RecordBatchStreamAdapter::new(plan.schema(), batches)))
}

/// Makes each `LIMIT` and `OFFSET` count from the first partition.
pub(super) fn limit_in_order(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let rewritten = plan.transform_up(|node| {
        let (skip, merge) = match node.downcast_ref::<GlobalLimitExec>() {
            Some(limit) => (limit.skip(), limit.input()),
            None if node.fetch().is_some() => (0, &node),
            None => return Ok(Transformed::no(node)),
        };
        Ok(match merge.downcast_ref::<CoalescePartitionsExec>() {
            Some(merge) => Transformed::yes(Arc::new(GlobalLimitExec::new(
                gather(Arc::clone(merge.input()))?,
                skip,
                node.fetch(),
            )) as _),
            None => Transformed::no(node),
        })
    });
    Ok(rewritten?.data)
}

impl DisplayAs for InOrderExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for InOrderExec {
    fn name(&self) -> &str {
        "InOrderExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        gather(children.pop().ok_or_else(|| Error::internal("InOrderExec has no input."))?)
    }

    fn execute(&self, _: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        read(&self.input, 0..self.input.output_partitioning().partition_count(), task)
    }
}

fn read_ahead(mut input: SendableRecordBatchStream) -> SendableRecordBatchStream {
    let mut builder = RecordBatchReceiverStream::builder(input.schema(), READ_AHEAD);
    let sender = builder.tx();
    builder.spawn(async move {
        while let Some(batch) = input.next().await {
            let failed = batch.is_err();
            if sender.send(batch).await.is_err() || failed {
                break;
            }
        }
        Ok(())
    });
    builder.build()
}
