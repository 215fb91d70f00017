//! The source `rate`: numbered rows at a steady pace, for trying things out.

use async_trait::async_trait;
use deltawire_functions::records::refuse;
use deltawire_syntax::plan::Plan;
use deltawire_syntax::sql::parse_statement;
use deltawire_types::{Error, Options, Result, StructType};

use super::{Offset, Run, Slice, Source, other_sources};
use crate::resolve::Resolver;
use crate::write::illegal_option;

struct RateSource {
    rows_per_second: i64,
    last_second: i64,
}

pub(crate) fn open(
    declared: Option<&StructType>,
    options: &Options,
) -> Result<(Box<dyn Source>, Slice)> {
    if declared.is_some() {
        return Err(Error::unsupported("a schema for the source 'rate'"));
    }
    if options.get("rampUpTime") != Some("0s") {
        refuse(options, &[("rampUpTime", Some("0"))])?;
    }
    let text = options.get("rowsPerSecond").unwrap_or("1");
    let Ok(rows_per_second @ 1..) = text.trim().parse::<i32>() else {
        return Err(illegal_option("rowsPerSecond", text, "a number from 1 up"));
    };
    let source = RateSource { rows_per_second: rows_per_second.into(), last_second: i64::MAX };
    let empty = Slice::Query(source.query(0, 0, 0)?);
    Ok((Box::new(source), empty))
}

impl RateSource {
    fn query(&self, started_millis: i64, from: i64, to: i64) -> Result<Plan> {
        let rate = self.rows_per_second;
        let [from, to] = [from, to].map(|second| second.saturating_mul(rate));
        parse_statement(&format!(
            "SELECT timestamp_millis({started_millis} + CAST(round(id * 1000D / {rate}) AS BIGINT)) AS `timestamp`, \
             nullif(id, -1) AS value FROM range({from}, {to})"
        ))
    }
}

#[async_trait]
impl Source for RateSource {
    fn description(&self) -> String {
        format!("RateStreamV2[rowsPerSecond={}]", self.rows_per_second)
    }

    fn starts_now(&self) -> bool {
        true
    }

    async fn first_offset(&self, _: &mut Resolver) -> Result<Offset> {
        Ok(Offset::Rate { started_millis: chrono::Utc::now().timestamp_millis(), seconds: 0 })
    }

    async fn prepare(&mut self, _: &mut Resolver, start: &Offset, run: Run) -> Result<()> {
        if run.is_finite {
            self.last_second = seconds_since(parts(start)?.0);
        }
        Ok(())
    }

    async fn next(&mut self, _: &mut Resolver, start: &Offset, _: bool) -> Result<Offset> {
        let (started_millis, seconds) = parts(start)?;
        let seconds = seconds_since(started_millis).min(self.last_second).max(seconds);
        Ok(Offset::Rate { started_millis, seconds })
    }

    async fn read(&mut self, _: &mut Resolver, start: &Offset, end: &Offset) -> Result<Slice> {
        let (started_millis, from) = parts(start)?;
        self.query(started_millis, from, parts(end)?.1).map(Slice::Query)
    }
}

fn seconds_since(millis: i64) -> i64 {
    chrono::Utc::now().timestamp_millis().saturating_sub(millis) / 1000
}

fn parts(offset: &Offset) -> Result<(i64, i64)> {
    let Offset::Rate { started_millis, seconds } = offset else { return Err(other_sources()) };
    Ok((*started_millis, *seconds))
}
