//! Making, changing, listing and choosing databases, and the catalogs that hold them.

use deltawire_storage::Location;
use deltawire_syntax::plan::{DatabaseChange, Properties};
use deltawire_types::{Error, ErrorKind, Result, quote_name, same_name};
use itertools::Itertools;

use super::listing::{listing, text};
use super::pattern::NamePattern;
use crate::Session;
use crate::catalog::{
    DEFAULT_DATABASE, DatabaseEntry, DatabaseName, NewDatabase, database_not_found,
};
use crate::rows::Rows;

pub(super) async fn create(
    session: &Session,
    name: &[String],
    if_not_exists: bool,
    comment: Option<&str>,
    location: Option<&str>,
    properties: &Properties,
) -> Result<Rows> {
    let name = session.database_name(name)?;
    let database = NewDatabase {
        location: location.map(|path| locate(session, path)).transpose()?,
        comment: comment.map(str::to_owned),
        properties: properties.iter().cloned().collect(),
    };
    if !session.catalog().create_database(&name, database).await? && !if_not_exists {
        let message = format!("There is already a database {name}.");
        return Err(Error::analysis("SCHEMA_ALREADY_EXISTS", "42P06", message)
            .with("schemaName", quote_name(&name.database)));
    }
    Ok(Rows::default())
}

pub(super) async fn alter(
    session: &Session,
    name: &[String],
    change: &DatabaseChange,
) -> Result<Rows> {
    let edit = |database: &mut DatabaseEntry| {
        match change {
            DatabaseChange::SetProperties(pairs) => database.properties.extend(pairs.clone()),
            DatabaseChange::UnsetProperties(keys) => {
                database.properties.retain(|key, _| !keys.contains(key));
            }
            DatabaseChange::Location(path) => {
                database.location = locate(session, path)?.to_string()
            }
            DatabaseChange::Comment(comment) => database.comment.clone_from(comment),
        }
        Ok(())
    };
    session.catalog().alter_database(&session.database_name(name)?, &edit).await?;
    Ok(Rows::default())
}

fn locate(session: &Session, path: &str) -> Result<Location> {
    if Location::is_absolute(path) {
        Location::parse(path)
    } else {
        session.engine().warehouse.join(path)
    }
}

pub(super) fn catalogs(session: &Session, pattern: Option<&str>) -> Vec<String> {
    let pattern = NamePattern::new(pattern);
    session.engine().gate.catalog_names().into_iter().filter(|name| pattern.matches(name)).collect()
}

pub(super) fn show_catalogs(session: &Session, pattern: Option<&str>) -> Result<Rows> {
    listing([text("catalog")], catalogs(session, pattern).into_iter().map(|name| [name]))
}

pub(super) fn catalog_named(session: &Session, name: &str) -> Result<String> {
    let all = catalogs(session, None);
    all.iter().find(|own| same_name(own, name)).cloned().ok_or_else(|| {
        let name = quote_name(name);
        let message = format!("There is no catalog {name}, only {}.", all.join(", "));
        Error::new(ErrorKind::Execution, "CATALOG_NOT_FOUND", "42P08", message)
            .with("catalogName", name)
    })
}

/// Naming the current catalog changes nothing.
pub(super) fn choose_catalog(session: &Session, name: &str) -> Result<Rows> {
    let catalog = catalog_named(session, name)?;
    if catalog != session.database().catalog {
        session.set_database(DatabaseName::of(&catalog, DEFAULT_DATABASE));
    }
    Ok(Rows::default())
}

pub(super) fn show_current(session: &Session) -> Result<Rows> {
    let DatabaseName { catalog, database } = session.database();
    listing([text("catalog"), text("namespace")], [[catalog, database]])
}

pub(super) async fn describe(session: &Session, name: &[String], extended: bool) -> Result<Rows> {
    let database = find(session, name).await?;
    let mut rows = vec![
        ("Catalog Name", database.name.catalog),
        ("Namespace Name", database.name.database),
        ("Comment", database.comment.unwrap_or_default()),
        ("Location", database.location),
    ];
    if extended {
        let pairs = database.properties.iter().map(|(k, v)| format!("({k},{v})")).join(", ");
        rows.push(("Properties", if pairs.is_empty() { pairs } else { format!("({pairs})") }));
    }
    let rows = rows.iter().map(|(name, value)| [*name, value]);
    listing([text("info_name"), text("info_value")], rows)
}

pub(super) async fn show(
    session: &Session,
    catalog: Option<&str>,
    pattern: Option<&str>,
) -> Result<Rows> {
    let catalog =
        catalog.map_or_else(|| Ok(session.database().catalog), |it| catalog_named(session, it))?;
    let databases = matching(session, &catalog, pattern).await?;
    listing([text("namespace")], databases.into_iter().map(|database| [database.name.database]))
}

pub(super) async fn make_current(session: &Session, name: &[String]) -> Result<Rows> {
    if let [catalog] = name
        && catalog_named(session, catalog).is_ok()
    {
        return choose_catalog(session, catalog);
    }
    session.set_database(find(session, name).await?.name);
    Ok(Rows::default())
}

pub(super) async fn find(session: &Session, name: &[String]) -> Result<DatabaseEntry> {
    let name = session.database_name(name)?;
    session.catalog().database(&name).await?.ok_or_else(|| database_not_found(&name))
}

pub(super) async fn matching(
    session: &Session,
    catalog: &str,
    pattern: Option<&str>,
) -> Result<Vec<DatabaseEntry>> {
    let pattern = NamePattern::new(pattern);
    let mut databases = session.catalog().databases(catalog).await?;
    databases.retain(|database| pattern.matches(&database.name.database));
    Ok(databases)
}
