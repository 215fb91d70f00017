//! Clients of Hive Metastore and AWS Glue, which keep the same kinds of record.
//!
//! No call touches a table's files. What the records mean to Spark is the engine's business.

mod attempts;
mod glue;
mod hive;
mod records;
mod settings;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use deltawire_types::Result;

pub use records::{Column, Database, Format, Partition, Table, TableKind};
pub use settings::Settings;

#[async_trait]
pub trait Metastore: Send + Sync {
    /// Whether it gives a folder to a new database that has none.
    fn places_databases(&self) -> bool;

    /// Whether the columns of a table may change in every way.
    fn takes_any_columns(&self) -> bool;

    async fn databases(&self) -> Result<Vec<Database>>;

    async fn database(&self, name: &str) -> Result<Option<Database>>;

    /// False if the name is taken.
    async fn create_database(&self, database: &Database) -> Result<bool>;

    async fn update_database(&self, database: &Database) -> Result<()>;

    /// Call it for an empty database: Glue would drop the tables too.
    async fn drop_database(&self, name: &str) -> Result<()>;

    async fn table_names(&self, database: &str) -> Result<Vec<String>>;

    async fn table(&self, database: &str, name: &str) -> Result<Option<Table>>;

    /// False if the name is taken.
    async fn create_table(&self, table: &Table) -> Result<bool>;

    /// `table` is one that was read, and then changed. False if it is known to have changed since.
    async fn update_table(&self, table: &Table) -> Result<bool>;

    /// False if the name is taken.
    async fn rename_table(&self, table: &Table, to: &str) -> Result<bool>;

    /// Whether there was one.
    async fn drop_table(&self, table: &Table) -> Result<bool>;

    async fn partitions(&self, table: &Table) -> Result<Vec<Partition>>;

    /// Leaves those alone that exist.
    async fn add_partitions(&self, table: &Table, partitions: &[Partition]) -> Result<()>;

    /// Each is given by its values, and need not exist.
    async fn drop_partitions(&self, table: &Table, partitions: &[Vec<String>]) -> Result<()>;
}

/// Sends no request, so a server starts whether or not its catalogs can be reached.
pub fn open(
    mut settings: Settings,
    storage: &BTreeMap<String, String>,
) -> Result<Arc<dyn Metastore>> {
    let metastore: Arc<dyn Metastore> = match settings.require("type")?.as_str() {
        "hive" => Arc::new(hive::Hive::new(&mut settings)?),
        "glue" => Arc::new(glue::Glue::new(&mut settings, storage)?),
        _ => return Err(settings.invalid("type", "hive or glue")),
    };
    settings.refuse_rest()?;
    Ok(metastore)
}
