//! Row tracking: each row has an id and the version that last changed it.
//!
//! Both follow from the `add` action of the row's file, unless the file stores them in two
//! materialized columns, as it does for rows that came from another file.

use deltawire_types::{DataType, Error, ErrorKind, Result, StructField, same_name};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::actions::{Configuration, DomainMetadata, Protocol};
use crate::column_mapping::ID_KEY;
use crate::uniform::Compat;
use crate::{Definition, Snapshot, physical_name};

pub const ENABLED: &str = "delta.enableRowTracking";
/// Writers give out no ids while the feature is being dropped.
pub const SUSPENDED: &str = "delta.rowTrackingSuspended";
pub(crate) const FEATURE: &str = "rowTracking";
pub(crate) const DOMAIN: &str = "delta.rowTracking";
pub(crate) const ID_COLUMN: &str = "delta.rowTracking.materializedRowIdColumnName";
pub(crate) const VERSION_COLUMN: &str = "delta.rowTracking.materializedRowCommitVersionColumnName";
/// Those of Iceberg's `_row_id` and `_last_updated_sequence_number`.
const ICEBERG_FIELD_IDS: [i32; 2] = [2_147_483_540, 2_147_483_539];

/// The names of the materialized columns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowColumns {
    pub id: String,
    pub version: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DomainConfiguration {
    row_id_high_water_mark: i64,
}

impl RowColumns {
    pub fn fields(&self) -> [StructField; 2] {
        [&self.id, &self.version].map(|name| StructField::new(name, DataType::Long, true))
    }
}

impl Definition {
    /// `None` unless row tracking is enabled.
    pub fn row_columns(&self) -> Option<RowColumns> {
        let properties = Some(self.properties()).filter(|it| it.flag(ENABLED))?;
        let (id, version) = (properties.get(ID_COLUMN)?, properties.get(VERSION_COLUMN)?);
        Some(RowColumns { id: id.to_owned(), version: version.to_owned() })
    }

    /// The materialized columns as new files have them.
    pub(crate) fn written_row_fields(&self) -> Vec<StructField> {
        let mut fields: Vec<_> = self.row_columns().iter().flat_map(RowColumns::fields).collect();
        if self.iceberg_compat() == Some(Compat::V3) {
            for (field, id) in fields.iter_mut().zip(ICEBERG_FIELD_IDS) {
                field.metadata.insert(ID_KEY.into(), id.into());
            }
        }
        fields
    }

    /// Names the materialized columns if `protocol` needs them. Those of `current` stay.
    pub(crate) fn with_row_columns(
        self,
        protocol: &Protocol,
        current: Option<&Snapshot>,
    ) -> Result<Self> {
        let is_suspended = self.properties().flag(SUSPENDED);
        if is_suspended && self.properties().flag(ENABLED) {
            let message = format!("{ENABLED} and {SUSPENDED} cannot both be true.");
            let condition = "DELTA_ROW_TRACKING_ILLEGAL_PROPERTY_COMBINATION";
            return Err(Error::new(ErrorKind::IllegalState, condition, "55000", message));
        }
        if is_suspended || !protocol.supports(FEATURE) {
            return Ok(self);
        }
        let mut metadata = self.metadata().clone();
        for key in [ID_COLUMN, VERSION_COLUMN] {
            let known = current.and_then(|current| current.properties().get(key));
            let name = metadata.configuration.entry(key.to_owned());
            let name = name.or_insert_with(|| known.map_or_else(|| new_name(key), str::to_owned));
            self.check_name_is_free(name)?;
        }
        Self::new(metadata)
    }

    fn check_name_is_free(&self, name: &str) -> Result<()> {
        let takes_it = |field: &StructField| {
            same_name(&field.name, name)
                || same_name(physical_name(field, self.column_mapping()), name)
        };
        if !self.schema().iter().any(takes_it) {
            return Ok(());
        }
        let message = format!("Row tracking needs the column name `{name}` for itself.");
        let condition = "DELTA_ADDING_COLUMN_WITH_INTERNAL_NAME_FAILED";
        Err(Error::new(ErrorKind::Execution, condition, "42000", message).with("colName", name))
    }
}

impl Snapshot {
    /// The highest row id that was given out, if any was.
    pub(crate) fn highest_row_id(&self) -> Result<Option<i64>> {
        let Some(domain) = self.domain(DOMAIN) else {
            return Ok(None);
        };
        match serde_json::from_str::<DomainConfiguration>(domain) {
            Ok(it) if it.row_id_high_water_mark >= -1 => Ok(Some(it.row_id_high_water_mark)),
            _ => Err(crate::errors::damaged_log_file(
                &self.store().locate(&self.anchor.location),
                format_args!("the domain {DOMAIN} holds no valid rowIdHighWaterMark"),
            )),
        }
    }
}

pub(crate) fn high_water_mark(row_id_high_water_mark: i64) -> DomainMetadata {
    let configuration = serde_json::json!(DomainConfiguration { row_id_high_water_mark });
    DomainMetadata {
        domain: DOMAIN.into(),
        configuration: configuration.to_string(),
        removed: false,
    }
}

/// A name for the materialized column of `key` that no file has yet.
pub(crate) fn new_name(key: &str) -> String {
    let kind = if key == ID_COLUMN { "id" } else { "commit-version" };
    format!("_row-{kind}-col-{}", Uuid::new_v4())
}

pub(crate) fn forget_names(configuration: &mut Configuration) {
    configuration.retain(|key, _| key != ID_COLUMN && key != VERSION_COLUMN);
}
