//! Puts the fields of nested values in the order of the table's, also inside arrays and maps.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::datatypes::DataType as Arrow;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use deltawire_functions::Typed;
use deltawire_types::{DataType, Error, Result, StructField};

/// `value` with the fields of `target`, found by name. Missing ones are NULL, others are dropped,
/// and leaves keep their types.
pub(crate) fn fields_by_name(value: Typed, target: &DataType) -> Typed {
    let shape = shape(&value.data_type, target);
    if shape.to_arrow() == value.data_type.to_arrow() {
        return value;
    }
    let function = Reshape::udf(shape.clone());
    Typed::new(function.call(vec![value.expr]), shape, value.nullable)
}

fn shape(source: &DataType, target: &DataType) -> DataType {
    match (source, target) {
        (DataType::Struct(given), DataType::Struct(wanted)) => {
            let member = |wanted: &StructField| {
                let data_type = match given.find(&wanted.name) {
                    Some((_, given)) => shape(&given.data_type, &wanted.data_type),
                    None => wanted.data_type.as_nullable(),
                };
                StructField::new(&wanted.name, data_type, true)
            };
            DataType::Struct(wanted.iter().map(member).collect())
        }
        (DataType::Array { element: given, .. }, DataType::Array { element: wanted, .. }) => {
            DataType::array(shape(given, wanted))
        }
        (DataType::Map { key, value, .. }, DataType::Map { key: to_key, value: to_value, .. }) => {
            DataType::map(shape(key, to_key), shape(value, to_value))
        }
        _ => source.clone(),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reshape {
    pub target: DataType,
    shape: Arrow,
    signature: Signature,
}

impl Reshape {
    pub fn udf(target: DataType) -> ScalarUDF {
        let signature = Signature::any(1, Volatility::Immutable);
        Self { shape: target.to_arrow(), target, signature }.into()
    }
}

impl ScalarUDFImpl for Reshape {
    fn name(&self) -> &str {
        "fields_by_name"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[Arrow]) -> datafusion::error::Result<Arrow> {
        Ok(self.shape.clone())
    }

    fn invoke_with_args(
        &self,
        call: ScalarFunctionArgs,
    ) -> datafusion::error::Result<ColumnarValue> {
        let value = call.args.first().ok_or_else(|| Error::internal("Nothing to reshape."))?;
        Ok(reshape(&value.to_array(call.number_rows)?, &self.shape)?.into())
    }
}

fn reshape(array: &ArrayRef, shape: &Arrow) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    Ok(match (array.data_type(), shape) {
        (Arrow::Struct(given), Arrow::Struct(wanted)) => {
            let members = wanted.iter().map(|wanted| {
                let mut members = given.iter().zip(array.as_struct().columns());
                match members.find(|(it, _)| deltawire_types::same_name(it.name(), wanted.name())) {
                    Some((_, member)) => reshape(member, wanted.data_type()),
                    None => Ok(new_null_array(wanted.data_type(), array.len())),
                }
            });
            let members = members.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(wanted.clone(), members, nulls, array.len())?)
        }
        (Arrow::List(_), Arrow::List(element)) => {
            let list = array.as_list::<i32>();
            let values = reshape(list.values(), element.data_type())?;
            Arc::new(ListArray::try_new(
                Arc::clone(element),
                list.offsets().clone(),
                values,
                nulls,
            )?)
        }
        (Arrow::Map(..), Arrow::Map(entry, sorted)) => {
            let map = array.as_map();
            let entries = reshape(&(Arc::new(map.entries().clone()) as _), entry.data_type())?;
            let (offsets, entries) = (map.offsets().clone(), entries.as_struct().clone());
            Arc::new(MapArray::try_new(Arc::clone(entry), offsets, entries, nulls, *sorted)?)
        }
        _ => Arc::clone(array),
    })
}
