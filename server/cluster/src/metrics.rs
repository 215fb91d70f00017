//! `/metrics` of a scheduler or a worker, in Prometheus's text format.

use axum::Router;
use axum::routing::get;
use http::header::CONTENT_TYPE;

pub const PATH: &str = "/metrics";

/// A name, what it means, and its value. The name of a counter ends in `_total`.
pub type Metric = (&'static str, &'static str, u64);

pub fn route(read: impl Fn() -> Vec<Metric> + Clone + Send + Sync + 'static) -> Router {
    let page = move || {
        let text: String = read().into_iter().map(lines).collect();
        std::future::ready(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
    };
    Router::new().route(PATH, get(page))
}

fn lines((name, help, value): Metric) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let name = format!("deltawire_{name}");
    format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{name} {value}\n")
}
