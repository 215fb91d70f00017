//! Reads chosen rows of a column that is not nested, and is plain or has a dictionary.
//!
//! Arrow's reader, which reads all other columns, decodes rows before it drops them and does not
//! show a dictionary. Here only the wanted rows become values, and a filter can test the dictionary.

mod chunk;
mod hybrid;
mod page;
mod plain;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array, new_empty_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{concat, take};
use bytes::Bytes;
use chunk::Fetched;
use itertools::Itertools;
use page::{Form, NULL, Page, Values};
use parquet::basic::Encoding;
use parquet::column::page::PageReader;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::serialized_reader::SerializedPageReader;
use plain::{Layout, Slots};

use super::Footer;
use super::rows::{RowGroup, as_range};

/// A page is unpacked whole, and may be as long as its row group.
const MOST_ROWS: usize = 1 << 24;
/// Texts that take more than this are mostly not in the dictionary, and Arrow checks them faster.
const MOST_BYTES_PER_TEXT: i64 = 6;

/// A column chunk that can be read here.
pub struct FlatChunk<'a> {
    chunk: &'a ColumnChunkMetaData,
    pages: Option<&'a [PageLocation]>,
    form: Form,
    pub needed_bytes: Vec<Range<u64>>,
}

pub struct FlatColumn {
    form: Form,
    reader: SerializedPageReader<Fetched>,
    /// The rows of the pages that `reader` has not reached.
    unread: Range<u32>,
    pages: VecDeque<Page>,
}

impl<'a> FlatChunk<'a> {
    pub fn of(footer: &'a Footer, group: &RowGroup, root: usize) -> Option<Self> {
        use Encoding::{PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY};
        let (metadata, leaf) = (footer.reader.metadata(), *footer.first_leaves.get(root)?);
        let chunk = metadata.row_groups().get(group.index)?.columns().get(leaf)?;
        let (column, data_type) =
            (chunk.column_descr(), footer.reader.schema().field(root).data_type());
        let layout = Layout::of(column, data_type)?;
        let is_optional = column.max_def_level() > 0;
        // Writers name the old encoding of levels for those that a column does not have.
        #[expect(deprecated)]
        let is_known = |encoding| match encoding {
            Encoding::BIT_PACKED => !is_optional || chunk.encodings().contains(&RLE),
            _ => matches!(encoding, PLAIN | PLAIN_DICTIONARY | RLE | RLE_DICTIONARY),
        };
        let has_long_texts = layout == Layout::Text
            && chunk.uncompressed_size() / MOST_BYTES_PER_TEXT > chunk.num_values();
        let is_named =
            chunk.encodings().any(|it| matches!(it, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY));
        if group.rows > MOST_ROWS || has_long_texts || !is_named || !chunk.encodings().all(is_known)
        {
            return None;
        }
        let index = metadata.offset_index().and_then(|index| index.get(group.index)?.get(leaf));
        let pages = index.map(|it| it.page_locations().as_slice()).filter(|it| !it.is_empty());
        let form = Form { layout, data_type: data_type.clone(), is_optional, dictionary: None };
        Some(Self { needed_bytes: chunk::needed_bytes(chunk, pages, group), chunk, pages, form })
    }

    /// Takes one of `fetched` for each range of its `needed_bytes`.
    pub fn open(
        self,
        rows: usize,
        fetched: &mut impl Iterator<Item = Bytes>,
    ) -> Result<FlatColumn> {
        let parts = self.needed_bytes.iter().map(|range| range.start).zip(fetched);
        let (parts, pages) = (Arc::new(Fetched(parts.collect())), self.pages.map(<[_]>::to_vec));
        let reader = SerializedPageReader::new(parts, self.chunk, rows, pages)?;
        Ok(FlatColumn { form: self.form, reader, unread: 0..rows as u32, pages: VecDeque::new() })
    }
}

/// Each call must ask for some of the rows of the call before, or for later ones.
impl FlatColumn {
    pub fn values(&mut self, rows: &[u32]) -> Result<ArrayRef> {
        self.load(rows)?;
        let Form { layout, data_type, dictionary, .. } = &self.form;
        let parts = self.parts(rows);
        let mut arrays = Vec::new();
        for parts in parts.chunk_by(|(a, _), (b, _)| is_coded(a) && is_coded(b)) {
            let [(page, rows), ..] = parts else { continue };
            arrays.push(match (&page.values, as_range(rows).filter(|_| page.slots.is_none())) {
                (Values::Fixed(bytes), Some(run)) => {
                    let start = (run.start - page.rows.start) as usize;
                    layout.decode(bytes, &Slots::Range(start..start + run.len()), data_type)?
                }
                (Values::Fixed(bytes), None) => {
                    layout.decode(bytes, &Slots::Listed(with_nulls(parts)), data_type)?
                }
                (Values::Texts(texts), _) => take(texts, &with_nulls(parts), None)?,
                (Values::Dictionary, _) => {
                    let values = dictionary.clone().unwrap_or_else(|| new_empty_array(data_type));
                    take(&values, &with_nulls(parts), None)?
                }
            });
        }
        Ok(match arrays.as_slice() {
            [] => new_empty_array(data_type),
            [only] => Arc::clone(only),
            several => concat(&several.iter().map(AsRef::as_ref).collect_vec())?,
        })
    }

    /// The dictionary and each row's position in it, if it has at most `most` values and all of theirs.
    pub fn codes(&mut self, rows: &[u32], most: usize) -> Result<Option<(ArrayRef, Vec<u32>)>> {
        self.load(rows)?;
        let parts = self.parts(rows);
        let dictionary = self.form.dictionary.clone().filter(|values| {
            (1..=most).contains(&values.len()) && parts.iter().all(|(page, _)| is_coded(page))
        });
        Ok(dictionary.map(|dictionary| (dictionary, slots(&parts))))
    }

    /// The pages that hold some of `rows`, each with those.
    fn parts<'a>(&'a self, mut rows: &'a [u32]) -> Vec<(&'a Page, &'a [u32])> {
        let parts = self.pages.iter().map(|page| {
            let own;
            (own, rows) = rows.split_at(rows.partition_point(|row| *row < page.rows.end));
            (page, own)
        });
        parts.filter(|(_, own)| !own.is_empty()).collect()
    }

    /// Unpacks the pages that hold `rows`. Those before them and between them are dropped unread.
    fn load(&mut self, rows: &[u32]) -> Result<()> {
        let Some(first) = rows.first() else { return Ok(()) };
        self.pages.retain(|page| *first < page.rows.end);
        while let Some(wanted) = rows.get(rows.partition_point(|row| *row < self.unread.start)) {
            let next = self.reader.peek_next_page()?.ok_or_else(missing_rows)?;
            if next.is_dict {
                let page = self.reader.get_next_page()?.ok_or_else(missing_rows)?;
                let Form { layout, data_type, dictionary, .. } = &mut self.form;
                let count = page.num_values() as usize;
                *dictionary = Some(layout.decode_all(page.buffer(), count, data_type)?);
                continue;
            }
            let length = next.num_levels.or(next.num_rows).filter(|it| *it <= self.unread.len());
            let page_rows =
                self.unread.start..self.unread.start + length.ok_or_else(missing_rows)? as u32;
            self.unread.start = page_rows.end;
            if *wanted < page_rows.end {
                let page = self.reader.get_next_page()?.ok_or_else(missing_rows)?;
                self.pages.push_back(Page::decode(page, page_rows, &self.form)?);
            } else {
                self.reader.skip_next_page()?;
            }
        }
        Ok(())
    }
}

fn is_coded(page: &Page) -> bool {
    matches!(page.values, Values::Dictionary)
}

fn slots(parts: &[(&Page, &[u32])]) -> Vec<u32> {
    let mut slots = Vec::with_capacity(parts.iter().map(|(_, rows)| rows.len()).sum());
    parts.iter().for_each(|(page, rows)| page.slots_of(rows, &mut slots));
    slots
}

fn with_nulls(parts: &[(&Page, &[u32])]) -> UInt32Array {
    let slots = slots(parts);
    let nulls = parts.iter().any(|(page, _)| page.has_nulls).then(|| {
        NullBuffer::new(BooleanBuffer::collect_bool(slots.len(), |row| slots[row] != NULL))
    });
    UInt32Array::new(slots.into(), nulls.filter(|nulls| nulls.null_count() > 0))
}

fn missing_rows() -> ParquetError {
    ParquetError::General("the pages of a column do not add up to its rows".into())
}
