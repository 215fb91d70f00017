//! `VACUUM`.

use std::sync::Arc;

use deltawire_delta::vacuum::{END_OPERATION, Start, Vacuum};
use deltawire_delta::{Operation, Table};
use deltawire_storage::Location;
use deltawire_syntax::plan::TableRef;
use deltawire_types::{Error, ErrorKind, Result};
use serde_json::json;

use crate::access::Need;
use crate::resolve::Resolver;
use crate::rows::Rows;
use crate::write;

pub(super) const COLUMNS: &str = "path STRING";
const RETENTION_CHECK: &str = "spark.databricks.delta.retentionDurationCheck.enabled";
const MILLIS_PER_HOUR: f64 = 3_600_000.0;

pub(super) async fn run(
    resolver: &mut Resolver,
    table: &TableRef,
    retain_hours: Option<f64>,
    dry_run: bool,
    lite: bool,
) -> Result<Rows> {
    let table = resolver.session().delta_target(table, Need::Own).await?.table;
    let snapshot = table.latest().await?.ok_or_else(|| not_delta(table.location()))?;
    // A feature that we cannot write may keep files in ways that we do not know.
    table.begin(Some(Arc::clone(&snapshot)))?;

    let default = snapshot.properties().deleted_file_retention_millis()?;
    let specified = retain_hours.map(retention_millis).transpose()?;
    let retention = specified.unwrap_or(default);
    let checked = resolver.session().settings().flag(RETENTION_CHECK)? != Some(false);
    if checked && retention < default {
        return Err(too_short(default));
    }
    let vacuum = if lite {
        Vacuum::lite(snapshot, retention).await?
    } else {
        Vacuum::full(snapshot, retention).await?
    };
    if dry_run {
        return paths(vacuum.locations().iter());
    }

    let start = record(resolver, &table, Start::operation(&vacuum, specified, default, checked));
    let start = start.await?;
    let folders = vacuum.folders_searched();
    let deleted = vacuum.delete(start).await;
    let status = if deleted.is_ok() { "COMPLETED" } else { "FAILED" };
    let metrics = |count: &u64| [("numDeletedFiles", *count), ("numVacuumedDirectories", folders)];
    let end = Operation {
        name: END_OPERATION,
        parameters: vec![("status", status.into())],
        metrics: deleted.iter().flat_map(metrics).collect(),
        ..Operation::default()
    };
    deleted.and(record(resolver, &table, end).await)?;
    paths([table.location()].into_iter())
}

async fn record(resolver: &mut Resolver, table: &Table, operation: Operation) -> Result<i64> {
    let transaction = table.begin(Some(table.require_latest().await?))?;
    write::commit(resolver, transaction, operation).await
}

fn paths<'a>(locations: impl Iterator<Item = &'a Location>) -> Result<Rows> {
    let rows: Vec<_> = locations.map(|location| json!({"path": location.to_string()})).collect();
    Rows::from_json(COLUMNS, &rows)
}

fn retention_millis(hours: f64) -> Result<i64> {
    if hours >= 0.0 {
        return Ok((hours * MILLIS_PER_HOUR).round() as i64);
    }
    let message = format!("VACUUM retains 0 hours or more, not {hours}.");
    let kind = ErrorKind::IllegalArgument;
    Err(Error::new(kind, "DELTA_VACUUM_RETENTION_PERIOD_NEGATIVE", "22003", message))
}

fn too_short(default_millis: i64) -> Error {
    let hours = default_millis as f64 / MILLIS_PER_HOUR;
    let message = format!(
        "The table keeps removed files for {hours} hours (delta.deletedFileRetentionDuration), and \
         queries may still read them. To retain less, set {RETENTION_CHECK} to false."
    );
    let kind = ErrorKind::IllegalArgument;
    Error::new(kind, "DELTA_VACUUM_RETENTION_PERIOD_TOO_SHORT", "22003", message)
        .with("configuredRetentionHours", hours)
}

fn not_delta(location: &Location) -> Error {
    let message = format!("VACUUM needs the folder of a Delta table, which {location} is not.");
    Error::analysis("DELTA_TABLE_ONLY_OPERATION", "0AKDD", message)
        .with("tableName", location)
        .with("operation", "VACUUM")
}
