//! `min`, `max`, `min_by` and `max_by`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType as Arrow, Field, FieldRef};
use datafusion::common::Result as DataFusionResult;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Signature, Volatility};
use deltawire_types::{DataType, Error, Result, ScalarValue};

use super::{Scope, nullable};
use crate::call::Call;
use crate::collation::collation_key;
use crate::input::is_valid;
use crate::registry::Function;
use crate::scalar::comparison::comparator;
use crate::{Settings, Typed, cast};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::aggregate("min", 1..=1, |call, scope| extreme(call, scope, false)),
    Function::aggregate("max", 1..=1, |call, scope| extreme(call, scope, true)),
    Function::aggregate("min_by", 2..=3, |call, scope| extreme_by(call, scope, false)),
    Function::aggregate("max_by", 2..=3, |call, scope| extreme_by(call, scope, true)),
    TO_RANK,
    FROM_RANK,
];

/// DataFusion's `min` and `max` mishandle NaN and infinity, so they get integers in the same order.
const TO_RANK: Function = Function::internal("float_rank", |input| {
    input.unary(|value: f64| flip(if value.is_nan() { f64::NAN } else { value }.to_bits() as i64))
});
const FROM_RANK: Function = Function::internal("ranked_float", |input| {
    input.unary(|rank: i64| f64::from_bits(flip(rank) as u64))
});

/// Reverses the order of negative numbers, whose bits grow as they fall.
fn flip(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

fn extreme(mut call: Call, scope: Scope, greatest: bool) -> Result<Typed> {
    let (ctx, data_type) = (call.ctx, call.data_type(0).clone());
    if data_type.is_nested() || data_type.is_collated() || data_type == DataType::Null {
        call.args.extend_from_within(..);
        return extreme_by(call, scope, greatest);
    }
    call.require_ordering(&data_type)?;
    let [value] = call.into_args()?;
    let (function, scope) =
        (if greatest { max_udaf() } else { min_udaf() }, scope.without_distinct());
    if !data_type.is_floating() {
        return Ok(nullable(scope.apply(function, vec![value.expr]), data_type));
    }
    let rank =
        TO_RANK.apply(Settings::NONE, vec![cast(ctx, value, &DataType::Double)?], DataType::Long);
    let best = nullable(scope.apply(function, vec![rank.expr]), DataType::Long);
    cast(ctx, FROM_RANK.apply(Settings::NONE, vec![best], DataType::Double), &data_type)
}

fn extreme_by(call: Call, scope: Scope, greatest: bool) -> Result<Typed> {
    call.require_ordering(call.data_type(1))?;
    if call.args.len() == 3 {
        return super::top::resolve(call, &scope, greatest);
    }
    let [value, key] = call.into_args()?;
    let function = ExtremeBy::new(greatest);
    let args = vec![value.expr, collation_key(key).expr];
    Ok(nullable(
        scope.without_distinct().apply_afresh(Arc::new(function.into()), args),
        value.data_type,
    ))
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct ExtremeBy {
    pub greatest: bool,
    signature: Signature,
}

impl ExtremeBy {
    pub fn new(greatest: bool) -> Self {
        Self { greatest, signature: Signature::any(2, Volatility::Immutable) }
    }
}

impl AggregateUDFImpl for ExtremeBy {
    fn name(&self) -> &str {
        if self.greatest { "max_by" } else { "min_by" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, args: &[Arrow]) -> DataFusionResult<Arrow> {
        Ok(pair(args)?.0.clone())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> DataFusionResult<Vec<FieldRef>> {
        let state = args.input_fields.iter().zip(["value", "key"]).map(|(input, part)| {
            Arc::new(Field::new(format!("{}[{part}]", args.name), input.data_type().clone(), true))
        });
        Ok(state.collect())
    }

    fn accumulator(&self, args: AccumulatorArgs) -> DataFusionResult<Box<dyn Accumulator>> {
        let (value, key) = pair(args.expr_fields)?;
        Ok(Box::new(Best {
            greatest: self.greatest,
            value: ScalarValue::try_new_null(value.data_type())?,
            key: ScalarValue::try_new_null(key.data_type())?,
        }))
    }
}

fn pair<T>(items: &[T]) -> Result<(&T, &T)> {
    match items {
        [value, key] => Ok((value, key)),
        _ => Err(Error::internal("A value and a key were expected.")),
    }
}

/// Among equal keys the last wins.
#[derive(Debug)]
struct Best {
    greatest: bool,
    value: ScalarValue,
    key: ScalarValue,
}

impl Accumulator for Best {
    fn update_batch(&mut self, arrays: &[ArrayRef]) -> DataFusionResult<()> {
        let (values, keys) = pair(arrays)?;
        let directed =
            |order: std::cmp::Ordering| if self.greatest { order } else { order.reverse() };
        let (order, nulls) = (comparator(keys, keys)?, keys.logical_nulls());
        let rows = (0..keys.len()).filter(|row| is_valid(nulls.as_ref(), *row));
        let Some(row) = rows.max_by(|a, b| directed(order(*a, *b))) else { return Ok(()) };
        if self.key.is_null() || directed(comparator(keys, &self.key.to_array()?)?(row, 0)).is_ge()
        {
            self.value = ScalarValue::try_from_array(values, row)?.compacted();
            self.key = ScalarValue::try_from_array(keys, row)?.compacted();
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> DataFusionResult<()> {
        self.update_batch(states)
    }

    fn evaluate(&mut self) -> DataFusionResult<ScalarValue> {
        Ok(self.value.clone())
    }

    fn state(&mut self) -> DataFusionResult<Vec<ScalarValue>> {
        Ok(vec![self.value.clone(), self.key.clone()])
    }

    fn size(&self) -> usize {
        self.value.size() + self.key.size()
    }
}
