//! Reads the change data feed.
//!
//! A commit's changes are the rows of its `cdc` files. A commit without any inserted the files
//! that it adds and deleted those that it removes; for a file that it does both to, the two
//! deletion vectors tell which rows went and which came back.

mod files;
mod range;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::timezone::Tz;
use deltawire_storage::Store;
use deltawire_types::{DataType, Error, ErrorKind, Result, StructField, StructType};
use futures::{StreamExt, TryStreamExt, stream};
pub use range::ChangeRange;
pub(crate) use range::first_version_from;

use self::files::ChangeIndex;
pub(crate) use self::files::Commit;
use crate::actions::Action;
use crate::history::file_times;
use crate::log::{Listing, require_commit};
use crate::scan::{FileTable, ScanSpec};
use crate::schema::{Fields, TYPE_CHANGES_KEY, Widening, all_fields};
use crate::{AsOf, ColumnMapping, Definition, Snapshot, Table, physical_name};

pub const CHANGE_TYPE_COLUMN: &str = "_change_type";
const PARALLEL_READS: usize = 16;

pub struct ChangeFeed {
    /// The table's logical columns, then the three of the feed.
    pub schema: StructType,
    pub rows: FileTable,
}

impl Table {
    /// The changes in `range`, with the columns of `latest`. A table with column mapping has those of
    /// the range's end instead, as a later rename or drop would make them unreadable.
    pub async fn changes(
        &self,
        latest: Arc<Snapshot>,
        range: ChangeRange,
        zone: Tz,
    ) -> Result<ChangeFeed> {
        let listing = Listing::whole(self.store()).await?;
        let Some((start, end)) = range.versions(self, &latest, &listing).await? else {
            return feed(latest.store(), latest.definition(), Vec::new(), zone);
        };
        let first = self.snapshot(AsOf::Version(start)).await?;
        let shown = match latest.column_mapping() {
            ColumnMapping::None => Arc::clone(&latest),
            _ => self.snapshot(AsOf::Version(end)).await?,
        };
        let check = Check { shown: &shown, start, end };

        let times = file_times(&listing, end);
        let stamped_from = latest.properties().in_commit_timestamps_since().unwrap_or(i64::MAX);
        let read = |version| async move {
            Ok::<_, Error>((version, require_commit(self.store(), version).await?))
        };
        let mut entries = stream::iter(start..=end).map(read).buffered(PARALLEL_READS);
        let mut commits = Vec::new();
        while let Some((version, actions)) = entries.try_next().await? {
            let listed = times.binary_search_by_key(&version, |(version, _)| *version).ok();
            let mut millis = listed.and_then(|at| times.get(at)).map(|(_, time)| *time);
            for action in &actions {
                match action {
                    Action::Metadata(metadata) => check.definition(
                        &Definition::new(metadata.clone())?,
                        version,
                        "DELTA_CHANGE_DATA_FEED_INCOMPATIBLE_SCHEMA_CHANGE",
                    )?,
                    Action::CommitInfo(info) if version >= stamped_from => {
                        millis = info.in_commit_timestamp()
                    }
                    _ => {}
                }
            }
            let millis =
                millis.ok_or_else(|| crate::errors::missing_commit(self.location(), version))?;
            commits.push(Commit::new(self.store(), version, millis, actions).await?);
        }
        check.definition(
            first.definition(),
            start,
            "DELTA_CHANGE_DATA_FEED_INCOMPATIBLE_DATA_SCHEMA",
        )?;
        feed(shown.store(), shown.definition(), commits, zone)
    }
}

pub(crate) fn feed(
    store: &Store,
    shown: &Arc<Definition>,
    commits: Vec<Commit>,
    zone: Tz,
) -> Result<ChangeFeed> {
    let added = [
        StructField::new(CHANGE_TYPE_COLUMN, DataType::String, true),
        StructField::new("_commit_version", DataType::Long, true),
        StructField::new("_commit_timestamp", DataType::Timestamp, true),
    ];
    if let Some((_, taken)) = added.iter().find_map(|field| shown.schema().find(&field.name)) {
        let message =
            format!("The table's column {} hides one of the change data feed.", taken.name);
        return Err(Error::analysis("DELTA_TABLE_ALREADY_CONTAINS_CDC_COLUMNS", "42711", message));
    }
    let with_added = |schema: &StructType| schema.iter().chain(&added).cloned().collect();
    let table = ScanSpec::of_definition(store, shown);
    // These are constant in a file, like partition columns. The change type comes last, so that a
    // `cdc` file, which stores it, can leave it out.
    let count = table.schema.len();
    let constant = table.partition_columns.iter().copied().chain([count + 1, count + 2, count]);
    let spec = ScanSpec {
        schema: with_added(&table.schema.as_nullable()),
        partition_columns: constant.collect(),
        ..table.clone()
    };
    let index = ChangeIndex { table, definition: Arc::clone(shown), commits, zone };
    Ok(ChangeFeed {
        schema: with_added(&shown.logical_schema()),
        rows: FileTable::new(spec, index),
    })
}

struct Check<'a> {
    shown: &'a Snapshot,
    start: i64,
    end: i64,
}

impl Check<'_> {
    /// Changes made under `definition` must have been recorded, and fit the columns that are shown.
    fn definition(
        &self,
        definition: &Definition,
        version: i64,
        misfit: &'static str,
    ) -> Result<()> {
        let Self { shown, start, end } = self;
        if !definition.properties().change_data_feed() {
            let message = format!(
                "Versions {start} to {end} include version {version}, whose changes were not recorded. \
                 Only versions with delta.enableChangeDataFeed set have them."
            );
            return Err(Error::analysis("DELTA_MISSING_CHANGE_DATA", "KD002", message)
                .with("startVersion", start)
                .with("endVersion", end)
                .with("version", version));
        }
        if is_readable_as(definition, shown.definition()) {
            return Ok(());
        }
        let message = format!(
            "Changes of version {version} cannot be shown with the columns of version {}: columns were \
             renamed, dropped, retyped or partitioned otherwise in between. Read each side of that change by itself.",
            shown.version()
        );
        Err(Error::new(ErrorKind::Unsupported, misfit, "0AKDC", message)
            .with("start", start)
            .with("end", end))
    }
}

/// Whether rows that were written under `then` can be shown with the columns of `shown`.
pub(crate) fn is_readable_as(then: &Definition, shown: &Definition) -> bool {
    let now: HashMap<_, _> = all_fields(shown.schema()).into_iter().collect();
    let still_fits = |(path, field): &(Vec<String>, &StructField)| {
        now.get(path).is_some_and(|now| {
            let (old, new) = (&field.data_type, &now.data_type);
            let kept = Widening::Always.apply(old, new, Fields::ByName);
            physical_name(field, then.column_mapping())
                == physical_name(now, shown.column_mapping())
                && (now.nullable || !field.nullable)
                && has_same_leaves(
                    if now.metadata.contains_key(TYPE_CHANGES_KEY) { &kept } else { old },
                    new,
                )
        })
    };
    then.partition_columns() == shown.partition_columns()
        && all_fields(then.schema()).iter().all(still_fits)
}

pub(crate) fn has_same_fields(one: &Definition, other: &Definition) -> bool {
    let paths = |table: &Definition| -> HashSet<_> {
        all_fields(table.schema()).into_iter().map(|(path, _)| path).collect()
    };
    paths(one) == paths(other)
}

/// The fields of structs are compared by themselves, and a collation changes no stored value.
fn has_same_leaves(old: &DataType, new: &DataType) -> bool {
    match (old, new) {
        (DataType::Struct(_), DataType::Struct(_)) => true,
        (DataType::Array { element: old, .. }, DataType::Array { element: new, .. }) => {
            has_same_leaves(old, new)
        }
        (
            DataType::Map { key, value, .. },
            DataType::Map { key: new_key, value: new_value, .. },
        ) => has_same_leaves(key, new_key) && has_same_leaves(value, new_value),
        _ => old.without_collations() == new.without_collations(),
    }
}
