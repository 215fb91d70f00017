//! Reads text by a pattern, without allocating.

use chrono_tz::Tz;

use super::{Field, Item, OffsetStyle};
use crate::time::calendar::{Date, Local, is_leap, new_year};
use crate::time::scanner::Scanner;
use crate::time::zone::{Rules, offset_seconds};

const FIELD_COUNT: usize = Field::Microsecond as usize + 1;

/// The wall-clock time, and the zone if the text has one.
pub(super) fn read(items: &[Item], text: &str) -> Option<(Local, Option<Rules>)> {
    let mut reader = Reader {
        scanner: Scanner::new(text),
        values: [0; FIELD_COUNT],
        present: 0,
        zone: None,
        offset: None,
    };
    reader.items(items).filter(|()| reader.scanner.is_done())?;
    let (minute, second) = (reader.or_zero(Field::Minute), reader.or_zero(Field::Second));
    let fraction = reader.or_zero(Field::Microsecond);
    let local = Local::at(reader.date()?, reader.hour()?, minute, second, fraction)?;
    Some((local, reader.zone.or(reader.offset.map(Rules::Fixed))))
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    scanner: Scanner<'a>,
    values: [i64; FIELD_COUNT],
    /// One bit for each field that was read.
    present: u32,
    zone: Option<Rules>,
    offset: Option<i64>,
}

impl Reader<'_> {
    fn items(&mut self, items: &[Item]) -> Option<()> {
        for item in items {
            match item {
                Item::Literal(text) if matches!(text.as_bytes(), [it] if self.scanner.eat(*it)) => {
                }
                Item::Number { field, least: 2, most: 2, .. } => {
                    let value = self.scanner.fixed(2)?;
                    self.set(*field, value)?;
                }
                Item::Literal(text) => self.scanner.eat_word(text).then_some(())?,
                Item::Number { field, least, most, reserved } => {
                    let value = if least == most {
                        self.scanner.fixed(*least)?
                    } else {
                        self.number(*least, *most, *reserved)?
                    };
                    self.set(*field, value)?;
                }
                Item::TwoDigitYear => {
                    let year = 2000 + self.scanner.fixed(2)?;
                    self.set(Field::Year, year)?;
                }
                Item::Fraction { digits } => {
                    let count =
                        Some(self.scanner.digits_ahead().min(*digits)).filter(|n| *n > 0)?;
                    let micros = self.scanner.fraction(count)?;
                    self.set(Field::Microsecond, micros)?;
                }
                Item::Name { field, names, first } => {
                    let index = names.iter().position(|name| self.scanner.eat_word(name))?;
                    self.set(*field, first + index as i64)?;
                }
                Item::Offset(style) => self.offset = Some(offset(&mut self.scanner, *style)?),
                Item::LocalizedOffset { full } => {
                    self.offset = Some(localized_offset(&mut self.scanner, *full)?);
                }
                Item::ZoneId => self.zone = Some(zone(&mut self.scanner, false)?),
                Item::ZoneName { .. } => self.zone = Some(zone(&mut self.scanner, true)?),
                Item::Optional(items) => {
                    let before = *self;
                    if self.items(items).is_none() {
                        *self = before;
                    }
                }
            }
        }
        Some(())
    }

    /// A year of four or more letters has a plus sign exactly when it is wider than they are.
    fn number(&mut self, least: usize, most: usize, reserved: usize) -> Option<i64> {
        let sign = self.scanner.sign();
        let count = self.scanner.digits_ahead().saturating_sub(reserved).clamp(least, most);
        let needs_plus = least >= 4 && count > least;
        let value = self.scanner.fixed(count)?;
        match sign {
            Some(-1) => (value != 0).then_some(-value),
            sign => (sign.is_some() == needs_plus).then_some(value),
        }
    }

    /// A field that appears twice must have one value.
    #[inline]
    fn set(&mut self, field: Field, value: i64) -> Option<()> {
        let agrees = self.get(field).is_none_or(|earlier| earlier == value);
        self.values[field as usize] = value;
        self.present |= 1 << field as u32;
        agrees.then_some(())
    }

    #[inline]
    fn get(&self, field: Field) -> Option<i64> {
        (self.present & (1 << field as u32) != 0).then_some(self.or_zero(field))
    }

    #[inline]
    fn or_zero(&self, field: Field) -> i64 {
        self.values[field as usize]
    }

    fn date(&self) -> Option<Date> {
        let year = match (self.get(Field::YearOfEra), self.get(Field::Era)) {
            (Some(..=0), _) => return None,
            (Some(year), Some(0)) => 1 - year,
            (year, _) => year.or(self.get(Field::Year)).unwrap_or(1970),
        };
        let (month, day) = (self.get(Field::Month), self.get(Field::Day));
        let Some(ordinal) = self.get(Field::DayOfYear) else {
            return Date::new(year, month.unwrap_or(1), day.unwrap_or(1));
        };
        Date::new(year, 1, 1)
            .filter(|_| (1..=365 + i64::from(is_leap(year))).contains(&ordinal))?;
        Some(Date::from_days(new_year(year) + ordinal - 1)).filter(|date| {
            month.is_none_or(|month| month == date.month) && day.is_none_or(|day| day == date.day)
        })
    }

    fn hour(&self) -> Option<i64> {
        let of_day = self.on_clock(Field::Hour, Field::ClockHour, 24)?;
        let of_half = self.on_clock(Field::HalfDayHour, Field::HalfDayClockHour, 12)?;
        let half = self.get(Field::HalfOfDay);
        let Some(hour) = of_day else {
            return Some(half.unwrap_or(0) * 12 + of_half.unwrap_or(0));
        };
        let agrees = half.is_none_or(|half| half == hour / 12)
            && of_half.is_none_or(|of_half| of_half == hour % 12);
        agrees.then_some(hour)
    }

    /// An hour counted from 0 or from 1. The outer `None` means that it is out of range.
    fn on_clock(&self, from_zero: Field, from_one: Field, hours: i64) -> Option<Option<i64>> {
        match (self.get(from_zero), self.get(from_one)) {
            (Some(hour), _) => (0..hours).contains(&hour).then_some(Some(hour)),
            (_, Some(hour)) => (1..=hours).contains(&hour).then_some(Some(hour % hours)),
            _ => Some(None),
        }
    }
}

fn offset(scanner: &mut Scanner, style: OffsetStyle) -> Option<i64> {
    if style.zulu && scanner.eat_word("Z") {
        return Some(0);
    }
    let (sign, hours) = (scanner.sign()?, scanner.fixed(2)?);
    let minutes = offset_part(scanner, style.colons).or((!style.needs_minutes).then_some(0))?;
    let seconds = if style.allows_seconds { offset_part(scanner, style.colons) } else { None };
    offset_seconds(sign, hours, minutes, seconds.unwrap_or(0))
}

/// Two more digits of an offset, if they are there.
fn offset_part(scanner: &mut Scanner, after_colon: bool) -> Option<i64> {
    let mut ahead = *scanner;
    let value = if after_colon && !ahead.eat(b':') { None } else { ahead.fixed(2) }?;
    *scanner = ahead;
    Some(value)
}

fn localized_offset(scanner: &mut Scanner, full: bool) -> Option<i64> {
    scanner.eat_word("GMT").then_some(())?;
    let Some(sign) = scanner.sign() else { return Some(0) };
    let hours = scanner.number(if full { 2 } else { 1 }, 2)?;
    let minutes = offset_part(scanner, true).or((!full).then_some(0))?;
    offset_seconds(sign, hours, minutes, offset_part(scanner, true).unwrap_or(0))
}

fn zone(scanner: &mut Scanner, abbreviations: bool) -> Option<Rules> {
    const STYLE: OffsetStyle =
        OffsetStyle { zulu: true, colons: true, needs_minutes: true, allows_seconds: true };
    let universal = scanner.eat_word("UTC") || scanner.eat_word("GMT") || scanner.eat_word("UT");
    if matches!(scanner.rest.first(), Some(b'+' | b'-')) {
        return offset(scanner, STYLE).map(Rules::Fixed);
    }
    if universal {
        return Some(Rules::UTC);
    }
    let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"/_+-".contains(byte);
    let longest = scanner.rest.iter().take(40).take_while(in_name).count();
    let (length, rules) = (1..=longest).rev().find_map(|length| {
        let name = std::str::from_utf8(scanner.rest.get(..length)?).ok()?;
        let region = abbreviated(name).filter(|_| abbreviations).or_else(|| name.parse().ok());
        let zulu = name.eq_ignore_ascii_case("Z").then_some(Rules::UTC);
        Some((length, region.map(Rules::Region).or(zulu)?))
    })?;
    scanner.skip(length);
    Some(rules)
}

/// As in Java, an abbreviation names a region, whose offset then depends on the date alone.
fn abbreviated(name: &str) -> Option<Tz> {
    Some(match name {
        "PST" | "PDT" | "PT" => Tz::America__Los_Angeles,
        "MST" | "MDT" | "MT" => Tz::America__Denver,
        "CST" | "CDT" | "CT" => Tz::America__Chicago,
        "EST" | "EDT" | "ET" => Tz::America__New_York,
        "AKST" | "AKDT" => Tz::America__Juneau,
        "HST" => Tz::Pacific__Honolulu,
        "CET" | "CEST" => Tz::Europe__Paris,
        "EET" | "EEST" => Tz::Europe__Bucharest,
        "WET" | "WEST" => Tz::Atlantic__Canary,
        "MSK" => Tz::Europe__Moscow,
        "JST" => Tz::Asia__Tokyo,
        "KST" => Tz::Asia__Seoul,
        "HKT" => Tz::Asia__Hong_Kong,
        "SGT" => Tz::Asia__Singapore,
        "AEST" | "AEDT" => Tz::Australia__Sydney,
        "NZST" | "NZDT" => Tz::Pacific__Auckland,
        _ => return None,
    })
}
