//! Which metadata is no longer needed, after each commit and in a VACUUM.

use std::collections::{BTreeSet, HashSet};

use deltawire_storage::Location;
use deltawire_types::Result;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectMeta;
use object_store::path::Path;

use super::current;
use super::entry::Content;
use super::folder::{FOLDER, Folder, Kind, metadata_name, metadata_number, name_in};
use super::manifest::{read_entries, read_list};
use super::metadata::{SnapshotEntry, TableMetadata};
use crate::{Snapshot, now_millis};

/// Iceberg's name for how many earlier versions are kept.
const MOST_EARLIER: &str = "write.metadata.previous-versions-max";
const DEFAULT_MOST_EARLIER: usize = 100;
const PARALLEL_DELETES: usize = 8;

/// Takes out the snapshots that are too many, or whose data files VACUUM may have deleted. The one
/// before the last always stays, as readers may have just found it.
pub(super) fn expire(metadata: &mut TableMetadata, table: &Snapshot) -> Result<Vec<SnapshotEntry>> {
    let properties = table.properties();
    let most = properties.get(MOST_EARLIER).and_then(|text| text.parse().ok());
    let cutoff = now_millis().saturating_sub(properties.deleted_file_retention_millis()?);
    let earlier = metadata.snapshots.len().saturating_sub(1);
    let too_many = earlier.saturating_sub(most.unwrap_or(DEFAULT_MOST_EARLIER));
    let too_old = metadata.snapshots.iter().skip(1).take_while(|next| next.timestamp_ms < cutoff);
    let count = too_many.max(too_old.count()).min(earlier.saturating_sub(1));
    Ok(metadata.forget(count))
}

/// Deletes the files of `expired`. `kept` has the last of the `numbers`. Vectors are left to VACUUM,
/// as a query reads them for as long as it reads data.
pub(super) async fn delete(
    folder: &Folder,
    numbers: &[i64],
    kept: &TableMetadata,
    expired: &[SnapshotEntry],
) -> Result<()> {
    let (Some(newest), Some(oldest), [_, ..]) = (numbers.last(), kept.snapshots.first(), expired)
    else {
        return Ok(());
    };
    let mut uris = BTreeSet::new();
    for SnapshotEntry { manifest_list, .. } in expired {
        uris.extend(read_list(folder, manifest_list, None).await?.into_iter().map(|it| it.uri));
        uris.insert(manifest_list.clone());
    }
    // A manifest that one snapshot has dropped is in no later one.
    for manifest in read_list(folder, &oldest.manifest_list, None).await? {
        uris.remove(&manifest.uri);
    }
    let first_kept = first_number(*newest, kept);
    let old = numbers.iter().filter(|it| **it < first_kept).map(|it| metadata_name(*it));
    let uris: Vec<_> = old.chain(uris).collect();
    let delete = |uri: String| async move { folder.store.delete(&folder.path(&uri)?).await };
    stream::iter(uris).map(delete).buffer_unordered(PARALLEL_DELETES).boxed().try_collect().await
}

/// The data files that Iceberg's readers see, if those are of another version than `table`.
pub(crate) async fn files_in_use(table: &Snapshot) -> Result<Vec<Path>> {
    let lagging = current(table).await?.filter(|(.., it)| !it.describes(table));
    let Some((folder, _, metadata)) = lagging else { return Ok(Vec::new()) };
    let mut files = Vec::new();
    for manifest in read_list(&folder, &metadata.current()?.manifest_list, None).await? {
        if manifest.content == Content::Data {
            for entry in read_entries(&folder, &manifest.uri, None).await? {
                files.push(Location::parse(entry.uri())?.path().clone());
            }
        }
    }
    Ok(files)
}

/// Our files in the metadata folder that no kept snapshot needs. Those of a conversion that may yet
/// succeed have a higher number, and stay whatever their age.
pub(crate) async fn leftovers(table: &Snapshot) -> Result<Vec<ObjectMeta>> {
    let Some((folder, newest, metadata)) = current(table).await? else { return Ok(Vec::new()) };
    let Ok(needed) = needed_names(&folder, &metadata).await else {
        // Other commits have expired a snapshot meanwhile, or the next will write everything anew.
        return Ok(Vec::new());
    };
    let first_kept = first_number(newest, &metadata);
    let is_left_over = |name: &str| match metadata_number(name) {
        Some(number) => number < first_kept,
        None => Kind::number_in(name).is_some_and(|it| it <= newest) && !needed.contains(name),
    };
    let mut files = folder.store.list_children(&folder.store.path(FOLDER)?).await?.objects;
    files.retain(|file| file.location.filename().is_some_and(is_left_over));
    Ok(files)
}

async fn needed_names(folder: &Folder, metadata: &TableMetadata) -> Result<HashSet<String>> {
    let mut needed = HashSet::new();
    for SnapshotEntry { manifest_list, .. } in &metadata.snapshots {
        needed.insert(name_in(manifest_list).to_owned());
        for manifest in read_list(folder, manifest_list, None).await? {
            let is_new = needed.insert(name_in(&manifest.uri).to_owned());
            if is_new && manifest.content == Content::Deletes {
                let vectors = read_entries(folder, &manifest.uri, None).await?;
                needed.extend(vectors.iter().map(|it| name_in(it.uri()).to_owned()));
            }
        }
    }
    Ok(needed)
}

/// The number of the metadata that added the oldest snapshot.
fn first_number(newest: i64, metadata: &TableMetadata) -> i64 {
    newest.saturating_sub(metadata.snapshots.len() as i64 - 1)
}
