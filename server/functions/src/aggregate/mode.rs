//! `mode`: the most frequent value.

use std::collections::HashMap;

use arrow::array::{ArrayRef, UInt64Array};
use arrow::compute::take;
use deltawire_types::{DataType, Error, Result, ScalarValue};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::fold::Fold;
use super::packed::{Packed, parts, put_part, unpack_one, words};
use super::{Scope, null_parameter};
use crate::call::Call;
use crate::registry::Function;
use crate::{Typed, normalize_key};

pub(super) const FUNCTIONS: &[Function] =
    &[Function::aggregate("mode", 0..=2, resolve).named_by(|name, args| match args {
        [value, lowest] if lowest == "true" => {
            format!("{name}() WITHIN GROUP (ORDER BY {value} DESC)")
        }
        _ => format!("{name}({})", args.first().map_or("", String::as_str)),
    })];

fn resolve(call: Call, scope: Scope) -> Result<Typed> {
    let (value, highest) = match call.args.first() {
        None => {
            let (value, order) = scope.only_ordering(&call)?;
            call.require_ordering(&value.data_type)?;
            (value, order.descending)
        }
        Some(value) => {
            scope.require_orderings(&call, 0)?;
            if is_deterministic(&call)? {
                scope.refuse_distinct_ordering(&call)?;
            }
            (value.clone(), false)
        }
    };
    let result = value.data_type.clone();
    let spelling = result.is_collated().then(|| value.clone());
    let args = [normalize_key(value)].into_iter().chain(spelling).collect();
    Ok(scope.fold(Frequent { highest }, args, result))
}

fn is_deterministic(call: &Call) -> Result<bool> {
    let Some(flag) = call.args.get(1) else { return Ok(false) };
    match flag.constant()? {
        Some(ScalarValue::Boolean(Some(flag))) => Ok(flag),
        Some(value) if value.is_null() => Err(null_parameter(call, "deterministic")),
        Some(_) => Err(call.wrong_type(1, DataType::Boolean)),
        None => {
            let message = "The parameter `deterministic` of `mode` must be a constant.";
            Err(Error::analysis("NON_FOLDABLE_ARGUMENT", "42K08", message)
                .with("funcName", "`mode`")
                .with("paramName", "`deterministic`")
                .with("paramType", "\"BOOLEAN\""))
        }
    }
}

/// Among equally frequent values the lowest wins, or the `highest`.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Frequent {
    highest: bool,
}

#[derive(Debug, Default)]
pub(super) struct Tallies {
    by_key: HashMap<Box<[u8]>, Tally>,
    leader: Vec<u8>,
    leading_count: u64,
    bytes: usize,
}

#[derive(Debug)]
struct Tally {
    count: u64,
    /// The first value with that key, or nothing if the key is the value.
    spelling: Box<[u8]>,
}

impl Frequent {
    fn add(&self, tallies: &mut Tallies, key: &[u8], spelling: &[u8], mut count: u64) {
        if let Some(tally) = tallies.by_key.get_mut(key) {
            tally.count += count;
            count = tally.count;
        } else {
            tallies.bytes += key.len() + spelling.len();
            tallies.by_key.insert(key.into(), Tally { count, spelling: spelling.into() });
        }
        let wins_tie = || (key > tallies.leader.as_slice()) == self.highest;
        if count > tallies.leading_count || (count == tallies.leading_count && wins_tie()) {
            key.clone_into(&mut tallies.leader);
            tallies.leading_count = count;
        }
    }
}

impl Tallies {
    fn winner(&self) -> Option<&[u8]> {
        let (key, tally) = self.by_key.get_key_value(self.leader.as_slice())?;
        Some(if tally.spelling.is_empty() { &**key } else { &*tally.spelling })
    }
}

impl Fold for Frequent {
    type State = Tallies;

    fn adder(&self, args: &[ArrayRef]) -> Result<impl Fn(&mut Tallies, usize) -> Result<()>> {
        let (keys, spellings) = args.split_at_checked(1).unwrap_or_default();
        let (keys, spellings) = (Packed::new(keys, &[])?, Packed::new(spellings, &[])?);
        Ok(move |tallies: &mut Tallies, row: usize| {
            self.add(tallies, keys.at(row), spellings.at(row), 1);
            Ok(())
        })
    }

    fn save(&self, tallies: &mut Tallies, out: &mut Vec<u8>) {
        for (key, tally) in &tallies.by_key {
            put_part(out, key);
            put_part(out, &tally.spelling);
            put_part(out, &tally.count.to_le_bytes());
        }
    }

    fn merge(&self, tallies: &mut Tallies, saved: &[u8]) -> Result<()> {
        for (key, spelling, count) in parts(saved).tuples() {
            self.add(tallies, key, spelling, words(count).sum());
        }
        Ok(())
    }

    fn finish(&self, groups: &mut [Tallies], result: &DataType) -> Result<ArrayRef> {
        let winners = unpack_one(result, groups.iter().filter_map(Tallies::winner))?;
        let mut next = 0_u64..;
        let positions = groups.iter().map(|tallies| tallies.winner().and_then(|_| next.next()));
        Ok(take(&winners, &positions.collect::<UInt64Array>(), None)?)
    }

    fn allocated(tallies: &Tallies) -> usize {
        tallies.by_key.capacity() * size_of::<(Box<[u8]>, Tally)>() + tallies.bytes
    }
}
