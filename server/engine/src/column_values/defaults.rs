//! A column's default: an expression that needs no row, evaluated anew by each statement.

use deltawire_functions::{self as functions, Typed};
use deltawire_syntax::plan::GENERATION_KEY;
use deltawire_syntax::sql::parse_expression;
use deltawire_types::{Error, Result, StructField, quote_name};

use super::{Numbering, is_unresolved_column, same_type};
use crate::resolve::{Namespace, Resolver};
use crate::write::casts::{Fields, cast_to_column};
use crate::write::declared_type;

pub(super) fn value(resolver: &mut Resolver, field: &StructField, sql: &str) -> Result<Typed> {
    let value = resolver.stored_expression(sql, &Namespace::default())?;
    cast_to_column(resolver.context(), value, field, Fields::ByPosition)
}

/// Refuses `sql` as the default of `field` unless it gives a value that the column can hold.
pub(crate) fn check_default(resolver: &mut Resolver, field: &StructField, sql: &str) -> Result<()> {
    let name = quote_name(&field.name);
    let refuse = |condition, state, fault: &str| {
        Error::analysis(condition, state, format!("The default {sql} of {name} {fault}."))
            .with("colName", &name)
            .with("defaultValue", sql)
    };
    if field.metadata.contains_key(GENERATION_KEY) {
        let fault = "would never apply, as the column is generated";
        return Err(refuse("GENERATED_COLUMN_WITH_DEFAULT_VALUE", "42623", fault));
    }
    if Numbering::is_declared(field) {
        let fault = "would never apply, as it is an identity column";
        return Err(refuse("IDENTITY_COLUMN_WITH_DEFAULT_VALUE", "42623", fault));
    }

    let value = match resolver.row_value(&parse_expression(sql)?, &Namespace::default()) {
        Err(error) if is_unresolved_column(&error) => {
            return Err(refuse("INVALID_DEFAULT_VALUE.NOT_CONSTANT", "42623", "uses a column"));
        }
        resolved => resolved?.0,
    };
    if value.expr.is_volatile() {
        return Err(refuse("INVALID_DEFAULT_VALUE.NON_DETERMINISTIC", "42623", "is random"));
    }
    if value.constant()?.is_none() {
        return Err(refuse("INVALID_DEFAULT_VALUE.SUBQUERY_EXPRESSION", "42623", "holds a query"));
    }
    let context = resolver.context();
    let fits =
        |cast: &Typed| same_type(&cast.data_type, &field.data_type) && cast.constant().is_ok();
    let Some(value) = cast_to_column(context, value, field, Fields::ByPosition).ok().filter(fits)
    else {
        let fault = format!("is no value of the type {}", field.data_type);
        return Err(refuse("INVALID_DEFAULT_VALUE.DATA_TYPE", "42623", &fault));
    };
    match declared_type(field)? {
        Some(declared) => functions::assign(context, value, &declared, &field.name)?.constant(),
        None => Ok(None),
    }
    .map(drop)
}
