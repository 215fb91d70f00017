//! Writes a snapshot as a checkpoint.
//!
//! A classic checkpoint is one Parquet file. A V2 checkpoint is a small JSON file that lists
//! Parquet sidecars, which hold the table's files and can be read side by side.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, StructArray, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Fields, Schema};
use bytes::Bytes;
use deltawire_storage::{Put, Store};
use deltawire_types::Result;
use object_store::path::Path;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;
use serde_json::{Value, json};
use uuid::Uuid;

use super::action_schema::{checkpoint_fields, sidecar_fields};
use super::listing::{LAST_CHECKPOINT, LOG_FOLDER, SIDECAR_FOLDER, last_checkpoint};
use super::{Listing, encode_commit, to_struct_array};
use crate::actions::{Action, Remove};
use crate::files::{Part, SEGMENT_ROWS};
use crate::{Snapshot, now_millis, threads};

const ROW_GROUP_ROWS: usize = 8 * SEGMENT_ROWS;
/// Each write takes memory by the row for all columns, though most of them are empty.
const WRITE_ROWS: usize = 1024;
const SEGMENTS_PER_SIDECAR: usize = if cfg!(test) { 1 } else { 8 };

/// Of the kind that `delta.checkpointPolicy` asks for. Does nothing if the version has one.
pub(super) async fn write_checkpoint(snapshot: Arc<Snapshot>) -> Result<()> {
    if !snapshot.properties().is("delta.checkpointPolicy", "v2")
        || !snapshot.protocol().supports("v2Checkpoint")
    {
        return write_classic(snapshot).await;
    }
    let (store, version) = (snapshot.store(), snapshot.version());
    if Listing::for_version(store, Some(version)).await?.checkpoint_of(version).is_some() {
        return Ok(());
    }
    let mut sidecars = Vec::new();
    match write_v2(&snapshot, &mut sidecars).await {
        Ok(Some((path, bytes, hint))) => publish(store, version, &path, bytes, hint).await,
        unfinished => {
            for sidecar in &sidecars {
                store.delete(sidecar).await?;
            }
            unfinished.map(drop)
        }
    }
}

pub(super) async fn write_classic(snapshot: Arc<Snapshot>) -> Result<()> {
    let (store, version) = (snapshot.store(), snapshot.version());
    let mut actions = table_actions(&snapshot)?;
    actions.extend(tombstones(&snapshot).await?);
    let rows = actions.len() + snapshot.num_files();
    let bytes = encode(checkpoint_fields(), actions, snapshot.file_set().parts().to_vec()).await?;
    if !is_still_there(&snapshot).await? {
        return Ok(());
    }
    let path = store.path(&format!("{LOG_FOLDER}/{version:020}.checkpoint.parquet"))?;
    let hint = hint(&snapshot, rows, bytes.len());
    publish(store, version, &path, bytes, hint).await
}

/// Writes the sidecars, and returns the path, content and hint of the file that lists them.
async fn write_v2(
    snapshot: &Snapshot,
    written: &mut Vec<Path>,
) -> Result<Option<(Path, Bytes, Value)>> {
    let (store, version) = (snapshot.store(), snapshot.version());
    let (actions, mut removes) = (table_actions(snapshot)?, tombstones(snapshot).await?);
    let mut lines = vec![json!({"checkpointMetadata": {"version": version}})];
    let (rows, mut sidecar_bytes) = (actions.len() + removes.len() + snapshot.num_files(), 0);

    let parts = snapshot.file_set().parts();
    let groups = parts.chunks(SEGMENTS_PER_SIDECAR).chain(parts.is_empty().then_some(parts));
    for group in groups {
        let bytes = encode(sidecar_fields(), std::mem::take(&mut removes), group.to_vec()).await?;
        if !is_still_there(snapshot).await? {
            return Ok(None);
        }
        let (name, size) = (format!("{}.parquet", Uuid::new_v4()), bytes.len());
        let path = store.path(&format!("{SIDECAR_FOLDER}/{name}"))?;
        store.put(&path, bytes).await?;
        written.push(path);
        sidecar_bytes += size;
        let file = json!({"path": name, "sizeInBytes": size, "modificationTime": now_millis()});
        lines.push(json!({"sidecar": file}));
    }

    let mut bytes = Vec::from_iter(lines.iter().flat_map(|line| format!("{line}\n").into_bytes()));
    bytes.extend(encode_commit(actions.iter())?);
    let name = format!("{version:020}.checkpoint.{}.json", Uuid::new_v4());
    let mut hint = hint(snapshot, rows + lines.len(), bytes.len() + sidecar_bytes);
    hint["v2Checkpoint"] =
        json!({"path": name, "sizeInBytes": bytes.len(), "modificationTime": now_millis()});
    Ok(Some((store.path(&format!("{LOG_FOLDER}/{name}"))?, bytes.into(), hint)))
}

/// A checkpoint would bring a deleted table back, or spoil a new one in its place.
async fn is_still_there(snapshot: &Snapshot) -> Result<bool> {
    let found = snapshot.store().head(&snapshot.anchor.location).await?;
    Ok(found.as_ref() == Some(&snapshot.anchor))
}

/// What `_last_checkpoint` is to say.
fn hint(snapshot: &Snapshot, rows: usize, bytes: usize) -> Value {
    json!({
        "version": snapshot.version(),
        "size": rows,
        "sizeInBytes": bytes,
        "numOfAddFiles": snapshot.num_files(),
    })
}

async fn publish(
    store: &Store,
    version: i64,
    path: &Path,
    bytes: Bytes,
    hint: Value,
) -> Result<()> {
    if store.put_if_absent(path, bytes).await? == Put::Created
        && last_checkpoint(store).await < Some(version)
    {
        store.put(&store.path(LAST_CHECKPOINT)?, format!("{hint}\n").into()).await?;
    }
    Ok(())
}

/// All that a checkpoint holds besides files.
fn table_actions(snapshot: &Snapshot) -> Result<Vec<Action>> {
    let retention = snapshot.properties().txn_retention_millis()?;
    let txns_since = retention.map(|kept| now_millis().saturating_sub(kept));
    let mut actions = vec![
        Action::Protocol(snapshot.protocol().clone()),
        Action::Metadata(snapshot.metadata().clone()),
    ];
    let txns = snapshot.txns().filter(|txn| txn.last_updated >= txns_since);
    actions.extend(txns.cloned().map(Action::Txn));
    actions.extend(snapshot.domains().cloned().map(Action::DomainMetadata));
    Ok(actions)
}

async fn tombstones(snapshot: &Snapshot) -> Result<Vec<Action>> {
    let since = now_millis().saturating_sub(snapshot.properties().deleted_file_retention_millis()?);
    let removes = snapshot.tombstones().await?.into_iter();
    let kept = removes.filter(|remove| remove.deletion_timestamp > Some(since));
    Ok(kept.map(|remove| Action::Remove(Remove { data_change: false, ..remove })).collect())
}

/// A Parquet file of `actions` and the live files of `parts`.
async fn encode(fields: Fields, actions: Vec<Action>, parts: Vec<Part>) -> Result<Bytes> {
    let is_long = parts.iter().map(|part| part.files).sum::<usize>() > SEGMENT_ROWS;
    let work = move || -> Result<Bytes> {
        let of_add = |name: &str| ColumnPath::new(vec!["add".into(), name.into()]);
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
            .set_column_dictionary_enabled(of_add("path"), false)
            .set_column_dictionary_enabled(of_add("stats"), false)
            .set_column_statistics_enabled(of_add("stats"), EnabledStatistics::None)
            .build();
        let options =
            ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        let schema = Arc::new(Schema::new(fields.clone()));
        // A buffer that grows is in memory twice, and room that stays unused costs nothing.
        let room = parts.iter().map(|part| part.segment.memory_bytes()).sum();
        let mut writer =
            ArrowWriter::try_new_with_options(Vec::with_capacity(room), schema, options)?;
        for chunk in actions.chunks(SEGMENT_ROWS) {
            writer.write(&to_struct_array(chunk, &fields)?.into())?;
        }
        for part in parts {
            let adds = part.live_rows()?;
            for start in (0..adds.len()).step_by(WRITE_ROWS) {
                let some = adds.slice(start, WRITE_ROWS.min(adds.len() - start));
                writer.write(&add_rows(some, &fields)?)?;
            }
        }
        Ok(writer.into_inner()?.into())
    };
    if is_long { threads::giving_way(work).await } else { work() }
}

fn add_rows(adds: StructArray, fields: &Fields) -> Result<RecordBatch> {
    let rows = adds.len();
    let (members, mut columns, _) = adds.into_parts();
    for (member, column) in members.iter().zip(&mut columns) {
        if member.name() == "dataChange" {
            *column = Arc::new(BooleanArray::from(BooleanBuffer::new_unset(rows)));
        }
    }
    let adds: ArrayRef = Arc::new(StructArray::try_new(members, columns, None)?);
    let columns = fields.iter().map(|field| match field.name().as_str() {
        "add" => Arc::clone(&adds),
        _ => new_null_array(field.data_type(), rows),
    });
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields.clone())), columns.collect())?)
}
