//! Statistics of two columns: covariance, correlation and linear regression.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array};
use deltawire_types::{DataType, Result};
use serde::{Deserialize, Serialize};

use super::fold::{Fold, argument};
use super::moments::{Moments, of};
use super::packed::{first_numbers, put_numbers};
use super::{Scope, nullable, resolve};
use crate::call::{Call, Param};
use crate::guard::case;
use crate::input::natives;
use crate::registry::Function;
use crate::{Mode, Typed, errors};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::aggregate("covar_pop", 2..=2, |call, scope| of(call, &scope, Joint::Covariance)),
    Function::aggregate("covar_samp", 2..=2, |call, scope| {
        of(call, &scope, Joint::SampleCovariance)
    }),
    Function::aggregate("corr", 2..=2, |call, scope| {
        let statistic = Joint::Correlation(call.mode);
        of(call, &scope, statistic)
    }),
    Function::aggregate("regr_sxy", 2..=2, |call, scope| of(call, &scope, Joint::Products)),
    Function::aggregate("regr_syy", 2..=2, |call, scope| of(call, &scope, Joint::Squares)),
    Function::aggregate("regr_sxx", 2..=2, |call, scope| of_x(call, &scope, Joint::Squares)),
    Function::aggregate("regr_slope", 2..=2, |call, scope| of_x(call, &scope, Joint::Slope)),
    Function::aggregate("regr_intercept", 2..=2, |call, scope| {
        of_x(call, &scope, Joint::Intercept)
    }),
    Function::aggregate("regr_r2", 2..=2, |call, scope| of(call, &scope, Joint::Determination)),
    Function::aggregate("regr_avgy", 2..=2, |call, scope| average(call, scope, false)),
    Function::aggregate("regr_avgx", 2..=2, |call, scope| average(call, scope, true)),
    Function::aggregate("regr_count", 2..=2, |call, scope| {
        let call = call.expect_each(Param::Numeric)?;
        resolve(Call::new(call.ctx, "count", call.args)?, scope)
    }),
];

/// For a statistic that wants the independent variable first.
fn of_x(call: Call, scope: &Scope, statistic: Joint) -> Result<Typed> {
    let mut call = call.expect_each(Param::Double)?;
    call.args.reverse();
    of(call, scope, statistic)
}

fn average(call: Call, scope: Scope, of_x: bool) -> Result<Typed> {
    let ctx = call.ctx;
    let [y, x] = call.expect_each(Param::Numeric)?.into_args()?;
    let (value, other) = if of_x { (x, y) } else { (y, x) };
    let paired = case(vec![(other.expr.is_not_null(), value.expr)], None);
    resolve(Call::new(ctx, "avg", vec![nullable(paired, value.data_type)])?, scope)
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Joint {
    Covariance,
    SampleCovariance,
    Correlation(Mode),
    Products,
    /// Of the first column.
    Squares,
    /// Of the line that predicts the second column from the first.
    Slope,
    Intercept,
    /// Of the line that predicts the first column from the second.
    Determination,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pairs {
    first: Moments,
    second: Moments,
    /// The sum of the products of the distances from the means.
    products: f64,
}

impl Joint {
    fn of(&self, Pairs { first, second, products }: Pairs) -> Result<Option<f64>> {
        let (count, spread) = (first.count, (first.squares * second.squares).sqrt());
        let slope = (first.squares != 0.0).then(|| products / first.squares);
        Ok(match self {
            _ if count == 0.0 => None,
            Self::SampleCovariance | Self::Correlation(_) if count == 1.0 => None,
            Self::Covariance => Some(products / count),
            Self::SampleCovariance => Some(products / (count - 1.0)),
            Self::Correlation(mode) if spread == 0.0 => mode.fail(errors::divide_by_zero)?,
            Self::Correlation(_) => Some(products / spread),
            Self::Products => Some(products),
            Self::Squares => Some(first.squares),
            Self::Slope => slope,
            Self::Intercept => slope.map(|slope| second.mean - slope * first.mean),
            Self::Determination if second.squares == 0.0 => None,
            Self::Determination if first.squares == 0.0 => Some(1.0),
            Self::Determination => Some((products / spread) * (products / spread)),
        })
    }
}

impl Fold for Joint {
    type State = Pairs;

    fn adder(&self, args: &[ArrayRef]) -> Result<impl Fn(&mut Pairs, usize) -> Result<()>> {
        let firsts = natives::<f64>(argument(args, 0)?)?;
        let seconds = natives::<f64>(argument(args, 1)?)?;
        // Squares that are rounded as the products are make a column's correlation with itself 1.
        let like_products = matches!(self, Self::Correlation(_) | Self::Determination);
        let add = move |moments: &mut Moments, value: f64| {
            let before = *moments;
            moments.add(value);
            if like_products {
                moments.squares = before.squares + (value - before.mean) * (value - moments.mean);
            }
        };
        Ok(move |pairs: &mut Pairs, row: usize| {
            let distance = firsts[row] - pairs.first.mean;
            add(&mut pairs.first, firsts[row]);
            add(&mut pairs.second, seconds[row]);
            pairs.products += distance * (seconds[row] - pairs.second.mean);
            Ok(())
        })
    }

    fn save(&self, pairs: &mut Pairs, out: &mut Vec<u8>) {
        let Pairs { first, second, products } = *pairs;
        put_numbers(out, [first.count, first.mean, first.squares]);
        put_numbers(out, [second.mean, second.squares, products]);
    }

    fn merge(&self, pairs: &mut Pairs, saved: &[u8]) -> Result<()> {
        let [count, mean, squares, second_mean, second_squares, products] = first_numbers(saved);
        let own = pairs.first.count;
        pairs.products += products;
        if count > 0.0 {
            let shift = (second_mean - pairs.second.mean) / (own + count);
            pairs.products += (mean - pairs.first.mean) * shift * own * count;
        }
        pairs.first.merge(Moments::of_squares(count, mean, squares));
        pairs.second.merge(Moments::of_squares(count, second_mean, second_squares));
        Ok(())
    }

    fn finish(&self, groups: &mut [Pairs], _: &DataType) -> Result<ArrayRef> {
        Ok(Arc::new(groups.iter().map(|pairs| self.of(*pairs)).collect::<Result<Float64Array>>()?))
    }
}
