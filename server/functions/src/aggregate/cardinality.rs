//! `approx_count_distinct`, by HyperLogLog++ over the hash that Spark uses.

use std::f64::consts::LN_2;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use deltawire_types::{DataType, Error, Result, ScalarValue};
use serde::{Deserialize, Serialize};

use super::fold::{Fold, argument};
use super::packed::{put_words, words};
use super::{Scope, nullable};
use crate::call::{Call, Param};
use crate::guard::case;
use crate::input::natives;
use crate::registry::Function;
use crate::{Typed, normalize_key};

pub(super) const FUNCTIONS: &[Function] =
    &[Function::aggregate("approx_count_distinct", 1..=2, resolve)
        .named_by(|name, args| format!("{name}({})", args.first().map_or("", String::as_str)))];

const DEFAULT_DEVIATION: f64 = 0.05;
/// A group's registers then take 64 MiB.
const MOST_BITS: f64 = 26.0;

fn resolve(call: Call, scope: Scope) -> Result<Typed> {
    let mut call = call.expect(1, Param::Double)?;
    let deviation = match call.constant(1, "relativeSD")? {
        None => DEFAULT_DEVIATION,
        Some(ScalarValue::Float64(Some(deviation))) => deviation,
        Some(_) => f64::NAN,
    };
    let bits = (2.0 * (1.106 / deviation).ln() / LN_2).ceil();
    if !(4.0..=MOST_BITS).contains(&bits) {
        let message = "The deviation of `approx_count_distinct` must be from 0.00014 to 0.39.";
        return Err(Error::analysis("FAILED_FUNCTION_CALL", "38000", message)
            .with("funcName", "`approx_count_distinct`"));
    }
    call.args.truncate(1);
    let ctx = call.ctx;
    let [mut value] = call.into_args()?;
    let is_present = value.expr.clone().is_not_null();
    if value.data_type.contains(&|part| matches!(part, DataType::Map { .. })) {
        value = crate::cast(ctx, value, &DataType::String)?;
    }
    let hash = crate::call(ctx, "xxhash64", vec![normalize_key(value)])?;
    let hash = nullable(case(vec![(is_present, hash.expr)], None), DataType::Long);
    let sketch = Sketch { bits: bits as u32 };
    Ok(scope.without_distinct().fold(sketch, vec![hash], DataType::Long).with_nullable(false))
}

/// The first `bits` of a hash choose a register, which keeps the highest rank of the other bits.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Sketch {
    bits: u32,
}

/// A small group lists its entries, each a register above a byte of rank, until all registers
/// take less room.
#[derive(Debug, Default)]
pub(super) struct Registers {
    listed: Vec<u64>,
    all: Vec<u8>,
}

impl Registers {
    fn entries(&mut self) -> impl Iterator<Item = u64> {
        self.listed.sort_unstable_by(|a, b| b.cmp(a));
        self.listed.dedup_by_key(|entry| *entry >> 8);
        let all = self.all.iter().zip(0_u64..).filter(|(rank, _)| **rank > 0);
        all.map(|(rank, at)| (at << 8) | u64::from(*rank)).chain(self.listed.iter().copied())
    }
}

impl Sketch {
    fn size(&self) -> usize {
        1 << self.bits
    }

    fn add(&self, registers: &mut Registers, entry: u64) {
        if let Some(rank) = registers.all.get_mut((entry >> 8) as usize) {
            *rank = (*rank).max(entry as u8);
            return;
        }
        registers.listed.push(entry);
        if registers.listed.len() * size_of::<u64>() >= self.size() {
            registers.all = vec![0; self.size()];
            for entry in std::mem::take(&mut registers.listed) {
                self.add(registers, entry);
            }
        }
    }

    fn estimate(&self, registers: &mut Registers) -> f64 {
        let size = self.size() as f64;
        let (mut empty, mut sum) = (size, 0.0);
        for entry in registers.entries() {
            empty -= 1.0;
            sum += 0.5_f64.powi((entry & 0xff) as i32);
        }
        let correction = match self.bits {
            4 => 0.673,
            5 => 0.697,
            6 => 0.709,
            _ => 0.7213 / (1.0 + 1.079 / size),
        };
        let raw = correction * size * size / (sum + empty);
        if empty > 0.0 && raw <= 2.5 * size {
            size * (size / empty).ln()
        } else if self.bits < 19 && raw < 5.0 * size {
            size * (0..10).fold(raw / size, |load, _| raw / size - bias(load))
        } else {
            raw
        }
    }
}

/// By how much the raw estimate exceeds a true `load`, both in values for each register.
fn bias(load: f64) -> f64 {
    let at_most = |rank: i32| if rank < 0 { 0.0 } else { (-load * 0.5_f64.powi(rank)).exp() };
    let mean: f64 =
        (0..64).map(|rank| 0.5_f64.powi(rank) * (at_most(rank) - at_most(rank - 1))).sum();
    1.0 / (2.0 * LN_2 * mean) - load
}

impl Fold for Sketch {
    type State = Registers;

    fn adder(&self, args: &[ArrayRef]) -> Result<impl Fn(&mut Registers, usize) -> Result<()>> {
        let hashes = natives::<u64>(argument(args, 0)?)?;
        Ok(move |registers: &mut Registers, row: usize| {
            let hash = hashes[row];
            let rank = (hash << self.bits).leading_zeros().min(64 - self.bits) + 1;
            self.add(registers, ((hash >> (64 - self.bits)) << 8) | u64::from(rank));
            Ok(())
        })
    }

    fn save(&self, registers: &mut Registers, out: &mut Vec<u8>) {
        put_words(out, registers.entries());
    }

    fn merge(&self, registers: &mut Registers, saved: &[u8]) -> Result<()> {
        words(saved).for_each(|entry| self.add(registers, entry));
        Ok(())
    }

    fn finish(&self, groups: &mut [Registers], _: &DataType) -> Result<ArrayRef> {
        let counts = groups.iter_mut().map(|registers| self.estimate(registers).round() as i64);
        Ok(Arc::new(Int64Array::from_iter_values(counts)))
    }

    fn allocated(registers: &Registers) -> usize {
        registers.listed.capacity() * size_of::<u64>() + registers.all.capacity()
    }
}
