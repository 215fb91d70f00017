//! Lets an interrupt stop work that never waits, such as planning.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizerContext;
use deltawire_functions::statement::{Statement, check_interrupt};

use super::Plan;

type Logical = Arc<dyn OptimizerRule + Send + Sync>;
type Physical = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

struct InterruptOnDrop(Arc<Statement>);

/// A rule that first asks whether to go on.
#[derive(Debug)]
struct Asking<R>(R);

/// Makes `work` one statement, with one account of memory. Dropping the second value interrupts it,
/// even while another thread is inside `work`.
pub fn interruptible<F: Future + Send>(
    work: F,
) -> (impl Future<Output = F::Output> + Send, impl Send + Sync + use<F>) {
    let (statement, mut work) = (Arc::<Statement>::default(), Box::pin(work));
    let interrupt = InterruptOnDrop(Arc::clone(&statement));
    (std::future::poll_fn(move |waker| statement.enter(|| work.as_mut().poll(waker))), interrupt)
}

pub(in crate::execution) fn logical_rules(rules: Vec<Logical>) -> Vec<Logical> {
    rules.into_iter().map(|rule| Arc::new(Asking(rule)) as _).collect()
}

pub(in crate::execution) fn physical_rules(rules: Vec<Physical>) -> Vec<Physical> {
    rules.into_iter().map(|rule| Arc::new(Asking(rule)) as _).collect()
}

impl Drop for InterruptOnDrop {
    fn drop(&mut self) {
        self.0.interrupt();
    }
}

impl OptimizerRule for Asking<Logical> {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        check_interrupt()?;
        self.0.rewrite(plan, config)
    }
}

impl PhysicalOptimizerRule for Asking<Physical> {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        check_interrupt()?;
        self.0.optimize(plan, config)
    }

    fn optimize_with_context(
        &self,
        plan: Plan,
        context: &dyn PhysicalOptimizerContext,
    ) -> Result<Plan> {
        check_interrupt()?;
        self.0.optimize_with_context(plan, context)
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}
