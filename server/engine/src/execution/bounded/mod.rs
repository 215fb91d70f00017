//! Keeps a finished plan within its statement's memory, and stops it when that is interrupted.
//!
//! Each node is wrapped in one that looks the same from outside. Where DataFusion's operator would
//! hold all of its input, the wrapper gathers the input itself, and hands the operator as much at a
//! time as there is memory for. When all of it fits, the operator runs just as it was planned.

mod constants;
mod explode;
mod fed;
mod grouping;
mod join;
mod numbered;
mod planning;
mod projection;
mod sort;
mod widths;
mod window;

use std::fmt;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result as PlanResult, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    PlanProperties, StatisticsArgs,
};
use deltawire_functions::statement::Statement;
use deltawire_types::{Error, Result};
use futures::future::try_join_all;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
pub use planning::interruptible;
pub(super) use planning::{logical_rules, physical_rules};
pub(crate) use sort::{RunLimit, sorter};

use crate::memory::{Batches, COPIES_BYTES, cut, least_bytes, used_bytes};

type Plan = Arc<dyn ExecutionPlan>;

/// A task that has made batches for this long lets the others have its thread.
const TIME_SLICE: Duration = Duration::from_millis(10);

struct BoundedExec {
    inner: Plan,
    join: join::Running,
}

/// This must be the last change to a plan.
pub(super) fn bound(plan: Plan) -> Result<Plan> {
    Ok(plan
        .transform_up(|node| Ok(Transformed::yes(wrap(grouping::without_large_heap(node)))))?
        .data)
}

fn wrap(inner: Plan) -> Plan {
    Arc::new(BoundedExec { inner, join: join::Running::default() })
}

impl BoundedExec {
    fn start(&self, partition: usize, task: Arc<TaskContext>) -> Result<Batches> {
        let node = &self.inner;
        if let Some(join) = join::Join::of(node) {
            self.join.partition(join, partition, task)
        } else if let Some(sort) = node.downcast_ref::<SortExec>().filter(|it| sort::is_large(it)) {
            sort::execute(sort, partition, task)
        } else if let Some(merge) = node.downcast_ref::<SortPreservingMergeExec>() {
            let inputs = start_all(merge.input(), &task)?.into_iter().enumerate().collect();
            Ok(widths::execute(node, partition, inputs, least_bytes(&task), task))
        } else if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
            projection::execute(projection, constants::most_rows(node)?, partition, task)
        } else if let Some(window) = node.downcast_ref::<WindowAggExec>() {
            window::by_partitions(node, window, partition, task)
        } else if let Some(window) = node.downcast_ref::<BoundedWindowAggExec>() {
            window::metered(node, window, partition, task)
        } else if let Some(unnest) = node.downcast_ref::<UnnestExec>() {
            explode::execute(node, unnest, partition, task)
        } else if let Some(groups) = node.downcast_ref::<AggregateExec>() {
            grouping::execute(node, groups, partition, task)
        } else if node.is::<FilterExec>() {
            constants::execute(node, partition, task)
        } else {
            run(node, partition, task)
        }
    }

    /// Whether it can go on making batches without asking an input for one.
    fn is_source(&self) -> bool {
        let node = &self.inner;
        node.children().len() != 1 || node.is::<SortExec>() || node.is::<UnnestExec>()
    }
}

fn run(plan: &Plan, partition: usize, task: Arc<TaskContext>) -> Result<Batches> {
    Ok(plan.execute(partition, task)?.err_into().boxed())
}

fn start_all(plan: &Plan, task: &Arc<TaskContext>) -> Result<Vec<Batches>> {
    let partitions = 0..plan.output_partitioning().partition_count();
    partitions.map(|partition| run(plan, partition, Arc::clone(task))).collect()
}

/// Partitions that feed each other stall unless all are read at once.
async fn side_by_side<T: Send + 'static>(
    work: Vec<impl Future<Output = Result<T>> + Send + 'static>,
) -> Result<Vec<T>> {
    if work.len() == 1 {
        return try_join_all(work).await;
    }
    let spawn = |work| {
        let ended = SpawnedTask::spawn(work).join_unwind();
        ended.map(|ended| ended.map_err(|cause| Error::internal(cause.to_string()))?)
    };
    try_join_all(work.into_iter().map(spawn).collect_vec()).await
}

fn with_schema(schema: SchemaRef, batches: Batches) -> SendableRecordBatchStream {
    Box::pin(RecordBatchStreamAdapter::new(schema, batches.err_into()))
}

/// Computes `batches` as a part of the task's statement, on whichever thread asks for them.
fn watched(batches: Batches, task: &TaskContext, takes_turns: bool) -> Batches {
    let statement = task.session_config().get_extension::<Statement>().unwrap_or_default();
    // What an operator holds is freed at its end, although its reader may go on for long.
    let (mut input, mut busy_since) = (Some(batches), None);
    let next = stream::poll_fn(move |waker| {
        let Some(batches) = &mut input else { return Poll::Ready(None) };
        if takes_turns && busy_since.get_or_insert_with(Instant::now).elapsed() > TIME_SLICE {
            busy_since = None;
            waker.waker().wake_by_ref();
            return Poll::Pending;
        }
        let next = match statement.check() {
            Ok(()) => statement.enter(|| batches.poll_next_unpin(waker)),
            Err(interrupted) => Poll::Ready(Some(Err(interrupted))),
        };
        match next {
            Poll::Pending => busy_since = None,
            Poll::Ready(None | Some(Err(_))) => input = None,
            Poll::Ready(Some(Ok(_))) => {}
        }
        next
    });
    next.boxed()
}

/// For an operator that copies text, of which many rows may share one.
fn in_copyable_slices(batches: Batches) -> Batches {
    let slices = |batch| fed::stream_of(cut(batch, COPIES_BYTES, used_bytes));
    batches.map_ok(slices).try_flatten().boxed()
}

/// The first `most` rows.
fn first_rows(batches: Batches, most: Option<usize>) -> Batches {
    let Some(most) = most else { return batches };
    let next = |(mut batches, left): (Batches, usize)| async move {
        let batch = if left > 0 { batches.try_next().await? } else { None };
        Ok(batch.map(|batch| {
            let rows = batch.num_rows().min(left);
            (batch.slice(0, rows), (batches, left - rows))
        }))
    };
    stream::try_unfold((batches, most), next).boxed()
}

/// Keeps `held` until the stream is dropped.
fn holding(batches: Batches, held: impl Send + 'static) -> Batches {
    let keep = move |batch| {
        let _ = &held;
        batch
    };
    batches.map(keep).boxed()
}

impl ExecutionPlan for BoundedExec {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(self.inner.as_ref())
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.inner.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.inner.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        self.inner.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> PlanResult<Plan> {
        replace_children_if_necessary(Arc::clone(&self.inner), children).map(wrap)
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.inner.child_stats_requests(partition)
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> PlanResult<Arc<Statistics>> {
        self.inner.statistics_from_inputs(inputs, args)
    }

    fn fetch(&self) -> Option<usize> {
        self.inner.fetch()
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.inner.metrics()
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> PlanResult<SendableRecordBatchStream> {
        let batches = self.start(partition, Arc::clone(&task))?;
        Ok(with_schema(self.schema(), watched(batches, &task, self.is_source())))
    }
}

impl DisplayAs for BoundedExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner.fmt_as(format, f)
    }
}

impl fmt::Debug for BoundedExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}
