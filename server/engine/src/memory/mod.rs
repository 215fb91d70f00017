//! The server's memory, and what to do with rows that it has no room for.
//!
//! An operator keeps rows in a [`Gathered`], which asks the statement's account in the [`Pool`].
//! When that refuses, the rows go on a [`Shelf`], which is a file on the [`Disk`].

mod batches;
mod disk;
mod gathered;
mod kept;
mod lease;
mod pool;
mod shelf;

use std::sync::Arc;

pub(crate) use batches::{
    BATCH_ROWS, Batches, COPIES_BYTES, batch_of, cut, rows_to_copy, tight, used_bytes,
};
use datafusion::execution::TaskContext;
use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::memory_pool::{MemoryPool, UnboundedMemoryPool};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::prelude::SessionConfig;
pub(crate) use deltawire_functions::copied_bytes;
use deltawire_functions::statement::{Allowance, Statement};
use deltawire_types::Result;
use disk::Disk;
pub(crate) use gathered::Gathered;
pub(crate) use kept::Kept;
pub(crate) use lease::Lease;
pub(crate) use pool::{Pool, least_bytes, may_spill, must_fit};
pub(crate) use shelf::{Piece, Shelf};

use crate::Options;

/// How many of its runs on disk a grouping merges at once.
const RUNS_PER_MERGE: usize = 32;

pub(crate) struct Resources {
    pub pool: Arc<Pool>,
    disk: Arc<Disk>,
    runtime: RuntimeEnv,
}

impl Resources {
    pub fn new(options: &Options) -> Result<Self> {
        let disk = Arc::new(Disk::open(options.spill_folder.as_deref())?);
        let files = DiskManagerBuilder::default()
            .with_temp_file_factory(Arc::clone(&disk) as _)
            .with_max_spill_merge_fan_in(RUNS_PER_MERGE);
        let runtime = RuntimeEnvBuilder::new().with_disk_manager_builder(files).build()?;
        Ok(Self { pool: Pool::new(options.memory_bytes.unwrap_or(usize::MAX)), disk, runtime })
    }

    pub fn spilled_bytes(&self) -> u64 {
        self.disk.written()
    }

    /// Opens an account for the statement that this thread works for, unless it has one.
    pub fn admit(&self) -> (Arc<Statement>, Arc<dyn MemoryPool>) {
        let statement = Statement::current().unwrap_or_default();
        let grant = || Allowance { pool: self.pool.account(), value_bytes: self.pool.limit() / 4 };
        let account = Arc::clone(&statement.allowance(grant).pool);
        (statement, account)
    }

    /// A task of this thread's statement.
    pub fn task(&self, config: SessionConfig) -> Arc<TaskContext> {
        let (statement, account) = self.admit();
        let config = config.with_extension(statement).with_extension(Arc::clone(&self.disk));
        task_of(config, &self.runtime, account)
    }
}

/// The same task with other settings.
pub(crate) fn configured(task: &TaskContext, config: SessionConfig) -> Arc<TaskContext> {
    task_of(config, &task.runtime_env(), Arc::clone(task.memory_pool()))
}

pub(crate) fn with_pool(task: &TaskContext, pool: Arc<dyn MemoryPool>) -> Arc<TaskContext> {
    task_of(task.session_config().clone(), &task.runtime_env(), pool)
}

/// For an operator of DataFusion's whose memory the caller has reserved.
pub(crate) fn prepaid(task: &TaskContext, config: SessionConfig) -> Arc<TaskContext> {
    task_of(config, &task.runtime_env(), Arc::new(UnboundedMemoryPool::default()))
}

/// Plans hold their functions, so a task needs no registry of them.
fn task_of(
    config: SessionConfig,
    runtime: &RuntimeEnv,
    pool: Arc<dyn MemoryPool>,
) -> Arc<TaskContext> {
    let mut runtime = runtime.clone();
    runtime.memory_pool = pool;
    let (scalar, higher_order, aggregate, window) = Default::default();
    let (id, runtime) = (String::new(), Arc::new(runtime));
    Arc::new(TaskContext::new(None, id, config, scalar, higher_order, aggregate, window, runtime))
}
