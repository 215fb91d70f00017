//! Starting a stream.

use std::time::Duration;

use deltawire_proto::spark::connect as spark;
use deltawire_proto::spark::connect::command::CommandType;
use deltawire_proto::spark::connect::execute_plan_response::ResponseType;
use deltawire_proto::spark::connect::write_stream_operation_start::{self, SinkDestination};

use super::StreamingQuery;
use crate::dataframe::strings;
use crate::tree::Tree;
use crate::{DataFrame, Error, Result};

/// When a stream runs its batches. Without one, it does so whenever there are new rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trigger {
    /// At this interval, in whole milliseconds.
    Every(Duration),
    /// Until it has read what was there at its start. Then it ends.
    AvailableNow,
    /// Once, for all that is there, whatever limits the source has. Then it ends.
    Once,
}

/// Which rows each batch writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OutputMode {
    /// Those that will not change again.
    #[default]
    Append,
    /// Those that are new or have changed.
    Update,
    /// The whole result of an aggregation, in place of the last.
    Complete,
}

/// Starts a stream into a table, a folder, a view or the server's output.
#[must_use]
#[derive(Clone, Debug)]
pub struct StreamWriter {
    rows: DataFrame,
    write: spark::WriteStreamOperationStart,
}

impl StreamWriter {
    pub(crate) fn new(rows: DataFrame) -> Self {
        Self { rows, write: Default::default() }.format("delta")
    }

    /// The format of the table or folder. `delta` unless set.
    pub fn format(mut self, format: &str) -> Self {
        format.clone_into(&mut self.write.format);
        self
    }

    /// Names the query. No other that runs in the session may have the same name.
    pub fn name(mut self, name: &str) -> Self {
        name.clone_into(&mut self.write.query_name);
        self
    }

    /// Which rows each batch writes.
    pub fn output_mode(mut self, mode: OutputMode) -> Self {
        let name = match mode {
            OutputMode::Append => "append",
            OutputMode::Update => "update",
            OutputMode::Complete => "complete",
        };
        name.clone_into(&mut self.write.output_mode);
        self
    }

    /// When batches run.
    pub fn trigger(mut self, trigger: Trigger) -> Self {
        use write_stream_operation_start::Trigger as Sent;
        self.write.trigger = Some(match trigger {
            Trigger::Every(interval) => {
                Sent::ProcessingTimeInterval(format!("{} milliseconds", interval.as_millis()))
            }
            Trigger::AvailableNow => Sent::AvailableNow(true),
            Trigger::Once => Sent::Once(true),
        });
        self
    }

    /// The folder where the query keeps its place and its state, for its next run to go on from.
    pub fn checkpoint(self, path: &str) -> Self {
        self.option("checkpointLocation", path)
    }

    /// Sets an option, such as `mergeSchema`.
    pub fn option(mut self, key: &str, value: impl ToString) -> Self {
        self.write.options.insert(key.to_owned(), value.to_string());
        self
    }

    /// Gives each value of these columns a folder.
    pub fn partition_by(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.write.partitioning_column_names = strings(names);
        self
    }

    /// Makes these columns a new Delta table's clustering keys.
    pub fn cluster_by(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.write.clustering_column_names = strings(names);
        self
    }

    /// Starts writing to a folder.
    pub async fn to_path(self, path: &str) -> Result<StreamingQuery> {
        self.start(Some(SinkDestination::Path(path.to_owned()))).await
    }

    /// Starts writing to a named table, which is created if need be.
    pub async fn to_table(self, name: &str) -> Result<StreamingQuery> {
        self.start(Some(SinkDestination::TableName(name.to_owned()))).await
    }

    /// Starts gathering the rows in the server's memory, as a temporary view. The query takes the
    /// view's name.
    pub async fn to_memory(self, view: &str) -> Result<StreamingQuery> {
        self.format("memory").name(view).start(None).await
    }

    /// Starts printing each batch on the server.
    pub async fn to_console(self) -> Result<StreamingQuery> {
        self.format("console").start(None).await
    }

    async fn start(self, sink_destination: Option<SinkDestination>) -> Result<StreamingQuery> {
        let session = self.rows.session().clone();
        let command = Tree::build(|children| {
            Some(CommandType::WriteStreamOperationStart(spark::WriteStreamOperationStart {
                input: Some(children.take(self.rows)),
                sink_destination,
                ..self.write
            }))
        });
        let started = session.run_for(command, |response| match response {
            ResponseType::WriteStreamOperationStartResult(started) => Some(started),
            _ => None,
        });
        let started = started.await?.ok_or_else(|| Error::missing("a streaming query"))?;
        StreamingQuery::new(&session, started.query_id, Some(started.name))
    }
}
