//! `range`: a column of evenly spaced integers, made as it is read.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{self as logical, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use deltawire_delta::scan::Stage;
use deltawire_functions::{self as functions, Typed};
use deltawire_syntax::plan::Expr;
use deltawire_types::{DataType, Error, ErrorKind, Result, ScalarValue, StructField, StructType};
use futures::{StreamExt, stream};

use super::Resolver;
use super::relation::Relation;
use super::transform::partition_count;

/// Unless their number is given, a range is cut into partitions, one for each core, only if each gets this many rows.
const MIN_PARTITION_ROWS: i128 = 1 << 20;
/// Progress through a partition is told in this many steps.
const TASKS_PER_PARTITION: i128 = 50;

#[derive(Clone, Debug)]
struct Slice {
    schema: SchemaRef,
    first: i128,
    step: i128,
    rows: i128,
    stage: Stage,
}

impl Resolver {
    pub(super) fn range(&mut self, args: &[Expr]) -> Result<Relation> {
        let numbers =
            args.iter().map(|arg| self.range_argument(arg)).collect::<Result<Vec<_>>>()?;
        let (start, end, step) = match numbers[..] {
            [end] => (0, end, 1),
            [start, end] => (start, end, 1),
            [start, end, step] | [start, end, step, _] => (start, end, step),
            _ => {
                return Err(Error::analysis(
                    "WRONG_NUM_ARGS.WITHOUT_SUGGESTION",
                    "42605",
                    format!("`range` takes 1 to 4 arguments, not {}.", args.len()),
                ));
            }
        };
        if step == 0 {
            return Err(Error::new(
                ErrorKind::IllegalArgument,
                "INVALID_PARAMETER_VALUE",
                "22023",
                "The step of a range cannot be 0.",
            ));
        }
        let rows = ((end - start + step - step.signum()) / step).max(0);
        let partitions = match numbers.get(3) {
            Some(count) if rows > 0 => partition_count(*count)? as i128,
            _ => (rows / MIN_PARTITION_ROWS).clamp(1, self.engine().cores() as i128),
        };
        let schema: StructType =
            [StructField::new("id", DataType::Long, false)].into_iter().collect();
        let stage = Stage::new((partitions * TASKS_PER_PARTITION) as u64);
        let slice = |partition: i128| {
            let (from, to) = (rows * partition / partitions, rows * (partition + 1) / partitions);
            Arc::new(Slice {
                schema: schema.to_arrow(),
                first: start + from * step,
                step,
                rows: to - from,
                stage,
            }) as Arc<dyn PartitionStream>
        };
        let table =
            StreamingTable::try_new(schema.to_arrow(), (0..partitions).map(slice).collect())?;
        let rows = usize::try_from(rows).unwrap_or(usize::MAX);
        self.scan("range", &schema, Arc::new(Counted { table, rows }))
    }

    fn range_argument(&mut self, arg: &Expr) -> Result<i128> {
        let number = self.constant(arg)?.map(|number| {
            functions::cast(&self.context, Typed::literal(number), &DataType::Long)?.constant()
        });
        match number.transpose()?.flatten() {
            Some(ScalarValue::Int64(Some(number))) => Ok(number.into()),
            _ => Err(Error::analysis(
                "NON_FOLDABLE_ARGUMENT",
                "42K08",
                "The arguments of `range` must be constant integers.",
            )),
        }
    }
}

/// Tells the planner of joins how many rows there are.
#[derive(Debug)]
struct Counted {
    table: StreamingTable,
    rows: usize,
}

#[async_trait]
impl TableProvider for Counted {
    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn table_type(&self) -> TableType {
        self.table.table_type()
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(Statistics::new_unknown(&self.schema()).with_num_rows(Precision::Exact(self.rows)))
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[logical::Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        self.table.scan(state, projection, filters, limit).await
    }
}

impl PartitionStream for Slice {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, task: Arc<TaskContext>) -> SendableRecordBatchStream {
        let slice = self.clone();
        let batch_rows = task.session_config().batch_size();
        let batch_count = (self.rows + batch_rows as i128 - 1) / batch_rows as i128;
        let batches = stream::iter(0..TASKS_PER_PARTITION).flat_map(move |number| {
            let start = |number| batch_count * number / TASKS_PER_PARTITION;
            let (slice, stage) = (slice.clone(), slice.stage);
            let batches = (start(number)..start(number + 1))
                .map(move |batch| slice.batch(batch * batch_rows as i128, batch_rows));
            stage.task(&task, 0, stream::iter(batches))
        });
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}

impl Slice {
    fn batch(&self, offset: i128, most_rows: usize) -> datafusion::error::Result<RecordBatch> {
        // Every value lies between the range's two ends, so wrapping arithmetic gives it exactly.
        let (start, step) = ((self.first + offset * self.step) as i64, self.step as i64);
        let rows = 0..(self.rows - offset).min(most_rows as i128) as i64;
        let values = Int64Array::from_iter_values(
            rows.map(|row| start.wrapping_add(row.wrapping_mul(step))),
        );
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), vec![Arc::new(values)])?)
    }
}
