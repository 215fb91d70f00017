//! Function calls: scalar, aggregate and window.

mod fields;
pub(super) mod lambda;
pub(super) mod named;

use std::borrow::Cow;

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;
use deltawire_functions::{self as functions, FunctionKind, Modifiers, Typed};
use deltawire_syntax::plan::{self as syntax, Call};
use deltawire_types::{DataType, Error, Result, quote_name};

use super::Resolver;
use super::expression::{Scope, Value};
use crate::errors::closest;

impl Resolver {
    pub(super) fn call(&mut self, call: &Call, scope: Scope) -> Result<Value> {
        if let Some(function) = &call.python {
            return self.python_call(function, call, scope);
        }
        let name = call.name.to_lowercase();
        if call.over.is_none() && matches!(name.as_str(), "grouping" | "grouping_id") {
            return self.grouping(&name, &call.args, scope);
        }
        if call.over.is_none() && super::time_window::is_about_windows(&name) {
            return self.time_window_call(&name, call, scope);
        }
        let kind = match functions::function_kind(&name) {
            Some(kind) => kind,
            None if name == "struct" => FunctionKind::Scalar,
            None => {
                let function = self.session.python.function(&name);
                let function = function.ok_or_else(|| unknown_function(&call.name))?;
                return self.python_call(&function, call, scope);
            }
        };
        if let Cow::Owned(args) = named::by_position(&name, &call.args)? {
            return self.call(&Call { args, ..call.clone() }, scope);
        }
        match (kind, &call.over) {
            (FunctionKind::Scalar, None) => self.scalar_call(&name, call, scope),
            (FunctionKind::Aggregate, None) => self.aggregate_call(&name, call, scope),
            (FunctionKind::Aggregate | FunctionKind::Window, Some(window)) => {
                self.window_call(&name, call, window, scope)
            }
            (FunctionKind::Generator, _) => Err(super::generate::misplaced_generator(&name)),
            (FunctionKind::Window, None) => {
                let message = format!("The window function {name} needs an OVER clause.");
                Err(Error::analysis("WINDOW_FUNCTION_WITHOUT_OVER_CLAUSE", "42601", message)
                    .with("funcName", format!("\"{name}\"")))
            }
            (FunctionKind::Scalar, Some(_)) => {
                let message = format!(
                    "{name} is neither an aggregate nor a window function, so it takes no OVER clause."
                );
                Err(Error::analysis("UNSUPPORTED_EXPR_FOR_WINDOW", "42P20", message)
                    .with("sqlExpr", format!("\"{name}\"")))
            }
        }
    }

    /// Resolves a condition of `clause`, which must be a boolean.
    pub(super) fn condition(
        &mut self,
        expr: &syntax::Expr,
        scope: Scope,
        wrong_type: fn(&Value) -> Error,
    ) -> Result<Expr> {
        let value = self.value(expr, scope)?;
        match value.typed.data_type {
            DataType::Boolean | DataType::Null => {
                Ok(functions::cast(&self.context, value.typed, &DataType::Boolean)?.expr)
            }
            _ => Err(super::place::about(wrong_type(&value), expr)),
        }
    }

    fn scalar_call(&mut self, name: &str, call: &Call, scope: Scope) -> Result<Value> {
        let clauses = [
            (call.distinct, "DISTINCT"),
            (call.ignore_nulls, "IGNORE NULLS"),
            (call.filter.is_some(), "FILTER CLAUSE"),
            (!call.within_group.is_empty(), "WITHIN GROUP (ORDER BY ...)"),
        ];
        if let Some((_, clause)) = clauses.into_iter().find(|(given, _)| *given) {
            let message = format!("The function {} takes no {clause}.", quote_name(name));
            return Err(Error::analysis(
                "INVALID_SQL_SYNTAX.FUNCTION_WITH_UNSUPPORTED_SYNTAX",
                "42000",
                message,
            )
            .with("prettyName", quote_name(name))
            .with("syntax", clause));
        }
        if matches!(name, "struct" | "arrays_zip") {
            return self.call_with_field_names(name, &call.args, scope);
        }
        let mut args = match functions::takes_lambdas(name) {
            true => self.arguments_with_lambdas(name, &call.args, scope)?,
            false => self.values(&call.args, scope)?,
        };
        let text = call_text(name, &args, false);
        if let Some(value) = self.record_call(name, &args, &text)? {
            return Ok(value);
        }
        if args.is_empty()
            && let Some(file) = self.input_file(name, scope.input)?
        {
            return Ok(Value::computed(file, text));
        }
        if let ("variant_get" | "try_variant_get", [_, _, wanted]) = (name, args.as_mut_slice()) {
            wanted.typed = super::variant::type_argument(wanted)?;
        }
        let typed = functions::call(&self.context, name, typed(args))?;
        Ok(Value::computed(typed, text))
    }

    fn aggregate_call(&mut self, name: &str, call: &Call, scope: Scope) -> Result<Value> {
        // An aggregate's arguments are about the rows before grouping, whatever the select list calls things.
        let scope = Scope { outputs: &[], group_keys: None, ..scope };
        let (args, modifiers, text) = self.arguments(name, call, scope)?;
        self.aggregate_of_values(name, args, modifiers, text)
    }

    pub(super) fn aggregate_of_values(
        &mut self,
        name: &str,
        args: Vec<Typed>,
        modifiers: Modifiers,
        text: String,
    ) -> Result<Value> {
        let values = args.iter().chain(modifiers.within_group.iter().map(|(key, _)| key));
        for expr in values.map(|value| &value.expr).chain(&modifiers.filter) {
            if has_aggregate(expr) {
                return Err(Error::analysis(
                    "NESTED_AGGREGATE_FUNCTION",
                    "42607",
                    format!(
                        "\"{text}\" has an aggregate inside an aggregate. Compute the inner one in a subquery."
                    ),
                ));
            }
            if has_window(expr) {
                return Err(Error::analysis(
                    "UNSUPPORTED_EXPR_FOR_OPERATOR",
                    "42K0E",
                    format!(
                        "\"{text}\" has a window function inside an aggregate. Compute it in a subquery."
                    ),
                ));
            }
        }
        let aggregate = functions::aggregate(&self.context, name, args, modifiers)?;
        Ok(Value::computed(self.placed_aggregate(aggregate)?, text))
    }

    /// `count(t.*)` could mean all rows or those without a NULL, so only a struct may stand for `t`.
    fn counted_star(
        &mut self,
        qualifier: &[String],
        star: &[syntax::Expr],
        scope: Scope,
    ) -> Result<Vec<Value>> {
        if scope.input.columns.iter().any(|column| column.has_qualifier(qualifier)) {
            let message = "`count` takes no table's star. Write count(*), or name the columns.";
            let condition = "INVALID_USAGE_OF_STAR_WITH_TABLE_IDENTIFIER_IN_COUNT";
            return Err(Error::analysis(condition, "42000", message));
        }
        self.values(star, scope)
    }

    /// The arguments and clauses of an aggregate or window function, and the call's text.
    pub(super) fn arguments(
        &mut self,
        name: &str,
        call: &Call,
        scope: Scope,
    ) -> Result<(Vec<Typed>, Modifiers, String)> {
        let args = match call.args.as_slice() {
            [syntax::Expr::Star { qualifier, except, .. }]
                if name == "count" && !call.distinct && except.is_empty() =>
            {
                if qualifier.is_empty() {
                    vec![self.literal(1.into())]
                } else {
                    self.counted_star(qualifier, &call.args, scope)?
                }
            }
            [syntax::Expr::Star { qualifier, .. }]
                if name == "count"
                    && !call.distinct
                    && qualifier.len() == 1
                    && scope.input.columns.iter().any(|column| column.has_qualifier(qualifier)) =>
            {
                let condition = "INVALID_USAGE_OF_STAR_WITH_TABLE_IDENTIFIER_IN_COUNT";
                let message = "count takes no table's star. Write count(*), or list the columns.";
                return Err(Error::analysis(condition, "42000", message));
            }
            args => self.values(args, scope)?,
        };
        let (within_group, order_text) = self.within_group(name, &call.within_group, scope)?;
        let mut text = call_text(name, &args, call.distinct) + &order_text;
        if call.respect_nulls && matches!(name, "collect_list" | "collect_set" | "array_agg") {
            text.push_str(" RESPECT NULLS");
        }
        let mut filter = None;
        if let Some(condition) = &call.filter {
            let value = self.value(condition, scope)?;
            if value.typed.data_type != DataType::Boolean {
                let message = format!(
                    "The FILTER \"{}\" is {}, not BOOLEAN.",
                    value.text, value.typed.data_type
                );
                return Err(Error::analysis(
                    "INVALID_AGGREGATE_FILTER.NOT_BOOLEAN",
                    "42903",
                    message,
                ));
            }
            text = format!("{text} FILTER (WHERE {})", value.text);
            filter = Some(value.typed.expr);
        }
        Ok((
            typed(args),
            Modifiers {
                distinct: call.distinct,
                ignore_nulls: call.ignore_nulls,
                respect_nulls: call.respect_nulls,
                filter,
                within_group,
                edges: None,
            },
            text,
        ))
    }
}

pub(crate) fn has_aggregate(expr: &Expr) -> bool {
    has(expr, |expr| matches!(expr, Expr::AggregateFunction(_)))
}

pub(crate) fn has_window(expr: &Expr) -> bool {
    has(expr, |expr| matches!(expr, Expr::WindowFunction(_)))
}

pub(super) fn has(expr: &Expr, test: impl Fn(&Expr) -> bool) -> bool {
    expr.exists(|expr| Ok(test(expr))).unwrap_or(false)
}

pub(super) fn call_text(name: &str, args: &[Value], distinct: bool) -> String {
    functions::display_name(
        name,
        &args.iter().map(|arg| (arg.text.as_str(), &arg.typed.data_type)).collect::<Vec<_>>(),
        distinct,
    )
}

fn typed(values: Vec<Value>) -> Vec<Typed> {
    values.into_iter().map(|value| value.typed).collect()
}

fn unknown_function(name: &str) -> Error {
    let similar = closest(&name.to_lowercase(), functions::function_names().map(str::to_owned));
    let message = format!(
        "deltawire has no function named {}. Did you mean one of [{}]?",
        quote_name(name),
        similar.join(", ")
    );
    Error::analysis("UNRESOLVED_ROUTINE", "42883", message).with("routineName", quote_name(name))
}

/// Whether an unresolved expression aggregates rows.
pub(super) fn calls_aggregate(expr: &syntax::Expr) -> bool {
    match expr {
        syntax::Expr::Call(call) => {
            let aggregates =
                matches!(
                    functions::function_kind(&call.name.to_lowercase()),
                    Some(functions::FunctionKind::Aggregate)
                ) || call.python.as_ref().is_some_and(|function| function.shape.is_aggregate());
            aggregates && call.over.is_none() || call.args.iter().any(calls_aggregate)
        }
        syntax::Expr::Cast { expr, .. }
        | syntax::Expr::Alias { expr, .. }
        | syntax::Expr::Aliases { expr, .. }
        | syntax::Expr::Extract { expr, .. }
        | syntax::Expr::NamedArgument { value: expr, .. }
        | syntax::Expr::Lambda { body: expr, .. }
        | syntax::Expr::VariantPath { expr, .. } => calls_aggregate(expr),
        syntax::Expr::UpdateFields { expr, edits } => {
            calls_aggregate(expr)
                || edits.iter().filter_map(|edit| edit.value.as_ref()).any(calls_aggregate)
        }
        _ => false,
    }
}
