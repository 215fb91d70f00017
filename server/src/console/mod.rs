//! The console and `/metrics`: one page, and the JSON behind it, for the same identities as gRPC.

mod metrics;
mod streams;
mod tables;
mod work;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::connect_info::Connected;
use axum::extract::{ConnectInfo, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::IncomingStream;
use axum::{Json, Router};
use deltawire_types::Error;
use futures::StreamExt;
use http::{HeaderValue, Method, StatusCode, header};
use serde_json::{Value, json};

use crate::listener::{Connection, Connections, Peer};
use crate::server::Shared;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
                      img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
/// Another site's page cannot send it without a permission that we never give.
const OWN_PAGE_HEADER: &str = "x-deltawire-console";

type Answer = Result<Json<Value>, Failure>;

struct Failure(StatusCode, String);

pub async fn serve(connections: Connections, shared: Arc<Shared>) {
    let asset = |kind: &'static str, text: &'static str| {
        get(move || async move { ([(header::CONTENT_TYPE, kind)], text) })
    };
    let router = Router::new()
        .route("/metrics", get(metrics::text))
        .route("/api/overview", get(work::overview))
        .route("/api/sessions", get(work::sessions))
        .route("/api/operations", get(work::operations))
        .route("/api/operations/{number}", get(work::operation))
        .route("/api/operations/{number}/cancel", post(work::cancel))
        .route("/api/streams", get(streams::list))
        .route("/api/streams/{run_id}/stop", post(streams::stop))
        .route("/api/tables", get(tables::list))
        .route("/api/table", get(tables::describe))
        .route("/api/table/health", get(tables::health))
        .route_layer(middleware::from_fn_with_state(Arc::clone(&shared), guard))
        .route("/", asset("text/html; charset=utf-8", include_str!("page/index.html")))
        .route("/console.css", asset("text/css", include_str!("page/console.css")))
        .route("/console.js", asset("text/javascript", include_str!("page/console.js")))
        .route("/elements.js", asset("text/javascript", include_str!("page/elements.js")))
        .route("/api.js", asset("text/javascript", include_str!("page/api.js")))
        .route("/streams.js", asset("text/javascript", include_str!("page/streams.js")))
        .route("/tables.js", asset("text/javascript", include_str!("page/tables.js")))
        .route("/work.js", asset("text/javascript", include_str!("page/work.js")))
        .layer(middleware::map_response(with_safe_headers))
        .with_state(shared);
    let service = router.into_make_service_with_connect_info::<Peer>();
    if let Err(error) = axum::serve(Incoming(connections), service).await {
        tracing::error!("the console has stopped: {error}");
    }
}

async fn guard(
    State(shared): State<Arc<Shared>>,
    ConnectInfo(Peer(peer)): ConnectInfo<Peer>,
    mut request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let headers = request.headers();
    if !shared.authenticator.is_on() && !headers.get(header::HOST).is_some_and(is_no_domain) {
        let why = "Without authentication the console answers only to localhost or an IP address.";
        return Err(Failure(StatusCode::FORBIDDEN, why.to_owned()));
    }
    if request.method() != Method::GET && !headers.contains_key(OWN_PAGE_HEADER) {
        return Err(Failure(StatusCode::FORBIDDEN, format!("Send the header {OWN_PAGE_HEADER}.")));
    }
    let token = headers.get(header::AUTHORIZATION).map(HeaderValue::as_bytes);
    let visitor = shared.authenticator.visitor(token).map_err(|error| {
        // The page asks once without a token, to learn whether it needs one.
        if token.is_some() {
            shared.activity.note_refusal(peer, &error);
        }
        Failure(StatusCode::UNAUTHORIZED, error.message().to_owned())
    })?;
    request.extensions_mut().insert(visitor);
    Ok(next.run(request).await)
}

/// Whoever owns a domain can point it at this machine, and so make their page one origin with ours.
fn is_no_domain(host: &HeaderValue) -> bool {
    http::uri::Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok()
    })
}

async fn with_safe_headers(mut response: Response) -> Response {
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    (headers, response).into_response()
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error.sql_state() {
            "42501" => StatusCode::FORBIDDEN,
            "42P01" | "42704" => StatusCode::NOT_FOUND,
            "XX000" => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self(status, format!("[{}] {}", error.condition(), error.message()))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}

struct Incoming(Connections);

impl axum::serve::Listener for Incoming {
    type Io = Connection;
    type Addr = Option<SocketAddr>;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        let Some(connection) = self.0.next().await else { return std::future::pending().await };
        let peer = connection.peer();
        (connection, peer)
    }

    fn local_addr(&self) -> io::Result<Self::Addr> {
        Ok(None)
    }
}

impl Connected<IncomingStream<'_, Incoming>> for Peer {
    fn connect_info(stream: IncomingStream<'_, Incoming>) -> Self {
        Self(*stream.remote_addr())
    }
}
