//! Decodes some columns of some rows of one row group, a batch at a time.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, UInt32Array};
use arrow::compute::take;
use deltawire_types::Result;
use futures::future::try_join;
use itertools::Itertools;
use parquet::DecodeResult;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::arrow::push_decoder::ParquetPushDecoderBuilder;
use parquet::errors::ParquetError;

use super::adapter::Adapter;
use super::flat::{FlatChunk, FlatColumn};
use super::rows::{Position, RowGroup, as_range};
use super::{OpenFile, Source};
use crate::scan::errors::{damaged, read_failed};
use crate::scan::filter::Decoder;
use crate::scan::no_such_column;
use crate::shredding::assemble;

pub struct Cursor {
    pub group: RowGroup,
    selected: usize,
    position: Position,
    /// By their position among the file's top-level columns.
    flat: BTreeMap<usize, FlatColumn>,
    /// The other top-level columns, which `reader` yields in this order.
    roots: Vec<usize>,
    reader: Option<ParquetRecordBatchReader>,
    batch_rows: Vec<u32>,
    decoded: Option<RecordBatch>,
}

/// The batch that a cursor is at.
pub struct Batch<'a> {
    cursor: &'a mut Cursor,
    file: &'a OpenFile,
}

impl Cursor {
    /// Fetches the pages that hold the selected rows of the table's `columns`.
    pub async fn open(file: &OpenFile, group: RowGroup, columns: &[usize]) -> Result<Self> {
        let selected = group.selected.count();
        let (mut chunks, mut leaves) = (BTreeMap::new(), Vec::new());
        for source in columns.iter().filter(|_| selected > 0).filter_map(|at| file.sources.get(at))
        {
            if let Source::VariantPart(part) = source {
                leaves.extend(part.leaves(file.footer.reader.metadata().row_group(group.index)));
            }
            for root in source.whole_roots() {
                match FlatChunk::of(&file.footer, &group, root) {
                    Some(chunk) => chunks.extend([(root, chunk)]),
                    None => leaves.extend(file.footer.leaves(root)),
                }
            }
        }
        let leaves: Vec<usize> = leaves.into_iter().sorted().dedup().collect();
        let schema = file.footer.reader.parquet_schema();
        let roots = leaves.iter().map(|leaf| schema.get_column_root_idx(*leaf)).dedup().collect();
        let fetched =
            try_join(fetch_flat(file, &group, chunks), fetch(file, &group, &leaves)).await;
        let (flat, reader) = fetched.map_err(|cause| read_failed(&file.name, cause))?;
        let (position, batch_rows) = Default::default();
        Ok(Self { group, selected, position, flat, roots, reader, batch_rows, decoded: None })
    }

    /// The next rows, of which all batches but the last have `file.batch_rows`.
    pub fn next<'a>(&'a mut self, file: &'a OpenFile) -> Result<Option<(Vec<u32>, Batch<'a>)>> {
        self.group.selected.next_batch(&mut self.position, file.batch_rows, &mut self.batch_rows);
        if self.batch_rows.is_empty() {
            return Ok(None);
        }
        let decoded = self.reader.as_mut().and_then(Iterator::next).transpose();
        let decoded = decoded.map_err(|cause| read_failed(&file.name, cause))?;
        self.decoded = decoded.filter(|batch| batch.num_rows() == self.batch_rows.len());
        Ok(Some((self.batch_rows.clone(), Batch { cursor: self, file })))
    }
}

impl Batch<'_> {
    fn stored(&mut self, root: usize, rows: &[u32]) -> Result<ArrayRef> {
        let Cursor { flat, roots, batch_rows, decoded, .. } = self.cursor;
        if let Some(column) = flat.get_mut(&root) {
            return column.values(rows).map_err(|cause| read_failed(&self.file.name, cause));
        }
        let at = roots.binary_search(&root).ok();
        let whole = decoded.as_ref().zip(at).and_then(|(batch, at)| batch.columns().get(at));
        let whole = whole.ok_or_else(|| damaged(&self.file.name, "some rows are missing"))?;
        if rows.len() == batch_rows.len() {
            return Ok(whole.clone());
        }
        Ok(take(whole, &positions(rows, batch_rows), None)?)
    }
}

impl Decoder for Batch<'_> {
    fn values(&mut self, column: usize, rows: &[u32]) -> Result<ArrayRef> {
        match self.file.sources.get(&column).ok_or_else(|| no_such_column(column))? {
            Source::Stored(root, adapter) => adapter.apply(&self.stored(*root, rows)?),
            Source::VariantPart(part) => assemble(&self.stored(part.root, rows)?, &part.path),
            Source::Constant(value) => Ok(value.to_array_of_size(rows.len())?),
            Source::Hidden(computed) => {
                let read = |root| Ok((root, self.stored(root, rows)?));
                let stored: BTreeMap<_, _> =
                    computed.roots().into_iter().map(read).collect::<Result<_>>()?;
                let first = self.cursor.group.first_row as i64;
                let indexes = rows.iter().map(|row| first + i64::from(*row));
                computed.values(&Int64Array::from_iter_values(indexes), &|root| {
                    stored.get(&root).cloned().ok_or_else(|| no_such_column(root))
                })
            }
        }
    }

    fn codes(&mut self, column: usize, rows: &[u32]) -> Result<Option<(ArrayRef, Vec<u32>)>> {
        let Some(Source::Stored(root, Adapter::Same)) = self.file.sources.get(&column) else {
            return Ok(None);
        };
        // Testing a dictionary pays if it is shorter than the rows that are likely to be tested.
        let likely = self.cursor.selected * rows.len() / self.cursor.batch_rows.len();
        let Some(flat) = self.cursor.flat.get_mut(root) else { return Ok(None) };
        flat.codes(rows, likely / 2).map_err(|cause| read_failed(&self.file.name, cause))
    }
}

/// Where each of `some` stands among `all`.
fn positions(some: &[u32], all: &[u32]) -> UInt32Array {
    if let Some(run) = as_range(all) {
        return UInt32Array::from_iter_values(some.iter().map(|row| row - run.start));
    }
    let mut rest = all.iter().zip(0..);
    let position = |row| rest.find(|(other, _)| *other == row).map_or(0, |(_, at)| at);
    UInt32Array::from_iter_values(some.iter().map(position))
}

async fn fetch_flat(
    file: &OpenFile,
    group: &RowGroup,
    chunks: BTreeMap<usize, FlatChunk<'_>>,
) -> Result<BTreeMap<usize, FlatColumn>, ParquetError> {
    let ranges = chunks.values().flat_map(|chunk| &chunk.needed_bytes).cloned().collect_vec();
    if ranges.is_empty() {
        return Ok(BTreeMap::new());
    }
    let mut bytes =
        file.scan.spec.store.objects().get_ranges(&file.path, &ranges).await?.into_iter();
    chunks
        .into_iter()
        .map(|(root, chunk)| Ok((root, chunk.open(group.rows, &mut bytes)?)))
        .collect()
}

async fn fetch(
    file: &OpenFile,
    group: &RowGroup,
    leaves: &[usize],
) -> Result<Option<ParquetRecordBatchReader>, ParquetError> {
    if leaves.is_empty() {
        return Ok(None);
    }
    let metadata = &file.footer.reader;
    let mut builder = ParquetPushDecoderBuilder::new_with_metadata(metadata.clone())
        .with_projection(ProjectionMask::leaves(metadata.parquet_schema(), leaves.iter().copied()))
        .with_row_groups(vec![group.index])
        .with_batch_size(file.batch_rows);
    if group.selected.count() < group.rows {
        builder = builder.with_row_selection(group.selection());
    }
    let mut decoder = builder.build()?;
    loop {
        match decoder.try_next_reader()? {
            DecodeResult::Data(reader) => return Ok(Some(reader)),
            DecodeResult::Finished => return Err(ParquetError::EOF("no rows".into())),
            DecodeResult::NeedsData(ranges) => {
                let bytes = file.scan.spec.store.objects().get_ranges(&file.path, &ranges).await?;
                decoder.push_ranges(ranges, bytes)?;
            }
        }
    }
}
