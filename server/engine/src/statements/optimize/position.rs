//! The function that gives a row's place on a curve.

use std::hash::{Hash, Hasher};

use arrow::datatypes::DataType as Arrow;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use deltawire_types::{DataType, Result};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::curve::{Curve, Hilbert, ZOrder};
use super::ranks::Sample;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Shape {
    ZOrder,
    Hilbert,
}

#[derive(Debug)]
pub(crate) struct CurvePosition {
    sample: Sample,
    shape: Shape,
    signature: Signature,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PortablePosition {
    columns: Vec<(DataType, Vec<ByteBuf>)>,
    row_count: usize,
    shape: Shape,
}

impl CurvePosition {
    pub(super) fn udf(sample: Sample, shape: Shape) -> ScalarUDF {
        Self { sample, shape, signature: Signature::variadic_any(Volatility::Immutable) }.into()
    }

    pub fn portable(&self) -> PortablePosition {
        let (columns, row_count) = (self.sample.columns(), self.sample.row_count);
        PortablePosition { columns, row_count, shape: self.shape }
    }
}

impl PortablePosition {
    pub fn into_udf(self) -> Result<ScalarUDF> {
        Ok(CurvePosition::udf(Sample::from_columns(self.columns, self.row_count)?, self.shape))
    }
}

impl PartialEq for CurvePosition {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || self.shape == other.shape && self.sample.columns() == other.sample.columns()
    }
}

impl Eq for CurvePosition {}

impl Hash for CurvePosition {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.shape.hash(state);
    }
}

impl ScalarUDFImpl for CurvePosition {
    fn name(&self) -> &str {
        "curve_position"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[Arrow]) -> PlanResult<Arrow> {
        Ok(Arrow::UInt64)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> PlanResult<ColumnarValue> {
        let curve: &dyn Curve = match self.shape {
            Shape::ZOrder => &ZOrder,
            Shape::Hilbert => &Hilbert,
        };
        let columns = ColumnarValue::values_to_arrays(&call.args)?;
        Ok(ColumnarValue::Array(self.sample.positions(curve, &columns)?))
    }
}
