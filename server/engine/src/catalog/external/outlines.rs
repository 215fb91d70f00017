//! Keeps what a metastore says of a Delta table up with its log: Glue's list of columns, and where
//! Iceberg's clients find their metadata.

use std::collections::HashMap;

use deltawire_metastores::Table;
use deltawire_storage::Location;
use deltawire_types::{Result, StructType};
use parking_lot::Mutex;

use super::{External, spark_form};
use crate::catalog::{TableEntry, TableName};

/// What others need to know of a Delta table.
pub struct Outline {
    pub schema: StructType,
    pub has_iceberg: bool,
    /// The newest metadata file, unless there is none yet, or Spark wrote it.
    pub iceberg_metadata: Option<String>,
}

/// The last record of each Delta table that was named, by its folder. A commit knows only the
/// folder, and most commits leave the record as it is and so cost no request.
#[derive(Default)]
pub(super) struct Known(Mutex<HashMap<Location, HashMap<TableName, Table>>>);

impl Known {
    pub fn insert(&self, entry: &TableEntry, record: &Table) {
        if entry.is_delta() {
            let mut known = self.0.lock();
            known
                .entry(entry.location.clone())
                .or_default()
                .insert(entry.name.clone(), record.clone());
        }
    }

    pub fn remove(&self, name: &TableName, location: &Location) {
        let mut known = self.0.lock();
        if let Some(names) = known.get_mut(location) {
            names.remove(name);
            if names.is_empty() {
                known.remove(location);
            }
        }
    }

    pub fn has(&self, location: &Location) -> bool {
        self.0.lock().contains_key(location)
    }
}

impl External {
    pub(super) async fn publish_outline(
        &self,
        location: &Location,
        outline: &Outline,
    ) -> Result<bool> {
        let changed = |record: &Table| {
            let mut shown = record.clone();
            spark_form::show(&mut shown, outline, self.metastore.takes_any_columns());
            Some(shown).filter(|shown| shown != record)
        };
        let names = self.known.0.lock().get(location).cloned().unwrap_or_default();
        let mut any = false;
        for (name, _) in names.iter().filter(|(_, record)| changed(record).is_some()) {
            let found = self.record_of(name).await?;
            let found =
                found.and_then(|record| Some((spark_form::entry(name, &record).ok()?, record)));
            match found.filter(|(entry, _)| entry.is_delta() && entry.location == *location) {
                None => self.known.remove(name, location),
                Some((entry, record)) => {
                    self.known.insert(&entry, &record);
                    if let Some(shown) = changed(&record) {
                        self.metastore.update_table(&shown).await?;
                        any = true;
                    }
                }
            }
        }
        Ok(any)
    }
}
