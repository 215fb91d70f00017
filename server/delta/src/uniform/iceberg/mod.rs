//! Writes a table's Iceberg metadata, in the layout of Iceberg's file system tables.
//!
//! A conversion reads the newest `metadata/vN.metadata.json`, takes the [`Changes`] since the version
//! that it describes, has a [`Draft`] write the manifests that those touch, and claims `N + 1` with a
//! put-if-absent. So it needs no memory of earlier ones, and servers may race.

mod avro;
mod changes;
mod datum;
mod draft;
mod entry;
mod expiry;
mod folder;
mod manifest;
mod metadata;
mod puffin;
mod schema;
mod statistics;

use deltawire_storage::{Put, Store};
use deltawire_types::Result;

use self::changes::Changes;
pub(super) use self::datum::avro_type;
pub(crate) use self::draft::Contents;
use self::draft::Draft;
pub(crate) use self::expiry::{files_in_use, leftovers};
pub(crate) use self::folder::FOLDER;
use self::folder::Folder;
use self::metadata::TableMetadata;
use self::schema::Layout;
use super::{CONVERSION_FAILED, conversion_failed};
use crate::{Snapshot, Table};

const MOST_ATTEMPTS: usize = 100;

/// One version of a table's Iceberg metadata.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Converted {
    pub metadata_location: String,
    /// Counts the metadata files.
    pub number: i64,
    /// The Delta version that it describes.
    pub version: i64,
    pub timestamp_millis: i64,
}

impl Snapshot {
    /// The newest Iceberg metadata of this table, which may be of another version than this.
    pub async fn iceberg(&self) -> Result<Option<Converted>> {
        let Some((folder, number, metadata)) = current(self).await? else { return Ok(None) };
        Ok(Some(Converted {
            metadata_location: folder.uri(&folder::metadata_name(number)),
            number,
            version: metadata.last_sequence_number,
            timestamp_millis: metadata.last_updated_ms,
        }))
    }
}

pub(super) async fn has_metadata(table: &Store) -> Result<bool> {
    Ok(Folder::of(table).newest().await?.0 > 0)
}

async fn current(table: &Snapshot) -> Result<Option<(Folder, i64, TableMetadata)>> {
    if !table.definition.has_iceberg() {
        return Ok(None);
    }
    let mut folder = Folder::of(table.store());
    let (number, metadata) = folder.newest().await?;
    let metadata = metadata.filter(|it| !it.is_foreign() && folder.adopt_spelling(&it.location));
    Ok(metadata.map(|metadata| (folder, number, metadata)))
}

/// Returns once the metadata describes a version that was the newest after this call began.
pub(super) async fn convert(table: &Table, contents: &mut Contents) -> Result<()> {
    let mut lost = None;
    for _ in 0..MOST_ATTEMPTS {
        let mut folder = Folder::of(table.store());
        // In this order, so that the target is never older than the base.
        let (last, base) = folder.newest().await?;
        let target = table.latest().await?.filter(|it| it.definition.has_iceberg());
        let Some(target) = target.as_deref() else { return Ok(()) };
        if base.as_ref().is_some_and(TableMetadata::is_foreign) {
            let file = folder.uri(&folder::metadata_name(last));
            return Err(conversion_failed(format!("{file} is of another Iceberg table.")));
        }
        let base = base.filter(|it| folder.adopt_spelling(&it.location));
        if base.as_ref().is_some_and(|base| base.describes(target)) {
            return folder.mend_hint(last).await;
        }

        let layout = Layout::of(&target.definition)?;
        let number = last.saturating_add(1);
        if lost == Some(number) {
            let file = folder.uri(&folder::metadata_name(number));
            return Err(conversion_failed(format!("{file} is taken, but is no file.")));
        }
        let mut draft = Draft::new(&folder, &layout, target, number, contents);
        let next = next_metadata(table, &mut draft, base).await;
        let Ok(mut next) = next else {
            draft.discard().await;
            return next.map(drop);
        };
        let expired = expiry::expire(&mut next, target)?;
        if folder.claim(number, &next).await? == Put::AlreadyExists {
            draft.discard().await;
            lost = Some(number);
            continue;
        }
        // After a long pause the number may have been free only because it had expired.
        let numbers = folder.hint_at(number).await?;
        if numbers.last() == Some(&number) {
            if let Err(error) = expiry::delete(&folder, &numbers, &next, &expired).await {
                tracing::warn!(%error, "expired Iceberg metadata is left to VACUUM");
            }
            return Ok(());
        }
    }
    Err(conversion_failed(format!("Others wrote the next metadata {MOST_ATTEMPTS} times over.")))
}

/// Builds on `base` as far as that can be trusted.
async fn next_metadata(
    table: &Table,
    draft: &mut Draft<'_>,
    base: Option<TableMetadata>,
) -> Result<TableMetadata> {
    let (target, layout) = (draft.target, draft.layout);
    let time = table.commit_time(target).await?;
    let (fresh, mut history) = (TableMetadata::new(draft, base.as_ref()), None);
    if let Some(base) = base.filter(|base| base.precedes(target) && base.has_form_of(layout))
        && let Some(changes) = Changes::since(base.last_sequence_number, draft).await?
    {
        if base.has_types_of(layout) && !changes.asks_for_rebuild {
            match draft.update(&base, changes).await {
                Ok(snapshot) => return base.followed_by(snapshot, draft, time),
                Err(error) if error.condition() != CONVERSION_FAILED => return Err(error),
                Err(error) => tracing::warn!(%error, "Iceberg metadata is written anew"),
            }
            draft.discard().await;
        } else {
            history = Some(base);
        }
    }
    let snapshot = draft.rebuild(history.is_some()).await?;
    history.unwrap_or(fresh).followed_by(snapshot, draft, time)
}
