//! A join finds out while it runs whether its build side fits in memory.
//!
//! If it does, DataFusion's join runs on it as planned. If not, both sides
//! are dealt into `buckets` on disk by their keys, and `pairs` joins one bucket after another.

mod asking;
mod buckets;
mod kind;
mod pairs;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};

use arrow::array::{AsArray, RecordBatch};
use datafusion::common::JoinSide;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::ExecutionPlanProperties;
use deltawire_delta::scan::batch_of;
use deltawire_types::{Error, Result};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use itertools::Itertools;
use parking_lot::Mutex;

use self::buckets::{Buckets, Dealer};
pub(super) use self::kind::Join;
use self::pairs::Pair;
use super::{fed, first_rows, run, side_by_side, sort, start_all};
use crate::memory::{
    BATCH_ROWS, Batches, Gathered, copied_bytes, may_spill, prepaid, rows_to_copy,
};

const FEW_BUFFERS: usize = 4;
const SHORT_TEXT_BYTES: usize = 256;
/// A row's part of a hash table, on average.
const TABLE_BYTES_PER_ROW: usize = 32;

/// The output of each partition, until that takes it.
type Outputs = Arc<Mutex<Vec<Option<Batches>>>>;

/// All partitions of a join decide together, as they may share a table.
#[derive(Default)]
pub(super) struct Running(Mutex<Option<Shared<BoxFuture<'static, Result<Outputs>>>>>);

/// One partition of the build side.
enum Built {
    Held(Gathered),
    Dealt(Buckets),
}

/// The memory of a join that fits. It is freed when the last partition ends.
struct Tables {
    /// Each with what it needs once its table is built.
    memory: Vec<(MemoryReservation, usize)>,
    settled: Once,
}

/// The size of the rows that a table is built from.
#[derive(Clone, Copy)]
struct Size {
    rows: usize,
    copied_bytes: usize,
}

impl Size {
    /// A large row may be copied into every row of a batch.
    fn batch_rows(self) -> usize {
        rows_to_copy(self.copied_bytes / self.rows.max(1))
    }
}

/// While the table is built, the rows are there twice.
fn cost(bytes: usize, rows: usize) -> usize {
    2 * bytes + TABLE_BYTES_PER_ROW * rows
}

/// The task for a join whose `table` is paid for.
fn for_table(task: &TaskContext, table: Size) -> Arc<TaskContext> {
    let config = task.session_config().clone();
    match table.batch_rows() {
        BATCH_ROWS => prepaid(task, config),
        fewer => prepaid(task, config.with_batch_size(fewer)),
    }
}

impl Running {
    pub fn partition(&self, join: Join, at: usize, task: Arc<TaskContext>) -> Result<Batches> {
        let mut running = self.0.lock();
        let outputs = match &*running {
            Some(outputs) => outputs.clone(),
            None => {
                let outputs = outputs(join, task)
                    .map_ok(|all| Arc::new(Mutex::new(all.into_iter().map(Some).collect())));
                running.insert(outputs.boxed().shared()).clone()
            }
        };
        let own = move |outputs: Result<Outputs>| {
            let own = outputs?.lock().get_mut(at).and_then(Option::take);
            own.ok_or_else(|| Error::internal("A partition of a join was read twice."))
        };
        Ok(outputs.map(own).try_flatten_stream().boxed())
    }
}

async fn outputs(join: Join, task: Arc<TaskContext>) -> Result<Vec<Batches>> {
    let build = start_all(&join.build, &task)?;
    let overflows = Arc::new(AtomicBool::new(false));
    let gather = |rows| gather(join.clone(), rows, Arc::clone(&overflows), Arc::clone(&task));
    let built = side_by_side(build.into_iter().map(gather).collect()).await?;
    // Only now, so that its scans can skip what the keys of the build side rule out.
    let probe = start_all(&join.probe, &task)?;
    if !overflows.load(Ordering::Relaxed) {
        let held = built.into_iter().filter_map(|built| match built {
            Built::Held(rows) => Some(rows),
            Built::Dealt(_) => None,
        });
        return in_memory(&join, held.collect(), probe, &task);
    }

    let deal_rest = |built| {
        let dealer = Dealer::new(&join, JoinSide::Left, 0, &task);
        async move {
            match built {
                Built::Held(rows) => dealer?.deal_held(rows, fed::stream_of(Vec::new())).await,
                Built::Dealt(buckets) => Ok(buckets),
            }
        }
    };
    let build = side_by_side(built.into_iter().map(deal_rest).collect()).await?;
    let deal = |rows| Ok::<_, Error>(Dealer::new(&join, JoinSide::Right, 0, &task)?.deal(rows));
    let probe = side_by_side(probe.into_iter().map(deal).try_collect()?).await?;
    let output = |partition| {
        let pairs = Pair::of_partition(&join, partition, &build, &probe);
        let mut rows = pairs::join_all(join.clone(), pairs, Arc::clone(&task));
        // The plan may count on the order of the probe side.
        if let Some(order) = join.node.output_ordering() {
            rows = sort::sorted(rows, join.node.schema(), order.clone(), Arc::clone(&task));
        }
        first_rows(rows, join.node.fetch())
    };
    Ok((0..probe.len()).map(output).collect())
}

async fn gather(
    join: Join,
    mut input: Batches,
    overflows: Arc<AtomicBool>,
    task: Arc<TaskContext>,
) -> Result<Built> {
    let mut rows = Gathered::new(may_spill("a join", &task), cost);
    while let Some(batch) = input.try_next().await? {
        if !rows.push(with_few_buffers(batch)?)? || overflows.load(Ordering::Relaxed) {
            overflows.store(true, Ordering::Relaxed);
            let dealer = Dealer::new(&join, JoinSide::Left, 0, &task)?;
            return dealer.deal_held(rows, input).await.map(Built::Dealt);
        }
    }
    Ok(Built::Held(rows))
}

/// A table lists the text buffers of all its batches, and each batch of output copies that list. So
/// that a chain of joins does not multiply the lists, short texts move to a buffer of their own.
fn with_few_buffers(batch: RecordBatch) -> Result<RecordBatch> {
    let (schema, mut columns, rows) = batch.into_parts();
    for column in &mut columns {
        if let Some(texts) = column.as_string_view_opt()
            && texts.data_buffers().len() > FEW_BUFFERS
            && texts.total_buffer_bytes_used() <= rows * SHORT_TEXT_BYTES
        {
            *column = Arc::new(texts.gc());
        }
    }
    batch_of(&schema, columns, rows)
}

fn in_memory(
    join: &Join,
    held: Vec<Gathered>,
    probe: Vec<Batches>,
    task: &TaskContext,
) -> Result<Vec<Batches>> {
    let (rows, partitions) = (held.iter().map(Gathered::rows).sum(), probe.len());
    let columns = held.iter().flat_map(Gathered::batches).flat_map(|batch| batch.columns());
    let size = Size { rows, copied_bytes: columns.map(|column| copied_bytes(column)).sum() };
    let (mut build, mut memory) = (Vec::new(), Vec::new());
    for mut rows in held {
        let settled = rows.bytes() + TABLE_BYTES_PER_ROW * rows.rows();
        build.push(fed::stream_of(rows.take()));
        memory.push((rows.memory, settled));
    }
    let tables = Arc::new(Tables { memory, settled: Once::new() });
    let probe = probe.into_iter().map(|batches| {
        let tables = Arc::clone(&tables);
        join.paced(batches, size).inspect(move |_| tables.settle()).boxed()
    });
    let build = fed::like(&join.build, build.into_iter().enumerate());
    let planned = join.as_planned(build, fed::like(&join.probe, probe.enumerate()), rows)?;
    let task = for_table(task, size);
    let output = |partition| {
        Ok(super::holding(run(&planned, partition, Arc::clone(&task))?, Arc::clone(&tables)))
    };
    (0..partitions).map(output).collect()
}

impl Tables {
    fn settle(&self) {
        self.settled.call_once(|| self.memory.iter().for_each(|(held, bytes)| held.resize(*bytes)));
    }
}
