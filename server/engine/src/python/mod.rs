//! Python functions, which run in worker processes and never in the server.
//!
//! The resolver binds a function to its arguments' types and the session's settings, as a [`Task`].
//! To compute it, a `Run` takes a `Worker` from the [`Pool`], and feeds it batches as it asks for
//! them. A function in an expression is a `scalar` call, with a run for each batch. One that takes
//! a whole partition is a [`PythonNode`]. The other end of the channel is in `deltawire_worker/`.

mod artifacts;
mod errors;
mod exec;
mod frames;
mod library;
mod node;
mod planning;
mod pool;
mod process;
mod run;
mod scalar;
mod sinks;
mod task;
mod turns;
mod window;
mod worker;

use std::path::PathBuf;
use std::time::Duration;

pub(crate) use library::Library;
pub(crate) use node::{Layout, PythonNode};
pub(crate) use planning::around_optimizer;
pub use planning::runs_python;
pub(crate) use pool::Pool;
pub(crate) use scalar::call;
pub use sinks::{BatchWorker, write_rows};
pub(crate) use task::{Job, Task};
pub(crate) use window::over_whole_partitions;

/// What the operator decides about workers.
#[derive(Clone, Default)]
pub struct Options {
    pub interpreter: Option<PathBuf>,
    /// The most that live at once.
    pub workers: usize,
    /// How long a worker may keep the server waiting.
    pub timeout: Option<Duration>,
    pub idle_timeout: Duration,
}
