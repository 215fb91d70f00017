//! Gives a generator a part of its input at a time, as it copies a row's other columns for each of
//! the row's elements.

use std::sync::Arc;

use arrow::array::{Array, AsArray, ListArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::unnest::UnnestExec;
use deltawire_types::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::{Plan, fed, run};
use crate::memory::{Batches, batch_of, copied_bytes, cut};

/// The most that is made from one part.
const PART_BYTES: usize = 16 << 20;
/// The positions that DataFusion works out for each element.
const BYTES_PER_ELEMENT: usize = 32;

pub(super) fn execute(
    node: &Plan,
    unnest: &UnnestExec,
    partition: usize,
    task: Arc<TaskContext>,
) -> Result<Batches> {
    let [list] = unnest.list_column_indices() else { return run(node, partition, task) };
    let at = list.index_in_input_schema;
    let parts = move |batch| {
        let slices = cut(batch, PART_BYTES, |slice| made_from(slice, at));
        stream::iter(slices).flat_map(move |slice| by_elements(slice, at))
    };
    let input = run(unnest.input(), partition, Arc::clone(&task))?;
    fed::run_on(node, partition, input.map_ok(parts).try_flatten().boxed(), task)
}

/// The bytes that are made from `rows`, if the other columns are of much the same size in each.
fn made_from(rows: &RecordBatch, list: usize) -> usize {
    let Some(lists) = rows.column(list).as_list_opt::<i32>() else { return 0 };
    let others = rows.columns().iter().enumerate().filter(|(at, _)| *at != list);
    let others: usize = others.map(|(_, column)| copied_bytes(column)).sum();
    let elements = (lists.offsets()[lists.len()] - lists.offsets()[0]) as usize;
    elements.saturating_mul(others / rows.num_rows().max(1) + BYTES_PER_ELEMENT)
}

/// A single row that makes too much is repeated, each time with the next few of its elements.
fn by_elements(rows: RecordBatch, list: usize) -> Batches {
    let parts = made_from(&rows, list).div_ceil(PART_BYTES);
    let lists = rows.column(list).as_list_opt::<i32>();
    let Some(lists) = lists.filter(|it| parts > 1 && it.len() == 1 && it.is_valid(0)) else {
        return fed::stream_of(vec![rows]);
    };
    let (elements, (field, ..)) = (lists.value(0), lists.clone().into_parts());
    let (count, step) = (elements.len(), elements.len().div_ceil(parts));
    let part = move |start: usize| {
        let values = elements.slice(start, step.min(count - start));
        let offsets = OffsetBuffer::from_lengths([values.len()]);
        let mut columns = rows.columns().to_vec();
        columns[list] = Arc::new(ListArray::try_new(Arc::clone(&field), offsets, values, None)?);
        batch_of(&rows.schema(), columns, 1)
    };
    stream::iter((0..count).step_by(step)).map(part).boxed()
}
