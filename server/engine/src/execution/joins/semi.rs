//! Keeps `IN`, `EXISTS`, `INTERSECT` and `EXCEPT` linear. DataFusion's join visits every pair of
//! equal keys, although one match decides, so the side that is only looked in loses its repeats.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, Result};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::HashJoinExec;

pub(in crate::execution) fn drop_repeated_keys(
    plan: Arc<dyn ExecutionPlan>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let rewritten = plan.transform_up(|node| {
        let Some(join) = node.downcast_ref::<HashJoinExec>() else {
            return Ok(Transformed::no(node));
        };
        let (left, right) = (Arc::clone(join.left()), Arc::clone(join.right()));
        let sides = match join.join_type() {
            // With a filter, the side has more columns than keys, and so few repeats.
            _ if join.filter().is_some() => return Ok(Transformed::no(node)),
            JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => {
                vec![left, without_repeats(right)?]
            }
            JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => {
                vec![without_repeats(left)?, right]
            }
            _ => return Ok(Transformed::no(node)),
        };
        replace_children_if_necessary(node, sides).map(Transformed::yes)
    });
    Ok(rewritten?.data)
}

/// A partial grouping leaves each row in its partition, and gives up where it finds few repeats.
fn without_repeats(side: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let schema = side.schema();
    // A key may be computed from these, and tell apart values that group as one.
    let groups_loosely =
        schema.fields().iter().any(|it| it.data_type().is_nested() || it.data_type().is_floating());
    if groups_loosely || schema.fields().is_empty() {
        return Ok(side);
    }
    let keys = schema.fields().iter().enumerate().map(|(position, field)| {
        (Arc::new(Column::new(field.name(), position)) as PhysicalExprRef, field.name().clone())
    });
    let keys = PhysicalGroupBy::new_single(keys.collect());
    let grouped =
        AggregateExec::try_new(AggregateMode::Partial, keys, Vec::new(), Vec::new(), side, schema)?;
    Ok(Arc::new(grouped))
}
