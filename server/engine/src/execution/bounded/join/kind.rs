//! What DataFusion's three joins have in common.

use std::sync::Arc;

use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, NestedLoopJoinExecBuilder, PartitionMode,
};
use deltawire_types::Result;
use futures::StreamExt;

use super::Size;
use super::asking::asking;
use crate::execution::bounded::constants::in_slices;
use crate::execution::bounded::{Plan, fed};
use crate::memory::Batches;

/// A smaller table is built too quickly for an interrupt to wait on it.
const SLOW_TABLE_ROWS: usize = 4_000_000;
/// A nested loop compares about this many pairs of rows before others get its thread.
const PAIRS_PER_TURN: usize = 1 << 24;

#[derive(Clone)]
pub(in crate::execution::bounded) struct Join {
    pub(super) node: Plan,
    pub(super) build: Plan,
    pub(super) probe: Plan,
    pub(super) kind: JoinType,
}

impl Join {
    pub fn of(node: &Plan) -> Option<Self> {
        let kind = match (node.downcast_ref::<HashJoinExec>(), node.downcast_ref()) {
            (Some(hashed), _) => *hashed.join_type(),
            (_, Some(nested)) => *NestedLoopJoinExec::join_type(nested),
            _ => node.is::<CrossJoinExec>().then_some(JoinType::Inner)?,
        };
        let [build, probe] =
            node.children().try_into().ok().map(|it: [_; 2]| it.map(Arc::clone))?;
        Some(Self { node: Arc::clone(node), build, probe, kind })
    }

    fn hashed(&self) -> Option<&HashJoinExec> {
        self.node.downcast_ref()
    }

    /// Rows can match only if these are equal. A join that is aware of NULLs needs them all.
    pub(super) fn keys(&self, side: JoinSide) -> Vec<PhysicalExprRef> {
        let pairs =
            self.hashed().filter(|join| !join.null_aware).into_iter().flat_map(|it| it.on());
        pairs
            .map(|(left, right)| if side == JoinSide::Left { left } else { right })
            .cloned()
            .collect()
    }

    pub(super) fn matches_nulls(&self) -> bool {
        self.hashed().is_some_and(|join| join.null_equality() == NullEquality::NullEqualsNull)
    }

    pub(super) fn can_swap(&self) -> bool {
        self.hashed().is_none_or(|join| !join.null_aware)
    }

    /// Whether each partition has a build side of its own.
    pub(super) fn is_partitioned(&self) -> bool {
        self.hashed().is_some_and(|join| *join.partition_mode() == PartitionMode::Partitioned)
    }

    /// A join without keys takes on a whole batch of its probe side for each row of its table.
    pub(super) fn paced(&self, probe: Batches, table: Size) -> Batches {
        if self.hashed().is_some() {
            return probe;
        }
        if self.node.is::<CrossJoinExec>() {
            return in_slices(probe, table.batch_rows());
        }
        let pause = |slice| async {
            tokio::task::yield_now().await;
            slice
        };
        let rows = table.batch_rows().min(PAIRS_PER_TURN / table.rows.max(1));
        in_slices(probe, rows).then(pause).boxed()
    }

    /// This join over stand-ins for its inputs.
    pub(super) fn as_planned(&self, build: Plan, probe: Plan, build_rows: usize) -> Result<Plan> {
        let sides = vec![build, probe];
        if let Some(join) = self.hashed() {
            let mut planned = join.builder().with_filter(join.filter().map(asking_filter));
            if build_rows >= SLOW_TABLE_ROWS {
                let keys = join.on().iter().map(|(left, right)| (asking(left), Arc::clone(right)));
                planned = planned.with_on(keys.collect());
            }
            return Ok(planned.with_new_children(sides)?.build_exec()?);
        }
        let node = match self.node.downcast_ref::<NestedLoopJoinExec>() {
            Some(join) => {
                let filter = join.filter().map(asking_filter);
                Arc::new(NestedLoopJoinExecBuilder::from(join).with_filter(filter).build()?)
            }
            None => Arc::clone(&self.node),
        };
        Ok(replace_children_if_necessary(node, sides)?)
    }

    /// A new join of this kind over two single partitions, which builds its table from `side`.
    pub(super) fn of_parts(&self, left: Batches, right: Batches, side: JoinSide) -> Result<Plan> {
        let left = fed::plain(self.build.schema(), left);
        let right = fed::plain(self.probe.schema(), right);
        let swaps = side == JoinSide::Right;
        if let Some(join) = self.hashed() {
            let mode = PartitionMode::CollectLeft;
            let join = (join.builder().reset_state().with_partition_mode(mode))
                .with_filter(join.filter().map(asking_filter))
                .with_new_children(vec![left, right])?
                .build()?;
            return Ok(if swaps { join.swap_inputs(mode)? } else { Arc::new(join) });
        }
        if let Some(join) = self.node.downcast_ref::<NestedLoopJoinExec>() {
            let join = NestedLoopJoinExecBuilder::new(left, right, self.kind)
                .with_filter(join.filter().map(asking_filter))
                .with_projection_ref(join.projection().clone())
                .build()?;
            return Ok(if swaps { join.swap_inputs()? } else { Arc::new(join) });
        }
        let join = CrossJoinExec::new(left, right);
        Ok(if swaps { join.swap_inputs()? } else { Arc::new(join) })
    }
}

/// A join can test pairs of rows for hours without yielding any.
fn asking_filter(filter: &JoinFilter) -> JoinFilter {
    let (columns, schema) = (filter.column_indices().to_vec(), Arc::clone(filter.schema()));
    JoinFilter::new(asking(filter.expression()), columns, schema)
}
