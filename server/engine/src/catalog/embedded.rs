//! The catalog that lives in the warehouse, and so needs no service.

mod caller;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use deltawire_storage::{Location, Storage, Store};
use deltawire_syntax::plan::Privilege;
use deltawire_types::{Error, Result};
use itertools::Itertools;
use object_store::path::Path;
use parking_lot::Mutex;

use super::errors::{database_not_empty, default_database_stays};
use super::log::Log;
use super::names::{check_new_database_name, check_new_name};
use super::state::{Change, Contents, Database, State, Table, View};
use super::stored_form::stored_location;
use super::{
    Catalog, DEFAULT_DATABASE, DatabaseEntry, DatabaseName, Edit, Need, NewDatabase, Object,
    Policy, RightsChange, Securable, TableEntry, TableName, ViewChoice, ViewEntry, table_exists,
    table_not_found,
};
use crate::Identity;

const FOLDER: &str = "_catalog";

#[derive(Clone, Debug)]
pub(super) struct Embedded {
    warehouse: Location,
    store: Store,
    pub(super) log: Arc<Log>,
    /// Made when it is first needed at a version.
    policy: Arc<Mutex<Option<Arc<Policy>>>>,
    /// `None` if nothing is checked.
    pub(super) caller: Option<Arc<Identity>>,
}

impl Embedded {
    pub async fn open(storage: &Storage, warehouse: &Location) -> Result<Self> {
        let store = storage.store(&warehouse.join(FOLDER)?)?;
        let log = Arc::new(Log::open(store.clone()).await?);
        Ok(Self { warehouse: warehouse.clone(), store, log, policy: Arc::default(), caller: None })
    }

    pub fn as_caller(&self, who: &Arc<Identity>) -> Self {
        Self { caller: Some(Arc::clone(who)), ..self.clone() }
    }

    pub fn check_table_location(&self, location: &Location) -> Result<()> {
        let own = self.store.location();
        if own.contains(location) || location.contains(own) {
            let message = format!("A table at {location} would overlap the catalog's own folder.");
            return Err(Error::analysis("INVALID_PATH", "42K03", message).with("path", location));
        }
        Ok(())
    }

    /// Two folders that share a checksum only make one of their tables take another folder.
    fn claim_path(&self, folder: &Location) -> Result<Path> {
        let mut checksum = flate2::Crc::new();
        checksum.update(stored_location(&self.warehouse, folder).as_bytes());
        self.store.path(&format!("folders/{:08x}", checksum.sum()))
    }

    fn table_entries(&self, state: &State, database: &DatabaseName) -> Result<Vec<TableEntry>> {
        let tables = self.contents(state, database)?.tables.iter();
        let tables = tables.filter(|(name, _)| self.shows(state, &database.table(name)));
        tables.map(|(name, table)| table.entry(&self.warehouse, database.table(name))).collect()
    }

    fn find_table(&self, state: &State, name: &TableName) -> Result<Option<TableEntry>> {
        self.require(state, &Securable::of(name), Need::Read)?;
        let table = state.table(&name.database, &name.table);
        table.map(|table| table.entry(&self.warehouse, name.clone())).transpose()
    }

    fn find_object(&self, state: &State, name: &TableName) -> Result<Option<Object>> {
        self.require(state, &Securable::of(name), Need::Read)?;
        match state.databases.get(&name.database).and_then(|it| it.views.get(&name.table)) {
            Some(view) => Ok(Some(Object::View(view.entry(name.clone())?))),
            None => Ok(self.find_table(state, name)?.map(Object::Table)),
        }
    }

    fn put_change(&self, table: TableEntry) -> Result<Change> {
        self.check_table_location(&table.location)?;
        let (database, name) = key(&table.name);
        Ok(Change::PutTable { database, name, entry: Table::of(&self.warehouse, table)? })
    }

    async fn put_table(&self, table: TableEntry, replace: bool) -> Result<bool> {
        let name = table.name.clone();
        check_new_name(&name.table)?;
        let change = self.put_change(table)?;
        self.change_if(change, |state| {
            let contents = self.contents(state, &name.database_name())?;
            Ok(!contents.has(&name.table) || replace && contents.tables.contains_key(&name.table))
        })
        .await
    }

    /// Whether the change was made.
    async fn change_if(
        &self,
        change: Change,
        allowed: impl Fn(&State) -> Result<bool>,
    ) -> Result<bool> {
        let decide = |state: &State| allowed(state).map(|yes| (yes.then(|| change.clone()), yes));
        self.update(decide).await
    }
}

/// The short form of a change to nothing but a table's list of partitions.
fn partition_change(old: &TableEntry, new: &TableEntry) -> Option<Change> {
    let before = old.definition.as_ref()?.partitions.as_ref()?;
    let mut rest = new.clone();
    let after = rest.definition.as_mut()?.partitions.replace(before.clone())?;
    let (database, name) = key(&old.name);
    (rest == *old).then(|| Change::AlterPartitions {
        database,
        name,
        add: after.difference(before).cloned().collect(),
        drop: before.difference(&after).cloned().collect(),
    })
}

fn key(name: &TableName) -> (String, String) {
    (name.database.clone(), name.table.clone())
}

fn securable(name: &DatabaseName) -> Securable {
    Securable::Database(name.clone())
}

#[async_trait]
impl Catalog for Embedded {
    async fn databases(&self, _: &str) -> Result<Vec<DatabaseEntry>> {
        let entry = |(name, it): (&String, &Contents)| it.database.entry(&self.warehouse, name);
        let list = |state: &State| {
            let databases = state.databases.iter();
            databases.filter(|(name, _)| self.visible(state, name).is_some()).map(entry).collect()
        };
        self.log.read(list).await
    }

    async fn database(&self, name: &DatabaseName) -> Result<Option<DatabaseEntry>> {
        let entry = |it: &Contents| it.database.entry(&self.warehouse, &name.database);
        self.log.read(|state| self.visible(state, &name.database).map(entry).transpose()).await
    }

    async fn create_database(&self, name: &DatabaseName, database: NewDatabase) -> Result<bool> {
        let name = &name.database;
        check_new_database_name(name)?;
        let NewDatabase { location, comment, properties } = database;
        let location = location
            .map_or_else(|| format!("{name}.db"), |at| stored_location(&self.warehouse, &at));
        let entry = Database { location, comment, properties };
        let change = Change::CreateDatabase { name: name.clone(), entry };
        self.change_if(change, |state| {
            let is_taken = state.databases.contains_key(name);
            if self.visible(state, name).is_none() {
                self.require_create(state, &Securable::catalog())?;
            }
            Ok(!is_taken)
        })
        .await
    }

    async fn alter_database(
        &self,
        name: &DatabaseName,
        edit: Edit<'_, DatabaseEntry>,
    ) -> Result<()> {
        self.update(|state| {
            let mut entry =
                self.contents(state, name)?.database.entry(&self.warehouse, &name.database)?;
            edit(&mut entry)?;
            let entry = Database::of(&self.warehouse, entry)?;
            Ok((Some(Change::AlterDatabase { name: name.database.clone(), entry }), ()))
        })
        .await
    }

    async fn drop_database(
        &self,
        name: &DatabaseName,
        cascade: bool,
    ) -> Result<Option<Vec<TableEntry>>> {
        if name.database == DEFAULT_DATABASE {
            return Err(default_database_stays(name));
        }
        self.update(|state| {
            self.require(state, &securable(name), Need::Own)?;
            let Some(contents) = state.databases.get(&name.database) else {
                return Ok((None, None));
            };
            if !cascade && !contents.is_empty() {
                return Err(database_not_empty(name));
            }
            let change = Change::DropDatabase { name: name.database.clone() };
            Ok((Some(change), Some(self.table_entries(state, name)?)))
        })
        .await
    }

    async fn names(&self, database: &DatabaseName) -> Result<Vec<String>> {
        let list = |state: &State| {
            let Contents { tables, views, .. } = self.contents(state, database)?;
            let names = tables.keys().merge(views.keys());
            Ok(names.filter(|name| self.shows(state, &database.table(name))).cloned().collect())
        };
        self.log.read(list).await
    }

    async fn tables(&self, database: &DatabaseName) -> Result<Vec<TableEntry>> {
        self.log.read(|state| self.table_entries(state, database)).await
    }

    async fn table(&self, name: &TableName) -> Result<Option<TableEntry>> {
        self.log.read(|state| self.find_table(state, name)).await
    }

    async fn views(&self, database: &DatabaseName) -> Result<Vec<ViewEntry>> {
        let entry = |(name, view): (&String, &View)| view.entry(database.table(name));
        let list = |state: &State| {
            let views = self.contents(state, database)?.views.iter();
            views.filter(|(name, _)| self.shows(state, &database.table(name))).map(entry).collect()
        };
        self.log.read(list).await
    }

    async fn find(&self, name: &TableName) -> Result<Option<Object>> {
        self.log.read(|state| self.find_object(state, name)).await
    }

    async fn new_table_location(
        &self,
        name: &TableName,
        external: Option<Location>,
    ) -> Result<Location> {
        check_new_name(&name.table)?;
        let database = name.database_name();
        let find = |state: &State| {
            self.require_create(state, &securable(&database))?;
            if let Some(location) = &external {
                self.ask(state, |authority| authority.place_external_table(location))?;
            }
            self.warehouse.resolve(&self.contents(state, &database)?.database.location)
        };
        let folder = self.log.read(find).await?;
        let location = external.map_or_else(|| folder.join(&name.table), Ok)?;
        self.check_table_location(&location)?;
        Ok(location)
    }

    async fn claim_folder(&self, folder: &Location) -> Result<bool> {
        let (path, own) = (self.claim_path(folder)?, uuid::Uuid::new_v4().to_string());
        // A store may repeat a put whose answer was lost, so the content decides.
        let _ = self.store.put_if_absent(&path, Bytes::from(own.clone())).await?;
        Ok(self.store.read(&path).await?.is_some_and(|found| found == own))
    }

    async fn release_folder(&self, folder: &Location) -> Result<()> {
        self.store.delete(&self.claim_path(folder)?).await
    }

    async fn create_table(&self, table: TableEntry) -> Result<bool> {
        self.put_table(table, false).await
    }

    async fn replace_table(&self, table: TableEntry) -> Result<()> {
        let name = table.name.clone();
        if self.put_table(table, true).await? { Ok(()) } else { Err(table_exists(&name)) }
    }

    async fn alter_table(&self, name: &TableName, edit: Edit<'_, TableEntry>) -> Result<()> {
        self.update(|state| {
            let old = self.find_table(state, name)?;
            let old = old.ok_or_else(|| table_not_found(&name.parts()))?;
            let mut new = old.clone();
            edit(&mut new)?;
            if new == old {
                return Ok((None, ()));
            }
            let change = partition_change(&old, &new).map_or_else(|| self.put_change(new), Ok);
            Ok((Some(change?), ()))
        })
        .await
    }

    async fn drop_table(&self, name: &TableName) -> Result<Option<TableEntry>> {
        let change =
            Change::DropTable { database: name.database.clone(), name: name.table.clone() };
        self.update(|state| {
            let table = self.find_table(state, name)?;
            Ok((table.as_ref().map(|_| change.clone()), table))
        })
        .await
    }

    async fn put_view(&self, name: &TableName, choose: ViewChoice<'_>) -> Result<()> {
        check_new_name(&name.table)?;
        self.update(|state| {
            self.ask(state, |it| it.policy.require_to_name(it.who, name))?;
            self.contents(state, &name.database_name())?;
            let entry = choose(self.find_object(state, name)?)?.map(View::of).transpose()?;
            let (database, name) = key(name);
            Ok((entry.map(|entry| Change::PutView { database, name, entry }), ()))
        })
        .await
    }

    async fn drop_view(&self, view: &TableName) -> Result<bool> {
        let (database, name) = key(view);
        self.change_if(Change::DropView { database, name }, |state| {
            self.require(state, &Securable::of(view), Need::Own)?;
            let contents = state.databases.get(&view.database);
            Ok(contents.is_some_and(|contents| contents.views.contains_key(&view.table)))
        })
        .await
    }

    async fn rename(&self, from: &TableName, to: &str) -> Result<()> {
        let to = from.database_name().table(to);
        check_new_name(&to.table)?;
        let (database, name) = key(from);
        let change = Change::Rename { database, name, to: to.table.clone() };
        let renamed = self.change_if(change, |state| {
            self.require(state, &Securable::of(from), Need::Own)?;
            self.require_create(state, &securable(&from.database_name()))?;
            match state.databases.get(&from.database) {
                Some(contents) if contents.has(&from.table) => Ok(!contents.has(&to.table)),
                _ => Err(table_not_found(&from.parts())),
            }
        });
        if renamed.await? { Ok(()) } else { Err(table_exists(&to)) }
    }

    async fn functions(&self, database: &DatabaseName) -> Result<BTreeMap<String, String>> {
        let list = |state: &State| {
            let functions = &self.contents(state, database)?.functions;
            let shows = self.allows(state, |it, who| it.knows_names(who, &securable(database)));
            Ok(if shows { functions.clone() } else { BTreeMap::new() })
        };
        self.log.read(list).await
    }

    async fn put_function(&self, function: &TableName, class: &str, replace: bool) -> Result<bool> {
        check_new_name(&function.table)?;
        let (database, name) = key(function);
        self.change_if(Change::PutFunction { database, name, class: class.to_owned() }, |state| {
            self.require_create(state, &securable(&function.database_name()))?;
            let functions = &self.contents(state, &function.database_name())?.functions;
            Ok(replace || !functions.contains_key(&function.table))
        })
        .await
    }

    async fn drop_function(&self, function: &TableName) -> Result<bool> {
        let (database, name) = key(function);
        self.change_if(Change::DropFunction { database, name }, |state| {
            self.require(state, &securable(&function.database_name()), Need::Own)?;
            let contents = state.databases.get(&function.database);
            Ok(contents.is_some_and(|contents| contents.functions.contains_key(&function.table)))
        })
        .await
    }

    fn for_caller(&self, who: Arc<Identity>) -> Arc<dyn Catalog> {
        Arc::new(self.as_caller(&who))
    }

    fn policy(&self) -> Result<Arc<Policy>> {
        self.log.peek(|state| self.policy_at(state))
    }

    async fn refresh(&self) -> Result<()> {
        self.log.read(|_| Ok(())).await
    }

    async fn check_visible(&self, on: &Securable) -> Result<()> {
        self.log.read(|state| self.find_securable(state, on)).await
    }

    async fn change_rights(&self, on: &Securable, change: RightsChange) -> Result<()> {
        let names = |all: Vec<Privilege>| all.iter().map(|it| it.name().to_owned()).collect();
        let change = match (on.clone(), change) {
            (on, RightsChange::Grant { privileges, to }) => {
                Change::Grant { on, privileges: names(privileges), to }
            }
            (on, RightsChange::Revoke { privileges, from }) => {
                Change::Revoke { on, privileges: names(privileges), from }
            }
            (on, RightsChange::SetOwner(owner)) => Change::SetOwner { on, owner },
        };
        let allowed = |state: &State| {
            self.require(state, on, Need::Own)?;
            self.find_securable(state, on).map(|()| true)
        };
        self.change_if(change, allowed).await.map(drop)
    }
}
