//! Gives row ids to the files of a commit. That happens anew for each version that it tries to
//! claim, so ids never cause a conflict.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use deltawire_storage::Store;
use deltawire_types::{Error, Result};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::{Operation, Transaction};
use crate::actions::{Action, Add, DomainMetadata};
use crate::files::canonical_path;
use crate::row_tracking::{DOMAIN, ENABLED, FEATURE, SUSPENDED, forget_names, high_water_mark};
use crate::scan::{ScanFile, read_footer};
use crate::{Snapshot, Table};

const PARALLEL_FOOTERS: usize = 16;

#[derive(Debug, Default)]
pub(super) struct RowIds {
    /// The highest id of the table or version that files were taken over from.
    pub(super) adopted: Option<i64>,
    /// Whether rows that were copied have lost their id or commit version.
    pub(super) renumbered: bool,
    pub(super) sweep: Option<Sweep>,
}

/// A change to every file that the table has when the commit is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sweep {
    Assign,
    Strip,
}

impl Table {
    /// Removes every trace of row tracking but [`SUSPENDED`], which must stay until the protocol
    /// has lost the feature.
    pub async fn purge_row_tracking(&self) -> Result<()> {
        let snapshot = self.require_latest().await?;
        if !snapshot.properties().flag(SUSPENDED) {
            let mut metadata = snapshot.metadata().clone();
            let changes = [(ENABLED, "false"), (SUSPENDED, "true")];
            metadata.configuration.extend(changes.map(|(key, it)| (key.into(), it.into())));
            let mut suspension = self.begin(Some(snapshot))?;
            suspension.set_metadata(metadata)?;
            let parameters = vec![("properties", Value::from_iter(changes))];
            suspension.commit(Operation { parameters, ..named("SET TBLPROPERTIES") }).await?;
        }
        let snapshot = self.require_latest().await?;
        let mut metadata = snapshot.metadata().clone();
        forget_names(&mut metadata.configuration);
        metadata.configuration.remove(ENABLED);
        metadata.configuration.insert(SUSPENDED.into(), "true".into());
        let has_ids = snapshot.files().any(|file| has_any_id(&file));
        let has_mark = snapshot.domain(DOMAIN).is_some();
        let mut removal = self.begin(Some(snapshot))?;
        removal.set_metadata(metadata)?;
        removal.row_ids.sweep = Some(Sweep::Strip);
        if has_ids || has_mark || !removal.is_empty() {
            removal.commit(named("ROW TRACKING UNBACKFILL")).await?;
        }
        Ok(())
    }
}

impl Transaction {
    /// If all that this does is to redefine a table so that it tracks rows, raises the protocol
    /// and gives the files ids first, in commits of their own as Spark does. Without this call the
    /// one commit does it all.
    pub async fn backfill_row_ids(&mut self) -> Result<()> {
        let Some(read) = self.snapshot.clone() else { return Ok(()) };
        if !self.enables_row_tracking(&read)? || !self.actions.is_empty() || !self.is_blind_append()
        {
            return Ok(());
        }
        if !read.protocol.supports(FEATURE) {
            let mut upgrade = self.table.begin(Some(read.clone()))?;
            upgrade.new_protocol = self.new_protocol.take();
            let parameters = vec![("newProtocol", json!(upgrade.new_protocol))];
            upgrade.commit(Operation { parameters, ..named("UPGRADE PROTOCOL") }).await?;
        }
        let upgraded = self.table.require_latest().await?;
        if !read.properties().flag(SUSPENDED) && upgraded.files().any(|file| !has_ids(&file)) {
            let mut backfill = self.table.begin(Some(upgraded))?;
            backfill.row_ids.sweep = Some(Sweep::Assign);
            let parameters = vec![("batchId", 0.into())];
            backfill.commit(Operation { parameters, ..named("ROW TRACKING BACKFILL") }).await?;
        }
        Ok(())
    }

    /// The actions to commit after `last`.
    pub(super) async fn with_row_ids(&self, last: Option<&Snapshot>) -> Result<Cow<'_, [Action]>> {
        let protocol = self.new_protocol.as_ref().or(last.map(Snapshot::protocol));
        let assigns = protocol.is_some_and(|protocol| protocol.supports(FEATURE))
            && !self.definition()?.properties().flag(SUSPENDED);
        let strips = self.row_ids.sweep == Some(Sweep::Strip);
        if !assigns && !strips {
            return Ok(Cow::Borrowed(&self.actions));
        }
        let is_mark =
            |it: &&Action| matches!(it, Action::DomainMetadata(it) if it.domain == DOMAIN);
        let mut actions: Vec<_> = self.actions.iter().filter(|it| !is_mark(it)).cloned().collect();
        let mut mark = None;
        if let Some(last) = last {
            if strips {
                actions.extend(self.untouched_files(last, has_any_id).map(Action::Add));
                let old = last.domains().find(|it| it.domain == DOMAIN).cloned();
                let removal = old.map(|old| DomainMetadata { removed: true, ..old });
                actions.extend(removal.map(Action::DomainMetadata));
                return Ok(Cow::Owned(actions));
            }
            if self.row_ids.sweep.is_some() || self.enables_row_tracking(last)? {
                actions.extend(self.untouched_files(last, |it| !has_ids(it)).map(Action::Add));
            }
            mark = last.highest_row_id()?;
        }

        let mut files: Vec<_> = actions.iter_mut().filter_map(added).collect();
        count_rows(self.table.store(), &mut files).await?;
        let version = last.map_or(0, |last| last.version + 1);
        let mut highest = mark.max(self.row_ids.adopted).unwrap_or(-1);
        for file in files {
            file.default_row_commit_version.get_or_insert(version);
            if file.base_row_id.is_none() {
                let too_many = || Error::unsupported("row ids beyond the range of BIGINT");
                file.base_row_id = Some(highest.checked_add(1).ok_or_else(too_many)?);
                let rows = file.num_records().unwrap_or_default();
                highest = highest.checked_add_unsigned(rows).ok_or_else(too_many)?;
            }
        }
        if highest > mark.unwrap_or(-1) {
            actions.push(Action::DomainMetadata(high_water_mark(highest)));
        }
        Ok(Cow::Owned(actions))
    }

    /// The `tags` of the commit's `commitInfo`, or null.
    pub(super) fn row_tracking_tags(&self) -> Value {
        let is_tracked = self.definition().is_ok_and(|table| table.row_columns().is_some());
        let preserved = (!self.row_ids.renumbered).to_string();
        is_tracked.then(|| json!({ "delta.rowTracking.preserved": preserved })).into()
    }

    /// Also true if the table takes on the ids of another, to which some files may not belong.
    fn enables_row_tracking(&self, last: &Snapshot) -> Result<bool> {
        let is_new = !last.properties().flag(ENABLED) || self.row_ids.adopted.is_some();
        Ok(is_new && self.definition()?.properties().flag(ENABLED))
    }

    /// The `wanted` files of `last` that no action names, to be added again without their ids.
    fn untouched_files<'a>(
        &'a self,
        last: &'a Snapshot,
        wanted: fn(&Add) -> bool,
    ) -> impl Iterator<Item = Add> + 'a {
        let touched = self.actions.iter().filter_map(|action| match action {
            Action::Add(add) => Some(canonical_path(&add.path)),
            Action::Remove(remove) => Some(canonical_path(&remove.path)),
            _ => None,
        });
        let touched: HashSet<_> = touched.collect();
        let files = last
            .files()
            .filter(move |it| wanted(it) && !touched.contains(&*canonical_path(&it.path)));
        files.map(|file| Add {
            data_change: false,
            base_row_id: None,
            default_row_commit_version: None,
            ..file
        })
    }
}

pub(super) fn added(action: &mut Action) -> Option<&mut Add> {
    match action {
        Action::Add(add) => Some(add),
        _ => None,
    }
}

/// Deleted rows included.
pub(crate) async fn stored_rows(store: &Store, file: &Add) -> Result<u64> {
    if let Some(rows) = file.num_records() {
        return Ok(rows);
    }
    let (path, size) = (store.resolve(&file.path)?, file.size.unsigned_abs());
    let modified = file.modification_time.saturating_mul(1_000_000);
    let file = ScanFile { path, size, modified, ..ScanFile::default() };
    Ok(read_footer(store, &file).await?.rows())
}

/// Puts the number of rows into the statistics of the files that lack it and have no ids yet.
pub(super) async fn count_rows(store: &Store, files: &mut [&mut Add]) -> Result<()> {
    let mut counts = Vec::new();
    for file in files {
        if file.base_row_id.is_none() && file.num_records().is_none() {
            counts.push(count(store, file));
        }
    }
    stream::iter(counts).buffer_unordered(PARALLEL_FOOTERS).try_collect().await
}

async fn count(store: &Store, file: &mut Add) -> Result<()> {
    let rows = stored_rows(store, file).await?;
    let known = file.stats.as_deref().and_then(|stats| serde_json::from_str(stats).ok());
    let mut stats: BTreeMap<String, Box<RawValue>> = known.unwrap_or_default();
    stats.extend(to_raw_value(&rows).map(|rows| ("numRecords".to_owned(), rows)));
    file.stats = serde_json::to_string(&stats).ok();
    Ok(())
}

fn has_ids(file: &Add) -> bool {
    file.base_row_id.is_some() && file.default_row_commit_version.is_some()
}

fn has_any_id(file: &Add) -> bool {
    file.base_row_id.is_some() || file.default_row_commit_version.is_some()
}

fn named(name: &'static str) -> Operation {
    Operation { name, ..Operation::default() }
}
