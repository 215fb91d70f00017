//! Ballista's settings, which are the same in every process of a cluster.

use std::time::Duration;

use ballista_core::config::{
    BALLISTA_CLIENT_IO_RETRIES_TIMES, BALLISTA_CLIENT_IO_RETRY_WAIT_TIME_MS,
    BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK,
};
use ballista_core::extension::SessionConfigExt;
use datafusion::prelude::SessionConfig;

/// How long work waits for a cluster that has no worker.
pub const WAIT_FOR_WORKERS: Duration = Duration::from_secs(10);

pub fn session() -> SessionConfig {
    SessionConfig::new_with_ballista()
        // The engine has planned every exchange, and the scheduler must add none.
        .with_target_partitions(1)
        .with_round_robin_repartition(false)
        .with_repartition_file_scans(false)
        .with_repartition_aggregations(false)
        .with_repartition_joins(false)
        .with_repartition_sorts(false)
        .with_repartition_windows(false)
        .with_ballista_adaptive_query_planner(false)
        .with_ballista_coalesce_enabled(false)
        // So a task takes one core.
        .set_usize(BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, 1)
        // A task that waits for a dead worker's files keeps a core from computing them again.
        .set_usize(BALLISTA_CLIENT_IO_RETRIES_TIMES, 1)
        .set_usize(BALLISTA_CLIENT_IO_RETRY_WAIT_TIME_MS, 100)
}
