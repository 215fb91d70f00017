//! One run of a task on a worker.
//!
//! The worker leads: it asks for each batch, and sends results as it has them. So neither side ever
//! writes while the other does, and a result that nobody reads holds the function up.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use deltawire_functions::statement::check_interrupt;
use deltawire_types::{Error, Result};
use futures::{Stream, StreamExt, stream};
use serde_json::{Value, json};

use super::errors::{garbled, raised};
use super::frames;
use super::task::Task;
use super::worker::Worker;

/// How long a function whose result is no longer wanted has to stop, before its worker is ended.
const TIME_TO_STOP: Duration = Duration::from_millis(250);
const INTERRUPT_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct Run {
    task: Arc<Task>,
    /// `None` once it is back in the pool.
    worker: Option<Worker>,
    awaits_input: bool,
}

pub(super) enum Event {
    /// Answer with [`Run::feed`].
    WantsInput,
    Output(RecordBatch),
    Done,
}

impl Run {
    pub async fn begin(task: &Arc<Task>, details: Value) -> Result<Self> {
        let mut worker = task.pool.take(task).await?;
        if let Err(mismatch) = worker.check_version(task) {
            task.pool.give_back(worker);
            return Err(mismatch);
        }
        worker.begin(task, details).await?;
        Ok(Self { task: Arc::clone(task), worker: Some(worker), awaits_input: false })
    }

    pub async fn next(&mut self) -> Result<Event> {
        let (tag, body) = self.worker()?.receive().await?;
        match tag {
            frames::MORE => {
                self.awaits_input = true;
                Ok(Event::WantsInput)
            }
            frames::BATCH => self.task.decode(body).map(Event::Output),
            frames::DONE | frames::RAISED => {
                self.worker.take().into_iter().for_each(|it| self.task.pool.give_back(it));
                if tag == frames::DONE { Ok(Event::Done) } else { Err(raised(&body)) }
            }
            _ => {
                self.worker = None;
                Err(garbled("it is of no known kind"))
            }
        }
    }

    /// `None` ends the input.
    pub async fn feed(&mut self, batch: Option<&RecordBatch>) -> Result<()> {
        let body = batch.map(|batch| self.task.encode(batch)).transpose()?;
        let tag = if body.is_some() { frames::BATCH } else { frames::END };
        self.awaits_input = false;
        self.worker()?.send(tag, &body.unwrap_or_default()).await
    }

    /// Runs to the end.
    pub async fn finish(
        mut self,
        mut input: impl Stream<Item = Result<RecordBatch>> + Unpin,
    ) -> Result<Vec<RecordBatch>> {
        let mut output = Vec::new();
        loop {
            match self.next().await? {
                Event::WantsInput => self.feed(input.next().await.transpose()?.as_ref()).await?,
                Event::Output(batch) => output.push(batch),
                Event::Done => return Ok(output),
            }
        }
    }

    fn worker(&mut self) -> Result<&mut Worker> {
        self.worker.as_mut().ok_or_else(|| Error::internal("A Python run went on after its end."))
    }
}

/// A `LIMIT` often ends a run early, and a new worker takes a second to start.
impl Drop for Run {
    fn drop(&mut self) {
        let Some(mut worker) = self.worker.take().filter(|it| !it.is_torn()) else { return };
        let (pool, mut awaits_input) = (Arc::clone(&self.task.pool), self.awaits_input);
        let Ok(runtime) = pool.runtime() else { return };
        let stop = async move {
            loop {
                if awaits_input {
                    worker.send(frames::CANCEL, &[]).await.ok()?;
                }
                match worker.receive().await.ok()?.0 {
                    frames::DONE | frames::RAISED => break,
                    tag => awaits_input = tag == frames::MORE,
                }
            }
            pool.give_back(worker);
            Some(())
        };
        runtime.spawn(async move { tokio::time::timeout(TIME_TO_STOP, stop).await });
    }
}

impl Task {
    /// Runs on `batches` from code that cannot wait otherwise, such as an expression. Gives up if
    /// this thread's statement is interrupted.
    pub(crate) fn run_blocking(
        self: &Arc<Self>,
        batches: Vec<RecordBatch>,
        turns: Option<&tokio::sync::Semaphore>,
    ) -> Result<Vec<RecordBatch>> {
        let partition = deltawire_functions::Partition::current_index();
        let work = async {
            let _turn = match turns {
                Some(turns) => turns.acquire().await.ok(),
                None => None,
            };
            let run = Run::begin(self, json!({"partition": partition})).await?;
            run.finish(stream::iter(batches).map(Ok)).await
        };
        let watched = async {
            let mut work = std::pin::pin!(work);
            loop {
                check_interrupt()?;
                if let Ok(outcome) = tokio::time::timeout(INTERRUPT_INTERVAL, &mut work).await {
                    return outcome;
                }
            }
        };
        let runtime = self.pool.runtime()?;
        tokio::task::block_in_place(|| runtime.block_on(watched))
    }
}
