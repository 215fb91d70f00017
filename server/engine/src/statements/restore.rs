//! `RESTORE`: a new version with the files and the definition of an old one.

use std::collections::{BTreeSet, HashSet};

use chrono::DateTime;
use deltawire_delta::actions::{Action, Add};
use deltawire_delta::{AsOf, Operation, Snapshot, Table, deletion_vector};
use deltawire_storage::Store;
use deltawire_syntax::plan::{TableRef, TimeTravel};
use deltawire_types::{Error, ErrorKind, Result};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use serde_json::{Value, json};

use crate::access::Need;
use crate::column_values::keep_marks;
use crate::resolve::Resolver;
use crate::rows::Rows;
use crate::write;

pub(super) const COLUMNS: &str =
    "table_size_after_restore BIGINT, num_of_files_after_restore BIGINT,
    num_removed_files BIGINT, num_restored_files BIGINT, removed_files_size BIGINT,
    restored_files_size BIGINT";
const PARALLEL_CHECKS: usize = 16;

pub(super) async fn run(
    resolver: &mut Resolver,
    table: &TableRef,
    to: &TimeTravel,
) -> Result<Rows> {
    let table = resolver.session().delta_target(table, Need::Own).await?.table;
    let as_of = resolver.as_of(to)?;
    let past = table.snapshot(as_of).await.map_err(as_restore_error)?;
    let current = table.require_latest().await?;
    let (restored, removed) = (only_in(&past, &current), only_in(&current, &past));
    let figures = [
        ("table_size_after_restore", "tableSizeAfterRestore", past.size_in_bytes().unsigned_abs()),
        ("num_of_files_after_restore", "numOfFilesAfterRestore", past.num_files() as u64),
        ("num_removed_files", "numRemovedFiles", removed.len() as u64),
        ("num_restored_files", "numRestoredFiles", restored.len() as u64),
        ("removed_files_size", "removedFilesSize", Add::total_size(&removed)),
        ("restored_files_size", "restoredFilesSize", Add::total_size(&restored)),
    ];

    if past.version() != current.version() {
        let metadata = keep_marks(past.definition(), current.definition())?;
        let mut transaction = table.begin(Some(current))?;
        transaction.read_whole_table();
        transaction.set_table_id(past.metadata().id.clone());
        transaction.adopt_definition(&past, metadata)?;
        transaction.restore_row_ids(&past)?;
        transaction.remove_files(removed, true)?;
        if !restored.is_empty() {
            check_files(&table, &past, &restored).await?;
            transaction.revives_files();
        }
        for add in restored {
            transaction.push(Action::Add(Add { data_change: true, ..add }))?;
        }
        let operation = Operation {
            name: "RESTORE",
            parameters: parameters(resolver, as_of)?,
            metrics: figures.map(|(_, metric, value)| (metric, value)).into(),
            ..Operation::default()
        };
        write::commit(resolver, transaction, operation).await?;
    }
    let row: Value = figures.into_iter().map(|(column, _, value)| (column, value)).collect();
    Rows::from_json(COLUMNS, &[row])
}

fn only_in(snapshot: &Snapshot, other: &Snapshot) -> Vec<Add> {
    let shared: HashSet<_> = other.files().map(|add| add.identity()).collect();
    snapshot.files().filter(|add| !shared.contains(&add.identity())).collect()
}

async fn check_files(table: &Table, past: &Snapshot, restored: &[Add]) -> Result<()> {
    let refuse = |reason: String| {
        let message = format!("Version {} cannot be restored: {reason}", past.version());
        Err(Error::new(ErrorKind::IllegalArgument, "RESTORE_FILES_MISSING", "42K03", message))
    };
    if table.is_being_vacuumed_past(table.commit_time(past).await?).await? {
        return refuse(
            "a running VACUUM may delete its files. Try again when that has ended.".into(),
        );
    }
    match missing_files(table.store(), restored).await?.as_slice() {
        [] => Ok(()),
        missing @ [first, ..] => refuse(format!(
            "{} of its files are gone, such as {}. VACUUM deletes removed files once \
             delta.deletedFileRetentionDuration has passed.",
            missing.len(),
            table.store().locate(first)
        )),
    }
}

async fn missing_files(store: &Store, files: &[Add]) -> Result<Vec<Path>> {
    let mut paths = BTreeSet::new();
    for add in files {
        paths.insert(store.resolve(&add.path)?);
        if let Some(vector) = &add.deletion_vector {
            paths.extend(deletion_vector::file_path(store, vector)?);
        }
    }
    let if_missing =
        |path: Path| async move { store.head(&path).await.map(|it| it.is_none().then_some(path)) };
    let checks = stream::iter(paths).map(if_missing).buffered(PARALLEL_CHECKS);
    Ok(checks.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
}

fn parameters(resolver: &Resolver, as_of: AsOf) -> Result<Vec<(&'static str, Value)>> {
    let zone = resolver.context().time_zone.to_arrow()?;
    let (version, time) = match as_of {
        AsOf::Version(version) => (Some(version), None),
        AsOf::Timestamp(micros) => (None, DateTime::from_timestamp_micros(micros)),
        AsOf::Latest => (None, None),
    };
    let time = time.map(|time| time.with_timezone(&zone).naive_local().to_string());
    Ok(vec![("version", json!(version)), ("timestamp", json!(time))])
}

/// Time travel's errors have other conditions in a restore.
fn as_restore_error(error: Error) -> Error {
    let message = error.message();
    match error.condition() {
        "DELTA_VERSION_NOT_FOUND" => {
            Error::analysis("DELTA_CANNOT_RESTORE_TABLE_VERSION", "22003", message)
        }
        "DELTA_TIMESTAMP_EARLIER_THAN_COMMIT_RETENTION" => {
            Error::analysis("DELTA_CANNOT_RESTORE_TIMESTAMP_EARLIER", "22003", message)
        }
        "DELTA_TIMESTAMP_GREATER_THAN_COMMIT" => {
            Error::analysis("DELTA_CANNOT_RESTORE_TIMESTAMP_GREATER", "22003", message)
        }
        _ => error,
    }
}
