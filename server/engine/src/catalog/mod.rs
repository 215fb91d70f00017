//! Names of databases, tables, views and functions, and where their files are.
//!
//! The catalog touches no table's files. A Delta table's log is the truth for its schema and properties.

mod authorize;
mod embedded;
mod entries;
mod errors;
mod external;
mod log;
mod names;
mod permissions;
mod policy;
mod router;
mod state;
mod stored_form;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use deltawire_storage::Location;
use deltawire_syntax::plan::Privilege;
use deltawire_types::Result;

pub use authorize::unfit_folder;
pub use entries::{
    DatabaseEntry, FileTable, NewDatabase, Object, Statistics, TableEntry, ViewEntry,
};
pub use errors::{
    database_not_found, denied, is_denial, is_unreadable, not_a_table, table_exists,
    table_not_found,
};
pub use external::{Outline, check_definition, only_tables};
pub use names::{DEFAULT_CATALOG, DEFAULT_DATABASE, DatabaseName, GLOBAL_TEMP_DATABASE, TableName};
pub use permissions::{Principal, Securable};
pub use policy::{Need, Policy, lacks};
pub use router::Router;

use crate::Identity;

pub enum RightsChange {
    Grant { privileges: Vec<Privilege>, to: Vec<Principal> },
    Revoke { privileges: Vec<Privilege>, from: Vec<Principal> },
    SetOwner(Principal),
}

/// Changes an entry. It runs again whenever another server has changed the catalog first.
pub type Edit<'a, T> = &'a (dyn Fn(&mut T) -> Result<()> + Sync);

/// Given what has a name now, the view that shall have it, or `None` for no change.
pub type ViewChoice<'a> = &'a (dyn Fn(Option<Object>) -> Result<Option<ViewEntry>> + Sync);

/// Every call sees all changes that finished before it began, by any server.
#[async_trait]
pub trait Catalog: Debug + Send + Sync {
    /// In order of name.
    async fn databases(&self, catalog: &str) -> Result<Vec<DatabaseEntry>>;

    async fn database(&self, name: &DatabaseName) -> Result<Option<DatabaseEntry>>;

    /// False, with no change, if the name is taken.
    async fn create_database(&self, name: &DatabaseName, database: NewDatabase) -> Result<bool>;

    async fn alter_database(
        &self,
        name: &DatabaseName,
        edit: Edit<'_, DatabaseEntry>,
    ) -> Result<()>;

    /// The tables that went with it, or `None` if there is no such database.
    async fn drop_database(
        &self,
        name: &DatabaseName,
        cascade: bool,
    ) -> Result<Option<Vec<TableEntry>>>;

    /// Of the tables and views, in order. An error if there is no such database.
    async fn names(&self, database: &DatabaseName) -> Result<Vec<String>>;

    /// In order of name, without those that are [`is_unreadable`]. An error if there is no such
    /// database.
    async fn tables(&self, database: &DatabaseName) -> Result<Vec<TableEntry>>;

    async fn table(&self, name: &TableName) -> Result<Option<TableEntry>>;

    /// In order of name. An error if there is no such database.
    async fn views(&self, database: &DatabaseName) -> Result<Vec<ViewEntry>>;

    async fn find(&self, name: &TableName) -> Result<Option<Object>>;

    /// Checks that a table may have this name and be at `external`, and says where its files
    /// belong: there, or else in its database's folder. Ask before writing any file.
    async fn new_table_location(
        &self,
        name: &TableName,
        external: Option<Location>,
    ) -> Result<Location>;

    /// Takes a folder for a managed table. Of all who ask, on any server, one succeeds.
    async fn claim_folder(&self, folder: &Location) -> Result<bool>;

    /// Call this once the folder's files are gone.
    async fn release_folder(&self, folder: &Location) -> Result<()>;

    /// False, with no change, if the name is taken.
    async fn create_table(&self, table: TableEntry) -> Result<bool>;

    /// Creates the entry or replaces it.
    async fn replace_table(&self, table: TableEntry) -> Result<()>;

    async fn alter_table(&self, name: &TableName, edit: Edit<'_, TableEntry>) -> Result<()>;

    /// The entry that was removed, if there was one.
    async fn drop_table(&self, name: &TableName) -> Result<Option<TableEntry>>;

    async fn put_view(&self, name: &TableName, choose: ViewChoice<'_>) -> Result<()>;

    /// Whether there was one.
    async fn drop_view(&self, name: &TableName) -> Result<bool>;

    /// Gives a table or view another name in its database. No file moves.
    async fn rename(&self, name: &TableName, to: &str) -> Result<()>;

    /// The class of each function, by name. An error if there is no such database.
    async fn functions(&self, database: &DatabaseName) -> Result<BTreeMap<String, String>>;

    /// False, with no change, if the name is taken and `replace` is not set.
    async fn put_function(&self, name: &TableName, class: &str, replace: bool) -> Result<bool>;

    /// Whether there was one.
    async fn drop_function(&self, name: &TableName) -> Result<bool>;

    /// Whether it keeps an outline of the Delta table at `location`, for other programs.
    fn outlines(&self, _location: &Location) -> bool {
        false
    }

    /// Whether any outline had to change.
    async fn publish(&self, _location: &Location, _outline: &Outline) -> Result<bool> {
        Ok(false)
    }

    /// The same catalog as `who` may see and change it. What they create is theirs.
    fn for_caller(&self, who: Arc<Identity>) -> Arc<dyn Catalog>;

    /// As the last call found it.
    fn policy(&self) -> Result<Arc<Policy>>;

    /// Brings [`Self::policy`] up to date.
    async fn refresh(&self) -> Result<()>;

    /// An error unless `on` exists, and the caller may know that.
    async fn check_visible(&self, on: &Securable) -> Result<()>;

    async fn change_rights(&self, on: &Securable, change: RightsChange) -> Result<()>;
}
