//! A metastore's databases.

use deltawire_metastores::Database;
use deltawire_storage::Location;
use deltawire_types::{Error, Result};

use super::External;
use super::rights::Lineage;
use super::spark_form::absolute;
use crate::catalog::errors::{database_not_empty, default_database_stays};
use crate::catalog::names::check_new_database_name;
use crate::catalog::{
    Catalog, DEFAULT_DATABASE, DatabaseEntry, DatabaseName, Edit, Need, NewDatabase, Securable,
    TableEntry, database_not_found,
};

impl External {
    pub(super) async fn visible_databases(&self, catalog: &str) -> Result<Vec<DatabaseEntry>> {
        let entry =
            |record: &Database| self.entry_of(DatabaseName::of(catalog, &record.name), record);
        let mut all: Vec<_> = self.metastore.databases().await?.iter().map(entry).collect();
        all.sort_by(|left, right| left.name.cmp(&right.name));
        self.filter(all, |policy, who, it| policy.sees_database(who, &it.name)).await
    }

    /// A database in which the caller has no privilege looks like a missing one.
    pub(super) async fn visible(&self, name: &DatabaseName) -> Result<Option<Database>> {
        if self.ask(|it| Ok(it.policy.sees_database(it.who, name))).await? == Some(false) {
            return Ok(None);
        }
        self.metastore.database(&name.database).await
    }

    pub(super) async fn existing(&self, name: &DatabaseName) -> Result<Database> {
        self.visible(name).await?.ok_or_else(|| database_not_found(name))
    }

    pub(super) fn entry_of(&self, name: DatabaseName, record: &Database) -> DatabaseEntry {
        let Database { location, comment, parameters: properties, .. } = record.clone();
        let location = location.unwrap_or_else(|| self.usual_folder(&name));
        DatabaseEntry { name, location, comment, properties }
    }

    /// Where its managed tables go.
    pub(super) fn folder_of(&self, name: &DatabaseName, record: &Database) -> Result<Location> {
        let folder = absolute(&self.entry_of(name.clone(), record).location).and_then(|folder| {
            let is_astray =
                record.location.is_none() && folder.parent().as_ref() != Some(&self.folder);
            if is_astray { Err("it has no location".to_owned()) } else { Ok(folder) }
        });
        folder.map_err(|why| Error::unsupported(format_args!("a managed table in {name}: {why}")))
    }

    pub(super) async fn add_database(&self, name: &DatabaseName, new: NewDatabase) -> Result<bool> {
        check_new_database_name(&name.database)?;
        if self.visible(name).await?.is_some() {
            return Ok(false);
        }
        self.require_create(&Securable::Catalog(name.catalog.clone())).await?;
        let folder = self.place_database(new.location.as_ref()).await?;
        let usual = (!self.metastore.places_databases()).then(|| self.usual_folder(name));
        let record = Database {
            name: name.database.clone(),
            location: new.location.map(|location| location.to_string()).or(usual),
            comment: new.comment,
            parameters: new.properties,
            ..Database::default()
        };
        let created = self.metastore.create_database(&record).await?;
        if created {
            self.note(&Securable::Database(name.clone()), None, folder, Lineage::New).await?;
        }
        Ok(created)
    }

    pub(super) async fn edit_database(
        &self,
        name: &DatabaseName,
        edit: Edit<'_, DatabaseEntry>,
    ) -> Result<()> {
        let (on, mut record) = (Securable::Database(name.clone()), self.existing(name).await?);
        self.require(&on, Need::Own).await?;
        let old = self.entry_of(name.clone(), &record);
        let mut new = old.clone();
        edit(&mut new)?;
        let moved =
            (new.location != old.location).then(|| Location::parse(&new.location)).transpose()?;
        let folder = self.place_database(moved.as_ref()).await?;
        record.location = moved.as_ref().map(Location::to_string).or(record.location);
        (record.comment, record.parameters) =
            (new.comment.filter(|it| !it.is_empty()), new.properties);
        self.metastore.update_database(&record).await?;
        // Some versions of Hive ignore these without a word.
        let now = self.existing(name).await?;
        let is_there =
            |at: &Location| now.location.as_deref().map(absolute) == Some(Ok(at.clone()));
        if now.comment != record.comment || !moved.as_ref().is_none_or(is_there) {
            return Err(Error::unsupported(format_args!(
                "this change to {name}, which its metastore did not take"
            )));
        }
        if folder.is_some() {
            self.note(&on, None, folder, Lineage::Of(&on)).await?;
        }
        Ok(())
    }

    /// A table that cannot be read stops it before anything is dropped.
    pub(super) async fn remove_database(
        &self,
        name: &DatabaseName,
        cascade: bool,
    ) -> Result<Option<Vec<TableEntry>>> {
        if name.database == DEFAULT_DATABASE {
            return Err(default_database_stays(name));
        }
        let on = Securable::Database(name.clone());
        self.require_to_look(&on, Need::Own).await?;
        if self.metastore.database(&name.database).await?.is_none() {
            return self.forget(&on).await.map(|()| None);
        }
        self.require(&on, Need::Own).await?;
        let names = self.names(name).await?;
        if !cascade && !names.is_empty() {
            return Err(database_not_empty(name));
        }
        let mut found = Vec::new();
        for table in &names {
            found.extend(self.look_up(&name.table(table)).await?);
        }
        let partly =
            |error: Error| error.adding("Tables that were dropped before this keep their files.");
        for (entry, record) in &found {
            self.metastore.drop_table(record).await.map_err(partly)?;
            self.known.remove(&entry.name, &entry.location);
        }
        self.metastore.drop_database(&name.database).await.map_err(partly)?;
        self.forget(&on).await?;
        Ok(Some(found.into_iter().map(|(entry, _)| entry).collect()))
    }

    /// The real folder, if privileges are checked.
    async fn place_database(&self, location: Option<&Location>) -> Result<Option<Location>> {
        let Some(location) = location else { return Ok(None) };
        self.ask(|authority| authority.place_database_at(location)).await
    }

    fn usual_folder(&self, name: &DatabaseName) -> String {
        format!("{}/{}.db", self.folder.to_string().trim_end_matches('/'), name.database)
    }
}
