//! `CREATE [OR REPLACE] TABLE [AS SELECT]`. The files come first, so a name never points at nothing.

mod delta;
mod existing;
pub(super) mod folder;
mod like;

use deltawire_storage::Location;
use deltawire_syntax::plan::{CreateMode, CreateTable, SaveMode, TableRef};
use deltawire_types::{DataType, Error, Result, StructField, same_name};
use itertools::Itertools;
pub(super) use like::like;

use super::alter_table::collation;
use super::file_table;
use crate::access::Need;
use crate::catalog::{Object, TableEntry, TableName, table_exists, table_not_found};
use crate::errors::duplicate_column;
use crate::resolve::{Relation, Resolver};
use crate::rows::Rows;
use crate::tables::delta_path;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Statement,
    /// `saveAsTable`, which keeps the definition of a Delta table that it finds.
    Writer(SaveMode),
}

pub(super) async fn run(resolver: &mut Resolver, creation: &CreateTable) -> Result<Rows> {
    let default = collation::of_new_table(creation)?;
    let rows = creation.query.as_ref().map(|query| resolver.with_default_collation(query, default));
    let rows = rows.transpose()?;
    if rows.is_some() && !creation.columns.is_empty() {
        return Err(Error::unsupported("a list of columns together with AS SELECT"));
    }
    let _turn = match &creation.table {
        TableRef::Name(name) if delta_path(name).is_none() => {
            Some(resolver.engine().turn_to_create(&resolver.session().table_name(name)?).await)
        }
        _ => None,
    };
    create(resolver, creation, rows, Origin::Statement).await?;
    Ok(Rows::default())
}

/// `rows` take the place of `creation.query`.
pub(super) async fn create(
    resolver: &mut Resolver,
    creation: &CreateTable,
    rows: Option<Relation>,
    origin: Origin,
) -> Result<()> {
    let names = creation.columns.iter().map(|field| &field.name);
    if let Some(name) = names.duplicates_by(|name| name.to_lowercase()).next() {
        return Err(duplicate_column(name));
    }
    let partitions =
        |field: &&StructField| creation.partition_by.iter().any(|it| same_name(it, &field.name));
    if let Some(field) =
        creation.columns.iter().filter(partitions).find(|it| it.data_type == DataType::Variant)
    {
        let message = format!("`{}` is a VARIANT, which cannot partition a table.", field.name);
        return Err(Error::analysis("INVALID_PARTITION_COLUMN_DATA_TYPE", "0A000", message)
            .with("type", "\"VARIANT\""));
    }
    resolver.session().settings().refuse_overrides(&creation.options)?;
    let given = creation.location.as_deref().or(creation.options.get("path"));
    let given = given.map(Location::parse).transpose()?;
    let path = match &creation.table {
        TableRef::Path(path) => path.as_str(),
        TableRef::Name(name) => match delta_path(name) {
            Some(path) => path,
            None => return by_name(resolver, creation, name, given, rows, origin).await,
        },
    };

    let location = Location::parse(path)?;
    if let Some(other) = given.filter(|given| *given != location) {
        let message = format!("The table is named by the path {location}, but placed at {other}.");
        return Err(Error::analysis("DELTA_AMBIGUOUS_PATHS_IN_CREATE_TABLE", "42613", message));
    }
    if let Some(format) = creation.format.as_ref().filter(|format| !same_name(format, "delta")) {
        return Err(Error::unsupported(format_args!("a {format} table named by a path")));
    }
    let table = resolver.access().delta_table(&location, Need::Own)?;
    let name = TableName { catalog: String::new(), database: "delta".into(), table: path.into() };
    match (creation.mode, table.exists().await?) {
        (CreateMode::Create, true) => Err(table_exists(&name)),
        (CreateMode::IfNotExists, true) => Ok(()),
        (CreateMode::Replace, false) => Err(table_not_found(&[name.database, name.table])),
        _ => delta::create(resolver, creation, &table, false, rows, origin).await,
    }
}

async fn by_name(
    resolver: &mut Resolver,
    creation: &CreateTable,
    written_name: &[String],
    given: Option<Location>,
    rows: Option<Relation>,
    origin: Origin,
) -> Result<()> {
    let (catalog, name) =
        (resolver.access().catalog(), resolver.session().table_name(written_name)?);
    let provider = resolver.format_or_default(creation.format.as_deref()).to_lowercase();
    let old = match resolver.access().find_rival(&name).await? {
        Some(_) if creation.mode == CreateMode::IfNotExists => return Ok(()),
        Some(Object::Table(old)) if creation.mode != CreateMode::Create => old,
        Some(_) => return Err(table_exists(&name)),
        None if creation.mode == CreateMode::Replace => return Err(table_not_found(written_name)),
        None => {
            let managed = given.is_none();
            let location = match given {
                Some(_) => catalog.new_table_location(&name, given).await?,
                None => folder::claim(resolver, &name).await?,
            };
            let entry = TableEntry { name, provider, location, managed, definition: None };
            return create_new(resolver, creation, entry, rows, origin).await;
        }
    };
    let need = if origin == Origin::Statement { Need::Own } else { Need::Modify };
    resolver.access().require(&name, need)?;
    check_format(&old, &provider)?;
    check_location(&old, given.as_ref())?;
    let entry = write_table(resolver, creation, &old, rows, origin).await?;
    if entry == old { Ok(()) } else { catalog.replace_table(entry).await }
}

async fn create_new(
    resolver: &mut Resolver,
    creation: &CreateTable,
    entry: TableEntry,
    rows: Option<Relation>,
    origin: Origin,
) -> Result<()> {
    let access = resolver.access().clone();
    let needs_empty_folder = !entry.is_delta() && rows.is_some() && origin == Origin::Statement;
    if needs_empty_folder && access.store(&entry.location, Need::Read)?.has_files().await? {
        return Err(not_empty(&entry.location));
    }
    let entry = match write_table(resolver, creation, &entry, rows, origin).await {
        Ok(entry) => entry,
        Err(error) => {
            folder::abandon_after(&error, &access, &entry).await;
            return Err(error);
        }
    };
    if folder::register(&access, &entry).await? || creation.mode == CreateMode::IfNotExists {
        return Ok(());
    }
    Err(table_exists(&entry.name))
}

/// Writes the files, and gives the entry that describes them.
async fn write_table(
    resolver: &mut Resolver,
    creation: &CreateTable,
    entry: &TableEntry,
    rows: Option<Relation>,
    origin: Origin,
) -> Result<TableEntry> {
    let mut definition = None;
    if entry.is_delta() {
        let table = resolver.access().delta_table(&entry.location, Need::Modify)?;
        delta::create(resolver, creation, &table, entry.managed, rows, origin).await?;
    } else {
        definition = Some(file_table::create(resolver, entry, creation, rows).await?);
    }
    Ok(TableEntry { definition, ..entry.clone() })
}

pub(super) fn check_format(entry: &TableEntry, format: &str) -> Result<()> {
    if same_name(&entry.provider, format) {
        return Ok(());
    }
    let TableEntry { name, provider, .. } = entry;
    Err(Error::unsupported(format_args!("writing {format} to {name}, which is a {provider} table")))
}

pub(super) fn check_location(entry: &TableEntry, given: Option<&Location>) -> Result<()> {
    let Some(other) = given.filter(|given| **given != entry.location) else { return Ok(()) };
    let message = format!("The table {} is at {}, not at {other}.", entry.name, entry.location);
    Err(Error::analysis("DELTA_TABLE_LOCATION_MISMATCH", "42613", message)
        .with("tableName", &entry.name))
}

pub(super) fn not_empty(location: &Location) -> Error {
    let message = format!("A new table cannot be made at {location}, which holds files already.");
    Error::analysis("DELTA_CREATE_TABLE_WITH_NON_EMPTY_LOCATION", "42601", message)
        .with("tableLocation", location)
}
