//! Rearranges running streams for the writer.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::datatypes::{DataType as Arrow, Field, Fields, Schema, SchemaRef};
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result as PlanResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use deltawire_types::{Error, Result};
use futures::future::try_join_all;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::watch;

/// An input below this size is written by one task.
const SMALL_INPUT_BYTES: usize = 16 << 20;

/// A setting of a task: the sort to use in place of DataFusion's.
pub struct Sorter(
    pub fn(SendableRecordBatchStream, LexOrdering, Arc<TaskContext>) -> SendableRecordBatchStream,
);

/// Starts `input`. If it soon ends, all its rows come back in order in a single partition.
pub async fn merge_if_small(
    input: Arc<dyn ExecutionPlan>,
    context: &Arc<TaskContext>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let count = input.output_partitioning().partition_count();
    if count == 1 {
        return Ok(input);
    }
    let seen = watch::Sender::new(0);
    let start = |partition| {
        let task =
            SpawnedTask::spawn(peek(input.execute(partition, Arc::clone(context))?, seen.clone()));
        Ok(async { task.join().await.map_err(|cause| Error::internal(cause.to_string()))? })
    };
    let mut streams = try_join_all((0..count).map(start).collect::<Result<Vec<_>>>()?).await?;
    if *seen.borrow() < SMALL_INPUT_BYTES {
        streams = vec![with_schema(input.schema(), stream::iter(streams).flatten())];
    }
    as_plan(input.schema(), streams)
}

/// Reads until the stream ends or all streams together prove large, and puts the rows back.
async fn peek(
    mut input: SendableRecordBatchStream,
    seen: watch::Sender<usize>,
) -> Result<SendableRecordBatchStream> {
    let mut watcher = seen.subscribe();
    let mut batches = Vec::new();
    loop {
        let batch = tokio::select! {
            biased;
            _ = watcher.wait_for(|bytes| *bytes >= SMALL_INPUT_BYTES) => break,
            batch = input.try_next() => batch?,
        };
        let Some(batch) = batch else {
            return Ok(with_schema(input.schema(), stream::iter(batches).map(Ok)));
        };
        seen.send_modify(|bytes| *bytes += batch.get_array_memory_size());
        batches.push(batch);
    }
    Ok(prepend(batches, input))
}

pub fn prepend(
    first: Vec<RecordBatch>,
    rest: SendableRecordBatchStream,
) -> SendableRecordBatchStream {
    with_schema(rest.schema(), stream::iter(first).map(Ok).chain(rest))
}

/// A stable sort that spills. It appends a column of row numbers.
pub fn sort(
    input: SendableRecordBatchStream,
    keys: &[usize],
    context: Arc<TaskContext>,
) -> Result<SendableRecordBatchStream> {
    let mut fields = input.schema().fields().to_vec();
    let keys: Vec<_> = keys.iter().copied().chain([fields.len()]).collect();
    fields.push(Arc::new(Field::new("__deltawire_arrival", Arrow::UInt64, false)));
    let schema = Arc::new(Schema::new(Fields::from(fields)));
    let order = schema.project(&keys)?;
    let order =
        order.fields().iter().zip(keys).map(|(field, at)| {
            PhysicalSortExpr::new_default(Arc::new(Column::new(field.name(), at)))
        });
    let order = LexOrdering::new(order).ok_or_else(|| Error::internal("A sort has no keys."))?;
    let (numbered_schema, mut next) = (Arc::clone(&schema), 0);
    let numbered = input.map(move |batch| {
        let (_, mut columns, rows) = batch?.into_parts();
        columns.push(Arc::new(UInt64Array::from_iter_values(next..next + rows as u64)));
        next += rows as u64;
        Ok(RecordBatch::try_new(Arc::clone(&numbered_schema), columns)?)
    });
    let numbered = with_schema(Arc::clone(&schema), numbered);
    match context.session_config().get_extension::<Sorter>() {
        Some(sorter) => Ok(sorter.0(numbered, order, context)),
        None => Ok(SortExec::new(order, as_plan(schema, vec![numbered])?).execute(0, context)?),
    }
}

pub fn with_schema(
    schema: SchemaRef,
    batches: impl Stream<Item = PlanResult<RecordBatch>> + Send + 'static,
) -> SendableRecordBatchStream {
    Box::pin(RecordBatchStreamAdapter::new(schema, batches))
}

pub fn as_plan(
    schema: SchemaRef,
    streams: Vec<SendableRecordBatchStream>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let started = |stream| {
        Arc::new(Started { schema: Arc::clone(&schema), stream: Mutex::new(Some(stream)) }) as _
    };
    let partitions = streams.into_iter().map(started).collect();
    Ok(Arc::new(StreamingTableExec::try_new(schema, partitions, None, [], false, None)?))
}

struct Started {
    schema: SchemaRef,
    stream: Mutex<Option<SendableRecordBatchStream>>,
}

impl fmt::Debug for Started {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Started")
    }
}

impl PartitionStream for Started {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        self.stream.lock().take().unwrap_or_else(|| {
            let error = Error::internal("The input of a write was read twice.");
            with_schema(Arc::clone(&self.schema), stream::iter([Err(error.into())]))
        })
    }
}
