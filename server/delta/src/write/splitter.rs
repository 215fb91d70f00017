//! Holds batches and knows which of their rows belong in which partition folder.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch};
use arrow::compute::kernels::cmp::eq;
use arrow::compute::kernels::length::length;
use arrow::compute::{interleave_record_batch, nullif};
use arrow::datatypes::DataType as Arrow;
use arrow::row::{RowConverter, SortField};
use datafusion::common::HashMap;
use deltawire_types::{Result, ScalarValue};
use itertools::Itertools;

use super::WriteSpec;
use crate::actions::PartitionValues;
use crate::{partition_value, physical_name};

const BATCH_ROWS: usize = 8192;
/// So many rows are written as they lie, and fewer are gathered first.
const LONG_RUN_ROWS: usize = 1024;

#[derive(Clone, Debug, Default)]
pub struct Folder {
    /// Empty, or ending in a slash.
    pub path: String,
    pub values: PartitionValues,
}

pub struct Splitter {
    converter: RowConverter,
    places: HashMap<Box<[u8]>, usize>,
    /// In order of first appearance.
    pub groups: Vec<Group>,
    /// As they arrived.
    pub batches: Vec<RecordBatch>,
    /// The same, with the columns that files hold.
    stored: Vec<RecordBatch>,
    pub bytes: usize,
    rows: usize,
    runs: usize,
}

pub struct Group {
    pub folder: Folder,
    runs: Vec<Run>,
}

/// Neighbouring rows of one folder.
struct Run {
    batch: usize,
    rows: Range<usize>,
}

impl Splitter {
    pub fn new(spec: &WriteSpec) -> Result<Self> {
        let fields = spec.partition_columns.iter().filter_map(|at| spec.schema.fields.get(*at));
        let fields = fields.map(|field| SortField::new(field.data_type.to_arrow()));
        Ok(Self {
            converter: RowConverter::new(fields.collect())?,
            places: HashMap::new(),
            groups: Vec::new(),
            batches: Vec::new(),
            stored: Vec::new(),
            bytes: 0,
            rows: 0,
            runs: 0,
        })
    }

    pub fn push(&mut self, spec: &WriteSpec, batch: RecordBatch) -> Result<()> {
        let keys = batch.project(&spec.partition_columns)?;
        let encoded = self.converter.convert_columns(keys.columns())?;
        let (mut start, runs_before) = (0, self.runs);
        for (key, rows) in &encoded.iter().chunk_by(|key| *key) {
            let place = match self.places.get(key.as_ref()) {
                Some(place) => *place,
                None => {
                    self.places.insert(key.as_ref().into(), self.groups.len());
                    let folder = folder(spec, keys.columns(), start)?;
                    self.groups.push(Group { folder, runs: Vec::new() });
                    self.groups.len() - 1
                }
            };
            let end = start + rows.count();
            self.groups[place].runs.push(Run { batch: self.batches.len(), rows: start..end });
            (start, self.runs) = (end, self.runs + 1);
        }
        self.rows += batch.num_rows();
        self.bytes += batch.get_array_memory_size() + (self.runs - runs_before) * size_of::<Run>();
        self.stored.push(stored_columns(spec, &batch)?);
        self.batches.push(batch);
        Ok(())
    }

    /// Whether rows come by the folder, so that holding more would not make longer batches of them.
    pub fn has_long_runs(&self) -> bool {
        self.rows >= LONG_RUN_ROWS * self.runs.max(1)
    }

    /// A group's rows in their order of arrival, with the columns that files hold.
    pub fn rows_of<'a>(&'a self, group: &'a Group) -> impl Iterator<Item = Result<RecordBatch>> {
        let is_long = |run: &Run| run.rows.len() >= LONG_RUN_ROWS;
        group.runs.iter().peekable().batching(move |runs| {
            if let Some(Run { batch, rows }) = runs.next_if(|run| is_long(run)) {
                return Some(Ok(self.stored[*batch].slice(rows.start, rows.len())));
            }
            // Only the batches that contribute, as the cost of interleaving grows with them.
            let (mut sources, mut picks, mut last) = (Vec::new(), Vec::new(), None);
            while let Some(run) = runs.next_if(|run| !is_long(run) && picks.len() < BATCH_ROWS) {
                if last.replace(run.batch) != Some(run.batch) {
                    sources.push(&self.stored[run.batch]);
                }
                picks.extend(run.rows.clone().map(|row| (sources.len() - 1, row)));
            }
            last.map(|_| Ok(interleave_record_batch(&sources, &picks)?))
        })
    }
}

fn stored_columns(spec: &WriteSpec, batch: &RecordBatch) -> Result<RecordBatch> {
    let places: Vec<_> = spec.stored_fields().map(|(at, _)| at).collect();
    if !places.iter().any(|at| spec.partition_columns.contains(at)) {
        return Ok(batch.project(&places)?);
    }
    // The log has NULL for an empty partition value, and the file must agree.
    let stored = |at: &usize| {
        let (column, name) = (batch.column(*at), batch.schema_ref().field(*at).name());
        let may_be_empty = matches!(column.data_type(), Arrow::Utf8View | Arrow::Binary);
        if !(may_be_empty && spec.partition_columns.contains(at)) {
            return Ok((name, Arc::clone(column)));
        }
        Ok((name, nullif(column, &eq(&length(column)?, &Int32Array::new_scalar(0))?)?))
    };
    Ok(RecordBatch::try_from_iter_with_nullable(
        places
            .iter()
            .map(stored)
            .map_ok(|(name, it)| (name, it, true))
            .collect::<Result<Vec<_>>>()?,
    )?)
}

pub fn folder(spec: &WriteSpec, keys: &[ArrayRef], row: usize) -> Result<Folder> {
    let zone = spec.folder_zone.map_or_else(partition_value::utc, Ok)?;
    let fields = spec.partition_columns.iter().filter_map(|at| spec.schema.fields.get(*at));
    let mut folder = Folder::default();
    for (field, key) in fields.zip(keys) {
        let name = physical_name(field, spec.mapping);
        let value = ScalarValue::try_from_array(key, row)?;
        let shown = partition_value::format_in_zone(&value, zone)?;
        folder.path += &partition_value::folder_name(name, shown.as_deref());
        folder.path.push('/');
        folder.values.insert(name.to_owned(), partition_value::format(&value)?);
    }
    Ok(folder)
}
