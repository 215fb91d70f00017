//! Aggregates of bits, and bitmaps of 32,768 bits.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray};
use deltawire_types::{DataType, Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::fold::{Fold, argument};
use super::packed::{put_words, words};
use super::{Scope, require_integral};
use crate::call::Call;
use crate::call::Param::Long;
use crate::input::{Input, build, natives, wrong_array};
use crate::registry::Function;
use crate::scalar::with_integer;
use crate::{Typed, errors};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::aggregate("bit_and", 1..=1, |call, scope| bitwise(call, scope, Bitwise::And)),
    Function::aggregate("bit_or", 1..=1, |call, scope| bitwise(call, scope, Bitwise::Or)),
    Function::aggregate("bit_xor", 1..=1, |call, scope| bitwise(call, scope, Bitwise::Xor)),
    Function::aggregate("bitmap_construct_agg", 1..=1, |call, scope| {
        Ok(bitmap(call.expect(0, Long)?, scope, Bitmap::OfPositions))
    }),
    Function::aggregate("bitmap_or_agg", 1..=1, |call, scope| {
        Ok(bitmap(binary(call)?, scope, Bitmap::Union))
    }),
    Function::aggregate("bitmap_and_agg", 1..=1, |call, scope| {
        Ok(bitmap(binary(call)?, scope, Bitmap::Intersection))
    }),
    Function::custom("bitmap_count", 1..=1, |call| binary(call)?.finish(DataType::Long))
        .kernel(count),
    Function::fixed("bitmap_bucket_number", &[Long], Long, |input| {
        input.unary(|value: i64| if value > 0 { 1 + (value - 1) / BITS } else { value / BITS })
    }),
    Function::fixed("bitmap_bit_position", &[Long], Long, |input| {
        input.unary(|value: i64| if value > 0 { (value - 1) % BITS } else { -(value % BITS) })
    }),
];

const BYTES: usize = 4096;
const BITS: i64 = 8 * BYTES as i64;

fn bitwise(call: Call, scope: Scope, op: Bitwise) -> Result<Typed> {
    require_integral(&call, 0)?;
    let given = call.data_type(0).clone();
    let result = if given == DataType::Null { DataType::Integer } else { given };
    let scope = if matches!(op, Bitwise::Xor) { scope } else { scope.without_distinct() };
    Ok(scope.fold(op, call.expect(0, Long)?.args, result))
}

fn binary(call: Call) -> Result<Call> {
    if *call.data_type(0) == DataType::Binary {
        Ok(call)
    } else {
        Err(call.wrong_type(0, DataType::Binary))
    }
}

fn bitmap(call: Call, scope: Scope, kind: Bitmap) -> Typed {
    scope.without_distinct().fold(kind, call.args, DataType::Binary).with_nullable(false)
}

fn count(input: &Input) -> Result<ArrayRef> {
    let bytes = input.bytes(0)?;
    input.map(|row| Ok(Some(bytes(row).iter().map(|it| i64::from(it.count_ones())).sum::<i64>())))
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Bitwise {
    And,
    Or,
    Xor,
}

impl Bitwise {
    fn add(&self, state: &mut Option<u64>, value: u64) {
        *state = Some(state.map_or(value, |bits| match self {
            Self::And => bits & value,
            Self::Or => bits | value,
            Self::Xor => bits ^ value,
        }));
    }
}

impl Fold for Bitwise {
    type State = Option<u64>;

    fn adder(&self, args: &[ArrayRef]) -> Result<impl Fn(&mut Option<u64>, usize) -> Result<()>> {
        let values = natives::<u64>(argument(args, 0)?)?;
        Ok(move |state: &mut Option<u64>, row: usize| {
            self.add(state, values[row]);
            Ok(())
        })
    }

    fn save(&self, state: &mut Option<u64>, out: &mut Vec<u8>) {
        put_words(out, *state);
    }

    fn merge(&self, state: &mut Option<u64>, saved: &[u8]) -> Result<()> {
        words(saved).for_each(|bits| self.add(state, bits));
        Ok(())
    }

    fn finish(&self, states: &mut [Option<u64>], result: &DataType) -> Result<ArrayRef> {
        with_integer!(result, N => {
            build(states.len(), None, &result.to_arrow(), |row| Ok(states[row].map(|it| it as N)))
        })
    }
}

/// Its state lacks the zero bytes at the end, and is `None` before the first row.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Bitmap {
    OfPositions,
    Union,
    Intersection,
}

impl Bitmap {
    fn combine(&self, state: &mut Option<Vec<u8>>, other: &[u8]) {
        let other = other.get(..BYTES).unwrap_or(other);
        match (state.as_mut(), self) {
            (None, _) => *state = Some(other.to_vec()),
            (Some(own), Self::Intersection) => {
                own.truncate(other.len());
                own.iter_mut().zip(other).for_each(|(own, other)| *own &= other);
            }
            (Some(own), _) => {
                own.resize(own.len().max(other.len()), 0);
                own.iter_mut().zip(other).for_each(|(own, other)| *own |= other);
            }
        }
    }
}

fn set(bitmap: &mut Vec<u8>, position: i64) -> Result<()> {
    if !(0..BITS).contains(&position) {
        let message = format!("A bitmap has the positions 0 to {}, but not {position}.", BITS - 1);
        let error =
            Error::new(ErrorKind::IndexOutOfBounds, "INVALID_BITMAP_POSITION", "22003", message);
        return Err(error
            .with("bitPosition", position)
            .with("bitmapNumBytes", BYTES)
            .with("bitmapNumBits", BITS));
    }
    let byte = position as usize / 8;
    bitmap.resize(bitmap.len().max(byte + 1), 0);
    bitmap[byte] |= 1 << (position % 8);
    Ok(())
}

impl Fold for Bitmap {
    type State = Option<Vec<u8>>;

    fn adder(&self, args: &[ArrayRef]) -> Result<impl Fn(&mut Self::State, usize) -> Result<()>> {
        let array = argument(args, 0)?;
        let (bitmaps, positions) = (array.as_binary_opt::<i32>(), natives::<i64>(array).ok());
        Ok(move |state: &mut Option<Vec<u8>>, row: usize| match (bitmaps, &positions) {
            (Some(bitmaps), _) => {
                self.combine(state, bitmaps.value(row));
                Ok(())
            }
            (_, Some(positions)) => set(state.get_or_insert_default(), positions[row]),
            _ => Err(wrong_array(array)),
        })
    }

    fn save(&self, state: &mut Self::State, out: &mut Vec<u8>) {
        if let Some(bitmap) = state {
            out.push(1);
            out.extend_from_slice(bitmap);
        }
    }

    fn merge(&self, state: &mut Self::State, saved: &[u8]) -> Result<()> {
        if let Some((_, bitmap)) = saved.split_first() {
            self.combine(state, bitmap);
        }
        Ok(())
    }

    fn finish(&self, states: &mut [Self::State], _: &DataType) -> Result<ArrayRef> {
        if i32::try_from(states.len() * BYTES).is_err() {
            return Err(errors::too_large("over 2 GiB of bitmaps"));
        }
        let whole = states.iter().map(|state| {
            let is_full = state.is_none() && matches!(self, Self::Intersection);
            let mut bitmap = state.clone().unwrap_or_default();
            bitmap.resize(BYTES, if is_full { 0xff } else { 0 });
            bitmap
        });
        Ok(Arc::new(BinaryArray::from_iter_values(whole)))
    }

    fn allocated(state: &Self::State) -> usize {
        state.as_ref().map_or(0, Vec::capacity)
    }
}
