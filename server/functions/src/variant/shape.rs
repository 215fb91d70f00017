//! `schema_of_variant` and its aggregate.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType as Arrow, Field, FieldRef};
use datafusion::common::Result as DataFusionResult;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Signature, Volatility};
use deltawire_types::variant::{Builder, Member, Value, Variants, VariantsBuilder, unknown_type};
use deltawire_types::{DataType, Result, ScalarValue, quote_if_needed};
use itertools::Itertools;

use super::expect_variant;
use super::text::shortest;
use crate::Typed;
use crate::aggregate::Scope;
use crate::call::Call;
use crate::coercion::is_datetime;
use crate::decimal::Digits;
use crate::input::Input;

/// The narrowest type that holds every value seen.
#[derive(Debug, Default, PartialEq)]
enum Shape {
    #[default]
    Void,
    /// `VARIANT` for values that have nothing in common.
    Scalar(DataType),
    Uuid,
    Array(Box<Shape>),
    Object(BTreeMap<String, Shape>),
}

/// Gives the shape of a value that is neither an array nor an object.
type Leaf = fn(Value) -> Result<Shape>;

pub(super) fn kernel(input: &Input) -> Result<ArrayRef> {
    let array = input.array(0)?;
    input.map_text(|row, out| {
        let mut shape = Shape::Void;
        shape.absorb_rows(&array, row..row + 1, Shape::of_scalar)?;
        *out = shape.to_string();
        Ok(())
    })
}

pub(super) fn resolve_aggregate(call: Call, scope: Scope) -> Result<Typed> {
    let [value] = expect_variant(call)?.into_args()?;
    let function = merged_shapes();
    let expr = scope.without_distinct().apply_afresh(function, vec![value.expr]);
    Ok(Typed::new(expr, DataType::String, false))
}

impl Shape {
    fn of_scalar(value: Value) -> Result<Self> {
        Ok(Self::Scalar(match value {
            Value::Boolean(_) => DataType::Boolean,
            Value::Integer(_) => DataType::Long,
            Value::Float(_) => DataType::Float,
            Value::Double(_) => DataType::Double,
            Value::Decimal(digits, scale) => {
                let (digits, scale) = shortest(digits, scale);
                let count = digits.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
                DataType::Decimal { precision: count.max(scale), scale: scale as i8 }
            }
            Value::Date(_) => DataType::Date,
            Value::Timestamp(_) => DataType::Timestamp,
            Value::TimestampNtz(_) => DataType::TimestampNtz,
            Value::String(_) => DataType::String,
            Value::Binary(_) => DataType::Binary,
            Value::Uuid(_) => return Ok(Self::Uuid),
            Value::Foreign(id, _) => return Err(unknown_type(id)),
            Value::Null | Value::Array(_) | Value::Object(_) => return Ok(Self::Void),
        }))
    }

    /// Writes a value of this shape, but with the name of its type in place of each SQL scalar.
    fn save(&self, out: &mut Builder) -> Result<()> {
        let mark = out.mark();
        match self {
            Self::Void => out.write(Value::Null),
            Self::Scalar(data_type) => out.write(Value::String(&data_type.json_name())),
            Self::Uuid => out.write(Value::Uuid(&[0; 16])),
            Self::Array(element) => {
                out.element();
                element.save(out)?;
                out.end_array(mark)
            }
            Self::Object(members) => {
                for (name, shape) in members {
                    out.member(name);
                    shape.save(out)?;
                }
                out.end_object(mark)
            }
        }
    }

    fn of_saved(value: Value) -> Result<Self> {
        match value {
            Value::String(name) => DataType::from_json(&name.into()).map(Self::Scalar),
            other => Self::of_scalar(other),
        }
    }

    fn absorb_rows(
        &mut self,
        array: &ArrayRef,
        rows: std::ops::Range<usize>,
        leaf: Leaf,
    ) -> Result<()> {
        let variants = Variants::of(array)?;
        for variant in rows.filter_map(|row| variants.get(row).transpose()) {
            self.absorb(variant?.read()?, leaf)?;
        }
        Ok(())
    }

    fn absorb(&mut self, value: Value, leaf: Leaf) -> Result<()> {
        match (&mut *self, value) {
            (_, Value::Null) => {}
            (Self::Void, Value::Array(_) | Value::Object(_)) => {
                *self = match value {
                    Value::Array(_) => Self::Array(Box::default()),
                    _ => Self::Object(BTreeMap::new()),
                };
                self.absorb(value, leaf)?;
            }
            (Self::Array(shape), Value::Array(elements)) => {
                for element in elements.iter() {
                    shape.absorb(element?.read()?, leaf)?;
                }
            }
            (Self::Object(shapes), Value::Object(members)) => {
                for member in members.iter()? {
                    let Member { name, value, .. } = member?;
                    let shape = match shapes.get_mut(name) {
                        Some(shape) => shape,
                        None => shapes.entry(name.to_owned()).or_default(),
                    };
                    shape.absorb(value.read()?, leaf)?;
                }
            }
            (known, _) => {
                *known = match (&*known, leaf(value)?) {
                    (known, seen) if *known == Self::Void || *known == seen => seen,
                    (Self::Scalar(known), Self::Scalar(seen)) => Self::Scalar(wider(known, &seen)),
                    _ => Self::Scalar(DataType::Variant),
                };
            }
        }
        Ok(())
    }

    fn size(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Array(element) => element.size(),
                Self::Object(members) => {
                    members.iter().map(|(name, it)| name.len() + it.size()).sum()
                }
                _ => 0,
            }
    }
}

/// For two types that differ.
fn wider(left: &DataType, right: &DataType) -> DataType {
    use DataType::{Double, Float, Long, Timestamp, TimestampNtz, Variant};
    if let Some((left, right)) = Digits::of(left).zip(Digits::of(right)) {
        let both = Digits::new(left.whole().max(right.whole()), left.scale.max(right.scale));
        return if both.is_allowed() { both.bounded() } else { Double };
    }
    match (left, right) {
        (Long, Float) | (Float, Long) => Float,
        _ if left.is_numeric() && right.is_numeric() => Double,
        _ if !is_datetime(left) || !is_datetime(right) => Variant,
        (Timestamp, _) | (_, Timestamp) => Timestamp,
        _ => TimestampNtz,
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => f.write_str("VOID"),
            Self::Scalar(data_type) => data_type.fmt(f),
            Self::Uuid => f.write_str("UUID"),
            Self::Array(element) => write!(f, "ARRAY<{element}>"),
            Self::Object(members) => {
                let members =
                    members.iter().sorted_by(|a, b| a.0.encode_utf16().cmp(b.0.encode_utf16()));
                let members = members.format_with(", ", |(name, shape), write| {
                    write(&format_args!("{}: {shape}", quote_if_needed(name)))
                });
                write!(f, "OBJECT<{members}>")
            }
        }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Merged(Signature);

pub(crate) fn merged_shapes() -> Arc<datafusion::logical_expr::AggregateUDF> {
    Arc::new(Merged(Signature::any(1, Volatility::Immutable)).into())
}

impl AggregateUDFImpl for Merged {
    fn name(&self) -> &str {
        "schema_of_variant_agg"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[Arrow]) -> DataFusionResult<Arrow> {
        Ok(DataType::String.to_arrow())
    }

    fn default_value(&self, _: &Arrow) -> DataFusionResult<ScalarValue> {
        Shape::Void.evaluate()
    }

    fn state_fields(&self, args: StateFieldsArgs) -> DataFusionResult<Vec<FieldRef>> {
        let name = format!("{}[shape]", args.name);
        Ok(vec![Arc::new(Field::new(name, DataType::Variant.to_arrow(), true))])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> DataFusionResult<Box<dyn Accumulator>> {
        Ok(Box::new(Shape::Void))
    }
}

impl Accumulator for Shape {
    fn update_batch(&mut self, values: &[ArrayRef]) -> DataFusionResult<()> {
        Ok(values.iter().try_for_each(|it| self.absorb_rows(it, 0..it.len(), Self::of_scalar))?)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> DataFusionResult<()> {
        Ok(states.iter().try_for_each(|it| self.absorb_rows(it, 0..it.len(), Self::of_saved))?)
    }

    fn state(&mut self) -> DataFusionResult<Vec<ScalarValue>> {
        let mut saved = VariantsBuilder::new(1);
        saved.push(|out| self.save(out))?;
        Ok(vec![ScalarValue::try_from_array(&saved.finish()?, 0)?])
    }

    fn evaluate(&mut self) -> DataFusionResult<ScalarValue> {
        Ok(ScalarValue::Utf8View(Some(self.to_string())))
    }

    fn size(&self) -> usize {
        Self::size(self)
    }
}
