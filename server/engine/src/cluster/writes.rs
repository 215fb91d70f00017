//! Has workers write a table's files. They return `add` actions, and commit nothing.
//!
//! Each attempt of a task writes files of its own, and the job's result has the actions of one
//! attempt. What the others wrote is in no version of the table, and is left to `VACUUM`.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::collect_partitioned;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use deltawire_delta::actions::Add;
use deltawire_delta::write::{Delegate, Delegation, WriteExec, WriteSpec, Written, adds_in};
use deltawire_storage::{Store, Usage};
use deltawire_types::{Error, ErrorKind, Result};

use super::placement::on_cluster;
use super::{ClusterExec, Link, Plan, bytes_read, gather};
use crate::Trace;

/// A write that reads less than this is one task's, so that it makes few files.
const SMALL_WRITE_BYTES: u64 = 8 << 20;

impl Link {
    pub fn delegation(&self) -> Arc<Delegation> {
        Arc::new(Delegation(Arc::new(self.clone())))
    }

    pub fn spreads_write(&self, bytes: u64) -> bool {
        bytes >= self.min_bytes.max(SMALL_WRITE_BYTES)
    }
}

#[async_trait]
impl Delegate for Link {
    async fn take_scans(&self, scans: &mut [Plan]) -> Result<Option<usize>> {
        if scans.is_empty() {
            return Ok(None);
        }
        let bytes = scans.iter().map(bytes_read).fold(0, u64::saturating_add);
        let refusal = || scans.iter().find_map(|scan| self.cluster.check(scan).err());
        let refusal = || refusal().map(|reason| format!("In the server: {reason}."));
        if let Some(placement) = self.too_small(bytes).or_else(refusal) {
            Trace::note_placement(&placement);
            return Ok(None);
        }
        Trace::note_placement(&on_cluster(bytes));
        for scan in scans {
            *scan = Arc::new(ClusterExec::new(self, Arc::clone(scan)));
        }
        self.cores().await.map(Some)
    }

    async fn write(
        &self,
        spec: &WriteSpec,
        input: &Plan,
        task: &Arc<TaskContext>,
    ) -> Result<Option<Vec<Add>>> {
        let Some(job) = ClusterExec::behind(input) else { return Ok(None) };
        spec.store.check(spec.store.root(), Usage::Write)?;
        let mut rows = Arc::clone(&job.plan);
        if !spec.keeps_partitions && bytes_read(&rows) < SMALL_WRITE_BYTES {
            rows = gather(rows)?;
        }
        let write = Arc::new(WriteExec::new(spec.clone(), rows)?);
        let mut job: Plan = Arc::new(ClusterExec::new(self, write));
        if let Some(first) = input.downcast_ref::<ScalarSubqueryExec>() {
            let (subqueries, values) = (first.subqueries().to_vec(), first.results().clone());
            job = Arc::new(ScalarSubqueryExec::new(job, subqueries, values));
        }
        let batches = collect_partitioned(job, Arc::clone(task)).await?;
        let adds = adds_in(batches.iter().flatten())?;
        let written = Written::new(&spec.store, adds.clone());
        for add in &adds {
            check_file(&spec.store, add).await?;
        }
        Ok(Some(written.keep()))
    }
}

/// A worker knows no privileges, and may have another disk under the same path.
async fn check_file(store: &Store, add: &Add) -> Result<()> {
    let path = store.resolve(&add.path)?;
    store.check(&path, Usage::Write)?;
    if !store.is_local() || store.head(&path).await?.is_some() {
        return Ok(());
    }
    let message = format!(
        "A worker wrote {}, which the server does not see. Keep tables in an object store, or on \
         a file system that the server and all workers have under the same path.",
        store.locate(&path)
    );
    Err(Error::new(ErrorKind::Execution, "CLUSTER_STORAGE_NOT_SHARED", "58030", message))
}
