//! The folder of a new managed table.
//!
//! It is claimed before any file is written, so that two servers that create one name never mix
//! their files, and a renamed table keeps its folder to itself.

use deltawire_storage::{Location, OUTCOME_UNKNOWN};
use deltawire_types::{Error, Result};

use super::not_empty;
use crate::access::{Access, Need};
use crate::catalog::{TableEntry, TableName};
use crate::resolve::Resolver;
use crate::statements::drop::delete_if_managed;

/// The folder named as the table is, or if that is taken, one with a random suffix. The rest
/// of the statement may write there.
pub(in crate::statements) async fn claim(
    resolver: &mut Resolver,
    name: &TableName,
) -> Result<Location> {
    let catalog = resolver.access().catalog();
    let usual = catalog.new_table_location(name, None).await?;
    let mut folder = usual.clone();
    loop {
        if catalog.claim_folder(&folder).await? {
            // Dropping a managed table deletes its folder, so it must not take in files that were there.
            let refusal = match open_if_empty(resolver.access(), name, &folder).await {
                Ok(Some(access)) => {
                    resolver.set_access(access);
                    return Ok(folder);
                }
                // In a cloud, a failed write's file can land after its folder was cleared.
                Ok(None) => folder.is_local().then(|| not_empty(&folder)),
                Err(error) => Some(error),
            };
            catalog.release_folder(&folder).await?;
            if let Some(error) = refusal {
                return Err(error);
            }
        }
        let unique = format!("{:.200}-{:08x}", name.table, rand::random::<u32>());
        folder = usual.parent().unwrap_or_else(|| usual.clone()).join(&unique)?;
    }
}

async fn open_if_empty(
    access: &Access,
    name: &TableName,
    folder: &Location,
) -> Result<Option<Access>> {
    let access = access.for_new_table(name, folder)?;
    let has_files = access.store(folder, Need::Own)?.has_files().await?;
    Ok((!has_files).then_some(access))
}

/// If the table's first commit may yet land, its folder stays claimed, and the next try gets another.
pub(in crate::statements) async fn abandon_after(
    failure: &Error,
    access: &Access,
    table: &TableEntry,
) {
    if failure.condition() != OUTCOME_UNKNOWN {
        abandon(access, table).await;
    }
}

/// Clears up after a new table that did not get its name.
async fn abandon(access: &Access, table: &TableEntry) {
    if let Err(error) = delete_if_managed(access, table).await {
        tracing::warn!(%error, "the files of a table that was not created remain");
    }
}

/// Gives a table whose files are written its name. False if that is taken by now.
pub(in crate::statements) async fn register(access: &Access, table: &TableEntry) -> Result<bool> {
    let created = access.catalog().create_table(table.clone()).await?;
    if created {
        access.publish(&table.location).await;
    } else {
        abandon(access, table).await;
    }
    Ok(created)
}
