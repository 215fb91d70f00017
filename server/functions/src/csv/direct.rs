//! Reads records in which every number is plainly spelled, without keeping the numbers' text.
//!
//! It gives up at the first thing that is irregular, which leaves that block to `parser`.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Builder, Int32Builder, Int64Builder, StringViewBuilder};
use deltawire_types::DataType;

use super::dialect::StrayQuote;
use super::{Csv, Tokenizer};

/// So many digits are exact in a double.
const EXACT_DIGITS: usize = 15;
const POWERS_OF_TEN: [f64; EXACT_DIGITS + 1] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

pub(super) enum Sink {
    Unwanted,
    Text(StringViewBuilder),
    Integer(Int32Builder),
    Long(Int64Builder),
    Double(Float64Builder),
}

impl Sink {
    /// Other types are left as text.
    pub fn of(data_type: &DataType, rows: usize) -> Self {
        match data_type {
            DataType::Integer => Self::Integer(Int32Builder::with_capacity(rows)),
            DataType::Long => Self::Long(Int64Builder::with_capacity(rows)),
            DataType::Double => Self::Double(Float64Builder::with_capacity(rows)),
            _ => Self::Text(StringViewBuilder::with_capacity(rows)),
        }
    }

    #[inline(always)]
    fn push(&mut self, text: Option<&str>) -> Option<()> {
        match (self, text) {
            (Self::Unwanted, _) => {}
            (Self::Text(values), text) => values.append_option(text),
            (Self::Integer(values), Some(text)) => {
                values.append_value(whole(text)?.try_into().ok()?)
            }
            (Self::Long(values), Some(text)) => values.append_value(whole(text)?),
            (Self::Double(values), Some(text)) => values.append_value(fractional(text)?),
            (Self::Integer(values), None) => values.append_null(),
            (Self::Long(values), None) => values.append_null(),
            (Self::Double(values), None) => values.append_null(),
        }
        Some(())
    }

    fn finish(self) -> Option<ArrayRef> {
        Some(match self {
            Self::Unwanted => return None,
            Self::Text(mut values) => Arc::new(values.finish()),
            Self::Integer(mut values) => Arc::new(values.finish()),
            Self::Long(mut values) => Arc::new(values.finish()),
            Self::Double(mut values) => Arc::new(values.finish()),
        })
    }
}

impl Csv {
    /// `sinks` has an entry for each field that a record should have, and so has the result.
    pub(super) fn split_directly(
        &self,
        records: &[&str],
        mut sinks: Vec<Sink>,
    ) -> Option<Vec<Option<ArrayRef>>> {
        let mut tokenizer = Tokenizer::new(&self.dialect, "", true);
        let mut is_regular = self.longest_field.is_none()
            && self.dialect.stray_quote != StrayQuote::RaiseError
            && !self.values.spells_special_floats_in_digits();
        for record in records {
            if !is_regular {
                return None;
            }
            let count = tokenizer.fields(record, |position, text| {
                if let Some(sink) = sinks.get_mut(position) {
                    is_regular &= sink.push(self.value(text)).is_some();
                }
            });
            is_regular &= count == sinks.len();
        }
        is_regular.then(|| sinks.into_iter().map(Sink::finish).collect())
    }
}

#[inline]
fn whole(text: &str) -> Option<i64> {
    if text.len() > 19 {
        return text.parse().ok();
    }
    match text.as_bytes() {
        [b'-', rest @ ..] => i64::try_from(digits(rest)?).ok().map(|value| -value),
        all => digits(all)?.try_into().ok(),
    }
}

/// Of 1 to 19 digits.
#[inline]
fn digits(text: &[u8]) -> Option<u64> {
    let (mut value, mut highest) = (0_u64, 0);
    for byte in text {
        let digit = byte.wrapping_sub(b'0');
        highest = highest.max(digit);
        value = value.wrapping_mul(10).wrapping_add(digit.into());
    }
    (highest <= 9 && !text.is_empty()).then_some(value)
}

#[inline]
fn fractional(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
    // The quotient of two exact doubles is correctly rounded.
    if unsigned.len() <= EXACT_DIGITS
        && let Some(point) = unsigned.iter().position(|byte| *byte == b'.')
        && let Some((before, after)) =
            digits(&unsigned[..point]).zip(digits(&unsigned[point + 1..]))
    {
        let scale = POWERS_OF_TEN[unsigned.len() - point - 1];
        let value = (before as f64 * scale + after as f64) / scale;
        return Some(if unsigned.len() < text.len() { -value } else { value });
    }
    text.parse().ok().filter(|_| text.ends_with(|last: char| last.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_read_as_the_standard_library_reads_it_or_not_at_all() {
        let odd = "- . -. 1. .5 -0 -0.0 +1 1e3 1.5e3 1.2.3 1-2 : 1: inf 9223372036854775807 \
                   9223372036854775808 -9223372036854775808 9999999999999999999 \
                   00000000000000000000001 0.1234567890123456789";
        for text in odd.split(' ').chain([""]) {
            assert!(whole(text).is_none_or(|it| text.parse() == Ok(it)), "{text}");
            let bits = text.parse().ok().map(f64::to_bits);
            assert!(fractional(text).is_none_or(|it| bits == Some(it.to_bits())), "{text}");
        }
        for step in 1..20_000_u64 {
            let number = step.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (1 + step % 56);
            let mut text = format!("{}{number}", if step % 3 == 0 { "-" } else { "" });
            assert_eq!(whole(&text), text.parse().ok());
            text.insert(text.len() - 1 - step as usize % number.to_string().len(), '.');
            assert_eq!(fractional(&text), text.parse().ok(), "{text}");
        }
    }
}
