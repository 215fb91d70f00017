//! Log files in JSON: one action a line.

use bytes::Bytes;
use datafusion::common::runtime::SpawnedTask;
use deltawire_storage::Store;
use deltawire_types::{Error, Result};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};
use serde::Deserialize;
use serde_json::Value;

use super::commit_path;
use super::file::{LogFile, PIECE_BYTES};
use crate::actions::{
    Action, Add, Cdc, CommitInfo, DomainMetadata, Metadata, Protocol, Remove, Txn,
};
use crate::errors::{damaged_log_file, missing_commit, task_failed};

const PARALLEL_PIECES: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Entry {
    pub(super) actions: Vec<Action>,
    /// The files that hold the rest of a V2 checkpoint.
    pub(super) sidecars: Vec<String>,
}

/// A line of a log file. Actions that we don't know are skipped, as the protocol asks.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Line {
    add: Option<Add>,
    remove: Option<Remove>,
    cdc: Option<Cdc>,
    meta_data: Option<Metadata>,
    protocol: Option<Protocol>,
    txn: Option<Txn>,
    domain_metadata: Option<DomainMetadata>,
    commit_info: Option<Value>,
    sidecar: Option<Sidecar>,
}

#[derive(Deserialize)]
struct Sidecar {
    path: String,
}

impl Entry {
    pub(super) fn parse(store: &Store, path: &Path, bytes: &[u8]) -> Result<Self> {
        if bytes.trim_ascii().is_empty() {
            return Err(damaged_log_file(&store.locate(path), "it is empty"));
        }
        Self::parse_lines(store, path, bytes)
    }

    fn parse_lines(store: &Store, path: &Path, bytes: &[u8]) -> Result<Self> {
        let mut entry = Self::default();
        for line in serde_json::Deserializer::from_slice(bytes).into_iter() {
            entry.push(line.map_err(|cause| damaged_log_file(&store.locate(path), cause))?);
        }
        Ok(entry)
    }

    pub(super) fn push(&mut self, line: Line) {
        self.actions.extend(line.commit_info.and_then(commit_info).map(Action::CommitInfo));
        self.actions.extend(line.protocol.map(Action::Protocol));
        self.actions.extend(line.meta_data.map(Action::Metadata));
        self.actions.extend(line.txn.map(Action::Txn));
        self.actions.extend(line.domain_metadata.map(Action::DomainMetadata));
        self.actions.extend(line.remove.map(Action::Remove));
        self.actions.extend(line.add.map(Action::Add));
        self.actions.extend(line.cdc.map(Action::Cdc));
        self.sidecars.extend(line.sidecar.map(|sidecar| sidecar.path));
    }
}

/// A file's actions in order. As actions take several times the room of their text, a large file
/// yields them piece by piece.
pub(super) fn actions_in(file: LogFile) -> BoxStream<'static, Result<Vec<Action>>> {
    let (store, path) = (file.store.clone(), file.meta.location.clone());
    if let Some(content) = &file.content {
        return stream::iter([Entry::parse(&store, &path, content).map(|it| it.actions)]).boxed();
    }
    let parse = move |lines: Vec<u8>| {
        let (store, path) = (store.clone(), path.clone());
        let task = SpawnedTask::spawn_blocking(move || Entry::parse_lines(&store, &path, &lines));
        async move { Ok(task.join().await.map_err(task_failed)??.actions) }
    };
    whole_lines(file).map_ok(parse).try_buffered(PARALLEL_PIECES).boxed()
}

fn whole_lines(LogFile { store, meta, .. }: LogFile) -> BoxStream<'static, Result<Vec<u8>>> {
    let (size, mut pending) = (meta.size, Vec::new());
    let fetch = move |start: u64| {
        let (objects, path) = (store.objects(), meta.location.clone());
        let end = size.min(start + PIECE_BYTES);
        async move { Ok((objects.get_range(&path, start..end).await?, end == size)) }
    };
    let pieces = stream::iter((0..size).step_by(PIECE_BYTES as usize)).map(fetch);
    let cut = move |(piece, is_last): (Bytes, bool)| {
        let last_break = || piece.iter().rposition(|byte| *byte == b'\n');
        let Some(end) = (if is_last { Some(piece.len()) } else { last_break() }) else {
            pending.extend_from_slice(&piece);
            return Vec::new();
        };
        pending.extend_from_slice(&piece[..end]);
        std::mem::replace(&mut pending, piece[end..].to_vec())
    };
    pieces.buffered(PARALLEL_PIECES).map_ok(cut).boxed()
}

/// `None` if there is no such commit.
pub(crate) async fn read_commit(
    store: &Store,
    version: i64,
) -> Result<Option<(Vec<Action>, ObjectMeta)>> {
    let path = commit_path(store, version)?;
    let Some((bytes, file)) = store.read_with_meta(&path).await? else { return Ok(None) };
    Ok(Some((Entry::parse(store, &path, &bytes)?.actions, file)))
}

pub(crate) async fn require_commit(store: &Store, version: i64) -> Result<Vec<Action>> {
    let commit = read_commit(store, version).await?;
    commit.map(|(actions, _)| actions).ok_or_else(|| missing_commit(store.location(), version))
}

/// `None` if there is no such commit, and empty if it has no `commitInfo`.
pub(crate) async fn read_commit_info(store: &Store, version: i64) -> Result<Option<CommitInfo>> {
    let path = commit_path(store, version)?;
    let Some(bytes) = store.read(&path).await? else { return Ok(None) };
    for line in serde_json::Deserializer::from_slice(&bytes).into_iter::<Line>() {
        let line = line.map_err(|cause| damaged_log_file(&store.locate(&path), cause))?;
        if let Some(info) = line.commit_info.and_then(commit_info) {
            return Ok(Some(info));
        }
    }
    Ok(Some(CommitInfo::default()))
}

pub(crate) fn encode_commit<'a>(actions: impl Iterator<Item = &'a Action>) -> Result<Bytes> {
    let mut bytes = Vec::new();
    for action in actions {
        serde_json::to_writer(&mut bytes, action)
            .map_err(|cause| Error::internal(format!("An action has no JSON form: {cause}")))?;
        bytes.push(b'\n');
    }
    Ok(bytes.into())
}

fn commit_info(json: Value) -> Option<CommitInfo> {
    match json {
        Value::Object(fields) => Some(CommitInfo(fields)),
        _ => None,
    }
}
