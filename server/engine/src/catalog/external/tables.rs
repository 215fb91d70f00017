//! A metastore's tables.

use deltawire_metastores::Table;
use deltawire_storage::{Location, OUTCOME_UNKNOWN};
use deltawire_types::{Error, ErrorKind, Result};

use super::rights::Lineage;
use super::{External, partitions, spark_form};
use crate::catalog::errors::unreadable;
use crate::catalog::names::check_new_name;
use crate::catalog::{Edit, Need, Securable, TableEntry, TableName, table_exists, table_not_found};

const MOST_RACES: usize = 10;

impl External {
    /// Checks no privilege.
    pub(super) async fn record_of(&self, name: &TableName) -> Result<Option<Table>> {
        let found = self.metastore.table(&name.database, &name.table).await?;
        Ok(found.map(|record| Table { database: name.database.clone(), ..record }))
    }

    pub(super) async fn look_up(&self, name: &TableName) -> Result<Option<(TableEntry, Table)>> {
        let on = Securable::of(name);
        for _ in 0..MOST_RACES {
            self.require_to_look(&on, Need::Read).await?;
            let noted = self.noted(&on);
            let Some(record) = self.record_of(name).await? else { return Ok(None) };
            self.require(&on, Need::Read).await?;
            let mut entry =
                spark_form::entry(name, &record).map_err(|why| unreadable(name, why))?;
            self.home.check_table_location(&entry.location)?;
            if !self.note_found(&record, &entry, noted).await? {
                continue;
            }
            // The grants may have been those of an earlier table of this name.
            self.require(&on, Need::Read).await?;
            if let Some(table) =
                entry.definition.as_mut().filter(|_| spark_form::lists_partitions(&record))
            {
                let listed = self.metastore.partitions(&record).await?;
                partitions::read(table, &entry.location, &record, listed)
                    .map_err(|why| unreadable(name, why))?;
            }
            self.known.insert(&entry, &record);
            return Ok(Some((entry, record)));
        }
        Err(keeps_changing(name))
    }

    pub(super) async fn location_for(
        &self,
        name: &TableName,
        external: Option<Location>,
    ) -> Result<Location> {
        check_new_name(&name.table)?;
        let (on, database) = (Securable::of(name), name.database_name());
        self.require_create(&Securable::Database(database.clone())).await?;
        // A table that another program dropped would still hold its folder.
        if self.noted(&on).is_some() && self.record_of(name).await?.is_none() {
            self.forget(&on).await?;
        }
        if let Some(location) = &external {
            self.ask(|authority| authority.place_external_table(location)).await?;
        }
        let record = self.existing(&database).await?;
        let location =
            external.map_or_else(|| self.folder_of(&database, &record)?.join(&name.table), Ok)?;
        self.home.check_table_location(&location)?;
        Ok(location)
    }

    pub(super) async fn add_table(&self, entry: &TableEntry) -> Result<bool> {
        check_new_name(&entry.name.table)?;
        self.require_create(&Securable::Database(entry.name.database_name())).await?;
        let folder = self.place(entry).await?;
        self.register(entry, spark_form::new_record(entry)?, folder, Lineage::New).await
    }

    pub(super) async fn replace(&self, new: &TableEntry) -> Result<()> {
        let on = Securable::of(&new.name);
        if new.is_delta() {
            let convert = |_: &TableEntry, record: &mut Table| {
                spark_form::make_delta(record, new);
                Ok(new.clone())
            };
            return self.change(&new.name, convert).await;
        }
        // Hive lets no type or partition key change, so Spark too makes the table anew.
        let record = spark_form::new_record(new)?;
        let (_, old) = self.look_up(&new.name).await?.ok_or_else(|| not_found(&new.name))?;
        self.require(&on, Need::Modify).await?;
        self.metastore.drop_table(&old).await?;
        let lost = format!("The table may have lost its name. Its files are at {}.", new.location);
        let registered = self.register(new, record, None, Lineage::Of(&on)).await;
        if registered.map_err(|error| error.adding(lost))? {
            Ok(())
        } else {
            Err(table_exists(&new.name))
        }
    }

    pub(super) async fn edit_table(
        &self,
        name: &TableName,
        edit: Edit<'_, TableEntry>,
    ) -> Result<()> {
        self.change(name, |old, record| {
            let mut new = old.clone();
            edit(&mut new)?;
            let is_listed =
                |entry: &TableEntry| entry.definition.iter().any(|it| it.partitions.is_some());
            if is_listed(&new) && !is_listed(old) {
                return Err(Error::unsupported(format_args!(
                    "changing the partitions of {name}, which its catalog does not list"
                )));
            }
            spark_form::amend(record, old, &new).map(|()| new)
        })
        .await
    }

    pub(super) async fn remove_table(&self, name: &TableName) -> Result<Option<TableEntry>> {
        let (on, mut dropped) = (Securable::of(name), None);
        if let Some((entry, record)) = self.look_up(name).await? {
            self.require(&on, Need::Own).await?;
            self.known.remove(name, &entry.location);
            dropped = self.metastore.drop_table(&record).await?.then_some(entry);
        } else if self.require(&on, Need::Own).await.is_err() {
            return Ok(None);
        }
        self.forget(&on).await?;
        Ok(dropped)
    }

    pub(super) async fn rename_table(&self, from: &TableName, to: &TableName) -> Result<()> {
        check_new_name(&to.table)?;
        let on = Securable::of(from);
        let (entry, record) = self.look_up(from).await?.ok_or_else(|| not_found(from))?;
        self.require(&on, Need::Own).await?;
        self.require_create(&Securable::Database(from.database_name())).await?;
        if !self.metastore.rename_table(&record, &to.table).await? {
            return Err(table_exists(to));
        }
        self.known.remove(from, &entry.location);
        let record = self.record_of(to).await?.ok_or_else(|| not_found(to))?;
        self.note_table(to, &record, &entry.location, None, Lineage::Of(&on)).await?;
        self.known.insert(&TableEntry { name: to.clone(), ..entry }, &record);
        Ok(())
    }

    async fn register(
        &self,
        entry: &TableEntry,
        record: Table,
        folder: Option<Location>,
        lineage: Lineage<'_>,
    ) -> Result<bool> {
        let created = match self.metastore.create_table(&record).await {
            Err(error) if error.condition() != OUTCOME_UNKNOWN => return Err(error),
            created => created,
        };
        let found = self.record_of(&entry.name).await;
        let is_here =
            |found: &Table| spark_form::location(found).is_ok_and(|at| at == entry.location);
        let record = match (created, found.map(|found| found.filter(is_here))) {
            (Ok(true), Ok(Some(record))) => record,
            // The answer was lost, but only this statement has claimed that folder.
            (Err(_), Ok(Some(record))) if entry.managed => record,
            (Err(error), _) | (_, Err(error)) => return Err(error),
            (Ok(true), Ok(None)) => return Err(keeps_changing(&entry.name)),
            // False would have the folder deleted, which the rival shares.
            (Ok(false), Ok(Some(_))) if entry.managed => return Err(table_exists(&entry.name)),
            (Ok(false), _) => return Ok(false),
        };
        self.note_table(&entry.name, &record, &entry.location, folder, lineage).await?;
        self.known.insert(entry, &record);
        let listed = partitions::write(&*self.metastore, &record, None, entry).await;
        listed
            .map_err(|it| it.adding("The table exists. MSCK REPAIR TABLE lists its partitions."))?;
        Ok(true)
    }

    /// `amend` changes the record, and gives the entry that it then stands for.
    async fn change(
        &self,
        name: &TableName,
        amend: impl Fn(&TableEntry, &mut Table) -> Result<TableEntry>,
    ) -> Result<()> {
        let on = Securable::of(name);
        for _ in 0..MOST_RACES {
            let (old, read) = self.look_up(name).await?.ok_or_else(|| not_found(name))?;
            let mut record = read.clone();
            let new = amend(&old, &mut record)?;
            let moves = new.location != old.location;
            self.require(&on, if moves { Need::Own } else { Need::Modify }).await?;
            let folder = if moves { self.place(&new).await? } else { None };
            if record != read && !self.metastore.update_table(&record).await? {
                continue;
            }
            if moves {
                self.note_table(name, &record, &new.location, folder, Lineage::Of(&on)).await?;
            }
            self.known.insert(&new, &record);
            if new.is_delta() {
                return Ok(());
            }
            return partitions::write(&*self.metastore, &record, Some(&old), &new).await;
        }
        Err(keeps_changing(name))
    }

    /// The real folder, if privileges are checked.
    async fn place(&self, entry: &TableEntry) -> Result<Option<Location>> {
        self.home.check_table_location(&entry.location)?;
        self.ask(|it| it.place_table(&entry.name.database_name(), &entry.location, entry.managed))
            .await
    }
}

fn not_found(name: &TableName) -> Error {
    table_not_found(&name.parts())
}

fn keeps_changing(name: &TableName) -> Error {
    let message = format!("Others keep changing {name} in its catalog. Try again.");
    Error::new(ErrorKind::Execution, "CATALOG_REFUSED", "58000", message)
}
