//! Taking nested arrays apart and putting them together.

mod picks;
mod sets;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{is_null, nullif, take};
use arrow::datatypes::DataType as Arrow;
use deltawire_types::{Error, Result};
pub(crate) use picks::{
    ELEMENT_BYTES, FROM_FUNCTION, FROM_PARAMETER, Picks, gather, limit_elements, weights,
};
pub(crate) use sets::RowSets;

use crate::errors;
use crate::input::{Input, is_valid, wrong_array};

/// An `ARRAY` or `MAP` column. Its children hold the entries of its rows and nothing else, so a
/// kernel never trips over a value that a slice or a NULL hides.
pub(crate) struct Entries {
    pub offsets: OffsetBuffer<i32>,
    pub nulls: Option<NullBuffer>,
    /// The elements; or the keys and the values.
    pub children: Vec<ArrayRef>,
}

impl Entries {
    pub fn of(array: &dyn Array) -> Result<Self> {
        let (offsets, children) = match (array.as_list_opt::<i32>(), array.as_map_opt()) {
            (Some(list), _) => (list.offsets(), vec![Arc::clone(list.values())]),
            (_, Some(map)) => (map.offsets(), map.entries().columns().to_vec()),
            _ => return Err(wrong_array(array)),
        };
        let all = Self { offsets: offsets.clone(), nulls: array.nulls().cloned(), children };
        let ranges = (0..array.len())
            .map(|row| if is_valid(array.nulls(), row) { all.range(row) } else { 0..0 });
        if ranges.clone().map(|range| range.len()).sum::<usize>() == all.child(0)?.len() {
            return Ok(all);
        }
        let offsets = OffsetBuffer::from_lengths(ranges.clone().map(|range| range.len()));
        let shown = UInt32Array::from_iter_values(ranges.flatten().map(|index| index as u32));
        let children = all.children.iter().map(|child| take(child, &shown, None));
        Ok(Self { offsets, children: children.collect::<Result<_, _>>()?, nulls: all.nulls })
    }

    pub fn new(
        lengths: Vec<usize>,
        nulls: Option<NullBuffer>,
        children: Vec<ArrayRef>,
    ) -> Result<Self> {
        if i32::try_from(lengths.iter().sum::<usize>()).is_err() {
            return Err(errors::too_large("over two billion elements"));
        }
        Ok(Self { offsets: OffsetBuffer::from_lengths(lengths), nulls, children })
    }

    pub fn range(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    /// Like `range`, for an argument that may be constant.
    pub fn at(&self, row: usize) -> Range<usize> {
        self.range(if self.rows() == 1 { 0 } else { row })
    }

    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The number of entries in all rows.
    pub fn total(&self) -> usize {
        self.offsets[self.rows()] as usize
    }

    pub fn longest(&self) -> usize {
        self.offsets.lengths().max().unwrap_or(0)
    }

    /// The row of each entry.
    pub fn owners(&self) -> Vec<usize> {
        let lengths = self.offsets.lengths().enumerate();
        lengths.flat_map(|(row, length)| std::iter::repeat_n(row, length)).collect()
    }

    /// The rows that are not NULL and have no NULL element.
    pub fn complete_rows(&self) -> Result<NullBuffer> {
        let present = self.child(0)?.logical_nulls();
        let is_complete = |row: usize| {
            is_valid(self.nulls.as_ref(), row)
                && self.range(row).all(|position| is_valid(present.as_ref(), position))
        };
        Ok((0..self.rows()).map(is_complete).collect())
    }

    pub fn child(&self, index: usize) -> Result<&ArrayRef> {
        self.children.get(index).ok_or_else(|| Error::internal("An array lacks a child."))
    }

    /// The same rows over other children.
    pub fn with(&self, children: Vec<ArrayRef>) -> Self {
        Self { offsets: self.offsets.clone(), nulls: self.nulls.clone(), children }
    }

    /// An array of structs, whose fields are the children.
    pub fn into_structs(self, data_type: &Arrow) -> Result<ArrayRef> {
        let Arrow::List(element) = data_type else {
            return Err(Error::internal(format!("{data_type} has no elements.")));
        };
        let structs = build_struct(element.data_type(), self.children.clone(), None, self.total())?;
        self.with(vec![Arc::new(structs)]).into_array(data_type)
    }

    pub fn into_array(self, data_type: &Arrow) -> Result<ArrayRef> {
        let first = Arc::clone(self.child(0)?);
        let Self { offsets, nulls, children } = self;
        match data_type {
            Arrow::List(field) => {
                Ok(Arc::new(ListArray::try_new(Arc::clone(field), offsets, first, nulls)?))
            }
            Arrow::Map(..) if first.logical_null_count() > 0 => Err(errors::null_map_key()),
            Arrow::Map(field, sorted) => {
                let pairs = build_struct(field.data_type(), children, None, first.len())?;
                Ok(Arc::new(MapArray::try_new(Arc::clone(field), offsets, pairs, nulls, *sorted)?))
            }
            other => Err(Error::internal(format!("{other} has no entries."))),
        }
    }
}

/// The rows in which one of some arguments is NULL.
pub(crate) fn nulls_of(input: &Input, arguments: Range<usize>) -> Result<Option<NullBuffer>> {
    let mut all = None;
    for index in arguments {
        let nulls = input.raw(index)?.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        let nulls = nulls.map(|nulls| {
            if nulls.len() == input.rows { nulls } else { NullBuffer::new_null(input.rows) }
        });
        all = NullBuffer::union(all.as_ref(), nulls.as_ref());
    }
    Ok(all)
}

/// A field of a struct column, NULL wherever the struct is.
pub(crate) fn field(array: &dyn Array, index: usize) -> Result<ArrayRef> {
    let column = array.as_struct_opt().and_then(|fields| fields.columns().get(index));
    let column = column.ok_or_else(|| wrong_array(array))?;
    if array.null_count() == 0 || column.data_type().is_null() {
        return Ok(Arc::clone(column));
    }
    Ok(nullif(column, &is_null(array)?)?)
}

pub(crate) fn build_struct(
    data_type: &Arrow,
    columns: Vec<ArrayRef>,
    nulls: Option<NullBuffer>,
    rows: usize,
) -> Result<StructArray> {
    let Arrow::Struct(fields) = data_type else {
        return Err(Error::internal(format!("{data_type} has no fields.")));
    };
    Ok(StructArray::try_new_with_length(fields.clone(), columns, nulls, rows)?)
}
