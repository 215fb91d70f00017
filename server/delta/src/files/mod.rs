//! The files of a snapshot, as immutable columnar segments with a mask of those still live.
//!
//! A new version shares its segments with the last one, so a commit costs what it changes.

mod packed;
mod segment;
mod statistics;
mod stats_json;

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, BooleanBufferBuilder, StructArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat, filter};
use deltawire_types::Result;
use indexmap::IndexMap;
use percent_encoding::percent_decode_str;

pub(crate) use self::segment::{PartitionColumn, Segment};
pub(crate) use self::statistics::{ColumnStatistics, Side, StatisticsColumn, bounds};
pub(crate) use self::stats_json::{Figures, figures};
use crate::actions::{Add, DeletionVectorDescriptor, Remove};

pub(crate) const SEGMENT_ROWS: usize = 8192;

#[derive(Clone, Debug, Default)]
pub(crate) struct FileSet {
    /// In order of arrival.
    parts: Vec<Part>,
}

#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub(crate) segment: Arc<Segment>,
    pub(crate) live: BooleanBuffer,
    /// The number and the size of the live files.
    pub(crate) files: usize,
    pub(crate) bytes: i64,
}

/// A file's identity: its path and its deletion vector.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FileKey(String, Option<String>);

/// The last word on each file: its `Add`, or `None` if it was removed.
#[derive(Debug, Default)]
pub(crate) struct FileChanges(IndexMap<FileKey, Option<Add>>);

impl FileSet {
    pub(crate) fn of(segments: Vec<Segment>) -> Self {
        Self { parts: segments.into_iter().map(Part::new).collect() }
    }

    pub(crate) fn from_adds(adds: &[Add]) -> Result<Self> {
        Ok(Self::of(adds.chunks(SEGMENT_ROWS).map(Segment::from_adds).collect::<Result<_>>()?))
    }

    pub(crate) fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// Whether work for each file is worth threads of its own.
    fn is_large(&self) -> bool {
        self.parts.iter().map(|part| part.files).sum::<usize>() > 8 * SEGMENT_ROWS
    }

    /// What `work` gives for each part, in order.
    pub(crate) fn map<R: Send>(&self, work: impl Fn(&Part) -> Result<R> + Sync) -> Result<Vec<R>> {
        match self.is_large() {
            true => crate::threads::map_on_all_cores(&self.parts, work),
            false => self.parts.iter().map(work).collect(),
        }
    }

    pub(crate) fn apply(&mut self, changes: FileChanges) -> Result<()> {
        if changes.0.is_empty() {
            return Ok(());
        }
        if !self.parts.is_empty() {
            let mut keys: Vec<_> = changes.0.keys().map(|key| (key.digest(), key)).collect();
            keys.sort_unstable_by_key(|(digest, _)| *digest);
            for part in &mut self.parts {
                part.retire(&part.segment.find(&keys))?;
            }
            self.parts.retain(|part| part.segment.len() > 0);
        }
        let adds: Vec<_> = changes.0.into_values().flatten().collect();
        self.parts.extend(Self::from_adds(&adds)?.parts);
        self.merge_tail()
    }

    /// Merges like a binary counter, so that a file is copied a logarithmic number of times.
    fn merge_tail(&mut self) -> Result<()> {
        while let [.., older, newer] = self.parts.as_slice() {
            let (older_rows, newer_rows) = (older.segment.len(), newer.segment.len());
            if older_rows >= 2 * newer_rows || older_rows + newer_rows > SEGMENT_ROWS {
                break;
            }
            let merged = concat(&[&older.live_rows()?, &newer.live_rows()?])?;
            self.parts.truncate(self.parts.len() - 2);
            self.parts.push(Part::new(Segment::new(merged.as_struct().clone())?));
        }
        Ok(())
    }
}

impl Part {
    fn new(segment: Segment) -> Self {
        Self::of(BooleanBuffer::new_set(segment.len()), Arc::new(segment))
    }

    fn of(live: BooleanBuffer, segment: Arc<Segment>) -> Self {
        let bytes =
            live.set_indices().map(|row| segment.file_size(row)).fold(0, i64::saturating_add);
        Self { files: live.count_set_bits(), bytes, live, segment }
    }

    /// The table's rows in the live files, if the statistics of all say.
    pub(crate) fn count_rows(&self) -> Option<u64> {
        let counts = self.segment.row_counts();
        self.live.set_indices().try_fold(0_u64, |sum, file| {
            sum.checked_add(counts.is_valid(file).then(|| counts.value(file))?)
        })
    }

    pub(crate) fn live_rows(&self) -> Result<StructArray> {
        let live = BooleanArray::from(self.live.clone());
        Ok(filter(&self.segment.rows()?, &live)?.as_struct().clone())
    }

    fn retire(&mut self, rows: &[usize]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let mut live = BooleanBufferBuilder::new(self.live.len());
        live.append_buffer(&self.live);
        rows.iter().for_each(|row| live.set_bit(*row, false));
        *self = Self::of(live.finish(), Arc::clone(&self.segment));
        if 2 * self.files < self.segment.len() {
            *self = Self::new(Segment::new(self.live_rows()?)?);
        }
        Ok(())
    }
}

impl FileKey {
    pub(crate) fn of_add(add: &Add) -> Self {
        Self::new(&add.path, add.deletion_vector.as_ref())
    }

    pub(crate) fn of_remove(remove: &Remove) -> Self {
        Self::new(&remove.path, remove.deletion_vector.as_ref())
    }

    fn new(path: &str, vector: Option<&DeletionVectorDescriptor>) -> Self {
        Self(canonical_path(path).into_owned(), vector.map(DeletionVectorDescriptor::unique_id))
    }

    fn digest(&self) -> u64 {
        digest(&self.0, self.1.as_deref())
    }

    /// The digest of a key, without making the key.
    fn digest_of(path: &str, vector: Option<&DeletionVectorDescriptor>) -> u64 {
        digest(&canonical_path(path), vector.map(DeletionVectorDescriptor::unique_id).as_deref())
    }
}

fn digest(path: &str, vector: Option<&str>) -> u64 {
    let mut hasher = DefaultHasher::new();
    (path, vector).hash(&mut hasher);
    hasher.finish()
}

impl FileChanges {
    pub(crate) fn add(&mut self, add: Add) {
        self.0.insert(FileKey::of_add(&add), Some(add));
    }

    pub(crate) fn remove(&mut self, remove: &Remove) {
        self.0.insert(FileKey::of_remove(remove), None);
    }

    /// Whether it is time to put these into columns, which take less memory.
    pub(crate) fn is_large(&self) -> bool {
        self.0.len() >= 8 * SEGMENT_ROWS
    }
}

/// One spelling for a path that writers spell in several.
pub(crate) fn canonical_path(path: &str) -> Cow<'_, str> {
    let local = path.strip_prefix("file://").or_else(|| path.strip_prefix("file:"));
    let path = local.unwrap_or(path);
    if path.contains('%') { percent_decode_str(path).decode_utf8_lossy() } else { path.into() }
}
