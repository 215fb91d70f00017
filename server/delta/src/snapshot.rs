//! One version of a table.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use datafusion::logical_expr::Expr;
use deltawire_storage::Store;
use deltawire_types::{Result, StructType};
use object_store::ObjectMeta;

use crate::actions::{Add, DomainMetadata, Metadata, Protocol, Remove, Txn};
use crate::files::FileSet;
use crate::skipping::FileFilter;
use crate::{ColumnMapping, Definition, Properties, log};

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub(crate) store: Store,
    pub(crate) version: i64,
    /// The log file of this version. While it is unchanged, the table is the one that we read.
    pub(crate) anchor: ObjectMeta,
    pub(crate) protocol: Protocol,
    pub(crate) definition: Arc<Definition>,
    pub(crate) txns: Arc<BTreeMap<String, Txn>>,
    pub(crate) domains: Arc<BTreeMap<String, DomainMetadata>>,
    pub(crate) files: FileSet,
}

impl Snapshot {
    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn version(&self) -> i64 {
        self.version
    }

    pub fn protocol(&self) -> &Protocol {
        &self.protocol
    }

    pub fn definition(&self) -> &Arc<Definition> {
        &self.definition
    }

    pub fn metadata(&self) -> &Metadata {
        self.definition.metadata()
    }

    /// See [`Definition::schema`].
    pub fn schema(&self) -> &StructType {
        self.definition.schema()
    }

    /// See [`Definition::logical_schema`].
    pub fn logical_schema(&self) -> StructType {
        self.definition.logical_schema()
    }

    pub fn partition_columns(&self) -> &[String] {
        self.definition.partition_columns()
    }

    pub fn column_mapping(&self) -> ColumnMapping {
        self.definition.column_mapping()
    }

    pub fn properties(&self) -> Properties<'_> {
        self.definition.properties()
    }

    pub fn txns(&self) -> impl Iterator<Item = &Txn> {
        self.txns.values()
    }

    pub fn domains(&self) -> impl Iterator<Item = &DomainMetadata> {
        self.domains.values()
    }

    /// A domain's configuration.
    pub fn domain(&self, name: &str) -> Option<&str> {
        self.domains.get(name).map(|domain| domain.configuration.as_str())
    }

    pub fn num_files(&self) -> usize {
        self.files.parts().iter().map(|part| part.files).sum()
    }

    pub fn size_in_bytes(&self) -> i64 {
        self.files.parts().iter().map(|part| part.bytes).fold(0, i64::saturating_add)
    }

    /// The number of rows that are not deleted, if the statistics of every file say.
    pub fn live_rows(&self) -> Option<u64> {
        let counts = self.files.map(|part| Ok(part.count_rows())).ok()?;
        counts.into_iter().try_fold(0_u64, |sum, rows| sum.checked_add(rows?))
    }

    /// Every file, in order of arrival.
    pub fn files(&self) -> impl Iterator<Item = Add> {
        self.files.parts().iter().flat_map(|part| part.segment.adds(&part.live))
    }

    /// The files that may hold a row for which all `filters` are true. Columns go by their logical
    /// names. `zone` is that of timestamp partition values that name none.
    pub fn files_matching(&self, filters: &[Expr], zone: Tz) -> Result<Vec<Add>> {
        FileFilter::new(&self.definition, filters, zone).select(&self.files)
    }

    /// The removed files that the log remembers. They are not cached, so this reads the log.
    pub async fn tombstones(&self) -> Result<Vec<Remove>> {
        log::read_tombstones(&self.store, self.version).await
    }

    pub(crate) fn file_set(&self) -> &FileSet {
        &self.files
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        let files: usize = self.files.parts().iter().map(|it| it.segment.memory_bytes()).sum();
        // Parsed, a schema takes a few times the room of its text.
        files + 4 * self.metadata().schema_string.len() + self.txns.len() * 4 * size_of::<Txn>()
    }
}
