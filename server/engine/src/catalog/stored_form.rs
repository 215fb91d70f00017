//! Between the catalog's entries and the form in which they are stored.

use deltawire_storage::{Location, encode_uri_path};
use deltawire_syntax::plan::{self, SchemaMode};
use deltawire_types::{Error, Result, StructType};
use serde_json::Value;

use super::state::{Buckets, Database, Definition, Table, View};
use super::{
    DEFAULT_CATALOG, DatabaseEntry, DatabaseName, FileTable, TableEntry, TableName, ViewEntry,
};

/// The JSON reader stops at 128 levels, of which the files' own structure takes a few.
const MAX_SCHEMA_DEPTH: usize = 110;

/// Relative inside the warehouse, so that a copy of it never refers to the original's files.
pub(super) fn stored_location(warehouse: &Location, location: &Location) -> String {
    match location.path().prefix_match(warehouse.path()) {
        Some(parts) if warehouse.contains(location) => {
            encode_uri_path(&parts.map(|p| p.as_ref().to_owned()).collect::<Vec<_>>().join("/"))
        }
        _ => location.to_uri(),
    }
}

impl Database {
    pub fn of(warehouse: &Location, entry: DatabaseEntry) -> Result<Self> {
        let DatabaseEntry { location, comment, properties, .. } = entry;
        Ok(Self {
            location: stored_location(warehouse, &Location::parse(&location)?),
            comment,
            properties,
        })
    }

    pub fn entry(&self, warehouse: &Location, name: &str) -> Result<DatabaseEntry> {
        Ok(DatabaseEntry {
            name: DatabaseName::new(name),
            location: warehouse.resolve(&self.location)?.to_string(),
            comment: self.comment.clone(),
            properties: self.properties.clone(),
        })
    }
}

impl Table {
    pub fn of(warehouse: &Location, entry: TableEntry) -> Result<Self> {
        Ok(Self {
            provider: entry.provider,
            location: stored_location(warehouse, &entry.location),
            managed: entry.managed,
            definition: entry.definition.map(Definition::of).transpose()?,
        })
    }

    pub fn entry(&self, warehouse: &Location, name: TableName) -> Result<TableEntry> {
        Ok(TableEntry {
            name,
            provider: self.provider.clone(),
            location: warehouse.resolve(&self.location)?,
            managed: self.managed,
            definition: self.definition.as_ref().map(Definition::table).transpose()?,
        })
    }
}

impl Definition {
    fn of(table: FileTable) -> Result<Self> {
        let buckets =
            |plan::Buckets { count, columns, sorted_by }| Buckets { count, columns, sorted_by };
        Ok(Self {
            schema: stored_schema(&table.schema)?,
            partition_columns: table.partition_columns,
            options: table.options.iter().map(|(k, v)| (k.to_owned(), v.to_owned())).collect(),
            comment: table.comment,
            properties: table.properties,
            partitions: table.partitions,
            buckets: table.buckets.map(buckets),
            statistics: table.statistics,
        })
    }

    fn table(&self) -> Result<FileTable> {
        let buckets =
            |Buckets { count, columns, sorted_by }| plan::Buckets { count, columns, sorted_by };
        Ok(FileTable {
            schema: StructType::from_json(&self.schema)?,
            partition_columns: self.partition_columns.clone(),
            options: self.options.iter().collect(),
            comment: self.comment.clone(),
            properties: self.properties.clone(),
            partitions: self.partitions.clone(),
            buckets: self.buckets.clone().map(buckets),
            statistics: self.statistics,
            read_only: None,
        })
    }
}

impl View {
    pub fn of(entry: ViewEntry) -> Result<Self> {
        Ok(Self {
            schema: stored_schema(&entry.schema)?,
            text: entry.text,
            catalog: (!entry.database.is_embedded()).then_some(entry.database.catalog),
            database: entry.database.database,
            settings: entry.settings,
            query_columns: entry.query_columns,
            schema_mode: entry.schema_mode.name().to_owned(),
            comment: entry.comment,
            properties: entry.properties,
        })
    }

    pub fn entry(&self, name: TableName) -> Result<ViewEntry> {
        let Self { text, database, settings, query_columns, comment, properties, .. } =
            self.clone();
        let unknown = || Error::unsupported(format_args!("the schema mode {}", self.schema_mode));
        let schema_mode = SchemaMode::ALL.into_iter().find(|mode| mode.name() == self.schema_mode);
        Ok(ViewEntry {
            name,
            text,
            database: DatabaseName::of(
                self.catalog.as_deref().unwrap_or(DEFAULT_CATALOG),
                &database,
            ),
            settings,
            schema: StructType::from_json(&self.schema)?,
            query_columns,
            schema_mode: schema_mode.ok_or_else(unknown)?,
            comment,
            properties,
        })
    }
}

/// A schema that nests too deeply to be read back would make the whole catalog unreadable.
fn stored_schema(schema: &StructType) -> Result<Value> {
    fn depth(value: &Value) -> usize {
        let items = value.as_array().into_iter().flatten();
        let members = value.as_object().into_iter().flat_map(|members| members.values());
        1 + items.chain(members).map(depth).max().unwrap_or(0)
    }
    let stored = schema.to_json();
    if depth(&stored) > MAX_SCHEMA_DEPTH {
        return Err(Error::unsupported(format_args!(
            "a table or view whose schema nests over {MAX_SCHEMA_DEPTH} levels deep as JSON"
        )));
    }
    Ok(stored)
}
