//! Rows that are computed once and read several times. Past a budget they go to disk.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::BatchCoalescer;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::TableReference;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, SpillFile, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use deltawire_types::{Result, StructField, StructType};
use futures::{TryStreamExt, stream};
use itertools::Itertools;

use crate::memory::{cut, may_spill, used_bytes};
use crate::resolve::{Relation, Resolver};

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 8 << 20;
const MEMORY_SETTING: &str = "spark.deltawire.change.memoryBytes";

pub(crate) struct Spool {
    /// Reads the rows again, under the names that they had.
    pub rows: Relation,
    pub count: u64,
    _memory: MemoryReservation,
}

impl Spool {
    /// Runs `rows`, of which only the columns stay within reach. `inspect` sees each batch.
    pub async fn fill(
        resolver: &mut Resolver,
        rows: Relation,
        mut inspect: impl FnMut(&RecordBatch) -> Result<()> + Send,
    ) -> Result<Self> {
        let budget = resolver.session().settings().get(MEMORY_SETTING);
        let budget: usize = budget.and_then(|bytes| bytes.parse().ok()).unwrap_or(0);
        let names = rows.names.clone();
        let numbered = names.columns.iter().enumerate();
        let numbered = numbered
            .map(|(at, column)| StructField::new(at.to_string(), column.data_type().clone(), true));
        let schema = numbered.collect::<StructType>().to_arrow();
        let task = resolver.executor().task_context();
        let (runtime, memory) = (task.runtime_env(), may_spill("the rows of a change", &task));
        let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        let disk = SpillManager::new(runtime, metrics, Arc::clone(&schema));

        let mut batches = resolver.executor().run(rows).await?.batches;
        // Coalescing also frees the pages that a few surviving strings would keep alive.
        let mut coalescer = BatchCoalescer::new(Arc::clone(&schema), BATCH_ROWS);
        let (mut held, mut files, mut bytes, mut count) = (Vec::new(), Vec::new(), 0, 0);
        let (mut has_ended, mut coalescing) = (false, 0);
        while !has_ended {
            match batches.try_next().await? {
                Some(batch) => {
                    inspect(&batch)?;
                    count += batch.num_rows() as u64;
                    for rows in cut(batch, BATCH_BYTES, used_bytes) {
                        coalescing += used_bytes(&rows);
                        coalescer.push_batch(rows)?;
                        if coalescing > BATCH_BYTES {
                            coalescer.finish_buffered_batch()?;
                            coalescing = 0;
                        }
                    }
                }
                None => {
                    has_ended = true;
                    coalescer.finish_buffered_batch()?;
                }
            }
            while let Some(batch) = coalescer.next_completed_batch() {
                bytes += batch.get_array_memory_size();
                held.push(batch);
            }
            let fits = bytes <= budget && memory.try_resize(bytes).is_ok();
            if !fits || (has_ended && !files.is_empty()) {
                let spill = || disk.spill_record_batch_and_finish(&held, "the rows of a change");
                files.extend(tokio::task::block_in_place(spill)?);
                (held, bytes) = (Vec::new(), 0);
                memory.free();
            }
        }

        let share = |length: usize| length.div_ceil(resolver.executor().cores()).max(1);
        let table: Arc<dyn TableProvider> = if files.is_empty() {
            let mut parts = held.chunks(share(held.len()).max(16)).map(<[_]>::to_vec).collect_vec();
            parts.resize(parts.len().max(1), Vec::new());
            Arc::new(MemTable::try_new(schema, parts)?)
        } else {
            let part =
                |files: &[_]| Arc::new(Spilled { disk: disk.clone(), files: files.to_vec() }) as _;
            Arc::new(StreamingTable::try_new(
                schema,
                files.chunks(share(files.len())).map(part).collect(),
            )?)
        };
        let qualifier = TableReference::bare(resolver.fresh("spool").name);
        let scan = LogicalPlanBuilder::scan(qualifier, provider_as_source(table), None)?;
        let fields = scan
            .schema()
            .columns()
            .into_iter()
            .zip(&names.columns)
            .unique_by(|(_, column)| &column.source);
        let fields = fields.map(|(field, column)| {
            Expr::Column(field).alias_qualified(column.source.relation.clone(), &column.source.name)
        });
        let plan = scan.project(fields.collect_vec())?.build()?;
        Ok(Self { rows: Relation { plan, names }, count, _memory: memory })
    }
}

struct Spilled {
    disk: SpillManager,
    files: Vec<Arc<dyn SpillFile>>,
}

impl PartitionStream for Spilled {
    fn schema(&self) -> &SchemaRef {
        self.disk.schema()
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let disk = self.disk.clone();
        let files =
            self.files.clone().into_iter().map(move |file| disk.read_spill_as_stream(file, None));
        Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(self.schema()),
            stream::iter(files).try_flatten(),
        ))
    }
}

impl fmt::Debug for Spilled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} files on disk", self.files.len())
    }
}
