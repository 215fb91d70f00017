//! The Python sinks of a stream: `foreachBatch` and `foreach`.

use std::sync::Arc;

use deltawire_syntax::plan::Pickled;
use deltawire_types::{Result, StructType};
use serde_json::{Value, json};

use super::errors::{garbled, raised, worker_failed};
use super::frames;
use super::run::Run;
use super::task::{Job, Task};
use super::worker::Worker;
use crate::{Output, Session};

/// A worker that holds one `foreachBatch` function, and a connection back to the server. It serves
/// nothing else, and ends when this is dropped or a call is given up.
pub struct BatchWorker {
    session: Arc<Session>,
    task: Arc<Task>,
    worker: Option<Worker>,
}

impl BatchWorker {
    /// The function's DataFrames belong to the session that `callback_url` names.
    pub async fn start(
        session: &Arc<Session>,
        function: &Pickled,
        callback_url: &str,
    ) -> Result<Self> {
        let task = task(
            session,
            "ForeachBatch",
            function,
            StructType::default(),
            json!({"url": callback_url}),
        )?;
        let worker = task.pool.take(&task).await?;
        worker.check_version(&task)?;
        let mut started = Self { session: Arc::clone(session), task, worker: Some(worker) };
        // This unpickles the function, so that its faults show at once.
        started.run(json!({})).await.map(|()| started)
    }

    /// Calls the function with the cached relation `dataframe_id`.
    pub async fn call(&mut self, dataframe_id: &str, batch_id: i64) -> Result<()> {
        self.session.require_python()?;
        self.run(json!({"dataframe": dataframe_id, "batch": batch_id})).await
    }

    async fn run(&mut self, details: Value) -> Result<()> {
        let lost = || worker_failed("The Python worker was lost in an earlier call.");
        let mut worker = self.worker.take().ok_or_else(lost)?;
        worker.begin(&self.task, details).await?;
        let outcome = match worker.receive().await? {
            (frames::DONE, _) => Ok(()),
            (frames::RAISED, report) => Err(raised(&report)),
            _ => return Err(garbled("it is of no known kind")),
        };
        self.worker = Some(worker);
        outcome
    }
}

/// Hands `rows` to a `foreach` writer, as partition 0 of the micro-batch `epoch`.
pub async fn write_rows(
    session: &Arc<Session>,
    writer: &Pickled,
    epoch: i64,
    rows: Output,
) -> Result<()> {
    let task = task(session, "Foreach", writer, rows.schema, json!({}))?;
    Run::begin(&task, json!({"batch": epoch})).await?.finish(rows.batches).await.map(drop)
}

fn task(
    session: &Session,
    kind: &str,
    pickled: &Pickled,
    input: StructType,
    options: Value,
) -> Result<Arc<Task>> {
    session.require_python()?;
    let (name, output) = ("The stream's function", StructType::default());
    let job = Job { kind: kind.to_owned(), name, pickled, input, output, options };
    Task::new(session, &session.context()?.time_zone, job)
}
