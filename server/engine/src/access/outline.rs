//! Tells the metastores that name a Delta table what has become of it.

use deltawire_storage::Location;
use deltawire_types::Result;

use super::{Access, Need};
use crate::catalog::{Catalog, Outline};

/// A slower writer may overwrite a newer outline, so each looks again after it has written.
const MOST_ROUNDS: usize = 4;

impl Access {
    /// Call it after a commit or a new name. It never fails either: the next commit catches up.
    pub async fn publish(&self, location: &Location) {
        if self.gate.catalog.outlines(location)
            && let Err(error) = self.try_to_publish(location).await
        {
            tracing::warn!(%error, %location, "a catalog's record of a table is behind its log");
        }
    }

    async fn try_to_publish(&self, location: &Location) -> Result<()> {
        let table = self.delta_table(location, Need::Read)?;
        for _ in 0..MOST_ROUNDS {
            let Some(snapshot) = table.latest().await? else { break };
            let outline = Outline {
                schema: snapshot.logical_schema(),
                has_iceberg: snapshot.definition().has_iceberg(),
                iceberg_metadata: snapshot.iceberg().await?.map(|it| it.metadata_location),
            };
            if !self.gate.catalog.publish(location, &outline).await? {
                break;
            }
        }
        Ok(())
    }
}
