//! Tables. Each answer comes from commands that the viewer could run, so their privileges hold.

use std::sync::Arc;

use arrow::json::writer::{JsonArray, WriterBuilder};
use axum::extract::{Query, State};
use axum::{Extension, Json};
use deltawire_engine::Session;
use deltawire_syntax::plan::{Command, Name, Plan, TableRef};
use deltawire_types::{Error, Result};
use futures::TryStreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::Answer;
use crate::activity::{Kind, Origin};
use crate::identity::Visitor;
use crate::server::Shared;

const HISTORY_LENGTH: usize = 50;

#[derive(Deserialize)]
pub struct Wanted {
    database: String,
    table: String,
}

pub async fn list(
    State(shared): State<Arc<Shared>>,
    Extension(visitor): Extension<Visitor>,
) -> Answer {
    as_viewer(&shared, &visitor, "list tables".to_owned(), |session| async move {
        let mut databases = Vec::new();
        for row in rows(&session, Command::ShowDatabases { catalog: None, pattern: None }).await? {
            let shown = row["namespace"].as_str().unwrap_or_default();
            let name = deltawire_syntax::sql::parse_name(shown).unwrap_or(vec![shown.to_owned()]);
            let command = Command::ShowTables { database: Some(name.clone()), pattern: None };
            // It may have been dropped since, or be closed to this viewer.
            let tables = rows(&session, command).await.unwrap_or_default();
            let tables: Value = tables.iter().map(|table| table["tableName"].clone()).collect();
            databases.push(json!({"database": name.last(), "tables": tables}));
        }
        Ok(databases.into())
    })
    .await
}

pub async fn describe(
    State(shared): State<Arc<Shared>>,
    Extension(visitor): Extension<Visitor>,
    Query(wanted): Query<Wanted>,
) -> Answer {
    as_viewer(&shared, &visitor, format!("describe {wanted}"), |session| async move {
        let name = wanted.name();
        let command = Command::DescribeTable { table: name.clone(), extended: false, column: None };
        let mut columns = rows(&session, command).await?;
        let is_heading = |row: &Value| row["data_type"].as_str().is_none_or(str::is_empty);
        columns.truncate(columns.iter().position(is_heading).unwrap_or(usize::MAX));
        let table = TableRef::Name(name);
        let history =
            Command::DescribeHistory { table: table.clone(), limit: Some(HISTORY_LENGTH) };
        // Views and tables of plain files have columns alone.
        Ok(match rows(&session, Command::DescribeDetail { table }).await {
            Err(error) => json!({"columns": columns, "no_detail": error.message()}),
            Ok(detail) => {
                let history = rows(&session, history).await?;
                json!({"columns": columns, "detail": detail.first(), "history": history})
            }
        })
    })
    .await
}

pub async fn health(
    State(shared): State<Arc<Shared>>,
    Extension(visitor): Extension<Visitor>,
    Query(wanted): Query<Wanted>,
) -> Answer {
    as_viewer(&shared, &visitor, format!("health of {wanted}"), |session| async move {
        Ok(json!(Box::pin(session.table_health(wanted.name())).await?))
    })
    .await
}

/// Like any statement, it waits for a turn and is audited.
async fn as_viewer<F: Future<Output = Result<Value>> + Send + 'static>(
    shared: &Shared,
    visitor: &Visitor,
    what: String,
    work: impl FnOnce(Arc<Session>) -> F,
) -> Answer {
    let identity = visitor.identity("");
    let origin = Origin {
        user: identity.user.clone(),
        session: "console".to_owned(),
        id: Uuid::new_v4(),
        stop: CancellationToken::new(),
    };
    let entry = shared.activity.begin(origin, Kind::Analysis);
    entry.record.describe(|| format!("console: {what}"));
    Ok(Json(shared.analyse(entry, work(shared.engine.new_session(identity))).await?))
}

async fn rows(session: &Arc<Session>, command: Command) -> Result<Vec<Value>> {
    let (output, _) = session.execute(&Plan::Command(Box::new(command))).await?;
    let mut writer = WriterBuilder::new().build::<_, JsonArray>(Vec::new());
    for batch in output.batches.try_collect::<Vec<_>>().await? {
        writer.write(&batch)?;
    }
    writer.finish()?;
    serde_json::from_slice(&writer.into_inner()).map_err(|cause| Error::internal(cause.to_string()))
}

impl Wanted {
    fn name(&self) -> Name {
        vec![self.database.clone(), self.table.clone()]
    }
}

impl std::fmt::Display for Wanted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&deltawire_types::quote_path(&self.name()))
    }
}
