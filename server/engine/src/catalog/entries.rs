//! What the catalog knows of each database, table and view.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use deltawire_storage::Location;
use deltawire_syntax::plan::{Buckets, SchemaMode};
use deltawire_types::{Options, StructType};
use serde::{Deserialize, Serialize};

use super::{DatabaseName, TableName};

#[derive(Clone, Debug, Default)]
pub struct NewDatabase {
    pub location: Option<Location>,
    pub comment: Option<String>,
    pub properties: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DatabaseEntry {
    pub name: DatabaseName,
    /// The folder of its managed tables. A metastore may name a store that the server lacks.
    pub location: String,
    pub comment: Option<String>,
    pub properties: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableEntry {
    pub name: TableName,
    /// The format, in lower case.
    pub provider: String,
    pub location: Location,
    /// Whether dropping the table deletes its files.
    pub managed: bool,
    /// `None` for a Delta table.
    pub definition: Option<FileTable>,
}

/// What plain files cannot say about themselves.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileTable {
    /// With the partition columns.
    pub schema: StructType,
    pub partition_columns: Vec<String>,
    pub options: Options,
    pub comment: Option<String>,
    pub properties: BTreeMap<String, String>,
    /// The folders that belong to the table, such as `a=1/b=x`. With `None`, all do.
    pub partitions: Option<Arc<BTreeSet<String>>>,
    pub buckets: Option<Buckets>,
    pub statistics: Option<Statistics>,
    /// Why new files would break the table for the program that made it.
    pub read_only: Option<&'static str>,
}

/// What `ANALYZE TABLE` found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Statistics {
    pub bytes: u64,
    pub rows: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ViewEntry {
    pub name: TableName,
    pub text: String,
    /// Where the names in `text` are looked up.
    pub database: DatabaseName,
    /// The settings that bear on results, as they were when it was made.
    pub settings: BTreeMap<String, String>,
    pub schema: StructType,
    /// For each column of `schema`, what the query called it.
    pub query_columns: Vec<String>,
    pub schema_mode: SchemaMode,
    pub comment: Option<String>,
    pub properties: BTreeMap<String, String>,
}

/// What a name in a database stands for.
#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    Table(TableEntry),
    View(ViewEntry),
}

impl Object {
    pub fn name(&self) -> &TableName {
        match self {
            Self::Table(table) => &table.name,
            Self::View(view) => &view.name,
        }
    }
}

impl TableEntry {
    pub fn delta(name: TableName, location: Location, managed: bool) -> Self {
        Self { name, provider: "delta".to_owned(), location, managed, definition: None }
    }

    pub fn is_delta(&self) -> bool {
        self.provider == "delta"
    }
}
