//! Changes to what the catalog keeps of a table: its location, or the definition of plain files.

use deltawire_storage::Location;
use deltawire_syntax::plan::{ColumnChange, NewColumn, TableChange};
use deltawire_types::{Error, Result, StructField, same_name};

use super::properties::Change;
use crate::access::{Access, Need};
use crate::catalog::{FileTable, TableEntry};
use crate::errors::{duplicate_column, unresolved_column};
use crate::statements::file_table::{check_column, partitions_last};

pub(super) async fn alter(access: &Access, table: &TableEntry, change: &TableChange) -> Result<()> {
    access.require(&table.name, Need::Own)?;
    if let TableChange::Location(path) = change {
        return relocate(access, table, Location::parse(path)?).await;
    }
    let edit = |entry: &mut TableEntry| match &mut entry.definition {
        Some(definition) => redefine(definition, &entry.provider, change),
        None => Err(Error::unsupported("altering a table while it is converted to Delta")),
    };
    access.catalog().alter_table(&table.name, &edit).await
}

/// The table becomes external, as the files there were not made for it.
async fn relocate(access: &Access, table: &TableEntry, location: Location) -> Result<()> {
    let there = access.delta_table(&location, Need::Own)?;
    if table.is_delta() {
        there.require_latest().await?;
    }
    let edit = |entry: &mut TableEntry| {
        entry.managed &= entry.location == location;
        entry.location = location.clone();
        Ok(())
    };
    access.catalog().alter_table(&table.name, &edit).await?;
    access.publish(&location).await;
    Ok(())
}

fn redefine(table: &mut FileTable, format: &str, change: &TableChange) -> Result<()> {
    let refusal = || {
        Error::unsupported(format_args!(
            "changing a {format} table, but for its properties, comments and new last columns"
        ))
    };
    let mut fields: Vec<StructField> = table.schema.fields.to_vec();
    match change {
        TableChange::AddColumns(columns) => {
            for NewColumn { parent, field, position } in columns {
                if !parent.is_empty() || position.is_some() || !field.nullable {
                    return Err(refusal());
                }
                if fields.iter().any(|other| same_name(&other.name, &field.name)) {
                    return Err(duplicate_column(&field.name));
                }
                check_column(field, format)?;
                fields.push(field.clone());
            }
        }
        TableChange::AlterColumns(changes) => {
            for (name, changes) in changes {
                let ([column], [ColumnChange::Comment(text)]) = (&name[..], &changes[..]) else {
                    return Err(refusal());
                };
                let field = fields.iter_mut().find(|field| same_name(&field.name, column));
                let field = field.ok_or_else(|| unresolved_column(name, &table.schema))?;
                field.metadata.insert("comment".to_owned(), text.clone().into());
            }
        }
        _ => {
            Change::of(change).ok_or_else(refusal)?.apply(&mut table.properties, &mut table.comment)
        }
    }
    table.schema = partitions_last(&fields.into_iter().collect(), &table.partition_columns)?;
    Ok(())
}
