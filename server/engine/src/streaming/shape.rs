//! Decides whether a plan gives the right answer batch by batch, and finds its taps.
//!
//! It names what may stand above a stream. Any other node is refused, whatever made it.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan};
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::{Optimizer, OptimizerContext};
use deltawire_functions::{Binding, INCREASING_ID, ROW_NUMBER};
use deltawire_syntax::plan::OutputMode;
use deltawire_types::{Error, Result};

use super::{Operator, Role, Tap};
use crate::execution::{Action, Step};
use crate::python::PythonNode;
use crate::resolve::Relation;

#[derive(Default)]
pub(super) struct Shape {
    pub sources: Vec<(usize, Tap)>,
    /// Each with its delay in milliseconds.
    pub watermarks: Vec<(Tap, i64)>,
    /// Each comes after those that feed it.
    pub operators: Vec<Operator>,
    pub output: Option<Tap>,
}

/// What lies under a node that reads a stream.
#[derive(Clone, Copy, Default)]
struct Below {
    watermark: bool,
    aggregate: bool,
}

struct Walk {
    mode: OutputMode,
    shape: Shape,
    /// A common table expression puts the same tap in several places.
    visited: Vec<(Tap, Below)>,
}

impl Shape {
    /// Opens the taps that it finds.
    pub fn of(plan: &LogicalPlan, mode: OutputMode, sources: usize) -> Result<Self> {
        let mut walk = Walk { mode, shape: Self::default(), visited: Vec::new() };
        let below = walk.node(plan)?;
        if walk.shape.sources.iter().map(|(number, _)| number).collect::<HashSet<_>>().len()
            < sources
        {
            return Err(refused("a subquery or an operator that needs all of a stream's rows"));
        }
        if mode == OutputMode::Complete && !below.is_some_and(|it| it.aggregate) {
            return Err(wrong_mode("complete", "no streaming aggregations"));
        }
        Ok(walk.shape)
    }

    /// As in Spark, `dropDuplicates` on other columns drops late rows only if their time is read later.
    pub fn drop_unread_times(&self, rows: &Relation) -> Result<()> {
        if !self.operators.iter().any(|it| it.optional_time().is_some()) {
            return Ok(());
        }
        let pruning = Optimizer::with_rules(vec![Arc::new(OptimizeProjections::new())]);
        let inputs = self.operators.iter().map(|it| it.input().clone());
        let mut read = Vec::new();
        for plan in inputs.chain([rows.clone().into_plan()?]) {
            pruning.optimize(plan, &OptimizerContext::new(), |_, _| {})?.apply(|node| {
                if let Some(Role::Operator(operator)) = Tap::of(node).map(Tap::role)
                    && operator.optional_time().is_some_and(|time| scans(node, time))
                {
                    read.push(operator.clone());
                }
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        let unread = self.operators.iter().filter(|it| !read.iter().any(|other| it.is(other)));
        unread.for_each(Operator::drop_optional_time);
        Ok(())
    }

    pub fn evicts(&self, mode: OutputMode) -> bool {
        self.operators.iter().any(|it| !it.is_aggregate() || mode != OutputMode::Complete)
    }
}

impl Walk {
    /// `None` if the node reads no stream.
    fn node(&mut self, plan: &LogicalPlan) -> Result<Option<Below>> {
        if let Some(tap) = Tap::of(plan) {
            if let Some((_, below)) = self.visited.iter().find(|(known, _)| known == tap) {
                return Ok(Some(*below));
            }
            let below = self.tap(tap, plan)?;
            tap.open();
            self.visited.push((tap.clone(), below));
            return Ok(Some(below));
        }
        // As in Spark, `applyInPandas` gets the groups of each batch on their own.
        if let Some(rows) = PythonNode::of(plan).and_then(PythonNode::ungrouped_input) {
            return self.node(rows);
        }
        let inputs: Vec<_> =
            plan.inputs().into_iter().map(|it| self.node(it)).collect::<Result<_>>()?;
        let Some(below) = inputs.iter().flatten().copied().reduce(Below::and) else {
            return Ok(None);
        };
        // In complete mode, each batch has all rows of an aggregate.
        let is_whole = self.mode == OutputMode::Complete && below.aggregate;
        let fault = match (plan, Step::of(plan).map(|step| &step.action)) {
            _ if numbers_rows(plan) => Some("monotonically_increasing_id on a stream"),
            (LogicalPlan::Projection(_) | LogicalPlan::Filter(_), _) => None,
            (LogicalPlan::SubqueryAlias(_) | LogicalPlan::Unnest(_), _) => None,
            (LogicalPlan::Union(_), _) if inputs.iter().all(Option::is_some) => None,
            (LogicalPlan::Union(_), _) => Some("a union of a stream and a table"),
            (LogicalPlan::Join(join), _) => join_fault(join.join_type, &inputs),
            (LogicalPlan::Sort(_), _) | (_, Some(Action::Sort)) => {
                (!is_whole).then_some("sorting a stream, but for an aggregate in complete mode")
            }
            (LogicalPlan::Limit(_), _) => (!is_whole)
                .then_some("a limit or offset on a stream, but for an aggregate in complete mode"),
            (LogicalPlan::Window(_), _) => {
                let message = "A stream has no window functions. Group it by `window` instead.";
                let condition = "NON_TIME_WINDOW_NOT_SUPPORTED_IN_STREAMING";
                return Err(Error::analysis(condition, "42KDE", message));
            }
            (_, Some(Action::Number(_))) => Some("numbering the rows of a stream"),
            (LogicalPlan::Extension(_), _) => None,
            _ => Some("INTERSECT, EXCEPT, recursion or a subquery that groups, on a stream"),
        };
        fault.map_or(Ok(Some(below)), |what| Err(refused(what)))
    }

    fn tap(&mut self, tap: &Tap, plan: &LogicalPlan) -> Result<Below> {
        let input = match tap.role() {
            Role::Operator(operator) => Some(operator.input()),
            _ => plan.inputs().pop(),
        };
        let mut below = input.map_or(Ok(None), |it| self.node(it))?.unwrap_or_default();
        match tap.role() {
            Role::Source(number) => self.shape.sources.push((*number, tap.clone())),
            Role::Output => self.shape.output = Some(tap.clone()),
            Role::Watermark { .. } if below.watermark => {
                return Err(refused("a second watermark on one stream"));
            }
            Role::Watermark { delay_millis } => {
                self.shape.watermarks.push((tap.clone(), *delay_millis));
                below.watermark = true;
            }
            Role::Operator(operator) => {
                self.check(operator, below)?;
                self.shape.operators.push(operator.clone());
                below.aggregate |= operator.is_aggregate();
            }
        }
        Ok(below)
    }

    fn check(&self, operator: &Operator, below: Below) -> Result<()> {
        let is_append = self.mode == OutputMode::Append;
        let takes_updates = self.mode == OutputMode::Update && !operator.is_aggregate();
        if below.aggregate && !is_append && !takes_updates {
            return Err(refused("a stateful operator over an aggregate, but in append mode"));
        }
        if operator.is_aggregate() && is_append && !(operator.has_event_time() && below.watermark) {
            return Err(wrong_mode("append", "streaming aggregations without watermark"));
        }
        Ok(())
    }
}

impl Below {
    fn and(self, other: Self) -> Self {
        Self {
            watermark: self.watermark || other.watermark,
            aggregate: self.aggregate || other.aggregate,
        }
    }
}

fn scans(plan: &LogicalPlan, field: usize) -> bool {
    match plan {
        LogicalPlan::TableScan(scan) => {
            scan.projection.as_ref().is_none_or(|it| it.contains(&field))
        }
        _ => plan.inputs().iter().any(|input| scans(input, field)),
    }
}

/// The numbers would start again with each batch.
fn numbers_rows(plan: &LogicalPlan) -> bool {
    let is_number = |part: &Expr| match part {
        Expr::ScalarFunction(call) => Ok(Binding::of(&call.func)
            .is_some_and(|it| [INCREASING_ID, ROW_NUMBER].contains(&it.name))),
        _ => Ok(false),
    };
    plan.expressions().iter().any(|expr| expr.exists(is_number).unwrap_or(true))
}

/// No row of the table may come out for the lack of a partner, as one may yet arrive.
fn join_fault(kind: JoinType, inputs: &[Option<Below>]) -> Option<&'static str> {
    use JoinType::{Inner, Left, LeftAnti, LeftMark, LeftSemi, Right};
    match (inputs, kind) {
        ([Some(_), Some(_)], _) => Some("a join of two streams"),
        ([Some(_), None], Inner | Left | LeftSemi | LeftAnti | LeftMark) => None,
        ([None, Some(_)], Inner | Right) => None,
        _ => Some("an outer, semi or anti join that keeps the rows of a table beside a stream"),
    }
}

fn refused(what: &str) -> Error {
    Error::unsupported(what).of_kind(deltawire_types::ErrorKind::Analysis)
}

fn wrong_mode(mode: &str, query: &str) -> Error {
    let message = format!("The output mode {mode} does not fit a query with {query}.");
    Error::analysis("STREAMING_OUTPUT_MODE.UNSUPPORTED_OPERATION", "42KDE", message)
        .with("outputMode", mode)
        .with("operation", query)
}
