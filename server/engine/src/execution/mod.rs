//! Optimizing and running a resolved plan on DataFusion.

mod bounded;
pub(crate) mod drawing;
mod extremes;
mod in_order;
mod joins;
mod limits;
mod long_joins;
mod partitions;
pub(crate) mod recursion;
mod variant_parts;

use std::sync::Arc;

use arrow::array::RecordBatch;
pub(crate) use bounded::RunLimit;
pub use bounded::interruptible;
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{Optimizer, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use deltawire_delta::scan::Progress;
use deltawire_types::{Result, StructType};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
pub(crate) use partitions::{Action, Scheme, Shuffle, Step, has_chosen_partitions};

use crate::memory::{Batches, Resources};
use crate::python;
use crate::resolve::{Relation, has_fence};
use crate::rows::conform_batch;

/// A result. Dropping it cancels the work behind it.
pub struct Output {
    pub schema: StructType,
    pub batches: BoxStream<'static, Result<RecordBatch>>,
}

tokio::task_local! {
    static PROGRESS: Arc<Progress>;
}

/// Runs `work`, and has the scans that it starts count in `progress`.
pub async fn measured<T>(progress: &Arc<Progress>, work: impl Future<Output = T>) -> T {
    PROGRESS.scope(Arc::clone(progress), work).await
}

fn logical_rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    let mut rules = Optimizer::new().rules;
    for rule in rules.iter_mut().filter(|rule| rule.name() == "eliminate_cross_join") {
        *rule = Arc::new(long_joins::UnlessAllHaveKeys(Arc::clone(rule)));
    }
    rules.push(Arc::new(extremes::ExtremesFromLog));
    rules
}

type PhysicalRule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// DataFusion's, of which one is mended and one replaced.
fn physical_rules() -> Vec<PhysicalRule> {
    let own = |rule: PhysicalRule| -> PhysicalRule {
        match rule.name() {
            "EnsureRequirements" => Arc::new(limits::AboveLimits(rule)),
            "join_selection" => Arc::new(joins::side::BuildMarkedSides),
            _ => rule,
        }
    };
    PhysicalOptimizer::new().rules.into_iter().map(own).collect()
}

/// Settings are bound into a plan when it is resolved, so one executor serves every session.
pub(crate) struct Executor {
    state: SessionState,
    /// For plans with a fence: it lacks the rules that would write expressions out across one.
    fenced: SessionState,
    pub resources: Resources,
}

impl Executor {
    pub fn new(resources: Resources) -> Self {
        let mut config = SessionConfig::new().with_create_default_catalog_and_schema(false);
        let options = config.options_mut();
        // Scans already use every core, and dealing batches out would shuffle rows that Spark keeps in order.
        options.optimizer.enable_round_robin_repartition = false;
        // `joins::key_filters` take their place.
        options.optimizer.enable_join_dynamic_filter_pushdown = false;
        // A join's table is an array if its keys lie this close together.
        options.execution.perfect_hash_join_small_build_threshold = 1 << 18;
        // Spark's nullability is the resolver's; DataFusion's two estimates of it need not agree.
        options.execution.skip_physical_aggregate_schema_check = true;
        let state = SessionStateBuilder::new()
            .with_config(config.with_extension(Arc::new(bounded::sorter())))
            .with_optimizer_rules(bounded::logical_rules(logical_rules()))
            .with_physical_optimizer_rules(bounded::physical_rules(physical_rules()))
            .with_query_planner(Arc::new(partitions::Planner))
            .build();
        let logical =
            state.optimizers().iter().filter(|rule| rule.name() != "eliminate_outer_join");
        let physical = state
            .physical_optimizers()
            .iter()
            .filter(|rule| !rule.name().starts_with("FilterPushdown"));
        let fenced = SessionStateBuilder::new_from_existing(state.clone())
            .with_optimizer_rules(logical.cloned().collect())
            .with_physical_optimizer_rules(physical.cloned().collect())
            .build();
        Self { state, fenced, resources }
    }

    pub fn cores(&self) -> usize {
        self.state.config().target_partitions()
    }

    pub fn task_context(&self) -> Arc<TaskContext> {
        let progress = PROGRESS.try_with(Arc::clone).unwrap_or_default();
        let config = self.state.config().clone().with_extension(progress);
        self.resources.task(config)
    }

    pub fn optimize(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let plan = variant_parts::read_parts_in_scans(plan)?;
        let plan = partitions::pin_dependent_rows(plan)?;
        let state = self.state_for(&plan)?;
        let plan = python::around_optimizer(plan, |plan| {
            Ok(joins::arrange(state.optimize(&plan)?, state)?)
        })?;
        deltawire_functions::guard_plan(plan)
    }

    fn state_for(&self, plan: &LogicalPlan) -> Result<&SessionState> {
        Ok(if has_fence(plan)? { &self.fenced } else { &self.state })
    }

    pub async fn plan(&self, plan: LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        let state = self.state_for(&plan)?;
        let physical =
            state.query_planner().create_physical_plan(&self.optimize(plan)?, state).await?;
        let physical = in_order::limit_in_order(joins::semi::drop_repeated_keys(physical)?)?;
        let physical = joins::key_filters::attach(physical)?;
        let physical =
            partitions::take_turns(partitions::scope_volatile_nodes(physical)?, self.cores());
        crate::Trace::note(&physical);
        bounded::bound(physical)
    }

    /// The rows of a plan whose fields need have no Spark type.
    pub async fn batches(&self, plan: LogicalPlan) -> Result<Batches> {
        let plan = self.plan(joins::small::keep_order(plan)?).await?;
        Ok(in_order::gather(plan)?.execute(0, self.task_context())?.err_into().boxed())
    }

    pub async fn run(&self, relation: Relation) -> Result<Output> {
        let schema = relation.schema();
        let batches = self.batches(relation.into_plan()?).await?.map({
            let schema = schema.clone();
            move |batch: Result<RecordBatch>| {
                batch.and_then(|batch| conform_batch(&schema, batch.columns(), batch.num_rows()))
            }
        });
        Ok(Output { schema, batches: batches.boxed() })
    }
}
