//! `/metrics`, in Prometheus's text format. It names no user and no table.

use std::fmt::Display;
use std::sync::Arc;

use axum::extract::State;
use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;

use crate::activity::counters::{DURATION_BOUNDS_SECONDS, Totals};
use crate::server::Shared;

#[derive(Default)]
struct Page(String);

pub async fn text(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    let (totals, (running, queued)) = (shared.activity.counters.totals(), shared.scheduler.load());
    let mut page = Page::default();
    page.gauge("deltawire_sessions", "Open sessions.", shared.sessions.all().len());
    page.gauge("deltawire_statements_running", "Statements that have a turn.", running);
    page.gauge("deltawire_statements_queued", "Statements that wait for a turn.", queued);
    let streams: usize =
        shared.sessions.all().iter().map(|(it, _)| it.streams.active().len()).sum();
    page.gauge("deltawire_streams_running", "Streaming queries that have not ended.", streams);
    page.statements(&totals);
    page.counter("deltawire_rows_returned_total", "Rows sent to clients.", totals.rows);
    page.counter("deltawire_files_read_total", "Data files chosen for scans.", totals.files_read);
    page.counter("deltawire_files_skipped_total", "Data files ruled out.", totals.files_skipped);
    page.counter("deltawire_unauthenticated_total", "Requests with a bad token.", totals.refused);
    let engine = &shared.engine;
    page.gauge("deltawire_memory_limit_bytes", "The memory limit.", engine.memory_limit());
    page.gauge("deltawire_memory_used_bytes", "Its part in use.", engine.memory_in_use());
    page.counter(
        "deltawire_spilled_bytes_total",
        "Written to spill files.",
        engine.spilled_bytes(),
    );
    if let Some(bytes) = resident_bytes() {
        page.gauge("process_resident_memory_bytes", "Resident memory.", bytes);
    }
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page.0)
}

pub fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    line.split_whitespace().next()?.parse::<u64>().ok()?.checked_mul(1024)
}

impl Page {
    fn statements(&mut self, totals: &Totals) {
        let Totals { succeeded, failed, cancelled, .. } = *totals;
        let name = "deltawire_statements_total";
        self.family(name, "counter", "Statements that have ended.");
        for (state, count) in
            [("succeeded", succeeded), ("failed", failed), ("cancelled", cancelled)]
        {
            self.sample(format_args!("{name}{{state=\"{state}\"}}"), count);
        }
        let (name, all) = ("deltawire_statement_seconds", succeeded + failed + cancelled);
        self.family(name, "histogram", "The time from a statement's arrival to its end.");
        for (bound, count) in DURATION_BOUNDS_SECONDS.iter().zip(totals.within) {
            self.sample(format_args!("{name}_bucket{{le=\"{bound}\"}}"), count);
        }
        self.sample(format_args!("{name}_bucket{{le=\"+Inf\"}}"), all);
        self.sample(format_args!("{name}_sum"), totals.seconds);
        self.sample(format_args!("{name}_count"), all);
    }

    fn gauge(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, "gauge", help);
        self.sample(name, value);
    }

    fn counter(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, "counter", help);
        self.sample(name, value);
    }

    fn family(&mut self, name: &str, kind: &str, help: &str) {
        self.0 += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
    }

    fn sample(&mut self, name: impl Display, value: impl Display) {
        self.0 += &format!("{name} {value}\n");
    }
}
