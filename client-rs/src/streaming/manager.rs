//! The streams of a session.

use std::time::Duration;

use deltawire_proto::spark::connect as spark;
use deltawire_proto::spark::connect::command::CommandType;
use deltawire_proto::spark::connect::execute_plan_response::ResponseType;
use deltawire_proto::spark::connect::streaming_query_manager_command::{
    AwaitAnyTerminationCommand, Command,
};
use deltawire_proto::spark::connect::streaming_query_manager_command_result::ResultType;

use super::{StreamingQuery, timeout_millis};
use crate::tree::Tree;
use crate::{Error, Result, Session};

/// The streaming queries that a session has started.
#[derive(Clone, Copy, Debug)]
pub struct Streams<'a>(pub(crate) &'a Session);

impl Streams<'_> {
    /// Those that have yet to end.
    pub async fn active(self) -> Result<Vec<StreamingQuery>> {
        let Some(ResultType::Active(active)) = self.ask(Command::Active(true)).await? else {
            return Err(Error::missing("a list of streams"));
        };
        let queries = active.active_queries.into_iter();
        queries.map(|query| StreamingQuery::new(self.0, query.id, query.name)).collect()
    }

    /// The active one with this [`StreamingQuery::id`].
    pub async fn get(self, id: &str) -> Result<Option<StreamingQuery>> {
        match self.ask(Command::GetQuery(id.to_owned())).await? {
            Some(ResultType::Query(query)) => {
                StreamingQuery::new(self.0, query.id, query.name).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Waits until any has ended since [`Self::reset_terminated`]. Fails if that one did.
    pub async fn await_any_termination(self) -> Result<()> {
        self.wait(None).await.map(drop)
    }

    /// Like [`Self::await_any_termination`], but gives `false` if the time runs out first.
    pub async fn await_any_termination_for(self, timeout: Duration) -> Result<bool> {
        self.wait(Some(timeout_millis(timeout))).await
    }

    /// Forgets those that have ended, so that the next wait is for another.
    pub async fn reset_terminated(self) -> Result<()> {
        self.ask(Command::ResetTerminated(true)).await.map(drop)
    }

    async fn wait(self, timeout_ms: Option<i64>) -> Result<bool> {
        let command = Command::AwaitAnyTermination(AwaitAnyTerminationCommand { timeout_ms });
        Ok(matches!(
            self.ask(command).await?,
            Some(ResultType::AwaitAnyTermination(answer)) if answer.terminated
        ))
    }

    async fn ask(self, command: Command) -> Result<Option<ResultType>> {
        let command = spark::StreamingQueryManagerCommand { command: Some(command) };
        let command = Tree::leaf(Some(CommandType::StreamingQueryManagerCommand(command)));
        let answer = self.0.run_for(command, |response| match response {
            ResponseType::StreamingQueryManagerCommandResult(result) => result.result_type,
            _ => None,
        });
        answer.await
    }
}
