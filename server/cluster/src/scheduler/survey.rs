//! What Ballista's graph of a job says of its progress and its mishaps.

use ballista_core::serde::protobuf::task_status::Status;
use ballista_scheduler::state::execution_graph::ExecutionGraphBox;
use ballista_scheduler::state::execution_stage::{ExecutionStage, TaskInfo};
use itertools::Itertools;

use crate::protocol::StageCounts;

#[derive(Default)]
pub struct Survey {
    /// Those that have begun.
    pub stages: Vec<StageCounts>,
    pub has_waiting_tasks: bool,
    /// Whether any work was lost, and has been or will be done again.
    pub has_losses: bool,
    /// How often the unluckiest task was lost.
    pub most_losses: usize,
}

impl Survey {
    pub fn of(graph: &ExecutionGraphBox) -> Self {
        let mut survey = Self { has_waiting_tasks: graph.available_tasks() > 0, ..Self::default() };
        for (id, stage) in graph.stages().iter().sorted_by_key(|(id, _)| **id) {
            let attempt = match stage {
                ExecutionStage::UnResolved(stage) => stage.stage_attempt_num,
                ExecutionStage::Resolved(stage) => {
                    survey.has_waiting_tasks = true;
                    stage.stage_attempt_num
                }
                ExecutionStage::Running(stage) => {
                    survey.add(*id, stage.partitions, &stage.task_infos);
                    stage.stage_attempt_num
                }
                ExecutionStage::Successful(stage) => {
                    survey.add(*id, stage.partitions, &stage.task_infos);
                    stage.stage_attempt_num
                }
                ExecutionStage::Failed(stage) => stage.stage_attempt_num,
            };
            survey.has_losses |= attempt > 0;
        }
        survey
    }

    fn add(&mut self, id: usize, partitions: usize, tasks: &[TaskInfo]) {
        let mut counts = StageCounts { id: id as u64, tasks: partitions as u64, ..<_>::default() };
        let mut lost = Vec::new();
        for TaskInfo { task_status, global_input_partition_ids: partitions, .. } in tasks {
            match task_status {
                Status::Running(_) => counts.running += partitions.len() as u64,
                Status::Successful(_) => counts.completed += partitions.len() as u64,
                Status::Failed(failed) if failed.retryable => lost.extend(partitions.first()),
                Status::Failed(_) => {}
            }
        }
        self.has_losses |= !lost.is_empty();
        let losses = lost.into_iter().counts_by(|partition: &usize| *partition);
        self.most_losses = losses.into_values().fold(self.most_losses, usize::max);
        self.stages.push(counts);
    }
}
