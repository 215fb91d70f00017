//! `histogram_numeric`, by the streaming method of Ben-Haim and Tom-Tov.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array};
use deltawire_types::{DataType, Error, Result, StructField};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::fold::{Fold, argument};
use super::measure::{arrays, measured, restored};
use super::packed::{numbers, put_numbers};
use super::{Scope, whole_parameter};
use crate::Typed;
use crate::call::{Call, Param};
use crate::input::natives;
use crate::nested::build_struct;
use crate::registry::Function;

pub(super) const FUNCTIONS: &[Function] =
    &[Function::aggregate("histogram_numeric", 2..=2, resolve)];

fn resolve(call: Call, scope: Scope) -> Result<Typed> {
    let (call, value, centre) = measured(call.expect(1, Param::Int)?)?;
    let most = whole_parameter(&call, 1, "nb", 2..=i32::MAX.into())?.unwrap_or(2);
    let bin = [
        StructField::new("x", centre.clone(), true),
        StructField::new("y", DataType::Double, true),
    ];
    let result = DataType::array(DataType::Struct(bin.into_iter().collect()));
    Ok(scope.fold(Histogram { most, centre }, vec![value], result))
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Histogram {
    most: usize,
    centre: DataType,
}

#[derive(Debug, Default)]
pub(super) struct Bins {
    /// Centres, in order, with their heights.
    bins: Vec<(f64, f64)>,
    ties: JavaRandom,
}

impl Bins {
    /// Joins the closest neighbours until `most` bins are left.
    fn reduce_to(&mut self, most: usize) {
        while self.bins.len() > most {
            let mut gaps = self.bins.iter().tuple_windows().map(|(a, b)| b.0 - a.0).enumerate();
            let Some((mut at, mut least)) = gaps.next() else { return };
            let mut equals = 1.0;
            for (position, gap) in gaps {
                if gap < least {
                    (at, least, equals) = (position, gap, 1.0);
                } else if gap == least {
                    equals += 1.0;
                    if self.ties.uniform() <= 1.0 / equals {
                        at = position;
                    }
                }
            }
            let (next_centre, next_height) = self.bins.remove(at + 1);
            if let Some((centre, height)) = self.bins.get_mut(at) {
                let total = *height + next_height;
                *centre = *centre * (*height / total) + next_centre / total * next_height;
                *height = total;
            }
        }
    }
}

impl Fold for Histogram {
    type State = Bins;

    fn adder(&self, args: &[ArrayRef]) -> Result<impl Fn(&mut Bins, usize) -> Result<()>> {
        let values = natives::<f64>(argument(args, 0)?)?;
        Ok(move |state: &mut Bins, row: usize| {
            let value = values[row];
            let at = state.bins.partition_point(|(centre, _)| centre.total_cmp(&value).is_lt());
            match state.bins.get_mut(at) {
                Some((centre, height)) if *centre == value => *height += 1.0,
                _ => state.bins.insert(at, (value, 1.0)),
            }
            state.reduce_to(self.most);
            Ok(())
        })
    }

    fn save(&self, state: &mut Bins, out: &mut Vec<u8>) {
        put_numbers(out, state.bins.iter().flat_map(|(centre, height)| [*centre, *height]));
    }

    fn merge(&self, state: &mut Bins, saved: &[u8]) -> Result<()> {
        state.bins.extend(numbers(saved).tuples::<(f64, f64)>());
        state.bins.sort_by(|a, b| a.0.total_cmp(&b.0));
        state.reduce_to(self.most);
        Ok(())
    }

    fn finish(&self, groups: &mut [Bins], result: &DataType) -> Result<ArrayRef> {
        let DataType::Array { element, .. } = result else {
            return Err(Error::internal("A histogram is an array."));
        };
        let all = || groups.iter().flat_map(|state| &state.bins);
        let centres = restored(all().map(|bin| Some(bin.0)).collect(), &self.centre)?;
        let heights: ArrayRef = Arc::new(Float64Array::from(all().map(|bin| bin.1).collect_vec()));
        let bins = build_struct(&element.to_arrow(), vec![centres, heights], None, all().count())?;
        arrays(groups.iter().map(|state| state.bins.len()).collect(), Arc::new(bins), result)
    }

    fn allocated(state: &Bins) -> usize {
        state.bins.capacity() * size_of::<(f64, f64)>()
    }
}

/// `java.util.Random`, with the seed by which Spark breaks ties.
#[derive(Debug)]
struct JavaRandom(u64);

impl JavaRandom {
    const MULTIPLIER: u64 = 0x0005_DEEC_E66D;

    fn bits(&mut self, count: u32) -> u64 {
        self.0 = self.0.wrapping_mul(Self::MULTIPLIER).wrapping_add(11) & ((1 << 48) - 1);
        self.0 >> (48 - count)
    }

    fn uniform(&mut self) -> f64 {
        ((self.bits(26) << 27) + self.bits(27)) as f64 / (1_u64 << 53) as f64
    }
}

impl Default for JavaRandom {
    fn default() -> Self {
        Self(31_183 ^ Self::MULTIPLIER)
    }
}
