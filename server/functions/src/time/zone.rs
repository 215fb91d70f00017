//! Time zones, named as Java names them.

use std::borrow::Cow;
use std::fmt;

use chrono::{DateTime, NaiveDateTime, Offset, TimeZone as _};
use chrono_tz::{OffsetName, Tz};
use deltawire_types::{DataType, Error, ErrorKind, Result};

use super::calendar::{Date, Local, is_leap, new_year, weekday};
use super::scanner::Scanner;
use super::{DAY, SECOND};
use crate::errors::excerpt;

const SECONDS_PER_DAY: i64 = DAY / SECOND;
/// `chrono-tz` lists changes of offset up to the end of this year.
const LAST_LISTED_YEAR: i64 = 2099;
const END_OF_LIST: i64 = 4_102_444_800;
/// Long before any zone's first change.
const START_OF_LIST: i64 = -10_000_000_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TimeZone {
    name: Cow<'static, str>,
    pub(crate) rules: Rules,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Rules {
    /// Seconds ahead of UTC.
    Fixed(i64),
    Region(Tz),
}

impl TimeZone {
    pub const UTC: Self = Self { name: Cow::Borrowed("UTC"), rules: Rules::UTC };

    /// Takes a region such as `Asia/Tokyo`, an offset such as `+09:00` or `GMT+9`, or one of Java's
    /// short names such as `JST`.
    pub fn parse(name: &str) -> Result<Self> {
        let rules = Rules::parse(name).ok_or_else(|| {
            let message = format!(
                "{} is not a time zone. Give a region such as 'Europe/Paris' or an offset such as '+01:00'.",
                excerpt(name)
            );
            Error::new(ErrorKind::DateTime, "INVALID_TIMEZONE", "22009", message)
                .with("timeZone", name)
        })?;
        Ok(Self { name: Cow::Owned(name.to_owned()), rules })
    }

    /// The same zone for Arrow, which knows offsets only to the minute.
    pub fn to_arrow(&self) -> Result<arrow::array::timezone::Tz> {
        let name = match self.rules {
            Rules::Region(region) => region.name().to_owned(),
            Rules::Fixed(offset) if offset % 60 == 0 => hours_and_minutes(offset),
            Rules::Fixed(_) => {
                return Err(Error::unsupported(format_args!("the zone {self} here")));
            }
        };
        Ok(name.parse()?)
    }

    /// The rules that relate values of a type to the wall clock.
    pub(crate) fn rules_for(&self, data_type: &DataType) -> Rules {
        if *data_type == DataType::TimestampNtz { Rules::UTC } else { self.rules }
    }

    /// The name that Java gives back for this zone.
    pub(crate) fn id(&self) -> Cow<'_, str> {
        let prefix = self.name.split(['+', '-']).next().unwrap_or_default();
        match self.rules {
            Rules::Region(region) => region.name().into(),
            Rules::Fixed(0) if prefix.is_empty() => "Z".into(),
            Rules::Fixed(0) => prefix.into(),
            Rules::Fixed(offset) => {
                let prefix = if prefix.len() == self.name.len() { "" } else { prefix };
                format!("{prefix}{}", hours_and_minutes(offset)).into()
            }
        }
    }

    /// Such as `PDT`, where the zone has letters for that instant.
    pub(crate) fn abbreviation(&self, micros: i64) -> Option<String> {
        let Rules::Region(region) = self.rules else { return Some(self.id().into_owned()) };
        let offset = region.offset_from_utc_datetime(&listed(micros.div_euclid(SECOND)));
        let letters = offset.abbreviation().filter(|name| name.starts_with(char::is_alphabetic));
        letters.filter(|name| *name != "LMT").map(str::to_owned)
    }
}

impl fmt::Display for TimeZone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Rules {
    pub const UTC: Self = Self::Fixed(0);

    pub fn parse(name: &str) -> Option<Self> {
        let name = match name {
            "UTC" | "Z" | "GMT" | "UT" | "Etc/UTC" => return Some(Self::UTC),
            name => long_name(name),
        };
        let offset = ["UTC", "GMT", "UT"].iter().find_map(|prefix| name.strip_prefix(prefix));
        match parse_offset(offset.unwrap_or(name)) {
            Some(seconds) => Some(Self::Fixed(seconds)),
            None => name.parse().ok().map(Self::Region),
        }
    }

    /// Seconds ahead of UTC at an instant.
    #[inline]
    pub fn offset_at(self, micros: i64) -> i64 {
        match self {
            Self::Fixed(offset) => offset,
            Self::Region(region) => region_offset(region, micros.div_euclid(SECOND)),
        }
    }

    #[inline]
    pub fn local(self, micros: i64) -> Local {
        let utc = Local::from_micros(micros);
        let shifted = Local::from_micros(utc.micros + self.offset_at(micros) * SECOND);
        Local { days: utc.days + shifted.days, micros: shifted.micros }
    }

    /// A time that the clock skips or shows twice is read with the offset from before the change.
    #[inline]
    pub fn instant(self, local: Local) -> Option<i64> {
        local.to_micros(match self {
            Self::Fixed(offset) => offset,
            Self::Region(region) => {
                match region.offset_from_local_datetime(&listed(local.seconds())).earliest() {
                    Some(offset) => offset.fix().local_minus_utc().into(),
                    None => region_offset(region, local.seconds() - SECONDS_PER_DAY),
                }
            }
        })
    }

    /// Moves an instant on the wall clock, keeping its offset if that is still valid.
    pub fn adjust(self, micros: i64, change: impl FnOnce(Local) -> Local) -> Option<i64> {
        let (offset, local) = (self.offset_at(micros), change(self.local(micros)));
        let same_offset = local.to_micros(offset).filter(|moved| self.offset_at(*moved) == offset);
        same_offset.or_else(|| self.instant(local))
    }
}

fn hours_and_minutes(offset: i64) -> String {
    let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.abs() / 60);
    format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60)
}

fn region_offset(region: Tz, seconds: i64) -> i64 {
    region.offset_from_utc_datetime(&listed(seconds)).fix().local_minus_utc().into()
}

/// A time within the zone tables that has the same offset. Daylight saving goes by month and
/// weekday, so a later year behaves like a listed one with the same calendar.
fn listed(mut seconds: i64) -> NaiveDateTime {
    if seconds >= END_OF_LIST {
        let year = Date::from_days(seconds / SECONDS_PER_DAY).year;
        let calendar = |year| (is_leap(year), weekday(new_year(year)));
        let mut recent = (LAST_LISTED_YEAR - 28..=LAST_LISTED_YEAR).rev();
        let twin = recent.find(|twin| calendar(*twin) == calendar(year)).unwrap_or(year);
        seconds -= (new_year(year) - new_year(twin)) * SECONDS_PER_DAY;
    }
    DateTime::from_timestamp(seconds.max(START_OF_LIST), 0).unwrap_or_default().naive_utc()
}

/// `+h`, `+hh`, `+h:m`, `+hh:mm:ss`, `+hhmm` or `+hhmmss`, in seconds.
fn parse_offset(text: &str) -> Option<i64> {
    let mut scanner = Scanner::new(text);
    let sign = scanner.sign()?;
    let (hours, minutes, seconds) = match scanner.digits_ahead() {
        4 => (scanner.fixed(2)?, scanner.fixed(2)?, 0),
        6 => (scanner.fixed(2)?, scanner.fixed(2)?, scanner.fixed(2)?),
        _ => {
            let hours = scanner.number(1, 2)?;
            let minutes = if scanner.eat(b':') { scanner.number(1, 2)? } else { 0 };
            (hours, minutes, if scanner.eat(b':') { scanner.fixed(2)? } else { 0 })
        }
    };
    offset_seconds(sign, hours, minutes, seconds).filter(|_| scanner.is_done())
}

pub(super) fn offset_seconds(sign: i64, hours: i64, minutes: i64, seconds: i64) -> Option<i64> {
    let total = hours * 3600 + minutes * 60 + seconds;
    (minutes < 60 && seconds < 60 && total <= 18 * 3600).then_some(sign * total)
}

/// Java's `ZoneId.SHORT_IDS`.
fn long_name(name: &str) -> &str {
    match name {
        "ACT" => "Australia/Darwin",
        "AET" => "Australia/Sydney",
        "AGT" => "America/Argentina/Buenos_Aires",
        "ART" => "Africa/Cairo",
        "AST" => "America/Anchorage",
        "BET" => "America/Sao_Paulo",
        "BST" => "Asia/Dhaka",
        "CAT" => "Africa/Harare",
        "CNT" => "America/St_Johns",
        "CST" => "America/Chicago",
        "CTT" => "Asia/Shanghai",
        "EAT" => "Africa/Addis_Ababa",
        "ECT" => "Europe/Paris",
        "EST" => "-05:00",
        "HST" => "-10:00",
        "IET" => "America/Indiana/Indianapolis",
        "IST" => "Asia/Kolkata",
        "JST" => "Asia/Tokyo",
        "MIT" => "Pacific/Apia",
        "MST" => "-07:00",
        "NET" => "Asia/Yerevan",
        "NST" => "Pacific/Auckland",
        "PLT" => "Asia/Karachi",
        "PNT" => "America/Phoenix",
        "PRT" => "America/Puerto_Rico",
        "PST" => "America/Los_Angeles",
        "SST" => "Pacific/Guadalcanal",
        "VST" => "Asia/Ho_Chi_Minh",
        name => name,
    }
}

impl serde::Serialize for TimeZone {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for TimeZone {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
