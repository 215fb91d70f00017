//! Which commits, checkpoints and compacted files a log holds.

use std::collections::BTreeMap;

use deltawire_storage::Store;
use deltawire_types::Result;
use object_store::ObjectMeta;
use object_store::path::Path;
use serde::Deserialize;

pub(super) const LOG_FOLDER: &str = "_delta_log";
pub(super) const SIDECAR_FOLDER: &str = "_delta_log/_sidecars";
pub(super) const LAST_CHECKPOINT: &str = "_delta_log/_last_checkpoint";

#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub(crate) commits: BTreeMap<i64, ObjectMeta>,
    /// Only complete ones, oldest first.
    pub(super) checkpoints: Vec<Checkpoint>,
    /// By first and last version.
    compactions: BTreeMap<(i64, i64), Path>,
    /// Whether older files were left out.
    pub(super) partial: bool,
}

#[derive(Debug)]
pub(super) struct Checkpoint {
    pub(super) version: i64,
    pub(super) parts: Vec<ObjectMeta>,
}

impl Checkpoint {
    /// Whether it is named `VERSION.checkpoint.UUID.FORMAT`, as only V2 checkpoints are.
    pub(super) fn has_unique_name(&self) -> bool {
        let name = self.parts.first().and_then(|part| part.location.filename());
        name.is_some_and(|name| name.split('.').count() == 4)
    }
}

/// What `_last_checkpoint` says.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Hint {
    pub(super) version: i64,
    pub(super) parts: Option<usize>,
    pub(super) v2_checkpoint: Option<NamedFile>,
}

#[derive(Deserialize)]
pub(super) struct NamedFile {
    pub(super) path: String,
}

/// A JSON file that takes the table to version `last`.
pub(super) struct Step {
    pub(super) last: i64,
    pub(super) compacted: Option<Path>,
}

pub(crate) fn commit_path(store: &Store, version: i64) -> Result<Path> {
    store.path(&format!("{LOG_FOLDER}/{version:020}.json"))
}

impl Listing {
    pub(crate) async fn whole(store: &Store) -> Result<Self> {
        let folder = store.path(LOG_FOLDER)?;
        if !store.is_folder(&folder).await? {
            return Ok(Self::default());
        }
        Ok(Self::of(store.list_children(&folder).await?.objects))
    }

    /// Enough to load `version`, or the latest. `_last_checkpoint` only shortens the listing, so
    /// it may be missing, stale or damaged.
    pub(crate) async fn for_version(store: &Store, version: Option<i64>) -> Result<Self> {
        Self::since(store, last_checkpoint(store).await, version).await
    }

    /// Like [`Self::for_version`], but may also leave out checkpoints that are newer than the hint.
    pub(crate) async fn for_reading(store: &Store, version: Option<i64>) -> Result<Self> {
        let hint =
            read_hint(store).await.filter(|hint| version.is_none_or(|it| hint.version <= it));
        if let Some(hint) = &hint
            && let Some(files) = super::tail::find(store, hint).await?
        {
            let tail = Self { partial: true, ..Self::of(files) };
            if !tail.checkpoints.is_empty() && tail.latest_version() >= version {
                return Ok(tail);
            }
        }
        Self::since(store, hint.map(|hint| hint.version), version).await
    }

    async fn since(store: &Store, hint: Option<i64>, version: Option<i64>) -> Result<Self> {
        let target = version.unwrap_or(i64::MAX);
        if let Some(hint) = hint.filter(|hint| *hint <= target) {
            let first = store.path(&format!("{LOG_FOLDER}/{hint:020}"))?;
            let files = store.list_after(&store.path(LOG_FOLDER)?, &first).await?;
            let recent = Self { partial: true, ..Self::of(files) };
            if recent.checkpoints.iter().any(|checkpoint| checkpoint.version <= target) {
                return Ok(recent);
            }
        }
        Self::whole(store).await
    }

    pub(crate) fn latest_version(&self) -> Option<i64> {
        let checkpoint = self.checkpoints.last().map(|checkpoint| checkpoint.version);
        self.commits.keys().next_back().copied().max(checkpoint)
    }

    /// The oldest version that can still be rebuilt.
    pub(crate) fn earliest_version(&self) -> Option<i64> {
        if self.commits.contains_key(&0) {
            return Some(0);
        }
        let first_commit = self.commits.keys().next().copied().unwrap_or(0);
        let mut versions = self.checkpoints.iter().map(|checkpoint| checkpoint.version);
        versions.find(|version| *version >= first_commit - 1)
    }

    pub(super) fn checkpoint_of(&self, version: i64) -> Option<&Checkpoint> {
        self.checkpoints.iter().rfind(|checkpoint| checkpoint.version == version)
    }

    /// The newest version that, like all before it, was written before this time.
    pub(super) fn last_commit_before(&self, millis: i64) -> Option<i64> {
        let commits = self.commits.iter();
        let older = commits.take_while(|(_, file)| file.last_modified.timestamp_millis() < millis);
        older.last().map(|(version, _)| *version)
    }

    /// The files that lead from version `after` to `target`. Commits are taken by name, as a
    /// listing can miss one that is written meanwhile.
    pub(super) fn steps(&self, after: i64, target: i64) -> impl Iterator<Item = Step> + Send + '_ {
        let mut reached = after;
        std::iter::from_fn(move || {
            let first = reached.checked_add(1).filter(|first| *first <= target)?;
            let step = match self.compactions.range((first, first)..=(first, target)).next_back() {
                Some(((_, last), path)) => Step { last: *last, compacted: Some(path.clone()) },
                None => Step { last: first, compacted: None },
            };
            reached = step.last;
            Some(step)
        })
    }

    pub(super) fn of(files: Vec<ObjectMeta>) -> Self {
        let mut listing = Self::default();
        let mut multi_part: BTreeMap<(i64, usize), Vec<ObjectMeta>> = BTreeMap::new();
        for file in files {
            let name = file.location.filename().unwrap_or_default().to_owned();
            let pieces: Vec<_> = name.split('.').collect();
            let Some((version, kind)) = pieces.split_first() else { continue };
            let Some(version) = parse_version(version) else { continue };
            match kind {
                ["json"] => drop(listing.commits.insert(version, file)),
                _ if file.size == 0 => {}
                ["checkpoint", "parquet"] | ["checkpoint", _, "json" | "parquet"] => {
                    listing.checkpoints.push(Checkpoint { version, parts: vec![file] });
                }
                ["checkpoint", _, parts, "parquet"] => {
                    if let Ok(parts) = parts.parse() {
                        multi_part.entry((version, parts)).or_default().push(file);
                    }
                }
                [last, "compacted", "json"] => {
                    if let Some(last) = parse_version(last) {
                        listing.compactions.insert((version, last), file.location);
                    }
                }
                _ => {}
            }
        }
        for ((version, expected), mut parts) in multi_part {
            if parts.len() == expected {
                parts.sort_by(|left, right| left.location.cmp(&right.location));
                listing.checkpoints.push(Checkpoint { version, parts });
            }
        }
        listing.checkpoints.sort_by_key(|checkpoint| checkpoint.version);
        listing
    }
}

/// The version that `_last_checkpoint` names.
pub(super) async fn last_checkpoint(store: &Store) -> Option<i64> {
    Some(read_hint(store).await?.version)
}

async fn read_hint(store: &Store) -> Option<Hint> {
    serde_json::from_slice(&store.read(&store.path(LAST_CHECKPOINT).ok()?).await.ok()??).ok()
}

/// The version that a log file's name starts with.
pub(super) fn version_in_name(path: &Path) -> Option<i64> {
    parse_version(path.filename()?.split_once('.')?.0)
}

fn parse_version(digits: &str) -> Option<i64> {
    let plain = digits.bytes().all(|digit| digit.is_ascii_digit());
    // Leaves room to count on from any version.
    digits.parse().ok().filter(|version| plain && *version < i64::MAX / 2)
}
