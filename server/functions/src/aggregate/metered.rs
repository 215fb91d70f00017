//! Counts the arrays that an aggregate yields over a window. Each row gets a copy of its frame's
//! values, so a partition's results can take the square of its size.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType as Arrow, FieldRef};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, Signature, WindowFrameUnits,
    WindowFunctionDefinition,
};
use deltawire_types::ScalarValue;

use crate::footprint::copied_bytes;
use crate::statement::charge;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Metered {
    pub inner: Arc<AggregateUDF>,
    /// Whether one result is copied for all rows of a partition.
    pub is_constant: bool,
}

#[derive(Debug)]
struct Meter {
    inner: Box<dyn Accumulator>,
    /// The rows so far, if each gets the same result.
    copies: Option<usize>,
}

pub(super) fn metered(expr: Expr) -> Result<Expr> {
    let wrap = |mut expr: Expr| {
        let Expr::WindowFunction(window) = &mut expr else { return Ok(Transformed::no(expr)) };
        let frame = &window.params.window_frame;
        let is_constant = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded()
            || window.params.order_by.is_empty() && frame.units != WindowFrameUnits::Rows;
        if let WindowFunctionDefinition::AggregateUDF(inner) = &mut window.fun {
            *inner = Arc::new(Metered { inner: Arc::clone(inner), is_constant }.into());
        }
        Ok(Transformed::yes(expr))
    };
    Ok(expr.transform_up(wrap)?.data)
}

impl Metered {
    fn meter(&self, inner: Box<dyn Accumulator>) -> Box<dyn Accumulator> {
        Box::new(Meter { inner, copies: self.is_constant.then_some(0) })
    }
}

impl AggregateUDFImpl for Metered {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn coerce_types(&self, args: &[Arrow]) -> Result<Vec<Arrow>> {
        Ok(args.to_vec())
    }

    fn return_type(&self, args: &[Arrow]) -> Result<Arrow> {
        self.inner.return_type(args)
    }

    fn return_field(&self, args: &[FieldRef]) -> Result<FieldRef> {
        self.inner.return_field(args)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.inner.state_fields(args)
    }

    fn default_value(&self, data_type: &Arrow) -> Result<ScalarValue> {
        self.inner.default_value(data_type)
    }

    fn supports_null_handling_clause(&self) -> bool {
        self.inner.supports_null_handling_clause()
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.inner.accumulator(args).map(|inner| self.meter(inner))
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.inner.create_sliding_accumulator(args).map(|inner| self.meter(inner))
    }
}

impl Accumulator for Meter {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let rows = values.first().map_or(0, |column| column.len());
        self.copies = self.copies.map(|before| before + rows);
        self.inner.update_batch(values)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.inner.retract_batch(values)
    }

    fn supports_retract_batch(&self) -> bool {
        self.inner.supports_retract_batch()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let value = self.inner.evaluate()?;
        charge(copied_bytes(&value.to_array()?).saturating_mul(self.copies.unwrap_or(1)))?;
        Ok(value)
    }

    fn size(&self) -> usize {
        self.inner.size()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.inner.state()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.inner.merge_batch(states)
    }
}
