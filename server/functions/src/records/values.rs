//! Values as text files spell them. The rules are stricter than those of `CAST`.

use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, NullArray, PrimitiveArray, StringViewArray};
use arrow::compute::is_null;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{
    ArrowPrimitiveType, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use deltawire_types::{DataType, Options, Result};

use super::locale::Locale;
use crate::cast::convert;
use crate::input::strings;
use crate::{DatePattern, Mode, Settings, TimeZone};

#[derive(Clone, Debug)]
pub struct Values {
    zone: TimeZone,
    date: Option<DatePattern>,
    timestamp: Option<DatePattern>,
    timestamp_ntz: Option<DatePattern>,
    /// Whether a text that does not fit its pattern is also tried as ISO 8601.
    falls_back: bool,
    pub(super) locale: Option<Locale>,
    /// The spellings of NaN and the two infinities.
    special: [(String, &'static str); 3],
}

impl Values {
    /// `zone` is the session's.
    pub fn new(zone: &TimeZone, options: &Options) -> Result<Self> {
        let pattern = |key| options.get(key).map(DatePattern::compile).transpose();
        let special = [("nanValue", "NaN"), ("positiveInf", "Inf"), ("negativeInf", "-Inf")]
            .map(|(key, usual)| (options.get(key).unwrap_or(usual).to_owned(), usual));
        Ok(Self {
            zone: options.get("timeZone").map_or_else(|| Ok(zone.clone()), TimeZone::parse)?,
            date: pattern("dateFormat")?,
            timestamp: pattern("timestampFormat")?,
            timestamp_ntz: pattern("timestampNTZFormat")?,
            falls_back: options.flag("enableDateTimeParsingFallback")?.unwrap_or(false),
            locale: Locale::given(options)?,
            special,
        })
    }

    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    /// Text that is no value of the type becomes NULL.
    pub fn parse(&self, texts: StringViewArray, to: &DataType) -> Result<ArrayRef> {
        if let Some(pattern) = self.pattern(to) {
            let parsed = pattern.parse(&texts, to, &self.zone, true)?;
            if !self.falls_back || *to == DataType::TimestampNtz {
                return Ok(parsed);
            }
            return Ok(zip(&is_null(&parsed)?, &self.cast(texts, to)?, &parsed)?);
        }
        let locale = self.locale.unwrap_or(Locale::ENGLISH);
        let has_marks = || texts.iter().flatten().any(|text| text.contains([',', ' ']));
        let texts = match to {
            DataType::Byte => return Ok(numbers::<Int8Type>(&texts, Some)),
            DataType::Short => return Ok(numbers::<Int16Type>(&texts, Some)),
            DataType::Integer => return Ok(numbers::<Int32Type>(&texts, Some)),
            DataType::Long => return Ok(numbers::<Int64Type>(&texts, Some)),
            DataType::Float => return Ok(numbers::<Float32Type>(&texts, |t| self.float_text(t))),
            DataType::Double => return Ok(numbers::<Float64Type>(&texts, |t| self.float_text(t))),
            DataType::Boolean => {
                let flags: BooleanArray = texts.iter().map(|text| boolean(text?)).collect();
                return Ok(Arc::new(flags));
            }
            DataType::Null => return Ok(Arc::new(NullArray::new(texts.len()))),
            DataType::Decimal { .. } if locale != Locale::ENGLISH || has_marks() => {
                texts.iter().map(|text| locale.plain(text?)).collect()
            }
            DataType::TimestampNtz => {
                texts.iter().map(|text| text.filter(|t| !has_zone(t))).collect()
            }
            _ => texts,
        };
        self.cast(texts, to)
    }

    /// Reads as `try_cast` does.
    pub(crate) fn cast(&self, texts: StringViewArray, to: &DataType) -> Result<ArrayRef> {
        let settings = Settings { mode: Mode::Try, zone: self.zone.clone() };
        let texts: ArrayRef = Arc::new(texts);
        convert(&texts, &DataType::String, &to.without_lengths().without_collations(), &settings)
    }

    /// The type of a text that is a decimal in the locale.
    pub(crate) fn decimal_type(&self, text: &str) -> Option<DataType> {
        decimal_type(&self.locale.unwrap_or(Locale::ENGLISH).plain(text)?)
    }

    /// Dates and times in ISO 8601 unless an option says otherwise, and the rest as `CAST` does.
    pub(crate) fn format(&self, values: &ArrayRef, from: &DataType) -> Result<StringViewArray> {
        let iso = |pattern| DatePattern::compile(pattern)?.format(values, from, &self.zone);
        match (self.pattern(from), from) {
            (Some(pattern), _) => pattern.format(values, from, &self.zone),
            (_, DataType::Timestamp) => iso("yyyy-MM-dd'T'HH:mm:ss.SSSXXX"),
            (_, DataType::TimestampNtz) => iso("yyyy-MM-dd'T'HH:mm:ss.SSS"),
            _ => {
                // This mode writes small decimals with an exponent, as Spark's files have them.
                let settings = Settings { mode: Mode::Legacy, zone: self.zone.clone() };
                let from = from.without_lengths().without_collations();
                Ok(strings(&convert(values, &from, &DataType::String, &settings)?)?.clone())
            }
        }
    }

    pub fn is_special_float(&self, text: &str) -> bool {
        self.special.iter().any(|(spelling, _)| spelling == text)
    }

    pub(crate) fn spells_special_floats_in_digits(&self) -> bool {
        self.special.iter().any(|(spelling, _)| spelling.contains(|c: char| c.is_ascii_digit()))
    }

    pub fn pattern(&self, data_type: &DataType) -> Option<&DatePattern> {
        match data_type {
            DataType::Date => self.date.as_ref(),
            DataType::Timestamp => self.timestamp.as_ref(),
            DataType::TimestampNtz => self.timestamp_ntz.as_ref(),
            _ => None,
        }
    }

    fn float_text<'a>(&self, text: &'a str) -> Option<&'a str> {
        let special = self.special.iter().find(|(spelling, _)| spelling == text);
        special.map(|(_, usual)| *usual).or_else(|| java_float(text))
    }
}

pub(crate) fn boolean(text: &str) -> Option<bool> {
    let is = |word: &str| text.eq_ignore_ascii_case(word);
    (is("true") || is("false")).then(|| is("true"))
}

/// The narrowest type for the text of a number.
pub fn number_type(text: &str) -> Option<DataType> {
    if let Ok(whole) = text.parse::<i64>() {
        return Some(if i32::try_from(whole).is_ok() { DataType::Integer } else { DataType::Long });
    }
    match text.parse::<i128>().map(|whole| whole.unsigned_abs().checked_ilog10()) {
        Ok(Some(exponent @ ..38)) => {
            Some(DataType::Decimal { precision: exponent as u8 + 1, scale: 0 })
        }
        _ => java_float(text)?.parse::<f64>().ok().map(|_| DataType::Double),
    }
}

/// The narrowest decimal type for the text of a number, if there is one.
pub(crate) fn decimal_type(text: &str) -> Option<DataType> {
    let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let digits = digits.strip_prefix(['-', '+']).unwrap_or(digits);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let all = || whole.bytes().chain(fraction.bytes());
    if all().next().is_none() || !all().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let scale = i64::try_from(fraction.len()).ok()?.checked_sub(exponent.parse().ok()?)?;
    let scale = u8::try_from(scale).ok()?;
    let significant = u8::try_from(all().skip_while(|byte| *byte == b'0').count()).ok()?;
    let precision = significant.max(scale).max(1);
    (precision <= DataType::MAX_DECIMAL_PRECISION)
        .then_some(DataType::Decimal { precision, scale: scale.cast_signed() })
}

/// The type that holds values of two inferred scalar types.
pub fn merge_types(left: &DataType, right: &DataType) -> DataType {
    use DataType as T;
    // Before and after the point.
    let digits = |number: &T| match number {
        T::Integer => Some((10, 0)),
        T::Long => Some((20, 0)),
        T::Decimal { precision, scale } => {
            Some((precision.saturating_sub(scale.unsigned_abs()), scale.unsigned_abs()))
        }
        _ => None,
    };
    match (left, right) {
        _ if left == right => left.clone(),
        (T::Null, other) | (other, T::Null) => other.clone(),
        (T::Integer, T::Long) | (T::Long, T::Integer) => T::Long,
        (T::Double, other) | (other, T::Double) if other.is_numeric() => T::Double,
        (T::Date, T::Timestamp) | (T::Timestamp, T::Date) => T::Timestamp,
        _ => match digits(left).zip(digits(right)).map(|(l, r)| (l.0.max(r.0), l.1.max(r.1))) {
            Some((whole, scale)) if whole + scale > T::MAX_DECIMAL_PRECISION => T::Double,
            Some((whole, scale)) => {
                T::Decimal { precision: whole + scale, scale: scale.cast_signed() }
            }
            None => T::String,
        },
    }
}

fn numbers<'a, T: ArrowPrimitiveType<Native: FromStr>>(
    texts: &'a StringViewArray,
    clean: impl Fn(&'a str) -> Option<&'a str>,
) -> ArrayRef {
    let values = texts.iter().map(|text| clean(text?)?.parse::<T::Native>().ok());
    Arc::new(values.collect::<PrimitiveArray<T>>())
}

/// Java allows blanks and a type suffix, and only its own spelling of the special values.
fn java_float(text: &str) -> Option<&str> {
    let text = text.trim_ascii();
    if matches!(text.trim_start_matches(['+', '-']), "NaN" | "Infinity") {
        return Some(text);
    }
    let digits = text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text);
    digits.ends_with(|c: char| c.is_ascii_digit() || c == '.').then_some(digits)
}

fn has_zone(text: &str) -> bool {
    let time = text.split_once(':').map_or("", |(_, time)| time.trim_ascii_end());
    time.contains(|c: char| !c.is_ascii_digit() && c != ':' && c != '.')
}
