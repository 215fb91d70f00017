//! What the optimizer may do with a Python function in an expression.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result as PlanResult};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::windows::{StandardWindowExpr, WindowAggExec, WindowUDFExpr};
use deltawire_functions::{can_fail, guard_filter};
use deltawire_syntax::plan::PythonShape;
use deltawire_types::Result;

use super::exec::PythonExec;
use super::node::{Layout, PythonNode};
use super::scalar::PythonCall;
use super::task::Task;
use super::window::PythonWindow;

/// Whether any part of `plan` needs a Python worker, which only this server has.
pub fn runs_python(plan: &Arc<dyn ExecutionPlan>) -> bool {
    let is_call = |expr: &PhysicalExprRef| {
        let call = expr.downcast_ref::<ScalarFunctionExpr>();
        Ok(call.is_some_and(|call| PythonCall::of(call.fun()).is_some()))
    };
    let found = plan.exists(|node| {
        let mut found =
            node.is::<PythonExec>() || node.downcast_ref().is_some_and(has_python_window);
        node.apply_expressions(&mut |expr| {
            found |= expr.exists(is_call)?;
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(found)
    });
    found.unwrap_or(true)
}

/// While `optimize` runs, each call claims to be volatile. It is then never computed during
/// planning, copied into a filter, or handed to a scan.
pub(crate) fn around_optimizer(
    plan: LogicalPlan,
    optimize: impl FnOnce(LogicalPlan) -> Result<LogicalPlan>,
) -> Result<LogicalPlan> {
    let mut has_calls = false;
    plan.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            has_calls |= has_call(expr);
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    if !has_calls {
        return optimize(plan);
    }
    let plan = plan.transform_up_with_subqueries(|node| {
        node.map_expressions(|expr| expr.transform_up(|part| Ok(as_volatile(part))))
    })?;
    let mut columns_made = 0;
    let plan = optimize(plan.data)?.transform_up_with_subqueries(|node| {
        Ok(match node {
            LogicalPlan::Projection(projection) => {
                Transformed::yes(stream_iterators(projection, &mut columns_made)?)
            }
            // As on Spark, it sees only the rows that the other conditions keep. A condition that
            // can fail is guarded later.
            LogicalPlan::Filter(mut filter)
                if has_call(&filter.predicate) && !can_fail(&filter.predicate) =>
            {
                filter.predicate = guard_filter(filter.predicate)?;
                Transformed::yes(LogicalPlan::Filter(filter))
            }
            other => Transformed::no(other),
        })
    });
    Ok(plan?.data)
}

fn has_python_window(node: &WindowAggExec) -> bool {
    node.window_expr().iter().any(|window| {
        let standard = window.as_any().downcast_ref::<StandardWindowExpr>();
        let function = standard
            .and_then(|it| it.get_standard_func_expr().as_any().downcast_ref::<WindowUDFExpr>());
        function.is_some_and(|it| it.fun().inner().is::<PythonWindow>())
    })
}

fn call_of(expr: &Expr) -> Option<&PythonCall> {
    if let Expr::ScalarFunction(call) = expr { PythonCall::of(&call.func) } else { None }
}

fn has_call(expr: &Expr) -> bool {
    expr.exists(|part| Ok(call_of(part).is_some())).unwrap_or(false)
}

fn as_volatile(mut expr: Expr) -> Transformed<Expr> {
    let Some(volatile) = call_of(&expr).map(PythonCall::as_volatile) else {
        return Transformed::no(expr);
    };
    if let Expr::ScalarFunction(call) = &mut expr {
        call.func = Arc::new(volatile);
    }
    Transformed::yes(expr)
}

/// An iterator function prepares itself once for all its batches, so in a select list it gets a
/// node that gives it a whole partition. Elsewhere each iterator holds one batch.
fn stream_iterators(projection: Projection, columns_made: &mut usize) -> PlanResult<LogicalPlan> {
    let is_iterator = |call: &&PythonCall| call.task.is(PythonShape::ScalarIterator);
    let has_iterator =
        |expr: &Expr| expr.exists(|part| Ok(call_of(part).filter(is_iterator).is_some()));
    if !projection.expr.iter().any(|expr| has_iterator(expr).unwrap_or(false)) {
        return Ok(LogicalPlan::Projection(projection));
    }
    let mut fresh = || {
        *columns_made += 1;
        Column::new_unqualified(format!("python#stream{columns_made}"))
    };
    let (mut input, mut fields) = (Arc::unwrap_or_clone(projection.input), Vec::new());
    for field in projection.expr {
        let name = NamePreserver::new_for_projection().save(&field);
        let field = field.transform_up(|part| {
            let task = call_of(&part).filter(is_iterator).map(|call| Arc::clone(&call.task));
            let (Some(task), Expr::ScalarFunction(call)) = (task, &part) else {
                return Ok(Transformed::no(part));
            };
            let result = fresh();
            input = beside(std::mem::take(&mut input), task, &call.args, &result, &mut fresh)?;
            Ok(Transformed::yes(Expr::Column(result)))
        });
        fields.push(name.restore(field?.data));
    }
    Projection::try_new(fields, Arc::new(input)).map(LogicalPlan::Projection)
}

fn beside(
    input: LogicalPlan,
    task: Arc<Task>,
    args: &[Expr],
    result: &Column,
    fresh: &mut impl FnMut() -> Column,
) -> PlanResult<LogicalPlan> {
    let names: Vec<_> = args.iter().map(|_| fresh()).collect();
    let computed = args.iter().zip(&names).map(|(arg, name)| arg.clone().alias(&name.name));
    let fields = input.schema().columns().into_iter().map(Expr::Column).chain(computed);
    let input = LogicalPlan::Projection(Projection::try_new(fields.collect(), Arc::new(input))?);
    PythonNode::plan(task, Layout::RowByRow, names, Vec::new(), vec![result.clone()], input)
}
