//! Runs statements: in turn, for a limited time, and each on a thread of its own.
//!
//! That thread resolves and plans the statement and gathers its result, and hands parallel work to
//! the query runtime. So the system's scheduler, which can interrupt, shares the cores between a
//! small statement and heavy ones, and the resolver may block.

mod queue;

use std::sync::Arc;
use std::time::Duration;

use deltawire_types::Result;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

pub use self::queue::Place;
use self::queue::Queue;
use crate::errors::{cancelled, panicked, shutting_down, timed_out};
use crate::huge_pages;

#[derive(Clone, Copy)]
pub struct Limits {
    pub running: usize,
    pub running_per_user: usize,
    pub statements_per_user: usize,
    pub timeout: Option<Duration>,
}

pub struct Scheduler {
    queue: Arc<Queue>,
    timeout: Option<Duration>,
    queries: Handle,
    threads: TaskTracker,
    network: Handle,
}

impl Scheduler {
    /// Call it on the network runtime.
    pub fn new(limits: Limits, queries: Handle) -> Self {
        let threads = TaskTracker::new();
        Self {
            queue: Queue::new(limits),
            timeout: limits.timeout,
            queries,
            threads,
            network: Handle::current(),
        }
    }

    pub fn admit(&self, user: &str) -> Result<Arc<Place>> {
        if self.threads.is_closed() {
            return Err(shutting_down());
        }
        self.queue.join(user).map(Arc::new)
    }

    /// Dropping the future cancels the work, and a panic in it becomes an error.
    pub async fn run<T: Send + 'static>(
        &self,
        place: Arc<Place>,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.run_in_time(place, huge_pages::LONG_STATEMENT, Box::pin(work)).await
    }

    /// Like [`Self::run`], for a step of a stream.
    pub async fn run_batch<T: Send + 'static>(
        &self,
        place: Arc<Place>,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.run_in_time(place, huge_pages::LONG_BATCH, Box::pin(work)).await
    }

    async fn run_in_time<T: Send + 'static>(
        &self,
        place: Arc<Place>,
        long: Duration,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let run = self.run_in_turn(place, long, work);
        match self.timeout {
            None => run.await,
            Some(limit) => {
                tokio::time::timeout(limit, run).await.unwrap_or_else(|_| Err(timed_out(limit)))
            }
        }
    }

    async fn run_in_turn<T: Send + 'static>(
        &self,
        place: Arc<Place>,
        long: Duration,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let token = self.threads.token();
        place.take_turn().await;
        let (queries, stop) = (self.queries.clone(), CancellationToken::new());
        let _stop_if_dropped = stop.clone().drop_guard();
        let (work, _interrupt_if_dropped) = deltawire_engine::interruptible(work);
        let thread = tokio::task::spawn_blocking(move || {
            let _held = (place, token);
            deltawire_storage::on_own_thread(|| queries.block_on(stop.run_until_cancelled(work)))
        });
        match huge_pages::allow_after(long, thread).await {
            Ok(outcome) => outcome.unwrap_or_else(|| Err(cancelled(false))),
            Err(failure) => Err(unfinished(failure)),
        }
    }

    /// Runs a task that hands statements to this scheduler, and counts it as unfinished.
    pub fn supervise(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.threads.spawn_on(task, &self.network);
    }

    /// Runs work that mostly waits for another process, without a turn. Dropping the future cancels it.
    pub async fn beside<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        AbortOnDropHandle::new(self.queries.spawn(work))
            .await
            .unwrap_or_else(|failure| Err(unfinished(failure)))
    }

    /// How many statements run, and how many wait for a turn.
    pub fn load(&self) -> (usize, usize) {
        self.queue.load()
    }

    /// Admits nothing more.
    pub fn close(&self) {
        self.threads.close();
    }

    pub fn unfinished(&self) -> usize {
        self.threads.len()
    }
}

fn unfinished(failure: tokio::task::JoinError) -> deltawire_types::Error {
    failure.try_into_panic().map_or_else(|_| cancelled(false), panicked)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_panic_fails_its_own_statement_and_frees_its_turn() {
        let limits =
            Limits { running: 1, running_per_user: 1, statements_per_user: 2, timeout: None };
        let scheduler = Scheduler::new(limits, Handle::current());
        let broken = scheduler.run::<()>(scheduler.admit("").unwrap(), async { panic!("a bug") });
        let sound = scheduler.run(scheduler.admit("").unwrap(), async { Ok(7) });
        let (broken, sound) = tokio::join!(broken, sound);
        let error = broken.unwrap_err();
        assert_eq!(error.condition(), "INTERNAL_ERROR");
        assert!(error.message().ends_with("a bug"));
        assert_eq!(sound, Ok(7));
    }
}
