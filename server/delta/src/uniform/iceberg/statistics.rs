//! The statistics of Delta's files as Iceberg's metrics. Each is true, or else it is left out.

use apache_avro::types::Value;
use arrow::array::StringArray;
use deltawire_types::{DataType, Result, ScalarValue, StructType};
use serde::Deserialize;

use super::datum::Datum;
use crate::actions::Add;
use crate::files::{Figures, Side, StatisticsColumn, bounds, figures};
use crate::schema::TYPE_CHANGES_KEY;
use crate::{ColumnMapping, field_id, physical_name};

/// Those of one file, by field id.
#[derive(Clone, Default)]
pub(super) struct Metrics {
    pub(super) values: Vec<(i32, Value)>,
    pub(super) nulls: Vec<(i32, Value)>,
    pub(super) lower: Vec<(i32, Value)>,
    pub(super) upper: Vec<(i32, Value)>,
}

pub(super) fn of(files: &[Add], schema: &StructType) -> Result<Vec<Metrics>> {
    let mut metrics = vec![Metrics::default(); files.len()];
    let texts: Vec<_> = files.iter().map(usable).collect();
    for (id, column) in leaves(schema, &[]) {
        let name = column.physical_path.last().map_or("", String::as_str);
        let read = |json| Some(figures(json, &column.physical_path));
        let found = texts.iter().map(|json| json.filter(|it| it.contains(name)).and_then(read));
        let found: Vec<Figures> = found.map(Option::unwrap_or_default).collect();
        let least: StringArray = found.iter().map(|it| it.least.as_deref()).collect();
        let greatest: StringArray = found.iter().map(|it| it.greatest.as_deref()).collect();
        let lower = bounds(&least, &column, Side::Lower)?;
        let upper = bounds(&greatest, &column, Side::Upper)?;
        for (at, (metrics, found)) in metrics.iter_mut().zip(&found).enumerate() {
            let count = |count: u64| Some((id, Value::Long(count.try_into().ok()?)));
            if let Some((rows, nulls)) = found.rows.zip(found.nulls) {
                metrics.values.extend(count(rows));
                metrics.nulls.extend(count(nulls));
            }
            let lower = Datum::of(ScalarValue::try_from_array(&lower, at)?);
            let upper = Datum::of(ScalarValue::try_from_array(&upper, at)?).map(|it| match it {
                // It may be only the start of the greatest value.
                Datum::Text(start) => Datum::Text(format!("{start}{}", char::MAX)),
                other => other,
            });
            metrics.lower.extend(lower.map(|it| (id, it.into_bound())));
            metrics.upper.extend(upper.map(|it| (id, it.into_bound())));
        }
    }
    Ok(metrics)
}

/// Tight statistics of a file with deleted rows count other rows than Iceberg's do.
fn usable(file: &Add) -> Option<&str> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Tightness {
        tight_bounds: bool,
    }
    let is_wide = |json| serde_json::from_str::<Tightness>(json).is_ok_and(|it| !it.tight_bounds);
    file.stats.as_deref().filter(|json| file.deletion_vector.is_none() || is_wide(*json))
}

fn leaves(members: &StructType, parent: &[String]) -> Vec<(i32, StatisticsColumn)> {
    let mut found = Vec::new();
    for field in members.iter() {
        let name = physical_name(field, ColumnMapping::Name).to_owned();
        let physical_path = [parent, &[name]].concat();
        match &field.data_type {
            DataType::Struct(members) => found.extend(leaves(members, &physical_path)),
            DataType::Array { .. } | DataType::Map { .. } | DataType::Variant => {}
            data_type => {
                let widened = field.metadata.contains_key(TYPE_CHANGES_KEY);
                let column =
                    StatisticsColumn { physical_path, data_type: data_type.clone(), widened };
                found.extend(field_id(field).map(|id| (id, column)));
            }
        }
    }
    found
}
