//! A catalog that lives in Hive Metastore or Glue, and that other programs change too.

mod columns;
mod databases;
mod outlines;
mod partitions;
mod rights;
mod spark_form;
mod tables;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use deltawire_metastores::Metastore;
use deltawire_storage::Location;
use deltawire_types::{Error, Result};
use futures::{StreamExt, TryStreamExt};

use self::outlines::Known;
pub use self::outlines::Outline;
pub use self::spark_form::check_definition;
use super::embedded::Embedded;
use super::{
    Catalog, DatabaseEntry, DatabaseName, Edit, Need, NewDatabase, Object, Policy, RightsChange,
    Securable, TableEntry, TableName, ViewChoice, ViewEntry, is_unreadable, table_not_found,
};
use crate::Identity;

const CONCURRENT_TABLES: usize = 4;

/// `Err` says why a table cannot be read.
type Reading<T> = std::result::Result<T, String>;

#[derive(Clone)]
pub(super) struct External {
    metastore: Arc<dyn Metastore>,
    /// Holds the folder of each database that the metastore gives none.
    folder: Location,
    /// Keeps the privileges, and knows the caller.
    home: Embedded,
    known: Arc<Known>,
}

impl External {
    pub fn new(metastore: Arc<dyn Metastore>, folder: Location, home: Embedded) -> Self {
        Self { metastore, folder, home, known: Arc::default() }
    }

    pub fn as_caller(&self, who: &Arc<Identity>) -> Self {
        Self { home: self.home.as_caller(who), ..self.clone() }
    }
}

/// The refusal of views or functions.
pub fn only_tables(what: &str, catalog: &str) -> Error {
    Error::unsupported(format_args!("{what} in the catalog {catalog}. Keep them in spark_catalog"))
}

#[async_trait]
impl Catalog for External {
    async fn databases(&self, catalog: &str) -> Result<Vec<DatabaseEntry>> {
        self.visible_databases(catalog).await
    }

    async fn database(&self, name: &DatabaseName) -> Result<Option<DatabaseEntry>> {
        Ok(self.visible(name).await?.map(|record| self.entry_of(name.clone(), &record)))
    }

    async fn create_database(&self, name: &DatabaseName, database: NewDatabase) -> Result<bool> {
        self.add_database(name, database).await
    }

    async fn alter_database(
        &self,
        name: &DatabaseName,
        edit: Edit<'_, DatabaseEntry>,
    ) -> Result<()> {
        self.edit_database(name, edit).await
    }

    async fn drop_database(
        &self,
        name: &DatabaseName,
        cascade: bool,
    ) -> Result<Option<Vec<TableEntry>>> {
        self.remove_database(name, cascade).await
    }

    async fn names(&self, database: &DatabaseName) -> Result<Vec<String>> {
        self.existing(database).await?;
        let mut names = self.metastore.table_names(&database.database).await?;
        names.sort();
        self.filter(names, |policy, who, name| {
            policy.level(who, &Securable::Object(database.table(name))).is_some()
        })
        .await
    }

    async fn tables(&self, database: &DatabaseName) -> Result<Vec<TableEntry>> {
        let readable = |name: String| async move {
            let found = self.table(&database.table(&name)).await;
            found.or_else(|error| if is_unreadable(&error) { Ok(None) } else { Err(error) })
        };
        let all = futures::stream::iter(self.names(database).await?).map(readable);
        let all: Vec<_> = all.buffered(CONCURRENT_TABLES).try_collect().await?;
        Ok(all.into_iter().flatten().collect())
    }

    async fn table(&self, name: &TableName) -> Result<Option<TableEntry>> {
        Ok(self.look_up(name).await?.map(|(entry, _)| entry))
    }

    async fn views(&self, _: &DatabaseName) -> Result<Vec<ViewEntry>> {
        Ok(Vec::new())
    }

    async fn find(&self, name: &TableName) -> Result<Option<Object>> {
        Ok(self.table(name).await?.map(Object::Table))
    }

    async fn new_table_location(
        &self,
        name: &TableName,
        external: Option<Location>,
    ) -> Result<Location> {
        self.location_for(name, external).await
    }

    async fn claim_folder(&self, folder: &Location) -> Result<bool> {
        self.home.claim_folder(folder).await
    }

    async fn release_folder(&self, folder: &Location) -> Result<()> {
        self.home.release_folder(folder).await
    }

    async fn create_table(&self, table: TableEntry) -> Result<bool> {
        self.add_table(&table).await
    }

    async fn replace_table(&self, table: TableEntry) -> Result<()> {
        self.replace(&table).await
    }

    async fn alter_table(&self, name: &TableName, edit: Edit<'_, TableEntry>) -> Result<()> {
        self.edit_table(name, edit).await
    }

    async fn drop_table(&self, name: &TableName) -> Result<Option<TableEntry>> {
        self.remove_table(name).await
    }

    async fn put_view(&self, name: &TableName, _: ViewChoice<'_>) -> Result<()> {
        Err(only_tables("views", &name.catalog))
    }

    async fn drop_view(&self, _: &TableName) -> Result<bool> {
        Ok(false)
    }

    async fn rename(&self, name: &TableName, to: &str) -> Result<()> {
        self.rename_table(name, &name.database_name().table(to)).await
    }

    async fn functions(&self, _: &DatabaseName) -> Result<BTreeMap<String, String>> {
        Ok(BTreeMap::new())
    }

    async fn put_function(&self, name: &TableName, _: &str, _: bool) -> Result<bool> {
        Err(only_tables("functions", &name.catalog))
    }

    async fn drop_function(&self, name: &TableName) -> Result<bool> {
        Err(only_tables("functions", &name.catalog))
    }

    fn outlines(&self, location: &Location) -> bool {
        self.known.has(location)
    }

    async fn publish(&self, location: &Location, outline: &Outline) -> Result<bool> {
        self.publish_outline(location, outline).await
    }

    fn for_caller(&self, who: Arc<Identity>) -> Arc<dyn Catalog> {
        Arc::new(self.as_caller(&who))
    }

    fn policy(&self) -> Result<Arc<Policy>> {
        self.home.policy()
    }

    async fn refresh(&self) -> Result<()> {
        self.home.refresh().await
    }

    async fn check_visible(&self, on: &Securable) -> Result<()> {
        match on {
            Securable::Database(name) => self.existing(name).await.map(drop),
            Securable::Object(name) => {
                self.table(name).await?.map(drop).ok_or_else(|| table_not_found(&name.parts()))
            }
            Securable::Catalog(_) | Securable::Location(_) => Ok(()),
        }
    }

    async fn change_rights(&self, on: &Securable, change: RightsChange) -> Result<()> {
        self.require(on, Need::Own).await?;
        self.check_visible(on).await?;
        self.home.change_rights(on, change).await
    }
}

impl fmt::Debug for External {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("External")
    }
}
