//! What one `ExecutePlan` does, from its protobuf to its last response.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use deltawire_engine::{Observations, outline, outline_stream};
use deltawire_proto::spark::connect as spark;
use deltawire_proto::spark::connect::command::CommandType;
use deltawire_proto::spark::connect::execute_plan_response::{
    ArrowBatch, ResponseType, SqlCommandResult,
};
use deltawire_proto::spark::connect::relation::RelType;
use deltawire_syntax::connect::{
    self, lower_command, lower_relation, lower_write_stream, required, schema_to_proto,
    storage_level,
};
use deltawire_syntax::plan::{Command, Plan};
use deltawire_types::{Result, StructType};
use futures::TryStreamExt;
use prost::Message;
use uuid::Uuid;

use super::batches::{Encoded, Encoder};
use super::statement::{sql_of_command, sql_of_plan, sql_of_relation};
use super::{Operation, Payload, metrics, progress};
use crate::activity::{Kind, Record};
use crate::errors::cancelled;
use crate::scheduler::Place;
use crate::server::Shared;
use crate::session::Session;
use crate::streams;

/// Below the 4 MiB that gRPC clients accept by default.
const MAX_CHUNK_BYTES: usize = 3 << 20;
const MIN_CHUNK_BYTES: usize = 1024;
/// Most protobuf libraries parse no more than 100 levels.
const MAX_RETURNED_DEPTH: usize = 96;

/// How the client wants its answer.
pub struct Delivery {
    pub chunking: spark::ResultChunkingOptions,
    /// Whether the request could be resent to a new session.
    pub may_be_resent: bool,
}

pub struct Job {
    shared: Arc<Shared>,
    session: Arc<Session>,
    operation: Arc<Operation>,
    delivery: Delivery,
    place: Arc<Place>,
    record: Arc<Record>,
}

impl Job {
    /// Runs `plan` in its turn, and ends the operation whatever happens.
    pub async fn supervise(
        shared: Arc<Shared>,
        session: Arc<Session>,
        operation: Arc<Operation>,
        delivery: Delivery,
        plan: Option<spark::Plan>,
    ) {
        let entry = session.begin(&shared, operation.id, operation.stop.clone(), Kind::Query);
        entry.record.describe(|| plan.as_ref().and_then(sql_of_plan).unwrap_or_default());
        let run = async {
            let place = shared.scheduler.admit(&session.user)?;
            if let Some(request) = plan.as_ref().and_then(streams::commands::Request::of) {
                entry.record.set_kind(Kind::Analysis);
                entry.record.describe(|| "StreamingQueryCommand");
                entry.record.start();
                return request.answer(&session.streams, &operation.responses).await;
            }
            let job = Self {
                shared: Arc::clone(&shared),
                session,
                operation: Arc::clone(&operation),
                delivery,
                place: Arc::clone(&place),
                record: Arc::clone(&entry.record),
            };
            shared.scheduler.run(place, job.run(plan)).await
        };
        let outcome = operation.stop.run_until_cancelled(run).await;
        let was_cancelled = outcome.is_none();
        let outcome = outcome.unwrap_or_else(|| Err(cancelled(operation.writes())));
        // The record comes first, so that whoever has seen the outcome finds it there.
        entry.end(&outcome);
        if was_cancelled {
            operation.cancel();
        }
        operation.responses.finish(outcome);
    }

    async fn run(self, plan: Option<spark::Plan>) -> Result<()> {
        self.record.start();
        let interval = self.session.engine.settings().progress_interval();
        // The future is large, and each layer around it would copy it.
        let work = self.record.trace.follow(Box::pin(self.answer(plan)));
        progress::reporting(&self.operation.responses, interval, work).await
    }

    async fn answer(&self, plan: Option<spark::Plan>) -> Result<()> {
        let session = &*self.session;
        let (plan, wanted) = match connect::Operation::open(plan)? {
            connect::Operation::Relation(query) => {
                self.record.describe(|| sql_of_relation(&query).unwrap_or_default());
                (lower_relation(&query, session)?, Wanted::Rows)
            }
            connect::Operation::Command(command) => match &command.command_type {
                Some(CommandType::CheckpointCommand(asked)) => return self.checkpoint(asked).await,
                Some(CommandType::WriteStreamOperationStart(asked)) => {
                    return self.start_stream(asked).await;
                }
                Some(CommandType::RemoveCachedRemoteRelationCommand(asked)) => {
                    self.record.describe(|| "RemoveCheckpoint");
                    let id = &required(asked.relation.as_ref(), "a checkpoint")?.relation_id;
                    session.checkpoints.lock().remove(id);
                    return Ok(());
                }
                _ => {
                    self.record.describe(|| sql_of_command(&command).unwrap_or_default());
                    (lower_command(&command, session)?, Wanted::of_command(*command))
                }
            },
        };
        self.record.describe(|| outline(&plan));
        let plan = session.engine.prepare(plan)?;
        if plan.as_command().is_some_and(Command::writes) {
            self.claim_write().await?;
        }
        match wanted {
            Wanted::Rows => self.send_rows(&plan).await,
            Wanted::Nothing => {
                let (output, observations) = session.engine.execute(&plan).await?;
                output.batches.try_for_each(ignore).await?;
                metrics::send(&self.operation.responses, observations).await;
                Ok(())
            }
            Wanted::Relation(_) if plan.as_command().is_some() => {
                self.send_relation(self.rows_as_relation(&plan).await?).await;
                Ok(())
            }
            Wanted::Relation(query) => {
                self.record.set_kind(Kind::Analysis);
                session.engine.schema(&plan).await?;
                // Given no relation, a client keeps its own, which for a query is the same.
                let encoded = query.encode_to_vec();
                if deltawire_proto::check_depth::<spark::Relation>(&encoded, MAX_RETURNED_DEPTH)
                    .is_ok()
                {
                    self.send_relation(*query).await;
                }
                Ok(())
            }
        }
    }

    async fn checkpoint(&self, command: &spark::CheckpointCommand) -> Result<()> {
        let (session, responses) = (&*self.session, &self.operation.responses);
        let plan = lower_relation(required(command.relation.as_ref(), "a relation")?, session)?;
        self.record.describe(|| format!("Checkpoint of {}", outline(&plan)));
        let level = storage_level(command.storage_level.as_ref());
        let (rows, observations) = session.engine.checkpoint(&plan, level, command.eager).await?;
        let relation_id = Uuid::new_v4().to_string();
        session.checkpoints.lock().insert(relation_id.clone(), rows);
        let relation = Some(spark::CachedRemoteRelation { relation_id });
        let result = spark::CheckpointCommandResult { relation };
        responses.push(ResponseType::CheckpointCommandResult(result).into()).await;
        metrics::send(responses, observations).await;
        Ok(())
    }

    async fn start_stream(&self, command: &spark::WriteStreamOperationStart) -> Result<()> {
        let request = lower_write_stream(command, &*self.session)?;
        self.record.describe(|| outline_stream(&request));
        self.claim_write().await?;
        let query =
            Box::pin(streams::start(&self.shared, &self.session, &self.operation, request)).await?;
        self.operation
            .responses
            .push(streams::commands::started(&query, &self.operation).into())
            .await;
        Ok(())
    }

    async fn claim_write(&self) -> Result<()> {
        self.operation.writes.store(true, Ordering::SeqCst);
        self.session.operations.claim_write(self.operation.id)?;
        self.shared.activity.note_write(&self.record)?;
        if self.delivery.may_be_resent {
            self.shared.journal.claim(&self.session, self.operation.id).await?;
        }
        Ok(())
    }

    async fn execute(&self, plan: &Plan) -> Result<(StructType, Encoder, Observations)> {
        let engine = &self.session.engine;
        let (output, observations) = engine.execute(plan).await?;
        let schema = output.schema.clone();
        Ok((schema, Encoder::new(output, &engine.settings().time_zone_name()), observations))
    }

    async fn send_rows(&self, plan: &Plan) -> Result<()> {
        let (schema, mut encoder, observations) = self.execute(plan).await?;
        // It rides with the first batch, as clients answer each response with a request.
        let mut schema = Some(schema_to_proto(&schema));
        let (mut offset, responses) = (0, &self.operation.responses);
        while let Some(batch) = encoder.next().await? {
            for chunk in self.chunks(&batch, offset) {
                let payload = Payload::from(ResponseType::ArrowBatch(chunk));
                // A client that reads slowly, or runs queries between rows, must hold nobody up.
                if !responses.has_room() {
                    self.place.stand_aside(responses.room()).await;
                }
                responses.push(Payload { schema: schema.take(), ..payload }).await;
            }
            self.record.add_rows(batch.rows);
            offset += batch.rows;
        }
        metrics::send(&self.operation.responses, observations).await;
        Ok(())
    }

    fn chunks(&self, batch: &Encoded, offset: usize) -> impl Iterator<Item = ArrowBatch> {
        let preferred =
            self.delivery.chunking.preferred_arrow_chunk_size.and_then(|n| n.try_into().ok());
        let size = if self.delivery.chunking.allow_arrow_batch_chunking {
            preferred.unwrap_or(MAX_CHUNK_BYTES).clamp(MIN_CHUNK_BYTES, MAX_CHUNK_BYTES)
        } else {
            usize::MAX
        };
        let count = batch.data.len().div_ceil(size);
        batch.data.chunks(size).zip(0..).map(move |(chunk, index)| ArrowBatch {
            row_count: batch.rows as i64,
            data: batch.data.slice_ref(chunk),
            start_offset: Some(offset as i64),
            chunk_index: Some(index),
            num_chunks_in_batch: Some(count as i64),
        })
    }

    /// Runs a statement now. Its rows go back as a plan, so that no later action runs it again.
    async fn rows_as_relation(&self, plan: &Plan) -> Result<spark::Relation> {
        let (schema, mut encoder, observations) = self.execute(plan).await?;
        metrics::send(&self.operation.responses, observations).await;
        let schema = schema.to_json().to_string();
        let store = |data| {
            let name = Uuid::new_v4().to_string();
            self.session.blobs.insert(&name, &[data]).map(|()| name)
        };
        let mut last = None;
        let mut data_hashes = Vec::new();
        while let Some(batch @ Encoded { rows: 1.., .. }) = encoder.next().await? {
            self.record.add_rows(batch.rows);
            data_hashes.extend(last.replace(batch.data).map(store).transpose()?);
        }
        let kind = if data_hashes.is_empty() {
            RelType::LocalRelation(spark::LocalRelation { data: last, schema: Some(schema) })
        } else {
            data_hashes.extend(last.map(store).transpose()?);
            let schema_hash = Some(store(schema.into())?);
            let stored = spark::ChunkedCachedLocalRelation { data_hashes, schema_hash };
            RelType::ChunkedCachedLocalRelation(stored)
        };
        Ok(spark::Relation { common: None, rel_type: Some(kind) })
    }

    async fn send_relation(&self, relation: spark::Relation) {
        let body = ResponseType::SqlCommandResult(SqlCommandResult { relation: Some(relation) });
        self.operation.responses.push(body.into()).await;
    }
}

/// What the client expects back.
enum Wanted {
    Rows,
    Nothing,
    /// `spark.sql` wants a DataFrame. This is the one that it sent.
    Relation(Box<spark::Relation>),
}

impl Wanted {
    fn of_command(command: spark::Command) -> Self {
        let Some(CommandType::SqlCommand(mut sql)) = command.command_type else {
            return Self::Nothing;
        };
        Self::Relation(Box::new(sql.input.take().unwrap_or_else(|| spark::Relation {
            common: None,
            rel_type: Some(RelType::Sql(sql.legacy_sql())),
        })))
    }
}

async fn ignore<T>(_: T) -> Result<()> {
    Ok(())
}
