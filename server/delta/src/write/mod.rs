//! Writes rows as data files and describes them as `add` actions. Nothing here commits.
//!
//! [`write_files`] runs a [`WriteExec`]. For each of its partitions, `task` sorts rows into
//! partition folders with `splitter` and feeds one `file` for each.

mod codec;
mod compact;
mod delegate;
mod exec;
mod file;
mod layout;
mod measure;
mod patch;
mod portable;
mod splitter;
mod stats;
mod streams;
mod task;
mod variant;

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::array::timezone::Tz;
pub use codec::Codec;
pub use compact::{Written, compact, compact_from, merge_small, pack};
pub use delegate::{Delegate, Delegation};
use deltawire_storage::{Store, Syncs};
use deltawire_types::{DataType, Result, StructField, StructType};
pub use exec::{WriteExec, adds_in, remove_files, write_empty_file, write_files, write_files_here};
pub use measure::measure_files;
pub use patch::Patches;
pub use portable::PortableWrite;
pub use streams::Sorter;

use crate::row_tracking::RowColumns;
use crate::uniform::compat::is_materialized;
use crate::{ColumnMapping, Definition};

/// The footer entry in which Spark keeps a file's schema.
pub(crate) const SPARK_SCHEMA_KEY: &str = "org.apache.spark.sql.parquet.row.metadata";
const DEFAULT_TARGET_FILE_SIZE: u64 = 256 << 20;
const DEFAULT_STATS_COLUMNS: usize = 32;

#[derive(Clone, Debug)]
pub struct WriteSpec {
    pub store: Store,
    /// The input's columns in order: logical names, with the metadata of column mapping.
    pub schema: StructType,
    pub mapping: ColumnMapping,
    /// Positions in `schema`. These columns name folders, and only UniForm has files hold them.
    pub partition_columns: Vec<usize>,
    pub encoding: Encoding,
    /// A file is closed once it has about this many bytes.
    pub target_file_size: u64,
    pub max_file_rows: Option<usize>,
    /// Whether each partition of the input gets files of its own, however few its rows.
    pub keeps_partitions: bool,
    /// Logical paths of the leaves that get statistics.
    pub stats_columns: Vec<Vec<String>>,
    /// The zone of timestamps in folder names, or else UTC. The actions always hold UTC.
    pub folder_zone: Option<Tz>,
    pub shreds_variants: bool,
    /// The last two columns of `schema`, if those are the ones that row tracking materializes.
    pub row_columns: Option<RowColumns>,
    /// Those of the transaction that will commit the files. Small ones are then synced meanwhile.
    pub syncs: Option<Syncs>,
}

#[derive(Clone, Debug)]
pub enum Encoding {
    Parquet(Codec),
    Text(Arc<dyn TextEncoder>),
}

/// A format whose files are a header and then one batch after another.
pub trait TextEncoder: Debug + Send + Sync {
    /// Such as `csv.gz`.
    fn extension(&self) -> String;

    fn header(&self) -> Result<Vec<u8>>;

    /// `rows` lack the partition columns.
    fn encode(&self, rows: &RecordBatch) -> Result<Vec<u8>>;
}

impl WriteSpec {
    /// Snappy Parquet with statistics for the first 32 leaves.
    pub fn new(
        store: Store,
        schema: StructType,
        mapping: ColumnMapping,
        partition_columns: Vec<usize>,
    ) -> Self {
        let mut spec = Self {
            store,
            schema,
            mapping,
            partition_columns,
            encoding: Encoding::Parquet(Codec::SNAPPY),
            target_file_size: DEFAULT_TARGET_FILE_SIZE,
            max_file_rows: None,
            keeps_partitions: false,
            stats_columns: Vec::new(),
            folder_zone: None,
            shreds_variants: false,
            row_columns: None,
            syncs: None,
        };
        let leaves = spec.stored_fields().flat_map(|(_, field)| leaf_paths(field));
        spec.stats_columns = leaves.take(DEFAULT_STATS_COLUMNS).collect();
        spec
    }

    /// Also takes and stores each row's id and commit version, if `table` tracks them.
    #[must_use]
    pub fn keeping_row_ids(self, table: &Definition) -> Self {
        let (row_columns, added) = (table.row_columns(), table.written_row_fields());
        Self { schema: self.schema.iter().cloned().chain(added).collect(), row_columns, ..self }
    }

    /// The columns that files hold, with their positions in the input.
    pub fn stored_fields(&self) -> impl Iterator<Item = (usize, &StructField)> {
        let fields = self.schema.iter().enumerate();
        fields.filter(|(at, field)| !self.partition_columns.contains(at) || is_materialized(field))
    }
}

fn leaf_paths(field: &StructField) -> Vec<Vec<String>> {
    let mut paths = match &field.data_type {
        DataType::Struct(fields) => fields.iter().flat_map(leaf_paths).collect(),
        _ => vec![Vec::new()],
    };
    paths.iter_mut().for_each(|path| path.insert(0, field.name.clone()));
    paths
}

#[cfg(test)]
mod tests;
