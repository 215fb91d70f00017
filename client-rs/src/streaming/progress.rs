//! What a stream reports of each batch.

use std::time::Duration;

use serde_json::Value;

use crate::{Error, Result};

/// What one batch did. An idle stream also reports now and then, with no rows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BatchProgress {
    /// The batch's number, from 0 on a new checkpoint.
    pub batch_id: u64,
    /// The rows that it read from all sources.
    pub input_rows: u64,
    /// The rows that it wrote, if the sink counts them.
    pub output_rows: Option<u64>,
    /// How long it took.
    pub duration: Duration,
    /// The watermark that it ran with, such as `2024-05-01T12:00:00.000Z`.
    pub watermark: Option<String>,
    /// The whole report, with offsets and state, as the JSON of Spark's `StreamingQueryProgress`.
    pub json: String,
}

impl BatchProgress {
    pub(super) fn parse(json: String) -> Result<Self> {
        let report: Value = serde_json::from_str(&json)
            .map_err(|cause| Error::Protocol(format!("a stream's progress is no JSON: {cause}")))?;
        let number = |path| report.pointer(path).and_then(Value::as_u64);
        let required = |path| number(path).ok_or_else(|| Error::missing(path));
        let sources = report.get("sources").and_then(Value::as_array).into_iter().flatten();
        let rows = sources.filter_map(|source| source.get("numInputRows")?.as_u64());
        let watermark = report.pointer("/eventTime/watermark").and_then(Value::as_str);
        Ok(Self {
            batch_id: required("/batchId")?,
            input_rows: rows.fold(0, u64::saturating_add),
            output_rows: number("/sink/numOutputRows"),
            duration: Duration::from_millis(required("/batchDuration")?),
            watermark: watermark.map(str::to_owned),
            json,
        })
    }
}
