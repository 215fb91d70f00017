//! A call with lambdas as one ordinary function.
//!
//! What a body takes from outside becomes a further argument of the call, and the rest of the body
//! is kept inside the function. Grouping, subqueries and the optimizer therefore need to know
//! nothing of lambdas, and two that differ only in the names of their parameters are equal.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType as Arrow, Field, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result as DataFusionResult};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr::{Lambda as OpenLambda, LambdaVariable};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use deltawire_types::{DataType, Error, Result, ScalarValue, conform};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::call::Call;
use crate::footprint::written_bytes;
use crate::input::{Input, Memory, afford_copies};
use crate::nested::{gather, weights};
use crate::statement::{afford, check_interrupt, forget_constants, making};
use crate::{Binding, Typed, guard_value, registry};

/// A body is evaluated for at most this many elements at a time.
const CHUNK_ELEMENTS: usize = 8192;
/// The most weight of outer values that is copied for one chunk.
const CHUNK_WEIGHT: usize = 1 << 18;
/// The same for values that stand in a chunk as constants, which few kernels copy.
const CONSTANT_CHUNK_WEIGHT: usize = 1 << 24;

/// Its input has only the arguments that are values.
pub(super) type Kernel = fn(&Input, &[Lambda]) -> Result<ArrayRef>;

pub(crate) fn variable(name: String, data_type: DataType, nullable: bool) -> Typed {
    let field = Arc::new(Field::new(&name, data_type.to_arrow(), nullable));
    Typed::new(Expr::LambdaVariable(LambdaVariable::new(name, Some(field))), data_type, nullable)
}

/// An argument for a function that takes lambdas. It has the type of its body.
pub fn lambda(variables: &[Typed], body: Typed) -> Typed {
    let names = variables.iter().filter_map(|variable| match &variable.expr {
        Expr::LambdaVariable(variable) => Some(variable.name.clone()),
        _ => None,
    });
    Typed { expr: Expr::Lambda(OpenLambda::new(names.collect(), body.expr)), ..body }
}

/// Whether `udf` has lambdas and may raise on some row.
pub(crate) fn can_fail(udf: &ScalarUDF) -> bool {
    udf.inner().downcast_ref::<HigherOrder>().is_some_and(|function| function.can_fail)
}

/// The first `values` arguments of `call` are values, and the rest lambdas.
pub(super) fn apply(mut call: Call, values: usize, result: DataType) -> Result<Typed> {
    let (settings, lambdas) = (call.settings(), call.args.split_off(values));
    let nullable = call.any_nullable();
    let (mut exprs, args): (Vec<_>, Vec<_>) =
        call.args.into_iter().map(|arg| (arg.expr, arg.data_type)).unzip();
    let closures: Vec<Closure> =
        lambdas.into_iter().map(|lambda| Closure::new(lambda, &mut exprs)).try_collect()?;
    let name = call.function.name;
    let binding = Binding { name, args, result: result.clone(), settings, error: None };
    let function = HigherOrder::new(binding, closures)?;
    Ok(Typed::new(ScalarUDF::new_from_impl(function).call(exprs), result, nullable))
}

/// A call with lambdas as data for another process, with each body as a `B`.
#[derive(Serialize, Deserialize)]
pub struct PortableLambdas<B> {
    binding: Binding,
    closures: Vec<(B, DataType, Range<usize>)>,
}

impl<B> PortableLambdas<B> {
    /// `None` if `udf` has no lambdas.
    pub fn of(udf: &ScalarUDF, encode: impl Fn(&Expr) -> Result<B>) -> Result<Option<Self>> {
        let Some(function) = udf.inner().downcast_ref::<HigherOrder>() else { return Ok(None) };
        let closure =
            |it: &Closure| Ok((encode(&it.body)?, it.result.clone(), it.captures.clone()));
        let closures = function.closures.iter().map(closure).collect::<Result<_>>()?;
        Ok(Some(Self { binding: function.binding.clone(), closures }))
    }

    pub fn to_udf(self, decode: impl Fn(B) -> Result<Expr>) -> Result<ScalarUDF> {
        let closure = |(body, result, captures)| {
            Ok(Closure { body: decode(body)?, result, captures, planned: OnceLock::new() })
        };
        let closures = self.closures.into_iter().map(closure).collect::<Result<_>>()?;
        Ok(HigherOrder::new(self.binding, closures)?.into())
    }
}

#[derive(Debug)]
struct Closure {
    /// Over columns named by `parameter_name` and `capture_name`.
    body: Expr,
    result: DataType,
    /// The arguments of the call that the body uses.
    captures: Range<usize>,
    planned: OnceLock<Arc<dyn PhysicalExpr>>,
}

impl Closure {
    /// Adds to `args` the largest parts of the body that may be computed once for each row.
    fn new(lambda: Typed, args: &mut Vec<Expr>) -> Result<Self> {
        let Expr::Lambda(OpenLambda { params, body }) = lambda.expr else {
            return Err(Error::internal("A function was given a value in place of a lambda."));
        };
        let parameter = |part: &Expr| match part {
            Expr::LambdaVariable(variable) => params.iter().position(|own| *own == variable.name),
            _ => None,
        };
        let column = |name| Expr::Column(Column::new_unqualified(name));
        let replaced = |expr: Expr| Transformed::new(expr, true, TreeNodeRecursion::Jump);
        let mut captured: Vec<Expr> = Vec::new();
        let closed = (*body).transform_down(|part| {
            if let Some(index) = parameter(&part) {
                return Ok(replaced(column(parameter_name(index))));
            }
            let varies = part.exists(|inner| Ok(parameter(inner).is_some()))?;
            if !needs_other_rows(&part, varies)?
                && (varies || part.is_volatile() || crate::can_fail(&part))
            {
                return Ok(folded(part));
            }
            let part = folded(part).data;
            if part.as_literal().is_some() {
                return Ok(replaced(part));
            }
            let index = captured.iter().position(|known| *known == part).unwrap_or_else(|| {
                captured.push(part);
                captured.len() - 1
            });
            Ok(replaced(column(capture_name(index))))
        })?;
        let captures = args.len()..args.len() + captured.len();
        args.extend(captured);
        let (body, result) = (guard_value(closed.data)?, lambda.data_type);
        Ok(Self { body, result, captures, planned: OnceLock::new() })
    }
}

fn parameter_name(index: usize) -> String {
    format!("parameter{index}")
}

fn capture_name(index: usize) -> String {
    format!("capture{index}")
}

/// A literal in place of a constant that does not fail.
fn folded(part: Expr) -> Transformed<Expr> {
    let part = Typed::new(part, DataType::Null, true);
    match part.constant() {
        Ok(Some(value)) => Transformed::yes(lit(value)),
        _ => Transformed::no(part.expr),
    }
}

fn needs_other_rows(part: &Expr, uses_parameter: bool) -> Result<bool> {
    let over_rows = matches!(part, Expr::AggregateFunction(_) | Expr::WindowFunction(_));
    if over_rows && uses_parameter {
        let message = "An aggregate or window function cannot take a lambda's parameter. \
                       The function `aggregate` sums up an array.";
        return Err(Error::analysis("MISSING_GROUP_BY", "42803", message));
    }
    Ok(over_rows)
}

/// A closure with the outer values of one batch.
pub(super) struct Lambda<'a> {
    closure: &'a Closure,
    captures: Vec<ArrayRef>,
    /// For each row, the cost of copying its outer values.
    weights: Vec<usize>,
}

impl<'a> Lambda<'a> {
    fn new(closure: &'a Closure, captures: Vec<ArrayRef>, rows: usize) -> Result<Self> {
        let mut sums = vec![1; rows];
        for capture in &captures {
            sums.iter_mut().zip(weights(capture)?).for_each(|(sum, weight)| *sum += weight);
        }
        Ok(Self { closure, captures, weights: sums })
    }

    /// The body's value for each position of `parameters`, which belongs to that entry of `rows`.
    pub fn apply(&self, rows: &[usize], parameters: &[ArrayRef]) -> Result<ArrayRef> {
        let (mut results, mut start, mut bytes) = (Vec::new(), 0, 0);
        let form = self.closure.result.to_arrow();
        while let Some(rest @ [first, ..]) = rows.get(start..rows.len().min(start + CHUNK_ELEMENTS))
        {
            let (weight, run) = (self.weights[*first], rest.iter().take_while(|row| *row == first));
            let run = run.count();
            let is_heavy = run > 1 && weight * run > CHUNK_WEIGHT;
            let length = if is_heavy {
                run.min(CONSTANT_CHUNK_WEIGHT / weight).max(1)
            } else {
                let mut sum = 0;
                let fitting = rest.iter().take_while(|row| {
                    sum += self.weights[**row];
                    sum <= CHUNK_WEIGHT
                });
                fitting.count().max(1)
            };
            let columns = parameters.iter().enumerate();
            let columns = columns.map(|(at, all)| (parameter_name(at), all.slice(start, length)));
            let result = if is_heavy {
                self.within_row(*first, columns.collect(), length)?
            } else {
                self.across_rows(&rest[..length], columns.collect())?
            };
            let result = conform(&spread(result, length)?, &form)?;
            bytes += written_bytes(&result);
            forget_constants();
            check_interrupt()?;
            afford(bytes)?;
            results.push(result);
            start += length;
        }
        if results.is_empty() {
            return Ok(new_empty_array(&form));
        }
        Ok(concat(&results.iter().map(|result| result.as_ref()).collect_vec())?)
    }

    fn across_rows(
        &self,
        rows: &[usize],
        mut columns: Vec<(String, ArrayRef)>,
    ) -> Result<ColumnarValue> {
        for (index, capture) in self.captures.iter().enumerate() {
            let values = match rows {
                [only] => capture.slice(*only, 1),
                _ => gather(capture, rows.iter().copied())?,
            };
            columns.push((capture_name(index), values));
        }
        let batch = batch_of(columns, rows.len())?;
        let planned = match self.closure.planned.get() {
            Some(planned) => planned,
            None => {
                let planned = plan(&self.closure.body, &batch)?;
                self.closure.planned.get_or_init(|| planned)
            }
        };
        Ok(planned.evaluate(&batch)?)
    }

    /// Writes the row's outer values into the body, where a copy for each element would be costly.
    fn within_row(
        &self,
        row: usize,
        columns: Vec<(String, ArrayRef)>,
        length: usize,
    ) -> Result<ColumnarValue> {
        let body = self.closure.body.clone().transform_up(|part| {
            let name = part.try_as_col().map(|column| column.name.as_str());
            let mut captures = self.captures.iter().enumerate();
            Ok(match captures.find(|(index, _)| name == Some(capture_name(*index).as_str())) {
                Some((_, values)) => {
                    Transformed::yes(lit(ScalarValue::try_from_array(values, row)?))
                }
                None => Transformed::no(part),
            })
        })?;
        let batch = batch_of(columns, length)?;
        Ok(plan(&body.data, &batch)?.evaluate(&batch)?)
    }
}

fn spread(value: ColumnarValue, rows: usize) -> Result<ArrayRef> {
    if let ColumnarValue::Scalar(constant) = &value {
        afford_copies(&constant.to_array()?, rows)?;
    }
    Ok(value.into_array(rows)?)
}

fn batch_of(columns: Vec<(String, ArrayRef)>, rows: usize) -> Result<RecordBatch> {
    let (fields, columns): (Vec<_>, Vec<_>) = columns
        .into_iter()
        .map(|(name, column)| (Field::new(name, column.data_type().clone(), true), column))
        .unzip();
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)?)
}

fn plan(body: &Expr, batch: &RecordBatch) -> Result<Arc<dyn PhysicalExpr>> {
    let (schema, context) =
        (DFSchema::try_from(batch.schema())?, PhysicalPlanningContext::default());
    Ok(create_physical_expr(body, &schema, &ExecutionProps::new(), &context)?)
}

#[derive(Debug)]
struct HigherOrder {
    binding: Binding,
    closures: Vec<Closure>,
    kernel: Kernel,
    can_fail: bool,
    signature: Signature,
}

impl HigherOrder {
    fn new(binding: Binding, closures: Vec<Closure>) -> Result<Self> {
        let bodies = || closures.iter().map(|closure| &closure.body);
        let fails_itself = registry::find(binding.name).is_some_and(|it| (it.can_fail)(&binding));
        let can_fail = fails_itself || bodies().any(crate::can_fail);
        let volatility = if bodies().any(Expr::is_volatile) {
            Volatility::Volatile
        } else {
            Volatility::Immutable
        };
        let captures: usize = closures.iter().map(|closure| closure.captures.len()).sum();
        let signature = Signature::any(binding.args.len() + captures, volatility);
        Ok(Self { kernel: super::kernel_of(binding.name)?, binding, closures, can_fail, signature })
    }

    fn bodies(&self) -> impl Iterator<Item = (&Expr, &Range<usize>)> {
        self.closures.iter().map(|closure| (&closure.body, &closure.captures))
    }
}

impl PartialEq for HigherOrder {
    fn eq(&self, other: &Self) -> bool {
        self.binding == other.binding && self.bodies().eq(other.bodies())
    }
}

impl Eq for HigherOrder {}

impl Hash for HigherOrder {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.binding.name.hash(state);
        self.bodies().for_each(|body| body.hash(state));
    }
}

impl ScalarUDFImpl for HigherOrder {
    fn name(&self) -> &str {
        self.binding.name
    }

    /// DataFusion tells expressions apart by this name.
    fn schema_name(&self, args: &[Expr]) -> DataFusionResult<String> {
        let bodies = self.bodies().map(|(body, _)| body.schema_name().to_string()).join(", ");
        let args = args.iter().map(|arg| arg.schema_name().to_string()).join(", ");
        Ok(format!("{}<{}, {bodies}>({args})", self.binding.name, self.binding.result))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[Arrow]) -> DataFusionResult<Arrow> {
        Ok(self.binding.result.to_arrow())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DataFusionResult<ColumnarValue> {
        let (rows, result) = (call.number_rows, self.binding.result.to_arrow());
        if rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(&result)));
        }
        let mut args: Vec<ArrayRef> =
            call.args.into_iter().map(|arg| spread(arg, rows)).try_collect()?;
        let lambdas = self.closures.iter().map(|closure| {
            let captures = args.get(closure.captures.clone()).unwrap_or_default();
            Lambda::new(closure, captures.to_vec(), rows)
        });
        let lambdas = lambdas.collect::<Result<Vec<_>>>()?;
        args.truncate(self.binding.args.len());
        let memory = Memory::default();
        let input = Input::new(&self.binding, &result, &memory, args, rows);
        let kernel = || conform(&(self.kernel)(&input, &lambdas)?, &result);
        Ok(ColumnarValue::Array(making(false, kernel)?))
    }
}
