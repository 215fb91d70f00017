//! Where a clone goes, and its name in the catalog.

use deltawire_delta::Table;
use deltawire_storage::Location;
use deltawire_syntax::plan::{CloneTable, CreateMode, TableRef};
use deltawire_types::{Error, ErrorKind, Result};

use crate::access::Need;
use crate::catalog::{Object, TableEntry, table_exists};
use crate::resolve::Resolver;
use crate::statements::create_table::{check_format, check_location, folder, not_empty};
use crate::tables::delta_path;

pub(super) struct Target {
    pub table: Table,
    /// A name that the catalog does not have yet.
    new_entry: Option<TableEntry>,
}

impl Target {
    /// `None` if `IF NOT EXISTS` finds a table.
    pub async fn find(resolver: &mut Resolver, clone: &CloneTable) -> Result<Option<Self>> {
        let given = clone.location.as_deref().map(Location::parse).transpose()?;
        let path = match &clone.target {
            TableRef::Path(path) => path.as_str(),
            TableRef::Name(name) => match delta_path(name) {
                Some(path) => path,
                None => return Self::named(resolver, name, given, clone.mode).await,
            },
        };
        let location = Location::parse(path)?;
        if let Some(other) = given.filter(|given| *given != location) {
            let message = format!("The clone is named by {location}, but placed at {other}.");
            return Err(Error::new(
                ErrorKind::IllegalArgument,
                "DELTA_CLONE_AMBIGUOUS_TARGET",
                "42613",
                message,
            ));
        }
        let table = resolver.access().delta_table(&location, Need::Own)?;
        match (clone.mode, table.exists().await?) {
            (CreateMode::IfNotExists, true) => return Ok(None),
            (CreateMode::Replace, false) => return Err(nothing_to_replace(&location)),
            (CreateMode::Replace | CreateMode::CreateOrReplace, true) => {}
            _ => require_empty(&table).await?,
        }
        Ok(Some(Self { table, new_entry: None }))
    }

    /// Call this after the commit, so that a name never points at nothing.
    pub async fn register(&self, resolver: &Resolver, mode: CreateMode) -> Result<()> {
        let Some(entry) = &self.new_entry else { return Ok(()) };
        let created = folder::register(resolver.access(), entry).await?;
        if created || mode == CreateMode::IfNotExists {
            Ok(())
        } else {
            Err(table_exists(&entry.name))
        }
    }

    pub async fn abandon(&self, resolver: &Resolver, failure: &Error) {
        if let Some(entry) = &self.new_entry {
            folder::abandon_after(failure, resolver.access(), entry).await;
        }
    }

    async fn named(
        resolver: &mut Resolver,
        name: &[String],
        given: Option<Location>,
        mode: CreateMode,
    ) -> Result<Option<Self>> {
        let name = resolver.session().table_name(name)?;
        match (mode, resolver.access().find_rival(&name).await?) {
            (CreateMode::IfNotExists, Some(_)) => Ok(None),
            (CreateMode::Create, Some(_)) => {
                let message = format!("The table {name} exists already.");
                Err(Error::analysis("DELTA_TABLE_ALREADY_EXISTS", "42P07", message)
                    .with("tableName", name))
            }
            (CreateMode::Replace, None) => Err(nothing_to_replace(&name)),
            (_, Some(Object::View(_))) => Err(table_exists(&name)),
            (_, Some(Object::Table(old))) => {
                check_format(&old, "delta")?;
                check_location(&old, given.as_ref())?;
                Ok(Some(Self {
                    table: resolver.access().delta_table(&old.location, Need::Own)?,
                    new_entry: None,
                }))
            }
            (_, None) => {
                let managed = given.is_none();
                let location = match given {
                    Some(_) => resolver.access().catalog().new_table_location(&name, given).await?,
                    None => folder::claim(resolver, &name).await?,
                };
                let table = resolver.access().delta_table(&location, Need::Own)?;
                if mode != CreateMode::CreateOrReplace || !table.exists().await? {
                    require_empty(&table).await?;
                }
                let provider = "delta".into();
                let entry = TableEntry { name, provider, location, managed, definition: None };
                Ok(Some(Self { table, new_entry: Some(entry) }))
            }
        }
    }
}

async fn require_empty(table: &Table) -> Result<()> {
    if table.store().has_files().await? { Err(not_empty(table.location())) } else { Ok(()) }
}

fn nothing_to_replace(table: &impl std::fmt::Display) -> Error {
    let message = format!("There is no table {table} to replace. CREATE OR REPLACE makes one.");
    Error::analysis("DELTA_CANNOT_REPLACE_MISSING_TABLE", "42P01", message).with("tableName", table)
}
