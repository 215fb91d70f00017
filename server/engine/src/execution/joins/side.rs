//! Which side of a join becomes its table, and whether all partitions share that.
//!
//! The choice is made on the logical plan, which has the estimates. A node over the chosen side
//! carries it to the physical plan, where it takes the place of DataFusion's own.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, Result};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{
    Expr, Extension, Join, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore,
};
use datafusion::optimizer::OptimizerConfig;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use deltawire_types::Error;

use crate::cluster::tracks_matches;

/// One core builds a table of this many rows sooner than all could shuffle both sides.
const ALWAYS_SHARED_ROWS: f64 = 2e6;
const GUESSED_VARIABLE_BYTES: usize = 24;

#[derive(Clone, Copy, Debug)]
pub(super) struct Size {
    pub rows: f64,
    /// In bytes.
    pub width: f64,
}

/// Work is counted in lookups of one key.
impl Size {
    pub fn work_to_copy(self) -> f64 {
        self.rows * (1. + self.width / 32.)
    }

    /// With this side as the table.
    pub fn work_to_join(self, other: Self) -> f64 {
        self.rows * (3. + self.width / 32.) + other.rows / 2.
    }
}

pub(super) fn width(field: &Field) -> f64 {
    field.data_type().primitive_width().unwrap_or(GUESSED_VARIABLE_BYTES) as f64
}

pub(super) fn mark(
    mut join: Join,
    [left, right]: [Size; 2],
    config: &dyn OptimizerConfig,
) -> LogicalPlan {
    let (side, built, probed) =
        match right.work_to_join(left) < left.work_to_join(right) && !join.null_aware {
            true => (&mut join.right, right.rows, left.rows),
            false => (&mut join.left, left.rows, right.rows),
        };
    let idle_cores = config.options().execution.target_partitions.saturating_sub(1);
    let is_shared =
        built <= ALWAYS_SHARED_ROWS || built * idle_cores as f64 <= probed / 2. || join.null_aware;
    let node = Arc::new(Built { rows: built as u64, is_shared, input: Arc::clone(side) });
    *side = Arc::new(LogicalPlan::Extension(Extension { node }));
    LogicalPlan::Join(join)
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
struct Built {
    rows: u64,
    is_shared: bool,
    input: Arc<LogicalPlan>,
}

impl UserDefinedLogicalNodeCore for Built {
    fn name(&self) -> &str {
        "BuildSide"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "BuildSide: about {} rows", self.rows)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let input = inputs.pop().ok_or_else(|| Error::internal("A join's side has no input."))?;
        Ok(Self { input: Arc::new(input), ..*self })
    }
}

#[derive(Debug)]
struct BuiltExec {
    is_shared: bool,
    input: Arc<dyn ExecutionPlan>,
}

/// The physical form of `node`, if it is a mark.
pub(in crate::execution) fn plan_mark(
    node: &dyn UserDefinedLogicalNode,
    inputs: &[Arc<dyn ExecutionPlan>],
) -> Option<Arc<dyn ExecutionPlan>> {
    let is_shared = node.as_any().downcast_ref::<Built>()?.is_shared;
    Some(Arc::new(BuiltExec { is_shared, input: Arc::clone(inputs.first()?) }))
}

/// Puts each marked side on the left, which is the one that DataFusion builds, and drops the marks.
#[derive(Debug)]
pub(in crate::execution) struct BuildMarkedSides {
    /// Whether partitions can tell each other which rows of a shared table they have matched.
    pub shares_memory: bool,
}

impl BuildMarkedSides {
    pub const NAME: &str = "build_marked_sides";
}

impl PhysicalOptimizerRule for BuildMarkedSides {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let turned = plan.transform_up(|node| {
            let (swaps, is_shared) = match node.children().as_slice() {
                [left, right] => match (mark_of(left), mark_of(right)) {
                    (_, Some(right)) => (true, right.is_shared),
                    (left, None) => (false, left.is_none_or(|left| left.is_shared)),
                },
                _ => return Ok(Transformed::no(node)),
            };
            Ok(Transformed::yes(if let Some(join) = node.downcast_ref::<HashJoinExec>() {
                let kind = if swaps { join.join_type().swap() } else { *join.join_type() };
                let may_share = self.shares_memory || join.null_aware || !tracks_matches(kind);
                let mode = match is_shared && may_share {
                    true => PartitionMode::CollectLeft,
                    false => PartitionMode::Partitioned,
                };
                match swaps {
                    true => join.swap_inputs(mode)?,
                    false => join.builder().with_partition_mode(mode).build_exec()?,
                }
            } else if swaps && let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
                join.swap_inputs()?
            } else if swaps && let Some(join) = node.downcast_ref::<CrossJoinExec>() {
                join.swap_inputs()?
            } else {
                return Ok(Transformed::no(node));
            }))
        })?;
        let unmarked = turned.data.transform_up(|node| {
            Ok(match node.downcast_ref::<BuiltExec>() {
                Some(mark) => Transformed::yes(Arc::clone(&mark.input)),
                None => Transformed::no(node),
            })
        })?;
        Ok(unmarked.data)
    }

    fn name(&self) -> &str {
        Self::NAME
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// DataFusion computes a join's keys in a projection, over the mark.
fn mark_of(side: &Arc<dyn ExecutionPlan>) -> Option<&BuiltExec> {
    side.downcast_ref::<ProjectionExec>().map_or(side, ProjectionExec::input).downcast_ref()
}

impl DisplayAs for BuiltExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for BuiltExec {
    fn name(&self) -> &str {
        "BuildSideExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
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
        let input = children.pop().ok_or_else(|| Error::internal("A join's side has no input."))?;
        Ok(Arc::new(Self { input, ..*self }))
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, task)
    }
}
