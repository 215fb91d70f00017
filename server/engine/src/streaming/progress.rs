//! What a batch did, in the JSON of Spark's `StreamingQueryProgress`.

use std::time::{Duration, Instant};

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::{Map, Value, json};

use super::Stream;
use super::checkpoint::Planned;
use super::operator::Tally;
use super::shape::Shape;
use super::source::Offset;
use super::tap::Times;

pub(super) struct Measures {
    pub started: DateTime<Utc>,
    clock: Instant,
    /// When each phase ended.
    laps: Vec<(&'static str, Duration)>,
    pub operators: Vec<Tally>,
    input_rows: Vec<u64>,
    output_rows: u64,
    times: Option<Times>,
    has_watermark: bool,
}

impl Measures {
    pub fn start() -> Self {
        Self {
            started: Utc::now(),
            clock: Instant::now(),
            laps: Vec::new(),
            operators: Vec::new(),
            input_rows: Vec::new(),
            output_rows: 0,
            times: None,
            has_watermark: false,
        }
    }

    pub fn lap(&mut self, phase: &'static str) {
        self.laps.push((phase, self.clock.elapsed()));
    }

    pub fn note_taps(&mut self, shape: &Shape, sources: usize) {
        let rows_of = |source| {
            let taps = shape.sources.iter().filter(|(number, _)| *number == source);
            taps.map(|(_, tap)| tap.seen().rows).sum()
        };
        self.input_rows = (0..sources).map(rows_of).collect();
        self.output_rows = shape.output.as_ref().map_or(0, |tap| tap.seen().rows);
        self.times =
            shape.watermarks.iter().filter_map(|(tap, _)| tap.seen().times).reduce(Times::and);
        self.has_watermark = !shape.watermarks.is_empty();
    }

    fn durations(&self, total: Duration) -> Map<String, Value> {
        let mut before = Duration::ZERO;
        let laps = self
            .laps
            .iter()
            .map(|(phase, end)| (*phase, *end - std::mem::replace(&mut before, *end)));
        let all = laps.chain([("triggerExecution", total)]);
        all.map(|(phase, took)| (phase.to_owned(), json!(took.as_millis()))).collect()
    }
}

impl Stream {
    /// That of a trigger which found nothing to do.
    pub fn idle_progress(&self) -> Value {
        let planned = Planned {
            time_millis: 0,
            late_millis: self.watermarks.last,
            watermark_millis: self.watermarks.next,
            starts: self.offsets.clone(),
            ends: self.offsets.clone(),
        };
        let operators = self.states.iter().map(|_| Tally::default()).collect();
        self.progress(
            &planned,
            &Measures { operators, has_watermark: self.watermarks.next > 0, ..Measures::start() },
        )
    }

    pub(super) fn progress(&self, planned: &Planned, measures: &Measures) -> Value {
        let took = measures.clock.elapsed();
        let waited = (measures.started - self.last_started).as_seconds_f64();
        let rate =
            |rows: u64, seconds: f64| if seconds > 0.0 { rows as f64 / seconds } else { 0.0 };
        let source = |(at, description): (usize, &String)| {
            let rows = measures.input_rows.get(at).copied().unwrap_or(0);
            let end = planned.ends.get(at).map(Offset::shown);
            json!({
                "description": description,
                "startOffset": planned.starts.get(at).filter(|_| self.batch > 0).map(Offset::shown),
                "endOffset": end,
                "latestOffset": null,
                "numInputRows": rows,
                "inputRowsPerSecond": rate(rows, waited),
                "processedRowsPerSecond": rate(rows, took.as_secs_f64()),
            })
        };
        let operator = |(tally, state): (&Tally, &super::State)| {
            json!({
                "operatorName": state.operator(),
                "numRowsTotal": state.len(),
                "numRowsUpdated": tally.updated,
                "numRowsRemoved": tally.removed,
                "numRowsDroppedByWatermark": tally.late,
                "allUpdatesTimeMs": tally.millis,
                "allRemovalsTimeMs": 0,
                "commitTimeMs": 0,
                "memoryUsedBytes": state.bytes(),
                "numShufflePartitions": 1,
                "numStateStoreInstances": 1,
            })
        };
        let times = measures.times.into_iter();
        let times =
            times.flat_map(|it| [("avg", it.mean()), ("max", it.latest), ("min", it.earliest)]);
        let times =
            times.chain(measures.has_watermark.then_some(("watermark", planned.watermark_millis)));
        let rows: u64 = measures.input_rows.iter().sum();
        json!({
            "id": self.about.id.to_string(),
            "runId": self.about.run_id.to_string(),
            "name": self.about.name,
            "timestamp": shown_time(measures.started.timestamp_millis()),
            "batchId": self.batch,
            "batchDuration": took.as_millis(),
            "numInputRows": rows,
            "inputRowsPerSecond": rate(rows, waited),
            "processedRowsPerSecond": rate(rows, took.as_secs_f64()),
            "durationMs": measures.durations(took),
            "eventTime": times.map(|(name, at)| (name, shown_time(at))).collect::<Value>(),
            "stateOperators": measures.operators.iter().zip(&self.states).rev().map(operator).collect::<Value>(),
            "sources": self.about.sources.iter().enumerate().map(source).collect::<Value>(),
            "sink": {"description": self.about.sink, "numOutputRows": measures.output_rows},
        })
    }
}

pub fn shown_time(millis: i64) -> String {
    let time = DateTime::from_timestamp_millis(millis);
    time.map_or_else(|| millis.to_string(), |it| it.to_rfc3339_opts(SecondsFormat::Millis, true))
}
