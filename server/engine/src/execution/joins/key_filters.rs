//! Hands the keys of a join's table to the scans that feed its other side, so that they skip the
//! files, pages and rows which could find no match.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::execution_plan::{ChildrenPropertiesMode, ReplaceChildrenOptions};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};
use deltawire_delta::scan::{KeyFilter, with_key_filter};

use super::key_source::KeySourceExec;

type Plan = Arc<dyn ExecutionPlan>;

/// How many operators a filter passes, so that planning a long chain of joins stays linear.
const MAX_DEPTH: usize = 48;

/// A filter on its way down.
#[derive(Clone, Copy)]
struct Descent<'a> {
    filter: &'a Arc<KeyFilter>,
    /// Below an aggregate, a key loses all of its rows or none. Half a group could have a result,
    /// such as a sum of zero, on which an expression above fails.
    is_steady: bool,
    depth: usize,
}

pub(in crate::execution) fn attach(plan: Plan) -> Result<Plan> {
    let attached = plan.transform_up(|node| {
        let Some(join) = node.downcast_ref::<HashJoinExec>().filter(|join| drops_unmatched(join))
        else {
            return Ok(Transformed::no(node));
        };
        let (mut source, mut probed) = (KeySourceExec::over(join.left()), Arc::clone(join.right()));
        for (own, other) in column_keys(join) {
            let filter = Arc::default();
            let descent = Descent { filter: &filter, is_steady: false, depth: MAX_DEPTH };
            if KeyFilter::supports(join.left().schema().field(own).data_type())
                && let Some(filtered) = descent.onto(&probed, other)?
            {
                probed = filtered;
                source.keys.push((own, filter));
            }
        }
        if source.keys.is_empty() {
            return Ok(Transformed::no(node));
        }
        with_children(&node, vec![Arc::new(source), probed]).map(Transformed::yes)
    });
    Ok(attached?.data)
}

/// Whether the join has one table, and no use for a row that is not in it.
fn drops_unmatched(join: &HashJoinExec) -> bool {
    *join.partition_mode() == PartitionMode::CollectLeft
        && join.join_type().on_lr_is_preserved().1
        && !join.null_aware
}

/// The keys that are columns of one type and never match NULL, by their positions in the two sides.
fn column_keys(join: &HashJoinExec) -> Vec<(usize, usize)> {
    let (left, right) = (join.left().schema(), join.right().schema());
    let keys = join.on().iter().filter(|_| join.null_equality() == NullEquality::NullEqualsNothing);
    keys.filter_map(|(own, other)| position(own).zip(position(other)))
        .filter(|(own, other)| left.field(*own).data_type() == right.field(*other).data_type())
        .collect()
}

fn position(expr: &PhysicalExprRef) -> Option<usize> {
    expr.downcast_ref::<Column>().map(Column::index)
}

fn with_children(plan: &Plan, children: Vec<Plan>) -> Result<Plan> {
    let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Keep);
    Arc::clone(plan).replace_children(children, options)
}

impl Descent<'_> {
    /// `plan` with the filter on its `column`, if that reaches a scan.
    fn onto(mut self, plan: &Plan, column: usize) -> Result<Option<Plan>> {
        let Some(depth) = self.depth.checked_sub(1) else { return Ok(None) };
        self.depth = depth;
        if plan.children().is_empty() {
            return Ok(with_key_filter(plan, column, self.filter, self.is_steady));
        }
        // What a limit keeps, or `rand` draws, depends on the rows before.
        let mut depends_on_others = plan.fetch().is_some();
        plan.apply_expressions(&mut |expr| {
            depends_on_others |= is_volatile(expr);
            Ok(TreeNodeRecursion::Continue)
        })?;
        if depends_on_others {
            return Ok(None);
        }
        if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
            let sides = self.onto_join(join, column)?;
            return sides.map(|sides| with_children(plan, sides)).transpose();
        }
        let Some(column) = self.column_below(plan, column) else { return Ok(None) };
        let (mut children, mut has_landed) = (Vec::new(), false);
        for child in plan.children() {
            let filtered = self.onto(child, column)?;
            has_landed |= filtered.is_some();
            children.push(filtered.unwrap_or_else(|| Arc::clone(child)));
        }
        has_landed.then(|| with_children(plan, children)).transpose()
    }

    /// The column of the inputs that `column` is a copy of, if their rows may be dropped by it.
    fn column_below(&mut self, plan: &Plan, column: usize) -> Option<usize> {
        if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
            position(&projection.expr().get(column)?.expr)
        } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
            filter.projection().as_ref().map_or(Some(column), |kept| kept.get(column).copied())
        } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
            self.is_steady |= !aggregate.aggr_expr().is_empty();
            let keys = aggregate.group_expr();
            let is_plain = !keys.has_grouping_set() && aggregate.limit_options().is_none();
            position(&keys.expr().get(column)?.0).filter(|_| is_plain)
        } else if plan.is::<UnionExec>() || plan.is::<InterleaveExec>() {
            Some(column).filter(|_| !self.is_steady)
        } else {
            let passes_rows = plan.is::<CoalescePartitionsExec>()
                || plan.is::<RepartitionExec>()
                || plan.is::<CooperativeExec>()
                || plan.is::<KeySourceExec>();
            passes_rows.then_some(column)
        }
    }

    /// The built side is tried first, as its keys then filter the other.
    fn onto_join(self, join: &HashJoinExec, column: usize) -> Result<Option<Vec<Plan>>> {
        use JoinType as Kind;
        let column = join.projection.as_ref().map_or(Some(column), |it| it.get(column).copied());
        let Some(column) = column else { return Ok(None) };
        let (left, right, kind) = (join.left(), join.right(), *join.join_type());
        let own = Some(column).filter(|at| *at < left.schema().fields().len());
        let after_own = column.checked_sub(left.schema().fields().len());
        let (mut own, mut other) = match kind {
            Kind::Inner => (own, after_own),
            Kind::Left | Kind::LeftSemi | Kind::LeftAnti | Kind::LeftMark => (own, None),
            Kind::Right => (None, after_own),
            Kind::RightSemi | Kind::RightAnti | Kind::RightMark => {
                (None, Some(column).filter(|at| *at < right.schema().fields().len()))
            }
            Kind::Full => (None, None),
        };
        if matches!(kind, Kind::Inner | Kind::LeftSemi | Kind::RightSemi)
            && let Some(key) =
                column_keys(join).into_iter().find(|key| own == Some(key.0) || other == Some(key.1))
        {
            (own, other) = (Some(key.0), Some(key.1));
        }
        if let Some(built) = own.map(|at| self.onto(left, at)).transpose()?.flatten() {
            return Ok(Some(vec![built, Arc::clone(right)]));
        }
        let probed = other.map(|at| self.onto(right, at)).transpose()?.flatten();
        Ok(probed.map(|probed| vec![Arc::clone(left), probed]))
    }
}
