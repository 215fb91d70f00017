//! Joins the buckets of two sides that are on disk.
//!
//! The table of a pair is built from its smaller side. If even that is too large, the pair is dealt
//! again. If that does not help, as one key has most rows, a side is joined a part at a time.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::{JoinSide, JoinType};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use deltawire_types::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::buckets::{Buckets, Dealer};
use super::{Join, Size, cost, for_table};
use crate::execution::bounded::{holding, run, watched};
use crate::memory::{Batches, Piece, Shelf, batch_of, may_spill, must_fit};

const MAX_DEALS: u64 = 4;

pub(super) struct Pair {
    left: Vec<Piece>,
    right: Vec<Piece>,
    deals: u64,
}

struct Work {
    join: Join,
    waiting: Vec<Pair>,
    task: Arc<TaskContext>,
}

pub(super) fn join_all(join: Join, waiting: Vec<Pair>, task: Arc<TaskContext>) -> Batches {
    stream::try_unfold(Work { join, waiting, task }, Work::next).try_flatten().boxed()
}

fn cost_of(pieces: &[Piece]) -> usize {
    pieces.iter().map(|piece| cost(piece.bytes(), piece.rows)).sum()
}

/// Whether a join of this kind must know of each row of `side` if it has any match at all.
fn tracks(kind: JoinType, side: JoinSide) -> bool {
    use JoinType::{Full, Left, LeftAnti, LeftMark, LeftSemi};
    let kind = if side == JoinSide::Left { kind } else { kind.swap() };
    matches!(kind, Left | Full | LeftSemi | LeftAnti | LeftMark)
}

impl Pair {
    /// The pairs whose rows one partition yields, given the buckets of all partitions.
    pub fn of_partition(join: &Join, own: usize, left: &[Buckets], right: &[Buckets]) -> Vec<Self> {
        let pair = |left: &Vec<Piece>, right| Self { left: left.clone(), right, deals: 1 };
        let shares_table = !join.is_partitioned();
        let left = left[if shares_table { 0 } else { own }].iter().enumerate();
        // The plan may count on a row staying in its partition, which then builds every table.
        let is_free =
            matches!(join.node.output_partitioning(), Partitioning::UnknownPartitioning(_))
                && join.node.equivalence_properties().constants().is_empty();
        if !shares_table || !(is_free || tracks(join.kind, JoinSide::Left)) {
            return left.map(|(bucket, left)| pair(left, right[own][bucket].clone())).collect();
        }
        let of_all = |bucket: usize| right.iter().flat_map(|it| &it[bucket]).cloned().collect();
        let dealt = left.skip(own).step_by(right.len());
        dealt.map(|(bucket, left)| pair(left, of_all(bucket))).collect()
    }

    fn side(&mut self, side: JoinSide) -> &mut Vec<Piece> {
        if side == JoinSide::Left { &mut self.left } else { &mut self.right }
    }

    fn least_cost(&self) -> usize {
        cost_of(&self.left).min(cost_of(&self.right))
    }

    fn yields_nothing(&self, kind: JoinType) -> bool {
        (self.left.is_empty() || self.right.is_empty() && !tracks(kind, JoinSide::Left))
            && (self.right.is_empty() || !tracks(kind, JoinSide::Right))
    }
}

impl Work {
    async fn next(mut self) -> Result<Option<(Batches, Self)>> {
        while let Some(mut pair) = self.waiting.pop() {
            if pair.yields_nothing(self.join.kind) {
                continue;
            }
            let swaps = self.join.can_swap() && cost_of(&pair.right) < cost_of(&pair.left);
            let smaller = if swaps { JoinSide::Right } else { JoinSide::Left };
            let (memory, fitting) = self.reserve(pair.side(smaller));
            if fitting == pair.side(smaller).len() {
                return Ok(Some((self.run(pair, smaller, memory)?, self)));
            }
            drop(memory);
            if pair.deals >= MAX_DEALS || self.join.keys(smaller).is_empty() {
                return Ok(Some((self.run_part(pair, smaller)?, self)));
            }
            self.deal_again(pair).await?;
        }
        Ok(None)
    }

    /// The memory for as many of `pieces` as fit, and their number. The first always does.
    fn reserve(&self, pieces: &[Piece]) -> (MemoryReservation, usize) {
        let memory = may_spill("a join", &self.task);
        let (first, rest) = pieces.split_at(pieces.len().min(1));
        memory.grow(cost_of(first));
        let fits = |piece: &&[Piece]| memory.try_grow(cost_of(piece)).is_ok();
        let count = first.len() + rest.chunks(1).take_while(fits).count();
        (memory, count)
    }

    async fn deal_again(&mut self, pair: Pair) -> Result<()> {
        let (before, Pair { left, right, deals }) = (pair.least_cost(), pair);
        let deal = |side, pieces| {
            let rows = watched(Shelf::read(pieces), &self.task, true);
            Dealer::new(&self.join, side, deals, &self.task).map(|dealer| dealer.deal(rows))
        };
        let (left, right) = (deal(JoinSide::Left, left)?, deal(JoinSide::Right, right)?);
        for (left, right) in left.await?.into_iter().zip(right.await?) {
            let mut pair = Pair { left, right, deals: deals + 1 };
            if pair.least_cost() > before / 2 {
                pair.deals = MAX_DEALS;
            }
            self.waiting.push(pair);
        }
        Ok(())
    }

    /// Joins some of one side with all of the other. That must be the side whose matches are tracked.
    fn run_part(&mut self, mut pair: Pair, smaller: JoinSide) -> Result<Batches> {
        let side = match [JoinSide::Left, JoinSide::Right].map(|it| tracks(self.join.kind, it)) {
            [true, true] => {
                let memory = must_fit("the rows of one key of a full outer join", &self.task);
                memory.try_grow(cost_of(pair.side(smaller)))?;
                return self.run(pair, smaller, memory);
            }
            [true, false] => JoinSide::Left,
            [false, true] => JoinSide::Right,
            [false, false] => smaller,
        };
        let (memory, fitting) = self.reserve(pair.side(side));
        let mut rest = Pair { left: pair.left.clone(), right: pair.right.clone(), ..pair };
        *rest.side(side) = pair.side(side).split_off(fitting);
        self.waiting.push(rest);
        self.run(pair, side, memory)
    }

    fn run(&self, mut pair: Pair, table: JoinSide, memory: MemoryReservation) -> Result<Batches> {
        let rows = pair.side(table).iter().map(|piece| piece.rows).sum();
        let size = Size { rows, copied_bytes: pair.side(table).iter().map(Piece::bytes).sum() };
        let read = |side, pieces| {
            let rows = watched(Shelf::read(pieces), &self.task, true);
            if side == table { rows } else { self.join.paced(rows, size) }
        };
        let (left, right) = (read(JoinSide::Left, pair.left), read(JoinSide::Right, pair.right));
        let (join, task) = (self.join.of_parts(left, right, table)?, for_table(&self.task, size));
        let schema = self.join.node.schema();
        let as_planned = move |batch: Result<RecordBatch>| {
            let (_, columns, rows) = batch?.into_parts();
            batch_of(&schema, columns, rows)
        };
        let rows = run(&join, 0, task)?.map(as_planned);
        Ok(watched(holding(rows.boxed(), memory), &self.task, true))
    }
}
