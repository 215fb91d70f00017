//! Gives an operator fewer rows at a time if it copies a large constant for each of them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use deltawire_types::{Result, ScalarValue};
use futures::{StreamExt, TryStreamExt};

use super::{Plan, fed, run};
use crate::memory::{BATCH_ROWS, Batches, copied_bytes, cut, rows_to_copy};

/// The most rows that `node` should get at once, if that is less than a batch.
pub(super) fn most_rows(node: &Plan) -> Result<Option<usize>> {
    let mut bytes = 0;
    node.apply_expressions(&mut |expr| {
        bytes += copied(expr);
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(Some(rows_to_copy(bytes)).filter(|rows| *rows < BATCH_ROWS))
}

/// Runs a node that has one input, and partitions that do not depend on each other.
pub(super) fn execute(node: &Plan, partition: usize, task: Arc<TaskContext>) -> Result<Batches> {
    let (Some(rows), Some(input)) = (most_rows(node)?, node.children().pop()) else {
        return run(node, partition, task);
    };
    let input = in_slices(run(input, partition, Arc::clone(&task))?, rows);
    fed::run_on(node, partition, input, task)
}

pub(super) fn in_slices(batches: Batches, rows: usize) -> Batches {
    let slices = move |batch| fed::stream_of(cut(batch, rows, RecordBatch::num_rows));
    batches.map_ok(slices).try_flatten().boxed()
}

/// Our functions read a constant argument in place, or ask before they copy it.
fn copied(expr: &PhysicalExprRef) -> usize {
    match expr.downcast_ref::<Literal>().map(Literal::value) {
        Some(ScalarValue::Binary(Some(bytes))) => bytes.len(),
        Some(value) if value.data_type().is_nested() => {
            value.to_array().map_or(0, |array| copied_bytes(&array))
        }
        _ => {
            let is_call = expr.is::<ScalarFunctionExpr>();
            let parts = expr.children().into_iter();
            parts.filter(|part| !(is_call && part.is::<Literal>())).map(copied).sum()
        }
    }
}
