//! Values in Parquet's plain encoding, as data pages and dictionaries hold them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::builder::make_view;
use arrow::array::{ArrayData, ArrayRef, StringViewArray, UInt32Array, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::{ArrowNativeType, DataType as Arrow};
use bytes::Bytes;
use parquet::basic::Type;
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescriptor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Four,
    Eight,
    DecimalOfFour,
    DecimalOfEight,
    /// Of this many bytes, the most significant first.
    LongDecimal(usize),
    Text,
}

/// Which values to decode.
pub enum Slots {
    Range(Range<usize>),
    Listed(UInt32Array),
}

impl Layout {
    pub fn of(column: &ColumnDescriptor, decoded: &Arrow) -> Option<Self> {
        Some(match (column.physical_type(), decoded) {
            (Type::INT32, Arrow::Int32 | Arrow::Date32) | (Type::FLOAT, Arrow::Float32) => {
                Self::Four
            }
            (Type::INT64, Arrow::Int64 | Arrow::Timestamp(..)) | (Type::DOUBLE, Arrow::Float64) => {
                Self::Eight
            }
            (Type::INT32, Arrow::Decimal128(..)) => Self::DecimalOfFour,
            (Type::INT64, Arrow::Decimal128(..)) => Self::DecimalOfEight,
            (Type::FIXED_LEN_BYTE_ARRAY, Arrow::Decimal128(..)) => {
                let length = usize::try_from(column.type_length()).ok();
                Self::LongDecimal(length.filter(|length| (1..=16).contains(length))?)
            }
            (Type::BYTE_ARRAY, Arrow::Utf8View) => Self::Text,
            _ => return None,
        })
    }

    pub fn width(self) -> Option<usize> {
        match self {
            Self::Four | Self::DecimalOfFour => Some(4),
            Self::Eight | Self::DecimalOfEight => Some(8),
            Self::LongDecimal(width) => Some(width),
            Self::Text => None,
        }
    }

    pub fn decode_all(self, bytes: &Bytes, count: usize, data_type: &Arrow) -> Result<ArrayRef> {
        self.check_length(bytes, count)?;
        match self {
            Self::Text => texts(bytes, count),
            _ => self.decode(bytes, &Slots::Range(0..count), data_type),
        }
    }

    pub fn check_length(self, bytes: &[u8], count: usize) -> Result<()> {
        // A text has at least its length.
        if bytes.len() / self.width().unwrap_or(4) < count { Err(too_short()) } else { Ok(()) }
    }

    /// For values of a fixed width, after [`Self::check_length`].
    pub fn decode(self, bytes: &[u8], slots: &Slots, data_type: &Arrow) -> Result<ArrayRef> {
        let values = match self {
            Self::Four => pick(bytes, slots, i32::from_le_bytes),
            Self::Eight => pick(bytes, slots, i64::from_le_bytes),
            Self::DecimalOfFour => pick(bytes, slots, |it| i128::from(i32::from_le_bytes(it))),
            Self::DecimalOfEight => pick(bytes, slots, |it| i128::from(i64::from_le_bytes(it))),
            Self::LongDecimal(width) => long_decimals(bytes, slots, width),
            Self::Text => return Err(ParquetError::General("texts have no fixed width".into())),
        };
        let data = ArrayData::builder(data_type.clone()).add_buffer(values);
        let data = match slots {
            Slots::Range(range) => data.len(range.len()),
            Slots::Listed(slots) => data.len(slots.len()).nulls(slots.clone().into_parts().2),
        };
        Ok(make_array(data.build()?))
    }
}

fn pick<const WIDTH: usize, N: ArrowNativeType>(
    bytes: &[u8],
    slots: &Slots,
    read: impl Fn([u8; WIDTH]) -> N,
) -> Buffer {
    let (stored, _) = bytes.as_chunks::<WIDTH>();
    let at = |slot: &u32| stored.get(*slot as usize).map_or_else(N::default, |it| read(*it));
    Buffer::from_vec(match slots {
        Slots::Range(range) => stored[range.clone()].iter().map(|it| read(*it)).collect(),
        Slots::Listed(slots) => slots.values().iter().map(at).collect::<Vec<_>>(),
    })
}

fn long_decimals(bytes: &[u8], slots: &Slots, width: usize) -> Buffer {
    let at = |slot: usize| {
        let rest = bytes.get(slot.saturating_mul(width)..).unwrap_or_default();
        let padded = || std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
        i128::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(padded)) >> (128 - 8 * width)
    };
    Buffer::from_vec(match slots {
        Slots::Range(range) => range.clone().map(at).collect(),
        Slots::Listed(slots) => {
            slots.values().iter().map(|it| at(*it as usize)).collect::<Vec<_>>()
        }
    })
}

fn texts(bytes: &Bytes, count: usize) -> Result<ArrayRef> {
    let mut rest = bytes.as_ref();
    let mut views = Vec::with_capacity(count);
    for _ in 0..count {
        let (length, after) = rest.split_first_chunk().ok_or_else(too_short)?;
        let offset = (bytes.len() - after.len()) as u32;
        let text;
        (text, rest) =
            after.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or_else(too_short)?;
        views.push(make_view(text, 0, offset));
    }
    // Kernels are quicker on an array that they can see has only inline values.
    let is_inline = views.iter().all(|view| *view as u32 <= 12);
    let buffers = if is_inline { Vec::new() } else { vec![Buffer::from(bytes.clone())] };
    Ok(Arc::new(StringViewArray::try_new(views.into(), buffers, None)?))
}

pub fn too_short() -> ParquetError {
    ParquetError::EOF("a page has fewer values than it declares".into())
}
