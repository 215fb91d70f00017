//! Optimizing and running a resolved plan on DataFusion.

mod bounded;
pub(crate) mod counting;
pub(crate) mod drawing;
mod extremes;
pub(crate) mod in_order;
mod joins;
mod limits;
mod long_joins;
mod partitions;
pub(crate) mod recursion;
mod spread;
mod variant_parts;

use std::sync::{Arc, OnceLock};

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

use crate::cluster::{ClusterExec, Link, Purpose};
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

type Physical = Arc<dyn ExecutionPlan>;
type PhysicalRule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// DataFusion's, of which one is mended and one replaced.
fn physical_rules() -> Vec<PhysicalRule> {
    let own = |rule: PhysicalRule| -> PhysicalRule {
        match rule.name() {
            "EnsureRequirements" => Arc::new(limits::AboveLimits(rule)),
            "join_selection" => Arc::new(joins::side::BuildMarkedSides { shares_memory: true }),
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
    pub cluster: OnceLock<Link>,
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
        Self { state, fenced, resources, cluster: OnceLock::new() }
    }

    pub fn cores(&self) -> usize {
        self.state.config().target_partitions()
    }

    pub fn task_context(&self) -> Arc<TaskContext> {
        self.task_counting_in(PROGRESS.try_with(Arc::clone).unwrap_or_default())
    }

    pub fn task_counting_in(&self, progress: Arc<Progress>) -> Arc<TaskContext> {
        let mut config = self.state.config().clone().with_extension(progress);
        if let Some(link) = self.cluster.get() {
            config.set_extension(link.delegation());
        }
        self.resources.task(config)
    }

    pub fn optimize(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let state = self.state_for(&plan)?;
        optimize(plan, state)
    }

    fn state_for(&self, plan: &LogicalPlan) -> Result<&SessionState> {
        Ok(if has_fence(plan)? { &self.fenced } else { &self.state })
    }

    pub async fn plan(&self, plan: LogicalPlan) -> Result<Physical> {
        Ok(self.plan_for(plan, Purpose::Read).await?.0)
    }

    /// For the input of `write_files`.
    pub async fn plan_write(&self, plan: LogicalPlan) -> Result<Physical> {
        Ok(self.plan_for(plan, Purpose::Write).await?.0)
    }

    /// Also says where it will run and why, if the server has a cluster.
    pub async fn plan_for(
        &self,
        plan: LogicalPlan,
        purpose: Purpose,
    ) -> Result<(Physical, Option<String>)> {
        let state = self.state_for(&plan)?;
        let (physical, placement) = match self.cluster.get() {
            Some(link) => {
                let (physical, placement) =
                    Box::pin(spread::plan(link, plan, state, purpose)).await?;
                (physical, Some(placement))
            }
            None => (physical(plan, state).await?, None),
        };
        let mut physical = partitions::scope_volatile_nodes(joins::key_filters::attach(physical)?)?;
        if ClusterExec::behind(&physical).is_none() {
            physical = partitions::take_turns(physical, self.cores());
        }
        crate::Trace::note(&physical, placement.as_deref());
        Ok((bounded::bound(physical)?, placement))
    }

    /// The files that the plan's scans would read, as URIs.
    pub async fn input_files(&self, plan: LogicalPlan) -> Result<Vec<String>> {
        let state = self.state_for(&plan)?;
        Ok(deltawire_delta::scan::input_files(&physical(plan, state).await?))
    }

    /// Whether a write that reads this much is for several of the cluster's tasks.
    pub fn spreads_write(&self, bytes: u64) -> bool {
        self.cluster.get().is_some_and(|link| link.spreads_write(bytes))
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

fn optimize(plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    let plan = variant_parts::read_parts_in_scans(plan)?;
    let plan = partitions::pin_dependent_rows(plan)?;
    let plan =
        python::around_optimizer(plan, |plan| Ok(joins::arrange(state.optimize(&plan)?, state)?))?;
    deltawire_functions::guard_plan(plan)
}

/// The plan before the passes that tie it to the process that runs it.
async fn physical(plan: LogicalPlan, state: &SessionState) -> Result<Physical> {
    let plan = optimize(plan, state)?;
    let physical = state.query_planner().create_physical_plan(&plan, state).await?;
    Ok(in_order::limit_in_order(joins::semi::drop_repeated_keys(physical)?)?)
}

/// Those passes, for a part of a plan that a worker was sent.
pub(crate) fn ready_for_worker(plan: Physical) -> Result<Physical> {
    bounded::bound(joins::key_filters::attach(plan)?)
}
