//! Where a stream's rows come from. A source gives the same rows for the same two offsets.

mod delta;
mod folder;
mod rate;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use deltawire_delta::follower::Position;
use deltawire_delta::properties::parse_size;
use deltawire_syntax::plan::Plan;
use deltawire_types::{Error, ErrorKind, Options, Result, StructField, StructType};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::watch;

pub(crate) use self::delta::open as delta;
pub(crate) use self::folder::open as folder;
pub(crate) use self::rate::open as rate;
use super::state::State;
use crate::resolve::Resolver;
use crate::write::illegal_option;

/// How far a source has been read. Checkpoints store it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "source", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Offset {
    Delta {
        table_id: String,
        next: Position,
    },
    /// The files of the last batch. Earlier ones are in the source's state.
    Folder {
        batches: u64,
        files: Vec<String>,
    },
    Rate {
        started_millis: i64,
        seconds: i64,
    },
}

/// The rows of one source in one batch.
#[derive(Clone)]
pub(crate) enum Slice {
    /// `table` has the columns `stored` and then `hidden`. The stream has them in the order of `shown`.
    Files {
        table: Arc<dyn TableProvider>,
        stored: StructType,
        shown: StructType,
        hidden: Option<StructField>,
    },
    Query(Plan),
}

#[derive(Clone, Copy)]
pub(crate) struct Run {
    /// Whether an earlier run has committed a batch.
    pub resumes: bool,
    /// Whether it stops at what the sources have now.
    pub is_finite: bool,
}

/// Each call that reads has a new resolver, and so the privileges of that moment.
#[async_trait]
pub(crate) trait Source: Send + Sync {
    fn description(&self) -> String;

    fn is_remote(&self) -> bool {
        false
    }

    fn signal(&self) -> Option<watch::Receiver<()>> {
        None
    }

    /// Whether its first offset is the moment at which the query starts.
    fn starts_now(&self) -> bool {
        false
    }

    /// Where a query without a past starts.
    async fn first_offset(&self, resolver: &mut Resolver) -> Result<Offset>;

    /// Checks that it can go on from `start`.
    async fn prepare(&mut self, resolver: &mut Resolver, start: &Offset, run: Run) -> Result<()>;

    /// The end of the next batch, which is `start` if nothing is new.
    async fn next(
        &mut self,
        resolver: &mut Resolver,
        start: &Offset,
        is_limited: bool,
    ) -> Result<Offset>;

    async fn read(
        &mut self,
        resolver: &mut Resolver,
        start: &Offset,
        end: &Offset,
    ) -> Result<Slice>;

    /// The sink has the rows up to `end`.
    fn commit(&mut self, _end: &Offset) -> Result<()> {
        Ok(())
    }

    fn state(&mut self) -> Option<&mut State> {
        None
    }
}

/// `maxFilesPerTrigger` and `maxBytesPerTrigger`.
#[derive(Clone, Copy, PartialEq)]
struct Limits {
    files: u64,
    bytes: u64,
}

impl Limits {
    const NONE: Self = Self { files: u64::MAX, bytes: u64::MAX };

    fn of(options: &Options) -> Result<Self> {
        let limit = |name: &str, parse: fn(&str) -> Option<u64>, wanted: &str| {
            let Some(text) = options.get(name) else { return Ok(u64::MAX) };
            parse(text).filter(|limit| *limit > 0).ok_or_else(|| illegal_option(name, text, wanted))
        };
        Ok(Self {
            files: limit("maxFilesPerTrigger", |it| it.trim().parse().ok(), "a number from 1 up")?,
            bytes: limit("maxBytesPerTrigger", parse_size, "a size such as 10m")?,
        })
    }
}

impl Offset {
    /// As Spark's progress has it: JSON within a string.
    pub(super) fn shown(&self) -> String {
        let shown = match self {
            Self::Delta { table_id, next } => json!({
                "sourceVersion": 1,
                "reservoirId": table_id,
                "reservoirVersion": next.version,
                "index": next.index as i128 - 1,
                "isStartingVersion": next.is_snapshot,
            }),
            Self::Folder { batches, .. } => json!({"logOffset": i128::from(*batches) - 1}),
            Self::Rate { seconds, .. } => json!(seconds),
        };
        shown.to_string()
    }
}

pub(super) fn other_sources() -> Error {
    let message = "The checkpoint is that of a query with other sources. Use a new one.";
    Error::new(ErrorKind::IllegalState, "STREAM_CHECKPOINT_OTHER_SOURCES", "42K03", message)
}
