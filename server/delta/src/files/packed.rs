//! The statistics of a run of files as JSON text. They outweigh all else in a snapshot and repeat
//! themselves, so long runs keep them compressed.

use std::ops::Range;

use arrow::array::{Array, StringArray};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use deltawire_types::Result;

/// Less is not worth the time.
const LEAST_PACKED_BYTES: usize = 1 << 20;
/// To read one text, this many are unpacked.
const BLOCK_ROWS: usize = 64;

#[derive(Debug)]
pub(super) enum Texts {
    Plain(StringArray),
    Packed(Packed),
}

#[derive(Debug)]
pub(super) struct Packed {
    offsets: OffsetBuffer<i32>,
    nulls: Option<NullBuffer>,
    blocks: Vec<Box<[u8]>>,
}

/// Is quickest when rows are asked for in order.
pub(super) struct Reader<'a> {
    texts: &'a Texts,
    block: Option<(usize, String)>,
}

impl Texts {
    pub(super) fn new(texts: StringArray) -> Self {
        let (offsets, nulls) = (texts.offsets().clone(), texts.nulls().cloned());
        let mut packed = Packed { offsets, nulls, blocks: Vec::new() };
        if packed.bytes_of(0..texts.len()).len() < LEAST_PACKED_BYTES {
            return Self::Plain(texts);
        }
        let pack = |block| {
            let bytes = &texts.value_data()[packed.bytes_of_block(block)];
            Box::from(lz4_flex::block::compress(bytes).as_slice())
        };
        packed.blocks = (0..texts.len().div_ceil(BLOCK_ROWS)).map(pack).collect();
        Self::Packed(packed)
    }

    pub(super) fn memory_bytes(&self) -> usize {
        match self {
            Self::Plain(texts) => texts.get_array_memory_size(),
            Self::Packed(packed) => {
                let blocks: usize = packed.blocks.iter().map(|block| block.len()).sum();
                blocks + packed.offsets.inner().inner().capacity()
            }
        }
    }

    pub(super) fn reader(&self) -> Reader<'_> {
        Reader { texts: self, block: None }
    }

    pub(super) fn to_array(&self) -> Result<StringArray> {
        let packed = match self {
            Self::Plain(texts) => return Ok(texts.clone()),
            Self::Packed(packed) => packed,
        };
        let whole = packed.bytes_of(0..packed.rows());
        let mut bytes = Vec::with_capacity(whole.end);
        bytes.resize(whole.start, 0);
        (0..packed.blocks.len()).for_each(|block| bytes.extend(packed.unpack(block)));
        let (offsets, nulls) = (packed.offsets.clone(), packed.nulls.clone());
        Ok(StringArray::try_new(offsets, Buffer::from_vec(bytes), nulls)?)
    }
}

impl Packed {
    fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    fn bytes_of(&self, rows: Range<usize>) -> Range<usize> {
        self.offsets[rows.start] as usize..self.offsets[rows.end] as usize
    }

    fn bytes_of_block(&self, block: usize) -> Range<usize> {
        self.bytes_of(block * BLOCK_ROWS..self.rows().min((block + 1) * BLOCK_ROWS))
    }

    /// The blocks never leave memory, so this cannot fail.
    fn unpack(&self, block: usize) -> Vec<u8> {
        let length = self.bytes_of_block(block).len();
        lz4_flex::block::decompress(&self.blocks[block], length).unwrap_or_default()
    }
}

impl Reader<'_> {
    pub(super) fn get(&mut self, row: usize) -> Option<&str> {
        let packed = match self.texts {
            Texts::Plain(texts) => return texts.is_valid(row).then(|| texts.value(row)),
            Texts::Packed(packed) => packed,
        };
        if packed.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return None;
        }
        let block = row / BLOCK_ROWS;
        if self.block.as_ref().is_none_or(|(current, _)| *current != block) {
            self.block = Some((block, String::from_utf8(packed.unpack(block)).ok()?));
        }
        let (bytes, first) = (packed.bytes_of(row..row + 1), packed.bytes_of_block(block).start);
        self.block.as_ref()?.1.get(bytes.start - first..bytes.end - first)
    }
}
