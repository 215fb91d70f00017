//! The nodes between two cuts of a plan, as one node that only a worker opens.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::array::{AsArray, RecordBatch};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result as PlanResult};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{Distribution, EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, InputDistributionRequirements, Partitioning,
    PlanProperties,
};
use deltawire_delta::scan::batch_of;
use deltawire_delta::write::WriteExec;
use deltawire_engine::cluster::{Worker, WorkerTask, rows_in_memory, trimmed};
use deltawire_functions::statement::Statement;
use deltawire_types::{Error, Result};
use futures::{StreamExt, TryStreamExt, future, stream};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::cut::partitions;
use super::functions::Functions;
use super::input::{InputExec, Shuffles};
use super::node::Node;
use super::operator::decode_schema;
use super::{Plan, errors, garbled, unpack};

/// The scheduler reads only the first two.
#[derive(Serialize, Deserialize)]
pub(super) struct Envelope {
    pub schema: ByteBuf,
    /// For each input after the shares: whether every task needs all of its partitions.
    pub is_whole: Vec<bool>,
    pub nodes: ByteBuf,
}

pub(super) struct FragmentExec {
    envelope: Arc<Envelope>,
    /// The first has the leaves' shares, and a partition for each of this node's.
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    worker: Option<Arc<Worker>>,
    statement: Arc<Statement>,
    opened: OnceLock<Result<(Arc<WorkerTask>, Shuffles)>>,
}

struct Interrupter(Vec<Arc<Statement>>);

/// Dropping the result stops the fragments of `plan`, and of its copies, even inside a kernel.
pub fn interrupt_on_drop(plan: &Plan) -> impl Send + Sync + use<> {
    let (mut statements, mut pending) = (Vec::new(), vec![plan]);
    while let Some(node) = pending.pop() {
        pending.extend(node.children());
        statements.extend(node.downcast_ref::<FragmentExec>().map(|it| Arc::clone(&it.statement)));
    }
    Interrupter(statements)
}

impl Drop for Interrupter {
    fn drop(&mut self) {
        self.0.iter().for_each(|statement| statement.interrupt());
    }
}

impl FragmentExec {
    pub fn new(
        envelope: Arc<Envelope>,
        inputs: Vec<Plan>,
        worker: Option<Arc<Worker>>,
    ) -> Result<Self> {
        let shares = inputs.first().filter(|_| inputs.len() == envelope.is_whole.len() + 1);
        let shares = shares.ok_or_else(|| garbled("a fragment lacks an input"))?;
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(decode_schema(&envelope.schema)?),
            Partitioning::UnknownPartitioning(partitions(shares)),
            EmissionType::Both,
            Boundedness::Bounded,
        ));
        let (statement, opened) = Default::default();
        Ok(Self { envelope, inputs, properties, worker, statement, opened })
    }

    pub fn envelope(&self) -> &Envelope {
        &self.envelope
    }

    /// For each of the task's partitions, the share of each leaf.
    fn shares(&self) -> Result<Vec<Vec<ByteBuf>>> {
        let lost = || garbled("a fragment lacks its shares");
        let partition = |batches: &Vec<RecordBatch>| {
            let shares =
                batches.first().and_then(|it| it.columns().first()?.as_binary_opt::<i64>());
            unpack(shares.and_then(|it| it.iter().next()?).ok_or_else(lost)?)
        };
        let table = self.inputs.first().and_then(rows_in_memory).ok_or_else(lost)?;
        table.partitions().iter().map(partition).collect()
    }

    /// Ballista's merge only made it a stage. The fragment has the real one.
    fn sources(&self) -> impl Iterator<Item = Result<Plan>> {
        let own_partitions = self.properties.partitioning.partition_count();
        self.inputs.iter().skip(1).zip(&self.envelope.is_whole).map(move |(input, is_whole)| {
            match input.downcast_ref::<CoalescePartitionsExec>() {
                Some(merge) if *is_whole => Ok(Arc::clone(merge.input())),
                _ if *is_whole || partitions(input) == own_partitions => Ok(Arc::clone(input)),
                _ => Err(garbled("an input has other partitions than its fragment")),
            }
        })
    }

    fn open(&self, shuffles: &Shuffles) -> Result<WorkerTask> {
        let worker = self.worker.as_ref().ok_or_else(|| garbled("this process is no worker"))?;
        let missing = || garbled("a fragment lacks a part");
        let (storage, functions, mut sources) =
            (worker.storage(), Functions::default(), self.sources());
        let mut shares = self.shares()?.into_iter().map(Vec::into_iter).collect_vec();
        let mut made = Vec::new();
        for node in unpack::<Vec<Node>>(&self.envelope.nodes)? {
            let plan = match node {
                Node::Input(facts) => {
                    InputExec::plan(facts, sources.next().ok_or_else(missing)??, shuffles.clone())?
                }
                Node::Leaf(leaf) => {
                    let own: Option<Vec<_>> = shares.iter_mut().map(Iterator::next).collect();
                    leaf.into_plan(&own.ok_or_else(missing)?, storage, &functions)?
                }
                Node::Inner(inner) => inner.into_plan(&mut made, storage, &functions)?,
            };
            made.push(plan);
        }
        let plan = made.into_iter().exactly_one().map_err(|_| missing())?;
        if partitions(&plan) != shares.len() {
            return Err(garbled("a fragment has other partitions than its task"));
        }
        worker.task(plan, &self.statement)
    }

    fn run(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let opened = self.opened.get_or_init(|| {
            let shuffles = Shuffles::new(context);
            Ok((Arc::new(self.open(&shuffles)?), shuffles))
        });
        let ((task, shuffles), schema) = (opened.clone()?, self.schema());
        let batches = task.plan.execute(partition, Arc::clone(&task.context))?;
        let scans = Arc::clone(&task);
        let send = move |batch: RecordBatch| {
            if task.plan.is::<WriteExec>() {
                task.count_written(batch.num_rows());
            }
            let (_, columns, rows) = trimmed(batch)?.into_parts();
            batch_of(&schema, columns, rows)
        };
        let explain = move |error: Error| match shuffles.failure.get() {
            Some(failure) => DataFusionError::Shared(Arc::clone(failure)),
            None => errors::as_text(&error),
        };
        let end = stream::poll_fn(move |_| {
            scans.count_scans();
            std::task::Poll::Ready(None)
        });
        let batches = batches.try_filter(|batch| future::ready(batch.num_rows() > 0));
        let batches = batches.map(move |batch| send(batch?)).map_err(explain).chain(end);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

impl ExecutionPlan for FragmentExec {
    fn name(&self) -> &str {
        "FragmentExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().collect()
    }

    /// Ballista does not slice an input that has to be a single partition.
    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        let each =
            [&false].into_iter().chain(&self.envelope.is_whole).map(|is_whole| match is_whole {
                true => Distribution::SinglePartition,
                false => Distribution::UnspecifiedDistribution,
            });
        InputDistributionRequirements::new(each.collect())
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.inputs.len()]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> PlanResult<Plan> {
        let copy = Self::new(Arc::clone(&self.envelope), inputs, self.worker.clone())?;
        Ok(Arc::new(Self { statement: Arc::clone(&self.statement), ..copy }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> PlanResult<SendableRecordBatchStream> {
        self.run(partition, context).map_err(|error| errors::as_text(&error))
    }
}

impl DisplayAs for FragmentExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for FragmentExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
