//! Reads the rows of data files.
//!
//! A [`FileTable`] asks its [`FileIndex`] which files a query needs and plans a `source::FileScan`
//! of them. That deals the files' bytes out to its partitions. For each piece of a Parquet file,
//! `parquet::read` skips row groups and pages, runs each filter on the rows that the last has left,
//! and then decodes the other columns for the rows that passed.

mod errors;
mod filter;
mod hidden;
mod keys;
mod parquet;
mod portable;
mod progress;
mod snapshot;
mod source;
mod statistics;
mod table;

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::array::timezone::Tz;
use deltawire_storage::Store;
use deltawire_types::{Error, Result, ScalarValue, StructField, StructType};
pub use errors::{BAD_RECORD, Tolerance, blame_vacuum, damaged, read_failed};
use futures::stream::BoxStream;
pub use hidden::{Hidden, METADATA_COLUMN, PLAIN_METADATA, VariantPart};
pub use keys::{KeyCollector, KeyFilter};
use object_store::path::Path;
pub use parquet::{Footer, read_footer};
pub use portable::{PortableScan, PortableShare, ScanNode};
pub use progress::{Progress, Stage, StageProgress};
use roaring::RoaringTreemap;
pub use snapshot::SnapshotIndex;
pub(crate) use source::FileScan;
pub use source::{FileCounts, batch_of, file_counts, input_files, with_key_filter};
pub use table::{FileIndex, FileTable, Selection};

use crate::actions::{Add, DeletionVectorDescriptor};
use crate::{ColumnMapping, partition_value, physical_name};

/// What all files of a scan have in common.
#[derive(Clone, Debug)]
pub struct ScanSpec {
    pub store: Store,
    pub format: Format,
    /// Logical names, with partition columns and with the metadata of column mapping.
    pub schema: StructType,
    pub mapping: ColumnMapping,
    /// Positions in `schema`.
    pub partition_columns: Vec<usize>,
    /// Offered after the columns of `schema`. Those about a row's place are only for Parquet.
    pub hidden: Vec<Hidden>,
}

#[derive(Clone, Debug)]
pub enum Format {
    Parquet,
    Text(Arc<dyn TextFormat>),
}

/// A format that is read from front to back, such as CSV.
pub trait TextFormat: Any + Debug + Send + Sync {
    fn name(&self) -> &'static str;

    fn can_split(&self, file: &ScanFile) -> bool;

    /// The `columns` (positions in the schema) of the records that begin within `bytes`.
    fn read(
        self: Arc<Self>,
        store: &Store,
        file: &ScanFile,
        bytes: Range<u64>,
        columns: Vec<usize>,
    ) -> BoxStream<'static, Result<RecordBatch>>;
}

#[derive(Clone, Debug, Default)]
pub struct ScanFile {
    /// What the table calls the file: for Delta, the path of its `add` action.
    pub name: String,
    pub path: Path,
    pub size: u64,
    /// In nanoseconds since 1970. It also tells a cached footer from that of a file since replaced.
    pub modified: i64,
    /// In the order of [`ScanSpec::partition_columns`].
    pub partition_values: Vec<ScalarValue>,
    /// Deleted rows included.
    pub rows: Option<u64>,
    pub deletion_vector: Option<DeletionVectorDescriptor>,
    pub mask: Option<RowMask>,
    pub base_row_id: Option<i64>,
    pub default_row_commit_version: Option<i64>,
    pub tolerance: Tolerance,
}

impl ScanFile {
    /// In whole milliseconds, as Spark knows it.
    pub fn modified_micros(&self) -> i64 {
        self.modified.div_euclid(1_000_000) * 1000
    }
}

/// Narrows a Parquet file to some of its live rows, by their indexes.
#[derive(Clone, Debug)]
pub enum RowMask {
    Only(Arc<RoaringTreemap>),
    Except(Arc<RoaringTreemap>),
}

/// The least and greatest value of some columns, by position. They guide join planning.
pub type Bounds = BTreeMap<usize, (ScalarValue, ScalarValue)>;

impl ScanSpec {
    /// The columns that the scan offers.
    pub fn columns(&self) -> StructType {
        self.schema.iter().cloned().chain(self.hidden.iter().map(Hidden::field)).collect()
    }

    /// Partition timestamps that carry no zone are read in `zone`.
    pub fn file(&self, add: &Add, zone: Tz) -> Result<ScanFile> {
        let value = |field: &StructField| {
            let name = physical_name(field, self.mapping);
            let text = add.partition_values.get(name).or_else(|| {
                let mut values = add.partition_values.iter();
                values.find(|(key, _)| deltawire_types::same_name(key, name)).map(|(_, text)| text)
            });
            partition_value::parse(text.and_then(Option::as_deref), &field.data_type, zone)
        };
        let fields = self.partition_columns.iter().filter_map(|at| self.schema.fields.get(*at));
        Ok(ScanFile {
            name: add.path.clone(),
            path: self.store.resolve(&add.path)?,
            size: u64::try_from(add.size)
                .map_err(|_| damaged(&add.path, "the log gives it a negative size"))?,
            modified: add.modification_time.saturating_mul(1_000_000),
            partition_values: fields.map(value).collect::<Result<_>>()?,
            rows: add.num_records(),
            deletion_vector: add.deletion_vector.clone(),
            mask: None,
            base_row_id: add.base_row_id,
            default_row_commit_version: add.default_row_commit_version,
            tolerance: Tolerance::default(),
        })
    }

    /// The files of `adds`, with the bounds that their statistics give.
    pub fn select(&self, adds: &[Add], zone: Tz) -> Result<Selection> {
        let (bounds, are_bounds_tight) = statistics::bounds(self, adds);
        Ok(Selection {
            files: adds.iter().map(|add| self.file(add, zone)).collect::<Result<_>>()?,
            bounds,
            are_bounds_tight,
            ..Selection::default()
        })
    }

    fn partition_value<'a>(&self, file: &'a ScanFile, column: usize) -> Option<&'a ScalarValue> {
        file.partition_values.get(self.partition_columns.iter().position(|at| *at == column)?)
    }
}

fn no_such_column(column: usize) -> Error {
    Error::internal(format!("A scan lacks column {column}."))
}
