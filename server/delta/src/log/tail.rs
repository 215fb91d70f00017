//! Finds the end of a long log on disk without listing it.
//!
//! A disk lists a folder whole, in no order, which takes longer with each commit. So the files
//! from the last checkpoint on are asked for by name, and anything irregular is left to a listing.

use deltawire_storage::Store;
use deltawire_types::Result;
use futures::future::try_join_all;
use object_store::ObjectMeta;

use super::listing::{Hint, LOG_FOLDER};

/// A shorter log is listed as quickly.
const LEAST_VERSIONS: i64 = 500;
/// More commits than this after a checkpoint suggest that there is a newer one.
const MOST_COMMITS: i64 = 200;
const MOST_PARTS: usize = 64;
/// How far past the first missing commit others are looked for, which would mean a gap.
const GAP_PROBES: [i64; 6] = [1, 2, 4, 8, 32, 128];

/// The checkpoint that `hint` names, its commit, and all later ones.
pub(super) async fn find(store: &Store, hint: &Hint) -> Result<Option<Vec<ObjectMeta>>> {
    if !store.has_folders()
        || !(LEAST_VERSIONS..i64::MAX / 2).contains(&hint.version)
        || hint.parts > Some(MOST_PARTS)
    {
        return Ok(None);
    }
    let head = |name: String| async move {
        store.head(&store.path(&format!("{LOG_FOLDER}/{name}"))?).await
    };
    let commit = |version: i64| head(format!("{version:020}.json"));
    let parts = try_join_all(checkpoint_names(hint).into_iter().map(head)).await?;
    let Some(mut files) = parts.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
    let mut next = hint.version;
    while let Some(file) = commit(next).await? {
        files.push(file);
        next += 1;
        if next - hint.version > MOST_COMMITS {
            return Ok(None);
        }
    }
    let beyond = try_join_all(GAP_PROBES.map(|step| commit(next + step))).await?;
    Ok((next > hint.version && beyond.iter().all(Option::is_none)).then_some(files))
}

fn checkpoint_names(hint: &Hint) -> Vec<String> {
    let stem = format!("{:020}.checkpoint", hint.version);
    let unique = hint.v2_checkpoint.as_ref().and_then(|it| it.path.rsplit('/').next());
    match (unique.filter(|name| name.starts_with(&stem)), hint.parts) {
        (Some(name), _) => vec![name.to_owned()],
        (None, Some(parts)) => {
            (1..=parts).map(|part| format!("{stem}.{part:010}.{parts:010}.parquet")).collect()
        }
        (None, None) => vec![format!("{stem}.parquet")],
    }
}
