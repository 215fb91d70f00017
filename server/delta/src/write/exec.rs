//! The write as a node of a physical plan, and the way to run it.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringViewArray};
use arrow::datatypes::{DataType as Arrow, Field, Schema};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result as PlanResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
    collect_partitioned,
};
use deltawire_storage::Store;
use deltawire_types::{Error, Result, StructType};

use super::file::{self, DataFile, Job};
use super::splitter::Folder;
use super::task::Task;
use super::{WriteSpec, delegate, streams};
use crate::actions::Add;

/// Like [`write_files_here`], unless the task's delegate takes the write on. That may leave files
/// which it does not return, so it is only for a folder whose log says which files count.
pub async fn write_files(
    spec: WriteSpec,
    input: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
) -> Result<Vec<Add>> {
    if let Some(delegate) = delegate::of(&context)
        && let Some(adds) = delegate.write(&spec, &input, &context).await?
    {
        return Ok(adds);
    }
    write_files_here(spec, input, context).await
}

/// Writes all rows of an optimized plan, whose columns are those of `spec.schema` by position.
/// If it fails or is dropped, its files are removed.
pub async fn write_files_here(
    spec: WriteSpec,
    input: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
) -> Result<Vec<Add>> {
    let keeps_partitions = spec.keeps_partitions;
    let job = Job::new(spec)?;
    let mut unfinished = Unfinished::of(&job);
    let input =
        if keeps_partitions { input } else { streams::merge_if_small(input, &context).await? };
    let plan = Arc::new(WriteExec::of_job(Arc::clone(&job), input));
    let batches = match collect_partitioned(plan, context).await {
        Ok(batches) => batches,
        Err(error) => {
            job.remove_published().await;
            return Err(error.into());
        }
    };
    let adds = adds_in(batches.iter().flatten())?;
    unfinished.finish();
    Ok(adds)
}

/// The actions in the output of a [`WriteExec`].
pub fn adds_in<'a>(batches: impl Iterator<Item = &'a RecordBatch>) -> Result<Vec<Add>> {
    let lines = batches.flat_map(|batch| batch.column(0).as_string_view());
    lines.flatten().map(serde_json::from_str).collect::<Result<_, _>>().map_err(json)
}

/// Writes a file without rows, from which readers can still learn the schema.
pub async fn write_empty_file(spec: WriteSpec) -> Result<Add> {
    let stored: StructType = spec.stored_fields().map(|(_, field)| field.clone()).collect();
    let no_rows = RecordBatch::new_empty(stored.to_arrow());
    let file = DataFile::create(&Job::new(spec)?, &Folder::default(), 0, 0, &no_rows)?;
    let closing = file.close().await?;
    closing.await.map_err(|cause| Error::internal(cause.to_string()))?
}

/// Removes files that were written but will not be committed, as far as it can.
pub async fn remove_files(store: &Store, adds: &[Add]) {
    let paths = adds.iter().filter_map(|add| store.resolve(&add.path).ok()).collect();
    file::remove(store.clone(), paths).await;
}

/// Abandons a job when dropped.
pub(super) struct Unfinished(Option<Arc<Job>>);

impl Unfinished {
    pub(super) fn of(job: &Arc<Job>) -> Self {
        Self(Some(Arc::clone(job)))
    }

    pub(super) fn finish(&mut self) {
        self.0 = None;
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let Some(job) = &self.0 {
            job.abandon();
        }
    }
}

/// Each partition writes its input, then yields a row of JSON for each `add` action.
#[derive(Debug)]
pub struct WriteExec {
    job: Arc<Job>,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl WriteExec {
    pub fn new(spec: WriteSpec, input: Arc<dyn ExecutionPlan>) -> Result<Self> {
        Ok(Self::of_job(Job::new(spec)?, input))
    }

    pub fn spec(&self) -> &WriteSpec {
        &self.job.spec
    }

    fn of_job(job: Arc<Job>, input: Arc<dyn ExecutionPlan>) -> Self {
        let schema = Schema::new(vec![Field::new("add", Arrow::Utf8View, false)]);
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(schema)),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Self { job, input, properties: Arc::new(properties) }
    }
}

impl DisplayAs for WriteExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "WriteExec: {}", self.job.spec.store.location())
    }
}

impl ExecutionPlan for WriteExec {
    fn name(&self) -> &str {
        "WriteExec"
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
        let input = children.pop().ok_or_else(|| Error::internal("A write has no input."))?;
        Ok(Arc::new(Self::of_job(Arc::clone(&self.job), input)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> PlanResult<SendableRecordBatchStream> {
        let input = self.input.execute(partition, Arc::clone(&context))?;
        let (task, schema) = (Task::new(Arc::clone(&self.job), partition, &context), self.schema());
        let job = Arc::clone(&self.job);
        let written = async move {
            // One partition that does not end spoils all that this process writes for the job.
            let mut unfinished = Unfinished::of(&job);
            let adds = task.run(input, context).await?;
            unfinished.finish();
            let lines = adds.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>();
            let lines = StringViewArray::from_iter_values(lines.map_err(json)?);
            Ok(RecordBatch::try_new(schema, vec![Arc::new(lines)])?)
        };
        Ok(streams::with_schema(self.schema(), futures::stream::once(written)))
    }
}

fn json(cause: serde_json::Error) -> Error {
    Error::internal(format!("An add action did not survive as JSON: {cause}"))
}
