//! What Iceberg compatibility asks of the files in a commit.

use std::collections::HashSet;

use deltawire_types::{DataType, Result};

use super::row_ids::{added, count_rows};
use super::{Operation, Transaction};
use crate::Definition;
use crate::actions::{Action, Add};
use crate::row_tracking::ID_COLUMN;
use crate::uniform::{Compat, UPGRADE_OPERATION};

impl Transaction {
    pub(super) async fn fit_files_for_iceberg(&mut self, operation: &Operation) -> Result<()> {
        let Some(compat) = self.definition()?.iceberg_compat() else { return Ok(()) };
        let old = self.snapshot.as_ref().map(|it| it.definition.as_ref());
        if let Some(old) = old.filter(|_| operation.name != UPGRADE_OPERATION) {
            compat.check_vectors_are_off(old)?;
        }
        self.added_files().try_for_each(|file| check_vector(compat, file))?;
        if let Some(old) = old.filter(|old| old.iceberg_compat() != Some(compat)) {
            let must_match = compat == Compat::V3 && !is_written_alike(old);
            for file in self.staying_files() {
                check_vector(compat, &file)?;
                if must_match && !compat.is_met_by(&file, old) {
                    return Err(compat.violation(
                        "DELTA_ICEBERG_COMPAT_VIOLATION.CHANGE_VERSION_NEED_REWRITE",
                        "needs the table's files written anew. Run REORG TABLE .. APPLY (UPGRADE \
                         UNIFORM (ICEBERG_COMPAT_VERSION = 3)).",
                    ));
                }
            }
        }
        let mut files: Vec<_> = self.actions.iter_mut().filter_map(added).collect();
        count_rows(self.table.store(), &mut files).await
    }

    fn staying_files(&self) -> impl Iterator<Item = Add> {
        let removed = self.actions.iter().filter_map(|action| match action {
            Action::Remove(remove) => Some(remove.path.as_str()),
            _ => None,
        });
        let removed: HashSet<_> = removed.collect();
        let files = self.snapshot.iter().flat_map(|it| it.files());
        files.filter(move |file| !removed.contains(file.path.as_str()))
    }
}

/// Whether the rules for files make no difference to this table.
fn is_written_alike(table: &Definition) -> bool {
    let has_nested_ids =
        |it: &DataType| matches!(it, DataType::Array { .. } | DataType::Map { .. });
    table.partition_columns().is_empty()
        && table.properties().get(ID_COLUMN).is_none()
        && !table.schema().iter().any(|field| field.data_type.contains(&has_nested_ids))
}

fn check_vector(compat: Compat, file: &Add) -> Result<()> {
    if compat == Compat::V3 || file.deletion_vector.is_none() {
        return Ok(());
    }
    Err(compat.violation(
        "DELTA_ICEBERG_COMPAT_VIOLATION.DELETION_VECTORS_NOT_PURGED",
        "allows no deletion vectors. Run REORG TABLE .. APPLY (PURGE) first.",
    ))
}
