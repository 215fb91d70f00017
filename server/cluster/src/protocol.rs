//! What servers and workers say to the scheduler. Only processes of one version speak it.
//!
//! A worker keeps one `Attend` call open for as long as it is a member, and a server one `Run` call
//! for as long as it wants a job or its files. So the end of a process is noticed as that of a call.

use ballista_core::serde::protobuf::{SuccessfulJob, TaskDefinition, TaskStatus};
use bytes::Bytes;
use itertools::Itertools;
use prost::{Message, Oneof};
use tonic::Status;
use tonic::transport::Channel;

include!(concat!(env!("OUT_DIR"), "/deltawire.cluster.Scheduler.rs"));

pub type Client = scheduler_client::SchedulerClient<Channel>;

/// Protobuf's own limit. Plans hold lists of files and uploaded rows.
pub const MAX_MESSAGE_BYTES: usize = i32::MAX as usize;

#[derive(Clone, Message)]
pub struct Nothing {}

#[derive(Clone, Message)]
pub struct Census {
    #[prost(uint64, tag = 1)]
    pub cores: u64,
}

/// A worker's first report has `arrival`, and each later one the end of a task.
#[derive(Clone, Message)]
pub struct Report {
    #[prost(message, optional, tag = 1)]
    pub arrival: Option<Arrival>,
    #[prost(message, optional, tag = 2)]
    pub ended: Option<TaskStatus>,
}

#[derive(Clone, Message)]
pub struct Arrival {
    #[prost(string, tag = 1)]
    pub id: String,
    /// Without it, the address that the call comes from.
    #[prost(string, optional, tag = 2)]
    pub host: Option<String>,
    #[prost(uint32, tag = 3)]
    pub port: u32,
    #[prost(uint32, tag = 4)]
    pub cores: u32,
}

#[derive(Clone, Message)]
pub struct Order {
    #[prost(oneof = "Command", tags = "1, 2")]
    pub command: Option<Command>,
}

#[derive(Clone, Oneof)]
pub enum Command {
    #[prost(message, tag = 1)]
    Run(Task),
    /// Stop the tasks of this job, and delete its files. No more of its tasks will come.
    #[prost(string, tag = 2)]
    Forget(String),
}

#[derive(Clone, Message)]
pub struct Task {
    #[prost(message, required, tag = 1)]
    pub definition: TaskDefinition,
    #[prost(message, repeated, tag = 2)]
    pub redone_inputs: Vec<RedoneStage>,
}

/// A stage that ran more than once, and those of its files that count.
#[derive(Clone, Message)]
pub struct RedoneStage {
    #[prost(uint64, tag = 1)]
    pub id: u64,
    #[prost(fixed64, repeated, tag = 2)]
    pub files: Vec<u64>,
}

#[derive(Clone, Message)]
pub struct Job {
    #[prost(bytes = "bytes", tag = 1)]
    pub plan: Bytes,
    /// Whether rows that are computed again fit those that were computed before.
    #[prost(bool, tag = 2)]
    pub is_repeatable: bool,
}

#[derive(Clone, Message)]
pub struct JobEvent {
    #[prost(message, repeated, tag = 1)]
    pub stages: Vec<StageCounts>,
    #[prost(oneof = "End", tags = "2, 3, 4, 5")]
    pub end: Option<End>,
}

#[derive(Clone, Message)]
pub struct StageCounts {
    #[prost(uint64, tag = 1)]
    pub id: u64,
    #[prost(uint64, tag = 2)]
    pub tasks: u64,
    #[prost(uint64, tag = 3)]
    pub running: u64,
    #[prost(uint64, tag = 4)]
    pub completed: u64,
}

#[derive(Clone, Oneof)]
pub enum End {
    #[prost(message, tag = 2)]
    Succeeded(SuccessfulJob),
    #[prost(string, tag = 3)]
    Failed(String),
    /// It can only be run again from its start, for this reason.
    #[prost(string, tag = 4)]
    Spoilt(String),
    #[prost(message, tag = 5)]
    NoWorkers(Nothing),
}

pub fn client(channel: Channel) -> Client {
    Client::new(channel)
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
        .max_encoding_message_size(MAX_MESSAGE_BYTES)
}

/// Its message and its innermost cause, as those between say little.
pub fn describe(status: &Status) -> String {
    let causes = std::iter::successors(std::error::Error::source(status), |it| it.source());
    let root = causes.last().map(ToString::to_string);
    [status.message().to_owned()].into_iter().chain(root).dedup().join(": ")
}
