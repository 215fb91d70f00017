//! Binding an expression to columns and functions.

mod except;
mod pattern;
mod struct_edit;

use std::sync::Arc;

use datafusion::logical_expr::Expr;
use deltawire_functions::{self as functions, Typed};
use deltawire_syntax::plan::{self as syntax, PlanId};
use deltawire_types::{
    Collation, DataType, Error, ErrorKind, Literal, Result, ScalarValue, StructType, quote_name,
    quote_path, same_name,
};
use itertools::Itertools;

use super::Resolver;
use super::call::{lambda, named};
use super::limits::{check_columns, check_expression};
use super::lookup::{Found, find_among};
use super::place::located;
use super::relation::{Column, Namespace};

/// Functions that SQL may call without parentheses, where no column has their name.
const BARE_FUNCTIONS: [&str; 5] =
    ["current_date", "current_timestamp", "current_user", "session_user", "user"];

/// What names mean in one clause.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub input: &'a Namespace,
    pub with_dropped: bool,
    /// The select list's results, which `ORDER BY` sees before the input.
    pub outputs: &'a [Column],
    /// Select items that stand in for a name that the input lacks.
    pub aliases: &'a [Value],
    /// In `HAVING`, the group keys: any other input column yields to an alias of its name.
    pub group_keys: Option<&'a [Typed]>,
    /// Innermost first.
    pub lambda_parameters: &'a [lambda::Parameter],
}

/// A resolved expression, with what is needed to name the column that it makes.
#[derive(Clone, Debug)]
pub(super) struct Value {
    pub typed: Typed,
    /// How it reads inside the name of a larger expression.
    pub text: String,
    /// Its own name, if it is a column, a field or an alias.
    pub name: Option<String>,
    /// The input column that it is, unchanged.
    pub column: Option<Column>,
    pub metadata: Option<deltawire_types::FieldMetadata>,
}

impl<'a> Scope<'a> {
    pub fn of(input: &'a Namespace) -> Self {
        Self {
            input,
            with_dropped: false,
            outputs: &[],
            aliases: &[],
            group_keys: None,
            lambda_parameters: &[],
        }
    }

    pub fn with_dropped(input: &'a Namespace) -> Self {
        Self { with_dropped: true, ..Self::of(input) }
    }
}

impl Value {
    pub fn computed(typed: Typed, text: String) -> Self {
        Self { typed, text, name: None, column: None, metadata: None }
    }

    pub fn of_column(column: Column) -> Self {
        let name = column.name().to_owned();
        Self {
            name: Some(name.clone()),
            column: Some(column.clone()),
            ..Self::computed(column.typed(), name)
        }
    }

    pub fn output_name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.text)
    }
}

impl Resolver {
    /// Resolves `expr` over a relation's columns. It may hold subqueries: see [`Self::filter`] and [`Self::extend`].
    pub(crate) fn expression(&mut self, expr: &syntax::Expr, names: &Namespace) -> Result<Typed> {
        Ok(self.value(expr, Scope::of(names))?.typed)
    }

    /// How `expr` reads as the name of a column.
    pub(crate) fn expression_text(
        &mut self,
        expr: &syntax::Expr,
        names: &Namespace,
    ) -> Result<String> {
        Ok(self.value(expr, Scope::of(names))?.text)
    }

    /// Resolves an expression that must need no row, such as a `LIMIT`. Gives `None` if it does.
    pub(crate) fn constant(&mut self, expr: &syntax::Expr) -> Result<Option<Literal>> {
        let typed = self.expression(expr, &Namespace::default())?;
        Ok(typed.constant()?.map(|value| Literal { value, data_type: typed.data_type }))
    }

    pub(super) fn value(&mut self, expr: &syntax::Expr, scope: Scope) -> Result<Value> {
        let value = located(self.value_as_written(expr, scope), expr)?;
        check_expression(&value.typed.expr)?;
        Ok(match self.bindings.collation {
            Some(default) => Value { typed: value.typed.with_default_collation(default), ..value },
            None => value,
        })
    }

    fn value_as_written(&mut self, expr: &syntax::Expr, scope: Scope) -> Result<Value> {
        match expr {
            syntax::Expr::Literal(literal) => Ok(self.literal(literal.clone())),
            syntax::Expr::TypedLiteral { data_type, text } => self.typed_literal(data_type, text),
            syntax::Expr::Column { name, plan_id, .. } => self.column(name, *plan_id, scope),
            syntax::Expr::MetadataColumn { name, plan_id } => {
                self.found(scope.input.find_metadata(name, *plan_id)?)
            }
            syntax::Expr::Ordinal(position) => Ok(self.literal(Literal::from(*position))),
            syntax::Expr::Star { .. } | syntax::Expr::ColumnPattern { .. } => Err(Error::analysis(
                "INVALID_USAGE_OF_STAR_OR_REGEX",
                "42000",
                "A * or a pattern of columns cannot stand here, as it is not one value.",
            )),
            syntax::Expr::NamedParameter(name) => {
                self.parameter(self.bindings.parameters.named.get(name).cloned(), name)
            }
            syntax::Expr::PositionalParameter(position) => self.parameter(
                self.bindings.parameters.positional.get(*position).cloned(),
                &format!("_{position}"),
            ),
            syntax::Expr::Alias { expr, name, metadata } => {
                let value = self.value(expr, scope)?;
                let metadata = metadata
                    .clone()
                    .or(value.metadata)
                    .or(value.column.map(|column| column.field.metadata.clone()));
                let text = format!("{} AS {}", value.text, deltawire_types::quote_if_needed(name));
                Ok(Value {
                    name: Some(name.clone()),
                    metadata,
                    ..Value::computed(value.typed, text)
                })
            }
            syntax::Expr::Aliases { names, .. } => {
                Err(super::generate::aliases_without_generator(names))
            }
            syntax::Expr::VariantPath { expr, path, name } => {
                self.variant_path(expr, path, name.as_deref(), scope)
            }
            syntax::Expr::Call(call) => self.call(call, scope),
            syntax::Expr::NamedArgument { name, .. } => Err(named::misplaced_name(name)),
            syntax::Expr::Lambda { .. } => Err(lambda::misplaced_lambda()),
            syntax::Expr::LambdaParameter(name) => {
                match self.lambda_parameter(name, false, scope)? {
                    Some(parameter) => Ok(parameter),
                    None => self.column(name, None, scope),
                }
            }
            syntax::Expr::UpdateFields { expr, edits } => self.update_fields(expr, edits, scope),
            syntax::Expr::Cast { expr, data_type, null_on_failure, .. } => {
                self.cast(expr, data_type, *null_on_failure, scope)
            }
            syntax::Expr::Extract { expr, key, .. } => {
                let (container, key) = (self.value(expr, scope)?, self.value(key, scope)?);
                self.extract(container, key)
            }
            syntax::Expr::ScalarSubquery(query) => self.scalar_subquery(query, scope),
            syntax::Expr::Exists(query) => self.exists(query, scope),
            syntax::Expr::InSubquery { values, query } => self.in_subquery(values, query, scope),
            syntax::Expr::TableArgument(_) => Err(super::python::misplaced_table()),
        }
    }

    /// Resolves a list in which `*` stands for several values.
    pub(super) fn values(&mut self, exprs: &[syntax::Expr], scope: Scope) -> Result<Vec<Value>> {
        let mut values = Vec::with_capacity(exprs.len());
        for expr in exprs {
            match expr {
                syntax::Expr::Star { qualifier, except, plan_id } => {
                    values.extend(self.star(qualifier, except, *plan_id, scope)?)
                }
                syntax::Expr::ColumnPattern { qualifier, pattern } => {
                    values.extend(self.matching_columns(qualifier, pattern, scope)?)
                }
                expr => values.push(self.value(expr, scope)?),
            }
            check_columns(values.len())?;
        }
        Ok(values)
    }

    pub(super) fn literal(&self, literal: Literal) -> Value {
        let text = functions::literal_name(&self.context, &literal);
        Value::computed(Typed::literal(literal), text)
    }

    fn typed_literal(&self, data_type: &DataType, text: &str) -> Result<Value> {
        match functions::try_cast(&self.context, Typed::literal(text), data_type)?.constant()? {
            Some(value) if !value.is_null() => {
                Ok(self.literal(Literal { value, data_type: data_type.clone() }))
            }
            _ => Err(Error::new(
                ErrorKind::Parse,
                "INVALID_TYPED_LITERAL",
                "42604",
                format!("'{text}' is not a valid {data_type}."),
            )
            .with("valueType", format!("\"{data_type}\""))
            .with("value", format!("'{text}'"))),
        }
    }

    fn parameter(&self, bound: Option<Literal>, name: &str) -> Result<Value> {
        let unbound = || {
            Error::analysis(
                "UNBOUND_SQL_PARAMETER",
                "42P02",
                format!("No value was given for the parameter {name}."),
            )
            .with("name", name)
        };
        Ok(self.literal(bound.ok_or_else(unbound)?))
    }

    fn cast(
        &mut self,
        expr: &syntax::Expr,
        data_type: &DataType,
        null_on_failure: bool,
        scope: Scope,
    ) -> Result<Value> {
        let value = self.value(expr, scope)?;
        let default = self.bindings.collation.unwrap_or(Collation::BINARY);
        let data_type = data_type.with_default_collation(default);
        let (typed, keyword) = if null_on_failure {
            (functions::try_cast(&self.context, value.typed, &data_type)?, "TRY_CAST")
        } else {
            (functions::cast(&self.context, value.typed, &data_type)?, "CAST")
        };
        Ok(Value {
            name: value.name,
            ..Value::computed(typed, format!("{keyword}({} AS {data_type})", value.text))
        })
    }

    fn column(&mut self, name: &[String], plan_id: Option<PlanId>, scope: Scope) -> Result<Value> {
        if let Some(id) = plan_id {
            return self.dataframe_column(name, id, scope);
        }
        if let Some(parameter) = self.lambda_parameter(name, true, scope)? {
            return Ok(parameter);
        }
        if let Some(found) = find_among(scope.outputs, name)? {
            return self.found(found);
        }
        let found = scope.input.find(name, scope.with_dropped);
        let yields_to_alias = match (&found, scope.group_keys) {
            (Ok(None), _) | (Err(_), Some(_)) => true,
            (Ok(Some(found)), Some(keys)) => keys.iter().all(|key| key.expr != found.column.expr()),
            (_, None) => false,
        };
        if yields_to_alias && let Some(value) = self.alias(name, scope.aliases)? {
            return Ok(value);
        }
        if let Some(found) = found? {
            return self.found(found);
        }
        if let Some(found) =
            self.outer.as_ref().map(|outer| outer.find(name, false)).transpose()?.flatten()
        {
            return self.outer_reference(found);
        }
        match name {
            [word] if BARE_FUNCTIONS.iter().any(|function| same_name(function, word)) => {
                self.value(&syntax::Expr::call(word, Vec::new()), scope)
            }
            [word] if same_name(word, "grouping__id") => {
                Ok(Value { name: Some(word.clone()), ..self.grouping("grouping_id", &[], scope)? })
            }
            _ => match self.variable(name) {
                Some((value, fields)) => self.fields(value, fields),
                None => Err(scope.input.unresolved(name)),
            },
        }
    }

    fn dataframe_column(&mut self, name: &[String], id: PlanId, scope: Scope) -> Result<Value> {
        if let Some(found) = scope.input.find_in_tag(id, name, scope.with_dropped)? {
            return self.found(found);
        }
        if let Some(found) = self
            .outer
            .as_ref()
            .map(|outer| outer.find_in_tag(id, name, false))
            .transpose()?
            .flatten()
        {
            return self.outer_reference(found);
        }
        Err(scope.input.unresolved_in_tag(id, name))
    }

    fn alias(&self, name: &[String], aliases: &[Value]) -> Result<Option<Value>> {
        let Some((first, fields)) = name.split_first() else { return Ok(None) };
        let named = |value: &&Value| {
            value.column.is_none() && value.name.as_deref().is_some_and(|own| same_name(own, first))
        };
        let alias = match aliases.iter().filter(named).at_most_one() {
            Ok(None) => return Ok(None),
            Ok(Some(alias)) => alias,
            Err(several) => {
                let message = format!(
                    "The select list defines the alias {} more than once.",
                    quote_name(first)
                );
                return Err(Error::analysis("AMBIGUOUS_LATERAL_COLUMN_ALIAS", "42702", message)
                    .with("name", quote_name(first))
                    .with("n", several.count()));
            }
        };
        self.spend(super::limits::size_of_expr(&alias.typed.expr))?;
        let value = Value {
            name: Some(first.clone()),
            ..Value::computed(alias.typed.clone(), format!("lateralAliasReference({first})"))
        };
        self.fields(value, fields).map(Some)
    }

    fn outer_reference(&self, Found { column, fields }: Found) -> Result<Value> {
        let field = arrow::datatypes::Field::new(
            &column.source.name,
            column.data_type().to_arrow(),
            column.field.nullable,
        );
        let expr = Expr::OuterReferenceColumn(Arc::new(field), column.source.as_ref().clone());
        let mut value = Value::of_column(column);
        (value.typed.expr, value.column) = (expr, None);
        self.fields(value, fields)
    }

    fn found(&self, Found { column, fields }: Found) -> Result<Value> {
        self.fields(Value::of_column(column), fields)
    }

    pub(super) fn fields(&self, value: Value, fields: &[String]) -> Result<Value> {
        fields.iter().try_fold(value, |value, field| {
            let inner = self.extract(value, self.literal(Literal::from(field.as_str())))?;
            Ok(Value { name: Some(field.clone()), ..inner })
        })
    }

    fn extract(&self, container: Value, key: Value) -> Result<Value> {
        let field_name = match &key.typed.expr {
            Expr::Literal(ScalarValue::Utf8View(Some(name)), _) => Some(name),
            _ => None,
        };
        let fields = match &container.typed.data_type {
            DataType::Struct(fields) => Some(fields),
            DataType::Array { element, .. } => match element.as_ref() {
                DataType::Struct(fields) if field_name.is_some() => Some(fields),
                _ => None,
            },
            DataType::Map { .. } => None,
            other => {
                let message = format!(
                    "\"{}\" is {other}, but only a STRUCT, ARRAY or MAP has parts.",
                    container.text
                );
                return Err(Error::analysis("INVALID_EXTRACT_BASE_FIELD_TYPE", "42000", message)
                    .with("base", format!("\"{}\"", container.text))
                    .with("other", format!("\"{other}\"")));
            }
        };
        match (fields, field_name) {
            (Some(fields), Some(name)) => {
                let index = field_position(fields, name)?;
                Ok(Value::computed(
                    functions::struct_field(container.typed, index)?,
                    format!("{}.{name}", container.text),
                ))
            }
            (Some(_), None) => {
                let message = format!(
                    "A struct's field is named by a string literal, not by \"{}\".",
                    key.text
                );
                Err(Error::analysis("INVALID_EXTRACT_FIELD_TYPE", "42000", message)
                    .with("extraction", format!("\"{}\"", key.text)))
            }
            (None, _) => {
                let text = format!("{}[{}]", container.text, key.text);
                Ok(Value::computed(
                    functions::subscript(&self.context, container.typed, key.typed)?,
                    text,
                ))
            }
        }
    }

    fn star(
        &mut self,
        qualifier: &[String],
        except: &[syntax::Name],
        plan_id: Option<PlanId>,
        scope: Scope,
    ) -> Result<Vec<Value>> {
        let input = scope.input;
        let columns: Vec<Column> = match (plan_id, qualifier) {
            (Some(id), _) => input.columns_of_tag(id)?,
            (None, []) => input.columns.clone(),
            (None, _) => {
                let keys_first = input.join_keys.iter().chain(&input.columns);
                let own: Vec<_> =
                    keys_first.filter(|column| column.has_qualifier(qualifier)).cloned().collect();
                if own.is_empty() {
                    let fields = self.struct_star(qualifier, scope)?;
                    return self.all_except(fields, except);
                }
                own
            }
        };
        self.all_except(columns.into_iter().map(Value::of_column).collect(), except)
    }

    fn struct_star(&mut self, name: &[String], scope: Scope) -> Result<Vec<Value>> {
        let Some(found) = scope.input.find(name, false)? else {
            let outer = self.outer.iter().flat_map(|outer| &outer.columns);
            let outer = outer.filter(|column| column.has_qualifier(name)).cloned().collect_vec();
            if !outer.is_empty() {
                let reference = |column| self.outer_reference(Found { column, fields: &[] });
                return outer.into_iter().map(reference).collect();
            }
            let columns =
                scope.input.columns.iter().map(|column| quote_name(column.name())).join(", ");
            let message = format!(
                "{}.* names no table or struct. The columns are {columns}.",
                quote_path(name)
            );
            return Err(Error::analysis("CANNOT_RESOLVE_STAR_EXPAND", "42704", message)
                .with("targetString", quote_path(name))
                .with("columns", columns));
        };
        let value = self.found(found)?;
        let DataType::Struct(fields) = &value.typed.data_type else {
            let message = format!(
                "{} is {}, but only a struct expands with .*",
                quote_path(name),
                value.typed.data_type
            );
            return Err(Error::analysis("CANNOT_RESOLVE_STAR_EXPAND", "42704", message));
        };
        let expand = |(index, field): (usize, &deltawire_types::StructField)| {
            let typed = functions::struct_field(value.typed.clone(), index)?;
            Ok(Value {
                name: Some(field.name.clone()),
                ..Value::computed(typed, format!("{}.{}", value.text, field.name))
            })
        };
        fields.iter().enumerate().map(expand).collect()
    }
}

pub(crate) fn field_position(fields: &StructType, name: &str) -> Result<usize> {
    match fields.iter().positions(|field| same_name(&field.name, name)).at_most_one() {
        Ok(Some(position)) => Ok(position),
        Ok(None) => {
            let known = fields.iter().map(|field| quote_name(&field.name)).join(", ");
            let message =
                format!("The struct has no field {}. Its fields are {known}.", quote_name(name));
            Err(Error::analysis("FIELD_NOT_FOUND", "42704", message)
                .with("fieldName", quote_name(name))
                .with("fields", known))
        }
        Err(several) => {
            let message = format!("The struct has more than one field named {}.", quote_name(name));
            Err(Error::analysis("AMBIGUOUS_REFERENCE_TO_FIELDS", "42000", message)
                .with("field", quote_name(name))
                .with("count", several.count()))
        }
    }
}
