//! All catalogs of a server as one: each call goes to the catalog that its name is in.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use deltawire_metastores::Settings;
use deltawire_storage::{Location, Storage};
use deltawire_types::Result;

use super::embedded::Embedded;
use super::external::External;
use super::names::{is_folder_name, too_many_parts};
use super::{
    Catalog, DEFAULT_CATALOG, DatabaseEntry, DatabaseName, Edit, NewDatabase, Object, Outline,
    Policy, RightsChange, Securable, TableEntry, TableName, ViewChoice, ViewEntry,
};
use crate::{Identity, Options};

#[derive(Debug)]
pub struct Router {
    home: Embedded,
    others: BTreeMap<String, External>,
    /// The one that a session starts in.
    pub first: String,
}

impl Router {
    /// Writes nothing, and asks no catalog but the embedded one.
    pub async fn open(storage: &Storage, warehouse: &Location, options: &Options) -> Result<Self> {
        let home = Embedded::open(storage, warehouse).await?;
        let (mut others, mut first) = (BTreeMap::new(), None);
        for (name, values) in &options.catalogs {
            let mut settings = Settings::new(name, values.clone());
            if !is_folder_name(name) || *name != name.to_lowercase() || name == DEFAULT_CATALOG {
                return Err(settings.unusable(format_args!(
                    "Name it with small letters, digits and underscores, and not {DEFAULT_CATALOG}."
                )));
            }
            if settings.take("default", "true or false")? == Some(true)
                && let Some(other) = first.replace(name.clone())
            {
                return Err(settings.unusable(format_args!("{other} is the default already.")));
            }
            let folder = match settings.take::<String>("warehouse", "a location")? {
                Some(folder) => Location::parse(&folder)?,
                None => warehouse.join(&format!("{name}.catalog"))?,
            };
            let metastore = deltawire_metastores::open(settings, &options.storage)?;
            others.insert(name.clone(), External::new(metastore, folder, home.clone()));
        }
        Ok(Self { home, others, first: first.unwrap_or_else(|| DEFAULT_CATALOG.to_owned()) })
    }

    /// In order.
    pub fn catalog_names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.others.keys().cloned().collect();
        names.push(DEFAULT_CATALOG.to_owned());
        names.sort();
        names
    }

    /// The catalog that a full name starts with.
    fn of(&self, name: &[String]) -> Result<&dyn Catalog> {
        match name.first().map_or(DEFAULT_CATALOG, String::as_str) {
            DEFAULT_CATALOG => Ok(&self.home),
            other => self.others.get(other).map(|it| it as _).ok_or_else(|| too_many_parts(name)),
        }
    }
}

#[async_trait]
impl Catalog for Router {
    async fn databases(&self, catalog: &str) -> Result<Vec<DatabaseEntry>> {
        self.of(&[catalog.to_owned()])?.databases(catalog).await
    }

    async fn database(&self, name: &DatabaseName) -> Result<Option<DatabaseEntry>> {
        self.of(&name.parts())?.database(name).await
    }

    async fn create_database(&self, name: &DatabaseName, database: NewDatabase) -> Result<bool> {
        self.of(&name.parts())?.create_database(name, database).await
    }

    async fn alter_database(
        &self,
        name: &DatabaseName,
        edit: Edit<'_, DatabaseEntry>,
    ) -> Result<()> {
        self.of(&name.parts())?.alter_database(name, edit).await
    }

    async fn drop_database(
        &self,
        name: &DatabaseName,
        cascade: bool,
    ) -> Result<Option<Vec<TableEntry>>> {
        self.of(&name.parts())?.drop_database(name, cascade).await
    }

    async fn names(&self, database: &DatabaseName) -> Result<Vec<String>> {
        self.of(&database.parts())?.names(database).await
    }

    async fn tables(&self, database: &DatabaseName) -> Result<Vec<TableEntry>> {
        self.of(&database.parts())?.tables(database).await
    }

    async fn table(&self, name: &TableName) -> Result<Option<TableEntry>> {
        self.of(&name.parts())?.table(name).await
    }

    async fn views(&self, database: &DatabaseName) -> Result<Vec<ViewEntry>> {
        self.of(&database.parts())?.views(database).await
    }

    async fn find(&self, name: &TableName) -> Result<Option<Object>> {
        self.of(&name.parts())?.find(name).await
    }

    async fn new_table_location(
        &self,
        name: &TableName,
        external: Option<Location>,
    ) -> Result<Location> {
        self.of(&name.parts())?.new_table_location(name, external).await
    }

    async fn claim_folder(&self, folder: &Location) -> Result<bool> {
        self.home.claim_folder(folder).await
    }

    async fn release_folder(&self, folder: &Location) -> Result<()> {
        self.home.release_folder(folder).await
    }

    async fn create_table(&self, table: TableEntry) -> Result<bool> {
        self.of(&table.name.parts())?.create_table(table).await
    }

    async fn replace_table(&self, table: TableEntry) -> Result<()> {
        self.of(&table.name.parts())?.replace_table(table).await
    }

    async fn alter_table(&self, name: &TableName, edit: Edit<'_, TableEntry>) -> Result<()> {
        self.of(&name.parts())?.alter_table(name, edit).await
    }

    async fn drop_table(&self, name: &TableName) -> Result<Option<TableEntry>> {
        self.of(&name.parts())?.drop_table(name).await
    }

    async fn put_view(&self, name: &TableName, choose: ViewChoice<'_>) -> Result<()> {
        self.of(&name.parts())?.put_view(name, choose).await
    }

    async fn drop_view(&self, name: &TableName) -> Result<bool> {
        self.of(&name.parts())?.drop_view(name).await
    }

    async fn rename(&self, name: &TableName, to: &str) -> Result<()> {
        self.of(&name.parts())?.rename(name, to).await
    }

    async fn functions(&self, database: &DatabaseName) -> Result<BTreeMap<String, String>> {
        self.of(&database.parts())?.functions(database).await
    }

    async fn put_function(&self, name: &TableName, class: &str, replace: bool) -> Result<bool> {
        self.of(&name.parts())?.put_function(name, class, replace).await
    }

    async fn drop_function(&self, name: &TableName) -> Result<bool> {
        self.of(&name.parts())?.drop_function(name).await
    }

    async fn check_visible(&self, on: &Securable) -> Result<()> {
        self.of(&on.parts())?.check_visible(on).await
    }

    async fn change_rights(&self, on: &Securable, change: RightsChange) -> Result<()> {
        self.of(&on.parts())?.change_rights(on, change).await
    }

    fn outlines(&self, location: &Location) -> bool {
        self.others.values().any(|catalog| catalog.outlines(location))
    }

    async fn publish(&self, location: &Location, outline: &Outline) -> Result<bool> {
        let all = self.others.values().map(|catalog| catalog.publish(location, outline));
        let outcomes = futures::future::join_all(all).await;
        outcomes.into_iter().try_fold(false, |any, changed| Ok(changed? || any))
    }

    fn for_caller(&self, who: Arc<Identity>) -> Arc<dyn Catalog> {
        let as_caller = |(name, it): (&String, &External)| (name.clone(), it.as_caller(&who));
        let (home, others) =
            (self.home.as_caller(&who), self.others.iter().map(as_caller).collect());
        Arc::new(Self { home, others, first: self.first.clone() })
    }

    fn policy(&self) -> Result<Arc<Policy>> {
        self.home.policy()
    }

    async fn refresh(&self) -> Result<()> {
        self.home.refresh().await
    }
}
