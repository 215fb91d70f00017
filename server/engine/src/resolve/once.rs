//! Computes a plan once for all the parts of a query that read it, where a second run might give
//! other rows.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::{DataFusionError, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use deltawire_types::Result;
use futures::{TryFutureExt, TryStreamExt};
use tokio::sync::OnceCell;

use super::Resolver;
use super::relation::{fields_of, project};
use crate::Engine;
use crate::memory::{Kept, batch_of};

#[derive(Clone)]
struct Once {
    schema: SchemaRef,
    engine: Arc<Engine>,
    plan: LogicalPlan,
    rows: Arc<OnceCell<Kept>>,
}

impl Resolver {
    /// A plan with the same fields, whose rows are kept from their first use.
    pub(super) fn computed_once(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let originals = plan.schema().columns();
        let fields = plan.schema().fields().iter().enumerate().map(|(position, field)| {
            Field::new(format!("#{position}"), field.data_type().clone(), true)
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let engine = Arc::clone(self.engine());
        let once = Once { schema: Arc::clone(&schema), engine, plan, rows: Arc::default() };
        let source =
            provider_as_source(Arc::new(StreamingTable::try_new(schema, vec![Arc::new(once)])?));
        let name = TableReference::bare(self.fresh("once").name);
        let scan = LogicalPlanBuilder::scan(name, source, None)?.build()?;
        let fields = fields_of(&scan).into_iter().zip(originals);
        project(
            scan,
            fields.map(|(field, it)| field.alias_qualified(it.relation, it.name)).collect(),
        )
    }
}

impl Once {
    async fn compute(&self, task: Arc<TaskContext>) -> Result<Kept> {
        let plan = self.engine.executor.plan(self.plan.clone()).await?;
        let mut input = execute_stream(plan, Arc::clone(&task))?;
        let mut rows = Kept::new(&self.schema, &task);
        while let Some(batch) = input.try_next().await? {
            rows.push(batch_of(&self.schema, batch.columns().to_vec(), batch.num_rows())?, &task)?;
        }
        Ok(rows)
    }
}

impl PartitionStream for Once {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, task: Arc<TaskContext>) -> SendableRecordBatchStream {
        let once = self.clone();
        let batches = async move {
            let rows = once.rows.get_or_try_init(|| once.compute(task)).await?;
            Ok::<_, DataFusionError>(rows.read().err_into())
        };
        let schema = Arc::clone(&self.schema);
        Box::pin(RecordBatchStreamAdapter::new(schema, batches.try_flatten_stream()))
    }
}

impl fmt::Debug for Once {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Once")
    }
}
