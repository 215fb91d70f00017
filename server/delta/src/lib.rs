//! The Delta Lake table format.
//!
//! [`Tables`] hands out a [`Table`] for a location. Its [`Snapshot`] says which files hold a
//! version, and [`scan`] reads them. To change a table, [`write`] makes new files and a
//! [`Transaction`] commits them.

pub mod actions;
mod background;
pub mod change_feed;
pub mod clustering;
mod column_mapping;
pub mod column_statistics;
mod definition;
pub mod deletion_vector;
mod droppable;
mod errors;
mod features;
mod files;
pub mod follower;
mod history;
mod log;
mod manifest;
pub mod partition_value;
pub mod properties;
pub mod row_tracking;
pub mod scan;
pub mod schema;
mod shredding;
mod skipping;
mod snapshot;
mod table;
#[cfg(test)]
mod tests;
mod threads;
mod transaction;
pub mod uniform;
pub mod vacuum;
pub mod write;

pub use column_mapping::{ColumnMapping, field_id, physical_name};
pub use definition::Definition;
pub use droppable::Droppable;
pub use history::HistoryEntry;
pub use properties::Properties;
pub use snapshot::Snapshot;
pub use table::{AsOf, Table, Tables};
pub use transaction::{Operation, RowSearch, Transaction};

pub(crate) fn now_millis() -> i64 {
    chrono::Utc::now().timestamp_millis()
}
