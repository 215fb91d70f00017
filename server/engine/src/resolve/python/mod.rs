//! Python functions: here those in expressions, and what all kinds share.

mod relations;
mod table;

use std::sync::Arc;

use deltawire_functions::{self as functions, Modifiers, Typed};
use deltawire_syntax::plan::{self as syntax, Call, PythonFunction};
use deltawire_types::{DataType, Error, Result, StructField, StructType, quote_name};
use itertools::Itertools;
use serde_json::json;
pub(super) use table::misplaced_table;

use super::Resolver;
use super::expression::{Scope, Value};
use crate::python::{self, Job, Task};

/// The arguments of a call, of which the last may have names.
#[derive(Default)]
struct Arguments {
    values: Vec<Value>,
    names: Vec<Option<String>>,
}

impl Resolver {
    pub(super) fn python_call(
        &mut self,
        function: &PythonFunction,
        call: &Call,
        scope: Scope,
    ) -> Result<Value> {
        refuse_clauses(function, call)?;
        if !scope.lambda_parameters.is_empty() {
            let message =
                format!("A lambda cannot call the Python function {}.", quote_name(&function.name));
            return Err(Error::analysis(
                "UNSUPPORTED_FEATURE.LAMBDA_FUNCTION_WITH_PYTHON_UDF",
                "0A000",
                message,
            ));
        }
        if function.shape.is_aggregate() {
            return self.python_aggregate(function, call, scope);
        }
        let args = self.python_arguments(function, &call.args, scope)?;
        let input = fields_for(args.typed());
        let task = self.value_task(function, input, &args)?;
        let exprs = args.typed().map(|arg| arg.expr).collect();
        let expr = python::call(task, exprs, !function.is_deterministic);
        Ok(Value::computed(Typed::new(expr, result_of(function), true), args.text(function)))
    }

    /// The function is called with an array of the group's rows.
    fn python_aggregate(
        &mut self,
        function: &PythonFunction,
        call: &Call,
        scope: Scope,
    ) -> Result<Value> {
        let group_keys = scope.group_keys.filter(|_| call.over.is_some());
        let scope = Scope { outputs: &[], group_keys, ..scope };
        let args = self.python_arguments(function, &call.args, scope)?;
        // A struct of no fields would lose the count of rows.
        let row =
            self.packed(args.typed().chain(args.values.is_empty().then(|| Typed::literal(true))))?;
        let groups = StructField::new("groups", DataType::array(row.data_type.clone()), true);
        let task = self.value_task(function, [groups].into_iter().collect(), &args)?;
        let (name, text) = ("collect_list", args.text(function));
        let result = |expr| Typed::new(expr, result_of(function), true);
        let groups = match &call.over {
            None => self.aggregate_of_values(name, vec![row], Modifiers::default(), text)?,
            Some(window) => {
                let (over, edges, text) = self.over(name, call, &text, window, scope)?;
                let frame = &over.frame;
                if frame.start_bound.is_unbounded()
                    && frame.end_bound.is_unbounded()
                    && edges.is_none()
                {
                    let expr = python::over_whole_partitions(task, row.expr, over);
                    return Ok(Value::computed(result(expr), text));
                }
                let modifiers = Modifiers { edges, ..Modifiers::default() };
                Value::computed(
                    functions::window(&self.context, name, vec![row], modifiers, over)?,
                    text,
                )
            }
        };
        Ok(Value::computed(result(python::call(task, vec![groups.typed.expr], false)), groups.text))
    }

    fn value_task(
        &self,
        function: &PythonFunction,
        input: StructType,
        args: &Arguments,
    ) -> Result<Arc<Task>> {
        let output = [StructField::new(&function.name, result_of(function), true)];
        let options = json!({"names": args.names});
        self.python_task(Job::of(function, input, output.into_iter().collect(), options))
    }

    /// Every use of a Python function passes here.
    fn python_task(&self, job: Job) -> Result<Arc<Task>> {
        if self.stores_expressions
            || self.lending.is_in_stored_expression
            || !self.views_entered.is_empty()
        {
            let name = quote_name(job.name);
            let message = format!(
                "A permanent view, constraint, default or generated column cannot use {name}, as \
                 a Python function lasts only for its session."
            );
            return Err(Error::analysis("INVALID_TEMP_OBJ_REFERENCE", "42K0F", message)
                .with("tempObjName", name));
        }
        self.access.require_python()?;
        Task::new(&self.session, &self.context.time_zone, job)
    }

    fn python_arguments(
        &mut self,
        function: &PythonFunction,
        args: &[syntax::Expr],
        scope: Scope,
    ) -> Result<Arguments> {
        let mut resolved = Arguments::default();
        for arg in args {
            let (name, arg) = name_and_value(arg);
            for value in self.values(std::slice::from_ref(arg), scope)? {
                resolved.push(function, name, value)?;
            }
        }
        Ok(resolved)
    }
}

impl Arguments {
    fn push(&mut self, function: &PythonFunction, name: Option<&str>, value: Value) -> Result<()> {
        let routine = quote_name(&function.name);
        let invalid = |condition, problem: String| {
            Error::analysis(condition, "4274K", format!("{routine} is given {problem}."))
                .with("routineName", &routine)
        };
        match name {
            None if self.names.last().is_some_and(Option::is_some) => {
                let problem = "an argument without a name after one with a name";
                return Err(invalid("UNEXPECTED_POSITIONAL_ARGUMENT", problem.into()));
            }
            Some(name) if self.names.iter().flatten().any(|known| known == name) => {
                let condition =
                    "DUPLICATE_ROUTINE_PARAMETER_ASSIGNMENT.DOUBLE_NAMED_ARGUMENT_REFERENCE";
                return Err(invalid(condition, format!("{} twice", quote_name(name))));
            }
            _ => {}
        }
        self.values.push(value);
        self.names.push(name.map(str::to_owned));
        Ok(())
    }

    fn typed(&self) -> impl Iterator<Item = Typed> {
        self.values.iter().map(|value| value.typed.clone())
    }

    fn text(&self, function: &PythonFunction) -> String {
        let shown = self.names.iter().zip(&self.values).map(|(name, value)| match name {
            Some(name) => format!("{name} => {}", value.text),
            None => value.text.clone(),
        });
        format!("{}({})", function.name, shown.format(", "))
    }
}

fn name_and_value(arg: &syntax::Expr) -> (Option<&str>, &syntax::Expr) {
    match arg {
        syntax::Expr::NamedArgument { name, value } => (Some(name), value),
        unnamed => (None, unnamed),
    }
}

fn result_of(function: &PythonFunction) -> DataType {
    function.result.clone().unwrap_or(DataType::Null)
}

/// Named by position, as Spark names the series that a pandas function is given.
fn fields_for(values: impl Iterator<Item = Typed>) -> StructType {
    let field =
        |(at, value): (usize, Typed)| StructField::new(format!("_{at}"), value.data_type, true);
    values.enumerate().map(field).collect()
}

fn refuse_clauses(function: &PythonFunction, call: &Call) -> Result<()> {
    let name = quote_name(&function.name);
    if call.over.is_some() && !function.shape.is_aggregate() {
        let message = format!("{name} is no aggregate function, so it takes no OVER clause.");
        return Err(Error::analysis("UNSUPPORTED_EXPR_FOR_WINDOW", "42P20", message));
    }
    let clauses = [
        (call.distinct, "DISTINCT"),
        (call.ignore_nulls, "IGNORE NULLS"),
        (call.filter.is_some(), "FILTER CLAUSE"),
        (!call.within_group.is_empty(), "WITHIN GROUP (ORDER BY ...)"),
    ];
    let Some((_, clause)) = clauses.into_iter().find(|(given, _)| *given) else { return Ok(()) };
    let condition = "INVALID_SQL_SYNTAX.FUNCTION_WITH_UNSUPPORTED_SYNTAX";
    Err(Error::analysis(condition, "42000", format!("The function {name} takes no {clause}."))
        .with("prettyName", name)
        .with("syntax", clause))
}
