//! Lets only a few partitions of a node hold a worker at once.
//!
//! The lowest go first. A reader that takes partitions in order waits for the lowest, so if higher
//! ones had every turn, and were held up by that reader, nothing would move.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::watch;

#[derive(Debug, Default)]
pub(super) struct Turns {
    /// Those that run or wait. A recursive query runs a partition many times, so each has a ticket.
    queue: watch::Sender<BTreeSet<(usize, usize)>>,
    tickets: AtomicUsize,
}

pub(super) struct Turn {
    turns: Arc<Turns>,
    place: (usize, usize),
}

impl Turns {
    pub async fn take(self: Arc<Self>, partition: usize, at_once: usize) -> Turn {
        let place = (partition, self.tickets.fetch_add(1, Ordering::Relaxed));
        // Joining the queue brings nobody's turn closer, so nobody is woken.
        self.queue.send_if_modified(|queue| !queue.insert(place));
        let turn = Turn { turns: self, place };
        let mut queue = turn.turns.queue.subscribe();
        let _ = queue.wait_for(|queue| queue.iter().take(at_once).any(|it| *it == place)).await;
        turn
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.turns.queue.send_if_modified(|queue| queue.remove(&self.place));
    }
}
