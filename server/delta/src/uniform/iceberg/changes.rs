//! What the commits since the last conversion did to a table's files.

use deltawire_types::Result;
use futures::{StreamExt, TryStreamExt, stream};
use indexmap::IndexMap;

use super::draft::Draft;
use crate::Properties;
use crate::actions::{Action, Add};
use crate::log::read_commit;
use crate::uniform::{ICEBERG, UPGRADE_OPERATION};

/// Further behind than this, it is quicker to describe every file again.
const MOST_COMMITS: i64 = 1000;
const PARALLEL_READS: usize = 8;

#[derive(Default)]
pub(super) struct Changes {
    /// The last word on each data file, by its URI: its `Add`, or `None` if it was removed.
    pub(super) files: IndexMap<String, Option<Add>>,
    /// Whether any of them may be in the manifests already.
    pub(super) touches_old_files: bool,
    pub(super) changes_rows: bool,
    pub(super) asks_for_rebuild: bool,
}

impl Changes {
    /// `None` if the log cannot tell, or if UniForm was off meanwhile. VACUUM may then have taken
    /// some of the metadata.
    pub(super) async fn since(version: i64, draft: &Draft<'_>) -> Result<Option<Self>> {
        let (store, last) = (draft.target.store(), draft.target.version);
        if last.saturating_sub(version) > MOST_COMMITS {
            return Ok(None);
        }
        let reads = stream::iter(version + 1..=last).map(|version| read_commit(store, version));
        let (mut reads, mut changes) = (reads.buffered(PARALLEL_READS), Self::default());
        while let Some(commit) = reads.try_next().await? {
            let Some((mut actions, _)) = commit else { return Ok(None) };
            // A file that gets another vector is removed and added, in either order.
            actions.sort_by_key(|action| matches!(action, Action::Add(_)));
            for action in actions {
                match action {
                    Action::Remove(remove) => {
                        changes.touches_old_files = true;
                        changes.changes_rows |= remove.data_change;
                        changes.files.insert(draft.data_uri(&remove.path)?, None);
                    }
                    Action::Add(add) => {
                        changes.touches_old_files |= !add.data_change;
                        changes.changes_rows |= add.data_change;
                        changes.files.insert(draft.data_uri(&add.path)?, Some(add));
                    }
                    Action::Metadata(it)
                        if !Properties::new(&it.configuration).has_format(ICEBERG) =>
                    {
                        return Ok(None);
                    }
                    Action::CommitInfo(info) => {
                        let is_upgrade = info.text("operation") == Some(UPGRADE_OPERATION);
                        changes.asks_for_rebuild |= is_upgrade;
                    }
                    _ => {}
                }
            }
        }
        Ok(Some(changes))
    }
}
