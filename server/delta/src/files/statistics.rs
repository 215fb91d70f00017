//! One column's statistics over a run of files, loosened until they are true bounds.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanBufferBuilder, StringArray, StringBuilder, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::{Decimal128Type, Float32Type, Float64Type, TimestampMicrosecondType};
use deltawire_types::{DataType, Result};

use super::packed::Texts;
use super::stats_json::figures;

/// Until 1972 some zones had offsets with seconds, which writers have dropped from statistics.
const WHOLE_MINUTE_ZONES_SINCE_MICROS: i64 = 3 * 365 * 86_400 * 1_000_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct StatisticsColumn {
    pub(crate) physical_path: Vec<String>,
    pub(crate) data_type: DataType,
    /// Whether older files hold a narrower type.
    pub(crate) widened: bool,
}

/// A NULL bound is unknown. The upper bound of a string may be only a prefix of the true one.
#[derive(Debug)]
pub(crate) struct ColumnStatistics {
    pub(crate) lower: ArrayRef,
    pub(crate) upper: ArrayRef,
    pub(crate) may_have_nulls: BooleanBuffer,
    pub(crate) may_have_values: BooleanBuffer,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Lower,
    Upper,
}

impl ColumnStatistics {
    /// Statistics that cannot be read count as missing.
    pub(super) fn parse(stats: &Texts, rows: usize, column: &StatisticsColumn) -> Result<Self> {
        let (mut lower, mut upper) = (StringBuilder::new(), StringBuilder::new());
        let mut may_have_nulls = BooleanBufferBuilder::new(rows);
        let mut may_have_values = BooleanBufferBuilder::new(rows);
        let mut stats = stats.reader();
        for row in 0..rows {
            let file = stats.get(row).map(|json| figures(json, &column.physical_path));
            let file = file.unwrap_or_default();
            lower.append_option(file.least);
            upper.append_option(file.greatest);
            may_have_nulls.append(file.nulls != Some(0));
            may_have_values.append(file.nulls.is_none() || file.nulls != file.rows);
        }
        Ok(Self {
            lower: bounds(&lower.finish(), column, Side::Lower)?,
            upper: bounds(&upper.finish(), column, Side::Upper)?,
            may_have_nulls: may_have_nulls.finish(),
            may_have_values: may_have_values.finish(),
        })
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.lower.get_array_memory_size() + self.upper.get_array_memory_size()
    }
}

pub(crate) fn bounds(
    texts: &StringArray,
    column: &StatisticsColumn,
    side: Side,
) -> Result<ArrayRef> {
    let arrow_type = column.data_type.to_arrow();
    let typed = || cast(texts, &arrow_type);
    Ok(match &column.data_type {
        DataType::String if side == Side::Upper => {
            // Writers end a shortened maximum with this character, which is not the highest.
            let prefixes = texts.iter().map(|text| Some(text?.trim_end_matches('\u{FFFD}')));
            cast(&prefixes.collect::<StringArray>(), &arrow_type)?
        }
        DataType::String | DataType::Date | DataType::Boolean => typed()?,
        integer if integer.is_integral() => typed()?,
        DataType::Decimal { .. } => {
            // Some writers pass decimals through a double.
            let loosen = |digits: i128| {
                let slack = digits.saturating_abs() / 10_i128.pow(15);
                digits.saturating_add(if side == Side::Upper { slack } else { -slack })
            };
            let loose =
                typed()?.as_primitive::<Decimal128Type>().unary::<_, Decimal128Type>(loosen);
            Arc::new(loose.with_data_type(arrow_type))
        }
        DataType::Timestamp | DataType::TimestampNtz => {
            let loosen = |micros: i64| {
                let slack = if micros < WHOLE_MINUTE_ZONES_SINCE_MICROS { 60_000_000 } else { 0 };
                // Statistics are cut to milliseconds.
                micros.saturating_add(if side == Side::Upper { slack + 999 } else { -slack })
            };
            let exact = typed()?;
            let exact = exact.as_primitive::<TimestampMicrosecondType>();
            Arc::new(exact.unary::<_, TimestampMicrosecondType>(loosen).with_data_type(arrow_type))
        }
        // A maximum may leave out NaN, which is greater than all, so floats have a lower bound
        // only.
        DataType::Float if side == Side::Lower => {
            let loosen = |low: f32| (!low.is_nan()).then_some(if low == 0.0 { -0.0 } else { low });
            Arc::new(typed()?.as_primitive::<Float32Type>().unary_opt::<_, Float32Type>(loosen))
        }
        DataType::Double if side == Side::Lower => {
            let loosen = |low: f64| {
                // The digits may be those of a FLOAT, which stand for a slightly different number.
                let low =
                    if column.widened { low.min((low as f32).next_down().into()) } else { low };
                (!low.is_nan()).then_some(if low == 0.0 { -0.0 } else { low })
            };
            Arc::new(typed()?.as_primitive::<Float64Type>().unary_opt::<_, Float64Type>(loosen))
        }
        _ => new_null_array(&arrow_type, texts.len()),
    })
}
