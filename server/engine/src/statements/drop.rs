//! `DROP TABLE`, `DROP VIEW` and `DROP DATABASE`.
//!
//! The name goes before the files, so that a crash can leave stray files but never a broken table.

use deltawire_types::{Error, Result};

use crate::Session;
use crate::access::{Access, Need};
use crate::catalog::{TableEntry, database_not_found, table_not_found};
use crate::rows::Rows;
use crate::views::ViewName;

pub(super) async fn table(session: &Session, name: &[String], if_exists: bool) -> Result<Rows> {
    if remove_view(session, name) {
        return Ok(Rows::default());
    }
    let name = session.table_name(name)?;
    if !name.is_embedded() && session.access().is_checked() {
        // The privileges must know its folder before they are frozen.
        session.catalog().table(&name).await?;
    }
    let access = session.access().frozen()?;
    session.caches.remove_stored(|cached| *cached == name);
    to_the_end(async move {
        match access.catalog().drop_table(&name).await? {
            Some(table) => delete_if_managed(&access, &table).await.map_err(files_remain),
            None if access.catalog().drop_view(&name).await? => Ok(()),
            None if if_exists => Ok(()),
            None => Err(table_not_found(&name.parts())),
        }
    })
    .await
}

pub(super) async fn view(session: &Session, name: &[String], if_exists: bool) -> Result<Rows> {
    if remove_view(session, name) {
        return Ok(Rows::default());
    }
    let name = session.table_name(name)?;
    if session.catalog().drop_view(&name).await? {
        session.caches.remove_stored(|cached| *cached == name);
        return Ok(Rows::default());
    }
    match session.catalog().table(&name).await? {
        Some(_) => {
            let message = format!("{name} is a table, not a view. Use DROP TABLE.");
            Err(Error::analysis("WRONG_COMMAND_FOR_OBJECT_TYPE", "42809", message)
                .with("operation", "DROP VIEW")
                .with("objectName", name.parts().join("."))
                .with("alternative", "DROP TABLE"))
        }
        None if if_exists => Ok(Rows::default()),
        None => Err(table_not_found(&name.parts())),
    }
}

pub(super) async fn database(
    session: &Session,
    name: &[String],
    if_exists: bool,
    cascade: bool,
) -> Result<Rows> {
    let (catalog, name) = (session.catalog(), session.database_name(name)?);
    let may_have_unseen_tables = cascade && !name.is_embedded() && session.access().is_checked();
    if may_have_unseen_tables && catalog.database(&name).await?.is_some() {
        catalog.tables(&name).await?;
    }
    let access = session.access().frozen()?;
    let own_folder = session.engine().warehouse.join(&format!("{}.db", name.database));
    session.caches.remove_stored(|cached| cascade && cached.is_in(&name));
    to_the_end(async move {
        let database = access.catalog().database(&name).await?;
        let Some(tables) = access.catalog().drop_database(&name, cascade).await? else {
            return if if_exists { Ok(()) } else { Err(database_not_found(&name)) };
        };
        let mut outcome = Ok(());
        for table in &tables {
            outcome = outcome.and(delete_if_managed(&access, table).await.map_err(files_remain));
        }
        // The folder goes only if it is the database's own, and nothing else is kept in it.
        let own_folder = own_folder?;
        if database.is_some_and(|database| database.location == own_folder.to_string()) {
            let access = access.for_upkeep(&own_folder, Need::Own);
            let store = access.store(&own_folder, Need::Read)?;
            let children = store.list_children(store.root()).await?;
            if children.objects.is_empty() && children.common_prefixes.is_empty() {
                access.store(&own_folder, Need::Own)?.delete_folder(store.root()).await?;
            }
        }
        outcome
    })
    .await
}

fn files_remain(error: Error) -> Error {
    error.adding("The table is dropped, but some of its files may remain.")
}

fn remove_view(session: &Session, name: &[String]) -> bool {
    ViewName::of(name).is_some_and(|view| session.drop_temporary_view(&view))
}

pub(super) async fn delete_if_managed(access: &Access, table: &TableEntry) -> Result<()> {
    if !table.managed {
        return Ok(());
    }
    if table.is_delta() {
        access.delta_table(&table.location, Need::Own)?.delete().await?;
    } else {
        let store = access.store(&table.location, Need::Own)?;
        store.delete_folder(store.root()).await?;
    }
    access.catalog().release_folder(&table.location).await
}

/// Finishes `work` even if the caller is cancelled, which would leave files that block the name.
async fn to_the_end(work: impl Future<Output = Result<()>> + Send + 'static) -> Result<Rows> {
    tokio::spawn(work).await.map_err(|cause| Error::internal(cause.to_string()))??;
    Ok(Rows::default())
}
