//! Runs one task on Ballista's engine, which writes its shuffle files.

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ballista_core::JobId;
use ballista_core::error::{BallistaError, Result};
use ballista_core::execution_plans::{ShuffleReaderExec, create_shuffle_path};
use ballista_core::serde::protobuf::task_status::Status;
use ballista_core::serde::protobuf::{
    ShuffleWritePartition, SuccessfulTask, TaskDefinition, TaskStatus,
};
use ballista_executor::execution_engine::{DefaultExecutionEngine, ExecutionEngine};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::GreedyMemoryPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use datafusion_proto::bytes::physical_plan_from_bytes_with_extension_codec;
use futures::FutureExt;
use itertools::Itertools;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::folder::Folder;
use crate::codec::{self, Codec};
use crate::peers::Peers;
use crate::protocol::{RedoneStage, Task};
use crate::settings;

type Plan = Arc<dyn ExecutionPlan>;

pub struct Runner {
    pub folder: Folder,
    pub counts: Counts,
    engine: DefaultExecutionEngine,
    codec: Codec,
    settings: SessionConfig,
    /// What a task may buffer on the way to its shuffle file.
    buffer_bytes: usize,
}

#[derive(Default)]
pub struct Counts {
    pub running: AtomicU64,
    pub succeeded: AtomicU64,
    pub failed: AtomicU64,
    pub rows: AtomicU64,
    pub shuffled_bytes: AtomicU64,
}

impl Runner {
    pub fn new(folder: Folder, codec: Codec, peers: Peers, buffer_bytes: usize) -> Self {
        Self {
            folder,
            counts: Counts::default(),
            engine: DefaultExecutionEngine::with_client_pool(Arc::new(peers)),
            codec,
            settings: settings::session(),
            buffer_bytes,
        }
    }

    /// Once this returns, the task writes nothing more, even if it was stopped.
    pub async fn run(
        &self,
        worker: String,
        Task { definition: task, redone_inputs }: Task,
        stop: &CancellationToken,
    ) -> TaskStatus {
        self.counts.running.fetch_add(1, Ordering::Relaxed);
        let writing = self.write_files(&task, &redone_inputs, stop);
        let outcome = AssertUnwindSafe(writing).catch_unwind().await;
        let panicked = |_| Err(BallistaError::Internal("a task panicked".into()));
        let status = match outcome.unwrap_or_else(panicked) {
            Ok(partitions) => {
                self.count(&task, &partitions);
                let task = SuccessfulTask { executor_id: worker, partitions, ..<_>::default() };
                Status::Successful(task)
            }
            Err(cause) => {
                tracing::debug!(job = task.job_id, "a task failed: {cause}");
                self.counts.failed.fetch_add(1, Ordering::Relaxed);
                Status::Failed(cause.into())
            }
        };
        self.counts.running.fetch_sub(1, Ordering::Relaxed);
        let TaskDefinition { task_id, job_id, stage_id, stage_attempt_num, .. } = task;
        let status = Some(status);
        TaskStatus { task_id, job_id, stage_id, stage_attempt_num, status, ..<_>::default() }
    }

    async fn write_files(
        &self,
        task: &TaskDefinition,
        redone_inputs: &[RedoneStage],
        stop: &CancellationToken,
    ) -> Result<Vec<ShuffleWritePartition>> {
        let context = self.context()?;
        let plan =
            physical_plan_from_bytes_with_extension_codec(&task.plan, &context, &self.codec)?;
        let plan = redone_inputs.iter().try_fold(plan, without_old_files)?;
        let interrupt = codec::interrupt_on_drop(&plan);
        // Ballista would name the files by the task's number, which a stage's next attempt uses
        // again while this one may still be writing. No two workers may use one name either, as a
        // reader takes any file that it finds in its own folder for the one that it wants.
        let (high, low) = Uuid::new_v4().as_u64_pair();
        let file = (high ^ low) as usize;
        let stage = self.engine.create_query_stage_exec(
            JobId::new(&task.job_id),
            task.stage_id as usize,
            file,
            task.global_output_partition_ids.iter().map(|id| *id as usize).collect(),
            plan,
            &self.folder.path().to_string_lossy(),
            &self.settings,
        )?;
        let mut writing = stage.execute_query_stage(file, context);
        if let Some(written) = stop.run_until_cancelled(&mut writing).await {
            return Ok(written?);
        }
        drop(interrupt);
        writing.await?;
        Err(BallistaError::Cancelled)
    }

    fn context(&self) -> Result<Arc<TaskContext>> {
        let pool = Arc::new(GreedyMemoryPool::new(self.buffer_bytes));
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc()?;
        let (scalar, higher, aggregate, window) = Default::default();
        let (id, config) = (String::new(), self.settings.clone());
        Ok(TaskContext::new(None, id, config, scalar, higher, aggregate, window, runtime).into())
    }

    fn count(&self, task: &TaskDefinition, written: &[ShuffleWritePartition]) {
        let (folder, job, stage) = (self.folder.path(), JobId::new(&task.job_id), task.stage_id);
        let files = written.iter().filter_map(|it| {
            let (stage, partition) = (stage as usize, it.partition_id as usize);
            create_shuffle_path(folder, &job, stage, partition, it.file_id, it.is_sort_shuffle).ok()
        });
        let bytes = files.unique().filter_map(|file| Some(file.metadata().ok()?.len())).sum();
        self.counts.shuffled_bytes.fetch_add(bytes, Ordering::Relaxed);
        self.counts.rows.fetch_add(written.iter().map(|it| it.num_rows).sum(), Ordering::Relaxed);
        self.counts.succeeded.fetch_add(1, Ordering::Relaxed);
    }
}

fn without_old_files(plan: Plan, stage: &RedoneStage) -> Result<Plan> {
    let current: HashSet<_> = stage.files.iter().copied().map(Some).collect();
    let plan = plan.transform(|node| match node.downcast_ref::<ShuffleReaderExec>() {
        Some(reader) if reader.stage_id as u64 == stage.id => {
            let mut reader = reader.clone();
            for files in &mut reader.partition {
                files.retain(|file| current.contains(&file.file_id));
            }
            Ok(Transformed::yes(Arc::new(reader) as Plan))
        }
        _ => Ok(Transformed::no(node)),
    })?;
    Ok(plan.data)
}
