//! Keeps the new rows that can take the place of old ones, and lets the others pass.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{BatchCoalescer, filter_record_batch, interleave, not};
use arrow::datatypes::Int64Type;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use deltawire_types::{Result, ScalarValue};
use futures::StreamExt;
use parking_lot::Mutex;
use roaring::RoaringTreemap;

use super::source::Source;
use crate::write::{WriteSpec, streams};

pub(super) const HELD_BYTES: usize = 128 << 20;

#[derive(Clone)]
pub(super) struct Held(Arc<Shared>);

struct Shared {
    spec: WriteSpec,
    sources: Vec<Arc<Source>>,
    /// Positions in `sources` by the name of the file.
    places: HashMap<String, usize>,
    state: Mutex<State>,
}

struct State {
    batches: Vec<RecordBatch>,
    /// For each source.
    places: Vec<Places>,
    memory: MemoryReservation,
}

#[derive(Clone, Default)]
struct Places {
    taken: RoaringTreemap,
    /// A row's index in the file, and the batch and the row that replace it.
    rows: Vec<(u64, (usize, usize))>,
}

/// The new rows for one file.
pub(super) struct Updates {
    /// Their indexes in the file.
    pub places: RoaringTreemap,
    /// Batch and row, in the order of `places`.
    rows: Vec<(usize, usize)>,
    batches: Arc<[RecordBatch]>,
}

impl Held {
    pub fn new(spec: &WriteSpec, sources: &[Arc<Source>], context: &TaskContext) -> Self {
        let memory = MemoryConsumer::new("the updated rows").register(context.memory_pool());
        let places = vec![Places::default(); sources.len()];
        Self(Arc::new(Shared {
            spec: spec.clone(),
            sources: sources.to_vec(),
            places: sources.iter().map(|source| source.file.name.clone()).zip(0..).collect(),
            state: Mutex::new(State { batches: Vec::new(), places, memory }),
        }))
    }

    /// Starts `new`, and yields the table's columns of the rows that are not kept here.
    pub fn divert(
        &self,
        new: &Arc<dyn ExecutionPlan>,
        context: &Arc<TaskContext>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns: Vec<_> = (0..self.0.spec.schema.len()).collect();
        let schema = Arc::new(new.schema().project(&columns)?);
        let start = |partition| {
            let (shared, columns) = (Arc::clone(&self.0), columns.clone());
            let rest = new.execute(partition, Arc::clone(context))?.map(move |batch| {
                let batch = batch?;
                Ok(shared.keep_some(batch.project(&columns)?, &batch.columns()[columns.len()..])?)
            });
            Ok(streams::with_schema(Arc::clone(&schema), rest))
        };
        let partitions = (0..new.output_partitioning().partition_count()).map(start);
        streams::as_plan(Arc::clone(&schema), partitions.collect::<Result<_>>()?)
    }

    /// For each source.
    pub fn finish(&self) -> Vec<Updates> {
        let mut state = self.0.state.lock();
        let batches: Arc<[_]> = std::mem::take(&mut state.batches).into();
        let updates = std::mem::take(&mut state.places).into_iter().map(|mut places| {
            places.rows.sort_unstable();
            let rows = places.rows.into_iter().map(|(_, row)| row).collect();
            Updates { places: places.taken, rows, batches: Arc::clone(&batches) }
        });
        updates.collect()
    }
}

impl Shared {
    /// Returns the other rows.
    fn keep_some(&self, rows: RecordBatch, address: &[ArrayRef]) -> Result<RecordBatch> {
        let [files, indexes] = address else { return Ok(rows) };
        let (files, indexes) = (files.as_string_view(), indexes.as_primitive::<Int64Type>());
        let stored: Vec<_> = self.spec.stored_fields().map(|(at, _)| rows.column(at)).collect();
        let with_nulls: Vec<_> =
            stored.iter().enumerate().filter(|(_, it)| it.logical_null_count() > 0).collect();
        let mut state = self.state.lock();
        let (mut kept, mut is_kept) = (Vec::new(), Vec::with_capacity(rows.num_rows()));
        for (row, (file, index)) in files.iter().zip(indexes).enumerate() {
            let place = file.and_then(|it| self.places.get(it)).zip(index.map(i64::unsigned_abs));
            let place = place.filter(|(number, index)| {
                let source = &self.sources[**number];
                let may_hold = |(at, column): &(usize, &&ArrayRef)| {
                    source.columns.schema.field(*at).is_nullable() || column.is_valid(row)
                };
                source.removed.contains(*index)
                    && with_nulls.iter().all(may_hold)
                    && self.is_in_partition(source, &rows, row)
                    && state.places[**number].taken.insert(*index)
            });
            kept.extend(place);
            is_kept.push(place.is_some());
        }
        let is_kept = BooleanArray::from(is_kept);
        // This also frees the pages that a few strings would keep alive.
        let mut packed = BatchCoalescer::new(rows.schema(), kept.len().max(1));
        packed.push_batch_with_filter(rows.clone(), &is_kept)?;
        let Some(packed) = packed.next_completed_batch() else { return Ok(rows) };
        let bytes = packed.get_array_memory_size() + kept.len() * size_of::<[u64; 3]>();
        if state.memory.size() + bytes > HELD_BYTES || state.memory.try_grow(bytes).is_err() {
            kept.into_iter()
                .for_each(|(number, index)| _ = state.places[*number].taken.remove(index));
            return Ok(rows);
        }
        let batch = state.batches.len();
        state.batches.push(packed);
        for (row, (number, index)) in kept.into_iter().enumerate() {
            state.places[*number].rows.push((index, (batch, row)));
        }
        drop(state);
        Ok(filter_record_batch(&rows, &not(&is_kept)?)?)
    }

    fn is_in_partition(&self, source: &Source, rows: &RecordBatch, row: usize) -> bool {
        let mut values = self.spec.partition_columns.iter().zip(&source.file.partition_values);
        values.all(|(at, value)| {
            ScalarValue::try_from_array(rows.column(*at), row).is_ok_and(|own| own == *value)
        })
    }
}

impl Updates {
    /// One of the table's columns in the rows for `places`, which are consecutive among all.
    pub fn values(&self, column: usize, places: &RoaringTreemap) -> Result<Option<ArrayRef>> {
        let Some(first) = places.min() else { return Ok(None) };
        let skipped = self.places.rank(first) as usize - 1;
        let arrays: Vec<_> = self.batches.iter().map(|it| it.column(column).as_ref()).collect();
        Ok(Some(interleave(&arrays, &self.rows[skipped..][..places.len() as usize])?))
    }
}
