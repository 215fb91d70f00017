//! What clients ask of their streams. These commands only look or wait, so they need no turn.

use std::sync::Arc;
use std::time::{Duration, Instant};

use deltawire_proto::spark::connect::command::CommandType;
use deltawire_proto::spark::connect::execute_plan_response::ResponseType;
use deltawire_proto::spark::connect::streaming_query_command::Command as Method;
use deltawire_proto::spark::connect::streaming_query_command_result::{
    self as answer, ResultType as Answer,
};
use deltawire_proto::spark::connect::streaming_query_listener_bus_command::Command as BusMethod;
use deltawire_proto::spark::connect::streaming_query_manager_command::Command as ManagerMethod;
use deltawire_proto::spark::connect::streaming_query_manager_command_result::{
    self as managed, ResultType as ManagerAnswer,
};
use deltawire_proto::spark::connect::{self as spark, plan};
use deltawire_syntax::connect::required;
use deltawire_types::{Error, ErrorKind, Result};
use serde_json::{Value, json};
use tokio::sync::broadcast::error::RecvError;

use super::query::Phase;
use super::{Query, Streams};
use crate::errors::STREAM_EXCEPTION_CLASS;
use crate::operation::{Operation, Responses};

pub enum Request {
    Query(spark::StreamingQueryCommand),
    Manager(spark::StreamingQueryManagerCommand),
    Listeners(spark::StreamingQueryListenerBusCommand),
}

impl Request {
    pub fn of(plan: &spark::Plan) -> Option<Self> {
        let Some(plan::OpType::Command(command)) = &plan.op_type else { return None };
        match command.command_type.as_ref()? {
            CommandType::StreamingQueryCommand(it) => Some(Self::Query(it.clone())),
            CommandType::StreamingQueryManagerCommand(it) => Some(Self::Manager(it.clone())),
            CommandType::StreamingQueryListenerBusCommand(it) => Some(Self::Listeners(*it)),
            _ => None,
        }
    }

    pub async fn answer(self, streams: &Streams, responses: &Responses) -> Result<()> {
        let body = match self {
            Self::Query(spark::StreamingQueryCommand { query_id, command }) => {
                let query = find(streams, required(query_id.as_ref(), "a query")?)?;
                let result_type = of_query(&query, required(command, "a method")?).await?;
                ResponseType::StreamingQueryCommandResult(spark::StreamingQueryCommandResult {
                    query_id,
                    result_type,
                })
            }
            Self::Manager(asked) => {
                let result_type = of_manager(streams, required(asked.command, "a method")?).await?;
                ResponseType::StreamingQueryManagerCommandResult(
                    spark::StreamingQueryManagerCommandResult { result_type },
                )
            }
            Self::Listeners(asked) => {
                match required(asked.command, "a method")? {
                    BusMethod::AddListenerBusListener(_) => send_events(streams, responses).await,
                    BusMethod::RemoveListenerBusListener(_) => {
                        streams.state.lock().listeners = None
                    }
                }
                return Ok(());
            }
        };
        responses.push(body.into()).await;
        Ok(())
    }
}

pub fn started(query: &Query, operation: &Operation) -> ResponseType {
    let about = &query.about;
    let event = json!({
        "id": about.id.to_string(),
        "runId": about.run_id.to_string(),
        "name": about.name,
        "timestamp": super::now(),
        "jobTags": operation.tags,
    });
    ResponseType::WriteStreamOperationStartResult(spark::WriteStreamOperationStartResult {
        query_id: instance(query).id,
        name: about.name.clone().unwrap_or_default(),
        query_started_event_json: Some(event.to_string()),
    })
}

async fn of_query(query: &Query, method: Method) -> Result<Option<Answer>> {
    let progress = |count: usize| {
        let reports = &query.status.borrow().progress;
        let newest = reports.iter().skip(reports.len().saturating_sub(count));
        Answer::RecentProgress(answer::RecentProgressResult {
            recent_progress_json: newest.map(Value::to_string).collect(),
        })
    };
    Ok(Some(match method {
        Method::Status(_) => {
            let phase = &query.status.borrow().phase;
            Answer::Status(answer::StatusResult {
                status_message: phase.message(),
                is_data_available: matches!(phase, Phase::Processing),
                is_trigger_active: matches!(phase, Phase::Processing),
                is_active: !matches!(phase, Phase::Ended(..)),
            })
        }
        Method::LastProgress(_) => progress(1),
        Method::RecentProgress(_) => progress(usize::MAX),
        Method::Stop(_) => {
            query.stop().await;
            return Ok(None);
        }
        Method::ProcessAllAvailable(_) => {
            let asked = Instant::now();
            query.nudge.notify_one();
            return query.wait_for(|status| status.caught_up >= Some(asked)).await.map(|()| None);
        }
        Method::Explain(_) => {
            let plans = query.status.borrow().trace.as_ref().map(|trace| trace.plans());
            let result = plans.map_or_else(
                || "No physical plan. Waiting for data.".to_owned(),
                |it| format!("== Physical Plan ==\n{it}"),
            );
            Answer::Explain(answer::ExplainResult { result })
        }
        Method::Exception(_) => {
            let failure = query.failure();
            Answer::Exception(answer::ExceptionResult {
                exception_message: failure
                    .as_ref()
                    .map(|it| format!("{STREAM_EXCEPTION_CLASS}: {it}")),
                error_class: failure.map(|it| it.condition().to_owned()),
                stack_trace: None,
            })
        }
        Method::AwaitTermination(asked) => {
            let terminated = within(asked.timeout_ms, query.wait_for(|_| false)).await?;
            Answer::AwaitTermination(answer::AwaitTerminationResult { terminated })
        }
    }))
}

async fn of_manager(streams: &Streams, method: ManagerMethod) -> Result<Option<ManagerAnswer>> {
    Ok(Some(match method {
        ManagerMethod::Active(_) => {
            let active_queries = streams.active().iter().map(|query| instance(query)).collect();
            ManagerAnswer::Active(managed::ActiveResult { active_queries })
        }
        ManagerMethod::GetQuery(id) => {
            let found = streams.active().into_iter().find(|query| query.about.id.to_string() == id);
            return Ok(found.map(|query| ManagerAnswer::Query(instance(&query))));
        }
        ManagerMethod::AwaitAnyTermination(asked) => {
            let any = async {
                let mut ends = streams.last_end.subscribe();
                let end = ends.wait_for(Option::is_some).await;
                end.ok().and_then(|end| end.clone()).unwrap_or(Ok(()))
            };
            let terminated = within(asked.timeout_ms, any).await?;
            ManagerAnswer::AwaitAnyTermination(managed::AwaitAnyTerminationResult { terminated })
        }
        ManagerMethod::ResetTerminated(_) => {
            streams.last_end.send_replace(None);
            ManagerAnswer::ResetTerminated(true)
        }
        ManagerMethod::ListListeners(_) => ManagerAnswer::ListListeners(Default::default()),
        ManagerMethod::AddListener(_) | ManagerMethod::RemoveListener(_) => {
            return Err(Error::unsupported("listeners that run on the server"));
        }
    }))
}

/// Goes on until the client removes its last listener.
async fn send_events(streams: &Streams, responses: &Responses) {
    let mut listening = streams.listen();
    let mut next = spark::StreamingQueryListenerEventsResult {
        events: Vec::new(),
        listener_bus_listener_added: Some(true),
    };
    loop {
        responses.push(ResponseType::StreamingQueryListenerEventsResult(next).into()).await;
        let events = match listening.recv().await {
            Ok(event) => vec![event],
            Err(RecvError::Lagged(_)) => Vec::new(),
            Err(RecvError::Closed) => return,
        };
        next =
            spark::StreamingQueryListenerEventsResult { events, listener_bus_listener_added: None };
    }
}

/// Whether `waiting` ended in time.
async fn within(millis: Option<i64>, waiting: impl Future<Output = Result<()>>) -> Result<bool> {
    let limit = millis.map_or(Duration::MAX, |it| Duration::from_millis(it.max(0).cast_unsigned()));
    tokio::time::timeout(limit, waiting).await.map_or(Ok(false), |outcome| outcome.map(|()| true))
}

fn find(streams: &Streams, asked: &spark::StreamingQueryInstanceId) -> Result<Arc<Query>> {
    let is_it = |query: &Arc<Query>| instance(query).id.as_ref() == Some(asked);
    streams.all().into_iter().find(is_it).ok_or_else(|| {
        let message =
            format!("This session has no query {} with the run {}.", asked.id, asked.run_id);
        let condition = "CONNECT_INVALID_PLAN.STREAMING_QUERY_NOT_FOUND";
        Error::new(ErrorKind::IllegalArgument, condition, "56K00", message)
    })
}

fn instance(query: &Query) -> managed::StreamingQueryInstance {
    let (id, run_id) = (query.about.id.to_string(), query.about.run_id.to_string());
    managed::StreamingQueryInstance {
        id: Some(spark::StreamingQueryInstanceId { id, run_id }),
        name: query.about.name.clone(),
    }
}
