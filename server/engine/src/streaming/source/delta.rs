//! A Delta table as a source: its options, and its identity from one batch to the next.

use std::sync::Arc;

use async_trait::async_trait;
use deltawire_delta::follower::{Follower, OnChange, Position, Stretch, Until};
use deltawire_delta::{AsOf, Snapshot, Table};
use deltawire_functions::records::{Lacking, refuse};
use deltawire_storage::Location;
use deltawire_syntax::plan::Expr;
use deltawire_types::{Error, ErrorKind, Options, Result};
use tokio::sync::watch;

use super::{Limits, Offset, Run, Slice, Source, other_sources};
use crate::access::Need;
use crate::resolve::{Resolver, asks_for_changes, wait};
use crate::write::illegal_option;

const DEFAULT_LIMITS: Limits = Limits { files: 1000, ..Limits::NONE };
const LACKING: &Lacking = &[
    ("endingTimestamp", None),
    ("endingVersion", None),
    ("excludeRegex", None),
    ("failOnDataLoss", Some("true")),
    ("ignoreMissingFiles", Some("false")),
    ("schemaLocation", None),
    ("schemaTrackingLocation", None),
    ("withEventTimeOrder", Some("false")),
];

struct DeltaSource {
    /// It keeps the signal of commits alive. Reads go through a new handle.
    watched: Table,
    follower: Follower,
    start: Start,
    limits: Limits,
    last_version: i64,
    /// What `next` found, for the `read` that follows it.
    found: Option<(Position, Position, Stretch)>,
}

enum Start {
    Snapshot,
    Latest,
    Version(i64),
    Time(i64),
}

pub(crate) fn open(
    resolver: &mut Resolver,
    location: &Location,
    options: &Options,
) -> Result<(Box<dyn Source>, Slice)> {
    refuse(options, LACKING)?;
    if options.get("versionAsOf").or(options.get("timestampAsOf")).is_some() {
        let message = "A stream cannot travel in time. Use startingVersion or startingTimestamp.";
        return Err(Error::analysis("DELTA_UNSUPPORTED_TIME_TRAVEL_VIEWS", "0AKDC", message));
    }
    let table = resolver.access().delta_table(location, Need::Read)?;
    let Some(latest) = wait(table.latest())?.filter(|it| !it.schema().is_empty()) else {
        let message = format!("There is no Delta table with columns at {location} to stream from.");
        return Err(Error::analysis("DELTA_SCHEMA_NOT_SET", "KD008", message));
    };
    let start = start(resolver, options)?;
    let source = DeltaSource {
        follower: Follower::new(&latest, on_change(options)?, !matches!(start, Start::Snapshot)),
        start,
        limits: Some(Limits::of(options)?)
            .filter(|it| *it != Limits::NONE)
            .unwrap_or(DEFAULT_LIMITS),
        last_version: i64::MAX,
        found: None,
        watched: table.clone(),
    };
    let empty = source.slice(resolver, &table, Stretch::default())?;
    Ok((Box::new(source), empty))
}

fn on_change(options: &Options) -> Result<OnChange> {
    let is_set = |name| Ok::<_, Error>(options.flag(name)? == Some(true));
    Ok(if asks_for_changes(options)? {
        OnChange::Report
    } else if is_set("skipChangeCommits")? {
        OnChange::Skip
    } else if is_set("ignoreChanges")? || is_set("ignoreFileDeletion")? {
        OnChange::Reread
    } else if is_set("ignoreDeletes")? {
        OnChange::IgnoreDeletes
    } else {
        OnChange::Fail
    })
}

fn start(resolver: &mut Resolver, options: &Options) -> Result<Start> {
    match (options.get("startingVersion"), options.get("startingTimestamp")) {
        (None, None) => Ok(Start::Snapshot),
        (Some(_), Some(_)) => {
            let message = "Give either startingVersion or startingTimestamp, not both.";
            Err(Error::analysis("DELTA_STARTING_VERSION_AND_TIMESTAMP_BOTH_SET", "42613", message))
        }
        (Some(text), None) if text.eq_ignore_ascii_case("latest") => Ok(Start::Latest),
        (Some(text), None) => match text.trim().parse() {
            Ok(version @ 0..) => Ok(Start::Version(version)),
            _ => Err(illegal_option("startingVersion", text, "a version, or latest")),
        },
        (None, Some(text)) => match resolver.time(Expr::literal(text))? {
            AsOf::Timestamp(micros) => Ok(Start::Time(micros)),
            _ => Err(illegal_option("startingTimestamp", text, "a timestamp")),
        },
    }
}

impl DeltaSource {
    fn table(&self, resolver: &Resolver) -> Result<Table> {
        resolver.access().delta_table(self.watched.location(), Need::Read)
    }

    /// The newest version, if this is still the table that was read up to `offset`.
    async fn latest(&self, table: &Table, offset: &Offset) -> Result<Arc<Snapshot>> {
        let (table_id, at) = parts(offset)?;
        let is_same = |latest: &Arc<Snapshot>| {
            latest.metadata().id == table_id
                && self.follower.table_id() == table_id
                && at.last_read() <= latest.version()
        };
        table.latest().await?.filter(is_same).ok_or_else(|| {
            let message = format!(
                "The table at {} was dropped or replaced since the stream read it. To read a new \
                 one from its start, use a new checkpoint.",
                table.location()
            );
            let condition = "DIFFERENT_DELTA_TABLE_READ_BY_STREAMING_SOURCE";
            Error::new(ErrorKind::IllegalState, condition, "55019", message)
        })
    }

    fn offset(&self, next: Position) -> Offset {
        Offset::Delta { table_id: self.follower.table_id().to_owned(), next }
    }

    fn slice(&self, resolver: &Resolver, table: &Table, rows: Stretch) -> Result<Slice> {
        let zone = resolver.context().time_zone.to_arrow()?;
        let (table, schema, hidden) = self.follower.read(table, rows, zone)?;
        Ok(Slice::Files { table: Arc::new(table), stored: schema.clone(), shown: schema, hidden })
    }
}

#[async_trait]
impl Source for DeltaSource {
    fn description(&self) -> String {
        format!("DeltaSource[{}]", self.watched.location())
    }

    fn is_remote(&self) -> bool {
        !self.watched.store().is_local()
    }

    fn signal(&self) -> Option<watch::Receiver<()>> {
        Some(self.watched.commits())
    }

    fn starts_now(&self) -> bool {
        matches!(self.start, Start::Latest)
    }

    async fn first_offset(&self, resolver: &mut Resolver) -> Result<Offset> {
        let table = self.table(resolver)?;
        let latest = table.require_latest().await?.version();
        Ok(self.offset(match self.start {
            Start::Snapshot => Position::snapshot(latest),
            Start::Latest => Position::before(latest + 1),
            Start::Version(version) if version <= latest => Position::before(version),
            // The error tells which versions there are.
            Start::Version(version) => {
                Position::before(table.snapshot(AsOf::Version(version)).await?.version())
            }
            Start::Time(micros) => {
                Position::before(Follower::first_version_from(&table, micros).await?)
            }
        }))
    }

    async fn prepare(&mut self, resolver: &mut Resolver, start: &Offset, run: Run) -> Result<()> {
        let table = self.table(resolver)?;
        let latest = self.latest(&table, start).await?;
        if run.is_finite {
            self.last_version = latest.version();
        }
        self.follower.check_start(&table, parts(start)?.1, run.resumes).await
    }

    async fn next(
        &mut self,
        resolver: &mut Resolver,
        start: &Offset,
        is_limited: bool,
    ) -> Result<Offset> {
        let (table, from) = (self.table(resolver)?, parts(start)?.1);
        let version = self.latest(&table, start).await?.version().min(self.last_version);
        let Limits { files, bytes } = if is_limited { self.limits } else { Limits::NONE };
        let (to, rows) =
            self.follower.advance(&table, from, Until::Limit { version, files, bytes }).await?;
        self.found = Some((from, to, rows));
        Ok(self.offset(to))
    }

    async fn read(
        &mut self,
        resolver: &mut Resolver,
        start: &Offset,
        end: &Offset,
    ) -> Result<Slice> {
        let (table, from, to) = (self.table(resolver)?, parts(start)?.1, parts(end)?.1);
        let rows = match self.found.take().filter(|found| (found.0, found.1) == (from, to)) {
            Some((.., rows)) => rows,
            None => self.follower.advance(&table, from, Until::Position(to)).await?.1,
        };
        self.slice(resolver, &table, rows)
    }
}

fn parts(offset: &Offset) -> Result<(&str, Position)> {
    match offset {
        Offset::Delta { table_id, next } if next.version >= 0 => Ok((table_id, *next)),
        _ => Err(other_sources()),
    }
}
