//! One data page of a flat column, in a form from which any row can be picked.

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType as Arrow;
use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::Page as Stored;
use parquet::errors::{ParquetError, Result};

use super::hybrid;
use super::plain::{Layout, too_short};
use crate::scan::parquet::rows::as_range;

/// The slot of a row that has no value.
pub const NULL: u32 = u32::MAX;

/// What all pages of a column chunk have in common.
pub struct Form {
    pub layout: Layout,
    pub data_type: Arrow,
    pub is_optional: bool,
    pub dictionary: Option<ArrayRef>,
}

pub struct Page {
    pub rows: Range<u32>,
    pub values: Values,
    /// Each row's position in `values`, unless that is its position in the page.
    pub slots: Option<Vec<u32>>,
    pub has_nulls: bool,
}

pub enum Values {
    Dictionary,
    Fixed(Bytes),
    Texts(ArrayRef),
}

impl Page {
    pub fn decode(stored: Stored, rows: Range<u32>, form: &Form) -> Result<Self> {
        if stored.num_values() as usize != rows.len() {
            return Err(ParquetError::General("a page and its index differ in length".into()));
        }
        let encoding = stored.encoding();
        let (levels, bytes) = split(stored, form.is_optional).ok_or_else(too_short)?;
        let levels = levels.map(|it| hybrid::decode(&it, 1, rows.len()).ok_or_else(too_short));
        let levels = levels.transpose()?;
        let present = |levels: &Vec<u32>| levels.iter().map(|it| it & 1).sum::<u32>() as usize;
        let count = levels.as_ref().map_or(rows.len(), present);
        let (values, codes) = match (encoding, form.layout) {
            (Encoding::PLAIN, Layout::Text) => {
                (Values::Texts(form.layout.decode_all(&bytes, count, &form.data_type)?), None)
            }
            (Encoding::PLAIN, layout) => {
                layout.check_length(&bytes, count)?;
                (Values::Fixed(bytes), None)
            }
            (Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY, _) => {
                (Values::Dictionary, Some(codes(&bytes, count, form)?))
            }
            _ => return Err(ParquetError::General(format!("its footer omits {encoding}"))),
        };
        let has_nulls = count < rows.len();
        let slots = match (levels.filter(|_| has_nulls), codes) {
            (None, codes) => codes,
            (Some(levels), None) => Some(spread(levels, |slot| slot as u32)),
            (Some(levels), Some(codes)) => {
                Some(spread(levels, |slot| codes.get(slot).copied().unwrap_or(NULL)))
            }
        };
        Ok(Self { rows, values, slots, has_nulls })
    }

    /// Appends the slots of `rows`, which lie in this page.
    pub fn slots_of(&self, rows: &[u32], found: &mut Vec<u32>) {
        let first = self.rows.start;
        match (&self.slots, as_range(rows)) {
            (None, _) => found.extend(rows.iter().map(|row| row - first)),
            (Some(slots), Some(run)) => {
                found.extend_from_slice(&slots[(run.start - first) as usize..][..run.len()]);
            }
            (Some(slots), None) => {
                found.extend(rows.iter().map(|row| slots[(row - first) as usize]))
            }
        }
    }
}

/// The definition levels, if the column has any, and the values.
fn split(page: Stored, is_optional: bool) -> Option<(Option<Bytes>, Bytes)> {
    let (bytes, levels) = match page {
        Stored::DataPage { buf, .. } if !is_optional => (buf, 0..0),
        Stored::DataPage { buf, def_level_encoding: Encoding::RLE, .. } => {
            let length = u32::from_le_bytes(*buf.first_chunk()?) as usize;
            (buf, 4..4 + length)
        }
        Stored::DataPageV2 { buf, rep_levels_byte_len, def_levels_byte_len, .. } => {
            let start = rep_levels_byte_len as usize;
            (buf, start..start + def_levels_byte_len as usize)
        }
        _ => return None,
    };
    let values = (levels.end <= bytes.len()).then(|| bytes.slice(levels.end..))?;
    Some((is_optional.then(|| bytes.slice(levels)), values))
}

fn codes(bytes: &[u8], count: usize, form: &Form) -> Result<Vec<u32>> {
    if count == 0 {
        return Ok(Vec::new());
    }
    let (width, packed) = bytes.split_first().ok_or_else(too_short)?;
    let codes = hybrid::decode(packed, *width, count).ok_or_else(too_short)?;
    let known = form.dictionary.as_ref().map_or(0, |dictionary| dictionary.len() as u32);
    if codes.iter().fold(false, |is_unknown, code| is_unknown | (*code >= known)) {
        return Err(ParquetError::General(
            "a page refers to a value that its dictionary lacks".into(),
        ));
    }
    Ok(codes)
}

/// Turns definition levels into slots: that of the next value, or [`NULL`].
fn spread(mut levels: Vec<u32>, slot: impl Fn(usize) -> u32) -> Vec<u32> {
    let mut seen = 0;
    for level in &mut levels {
        let is_present = *level & 1;
        *level = slot(seen) | is_present.wrapping_sub(1);
        seen += is_present as usize;
    }
    levels
}
