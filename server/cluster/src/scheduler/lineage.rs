//! Which shuffle files of a job count, after some of its work was done again.
//!
//! When Ballista rolls a stage back, whatever reads that stage keeps the files of the old attempt
//! beside those of the new one, and would see their rows twice. So tasks are told which to read.

use std::collections::{HashMap, HashSet};

use ballista_core::serde::protobuf::task_status::Status;
use ballista_core::serde::protobuf::{ShuffleWritePartition, SuccessfulJob, TaskDefinition};
use ballista_scheduler::state::execution_graph::ExecutionGraphBox;
use ballista_scheduler::state::execution_stage::{ExecutionStage, SuccessfulStage};
use itertools::Itertools;

use crate::protocol::RedoneStage;

/// A file, and a partition that has rows in it.
type Piece = (Option<u64>, u64);

/// `None` if the task's own attempt has been given up since it was handed out.
pub fn redone_inputs(graph: &ExecutionGraphBox, task: &TaskDefinition) -> Option<Vec<RedoneStage>> {
    let stage = match graph.stages().get(&(task.stage_id as usize))? {
        ExecutionStage::Running(it) if it.stage_attempt_num == task.stage_attempt_num as usize => {
            it
        }
        _ => return None,
    };
    let redone = stage.inputs.keys().filter_map(|id| finished(graph, *id));
    let redone = redone.filter(|input| input.stage_attempt_num > 0).map(|input| RedoneStage {
        id: input.stage_id as u64,
        files: pieces(input).filter_map(|(file, _)| file).dedup().collect(),
    });
    Some(redone.collect())
}

/// Leaves only the files that count in `job`. `None` unless they, and the files that each stage
/// has read, are exactly those that their writers left last.
pub fn audit(graph: &ExecutionGraphBox, mut job: SuccessfulJob) -> Option<SuccessfulJob> {
    for id in graph.stages().keys() {
        let stage = finished(graph, *id)?;
        for (input, listed) in &stage.inputs {
            let listed = listed.partition_locations.values().flatten();
            let listed = listed.map(|it| (it.file_id, it.partition_id.partition_id as u64));
            has_each_once(finished(graph, *input)?, listed).then_some(())?;
        }
        if stage.output_links.is_empty() {
            let current: HashSet<_> = pieces(stage).map(|(file, _)| file).collect();
            job.partition_location.retain(|it| current.contains(&it.file_id));
            let listed = job.partition_location.iter();
            let listed = listed
                .filter_map(|it| Some((it.file_id, it.partition_id.as_ref()?.partition_id.into())));
            has_each_once(stage, listed).then_some(())?;
        }
    }
    Some(job)
}

fn has_each_once(writer: &SuccessfulStage, listed: impl Iterator<Item = Piece>) -> bool {
    let mut listed = listed.counts();
    pieces(writer).all(|piece| listed.remove(&piece) == Some(1))
        && (listed.is_empty() || writer.stage_attempt_num > 0)
}

fn finished(graph: &ExecutionGraphBox, id: usize) -> Option<&SuccessfulStage> {
    match graph.stages().get(&id)? {
        ExecutionStage::Successful(stage) => Some(stage),
        _ => None,
    }
}

/// What the last successful task for each of its partitions wrote.
fn pieces(stage: &SuccessfulStage) -> impl Iterator<Item = Piece> {
    let mut latest = HashMap::<&[usize], &[ShuffleWritePartition]>::new();
    for task in &stage.task_infos {
        if let Status::Successful(done) = &task.task_status {
            latest.insert(&task.global_input_partition_ids, &done.partitions);
        }
    }
    latest.into_values().flatten().map(|written| (written.file_id, written.partition_id))
}
