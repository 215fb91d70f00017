//! The engine's side of a cluster.
//!
//! `placement` replaces the largest parts of a plan that a [`Cluster`] can run with a
//! `ClusterExec`, which runs them as a job and keeps the rows. If that is all of a write's input,
//! `writes` sends the write along. In the other processes, a [`Worker`] runs what it is sent.

mod exec;
mod functions;
mod placement;
mod worker;
mod writes;

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::physical_plan::ExecutionPlan;
use deltawire_delta::scan::Progress;
use deltawire_types::Result;
pub(crate) use exec::ClusterExec;
pub use functions::PortableFunction;
pub(crate) use placement::{Purpose, bytes_read};
pub use placement::{rows_in_memory, tracks_matches};
pub use worker::{Worker, WorkerCounts, WorkerTask};

pub use crate::execution::counting::{Counting, Slice};
pub use crate::execution::in_order::{InOrderExec, gather};

type Plan = Arc<dyn ExecutionPlan>;

/// Waste up to this size is not worth copying a column for.
const SLACK_BYTES: usize = 4096;

#[async_trait]
pub trait Cluster: Debug + Send + Sync {
    /// Of the workers that are alive. An error fails the statement.
    async fn cores(&self) -> Result<usize>;

    /// Why a worker could not run this node, whatever its inputs are.
    fn check(&self, node: &Plan) -> Result<(), String>;

    /// The same for a plan whose nodes have each passed [`Self::check`].
    fn check_whole(&self, plan: &Plan) -> Result<(), String>;

    /// Dropping the future cancels the job.
    async fn run(&self, plan: Plan, progress: Arc<Progress>, results: &dyn Results) -> Result<()>;
}

/// Takes the rows of a job.
pub trait Results: Send + Sync {
    /// Columns past those of the job's plan are dropped.
    fn push(&self, partition: usize, batch: RecordBatch) -> Result<()>;

    /// Forgets all rows, before the job is run again.
    fn restart(&self);
}

/// A server's cluster, and when to use it.
#[derive(Clone, Debug)]
pub(crate) struct Link {
    cluster: Arc<dyn Cluster>,
    min_bytes: u64,
}

impl Link {
    pub fn new(cluster: Arc<dyn Cluster>, min_bytes: u64) -> Self {
        Self { cluster, min_bytes }
    }

    pub async fn cores(&self) -> Result<usize> {
        Ok(self.cluster.cores().await?.max(1))
    }
}

/// `batch` without the parts of its buffers that it does not use, which would be sent too.
pub fn trimmed(batch: RecordBatch) -> Result<RecordBatch> {
    crate::memory::tight(batch, SLACK_BYTES)
}
