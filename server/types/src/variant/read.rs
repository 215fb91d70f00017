//! Reads a value in place. Damage gives an error, at the moment that it is met.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::{SIZE_LIMIT, basic, id, malformed, too_large, unknown_type};
use crate::{Error, Result};

/// Twice what JSON text may have. It bounds the recursion of everything that walks a value.
const MAX_DEPTH: usize = 2000;
/// Up to this many members, comparing each name for equality beats a binary search.
const FEW_MEMBERS: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Variant<'a> {
    metadata: &'a [u8],
    /// Starts with the value, and may run on past it.
    value: &'a [u8],
    depth: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f32),
    Double(f64),
    /// The unscaled value and the scale.
    Decimal(i128, u8),
    Date(i32),
    Timestamp(i64),
    TimestampNtz(i64),
    String(&'a str),
    Binary(&'a [u8]),
    Uuid(&'a [u8; 16]),
    /// A time of day or a timestamp in nanoseconds, by its type id. It can only be copied.
    Foreign(u8, i64),
    Array(Elements<'a>),
    Object(Members<'a>),
}

/// One step of a path into a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Step {
    Key(String),
    Index(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Elements<'a> {
    metadata: &'a [u8],
    offsets: Numbers<'a>,
    data: &'a [u8],
    count: usize,
    depth: usize,
}

/// In the order of their names.
#[derive(Clone, Copy, Debug)]
pub struct Members<'a> {
    ids: Numbers<'a>,
    values: Elements<'a>,
}

#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub name: &'a str,
    /// The name's position in the metadata.
    pub id: usize,
    pub value: Variant<'a>,
}

/// Little-endian numbers of 1 to 4 bytes each.
#[derive(Clone, Copy, Debug)]
struct Numbers<'a> {
    bytes: &'a [u8],
    width: usize,
}

struct Names<'a> {
    offsets: Numbers<'a>,
    text: &'a [u8],
}

impl<'a> Variant<'a> {
    #[inline]
    pub fn new(metadata: &'a [u8], value: &'a [u8]) -> Result<Self> {
        if metadata.len().max(value.len()) > SIZE_LIMIT {
            return Err(too_large());
        }
        match metadata.first() {
            Some(header) if header & 0x0f == 1 => Ok(Self { metadata, value, depth: 0 }),
            _ => Err(malformed()),
        }
    }

    pub fn metadata(self) -> &'a [u8] {
        self.metadata
    }

    #[inline]
    pub fn is_nested(self) -> bool {
        self.value.first().is_some_and(|header| header & 3 >= basic::OBJECT)
    }

    #[inline]
    pub fn read(self) -> Result<Value<'a>> {
        let (header, rest) = self.value.split_first().ok_or_else(malformed)?;
        let info = header >> 2;
        Ok(match header & 3 {
            basic::PRIMITIVE => primitive(info, rest)?,
            basic::SHORT_STRING => Value::String(text(split(rest, info.into())?.0)?),
            basic::OBJECT => Value::Object(self.container(info, rest, true)?.0),
            _ => Value::Array(self.container(info, rest, false)?.0.values),
        })
    }

    /// Exactly the bytes of the value.
    #[inline]
    pub fn bytes(self) -> Result<&'a [u8]> {
        let (header, rest) = self.value.split_first().ok_or_else(malformed)?;
        let size = match (header & 3, header >> 2) {
            (basic::SHORT_STRING, length) => length.into(),
            (basic::PRIMITIVE, id::NULL | id::TRUE | id::FALSE) => 0,
            (basic::PRIMITIVE, id::INT8) => 1,
            (basic::PRIMITIVE, id::INT16) => 2,
            (basic::PRIMITIVE, id::INT32 | id::DATE | id::FLOAT) => 4,
            (basic::PRIMITIVE, id::DECIMAL4) => 5,
            (basic::PRIMITIVE, id::DECIMAL8) => 9,
            (basic::PRIMITIVE, id::DECIMAL16) => 17,
            (basic::PRIMITIVE, id::UUID) => 16,
            (basic::PRIMITIVE, id::BINARY | id::STRING) => 4 + with_length(rest)?.len(),
            (basic::PRIMITIVE, ..id::UUID) => 8,
            (basic::PRIMITIVE, other) => return Err(unknown_type(other)),
            (kind, info) => self.container(info, rest, kind == basic::OBJECT)?.1,
        };
        Ok(split(self.value, 1 + size)?.0)
    }

    /// The part that `path` leads to, if there is one.
    #[inline]
    pub fn find(mut self, path: &[Step]) -> Result<Option<Self>> {
        for step in path {
            let next = match (self.read()?, step) {
                (Value::Object(members), Step::Key(name)) => members.get(name)?,
                (Value::Array(elements), Step::Index(index)) if *index < elements.count => {
                    Some(elements.at(*index)?)
                }
                _ => None,
            };
            let Some(next) = next else { return Ok(None) };
            self = next;
        }
        Ok(Some(self))
    }

    /// An object, or an array as an object with no ids; and its size without the header byte.
    #[inline]
    fn container(self, info: u8, bytes: &'a [u8], named: bool) -> Result<(Members<'a>, usize)> {
        if self.depth >= MAX_DEPTH {
            return Err(Error::unsupported(format_args!("a VARIANT nested over {MAX_DEPTH} deep")));
        }
        let id_width = if named { width(info >> 2) } else { 0 };
        let is_large = info & if named { 0x10 } else { 0x04 } != 0;
        let (count, rest) = Numbers::take(bytes, 1, if is_large { 4 } else { 1 })?;
        let count = count.at(0)?;
        let (ids, rest) = Numbers::take(rest, count, id_width)?;
        let (offsets, rest) = Numbers::take(rest, count + 1, width(info))?;
        let (data, rest) = split(rest, offsets.at(count)?)?;
        let (metadata, depth) = (self.metadata, self.depth + 1);
        let values = Elements { metadata, offsets, data, count, depth };
        Ok((Members { ids, values }, bytes.len() - rest.len()))
    }
}

impl<'a> Elements<'a> {
    /// Fails if the elements overlap, by which a few bytes could stand for an endless value.
    pub fn iter(self) -> impl ExactSizeIterator<Item = Result<Variant<'a>>> {
        let mut room = self.data.len();
        (0..self.count).map(move |index| {
            let element = self.at(index)?;
            let value = element.bytes()?;
            room = room.checked_sub(value.len()).ok_or_else(malformed)?;
            Ok(Variant { value, ..element })
        })
    }

    #[inline]
    fn at(self, index: usize) -> Result<Variant<'a>> {
        let value = split(self.data, self.offsets.at(index)?)?.1;
        Ok(Variant { metadata: self.metadata, value, depth: self.depth })
    }
}

impl<'a> Members<'a> {
    pub fn iter(self) -> Result<impl ExactSizeIterator<Item = Result<Member<'a>>>> {
        let names = Names::of(self.values.metadata)?;
        Ok(self.values.iter().enumerate().map(move |(index, value)| {
            let id = self.ids.at(index)?;
            Ok(Member { name: text(names.at(id)?)?, id, value: value? })
        }))
    }

    #[inline]
    pub fn get(self, name: &str) -> Result<Option<Variant<'a>>> {
        let (names, mut range) = (Names::of(self.values.metadata)?, 0..self.values.count);
        // Spark sorts names as UTF-16 and others as UTF-8, which agree on where ASCII goes.
        while range.len() > FEW_MEMBERS && name.is_ascii() {
            let middle = range.start + range.len() / 2;
            match names.at(self.ids.at(middle)?)?.cmp(name.as_bytes()) {
                Ordering::Less => range.start = middle + 1,
                Ordering::Equal => range = middle..middle + 1,
                Ordering::Greater => range.end = middle,
            }
        }
        for index in range {
            if names.at(self.ids.at(index)?)? == name.as_bytes() {
                return self.values.at(index).map(Some);
            }
        }
        Ok(None)
    }
}

impl<'a> Numbers<'a> {
    /// The numbers that `bytes` start with, and the rest.
    #[inline]
    fn take(bytes: &'a [u8], count: usize, width: usize) -> Result<(Self, &'a [u8])> {
        let (bytes, rest) = split(bytes, count.saturating_mul(width))?;
        Ok((Self { bytes, width }, rest))
    }

    #[inline]
    fn at(self, index: usize) -> Result<usize> {
        let start = index * self.width;
        match self.bytes.get(start..start + self.width).ok_or_else(malformed)? {
            [only] => Ok(usize::from(*only)),
            bytes => Ok(bytes.iter().rev().fold(0, |high, low| high << 8 | usize::from(*low))),
        }
    }
}

impl<'a> Names<'a> {
    #[inline]
    fn of(metadata: &'a [u8]) -> Result<Self> {
        let (header, rest) = metadata.split_first().ok_or_else(malformed)?;
        let (count, rest) = Numbers::take(rest, 1, width(header >> 6))?;
        let (offsets, text) = Numbers::take(rest, count.at(0)? + 1, count.width)?;
        Ok(Self { offsets, text })
    }

    #[inline]
    fn at(&self, id: usize) -> Result<&'a [u8]> {
        self.text.get(self.offsets.at(id)?..self.offsets.at(id + 1)?).ok_or_else(malformed)
    }
}

#[inline]
fn primitive(kind: u8, bytes: &[u8]) -> Result<Value<'_>> {
    let long = || Ok::<_, Error>(i64::from_le_bytes(*first(bytes)?));
    Ok(match kind {
        id::NULL => Value::Null,
        id::TRUE | id::FALSE => Value::Boolean(kind == id::TRUE),
        id::INT8 => Value::Integer(i8::from_le_bytes(*first(bytes)?).into()),
        id::INT16 => Value::Integer(i16::from_le_bytes(*first(bytes)?).into()),
        id::INT32 => Value::Integer(i32::from_le_bytes(*first(bytes)?).into()),
        id::INT64 => Value::Integer(long()?),
        id::FLOAT => Value::Float(f32::from_le_bytes(*first(bytes)?)),
        id::DOUBLE => Value::Double(f64::from_le_bytes(*first(bytes)?)),
        id::DECIMAL4 | id::DECIMAL8 | id::DECIMAL16 => decimal(kind, bytes)?,
        id::DATE => Value::Date(i32::from_le_bytes(*first(bytes)?)),
        id::TIMESTAMP => Value::Timestamp(long()?),
        id::TIMESTAMP_NTZ => Value::TimestampNtz(long()?),
        id::BINARY => Value::Binary(with_length(bytes)?),
        id::STRING => Value::String(text(with_length(bytes)?)?),
        id::TIME | id::TIMESTAMP_NANOS | id::TIMESTAMP_NTZ_NANOS => Value::Foreign(kind, long()?),
        id::UUID => Value::Uuid(first(bytes)?),
        other => return Err(unknown_type(other)),
    })
}

fn decimal(kind: u8, bytes: &[u8]) -> Result<Value<'_>> {
    let (scale, digits) = bytes.split_first().ok_or_else(malformed)?;
    let value = match kind {
        id::DECIMAL4 => i32::from_le_bytes(*first(digits)?).into(),
        id::DECIMAL8 => i64::from_le_bytes(*first(digits)?).into(),
        _ => i128::from_le_bytes(*first(digits)?),
    };
    if *scale > 38 || value.unsigned_abs() >= const { 10_u128.pow(38) } {
        return Err(malformed());
    }
    Ok(Value::Decimal(value, *scale))
}

/// The width that the two lowest of `bits` stand for.
#[inline]
fn width(bits: u8) -> usize {
    usize::from(bits & 3) + 1
}

#[inline]
fn first<const N: usize>(bytes: &[u8]) -> Result<&[u8; N]> {
    bytes.first_chunk().ok_or_else(malformed)
}

#[inline]
fn split(bytes: &[u8], at: usize) -> Result<(&[u8], &[u8])> {
    bytes.split_at_checked(at).ok_or_else(malformed)
}

#[inline]
fn with_length(bytes: &[u8]) -> Result<&[u8]> {
    let (length, rest) = Numbers::take(bytes, 1, 4)?;
    Ok(split(rest, length.at(0)?)?.0)
}

#[inline]
fn text(bytes: &[u8]) -> Result<&str> {
    std::str::from_utf8(bytes).map_err(|_| malformed())
}
