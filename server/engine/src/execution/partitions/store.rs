//! Rows dealt into buckets, each in the order of the input. Past a budget they go to one file.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::interleave;
use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use deltawire_types::{Error, Result};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;

use super::{BATCH_ROWS, Batches, batch_of};
use crate::execution::in_order::is_entangled;
use crate::memory::{self, Shelf, may_spill};

/// The most that one store holds in memory, even if the pool has more.
const MEMORY_BYTES: usize = 512 << 20;
/// This much is dealt at a time, so that each bucket gets batches of a useful size.
const RUN_BYTES: usize = 16 << 20;

/// Gives the bucket of each row, for the batches of one partition in turn.
pub(super) type Dealer = Box<dyn FnMut(&RecordBatch) -> Result<Vec<usize>> + Send>;

pub(super) struct Source {
    pub partitions: usize,
    pub task: Arc<TaskContext>,
    at_once: usize,
    open: Box<dyn Fn(usize) -> Result<Batches> + Send + Sync>,
}

pub(super) struct Store {
    buckets: Vec<Vec<Piece>>,
    pub bytes: usize,
    space: Arc<Space>,
}

#[derive(Clone)]
enum Piece {
    Held(RecordBatch),
    Spilled(memory::Piece),
}

struct Space {
    task: Arc<TaskContext>,
    memory: MemoryReservation,
    shelf: Mutex<Option<Arc<Shelf>>>,
}

/// What one partition of the input was dealt into.
#[derive(Default)]
struct Dealt {
    pieces: Vec<(usize, Piece)>,
    bytes: usize,
}

/// Batches that wait to be dealt, and each bucket's places in them.
#[derive(Default)]
struct Run {
    batches: Vec<RecordBatch>,
    places: BTreeMap<usize, Vec<(usize, usize)>>,
    bytes: usize,
    rows: usize,
}

impl Source {
    pub fn of_plan(plan: Arc<dyn ExecutionPlan>, task: Arc<TaskContext>) -> Self {
        let partitions = plan.output_partitioning().partition_count();
        let at_once = if is_entangled(&plan) {
            partitions
        } else {
            task.session_config().target_partitions()
        };
        let context = Arc::clone(&task);
        let open = move |partition| -> Result<Batches> {
            Ok(plan.execute(partition, Arc::clone(&context))?.err_into().boxed())
        };
        Self { partitions, task, at_once, open: Box::new(open) }
    }

    pub fn of_store(store: Arc<Store>) -> Self {
        let (partitions, task) = (store.buckets.len(), Arc::clone(&store.space.task));
        let at_once = task.session_config().target_partitions();
        let open = move |bucket: usize| -> Result<Batches> { Ok(store.read(bucket..bucket + 1)) };
        Self { partitions, task, at_once, open: Box::new(open) }
    }
}

impl Store {
    pub async fn fill(
        source: Source,
        buckets: usize,
        dealer: Box<dyn Fn(usize) -> Dealer + Send + Sync>,
    ) -> Result<Arc<Self>> {
        let Source { partitions, task, at_once, open } = source;
        let memory = may_spill("a shuffle", &task);
        let space = Arc::new(Space { task, memory, shelf: Mutex::new(None) });
        let mut store = Self { buckets: vec![Vec::new(); buckets], bytes: 0, space };
        let space = Arc::clone(&store.space);
        let start = move |partition: usize| {
            let work = deal_partition(open(partition), dealer(partition), Arc::clone(&space));
            SpawnedTask::spawn(work).join_unwind()
        };
        let mut dealt = stream::iter(0..partitions).map(start).buffered(at_once.max(1)).boxed();
        while let Some(outcome) = dealt.next().await {
            let Dealt { pieces, bytes } =
                outcome.map_err(|cause| Error::internal(cause.to_string()))??;
            store.bytes += bytes;
            for (bucket, piece) in pieces {
                let missing = || Error::internal("A row was dealt to no bucket.");
                store.buckets.get_mut(bucket).ok_or_else(missing)?.push(piece);
            }
        }
        Ok(Arc::new(store))
    }

    /// The number of rows in each bucket.
    pub fn rows(&self) -> impl Iterator<Item = usize> {
        let rows = |piece: &Piece| match piece {
            Piece::Held(batch) => batch.num_rows(),
            Piece::Spilled(piece) => piece.rows,
        };
        self.buckets.iter().map(move |pieces| pieces.iter().map(rows).sum())
    }

    pub fn read(&self, buckets: Range<usize>) -> Batches {
        let pieces = self.buckets.get(buckets).unwrap_or_default().concat();
        let load = |piece| match piece {
            Piece::Held(batch) => stream::iter([Ok(batch)]).boxed(),
            Piece::Spilled(piece) => Shelf::read(vec![piece]),
        };
        stream::iter(pieces).flat_map(load).boxed()
    }
}

async fn deal_partition(
    batches: Result<Batches>,
    mut dealer: Dealer,
    space: Arc<Space>,
) -> Result<Dealt> {
    let (mut batches, mut dealt, mut run) = (batches?, Dealt::default(), Run::default());
    while let Some(batch) = batches.try_next().await? {
        let number = run.batches.len();
        for (row, bucket) in dealer(&batch)?.into_iter().enumerate() {
            run.places.entry(bucket).or_default().push((number, row));
        }
        run.rows += batch.num_rows();
        run.bytes += batch.get_array_memory_size();
        run.batches.push(batch);
        if run.bytes + run.rows * size_of::<(usize, usize)>() >= RUN_BYTES {
            std::mem::take(&mut run).deal(&space, &mut dealt)?;
        }
    }
    run.deal(&space, &mut dealt)?;
    Ok(dealt)
}

impl Run {
    fn deal(self, space: &Space, dealt: &mut Dealt) -> Result<()> {
        let Some(schema) = self.batches.first().map(RecordBatch::schema) else { return Ok(()) };
        let fits = space.memory.size() + self.bytes <= MEMORY_BYTES
            && space.memory.try_grow(self.bytes).is_ok();
        dealt.bytes += self.bytes;
        for (bucket, places) in &self.places {
            let batches: Vec<_> = if fits && places.len() == self.rows {
                self.batches.clone()
            } else {
                places.chunks(BATCH_ROWS).map(|places| self.pick(&schema, places)).try_collect()?
            };
            for batch in batches {
                let pieces = if fits { vec![Piece::Held(batch)] } else { space.spill(batch)? };
                dealt.pieces.extend(pieces.into_iter().map(|piece| (*bucket, piece)));
            }
        }
        Ok(())
    }

    fn pick(&self, schema: &SchemaRef, places: &[(usize, usize)]) -> Result<RecordBatch> {
        let column = |at: usize| {
            let parts = self.batches.iter().map(|batch| batch.column(at).as_ref()).collect_vec();
            interleave(&parts, places)
        };
        batch_of(schema, (0..schema.fields().len()).map(column).try_collect()?, places.len())
    }
}

impl Space {
    fn spill(&self, batch: RecordBatch) -> Result<Vec<Piece>> {
        let shelf = match &mut *self.shelf.lock() {
            Some(shelf) => Arc::clone(shelf),
            none => Arc::clone(none.insert(Arc::new(Shelf::new(batch.schema(), &self.task)?))),
        };
        Ok(shelf.put(batch)?.into_iter().map(Piece::Spilled).collect())
    }
}
