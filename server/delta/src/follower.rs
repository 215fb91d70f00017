//! Reads a table as a stream: its files at one version, and then what each later commit adds.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use deltawire_types::{Error, ErrorKind, Result, StructField, StructType};
use serde::{Deserialize, Serialize};

use crate::actions::{Action, Add};
use crate::change_feed::{self, Commit, first_version_from, has_same_fields, is_readable_as};
use crate::column_mapping::ColumnMapping;
use crate::log::{Listing, read_commit};
use crate::scan::{FileTable, Hidden, ScanSpec};
use crate::{AsOf, Definition, Snapshot, Table};

/// What comes next. Stream checkpoints store it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Position {
    pub version: i64,
    /// How many of the version's files have been read.
    pub index: usize,
    /// Whether those are all the files of the table, and not only the ones that the version adds.
    pub is_snapshot: bool,
}

/// What a commit that removes rows means to the stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnChange {
    Fail,
    /// Passes a commit that only removes files.
    IgnoreDeletes,
    /// Reads the files that it adds, with the unchanged rows in them.
    Reread,
    Skip,
    /// Reads the change data feed.
    Report,
}

/// Where a batch ends.
#[derive(Clone, Copy)]
pub enum Until {
    Position(Position),
    /// The last file may pass the bytes, and a commit's recorded changes are never split.
    Limit {
        version: i64,
        files: u64,
        bytes: u64,
    },
}

/// The rows between two positions.
#[derive(Default)]
pub struct Stretch(Vec<Commit>);

pub struct Follower {
    /// The version whose columns the stream has.
    version: i64,
    definition: Arc<Definition>,
    metadata: Hidden,
    on_change: OnChange,
    /// Whether an option says where it starts.
    has_given_start: bool,
    /// The version that the last batch stopped in.
    unfinished: Option<(Position, Arc<Commit>)>,
}

impl Position {
    pub fn before(version: i64) -> Self {
        Self { version, index: 0, is_snapshot: false }
    }

    pub fn snapshot(version: i64) -> Self {
        Self { version, index: 0, is_snapshot: true }
    }

    /// The newest version that the rows before this position come from.
    pub fn last_read(self) -> i64 {
        self.version - i64::from(self.index == 0 && !self.is_snapshot)
    }
}

impl Follower {
    pub fn new(shown: &Snapshot, on_change: OnChange, has_given_start: bool) -> Self {
        Self {
            version: shown.version(),
            definition: Arc::clone(shown.definition()),
            metadata: Hidden::metadata(shown),
            on_change,
            has_given_start,
            unfinished: None,
        }
    }

    pub fn table_id(&self) -> &str {
        &self.definition.metadata().id
    }

    /// The first version that was committed at or after a time.
    pub async fn first_version_from(table: &Table, micros: i64) -> Result<i64> {
        first_version_from(table, &Listing::whole(table.store()).await?, micros).await
    }

    /// Checks that the rows from `start` on can be shown with the stream's columns.
    pub async fn check_start(&self, table: &Table, start: Position, resumes: bool) -> Result<()> {
        // The next commit may be the very change that stopped the last run.
        let mut version = if resumes { start.last_read() } else { start.version };
        if version >= self.version {
            return self.check_recorded(&self.definition, start.version);
        }
        if resumes {
            let earliest = Listing::whole(table.store()).await?.earliest_version();
            version = version.max(earliest.unwrap_or(0));
            if version > start.version {
                return Err(cleaned_up(table, start.version));
            }
        }
        self.check_definition(table.snapshot(AsOf::Version(version)).await?.definition(), version)
    }

    pub async fn advance(
        &mut self,
        table: &Table,
        mut at: Position,
        mut until: Until,
    ) -> Result<(Position, Stretch)> {
        let mut taken = Vec::new();
        while until.lies_after(at) {
            let commit = self.commit_at(table, at).await?;
            if let Some(files) = commit.only_inserted() {
                let rest = files.get(at.index..).ok_or_else(|| rewritten(table, at.version))?;
                let part = rest.iter().zip(at.index..);
                let part =
                    part.take_while(|(file, index)| until.admits(at.version, *index, [*file]));
                let part: Vec<_> = part.map(|(file, _)| file.clone()).collect();
                let is_whole = part.len() == rest.len();
                at.index += part.len();
                taken.push(commit.with_only(part));
                if !is_whole {
                    self.unfinished = Some((Position { index: 0, ..at }, commit));
                    break;
                }
            } else if until.admits(at.version, 0, commit.files()) {
                taken.push(Arc::unwrap_or_clone(commit));
            } else {
                break;
            }
            at = Position::before(at.version + 1);
        }
        Ok((at, Stretch(taken)))
    }

    /// The rows, their columns, and the hidden column after those.
    pub fn read(
        &self,
        table: &Table,
        Stretch(commits): Stretch,
        zone: Tz,
    ) -> Result<(FileTable, StructType, Option<StructField>)> {
        if self.on_change == OnChange::Report {
            let feed = change_feed::feed(table.store(), &self.definition, commits, zone)?;
            return Ok((feed.rows, feed.schema, None));
        }
        let spec = ScanSpec::of_definition(table.store(), &self.definition);
        let spec = ScanSpec { hidden: vec![self.metadata.clone()], ..spec };
        let files: Vec<_> = commits.iter().flat_map(Commit::files).cloned().collect();
        let selection = spec.select(&files, zone)?;
        let schema = self.definition.logical_schema();
        Ok((FileTable::new(spec, selection), schema, Some(self.metadata.field())))
    }

    async fn commit_at(&mut self, table: &Table, at: Position) -> Result<Arc<Commit>> {
        let start = Position { index: 0, ..at };
        if let Some((_, commit)) = self.unfinished.take().filter(|(held, _)| *held == start) {
            return Ok(commit);
        }
        let commit = match at.is_snapshot {
            true => self.whole_table(table, at.version).await,
            false => self.changes(table, at.version).await,
        };
        commit.map(Arc::new)
    }

    /// The oldest files first, in an order that a restart finds again.
    async fn whole_table(&self, table: &Table, version: i64) -> Result<Commit> {
        let snapshot = table.snapshot(AsOf::Version(version)).await?;
        let mut files: Vec<_> = snapshot.files().collect();
        files.sort_by(|a, b| (a.modification_time, &a.path).cmp(&(b.modification_time, &b.path)));
        Ok(Commit::inserting(version, table.commit_time(&snapshot).await?, files))
    }

    async fn changes(&self, table: &Table, version: i64) -> Result<Commit> {
        let entry = read_commit(table.store(), version).await?;
        let (actions, file) = entry.ok_or_else(|| cleaned_up(table, version))?;
        let (mut millis, mut removes) = (file.last_modified.timestamp_millis(), false);
        for action in &actions {
            match action {
                Action::Metadata(metadata) => {
                    self.check_definition(&Definition::new(metadata.clone())?, version)?;
                }
                Action::CommitInfo(info) => millis = info.in_commit_timestamp().unwrap_or(millis),
                Action::Remove(remove) => removes |= remove.data_change,
                _ => {}
            }
        }
        if self.on_change == OnChange::Report {
            return Commit::new(table.store(), version, millis, actions).await;
        }
        let added = actions.into_iter().filter_map(|action| match action {
            Action::Add(add) if add.data_change => Some(add),
            _ => None,
        });
        let mut added: Vec<_> = added.collect();
        match self.on_change {
            _ if !removes => {}
            OnChange::Skip => added.clear(),
            OnChange::Reread => {}
            OnChange::IgnoreDeletes if added.is_empty() => {}
            _ => return Err(not_an_append(table, version, added.is_empty())),
        }
        Ok(Commit::inserting(version, millis, added))
    }

    fn check_definition(&self, then: &Definition, version: i64) -> Result<()> {
        self.check_recorded(then, version)?;
        let is_later = version > self.version;
        if is_readable_as(then, &self.definition)
            && (!is_later || has_same_fields(then, &self.definition))
        {
            return Ok(());
        }
        let (older, newer) = match is_later {
            true => (&*self.definition, then),
            false => (then, &*self.definition),
        };
        let may_restart = is_readable_as(older, newer);
        let advice = match may_restart {
            true => "Start the query again to go on with the new columns.",
            false => {
                "Columns were renamed, dropped, retyped or partitioned otherwise. To go on after \
                 that change, use a new checkpoint and the option startingVersion."
            }
        };
        let message =
            format!("Version {version} of the table has other columns than the stream. {advice}");
        let is_mapped = newer.column_mapping() != ColumnMapping::None;
        let (kind, condition, state) = if is_mapped && !may_restart {
            (
                ErrorKind::Unsupported,
                "DELTA_STREAMING_INCOMPATIBLE_SCHEMA_CHANGE_USE_SCHEMA_LOG",
                "42KD4",
            )
        } else if self.has_given_start {
            (ErrorKind::IllegalState, "DELTA_SCHEMA_CHANGED_WITH_STARTING_OPTIONS", "KD007")
        } else {
            (ErrorKind::IllegalState, "DELTA_SCHEMA_CHANGED_WITH_VERSION", "KD007")
        };
        Err(Error::new(kind, condition, state, message).with("version", version))
    }

    fn check_recorded(&self, definition: &Definition, version: i64) -> Result<()> {
        if self.on_change != OnChange::Report || definition.properties().change_data_feed() {
            return Ok(());
        }
        let message = format!(
            "The changes of version {version} were not recorded. Only versions with \
             delta.enableChangeDataFeed set have them."
        );
        Err(Error::analysis("DELTA_MISSING_CHANGE_DATA", "KD002", message).with("version", version))
    }
}

impl Until {
    fn lies_after(self, at: Position) -> bool {
        match self {
            Self::Position(end) => (at.version, at.index) < (end.version, end.index),
            Self::Limit { version, .. } => at.version <= version,
        }
    }

    /// Whether the batch takes these files, which start at that place in the log.
    fn admits<'a>(
        &mut self,
        version: i64,
        index: usize,
        added: impl IntoIterator<Item = &'a Add>,
    ) -> bool {
        match self {
            Self::Position(end) => (version, index) < (end.version, end.index),
            Self::Limit { files: 0, .. } | Self::Limit { bytes: 0, .. } => false,
            Self::Limit { files, bytes, .. } => {
                for file in added {
                    *files = files.saturating_sub(1);
                    *bytes = bytes.saturating_sub(file.size.unsigned_abs());
                }
                true
            }
        }
    }
}

fn not_an_append(table: &Table, version: i64, only_deletes: bool) -> Error {
    let (condition, what, option) = match only_deletes {
        true => ("DELTA_SOURCE_IGNORE_DELETE", "deleted", "ignoreDeletes"),
        false => ("DELTA_SOURCE_TABLE_IGNORE_CHANGES", "changed", "skipChangeCommits"),
    };
    let message = format!(
        "Version {version} of {} {what} rows, and a stream reads only appends. Set the option \
         {option} to pass over such commits, or readChangeFeed to see what they did.",
        table.location()
    );
    Error::new(ErrorKind::Unsupported, condition, "0A000", message).with("version", version)
}

fn cleaned_up(table: &Table, version: i64) -> Error {
    let message = format!(
        "The stream must read version {version} of {}, which the log no longer has. Versions are \
         kept for as long as delta.logRetentionDuration says. To go on without those rows, use a \
         new checkpoint and the option startingVersion.",
        table.location()
    );
    Error::new(ErrorKind::IllegalState, "DELTA_MISSING_FILES_UNEXPECTED_VERSION", "42K03", message)
        .with("startVersion", version)
}

fn rewritten(table: &Table, version: i64) -> Error {
    let message = format!(
        "Version {version} of {} has fewer files than the stream has read of it. Either the log \
         was rewritten, or the stream's options on changes were.",
        table.location()
    );
    Error::new(ErrorKind::IllegalState, "DELTA_MISSING_FILES_UNEXPECTED_VERSION", "42K03", message)
}
