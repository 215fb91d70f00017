//! Lets other processes write a table's files.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use deltawire_types::Result;

use super::WriteSpec;
use crate::actions::Add;

type Plan = Arc<dyn ExecutionPlan>;

/// A setting of a task.
pub struct Delegation(pub Arc<dyn Delegate>);

#[async_trait]
pub trait Delegate: Send + Sync {
    /// Decides for all `scans` together, each of which is to be written by itself. If they leave
    /// this process, it replaces them and says how many to write at once.
    async fn take_scans(&self, scans: &mut [Plan]) -> Result<Option<usize>>;

    /// `None` if this process computes `input`, and so should write it too.
    async fn write(
        &self,
        spec: &WriteSpec,
        input: &Plan,
        context: &Arc<TaskContext>,
    ) -> Result<Option<Vec<Add>>>;
}

pub(super) fn of(context: &TaskContext) -> Option<Arc<dyn Delegate>> {
    context.session_config().get_extension::<Delegation>().map(|it| Arc::clone(&it.0))
}
