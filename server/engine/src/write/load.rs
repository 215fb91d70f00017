//! Appends and overwrites: the end of every statement that loads rows into a table.

use std::collections::BTreeMap;

use deltawire_delta::actions::Add;
use deltawire_delta::{Operation, Transaction};
use deltawire_types::Result;

use super::overwrite::{self, Replaced};
use super::{WriteOptions, rules, write_checked_rows};
use crate::column_values::{self, NewRows};
use crate::resolve::Resolver;

pub(crate) const STREAMING_UPDATE: &str = "STREAMING UPDATE";
const CHECK_REPLACED: &str = "spark.databricks.delta.replaceWhere.constraintCheck.enabled";

pub(super) type Metrics = BTreeMap<&'static str, u64>;

/// Commits `rows`, unless that changes nothing. `operation` gets its metrics here.
pub(crate) async fn load(
    resolver: &mut Resolver,
    mut transaction: Transaction,
    rows: Option<NewRows>,
    replaced: Replaced,
    mut operation: Operation,
    options: &WriteOptions,
) -> Result<()> {
    if options.already_written(&mut transaction) {
        return Ok(());
    }
    if !matches!(replaced, Replaced::Nothing) {
        transaction.check_rows_may_change()?;
    }
    if matches!(replaced, Replaced::WrittenPartitions) {
        operation.parameters.push(("isDynamicPartitionOverwrite", true.into()));
    }
    let mut rule = None;
    if let Replaced::Where(condition) = &replaced {
        let text = condition.show(resolver, &transaction)?;
        if resolver.session().settings().flag(CHECK_REPLACED)? != Some(false) {
            rule = Some((&condition.expr, rules::outside_replaced(&text)));
        }
        if operation.name == "WRITE" {
            operation.parameters.push(("predicate", text.into()));
        }
    }

    let (metrics, has_rows) = (&mut operation.metrics, rows.is_some());
    let new = match rows {
        Some(rows) => {
            let rows = column_values::complete(resolver, transaction.definition()?.schema(), rows)?;
            write_checked_rows(resolver, &transaction, rows, rule, options).await?
        }
        None => Vec::new(),
    };
    transaction.add_new_files(new.clone());
    metrics.extend([("numFiles", new.len() as u64), ("numOutputBytes", bytes(&new))]);
    metrics.extend(live_rows(&new).map(|rows| ("numOutputRows", rows)));

    let partitioned = !transaction.definition()?.partition_columns().is_empty();
    match &replaced {
        Replaced::Nothing => {}
        Replaced::WrittenPartitions if partitioned => {
            let zone = resolver.context().time_zone.to_arrow()?;
            let written = super::spellings::with_other_spellings(&mut transaction, &new)?;
            let old = transaction.read_partitions_of(&written, zone)?;
            overwrite::remove_files(&mut transaction, old, metrics)?;
        }
        Replaced::Everything | Replaced::WrittenPartitions => {
            overwrite::remove_everything(&mut transaction, metrics)?;
        }
        Replaced::Where(condition) => {
            overwrite::remove_where(resolver, &mut transaction, condition, &new, options, metrics)
                .await?;
        }
    }
    if transaction.is_empty() && operation.name == "WRITE" {
        return Ok(());
    }
    if operation.name == STREAMING_UPDATE {
        let added = metrics.remove("numFiles");
        metrics.extend(added.map(|count| ("numAddedFiles", count)));
        metrics.entry("numRemovedFiles").or_default();
        metrics.remove("numRemovedBytes");
    }
    if !has_rows {
        metrics.clear();
    }
    operation.user_metadata.clone_from(&options.user_metadata);
    super::commit(resolver, transaction, operation).await.map(drop)
}

pub(super) fn bytes(files: &[Add]) -> u64 {
    files.iter().map(|add| add.size.unsigned_abs()).fold(0, u64::saturating_add)
}

/// `None` if a file lacks statistics.
fn live_rows(files: &[Add]) -> Option<u64> {
    files.iter().try_fold(0_u64, |rows, add| {
        let deleted = add.deletion_vector.as_ref().map_or(0, |it| it.cardinality.unsigned_abs());
        rows.checked_add(add.num_records()?.saturating_sub(deleted))
    })
}
