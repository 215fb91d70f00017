//! A sort of any size: runs that fit in memory are sorted and shelved, and then merged.
//!
//! DataFusion's own spilling counts batches in rows and strings by the pages that they keep alive,
//! and fails if memory is refused in the middle of a merge.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::streaming_merge::StreamingMergeBuilder;
use deltawire_delta::write::Sorter;
use deltawire_types::Result;
use futures::{StreamExt, TryFutureExt, TryStreamExt};

use super::{Plan, fed, first_rows, holding, in_copyable_slices, run, watched, with_schema};
use crate::memory::{
    BATCH_ROWS, Batches, Gathered, Piece, Shelf, may_spill, must_fit, prepaid, tight,
};

/// Up to this many first rows are kept in a heap, which cannot spill.
pub(super) const MAX_HEAP_ROWS: usize = 100_000;
const MIN_RUNS_PER_MERGE: usize = 4;
/// The size of the batches that a sort yields.
const BATCH_BYTES: usize = 1 << 20;

/// A setting of a task: the most memory for one run, even if the pool has more.
pub(crate) struct RunLimit(pub usize);

struct Sort {
    schema: SchemaRef,
    order: LexOrdering,
    task: Arc<TaskContext>,
}

pub(super) fn is_large(sort: &SortExec) -> bool {
    sort.fetch().is_none_or(|rows| rows > MAX_HEAP_ROWS)
}

pub(super) fn execute(
    sort: &SortExec,
    partition: usize,
    task: Arc<TaskContext>,
) -> Result<Batches> {
    let input = run(sort.input(), partition, Arc::clone(&task))?;
    Ok(first_rows(sorted(input, sort.schema(), sort.expr().clone(), task), sort.fetch()))
}

/// This sort, for writers.
pub(crate) fn sorter() -> Sorter {
    Sorter(|input, order, task| {
        let schema = input.schema();
        let batches =
            sorted(input.err_into().boxed(), Arc::clone(&schema), order, Arc::clone(&task));
        with_schema(schema, watched(batches, &task, true))
    })
}

pub(super) fn sorted(
    input: Batches,
    schema: SchemaRef,
    order: LexOrdering,
    task: Arc<TaskContext>,
) -> Batches {
    let batches = Sort { schema, order, task }.all(in_copyable_slices(input)).try_flatten_stream();
    // A sorted batch has strings from all over its run, and would keep all of that alive.
    batches.map(|batch| tight(batch?, BATCH_BYTES)).boxed()
}

/// Beside the rows there is a copy of their keys.
fn cost(bytes: usize, rows: usize) -> usize {
    bytes + bytes / 2 + 16 * rows
}

fn batch_rows(bytes: usize, rows: usize) -> usize {
    (BATCH_BYTES / (bytes / rows.max(1)).max(1)).clamp(1, BATCH_ROWS)
}

impl Sort {
    async fn all(self, mut input: Batches) -> Result<Batches> {
        let limit = self.task.session_config().get_extension::<RunLimit>();
        let limit = limit.map_or(usize::MAX, |limit| limit.0);
        let mut gathered = Gathered::new(may_spill("a sort", &self.task), cost).writing_out();
        let mut runs = Vec::new();
        while let Some(batch) = input.try_next().await? {
            if !gathered.push(batch)? || gathered.bytes() > limit {
                runs.push(self.shelve(self.in_memory(&mut gathered)?).await?);
                gathered.memory.free();
            }
        }
        drop(input);
        let last = self.in_memory(&mut gathered)?;
        if runs.is_empty() {
            return Ok(holding(last, gathered.memory));
        }
        runs.push(self.shelve(last).await?);
        drop(gathered);
        self.merge_all(runs).await
    }

    fn in_memory(&self, gathered: &mut Gathered) -> Result<Batches> {
        let (bytes, rows) = (gathered.bytes(), gathered.rows());
        let mut config = self.task.session_config().clone();
        if bytes > BATCH_BYTES {
            config = config.with_batch_size(batch_rows(bytes, rows));
        }
        let input = fed::plain(Arc::clone(&self.schema), fed::stream_of(gathered.take()));
        let sort: Plan = Arc::new(SortExec::new(self.order.clone(), input));
        run(&sort, 0, prepaid(&self.task, config))
    }

    async fn shelve(&self, batches: Batches) -> Result<Vec<Piece>> {
        let shelf = Shelf::new(Arc::clone(&self.schema), &self.task)?;
        let (mut batches, mut pieces) = (watched(batches, &self.task, true), Vec::new());
        while let Some(batch) = batches.try_next().await? {
            pieces.extend(shelf.put(batch)?);
        }
        Ok(pieces)
    }

    async fn merge_all(&self, mut runs: Vec<Vec<Piece>>) -> Result<Batches> {
        runs.retain(|run| !run.is_empty());
        // A run is read a piece at a time. Its keys are copied, and the piece before may be in use.
        let per_run = 3 * runs.iter().flatten().map(Piece::bytes).max().unwrap_or(0);
        let memory = may_spill("a sort", &self.task);
        let mut at_once = runs.len().min(MIN_RUNS_PER_MERGE);
        memory.grow(at_once * per_run);
        while at_once < runs.len() && memory.try_grow(per_run).is_ok() {
            at_once += 1;
        }
        while runs.len() > at_once {
            let mut shorter = std::mem::take(&mut runs).into_iter();
            while shorter.len() > 0 {
                let merged = self.merge(shorter.by_ref().take(at_once).collect())?;
                runs.push(self.shelve(merged).await?);
            }
        }
        Ok(holding(self.merge(runs)?, memory))
    }

    fn merge(&self, mut runs: Vec<Vec<Piece>>) -> Result<Batches> {
        if runs.len() <= 1 {
            return Ok(Shelf::read(runs.pop().unwrap_or_default()));
        }
        let sizes = runs.iter().flatten().map(|piece| (piece.bytes(), piece.rows));
        let (bytes, rows) = sizes.fold((0, 0), |sum, piece| (sum.0 + piece.0, sum.1 + piece.1));
        let read = |run| with_schema(Arc::clone(&self.schema), Shelf::read(run));
        let merged = StreamingMergeBuilder::new()
            .with_streams(runs.into_iter().map(read).collect())
            .with_schema(Arc::clone(&self.schema))
            .with_expressions(&self.order)
            .with_metrics(BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0))
            .with_batch_size(batch_rows(bytes, rows))
            .with_round_robin_tie_breaker(false)
            .with_reservation(must_fit(
                "a merge",
                &prepaid(&self.task, self.task.session_config().clone()),
            ))
            .build()?;
        Ok(merged.err_into().boxed())
    }
}
