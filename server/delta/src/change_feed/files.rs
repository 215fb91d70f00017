//! The files, and the rows in them, that make up the changes of a commit.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use datafusion::logical_expr::Expr;
use deltawire_storage::Store;
use deltawire_types::{Error, ErrorKind, Result, ScalarValue, UTC};
use indexmap::IndexMap;
use roaring::RoaringTreemap;

use crate::actions::{Action, Add, Cdc, CommitInfo, Remove};
use crate::files::{FileSet, canonical_path};
use crate::scan::{FileIndex, RowMask, ScanSpec, Selection};
use crate::skipping::FileFilter;
use crate::{Definition, deletion_vector};

const INSERT: &str = "insert";
const DELETE: &str = "delete";

#[derive(Clone, Debug, Default)]
pub(crate) struct Commit {
    version: i64,
    millis: i64,
    deleted: Vec<Add>,
    inserted: Vec<Add>,
    /// Files that hold the change type of each row.
    recorded: Vec<Add>,
    /// Some rows of a file whose vector changed, and their change type.
    revised: Vec<(Add, Arc<RoaringTreemap>, &'static str)>,
}

impl Commit {
    pub(crate) fn inserting(version: i64, millis: i64, inserted: Vec<Add>) -> Self {
        Self { version, millis, inserted, ..Self::default() }
    }

    pub(crate) async fn new(
        store: &Store,
        version: i64,
        millis: i64,
        actions: Vec<Action>,
    ) -> Result<Self> {
        let (mut recorded, mut added, mut removed) = (Vec::new(), Vec::new(), Vec::new());
        let mut changes_nothing = false;
        for action in actions {
            match action {
                Action::Cdc(Cdc { path, partition_values, size, .. }) => {
                    recorded.push(Add { path, partition_values, size, ..Add::default() });
                }
                Action::Add(add) if add.data_change => added.push(add),
                Action::Remove(remove) if remove.data_change => removed.push(remove),
                Action::CommitInfo(info) => changes_nothing = is_empty_merge(&info),
                _ => {}
            }
        }
        let mut commit = Self { version, millis, recorded, ..Self::default() };
        if commit.recorded.is_empty() && !changes_nothing {
            commit.derive(store, added, removed).await?;
        }
        Ok(commit)
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Add> {
        let revised = self.revised.iter().map(|(file, ..)| file);
        self.deleted.iter().chain(&self.inserted).chain(&self.recorded).chain(revised)
    }

    /// Its files, if it did nothing but add them.
    pub(crate) fn only_inserted(&self) -> Option<&[Add]> {
        let is_append = self.deleted.len() + self.recorded.len() + self.revised.len() == 0;
        is_append.then_some(&self.inserted)
    }

    pub(crate) fn with_only(&self, inserted: Vec<Add>) -> Self {
        Self::inserting(self.version, self.millis, inserted)
    }

    async fn derive(&mut self, store: &Store, added: Vec<Add>, removed: Vec<Remove>) -> Result<()> {
        let keyed = |remove: Remove| (canonical_path(&remove.path).into_owned(), Some(remove));
        let mut removed: IndexMap<_, _> = removed.into_iter().map(keyed).collect();
        for add in added {
            let Some(remove) = removed.get_mut(&*canonical_path(&add.path)).and_then(Option::take)
            else {
                self.inserted.push(add);
                continue;
            };
            let [mut before, mut after] = [RoaringTreemap::new(), RoaringTreemap::new()];
            for (rows, vector) in
                [(&mut before, &remove.deletion_vector), (&mut after, &add.deletion_vector)]
            {
                if let Some(vector) = vector {
                    *rows = deletion_vector::read(store, vector).await?;
                }
            }
            let whole = Add { deletion_vector: None, ..add };
            for (rows, change) in [(&after - &before, DELETE), (before - after, INSERT)] {
                if !rows.is_empty() {
                    self.revised.push((whole.clone(), Arc::new(rows), change));
                }
            }
        }
        for remove in removed.into_values().flatten() {
            self.deleted.push(removed_file(remove)?);
        }
        Ok(())
    }
}

/// Spark's `MERGE` may rewrite files without changing a row, and then records no changes.
fn is_empty_merge(info: &CommitInfo) -> bool {
    let is_zero =
        |name| info.0.get("operationMetrics").and_then(|all| all.get(name)?.as_str()) == Some("0");
    info.text("operation") == Some("MERGE")
        && ["numTargetRowsInserted", "numTargetRowsUpdated", "numTargetRowsDeleted"]
            .into_iter()
            .all(is_zero)
}

fn removed_file(remove: Remove) -> Result<Add> {
    let Remove { path, partition_values, size, stats, deletion_vector, .. } = remove;
    let (Some(partition_values), Some(size)) = (partition_values, size) else {
        let message =
            format!("The log does not say enough about the removed file {path} to read it.");
        let condition = "DELTA_REMOVE_FILE_CDC_MISSING_EXTENDED_METADATA";
        return Err(
            Error::new(ErrorKind::IllegalState, condition, "XXKDS", message).with("file", path)
        );
    };
    Ok(Add { path, partition_values, size, stats, deletion_vector, ..Add::default() })
}

#[derive(Debug)]
pub(super) struct ChangeIndex {
    /// The table without the feed's columns.
    pub(super) table: ScanSpec,
    pub(super) definition: Arc<Definition>,
    pub(super) commits: Vec<Commit>,
    pub(super) zone: Tz,
}

impl FileIndex for ChangeIndex {
    fn select(&self, _: &ScanSpec, filters: &[Expr]) -> Result<Selection> {
        let filter = FileFilter::new(&self.definition, filters, self.zone);
        let mut selection = Selection::default();
        for commit in &self.commits {
            let time = Some(commit.millis.saturating_mul(1000));
            let when =
                [commit.version.into(), ScalarValue::TimestampMicrosecond(time, Some(UTC.into()))];
            let whole = [
                (&commit.deleted, Some(DELETE)),
                (&commit.inserted, Some(INSERT)),
                (&commit.recorded, None),
            ];
            let whole = whole.map(|(files, change)| (files.as_slice(), change, None));
            let revised = commit.revised.iter().map(|(file, rows, change)| {
                (std::slice::from_ref(file), Some(*change), Some(RowMask::Only(Arc::clone(rows))))
            });
            for (files, change, mask) in whole.into_iter().chain(revised) {
                let chosen = if files.is_empty() || filters.is_empty() {
                    files.to_vec()
                } else {
                    filter.select(&FileSet::from_adds(files)?)?
                };
                selection.skipped += files.len() - chosen.len();
                for add in &chosen {
                    let mut file = self.table.file(add, self.zone)?;
                    file.mask.clone_from(&mask);
                    file.partition_values.extend(when.clone());
                    file.partition_values.extend(change.map(ScalarValue::new_utf8view));
                    selection.files.push(file);
                }
            }
        }
        Ok(selection)
    }
}
