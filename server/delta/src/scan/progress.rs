//! How far the scans of one request have got.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Poll;

use datafusion::execution::TaskContext;
use futures::{Stream, StreamExt, stream};
use indexmap::IndexMap;
use parking_lot::Mutex;

/// Scans find it among the extensions of their task's configuration.
#[derive(Debug, Default)]
pub struct Progress(Mutex<IndexMap<u64, StageProgress>>);

#[derive(Clone, Copy, Debug, Default)]
pub struct StageProgress {
    pub tasks: u64,
    pub started: u64,
    pub completed: u64,
    /// The size of the completed tasks' input.
    pub bytes: u64,
}

/// One scan, as a number of tasks. Copies of a plan node share it.
#[derive(Clone, Copy, Debug)]
pub struct Stage {
    id: u64,
    tasks: u64,
}

impl Progress {
    /// The scans that have begun, in that order.
    pub fn stages(&self) -> Vec<StageProgress> {
        self.0.lock().values().copied().collect()
    }

    /// For a stage that runs elsewhere.
    pub fn set(&self, stage: Stage, seen: StageProgress) {
        self.0.lock().insert(stage.id, seen);
    }

    fn update(&self, stage: Stage, change: impl FnOnce(&mut StageProgress)) {
        let mut stages = self.0.lock();
        let seen = stages.entry(stage.id).or_default();
        change(seen);
        // A plan that runs twice starts each of its tasks twice.
        seen.tasks = seen.started.next_multiple_of(stage.tasks.max(1));
    }
}

impl Stage {
    pub fn new(tasks: u64) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), tasks }
    }

    /// Counts one task as started now, and as completed when `batches` ends.
    pub fn task<S: Stream>(
        self,
        context: &TaskContext,
        bytes: u64,
        batches: S,
    ) -> impl Stream<Item = S::Item> + use<S> {
        let mut progress: Option<Arc<Progress>> = context.session_config().get_extension();
        if let Some(progress) = &progress {
            progress.update(self, |seen| seen.started += 1);
        }
        batches.chain(stream::poll_fn(move |_| {
            if let Some(progress) = progress.take() {
                progress.update(self, |seen| {
                    seen.completed += 1;
                    seen.bytes = seen.bytes.saturating_add(bytes);
                });
            }
            Poll::Ready(None)
        }))
    }
}
