//! Generated columns: computed where a row brings no value, and checked where it does.

use datafusion::logical_expr::lit;
use deltawire_functions::{self as functions, Context, Typed};
use deltawire_syntax::sql::parse_expression;
use deltawire_types::{
    DataType, Error, ErrorKind, Result, StructField, StructType, quote_name, same_name,
};

use super::{Source, is_unresolved_column, same_type};
use crate::resolve::{Namespace, Relation, Resolver, has_aggregate, has_window};
use crate::write::{as_stored, with_columns};

const A_YEAR_AND_A_DAY_MICROS: i64 = 367 * 24 * 3600 * 1_000_000;

/// `rows`, whose columns match the table's by name, with its generated columns. For each of those,
/// `omitted` is true in the rows that need a value, false in those that bring one, and NULL in
/// those that will not be written.
pub(crate) fn generate(
    resolver: &mut Resolver,
    table: &StructType,
    rows: Relation,
    omitted: &dyn Fn(&StructField) -> Typed,
) -> Result<Relation> {
    if table.iter().all(|field| expression_of(field).is_none()) {
        return Ok(rows);
    }
    let (mut columns, given) = (rows.columns().to_vec(), rows.schema());
    let mut stored = Vec::new();
    for field in table.iter() {
        let value = match given.find(&field.name).and_then(|(at, _)| columns.get(at)) {
            Some(column) => as_stored(resolver.context(), field, column.typed())?,
            None => Typed::null(&field.data_type.as_nullable())?,
        };
        stored.push((field.name.clone(), value));
    }
    let stored = with_columns(resolver, rows, stored)?;

    let mut values = Vec::new();
    for (field, given) in table.iter().zip(stored.columns()) {
        let Some(sql) = expression_of(field) else { continue };
        let computed = resolver.stored_expression(sql, &stored.names)?;
        let context = resolver.context();
        let (computed, omitted) = (as_stored(context, field, computed)?, omitted(field));
        let value = if omitted.expr == lit(true) {
            computed
        } else {
            let agrees = functions::call(context, "<=>", vec![given.typed(), computed.clone()])?;
            let checked = functions::require(given.typed(), agrees, disagreement(field, sql));
            let is_given = functions::call(context, "not", vec![omitted.clone()])?;
            functions::call(context, "when", vec![omitted, computed, is_given, checked])?
        };
        values.push((field.name.clone(), value));
    }
    let (plan, generated) = resolver.extend(stored.plan, values)?;
    for column in generated {
        match columns.iter_mut().find(|it| same_name(it.name(), column.name())) {
            Some(given) => *given = column,
            None => columns.push(column),
        }
    }
    Ok(Relation::new(plan, columns))
}

/// Refuses `sql` unless it gives a value of the column's type from the rest of the row alone.
pub(super) fn check(
    resolver: &mut Resolver,
    table: &StructType,
    field: &StructField,
    sql: &str,
) -> Result<()> {
    let name = quote_name(&field.name);
    let refuse = |condition, state, fault: &str| {
        Err(Error::analysis(
            condition,
            state,
            format!("{name} cannot be generated as {sql}: {fault}."),
        )
        .with("columnName", &field.name))
    };
    if field.data_type.contains(&|part| *part == DataType::Variant) {
        let fault = "variants cannot be compared";
        return refuse("DELTA_UNSUPPORTED_DATA_TYPE_IN_GENERATED_COLUMN", "42621", fault);
    }
    let plain = table.iter().filter(|field| expression_of(field).is_none());
    let (names, expr) = (Namespace::of_fields(&plain.cloned().collect()), parse_expression(sql)?);
    let value = match resolver.expression(&expr, &names) {
        Err(error) if is_unresolved_column(&error) => {
            let fault = "it uses a column that is missing, or is itself generated";
            return refuse("DELTA_INVALID_GENERATED_COLUMN_REFERENCES", "42621", fault);
        }
        resolved => resolved?,
    };
    if value.expr.is_volatile() {
        let fault = "that is random";
        return refuse("DELTA_NON_DETERMINISTIC_EXPRESSION_IN_GENERATED_COLUMN", "42621", fault);
    }
    if has_window(&value.expr) || !Resolver::needs_only_its_row(&value.expr) {
        let fault = "that needs other rows";
        return refuse("DELTA_UNSUPPORTED_EXPRESSION_GENERATED_COLUMN", "42621", fault);
    }
    if has_aggregate(&value.expr) {
        return refuse("DELTA_AGGREGATE_IN_GENERATED_COLUMN", "42621", "that needs other rows");
    }
    // The time and the caller are bound into an expression, so they show when those change.
    let own = resolver.context();
    let another = Context {
        query_time_micros: own.query_time_micros + A_YEAR_AND_A_DAY_MICROS,
        user: format!("not {}", own.user),
        catalog: format!("not {}", own.catalog),
        database: format!("not {}", own.database),
        ..own.clone()
    };
    if resolver.in_context(another, |it| it.expression(&expr, &names))?.expr != value.expr {
        let fault = "that depends on when, or by whom, a row is written";
        return refuse("DELTA_UNSUPPORTED_EXPRESSION_GENERATED_COLUMN", "42621", fault);
    }
    if !same_type(&value.data_type, &field.data_type) {
        let fault = format!("that is {}, and needs a cast to {}", value.data_type, field.data_type);
        return refuse("DELTA_GENERATED_COLUMNS_EXPR_TYPE_MISMATCH", "42K09", &fault);
    }
    Ok(())
}

pub(super) fn expression_of(field: &StructField) -> Option<&str> {
    match Source::of(field) {
        Source::Generated(sql) => Some(sql),
        _ => None,
    }
}

fn disagreement(field: &StructField, sql: &str) -> Error {
    let name = quote_name(&field.name);
    let message = format!("A row has another value for the generated column {name} than {sql}.");
    Error::new(ErrorKind::IllegalState, "DELTA_VIOLATE_CONSTRAINT_WITH_VALUES", "23001", message)
        .with("constraintName", "Generated Column")
        .with("expression", format!("({name} <=> {sql})"))
}
