//! An input for one of DataFusion's operators that yields rows which we already have in hand.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result as PlanResult;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::{
    Boundedness, EmissionType, replace_children_if_necessary,
};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use deltawire_types::{Error, Result};
use futures::{StreamExt, stream};
use parking_lot::Mutex;

use super::{Plan, run, with_schema};
use crate::memory::Batches;

struct FedExec {
    properties: Arc<PlanProperties>,
    partitions: Mutex<HashMap<usize, Batches>>,
}

pub(super) fn stream_of(batches: Vec<RecordBatch>) -> Batches {
    stream::iter(batches).map(Ok).boxed()
}

/// One partition of rows in no order.
pub(super) fn plain(schema: SchemaRef, batches: Batches) -> Plan {
    let properties = Arc::new(PlanProperties::new(
        EquivalenceProperties::new(schema),
        Partitioning::UnknownPartitioning(1),
        EmissionType::Incremental,
        Boundedness::Bounded,
    ));
    let partitions = Mutex::new(HashMap::from([(0, batches)]));
    Arc::new(FedExec { properties, partitions })
}

/// Stands in for `origin`, whose `partitions` these are.
pub(super) fn like(origin: &Plan, partitions: impl IntoIterator<Item = (usize, Batches)>) -> Plan {
    Arc::new(FedExec {
        properties: Arc::clone(origin.properties()),
        partitions: Mutex::new(partitions.into_iter().collect()),
    })
}

/// Runs a node that has one input on `batches` in its place.
pub(super) fn run_on(
    node: &Plan,
    partition: usize,
    batches: Batches,
    task: Arc<TaskContext>,
) -> Result<Batches> {
    let input = node.children().pop().ok_or_else(|| Error::internal("A node has no input."))?;
    let input = like(input, [(partition, batches)]);
    run(&replace_children_if_necessary(Arc::clone(node), vec![input])?, partition, task)
}

impl ExecutionPlan for FedExec {
    fn name(&self) -> &str {
        "FedExec"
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
        let batches = self.partitions.lock().remove(&partition);
        let batches = batches.ok_or_else(|| Error::internal("An input was read twice."))?;
        Ok(with_schema(self.schema(), batches))
    }
}

impl DisplayAs for FedExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for FedExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
