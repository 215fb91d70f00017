//! `DataFrame.to`.

use std::sync::Arc;

use deltawire_functions::{self as functions, Context, Typed};
use deltawire_types::{
    DataType, Error, Result, StructField, StructType, quote_name, quote_path, same_name,
};
use itertools::Itertools;

use super::named;
use crate::errors::closest;
use crate::resolve::Resolver;
use crate::resolve::expression::Value;
use crate::resolve::relation::{Column, Relation};
use crate::write::fields_by_name;

impl Resolver {
    pub(super) fn fit_schema(&mut self, rows: Relation, schema: &StructType) -> Result<Relation> {
        let (given, strict) = (rows.schema(), Context { ansi: true, ..self.context.clone() });
        let mut values = Vec::new();
        for wanted in schema.iter() {
            let position = find_field(&strict, &given, wanted, &[])?;
            let data_type = wanted.data_type.without_lengths();
            let typed = match position.and_then(|position| rows.columns().get(position)) {
                Some(column) if *column.data_type() == data_type => {
                    let mut metadata = column.field.metadata.clone();
                    metadata.extend(wanted.metadata.clone());
                    let field = Arc::new(StructField { data_type, metadata, ..wanted.clone() });
                    values.push(Value::of_column(Column { field, ..column.clone() }));
                    continue;
                }
                Some(column) => {
                    let arranged = fields_by_name(column.typed(), &data_type);
                    let value = functions::cast(&strict, arranged, &data_type.as_nullable())?;
                    Typed { data_type, nullable: wanted.nullable, ..value }
                }
                None => Typed::null(&data_type)?,
            };
            let metadata = Some(wanted.metadata.clone());
            values.push(Value { metadata, ..named(&wanted.name, typed) });
        }
        self.project_values(rows, values)
    }
}

/// The position of the `given` field that can become `wanted`. `None` if NULL is to stand in.
fn find_field(
    context: &Context,
    given: &StructType,
    wanted: &StructField,
    parent: &[String],
) -> Result<Option<usize>> {
    let path = [parent, std::slice::from_ref(&wanted.name)].concat();
    let name = quote_path(&path);
    let found = given.iter().enumerate().filter(|(_, field)| same_name(&field.name, &wanted.name));
    let (position, field) = match found.at_most_one() {
        Ok(Some(found)) => found,
        Ok(None) if wanted.nullable => return Ok(None),
        Ok(None) if parent.is_empty() => {
            return Err(crate::errors::unresolved_column(&path, given));
        }
        Ok(None) => {
            let known = given.iter().map(|field| quote_name(&field.name));
            let similar = closest(&wanted.name, known).join(", ");
            let message = format!("There is no field {name}. The closest are {similar}.");
            return Err(Error::analysis("UNRESOLVED_FIELD.WITH_SUGGESTION", "42703", message));
        }
        Err(several) => {
            let message = format!("More than one column or field is named {name}.");
            return Err(Error::analysis("AMBIGUOUS_COLUMN_OR_FIELD", "42702", message)
                .with("name", name)
                .with("n", several.count()));
        }
    };
    if field.nullable && !wanted.nullable {
        let message = format!("{name} may be NULL, which the schema does not allow.");
        return Err(
            Error::analysis("NULLABLE_COLUMN_OR_FIELD", "42000", message).with("name", name)
        );
    }
    check_fit(context, &field.data_type, &wanted.data_type, &path)?;
    Ok(Some(position))
}

fn check_fit(context: &Context, from: &DataType, to: &DataType, path: &[String]) -> Result<()> {
    use DataType::{Array, Map, Struct};
    let name = quote_path(path);
    let stray_null = |condition| {
        let message = format!("{name} may hold NULL, which the schema does not allow.");
        Err(Error::analysis(condition, "42000", message).with("columnPath", &name))
    };
    match (from, to) {
        (Struct(given), Struct(wanted)) => {
            wanted.iter().try_for_each(|wanted| find_field(context, given, wanted, path).map(drop))
        }
        (Array { contains_null: true, .. }, Array { contains_null: false, .. }) => {
            stray_null("NOT_NULL_CONSTRAINT_VIOLATION.ARRAY_ELEMENT")
        }
        (Map { value_contains_null: true, .. }, Map { value_contains_null: false, .. }) => {
            stray_null("NOT_NULL_CONSTRAINT_VIOLATION.MAP_VALUE")
        }
        (Array { element, .. }, Array { element: to, .. }) => check_fit(context, element, to, path),
        (Map { key, value, .. }, Map { key: to_key, value: to_value, .. }) => {
            check_fit(context, key, to_key, path)?;
            check_fit(context, value, to_value, path)
        }
        _ => functions::assign(context, Typed::null(from)?, to, &name).map(drop).map_err(|_| {
            let message = format!("{name} is {from}, which needs a cast to become {to}.");
            Error::analysis("INVALID_COLUMN_OR_FIELD_DATA_TYPE", "42000", message)
                .with("name", &name)
                .with("type", format!("\"{from}\""))
                .with("expectedType", format!("\"{to}\""))
        }),
    }
}
