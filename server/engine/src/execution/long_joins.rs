//! DataFusion's search for the keys of cross joins takes cubic time in a chain of joins. A long
//! chain whose joins all have keys is spared it.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

const MANY_JOINS: usize = 64;

/// Around a rule that walks the whole plan by itself.
#[derive(Debug)]
pub(super) struct UnlessAllHaveKeys(pub Arc<dyn OptimizerRule + Send + Sync>);

impl OptimizerRule for UnlessAllHaveKeys {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let (mut joins, mut all_have_keys) = (0, true);
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::Join(join) = node {
                joins += 1;
                all_have_keys &= !join.on.is_empty();
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        if joins > MANY_JOINS && all_have_keys {
            return Ok(Transformed::no(plan));
        }
        self.0.rewrite(plan, config)
    }
}
