//! Picks one column's figures out of a file's statistics, in one pass that builds nothing else.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// Numbers keep their digits.
#[derive(Default)]
pub(crate) struct Figures<'a> {
    pub(crate) rows: Option<u64>,
    pub(crate) least: Option<Cow<'a, str>>,
    pub(crate) greatest: Option<Cow<'a, str>>,
    pub(crate) nulls: Option<u64>,
}

/// What cannot be read counts as missing.
pub(crate) fn figures<'a>(json: &'a str, path: &[String]) -> Figures<'a> {
    let mut input = serde_json::Deserializer::from_str(json);
    let figures = input.deserialize_map(Sections(path));
    figures.ok().filter(|_| input.end().is_ok()).unwrap_or_default()
}

/// The rows in a file, deleted ones included. Most writers put them first.
pub(super) fn rows(json: &str) -> Option<u64> {
    let first = || json.strip_prefix(r#"{"numRecords":"#)?.split_once([',', '}'])?.0.parse().ok();
    first().or_else(|| figures(json, &[]).rows)
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Sections<'p>(&'p [String]);

/// The string, number or boolean at a path.
#[derive(Clone, Copy)]
struct Leaf<'p>(&'p [String]);

impl<'a> Visitor<'a> for Sections<'_> {
    type Value = Figures<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let (mut figures, leaf) = (Figures::default(), Leaf(self.0));
        while let Some(Text(name)) = object.next_key()? {
            match name.as_ref() {
                "numRecords" => figures.rows = object.next_value()?,
                "minValues" => figures.least = object.next_value_seed(leaf)?,
                "maxValues" => figures.greatest = object.next_value_seed(leaf)?,
                "nullCount" => {
                    figures.nulls = object.next_value_seed(leaf)?.and_then(|it| it.parse().ok());
                }
                _ => _ = object.next_value::<IgnoredAny>()?,
            }
        }
        Ok(figures)
    }
}

impl<'a> DeserializeSeed<'a> for Leaf<'_> {
    type Value = Option<Cow<'a, str>>;

    fn deserialize<D: Deserializer<'a>>(self, input: D) -> Result<Self::Value, D::Error> {
        if !self.0.is_empty() {
            return input.deserialize_any(self);
        }
        let json = <&RawValue>::deserialize(input)?.get();
        Ok(match json.bytes().next() {
            Some(b'"') => serde_json::from_str::<Text>(json).ok().map(|text| text.0),
            None | Some(b'{' | b'[' | b'n') => None,
            Some(_) => Some(json.into()),
        })
    }
}

impl<'a> Visitor<'a> for Leaf<'_> {
    type Value = Option<Cow<'a, str>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    /// Some writers count the NULLs of a struct as a whole.
    fn visit_u64<E>(self, _: u64) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some(Text(name)) = object.next_key()? {
            match self.0.split_first() {
                Some((first, rest)) if *first == name => {
                    found = object.next_value_seed(Leaf(rest))?
                }
                _ => _ = object.next_value::<IgnoredAny>()?,
            }
        }
        Ok(found)
    }
}
