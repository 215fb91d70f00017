//! Building and inspecting structs, arrays and maps.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, UInt32Array, new_empty_array};
use arrow::compute::{interleave, take};
use deltawire_types::{DataType, Result, ScalarValue, StructField};
use itertools::Itertools;

use super::bytes::map_bytes;
use super::comparison::{collated_comparator, comparator, normalize};
use super::map::without_repeated_keys;
use crate::call::{Call, Param};
use crate::coercion::common_type;
use crate::input::{Input, is_valid, row_mask};
use crate::nested::{Entries, build_struct};
use crate::nested::{FROM_FUNCTION, limit_elements};
use crate::registry::{Function, MANY};
use crate::statement::afford;
use crate::{Mode, Typed, collation};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::custom("named_struct", 0..=MANY, resolve_struct).kernel(|input| {
        Ok(Arc::new(build_struct(input.result, input.arrays()?, None, input.rows)?))
    }),
    Function::custom("array", 0..=MANY, resolve_array).kernel(array),
    Function::custom("map", 0..=MANY, resolve_map).kernel(map).fails(),
    Function::custom("size", 1..=1, resolve_size).aliases(&["cardinality"]).kernel(size),
    Function::custom("array_size", 1..=1, |call| call.expect_array(0)?.finish(DataType::Integer))
        .kernel(size),
    Function::custom("array_contains", 2..=2, resolve_contains).kernel(contains),
    Function::custom("map_keys", 1..=1, |call| resolve_map_part(call, true))
        .kernel(|input| map_part(input, 0)),
    Function::custom("map_values", 1..=1, |call| resolve_map_part(call, false))
        .kernel(|input| map_part(input, 1)),
    Function::custom("sort_array", 1..=2, resolve_sort).kernel(sort),
    Function::custom("reverse", 1..=1, |call| match call.data_type(0) {
        DataType::Array { .. } => call.finish_alike(),
        _ => call.expect(0, Param::StrOrBinary)?.finish_alike(),
    })
    .kernel(reverse),
    Function::custom("concat", 0..=MANY, resolve_concat).kernel(concat),
];

fn in_pairs(call: &Call) -> Result<()> {
    if call.args.len().is_multiple_of(2) {
        Ok(())
    } else {
        Err(call.wrong_count("an even number of"))
    }
}

fn resolve_struct(mut call: Call) -> Result<Typed> {
    in_pairs(&call)?;
    let field = |(name, value): (&Typed, &Typed)| match name.constant()? {
        Some(ScalarValue::Utf8View(Some(name))) => {
            Ok(StructField::new(name, value.data_type.clone(), value.nullable))
        }
        Some(ScalarValue::Utf8View(None)) => {
            Err(call.mismatch("DATATYPE_MISMATCH.UNEXPECTED_NULL", "a field name is NULL"))
        }
        _ => Err(call.mismatch(
            "DATATYPE_MISMATCH.CREATE_NAMED_STRUCT_WITHOUT_FOLDABLE_STRING",
            "field names must be constant strings",
        )),
    };
    let fields = call.args.iter().tuples().map(field).collect::<Result<_>>()?;
    call.args = call.args.into_iter().skip(1).step_by(2).collect();
    Ok(call.finish(DataType::Struct(fields))?.with_nullable(false))
}

fn resolve_array(call: Call) -> Result<Typed> {
    let (call, element) = call.unify_all()?;
    let result = DataType::Array { element: element.into(), contains_null: call.any_nullable() };
    Ok(call.finish(result)?.with_nullable(false))
}

/// The values of some arguments, row after row.
fn row_major(input: &Input, indices: impl Iterator<Item = usize>) -> Result<ArrayRef> {
    let columns: Vec<&dyn Array> =
        indices.map(|index| input.raw(index).map(AsRef::as_ref)).try_collect()?;
    if columns.is_empty() {
        return Ok(new_empty_array(&DataType::Null.to_arrow()));
    }
    let masks = columns.iter().map(|column| row_mask(*column)).collect_vec();
    let cells =
        (0..input.rows).flat_map(|row| masks.iter().map(move |mask| row & mask).enumerate());
    Ok(interleave(&columns, &cells.collect_vec())?)
}

fn array(input: &Input) -> Result<ArrayRef> {
    let elements = row_major(input, 0..input.count())?;
    Entries::new(vec![input.count(); input.rows], None, vec![elements])?.into_array(input.result)
}

fn resolve_map(call: Call) -> Result<Typed> {
    in_pairs(&call)?;
    let count = call.args.len();
    let (call, key) =
        call.unify((0..count).step_by(2), "DATATYPE_MISMATCH.CREATE_MAP_KEY_DIFF_TYPES")?;
    let (call, value) =
        call.unify((1..count).step_by(2), "DATATYPE_MISMATCH.CREATE_MAP_VALUE_DIFF_TYPES")?;
    let value_contains_null = call.args.iter().skip(1).step_by(2).any(|value| value.nullable);
    let (ctx, result) = (call.ctx, call.map_of(key, value, value_contains_null)?);
    let map = call.finish(result)?.with_nullable(false);
    Ok(if count > 2 { without_repeated_keys(ctx, map) } else { map })
}

fn map(input: &Input) -> Result<ArrayRef> {
    let keys = normalize(&row_major(input, (0..input.count()).step_by(2))?)?;
    let values = row_major(input, (1..input.count()).step_by(2))?;
    Entries::new(vec![input.count() / 2; input.rows], None, vec![keys, values])?
        .into_array(input.result)
}

/// Without ANSI mode the size of NULL is -1.
fn resolve_size(call: Call) -> Result<Typed> {
    let (ctx, mode) = (call.ctx, call.mode);
    let size = match call.data_type(0) {
        DataType::Array { .. } | DataType::Map { .. } => call.finish(DataType::Integer)?,
        DataType::Null => Typed::null(&DataType::Integer)?,
        _ => return Err(call.wrong_type(0, "ARRAY or MAP")),
    };
    if mode == Mode::Legacy {
        crate::call(ctx, "coalesce", vec![size, Typed::literal(-1)])
    } else {
        Ok(size)
    }
}

fn size(input: &Input) -> Result<ArrayRef> {
    let entries = Entries::of(&input.array(0)?)?;
    input.map(|row| Ok(Some(entries.range(row).len() as i32)))
}

fn resolve_contains(call: Call) -> Result<Typed> {
    if call.args.iter().any(|arg| arg.data_type == DataType::Null) {
        return Err(
            call.mismatch("DATATYPE_MISMATCH.NULL_TYPE", "an argument is a NULL without a type")
        );
    }
    let DataType::Array { element, contains_null } = call.data_type(0).clone() else {
        return Err(call.wrong_type(0, "ARRAY"));
    };
    let Some(common) = common_type(call.ctx, &element, call.data_type(1), false) else {
        let problem = format_args!("the array holds {element}, not {}", call.data_type(1));
        return Err(call.mismatch("DATATYPE_MISMATCH.ARRAY_FUNCTION_DIFF_TYPES", problem));
    };
    call.require_ordering(&common)?;
    let nullable = contains_null || call.any_nullable();
    let call = call.cast(1, &common)?.cast(0, &DataType::array(common))?;
    Ok(call.finish(DataType::Boolean)?.with_nullable(nullable))
}

fn contains(input: &Input) -> Result<ArrayRef> {
    let (entries, wanted) = (Entries::of(input.raw(0)?)?, input.raw(1)?);
    let (array_mask, wanted_mask) = (row_mask(input.raw(0)?), row_mask(wanted));
    let order = collated_comparator(entries.child(0)?, wanted, input.data_type(1))?;
    let present = entries.child(0)?.logical_nulls();
    let nulls = input.nulls();
    let search = |row: usize| {
        let mut range = entries.range(row & array_mask);
        let found = range.clone().any(|position| order(position, row & wanted_mask).is_eq());
        (found || range.all(|position| is_valid(present.as_ref(), position))).then_some(found)
    };
    let rows = (0..input.rows).map(|row| is_valid(nulls.as_ref(), row).then(|| search(row))?);
    Ok(Arc::new(rows.collect::<BooleanArray>()))
}

fn resolve_map_part(call: Call, keys: bool) -> Result<Typed> {
    let call = call.expect_map(0)?;
    let (key, value, _) = call.pairs(0)?;
    call.finish(DataType::array(if keys { key } else { value }))
}

fn map_part(input: &Input, part: usize) -> Result<ArrayRef> {
    let entries = Entries::of(&input.array(0)?)?;
    entries.with(vec![Arc::clone(entries.child(part)?)]).into_array(input.result)
}

fn resolve_sort(call: Call) -> Result<Typed> {
    let call = call.expect_array(0)?;
    if !matches!(call.data_type(1), DataType::Boolean | DataType::Null) {
        return Err(call.wrong_type(1, DataType::Boolean));
    }
    call.require_ordering(call.data_type(0))?;
    call.expect(1, Param::Bool)?.finish_alike()
}

/// Puts the elements of each array in the order in which `arrange` leaves their positions.
pub(super) fn rearrange(
    input: &Input,
    entries: &Entries,
    arrange: impl Fn(usize, &mut [u32]),
) -> Result<ArrayRef> {
    let elements = entries.child(0)?;
    let mut positions = (0..elements.len() as u32).collect_vec();
    (0..input.rows).for_each(|row| arrange(row, &mut positions[entries.range(row)]));
    let arranged = entries.with(vec![take(elements, &UInt32Array::from(positions), None)?]);
    Entries { nulls: input.nulls(), ..arranged }.into_array(input.result)
}

fn sort(input: &Input) -> Result<ArrayRef> {
    let entries = Entries::of(&input.array(0)?)?;
    let keys = Entries::of(&collation::keys(&input.array(0)?, input.data_type(0))?)?;
    let order = comparator(keys.child(0)?, keys.child(0)?)?;
    let directions = (input.count() == 2).then(|| input.array(1)).transpose()?;
    let ascending = directions.as_deref().map(crate::input::booleans).transpose()?;
    rearrange(input, &entries, |row, positions| {
        positions.sort_by(|a, b| order(*a as usize, *b as usize));
        if ascending.is_some_and(|ascending| !ascending.value(row)) {
            positions.reverse();
        }
    })
}

fn reverse(input: &Input) -> Result<ArrayRef> {
    match input.binding.result {
        DataType::String => {
            let texts = input.texts(0)?;
            input.map_text(|row, out| {
                out.extend(texts.at(row).chars().rev());
                Ok(())
            })
        }
        DataType::Binary => {
            let bytes = input.bytes(0)?;
            map_bytes(input, |row, out| out.extend(bytes(row).iter().rev()))
        }
        _ => rearrange(input, &Entries::of(&input.array(0)?)?, |_, positions| positions.reverse()),
    }
}

fn resolve_concat(call: Call) -> Result<Typed> {
    if call.args.iter().any(|arg| matches!(arg.data_type, DataType::Array { .. })) {
        let (call, common) = call.unify_all()?;
        return call.finish(common);
    }
    if call.args.iter().map(|arg| &arg.data_type).all_equal_value() == Ok(&DataType::Binary) {
        return call.finish_alike();
    }
    call.expect_each(Param::Str)?.finish(DataType::String)
}

fn concat(input: &Input) -> Result<ArrayRef> {
    let indices = 0..input.count();
    match input.binding.result {
        DataType::String => {
            let parts: Vec<_> = indices.map(|index| input.texts(index)).try_collect()?;
            input.map_text(|row, out| {
                afford(parts.iter().map(|part| part.at(row).len()).sum())?;
                out.extend(parts.iter().map(|part| part.at(row)));
                Ok(())
            })
        }
        DataType::Binary => {
            let parts: Vec<_> = indices.map(|index| input.bytes(index)).try_collect()?;
            afford(parts.iter().flat_map(|part| (0..input.rows).map(|row| part(row).len())).sum())?;
            map_bytes(input, |row, out| parts.iter().for_each(|part| out.extend(part(row))))
        }
        _ => {
            let parts: Vec<_> =
                indices.map(|index| Entries::of(&input.array(index)?)).try_collect()?;
            let children: Vec<_> =
                parts.iter().map(|part| part.child(0).map(AsRef::as_ref)).try_collect()?;
            limit_elements(parts.iter().map(Entries::total).sum(), FROM_FUNCTION)?;
            let cells = |row| {
                let parts = parts.iter().enumerate();
                parts.flat_map(move |(index, part)| {
                    part.range(row).map(move |position| (index, position))
                })
            };
            let elements = interleave(&children, &(0..input.rows).flat_map(cells).collect_vec())?;
            let lengths = (0..input.rows).map(|row| cells(row).count()).collect();
            Entries::new(lengths, input.nulls(), vec![elements])?.into_array(input.result)
        }
    }
}
