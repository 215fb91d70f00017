//! Windows hold no more than one of their partitions at a time, and that must fit in memory.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{concat, partition as runs_of};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use deltawire_types::{Error, Result};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;

use super::{Plan, fed, holding, run};
use crate::memory::{BATCH_ROWS, Batches, Gathered, cut, must_fit, used_bytes};

const NAME: &str = "one partition of a window";
/// Small partitions are computed together, about this much at a time.
const CHUNK_BYTES: usize = 256 << 10;

/// Cuts rows that are sorted by `keys` where those change.
struct Chunks {
    input: Option<Batches>,
    keys: Vec<PhysicalSortExpr>,
    /// The last row so far, which may have begun the next chunk.
    last: Option<RecordBatch>,
    rest: Option<RecordBatch>,
    task: Arc<TaskContext>,
}

/// For frames that need the whole partition. DataFusion would hold all partitions together.
pub(super) fn by_partitions(
    node: &Plan,
    window: &WindowAggExec,
    partition: usize,
    task: Arc<TaskContext>,
) -> Result<Batches> {
    // A large batch may hold many small partitions, which need not fit together.
    let pieces = |batch| fed::stream_of(cut(batch, CHUNK_BYTES, used_bytes));
    let input = run(window.input(), partition, Arc::clone(&task))?;
    let input = Some(input.map_ok(pieces).try_flatten().boxed());
    let keys = window.partition_by_sort_keys()?;
    let chunks = Chunks { input, keys, last: None, rest: None, task: Arc::clone(&task) };
    let node = Arc::clone(node);
    let compute = move |chunk: Result<Gathered>| -> Result<Batches> {
        let mut chunk = chunk?;
        let rows = fed::run_on(&node, partition, fed::stream_of(chunk.take()), Arc::clone(&task))?;
        let slices = |all| fed::stream_of(cut(all, BATCH_ROWS, RecordBatch::num_rows));
        Ok(holding(rows.map_ok(slices).try_flatten().boxed(), chunk.memory))
    };
    Ok(stream::try_unfold(chunks, Chunks::next).map(compute).try_flatten().boxed())
}

/// For frames that move. Rows that have gone in and not yet come out count as held.
pub(super) fn metered(
    node: &Plan,
    window: &BoundedWindowAggExec,
    partition: usize,
    task: Arc<TaskContext>,
) -> Result<Batches> {
    let held = Arc::new(Mutex::new((must_fit(NAME, &task), 0)));
    let entering = Arc::clone(&held);
    let enter = move |batch: Result<RecordBatch>| {
        let (batch, (memory, rows)) = (batch?, &mut *entering.lock());
        memory.try_grow(2 * used_bytes(&batch))?;
        *rows += batch.num_rows();
        Ok(batch)
    };
    let leave = move |batch: &RecordBatch| {
        let (memory, rows) = &mut *held.lock();
        let left = rows.saturating_sub(batch.num_rows());
        memory.resize(memory.size() / (*rows).max(1) * left);
        *rows = left;
    };
    let input = run(window.input(), partition, Arc::clone(&task))?.map(enter).boxed();
    Ok(fed::run_on(node, partition, input, task)?.inspect_ok(leave).boxed())
}

impl Chunks {
    async fn next(mut self) -> Result<Option<(Gathered, Self)>> {
        // The rows are copied into one batch, and each result is first a scalar of its own.
        let cost = |bytes, rows| 2 * bytes + 64 * rows;
        let mut chunk = Gathered::new(must_fit(NAME, &self.task), cost);
        self.rest.take().map_or(Ok(()), |rest| chunk.push_or_fail(rest))?;
        while let Some(input) = &mut self.input {
            let Some(batch) = input.try_next().await? else {
                self.input = None;
                break;
            };
            let Some(last_row) = batch.num_rows().checked_sub(1) else { continue };
            let before = self.last.replace(batch.slice(last_row, 1));
            if let Some(before) = before.filter(|_| chunk.bytes() >= CHUNK_BYTES)
                && let Some(start) = self.last_start(&before, &batch)?
            {
                chunk.push_or_fail(batch.slice(0, start))?;
                self.rest = Some(batch.slice(start, batch.num_rows() - start));
                break;
            }
            chunk.push_or_fail(batch)?;
        }
        Ok((chunk.rows() > 0).then_some((chunk, self)))
    }

    /// The last row of `batch` whose keys differ from those of the row before.
    fn last_start(&self, before: &RecordBatch, batch: &RecordBatch) -> Result<Option<usize>> {
        let both = |key: &PhysicalSortExpr| {
            let values = |rows| key.evaluate_to_sort_column(rows).map(|column| column.values);
            Ok::<_, Error>(concat(&[&values(before)?, &values(batch)?])?)
        };
        let keys: Vec<ArrayRef> = self.keys.iter().map(both).try_collect()?;
        if keys.is_empty() {
            return Ok(None);
        }
        Ok(runs_of(&keys)?.ranges().last().and_then(|run| run.start.checked_sub(1)))
    }
}
