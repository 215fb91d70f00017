//! Iceberg compatibility: what a table's definition must be for Iceberg to describe its files.

use deltawire_types::{DataType, Error, ErrorKind, Result, StructField, StructType, quote_path};
use itertools::Itertools;
use serde_json::Value;

use super::{FORMATS, ICEBERG};
use crate::actions::{Add, Configuration};
use crate::properties::COLUMN_MAPPING;
use crate::schema::{TYPE_CHANGES_KEY, all_fields};
use crate::{ColumnMapping, Definition, Properties, row_tracking};

pub const UPGRADE_OPERATION: &str = "REORG TABLE UPGRADE UNIFORM";
const DELETION_VECTORS: &str = "delta.enableDeletionVectors";
/// The properties of versions 1 to 3.
const SWITCHES: [&str; 3] =
    ["delta.enableIcebergCompatV1", "delta.enableIcebergCompatV2", "delta.enableIcebergCompatV3"];
/// On a file, the version whose rules it was written by.
const TAG: &str = "ICEBERG_COMPAT_VERSION";
/// Marks a partition column that files hold too. It never goes to the log.
const MATERIALIZED_KEY: &str = "delta.materializedPartitionColumn";

/// The numbers are also those of Iceberg's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compat {
    V2 = 2,
    V3 = 3,
}

impl Compat {
    pub fn of_number(number: i64) -> Result<Self> {
        [Self::V2, Self::V3].into_iter().find(|it| *it as i64 == number).ok_or_else(|| {
            let message = format!("deltawire writes IcebergCompatV2 and V3, not V{number}.");
            let condition = "DELTA_ICEBERG_COMPAT_VIOLATION.COMPAT_VERSION_NOT_SUPPORTED";
            Error::new(ErrorKind::Unsupported, condition, "KD00E", message).with("version", number)
        })
    }

    /// The properties that `table` must be given to have this version and UniForm.
    pub fn upgrade_of(self, table: &Definition) -> Configuration {
        let properties = table.properties();
        let own = SWITCHES[self as usize - 1];
        let others = SWITCHES.into_iter().filter(|key| *key != own && properties.flag(key));
        let mut wanted: Vec<_> = others.map(|key| (key, "false")).collect();
        wanted.push((own, "true"));
        if table.column_mapping() == ColumnMapping::None {
            wanted.push((COLUMN_MAPPING, "name"));
        }
        match self {
            Self::V2 if properties.deletion_vectors() => wanted.push((DELETION_VECTORS, "false")),
            Self::V2 => {}
            Self::V3 => wanted.push((row_tracking::ENABLED, "true")),
        }
        let formats = properties.other_formats().chain([ICEBERG]).join(",");
        if !table.has_iceberg() {
            wanted.push((FORMATS, &formats));
        }
        wanted.retain(|(key, value)| !properties.is(key, value));
        wanted.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    /// Whether a file of `table` is known to follow this version's rules.
    pub fn is_met_by(self, file: &Add, table: &Definition) -> bool {
        let tag = file.tags.as_ref().and_then(|tags| tags.get(TAG)?.as_deref());
        match (self, tag) {
            (Self::V2, Some("2" | "3")) => file.deletion_vector.is_none(),
            // Unless it may hold row ids, which it has under no field id.
            (Self::V3, Some("2")) => {
                table.iceberg_compat() == Some(self)
                    || table.properties().get(row_tracking::ID_COLUMN).is_none()
            }
            (Self::V3, Some("3")) => true,
            _ => false,
        }
    }

    pub(crate) fn tag(self, file: &mut Add) {
        file.tags.get_or_insert_default().insert(TAG.into(), Some((self as i32).to_string()));
    }

    pub(crate) fn violation(self, condition: &'static str, fault: &str) -> Error {
        let message = format!("IcebergCompatV{} {fault}", self as i32);
        Error::new(ErrorKind::Unsupported, condition, "KD00E", message).with("version", self as i32)
    }

    fn of(properties: Properties) -> Option<Self> {
        [Self::V3, Self::V2].into_iter().find(|it| properties.flag(SWITCHES[*it as usize - 1]))
    }

    fn allows(self, data_type: &DataType) -> bool {
        use DataType::*;
        match data_type {
            Boolean | Byte | Short | Integer | Long | Float | Double | Decimal { .. } => true,
            String | Char(_) | Varchar(_) | Binary | Date | Timestamp | TimestampNtz => true,
            Array { .. } | Map { .. } | Struct(_) => true,
            Variant => self == Self::V3,
            _ => false,
        }
    }

    fn check_properties(self, table: &Definition) -> Result<()> {
        let properties = table.properties();
        let wrong = |key: &str, value: &str| {
            let fault = format!("needs the table property {key} to be '{value}'.");
            let condition = "DELTA_ICEBERG_COMPAT_VIOLATION.WRONG_REQUIRED_TABLE_PROPERTY";
            Err(self.violation(condition, &fault).with("key", key).with("requiredValue", value))
        };
        if table.column_mapping() == ColumnMapping::None {
            return wrong(COLUMN_MAPPING, "name");
        }
        if self == Self::V3 && !properties.flag(row_tracking::ENABLED) {
            return wrong(row_tracking::ENABLED, "true");
        }
        if SWITCHES.iter().filter(|key| properties.flag(key)).count() > 1 {
            let condition = "DELTA_ICEBERG_COMPAT_VIOLATION.VERSION_MUTUAL_EXCLUSIVE";
            return Err(self.violation(condition, "cannot be on together with another version."));
        }
        self.check_vectors_are_off(table)
    }

    pub(crate) fn check_vectors_are_off(self, table: &Definition) -> Result<()> {
        if self == Self::V3 || !table.properties().deletion_vectors() {
            return Ok(());
        }
        Err(self.violation(
            "DELTA_ICEBERG_COMPAT_VIOLATION.DELETION_VECTORS_SHOULD_BE_DISABLED",
            "needs delta.enableDeletionVectors to be false first. IcebergCompatV3 allows them.",
        ))
    }

    fn check_field(self, path: &[String], field: &StructField) -> Result<()> {
        let (name, data_type) = (quote_path(path), &field.data_type);
        let unfit = "DELTA_ICEBERG_COMPAT_VIOLATION.UNSUPPORTED_DATA_TYPE";
        if data_type.contains(&|it| !self.allows(it)) {
            let fault = format!("does not allow {name}, which is of type {data_type}.");
            return Err(self.violation(unfit, &fault).with("dataType", data_type));
        }
        let default = field.metadata.get("CURRENT_DEFAULT").and_then(Value::as_str);
        if let Some(sql) = default.filter(|sql| self == Self::V3 && !is_literal(sql)) {
            let fault = format!("allows only a literal as the default of {name}, not {sql}.");
            return Err(self.violation(unfit, &fault));
        }
        let changes = field.metadata.get(TYPE_CHANGES_KEY).and_then(Value::as_array);
        for change in changes.into_iter().flatten() {
            let [from, to] = ["fromType", "toType"].map(|key| DataType::from_json(&change[key]));
            let (from, to) = (from?, to?);
            if !is_promotion(&from, &to) {
                let fault = format!("does not allow the change of {name} from {from} to {to}.");
                let condition = "DELTA_ICEBERG_COMPAT_VIOLATION.UNSUPPORTED_TYPE_WIDENING";
                return Err(self.violation(condition, &fault).with("fieldPath", name));
            }
        }
        Ok(())
    }
}

impl Definition {
    pub fn iceberg_compat(&self) -> Option<Compat> {
        Compat::of(self.properties())
    }

    /// The schema for a [`crate::write::WriteSpec`] of data files.
    pub fn written_schema(&self) -> StructType {
        if self.iceberg_compat().is_none() && !self.has_hudi() {
            return self.schema().clone();
        }
        let marked = self.schema().iter().cloned().map(|mut field| {
            if self.partition_columns().contains(&field.name) {
                field.metadata.insert(MATERIALIZED_KEY.into(), true.into());
            }
            field
        });
        marked.collect()
    }
}

/// Whether files hold this partition column of a [`Definition::written_schema`].
pub(crate) fn is_materialized(field: &StructField) -> bool {
    field.metadata.contains_key(MATERIALIZED_KEY)
}

/// Sets what compatibility needs and the user left open. `kept` is the definition under which the
/// files that stay were written.
pub(crate) fn complete(configuration: &mut Configuration, kept: Option<&Definition>) -> Result<()> {
    let properties = Properties::new(configuration);
    let was_v3 = kept.is_some_and(|it| it.iceberg_compat() == Some(Compat::V3));
    if was_v3 && Compat::of(properties) != Some(Compat::V3) {
        return Err(Error::unsupported("switching IcebergCompatV3 off"));
    }
    let Some(compat) = Compat::of(properties) else {
        // UniForm ends with the compatibility that it rests on.
        if kept.is_some_and(|it| it.iceberg_compat().is_some()) && properties.has_format(ICEBERG) {
            let formats = properties.other_formats();
            let rest = formats.filter(|it| !it.eq_ignore_ascii_case(ICEBERG)).join(",");
            configuration.remove(FORMATS);
            configuration.extend((!rest.is_empty()).then(|| (FORMATS.to_owned(), rest)));
        }
        return Ok(());
    };
    if kept.is_none() {
        configuration.entry(COLUMN_MAPPING.into()).or_insert_with(|| "name".into());
    }
    if compat == Compat::V3 {
        configuration.entry(row_tracking::ENABLED.into()).or_insert_with(|| "true".into());
    }
    Ok(())
}

/// Refuses a definition that breaks the rules. `old` is the one that it replaces.
pub(crate) fn check(new: &Definition, old: Option<&Definition>) -> Result<()> {
    let Some(compat) = new.iceberg_compat() else {
        if !new.has_iceberg() {
            return Ok(());
        }
        let message = "UniForm for Iceberg needs delta.enableIcebergCompatV2 or V3 to be true.";
        let kind = ErrorKind::Unsupported;
        return Err(Error::new(kind, "DELTA_UNIVERSAL_FORMAT_VIOLATION", "KD00E", message)
            .with("format", ICEBERG));
    };
    compat.check_properties(new)?;
    for (path, field) in all_fields(new.schema()) {
        compat.check_field(&path, field)?;
    }
    let before = old.map(Definition::partition_columns).unwrap_or_default();
    if !before.is_empty() && before != new.partition_columns() {
        return Err(compat.violation(
            "DELTA_ICEBERG_COMPAT_VIOLATION.REPLACE_TABLE_CHANGE_PARTITION_NAMES",
            &format!("needs the table to stay partitioned by {}.", before.join(", ")),
        ));
    }
    Ok(())
}

/// Whether Iceberg reads old files after this widening.
fn is_promotion(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (DataType::Decimal { scale: from, .. }, DataType::Decimal { scale: to, .. }) => from == to,
        (DataType::Float, DataType::Double) => true,
        _ => (from.is_integral() && to.is_integral()) || to.without_lengths().is_string(),
    }
}

/// Whether SQL text is one number, one quoted value with or without a type, or a constant's name.
fn is_literal(sql: &str) -> bool {
    let sql = sql.trim().to_ascii_uppercase();
    let quoted = sql.trim_start_matches(|c: char| c.is_ascii_alphabetic() || " _".contains(c));
    let is_quoted = |quote: char| {
        let inner = quoted.strip_prefix(quote).and_then(|rest| rest.strip_suffix(quote));
        let escapes = ["\\\\".to_owned(), format!("\\{quote}"), format!("{quote}{quote}")];
        inner.is_some_and(|inner| {
            !escapes.iter().fold(inner.to_owned(), |rest, it| rest.replace(it, "")).contains(quote)
        })
    };
    let number = sql.trim_end_matches(['L', 'S', 'Y', 'F', 'D', 'B']);
    ["NULL", "TRUE", "FALSE"].contains(&sql.as_str())
        || number.parse::<f64>().is_ok_and(f64::is_finite)
        || is_quoted('\'')
        || is_quoted('"')
}
