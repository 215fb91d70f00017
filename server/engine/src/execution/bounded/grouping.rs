//! DataFusion's groupings spill by themselves, but reserve memory only after they have taken it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;

use datafusion::common::Result as PlanResult;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryPool, MemoryReservation};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use deltawire_types::Result;
use futures::{StreamExt, stream};

use super::numbered::Numbered;
use super::sort::MAX_HEAP_ROWS;
use super::{Plan, constants, fed, in_copyable_slices, run, widths};
use crate::memory::{Batches, least_bytes, with_pool};

/// The pool of one grouping. Once that has read all rows it can no longer spill, but still grows as
/// it turns its table into results.
#[derive(Debug)]
struct Finishing {
    pool: Arc<dyn MemoryPool>,
    held: AtomicUsize,
    promised: AtomicUsize,
}

/// A grouping under a `LIMIT` makes room for that many groups before it has seen any.
pub(super) fn without_large_heap(node: Plan) -> Plan {
    match node.downcast_ref::<AggregateExec>() {
        Some(groups) if groups.limit_options().is_some_and(|it| it.limit() > MAX_HEAP_ROWS) => {
            Arc::new(groups.with_new_limit_options(None))
        }
        _ => node,
    }
}

pub(super) fn execute(
    node: &Plan,
    groups: &AggregateExec,
    partition: usize,
    task: Arc<TaskContext>,
) -> Result<Batches> {
    let mut input = in_copyable_slices(run(groups.input(), partition, Arc::clone(&task))?);
    if let Some(rows) = constants::most_rows(node)? {
        input = constants::in_slices(input, rows);
    }
    let numbered = Numbered::new(groups, &task)?;
    let is_final = *groups.mode() != AggregateMode::Partial && !groups.group_expr().is_empty();
    let node = Arc::clone(node);
    let general = move |input| general(&node, is_final, partition, input, task);
    match numbered {
        Some(numbered) => Ok(numbered.run(input, Box::new(general))),
        None => general(input),
    }
}

fn general(
    node: &Plan,
    is_final: bool,
    partition: usize,
    input: Batches,
    task: Arc<TaskContext>,
) -> Result<Batches> {
    if !is_final {
        return fed::run_on(node, partition, input, task);
    }
    let pool = Arc::clone(task.memory_pool());
    let pool =
        Arc::new(Finishing { pool, held: AtomicUsize::new(0), promised: AtomicUsize::new(0) });
    let (finishing, least) = (Arc::clone(&pool), least_bytes(&task));
    let end = stream::poll_fn(move |_| {
        finishing.promised.store(2 * finishing.reserved() + least, Ordering::Relaxed);
        Poll::Ready(None)
    });
    let inputs = vec![(partition, input.chain(end).boxed())];
    Ok(widths::execute(node, partition, inputs, least, with_pool(&task, pool)))
}

impl MemoryPool for Finishing {
    fn name(&self) -> &str {
        self.pool.name()
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.pool.grow(reservation, bytes);
        self.held.fetch_add(bytes, Ordering::Relaxed);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.pool.shrink(reservation, bytes);
        self.held.fetch_sub(bytes, Ordering::Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> PlanResult<()> {
        if reservation.size() + bytes <= self.promised.load(Ordering::Relaxed) {
            self.pool.grow(reservation, bytes);
        } else {
            self.pool.try_grow(reservation, bytes)?;
        }
        self.held.fetch_add(bytes, Ordering::Relaxed);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.held.load(Ordering::Relaxed)
    }
}

impl fmt::Display for Finishing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
