//! Functions that take a lambda.
//!
//! The resolver asks [`lambda_variables`] for the parameters of each lambda, resolves its body with
//! them, and passes the [`lambda`] as an argument. `closure` then makes the call one ordinary
//! function, whose kernel in `kernels` evaluates the body for many elements at a time.

mod closure;
mod kernels;
mod sort;

pub use closure::{PortableLambdas, lambda};
pub(crate) use closure::{can_fail, variable};
use deltawire_types::{DataType, Error, Result};

use super::array::types::array_of;
use super::map::without_repeated_keys;
use crate::call::Call;
use crate::coercion::{wider_type, with_names_of};
use crate::registry::{self, Function};
use crate::{Context, Typed};

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::custom("transform", 2..=2, |call| {
        let (body, nullable) = body_of(&call, 1);
        closure::apply(call, 1, array_of(body, nullable))
    }),
    Function::custom("filter", 2..=2, resolve_filter),
    Function::custom("map_filter", 2..=2, resolve_filter),
    Function::custom("exists", 2..=2, resolve_quantifier),
    Function::custom("forall", 2..=2, resolve_quantifier),
    Function::custom("aggregate", 3..=4, resolve_aggregate)
        .aliases(&["reduce"])
        .named_with_defaults(&["lambdafunction(namedlambdavariable(), namedlambdavariable())"]),
    Function::custom("zip_with", 3..=3, |call| {
        let (body, nullable) = body_of(&call, 2);
        closure::apply(call, 2, array_of(body, nullable))
    }),
    Function::custom("transform_keys", 2..=2, |call| {
        let (ctx, (_, value, nullable)) = (call.ctx, call.pairs(0)?);
        let result = call.map_of(body_of(&call, 1).0, value, nullable)?;
        Ok(without_repeated_keys(ctx, closure::apply(call, 1, result)?))
    })
    .fails(),
    Function::custom("transform_values", 2..=2, |call| {
        let (body, nullable) = body_of(&call, 1);
        let result = call.map_of(call.pairs(0)?.0, body, nullable)?;
        closure::apply(call, 1, result)
    }),
    Function::custom("map_zip_with", 3..=3, resolve_map_zip),
    sort::ARRAY_SORT,
];

pub fn takes_lambdas(name: &str) -> bool {
    registry::find(name).is_some_and(|found| FUNCTIONS.iter().any(|own| own.name == found.name))
}

/// The parameters of the lambda that follows the arguments `before`, or `None` if a value does.
/// `declared` is the number that the query names, and `label` must be unique in the query.
pub fn lambda_variables(
    ctx: &Context,
    name: &str,
    before: &[Typed],
    declared: usize,
    label: &str,
) -> Result<Option<Vec<Typed>>> {
    let Some(function) = registry::find(name) else { return Ok(None) };
    let call = Call { ctx, name, function, args: before.to_vec(), mode: ctx.settings().mode };
    let state = || (call.data_type(1).as_nullable(), true);
    let parameters = match (function.name, before.len()) {
        ("transform" | "filter", 1) if declared == 2 => {
            vec![call.elements(0)?, (DataType::Integer, false)]
        }
        ("transform" | "filter" | "exists" | "forall", 1) => vec![call.elements(0)?],
        ("array_sort", 1) => vec![call.elements(0)?; 2],
        ("aggregate", 2) => vec![state(), call.elements(0)?],
        ("aggregate", 3) => vec![state()],
        ("zip_with", 2) => vec![(call.elements(0)?.0, true), (call.elements(1)?.0, true)],
        ("transform_keys" | "transform_values" | "map_filter", 1) => {
            let (key, value, nullable) = call.pairs(0)?;
            vec![(key, false), (value, nullable)]
        }
        ("map_zip_with", 2) => {
            vec![(common_key(&call)?, false), (call.pairs(0)?.1, true), (call.pairs(1)?.1, true)]
        }
        _ => return Ok(None),
    };
    let variables = parameters.into_iter().enumerate().map(|(index, (data_type, nullable))| {
        variable(format!("{label}.{index}"), data_type, nullable)
    });
    Ok(Some(variables.collect()))
}

fn kernel_of(name: &str) -> Result<closure::Kernel> {
    Ok(match name {
        "transform" => kernels::transform,
        "filter" | "map_filter" => kernels::filter,
        "exists" => kernels::exists,
        "forall" => kernels::forall,
        "aggregate" => kernels::aggregate,
        "zip_with" => kernels::zip_with,
        "transform_keys" => kernels::transform_keys,
        "transform_values" => kernels::transform_values,
        "map_zip_with" => kernels::map_zip_with,
        "array_sort" => sort::by_comparator,
        _ => return Err(Error::internal(format!("The function {name} takes no lambda."))),
    })
}

/// The type of a lambda's result, and whether it may be NULL.
fn body_of(call: &Call, index: usize) -> (DataType, bool) {
    (call.data_type(index).clone(), call.args.get(index).is_some_and(|body| body.nullable))
}

/// No cast is made: the body may differ from `wanted` only in field names, or be a bare NULL.
fn expect_body<'a>(mut call: Call<'a>, index: usize, wanted: &DataType) -> Result<Call<'a>> {
    let shape = |of: &DataType| with_names_of(of, wanted).as_nullable().without_collations();
    let found = call.data_type(index);
    if *found != DataType::Null && shape(found) != shape(wanted) {
        return Err(call.wrong_type(index, wanted));
    }
    if let Some(body) = call.args.get_mut(index) {
        body.data_type = wanted.clone();
    }
    Ok(call)
}

fn resolve_filter(call: Call) -> Result<Typed> {
    let result = call.data_type(0).clone();
    closure::apply(expect_body(call, 1, &DataType::Boolean)?, 1, result)
}

fn resolve_quantifier(call: Call) -> Result<Typed> {
    let (nullable, call) = (call.any_nullable(), expect_body(call, 1, &DataType::Boolean)?);
    Ok(closure::apply(call, 1, DataType::Boolean)?.with_nullable(nullable))
}

fn resolve_aggregate(call: Call) -> Result<Typed> {
    let state = call.data_type(1).as_nullable();
    let call = expect_body(call, 2, &state)?;
    let (result, nullable) = if call.args.len() == 4 { body_of(&call, 3) } else { (state, true) };
    let nullable = nullable || call.args.first().is_some_and(|array| array.nullable);
    Ok(closure::apply(call, 2, result)?.with_nullable(nullable))
}

fn common_key(call: &Call) -> Result<DataType> {
    let (left, right) = (call.pairs(0)?.0, call.pairs(1)?.0);
    let keyed = |key: &DataType| DataType::map(key.clone(), DataType::Null);
    match wider_type(call.ctx, &keyed(&left), &keyed(&right)) {
        Some(DataType::Map { key, .. }) => Ok(key.as_ref().clone()),
        _ => Err(call.mismatch(
            "DATATYPE_MISMATCH.MAP_ZIP_WITH_DIFF_TYPES",
            format_args!("one map has {left} keys, and the other {right}"),
        )),
    }
}

fn resolve_map_zip(mut call: Call) -> Result<Typed> {
    let key = common_key(&call)?;
    for index in 0..2 {
        let (_, value, nullable) = call.pairs(index)?;
        let widened = call.map_of(key.clone(), value, nullable)?;
        call = call.cast(index, &widened)?;
    }
    let (body, nullable) = body_of(&call, 2);
    let result = call.map_of(key, body, nullable)?;
    closure::apply(call, 2, result)
}
