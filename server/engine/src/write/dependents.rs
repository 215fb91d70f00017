//! Keeps a column from changing under the constraints and generated columns that use it.

use deltawire_delta::Properties;
use deltawire_delta::schema::{all_fields, is_widening};
use deltawire_syntax::plan::{Expr, GENERATION_KEY, Identity, Name};
use deltawire_syntax::sql::parse_expression;
use deltawire_types::{DataType, Error, Result, StructType, quote_name, quote_path, same_name};
use serde_json::Value;

/// Whether a statement asks for the change, or a write implies it.
#[derive(Clone, Copy)]
pub(crate) enum Cause {
    Statement,
    Evolution,
}

/// The fields that a table's stored expressions use. Arrays and maps add nothing to their paths.
pub(crate) struct Dependents(Vec<Dependent>);

struct Dependent {
    is_constraint: bool,
    description: String,
    used: Vec<Name>,
}

impl Dependents {
    /// Of the expressions that the table will have with the schema `new`.
    pub fn of(properties: Properties, old: &StructType, new: &StructType) -> Result<Self> {
        let constraints = super::rules::conditions(properties, new)?.into_iter();
        let constraints =
            constraints.map(|(name, sql)| (true, format!("the constraint {name}"), sql));
        let generated = new.iter().filter_map(|field| {
            let sql = field.metadata.get(GENERATION_KEY).and_then(Value::as_str)?;
            Some((false, format!("the generated column {}", quote_name(&field.name)), sql.into()))
        });
        let dependent = |(is_constraint, name, sql): (bool, String, String)| {
            let mut used = Vec::new();
            collect_fields(&parse_expression(&sql)?, old, &mut used);
            Ok(Dependent { is_constraint, description: format!("{name} ({sql})"), used })
        };
        constraints.chain(generated).map(dependent).collect::<Result<_>>().map(Self)
    }

    /// An expression that takes a whole struct depends on each field in it.
    pub fn check(&self, field: &[String], cause: Cause) -> Result<()> {
        let overlaps = |used: &Name| used.iter().zip(field).all(|(a, b)| same_name(a, b));
        let Some(dependent) = self.0.iter().find(|it| it.used.iter().any(overlaps)) else {
            return Ok(());
        };
        let (condition, state) = match (dependent.is_constraint, cause) {
            (true, Cause::Statement) => ("DELTA_CONSTRAINT_DEPENDENT_COLUMN_CHANGE", "42K09"),
            (true, Cause::Evolution) => ("DELTA_CONSTRAINT_DATA_TYPE_MISMATCH", "42K09"),
            (false, Cause::Statement) => {
                ("DELTA_GENERATED_COLUMNS_DEPENDENT_COLUMN_CHANGE", "42K09")
            }
            (false, Cause::Evolution) => ("DELTA_GENERATED_COLUMNS_DATA_TYPE_MISMATCH", "42K09"),
        };
        let (name, user) = (quote_path(field), &dependent.description);
        let message = format!("{name} cannot be dropped, renamed or retyped: {user} uses it.");
        Err(Error::analysis(condition, state, message).with("columnName", field.join(".")))
    }
}

/// Refuses to widen, or collate anew, a field that an expression uses, or one whose values the table computes.
pub(crate) fn check_widened(
    properties: Properties,
    old: &StructType,
    new: &StructType,
    cause: Cause,
) -> Result<()> {
    let now: std::collections::HashMap<_, _> = all_fields(new).into_iter().collect();
    let mut widened = all_fields(old);
    widened.retain(|(path, old)| {
        now.get(path).is_some_and(|new| is_wider(&old.data_type, &new.data_type))
    });
    if widened.is_empty() {
        return Ok(());
    }
    let dependents = Dependents::of(properties, old, new)?;
    for (path, field) in widened {
        dependents.check(&path, cause)?;
        let column = path.first().and_then(|name| old.find(name)).map_or(field, |(_, it)| it);
        if [GENERATION_KEY, Identity::START_KEY].iter().any(|it| column.metadata.contains_key(*it))
        {
            let name = quote_name(&column.name);
            let message = format!("{name} is generated, so it must stay {}.", column.data_type);
            let condition = "DELTA_GENERATED_COLUMNS_DATA_TYPE_MISMATCH";
            return Err(Error::analysis(condition, "42K09", message).with("columnName", name));
        }
    }
    Ok(())
}

/// Or has another collation. Without regard to any fields inside.
fn is_wider(old: &DataType, new: &DataType) -> bool {
    use DataType::{Array, Map};
    match (old, new) {
        (Array { element: old, .. }, Array { element, .. }) => is_wider(old, element),
        (Map { key: old_key, value: old_value, .. }, Map { key, value, .. }) => {
            is_wider(old_key, key) || is_wider(old_value, value)
        }
        _ if old.is_string() && new.is_string() => old.collation() != new.collation(),
        _ => is_widening(old, new),
    }
}

fn collect_fields(expr: &Expr, schema: &StructType, used: &mut Vec<Name>) {
    if let Some((path, _)) = follow(expr, schema, used) {
        used.push(path);
    }
}

/// The field that `expr` is a part of, and that part's type. Any others that it uses go to `used`.
fn follow(expr: &Expr, schema: &StructType, used: &mut Vec<Name>) -> Option<(Name, DataType)> {
    match expr {
        Expr::Column { name, .. } => {
            let (first, rest) = name.split_first()?;
            let (_, column) = schema.find(first)?;
            let start = (vec![column.name.clone()], column.data_type.clone());
            return Some(rest.iter().fold(start, |part, name| step(part, Some(name))));
        }
        Expr::Extract { expr, key, .. } => {
            collect_fields(key, schema, used);
            let name = match key.as_ref() {
                Expr::Literal(key) => key.value.try_as_str().flatten(),
                _ => None,
            };
            return Some(step(follow(expr, schema, used)?, name));
        }
        Expr::Alias { expr, .. }
        | Expr::Aliases { expr, .. }
        | Expr::Cast { expr, .. }
        | Expr::NamedArgument { value: expr, .. }
        | Expr::VariantPath { expr, .. } => collect_fields(expr, schema, used),
        Expr::Lambda { parameters, body, .. } => {
            let is_hidden = |name: &str| parameters.iter().any(|own| same_name(own, name));
            let visible = schema.iter().filter(|column| !is_hidden(&column.name));
            collect_fields(body, &visible.cloned().collect(), used);
        }
        Expr::Call(call) => call.args.iter().for_each(|arg| collect_fields(arg, schema, used)),
        // The empty path overlaps every field.
        Expr::Star { .. }
        | Expr::ColumnPattern { .. }
        | Expr::UpdateFields { .. }
        | Expr::ScalarSubquery(_)
        | Expr::Exists(_)
        | Expr::InSubquery { .. } => {
            used.push(Name::new());
        }
        Expr::Literal(_)
        | Expr::MetadataColumn { .. }
        | Expr::TypedLiteral { .. }
        | Expr::Ordinal(_)
        | Expr::LambdaParameter(_)
        | Expr::NamedParameter(_)
        | Expr::TableArgument(_)
        | Expr::PositionalParameter(_) => {}
    }
    None
}

/// `name` is `None` for a key that is no text.
fn step((mut path, data_type): (Name, DataType), name: Option<&str>) -> (Name, DataType) {
    let inner = match (&data_type, name) {
        (DataType::Struct(fields), Some(name)) => fields.find(name).map(|(_, field)| {
            path.push(field.name.clone());
            field.data_type.clone()
        }),
        (DataType::Array { element, .. }, Some(_)) if matches!(**element, DataType::Struct(_)) => {
            let (path, member) = step((path, element.as_ref().clone()), name);
            return (path, DataType::array(member));
        }
        (DataType::Array { element: inner, .. } | DataType::Map { value: inner, .. }, _) => {
            Some(inner.as_ref().clone())
        }
        _ => None,
    };
    (path, inner.unwrap_or(DataType::Null))
}
