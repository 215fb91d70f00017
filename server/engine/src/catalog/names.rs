//! Full names, in lower case.

use std::fmt;

use deltawire_types::{Error, Result, quote_name, quote_path, same_name};

pub const DEFAULT_CATALOG: &str = "spark_catalog";
pub const DEFAULT_DATABASE: &str = "default";
/// Holds the global temporary views, and is in no catalog.
pub const GLOBAL_TEMP_DATABASE: &str = "global_temp";

/// With `.db`, the longest name of a folder.
const MAX_NAME_LENGTH: usize = 252;

/// Prints as errors show it: `` `spark_catalog`.`db` ``.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DatabaseName {
    pub catalog: String,
    pub database: String,
}

/// Prints as errors show it: `` `spark_catalog`.`db`.`t` ``.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableName {
    pub catalog: String,
    pub database: String,
    pub table: String,
}

impl DatabaseName {
    /// In the embedded catalog.
    pub fn new(database: &str) -> Self {
        Self::of(DEFAULT_CATALOG, database)
    }

    pub fn of(catalog: &str, database: &str) -> Self {
        Self { catalog: catalog.to_lowercase(), database: database.to_lowercase() }
    }

    /// Completes `db` or `catalog.db`. That catalog need not exist.
    pub fn resolve(name: &[String], current: &Self) -> Result<Self> {
        match name {
            [database] => Ok(Self::of(&current.catalog, database)),
            [catalog, database] => Ok(Self::of(catalog, database)),
            _ => Err(too_many_parts(name)),
        }
    }

    pub fn is_embedded(&self) -> bool {
        self.catalog == DEFAULT_CATALOG
    }

    pub fn table(&self, table: &str) -> TableName {
        let Self { catalog, database } = self.clone();
        TableName { catalog, database, table: table.to_lowercase() }
    }

    pub fn parts(&self) -> Vec<String> {
        vec![self.catalog.clone(), self.database.clone()]
    }
}

impl TableName {
    /// Completes `t`, `db.t` or `catalog.db.t`. That catalog need not exist.
    pub fn resolve(name: &[String], current: &DatabaseName) -> Result<Self> {
        match name {
            [table] => Ok(current.table(table)),
            [database, table] if !same_name(database, DEFAULT_CATALOG) => {
                Ok(DatabaseName::of(&current.catalog, database).table(table))
            }
            [catalog, database, table] => Ok(DatabaseName::of(catalog, database).table(table)),
            _ => Err(too_many_parts(name)),
        }
    }

    pub fn is_embedded(&self) -> bool {
        self.catalog == DEFAULT_CATALOG
    }

    pub fn is_in(&self, database: &DatabaseName) -> bool {
        self.catalog == database.catalog && self.database == database.database
    }

    pub fn database_name(&self) -> DatabaseName {
        DatabaseName { catalog: self.catalog.clone(), database: self.database.clone() }
    }

    pub fn parts(&self) -> Vec<String> {
        vec![self.catalog.clone(), self.database.clone(), self.table.clone()]
    }
}

impl fmt::Display for DatabaseName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&quote_path(&[&self.catalog, &self.database]))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&quote_path(&self.parts()))
    }
}

/// Names become folders, so this rule is what keeps a managed table inside its database's folder.
pub(super) fn is_folder_name(name: &str) -> bool {
    (1..=MAX_NAME_LENGTH).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

pub(super) fn check_new_name(name: &str) -> Result<()> {
    if is_folder_name(name) {
        return Ok(());
    }
    let name = quote_path(&[name]);
    let message = format!(
        "{name} cannot name a table or database: use 1 to {MAX_NAME_LENGTH} ASCII letters, \
         digits and underscores."
    );
    Err(Error::analysis("INVALID_SCHEMA_OR_RELATION_NAME", "42602", message).with("name", name))
}

pub(super) fn check_new_database_name(name: &str) -> Result<()> {
    if name != GLOBAL_TEMP_DATABASE {
        return check_new_name(name);
    }
    let message = format!("The name {name} is kept for global temporary views.");
    Err(Error::analysis("INVALID_SCHEMA_OR_RELATION_NAME", "42602", message)
        .with("name", quote_name(name)))
}

pub(super) fn too_many_parts(name: &[String]) -> Error {
    let name = quote_path(name);
    let message = format!(
        "{name} fits none of the catalogs, in each of which a database's name has one part. \
         SHOW CATALOGS lists them."
    );
    Error::analysis("REQUIRES_SINGLE_PART_NAMESPACE", "42K05", message)
        .with("sessionCatalog", DEFAULT_CATALOG)
        .with("identifier", name)
}
