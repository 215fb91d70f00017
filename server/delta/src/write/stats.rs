//! The statistics of an `add` action. Each bound is true, or else it is left out.

use std::slice::from_ref;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType as Arrow, Field, Float32Type, Float64Type};
use chrono::{DateTime, Datelike, NaiveDate};
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::Accumulator;
use deltawire_types::{DataType, Result, ScalarValue, StructType};
use itertools::Itertools;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::ParquetMetaData;
use serde_json::Value;

use super::WriteSpec;
use crate::{partition_value, physical_name};

const STRING_PREFIX_CHARS: usize = 32;

/// Counts what Parquet's own statistics don't tell: NULL lists and maps, and NaN.
#[derive(Clone, Debug)]
pub struct Collector(Vec<Leaf>);

/// Also finds the bounds, for a file whose own statistics cannot be trusted.
pub struct Measurer {
    collector: Collector,
    /// For each leaf.
    bounds: Vec<(MinAccumulator, MaxAccumulator)>,
}

#[derive(Clone, Debug)]
struct Leaf {
    /// Its position among the file's columns, then within each struct.
    positions: Vec<usize>,
    physical_path: Vec<String>,
    data_type: Arrow,
    nulls: usize,
    has_nan: bool,
}

/// The least and the greatest value.
type Range = [Option<ScalarValue>; 2];

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Min,
    Max,
}

impl Collector {
    pub fn new(spec: &WriteSpec) -> Self {
        let stored: StructType = spec.stored_fields().map(|(_, field)| field.clone()).collect();
        let stored = DataType::Struct(stored);
        let leaf = |path: &Vec<String>| {
            let (mut positions, mut physical_path, mut inner) = (Vec::new(), Vec::new(), &stored);
            for name in path {
                let DataType::Struct(fields) = inner else { return None };
                let (position, field) = fields.find(name)?;
                positions.push(position);
                physical_path.push(physical_name(field, spec.mapping).to_owned());
                inner = &field.data_type;
            }
            let data_type = inner.to_arrow();
            let leaf = Leaf { positions, physical_path, data_type, nulls: 0, has_nan: false };
            (!matches!(inner, DataType::Struct(_))).then_some(leaf)
        };
        let leaves = spec.stats_columns.iter().filter_map(leaf);
        let leaves = leaves.sorted_by(|left, right| left.positions.cmp(&right.positions));
        Self(leaves.dedup_by(|left, right| left.positions == right.positions).collect())
    }

    pub fn observe(&mut self, batch: &RecordBatch) {
        for leaf in &mut self.0 {
            leaf.observe(leaf.column(batch));
        }
    }

    /// `column` is a position among the file's columns.
    pub fn observe_column(&mut self, column: usize, values: &ArrayRef) {
        self.leaves_of(column).for_each(|leaf| leaf.observe(Some(values)));
    }

    /// Whether it takes more than [`Self::count_nulls`] to describe a column.
    pub fn needs_values(&mut self, column: usize) -> bool {
        self.leaves_of(column).any(|leaf| {
            leaf.positions.len() > 1 || leaf.data_type.is_nested() || leaf.data_type.is_floating()
        })
    }

    pub fn count_nulls(&mut self, column: usize, nulls: usize) {
        self.leaves_of(column).for_each(|leaf| leaf.nulls += nulls);
    }

    /// Adds what a clone of the same empty collector has seen.
    pub fn absorb(&mut self, other: &Self) {
        for (leaf, other) in self.0.iter_mut().zip(&other.0) {
            leaf.nulls += other.nulls;
            leaf.has_nan |= other.has_nan;
        }
    }

    fn leaves_of(&mut self, column: usize) -> impl Iterator<Item = &mut Leaf> {
        self.0.iter_mut().filter(move |leaf| leaf.positions.first() == Some(&column))
    }

    pub fn to_json(&self, file: &ParquetMetaData) -> String {
        let bounds =
            self.0.iter().map(|leaf| [Side::Min, Side::Max].map(|it| leaf.bound(file, it)));
        self.render(file.file_metadata().num_rows(), &bounds.collect_vec(), "")
    }

    /// `bounds` has one for each leaf. `more` holds further members.
    fn render(&self, rows: i64, bounds: &[Range], more: &str) -> String {
        let section = |value: &dyn Fn(&Leaf, &Range) -> Option<String>| {
            let leaves = self.0.iter().zip(bounds);
            let entries = leaves.filter_map(|(l, b)| Some((&l.physical_path[..], value(l, b)?)));
            object(&entries.collect::<Vec<_>>())
        };
        format!(
            r#"{{"numRecords":{rows},"minValues":{},"maxValues":{},"nullCount":{}{more}}}"#,
            section(&|_, [min, _]| bound_json(min.as_ref()?, Side::Min)),
            section(&|_, [_, max]| bound_json(max.as_ref()?, Side::Max)),
            section(&|leaf, _| Some(leaf.nulls.to_string())),
        )
    }
}

impl Measurer {
    pub fn new(collector: Collector) -> Result<Self> {
        let bounds = collector.0.iter().map(|Leaf { data_type, .. }| {
            Ok((MinAccumulator::try_new(data_type)?, MaxAccumulator::try_new(data_type)?))
        });
        Ok(Self { bounds: bounds.collect::<Result<_>>()?, collector })
    }

    pub fn observe(&mut self, batch: &RecordBatch) -> Result<()> {
        self.collector.observe(batch);
        for (leaf, (min, max)) in self.collector.0.iter().zip(&mut self.bounds) {
            let has_bounds = leaf.data_type.is_primitive() || leaf.data_type == Arrow::Utf8View;
            if let Some(values) = leaf.values(leaf.column(batch)).0.filter(|_| has_bounds) {
                min.update_batch(from_ref(values))?;
                max.update_batch(from_ref(values))?;
            }
        }
        Ok(())
    }

    /// `tight` is false if some of the rows are deleted.
    pub fn into_json(mut self, rows: i64, tight: bool) -> String {
        let bounds = self.collector.0.iter().zip(&mut self.bounds).map(|(leaf, (min, max))| {
            [min.evaluate(), max.evaluate()].map(|it| it.ok().filter(|_| !leaf.has_nan))
        });
        let more = if tight { "" } else { r#","tightBounds":false"# };
        self.collector.render(rows, &bounds.collect_vec(), more)
    }
}

impl Leaf {
    fn column<'a>(&self, batch: &'a RecordBatch) -> Option<&'a ArrayRef> {
        batch.columns().get(*self.positions.first()?)
    }

    fn observe(&mut self, column: Option<&ArrayRef>) {
        let (values, nulls) = self.values(column);
        self.nulls += nulls.map_or(0, |nulls| nulls.null_count());
        self.has_nan = self.has_nan || values.is_some_and(has_nan);
    }

    /// Its array within its column, and where it or a struct around it is NULL.
    fn values<'a>(&self, top: Option<&'a ArrayRef>) -> (Option<&'a ArrayRef>, Option<NullBuffer>) {
        let (mut columns, mut nulls, mut values) = (top.map_or(&[][..], from_ref), None, None);
        for position in [0].iter().chain(self.positions.iter().skip(1)) {
            let Some(column) = columns.get(*position) else { break };
            nulls = NullBuffer::union(nulls.as_ref(), column.logical_nulls().as_ref());
            columns = column.as_struct_opt().map_or(&[], |fields| fields.columns());
            values = Some(column);
        }
        (values, nulls)
    }

    fn bound(&self, file: &ParquetMetaData, side: Side) -> Option<ScalarValue> {
        if self.has_nan {
            return None;
        }
        let schema = file.file_metadata().schema_descr();
        let column =
            schema.columns().iter().position(|c| c.path().parts() == self.physical_path)?;
        let field = Field::new("", self.data_type.clone(), true);
        let converter = StatisticsConverter::from_column_index(column, &field, schema).ok()?;
        let groups = file.row_groups().iter().filter(|group| {
            let nulls = group.column(column).statistics().and_then(|stats| stats.null_count_opt());
            nulls != u64::try_from(group.num_rows()).ok()
        });
        let bounds = match side {
            Side::Min => converter.row_group_mins(groups),
            Side::Max => converter.row_group_maxes(groups),
        };
        let bounds = bounds.ok().filter(|bounds| bounds.null_count() == 0)?;
        let bounds = (0..bounds.len()).map(|at| ScalarValue::try_from_array(&bounds, at).ok());
        let outer = |a, b| if (b < a) == (side == Side::Min) { b } else { a };
        bounds.collect::<Option<Vec<_>>>()?.into_iter().reduce(outer)
    }
}

fn has_nan(values: &ArrayRef) -> bool {
    if let Some(values) = values.as_primitive_opt::<Float64Type>() {
        return values.iter().flatten().any(f64::is_nan);
    }
    values.as_primitive_opt::<Float32Type>().is_some_and(|v| v.iter().flatten().any(f32::is_nan))
}

/// JSON text, as a decimal would lose digits in a parsed number.
fn bound_json(bound: &ScalarValue, side: Side) -> Option<String> {
    use ScalarValue as V;
    let finite = |number: f64| number.is_finite().then(|| Value::from(number).to_string());
    let four_digits = |year: i32| (1..=9999).contains(&year);
    let text = match bound {
        V::Int8(_) | V::Int16(_) | V::Int32(_) | V::Int64(_) | V::Decimal128(..) => {
            return partition_value::format(bound).ok()?;
        }
        // Widened, so that the bound still holds if the column becomes a DOUBLE.
        V::Float32(number) => return finite(f64::from((*number)?)),
        V::Float64(number) => return finite((*number)?),
        V::Utf8View(text) => string_bound(text.as_ref()?, side),
        V::Date32(days) => {
            NaiveDate::from_epoch_days((*days)?).filter(|day| four_digits(day.year()))?.to_string()
        }
        V::TimestampMicrosecond(micros, zone) => {
            let rounded = (*micros)?.checked_add(if side == Side::Max { 999 } else { 0 })?;
            let moment = DateTime::from_timestamp_millis(rounded.div_euclid(1000))
                .filter(|moment| four_digits(moment.year()))?;
            let suffix = if zone.is_some() { "Z" } else { "" };
            format!("{}{suffix}", moment.format("%Y-%m-%dT%H:%M:%S%.3f"))
        }
        _ => return None,
    };
    Some(Value::from(text).to_string())
}

/// A shortened maximum ends in a character above the one that it replaces.
fn string_bound(text: &str, side: Side) -> String {
    let mut chars = text.chars();
    let mut bound: String = chars.by_ref().take(STRING_PREFIX_CHARS).collect();
    if side == Side::Max {
        for dropped in chars {
            bound.push(if dropped < '\x7f' { '\x7f' } else { char::MAX });
            if dropped != char::MAX {
                break;
            }
        }
    }
    bound
}

/// Entries whose paths begin alike must be neighbours.
fn object(entries: &[(&[String], String)]) -> String {
    let members = entries.chunk_by(|left, right| left.0.first() == right.0.first());
    let members = members.filter_map(|member| {
        let (path, value) = member.first()?;
        let (name, rest) = path.split_first()?;
        let inner = member.iter().filter_map(|(path, value)| Some((path.get(1..)?, value.clone())));
        let value = if rest.is_empty() { value.clone() } else { object(&inner.collect_vec()) };
        Some(format!("{}:{value}", Value::from(name.as_str())))
    });
    format!("{{{}}}", members.format(","))
}
