//! The Spark Connect service: finds each request's session and hands the work on.

/// The [`Caller`](crate::session::Caller) of a request, as all messages have the same three fields.
macro_rules! caller {
    ($request:expr) => {
        caller!(visitor(&$request)?, $request.get_ref())
    };
    ($visitor:expr, $message:expr) => {
        caller!($visitor, $message, $message.client_observed_server_side_session_id.as_deref())
    };
    ($visitor:expr, $message:expr, $observed_id:expr) => {
        &$crate::session::Caller {
            identity: $visitor
                .identity($message.user_context.as_ref().map_or("", |it| &it.user_id)),
            session_id: &$message.session_id,
            observed_id: $observed_id,
        }
    };
}

mod analyze;
mod artifacts;
mod config;
mod execute;
mod gate;

use std::sync::Arc;

use deltawire_proto::spark::connect::spark_connect_service_server::SparkConnectService;
use deltawire_proto::spark::connect::{self as spark};
use deltawire_syntax::connect::required;
use deltawire_types::{Error, Result};
use futures::stream::BoxStream;
use prost::Message;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};
use uuid::Uuid;

use self::gate::Charge;
pub use self::gate::Gate;
use crate::activity::Kind;
use crate::errors::{parse_id, to_details, to_status};
use crate::identity::Visitor;
use crate::server::Shared;
use crate::session::{Caller, Session};

pub struct Service(pub Arc<Shared>);

type Reply<T> = Result<Response<T>, Status>;
type ResponseStream = BoxStream<'static, Result<spark::ExecutePlanResponse, Status>>;

#[tonic::async_trait]
impl SparkConnectService for Service {
    type ExecutePlanStream = ResponseStream;
    type ReattachExecuteStream = ResponseStream;

    async fn execute_plan(
        &self,
        request: Request<spark::ExecutePlanRequest>,
    ) -> Reply<ResponseStream> {
        let session = self.session(caller!(request))?;
        let charge = from_gate(request.extensions().get::<Arc<Charge>>().cloned())?;
        reply(&session, execute::start(&self.0, &session, request.into_inner(), charge))
    }

    async fn reattach_execute(
        &self,
        request: Request<spark::ReattachExecuteRequest>,
    ) -> Reply<ResponseStream> {
        let session = self.existing_session(caller!(request))?;
        reply(&session, execute::reattach(&session, request.get_ref()))
    }

    async fn release_execute(
        &self,
        request: Request<spark::ReleaseExecuteRequest>,
    ) -> Reply<spark::ReleaseExecuteResponse> {
        // Clients release in the background, also after their session has ended.
        let Ok(session) = self.0.sessions.find(caller!(request)) else {
            let session_id = request.into_inner().session_id;
            return Ok(spark::ReleaseExecuteResponse { session_id, ..Default::default() }.into());
        };
        reply(&session, execute::release(&session, request.into_inner()))
    }

    async fn interrupt(
        &self,
        request: Request<spark::InterruptRequest>,
    ) -> Reply<spark::InterruptResponse> {
        let session = self.session(caller!(request))?;
        reply(&session, execute::interrupt(&session, request.get_ref()))
    }

    async fn analyze_plan(
        &self,
        request: Request<spark::AnalyzePlanRequest>,
    ) -> Reply<spark::AnalyzePlanResponse> {
        let session = self.session(caller!(request))?;
        let charge = from_gate(request.extensions().get::<Arc<Charge>>().cloned())?;
        charge.raise_to(request.get_ref().encoded_len()).map_err(|it| session.report(it))?;
        let entry =
            session.begin(&self.0, Uuid::new_v4(), CancellationToken::new(), Kind::Analysis);
        let record = Arc::clone(&entry.record);
        let answer = analyze::answer(Arc::clone(&session), record, request.into_inner());
        reply(&session, self.0.analyse(entry, Box::pin(answer)).await)
    }

    async fn config(&self, request: Request<spark::ConfigRequest>) -> Reply<spark::ConfigResponse> {
        let session = self.session(caller!(request))?;
        reply(&session, config::answer(&session, request.into_inner()))
    }

    async fn add_artifacts(
        &self,
        request: Request<Streaming<spark::AddArtifactsRequest>>,
    ) -> Reply<spark::AddArtifactsResponse> {
        let (visitor, mut requests) = (visitor(&request)?.clone(), request.into_inner());
        let first = required(requests.message().await?, "an artifact").map_err(sessionless)?;
        let session = self.session(caller!(visitor, first))?;
        // An upload is held in memory until it is whole, so it counts as a running statement.
        let place = self.0.scheduler.admit(&session.user).map_err(|it| session.report(it))?;
        place.take_turn().await;
        reply(&session, artifacts::receive(&session, first, requests).await)
    }

    async fn artifact_status(
        &self,
        request: Request<spark::ArtifactStatusesRequest>,
    ) -> Reply<spark::ArtifactStatusesResponse> {
        let session = self.session(caller!(request))?;
        Ok(artifacts::statuses(&session, request.into_inner().names).into())
    }

    async fn release_session(
        &self,
        request: Request<spark::ReleaseSessionRequest>,
    ) -> Reply<spark::ReleaseSessionResponse> {
        let (visitor, request) = (visitor(&request)?.clone(), request.into_inner());
        let caller = caller!(visitor, request, None);
        let released = self.0.sessions.release(caller, request.allow_reconnect);
        let server_id = released.map_err(sessionless)?.map(|session| session.server_id.clone());
        Ok(Response::new(spark::ReleaseSessionResponse {
            session_id: request.session_id,
            server_side_session_id: server_id.unwrap_or_default(),
        }))
    }

    async fn fetch_error_details(
        &self,
        request: Request<spark::FetchErrorDetailsRequest>,
    ) -> Reply<spark::FetchErrorDetailsResponse> {
        let session = self.existing_session(caller!(request))?;
        let error = parse_id(&request.get_ref().error_id).ok().and_then(|id| session.reported(id));
        Ok(Response::new(spark::FetchErrorDetailsResponse {
            session_id: session.id.clone(),
            server_side_session_id: session.server_id.clone(),
            root_error_idx: error.as_ref().map(|_| 0),
            errors: error.iter().map(to_details).collect(),
        }))
    }

    async fn clone_session(
        &self,
        request: Request<spark::CloneSessionRequest>,
    ) -> Reply<spark::CloneSessionResponse> {
        let session = self.session(caller!(request))?;
        let clone = self.0.sessions.open_clone(&session, request.into_inner().new_session_id);
        let response = clone.map(|clone| spark::CloneSessionResponse {
            session_id: session.id.clone(),
            server_side_session_id: session.server_id.clone(),
            new_session_id: clone.id.clone(),
            new_server_side_session_id: clone.server_id.clone(),
        });
        reply(&session, response)
    }

    async fn get_status(
        &self,
        request: Request<spark::GetStatusRequest>,
    ) -> Reply<spark::GetStatusResponse> {
        let session = self.session(caller!(request))?;
        Ok(execute::status(&session, request.into_inner()).into())
    }
}

impl Service {
    fn session(&self, caller: &Caller) -> Result<Arc<Session>, Status> {
        self.0.sessions.find_or_create(caller).map_err(sessionless)
    }

    fn existing_session(&self, caller: &Caller) -> Result<Arc<Session>, Status> {
        self.0.sessions.find(caller).map_err(sessionless)
    }
}

fn visitor<T>(request: &Request<T>) -> Result<&Visitor, Status> {
    from_gate(request.extensions().get())
}

fn from_gate<T>(value: Option<T>) -> Result<T, Status> {
    value.ok_or_else(|| sessionless(Error::internal("A request was not authenticated.")))
}

fn reply<T>(session: &Session, result: Result<T>) -> Reply<T> {
    result.map(Response::new).map_err(|error| session.report(error))
}

fn sessionless(error: Error) -> Status {
    to_status(&error, None)
}
