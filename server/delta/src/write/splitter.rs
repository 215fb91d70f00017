//! Holds batches and knows which of their rows belong in which partition folder.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::interleave_record_batch;
use arrow::row::{RowConverter, SortField};
use datafusion::common::HashMap;
use deltawire_types::{Result, ScalarValue};

use super::WriteSpec;
use crate::actions::PartitionValues;
use crate::{partition_value, physical_name};

const BATCH_ROWS: usize = 8192;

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
    /// The same, without partition columns.
    stored: Vec<RecordBatch>,
    pub bytes: usize,
}

pub struct Group {
    pub folder: Folder,
    /// Batch and row.
    rows: Vec<(usize, usize)>,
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
        })
    }

    pub fn push(&mut self, spec: &WriteSpec, batch: RecordBatch) -> Result<()> {
        let keys = batch.project(&spec.partition_columns)?;
        let encoded = self.converter.convert_columns(keys.columns())?;
        for (row, key) in encoded.iter().enumerate() {
            let place = match self.places.get(key.as_ref()) {
                Some(place) => *place,
                None => {
                    self.places.insert(key.as_ref().into(), self.groups.len());
                    let folder = folder(spec, keys.columns(), row)?;
                    self.groups.push(Group { folder, rows: Vec::new() });
                    self.groups.len() - 1
                }
            };
            self.groups[place].rows.push((self.batches.len(), row));
        }
        self.bytes +=
            batch.get_array_memory_size() + batch.num_rows() * size_of::<(usize, usize)>();
        self.stored
            .push(batch.project(&spec.stored_fields().map(|(at, _)| at).collect::<Vec<_>>())?);
        self.batches.push(batch);
        Ok(())
    }

    /// A group's rows in their order of arrival, without partition columns.
    pub fn rows_of<'a>(&'a self, group: &'a Group) -> impl Iterator<Item = Result<RecordBatch>> {
        group.rows.chunks(BATCH_ROWS).map(|rows| {
            // Only the batches that contribute, as the cost of interleaving grows with them.
            let (mut sources, mut picks) = (Vec::new(), Vec::with_capacity(rows.len()));
            for run in rows.chunk_by(|left, right| left.0 == right.0) {
                picks.extend(run.iter().map(|(_, row)| (sources.len(), *row)));
                sources.push(&self.stored[run[0].0]);
            }
            Ok(interleave_record_batch(&sources, &picks)?)
        })
    }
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
