//! `DESCRIBE HISTORY`.

use deltawire_delta::HistoryEntry;
use deltawire_syntax::plan::TableRef;
use deltawire_types::Result;
use serde_json::{Map, Value};

use crate::access::Need;
use crate::resolve::Resolver;
use crate::rows::Rows;

const COLUMNS: &str = "version BIGINT, timestamp TIMESTAMP, userId STRING, userName STRING,
    operation STRING, operationParameters MAP<STRING, STRING>,
    job STRUCT<jobId: STRING, jobName: STRING, jobRunId: STRING, runId: STRING, jobOwnerId: STRING,
        triggerType: STRING>,
    notebook STRUCT<notebookId: STRING>, clusterId STRING, readVersion BIGINT, isolationLevel STRING,
    isBlindAppend BOOLEAN, operationMetrics MAP<STRING, STRING>, userMetadata STRING,
    engineInfo STRING";

pub(super) async fn run(
    resolver: &Resolver,
    table: &TableRef,
    limit: Option<usize>,
) -> Result<Rows> {
    let history =
        resolver.session().delta_target(table, Need::Read).await?.table.history(limit).await?;
    Rows::from_json(COLUMNS, &history.into_iter().map(row).collect::<Vec<_>>())
}

fn row(entry: HistoryEntry) -> Map<String, Value> {
    let mut row = entry.info.0;
    row.insert("version".into(), entry.version.into());
    row.insert("timestamp".into(), entry.timestamp_millis.saturating_mul(1000).into());
    for key in ["operationParameters", "operationMetrics"] {
        let values = row.get_mut(key).and_then(Value::as_object_mut).into_iter().flatten();
        for (_, value) in values.filter(|(_, value)| !value.is_string() && !value.is_null()) {
            *value = value.to_string().into();
        }
    }
    row
}
