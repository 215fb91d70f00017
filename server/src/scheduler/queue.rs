//! Whose statement runs next: that of the user who has the fewest running, and among those, of the
//! one who was served longest ago.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use deltawire_types::Result;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Limits;
use crate::errors::too_many;

pub struct Queue {
    limits: Limits,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    users: HashMap<String, User>,
    running: usize,
    /// Numbers the places and the turns.
    clock: u64,
}

#[derive(Default)]
struct User {
    places: usize,
    running: HashSet<u64>,
    waiting: VecDeque<(u64, oneshot::Sender<()>)>,
    last_served: u64,
}

/// One unfinished statement. Dropping it ends its turn.
pub struct Place {
    queue: Arc<Queue>,
    user: String,
    id: u64,
}

impl Queue {
    pub fn new(limits: Limits) -> Arc<Self> {
        Arc::new(Self { limits, state: Mutex::default() })
    }

    pub fn join(self: &Arc<Self>, user: &str) -> Result<Place> {
        let mut state = self.state.lock();
        let own = state.users.entry(user.to_owned()).or_default();
        if own.places >= self.limits.statements_per_user {
            return Err(too_many(own.places, "unfinished statements", "--max-statements-per-user"));
        }
        own.places += 1;
        state.clock += 1;
        Ok(Place { queue: Arc::clone(self), user: user.to_owned(), id: state.clock })
    }

    /// How many statements run, and how many wait for a turn.
    pub fn load(&self) -> (usize, usize) {
        let state = self.state.lock();
        (state.running, state.users.values().map(|user| user.waiting.len()).sum())
    }

    fn change(&self, name: &str, change: impl FnOnce(&mut User)) {
        let state = &mut *self.state.lock();
        let Some(user) = state.users.get_mut(name) else { return };
        state.running -= user.running.len();
        change(user);
        state.running += user.running.len();
        if user.places == 0 {
            state.users.remove(name);
        }
        while state.running < self.limits.running {
            let next = (state.users.values_mut())
                .filter(|user| user.running.len() < self.limits.running_per_user)
                .filter(|user| !user.waiting.is_empty())
                .min_by_key(|user| (user.running.len(), user.last_served));
            let Some(user) = next else { return };
            let Some((id, turn)) = user.waiting.pop_front() else { return };
            if turn.send(()).is_ok() && user.running.insert(id) {
                state.clock += 1;
                state.running += 1;
                user.last_served = state.clock;
            }
        }
    }
}

impl Place {
    pub async fn take_turn(&self) {
        let (turn, given) = oneshot::channel();
        self.queue.change(&self.user, |user| user.waiting.push_back((self.id, turn)));
        let _ = given.await;
    }

    /// Lets others run while it waits for something that needs no core.
    pub async fn stand_aside(&self, waiting: impl Future<Output = ()>) {
        self.end_turn();
        waiting.await;
        self.take_turn().await;
    }

    pub fn end_turn(&self) {
        self.queue.change(&self.user, |user| {
            user.running.remove(&self.id);
        });
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.queue.change(&self.user, |user| {
            user.places -= 1;
            user.running.remove(&self.id);
            user.waiting.retain(|(id, _)| *id != self.id);
        });
    }
}
