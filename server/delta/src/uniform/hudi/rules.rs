//! What a table's definition must be for Hudi's readers to see its rows.

use std::fmt::Display;

use deltawire_types::{DataType, Error, ErrorKind, Result};

use super::schema;
use crate::schema::ENABLE_TYPE_WIDENING;
use crate::uniform::HUDI;
use crate::{ColumnMapping, Definition};

/// `old` is the definition that `new` replaces.
pub(crate) fn check(new: &Definition, old: Option<&Definition>) -> Result<()> {
    if !new.has_hudi() {
        return Ok(());
    }
    let (properties, partitions) = (new.properties(), new.partition_columns());
    let prunes_truly = |data_type: &DataType| {
        use DataType::{Boolean, Date, Integer, Long, String};
        matches!(data_type, Boolean | Date | Integer | Long | String)
    };
    let faults = [
        (old.is_some_and(|old| !old.has_hudi()), "can only be switched on in a new table"),
        (new.column_mapping() != ColumnMapping::None, "allows neither column mapping nor Iceberg"),
        (properties.deletion_vectors(), "allows no deletion vectors"),
        (properties.flag(ENABLE_TYPE_WIDENING), "allows no type widening"),
        (
            properties.change_data_feed() && !partitions.is_empty(),
            "allows no change data feed in a partitioned table",
        ),
        (
            old.is_some_and(|old| old.partition_columns() != partitions),
            "allows no change of the partition columns",
        ),
        (
            !new.partition_fields().all(|field| prunes_truly(&field.data_type)),
            "allows only STRING, INT, BIGINT, DATE and BOOLEAN partition columns",
        ),
    ];
    match faults.into_iter().find(|(is_found, _)| *is_found) {
        Some((_, fault)) => Err(refusal(fault)),
        None => schema::avro(new.schema()).map(drop),
    }
}

pub(crate) fn refusal(fault: impl Display) -> Error {
    let message = format!("UniForm for Hudi {fault}.");
    Error::new(ErrorKind::Unsupported, "DELTA_UNIVERSAL_FORMAT_VIOLATION", "KD00E", message)
        .with("format", HUDI)
}
