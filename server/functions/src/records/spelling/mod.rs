//! Columns whose numbers or dates are not spelled as Spark expects.
//!
//! The first values of a column rule out the styles that cannot read all of them. A value is then
//! read if the styles that are left agree on it, and is an error if they don't.

mod dates;
mod numbers;

use std::fmt::Display;

use arrow::array::{Array, ArrayRef, StringViewArray};
use arrow::compute::is_not_null;
use arrow::compute::kernels::zip::zip;
use deltawire_types::{DataType, Error, ErrorKind, Result, StructField, quote_name};
use itertools::Itertools;

use super::Values;
use crate::errors::excerpt;

/// How many records of a CSV file show how it spells its values.
pub const SAMPLED_RECORDS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Style {
    DecimalPoint,
    DecimalComma,
    DayFirst,
    MonthFirst,
}

#[derive(Clone, Debug)]
pub struct Spelling {
    styles: Vec<Style>,
    /// Whether Spark's reading is wrong even where it gives a value, as of `1.234` beside `1.234,5`.
    pub(crate) overrides: bool,
    /// Without styles: one of the values, none of which can be read.
    example: String,
}

/// The first values of a column.
pub(crate) struct Sample<'a> {
    pub texts: &'a StringViewArray,
    /// Whether anything but the values suggests a decimal comma, as a semicolon between fields does.
    pub suggests_comma: bool,
    /// Whether the column is known to be the one that the schema means, and free of its heading.
    pub is_named: bool,
}

impl Sample<'_> {
    /// Whether some text did not become a value in `literal`, or perhaps the wrong one.
    pub(crate) fn is_doubtful(&self, literal: &ArrayRef, to: &DataType) -> bool {
        let first = |count| self.texts.iter().take(count).flatten();
        match to {
            _ if literal.null_count() > self.texts.null_count() => true,
            DataType::Decimal { .. } => {
                let count = if self.suggests_comma { usize::MAX } else { SAMPLED_RECORDS };
                first(count).any(|text| text.contains(','))
            }
            DataType::Date | DataType::Timestamp | DataType::TimestampNtz => {
                first(SAMPLED_RECORDS).any(dates::is_serial)
            }
            _ => false,
        }
    }
}

impl Style {
    fn read(self, text: &str, to: &DataType) -> Option<String> {
        let number = |mark| match numbers::read(text, mark) {
            Some(number) if to.is_integral() => Some(numbers::without_zero_fraction(number)),
            other => other,
        };
        match self {
            Self::DecimalPoint => number('.'),
            Self::DecimalComma => number(','),
            Self::DayFirst => dates::read(text, true),
            Self::MonthFirst => dates::read(text, false),
        }
    }

    fn reads_all(self, texts: &[&str], to: &DataType) -> bool {
        texts.iter().all(|text| self.read(text, to).is_some())
    }

    /// Whether it reads all texts, and as values that the type holds.
    fn fits(self, values: &Values, texts: &[&str], to: &DataType) -> Result<bool> {
        let Some(read) = texts.iter().map(|text| self.read(text, to)).collect::<Option<Vec<_>>>()
        else {
            return Ok(false);
        };
        Ok(plain_values(values, StringViewArray::from_iter_values(read), to)?.null_count() == 0)
    }
}

impl Spelling {
    /// For a column that was declared as `to`, of which Spark's reading gave `literal`.
    pub(crate) fn declared(
        values: &Values,
        sample: &Sample,
        literal: &ArrayRef,
        to: &DataType,
    ) -> Result<Option<Self>> {
        let is_time = matches!(to, DataType::Date | DataType::Timestamp | DataType::TimestampNtz);
        let is_decimal = matches!(to, DataType::Decimal { .. });
        let is_settled = values.pattern(to).is_some() || (is_decimal && values.locale.is_some());
        if is_settled || !(is_time || to.is_numeric() || *to == DataType::Boolean) {
            return Ok(None);
        }
        let texts = with_digits(sample.texts);
        let present = || sample.texts.iter().enumerate().filter_map(|(row, it)| Some((row, it?)));
        let is_read = |(row, text)| literal.is_valid(row) && !(is_time && dates::is_serial(text));
        let has_unread = present().any(|(row, text)| has_digit(text) && !is_read((row, text)));
        let is_hopeless = !present().any(is_read)
            && (has_unread || !present().map(|(_, text)| text).all_equal())
            && (sample.is_named || texts.len() == present().count());
        let is_plain = !has_unread && !sample.suggests_comma && !is_decimal;
        let mut styles = Vec::new();
        for style in Self::candidates(values, sample, to, &texts, has_unread, is_plain) {
            if (!is_hopeless || has_unread) && (is_plain || style.fits(values, &texts, to)?) {
                styles.push(style);
            }
        }
        // `1.234` in a column of integers may as well be a fraction that has no place there.
        if styles == [Style::DecimalComma]
            && values.locale.is_none()
            && Style::DecimalPoint.reads_all(&texts, to)
        {
            styles.push(Style::DecimalPoint);
        }
        if !styles.is_empty() {
            let overrides = styles == [Style::DecimalComma] && (has_unread || is_decimal);
            return Ok(Some(Self { styles, overrides, example: String::new() }));
        }
        let example = present().next().filter(|_| is_hopeless);
        Ok(example.map(|(_, text)| Self { styles, overrides: true, example: text.to_owned() }))
    }

    /// For a column that Spark would leave as text, if it has only one other reading.
    pub(crate) fn inferred(values: &Values, sample: &Sample) -> Option<Self> {
        let texts = sample.texts.iter().flatten().filter(|text| !text.is_empty()).collect_vec();
        let bare =
            |text: &&str| text.starts_with(char::is_numeric) && text.ends_with(char::is_numeric);
        let mut styles = Vec::new();
        if texts.iter().any(bare) {
            let mark = values.locale.map(|locale| locale.decimal_mark);
            styles.extend((mark != Some(',')).then_some(Style::DecimalPoint));
            styles.extend(
                mark.map_or(sample.suggests_comma, |it| it == ',').then_some(Style::DecimalComma),
            );
        }
        if [DataType::Date, DataType::Timestamp].iter().all(|to| values.pattern(to).is_none()) {
            styles.extend([Style::DayFirst, Style::MonthFirst]);
        }
        styles.retain(|style| style.reads_all(&texts, &DataType::Double));
        let spelling = Self { styles, overrides: true, example: String::new() };
        let is_clear =
            |text: &&str| matches!(spelling.agreed(text, &DataType::Double), Ok(Some(_)));
        (!texts.is_empty() && texts.iter().all(is_clear)).then_some(spelling)
    }

    /// The texts as Spark spells them. Those that are unclear stay as they are.
    pub(crate) fn respell(&self, texts: &StringViewArray) -> StringViewArray {
        let respell = |text: &str| {
            self.agreed(text, &DataType::Double).ok().flatten().unwrap_or_else(|| text.to_owned())
        };
        texts.iter().map(|text| text.map(respell)).collect()
    }

    /// Corrects `literal`, which is Spark's reading of `texts`.
    pub(crate) fn mend(
        &self,
        values: &Values,
        texts: &StringViewArray,
        literal: ArrayRef,
        field: &StructField,
    ) -> Result<ArrayRef> {
        if self.styles.is_empty() {
            return Err(unreadable(field, &self.example));
        }
        // Spark takes any comma in a DECIMAL for thousands.
        let doubts_commas = matches!(field.data_type, DataType::Decimal { .. })
            && self.styles.contains(&Style::DecimalComma);
        let is_doubted = |text: &str| self.overrides || (doubts_commas && text.contains(','));
        let may_doubt = self.overrides || doubts_commas;
        if literal.null_count() == texts.null_count()
            && !(may_doubt && texts.iter().flatten().any(is_doubted))
        {
            return Ok(literal);
        }
        let read = |(row, text): (usize, Option<&str>)| match text {
            Some(text) if is_doubted(text) || literal.is_null(row) => {
                self.agreed(text, &field.data_type).map_err(|both| ambiguous(field, text, &both))
            }
            _ => Ok(None),
        };
        let read: StringViewArray = texts.iter().enumerate().map(read).collect::<Result<_>>()?;
        if read.null_count() == read.len() {
            return Ok(literal);
        }
        Ok(zip(&is_not_null(&read)?, &plain_values(values, read, &field.data_type)?, &literal)?)
    }

    fn candidates(
        values: &Values,
        sample: &Sample,
        to: &DataType,
        texts: &[&str],
        has_unread: bool,
        is_plain: bool,
    ) -> Vec<Style> {
        let (point, comma) = (Style::DecimalPoint, Style::DecimalComma);
        match values.locale.map(|locale| locale.decimal_mark) {
            _ if *to == DataType::Boolean => Vec::new(),
            _ if !to.is_numeric() && has_unread => vec![Style::DayFirst, Style::MonthFirst],
            _ if !to.is_numeric() => Vec::new(),
            Some(',') => vec![comma],
            Some(_) => vec![point],
            None if is_plain => vec![point],
            None if !point.reads_all(texts, to) => vec![comma],
            None if sample.suggests_comma => vec![point, comma],
            None => vec![point],
        }
    }

    /// The one reading of a text, or else the two that differ.
    fn agreed(&self, text: &str, to: &DataType) -> Result<Option<String>, [String; 2]> {
        let mut readings = self.styles.iter().filter_map(|style| style.read(text, to));
        let Some(first) = readings.next() else { return Ok(None) };
        match readings.find(|other| *other != first) {
            Some(other) => Err([first, other]),
            None => Ok(Some(first)),
        }
    }
}

/// Reads texts that are spelled as `CAST` expects, whatever the locale.
fn plain_values(values: &Values, texts: StringViewArray, to: &DataType) -> Result<ArrayRef> {
    if to.is_integral() { values.parse(texts, to) } else { values.cast(texts, to) }
}

fn has_digit(text: &str) -> bool {
    text.contains(char::is_numeric)
}

/// Words such as `n/a` say nothing about a style.
fn with_digits(texts: &StringViewArray) -> Vec<&str> {
    texts.iter().flatten().filter(|text| has_digit(text)).collect()
}

fn advice(to: &DataType) -> &'static str {
    match to {
        DataType::Date => "Set the option dateFormat, such as 'dd/MM/yyyy' or 'MM/dd/yyyy'",
        DataType::Timestamp => "Set the option timestampFormat, such as 'dd/MM/yyyy HH:mm'",
        DataType::TimestampNtz => "Set the option timestampNTZFormat, such as 'dd/MM/yyyy HH:mm'",
        _ => "Set the option locale, such as 'en-US' or 'de-DE'",
    }
}

fn ambiguous(field: &StructField, text: &str, [first, second]: &[String; 2]) -> Error {
    let (name, text) = (quote_name(&field.name), excerpt(text));
    let problem = format!("In the column {name}, {text} may mean {first} or {second}");
    ambiguous_content(problem, advice(&field.data_type))
}

pub fn ambiguous_content(problem: impl Display, remedy: &str) -> Error {
    let message = format!("{problem}. {remedy}.");
    Error::new(ErrorKind::Execution, "AMBIGUOUS_FILE_CONTENT", "22000", message)
}

fn unreadable(field: &StructField, example: &str) -> Error {
    let (name, to, shown) = (quote_name(&field.name), &field.data_type, excerpt(example));
    let remedy = if example.starts_with(' ') {
        "Set the option ignoreLeadingWhiteSpace".to_owned()
    } else if to.is_numeric() || *to == DataType::Boolean {
        "Check the order of the columns and the option sep, or read it as STRING".to_owned()
    } else if dates::is_serial(example) {
        "They look like a spreadsheet's day numbers: read them as DOUBLE and add them to 1899-12-30"
            .to_owned()
    } else {
        format!("{}, or read it as STRING", advice(to))
    };
    let message = format!(
        "None of the first values of the column {name}, such as {shown}, is a {to}. {remedy}. \
         With the option mode='PERMISSIVE' they are read as Spark reads them."
    );
    Error::new(ErrorKind::Execution, "UNREADABLE_FILE_COLUMN", "22018", message)
}
