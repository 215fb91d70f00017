//! Brings a snapshot up to date from the newer commits alone.

use std::sync::Arc;

use deltawire_storage::Store;
use deltawire_types::Result;
use futures::TryStreamExt;

use super::entry::actions_in;
use super::file::LogFile;
use super::listing::LOG_FOLDER;
use super::{Listing, Replay, commit_path};
use crate::Snapshot;

/// Further behind than this, a checkpoint is the quicker way forward, unless the table is large.
const MOST_COMMITS_TO_FOLLOW: usize = 200;
/// A commit costs about as much to read as this many files of a checkpoint.
const FILES_PER_COMMIT: usize = 100;
/// After so many other names in a row, all in order, a listing has left the versions behind.
const NAMES_PAST_VERSIONS: usize = 100;

/// Brings `base` up to `target`, or to the end of the log. `None` if the table must be loaded
/// afresh, as when it was deleted and made again.
pub(crate) async fn follow(
    store: &Store,
    base: &Arc<Snapshot>,
    mut target: Option<i64>,
) -> Result<Option<Arc<Snapshot>>> {
    if target.is_none() && !store.has_folders() {
        let Some(newest) = newest_listed(store, base).await? else { return Ok(None) };
        target = Some(newest);
    } else if store.head(&base.anchor.location).await?.as_ref() != Some(&base.anchor) {
        return Ok(None);
    }
    let most_commits = MOST_COMMITS_TO_FOLLOW.max(base.num_files() / FILES_PER_COMMIT);
    let furthest = base.version.saturating_add(most_commits as i64);
    let (mut version, mut progress) = (base.version, None);
    while Some(version) != target {
        if target.unwrap_or(version) > furthest {
            return Ok(None);
        }
        let Some(file) = LogFile::open(store, &commit_path(store, version + 1)?).await? else {
            let beyond_a_gap = commit_path(store, version + 2)?;
            if target.is_some() || store.head(&beyond_a_gap).await?.is_some() {
                return Ok(None);
            }
            break;
        };
        let mut replay = progress.map_or_else(|| Replay::after(base), |(replay, _)| replay);
        let anchor = file.meta.clone();
        replay.apply_all(actions_in(file)).await?;
        progress = Some((replay, anchor));
        version += 1;
    }
    Ok(Some(match progress {
        Some((replay, anchor)) => Arc::new(replay.finish(store, version, anchor)?),
        None => Arc::clone(base),
    }))
}

/// The newest version, if the log still holds the very file that `base` ends with. An object store
/// tells both in one request.
async fn newest_listed(store: &Store, base: &Snapshot) -> Result<Option<i64>> {
    let folder = store.path(LOG_FOLDER)?;
    let first = store.path(&format!("{LOG_FOLDER}/{:020}", base.version))?;
    // This character follows the digits. Sidecars come after it, and may fill many pages.
    let mut last_other = format!("{folder}/:");
    let mut listed = store.objects().list_with_offset(Some(&folder), &first);
    let (mut files, mut others) = (Vec::new(), 0);
    while others < NAMES_PAST_VERSIONS
        && let Some(file) = listed.try_next().await?
    {
        if file.location.as_ref() > last_other.as_str() {
            (last_other, others) = (file.location.to_string(), others + 1);
        } else {
            others = 0;
            files.extend((file.location.parent().as_ref() == Some(&folder)).then_some(file));
        }
    }
    let is_same_table = files.contains(&base.anchor);
    Ok(Listing::of(files).latest_version().filter(|_| is_same_table))
}
