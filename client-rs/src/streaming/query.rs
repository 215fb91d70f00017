//! Watching and stopping a stream.

use std::fmt;
use std::time::Duration;

use deltawire_proto::spark::connect as spark;
use deltawire_proto::spark::connect::command::CommandType;
use deltawire_proto::spark::connect::execute_plan_response::ResponseType;
use deltawire_proto::spark::connect::streaming_query_command::{AwaitTerminationCommand, Command};
use deltawire_proto::spark::connect::streaming_query_command_result::ResultType;

use super::{BatchProgress, timeout_millis};
use crate::tree::Tree;
use crate::{Error, Result, Session};

/// One run of a stream. Dropping it leaves the stream running.
#[derive(Clone, Debug)]
pub struct StreamingQuery {
    session: Session,
    ids: spark::StreamingQueryInstanceId,
    name: Option<String>,
}

/// What a stream is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// In words.
    pub message: String,
    /// Whether it has yet to end.
    pub is_active: bool,
    /// Whether it has found rows that it has yet to write.
    pub is_data_available: bool,
    /// Whether it is at work on a batch.
    pub is_trigger_active: bool,
}

/// The error that ended a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// Its name, such as `STREAM_FAILED`.
    pub condition: Option<String>,
    /// Its text, which names the cause.
    pub message: String,
}

impl StreamingQuery {
    pub(super) fn new(
        session: &Session,
        ids: Option<spark::StreamingQueryInstanceId>,
        name: Option<String>,
    ) -> Result<Self> {
        let ids = ids.ok_or_else(|| Error::missing("a streaming query's id"))?;
        Ok(Self { session: session.clone(), ids, name: name.filter(|name| !name.is_empty()) })
    }

    /// The id that all runs on its checkpoint share.
    pub fn id(&self) -> &str {
        &self.ids.id
    }

    /// The id of this run.
    pub fn run_id(&self) -> &str {
        &self.ids.run_id
    }

    /// The name that it was started with.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// What it is doing.
    pub async fn status(&self) -> Result<Status> {
        let Some(ResultType::Status(status)) = self.ask(Command::Status(true)).await? else {
            return Err(Error::missing("a status"));
        };
        Ok(Status {
            message: status.status_message,
            is_active: status.is_active,
            is_data_available: status.is_data_available,
            is_trigger_active: status.is_trigger_active,
        })
    }

    /// The newest report, if there is one yet.
    pub async fn last_progress(&self) -> Result<Option<BatchProgress>> {
        Ok(self.progress(Command::LastProgress(true)).await?.pop())
    }

    /// The reports that the server still has, oldest first.
    pub async fn recent_progress(&self) -> Result<Vec<BatchProgress>> {
        self.progress(Command::RecentProgress(true)).await
    }

    /// Waits until it has written all that its sources hold. Fails if the stream does.
    pub async fn process_all_available(&self) -> Result<()> {
        self.ask(Command::ProcessAllAvailable(true)).await.map(drop)
    }

    /// Waits until it ends. Fails if the stream does.
    pub async fn await_termination(&self) -> Result<()> {
        self.wait(None).await.map(drop)
    }

    /// Like [`Self::await_termination`], but gives `false` if the time runs out first.
    pub async fn await_termination_for(&self, timeout: Duration) -> Result<bool> {
        self.wait(Some(timeout_millis(timeout))).await
    }

    /// Ends it, and waits for that.
    pub async fn stop(&self) -> Result<()> {
        self.ask(Command::Stop(true)).await.map(drop)
    }

    /// The error that ended it, if one did.
    pub async fn exception(&self) -> Result<Option<Failure>> {
        let Some(ResultType::Exception(found)) = self.ask(Command::Exception(true)).await? else {
            return Ok(None);
        };
        let condition = found.error_class.filter(|name| !name.is_empty());
        let failure = |text: String| Failure { condition, message: without_class(&text).into() };
        Ok(found.exception_message.map(failure))
    }

    async fn progress(&self, which: Command) -> Result<Vec<BatchProgress>> {
        let Some(ResultType::RecentProgress(reports)) = self.ask(which).await? else {
            return Err(Error::missing("a stream's progress"));
        };
        reports.recent_progress_json.into_iter().map(BatchProgress::parse).collect()
    }

    async fn wait(&self, timeout_ms: Option<i64>) -> Result<bool> {
        match self.ask(Command::AwaitTermination(AwaitTerminationCommand { timeout_ms })).await? {
            Some(ResultType::AwaitTermination(answer)) => Ok(answer.terminated),
            _ => Err(Error::missing("the outcome of the wait")),
        }
    }

    async fn ask(&self, command: Command) -> Result<Option<ResultType>> {
        let (query_id, command) = (Some(self.ids.clone()), Some(command));
        let command = spark::StreamingQueryCommand { query_id, command };
        let command = Tree::leaf(Some(CommandType::StreamingQueryCommand(command)));
        let answer = self.session.run_for(command, |response| match response {
            ResponseType::StreamingQueryCommandResult(result) => result.result_type,
            _ => None,
        });
        answer.await
    }
}

/// The protocol puts the name of a Java class before the message.
fn without_class(text: &str) -> &str {
    match text.split_once(": ") {
        Some((class, message)) if class.ends_with("Exception") && !class.contains(' ') => message,
        _ => text,
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}
