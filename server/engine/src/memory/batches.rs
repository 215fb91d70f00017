//! The size of batches. A slice keeps all of its array alive, and a string the whole page that it
//! was read from, so a batch can hold far more memory than its rows use.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, RecordBatchOptions, StructArray,
    UInt32Array,
};
use arrow::compute::take;
use arrow::datatypes::{DataType as Arrow, SchemaRef};
use deltawire_functions::written_bytes;
use deltawire_types::Result;
use futures::stream::BoxStream;
use itertools::Itertools;

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

pub(crate) const BATCH_ROWS: usize = 8192;
/// The most that an operator should copy out of one batch.
pub(crate) const COPIES_BYTES: usize = 32 << 20;

pub(crate) fn batch_of(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

/// What the rows would take if they shared nothing.
pub(crate) fn used_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| written_bytes(column)).sum()
}

/// How many rows a batch should have, if each is a copy of this many bytes.
pub(crate) fn rows_to_copy(row_bytes: usize) -> usize {
    (COPIES_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS)
}

/// Slices that `measure` at most `bytes`, or are single rows. None is empty.
pub(crate) fn cut(
    batch: RecordBatch,
    bytes: usize,
    measure: impl Fn(&RecordBatch) -> usize,
) -> Vec<RecordBatch> {
    let (mut slices, mut waiting) = (Vec::new(), vec![batch]);
    while let Some(batch) = waiting.pop() {
        let rows = batch.num_rows();
        let parts = measure(&batch).div_ceil(bytes.max(1)).clamp(1, rows.max(1));
        if parts > 1 {
            let start = |part: usize| rows * part / parts;
            let slice = |part| batch.slice(start(part), start(part + 1) - start(part));
            waiting.extend((0..parts).rev().map(slice));
        } else if rows > 0 {
            slices.push(batch);
        }
    }
    slices
}

/// The same rows. A column is copied if that frees an eighth of its memory, and more than `slack`.
pub(crate) fn tight(batch: RecordBatch, slack: usize) -> Result<RecordBatch> {
    let (schema, columns, rows) = batch.into_parts();
    let tighten = |column: ArrayRef| {
        let (held, used) = (column.get_buffer_memory_size(), written_bytes(&column));
        if held <= used + slack.max(used / 7) {
            return Ok(column);
        }
        own_text(&match column.data_type() {
            Arrow::Utf8View | Arrow::BinaryView => column,
            _ => take(&column, &UInt32Array::from_iter_values(0..rows as u32), None)?,
        })
    };
    batch_of(&schema, columns.into_iter().map(tighten).try_collect()?, rows)
}

fn own_text(array: &ArrayRef) -> Result<ArrayRef> {
    let fields = |array: &StructArray| -> Result<StructArray> {
        let columns = array.columns().iter().map(own_text).try_collect()?;
        let (fields, nulls) = (array.fields().clone(), array.nulls().cloned());
        Ok(StructArray::try_new_with_length(fields, columns, nulls, array.len())?)
    };
    Ok(match array.data_type() {
        Arrow::Utf8View => Arc::new(array.as_string_view().gc()),
        Arrow::BinaryView => Arc::new(array.as_binary_view().gc()),
        Arrow::Struct(_) => Arc::new(fields(array.as_struct())?),
        Arrow::List(_) => {
            let (field, offsets, values, nulls) = array.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(field, offsets, own_text(&values)?, nulls)?)
        }
        Arrow::Map(..) => {
            let (field, offsets, entries, nulls, sorted) = array.as_map().clone().into_parts();
            Arc::new(MapArray::try_new(field, offsets, fields(&entries)?, nulls, sorted)?)
        }
        _ => Arc::clone(array),
    })
}
