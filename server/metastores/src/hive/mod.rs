//! Hive Metastore. The variants `O1`, `O2`… of an answer are the exceptions that its call declares.

mod forms;
mod wire;

use std::collections::BTreeMap;

use async_trait::async_trait;
use deltawire_types::{Error, Result};
use hive_metastore as hms;
use pilota::FastStr;

use self::wire::Wire;
use crate::attempts::Effect::{Changes, Repeatable};
use crate::{Database, Metastore, Partition, Settings, Table};

/// The default of `hive.metastore.batch.retrieve.max`.
const PARTITIONS_AT_ONCE: usize = 300;
const ICEBERG_POINTER: &str = "metadata_location";
const CHANGED_SINCE: &str = "The table has been modified";

pub(crate) struct Hive {
    wire: Wire,
}

impl Hive {
    pub fn new(settings: &mut Settings) -> Result<Self> {
        Ok(Self { wire: Wire::new(settings)? })
    }

    fn refusal(&self, message: Option<FastStr>) -> Error {
        self.wire.attempts.refusal(message.as_deref().unwrap_or("it gave no reason"))
    }

    /// Gives the table that is now called `name` this record.
    async fn alter(&self, name: &str, table: &Table) -> Result<bool> {
        use hms::ThriftHiveMetastoreAlterTableWithEnvironmentContextResultRecv as Answer;
        // Otherwise the metastore lists all files, to count them.
        let mut context = BTreeMap::from([("DO_NOT_UPDATE_STATS".to_owned(), "true".to_owned())]);
        // The only condition that Hive knows, since 2.3.10 and 4.0, is one parameter's old value.
        let old = table.original.hive.parameters.as_ref().and_then(|it| it.get(ICEBERG_POINTER));
        if let Some(old) = old.filter(|_| table.parameters.contains_key(ICEBERG_POINTER)) {
            context.insert("expected_parameter_key".to_owned(), ICEBERG_POINTER.to_owned());
            context.insert("expected_parameter_value".to_owned(), old.to_string());
        }
        let call = hms::ThriftHiveMetastoreAlterTableWithEnvironmentContextArgsSend {
            dbname: FastStr::new(&table.database),
            tbl_name: FastStr::new(name),
            new_tbl: forms::table(table),
            environment_context: hms::EnvironmentContext { properties: forms::map(&context) },
        };
        let message =
            match self.wire.call("alter_table_with_environment_context", Changes, call).await? {
                Answer::Ok(()) => return Ok(true),
                Answer::O1(error) => error.message,
                Answer::O2(error) => error.message,
            };
        match message.as_ref().is_some_and(|message| message.contains(CHANGED_SINCE)) {
            true => Ok(false),
            false => Err(self.refusal(message)),
        }
    }

    async fn alter_unchanged(&self, name: &str, table: &Table) -> Result<()> {
        match self.alter(name, table).await? {
            true => Ok(()),
            false => Err(self.refusal(Some(CHANGED_SINCE.into()))),
        }
    }
}

#[async_trait]
impl Metastore for Hive {
    fn places_databases(&self) -> bool {
        true
    }

    fn takes_any_columns(&self) -> bool {
        false
    }

    async fn databases(&self) -> Result<Vec<Database>> {
        use hms::ThriftHiveMetastoreGetAllDatabasesResultRecv as Answer;
        let call = hms::ThriftHiveMetastoreGetAllDatabasesArgsSend {};
        let names = match self.wire.call("get_all_databases", Repeatable, call).await? {
            Answer::Ok(names) => names,
            Answer::O1(error) => return Err(self.refusal(error.message)),
        };
        let mut databases = Vec::new();
        for name in names {
            databases.extend(self.database(&name).await?);
        }
        Ok(databases)
    }

    async fn database(&self, name: &str) -> Result<Option<Database>> {
        use hms::ThriftHiveMetastoreGetDatabaseResultRecv as Answer;
        let call = hms::ThriftHiveMetastoreGetDatabaseArgsSend { name: FastStr::new(name) };
        match self.wire.call("get_database", Repeatable, call).await? {
            Answer::Ok(found) => Ok(Some(forms::database_of(found))),
            Answer::O1(_) => Ok(None),
            Answer::O2(error) => Err(self.refusal(error.message)),
        }
    }

    async fn create_database(&self, database: &Database) -> Result<bool> {
        use hms::ThriftHiveMetastoreCreateDatabaseResultRecv as Answer;
        let database = forms::database(database);
        let call = hms::ThriftHiveMetastoreCreateDatabaseArgsSend { database };
        match self.wire.call("create_database", Changes, call).await? {
            Answer::Ok(()) => Ok(true),
            Answer::O1(_) => Ok(false),
            Answer::O2(error) => Err(self.refusal(error.message)),
            Answer::O3(error) => Err(self.refusal(error.message)),
        }
    }

    async fn update_database(&self, database: &Database) -> Result<()> {
        use hms::ThriftHiveMetastoreAlterDatabaseResultRecv as Answer;
        let (dbname, db) = (FastStr::new(&database.name), forms::database(database));
        let call = hms::ThriftHiveMetastoreAlterDatabaseArgsSend { dbname, db };
        match self.wire.call("alter_database", Changes, call).await? {
            Answer::Ok(()) => Ok(()),
            Answer::O1(error) => Err(self.refusal(error.message)),
            Answer::O2(error) => Err(self.refusal(error.message)),
        }
    }

    async fn drop_database(&self, name: &str) -> Result<()> {
        use hms::ThriftHiveMetastoreDropDatabaseResultRecv as Answer;
        let (name, delete_data, cascade) = (FastStr::new(name), false, false);
        let call = hms::ThriftHiveMetastoreDropDatabaseArgsSend { name, delete_data, cascade };
        match self.wire.call("drop_database", Changes, call).await? {
            Answer::Ok(()) | Answer::O1(_) => Ok(()),
            Answer::O2(error) => Err(self.refusal(error.message)),
            Answer::O3(error) => Err(self.refusal(error.message)),
        }
    }

    async fn table_names(&self, database: &str) -> Result<Vec<String>> {
        use hms::ThriftHiveMetastoreGetAllTablesResultRecv as Answer;
        let call = hms::ThriftHiveMetastoreGetAllTablesArgsSend { db_name: FastStr::new(database) };
        match self.wire.call("get_all_tables", Repeatable, call).await? {
            Answer::Ok(names) => Ok(names.iter().map(FastStr::to_string).collect()),
            Answer::O1(error) => Err(self.refusal(error.message)),
        }
    }

    async fn table(&self, database: &str, name: &str) -> Result<Option<Table>> {
        use hms::ThriftHiveMetastoreGetTableReqResultRecv as Answer;
        let (db_name, tbl_name) = (FastStr::new(database), FastStr::new(name));
        let req = hms::GetTableRequest { db_name, tbl_name, capabilities: None };
        let call = hms::ThriftHiveMetastoreGetTableReqArgsSend { req };
        match self.wire.call("get_table_req", Repeatable, call).await? {
            Answer::Ok(found) => Ok(Some(forms::table_of(found.table))),
            Answer::O1(error) => Err(self.refusal(error.message)),
            Answer::O2(_) => Ok(None),
        }
    }

    async fn create_table(&self, table: &Table) -> Result<bool> {
        use hms::ThriftHiveMetastoreCreateTableResultRecv as Answer;
        let call = hms::ThriftHiveMetastoreCreateTableArgsSend { tbl: forms::table(table) };
        match self.wire.call("create_table", Changes, call).await? {
            Answer::Ok(()) => Ok(true),
            Answer::O1(_) => Ok(false),
            Answer::O2(error) => Err(self.refusal(error.message)),
            Answer::O3(error) => Err(self.refusal(error.message)),
            Answer::O4(error) => Err(self.refusal(error.message)),
        }
    }

    async fn update_table(&self, table: &Table) -> Result<bool> {
        self.alter(&table.name, table).await
    }

    /// Hive would move a managed table's files, so the table is external for that moment.
    async fn rename_table(&self, table: &Table, to: &str) -> Result<bool> {
        if self.table(&table.database, to).await?.is_some() {
            return Ok(false);
        }
        let renamed = |table: &Table| Table { name: to.to_owned(), ..table.clone() };
        if !table.is_managed() {
            return self.alter_unchanged(&table.name, &renamed(table)).await.map(|()| true);
        }
        let mut external = table.clone();
        external.set_managed(false);
        self.alter_unchanged(&table.name, &external).await?;
        if let Err(error) = self.alter_unchanged(&table.name, &renamed(&external)).await {
            let _ = self.alter(&table.name, table).await;
            return Err(error);
        }
        let restored = self.alter_unchanged(to, &renamed(table)).await;
        restored.map_err(|error| error.adding("The table is renamed, but may now be external."))?;
        Ok(true)
    }

    async fn drop_table(&self, table: &Table) -> Result<bool> {
        use hms::ThriftHiveMetastoreDropTableResultRecv as Answer;
        let (dbname, name) = (FastStr::new(&table.database), FastStr::new(&table.name));
        let call = hms::ThriftHiveMetastoreDropTableArgsSend { dbname, name, delete_data: false };
        match self.wire.call("drop_table", Changes, call).await? {
            Answer::Ok(()) => Ok(true),
            Answer::O1(_) => Ok(false),
            Answer::O3(error) => Err(self.refusal(error.message)),
        }
    }

    async fn partitions(&self, table: &Table) -> Result<Vec<Partition>> {
        use hms::ThriftHiveMetastoreGetPartitionNamesResultRecv as Names;
        use hms::ThriftHiveMetastoreGetPartitionsByNamesResultRecv as Answer;
        let (db_name, tbl_name) = (FastStr::new(&table.database), FastStr::new(&table.name));
        let call = hms::ThriftHiveMetastoreGetPartitionNamesArgsSend {
            db_name: db_name.clone(),
            tbl_name: tbl_name.clone(),
            max_parts: -1,
        };
        let names = match self.wire.call("get_partition_names", Repeatable, call).await? {
            Names::Ok(names) => names,
            Names::O2(error) => return Err(self.refusal(error.message)),
        };
        let mut partitions = Vec::new();
        for names in names.chunks(PARTITIONS_AT_ONCE) {
            let (db_name, tbl_name, names) = (db_name.clone(), tbl_name.clone(), names.to_vec());
            let call =
                hms::ThriftHiveMetastoreGetPartitionsByNamesArgsSend { db_name, tbl_name, names };
            match self.wire.call("get_partitions_by_names", Repeatable, call).await? {
                Answer::Ok(found) => partitions.extend(found.into_iter().map(forms::partition_of)),
                Answer::O1(error) => return Err(self.refusal(error.message)),
                Answer::O2(error) => return Err(self.refusal(error.message)),
            }
        }
        Ok(partitions)
    }

    async fn add_partitions(&self, table: &Table, partitions: &[Partition]) -> Result<()> {
        use hms::ThriftHiveMetastoreAddPartitionsReqResultRecv as Answer;
        for partitions in partitions.chunks(PARTITIONS_AT_ONCE) {
            let request = hms::AddPartitionsRequest {
                db_name: FastStr::new(&table.database),
                tbl_name: FastStr::new(&table.name),
                parts: partitions.iter().map(|it| forms::partition(table, it)).collect(),
                if_not_exists: true,
                need_result: Some(false),
                cat_name: None,
            };
            let call = hms::ThriftHiveMetastoreAddPartitionsReqArgsSend { request };
            match self.wire.call("add_partitions_req", Repeatable, call).await? {
                Answer::Ok(_) => {}
                Answer::O1(error) => return Err(self.refusal(error.message)),
                Answer::O2(error) => return Err(self.refusal(error.message)),
                Answer::O3(error) => return Err(self.refusal(error.message)),
            }
        }
        Ok(())
    }

    async fn drop_partitions(&self, table: &Table, partitions: &[Vec<String>]) -> Result<()> {
        use hms::ThriftHiveMetastoreDropPartitionResultRecv as Answer;
        for values in partitions {
            let call = hms::ThriftHiveMetastoreDropPartitionArgsSend {
                db_name: FastStr::new(&table.database),
                tbl_name: FastStr::new(&table.name),
                part_vals: values.iter().map(FastStr::new).collect(),
                delete_data: false,
            };
            if let Answer::O2(error) = self.wire.call("drop_partition", Repeatable, call).await? {
                return Err(self.refusal(error.message));
            }
        }
        Ok(())
    }
}
