//! Operators with state. Each runs its input as a query of its own, before the rest of the batch,
//! and holds the rows that it emits for the scan that stands in its place.

mod aggregate;
mod deduplicate;

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType as Arrow, Field, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::TableReference;
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, LogicalPlanBuilder, Projection};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use deltawire_syntax::plan::OutputMode;
use deltawire_types::{Result, conform};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use self::aggregate::Grouping;
use self::deduplicate::Deduplication;
use super::checkpoint::Planned;
use super::state::{Layout, State};
use crate::execution::Executor;
use crate::memory::{Batches, Kept, batch_of};

#[derive(Clone)]
pub(crate) struct Operator(Arc<Shared>);

struct Shared {
    kind: Kind,
    input: LogicalPlan,
    /// The field of the input that has the event time.
    time: Option<usize>,
    schema: SchemaRef,
    emitted: OnceLock<Kept>,
}

enum Kind {
    Aggregate(Grouping),
    Deduplicate(Deduplication),
}

/// What one batch did to an operator's state.
#[derive(Default)]
pub(super) struct Tally {
    /// Rows, or for an aggregate groups.
    pub late: usize,
    pub updated: usize,
    pub removed: usize,
    pub millis: u128,
}

/// One batch at one operator.
struct Run<'a> {
    input: Batches,
    state: &'a mut State,
    /// In microseconds, as event times are.
    late: i64,
    watermark: i64,
    task: Arc<TaskContext>,
    schema: SchemaRef,
    emitted: Kept,
    tally: Tally,
}

impl Operator {
    /// `time` is the key that has the event time.
    pub fn aggregate(aggregate: &Aggregate, time: Option<usize>) -> Result<Self> {
        let (grouping, input) = Grouping::new(aggregate, time)?;
        let schema = numbered(aggregate.schema.fields().iter().map(|it| it.data_type().clone()));
        Ok(Self::new(Kind::Aggregate(grouping), input, time, schema))
    }

    /// `time` is the column that has the event time. A key is kept until the watermark has passed
    /// that by `kept_millis`.
    pub fn deduplicate(
        input: LogicalPlan,
        columns: Vec<Expr>,
        keys: Vec<Expr>,
        time: Option<usize>,
        kept_millis: Option<i64>,
        within_watermark: bool,
    ) -> Result<Self> {
        let width = columns.len();
        let input = projected(input, columns.into_iter().chain(keys))?;
        let types = types_of(&input);
        let (columns, keys) = types.split_at(width);
        let (keys, takes_late_rows) = (keys.to_vec(), OnceLock::new());
        let kind =
            Deduplication { keys, width, time, kept_millis, within_watermark, takes_late_rows };
        Ok(Self::new(Kind::Deduplicate(kind), input, time, numbered(columns.iter().cloned())))
    }

    fn new(kind: Kind, input: LogicalPlan, time: Option<usize>, schema: SchemaRef) -> Self {
        Self(Arc::new(Shared { kind, input, time, schema, emitted: OnceLock::new() }))
    }

    /// As Spark calls it.
    pub fn name(&self) -> &'static str {
        match &self.0.kind {
            Kind::Aggregate(_) => "stateStoreSave",
            Kind::Deduplicate(it) if it.within_watermark => "dedupeWithinWatermark",
            Kind::Deduplicate(_) => "dedupe",
        }
    }

    pub fn table(&self) -> Result<Arc<dyn TableProvider>> {
        let schema = Arc::clone(&self.0.schema);
        Ok(Arc::new(StreamingTable::try_new(schema, vec![Arc::new(self.clone())])?))
    }

    pub fn scan(&self, name: String) -> Result<LogicalPlan> {
        let table = provider_as_source(self.table()?);
        Ok(LogicalPlanBuilder::scan(TableReference::bare(name), table, None)?.build()?)
    }

    pub(super) fn input(&self) -> &LogicalPlan {
        &self.0.input
    }

    pub(super) fn is_aggregate(&self) -> bool {
        matches!(self.0.kind, Kind::Aggregate(_))
    }

    pub(super) fn has_event_time(&self) -> bool {
        self.0.time.is_some()
    }

    /// The event time, if no key expires by it.
    pub(super) fn optional_time(&self) -> Option<usize> {
        let Kind::Deduplicate(it) = &self.0.kind else { return None };
        it.time.filter(|_| it.kept_millis.is_none())
    }

    pub(super) fn drop_optional_time(&self) {
        if let (Kind::Deduplicate(it), Some(_)) = (&self.0.kind, self.optional_time()) {
            let _ = it.takes_late_rows.set(());
        }
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn layout(&self) -> Result<Layout> {
        let (keys, values, functions) = match &self.0.kind {
            Kind::Aggregate(it) => (it.keys.clone(), it.state_types()?, it.function_names()),
            Kind::Deduplicate(it) => (it.keys.clone(), Vec::new(), Vec::new()),
        };
        Ok(Layout { operator: self.name(), functions, keys, values })
    }

    pub(super) async fn run(
        &self,
        executor: &Executor,
        state: &mut State,
        mode: OutputMode,
        batch: &Planned,
    ) -> Result<Tally> {
        let (Shared { kind, input, schema, emitted, .. }, started) = (&*self.0, Instant::now());
        let (task, stored) = (executor.task_context(), numbered(types_of(input)));
        let conformed = move |batch: Result<RecordBatch>| {
            batch.and_then(|batch| in_schema(&stored, batch.columns(), batch.num_rows()))
        };
        let mut run = Run {
            input: executor.batches(input.clone()).await?.map(conformed).boxed(),
            state,
            late: batch.late_millis.saturating_mul(1000),
            watermark: batch.watermark_millis.saturating_mul(1000),
            emitted: Kept::new(schema, &task),
            task,
            schema: Arc::clone(schema),
            tally: Tally::default(),
        };
        match kind {
            Kind::Aggregate(grouping) => grouping.run(&mut run, mode).await?,
            Kind::Deduplicate(deduplication) => deduplication.run(&mut run).await?,
        }
        let _ = emitted.set(run.emitted);
        Ok(Tally { millis: started.elapsed().as_millis(), ..run.tally })
    }
}

impl Run<'_> {
    fn emit(&mut self, columns: &[ArrayRef], rows: usize) -> Result<()> {
        if rows == 0 {
            return Ok(());
        }
        self.emitted.push(in_schema(&self.schema, columns, rows)?, &self.task)
    }
}

impl PartitionStream for Operator {
    fn schema(&self) -> &SchemaRef {
        &self.0.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = self.0.emitted.get().map_or_else(|| stream::empty().boxed(), Kept::read);
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.0.schema), batches.err_into()))
    }
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

fn projected(input: LogicalPlan, fields: impl Iterator<Item = Expr>) -> Result<LogicalPlan> {
    let fields = fields.enumerate().map(|(at, field)| field.alias(format!("#{at}"))).collect();
    Ok(LogicalPlan::Projection(Projection::try_new(fields, Arc::new(input))?))
}

fn types_of(plan: &LogicalPlan) -> Vec<Arrow> {
    plan.schema().fields().iter().map(|field| field.data_type().clone()).collect()
}

pub(super) fn numbered(types: impl IntoIterator<Item = Arrow>) -> SchemaRef {
    let field = |(at, data_type): (usize, Arrow)| Field::new(at.to_string(), data_type, true);
    Arc::new(Schema::new(types.into_iter().enumerate().map(field).collect_vec()))
}

fn in_schema(schema: &SchemaRef, columns: &[ArrayRef], rows: usize) -> Result<RecordBatch> {
    let columns = columns.iter().zip(schema.fields());
    let columns =
        columns.map(|(column, field)| conform(column, field.data_type())).try_collect()?;
    batch_of(schema, columns, rows)
}
