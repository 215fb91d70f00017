use std::fmt::Display;

use deltawire_types::{Error, quote_name, quote_path};

use super::{DatabaseName, TableName};
use crate::Identity;

const UNREADABLE: (&str, &str) = ("UNSUPPORTED_CATALOG_TABLE", "0A000");

pub fn is_denial(error: &Error) -> bool {
    error.sql_state() == "42501"
}

pub fn is_unreadable(error: &Error) -> bool {
    error.condition() == UNREADABLE.0
}

/// For something in a metastore that only other programs can use.
pub(super) fn unreadable(name: &TableName, why: String) -> Error {
    let message = format!("deltawire cannot use {name}: {}.", why.trim_end_matches('.'));
    Error::analysis(UNREADABLE.0, UNREADABLE.1, message).with("tableName", name)
}

pub(super) fn database_not_empty(name: &DatabaseName) -> Error {
    let message = format!("{name} is not empty. Add CASCADE to drop all in it.");
    Error::analysis("SCHEMA_NOT_EMPTY", "2BP01", message)
        .with("schemaName", quote_name(&name.database))
}

pub(super) fn default_database_stays(name: &DatabaseName) -> Error {
    let message = "The default database cannot be dropped.";
    Error::analysis("UNSUPPORTED_FEATURE.DROP_DATABASE", "0A000", message).with("database", name)
}

/// `lack` goes on from the user's name.
pub fn denied(who: &Identity, lack: impl Display) -> Error {
    Error::analysis(
        "INSUFFICIENT_PERMISSIONS",
        "42501",
        format!("The user {} {lack}.", quote_name(&who.user)),
    )
}

pub fn database_not_found(name: &DatabaseName) -> Error {
    Error::analysis("SCHEMA_NOT_FOUND", "42704", format!("There is no database {name}."))
        .with("schemaName", name)
}

/// `name` is as the user wrote it.
pub fn table_not_found(name: &[String]) -> Error {
    let name = quote_path(name);
    let message = format!("There is no table or view {name}.");
    Error::analysis("TABLE_OR_VIEW_NOT_FOUND", "42P01", message).with("relationName", name)
}

pub fn table_exists(name: &TableName) -> Error {
    let name = quote_path(&[&name.database, &name.table]);
    let message = format!("There is already a table or view {name}.");
    Error::analysis("TABLE_OR_VIEW_ALREADY_EXISTS", "42P07", message).with("relationName", name)
}

pub fn not_a_table(view: &[String], statement: &str) -> Error {
    let name = quote_path(view);
    let message = format!("{statement} needs a table, but {name} is a view.");
    Error::analysis("EXPECT_TABLE_NOT_VIEW.NO_ALTERNATIVE", "42809", message)
        .with("operation", statement)
        .with("viewName", name)
}
