//! Runs an operator with batches of fewer rows if its rows are wide. DataFusion counts batches in
//! rows, and the operators that merge hold several whole batches whatever memory there is.

use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use deltawire_types::{Error, Result};
use futures::{StreamExt, TryFutureExt, TryStreamExt};

use super::{Plan, fed, run, side_by_side};
use crate::memory::{Batches, configured, used_bytes};

/// This many batches fit in the `least_bytes` that an operator is sure to get.
const BATCHES_HELD: usize = 8;

/// Runs one partition of `node` on these partitions of its input, whose first batches show the width.
pub(super) fn execute(
    node: &Plan,
    partition: usize,
    inputs: Vec<(usize, Batches)>,
    least_bytes: usize,
    task: Arc<TaskContext>,
) -> Batches {
    let node = Arc::clone(node);
    let start = async move {
        let peeked = side_by_side(inputs.into_iter().map(peek).collect()).await?;
        let (widths, inputs): (Vec<_>, Vec<_>) = peeked.into_iter().unzip();
        let width = widths.into_iter().fold(1, usize::max);
        let rows = (least_bytes / BATCHES_HELD / width).max(1);
        let task = match task.session_config() {
            config if rows < config.batch_size() => {
                configured(&task, config.clone().with_batch_size(rows))
            }
            _ => task,
        };
        let input = node.children().pop().ok_or_else(|| Error::internal("A node has no input."))?;
        let input = fed::like(input, inputs);
        run(&replace_children_if_necessary(node, vec![input])?, partition, task)
    };
    start.try_flatten_stream().boxed()
}

async fn peek((partition, mut input): (usize, Batches)) -> Result<(usize, (usize, Batches))> {
    while let Some(first) = input.try_next().await? {
        if let Some(width) = used_bytes(&first).checked_div(first.num_rows()) {
            return Ok((width, (partition, fed::stream_of(vec![first]).chain(input).boxed())));
        }
    }
    Ok((0, (partition, fed::stream_of(Vec::new()))))
}
