//! Deals one side of a join into buckets on disk, so that equal keys share a bucket.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::compute::interleave;
use arrow::datatypes::SchemaRef;
use datafusion::common::JoinSide;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use deltawire_types::Result;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::Join;
use crate::execution::bounded::{fed, holding, watched};
use crate::memory::{BATCH_ROWS, Batches, Gathered, Piece, Shelf, batch_of, may_spill, tight};

const BUCKET_BITS: u32 = 5;
const BUCKETS: usize = 1 << BUCKET_BITS;
/// This much is dealt at a time, so that each bucket gets pieces of a useful size.
const ROUND_BYTES: usize = 8 << 20;
/// An odd number whose multiples have all bits of the other factor in their highest.
const SPREAD: u64 = 0x9E37_79B9_7F4A_7C15;

/// A join without keys has a single bucket.
pub(super) type Buckets = Vec<Vec<Piece>>;

pub(super) struct Dealer {
    schema: SchemaRef,
    keys: Vec<PhysicalExprRef>,
    matches_nulls: bool,
    hasher: RandomState,
    shelf: Shelf,
    buckets: Buckets,
    task: Arc<TaskContext>,
}

impl Dealer {
    /// `depth` is the number of times that these rows have been dealt before.
    pub fn new(join: &Join, side: JoinSide, depth: u64, task: &Arc<TaskContext>) -> Result<Self> {
        let schema = if side == JoinSide::Left { &join.build } else { &join.probe }.schema();
        let keys = join.keys(side);
        Ok(Self {
            shelf: Shelf::new(Arc::clone(&schema), task)?,
            schema,
            buckets: vec![Vec::new(); if keys.is_empty() { 1 } else { BUCKETS }],
            keys,
            matches_nulls: join.matches_nulls(),
            hasher: RandomState::with_seed(SPREAD.wrapping_mul(depth + 1)),
            task: Arc::clone(task),
        })
    }

    pub async fn deal_held(self, mut held: Gathered, rest: Batches) -> Result<Buckets> {
        let held = watched(holding(fed::stream_of(held.take()), held.memory), &self.task, true);
        self.deal(held.chain(rest).boxed()).await
    }

    pub async fn deal(mut self, mut input: Batches) -> Result<Buckets> {
        let cost = |bytes, rows| bytes + rows * size_of::<(usize, usize)>();
        let mut round = Gathered::new(may_spill("a join", &self.task), cost);
        while let Some(batch) = input.try_next().await? {
            if !round.push(tight(batch, ROUND_BYTES / 4)?)? || round.memory.size() >= ROUND_BYTES {
                self.deal_round(&round.take())?;
            }
        }
        self.deal_round(&round.take())?;
        Ok(self.buckets)
    }

    fn deal_round(&mut self, batches: &[RecordBatch]) -> Result<()> {
        let mut places = vec![Vec::new(); self.buckets.len()];
        for (number, batch) in batches.iter().enumerate() {
            for (row, bucket) in self.buckets_of(batch)?.into_iter().enumerate() {
                places[bucket].push((number, row));
            }
        }
        let parts = |at| batches.iter().map(|batch| batch.column(at).as_ref()).collect_vec();
        let columns = (0..self.schema.fields().len()).map(parts).collect_vec();
        for (bucket, places) in self.buckets.iter_mut().zip(places) {
            for places in places.chunks(BATCH_ROWS) {
                let picked = columns.iter().map(|parts| interleave(parts, places)).try_collect()?;
                bucket.extend(self.shelf.put(batch_of(&self.schema, picked, places.len())?)?);
            }
        }
        Ok(())
    }

    fn buckets_of(&self, batch: &RecordBatch) -> Result<Vec<usize>> {
        if self.keys.is_empty() {
            return Ok(vec![0; batch.num_rows()]);
        }
        let keys: Vec<ArrayRef> = evaluate_expressions_to_arrays(&self.keys, batch)?;
        let mut hashes = vec![0; batch.num_rows()];
        create_hashes(&keys, &self.hasher, &mut hashes)?;
        let bucket = |hash: u64| (hash.wrapping_mul(SPREAD) >> (u64::BITS - BUCKET_BITS)) as usize;
        let mut buckets = hashes.into_iter().map(bucket).collect_vec();
        // NULL is often the commonest key. Where it matches nothing, any bucket will do.
        let nulls = keys.iter().filter(|_| !self.matches_nulls).map(|key| key.logical_nulls());
        let nulls = nulls.fold(None, |all, own| NullBuffer::union(all.as_ref(), own.as_ref()));
        for (turn, row) in nulls.iter().flatten().positions(|is_valid| !is_valid).enumerate() {
            buckets[row] = turn % BUCKETS;
        }
        Ok(buckets)
    }
}
