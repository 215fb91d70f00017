//! Python functions.

use std::sync::Arc;

use deltawire_proto::spark::connect as spark;
use deltawire_proto::spark::connect::common_inline_user_defined_function::Function;
use deltawire_proto::spark::connect::common_inline_user_defined_table_function::Function as TableFunction;
use deltawire_proto::spark::connect::subquery_expression::TableArgOptions;
use deltawire_types::{DataType, Result};

use super::Lowering;
use super::data_type::data_type;
use super::errors::{invalid_plan, refuse, refuse_if, required};
use crate::plan::{
    Call, Command, Expr, Pickled, Plan, PythonFunction, PythonRelation, PythonShape as Shape,
    PythonValues as Values, TableArgument, TransformKind,
};

type Inline = spark::CommonInlineUserDefinedFunction;
type InlineTable = spark::CommonInlineUserDefinedTableFunction;

pub fn pickled(function: &spark::PythonUdf) -> Result<Pickled> {
    refuse_if(!function.additional_includes.is_empty(), "a Python function's own includes")?;
    Ok(Pickled { command: function.command.clone(), python_version: function.python_ver.clone() })
}

impl Lowering<'_> {
    pub(super) fn python_call(self, call: &Inline) -> Result<Expr> {
        Ok(Expr::Call(Box::new(Call {
            python: Some(function(Some(call), Shape::gives_values)?),
            args: self.expressions(&call.arguments)?,
            distinct: call.is_distinct,
            ..Call::default()
        })))
    }

    pub(super) fn map_partitions(self, map: &spark::MapPartitions) -> Result<Plan> {
        refuse_if(map.profile_id.is_some(), "resource profiles")?;
        let function = function(map.func.as_ref(), |shape| shape == Shape::Map)?;
        Ok(over(
            PythonRelation::Map { function, is_barrier: map.is_barrier() },
            *self.input(map.input.as_deref())?,
        ))
    }

    pub(super) fn group_map(self, map: &spark::GroupMap) -> Result<Plan> {
        refuse_if(map.transform_with_state_info.is_some(), "transformWithState")?;
        let fits = |shape| matches!(shape, Shape::Groups | Shape::GroupsIterator);
        let function = function(map.func.as_ref(), fits)?;
        refuse_if(!map.sorting_expressions.is_empty(), "sorted groups for a Python function")?;
        let keys = self.expressions(&map.grouping_expressions)?;
        let groups = PythonRelation::Groups { function, keys, other: None };
        Ok(over(groups, *self.input(map.input.as_deref())?))
    }

    pub(super) fn cogroup_map(self, map: &spark::CoGroupMap) -> Result<Plan> {
        let function = function(map.func.as_ref(), |shape| shape == Shape::Cogroups)?;
        let sorts = map.input_sorting_expressions.len() + map.other_sorting_expressions.len();
        refuse_if(sorts > 0, "sorted groups for a Python function")?;
        let keys = self.expressions(&map.input_grouping_expressions)?;
        let other_keys = self.expressions(&map.other_grouping_expressions)?;
        let other = Some((*self.input(map.other.as_deref())?, other_keys));
        let groups = PythonRelation::Groups { function, keys, other };
        Ok(over(groups, *self.input(map.input.as_deref())?))
    }

    pub(super) fn python_table(self, call: &InlineTable) -> Result<Plan> {
        let (function, args) = (table_function(call)?, self.expressions(&call.arguments)?);
        Ok(over(PythonRelation::Table { function, args }, Plan::OneRow))
    }

    pub(super) fn table_argument(
        self,
        query: Plan,
        options: Option<&TableArgOptions>,
    ) -> Result<Expr> {
        let none = TableArgOptions::default();
        let options = options.unwrap_or(&none);
        Ok(Expr::TableArgument(Box::new(TableArgument {
            query,
            partition_by: self.expressions(&options.partition_spec)?,
            order_by: self.sort_keys(&options.order_spec)?,
            is_single_partition: options.with_single_partition(),
        })))
    }
}

pub(super) fn register(call: &Inline) -> Result<Command> {
    function(Some(call), Shape::gives_values).map(Command::RegisterFunction)
}

pub(super) fn register_table(call: &InlineTable) -> Result<Command> {
    table_function(call).map(Command::RegisterFunction)
}

fn over(relation: PythonRelation, input: Plan) -> Plan {
    TransformKind::Python(relation).over(input)
}

fn function(call: Option<&Inline>, fits: fn(Shape) -> bool) -> Result<Arc<PythonFunction>> {
    let call = required(call, "a function")?;
    let Function::PythonUdf(python) = required(call.function.as_ref(), "a function's code")? else {
        return refuse("functions written in Scala or Java");
    };
    let (shape, values) = convention(python.eval_type, fits)?;
    checked(PythonFunction {
        name: call.function_name.clone(),
        pickled: pickled(python)?,
        shape,
        values,
        result: Some(data_type(python.output_type.as_ref())?),
        is_deterministic: call.deterministic,
    })
}

fn table_function(call: &InlineTable) -> Result<Arc<PythonFunction>> {
    let TableFunction::PythonUdtf(python) = required(call.function.as_ref(), "a function's code")?;
    let (shape, values) = convention(python.eval_type, |shape| shape == Shape::Table)?;
    let (command, python_version) = (python.command.clone(), python.python_ver.clone());
    checked(PythonFunction {
        name: call.function_name.clone(),
        pickled: Pickled { command, python_version },
        shape,
        values,
        result: python.return_type.as_ref().map(|it| data_type(Some(it))).transpose()?,
        is_deterministic: call.deterministic,
    })
}

fn checked(function: PythonFunction) -> Result<Arc<PythonFunction>> {
    match &function.result {
        Some(result) if result.has_lengths() => {
            refuse("CHAR and VARCHAR in the result of a Python function")
        }
        None | Some(DataType::Struct(_)) => Ok(Arc::new(function)),
        Some(_) if function.shape.gives_values() => Ok(Arc::new(function)),
        Some(other) => {
            let name = &function.name;
            Err(invalid_plan(format!("{name} gives rows, so its type is a struct, not {other}.")))
        }
    }
}

/// By PySpark's `PythonEvalType`.
fn convention(number: i32, fits: fn(Shape) -> bool) -> Result<(Shape, Values)> {
    let (shape, values) = match number {
        100 => (Shape::Scalar, Values::Objects),
        101 => (Shape::Scalar, Values::ObjectsByArrow),
        200 => (Shape::Scalar, Values::Pandas),
        201 => (Shape::Groups, Values::Pandas),
        202 => (Shape::Aggregate, Values::Pandas),
        204 => (Shape::ScalarIterator, Values::Pandas),
        205 => (Shape::Map, Values::Pandas),
        206 => (Shape::Cogroups, Values::Pandas),
        207 => (Shape::Map, Values::Arrow),
        208 => return refuse("applyInPandasWithState"),
        209 => (Shape::Groups, Values::Arrow),
        210 => (Shape::Cogroups, Values::Arrow),
        211..=214 => return refuse("transformWithState"),
        215 => (Shape::GroupsIterator, Values::Arrow),
        216 => (Shape::GroupsIterator, Values::Pandas),
        217 => (Shape::AggregateIterator, Values::Pandas),
        250 => (Shape::Scalar, Values::Arrow),
        251 => (Shape::ScalarIterator, Values::Arrow),
        252 => (Shape::Aggregate, Values::Arrow),
        254 => (Shape::AggregateIterator, Values::Arrow),
        300 => (Shape::Table, Values::Objects),
        301 => (Shape::Table, Values::ObjectsByArrow),
        302 => (Shape::Table, Values::Arrow),
        _ => return refuse(format_args!("Python functions of the evaluation type {number}")),
    };
    if !fits(shape) {
        let message = format!("A Python function of the evaluation type {number} is misplaced.");
        return Err(invalid_plan(message));
    }
    Ok((shape, values))
}
