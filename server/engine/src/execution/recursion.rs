//! Runs a recursive common table expression: one query for each level, over the rows of the level
//! before. Rows are passed on as they come, so a `LIMIT` ends a recursion that has no end.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DataFusionError, TableReference};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use deltawire_types::{Error, ErrorKind, Result};
use futures::stream::BoxStream;
use futures::{TryFutureExt, TryStreamExt, stream};

use crate::Engine;
use crate::memory::{Gathered, must_fit};
use crate::resolve::Relation;

pub(crate) const LEVEL_LIMIT: &str = "spark.sql.cteRecursionLevelLimit";
pub(crate) const ROW_LIMIT: &str = "spark.sql.cteRecursionRowLimit";

#[derive(Clone)]
pub(crate) struct Recursion {
    pub schema: SchemaRef,
    pub engine: Arc<Engine>,
    pub first: Relation,
    pub step: Relation,
    /// The name under which `step` scans a [`placeholder`].
    pub scanned: TableReference,
    pub max_level: Option<u64>,
    pub max_rows: Option<u64>,
}

#[derive(Debug)]
struct Placeholder(SchemaRef);

struct Run {
    recursion: Recursion,
    level: u64,
    rows: u64,
    /// What is still to come of this level, and what has come.
    pending: BoxStream<'static, Result<RecordBatch>>,
    found: Gathered,
}

/// Stands for the level before. It is read only from where it could not be replaced.
pub(crate) fn placeholder(schema: &SchemaRef) -> Result<Arc<dyn TableProvider>> {
    let rows = Arc::new(Placeholder(Arc::clone(schema)));
    Ok(Arc::new(StreamingTable::try_new(Arc::clone(schema), vec![rows])?))
}

impl Recursion {
    fn step_over(&self, rows: Vec<RecordBatch>) -> Result<Relation> {
        let table = MemTable::try_new(Arc::clone(&self.schema), vec![rows])?;
        let source = provider_as_source(Arc::new(table));
        let plan = self.step.plan.clone().transform_down_with_subqueries(|node| {
            Ok(match node {
                LogicalPlan::TableScan(scan) if scan.table_name == self.scanned => {
                    let source = Arc::clone(&source);
                    Transformed::yes(LogicalPlan::TableScan(TableScan { source, ..scan }))
                }
                node => Transformed::no(node),
            })
        })?;
        Ok(Relation::new(plan.data, self.step.columns().to_vec()))
    }
}

impl Run {
    async fn advance(mut self) -> Result<Option<(RecordBatch, Self)>> {
        loop {
            match self.pending.try_next().await? {
                Some(batch) if batch.num_rows() == 0 => {}
                Some(batch) => {
                    self.rows += batch.num_rows() as u64;
                    if let Some(limit) = self.recursion.max_rows.filter(|most| self.rows >= *most) {
                        return Err(too_many_rows(limit));
                    }
                    let schema = Arc::clone(&self.recursion.schema);
                    let batch = RecordBatch::try_new(schema, batch.columns().to_vec())?;
                    self.found.push_or_fail(batch.clone())?;
                    return Ok(Some((batch, self)));
                }
                None if self.found.rows() == 0 => return Ok(None),
                None => {
                    self.level += 1;
                    if let Some(limit) = self.recursion.max_level.filter(|most| self.level > *most)
                    {
                        return Err(too_deep(limit));
                    }
                    // Small levels never wait, and the query could not be cancelled.
                    tokio::task::yield_now().await;
                    let step = self.recursion.step_over(self.found.take())?;
                    let engine = Arc::clone(&self.recursion.engine);
                    self.pending = engine.executor.run(step).await?.batches;
                }
            }
        }
    }
}

#[async_trait]
impl TableProvider for Recursion {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>, DataFusionError> {
        // As in Spark, a `LIMIT` takes the place of the setting.
        let max_rows = self.max_rows.filter(|_| limit.is_none());
        let rows = Arc::new(Self { max_rows, ..self.clone() });
        let table = StreamingTable::try_new(Arc::clone(&self.schema), vec![rows])?;
        table.scan(state, projection, filters, limit).await
    }
}

impl PartitionStream for Recursion {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, task: Arc<TaskContext>) -> SendableRecordBatchStream {
        let recursion = self.clone();
        // The level before is held as well.
        let found =
            Gathered::new(must_fit("one level of a recursion", &task), |bytes, _| 2 * bytes);
        let batches = async move {
            let pending = recursion.engine.executor.run(recursion.first.clone()).await?.batches;
            let run = Run { recursion, level: 0, rows: 0, pending, found };
            Ok::<_, Error>(stream::try_unfold(run, Run::advance))
        };
        let batches = batches.try_flatten_stream().map_err(DataFusionError::from);
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}

impl PartitionStream for Placeholder {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let error = Error::unsupported("a recursive reference from this part of a query");
        let batches = stream::iter([Err(DataFusionError::from(error))]);
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.0), batches))
    }
}

impl fmt::Debug for Recursion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Recursion")
    }
}

fn too_deep(limit: u64) -> Error {
    let message = format!(
        "The recursion has not ended after {limit} levels. If it will, allow more with \
         MAX RECURSION LEVEL or the setting {LEVEL_LIMIT}."
    );
    Error::new(ErrorKind::Execution, "RECURSION_LEVEL_LIMIT_EXCEEDED", "42836", message)
        .with("levelLimit", limit)
}

fn too_many_rows(limit: u64) -> Error {
    let message = format!(
        "The recursion has reached {limit} rows. Allow more with a LIMIT or the setting {ROW_LIMIT}."
    );
    Error::new(ErrorKind::Execution, "RECURSION_ROW_LIMIT_EXCEEDED", "42836", message)
        .with("rowLimit", limit)
}
