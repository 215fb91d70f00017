//! The end of every statement that changes a table: its commit, and the upkeep that follows.

use deltawire_delta::{Operation, Transaction};
use deltawire_types::Result;

use crate::resolve::Resolver;
use crate::statements::optimize::AutoCompaction;

pub(super) const USER_METADATA: &str = "spark.databricks.delta.commitInfo.userMetadata";
const WRITE_CHECKSUM: &str = "spark.databricks.delta.writeChecksumFile.enabled";

/// Returns the new version.
pub(crate) async fn commit(
    resolver: &mut Resolver,
    mut transaction: Transaction,
    mut operation: Operation,
) -> Result<i64> {
    if operation.user_metadata.is_none() {
        operation.user_metadata = resolver.session().settings().get(USER_METADATA);
    }
    if resolver.session().settings().flag(WRITE_CHECKSUM)? == Some(false) {
        transaction.omit_checksum();
    }
    std::mem::take(&mut resolver.sequences).record(&mut transaction)?;
    let compaction = AutoCompaction::after(&transaction, resolver.session().settings());
    let location = transaction.table().location().clone();
    // Upkeep belongs after this line. The statement has succeeded by then, so it must never fail it.
    let version = transaction.commit(operation).await?;
    super::idempotence::reset_version(resolver.session().settings());
    if let Some(compaction) = compaction {
        compaction.run(resolver).await;
    }
    resolver.access().publish(&location).await;
    Ok(version)
}
