//! Columns that a scan offers after the table's own.

use deltawire_types::variant::Step;
use deltawire_types::{DataType, StructField, StructType};
use serde::{Deserialize, Serialize};

use super::ScanSpec;
use crate::row_tracking::RowColumns;
use crate::{Definition, Snapshot};

/// What users call the column that describes each row's file and place.
pub const METADATA_COLUMN: &str = "_metadata";
/// What a scan of plain files calls it.
pub const PLAIN_METADATA: &str = "__deltawire_metadata";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Hidden {
    /// [`super::ScanFile::name`].
    File,
    /// Numbers a file's rows from 0, deleted ones included.
    RowIndex,
    /// Under the name of its materialized column. NULL for a new row that is not committed yet.
    RowId(String),
    RowCommitVersion(String),
    Metadata(MetadataColumn),
    VariantPart(VariantPart),
}

/// What a path leads to in a top-level `VARIANT` column.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VariantPart {
    pub column: String,
    pub path: Vec<Step>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MetadataColumn {
    name: String,
    has_row_index: bool,
    row_columns: Option<RowColumns>,
}

/// A field of [`MetadataColumn`].
#[derive(Clone, Debug)]
pub(super) enum Fact {
    Path,
    Name,
    Size,
    BlockStart,
    ModificationTime,
    BaseRowId,
    DefaultRowCommitVersion,
    Row(Hidden),
}

impl Hidden {
    /// Where a row is stored.
    pub const ADDRESS: [Self; 2] = [Self::File, Self::RowIndex];

    /// A row's id and commit version.
    pub fn tracking(columns: RowColumns) -> [Self; 2] {
        [Self::RowId(columns.id), Self::RowCommitVersion(columns.version)]
    }

    /// As in Spark, it gains underscores while a column of the table has its name.
    pub fn metadata_name(table: &StructType) -> String {
        let mut name = METADATA_COLUMN.to_owned();
        while table.find(&name).is_some() {
            name.insert(0, '_');
        }
        name
    }

    pub fn plain_metadata(has_row_index: bool) -> Self {
        Self::Metadata(MetadataColumn {
            name: PLAIN_METADATA.into(),
            has_row_index,
            row_columns: None,
        })
    }

    pub fn metadata(snapshot: &Snapshot) -> Self {
        let name = Self::metadata_name(snapshot.schema());
        let row_columns = snapshot.definition().row_columns();
        let has_row_index =
            row_columns.is_some() || snapshot.protocol().supports("deletionVectors");
        Self::Metadata(MetadataColumn { name, has_row_index, row_columns })
    }

    pub fn field(&self) -> StructField {
        match self {
            Self::File => StructField::new("__deltawire_file", DataType::String, false),
            Self::RowIndex => StructField::new("__deltawire_row_index", DataType::Long, false),
            Self::RowId(name) | Self::RowCommitVersion(name) => {
                StructField::new(name, DataType::Long, true)
            }
            Self::VariantPart(part) => StructField::new(part.name(), DataType::Variant, true),
            Self::Metadata(column) => {
                let fields = column.facts().into_iter().map(|(name, fact)| {
                    let data_type = match fact {
                        Fact::Path | Fact::Name => DataType::String,
                        Fact::ModificationTime => DataType::Timestamp,
                        _ => DataType::Long,
                    };
                    StructField::new(name, data_type, false)
                });
                let data_type = DataType::Struct(fields.collect::<StructType>());
                StructField::new(&column.name, data_type, false)
            }
        }
    }
}

impl VariantPart {
    pub fn name(&self) -> String {
        let steps = self.path.iter().map(|step| match step {
            Step::Key(key) => format!("[{key:?}]"),
            Step::Index(index) => format!("[{index}]"),
        });
        format!("__deltawire_part[{:?}]{}", self.column, steps.collect::<String>())
    }
}

impl MetadataColumn {
    /// A file counts as one block, however a scan divides it.
    pub(super) fn facts(&self) -> Vec<(&'static str, Fact)> {
        let mut facts = vec![
            ("file_path", Fact::Path),
            ("file_name", Fact::Name),
            ("file_size", Fact::Size),
            ("file_block_start", Fact::BlockStart),
            ("file_block_length", Fact::Size),
            ("file_modification_time", Fact::ModificationTime),
        ];
        facts.extend(self.has_row_index.then_some(("row_index", Fact::Row(Hidden::RowIndex))));
        if let Some([id, version]) = self.row_columns.clone().map(Hidden::tracking) {
            facts.extend([
                ("row_id", Fact::Row(id)),
                ("base_row_id", Fact::BaseRowId),
                ("default_row_commit_version", Fact::DefaultRowCommitVersion),
                ("row_commit_version", Fact::Row(version)),
            ]);
        }
        facts
    }
}

impl ScanSpec {
    /// Also offers each row's id and commit version, if `table` tracks them.
    #[must_use]
    pub fn keeping_row_ids(mut self, table: &Definition) -> Self {
        self.hidden.extend(table.row_columns().into_iter().flat_map(Hidden::tracking));
        self
    }
}
