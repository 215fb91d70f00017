//! The parts of a column chunk that were fetched.

use std::ops::Range;

use bytes::{Buf, Bytes};
use itertools::Itertools;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::reader::{ChunkReader, Length};

use crate::scan::parquet::rows::RowGroup;

/// Each with its offset in the file, in ascending order.
pub struct Fetched(pub Vec<(u64, Bytes)>);

/// Where the dictionary and the pages of the selected rows lie.
pub fn needed_bytes(
    chunk: &ColumnChunkMetaData,
    pages: Option<&[PageLocation]>,
    group: &RowGroup,
) -> Vec<Range<u64>> {
    let (start, length) = chunk.byte_range();
    let Some(pages @ [first, ..]) = pages else {
        return std::iter::once(start..start.saturating_add(length)).collect();
    };
    let ends = pages.iter().skip(1).map(|page| page.first_row_index as usize).chain([group.rows]);
    let touched = pages
        .iter()
        .zip(ends)
        .filter(|(page, end)| group.selected.touches(page.first_row_index as usize..*end))
        .map(|(page, _)| {
            page.offset as u64..page.offset.saturating_add(page.compressed_page_size.into()) as u64
        });
    let ranges = std::iter::once(start..first.offset as u64).chain(touched);
    let joined = |a: Range<u64>, b: Range<u64>| match a.end == b.start {
        true => Ok(a.start..b.end),
        false => Err((a, b)),
    };
    ranges.filter(|range| !range.is_empty()).coalesce(joined).collect()
}

impl Fetched {
    /// At least `length` bytes from `offset` on.
    fn from(&self, offset: u64, length: usize) -> Result<Bytes> {
        let before = &self.0[..self.0.partition_point(|(start, _)| *start <= offset)];
        let found = before.last().and_then(|(start, bytes)| {
            let skipped = usize::try_from(offset - start).ok()?;
            (bytes.len().checked_sub(skipped)? >= length).then(|| bytes.slice(skipped..))
        });
        found.ok_or_else(|| ParquetError::EOF("a page lies outside its column".into()))
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(start, bytes)| start + bytes.len() as u64)
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(self.from(start, 0)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        Ok(self.from(start, length)?.slice(..length))
    }
}
