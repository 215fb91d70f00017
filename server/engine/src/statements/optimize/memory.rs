//! A cube can be larger than memory, so its sort goes to disk past a limit.

use std::sync::Arc;

use datafusion::execution::TaskContext;
use deltawire_types::Result;

use crate::execution::RunLimit;
use crate::memory::configured;
use crate::resolve::Resolver;

const LIMIT: &str = "spark.deltawire.optimize.memoryBytesPerCore";
/// With less, a run on disk would be hardly more than a batch.
const LEAST_LIMIT: usize = 32 << 20;

pub(super) fn spilling_context(resolver: &Resolver) -> Result<Arc<TaskContext>> {
    let limit = resolver.session().settings().size(LIMIT)?;
    let limit = limit.and_then(|bytes| usize::try_from(bytes).ok()).unwrap_or(usize::MAX);
    let (limit, task) = (RunLimit(limit.max(LEAST_LIMIT)), resolver.executor().task_context());
    Ok(configured(&task, task.session_config().clone().with_extension(Arc::new(limit))))
}
