//! `ALTER TABLE`, `COMMENT ON TABLE`, `upgradeTableProtocol` and `addFeatureSupport`.

pub(crate) mod clustering;
pub(super) mod collation;
mod columns;
mod constraints;
mod defaults;
mod drop_feature;
mod entry;
mod identity;
mod properties;
mod rewrite;

use std::sync::Arc;

use deltawire_delta::{ColumnMapping, Table};
use deltawire_syntax::plan::{TableChange, TableRef};
use deltawire_types::{Error, Result, quote_path};
use properties::Change;

use crate::access::Need;
use crate::catalog::{Object, not_a_table};
use crate::resolve::Resolver;
use crate::rows::Rows;
use crate::tables::delta_path;
use crate::write;

pub(super) async fn run(
    resolver: &mut Resolver,
    table: &TableRef,
    change: &TableChange,
) -> Result<Rows> {
    let session = resolver.session();
    if let TableRef::Name(name) = table
        && delta_path(name).is_none()
    {
        let object = match session.temporary_view(name) {
            Some(_) => None,
            None => Some(session.catalog_object(name).await?),
        };
        let Some(Object::Table(entry)) = object else {
            if !matches!(
                change,
                TableChange::SetProperties(_) | TableChange::UnsetProperties { .. }
            ) {
                return Err(not_a_table(name, "ALTER TABLE"));
            }
            let message = format!("ALTER TABLE needs a table, but {} is a view.", quote_path(name));
            return Err(Error::analysis("EXPECT_TABLE_NOT_VIEW.USE_ALTER_VIEW", "42809", message));
        };
        if !entry.is_delta() || matches!(change, TableChange::Location(_)) {
            entry::alter(resolver.access(), &entry, change).await?;
            return Ok(Rows::default());
        }
    }
    if let TableChange::Location(_) = change {
        return Err(Error::unsupported("SET LOCATION on a table that is named by its path"));
    }

    clustering::check_change(change)?;
    let table = session.delta_target(table, Need::Own).await?.table;
    match change {
        TableChange::DropFeature { name, truncate_history } => {
            drop_feature::run(resolver, &table, name, *truncate_history).await?;
        }
        _ => alter(resolver, &table, change).await?,
    }
    Ok(Rows::default())
}

async fn alter(resolver: &mut Resolver, table: &Table, change: &TableChange) -> Result<()> {
    let mut snapshot = table.require_latest().await?;
    if let Some(change) = Change::of(change)
        && snapshot.column_mapping() != ColumnMapping::None
        && change.removes_mapping()?
    {
        rewrite::unmapped(resolver, table, snapshot, matches!(change, Change::Unset(_))).await?;
        if change.has_one_key() {
            return Ok(());
        }
        snapshot = table.require_latest().await?;
    }
    let mut transaction = table.begin(Some(Arc::clone(&snapshot)))?;
    let operation = match change {
        TableChange::ClusterBy(keys) => match clustering::alter(&mut transaction, keys)? {
            Some(operation) => operation,
            None => return Ok(()),
        },
        TableChange::DefaultCollation(name) => collation::set_default(&mut transaction, name)?,
        TableChange::SyncIdentity(column) => {
            identity::sync(resolver, &mut transaction, column).await?
        }
        TableChange::AddConstraint { name, condition } => {
            constraints::add(resolver, &mut transaction, &snapshot, name, condition).await?
        }
        TableChange::DropConstraint { name, if_exists } => {
            constraints::drop(&mut transaction, &snapshot, name, *if_exists)?
        }
        _ => {
            let mut metadata = snapshot.metadata().clone();
            let operation = match Change::of(change) {
                Some(change) => change.apply_to_delta(&mut metadata)?,
                None => match columns::apply(resolver, change, &snapshot, &mut metadata)? {
                    Some(operation) => operation,
                    None => return Ok(()),
                },
            };
            transaction.set_metadata(metadata)?;
            operation
        }
    };
    transaction.backfill_row_ids().await?;
    write::commit(resolver, transaction, operation).await.map(drop)
}
