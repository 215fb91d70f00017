//! From a table's name or path to where it is.

use deltawire_delta::Table;
use deltawire_storage::Location;
use deltawire_syntax::plan::TableRef;
use deltawire_types::{Error, Result, quote_path, same_name};

use crate::Session;
use crate::access::Need;
use crate::catalog::{
    DatabaseName, FileTable, Object, TableEntry, TableName, not_a_table, table_not_found,
};

/// A Delta table that a statement names. Its log has not been read, and may be missing.
#[derive(Clone, Debug)]
pub(crate) struct DeltaTarget {
    pub table: Table,
    /// `None` if it was named by its path.
    pub entry: Option<TableEntry>,
}

impl Session {
    pub(crate) fn table_name(&self, name: &[String]) -> Result<TableName> {
        TableName::resolve(name, &self.database())
    }

    pub(crate) fn database_name(&self, name: &[String]) -> Result<DatabaseName> {
        DatabaseName::resolve(name, &self.database())
    }

    /// The one that a statement names, or else the current one.
    pub(crate) fn database_or_current(&self, name: Option<&[String]>) -> Result<DatabaseName> {
        name.map_or_else(|| Ok(self.database()), |name| self.database_name(name))
    }

    /// The catalog's table or view, or an error if there is none.
    pub(crate) async fn catalog_object(&self, name: &[String]) -> Result<Object> {
        let found = self.catalog().find(&self.table_name(name)?).await?;
        found.ok_or_else(|| table_not_found(name))
    }

    /// The catalog's entry, or an error if there is none.
    pub(crate) async fn table_entry(&self, name: &[String]) -> Result<TableEntry> {
        match self.catalog_object(name).await? {
            Object::Table(entry) => Ok(entry),
            Object::View(view) => Err(not_a_table(&view.name.parts(), "This statement")),
        }
    }

    /// The entry of a table of plain files, or `None` for a Delta table.
    pub(crate) async fn file_table(
        &self,
        name: &[String],
        statement: &str,
    ) -> Result<Option<(TableEntry, FileTable)>> {
        if delta_path(name).is_some() {
            return Ok(None);
        }
        self.refuse_view(name, statement)?;
        match self.catalog_object(name).await? {
            Object::Table(entry) => Ok(entry.definition.clone().map(|table| (entry, table))),
            Object::View(view) => Err(not_a_table(&view.name.parts(), statement)),
        }
    }

    /// Refuses a name that a temporary view has, rather than act on a table that the view hides.
    pub(crate) fn refuse_view(&self, name: &[String], statement: &str) -> Result<()> {
        self.temporary_view(name).map_or(Ok(()), |_| Err(not_a_table(name, statement)))
    }

    pub(crate) async fn delta_target(&self, table: &TableRef, need: Need) -> Result<DeltaTarget> {
        let (location, entry) = match table {
            TableRef::Path(path) => (Location::parse(path)?, None),
            TableRef::Name(name) => match delta_path(name) {
                Some(path) => (Location::parse(path)?, None),
                None => {
                    self.refuse_view(name, "This statement")?;
                    let entry = self.table_entry(name).await?;
                    if !entry.is_delta() {
                        return Err(not_delta(&quote_path(name)));
                    }
                    (entry.location.clone(), Some(entry))
                }
            },
        };
        Ok(DeltaTarget { table: self.access().delta_table(&location, need)?, entry })
    }
}

/// The path in `` delta.`/path` ``.
pub(crate) fn delta_path(name: &[String]) -> Option<&str> {
    match name {
        [format, path] if same_name(format, "delta") && Location::is_absolute(path) => Some(path),
        _ => None,
    }
}

pub(crate) fn not_delta(shown: &str) -> Error {
    Error::analysis("DELTA_MISSING_DELTA_TABLE", "42P01", format!("{shown} is not a Delta table."))
        .with("tableName", shown)
}
