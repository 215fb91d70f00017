//! What a table demands of each row: lengths, NOT NULL, CHECK constraints and invariants.

use deltawire_delta::Definition;
use deltawire_delta::schema::{DECLARED_TYPE_KEY, INVARIANT_KEY, all_fields};
use deltawire_functions::{self as functions, Context, Typed};
use deltawire_syntax::plan::Expr;
use deltawire_syntax::sql::parse_data_type;
use deltawire_types::{DataType, Error, ErrorKind, Result, StructField};
use serde_json::Value;

use super::with_columns;
use crate::resolve::{Relation, Resolver};

/// `rows`, which have the table's columns, failing at the first that breaks a rule.
pub(super) fn enforce(
    resolver: &mut Resolver,
    table: &Definition,
    rows: Relation,
    extra: Option<(&Expr, Error)>,
) -> Result<Relation> {
    let mut rules = Vec::new();
    for (field, column) in table.schema().iter().zip(rows.columns()) {
        not_null_rules(resolver.context(), field, &field.name, column.typed(), &mut rules)?;
    }
    for (name, sql) in conditions(table.properties(), table.schema())? {
        let holds = resolver.stored_expression(&sql, &rows.names)?;
        let holds = functions::cast(resolver.context(), holds, &DataType::Boolean)?;
        let message = format!("A row breaks the constraint {name}: {sql}.");
        let error = violation("DELTA_VIOLATE_CONSTRAINT_WITH_VALUES", "23001", message);
        rules.push((holds, error.with("constraintName", name).with("expression", sql)));
    }
    if let Some((condition, error)) = extra {
        let holds = resolver.predicate(condition, &rows.names)?;
        rules.push((Typed::new(holds, DataType::Boolean, true), error));
    }
    if rules.is_empty() {
        return Ok(rows);
    }
    // A rule has to ride on a column to be evaluated. Spreading them keeps expressions shallow.
    let mut rules = rules.into_iter();
    let rules_per_column = rules.len().div_ceil(rows.columns().len().max(1));
    let columns = rows.columns().iter().map(|column| {
        let carry = |value, (holds, error)| functions::require(value, holds, error);
        (
            column.name().to_owned(),
            rules.by_ref().take(rules_per_column).fold(column.typed(), carry),
        )
    });
    let columns = columns.collect();
    with_columns(resolver, rows, columns)
}

/// Pads CHAR values, and refuses CHAR and VARCHAR values that are too long.
pub(super) fn fit_lengths(context: &Context, field: &StructField, value: Typed) -> Result<Typed> {
    let Some(declared) = declared_type(field)? else { return Ok(value) };
    let value = match declared {
        DataType::Char(limit) | DataType::Varchar(limit) => {
            let length = functions::call(context, "length", vec![value.clone()])?;
            let length = functions::call(context, "coalesce", vec![length, Typed::literal(0)])?;
            let fits =
                functions::call(context, "<=", vec![length, Typed::literal(i64::from(limit))])?;
            let message =
                format!("A value is too long for the {declared} column `{}`.", field.name);
            let error = violation("DELTA_EXCEED_CHAR_VARCHAR_LIMIT", "22001", message);
            functions::require(value, fits, error)
        }
        _ => value,
    };
    functions::assign(context, value, &declared, &field.name)
}

/// The column's type with its CHAR and VARCHAR, if it has any.
pub(crate) fn declared_type(field: &StructField) -> Result<Option<DataType>> {
    let declared = field.metadata.get(DECLARED_TYPE_KEY).and_then(Value::as_str);
    declared.map(|text| Ok(with_lengths(&field.data_type, &parse_data_type(text)?))).transpose()
}

pub(super) fn outside_replaced(condition: &str) -> Error {
    let message = format!("A new row lies outside the part that is being replaced: {condition}.");
    Error::analysis("DELTA_REPLACE_WHERE_MISMATCH", "44000", message)
        .with("replaceWhere", condition)
}

pub(crate) fn missing_required_column(name: &str) -> Error {
    let message = format!("The rows lack the column `{name}`, which is NOT NULL.");
    violation("DELTA_MISSING_NOT_NULL_COLUMN_VALUE", "23502", message).with("columnName", name)
}

/// `stored` with the lengths of `declared`, which lacks any fields that were added since.
fn with_lengths(stored: &DataType, declared: &DataType) -> DataType {
    match (stored, declared) {
        (DataType::String, DataType::Char(_) | DataType::Varchar(_)) => declared.clone(),
        (DataType::Array { element, .. }, DataType::Array { element: declared, .. }) => {
            DataType::array(with_lengths(element, declared))
        }
        (DataType::Map { key, value, .. }, DataType::Map { key: to_key, value: to_value, .. }) => {
            DataType::map(with_lengths(key, to_key), with_lengths(value, to_value))
        }
        (DataType::Struct(stored), DataType::Struct(declared)) => {
            let member = |field: &StructField| {
                let declared = declared.find(&field.name).map_or(field, |(_, declared)| declared);
                let data_type = with_lengths(&field.data_type, &declared.data_type);
                StructField::new(&field.name, data_type, true)
            };
            DataType::Struct(stored.iter().map(member).collect())
        }
        _ => stored.clone(),
    }
}

fn not_null_rules(
    context: &Context,
    field: &StructField,
    path: &str,
    value: Typed,
    rules: &mut Vec<(Typed, Error)>,
) -> Result<()> {
    if !field.nullable {
        let message = format!("The column `{path}` is NOT NULL, but a row has NULL there.");
        let error = violation("DELTA_NOT_NULL_CONSTRAINT_VIOLATED", "23502", message);
        let present = functions::call(context, "isnotnull", vec![value.clone()])?;
        rules.push((present, error.with("columnName", path)));
    }
    if let DataType::Struct(members) = &field.data_type {
        for (at, member) in members.iter().enumerate() {
            let inner = functions::struct_field(value.clone(), at)?;
            not_null_rules(context, member, &format!("{path}.{}", member.name), inner, rules)?;
        }
    }
    Ok(())
}

/// The name and SQL text of each CHECK constraint and invariant.
pub(super) fn conditions(
    properties: deltawire_delta::Properties,
    schema: &deltawire_types::StructType,
) -> Result<Vec<(String, String)>> {
    let constraints = properties.constraints();
    let mut all: Vec<_> = constraints.map(|(name, sql)| (name.into(), sql.into())).collect();
    for (path, field) in all_fields(schema) {
        let Some(invariant) = field.metadata.get(INVARIANT_KEY) else { continue };
        let name = format!("on `{}`", path.join("."));
        let parsed = invariant.as_str().and_then(|json| serde_json::from_str::<Value>(json).ok());
        let sql = parsed.as_ref().and_then(|it| it.pointer("/expression/expression")?.as_str());
        let sql = sql.ok_or_else(|| Error::unsupported(format_args!("the invariant {name}")))?;
        all.push((name, sql.to_owned()));
    }
    Ok(all)
}

fn violation(condition: &'static str, sql_state: &'static str, message: String) -> Error {
    Error::new(ErrorKind::IllegalState, condition, sql_state, message)
}
