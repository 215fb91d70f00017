//! Plans a query again for a cluster's cores, if it reads enough for that.

use std::sync::Arc;

use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use deltawire_types::Result;

use super::joins::side::BuildMarkedSides;
use super::{Physical, PhysicalRule, physical};
use crate::cluster::{Link, Purpose, bytes_read};

/// A partition reads about this much, so that a lost task costs little.
const PARTITION_BYTES: u64 = 512 << 20;
/// A shuffle has a piece for each pair of partitions.
const MAX_PARTITIONS_PER_CORE: usize = 8;

/// The plan, and a sentence on where it runs.
pub(super) async fn plan(
    link: &Link,
    plan: LogicalPlan,
    state: &SessionState,
    purpose: Purpose,
) -> Result<(Physical, String)> {
    let local = physical(plan.clone(), state).await?;
    let bytes = bytes_read(&local);
    if let Some(too_small) = link.too_small(bytes) {
        return Ok((local, too_small));
    }
    let cores = link.cores().await?;
    let partitions = usize::try_from(bytes / PARTITION_BYTES).unwrap_or(usize::MAX);
    let state = for_cluster(state, partitions.clamp(cores, cores * MAX_PARTITIONS_PER_CORE));
    let (placed, placement) = link.place(physical(plan, &state).await?, purpose)?;
    Ok((placed.unwrap_or(local), placement))
}

fn for_cluster(state: &SessionState, partitions: usize) -> SessionState {
    let mut config = state.config().clone().with_target_partitions(partitions);
    let optimizer = &mut config.options_mut().optimizer;
    // These filters live in memory that two nodes share.
    optimizer.enable_dynamic_filter_pushdown = false;
    optimizer.enable_topk_dynamic_filter_pushdown = false;
    optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    optimizer.prefer_existing_union = true;
    let rule = |rule: &PhysicalRule| -> PhysicalRule {
        match rule.name() {
            BuildMarkedSides::NAME => Arc::new(BuildMarkedSides { shares_memory: false }),
            _ => Arc::clone(rule),
        }
    };
    SessionStateBuilder::new_from_existing(state.clone())
        .with_config(config)
        .with_physical_optimizer_rules(state.physical_optimizers().iter().map(rule).collect())
        .build()
}
