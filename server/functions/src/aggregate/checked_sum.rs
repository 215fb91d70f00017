//! A sum of `BIGINT`s or decimals that fails when it overflows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, PrimitiveArray};
use arrow::compute::{not, nullif, prep_null_mask_filter};
use arrow::datatypes::{ArrowPrimitiveType, DataType as Arrow, Decimal128Type, Int64Type};
use datafusion::common::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use datafusion::physical_expr::NullState;
use deltawire_types::{DataType, ScalarValue};

use crate::errors;
use crate::input::wrong_array;

pub(super) fn checked_sum(result: DataType) -> Arc<AggregateUDF> {
    Arc::new(CheckedSum { result, signature: Signature::any(1, Volatility::Immutable) }.into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct CheckedSum {
    pub result: DataType,
    signature: Signature,
}

impl AggregateUDFImpl for CheckedSum {
    fn name(&self) -> &str {
        "checked_sum"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[Arrow]) -> Result<Arrow> {
        Ok(self.result.to_arrow())
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let result = self.result.clone();
        Ok(match result {
            DataType::Long => Box::new(Sum::<Int64Type> { result, sum: None }),
            _ => Box::new(Sum::<Decimal128Type> { result, sum: None }),
        })
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        let (result, seen) = (self.result.clone(), NullState::new());
        Ok(match result {
            DataType::Long => Box::new(Sums::<Int64Type> { result, seen, sums: Vec::new() }),
            _ => Box::new(Sums::<Decimal128Type> { result, seen, sums: Vec::new() }),
        })
    }
}

trait Summable: ArrowPrimitiveType + std::fmt::Debug + Send + Sync {
    /// Adds `value`, and tells whether that overflowed.
    fn add(sum: &mut Self::Native, value: Self::Native) -> bool;
}

impl Summable for Int64Type {
    #[inline]
    fn add(sum: &mut i64, value: i64) -> bool {
        let overflowed;
        (*sum, overflowed) = sum.overflowing_add(value);
        overflowed
    }
}

impl Summable for Decimal128Type {
    #[inline]
    fn add(sum: &mut i128, value: i128) -> bool {
        let overflowed;
        (*sum, overflowed) = sum.overflowing_add(value);
        overflowed
    }
}

fn summands<T: Summable>(arrays: &[ArrayRef]) -> Result<&PrimitiveArray<T>> {
    let array =
        arrays.first().ok_or_else(|| deltawire_types::Error::internal("Nothing to sum."))?;
    Ok(array.as_primitive_opt().ok_or_else(|| wrong_array(array))?)
}

fn check(overflowed: bool, result: &DataType) -> Result<()> {
    if overflowed { Err(errors::overflow(result).into()) } else { Ok(()) }
}

#[derive(Debug)]
struct Sum<T: Summable> {
    result: DataType,
    sum: Option<T::Native>,
}

impl<T: Summable> Accumulator for Sum<T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let values = summands::<T>(values)?;
        if values.null_count() == values.len() {
            return Ok(());
        }
        let mut sum = self.sum.unwrap_or_default();
        let add = |overflowed, value| overflowed | T::add(&mut sum, value);
        let overflowed = match values.null_count() {
            0 => values.values().iter().copied().fold(false, add),
            _ => values.iter().flatten().fold(false, add),
        };
        self.sum = Some(sum);
        check(overflowed, &self.result)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::new_primitive::<T>(self.sum, &self.result.to_arrow())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn size(&self) -> usize {
        size_of_val(self)
    }
}

struct Sums<T: Summable> {
    result: DataType,
    seen: NullState,
    sums: Vec<T::Native>,
}

impl<T: Summable> GroupsAccumulator for Sums<T> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.sums.resize(group_count, T::Native::default());
        let (sums, mut overflowed) = (self.sums.as_mut_slice(), false);
        self.seen.accumulate(
            groups,
            summands::<T>(values)?,
            filter,
            group_count,
            |group, value| {
                overflowed |= T::add(&mut sums[group], value);
            },
        );
        check(overflowed, &self.result)
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.update_batch(states, groups, None, group_count)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let sums = emit.take_needed(&mut self.sums).into();
        let sums = PrimitiveArray::<T>::try_new(sums, self.seen.build(emit))?;
        Ok(Arc::new(sums.with_data_type(self.result.to_arrow())))
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit)?])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let sums = summands::<T>(values)?.clone().with_data_type(self.result.to_arrow());
        Ok(vec![match filter {
            None => Arc::new(sums),
            Some(kept) if kept.nulls().is_some() => {
                nullif(&sums, &not(&prep_null_mask_filter(kept))?)?
            }
            Some(kept) => nullif(&sums, &not(kept)?)?,
        }])
    }

    fn size(&self) -> usize {
        self.sums.capacity() * size_of::<T::Native>() + self.seen.size()
    }
}
