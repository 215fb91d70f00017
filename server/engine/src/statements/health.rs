//! How much a table would gain from `OPTIMIZE` and `VACUUM`.

use std::sync::Arc;

use deltawire_delta::vacuum::Vacuum;
use deltawire_syntax::plan::{Name, TableRef};
use deltawire_types::Result;
use serde::Serialize;

use crate::Session;
use crate::access::Need;

const SMALL_FILE_BYTES: i64 = 16 << 20;

#[derive(Default, Serialize)]
pub struct TableHealth {
    files: u64,
    bytes: i64,
    small_file_bytes: i64,
    small_files: u64,
    /// Rows that deletion vectors hide, and that files still hold.
    deleted_rows: u64,
    vacuum_files: u64,
    vacuum_bytes: u64,
    retention_hours: f64,
}

impl Session {
    /// Lists the table's folder, and changes nothing.
    pub async fn table_health(self: &Arc<Self>, name: Name) -> Result<TableHealth> {
        let table = self.delta_target(&TableRef::Name(name), Need::Read).await?.table;
        let snapshot = table.require_latest().await?;
        let retention = snapshot.properties().deleted_file_retention_millis()?;
        let vacuum = Vacuum::full(Arc::clone(&snapshot), retention).await?;
        let mut health = TableHealth {
            bytes: snapshot.size_in_bytes(),
            small_file_bytes: SMALL_FILE_BYTES,
            vacuum_files: vacuum.count(),
            vacuum_bytes: vacuum.bytes(),
            retention_hours: retention as f64 / 3_600_000.0,
            ..TableHealth::default()
        };
        for file in snapshot.files() {
            health.files += 1;
            health.small_files += u64::from(file.size < SMALL_FILE_BYTES);
            let deleted = file.deletion_vector.and_then(|it| u64::try_from(it.cardinality).ok());
            health.deleted_rows = health.deleted_rows.saturating_add(deleted.unwrap_or(0));
        }
        Ok(health)
    }
}
