//! The log, tested through the crate's public API. No data file is ever opened.

mod large_log;
mod log;
mod skipping;
mod transactions;
mod upkeep;

use std::path::PathBuf;

use arrow::array::timezone::Tz;
use deltawire_storage::{Location, Storage};
use deltawire_types::{DataType, StructField, StructType};

use crate::actions::{Add, Metadata};
use crate::{Operation, Snapshot, Table, Tables, Transaction, partition_value};

struct Scratch {
    folder: tempfile::TempDir,
    table: Table,
}

impl Scratch {
    fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { table: open(&Tables::new(), &folder), folder }
    }

    /// A table of `id BIGINT, part INT`, partitioned by `part`.
    async fn new(properties: &[(&str, &str)]) -> Self {
        Self::with(metadata(&[("id", DataType::Long)], properties)).await
    }

    async fn with(metadata: Metadata) -> Self {
        let scratch = Self::empty();
        let mut creation = scratch.begin().await;
        creation.replace_metadata(metadata).unwrap();
        commit(creation).await;
        scratch
    }

    /// The table as another process sees it.
    fn reopened(&self) -> Table {
        open(&Tables::new(), &self.folder)
    }

    async fn begin(&self) -> Transaction {
        self.table.begin(self.table.latest().await.unwrap()).unwrap()
    }

    async fn append(&self, files: impl IntoIterator<Item = Add>) -> i64 {
        let mut append = self.begin().await;
        append.add_new_files(files.into_iter().collect());
        commit(append).await
    }

    fn log_file(&self, version: i64, kind: &str) -> PathBuf {
        self.folder.path().join(format!("_delta_log/{version:020}.{kind}"))
    }
}

fn open(tables: &Tables, folder: &tempfile::TempDir) -> Table {
    let location = Location::parse(folder.path().to_str().unwrap()).unwrap();
    tables.table(Storage::new().store(&location).unwrap())
}

fn metadata(columns: &[(&str, DataType)], properties: &[(&str, &str)]) -> Metadata {
    let columns = columns.iter().cloned().chain([("part", DataType::Integer)]);
    let schema: StructType = columns.map(|(name, it)| StructField::new(name, it, true)).collect();
    Metadata {
        schema_string: schema.to_json().to_string(),
        partition_columns: vec!["part".into()],
        configuration: crate::properties::validate(properties.iter().copied()).unwrap(),
        ..Metadata::default()
    }
}

fn file(path: &str, part: i32) -> Add {
    let partition_values = [("part".to_owned(), Some(part.to_string()))].into();
    Add { path: path.into(), partition_values, size: 1, data_change: true, ..Add::default() }
}

async fn commit(transaction: Transaction) -> i64 {
    transaction.commit(Operation::default()).await.unwrap()
}

fn paths(snapshot: &Snapshot) -> Vec<String> {
    snapshot.files().map(|add| add.path).collect()
}

fn utc() -> Tz {
    partition_value::utc().unwrap()
}
