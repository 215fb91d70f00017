//! Streaming queries. Users see their own, and administrators everyone's.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::{Extension, Json};
use http::StatusCode;
use serde_json::{Value, json};

use super::{Answer, Failure};
use crate::identity::Visitor;
use crate::server::Shared;
use crate::session::Session;
use crate::streams::Query;

type Server = State<Arc<Shared>>;

pub async fn list(State(shared): Server, Extension(visitor): Extension<Visitor>) -> Answer {
    let mut streams = visible(&shared, &visitor);
    streams.sort_by_key(|(session, query)| (!query.is_active(), session.opened));
    let row = |(session, query): &(Arc<Session>, Arc<Query>)| {
        let mut row = query.for_console();
        (row["user"], row["session"]) = (json!(session.user), json!(session.id));
        row
    };
    Ok(Json(streams.iter().map(row).collect()))
}

pub async fn stop(
    State(shared): Server,
    Extension(visitor): Extension<Visitor>,
    Path(run_id): Path<String>,
) -> Answer {
    let mut streams = visible(&shared, &visitor).into_iter();
    let found = streams.find(|(_, query)| query.about.run_id.to_string() == run_id);
    let unknown = || Failure(StatusCode::NOT_FOUND, "No such stream is remembered.".to_owned());
    let (session, query) = found.ok_or_else(unknown)?;
    let was_running = query.is_active();
    if was_running {
        shared.activity.note_cancel(&visitor.identity("").user, &session.user, query.operation);
        query.stop().await;
    }
    Ok(Json(Value::from_iter([("stopped", was_running)])))
}

fn visible(shared: &Shared, visitor: &Visitor) -> Vec<(Arc<Session>, Arc<Query>)> {
    let sessions = shared.sessions.all().into_iter().map(|(session, _)| session);
    let queries = |session: Arc<Session>| {
        session.streams.all().into_iter().map(move |it| (Arc::clone(&session), it))
    };
    sessions.filter(|session| visitor.sees_work_of(&session.user)).flat_map(queries).collect()
}
