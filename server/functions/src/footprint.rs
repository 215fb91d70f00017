//! The size of values, whatever larger arrays they are a part of, and the size of types.

use arrow::array::{Array, AsArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType as Arrow;
use deltawire_types::{DataType, Error, Result};

const MAX_TYPE_LEVELS: usize = 512;
const MAX_TYPE_PARTS: usize = 100_000;
const VIEW_BYTES: usize = 16;

/// What a copy of the values takes. It shares the text of its strings with the original.
pub fn copied_bytes(array: &dyn Array) -> usize {
    size(array, false)
}

/// What the values take once they are written out, and share nothing.
pub fn written_bytes(array: &dyn Array) -> usize {
    size(array, true)
}

fn size(array: &dyn Array, with_text: bool) -> usize {
    let entries = |offsets: &OffsetBuffer<i32>, values: &dyn Array| {
        let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        size_of_val(&offsets[..]) + size(&values.slice(start, end - start), with_text)
    };
    let views = array.len() * VIEW_BYTES;
    match array.data_type() {
        Arrow::Utf8View if with_text => views + array.as_string_view().total_buffer_bytes_used(),
        Arrow::BinaryView if with_text => views + array.as_binary_view().total_buffer_bytes_used(),
        Arrow::Utf8View | Arrow::BinaryView => views,
        Arrow::List(_) => {
            entries(array.as_list::<i32>().offsets(), array.as_list::<i32>().values())
        }
        Arrow::Map(..) => entries(array.as_map().offsets(), array.as_map().entries()),
        Arrow::Struct(_) => array.as_struct().columns().iter().map(|it| size(it, with_text)).sum(),
        other => match other.primitive_width() {
            Some(width) => width * array.len(),
            None => (array.to_data().get_slice_memory_size())
                .unwrap_or_else(|_| array.get_buffer_memory_size()),
        },
    }
}

/// A struct of two copies of the struct before doubles a type with each step of a short query.
pub(crate) fn check_type_size(data_type: &DataType) -> Result<()> {
    fn fits(data_type: &DataType, levels: usize, parts: &mut usize) -> bool {
        let (Some(levels), Some(left)) = (levels.checked_sub(1), parts.checked_sub(1)) else {
            return false;
        };
        *parts = left;
        match data_type {
            DataType::Array { element, .. } => fits(element, levels, parts),
            DataType::Map { key, value, .. } => {
                fits(key, levels, parts) && fits(value, levels, parts)
            }
            DataType::Struct(fields) => fields.iter().all(|it| fits(&it.data_type, levels, parts)),
            _ => true,
        }
    }
    if fits(data_type, MAX_TYPE_LEVELS, &mut { MAX_TYPE_PARTS }) {
        return Ok(());
    }
    let message = format!(
        "The type of an expression has more than {MAX_TYPE_LEVELS} levels or {MAX_TYPE_PARTS} parts."
    );
    Err(Error::analysis("PLAN_TOO_LARGE", "54001", message))
}
