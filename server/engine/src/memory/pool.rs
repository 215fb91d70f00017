//! One limit for the whole server, and who may have how much of it.
//!
//! Memory cannot be taken back from its holder. So nobody gets all that is free: a statement may
//! take a share of what the others leave, and an operator a share of what its statement has left.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::utils::get_available_parallelism;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use parking_lot::Mutex;

/// What an operator that spills gets even past the limit, as it can do nothing with less.
const LEAST_BYTES: RangeInclusive<usize> = 1 << 20..=4 << 20;
/// A statement that needs no more than this, or a 16th of the limit, is never refused.
const SMALL_STATEMENT_BYTES: usize = 16 << 20;
/// While the server has room, an operator need not spill less than this, or a 32nd of the limit.
const USEFUL_BYTES: usize = 32 << 20;

#[derive(Debug)]
pub(crate) struct Pool {
    limit: usize,
    least_bytes: usize,
    used: Mutex<usize>,
}

/// One statement's part of the pool.
#[derive(Debug)]
struct Account {
    pool: Arc<Pool>,
    /// Changes only under the pool's lock.
    used: AtomicUsize,
}

/// What each would hold if a request were granted.
#[derive(Clone, Copy)]
struct Request {
    operator: usize,
    statement: usize,
    server: usize,
    is_first: bool,
    can_spill: bool,
}

/// For an operator that goes to disk when it is refused.
pub(crate) fn may_spill(name: &str, task: &TaskContext) -> MemoryReservation {
    MemoryConsumer::new(name).with_can_spill(true).register(task.memory_pool())
}

/// For an operator that fails when it is refused. The error says that `name` does not fit.
pub(crate) fn must_fit(name: &str, task: &TaskContext) -> MemoryReservation {
    MemoryConsumer::new(name).register(task.memory_pool())
}

/// What an operator of this task that spills is sure to get.
pub(crate) fn least_bytes(task: &TaskContext) -> usize {
    let account = task.memory_pool().downcast_ref::<Account>();
    account.map_or(*LEAST_BYTES.end(), |account| account.pool.least_bytes)
}

impl Pool {
    pub(super) fn new(limit: usize) -> Arc<Self> {
        let least_bytes = limit / 32 / get_available_parallelism();
        let least_bytes = least_bytes.clamp(*LEAST_BYTES.start(), *LEAST_BYTES.end());
        Arc::new(Self { limit, least_bytes, used: Mutex::new(0) })
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn used(&self) -> usize {
        *self.used.lock()
    }

    pub(super) fn account(self: &Arc<Self>) -> Arc<dyn MemoryPool> {
        Arc::new(Account { pool: Arc::clone(self), used: AtomicUsize::new(0) })
    }

    /// Takes memory for rows that outlive their statement, if there is room.
    pub fn hold(&self, bytes: usize) -> bool {
        let mut used = self.used.lock();
        let fits = used.saturating_add(bytes) <= self.limit / 10 * 9;
        *used += if fits { bytes } else { 0 };
        fits
    }

    pub fn release(&self, bytes: usize) {
        *self.used.lock() -= bytes;
    }

    fn grants(&self, request: Request) -> bool {
        let Request { operator, statement, server, is_first, can_spill } = request;
        let left_by_others = self.limit.saturating_sub(server - statement);
        if statement <= SMALL_STATEMENT_BYTES.min(self.limit / 16) {
            return true;
        }
        if !can_spill {
            // The statement's own sorts and joins may have left it nothing for a batch or two.
            return operator <= *LEAST_BYTES.end()
                && server.saturating_sub(self.limit) <= USEFUL_BYTES
                || statement <= left_by_others / 10 * 9;
        }
        let unused = (left_by_others / 4 * 3).saturating_sub(statement);
        operator <= self.least_bytes
            // A first batch is in memory already, and spilling nothing would not help.
            || is_first && operator <= self.limit / 4
            || operator <= USEFUL_BYTES.min(self.limit / 32) && server <= self.limit / 10 * 9
            || operator / 2 <= unused
    }
}

impl MemoryPool for Account {
    fn name(&self) -> &str {
        "statement"
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        let mut used = self.pool.used.lock();
        *used += bytes;
        self.used.fetch_add(bytes, Ordering::Relaxed);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        let mut used = self.pool.used.lock();
        *used -= bytes;
        self.used.fetch_sub(bytes, Ordering::Relaxed);
    }

    fn try_grow(&self, held: &MemoryReservation, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        let mut used = self.pool.used.lock();
        let request = Request {
            operator: held.size().saturating_add(bytes),
            statement: self.reserved().saturating_add(bytes),
            server: used.saturating_add(bytes),
            is_first: held.size() == 0,
            can_spill: held.consumer().can_spill(),
        };
        // A merge holds a batch or two of each input, and could only fail if it were refused.
        let merges = held.consumer().name().contains("Merge");
        if self.pool.grants(request) || merges && request.operator <= self.pool.limit {
            *used = request.server;
            self.used.store(request.statement, Ordering::Relaxed);
            return Ok(());
        }
        drop(used);
        tracing::trace!(consumer = held.consumer().name(), held = held.size(), bytes, "refused");
        Err(DataFusionError::ResourcesExhausted(format!(
            "There is not enough memory for {}, which cannot go to disk. The statement needs more \
             than {} MiB, others hold {} MiB, and the server's limit (--memory-limit) is {} MiB.",
            in_words(held.consumer().name()),
            request.statement >> 20,
            (request.server - request.statement) >> 20,
            self.pool.limit >> 20,
        )))
    }

    fn reserved(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.pool.limit)
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// DataFusion names its consumers after its types.
fn in_words(consumer: &str) -> &str {
    match consumer {
        name if name.contains("Aggregate") => "the values of one group",
        name if name.contains("TopK") => "the first rows of a sort",
        name if name.contains("Merge") => "the rows that a sort is merging",
        name => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn all_it_can_get(account: &Arc<dyn MemoryPool>, can_spill: bool) -> MemoryReservation {
        let held = MemoryConsumer::new("rows").with_can_spill(can_spill).register(account);
        while held.try_grow(MIB).is_ok() {}
        held
    }

    #[test]
    fn an_operator_that_spills_leaves_room_for_the_next() {
        let pool = Pool::new(1000 * MIB);
        let account = pool.account();
        let held = [(); 3].map(|()| all_it_can_get(&account, true));
        assert_eq!(held.each_ref().map(|it| it.size() / MIB), [500, 166, 56]);
        drop(held);
        assert_eq!(pool.used(), 0);
    }

    #[test]
    fn greedy_statements_leave_a_small_one_its_memory() {
        let pool = Pool::new(1000 * MIB);
        let greedy = [(); 5].map(|()| all_it_can_get(&pool.account(), false));
        assert_eq!(greedy[0].size(), 900 * MIB);
        assert_eq!(all_it_can_get(&pool.account(), false).size(), SMALL_STATEMENT_BYTES);
    }
}
