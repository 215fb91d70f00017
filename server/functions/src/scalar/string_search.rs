//! Measuring and comparing strings, and picking parts of them.

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::compute::interleave;
use deltawire_types::{DataType, Error, ErrorKind, Result};
use itertools::Itertools;

use super::string::try_map_str;
use super::string_edit::characters::digit;
use crate::Typed;
use crate::call::Call;
use crate::call::Param::{Bool, Int, Str, StrOrBinary};
use crate::collation::parts as collated;
use crate::input::{Input, is_valid, row_mask};
use crate::registry::{Function, MANY};
use crate::statement::check_at_row;

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::fixed("ascii", &[Str], Int, |input| {
        let texts = input.texts(0)?;
        input.map(|row| Ok(Some(texts.at(row).chars().next().map_or(0, |c| c as i32))))
    }),
    Function::fixed("octet_length", &[StrOrBinary], Int, |input| size(input, 1)),
    Function::fixed("bit_length", &[StrOrBinary], Int, |input| size(input, 8)),
    Function::fixed("substring_index", &[Str, Str, Int], Str, substring_index),
    Function::fixed("split_part", &[Str, Str, Int], Str, split_part).fails().nullable(),
    Function::fixed("find_in_set", &[Str, Str], Int, find_in_set),
    Function::custom("elt", 2..=MANY, resolve_elt).kernel(elt).fails_under_ansi().nullable(),
    Function::fixed("levenshtein", &[Str, Str, Int], Int, levenshtein).optional(1),
    Function::custom("soundex", 1..=1, |call| match call.data_type(0) {
        text if text.is_string() || *text == DataType::Null => {
            call.expect(0, Str)?.finish(DataType::String)
        }
        _ => Err(call.wrong_type(0, DataType::String)),
    })
    .kernel(soundex),
    Function::fixed("luhn_check", &[Str], Bool, |input| {
        let texts = input.texts(0)?;
        input.map_bool(|row| Ok(luhn_sum(texts.at(row)) == Some(0) && !texts.at(row).is_empty()))
    })
    .nullable(),
];

fn size(input: &Input, per_byte: i32) -> Result<ArrayRef> {
    let bytes = input.bytes(0)?;
    input.map(|row| Ok(Some((bytes(row).len() as i32).wrapping_mul(per_byte))))
}

fn substring_index(input: &Input) -> Result<ArrayRef> {
    if let Some(collation) = input.collation() {
        return collated::substring_index(input, collation);
    }
    let (texts, delimiters, counts) = (input.texts(0)?, input.texts(1)?, input.values::<i32>(2)?);
    input.map_str(|row| {
        let (text, delimiter, count) = (texts.at(row), delimiters.at(row), counts.at(row));
        if count == 0 || delimiter.is_empty() {
            return Some("");
        }
        let (skipped, length) = (count.unsigned_abs() as usize - 1, delimiter.len());
        // Delimiters may overlap.
        let mut places = memchr::memchr_iter(*delimiter.as_bytes().first()?, text.as_bytes())
            .filter(|at| text.get(*at..).is_some_and(|rest| rest.starts_with(delimiter)));
        let part = if count > 0 {
            places.nth(skipped).and_then(|at| text.get(..at))
        } else {
            places.nth_back(skipped).and_then(|at| text.get(at + length..))
        };
        Some(part.unwrap_or(text))
    })
}

fn split_part(input: &Input) -> Result<ArrayRef> {
    let (texts, delimiters, places) = (input.texts(0)?, input.texts(1)?, input.values::<i32>(2)?);
    let splitter = input.collation().map(collated::Splitter::new).transpose()?;
    try_map_str(input, |row| {
        let (text, delimiter, place) = (texts.at(row), delimiters.at(row), places.at(row));
        if place == 0 {
            let message = "There is no part 0: the first is 1, and the last is -1.";
            return Err(Error::new(ErrorKind::Runtime, "INVALID_INDEX_OF_ZERO", "22003", message));
        }
        let part = match &splitter {
            _ if delimiter.is_empty() => pick(std::iter::once(text), place),
            Some(splitter) => pick(splitter.split(text, delimiter).into_iter(), place),
            None => pick(text.split(delimiter), place),
        };
        Ok(Some(part.unwrap_or_default()))
    })
}

/// Counts from 1 at the start, and from -1 at the end.
fn pick<'a>(mut parts: impl Iterator<Item = &'a str> + Clone, place: i32) -> Option<&'a str> {
    let steps = place.unsigned_abs() as usize;
    let index = if place > 0 { steps - 1 } else { parts.clone().count().checked_sub(steps)? };
    parts.nth(index)
}

fn find_in_set(input: &Input) -> Result<ArrayRef> {
    let (wanted, sets) = (input.texts(0)?, input.texts(1)?);
    let splitter = input.collation().map(collated::Splitter::new).transpose()?;
    input.map(|row| {
        let wanted = wanted.at(row);
        let found = sets.at(row).split(',').position(|member| match &splitter {
            Some(splitter) => splitter.are_equal(member, wanted),
            None => member == wanted,
        });
        Ok(Some(found.filter(|_| !wanted.contains(',')).map_or(0, |index| index as i32 + 1)))
    })
}

fn resolve_elt(call: Call) -> Result<Typed> {
    let is_binary = call.args.iter().skip(1).all(|arg| arg.data_type == DataType::Binary);
    let param = if is_binary { StrOrBinary } else { Str };
    let mut choices = 1..call.args.len();
    let call = choices.try_fold(call.expect(0, Int)?, |call, index| call.expect(index, param))?;
    call.finish(if is_binary { DataType::Binary } else { DataType::String })
}

fn elt(input: &Input) -> Result<ArrayRef> {
    let (places, nulls) = (input.values::<i32>(0)?, input.array(0)?.nulls().cloned());
    let null = new_null_array(input.result, 1);
    let mut sources: Vec<&dyn Array> = vec![null.as_ref()];
    for index in 1..input.count() {
        sources.push(input.raw(index)?.as_ref());
    }
    let choose = |row: usize| -> Result<(usize, usize)> {
        if !is_valid(nulls.as_ref(), row) {
            return Ok((0, 0));
        }
        let (place, count) = (places.at(row), sources.len() - 1);
        let index = usize::try_from(place).ok().filter(|index| (1..=count).contains(index));
        let index = input.mode.check(index, || {
            let message = format!("`elt` has {count} value(s), so none at {place}.");
            Error::new(ErrorKind::IndexOutOfBounds, "INVALID_ARRAY_INDEX", "22003", message)
                .with("indexValue", place)
                .with("arraySize", count)
        })?;
        Ok(index.map_or((0, 0), |index| (index, row & row_mask(sources[index]))))
    };
    let chosen: Vec<_> = (0..input.rows).map(choose).try_collect()?;
    Ok(interleave(&sources, &chosen)?)
}

fn levenshtein(input: &Input) -> Result<ArrayRef> {
    let (lefts, rights, limits) = (input.texts(0)?, input.texts(1)?, input.values_or(2, i32::MAX)?);
    input.map(|row| {
        let (left, right) = (lefts.at(row), rights.at(row).chars().collect_vec());
        let limit = usize::try_from(limits.at(row)).ok();
        let distance = limit.map_or(Ok(None), |limit| edit_distance(left, &right, limit))?;
        Ok(Some(distance.map_or(-1, |distance| distance as i32)))
    })
}

/// `None` if it is over `limit`, so only the cells that near the diagonal are worked out.
fn edit_distance(left: &str, right: &[char], limit: usize) -> Result<Option<usize>> {
    if left.chars().count().abs_diff(right.len()) > limit {
        return Ok(None);
    }
    let mut costs = (0..=right.len()).collect_vec();
    for (done, c) in left.chars().enumerate() {
        check_at_row(done)?;
        let (start, end) = (done.saturating_sub(limit), right.len().min(done + 1 + limit));
        let mut diagonal = std::mem::replace(&mut costs[start], done + 1);
        for at in start..end {
            let replaced = diagonal + usize::from(c != right[at]);
            diagonal = costs[at + 1];
            costs[at + 1] = replaced.min(diagonal + 1).min(costs[at] + 1);
        }
    }
    Ok(costs.last().copied().filter(|cost| *cost <= limit))
}

fn soundex(input: &Input) -> Result<ArrayRef> {
    let sound = |letter: char| match letter {
        'B' | 'F' | 'P' | 'V' => Some('1'),
        'C' | 'G' | 'J' | 'K' | 'Q' | 'S' | 'X' | 'Z' => Some('2'),
        'D' | 'T' => Some('3'),
        'L' => Some('4'),
        'M' | 'N' => Some('5'),
        'R' => Some('6'),
        _ => None,
    };
    let texts = input.texts(0)?;
    input.map_text(|row, out| {
        let mut letters = texts.at(row).chars().map(|c| c.to_ascii_uppercase());
        let Some(first) = letters.next().filter(char::is_ascii_alphabetic) else {
            out.push_str(texts.at(row));
            return Ok(());
        };
        let heard = std::iter::once(first).chain(letters.filter(|c| !matches!(c, 'H' | 'W')));
        out.push(first);
        out.extend(heard.map(sound).dedup().skip(1).flatten().chain(['0'; 3]).take(3));
        Ok(())
    })
}

/// The last digit of Luhn's sum, if all characters are digits.
fn luhn_sum(text: &str) -> Option<u32> {
    text.chars().rev().enumerate().try_fold(0, |sum, (place, c)| {
        let weighted = digit(c)? << (place % 2);
        Some((sum + weighted / 10 + weighted % 10) % 10)
    })
}
