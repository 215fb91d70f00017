//! The physical node, which streams each partition through a worker.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::{TakeOptions, take};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::row::{OwnedRow, RowConverter, SortField};
use datafusion::common::Result as PlanResult;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use deltawire_syntax::plan::PythonShape;
use deltawire_types::{Error, Result};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use itertools::Itertools;
use serde_json::json;

use super::errors::garbled;
use super::node::Layout;
use super::run::{Event, Run};
use super::task::Task;
use super::turns::{Turn, Turns};
use crate::memory::{BATCH_ROWS, Batches, COPIES_BYTES, batch_of, cut, used_bytes};

/// A node's fields, by position.
#[derive(Debug)]
pub(super) struct Wiring {
    pub task: Arc<Task>,
    pub layout: Layout,
    pub args: Vec<usize>,
    pub keys: Vec<usize>,
    pub schema: SchemaRef,
}

#[derive(Debug)]
pub(super) struct PythonExec {
    wiring: Arc<Wiring>,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
    turns: Arc<Turns>,
}

/// One partition on its way through a worker.
struct Pipe {
    wiring: Arc<Wiring>,
    input: Batches,
    run: Run,
    /// The input that results have yet to be put beside.
    kept: VecDeque<RecordBatch>,
    memory: MemoryReservation,
    ready: VecDeque<RecordBatch>,
    groups: Option<Groups>,
    _turn: Turn,
}

struct Groups {
    converter: RowConverter,
    last_key: Option<OwnedRow>,
}

impl PythonExec {
    pub fn new(wiring: Arc<Wiring>, input: Arc<dyn ExecutionPlan>) -> Self {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(&wiring.schema)),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            EmissionType::Both,
            Boundedness::Bounded,
        ));
        Self { wiring, input, properties, turns: Arc::default() }
    }
}

impl Pipe {
    async fn open(
        wiring: Arc<Wiring>,
        turn: Turn,
        partition: usize,
        input: SendableRecordBatchStream,
        memory: MemoryReservation,
    ) -> Result<Batches> {
        let schema = input.schema();
        let slices = |batch| stream::iter(cut(batch, COPIES_BYTES, used_bytes)).map(Ok::<_, Error>);
        let mut input = input.err_into::<Error>().map_ok(slices).try_flatten();
        // No worker is held while a sort or a join below gathers its input.
        let first = input.try_next().await?;
        if first.is_none() && !wiring.task.is(PythonShape::Map) {
            return Ok(stream::empty().boxed());
        }
        let input = stream::iter(first.map(Ok)).chain(input.fuse()).boxed();
        let keys =
            wiring.keys.iter().map(|key| SortField::new(schema.field(*key).data_type().clone()));
        let converter =
            (!wiring.keys.is_empty()).then(|| RowConverter::new(keys.collect())).transpose()?;
        let groups = converter.map(|converter| Groups { converter, last_key: None });
        let run = Run::begin(&wiring.task, json!({"partition": partition})).await?;
        let (kept, ready) = Default::default();
        let pipe = Self { wiring, input, run, kept, memory, ready, groups, _turn: turn };
        Ok(stream::try_unfold(pipe, Self::next).boxed())
    }

    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        loop {
            if let Some(batch) = self.ready.pop_front() {
                return Ok(Some((batch, self)));
            }
            match self.run.next().await? {
                Event::WantsInput => {
                    let batch = self.input.try_next().await?;
                    let sent = batch.map(|batch| self.arguments(batch)).transpose()?;
                    self.run.feed(sent.as_ref()).await?;
                }
                Event::Output(batch) => {
                    for start in (0..batch.num_rows()).step_by(BATCH_ROWS) {
                        self.place(batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start)))?;
                    }
                }
                Event::Done if self.wiring.layout == Layout::RowByRow && !self.kept.is_empty() => {
                    return Err(garbled("it has too few rows"));
                }
                Event::Done => return Ok(None),
            }
        }
    }

    /// What the worker is sent of `batch`.
    fn arguments(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let sent = batch.project(&self.wiring.args)?;
        match self.wiring.layout {
            Layout::Free => {}
            Layout::Grouped => {
                let mark = Arc::new(Field::new("", DataType::Boolean, false));
                let fields = sent.schema().fields().iter().cloned().chain([mark]).collect_vec();
                let mut columns = sent.columns().to_vec();
                columns.push(self.group_starts(&batch)?);
                return batch_of(&Arc::new(Schema::new(fields)), columns, batch.num_rows());
            }
            Layout::RowByRow => {
                self.memory.try_grow(used_bytes(&batch))?;
                self.kept.push_back(batch);
            }
            Layout::Lateral => self.kept = [batch].into(),
        }
        Ok(sent)
    }

    /// The partition's first row needs no mark.
    fn group_starts(&mut self, batch: &RecordBatch) -> Result<ArrayRef> {
        let Some(Groups { converter, last_key }) = &mut self.groups else {
            return Ok(Arc::new(BooleanArray::from(vec![false; batch.num_rows()])));
        };
        let keys = converter.convert_columns(batch.project(&self.wiring.keys)?.columns())?;
        let mut previous = last_key.as_ref().map(OwnedRow::row);
        let starts = keys.iter().map(|key| previous.replace(key).is_some_and(|it| it != key));
        let starts = BooleanArray::from(starts.collect_vec());
        *last_key = previous.map(|key| key.owned());
        Ok(Arc::new(starts))
    }

    fn place(&mut self, mut made: RecordBatch) -> Result<()> {
        match self.wiring.layout {
            Layout::Free | Layout::Grouped => {
                self.emit(Vec::new(), made.columns(), made.num_rows())
            }
            Layout::Lateral => {
                let (Some(input), Some((rows, own))) =
                    (self.kept.front(), made.columns().split_last())
                else {
                    return Err(garbled("it belongs to no row"));
                };
                let checked = Some(TakeOptions { check_bounds: true });
                let left = input.columns().iter().map(|column| take(column, rows, checked.clone()));
                self.emit(left.try_collect()?, own, made.num_rows())
            }
            Layout::RowByRow => {
                while made.num_rows() > 0 {
                    let input =
                        self.kept.pop_front().ok_or_else(|| garbled("it has too many rows"))?;
                    let rows = input.num_rows().min(made.num_rows());
                    let answered = input.slice(0, rows);
                    self.emit(answered.columns().to_vec(), made.slice(0, rows).columns(), rows)?;
                    made = made.slice(rows, made.num_rows() - rows);
                    if rows < input.num_rows() {
                        self.kept.push_front(input.slice(rows, input.num_rows() - rows));
                    }
                    let freed =
                        if self.kept.is_empty() { usize::MAX } else { used_bytes(&answered) };
                    self.memory.shrink(freed.min(self.memory.size()));
                }
                Ok(())
            }
        }
    }

    fn emit(&mut self, mut columns: Vec<ArrayRef>, made: &[ArrayRef], rows: usize) -> Result<()> {
        columns.extend_from_slice(made);
        self.ready.push_back(batch_of(&self.wiring.schema, columns, rows)?);
        Ok(())
    }
}

impl ExecutionPlan for PythonExec {
    fn name(&self) -> &str {
        "PythonExec"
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
        _: &mut dyn FnMut(&PhysicalExprRef) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        let input = children.pop().ok_or_else(|| Error::internal("A node has no input."))?;
        Ok(Arc::new(Self::new(Arc::clone(&self.wiring), input)))
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> PlanResult<SendableRecordBatchStream> {
        let memory = MemoryConsumer::new("rows that wait for Python").register(task.memory_pool());
        let input = self.input.execute(partition, task)?;
        let (wiring, turns) = (Arc::clone(&self.wiring), Arc::clone(&self.turns));
        let batches = async move {
            let turn = turns.take(partition, wiring.task.cores).await;
            Pipe::open(wiring, turn, partition, input, memory).await
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches.try_flatten_stream().err_into(),
        )))
    }
}

impl DisplayAs for PythonExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "PythonExec: {}", self.wiring.task.name)
    }
}
