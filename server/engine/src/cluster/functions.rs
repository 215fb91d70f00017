//! The functions that the engine itself puts into plans, as data for a worker.

use datafusion::logical_expr::ScalarUDF;
use deltawire_types::{DataType, Result};
use serde::{Deserialize, Serialize};

use crate::resolve::Fence;
use crate::statements::optimize::{CurvePosition, PortablePosition};
use crate::write::Reshape;

#[derive(Serialize, Deserialize)]
pub struct PortableFunction(Form);

#[derive(Serialize, Deserialize)]
enum Form {
    Fence { arguments: usize, is_volatile: bool },
    Reshape(DataType),
    CurvePosition(PortablePosition),
}

impl PortableFunction {
    pub fn of(function: &ScalarUDF) -> Option<Self> {
        if let Some(reshape) = function.inner().downcast_ref::<Reshape>() {
            return Some(Self(Form::Reshape(reshape.target.clone())));
        }
        if let Some(position) = function.inner().downcast_ref::<CurvePosition>() {
            return Some(Self(Form::CurvePosition(position.portable())));
        }
        let (arguments, is_volatile) = function.inner().downcast_ref::<Fence>()?.form()?;
        Some(Self(Form::Fence { arguments, is_volatile }))
    }

    pub fn into_udf(self) -> Result<ScalarUDF> {
        match self.0 {
            Form::Fence { arguments, is_volatile } => Ok(Fence::udf(arguments, is_volatile)),
            Form::Reshape(target) => Ok(Reshape::udf(target)),
            Form::CurvePosition(position) => position.into_udf(),
        }
    }
}
