//! What a worker's process needs of the engine: storage, memory, and a way to run a part of a plan.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::execution::TaskContext;
use deltawire_delta::scan::Progress;
use deltawire_functions::statement::Statement;
use deltawire_storage::Storage;
use deltawire_types::Result;

use super::Plan;
use crate::Options;
use crate::execution::{Executor, ready_for_worker};
use crate::memory::Resources;

pub struct Worker {
    storage: Storage,
    executor: Executor,
    scanned_bytes: AtomicU64,
    written_files: AtomicU64,
}

#[derive(Clone, Copy, Debug)]
pub struct WorkerCounts {
    pub scanned_bytes: u64,
    pub written_files: u64,
    pub memory_in_use: u64,
    pub spilled_bytes: u64,
}

/// A part of a plan that is ready to run, with an account of memory of its own.
pub struct WorkerTask {
    pub plan: Plan,
    pub context: Arc<TaskContext>,
    worker: Arc<Worker>,
    progress: Arc<Progress>,
    counted_bytes: AtomicU64,
}

impl Worker {
    /// Only the options for storage, memory and spilling count.
    pub fn open(options: &Options) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            storage: Storage::configured(&options.storage)?,
            executor: Executor::new(Resources::new(options)?),
            scanned_bytes: AtomicU64::new(0),
            written_files: AtomicU64::new(0),
        }))
    }

    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// Interrupting `statement` stops the task.
    pub fn task(self: &Arc<Self>, plan: Plan, statement: &Arc<Statement>) -> Result<WorkerTask> {
        let progress = Arc::<Progress>::default();
        let context = statement.enter(|| self.executor.task_counting_in(Arc::clone(&progress)));
        let (plan, worker) = (ready_for_worker(plan)?, Arc::clone(self));
        Ok(WorkerTask { plan, context, worker, progress, counted_bytes: AtomicU64::new(0) })
    }

    pub fn counts(&self) -> WorkerCounts {
        WorkerCounts {
            scanned_bytes: self.scanned_bytes.load(Ordering::Relaxed),
            written_files: self.written_files.load(Ordering::Relaxed),
            memory_in_use: self.executor.resources.pool.used() as u64,
            spilled_bytes: self.executor.resources.spilled_bytes(),
        }
    }
}

impl WorkerTask {
    /// Adds to the worker's counts what its scans have read since the last call.
    pub fn count_scans(&self) {
        let bytes: u64 = self.progress.stages().iter().map(|stage| stage.bytes).sum();
        let before = self.counted_bytes.fetch_max(bytes, Ordering::Relaxed);
        self.worker.scanned_bytes.fetch_add(bytes.saturating_sub(before), Ordering::Relaxed);
    }

    pub fn count_written(&self, files: usize) {
        self.worker.written_files.fetch_add(files as u64, Ordering::Relaxed);
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Worker")
    }
}
