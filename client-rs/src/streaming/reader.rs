//! Where a stream's rows come from.

use crate::{DataFrame, Reader, Session};

/// Reads a table or a folder as a stream: what it holds, and then what is added. Paths are the
/// server's.
#[must_use]
#[derive(Clone, Debug)]
pub struct StreamReader(Reader);

impl StreamReader {
    pub(crate) fn new(session: &Session) -> Self {
        Self(Reader::streaming(session))
    }

    /// The format for [`Self::load`].
    pub fn format(self, format: &str) -> Self {
        Self(self.0.format(format))
    }

    /// The columns of the files, as in SQL: `id INT, name STRING`.
    pub fn schema(self, columns: &str) -> Self {
        Self(self.0.schema(columns))
    }

    /// Sets an option, such as `maxFilesPerTrigger`, `skipChangeCommits` or `readChangeFeed`.
    pub fn option(self, key: &str, value: impl ToString) -> Self {
        Self(self.0.option(key, value))
    }

    /// Starts at this commit of a Delta table, and leaves out the rows from before it.
    pub fn starting_version(self, version: i64) -> Self {
        self.option("startingVersion", version)
    }

    /// Follows a folder.
    pub fn load(self, path: &str) -> DataFrame {
        self.0.load([path])
    }

    /// Follows a table of the catalog.
    pub fn table(self, name: &str) -> DataFrame {
        self.0.table(name)
    }

    /// Follows the Delta table in a folder.
    pub fn delta(self, path: &str) -> DataFrame {
        self.0.delta(path)
    }

    /// Follows a folder of Parquet files, which needs a [`Self::schema`].
    pub fn parquet(self, path: &str) -> DataFrame {
        self.0.parquet(path)
    }

    /// Follows a folder of CSV files, which needs a [`Self::schema`].
    pub fn csv(self, path: &str) -> DataFrame {
        self.0.csv(path)
    }

    /// Follows a folder of JSON Lines files, which needs a [`Self::schema`].
    pub fn json(self, path: &str) -> DataFrame {
        self.0.json(path)
    }

    /// Makes rows of a `timestamp` and a `value` that counts from 0.
    pub fn rate(self, rows_per_second: u32) -> DataFrame {
        self.0.format("rate").option("rowsPerSecond", rows_per_second).load(Vec::<String>::new())
    }
}
