//! `REORG TABLE .. APPLY (UPGRADE UNIFORM)`: new properties and new files, in one commit.

use std::sync::Arc;

use deltawire_delta::Operation;
use deltawire_delta::uniform::{Compat, UPGRADE_OPERATION};
use deltawire_syntax::plan::TableRef;
use deltawire_types::Result;
use serde_json::json;

use super::{Job, Report, in_arrival_order};
use crate::access::Need;
use crate::resolve::Resolver;
use crate::rows::Rows;
use crate::tables::not_delta;
use crate::write;

pub(in crate::statements) async fn upgrade_uniform(
    resolver: &mut Resolver,
    table: &TableRef,
    version: i64,
) -> Result<Rows> {
    let table = resolver.session().delta_target(table, Need::Own).await?.table;
    let snapshot = table.latest().await?.ok_or_else(|| not_delta(&table.location().to_string()))?;
    let (compat, old) = (Compat::of_number(version)?, snapshot.definition());
    let (properties, mut metadata) = (compat.upgrade_of(old), snapshot.metadata().clone());
    metadata.configuration.extend(properties.clone());
    let mut transaction = table.begin(Some(Arc::clone(&snapshot)))?;
    transaction.set_metadata(metadata)?;
    if old.iceberg_compat() != Some(compat) {
        // A file that is added meanwhile would not follow the new rules.
        transaction.read_whole_table();
    }

    let mut files = in_arrival_order(snapshot.files().collect());
    let mut report = Report::new(&snapshot, &files);
    files.retain(|file| !compat.is_met_by(file, old));
    let mut job = Job::of(resolver, transaction, Arc::clone(&snapshot))?;
    job.reorganize(resolver, files, &mut report).await?;
    let operation = Operation {
        name: UPGRADE_OPERATION,
        parameters: vec![("properties", json!(properties))],
        metrics: report.history_metrics(),
        ..Operation::default()
    };
    // Even with nothing to change, as this commit has all Iceberg metadata written anew.
    write::commit(resolver, job.transaction, operation).await?;
    report.rows(resolver.executor().cores())
}
