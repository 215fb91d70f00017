//! Building, moving, reading and writing dates and timestamps.

use arrow::array::ArrayRef;
use deltawire_types::{DataType, Error, ErrorKind, Result, ScalarValue};

use crate::call::Call;
use crate::call::Param::{self, AnyTimestamp, Date, Int, Long, Str, Timestamp};
use crate::cast::cast_in;
use crate::coercion::is_datetime;
use crate::input::Input;
use crate::registry::Function;
use crate::time::calendar::{self, Local, month_length, weekday};
use crate::time::span::Span;
use crate::time::{DAY, HOUR, MINUTE, SECOND};
use crate::{DatePattern, Typed, call, cast, decimal, errors};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::custom("to_date", 1..=2, |call| convert(call, &DataType::Date))
        .aliases(&["try_to_date"]),
    Function::custom("to_timestamp", 1..=2, |call| convert(call, &DataType::Timestamp))
        .aliases(&["to_timestamp_ltz", "try_to_timestamp"]),
    Function::custom("to_timestamp_ntz", 1..=2, |call| convert(call, &DataType::TimestampNtz)),
    Function::custom("unix_timestamp", 0..=2, unix_timestamp),
    Function::custom("to_unix_timestamp", 1..=2, unix_timestamp),
    Function::fixed("date_format", &[Timestamp, Str], Str, |input| format(input, 1)),
    Function::fixed("from_unixtime", &[Long, Str], Str, |input| format(input, SECOND))
        .optional(1)
        .nullable(),
    Function::custom("date_add", 2..=2, resolve_days)
        .aliases(&["dateadd"])
        .named_by(|_, args| format!("date_add({})", args.join(", ")))
        .kernel(|input| input.total(i32::wrapping_add)),
    Function::custom("date_sub", 2..=2, resolve_days)
        .kernel(|input| input.total(i32::wrapping_sub)),
    Function::fixed("datediff", &[Date, Date], Int, |input| input.total(i32::wrapping_sub))
        .aliases(&["date_diff"]),
    Function::fixed("add_months", &[Date, Int], Date, add_months).fails(),
    Function::fixed("last_day", &[Date], Date, |input| input.unary(last_day)),
    Function::custom("trunc", 2..=2, resolve_trunc).kernel(trunc).nullable(),
    Function::fixed("date_trunc", &[Str, Timestamp], Timestamp, date_trunc).nullable(),
    Function::fixed("make_date", &[Int, Int, Int], Date, make_date).fails_under_ansi().nullable(),
    Function::custom("timestampadd", 3..=3, |call| {
        let call = call.expect_all(&[Str, Long, AnyTimestamp])?;
        let result = call.data_type(2).clone();
        call.finish(result)
    })
    .kernel(timestamp_add)
    .fails(),
    Function::fixed("timestampdiff", &[Str, Timestamp, Timestamp], Long, timestamp_diff).fails(),
    Function::custom("timestamp_seconds", 1..=1, resolve_seconds).kernel(from_seconds).fails(),
    Function::custom("timestamp_millis", 1..=1, resolve_count)
        .kernel(|input| from_count(input, 1000))
        .fails(),
    Function::custom("timestamp_micros", 1..=1, resolve_count).kernel(|input| from_count(input, 1)),
    UNIX_SECONDS,
    Function::custom("unix_millis", 1..=1, resolve_unix)
        .kernel(|input| input.unary(|micros: i64| micros.div_euclid(1000))),
    Function::custom("unix_micros", 1..=1, resolve_unix)
        .kernel(|input| input.unary(|micros: i64| micros)),
    Function::fixed("unix_date", &[Date], Int, |input| input.unary(|days: i32| days)),
    Function::fixed("date_from_unix_date", &[Int], Date, |input| input.unary(|days: i32| days)),
    PARSE,
    WHOLE_SECONDS,
];

const PARSE: Function = Function::internal("parse_timestamp", parse).fails_under_ansi().nullable();
const UNIX_SECONDS: Function = Function::custom("unix_seconds", 1..=1, resolve_unix)
    .kernel(|input| input.unary(|micros: i64| micros.div_euclid(SECOND)));
const WHOLE_SECONDS: Function =
    Function::internal("whole_seconds", |input| input.unary(|micros: i64| micros / SECOND));

const DEFAULT_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

/// A cast, unless a string comes with a pattern.
fn convert(call: Call, to: &DataType) -> Result<Typed> {
    let (ctx, settings, from) = (call.ctx, call.settings(), call.data_type(0));
    if call.args.len() == 2 && !is_datetime(from) {
        let parsed = if *to == DataType::Date { &DataType::Timestamp } else { to };
        return cast(ctx, call.expect_each(Str)?.finish_with(&PARSE, parsed.clone())?, to);
    }
    let as_it_is = is_datetime(from) || (from.is_numeric() && *to == DataType::Timestamp);
    let mut call = if as_it_is { call } else { call.expect(0, Str)? };
    call.args.truncate(1);
    let [value] = call.into_args()?;
    Ok(cast_in(ctx, settings, value, to)?.with_nullable(true))
}

fn parse(input: &Input) -> Result<ArrayRef> {
    let texts = input.texts(0)?;
    let mut patterns = input.patterns(input.texts(1)?, DatePattern::compile_for_parsing);
    let to = &input.binding.result;
    let is_constant = patterns.is_constant();
    // Events in order of time often share their text with the one before.
    let mut last = None;
    input.map(|row| {
        let given = texts.at(row);
        if let Some((_, micros)) = last.filter(|(before, _)| *before == given && is_constant) {
            return Ok(micros);
        }
        let micros = patterns.at(row)?.timestamp(given, to, input.zone, input.mode)?;
        last = Some((given, micros));
        Ok(micros)
    })
}

/// The first argument counts in `unit`s of microseconds.
fn format(input: &Input, unit: i64) -> Result<ArrayRef> {
    let instants = input.values::<i64>(0)?;
    let mut patterns = input.patterns(input.texts_or(1, DEFAULT_PATTERN)?, DatePattern::compile);
    input.map_text(|row, out| {
        patterns.at(row)?.write(out, instants.at(row).wrapping_mul(unit), input.zone)
    })
}

fn unix_timestamp(mut unix: Call) -> Result<Typed> {
    let ctx = unix.ctx;
    if unix.args.is_empty() {
        unix.args.push(call(ctx, "current_timestamp", vec![])?);
    }
    if unix.args.len() == 1 {
        unix.args.push(Typed::literal(DEFAULT_PATTERN));
    }
    let from = unix.data_type(0);
    if !is_datetime(from) && !matches!(from, DataType::String | DataType::Null) {
        return Err(unix.wrong_type(0, "STRING, DATE or TIMESTAMP"));
    }
    let is_local = *unix.data_type(0) == DataType::TimestampNtz;
    let instant =
        convert(unix, if is_local { &DataType::TimestampNtz } else { &DataType::Timestamp })?;
    Ok(WHOLE_SECONDS.apply(ctx.settings(), vec![instant], DataType::Long))
}

fn resolve_days(call: Call) -> Result<Typed> {
    use DataType::{Byte, Integer, Null, Short, String};
    if !matches!(call.data_type(1), Byte | Short | Integer | Null | String) {
        return Err(call.wrong_type(1, Integer));
    }
    call.expect_all(&[Date, Int])?.finish_alike()
}

fn to_date(date: calendar::Date) -> Result<Option<i32>> {
    i32::try_from(date.days()).map(Some).map_err(|_| errors::overflow(&DataType::Date))
}

fn add_months(input: &Input) -> Result<ArrayRef> {
    let (days, months) = (input.values::<i32>(0)?, input.values::<i32>(1)?);
    input.map(|row| {
        to_date(calendar::Date::from_days(days.at(row).into()).add_months(months.at(row).into()))
    })
}

fn last_day(days: i32) -> i32 {
    let date = calendar::Date::from_days(days.into());
    days.wrapping_add((month_length(date.year, date.month) - date.day) as i32)
}

fn make_date(input: &Input) -> Result<ArrayRef> {
    let (years, months, days) =
        (input.values::<i32>(0)?, input.values::<i32>(1)?, input.values::<i32>(2)?);
    input.map(|row| {
        let (year, month, day) = (years.at(row), months.at(row), days.at(row));
        calendar::Date::new(year.into(), month.into(), day.into()).map(to_date).unwrap_or_else(
            || {
                input.mode.fail(|| {
                    let message =
                        format!("There is no day {day} in month {month} of the year {year}.");
                    let condition = "DATETIME_FIELD_OUT_OF_BOUNDS.WITH_SUGGESTION";
                    Error::new(ErrorKind::DateTime, condition, "22023", &message)
                        .with("rangeMessage", message)
                })
            },
        )
    })
}

#[derive(Clone, Copy)]
enum Unit {
    Months(i64),
    Days(i64),
    Micros(i64),
}

impl Unit {
    fn of_dates(name: &str) -> Option<Self> {
        Self::named(name).filter(|unit| matches!(unit, Self::Months(_) | Self::Days(7)))
    }

    fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "year" | "yyyy" | "yy" => Self::Months(12),
            "quarter" => Self::Months(3),
            "month" | "mon" | "mm" => Self::Months(1),
            "week" => Self::Days(7),
            "day" | "dd" => Self::Days(1),
            "hour" => Self::Micros(HOUR),
            "minute" => Self::Micros(MINUTE),
            "second" => Self::Micros(SECOND),
            "millisecond" => Self::Micros(1000),
            "microsecond" => Self::Micros(1),
            _ => return None,
        })
    }

    fn for_arithmetic(name: &str) -> Result<Self> {
        let day_of_year = name.eq_ignore_ascii_case("dayofyear").then_some(Self::Days(1));
        Self::named(name).or(day_of_year).ok_or_else(|| {
            let message = format!("{} is not a unit of time.", errors::excerpt(name));
            let condition = "INVALID_PARAMETER_VALUE.DATETIME_UNIT";
            Error::new(ErrorKind::IllegalArgument, condition, "22023", message)
        })
    }

    fn start(self, local: Local) -> Local {
        match self {
            Self::Months(count) => {
                let date = local.date();
                let month = date.month - (date.month - 1) % count;
                Local::midnight(calendar::Date { month, day: 1, ..date }.days())
            }
            Self::Days(count) => Local::midnight(local.days - weekday(local.days) % count),
            Self::Micros(count) => Local { micros: local.micros - local.micros % count, ..local },
        }
    }
}

/// With a unit that dates lack, Spark gives NULL without computing the date.
fn resolve_trunc(call: Call) -> Result<Typed> {
    let call = call.expect_all(&[Date, Str])?;
    match call.args.last().and_then(Typed::as_literal).and_then(ScalarValue::try_as_str) {
        Some(name) if name.and_then(Unit::of_dates).is_none() => Typed::null(&DataType::Date),
        _ => call.finish(DataType::Date),
    }
}

fn trunc(input: &Input) -> Result<ArrayRef> {
    let days = input.values::<i32>(0)?;
    let mut units = input.patterns(input.texts(1)?, |name| Ok(Unit::of_dates(name)));
    input.map(|row| {
        Ok(units.at(row)?.and_then(|unit| {
            i32::try_from(unit.start(Local::midnight(days.at(row).into())).days).ok()
        }))
    })
}

fn date_trunc(input: &Input) -> Result<ArrayRef> {
    let (instants, zone) = (input.values::<i64>(1)?, input.zone.rules);
    let mut units = input.patterns(input.texts(0)?, |name| Ok(Unit::named(name)));
    input.map(|row| {
        Ok(units.at(row)?.and_then(|unit| match unit {
            Unit::Micros(_) | Unit::Days(1) => {
                zone.adjust(instants.at(row), |local| unit.start(local))
            }
            _ => zone.instant(unit.start(zone.local(instants.at(row)))),
        }))
    })
}

fn timestamp_add(input: &Input) -> Result<ArrayRef> {
    let (counts, instants) = (input.values::<i64>(1)?, input.values::<i64>(2)?);
    let mut units = input.patterns(input.texts(0)?, Unit::for_arithmetic);
    let zone = input.zone.rules_for(&input.binding.result);
    let span = |unit, count: i64| {
        let small = |size: i64| i32::try_from(count).ok().map(|count| i64::from(count) * size);
        Some(match unit {
            Unit::Months(size) => Span { months: small(size)?, ..Span::default() },
            Unit::Days(size) => Span { days: small(size)?, ..Span::default() },
            Unit::Micros(size) => Span { micros: count.checked_mul(size)?, ..Span::default() },
        })
    };
    input.map(|row| {
        let moved = span(*units.at(row)?, counts.at(row))
            .and_then(|span| span.add_to(instants.at(row), zone));
        moved.map(Some).ok_or_else(errors::datetime_overflow)
    })
}

/// Whole units on the wall clock.
fn timestamp_diff(input: &Input) -> Result<ArrayRef> {
    let (starts, ends, zone) = (input.values::<i64>(1)?, input.values::<i64>(2)?, input.zone.rules);
    let mut units = input.patterns(input.texts(0)?, Unit::for_arithmetic);
    input.map(|row| {
        let (start, end) = (zone.local(starts.at(row)), zone.local(ends.at(row)));
        let micros = i128::from(end.days - start.days) * i128::from(DAY)
            + i128::from(end.micros - start.micros);
        let whole_days = (micros / i128::from(DAY)) as i64;
        let count = match *units.at(row)? {
            Unit::Micros(size) => i64::try_from(micros / i128::from(size)).ok(),
            Unit::Days(size) => Some(whole_days / size),
            Unit::Months(size) => {
                let packed = |date: calendar::Date| (date.year * 12 + date.month) * 32 + date.day;
                let last = calendar::Date::from_days(start.days + whole_days);
                Some((packed(last) - packed(start.date())) / 32 / size)
            }
        };
        count.map(Some).ok_or_else(|| errors::overflow(&DataType::Long))
    })
}

fn resolve_seconds(call: Call) -> Result<Typed> {
    let call = call.expect(0, Param::Numeric)?;
    let floating = call.data_type(0).is_floating();
    let seconds =
        decimal::Digits::of(call.data_type(0)).map_or(DataType::Double, decimal::Digits::bounded);
    let nullable = floating || call.any_nullable();
    Ok(call.cast(0, &seconds)?.finish(DataType::Timestamp)?.with_nullable(nullable))
}

fn from_seconds(input: &Input) -> Result<ArrayRef> {
    let Some(digits) = decimal::Digits::of(input.data_type(0)) else {
        let seconds = input.values::<f64>(0)?;
        let micros = |seconds: f64| seconds.is_finite().then_some((seconds * SECOND as f64) as i64);
        return input.map(|row| Ok(micros(seconds.at(row))));
    };
    let (seconds, added) = (input.values::<i128>(0)?, 6 - digits.scale);
    input.map(|row| {
        let is_exact = |micros: &i128| decimal::rescale(*micros, -added) == Some(seconds.at(row));
        let micros = decimal::rescale(seconds.at(row), added).filter(is_exact);
        let micros = micros.and_then(|micros| i64::try_from(micros).ok());
        micros.map(Some).ok_or_else(|| errors::overflow(&DataType::Timestamp))
    })
}

fn resolve_count(call: Call) -> Result<Typed> {
    if !call.data_type(0).is_integral() && *call.data_type(0) != DataType::Null {
        return Err(call.wrong_type(0, "INTEGRAL"));
    }
    call.expect(0, Long)?.finish(DataType::Timestamp)
}

fn from_count(input: &Input, unit: i64) -> Result<ArrayRef> {
    let counts = input.values::<i64>(0)?;
    input.map(|row| {
        counts
            .at(row)
            .checked_mul(unit)
            .map(Some)
            .ok_or_else(|| errors::overflow(&DataType::Timestamp))
    })
}

fn resolve_unix(call: Call) -> Result<Typed> {
    if !matches!(call.data_type(0), DataType::Timestamp | DataType::Null) {
        return Err(call.wrong_type(0, DataType::Timestamp));
    }
    call.expect(0, Timestamp)?.finish(DataType::Long)
}
