//! Reads checkpoints of every kind. Their `add` rows stay columnar.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, StructArray};
use arrow::compute::{filter, is_not_null};
use arrow::datatypes::{DataType, Field, Fields, Schema, TimeUnit};
use arrow::json::writer::{EncoderOptions, make_encoder};
use datafusion::common::runtime::SpawnedTask;
use deltawire_storage::Store;
use deltawire_types::{Error, Result, conform};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
};
use parquet::arrow::async_reader::{AsyncFileReader, ParquetRecordBatchStream};
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};

use super::add_fields;
use super::entry::Entry;
use super::file::LogFile;
use super::listing::{Checkpoint, SIDECAR_FOLDER};
use crate::errors::{damaged_log_file, task_failed};
use crate::files::{SEGMENT_ROWS, Segment};

const PARALLEL_PARTS: usize = 8;
const PARALLEL_ROW_GROUPS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    State,
    Tombstones,
    OnlySidecars,
}

#[derive(Default)]
pub(super) struct Contents {
    pub(super) entry: Entry,
    pub(super) segments: Vec<Segment>,
}

impl Contents {
    fn extend(&mut self, more: Self) {
        self.entry.actions.extend(more.entry.actions);
        self.entry.sidecars.extend(more.entry.sidecars);
        self.segments.extend(more.segments);
    }
}

pub(super) async fn read_checkpoint(
    store: &Store,
    checkpoint: &Checkpoint,
    wanted: Wanted,
) -> Result<Contents> {
    let (mut contents, sidecars) = read_top(store, checkpoint, wanted).await?;
    read_parts(store, sidecars, wanted, &mut contents).await?;
    Ok(contents)
}

pub(super) async fn sidecars_of(store: &Store, checkpoint: &Checkpoint) -> Result<Vec<Path>> {
    Ok(read_top(store, checkpoint, Wanted::OnlySidecars).await?.1)
}

/// What a checkpoint's own files hold, and the paths of its sidecars.
async fn read_top(
    store: &Store,
    checkpoint: &Checkpoint,
    wanted: Wanted,
) -> Result<(Contents, Vec<Path>)> {
    let mut contents = Contents::default();
    let parts = checkpoint.parts.iter().map(|part| part.location.clone()).collect();
    read_parts(store, parts, wanted, &mut contents).await?;

    let folder = store.location().join(SIDECAR_FOLDER)?;
    let sidecars = contents.entry.sidecars.iter();
    let sidecars =
        sidecars.map(|uri| store.path_of(&folder.resolve(uri)?)).collect::<Result<_>>()?;
    Ok((contents, sidecars))
}

async fn read_parts(
    store: &Store,
    paths: Vec<Path>,
    wanted: Wanted,
    contents: &mut Contents,
) -> Result<()> {
    let reads = stream::iter(paths).map(|path| read_part(store.clone(), path, wanted));
    let mut parts = reads.buffered(PARALLEL_PARTS);
    while let Some(part) = parts.try_next().await? {
        contents.extend(part);
    }
    Ok(())
}

async fn read_part(store: Store, path: Path, wanted: Wanted) -> Result<Contents> {
    let name = store.locate(&path);
    let gone = || damaged_log_file(&name, "it is gone");
    if path.extension() == Some("json") {
        let entry = Entry::parse(&store, &path, &store.read(&path).await?.ok_or_else(gone)?)?;
        return Ok(Contents { entry, segments: Vec::new() });
    }
    let file = LogFile::open(&store, &path).await?.ok_or_else(gone)?;
    // In a task of its own, as the Parquet decoder panics on some kinds of damage.
    let decoded = SpawnedTask::spawn(decode(file, wanted)).join().await;
    decoded.map_err(task_failed).flatten().map_err(|cause| damaged_log_file(&name, cause.message()))
}

/// Fetches only the wanted columns, and decodes several row groups at a time.
async fn decode(file: LogFile, wanted: Wanted) -> Result<Contents> {
    let groups = stream::try_unfold(row_groups(file, wanted).await?, |mut groups| async move {
        Ok::<_, Error>(groups.next_row_group().await?.map(|group| (group, groups)))
    });
    let start = |group| {
        let task = SpawnedTask::spawn_blocking(move || decode_row_group(group));
        async move { task.join().await.map_err(task_failed)? }
    };
    let mut decoded = groups.map_ok(start).try_buffered(PARALLEL_ROW_GROUPS).boxed();
    let mut contents = Contents::default();
    while let Some(group) = decoded.try_next().await? {
        contents.extend(group);
    }
    Ok(contents)
}

async fn row_groups(
    mut file: LogFile,
    wanted: Wanted,
) -> Result<ParquetRecordBatchStream<LogFile>> {
    let metadata = file.get_metadata(None).await?;
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let mut footer = ArrowReaderMetadata::try_new(metadata, options)?;
    let in_micros = with_microseconds(footer.schema().fields());
    if &in_micros != footer.schema().fields() {
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(in_micros)));
        footer = ArrowReaderMetadata::try_new(Arc::clone(footer.metadata()), options)?;
    }
    let leaves = footer.parquet_schema().columns().iter().enumerate();
    let leaves = leaves.filter(|(_, leaf)| is_wanted(leaf.path().parts(), wanted));
    let mask = ProjectionMask::leaves(footer.parquet_schema(), leaves.map(|(index, _)| index));
    let builder = ParquetRecordBatchStreamBuilder::new_with_metadata(file, footer);
    Ok(builder.with_projection(mask).with_batch_size(SEGMENT_ROWS).build()?)
}

fn decode_row_group(batches: ParquetRecordBatchReader) -> Result<Contents> {
    let mut contents = Contents::default();
    for batch in batches {
        decode_batch(&batch?, &mut contents)?;
    }
    Ok(contents)
}

fn is_wanted(leaf: &[String], wanted: Wanted) -> bool {
    let mut names = leaf.iter().map(String::as_str);
    match (names.next().unwrap_or_default(), names.next().unwrap_or_default()) {
        (_, "partitionValues_parsed") | ("remove", "stats" | "stats_parsed") => false,
        ("sidecar", _) => true,
        ("remove", _) => wanted == Wanted::Tombstones,
        ("add" | "metaData" | "protocol" | "txn" | "domainMetadata", _) => wanted == Wanted::State,
        _ => false,
    }
}

fn decode_batch(batch: &RecordBatch, contents: &mut Contents) -> Result<()> {
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        if column.logical_null_count() == column.len() {
            continue;
        }
        let present = filter(column, &is_not_null(column)?)?;
        if field.name() == "add" {
            contents.segments.push(Segment::new(adds(&present)?)?);
            continue;
        }
        for json in to_json(&present)?.iter().flatten() {
            let line = serde_json::from_str(&format!("{{\"{}\":{json}}}", field.name()));
            contents.entry.push(line.map_err(|cause| Error::internal(cause.to_string()))?);
        }
    }
    Ok(())
}

/// The `add` column in our form, with `stats` filled from `stats_parsed` where it is missing.
fn adds(column: &ArrayRef) -> Result<StructArray> {
    let adds = by_name(column, &add_fields())?;
    let parsed = column.as_struct_opt().and_then(|add| add.column_by_name("stats_parsed"));
    let (Some(parsed), Some((index, _))) = (parsed, adds.fields().find("stats")) else {
        return Ok(adds);
    };
    let (fields, mut columns, nulls) = adds.into_parts();
    if let Some(stats) = columns.get_mut(index).filter(|stats| stats.null_count() > 0) {
        *stats = arrow::compute::kernels::zip::zip(&is_not_null(stats)?, stats, &to_json(parsed)?)?;
    }
    Ok(StructArray::try_new(fields, columns, nulls)?)
}

fn by_name(column: &ArrayRef, fields: &Fields) -> Result<StructArray> {
    let source =
        column.as_struct_opt().ok_or_else(|| Error::internal("an action is not a struct"))?;
    let member = |field: &Arc<Field>| match (source.column_by_name(field.name()), field.data_type())
    {
        (Some(found), DataType::Struct(inner)) if found.logical_null_count() < found.len() => {
            Ok(Arc::new(by_name(found, inner)?) as ArrayRef)
        }
        (Some(found), target) if found.logical_null_count() < found.len() => conform(found, target),
        (_, target) => Ok(arrow::array::new_null_array(target, source.len())),
    };
    let columns = fields.iter().map(member).collect::<Result<_>>()?;
    Ok(StructArray::try_new(fields.clone(), columns, source.nulls().cloned())?)
}

fn to_json(column: &ArrayRef) -> Result<StringArray> {
    let field = Arc::new(Field::new("", column.data_type().clone(), true));
    let options = EncoderOptions::default();
    let mut encoder = make_encoder(&field, column, &options)?;
    let row_json = |row| {
        let mut json = Vec::new();
        column.is_valid(row).then(|| encoder.encode(row, &mut json))?;
        String::from_utf8(json).ok()
    };
    Ok((0..column.len()).map(row_json).collect())
}

/// Spark writes the timestamps in `stats_parsed` as INT96, which overflows as nanoseconds.
fn with_microseconds(fields: &Fields) -> Fields {
    let change = |field: &Arc<Field>| {
        field.as_ref().clone().with_data_type(match field.data_type() {
            DataType::Struct(inner) => DataType::Struct(with_microseconds(inner)),
            DataType::Timestamp(TimeUnit::Nanosecond, None) => {
                DataType::Timestamp(TimeUnit::Microsecond, None)
            }
            other => other.clone(),
        })
    };
    fields.iter().map(change).collect()
}
