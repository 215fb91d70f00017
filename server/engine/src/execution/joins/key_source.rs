//! Stands between a join and the side that it builds, and collects the keys that go past.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, ready};

use arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use deltawire_delta::scan::{KeyCollector, KeyFilter};
use deltawire_types::Error;
use futures::{StreamExt, stream};
use itertools::Itertools;

/// More keys than this would rule out little, and no longer fit a processor's cache.
const MAX_ROWS: usize = 1 << 24;

#[derive(Clone, Debug)]
pub(super) struct KeySourceExec {
    /// It has one partition.
    pub input: Arc<dyn ExecutionPlan>,
    /// By position in the input.
    pub keys: Vec<(usize, Arc<KeyFilter>)>,
    has_run: Arc<AtomicBool>,
}

struct Collection {
    keys: Vec<(usize, Arc<KeyFilter>, KeyCollector)>,
    rows: usize,
    memory: MemoryReservation,
}

impl KeySourceExec {
    pub fn over(side: &Arc<dyn ExecutionPlan>) -> Self {
        Self { input: Arc::clone(side), keys: Vec::new(), has_run: Arc::default() }
    }

    fn start_collection(&self, task: &TaskContext) -> Result<Option<Collection>> {
        if self.has_run.swap(true, Ordering::AcqRel) {
            self.keys.iter().for_each(|(_, filter)| filter.withdraw());
            return Ok(None);
        }
        let mut keys = Vec::new();
        for (at, filter) in &self.keys {
            let collector = KeyCollector::new(self.schema().field(*at).data_type())?;
            keys.push((*at, Arc::clone(filter), collector));
        }
        let memory = MemoryConsumer::new("keys of a join").register(task.memory_pool());
        Ok(Some(Collection { keys, rows: 0, memory }))
    }
}

impl Collection {
    /// `None` if the keys have become too many.
    fn with(mut self, batch: &RecordBatch) -> Result<Option<Self>> {
        self.rows += batch.num_rows();
        let bytes = self.rows * self.keys.len() * size_of::<i64>();
        if self.rows > MAX_ROWS || self.memory.try_resize(bytes).is_err() {
            return Ok(None);
        }
        for (at, _, collector) in &mut self.keys {
            collector.add(batch.column(*at))?;
        }
        Ok(Some(self))
    }

    fn publish(self) -> Result<()> {
        for (_, filter, collector) in self.keys {
            filter.publish(collector.finish()?);
        }
        Ok(())
    }
}

impl DisplayAs for KeySourceExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let schema = self.schema();
        let keys = self.keys.iter().map(|(at, _)| schema.field(*at).name());
        write!(f, "{}: keys=[{}]", self.name(), keys.format(", "))
    }
}

impl ExecutionPlan for KeySourceExec {
    fn name(&self) -> &str {
        "KeySourceExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let input = children.pop().ok_or_else(|| Error::internal("A join's side has no input."))?;
        Ok(Arc::new(Self { input, ..self.as_ref().clone() }))
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(inputs
            .first()
            .cloned()
            .unwrap_or_else(|| Statistics::new_unknown(&self.schema()).into()))
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let mut collection = self.start_collection(&task)?;
        let mut batches = self.input.execute(partition, task)?;
        let collected = stream::poll_fn(move |waker| {
            let next = ready!(batches.poll_next_unpin(waker));
            match (collection.take(), &next) {
                (Some(so_far), Some(Ok(batch))) => collection = so_far.with(batch)?,
                (Some(all), None) => all.publish()?,
                _ => {}
            }
            Poll::Ready(next)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), collected)))
    }
}
