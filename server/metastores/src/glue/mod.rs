//! The AWS Glue Data Catalog.

mod forms;
mod wire;

use std::collections::BTreeMap;

use async_trait::async_trait;
use deltawire_types::Result;
use serde_json::{Value, json};

use self::forms::{items, text};
use self::wire::{ABSENT, RACED, TAKEN, Wire};
use crate::attempts::Effect::{Changes, Repeatable};
use crate::{Database, Metastore, Partition, Settings, Table};

/// The most that Glue takes in one request.
const PARTITIONS_READ: usize = 1000;
const PARTITIONS_ADDED: usize = 100;
const PARTITIONS_DROPPED: usize = 25;

pub(crate) struct Glue {
    wire: Wire,
}

impl Glue {
    pub fn new(settings: &mut Settings, storage: &BTreeMap<String, String>) -> Result<Self> {
        Ok(Self { wire: Wire::new(settings, storage)? })
    }

    async fn add(&self, table: &Table, partitions: impl Iterator<Item = Value>) -> Result<()> {
        let (action, field) = ("BatchCreatePartition", "PartitionInputList");
        self.in_batches(action, table, field, partitions, PARTITIONS_ADDED, TAKEN).await
    }

    /// A batch succeeds as a whole, and lists those of its partitions that failed.
    async fn in_batches(
        &self,
        action: &str,
        table: &Table,
        field: &str,
        mut partitions: impl Iterator<Item = Value>,
        size: usize,
        harmless: &str,
    ) -> Result<()> {
        loop {
            let batch: Vec<_> = partitions.by_ref().take(size).collect();
            if batch.is_empty() {
                return Ok(());
            }
            let input =
                json!({"DatabaseName": table.database, "TableName": table.name, field: batch});
            let answer = self.wire.call(action, Repeatable, input, None).await?.unwrap_or_default();
            let mut errors = items(&answer["Errors"]).map(|error| &error["ErrorDetail"]);
            if let Some(error) = errors.find(|error| error["ErrorCode"] != harmless) {
                let (code, message) = (text(&error["ErrorCode"]), text(&error["ErrorMessage"]));
                return Err(self.wire.attempts.refusal(format_args!("{code} {message}")));
            }
        }
    }

    async fn copy_partitions(&self, from: &Table, to: &Table) -> Result<()> {
        if from.partition_keys.is_empty() {
            return Ok(());
        }
        let input = partitions_of(from);
        let all =
            self.wire.list("GetPartitions", input, "Partitions", forms::same_partition).await?;
        self.add(to, all.into_iter()).await
    }
}

fn partitions_of(table: &Table) -> Value {
    json!({"DatabaseName": table.database, "TableName": table.name, "MaxResults": PARTITIONS_READ})
}

#[async_trait]
impl Metastore for Glue {
    fn places_databases(&self) -> bool {
        false
    }

    fn takes_any_columns(&self) -> bool {
        true
    }

    async fn databases(&self) -> Result<Vec<Database>> {
        self.wire.list("GetDatabases", json!({}), "DatabaseList", forms::database_of).await
    }

    async fn database(&self, name: &str) -> Result<Option<Database>> {
        let found = self.wire.call("GetDatabase", Repeatable, json!({"Name": name}), Some(ABSENT));
        Ok(found.await?.map(|found| forms::database_of(&found["Database"])))
    }

    async fn create_database(&self, database: &Database) -> Result<bool> {
        let input = json!({"DatabaseInput": forms::database(database)});
        Ok(self.wire.call("CreateDatabase", Changes, input, Some(TAKEN)).await?.is_some())
    }

    async fn update_database(&self, database: &Database) -> Result<()> {
        let input = json!({"Name": database.name, "DatabaseInput": forms::database(database)});
        self.wire.call("UpdateDatabase", Changes, input, None).await.map(drop)
    }

    async fn drop_database(&self, name: &str) -> Result<()> {
        let input = json!({"Name": name});
        self.wire.call("DeleteDatabase", Changes, input, Some(ABSENT)).await.map(drop)
    }

    async fn table_names(&self, database: &str) -> Result<Vec<String>> {
        let input = json!({"DatabaseName": database});
        self.wire.list("GetTables", input, "TableList", |table| text(&table["Name"])).await
    }

    async fn table(&self, database: &str, name: &str) -> Result<Option<Table>> {
        let input = json!({"DatabaseName": database, "Name": name});
        let found = self.wire.call("GetTable", Repeatable, input, Some(ABSENT)).await?;
        Ok(found.map(|found| forms::table_of(&found["Table"])))
    }

    async fn create_table(&self, table: &Table) -> Result<bool> {
        let input = json!({"DatabaseName": table.database, "TableInput": forms::table(table)});
        Ok(self.wire.call("CreateTable", Changes, input, Some(TAKEN)).await?.is_some())
    }

    async fn update_table(&self, table: &Table) -> Result<bool> {
        // An account may keep only so many versions, and each commit can make one.
        let mut input = json!({
            "DatabaseName": table.database,
            "TableInput": forms::table(table),
            "SkipArchive": true,
        });
        if let Some(version) = table.original.glue["VersionId"].as_str() {
            input["VersionId"] = version.into();
        }
        Ok(self.wire.call("UpdateTable", Changes, input, Some(RACED)).await?.is_some())
    }

    /// Glue cannot rename. The copy is external until the old record is gone, so that dropping
    /// what a failure leaves deletes no file.
    async fn rename_table(&self, table: &Table, to: &str) -> Result<bool> {
        let mut copy = Table { name: to.to_owned(), ..table.clone() };
        copy.original.glue["VersionId"] = Value::Null;
        copy.set_managed(false);
        if !self.create_table(&copy).await? {
            return Ok(false);
        }
        let both = format!("The table may now have both names. If so, drop {to}.");
        self.copy_partitions(table, &copy).await.map_err(|error| error.adding(&both))?;
        self.drop_table(table).await.map_err(|error| error.adding(&both))?;
        if table.is_managed() {
            copy.set_managed(true);
            let input = json!({"DatabaseName": copy.database, "TableInput": forms::table(&copy)});
            let restored = self.wire.call("UpdateTable", Repeatable, input, None).await;
            restored.map_err(|it| it.adding("The table is renamed, but may now be external."))?;
        }
        Ok(true)
    }

    async fn drop_table(&self, table: &Table) -> Result<bool> {
        let input = json!({"DatabaseName": table.database, "Name": table.name});
        Ok(self.wire.call("DeleteTable", Changes, input, Some(ABSENT)).await?.is_some())
    }

    async fn partitions(&self, table: &Table) -> Result<Vec<Partition>> {
        let mut input = partitions_of(table);
        input["ExcludeColumnSchema"] = true.into();
        self.wire.list("GetPartitions", input, "Partitions", forms::partition_of).await
    }

    async fn add_partitions(&self, table: &Table, partitions: &[Partition]) -> Result<()> {
        let partitions: Vec<_> = partitions.iter().map(|it| forms::partition(table, it)).collect();
        self.add(table, partitions.into_iter()).await
    }

    async fn drop_partitions(&self, table: &Table, partitions: &[Vec<String>]) -> Result<()> {
        let (action, field) = ("BatchDeletePartition", "PartitionsToDelete");
        let partitions: Vec<_> =
            partitions.iter().map(|values| json!({"Values": values})).collect();
        self.in_batches(action, table, field, partitions.into_iter(), PARTITIONS_DROPPED, ABSENT)
            .await
    }
}
