//! Exact percentiles, and what they share with approximate ones.

use arrow::array::{Array, ArrayRef};
use deltawire_types::{DataType, Error, ErrorKind, Result, ScalarValue};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::fold::{Fold, argument};
use super::measure::{arrays, measured, restored};
use super::packed::{put_words, words};
use super::{Scope, null_parameter, out_of_range, require_integral};
use crate::call::{Call, Param};
use crate::coercion::{casts_implicitly, is_datetime};
use crate::input::natives;
use crate::registry::Function;
use crate::time::interval::{DAY_TO_SECOND, YEAR_TO_MONTH};
use crate::{Typed, errors};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::aggregate("percentile", 2..=3, |call, scope| percentile(call, &scope, false, false))
        .named_with_defaults(&["1"]),
    Function::aggregate("median", 1..=1, |mut call, scope| {
        scope.require_whole_partition(&call)?;
        call.args.push(Typed::scalar(ScalarValue::Float64(Some(0.5)), DataType::Double));
        percentile(call, &scope, false, false)
    }),
    Function::aggregate("percentile_cont", 1..=1, |call, scope| within_group(call, &scope, false)),
    Function::aggregate("percentile_disc", 1..=1, |call, scope| within_group(call, &scope, true)),
];

/// Fewer values than this are not worth merging before the end.
const FEW: usize = 4096;

fn within_group(mut call: Call, scope: &Scope, discrete: bool) -> Result<Typed> {
    let (value, order) = scope.only_ordering(&call)?;
    scope.require_whole_partition(&call)?;
    call.args.insert(0, value);
    percentile(call, scope, discrete, order.descending)
}

fn percentile(call: Call, scope: &Scope, discrete: bool, descending: bool) -> Result<Typed> {
    if is_datetime(call.data_type(0)) {
        return Err(call.wrong_type(0, "NUMERIC or an interval"));
    }
    let (call, value, data_type) = measured(call)?;
    let element = match data_type {
        DataType::YearMonthInterval { .. } => YEAR_TO_MONTH,
        DataType::DayTimeInterval { .. } => DAY_TO_SECOND,
        _ => DataType::Double,
    };
    let (call, shares, result) = shares(call, element)?;
    require_integral(&call, 2)?;
    let frequency = call.expect(2, Param::Long)?.args.into_iter().nth(2);
    let args = [value].into_iter().chain(frequency).collect();
    Ok(scope.fold(Percentile { shares, discrete, descending }, args, result))
}

/// The fractions that the second argument asks for, and the type of the answer.
pub(super) fn shares(call: Call, element: DataType) -> Result<(Call, Vec<f64>, DataType)> {
    let array_of =
        |element: DataType| DataType::Array { element: element.into(), contains_null: false };
    let (call, result) = match call.data_type(1).clone() {
        DataType::Array { element: given, .. }
            if casts_implicitly(call.ctx, &given, &DataType::Double) =>
        {
            (call.cast(1, &DataType::array(DataType::Double))?, array_of(element))
        }
        _ => (call.expect(1, Param::Double)?, element),
    };
    let shares = match call.constant(1, "percentage")? {
        Some(ScalarValue::Float64(Some(share))) => vec![share],
        Some(ScalarValue::List(list)) if list.is_valid(0) => {
            let shares = list.value(0);
            if shares.null_count() > 0 {
                return Err(call.wrong_type(1, "ARRAY<DOUBLE> without NULL"));
            }
            natives::<f64>(&shares)?.to_vec()
        }
        _ => return Err(null_parameter(&call, "percentage")),
    };
    match shares.iter().find(|share| !(0.0..=1.0).contains(*share)) {
        Some(share) => Err(out_of_range(&call, "percentage", "[0.0, 1.0]", share)),
        None => Ok((call, shares, result)),
    }
}

/// The answers of each group, which has none if it is empty, as values or as arrays.
pub(super) fn answers(groups: Vec<Vec<f64>>, result: &DataType) -> Result<ArrayRef> {
    let DataType::Array { element, .. } = result else {
        return restored(groups.iter().map(|group| group.first().copied()).collect(), result);
    };
    let elements = restored(groups.iter().flatten().copied().map(Some).collect(), element)?;
    arrays(groups.iter().map(Vec::len).collect(), elements, result)
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Percentile {
    shares: Vec<f64>,
    discrete: bool,
    descending: bool,
}

/// Values, each with how often it came.
#[derive(Debug, Default)]
pub(super) struct Counts {
    values: Vec<(f64, u64)>,
    total: u64,
}

impl Counts {
    fn add(&mut self, value: f64, count: u64) -> Result<()> {
        let total = self.total.checked_add(count);
        self.total = total.ok_or_else(|| errors::overflow(&DataType::Long))?;
        if self.values.len() >= FEW && self.values.len() == self.values.capacity() {
            self.sort();
            self.values.reserve(self.values.len());
        }
        self.values.push((value, count));
        Ok(())
    }

    fn sort(&mut self) {
        self.values.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.values.dedup_by(|next, kept| {
            let is_same = next.0.to_bits() == kept.0.to_bits();
            kept.1 += if is_same { next.1 } else { 0 };
            is_same
        });
    }
}

impl Percentile {
    fn of(&self, counts: &mut Counts) -> Vec<f64> {
        counts.sort();
        let Some(last) = counts.total.checked_sub(1) else { return Vec::new() };
        let mut seen = 0;
        let ends = counts.values.iter().map(|(_, count)| {
            seen += count;
            seen
        });
        let ends = ends.collect_vec();
        let at = |position: f64| {
            let position = (position as u64).min(last);
            let position = if self.descending { last - position } else { position };
            let index = ends.partition_point(|end| *end <= position);
            counts.values.get(index).map_or(f64::NAN, |(value, _)| *value)
        };
        let answer = |share: &f64| {
            if self.discrete {
                return at((share * counts.total as f64).ceil() - 1.0);
            }
            let position = last as f64 * share;
            let (below, above) = (position.floor(), position.ceil());
            let (low, high) = (at(below), at(above));
            if low == high { low } else { (above - position) * low + (position - below) * high }
        };
        self.shares.iter().map(answer).collect()
    }
}

impl Fold for Percentile {
    type State = Counts;

    fn adder(&self, args: &[ArrayRef]) -> Result<impl Fn(&mut Counts, usize) -> Result<()>> {
        let values = natives::<f64>(argument(args, 0)?)?;
        let frequencies = args.get(1).map(|array| natives::<i64>(array)).transpose()?;
        Ok(move |counts: &mut Counts, row: usize| {
            match frequencies.as_ref().map_or(1, |frequencies| frequencies[row]) {
                0 => Ok(()),
                count @ 1.. => counts.add(values[row], count.unsigned_abs()),
                count => Err(negative_frequency(count)),
            }
        })
    }

    fn save(&self, counts: &mut Counts, out: &mut Vec<u8>) {
        counts.sort();
        put_words(out, counts.values.iter().flat_map(|(value, count)| [value.to_bits(), *count]));
    }

    fn merge(&self, counts: &mut Counts, saved: &[u8]) -> Result<()> {
        words(saved).tuples().try_for_each(|(bits, count)| counts.add(f64::from_bits(bits), count))
    }

    fn finish(&self, groups: &mut [Counts], result: &DataType) -> Result<ArrayRef> {
        answers(groups.iter_mut().map(|counts| self.of(counts)).collect(), result)
    }

    fn allocated(counts: &Counts) -> usize {
        counts.values.capacity() * size_of::<(f64, u64)>()
    }
}

fn negative_frequency(count: i64) -> Error {
    let message = format!("A value of `percentile` cannot come {count} times.");
    Error::new(
        ErrorKind::IllegalArgument,
        "NEGATIVE_VALUES_IN_FREQUENCY_EXPRESSION",
        "22003",
        message,
    )
    .with("negativeValue", count)
}
