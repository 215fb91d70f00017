//! How joins run.
//!
//! After DataFusion's logical rules, [`arrange`] estimates the rows of each operator, gathers
//! neighbouring joins into a `graph`, finds their cheapest `order`, and marks the `side` of each
//! join that becomes a table. In the physical plan, `key_filters` hand that table's keys to scans.

mod estimate;
mod graph;
pub(super) mod key_filters;
mod key_source;
mod order;
mod selectivity;
pub(super) mod semi;
pub(super) mod side;
mod sizes;
pub(super) mod small;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Join, LogicalPlan};
use datafusion::optimizer::OptimizerConfig;
use deltawire_types::Error;
use estimate::Estimate;
use graph::Graph;

pub(super) fn arrange(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    let search = plan.apply_with_subqueries(|node| {
        let is_join = matches!(node, LogicalPlan::Join(_));
        Ok(if is_join { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    Ok(if search == TreeNodeRecursion::Stop { arranged(plan, config)?.0 } else { plan })
}

fn arranged(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<(LogicalPlan, Estimate)> {
    let mut estimate = Estimate::default();
    // DataFusion's walk is entered only as it grows the stack for a deep plan.
    let plan = plan.transform_down(|node| {
        let arranged;
        (arranged, estimate) = arranged_node(node, config)?;
        Ok(Transformed::new(arranged, true, TreeNodeRecursion::Stop))
    });
    Ok((plan?.data, estimate))
}

fn arranged_node(
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<(LogicalPlan, Estimate)> {
    if let Some(parts) = graph::Parts::of(&plan) {
        let graph = Graph::new(parts, |input| arranged(input, config))?;
        return graph.joined(plan.schema(), config);
    }
    let plan = plan.map_subqueries(|query| Ok(Transformed::yes(arranged(query, config)?.0)))?.data;
    let mut inputs = Vec::new();
    let plan = plan.map_children(|input| {
        let (input, estimate) = arranged(input, config)?;
        inputs.push(estimate);
        Ok(Transformed::yes(input))
    });
    match plan?.data {
        LogicalPlan::Join(join) => {
            let sides = inputs.try_into().map_err(|_| Error::internal("A join lacks a side."))?;
            in_place(join, sides, config)
        }
        plan => {
            let estimate = Estimate::of(&plan, inputs)?;
            Ok((plan, estimate))
        }
    }
}

/// A join that keeps its two sides.
fn in_place(
    join: Join,
    [left, right]: [Estimate; 2],
    config: &dyn OptimizerConfig,
) -> Result<(LogicalPlan, Estimate)> {
    let size = |plan: &Arc<LogicalPlan>, estimate: &Estimate| side::Size {
        rows: estimate.rows,
        width: plan.schema().fields().iter().map(|field| side::width(field)).sum(),
    };
    let sizes = [size(&join.left, &left), size(&join.right, &right)];
    let estimate = sizes::of_join(&join, left, right);
    Ok((side::mark(join, sizes, config), estimate))
}
