//! Making arrays and maps out of the entries of others.

use arrow::array::{Array, ArrayBuilder, ArrayRef, AsArray, UInt32Array, UInt32Builder};
use arrow::buffer::NullBuffer;
use arrow::compute::take;
use deltawire_types::{Error, ErrorKind, Result};

use super::Entries;
use crate::input::{Input, is_valid};
use crate::statement::afford;

/// The most elements that one call makes from one batch.
const MAX_ELEMENTS: usize = 1 << 28;

/// What an element is taken to need while it is made.
pub(crate) const ELEMENT_BYTES: usize = 16;

/// Positions of entries, in the order in which a result holds them.
pub(crate) struct Picks(UInt32Builder);

impl Picks {
    pub fn push(&mut self, position: usize) {
        self.0.append_value(position as u32);
    }

    pub fn extend(&mut self, positions: impl IntoIterator<Item = usize>) {
        positions.into_iter().for_each(|position| self.push(position));
    }

    /// Adds NULLs.
    pub fn pad(&mut self, count: usize) -> Result<()> {
        limit_elements(self.0.len().saturating_add(count), FROM_FUNCTION)?;
        self.0.append_nulls(count);
        Ok(())
    }
}

impl Entries {
    /// Asks `choose` for the entries of `sources` that each row gets, unless the row is NULL.
    pub fn pick(
        rows: usize,
        nulls: Option<NullBuffer>,
        sources: &[ArrayRef],
        mut choose: impl FnMut(usize, &mut Picks) -> Result<()>,
    ) -> Result<Self> {
        let (mut picks, mut lengths) = (Picks(UInt32Builder::new()), Vec::with_capacity(rows));
        for row in 0..rows {
            let before = picks.0.len();
            if is_valid(nulls.as_ref(), row) {
                choose(row, &mut picks)?;
                limit_elements(picks.0.len(), FROM_FUNCTION)?;
            }
            lengths.push(picks.0.len() - before);
        }
        let positions = picks.0.finish();
        let children = sources.iter().map(|source| take(source, &positions, None));
        Self::new(lengths, nulls, children.collect::<Result<_, _>>()?)
    }

    /// The same rows with the entries whose positions pass `test`.
    pub fn filtered(&self, test: impl Fn(usize) -> bool) -> Result<Self> {
        Self::pick(self.rows(), self.nulls.clone(), &self.children, |row, picks| {
            picks.extend(self.range(row).filter(|position| test(*position)));
            Ok(())
        })
    }

    /// The arrays that are a kernel's arguments as one child each, padded with NULLs to one length.
    pub fn side_by_side(input: &Input) -> Result<Self> {
        let arrays = (0..input.count()).map(|index| Self::of(input.raw(index)?));
        let (arrays, nulls) = (arrays.collect::<Result<Vec<_>>>()?, input.nulls());
        let longest = |row| {
            let lengths = arrays.iter().map(|array| array.at(row).len());
            lengths.max().filter(|_| is_valid(nulls.as_ref(), row)).unwrap_or(0)
        };
        let lengths: Vec<usize> = (0..input.rows).map(longest).collect();
        let mut children = Vec::with_capacity(arrays.len());
        for array in &arrays {
            let padded = Self::pick(input.rows, nulls.clone(), &array.children, |row, picks| {
                picks.extend(array.at(row));
                picks.pad(lengths[row] - array.at(row).len())
            })?;
            children.extend(padded.children);
        }
        Self::new(lengths, nulls, children)
    }
}

/// Spark's conditions for an array that is too long, by what made it so.
pub(crate) const FROM_FUNCTION: &str = "COLLECTION_SIZE_LIMIT_EXCEEDED.FUNCTION";
pub(crate) const FROM_PARAMETER: &str = "COLLECTION_SIZE_LIMIT_EXCEEDED.PARAMETER";

pub(crate) fn limit_elements(count: usize, condition: &'static str) -> Result<()> {
    if count <= MAX_ELEMENTS {
        return afford(count * ELEMENT_BYTES);
    }
    let message =
        format!("One batch of rows would have {count} elements, and {MAX_ELEMENTS} is the most.");
    Err(Error::new(ErrorKind::Runtime, condition, "54000", message)
        .with("numberOfElements", count)
        .with("maxRoundedArrayLength", MAX_ELEMENTS))
}

pub(crate) fn gather(
    values: &dyn Array,
    positions: impl Iterator<Item = usize>,
) -> Result<ArrayRef> {
    let positions = UInt32Array::from_iter_values(positions.map(|position| position as u32));
    Ok(take(values, &positions, None)?)
}

/// What it costs to copy each value, counted in elements.
pub(crate) fn weights(values: &dyn Array) -> Result<Vec<usize>> {
    let mut all = vec![1; values.len()];
    if let Some(bytes) = values.as_binary_opt::<i32>() {
        all.iter_mut().zip(bytes.offsets().lengths()).for_each(|(sum, length)| *sum += length / 8);
    } else if let Some(fields) = values.as_struct_opt() {
        for field in fields.columns() {
            all.iter_mut().zip(weights(field)?).for_each(|(sum, part)| *sum += part);
        }
    } else if values.data_type().is_nested() {
        let entries = Entries::of(values)?;
        for child in &entries.children {
            entries.owners().into_iter().zip(weights(child)?).for_each(|(row, it)| all[row] += it);
        }
    }
    Ok(all)
}
