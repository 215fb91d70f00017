//! Statistics of one column: variance, skewness, kurtosis, and the product.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array};
use deltawire_types::{DataType, Result};
use serde::{Deserialize, Serialize};

use super::Scope;
use super::fold::{Fold, argument};
use super::packed::{first_numbers, numbers, put_numbers};
use crate::Typed;
use crate::call::{Call, Param};
use crate::input::natives;
use crate::registry::Function;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::aggregate("var_pop", 1..=1, |call, scope| of(call, &scope, Statistic::Variance)),
    Function::aggregate("var_samp", 1..=1, |call, scope| {
        of(call, &scope, Statistic::SampleVariance)
    })
    .aliases(&["variance"]),
    Function::aggregate("stddev_pop", 1..=1, |call, scope| of(call, &scope, Statistic::Deviation)),
    Function::aggregate("stddev_samp", 1..=1, |call, scope| {
        of(call, &scope, Statistic::SampleDeviation)
    })
    .aliases(&["stddev", "std"]),
    Function::aggregate("skewness", 1..=1, |call, scope| of(call, &scope, Statistic::Skewness)),
    Function::aggregate("kurtosis", 1..=1, |call, scope| of(call, &scope, Statistic::Kurtosis)),
    Function::aggregate("product", 1..=1, |call, scope| of(call, &scope, Product)),
];

/// A statistic of arguments that are all read as `DOUBLE`.
pub(super) fn of(call: Call, scope: &Scope, statistic: impl Fold) -> Result<Typed> {
    let args = call.expect_each(Param::Double)?.args;
    Ok(match scope.over {
        Some(_) => scope.fold(statistic, args, DataType::Double),
        None => scope.fold(Merged(statistic), args, DataType::Double),
    })
}

/// Outside a window, Spark always merges a state into an empty one, which makes NaN of an overflow.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Merged<F>(F);

impl<F: Fold> Fold for Merged<F> {
    type State = F::State;

    fn adder(&self, args: &[ArrayRef]) -> Result<impl Fn(&mut F::State, usize) -> Result<()>> {
        self.0.adder(args)
    }

    fn save(&self, state: &mut F::State, out: &mut Vec<u8>) {
        self.0.save(state, out);
    }

    fn merge(&self, state: &mut F::State, saved: &[u8]) -> Result<()> {
        self.0.merge(state, saved)
    }

    fn finish(&self, states: &mut [F::State], result: &DataType) -> Result<ArrayRef> {
        let mut saved = Vec::new();
        for state in states.iter_mut() {
            saved.clear();
            self.0.save(&mut std::mem::take(state), &mut saved);
            self.0.merge(state, &saved)?;
        }
        self.0.finish(states, result)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Statistic {
    Variance,
    SampleVariance,
    Deviation,
    SampleDeviation,
    Skewness,
    Kurtosis,
}

/// The count, the mean, and the sums of the second to fourth powers of the distances from it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Moments {
    pub count: f64,
    pub mean: f64,
    pub squares: f64,
    cubes: f64,
    fourths: f64,
}

impl Moments {
    /// Welford's step, which leaves the higher powers alone.
    pub fn add(&mut self, value: f64) {
        self.count += 1.0;
        let distance = value - self.mean;
        let shift = distance / self.count;
        self.mean += shift;
        self.squares += distance * (distance - shift);
    }

    /// Pébay's formulas for the moments of two sets together.
    pub fn merge(&mut self, other: Self) {
        let (own, a, b) = (*self, self.count, other.count);
        if b == 0.0 {
            return;
        }
        let distance = other.mean - own.mean;
        let shift = distance / (a + b);
        self.count = a + b;
        self.mean = if a == 0.0 { other.mean } else { own.mean + shift * b };
        self.squares = own.squares + other.squares + distance * shift * a * b;
        self.cubes = own.cubes
            + other.cubes
            + shift * shift * distance * a * b * (a - b)
            + 3.0 * shift * (a * other.squares - b * own.squares);
        self.fourths = own.fourths
            + other.fourths
            + shift * shift * shift * distance * a * b * (a * a - a * b + b * b)
            + 6.0 * shift * shift * (a * a * other.squares + b * b * own.squares)
            + 4.0 * shift * (a * other.cubes - b * own.cubes);
    }

    pub fn of_squares(count: f64, mean: f64, squares: f64) -> Self {
        Self { count, mean, squares, ..Self::default() }
    }
}

impl Statistic {
    fn of(&self, Moments { count, squares, cubes, fourths, .. }: Moments) -> Option<f64> {
        let whole = (count > 0.0).then(|| squares / count);
        let sample = (count > 1.0).then(|| squares / (count - 1.0));
        match self {
            Self::Variance => whole,
            Self::SampleVariance => sample,
            Self::Deviation => whole.map(f64::sqrt),
            Self::SampleDeviation => sample.map(f64::sqrt),
            _ if squares == 0.0 => None,
            Self::Skewness => Some(count.sqrt() * cubes / (squares * squares * squares).sqrt()),
            Self::Kurtosis => Some(count * fourths / (squares * squares) - 3.0),
        }
    }
}

impl Fold for Statistic {
    type State = Moments;

    fn adder(&self, args: &[ArrayRef]) -> Result<impl Fn(&mut Moments, usize) -> Result<()>> {
        let values = natives::<f64>(argument(args, 0)?)?;
        let has_higher_powers = matches!(self, Self::Skewness | Self::Kurtosis);
        Ok(move |moments: &mut Moments, row: usize| {
            if has_higher_powers {
                let mut one = Moments::default();
                one.add(values[row]);
                moments.merge(one);
            } else {
                moments.add(values[row]);
            }
            Ok(())
        })
    }

    fn save(&self, moments: &mut Moments, out: &mut Vec<u8>) {
        let Moments { count, mean, squares, cubes, fourths } = *moments;
        put_numbers(out, [count, mean, squares, cubes, fourths]);
    }

    fn merge(&self, moments: &mut Moments, saved: &[u8]) -> Result<()> {
        let [count, mean, squares, cubes, fourths] = first_numbers(saved);
        moments.merge(Moments { count, mean, squares, cubes, fourths });
        Ok(())
    }

    fn finish(&self, groups: &mut [Moments], _: &DataType) -> Result<ArrayRef> {
        Ok(Arc::new(groups.iter().map(|moments| self.of(*moments)).collect::<Float64Array>()))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Product;

impl Fold for Product {
    type State = Option<f64>;

    fn adder(&self, args: &[ArrayRef]) -> Result<impl Fn(&mut Option<f64>, usize) -> Result<()>> {
        let values = natives::<f64>(argument(args, 0)?)?;
        Ok(move |product: &mut Option<f64>, row: usize| {
            *product.get_or_insert(1.0) *= values[row];
            Ok(())
        })
    }

    fn save(&self, product: &mut Option<f64>, out: &mut Vec<u8>) {
        put_numbers(out, *product);
    }

    fn merge(&self, product: &mut Option<f64>, saved: &[u8]) -> Result<()> {
        numbers(saved).for_each(|factor| *product.get_or_insert(1.0) *= factor);
        Ok(())
    }

    fn finish(&self, products: &mut [Option<f64>], _: &DataType) -> Result<ArrayRef> {
        Ok(Arc::new(products.iter().copied().collect::<Float64Array>()))
    }
}
