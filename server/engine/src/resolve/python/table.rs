//! Python table functions: alone, in a lateral join, and over a table argument.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use bytes::Bytes;
use deltawire_functions::{self as functions, Typed};
use deltawire_syntax::plan::{
    Expr, Pickled, Plan, PythonFunction, PythonValues, SortKey, TableArgument,
};
use deltawire_syntax::sql::parse_expression;
use deltawire_types::{DataType, Error, Result, StructField, StructType, quote_name};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;

use super::relations::{Feed, columns_of, group_mark, unnamed};
use super::{Arguments, fields_for, name_and_value};
use crate::memory::batch_of;
use crate::python::{Job, Layout};
use crate::resolve::call::{has_aggregate, has_window};
use crate::resolve::expression::{Scope, Value};
use crate::resolve::relation::{Namespace, Relation};
use crate::resolve::{Resolver, TABLE_FUNCTIONS};

/// What the function's `analyze` has decided, or else its declaration.
struct Analysis {
    columns: StructType,
    /// The function together with the result of `analyze`.
    pickled: Option<Pickled>,
    wishes: Wishes,
}

/// What `analyze` asks of the table argument, in SQL.
#[derive(Default, Deserialize)]
struct Wishes {
    is_single_partition: bool,
    partition_by: Vec<String>,
    /// Each with whether it ascends, and whether NULL comes first.
    order_by: Vec<(String, bool, bool)>,
    /// Each with its alias, which may be empty.
    select: Vec<(String, String)>,
}

impl Resolver {
    /// Built-in functions come first, as in Spark.
    pub(in crate::resolve) fn registered_table(&self, name: &str) -> Option<Arc<PythonFunction>> {
        let is_built_in =
            TABLE_FUNCTIONS.contains(&name) || crate::resolve::generate::is_generator(name);
        self.session.python.table_function(name).filter(|_| !is_built_in)
    }

    pub(in crate::resolve) fn python_table(
        &mut self,
        function: &PythonFunction,
        args: &[Expr],
    ) -> Result<Relation> {
        let tables = args.iter().enumerate().filter_map(|(at, arg)| Some((at, as_table(arg)?)));
        match tables.at_most_one() {
            Ok(None) => {
                let row = self.relation(&Plan::OneRow)?;
                self.for_each_row(function, row, args, None)
            }
            Ok(Some((position, table))) => self.over_table(function, args, position, table),
            Err(_) => {
                let message =
                    format!("{} is given more than one table.", quote_name(&function.name));
                Err(Error::analysis(
                    "TABLE_VALUED_FUNCTION_TOO_MANY_TABLE_ARGUMENTS",
                    "54023",
                    message,
                ))
            }
        }
    }

    /// The function's columns over the rows of `left`. `None` if it takes a table, and so needs a join.
    pub(in crate::resolve) fn python_beside(
        &mut self,
        left: &Relation,
        function: &PythonFunction,
        args: &[Expr],
        outer: bool,
    ) -> Result<Option<Relation>> {
        if args.iter().any(|arg| as_table(arg).is_some()) {
            return Ok(None);
        }
        if function.values == PythonValues::Arrow {
            let message = "An Arrow table function takes whole batches, so it cannot be LATERAL.";
            return Err(Error::analysis(
                "LATERAL_JOIN_WITH_ARROW_UDTF_UNSUPPORTED",
                "0A000",
                message,
            ));
        }
        self.for_each_row(function, left.clone(), args, Some(outer)).map(Some)
    }

    /// In a lateral join, `outer` says whether a row for which the function gives none is kept.
    fn for_each_row(
        &mut self,
        function: &PythonFunction,
        rows: Relation,
        args: &[Expr],
        outer: Option<bool>,
    ) -> Result<Relation> {
        let args = self.python_arguments(function, args, Scope::of(&rows.names))?;
        let Analysis { mut columns, pickled, wishes } = self.analysis(function, &args, None)?;
        if wishes.arranges() || !wishes.select.is_empty() {
            return Err(incompatible(function, "the call has no table argument"));
        }
        if let Some(outer) = outer {
            let own = if outer { columns.as_nullable() } else { columns };
            columns = own
                .iter()
                .cloned()
                .chain([StructField::new("row", DataType::Integer, false)])
                .collect();
        }
        let options =
            json!({"names": args.names, "lateral": outer.is_some(), "outer": outer == Some(true)});
        let job = Job::of(function, fields_for(args.typed()), columns, options);
        let task = self.python_task(analyzed(job, pickled.as_ref()))?;
        let (plan, args) = self.extend(rows.plan, unnamed(args.typed()))?;
        let layout = if outer.is_some() { Layout::Lateral } else { Layout::Free };
        self.through_python(task, layout, Feed { plan, args, keys: Vec::new() })
    }

    fn over_table(
        &mut self,
        function: &PythonFunction,
        written: &[Expr],
        position: usize,
        table: &TableArgument,
    ) -> Result<Relation> {
        let rows = self.relation(&table.query)?;
        let (mut args, nothing) = (Arguments::default(), Namespace::default());
        for (at, (name, arg)) in written.iter().map(name_and_value).enumerate() {
            let value = match at == position {
                true => self.whole_row(rows.columns().iter().cloned().map(Value::of_column))?,
                false => self.value(arg, Scope::of(&nothing))?,
            };
            args.push(function, name, value)?;
        }
        let Analysis { columns, pickled, wishes } =
            self.analysis(function, &args, Some(position))?;
        let is_arranged = table.is_single_partition || !table.partition_by.is_empty();
        if is_arranged && wishes.arranges() {
            return Err(incompatible(function, "the call partitions the table itself"));
        }
        let (partition_by, order_by) = match is_arranged {
            true => (table.partition_by.clone(), table.order_by.clone()),
            false => wishes.arrangement()?,
        };
        if !wishes.select.is_empty() {
            let selected = self.values(&wishes.selection()?, Scope::of(&rows.names))?;
            args.values[position] = self.whole_row(selected.into_iter())?;
        }
        let is_grouped = is_arranged || wishes.arranges();
        let input =
            fields_for(args.typed()).iter().cloned().chain(is_grouped.then(group_mark)).collect();
        let options = json!({"names": args.names, "table": position, "grouped": is_grouped});
        let job = Job::of(function, input, columns, options);
        let task = self.python_task(analyzed(job, pickled.as_ref()))?;
        let keys = self.group_keys_of(&rows, &partition_by)?;
        let order = self.sort_keys(&order_by, Scope::of(&rows.names), rows.columns())?;
        let (plan, args) = self.extend(rows.plan, unnamed(args.typed()))?;
        if !is_grouped {
            return self.through_python(task, Layout::Free, Feed { plan, args, keys: Vec::new() });
        }
        let feed = self.in_groups(plan, args, keys, order)?;
        self.through_python(task, Layout::Grouped, feed)
    }

    fn whole_row(&self, values: impl Iterator<Item = Value>) -> Result<Value> {
        let fields = values.flat_map(|value| [Typed::literal(value.output_name()), value.typed]);
        let row = functions::call(&self.context, "named_struct", fields.collect())?;
        Ok(Value::computed(row, "TABLE".to_owned()))
    }

    fn analysis(
        &mut self,
        function: &PythonFunction,
        args: &Arguments,
        table: Option<usize>,
    ) -> Result<Analysis> {
        if args.typed().any(|arg| has_aggregate(&arg.expr) || has_window(&arg.expr)) {
            return Err(Error::unsupported("an aggregate or window function in a table function"));
        }
        if function.result.is_some() {
            return Ok(Analysis {
                columns: columns_of(function),
                pickled: None,
                wishes: Wishes::default(),
            });
        }
        let (mut constants, mut values) = (Vec::new(), Vec::new());
        for (position, arg) in args.typed().enumerate() {
            let constant = if table == Some(position) { None } else { arg.constant()? };
            constants.push(constant.is_some());
            values.push(match constant {
                Some(value) => value.to_array()?,
                None => arrow::array::new_null_array(&arg.data_type.to_arrow(), 1),
            });
        }
        let input = fields_for(args.typed());
        let row = batch_of(&input.to_arrow(), values, 1)?;
        let output = ["columns", "wishes", "function"]
            .map(|it| StructField::new(it, DataType::Binary, false));
        let options = json!({"names": args.names, "table": table, "constants": constants, "types": input.to_json()});
        let job = Job {
            kind: "Analyze".to_owned(),
            ..Job::of(function, input, output.into_iter().collect(), options)
        };
        let failed = |cause: &str| {
            let message =
                format!("The `analyze` of {} failed: {cause}", quote_name(&function.name));
            Error::analysis("TABLE_VALUED_FUNCTION_FAILED_TO_ANALYZE_IN_PYTHON", "38000", message)
        };
        let answer = self.python_task(job)?.run_blocking(vec![row], None).map_err(|error| {
            if error.condition() == "PYTHON_EXCEPTION" { failed(error.message()) } else { error }
        })?;
        Analysis::read(&answer, &function.pickled)
            .ok_or_else(|| failed("its result cannot be used."))
    }
}

impl Analysis {
    fn read(answer: &[RecordBatch], original: &Pickled) -> Option<Self> {
        let part = |at| {
            answer.first()?.columns().get::<usize>(at)?.as_binary_opt::<i32>()?.iter().next()?
        };
        Some(Self {
            columns: StructType::from_json(&serde_json::from_slice(part(0)?).ok()?).ok()?,
            wishes: serde_json::from_slice(part(1)?).ok()?,
            pickled: Some(Pickled {
                command: Bytes::copy_from_slice(part(2)?),
                ..original.clone()
            }),
        })
    }
}

impl Wishes {
    fn arranges(&self) -> bool {
        self.is_single_partition || !self.partition_by.is_empty()
    }

    fn arrangement(&self) -> Result<(Vec<Expr>, Vec<SortKey>)> {
        let key = |(text, ascending, nulls_first): &(String, bool, bool)| {
            parse_expression(text).map(|expr| SortKey {
                expr,
                ascending: *ascending,
                nulls_first: *nulls_first,
            })
        };
        let partition_by = self.partition_by.iter().map(|text| parse_expression(text));
        Ok((partition_by.try_collect()?, self.order_by.iter().map(key).try_collect()?))
    }

    fn selection(&self) -> Result<Vec<Expr>> {
        let item = |(text, alias): &(String, String)| {
            parse_expression(text)
                .map(|expr| if alias.is_empty() { expr } else { expr.alias(alias) })
        };
        self.select.iter().map(item).collect()
    }
}

pub(in crate::resolve) fn misplaced_table() -> Error {
    Error::unsupported("a table as an argument, other than of a Python table function in FROM")
}

fn as_table(arg: &Expr) -> Option<&TableArgument> {
    if let Expr::TableArgument(table) = name_and_value(arg).1 { Some(table) } else { None }
}

fn analyzed<'a>(mut job: Job<'a>, pickled: Option<&'a Pickled>) -> Job<'a> {
    job.options["analyzed"] = pickled.is_some().into();
    Job { pickled: pickled.unwrap_or(job.pickled), ..job }
}

fn incompatible(function: &PythonFunction, reason: &str) -> Error {
    let name = quote_name(&function.name);
    let message = format!("The `analyze` of {name} says how to read its table, but {reason}.");
    Error::analysis(
        "TABLE_VALUED_FUNCTION_REQUIRED_METADATA_INCOMPATIBLE_WITH_CALL",
        "22023",
        message,
    )
}
