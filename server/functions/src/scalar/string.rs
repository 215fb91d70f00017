//! String functions. Positions count characters from 1.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringViewBuilder};
use deltawire_types::{DataType, Result};

use super::bytes::try_map_bytes;
use crate::call::Call;
use crate::call::Param::{Int, Str, StrOrBinary};
use crate::collation::text::{self as collated, Case};
use crate::input::{Input, build_text, is_valid, strings};
use crate::nested::Entries;
use crate::registry::{Function, MANY};
use crate::statement::{afford, check_at_row};
use crate::{Typed, errors};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::fixed("length", &[StrOrBinary], Int, length).aliases(&[
        "len",
        "char_length",
        "character_length",
    ]),
    Function::fixed("upper", &[Str], Str, |input| recase(input, Case::Upper)).aliases(&["ucase"]),
    Function::fixed("lower", &[Str], Str, |input| recase(input, Case::Lower)).aliases(&["lcase"]),
    Function::custom("substring", 2..=3, resolve_slice).aliases(&["substr"]).strict().kernel(
        |input| {
            let (starts, lengths) = (input.values(1)?, input.values_or(2, i32::MAX)?);
            slice(input, |row| (starts.at(row), lengths.at(row)))
        },
    ),
    Function::custom("left", 2..=2, resolve_slice).kernel(|input| {
        let lengths = input.values(1)?;
        slice(input, |row| (1, lengths.at(row)))
    }),
    Function::fixed("right", &[Str, Int], Str, |input| {
        let lengths = input.values::<i32>(1)?;
        slice(input, |row| (lengths.at(row).saturating_neg(), lengths.at(row)))
    })
    .nullable(),
    Function::custom("overlay", 3..=4, resolve_overlay)
        .kernel(overlay)
        .named_with_defaults(&["-1"]),
    Function::custom("trim", 1..=2, resolve_trim).kernel(|input| trim(input, true, true)),
    Function::custom("ltrim", 1..=2, resolve_trim).kernel(|input| trim(input, true, false)),
    Function::custom("rtrim", 1..=2, resolve_trim).kernel(|input| trim(input, false, true)),
    Function::custom("btrim", 1..=2, |mut call| {
        call.args.reverse();
        crate::call(call.ctx, "trim", call.args)
    }),
    Function::custom("lpad", 2..=3, resolve_pad).kernel(|input| pad(input, true)),
    Function::custom("rpad", 2..=3, resolve_pad).kernel(|input| pad(input, false)),
    Function::fixed("replace", &[Str, Str, Str], Str, replace).optional(1),
    Function::fixed("repeat", &[Str, Int], Str, repeat),
    Function::fixed("instr", &[Str, Str], Int, |input| locate(input, 1, 0)),
    Function::custom("locate", 2..=3, resolve_locate)
        .aliases(&["position"])
        .kernel(|input| locate(input, 0, 1)),
    Function::custom("concat_ws", 1..=MANY, resolve_concat_ws).kernel(concat_ws),
];

/// The most text that one call may make from one batch.
const MAX_BATCH_BYTES: usize = i32::MAX as usize;

/// Counts the bytes that a kernel is about to write, so that a huge result is refused up front.
#[derive(Default)]
pub(crate) struct Budget(usize);

impl Budget {
    pub fn spend(&mut self, bytes: usize) -> Result<()> {
        self.0 = self.0.saturating_add(bytes);
        if self.0 > MAX_BATCH_BYTES {
            Err(errors::too_large("over 2 GiB of text"))
        } else {
            afford(self.0)
        }
    }
}

/// A string result that may be NULL, or fail.
pub(crate) fn try_map_str<S: AsRef<str>>(
    input: &Input,
    mut value: impl FnMut(usize) -> Result<Option<S>>,
) -> Result<ArrayRef> {
    let (mut builder, nulls) = (StringViewBuilder::with_capacity(input.rows), input.nulls());
    let mut budget = Budget::default();
    for row in 0..input.rows {
        check_at_row(row)?;
        match is_valid(nulls.as_ref(), row).then(|| value(row)).transpose()?.flatten() {
            Some(text) => {
                budget.spend(text.as_ref().len())?;
                builder.try_append_value(text)?;
            }
            None => builder.append_null(),
        }
    }
    Ok(Arc::new(builder.finish()))
}

/// A string argument that must be a constant. `None` if it is NULL or left out.
pub(super) fn constant_text(call: &Call, index: usize, parameter: &str) -> Result<Option<String>> {
    let value = call.constant(index, parameter)?;
    Ok(value.and_then(|value| value.try_as_str().flatten().map(str::to_owned)))
}

fn length(input: &Input) -> Result<ArrayRef> {
    if *input.data_type(0) == DataType::Binary {
        let bytes = input.bytes(0)?;
        return input.map(|row| Ok(Some(bytes(row).len() as i32)));
    }
    let texts = input.texts(0)?;
    input.map(|row| Ok(Some(texts.at(row).chars().count() as i32)))
}

fn recase(input: &Input, case: Case) -> Result<ArrayRef> {
    if let Some(recased) = collated::recase(input, case)? {
        return Ok(recased);
    }
    let ascii: fn(&mut str) = match case {
        Case::Upper => str::make_ascii_uppercase,
        Case::Lower => str::make_ascii_lowercase,
    };
    let unicode: fn(&str) -> String = match case {
        Case::Upper => str::to_uppercase,
        Case::Lower => str::to_lowercase,
    };
    let texts = input.texts(0)?;
    input.map_text(|row, out| {
        match texts.at(row) {
            text if text.is_ascii() => {
                out.push_str(text);
                ascii(out);
            }
            text => out.push_str(&unicode(text)),
        }
        Ok(())
    })
}

fn resolve_slice(call: Call) -> Result<Typed> {
    call.expect_all(&[StrOrBinary, Int, Int])?.finish_alike()
}

/// The positions, from 0, that `substring` takes from `size` of them.
fn span(size: usize, start: i32, length: i32) -> Range<usize> {
    let start =
        if start < 0 { size as i64 + i64::from(start) } else { (i64::from(start) - 1).max(0) };
    let clamp = |position: i64| position.clamp(0, size as i64) as usize;
    clamp(start)..clamp(start + i64::from(length.max(0)))
}

fn skip_chars(text: &str, count: usize) -> (&str, &str) {
    text.split_at(text.char_indices().nth(count).map_or(text.len(), |(offset, _)| offset))
}

fn substring(text: &str, start: i32, length: i32) -> &str {
    if text.is_ascii() {
        return text.get(span(text.len(), start, length)).unwrap_or_default();
    }
    let range = span(text.chars().count(), start, length);
    skip_chars(skip_chars(text, range.start).1, range.len()).0
}

fn subslice(bytes: &[u8], start: i32, length: i32) -> &[u8] {
    bytes.get(span(bytes.len(), start, length)).unwrap_or_default()
}

fn slice(input: &Input, bounds: impl Fn(usize) -> (i32, i32)) -> Result<ArrayRef> {
    if *input.data_type(0) == DataType::Binary {
        let bytes = input.bytes(0)?;
        return try_map_bytes(input, |row| {
            let (start, length) = bounds(row);
            Ok(Some(subslice(bytes(row), start, length)))
        });
    }
    let texts = input.texts(0)?;
    input.map_str(|row| {
        let (start, length) = bounds(row);
        Some(substring(texts.at(row), start, length))
    })
}

fn resolve_overlay(call: Call) -> Result<Typed> {
    let call = call.expect_all(&[StrOrBinary, StrOrBinary, Int, Int])?;
    if call.data_type(0) != call.data_type(1) {
        return Err(call.mismatch(errors::DIFFERENT_TYPES, "STRING and BINARY do not go together"));
    }
    call.finish_alike()
}

fn overlay(input: &Input) -> Result<ArrayRef> {
    let (starts, lengths) = (input.values::<i32>(2)?, input.values_or(3, -1)?);
    if *input.data_type(0) == DataType::Binary {
        let (wholes, patches) = (input.bytes(0)?, input.bytes(1)?);
        return try_map_bytes(input, |row| {
            let (whole, patch, start) = (wholes(row), patches(row), starts.at(row));
            let length = if lengths.at(row) < 0 { patch.len() as i32 } else { lengths.at(row) };
            let after = subslice(whole, start.wrapping_add(length), i32::MAX);
            Ok(Some([subslice(whole, 1, start.wrapping_sub(1)), patch, after].concat()))
        });
    }
    let (texts, patches) = (input.texts(0)?, input.texts(1)?);
    input.map_text(|row, out| {
        let (text, patch, start) = (texts.at(row), patches.at(row), starts.at(row));
        let length =
            if lengths.at(row) < 0 { patch.chars().count() as i32 } else { lengths.at(row) };
        let after = substring(text, start.wrapping_add(length), i32::MAX);
        out.extend([substring(text, 1, start.wrapping_sub(1)), patch, after]);
        Ok(())
    })
}

/// The characters to trim come first if they are given.
fn resolve_trim(mut call: Call) -> Result<Typed> {
    call.args.reverse();
    call.expect_each(Str)?.finish_alike()
}

fn trim(input: &Input, start: bool, end: bool) -> Result<ArrayRef> {
    if let Some(collation) = input.collation().filter(|_| input.count() == 2) {
        return collated::trim(input, collation, start, end);
    }
    let (texts, unwanted) = (input.texts(0)?, input.texts_or(1, " ")?);
    input.map_str(|row| {
        let is_unwanted = |c: char| unwanted.at(row).contains(c);
        let text =
            if start { texts.at(row).trim_start_matches(is_unwanted) } else { texts.at(row) };
        Some(if end { text.trim_end_matches(is_unwanted) } else { text })
    })
}

fn resolve_pad(mut call: Call) -> Result<Typed> {
    if *call.data_type(0) == DataType::Binary && call.args.len() == 2 {
        call.args.push(Typed::literal(vec![0_u8]));
    }
    let is_binary = [0, 2].iter().all(|index| *call.data_type(*index) == DataType::Binary);
    let padded = if is_binary { StrOrBinary } else { Str };
    call.expect_all(&[padded, Int, padded])?.finish_alike()
}

fn pad_bytes(input: &Input, at_start: bool) -> Result<ArrayRef> {
    let (wholes, widths, fills) = (input.bytes(0)?, input.values::<i32>(1)?, input.bytes(2)?);
    let mut budget = Budget::default();
    try_map_bytes(input, |row| {
        let width = usize::try_from(widths.at(row)).unwrap_or(0);
        budget.spend(width)?;
        let kept = subslice(wholes(row), 1, widths.at(row));
        let fill: Vec<u8> = fills(row).iter().copied().cycle().take(width - kept.len()).collect();
        let parts = if at_start { [fill.as_slice(), kept] } else { [kept, fill.as_slice()] };
        Ok(Some(parts.concat()))
    })
}

fn pad(input: &Input, at_start: bool) -> Result<ArrayRef> {
    if *input.data_type(0) == DataType::Binary {
        return pad_bytes(input, at_start);
    }
    let (texts, widths, fills) =
        (input.texts(0)?, input.values::<i32>(1)?, input.texts_or(2, " ")?);
    let mut budget = Budget::default();
    input.map_text(|row, out| {
        let width = usize::try_from(widths.at(row)).unwrap_or(0);
        budget.spend(width)?;
        let text = skip_chars(texts.at(row), width).0;
        let (before, after) = if at_start { ("", text) } else { (text, "") };
        out.push_str(before);
        out.extend(fills.at(row).chars().cycle().take(width - text.chars().count()));
        out.push_str(after);
        Ok(())
    })
}

fn replace(input: &Input) -> Result<ArrayRef> {
    if let Some(collation) = input.collation() {
        return collated::replace(input, collation);
    }
    let (texts, targets, replacements) = (input.texts(0)?, input.texts(1)?, input.texts_or(2, "")?);
    let mut budget = Budget::default();
    input.map_text(|row, out| {
        let (mut rest, target) = (texts.at(row), targets.at(row));
        while let Some((before, after)) = rest.split_once(target).filter(|_| !target.is_empty()) {
            budget.spend(replacements.at(row).len())?;
            out.extend([before, replacements.at(row)]);
            rest = after;
        }
        out.push_str(rest);
        Ok(())
    })
}

fn repeat(input: &Input) -> Result<ArrayRef> {
    let (texts, counts) = (input.texts(0)?, input.values::<i32>(1)?);
    let mut budget = Budget::default();
    input.map_text(|row, out| {
        let count = usize::try_from(counts.at(row)).unwrap_or(0);
        budget.spend(texts.at(row).len().saturating_mul(count))?;
        *out = texts.at(row).repeat(count);
        Ok(())
    })
}

/// A NULL start gives 0, even beside a NULL string.
fn resolve_locate(call: Call) -> Result<Typed> {
    let (ctx, call) = (call.ctx, call.expect_all(&[Str, Str, Int])?);
    let Some(start) = call.args.get(2).filter(|start| start.nullable).cloned() else {
        return call.finish(DataType::Integer);
    };
    let no_start = crate::call(ctx, "isnull", vec![start])?;
    crate::call(ctx, "if", vec![no_start, Typed::literal(0), call.finish(DataType::Integer)?])
}

fn locate(input: &Input, needle: usize, haystack: usize) -> Result<ArrayRef> {
    if let Some(collation) = input.collation() {
        return collated::locate(input, collation, needle, haystack);
    }
    let (needles, texts, starts) =
        (input.texts(needle)?, input.texts(haystack)?, input.values_or(2, 1)?);
    input.map(|row| {
        Ok(Some(match (starts.at(row), needles.at(row)) {
            (..=0, _) => 0,
            (_, "") => 1,
            (start, needle) => {
                let rest = skip_chars(texts.at(row), start as usize - 1).1;
                rest.split_once(needle)
                    .map_or(0, |(before, _)| start + before.chars().count() as i32)
            }
        }))
    })
}

fn resolve_concat_ws(call: Call) -> Result<Typed> {
    let nullable = call.args.first().is_some_and(|separator| separator.nullable);
    let call = (0..call.args.len()).try_fold(call, |call, index| match call.data_type(index) {
        DataType::Array { element, .. } if index > 0 && !element.is_nested() => {
            call.cast(index, &DataType::array(DataType::String))
        }
        _ => call.expect(index, Str),
    })?;
    Ok(call.finish_alike()?.with_nullable(nullable))
}

/// NULLs are left out, and arrays give their elements.
fn concat_ws(input: &Input) -> Result<ArrayRef> {
    let (separators, separator_nulls) = (input.texts(0)?, input.array(0)?.nulls().cloned());
    let parts = (1..input.count()).map(|index| {
        let array = input.array(index)?;
        if *input.data_type(index) == DataType::String {
            return Ok((strings(&array)?.clone(), None));
        }
        let entries = Entries::of(&array)?;
        Ok((strings(entries.child(0)?)?.clone(), Some(entries)))
    });
    let (parts, mut budget) = (parts.collect::<Result<Vec<_>>>()?, Budget::default());
    Ok(Arc::new(build_text(input.rows, separator_nulls.as_ref(), |row, out| {
        let present = parts.iter().flat_map(|(texts, entries)| {
            let positions = entries.as_ref().map_or(row..row + 1, |entries| entries.range(row));
            positions
                .filter(|position| is_valid(texts.nulls(), *position))
                .map(|position| texts.value(position))
        });
        for part in itertools::intersperse(present, separators.at(row)) {
            budget.spend(part.len())?;
            out.push_str(part);
        }
        Ok(())
    })?))
}
