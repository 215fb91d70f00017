//! `AddArtifacts` and `ArtifactStatus`, by which clients upload the rows of a large
//! `createDataFrame`, and files for their Python functions.

use std::sync::Arc;

use bytes::Bytes;
use deltawire_proto::spark::connect as spark;
use deltawire_proto::spark::connect::add_artifacts_request::{ArtifactChunk, Payload};
use deltawire_proto::spark::connect::add_artifacts_response::ArtifactSummary;
use deltawire_proto::spark::connect::artifact_statuses_response::ArtifactStatus;
use deltawire_syntax::connect::{invalid_plan, required};
use deltawire_types::{Error, Result};
use tonic::Streaming;

use crate::session::{MAX_BLOB_BYTES, Session};

const CACHE_PREFIX: &str = "cache/";

type Requests = Streaming<spark::AddArtifactsRequest>;

pub fn statuses(session: &Session, names: Vec<String>) -> spark::ArtifactStatusesResponse {
    let status = |name: String| {
        let exists = name.strip_prefix(CACHE_PREFIX).is_some_and(|h| session.blobs.contains(h));
        (name, ArtifactStatus { exists })
    };
    spark::ArtifactStatusesResponse {
        session_id: session.id.clone(),
        server_side_session_id: session.server_id.clone(),
        statuses: names.into_iter().map(status).collect(),
    }
}

pub async fn receive(
    session: &Arc<Session>,
    first: spark::AddArtifactsRequest,
    mut rest: Requests,
) -> Result<spark::AddArtifactsResponse> {
    let mut artifacts = Vec::new();
    let mut payload = Some(required(first.payload, "an artifact")?);
    while let Some(current) = payload {
        match current {
            Payload::Batch(batch) => {
                for artifact in batch.artifacts {
                    let chunk = required(artifact.data, "an artifact's data")?;
                    let mut upload =
                        Upload::begin(session, &artifact.name, chunk.data.len() as i64)?;
                    upload.add(chunk)?;
                    artifacts.push(upload.store(session).await?);
                }
            }
            Payload::BeginChunk(begin) => {
                let mut upload = Upload::begin(session, &begin.name, begin.total_bytes)?;
                upload.add(required(begin.initial_chunk, "an artifact's first chunk")?)?;
                for _ in 1..begin.num_chunks {
                    match next_payload(&mut rest).await? {
                        Some(Payload::Chunk(chunk)) => upload.add(chunk)?,
                        _ => return Err(wrong_size()),
                    }
                }
                artifacts.push(upload.store(session).await?);
            }
            Payload::Chunk(_) => return Err(wrong_size()),
        }
        payload = next_payload(&mut rest).await?;
    }
    Ok(spark::AddArtifactsResponse {
        session_id: session.id.clone(),
        server_side_session_id: session.server_id.clone(),
        artifacts,
    })
}

async fn next_payload(requests: &mut Requests) -> Result<Option<Payload>> {
    let broken = |status: tonic::Status| invalid_plan(format!("The upload broke off: {status}"));
    let request = requests.message().await.map_err(broken)?;
    request.map(|request| required(request.payload, "an artifact")).transpose()
}

struct Upload {
    name: String,
    chunks: Vec<Bytes>,
    missing_bytes: usize,
    intact: bool,
}

impl Upload {
    fn begin(session: &Session, name: &str, size: i64) -> Result<Self> {
        let missing_bytes = usize::try_from(size).map_err(|_| wrong_size())?;
        if !name.starts_with(CACHE_PREFIX) {
            session.engine.admit_artifact(name, missing_bytes)?;
        } else if missing_bytes > MAX_BLOB_BYTES {
            let message = format!("One uploaded chunk holds at most {MAX_BLOB_BYTES} bytes.");
            return Err(Error::analysis("LOCAL_RELATION_SIZE_LIMIT_EXCEEDED", "54000", message)
                .with("actualSize", size)
                .with("sizeLimit", MAX_BLOB_BYTES));
        }
        Ok(Self { name: name.to_owned(), chunks: Vec::new(), missing_bytes, intact: true })
    }

    fn add(&mut self, ArtifactChunk { data, crc }: ArtifactChunk) -> Result<()> {
        self.missing_bytes = self.missing_bytes.checked_sub(data.len()).ok_or_else(wrong_size)?;
        self.intact &= i64::from(crc32fast::hash(&data)) == crc;
        if !data.is_empty() {
            self.chunks.push(data);
        }
        Ok(())
    }

    /// A blob that fails its checksum is reported and not kept.
    async fn store(self, session: &Arc<Session>) -> Result<ArtifactSummary> {
        let Self { name, chunks, missing_bytes: 0, intact } = self else {
            return Err(wrong_size());
        };
        if intact {
            let (session, name) = (Arc::clone(session), name.clone());
            let write =
                tokio::task::spawn_blocking(move || match name.strip_prefix(CACHE_PREFIX) {
                    Some(hash) => session.blobs.insert(hash, &chunks),
                    None => session.engine.add_artifact(&name, &chunks),
                });
            write.await.map_err(|failure| Error::internal(failure.to_string()))??;
        }
        Ok(ArtifactSummary { name, is_crc_successful: intact })
    }
}

fn wrong_size() -> Error {
    invalid_plan("An artifact's chunks do not add up to the size and number that were announced.")
}
