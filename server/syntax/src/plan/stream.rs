//! `writeStream`: a query that runs again for each batch of new rows.

use std::time::Duration;

use deltawire_types::{Error, Options, Result};

use super::{ClusterBy, Pickled, Plan, TableRef};

/// The units of an interval, in seconds. A month is as long as it can be.
const UNITS: [(&str, f64); 9] = [
    ("year", 12.0 * 31.0 * 86_400.0),
    ("month", 31.0 * 86_400.0),
    ("week", 7.0 * 86_400.0),
    ("day", 86_400.0),
    ("hour", 3_600.0),
    ("minute", 60.0),
    ("second", 1.0),
    ("millisecond", 1e-3),
    ("microsecond", 1e-6),
];

#[derive(Clone, Debug, PartialEq)]
pub struct WriteStream {
    pub input: Plan,
    pub name: Option<String>,
    pub trigger: Trigger,
    pub mode: OutputMode,
    pub format: Option<String>,
    pub target: Option<TableRef>,
    pub partition_by: Vec<String>,
    pub cluster_by: Option<ClusterBy>,
    pub options: Options,
    /// Takes the place of the format and the target.
    pub function: Option<StreamFunction>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// Zero means as soon as there are rows.
    Every(Duration),
    /// What is there at the start, in batches within the rate limits.
    AvailableNow,
    /// What is there at the start, in one batch.
    Once,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputMode {
    Append,
    Update,
    Complete,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StreamFunction {
    EachBatch(Pickled),
    EachRow(Pickled),
}

/// The seconds in text such as `1 hour 30 minutes`.
pub fn interval_seconds(text: &str) -> Result<f64> {
    let plain = text.to_lowercase().replace('\'', " ");
    let words: Vec<_> = plain.trim().trim_start_matches("interval").split_whitespace().collect();
    let seconds = |pair: &[&str]| {
        let [amount, unit] = pair else { return None };
        let (_, size) = UNITS.iter().find(|(name, _)| *name == unit.trim_end_matches('s'))?;
        amount.parse::<f64>().ok().filter(|amount| amount.is_finite()).map(|amount| amount * size)
    };
    let total = words.chunks(2).map(seconds).sum::<Option<f64>>();
    total.filter(|_| !words.is_empty()).ok_or_else(|| {
        let message = format!("'{text}' is not an interval such as '10 minutes'.");
        Error::analysis("CANNOT_PARSE_INTERVAL", "22006", message).with("intervalString", text)
    })
}
