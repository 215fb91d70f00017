//! A write of Parquet files as data for another process.

use deltawire_storage::{PortableStore, Storage};
use deltawire_types::{Result, StructType};
use serde::{Deserialize, Serialize};

use super::{Codec, Encoding, WriteSpec};
use crate::ColumnMapping;
use crate::row_tracking::RowColumns;

#[derive(Serialize, Deserialize)]
pub struct PortableWrite {
    store: PortableStore,
    schema: StructType,
    mapping: ColumnMapping,
    partition_columns: Vec<usize>,
    codec: String,
    target_file_size: u64,
    max_file_rows: Option<usize>,
    keeps_partitions: bool,
    stats_columns: Vec<Vec<String>>,
    folder_zone: Option<String>,
    shreds_variants: bool,
    row_columns: Option<RowColumns>,
}

impl PortableWrite {
    /// `None` for a format of text.
    pub fn of(spec: WriteSpec) -> Option<Self> {
        let Encoding::Parquet(codec) = spec.encoding else { return None };
        Some(Self {
            store: PortableStore::of(&spec.store),
            schema: spec.schema,
            mapping: spec.mapping,
            partition_columns: spec.partition_columns,
            codec: codec.name()?.to_owned(),
            target_file_size: spec.target_file_size,
            max_file_rows: spec.max_file_rows,
            keeps_partitions: spec.keeps_partitions,
            stats_columns: spec.stats_columns,
            folder_zone: spec.folder_zone.map(|zone| zone.to_string()),
            shreds_variants: spec.shreds_variants,
            row_columns: spec.row_columns,
        })
    }

    pub fn into_spec(self, storage: &Storage) -> Result<WriteSpec> {
        Ok(WriteSpec {
            store: self.store.open(storage)?,
            schema: self.schema,
            mapping: self.mapping,
            partition_columns: self.partition_columns,
            encoding: Encoding::Parquet(Codec::parse(&self.codec)?),
            target_file_size: self.target_file_size,
            max_file_rows: self.max_file_rows,
            keeps_partitions: self.keeps_partitions,
            stats_columns: self.stats_columns,
            folder_zone: self.folder_zone.map(|zone| zone.parse()).transpose()?,
            shreds_variants: self.shreds_variants,
            row_columns: self.row_columns,
            // The commit is another process's, so each file is synced as it is closed.
            syncs: None,
        })
    }
}
