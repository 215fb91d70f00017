//! What UniForm for Hudi asks of the files in a commit.

use std::collections::HashSet;

use deltawire_types::{Result, StructType};

use super::Transaction;
use crate::uniform::hudi::{Reservation, instant_in, refusal, with_instant};

impl Transaction {
    /// The schema for a [`crate::write::WriteSpec`] of data files, in a table with UniForm for Hudi.
    pub async fn hudi_schema(&self) -> Result<StructType> {
        let reserve = || Reservation::new(self.table.store());
        let instant = self.hudi_instant.get_or_try_init(reserve).await?.instant();
        Ok(with_instant(&self.definition()?.written_schema(), instant))
    }

    /// Hudi can take neither a file of another name, nor one that it has replaced.
    pub(super) fn check_files_for_hudi(&self) -> Result<()> {
        if !self.definition()?.has_hudi() {
            return Ok(());
        }
        let own = self.hudi_instant.get().map(Reservation::instant);
        let others = self.added_files().filter(|it| own.is_none() || instant_in(&it.path) != own);
        let mut others: HashSet<_> = others.map(|file| file.path.as_str()).collect();
        if !others.is_empty() {
            let present = self.snapshot.iter().flat_map(|it| it.files());
            present.for_each(|file| _ = others.remove(file.path.as_str()));
        }
        if others.is_empty() {
            return Ok(());
        }
        Err(refusal("takes only new files, not those that RESTORE, CLONE or CONVERT bring"))
    }
}
