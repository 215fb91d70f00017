//! DataFusion's physical planner, taught about [`Step`], Python and the marks on joins.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::output_requirements::OutputRequirements;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};

use super::{Action, Step, StepExec};
use crate::execution::joins::side::plan_mark;
use crate::python::PythonNode;

#[derive(Debug)]
pub(in crate::execution) struct Planner;

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(Self)]);
        planner.create_physical_plan(plan, session).await
    }
}

#[async_trait]
impl ExtensionPlanner for Planner {
    async fn plan_extension(
        &self,
        planner: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        logical_inputs: &[&LogicalPlan],
        physical_inputs: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        context: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        if let Some(mark) = plan_mark(node, physical_inputs) {
            return Ok(Some(mark));
        }
        if let Some(python) = node.as_any().downcast_ref::<PythonNode>() {
            return Ok(Some(python.physical(physical_inputs)?));
        }
        let (Some(step), [logical], [input]) =
            (node.as_any().downcast_ref::<Step>(), logical_inputs, physical_inputs)
        else {
            return Ok(None);
        };
        if let Action::Tap(tap) = &step.action {
            tap.require_open()?;
        }
        let mut keys = Vec::new();
        for key in &step.keys {
            let expr =
                planner.create_physical_expr(&key.expr, logical.schema(), session, context)?;
            let options =
                arrow::compute::SortOptions { descending: !key.asc, nulls_first: key.nulls_first };
            keys.push(PhysicalSortExpr::new(expr, options));
        }
        // This marks the input's order as a requirement, as for the root of a query.
        let step_over = |action, keys, input| -> Result<Arc<dyn ExecutionPlan>> {
            let input =
                OutputRequirements::new_add_mode().optimize(input, session.config().options())?;
            Ok(Arc::new(StepExec::new(action, keys, input)))
        };
        if step.action != Action::Sort {
            return step_over(step.action.clone(), keys, Arc::clone(input)).map(Some);
        }
        let unsorted = step_over(Action::Pin, Vec::new(), Arc::clone(input))?;
        let Some(order) = LexOrdering::new(keys) else { return Ok(Some(unsorted)) };
        let sorted = Arc::new(SortExec::new(order, unsorted).with_preserve_partitioning(true));
        step_over(Action::Pin, Vec::new(), sorted).map(Some)
    }
}
