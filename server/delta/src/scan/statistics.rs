//! What a scan tells the planner about its rows.

use arrow::datatypes::Schema;
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, Statistics};
use deltawire_types::{DataType, ScalarValue};
use serde_json::Value;

use super::{Bounds, RowMask, ScanFile, ScanSpec, Selection};
use crate::actions::Add;
use crate::{partition_value, physical_name};

/// Beyond this many files, parsing their statistics would cost a short query more than it gains.
pub const MAX_FILES_FOR_BOUNDS: usize = 512;
const GUESSED_STORED_VALUE_BYTES: usize = 6;
const GUESSED_VARIABLE_VALUE_BYTES: usize = 32;

/// Only the row count can be exact, and it leaves out deleted rows.
pub fn estimate(table: &Schema, selection: &Selection, columns: &[usize]) -> Statistics {
    let guess = |file: &ScanFile| {
        file.size as usize / (GUESSED_STORED_VALUE_BYTES * table.fields().len().max(1)) + 1
    };
    let counts = selection.files.iter().map(|file| {
        live_rows(file).map_or_else(|| Precision::Inexact(guess(file)), Precision::Exact)
    });
    let rows = counts.fold(Precision::Exact(0), |sum, rows| sum.add(&rows));
    let column = |at: &usize| {
        let width = table.fields().get(*at).and_then(|field| field.data_type().primitive_width());
        let width = Precision::Inexact(width.unwrap_or(GUESSED_VARIABLE_VALUE_BYTES));
        let mut column = ColumnStatistics::new_unknown();
        column.byte_size = rows.multiply(&width);
        if let (Some(distinct), Some(rows)) = (selection.distinct_counts.get(at), rows.get_value())
        {
            column.distinct_count = Precision::Inexact(*distinct.min(rows).max(&1));
        }
        // DataFusion takes equal bounds for a constant column, even if it also holds NULL.
        if let Some((min, max)) = selection.bounds.get(at).filter(|(min, max)| min < max) {
            column.min_value = Precision::Inexact(min.clone());
            column.max_value = Precision::Inexact(max.clone());
        }
        column
    };
    let column_statistics: Vec<_> = columns.iter().map(column).collect();
    let total_byte_size =
        column_statistics.iter().fold(Precision::Inexact(0), |sum, c| sum.add(&c.byte_size));
    Statistics { num_rows: rows, total_byte_size, column_statistics }
}

fn live_rows(file: &ScanFile) -> Option<usize> {
    let deleted = file.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality);
    let live = || file.rows?.checked_sub(deleted.try_into().ok()?);
    let rows = match &file.mask {
        None => live()?,
        Some(RowMask::Only(rows)) => rows.len(),
        Some(RowMask::Except(rows)) => live()?.checked_sub(rows.len())?,
    };
    rows.try_into().ok()
}

/// Bounds of the integer and date columns for which every file has them, and whether they are tight.
pub fn bounds(spec: &ScanSpec, adds: &[Add]) -> (Bounds, bool) {
    let parse = |add: &Add| serde_json::from_str::<Value>(add.stats.as_ref()?).ok();
    let few = adds.len() <= MAX_FILES_FOR_BOUNDS;
    let Some(stats) = few.then(|| adds.iter().map(parse).collect::<Option<Vec<_>>>()).flatten()
    else {
        return (Bounds::new(), false);
    };
    let wanted = |data_type: &DataType| data_type.is_integral() || *data_type == DataType::Date;
    let fields = spec.schema.iter().enumerate().filter(|(_, field)| wanted(&field.data_type));
    let column = fields.filter_map(|(at, field)| {
        let values = |side: &str| -> Option<Vec<ScalarValue>> {
            let value = |stats: &Value| {
                let text = stats.get(side)?.get(physical_name(field, spec.mapping))?.to_string();
                let zone = partition_value::utc().ok()?;
                let value =
                    partition_value::parse(Some(text.trim_matches('"')), &field.data_type, zone);
                value.ok().filter(|value| !value.is_null())
            };
            stats.iter().map(value).collect()
        };
        let min = values("minValues")?.into_iter().reduce(|a, b| if b < a { b } else { a })?;
        let max = values("maxValues")?.into_iter().reduce(|a, b| if b > a { b } else { a })?;
        Some((at, (min, max)))
    });
    let is_tight = |stats: &Value| stats.get("tightBounds").is_none_or(|it| *it == true);
    (column.collect(), stats.iter().all(is_tight))
}
