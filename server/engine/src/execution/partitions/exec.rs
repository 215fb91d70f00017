//! The physical node.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result as PlanResult, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties, StatisticsArgs,
};
use deltawire_types::{Error, Result};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use itertools::Itertools;

use super::store::{Source, Store};
use super::{Action, Batches, batch_of, resample, shuffle};
use crate::execution::in_order;

type Filling = Shared<BoxFuture<'static, Result<Arc<Store>>>>;

pub(in crate::execution) struct StepExec {
    action: Action,
    keys: Vec<PhysicalSortExpr>,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
    /// The whole input, which the first partition that needs it starts to read.
    stored: OnceLock<Filling>,
}

impl StepExec {
    pub(super) fn new(
        action: Action,
        keys: Vec<PhysicalSortExpr>,
        input: Arc<dyn ExecutionPlan>,
    ) -> Self {
        let inputs = input.output_partitioning().partition_count();
        let count = match &action {
            Action::Coalesce(most) => inputs.min(*most),
            Action::Shuffle(shuffle) => shuffle.joined_into.unwrap_or(shuffle.buckets),
            _ => inputs,
        };
        let mut schema = input.schema();
        if let Action::Number(name) = &action {
            let number = Arc::new(Field::new(name, DataType::Int64, false));
            let fields = schema.fields().iter().cloned().chain([number]).collect_vec();
            schema = Arc::new(Schema::new(fields));
        }
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(count),
            EmissionType::Both,
            Boundedness::Bounded,
        ));
        Self { action, keys, input, properties, stored: OnceLock::new() }
    }

    /// Whether its partitions can be read in any order, whatever the input is.
    pub fn frees_partitions(&self) -> bool {
        matches!(self.action, Action::Shuffle(_) | Action::Number(_))
    }

    /// Reads the store with `read`, once all of the input is in it.
    fn after_storing(
        &self,
        task: Arc<TaskContext>,
        read: impl FnOnce(Arc<Store>) -> Batches + Send + 'static,
    ) -> Batches {
        let stored = self.stored.get_or_init(|| {
            let source = Source::of_plan(Arc::clone(&self.input), task);
            let filled = match &self.action {
                Action::Shuffle(how) => shuffle::deal(source, *how, self.keys.clone()).boxed(),
                _ => shuffle::keep(source).boxed(),
            };
            filled.shared()
        });
        stored.clone().map_ok(read).try_flatten_stream().boxed()
    }
}

/// Whether the user said how many partitions the rows of `plan` are in.
pub(crate) fn has_chosen_partitions(plan: &Arc<dyn ExecutionPlan>) -> bool {
    match (plan.downcast_ref::<StepExec>().map(|step| &step.action), plan.children().as_slice()) {
        (Some(Action::Shuffle(shuffle)), _) => shuffle.joined_into.is_none(),
        (_, [input]) if !plan.is::<RepartitionExec>() => has_chosen_partitions(input),
        _ => crate::held::holds_chosen_partitions(plan),
    }
}

fn numbered(batches: Batches, schema: SchemaRef, first: usize) -> Batches {
    let mut next = first as i64;
    let number = move |batch: Result<RecordBatch>| {
        let batch = batch?;
        let (start, rows) = (next, batch.num_rows());
        next += rows as i64;
        let mut columns = batch.columns().to_vec();
        columns.push(Arc::new(Int64Array::from_iter_values(start..next)));
        batch_of(&schema, columns, rows)
    };
    batches.map(number).boxed()
}

impl ExecutionPlan for StepExec {
    fn name(&self) -> &str {
        "StepExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        for key in &self.keys {
            if visit(&key.expr)? == TreeNodeRecursion::Stop {
                return Ok(TreeNodeRecursion::Stop);
            }
        }
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        let input = children.pop().ok_or_else(|| Error::internal("A step has no input."))?;
        Ok(Arc::new(Self::new(self.action.clone(), self.keys.clone(), input)))
    }

    fn child_stats_requests(&self, _: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(None)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> PlanResult<Arc<Statistics>> {
        let unknown = Statistics::new_unknown(&self.schema());
        Ok(match (inputs, &self.action, args.partition()) {
            ([input], Action::Number(_), None) => Arc::new(unknown.with_num_rows(input.num_rows)),
            (_, Action::Resample { .. }, _) => Arc::new(unknown),
            ([input], _, None) => Arc::clone(input),
            _ => Arc::new(unknown),
        })
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> PlanResult<SendableRecordBatchStream> {
        let inputs = self.input.output_partitioning().partition_count();
        let (schema, outputs) = (self.schema(), self.properties.partitioning.partition_count());
        let own = |task| -> PlanResult<Batches> {
            Ok(self.input.execute(partition, task)?.err_into().boxed())
        };
        let batches = match self.action {
            Action::Pin | Action::Sort => return self.input.execute(partition, task),
            Action::Coalesce(_) => {
                let start = |partition: usize| partition * inputs / outputs.max(1);
                return in_order::read(&self.input, start(partition)..start(partition + 1), task);
            }
            Action::Shuffle(how) => self.after_storing(task, move |store| {
                store.read(shuffle::buckets_of(&store, how, partition))
            }),
            Action::Number(_) if inputs == 1 => numbered(own(task)?, schema, 0),
            Action::Number(_) => self.after_storing(task, move |store| {
                let before = store.rows().take(partition).sum();
                numbered(store.read(partition..partition + 1), schema, before)
            }),
            Action::Tap(ref tap) => {
                let (tap, time) = (tap.clone(), self.keys.first().map(|key| Arc::clone(&key.expr)));
                own(task)?.map(move |batch| tap.watch(batch?, time.as_ref())).boxed()
            }
            Action::Resample { mean, seed } => {
                resample::with_replacement(own(task)?, f64::from_bits(mean), seed, partition)
            }
        };
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(self.schema(), batches.err_into()))))
    }
}

impl DisplayAs for StepExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.action, self.keys.iter().format(", "))
    }
}

impl fmt::Debug for StepExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StepExec").field(&self.action).field(&self.input).finish()
    }
}
