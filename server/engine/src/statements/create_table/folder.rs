//! The folder of a new managed table.
//!
//! It is claimed before any file is written, so that two servers that create one name never mix
//! their files, and a renamed table keeps its folder to itself.

use deltawire_storage::{Location, OUTCOME_UNKNOWN};
use deltawire_types::{Error, Result};

use super::not_empty;
use crate::Engine;
use crate::catalog::{TableEntry, TableName};
use crate::statements::drop::delete_if_managed;

/// The folder named as the table is, or if that is taken, one with a random suffix.
pub(in crate::statements) async fn claim(engine: &Engine, name: &TableName) -> Result<Location> {
    let usual = engine.catalog.new_table_location(name, None).await?;
    let mut folder = usual.clone();
    while !engine.catalog.claim_folder(&folder).await? {
        let unique = format!("{:.200}-{:08x}", name.table, rand::random::<u32>());
        folder = usual.parent().unwrap_or_else(|| usual.clone()).join(&unique)?;
    }
    // Dropping a managed table deletes its folder, so it must not take in files that were there.
    if engine.storage.store(&folder)?.has_files().await? {
        engine.catalog.release_folder(&folder).await?;
        return Err(not_empty(&folder));
    }
    Ok(folder)
}

/// If the table's first commit may yet land, its folder stays claimed, and the next try gets another.
pub(in crate::statements) async fn abandon_after(
    failure: &Error,
    engine: &Engine,
    table: &TableEntry,
) {
    if failure.condition() != OUTCOME_UNKNOWN {
        abandon(engine, table).await;
    }
}

/// Clears up after a new table that did not get its name.
async fn abandon(engine: &Engine, table: &TableEntry) {
    if let Err(error) = delete_if_managed(engine, table).await {
        tracing::warn!(%error, "the files of a table that was not created remain");
    }
}

/// Gives a table whose files are written its name. False if that is taken by now.
pub(in crate::statements) async fn register(engine: &Engine, table: &TableEntry) -> Result<bool> {
    let created = engine.catalog.create_table(table.clone()).await?;
    if !created {
        abandon(engine, table).await;
    }
    Ok(created)
}
