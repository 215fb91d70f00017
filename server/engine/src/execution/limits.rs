//! Keeps sorts above a `LIMIT` or an `OFFSET`. DataFusion would move them below, where they change
//! which rows are kept.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::expressions::{Literal, lit};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::GlobalLimitExec;

use super::PhysicalRule;

/// Runs the rule that places sorts with a filter of `true` over each limit, as no sort passes a filter.
#[derive(Debug)]
pub(super) struct AboveLimits(pub PhysicalRule);

impl PhysicalOptimizerRule for AboveLimits {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let barred = plan.transform_up(|node| {
            Ok(match node.is::<GlobalLimitExec>() {
                true => Transformed::yes(Arc::new(FilterExec::try_new(lit(true), node)?) as _),
                false => Transformed::no(node),
            })
        })?;
        let planned = self.0.optimize(barred.data, config)?;
        if !barred.transformed {
            return Ok(planned);
        }
        let unbarred = planned.transform_up(|node| {
            Ok(match node.downcast_ref::<FilterExec>().filter(|filter| does_nothing(filter)) {
                Some(filter) => Transformed::yes(Arc::clone(filter.input())),
                None => Transformed::no(node),
            })
        })?;
        Ok(unbarred.data)
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}

fn does_nothing(filter: &FilterExec) -> bool {
    let constant = filter.predicate().downcast_ref::<Literal>().map(Literal::value);
    constant == Some(&ScalarValue::Boolean(Some(true)))
        && filter.projection().is_none()
        && filter.fetch().is_none()
}
