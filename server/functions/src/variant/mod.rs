//! The functions and casts of `VARIANT`.
//!
//! `variant_get` is two calls: `path` finds the part and `CAST` converts it. A scan can then take
//! over the first, and read only the columns that hold that part.

mod from_sql;
mod parse;
mod path;
mod shape;
mod text;
mod to_sql;

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use deltawire_types::variant::{Value, Variants};
use deltawire_types::{DataType, Result};
pub(crate) use from_sql::from_sql;
pub(crate) use parse::write_variant;
pub use path::variant_part;
pub(crate) use shape::merged_shapes;
pub(crate) use text::json_texts;
pub(crate) use to_sql::to_sql;

use crate::call::Call;
use crate::input::Input;
use crate::registry::Function;
use crate::{Mode, Typed, errors};

pub(crate) const FUNCTIONS: &[Function] = &[
    Function::custom("parse_json", 1..=1, |call| expect_text(call, 0)?.finish(DataType::Variant))
        .aliases(&["try_parse_json"])
        .kernel(parse::kernel)
        .fails_if(|binding| binding.settings.mode != Mode::Try),
    Function::custom("variant_get", 2..=3, path::resolve).aliases(&["try_variant_get"]),
    path::PART,
    Function::custom("is_variant_null", 1..=1, |call| {
        Ok(expect_variant(call)?.finish(DataType::Boolean)?.with_nullable(false))
    })
    .kernel(is_variant_null),
    Function::custom("to_variant_object", 1..=1, resolve_to_object)
        .kernel(|input| from_sql(&input.array(0)?, input.data_type(0), Mode::Ansi))
        .fails(),
    Function::custom("schema_of_variant", 1..=1, |call| {
        expect_variant(call)?.finish(DataType::String)
    })
    .kernel(shape::kernel),
    Function::aggregate("schema_of_variant_agg", 1..=1, shape::resolve_aggregate),
];

/// Whether a variant can hold values of this type. Only with `objects` do structs and maps count.
pub(crate) fn holds(data_type: &DataType, objects: bool) -> bool {
    use DataType::{Binary, Boolean, Date, Timestamp, TimestampNtz, Variant};
    match data_type {
        DataType::Array { element, .. } => holds(element, objects),
        DataType::Map { key, value, .. } => objects && key.is_string() && holds(value, objects),
        DataType::Struct(fields) => objects && fields.iter().all(|it| holds(&it.data_type, true)),
        Binary | Boolean | Date | Timestamp | TimestampNtz | Variant => true,
        other => other.is_numeric() || other.is_string(),
    }
}

/// Unlike most functions, those of JSON turn no other type into a string.
pub(crate) fn expect_text(call: Call, index: usize) -> Result<Call> {
    match call.data_type(index) {
        DataType::Null => call.cast(index, &DataType::String),
        found if found.is_string() => Ok(call),
        _ => Err(call.wrong_type(index, DataType::String)),
    }
}

pub(crate) fn expect_variant(call: Call) -> Result<Call> {
    match call.data_type(0) {
        DataType::Null | DataType::Variant => call.cast(0, &DataType::Variant),
        _ => Err(call.wrong_type(0, DataType::Variant)),
    }
}

fn is_variant_null(input: &Input) -> Result<ArrayRef> {
    let array = input.array(0)?;
    let variants = Variants::of(&array)?;
    let is_null = |row| match variants.get(row)? {
        Some(variant) => Ok(Some(matches!(variant.read()?, Value::Null))),
        None => Ok(Some(false)),
    };
    Ok(Arc::new((0..input.rows).map(is_null).collect::<Result<BooleanArray>>()?))
}

fn resolve_to_object(call: Call) -> Result<Typed> {
    let from = call.data_type(0);
    if from.is_nested() && holds(from, true) {
        return call.finish(DataType::Variant);
    }
    let problem = format_args!("{from} cannot become a VARIANT object or array");
    Err(call
        .mismatch("DATATYPE_MISMATCH.CAST_WITHOUT_SUGGESTION", problem)
        .with("srcType", errors::quoted(from))
        .with("targetType", errors::quoted(DataType::Variant)))
}
