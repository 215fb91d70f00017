//! `DataStreamWriter.start` and `toTable`.

use std::time::Duration;

use deltawire_proto::spark::connect as spark;
use deltawire_proto::spark::connect::streaming_foreach_function::Function;
use deltawire_proto::spark::connect::write_stream_operation_start::{
    self as start, SinkDestination,
};
use deltawire_types::{Error, ErrorKind, Result};

use super::Lowering;
use super::command::cluster_by;
use super::errors::{invalid_plan, refuse, required};
use crate::plan::{
    OutputMode, Pickled, StreamFunction, TableRef, Trigger, WriteStream, interval_seconds,
};
use crate::sql::parse_name;

const LONGEST_TRIGGER: Duration = Duration::from_secs(366 * 86_400);

impl Lowering<'_> {
    pub(super) fn write_stream(
        self,
        write: &spark::WriteStreamOperationStart,
    ) -> Result<WriteStream> {
        let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        Ok(WriteStream {
            input: *self.input(write.input.as_ref())?,
            name: given(&write.query_name),
            trigger: write.trigger.as_ref().map_or(Ok(Trigger::Every(Duration::ZERO)), trigger)?,
            mode: output_mode(&write.output_mode)?,
            format: given(&write.format),
            target: match &write.sink_destination {
                Some(SinkDestination::Path(path)) => Some(TableRef::Path(path.clone())),
                Some(SinkDestination::TableName(name)) => Some(TableRef::Name(parse_name(name)?)),
                None => None,
            },
            partition_by: write.partitioning_column_names.clone(),
            cluster_by: cluster_by(&write.clustering_column_names)?,
            options: write.options.iter().collect(),
            function: match (&write.foreach_batch, &write.foreach_writer) {
                (None, None) => None,
                (Some(given), None) => Some(StreamFunction::EachBatch(function(given)?)),
                (None, Some(given)) => Some(StreamFunction::EachRow(function(given)?)),
                _ => return Err(invalid_plan("A stream takes foreach or foreachBatch, not both.")),
            },
        })
    }
}

fn trigger(trigger: &start::Trigger) -> Result<Trigger> {
    match trigger {
        start::Trigger::AvailableNow(_) => Ok(Trigger::AvailableNow),
        start::Trigger::Once(_) => Ok(Trigger::Once),
        start::Trigger::ContinuousCheckpointInterval(_) => refuse("continuous triggers"),
        start::Trigger::RealTimeBatchDuration(_) => refuse("real-time triggers"),
        start::Trigger::ProcessingTimeInterval(text) => {
            let interval = Duration::try_from_secs_f64(interval_seconds(text)?).ok();
            interval.filter(|it| *it <= LONGEST_TRIGGER).map(Trigger::Every).ok_or_else(|| {
                let message = format!("A trigger's interval is from 0 to a year, not '{text}'.");
                Error::new(ErrorKind::IllegalArgument, "INVALID_PARAMETER_VALUE", "22023", message)
            })
        }
    }
}

fn output_mode(name: &str) -> Result<OutputMode> {
    match name.to_lowercase().as_str() {
        "" | "append" => Ok(OutputMode::Append),
        "update" => Ok(OutputMode::Update),
        "complete" => Ok(OutputMode::Complete),
        _ => {
            let message = format!("The output mode is append, update or complete, not '{name}'.");
            let condition = "STREAMING_OUTPUT_MODE.INVALID";
            Err(Error::new(ErrorKind::IllegalArgument, condition, "42KDE", message)
                .with("outputMode", name))
        }
    }
}

fn function(given: &spark::StreamingForeachFunction) -> Result<Pickled> {
    match required(given.function.as_ref(), "a function")? {
        Function::PythonFunction(function) => super::pickled(function),
        Function::ScalaFunction(_) => refuse("Scala functions"),
    }
}
