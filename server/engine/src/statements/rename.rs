//! `ALTER TABLE .. RENAME TO` and `ALTER VIEW .. RENAME TO`. No file moves.

use deltawire_types::{Error, Result, quote_path};

use crate::Session;
use crate::access::Need;
use crate::catalog::{Object, TableName};
use crate::rows::Rows;
use crate::tables::delta_path;
use crate::views::ViewName;

pub(super) async fn run(
    session: &Session,
    from: &[String],
    to: &[String],
    is_view: bool,
) -> Result<Rows> {
    if let Some((view, _)) = session.temporary_view(from) {
        return temporary(session, &view, to);
    }
    if delta_path(from).or(delta_path(to)).is_some() {
        return Err(Error::unsupported("renaming a table from or to a path"));
    }
    let (catalog, name) = (session.catalog(), session.table_name(from)?);
    let new = TableName::resolve(to, &name.database_name())?;
    let wrong_kind = |condition, kind: &str| {
        let message = format!("{name} is a {}. Use ALTER {kind}.", kind.to_lowercase());
        Err(Error::analysis(condition, "42809", message))
    };
    match session.catalog_object(from).await? {
        Object::Table(_) if is_view => {
            return wrong_kind("EXPECT_VIEW_NOT_TABLE.USE_ALTER_TABLE", "TABLE");
        }
        Object::View(_) if !is_view => {
            return wrong_kind("EXPECT_TABLE_NOT_VIEW.USE_ALTER_VIEW", "VIEW");
        }
        _ if new.database_name() != name.database_name() => return Err(moves(&name.parts(), to)),
        // A table of the catalog's first format has no claim on its folder yet.
        Object::Table(table) if table.managed => {
            session.access().require(&name, Need::Own)?;
            catalog.claim_folder(&table.location).await?;
        }
        _ => {}
    }
    catalog.rename(&name, &new.table).await?;
    session.caches.rename(&name, &new);
    Ok(Rows::default())
}

fn temporary(session: &Session, view: &ViewName, to: &[String]) -> Result<Rows> {
    let Some(new) = ViewName::of(to).filter(|new| view.global || !new.global) else {
        return Err(moves(std::slice::from_ref(&view.name), to));
    };
    if !session.views(view.global).rename(&view.name, &new.name) {
        let message = format!("There already is a temporary view named {}.", quote_path(to));
        return Err(Error::analysis("TABLE_OR_VIEW_ALREADY_EXISTS", "42P07", message)
            .with("relationName", quote_path(to)));
    }
    Ok(Rows::default())
}

fn moves(from: &[String], to: &[String]) -> Error {
    let (from, to) = (quote_path(from), quote_path(to));
    let message = format!("Renaming {from} to {to} would move it to another database.");
    Error::analysis("UNSUPPORTED_FEATURE", "0A000", message)
}
