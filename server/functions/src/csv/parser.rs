//! Turns CSV records into columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray, StringViewBuilder};
use deltawire_types::{DataType, Error, ErrorKind, Options, Result, StructField, same_name};
use itertools::Itertools;

use super::dialect::StrayQuote;
use super::direct::Sink;
use super::{Dialect, Tokenizer};
use crate::TimeZone;
use crate::errors::excerpt;
use crate::records::{Lacking, Malformed, Records, Target, Values, invalid_option, refuse};

const LACKING: &Lacking = &[("singleVariantColumn", None)];

#[derive(Clone, Debug)]
pub struct Csv {
    pub dialect: Dialect,
    pub values: Values,
    pub malformed: Malformed,
    pub header: bool,
    pub infers_types: bool,
    /// Whether a line of nothing but separators is no record.
    pub(super) drops_empty_rows: bool,
    pub(super) infers_dates: bool,
    pub(super) null_value: String,
    /// What a quoted empty field stands for.
    empty_value: String,
    checks_header: bool,
    /// Whether a query that reads only some fields is still troubled by their number.
    always_counts_fields: bool,
    pub(super) longest_field: Option<usize>,
}

/// Some fields of a run of records.
pub(super) struct Block<'a> {
    texts: Vec<&'a str>,
    miscounted: Vec<bool>,
    /// By position in the record, for the wanted fields.
    pub fields: Vec<Option<StringViewArray>>,
}

impl Csv {
    /// `zone` is the session's.
    pub fn new(zone: &TimeZone, options: &Options) -> Result<Self> {
        refuse(options, LACKING)?;
        let longest = options.get("maxCharsPerColumn").unwrap_or("-1");
        let longest: i64 = longest
            .parse()
            .map_err(|_| invalid_option("maxCharsPerColumn", longest, "a number"))?;
        Ok(Self {
            dialect: Dialect::new(options, false)?,
            values: Values::new(zone, options)?,
            malformed: Malformed::new(options)?,
            header: options.flag("header")?.unwrap_or(false),
            infers_types: options.flag("inferSchema")?.unwrap_or(false),
            drops_empty_rows: false,
            infers_dates: options.flag("preferDate")?.unwrap_or(true),
            null_value: options.get("nullValue").unwrap_or_default().into(),
            empty_value: options.get("emptyValue").unwrap_or_default().into(),
            checks_header: options.flag("enforceSchema")? == Some(false),
            always_counts_fields: options.flag("columnPruning")? == Some(false),
            longest_field: usize::try_from(longest).ok(),
        })
    }

    pub fn cannot_hold(data_type: &DataType) -> bool {
        data_type.is_nested() || matches!(data_type, DataType::Variant | DataType::CalendarInterval)
    }

    pub fn cells(&self, record: &str) -> Vec<String> {
        Tokenizer::new(&self.dialect, "", true).cells(record)
    }

    /// Why the header does not go with the schema, if that is to be checked.
    pub fn header_fault(&self, header: &str, target: &Target) -> Option<String> {
        let found = self.checks_header.then(|| self.cells(header))?;
        let wanted = target.stored().map(|(_, field)| field.name.as_str()).collect_vec();
        let agree = found.len() == wanted.len()
            && found.iter().zip(&wanted).all(|(found, wanted)| same_name(found, wanted));
        let (found, wanted) = (excerpt(&found.join(", ")), excerpt(&wanted.join(", ")));
        (!agree).then(|| format!("its header has the columns {found}, but the schema has {wanted}"))
    }

    /// The whole records that `text` begins with, and how many bytes they take.
    pub fn records<'a>(&self, text: &'a str, is_last: bool) -> (usize, Vec<&'a str>) {
        let mut tokenizer = Tokenizer::new(&self.dialect, text, is_last);
        let records = std::iter::from_fn(|| tokenizer.next_record());
        let records = records
            .filter(|it| !(self.drops_empty_rows && self.dialect.is_empty_row(it)))
            .collect();
        (text.len() - tokenizer.rest.len(), records)
    }

    /// What the text of a field stands for.
    #[inline]
    pub(super) fn value<'a>(&'a self, text: Option<&'a str>) -> Option<&'a str> {
        let text = text.map(|it| if it.is_empty() { &self.empty_value } else { it });
        text.filter(|text| *text != self.null_value)
    }

    /// `wanted` has an entry for each field that a record should have.
    pub(super) fn split<'a>(&self, texts: Vec<&'a str>, wanted: &[bool]) -> Result<Block<'a>> {
        let mut tokenizer = Tokenizer::new(&self.dialect, "", true);
        let builder = |wanted: &bool| wanted.then(|| StringViewBuilder::with_capacity(texts.len()));
        let mut builders = wanted.iter().map(builder).collect_vec();
        let mut miscounted = Vec::with_capacity(texts.len());
        for record in &texts {
            let mut is_too_long = false;
            let count = tokenizer.fields(record, |position, text| {
                if let Some((longest, text)) = self.longest_field.zip(text) {
                    is_too_long |= text.encode_utf16().nth(longest).is_some();
                }
                if let Some(Some(builder)) = builders.get_mut(position) {
                    builder.append_option(self.value(text));
                }
            });
            if is_too_long {
                return Err(refused(
                    ErrorKind::Runtime,
                    record,
                    "a field longer than maxCharsPerColumn",
                ));
            }
            if tokenizer.saw_stray_quote && self.dialect.stray_quote == StrayQuote::RaiseError {
                return Err(refused(ErrorKind::Execution, record, "a quote that is not escaped"));
            }
            builders.iter_mut().skip(count).flatten().for_each(StringViewBuilder::append_null);
            miscounted.push(count != wanted.len() && !record.is_empty());
        }
        let fields = builders.into_iter().map(|builder| Some(builder?.finish())).collect();
        Ok(Block { texts, miscounted, fields })
    }

    /// The `columns` (positions in the schema) of some records.
    pub fn read<'a>(
        &self,
        texts: Vec<&'a str>,
        target: &Target,
        columns: &[usize],
    ) -> Result<Records<'a>> {
        let position_of =
            |column| column - usize::from(target.corrupt_column.is_some_and(|at| at < column));
        let mut wanted = vec![false; target.stored().count()];
        for column in columns.iter().filter(|column| Some(**column) != target.corrupt_column) {
            if let Some(is_wanted) = wanted.get_mut(position_of(*column)) {
                *is_wanted = true;
            }
        }
        let sink = |((column, field), is_wanted): ((usize, &StructField), &bool)| {
            let is_literal = target.spelling(column).is_none_or(|it| !it.overrides);
            match (is_wanted, is_literal) {
                (false, _) => Sink::Unwanted,
                (true, true) => Sink::of(&field.data_type, texts.len()),
                (true, false) => Sink::of(&DataType::String, texts.len()),
            }
        };
        let sinks = target.stored().zip(&wanted).map(sink).collect();
        let (mut malformed, fields, texts) = match self.split_directly(&texts, sinks) {
            Some(fields) => (vec![false; texts.len()], fields, texts),
            None => {
                let Block { texts, miscounted, fields } = self.split(texts, &wanted)?;
                let fields = fields.into_iter().map(|it| Some(Arc::new(it?) as ArrayRef));
                (miscounted, fields.collect(), texts)
            }
        };
        // As in Spark, a query is not troubled by fields that it does not read.
        if wanted.contains(&false) && !self.always_counts_fields {
            malformed.fill(false);
        }
        let mut records = Records { texts, malformed, columns: Vec::new(), is_doubtful: false };
        for column in columns.iter().copied() {
            let texts = fields.get(position_of(column)).and_then(Option::as_ref);
            let Some((texts, field)) = texts.zip(target.stored_field(column)) else {
                records.columns.push(None);
                continue;
            };
            let Some(texts) = texts.as_string_view_opt() else {
                records.columns.push(Some(Arc::clone(texts)));
                continue;
            };
            let mut values = self.values.parse(texts.clone(), &field.data_type)?;
            records.is_doubtful |= self.sample(texts).is_doubtful(&values, &field.data_type);
            if let Some(spelling) = target.spelling(column) {
                values = spelling.mend(&self.values, texts, values, field)?;
            }
            records.mark_unread(texts, &values);
            records.columns.push(Some(values));
        }
        Ok(records)
    }
}

fn refused(kind: ErrorKind, record: &str, fault: &str) -> Error {
    let record = excerpt(record);
    Error::new(kind, "MALFORMED_CSV_RECORD", "KD000", format!("The record {record} has {fault}."))
        .with("badRecord", record)
}
