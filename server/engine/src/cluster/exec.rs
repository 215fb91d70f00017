//! A job on the cluster, as a leaf of the server's plan.
//!
//! No row is handed on before all have arrived, so the job can start again when a worker is lost.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result as PlanResult, Statistics};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
    StatisticsArgs, StatisticsContext,
};
use deltawire_types::{Error, Result};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::{Cluster, Link, Plan, Results};
use crate::memory::{Batches, Piece, Shelf, batch_of, may_spill, used_bytes};

pub(crate) struct ClusterExec {
    /// It is no child, as nothing in the server runs it or may change it.
    pub plan: Plan,
    cluster: Arc<dyn Cluster>,
    job: OnceLock<Shared<BoxFuture<'static, Result<Arc<Download>>>>>,
}

/// A job's rows: in memory while they fit, and then on disk.
struct Download {
    schema: SchemaRef,
    task: Arc<TaskContext>,
    memory: MemoryReservation,
    rows: Mutex<Rows>,
}

struct Rows {
    partitions: Vec<Vec<Part>>,
    shelf: Option<Shelf>,
}

#[derive(Clone)]
enum Part {
    Held(RecordBatch),
    Shelved(Vec<Piece>),
}

impl ClusterExec {
    pub fn new(link: &Link, plan: Plan) -> Self {
        Self { plan, cluster: Arc::clone(&link.cluster), job: OnceLock::new() }
    }

    /// The job that makes all rows of `plan`, once the server has the values of its subqueries.
    pub fn behind(plan: &Plan) -> Option<&Self> {
        plan.downcast_ref::<ScalarSubqueryExec>().map_or(plan, |it| it.input()).downcast_ref()
    }

    /// What the jobs of `plan` run.
    pub fn plans_in(plan: &Plan) -> Vec<&Plan> {
        let (mut plans, mut pending) = (Vec::new(), vec![plan]);
        while let Some(node) = pending.pop() {
            pending.extend(node.children());
            plans.extend(node.downcast_ref::<Self>().map(|job| &job.plan));
        }
        plans
    }

    fn start(&self, task: Arc<TaskContext>) -> BoxFuture<'static, Result<Arc<Download>>> {
        let (cluster, plan) = (Arc::clone(&self.cluster), Arc::clone(&self.plan));
        let progress = task.session_config().get_extension().unwrap_or_default();
        let partitions = vec![Vec::new(); plan.output_partitioning().partition_count()];
        let download = Download {
            schema: plan.schema(),
            memory: may_spill("the result of a job", &task),
            rows: Mutex::new(Rows { partitions, shelf: None }),
            task,
        };
        Box::pin(async move {
            cluster.run(plan, progress, &download).await?;
            Ok(Arc::new(download))
        })
    }
}

impl Results for Download {
    fn push(&self, partition: usize, batch: RecordBatch) -> Result<()> {
        let (_, mut columns, count) = batch.into_parts();
        columns.truncate(self.schema.fields().len());
        let batch = batch_of(&self.schema, columns, count)?;
        let Rows { partitions, shelf } = &mut *self.rows.lock();
        let parts = partitions.get_mut(partition);
        let parts = parts.ok_or_else(|| Error::internal("A job gave a partition too many."))?;
        parts.push(match shelf {
            None if self.memory.try_grow(used_bytes(&batch)).is_ok() => Part::Held(batch),
            None => {
                let shelf = shelf.insert(Shelf::new(Arc::clone(&self.schema), &self.task)?);
                Part::Shelved(shelf.put(batch)?)
            }
            Some(shelf) => Part::Shelved(shelf.put(batch)?),
        });
        Ok(())
    }

    fn restart(&self) {
        let mut rows = self.rows.lock();
        rows.partitions.iter_mut().for_each(Vec::clear);
        rows.shelf = None;
        self.memory.free();
    }
}

impl Download {
    fn read(self: Arc<Self>, partition: usize) -> Batches {
        let parts = self.rows.lock().partitions.get(partition).cloned().unwrap_or_default();
        let read = move |part| {
            // The memory stays reserved while anyone reads.
            let _ = &self;
            match part {
                Part::Held(batch) => stream::iter([Ok(batch)]).boxed(),
                Part::Shelved(pieces) => Shelf::read(pieces),
            }
        };
        stream::iter(parts).flat_map(read).boxed()
    }
}

impl ExecutionPlan for ClusterExec {
    fn name(&self) -> &str {
        "ClusterExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.plan.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> PlanResult<Plan> {
        Ok(self)
    }

    fn reset_state(self: Arc<Self>) -> PlanResult<Plan> {
        let (plan, cluster) = (Arc::clone(&self.plan), Arc::clone(&self.cluster));
        Ok(Arc::new(Self { plan, cluster, job: OnceLock::new() }))
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> PlanResult<Arc<Statistics>> {
        StatisticsContext::new().compute(self.plan.as_ref(), args)
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> PlanResult<SendableRecordBatchStream> {
        let job = self.job.get_or_init(|| self.start(task).shared()).clone();
        let batches = job.map_ok(move |download| download.read(partition)).try_flatten_stream();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.err_into())))
    }
}

impl DisplayAs for ClusterExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

impl fmt::Debug for ClusterExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let partitions = self.plan.output_partitioning().partition_count();
        write!(f, "{}: partitions={partitions}", self.name())
    }
}
