//! Runs an aggregate over a sliding frame by starting afresh for each row.
//!
//! Many aggregates cannot take a row back, and floating-point ones cannot do so exactly: a NaN or
//! a huge value would spoil every frame after its own.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;
use arrow::datatypes::{DataType as Arrow, FieldRef, Schema};
use datafusion::common::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};
use datafusion::physical_expr::PhysicalExpr;
use deltawire_types::{Error, ScalarValue};

use crate::statement::check_interrupt;

pub(super) fn framed(inner: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    Arc::new(Framed { name: format!("framed_{}", inner.name()), inner }.into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Framed {
    name: String,
    pub inner: Arc<AggregateUDF>,
}

impl AggregateUDFImpl for Framed {
    fn name(&self) -> &str {
        &self.name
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
        true
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Frame {
            inner: Arc::clone(&self.inner),
            return_field: args.return_field,
            schema: args.schema.clone(),
            ignore_nulls: args.ignore_nulls,
            exprs: args.exprs.to_vec(),
            expr_fields: args.expr_fields.to_vec(),
            rows: Vec::new(),
        }))
    }
}

#[derive(Debug)]
struct Frame {
    inner: Arc<AggregateUDF>,
    return_field: FieldRef,
    schema: Schema,
    ignore_nulls: bool,
    exprs: Vec<Arc<dyn PhysicalExpr>>,
    expr_fields: Vec<FieldRef>,
    /// The arguments for the rows now in the frame.
    rows: Vec<ArrayRef>,
}

impl Accumulator for Frame {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        if self.rows.first().is_none_or(|column| column.is_empty()) {
            self.rows = values.to_vec();
            return Ok(());
        }
        for (column, added) in self.rows.iter_mut().zip(values) {
            *column = concat(&[column.as_ref(), added.as_ref()])?;
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for (column, gone) in self.rows.iter_mut().zip(values) {
            let count = gone.len().min(column.len());
            *column = column.slice(count, column.len() - count);
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        check_interrupt()?;
        let mut fresh = self.inner.accumulator(AccumulatorArgs {
            return_field: Arc::clone(&self.return_field),
            schema: &self.schema,
            ignore_nulls: self.ignore_nulls,
            order_bys: &[],
            is_reversed: false,
            name: self.inner.name(),
            is_distinct: false,
            exprs: &self.exprs,
            expr_fields: &self.expr_fields,
        })?;
        if self.rows.first().is_some_and(|column| !column.is_empty()) {
            fresh.update_batch(&self.rows)?;
        }
        fresh.evaluate()
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.rows.iter().map(Array::get_array_memory_size).sum::<usize>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Err(Error::internal("A window frame has no partial state.").into())
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        self.state().map(drop)
    }
}
