//! The part of the server's memory that held rows may take.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Held;
use crate::memory::Pool;

pub(crate) struct Memory {
    limit: usize,
    used: AtomicUsize,
    pool: Arc<Pool>,
    /// The rows that may be computed again, least recently read first.
    evictable: Mutex<VecDeque<Weak<Held>>>,
}

/// Gives its bytes back when it is dropped.
pub(super) struct Reservation {
    memory: Arc<Memory>,
    bytes: usize,
}

impl Memory {
    /// At least half of the pool is left for statements.
    pub fn new(limit: usize, pool: &Arc<Pool>) -> Arc<Self> {
        let (limit, pool) = (limit.min(pool.limit() / 2), Arc::clone(pool));
        Arc::new(Self { limit, used: AtomicUsize::new(0), pool, evictable: Mutex::default() })
    }

    /// `None` if there is no room, even with all evicted that may be.
    pub(super) fn reserve(self: &Arc<Self>, bytes: usize) -> Option<Reservation> {
        let grow = |used: usize| used.checked_add(bytes).filter(|total| *total <= self.limit);
        while self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow).is_err() {
            let oldest = self.evictable.lock().pop_front()?;
            if let Some(held) = oldest.upgrade() {
                held.evict();
            }
        }
        if !self.pool.hold(bytes) {
            self.used.fetch_sub(bytes, Ordering::Relaxed);
            return None;
        }
        Some(Reservation { memory: Arc::clone(self), bytes })
    }

    pub(super) fn note_use(&self, held: &Arc<Held>) {
        let (held, mut evictable) = (Arc::downgrade(held), self.evictable.lock());
        evictable.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&held));
        evictable.push_back(held);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.memory.used.fetch_sub(self.bytes, Ordering::Relaxed);
        self.memory.pool.release(self.bytes);
    }
}
