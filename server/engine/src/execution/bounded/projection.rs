//! Computes large values for a few rows at a time, where a whole batch of them would not fit.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;
use deltawire_functions::statement::unless_too_large;
use deltawire_types::Result;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::constants::in_slices;
use super::run;
use crate::memory::{Batches, batch_of};

/// After this many slices that fit, larger ones are tried again.
const FITS_BEFORE_GROWING: usize = 16;

struct Projection {
    input: Batches,
    schema: SchemaRef,
    exprs: ProjectionExprs,
    /// What is left of the last batch.
    waiting: Option<RecordBatch>,
    slice_rows: usize,
    fits: usize,
    /// A second try would draw other values.
    is_volatile: bool,
}

pub(super) fn execute(
    node: &ProjectionExec,
    most_rows: Option<usize>,
    partition: usize,
    task: Arc<TaskContext>,
) -> Result<Batches> {
    let input = run(node.input(), partition, task)?;
    let projection = Projection {
        input: if let Some(rows) = most_rows { in_slices(input, rows) } else { input },
        schema: node.schema(),
        exprs: node.projection_expr().clone(),
        waiting: None,
        slice_rows: usize::MAX,
        fits: 0,
        is_volatile: node.expr().iter().any(|it| is_volatile(&it.expr)),
    };
    Ok(stream::try_unfold(projection, Projection::next).boxed())
}

impl Projection {
    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        let batch = match self.waiting.take() {
            None => self.input.try_next().await?,
            waiting => waiting,
        };
        let Some(batch) = batch else { return Ok(None) };
        loop {
            let rows = batch.num_rows().min(self.slice_rows);
            let slice = (rows < batch.num_rows()).then(|| batch.slice(0, rows));
            let compute = || self.compute(slice.as_ref().unwrap_or(&batch));
            let may_divide = rows > 1 && !self.is_volatile;
            let computed = if may_divide { unless_too_large(compute)? } else { Some(compute()?) };
            let Some(computed) = computed else {
                (self.slice_rows, self.fits) = (rows.div_ceil(4), 0);
                continue;
            };
            self.waiting = slice.map(|_| batch.slice(rows, batch.num_rows() - rows));
            self.fits += 1;
            if self.fits.is_multiple_of(FITS_BEFORE_GROWING) {
                self.slice_rows = self.slice_rows.saturating_mul(2);
            }
            return Ok(Some((computed, self)));
        }
    }

    fn compute(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let rows = batch.num_rows();
        let columns = self.exprs.iter().map(|it| it.expr.evaluate(batch)?.into_array_of_size(rows));
        batch_of(&self.schema, columns.try_collect()?, rows)
    }
}
