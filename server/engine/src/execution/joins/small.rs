//! Gives a join of a few local rows the order of its left side, or for a right join of its right.
//!
//! Spark streams one side past the other, and programs' tests count on the order that results.
//! DataFusion's depends on which side it builds, and has the rows without a match at the end.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result};
use datafusion::datasource::{MemTable, source_as_provider};
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, Projection, Sort, TableScan};

use crate::execution::{Action, Step};

/// The most rows that a join could have, for it to be sorted.
const MAX_ROWS: usize = 10_000;

pub(in crate::execution) fn keep_order(plan: LogicalPlan) -> Result<LogicalPlan> {
    order_joins(plan, &mut 0)
}

fn order_joins(plan: LogicalPlan, made: &mut usize) -> Result<LogicalPlan> {
    let ordered = plan.transform_down(|node| {
        Ok(match node {
            LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Limit(_) => {
                Transformed::no(node)
            }
            LogicalPlan::Join(ref join) if most_rows(&node).is_some() => {
                Transformed::new(in_order(join, made)?, true, TreeNodeRecursion::Stop)
            }
            _ => Transformed::new(node, false, TreeNodeRecursion::Stop),
        })
    });
    Ok(ordered?.data)
}

fn in_order(join: &Join, made: &mut usize) -> Result<LogicalPlan> {
    use JoinType::{Full, Inner, Left, LeftAnti, LeftMark, LeftSemi, Right};
    let mut keys = Vec::new();
    let mut numbered = |side: &Arc<LogicalPlan>| -> Result<Arc<LogicalPlan>> {
        let side = order_joins(side.as_ref().clone(), made)?;
        *made += 1;
        let name = format!("row#join{made}");
        keys.push(Expr::Column(Column::new_unqualified(&name)).sort(true, false));
        Step::plan(Action::Number(name), Vec::new(), side).map(Arc::new)
    };
    let (left, right) = match join.join_type {
        Inner | Left | Right | Full => (numbered(&join.left)?, numbered(&join.right)?),
        LeftSemi | LeftAnti | LeftMark => (numbered(&join.left)?, Arc::clone(&join.right)),
        _ => return Ok(LogicalPlan::Join(join.clone())),
    };
    if join.join_type == Right {
        keys.reverse();
    }
    let Join { on, filter, join_type, join_constraint, null_equality, null_aware, schema, .. } =
        join.clone();
    let joined = Join::try_new(
        left,
        right,
        on,
        filter,
        join_type,
        join_constraint,
        null_equality,
        null_aware,
    )?;
    let sort = Sort { expr: keys, input: Arc::new(LogicalPlan::Join(joined)), fetch: None };
    let fields = schema.columns().into_iter().map(Expr::Column).collect();
    Projection::try_new(fields, Arc::new(LogicalPlan::Sort(sort))).map(LogicalPlan::Projection)
}

/// `None` if it is unknown, or over the limit.
fn most_rows(plan: &LogicalPlan) -> Option<usize> {
    use LogicalPlan as Node;
    let rows = match plan {
        Node::TableScan(scan) => local_rows(scan)?,
        Node::EmptyRelation(_) => 1,
        Node::Join(join) => (most_rows(&join.left)? + 1) * (most_rows(&join.right)? + 1),
        Node::Aggregate(groups) => most_rows(&groups.input)?.max(1),
        Node::Projection(_)
        | Node::Filter(_)
        | Node::Limit(_)
        | Node::Sort(_)
        | Node::Window(_)
        | Node::Union(_) => plan.inputs().into_iter().map(most_rows).sum::<Option<usize>>()?,
        _ => return None,
    };
    Some(rows).filter(|rows| *rows <= MAX_ROWS)
}

pub(super) fn local_rows(scan: &TableScan) -> Option<usize> {
    let provider = source_as_provider(&scan.source).ok()?;
    let mut rows = 0;
    for partition in &provider.downcast_ref::<MemTable>()?.batches {
        rows += partition.try_read().ok()?.iter().map(|batch| batch.num_rows()).sum::<usize>();
    }
    Some(rows)
}
