//! `ALTER VIEW`, but for `RENAME TO`.

use deltawire_syntax::plan::{CreateMode, CreateView, Plan, ViewChange, ViewKind};
use deltawire_types::{Error, Result};

use super::{create_temporary, not_a_view, not_permanent, permanent_entry};
use crate::catalog::{Object, ViewEntry, table_not_found};
use crate::resolve::Resolver;
use crate::rows::Rows;

const STATEMENT: &str = "ALTER VIEW";

pub(in crate::statements) async fn alter(
    resolver: &mut Resolver,
    written: &[String],
    change: &ViewChange,
) -> Result<Rows> {
    if let Some((view, _)) = resolver.session().temporary_view(written) {
        let ViewChange::Query { query, text } = change else {
            return Err(not_permanent(written, STATEMENT));
        };
        let kind = if view.global { ViewKind::GlobalTemporary } else { ViewKind::Temporary };
        return create_temporary(resolver, &replacement(vec![view.name], kind, query, text));
    }
    let name = resolver.session().table_name(written)?;
    let redefined = match change {
        ViewChange::Query { query, text } => {
            let creation = replacement(name.parts(), ViewKind::Permanent, query, text);
            Some(permanent_entry(resolver, &name, &creation)?)
        }
        _ => None,
    };
    let choose = |found: Option<Object>| match (found, &redefined) {
        (None, _) => Err(table_not_found(written)),
        (Some(Object::Table(_)), _) => Err(not_a_view(&name, STATEMENT)),
        (Some(Object::View(ViewEntry { schema_mode, comment, properties, .. })), Some(new)) => {
            Ok(Some(ViewEntry { schema_mode, comment, properties, ..new.clone() }))
        }
        (Some(Object::View(view)), None) => changed(view, change).map(Some),
    };
    resolver.access().catalog().put_view(&name, &choose).await?;
    if redefined.is_some() {
        resolver.session().caches.remove_stored(|cached| *cached == name);
    }
    Ok(Rows::default())
}

fn replacement(name: Vec<String>, kind: ViewKind, query: &Plan, text: &str) -> CreateView {
    let creation = CreateView::new(name, kind, CreateMode::CreateOrReplace, query.clone());
    CreateView { text: Some(text.to_owned()), ..creation }
}

fn changed(mut view: ViewEntry, change: &ViewChange) -> Result<ViewEntry> {
    match change {
        ViewChange::SetProperties(pairs) => {
            view.properties.extend(pairs.iter().cloned());
            view.comment = view.properties.remove("comment").or(view.comment);
        }
        ViewChange::UnsetProperties(keys) => {
            view.properties.retain(|key, _| !keys.contains(key));
            view.comment.take_if(|_| keys.iter().any(|key| key == "comment"));
        }
        ViewChange::SchemaMode(mode) => view.schema_mode = *mode,
        ViewChange::Query { .. } => return Err(Error::internal("A view's query is unresolved.")),
    }
    Ok(view)
}
