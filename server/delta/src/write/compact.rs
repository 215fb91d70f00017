//! Merges small files into larger ones, keeping the order in which their rows arrived.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::TaskContext;
use deltawire_storage::Store;
use deltawire_types::{Error, Result};
use futures::{StreamExt, TryStreamExt, stream};
use indexmap::IndexMap;

use super::{WriteSpec, delegate, remove_files, write_files};
use crate::actions::{Add, PartitionValues};
use crate::partition_value;
use crate::scan::{FileTable, Format, Hidden, ScanSpec};

/// Files that were written, and are removed again unless they are kept.
pub struct Written {
    store: Store,
    files: Vec<Add>,
}

impl Written {
    pub fn new(store: &Store, files: Vec<Add>) -> Self {
        Self { store: store.clone(), files }
    }

    pub fn keep(mut self) -> Vec<Add> {
        std::mem::take(&mut self.files)
    }
}

impl Drop for Written {
    fn drop(&mut self) {
        let (store, files) = (self.store.clone(), std::mem::take(&mut self.files));
        if !files.is_empty()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move { remove_files(&store, &files).await });
        }
    }
}

/// Cuts each partition's files, in the order given, into runs of at most `limit` bytes. A file that
/// is larger than that makes a run by itself.
pub fn pack(files: impl IntoIterator<Item = Add>, limit: u64) -> Vec<Vec<Add>> {
    let mut bins: Vec<Vec<Add>> = Vec::new();
    let mut open: IndexMap<PartitionValues, (usize, u64)> = IndexMap::new();
    for file in files {
        let size = file.size.unsigned_abs();
        let (at, load) = open.entry(file.partition_values.clone()).or_insert((bins.len(), 0));
        if load.saturating_add(size) > limit {
            (*at, *load) = (bins.len(), 0);
        }
        *load = load.saturating_add(size);
        match bins.get_mut(*at) {
            Some(bin) => bin.push(file),
            None => bins.push(vec![file]),
        }
    }
    bins
}

/// Writes the live rows of each bin as one file, several bins at a time. `zone` is that of
/// timestamp partition values that name none.
pub async fn compact(
    spec: &WriteSpec,
    bins: &[Vec<Add>],
    zone: Tz,
    context: Arc<TaskContext>,
) -> Result<Vec<Written>> {
    let hidden: Vec<_> = spec.row_columns.clone().into_iter().flat_map(Hidden::tracking).collect();
    let own_columns = spec.schema.len().saturating_sub(hidden.len());
    let scan = ScanSpec {
        store: spec.store.clone(),
        format: Format::Parquet,
        schema: spec.schema.iter().take(own_columns).cloned().collect(),
        mapping: spec.mapping,
        partition_columns: spec.partition_columns.clone(),
        hidden,
    };
    compact_from(scan, spec, bins, zone, context).await
}

/// Like [`compact`], for files that are read otherwise than the new ones are written.
pub async fn compact_from(
    scan: ScanSpec,
    spec: &WriteSpec,
    bins: &[Vec<Add>],
    zone: Tz,
    context: Arc<TaskContext>,
) -> Result<Vec<Written>> {
    let plan =
        |bin: &Vec<Add>| FileTable::new(scan.clone(), scan.select(bin, zone)?).scan_in_order();
    let mut plans = bins.iter().map(plan).collect::<Result<Vec<_>>>()?;
    let elsewhere = match delegate::of(&context) {
        Some(delegate) => delegate.take_scans(&mut plans).await?,
        None => None,
    };
    let (spec, cores) = (
        WriteSpec { target_file_size: u64::MAX, ..spec.clone() },
        elsewhere.unwrap_or(context.session_config().target_partitions()),
    );
    let rewrite = move |(at, rows)| {
        let (spec, context) = (spec.clone(), Arc::clone(&context));
        let task = SpawnedTask::spawn(async move {
            let store = spec.store.clone();
            Ok::<_, Error>((at, Written::new(&store, write_files(spec, rows, context).await?)))
        });
        async { task.join().await.map_err(|cause| Error::internal(cause.to_string()))? }
    };
    let tasks =
        stream::iter(plans.into_iter().enumerate()).map(rewrite).buffer_unordered(cores).boxed();
    let mut written: Vec<(usize, Written)> = tasks.try_collect().await?;
    written.sort_by_key(|(at, _)| *at);
    Ok(written.into_iter().map(|(_, files)| files).collect())
}

/// Merges the small ones among the files that a write has just made, and removes them. This spares
/// the shuffle that would bring each partition's rows to one task, and so keeps their order.
pub async fn merge_small(
    spec: &WriteSpec,
    files: Vec<Add>,
    context: Arc<TaskContext>,
) -> Result<Vec<Add>> {
    let limit = spec.target_file_size;
    let is_small = |file: &Add| file.size.unsigned_abs() < limit / 2;
    let (small, mut kept): (Vec<_>, Vec<_>) = files.into_iter().partition(is_small);
    let (bins, alone): (Vec<_>, Vec<_>) =
        pack(small, limit).into_iter().partition(|bin| bin.len() > 1);
    kept.extend(alone.into_iter().flatten());
    let (kept, replaced) =
        (Written::new(&spec.store, kept), Written::new(&spec.store, bins.concat()));
    let merged = compact(spec, &bins, partition_value::utc()?, context).await?;
    remove_files(&spec.store, &replaced.files).await;
    replaced.keep();
    Ok([kept].into_iter().chain(merged).flat_map(Written::keep).collect())
}
