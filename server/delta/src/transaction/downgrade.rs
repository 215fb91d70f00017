//! The commits that take something away from a table's protocol or definition.

use std::sync::Arc;

use deltawire_types::{Error, Result};

use super::Transaction;
use crate::actions::Metadata;
use crate::column_mapping::without_ids;
use crate::properties::{COLUMN_MAPPING, MAX_COLUMN_ID, PROTECTED_BEFORE};
use crate::{Definition, Droppable, Snapshot};

impl Transaction {
    /// Lowers the protocol. With `protect`, the checkpoints before this commit become protected.
    /// The commit fails if the table uses the feature by then.
    pub fn drop_feature(&mut self, feature: Droppable, protect: bool) -> Result<()> {
        let snapshot = self.existing()?;
        let mut metadata = snapshot.metadata().clone();
        let gained = protect.then_some(Droppable::CheckpointProtection.name());
        self.new_protocol = Some(snapshot.protocol.without(feature.name(), gained));
        if feature == Droppable::RowTracking {
            metadata.configuration.remove(crate::row_tracking::SUSPENDED);
        }
        if protect {
            let version = (snapshot.version + 1).to_string();
            metadata.configuration.insert(PROTECTED_BEFORE.into(), version);
        }
        self.set_metadata(metadata)
    }

    /// For a commit that rewrites every file under the columns' own names. The mode's property
    /// becomes `none`, or is unset.
    pub fn remove_column_mapping(&mut self, unset: bool) -> Result<()> {
        let snapshot = self.existing()?;
        let mut metadata = snapshot.metadata().clone();
        metadata.schema_string = without_ids(snapshot.schema())?.to_json().to_string();
        metadata.configuration.retain(|key, _| key != MAX_COLUMN_ID && key != COLUMN_MAPPING);
        if !unset {
            metadata.configuration.insert(COLUMN_MAPPING.into(), "none".into());
        }
        let definition = Definition::new(metadata)?;
        crate::uniform::compat::check(&definition, None)?;
        self.new_definition = Some(Arc::new(definition));
        self.read_whole_table();
        Ok(())
    }

    pub(super) fn dropped_feature(&self) -> Option<Droppable> {
        let (old, new) = (&self.snapshot.as_ref()?.protocol, self.new_protocol.as_ref()?);
        Droppable::ALL.into_iter().find(|it| old.supports(it.name()) && !new.supports(it.name()))
    }

    /// A new boundary of protection is this commit, whichever version others leave to it.
    pub(super) fn move_protection(&self, metadata: &mut Metadata, last: &Snapshot) {
        let old = last.metadata().configuration.get(PROTECTED_BEFORE);
        if let Some(boundary) = metadata.configuration.get_mut(PROTECTED_BEFORE)
            && old != Some(boundary)
            && self.dropped_feature().is_some()
        {
            *boundary = (last.version + 1).to_string();
        }
    }

    fn existing(&self) -> Result<Arc<Snapshot>> {
        self.snapshot.clone().ok_or_else(|| Error::internal("A new table has nothing to lose."))
    }
}
