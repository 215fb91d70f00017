//! Reading files and tables.

use deltawire_proto::spark::connect as spark;
use deltawire_proto::spark::connect::read::{DataSource, NamedTable, ReadType};
use deltawire_proto::spark::connect::relation::RelType;

use crate::dataframe::strings;
use crate::{DataFrame, Session};

/// Reads files or a table. Paths are the server's.
///
/// ```no_run
/// # fn run(session: deltawire_client::Session) {
/// let raw = session.read().option("header", true).schema("id INT, name STRING").csv("/data/in");
/// let old = session.read().version_as_of(3).table("events");
/// # }
/// ```
#[must_use]
#[derive(Clone, Debug)]
pub struct Reader {
    session: Session,
    source: DataSource,
    is_streaming: bool,
}

impl Reader {
    pub(crate) fn new(session: &Session) -> Self {
        Self { session: session.clone(), source: DataSource::default(), is_streaming: false }
    }

    pub(crate) fn streaming(session: &Session) -> Self {
        Self { is_streaming: true, ..Self::new(session) }
    }

    /// The format for [`Self::load`].
    pub fn format(mut self, format: &str) -> Self {
        self.source.format = Some(format.to_owned());
        self
    }

    /// The columns of the files, as in SQL: `id INT, name STRING`.
    pub fn schema(mut self, columns: &str) -> Self {
        self.source.schema = Some(columns.to_owned());
        self
    }

    /// Sets an option of the format.
    pub fn option(mut self, key: &str, value: impl ToString) -> Self {
        self.source.options.insert(key.to_owned(), value.to_string());
        self
    }

    /// Reads an earlier version of a Delta table.
    pub fn version_as_of(self, version: i64) -> Self {
        self.option("versionAsOf", version)
    }

    /// Reads a Delta table as it was at a time, such as `2024-05-01 12:00:00`.
    pub fn timestamp_as_of(self, time: &str) -> Self {
        self.option("timestampAsOf", time)
    }

    /// Reads a Delta table's change feed, from a version on.
    pub fn changes_from(self, version: i64) -> Self {
        self.option("readChangeFeed", true).option("startingVersion", version)
    }

    /// Reads files and folders.
    pub fn load(self, paths: impl IntoIterator<Item = impl Into<String>>) -> DataFrame {
        let source = DataSource { paths: strings(paths), ..self.source };
        read(&self.session, ReadType::DataSource(source), self.is_streaming)
    }

    /// Reads a table or view of the catalog, which knows its format and columns.
    pub fn table(self, name: &str) -> DataFrame {
        let table = NamedTable { unparsed_identifier: name.into(), options: self.source.options };
        read(&self.session, ReadType::NamedTable(table), self.is_streaming)
    }

    /// Reads the Delta table in a folder.
    pub fn delta(self, path: &str) -> DataFrame {
        self.format("delta").load([path])
    }

    /// Reads Parquet files.
    pub fn parquet(self, path: &str) -> DataFrame {
        self.format("parquet").load([path])
    }

    /// Reads CSV files.
    pub fn csv(self, path: &str) -> DataFrame {
        self.format("csv").load([path])
    }

    /// Reads JSON Lines files.
    pub fn json(self, path: &str) -> DataFrame {
        self.format("json").load([path])
    }
}

fn read(session: &Session, source: ReadType, is_streaming: bool) -> DataFrame {
    session.plan(|_| RelType::Read(spark::Read { read_type: Some(source), is_streaming }))
}
