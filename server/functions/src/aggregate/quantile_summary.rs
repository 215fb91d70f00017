//! `approx_percentile`, by the summary of Greenwald and Khanna.
//!
//! Values are taken in and thinned out at the same points as in Spark, as the answers depend on it.

use arrow::array::ArrayRef;
use deltawire_types::{DataType, Result};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::fold::{Fold, argument};
use super::measure::measured;
use super::packed::{put_words, words};
use super::percentile::{answers, shares};
use super::{Scope, whole_parameter};
use crate::Typed;
use crate::call::Call;
use crate::input::natives;
use crate::registry::Function;

pub(super) const FUNCTIONS: &[Function] =
    &[Function::aggregate("approx_percentile", 2..=3, resolve)
        .aliases(&["percentile_approx"])
        .named_with_defaults(&["10000"])];

const DEFAULT_ACCURACY: usize = 10_000;
const MOST_WAITING: usize = 50_000;
const THIN_OUT_FROM: usize = 10_000;

fn resolve(call: Call, scope: Scope) -> Result<Typed> {
    let (call, value, data_type) = measured(call)?;
    let (call, shares, result) = shares(call, data_type)?;
    let accuracy = whole_parameter(&call, 2, "accuracy", 1..=i32::MAX.into())?;
    let error = 1.0 / accuracy.unwrap_or(DEFAULT_ACCURACY) as f64;
    Ok(scope.fold(Quantiles { shares, error }, vec![value], result))
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Quantiles {
    shares: Vec<f64>,
    /// How far a rank may be off, as a share of the count.
    error: f64,
}

#[derive(Debug, Default)]
pub(super) struct Summary {
    samples: Vec<Sample>,
    /// Of the values that the samples stand for.
    count: u64,
    waiting: Vec<f64>,
    has_grown: bool,
}

#[derive(Clone, Copy, Debug)]
struct Sample {
    value: f64,
    /// Its lowest possible rank, less that of the sample before.
    step: u64,
    /// Its highest possible rank, less its lowest.
    doubt: u64,
}

impl Quantiles {
    fn allowance(&self, count: u64) -> f64 {
        2.0 * self.error * count as f64
    }

    fn take_in(&self, summary: &mut Summary) {
        let mut waiting = std::mem::take(&mut summary.waiting);
        waiting.sort_unstable_by(f64::total_cmp);
        let mut old = std::mem::take(&mut summary.samples).into_iter().peekable();
        for (position, value) in waiting.iter().enumerate() {
            summary.samples.extend(old.peeking_take_while(|it| it.value.total_cmp(value).is_le()));
            summary.count += 1;
            let is_greatest = old.peek().is_none() && position + 1 == waiting.len();
            let is_certain = summary.samples.is_empty() || is_greatest;
            let doubt = if is_certain { 0 } else { self.allowance(summary.count) as u64 };
            summary.samples.push(Sample { value: *value, step: 1, doubt });
        }
        summary.samples.extend(old);
    }

    /// From the greatest down, a sample swallows those before it while the error allows.
    fn thin_out(&self, summary: &mut Summary) {
        let allowance = self.allowance(summary.count);
        let Some((least, rest)) = summary.samples.split_first() else { return };
        let mut kept: Vec<Sample> = Vec::new();
        for sample in rest.iter().rev() {
            match kept.last_mut() {
                Some(next) if ((sample.step + next.step + next.doubt) as f64) < allowance => {
                    next.step += sample.step;
                }
                _ => kept.push(*sample),
            }
        }
        kept.push(*least);
        kept.reverse();
        (summary.samples, summary.has_grown) = (kept, false);
    }

    fn settle(&self, summary: &mut Summary) {
        if summary.has_grown {
            self.take_in(summary);
            self.thin_out(summary);
        }
    }

    fn of(&self, summary: &mut Summary) -> Vec<f64> {
        self.settle(summary);
        let samples = &summary.samples;
        let (Some(least), Some(greatest)) = (samples.first(), samples.last()) else {
            return Vec::new();
        };
        let slack = samples.iter().map(|it| it.step + it.doubt).max().unwrap_or_default() / 2;
        let answer = |share: &f64| {
            let (rank, mut lowest) = ((share * summary.count as f64).ceil() as u64, 0);
            let fits = |sample: &&Sample| {
                lowest += sample.step;
                lowest + sample.doubt <= rank + slack && rank <= lowest + slack
            };
            if *share <= self.error {
                least.value
            } else if *share >= 1.0 - self.error {
                greatest.value
            } else {
                samples.iter().find(fits).unwrap_or(greatest).value
            }
        };
        self.shares.iter().map(answer).collect()
    }
}

impl Fold for Quantiles {
    type State = Summary;

    fn adder(&self, args: &[ArrayRef]) -> Result<impl Fn(&mut Summary, usize) -> Result<()>> {
        let values = natives::<f64>(argument(args, 0)?)?;
        Ok(move |summary: &mut Summary, row: usize| {
            summary.waiting.push(values[row]);
            summary.has_grown = true;
            if summary.waiting.len() >= MOST_WAITING {
                self.take_in(summary);
                if summary.samples.len() >= THIN_OUT_FROM {
                    self.thin_out(summary);
                }
            }
            Ok(())
        })
    }

    fn save(&self, summary: &mut Summary, out: &mut Vec<u8>) {
        self.settle(summary);
        put_words(
            out,
            summary.samples.iter().flat_map(|it| [it.value.to_bits(), it.step, it.doubt]),
        );
    }

    /// A sample that lies among the other side's takes on that side's doubt.
    fn merge(&self, summary: &mut Summary, saved: &[u8]) -> Result<()> {
        let sample = |(bits, step, doubt)| Sample { value: f64::from_bits(bits), step, doubt };
        let other = words(saved).tuples::<(u64, u64, u64)>().map(sample).collect_vec();
        let count: u64 = other.iter().map(|sample| sample.step).sum();
        self.settle(summary);
        if count == 0 {
            return Ok(());
        }
        if summary.count == 0 {
            (summary.samples, summary.count) = (other, count);
            return Ok(());
        }
        let own = std::mem::take(&mut summary.samples);
        let (mut left, mut right) = (0, 0);
        while let (Some(a), Some(b)) = (own.get(left), other.get(right)) {
            let (sample, others_before, others) = if a.value.total_cmp(&b.value).is_lt() {
                left += 1;
                (a, right, count)
            } else {
                right += 1;
                (b, left, summary.count)
            };
            let added = if others_before > 0 { self.allowance(others) as u64 } else { 0 };
            summary.samples.push(Sample { doubt: sample.doubt + added, ..*sample });
        }
        summary.samples.extend(own.into_iter().skip(left).chain(other.into_iter().skip(right)));
        summary.count += count;
        self.thin_out(summary);
        Ok(())
    }

    fn finish(&self, groups: &mut [Summary], result: &DataType) -> Result<ArrayRef> {
        answers(groups.iter_mut().map(|summary| self.of(summary)).collect(), result)
    }

    fn allocated(summary: &Summary) -> usize {
        summary.samples.capacity() * size_of::<Sample>()
            + summary.waiting.capacity() * size_of::<f64>()
    }
}
