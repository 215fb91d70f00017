//! `SHOW TABLES`, `SHOW TABLE EXTENDED` and `SHOW VIEWS`.

use deltawire_types::{Result, ScalarValue};
use itertools::Itertools;

use super::describe::details;
use super::listing::{flag, listing, text};
use super::pattern::NamePattern;
use super::subject::Subject;
use crate::catalog::{DatabaseName, GLOBAL_TEMP_DATABASE, Object, TableName, only_tables};
use crate::rows::Rows;
use crate::views::ViewName;
use crate::{Session, tree_string};

pub(super) async fn run(
    session: &Session,
    database: Option<&[String]>,
    pattern: Option<&str>,
    only_views: bool,
) -> Result<Rows> {
    let within = session.database_or_current(database)?;
    let stored = if only_views || within.database == GLOBAL_TEMP_DATABASE {
        let (views, _) = matching(session, database, pattern, true).await?;
        views.iter().map(|view| view.name().table.clone()).collect()
    } else {
        session.catalog().names(&within).await?
    };
    let pattern = NamePattern::new(pattern);
    let stored = stored.iter().filter(|name| pattern.matches(name));
    let temporary = temporary(session, &within, &pattern);
    let name = if only_views { "viewName" } else { "tableName" };
    let rows = stored
        .map(|name| stored_row(&within.table(name)))
        .chain(temporary.iter().map(temporary_row));
    listing([text("namespace"), text(name), flag("isTemporary")], rows)
}

pub(super) async fn extended(
    session: &Session,
    database: Option<&[String]>,
    pattern: &str,
) -> Result<Rows> {
    let (stored, temporary) = matching(session, database, Some(pattern), false).await?;
    let mut found = Vec::new();
    for object in stored {
        found.push((stored_row(object.name()), Subject::of_object(session, object).await?));
    }
    for view in temporary {
        let database = view.global.then(|| GLOBAL_TEMP_DATABASE.to_owned());
        let name = database.into_iter().chain([view.name.clone()]).collect_vec();
        found.push((temporary_row(&view), Subject::find(session, &name).await?));
    }
    let rows = found.into_iter().map(|([database, name, temporary], subject)| {
        let facts = details(&subject).into_iter().map(|(key, value)| format!("{key}: {value}\n"));
        let facts: String = facts.collect();
        let information = format!("{facts}Schema: {}\n", tree_string(&subject.schema, None));
        [database, name, temporary, information.into()]
    });
    listing([text("namespace"), text("tableName"), flag("isTemporary"), text("information")], rows)
}

/// What a database holds, and the temporary views: the session's own show in every database.
pub(super) async fn matching(
    session: &Session,
    database: Option<&[String]>,
    pattern: Option<&str>,
    only_views: bool,
) -> Result<(Vec<Object>, Vec<ViewName>)> {
    let database = session.database_or_current(database)?;
    let (catalog, mut stored) = (session.catalog(), Vec::new());
    if database.database != GLOBAL_TEMP_DATABASE {
        let views = catalog.views(&database).await?;
        stored.extend(views.into_iter().map(Object::View));
        if only_views && !database.is_embedded() {
            return Err(only_tables("views", &database.catalog));
        } else if !only_views {
            let tables = catalog.tables(&database).await?;
            stored.extend(tables.into_iter().map(Object::Table));
        }
    }
    let pattern = NamePattern::new(pattern);
    stored.retain(|object| pattern.matches(&object.name().table));
    stored.sort_by(|left, right| left.name().table.cmp(&right.name().table));
    Ok((stored, temporary(session, &database, &pattern)))
}

fn temporary(session: &Session, database: &DatabaseName, pattern: &NamePattern) -> Vec<ViewName> {
    let named = |global| {
        session.views(global).names().into_iter().map(move |name| ViewName { global, name })
    };
    let global = named(true).filter(|_| database.database == GLOBAL_TEMP_DATABASE);
    global.chain(named(false)).filter(|view| pattern.matches(&view.name)).collect()
}

fn stored_row(name: &TableName) -> [ScalarValue; 3] {
    [name.database.as_str().into(), name.table.as_str().into(), false.into()]
}

fn temporary_row(view: &ViewName) -> [ScalarValue; 3] {
    let database = if view.global { GLOBAL_TEMP_DATABASE } else { "" };
    [database.into(), view.name.as_str().into(), true.into()]
}
