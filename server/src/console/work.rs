//! Sessions and operations. Users see their own, and administrators everyone's.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::{Extension, Json};
use http::StatusCode;
use serde_json::{Value, json};

use super::{Answer, Failure};
use crate::activity::Record;
use crate::identity::Visitor;
use crate::server::Shared;

type Server = State<Arc<Shared>>;

pub async fn overview(State(shared): Server, Extension(visitor): Extension<Visitor>) -> Answer {
    let (running, queued) = shared.scheduler.load();
    let identity = match &visitor {
        Visitor::Known(identity) => Some(identity),
        Visitor::Anyone => None,
    };
    Ok(Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "user": identity.map(|it| &it.user),
        "administrator": identity.is_some_and(|it| it.is_administrator),
        "running": running,
        "queued": queued,
        "sessions": shared.sessions.all().len(),
        "resident_bytes": super::metrics::resident_bytes(),
    })))
}

pub async fn sessions(State(shared): Server, Extension(visitor): Extension<Visitor>) -> Answer {
    let mut sessions = shared.sessions.all();
    sessions.retain(|(session, _)| visitor.sees_work_of(&session.user));
    sessions.sort_by_key(|(_, idle)| *idle);
    let rows = sessions.iter().map(|(session, idle)| {
        json!({
            "user": session.user,
            "session": session.id,
            "age_seconds": session.opened.elapsed().as_secs_f64(),
            "idle_seconds": idle.as_secs_f64(),
            "unfinished": session.operations.unfinished(),
        })
    });
    Ok(Json(rows.collect()))
}

pub async fn operations(State(shared): Server, Extension(visitor): Extension<Visitor>) -> Answer {
    Ok(Json(visible(&shared, &visitor).map(|record| record.for_list()).collect()))
}

pub async fn operation(
    State(shared): Server,
    Extension(visitor): Extension<Visitor>,
    Path(number): Path<u64>,
) -> Answer {
    Ok(Json(find(&shared, &visitor, number)?.in_full()))
}

pub async fn cancel(
    State(shared): Server,
    Extension(visitor): Extension<Visitor>,
    Path(number): Path<u64>,
) -> Answer {
    let record = find(&shared, &visitor, number)?;
    let was_unfinished = !record.has_ended();
    if was_unfinished {
        shared.activity.note_cancel(
            &visitor.identity("").user,
            &record.origin.user,
            record.origin.id,
        );
        record.origin.stop.cancel();
    }
    Ok(Json(Value::from_iter([("cancelled", was_unfinished)])))
}

fn visible(shared: &Shared, visitor: &Visitor) -> impl Iterator<Item = Arc<Record>> {
    shared.activity.records().into_iter().filter(|it| visitor.sees_work_of(&it.origin.user))
}

fn find(shared: &Shared, visitor: &Visitor, number: u64) -> Result<Arc<Record>, Failure> {
    let unknown = || Failure(StatusCode::NOT_FOUND, "No such operation is remembered.".to_owned());
    visible(shared, visitor).find(|record| record.number == number).ok_or_else(unknown)
}
