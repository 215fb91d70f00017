//! Starting, resuming, releasing and interrupting operations, and telling how they stand.

use std::sync::Arc;

use deltawire_proto::spark::connect as spark;
use deltawire_proto::spark::connect::execute_plan_request::request_option::RequestOption;
use deltawire_proto::spark::connect::get_status_response::OperationStatus;
use deltawire_proto::spark::connect::interrupt_request::{Interrupt, InterruptType};
use deltawire_proto::spark::connect::release_execute_request::Release;
use deltawire_syntax::connect::{invalid_plan, required};
use deltawire_types::{Error, Result};
use futures::{FutureExt, StreamExt};
use prost::Message;
use uuid::Uuid;

use super::{Charge, ResponseStream};
use crate::errors::{already_started, invalid_cursor, over_limit, parse_id};
use crate::operation::{Cursor, Delivery, Job, Operation, OperationState, Payload, Started};
use crate::server::Shared;
use crate::session::Session;

const MAX_TAG_BYTES: usize = 1 << 20;

pub fn start(
    shared: &Arc<Shared>,
    session: &Arc<Session>,
    request: spark::ExecutePlanRequest,
    charge: Arc<Charge>,
) -> Result<ResponseStream> {
    // It may have arrived compressed.
    charge.raise_to(request.encoded_len())?;
    if request.tags.iter().map(|tag| size_of::<String>() + tag.len()).sum::<usize>() > MAX_TAG_BYTES
    {
        return Err(over_limit("The tags of an operation hold more than 1 MiB."));
    }
    let (mut reattachable, mut chunking) = (false, spark::ResultChunkingOptions::default());
    for option in request.request_options.iter().filter_map(|one| one.request_option.as_ref()) {
        match option {
            RequestOption::ReattachOptions(options) => reattachable = options.reattachable,
            RequestOption::ResultChunkingOptions(options) => chunking = *options,
            RequestOption::Extension(option) => {
                return Err(Error::unsupported(format_args!("the option {}", option.type_url)));
            }
        }
    }
    let client_id = request.operation_id.as_deref().map(parse_id).transpose()?;
    let id = client_id.unwrap_or_else(Uuid::new_v4);
    let operation =
        match session.operations.start(Operation::new(id, request.tags, reattachable))? {
            Started::New(operation) => operation,
            Started::Before(operation) if operation.reattachable => {
                return stream(session, operation, None).map_err(|_| already_started(id));
            }
            Started::Before(_) => return Err(already_started(id)),
        };
    let observed = request.client_observed_server_side_session_id.is_some_and(|id| !id.is_empty());
    let job = Job::supervise(
        Arc::clone(shared),
        Arc::clone(session),
        Arc::clone(&operation),
        Delivery { chunking, may_be_resent: client_id.is_some() && !observed },
        request.plan,
    );
    tokio::spawn(job.map(|()| drop(charge)));
    stream(session, operation, None)
}

pub fn reattach(
    session: &Arc<Session>,
    request: &spark::ReattachExecuteRequest,
) -> Result<ResponseStream> {
    let operation = session.operations.find(parse_id(&request.operation_id)?)?;
    if !operation.reattachable {
        let message = "The operation was not started as reattachable.";
        return Err(invalid_cursor("INVALID_CURSOR.NOT_REATTACHABLE", message));
    }
    stream(session, operation, request.last_response_id.as_deref())
}

pub fn release(
    session: &Session,
    request: spark::ReleaseExecuteRequest,
) -> Result<spark::ReleaseExecuteResponse> {
    let operation = session.operations.find(parse_id(&request.operation_id)?).ok();
    match (&operation, required(request.release, "what to release")?) {
        (Some(operation), Release::ReleaseAll(_)) => session.operations.remove(operation.id),
        (Some(operation), Release::ReleaseUntil(until)) => {
            operation.responses.release_until(&until.response_id);
        }
        (None, _) => {}
    }
    Ok(spark::ReleaseExecuteResponse {
        session_id: session.id.clone(),
        server_side_session_id: session.server_id.clone(),
        operation_id: operation.map(|_| request.operation_id),
    })
}

pub fn interrupt(
    session: &Session,
    request: &spark::InterruptRequest,
) -> Result<spark::InterruptResponse> {
    let stop = |chosen: &dyn Fn(Uuid, &[String]) -> bool| {
        let mut stopped = session.operations.interrupt(|it| chosen(it.id, &it.tags));
        stopped.extend(session.streams.interrupt(|it| chosen(it.operation, &it.tags)));
        stopped
    };
    let interrupted = match (request.interrupt_type(), &request.interrupt) {
        (InterruptType::All, _) => stop(&|_, _| true),
        (InterruptType::Tag, Some(Interrupt::OperationTag(tag))) => {
            stop(&|_, tags| tags.contains(tag))
        }
        (InterruptType::OperationId, Some(Interrupt::OperationId(id))) => {
            let asked = parse_id(id)?;
            stop(&|id, _| id == asked)
        }
        _ => return Err(invalid_plan("An interrupt needs a type, and a tag or id to match it.")),
    };
    Ok(spark::InterruptResponse {
        session_id: session.id.clone(),
        server_side_session_id: session.server_id.clone(),
        interrupted_ids: interrupted.iter().map(Uuid::to_string).collect(),
    })
}

/// A request that names no operation asks about all that the session remembers.
pub fn status(session: &Session, request: spark::GetStatusRequest) -> spark::GetStatusResponse {
    let known = session.operations.states();
    let ids = match request.operation_status {
        None => Vec::new(),
        Some(asked) if asked.operation_ids.is_empty() => {
            known.keys().map(Uuid::to_string).collect()
        }
        Some(asked) => asked.operation_ids,
    };
    let status = |operation_id: String| {
        let state = parse_id(&operation_id).ok().and_then(|id| known.get(&id).copied());
        let state = state.unwrap_or(OperationState::Unknown).into();
        OperationStatus { operation_id, state, extensions: Vec::new() }
    };
    spark::GetStatusResponse {
        session_id: session.id.clone(),
        server_side_session_id: session.server_id.clone(),
        operation_statuses: ids.into_iter().map(status).collect(),
        extensions: Vec::new(),
    }
}

/// Pulls a response only when the connection has room for it, which is the back-pressure.
fn stream(
    session: &Arc<Session>,
    operation: Arc<Operation>,
    after: Option<&str>,
) -> Result<ResponseStream> {
    let cursor = operation.responses.attach(after)?;
    let reader = Reader { session: Arc::clone(session), operation, cursor };
    let responses = futures::stream::try_unfold(reader, |reader| async move {
        match reader.operation.responses.next(reader.cursor).await {
            Ok(next) => Ok(next.map(|(id, payload)| (reader.response(id, payload), reader))),
            Err(error) => Err(reader.session.report(error)),
        }
    });
    Ok(responses.boxed())
}

struct Reader {
    session: Arc<Session>,
    operation: Arc<Operation>,
    cursor: Cursor,
}

impl Reader {
    fn response(&self, id: Uuid, payload: Payload) -> spark::ExecutePlanResponse {
        spark::ExecutePlanResponse {
            session_id: self.session.id.clone(),
            server_side_session_id: self.session.server_id.clone(),
            operation_id: self.operation.id.to_string(),
            response_id: id.to_string(),
            schema: payload.schema,
            response_type: payload.body,
            observed_metrics: payload.metrics,
            ..Default::default()
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.operation.responses.detach(self.cursor);
        if !self.operation.reattachable {
            self.session.operations.remove(self.operation.id);
        }
    }
}
