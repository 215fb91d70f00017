//! Functions of regular expressions.

use std::sync::Arc;

use arrow::array::{ArrayBuilder, ArrayRef, StringViewBuilder};
use deltawire_types::{DataType, Error, ErrorKind, Result, ScalarValue};
use itertools::Itertools;

use super::java_regex::{Found, JavaRegex};
use super::string::{Budget, try_map_str};
use crate::Typed;
use crate::call::Call;
use crate::call::Param::{Bool, Int, Str};
use crate::errors::excerpt;
use crate::input::{Input, Patterns, Texts, is_valid};
use crate::nested::{ELEMENT_BYTES, Entries};
use crate::registry::Function;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::fixed("rlike", &[Str, Str], Bool, rlike).aliases(&["regexp", "regexp_like"]),
    Function::fixed("regexp_extract", &[Str, Str, Int], Str, extract).optional(1),
    Function::custom("regexp_extract_all", 2..=3, |call| {
        call.expect_all(&[Str, Str, Int])?.finish(DataType::array(DataType::String))
    })
    .kernel(extract_all)
    .named_with_defaults(&["1"]),
    Function::fixed("regexp_count", &[Str, Str], Int, count),
    Function::fixed("regexp_substr", &[Str, Str], Str, substr).nullable(),
    Function::fixed("regexp_instr", &[Str, Str, Int], Int, instr)
        .optional(1)
        .named_with_defaults(&["0"]),
    Function::custom("regexp_replace", 3..=4, resolve_replace).kernel(replace),
    Function::custom("split", 2..=3, |call| {
        let result = DataType::Array { element: DataType::String.into(), contains_null: false };
        call.expect_all(&[Str, Str, Int])?.finish(result)
    })
    .kernel(split),
];

fn operands<'a>(input: &'a Input) -> Result<(Texts, Patterns<'a, JavaRegex>)> {
    Ok((input.texts(0)?, input.patterns(input.texts(1)?, JavaRegex::compile)))
}

fn rlike(input: &Input) -> Result<ArrayRef> {
    let (texts, mut patterns) = operands(input)?;
    input.map_bool(|row| patterns.at(row)?.is_match(texts.at(row)))
}

fn count(input: &Input) -> Result<ArrayRef> {
    let (texts, mut patterns) = operands(input)?;
    input.map(|row| {
        let mut matches = patterns.at(row)?.find(texts.at(row));
        matches.try_fold(0_i32, |count, found| found.map(|_| count.saturating_add(1))).map(Some)
    })
}

fn substr(input: &Input) -> Result<ArrayRef> {
    let (texts, mut patterns) = operands(input)?;
    try_map_str(input, |row| {
        let found = patterns.at(row)?.find(texts.at(row)).next().transpose()?;
        Ok(found.and_then(|found| texts.at(row).get(found.span)).filter(|part| !part.is_empty()))
    })
}

/// As in Spark, it counts UTF-16 units, and gives the start of the whole match for any group.
fn instr(input: &Input) -> Result<ArrayRef> {
    let (texts, mut patterns) = operands(input)?;
    input.map(|row| {
        let found = patterns.at(row)?.find(texts.at(row)).next().transpose()?;
        let before = found.and_then(|found| texts.at(row).get(..found.span.start));
        Ok(Some(before.map_or(0, |before| before.encode_utf16().count() as i32 + 1)))
    })
}

/// A group that took no part in the match is empty.
fn group<'t>(regex: &JavaRegex, found: &Found<'t>, index: i32) -> Result<&'t str> {
    let count = regex.group_count();
    if let Some(index) = usize::try_from(index).ok().filter(|index| *index <= count) {
        return Ok(found.group(index).unwrap_or_default());
    }
    let message = format!("The pattern has {count} group(s), so no group {index}.");
    let condition = "INVALID_PARAMETER_VALUE.REGEX_GROUP_INDEX";
    Err(Error::new(ErrorKind::Runtime, condition, "22023", message)
        .with("groupCount", count)
        .with("groupIndex", index))
}

fn extract(input: &Input) -> Result<ArrayRef> {
    let ((texts, mut patterns), groups) = (operands(input)?, input.values_or(2, 1_i32)?);
    try_map_str(input, |row| {
        let regex = patterns.at(row)?;
        let found = regex.captures(texts.at(row)).next().transpose()?;
        found.map_or(Ok(""), |found| group(regex, &found, groups.at(row))).map(Some)
    })
}

fn extract_all(input: &Input) -> Result<ArrayRef> {
    let ((texts, mut patterns), groups) = (operands(input)?, input.values_or(2, 1_i32)?);
    let mut budget = Budget::default();
    map_pieces(input, |row, pieces| {
        let regex = patterns.at(row)?;
        for found in regex.captures(texts.at(row)) {
            let piece = group(regex, &found?, groups.at(row))?;
            budget.spend(piece.len() + ELEMENT_BYTES)?;
            pieces.append_value(piece);
        }
        Ok(())
    })
}

/// An `ARRAY<STRING>` result, to which `add` appends the elements of a row.
fn map_pieces(
    input: &Input,
    mut add: impl FnMut(usize, &mut StringViewBuilder) -> Result<()>,
) -> Result<ArrayRef> {
    let (nulls, mut pieces, mut lengths) =
        (input.nulls(), StringViewBuilder::new(), vec![0; input.rows]);
    for row in (0..input.rows).filter(|row| is_valid(nulls.as_ref(), *row)) {
        let before = pieces.len();
        add(row, &mut pieces)?;
        lengths[row] = pieces.len() - before;
    }
    Entries::new(lengths, nulls, vec![Arc::new(pieces.finish())])?.into_array(input.result)
}

fn resolve_replace(call: Call) -> Result<Typed> {
    let call = call.expect_all(&[Str, Str, Str, Int])?;
    if let Some(ScalarValue::Int32(Some(..=0))) = call.constant(3, "position")? {
        return Err(
            call.mismatch("DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE", "`position` must be positive")
        );
    }
    call.finish_alike()
}

fn replace(input: &Input) -> Result<ArrayRef> {
    let (texts, mut patterns) = operands(input)?;
    let (replacements, starts) = (input.texts(2)?, input.values_or(3, 1_i32)?);
    let mut budget = Budget::default();
    input.map_text(|row, out| {
        let (whole, replacement, skipped) =
            (texts.at(row), replacements.at(row), starts.at(row) as usize - 1);
        let start = whole.char_indices().nth(skipped).map(|(offset, _)| offset);
        let Some((before, text)) =
            start.or((skipped == 0).then_some(0)).map(|at| whole.split_at(at))
        else {
            out.push_str(whole);
            return Ok(());
        };
        out.push_str(before);
        let (regex, is_plain) = (patterns.at(row)?, !replacement.contains(['$', '\\']));
        let mut copied = 0;
        for found in regex.matches(text, !is_plain) {
            let (found, length) = (found?, out.len());
            out.push_str(&text[copied..found.span.start]);
            copied = found.span.end;
            if is_plain {
                out.push_str(replacement);
            } else if expand(out, replacement, regex, &found).is_none() {
                let shown = excerpt(replacement);
                let message = format!("The replacement {shown} has a bad `$` or `\\`.");
                return Err(Error::new(
                    ErrorKind::Runtime,
                    "INVALID_REGEXP_REPLACE",
                    "22023",
                    message,
                )
                .with("replacement", replacement));
            }
            budget.spend(out.len() - length)?;
        }
        out.push_str(&text[copied..]);
        Ok(())
    })
}

/// `$1` and `${name}` stand for groups, and a backslash makes the next character plain.
fn expand(out: &mut String, replacement: &str, regex: &JavaRegex, found: &Found) -> Option<()> {
    let groups = regex.group_count();
    let mut chars = replacement.chars().peekable();
    while let Some(c) = chars.next() {
        let index = match c {
            '$' if chars.next_if_eq(&'{').is_some() => {
                let name: String = chars.by_ref().take_while(|c| *c != '}').collect();
                regex.group_named(&name)?
            }
            '$' => {
                let mut index = chars.next()?.to_digit(10)? as usize;
                let longer = |index: usize, c: &char| Some(index * 10 + c.to_digit(10)? as usize);
                while let Some(next) =
                    chars.peek().and_then(|c| longer(index, c)).filter(|next| *next <= groups)
                {
                    index = next;
                    chars.next();
                }
                Some(index).filter(|index| *index <= groups)?
            }
            _ => {
                out.push(if c == '\\' { chars.next()? } else { c });
                continue;
            }
        };
        out.extend(found.group(index));
    }
    Some(())
}

/// `split` alone lets Java's own exception for a bad pattern through.
fn as_illegal_argument(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Runtime => error.of_kind(ErrorKind::IllegalArgument),
        _ => error,
    }
}

fn split(input: &Input) -> Result<ArrayRef> {
    let (texts, mut patterns) = operands(input)?;
    let (sources, limits) = (input.texts(1)?, input.values_or(2, -1_i32)?);
    let mut budget = Budget::default();
    map_pieces(input, |row, pieces| {
        let text = texts.at(row);
        let cuts = usize::try_from(limits.at(row)).ok().and_then(|limit| limit.checked_sub(1));
        // An empty match at the start cuts nothing off, nor does the empty pattern at the end.
        let by_character = sources.at(row).is_empty();
        let matches =
            patterns.at(row).map_err(as_illegal_argument)?.find(text).filter_ok(|found| {
                found.span.end > 0 && !(by_character && found.span.end == text.len())
            });
        let mut start = 0;
        for found in matches.take(cuts.unwrap_or(usize::MAX)) {
            let cut = found?.span;
            budget.spend(cut.start - start + ELEMENT_BYTES)?;
            pieces.append_value(&text[start..cut.start]);
            start = cut.end;
        }
        pieces.append_value(&text[start..]);
        Ok(())
    })
}
