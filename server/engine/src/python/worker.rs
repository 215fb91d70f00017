//! One worker, as the server talks to it.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use deltawire_types::{Error, Result};
use serde_json::{Map, Value, json};
use tokio::io::BufStream;
use tokio::net::UnixStream;

use super::artifacts::{Artifacts, not_kept};
use super::errors::{garbled, timed_out, worker_failed, wrong_version};
use super::frames::{self, Channel};
use super::process::Process;
use super::task::Task;

macro_rules! modules {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("deltawire_worker/", $name)))),*] };
}

const MODULES: &[(&str, &str)] = &modules![
    "__init__.py",
    "artifacts.py",
    "channel.py",
    "columns.py",
    "main.py",
    "objects.py",
    "relations.py",
    "scalars.py",
    "sinks.py",
    "tables.py",
    "task.py"
];
const FILE_CHUNK_BYTES: usize = 1 << 20;
/// How many tasks a worker keeps unpickled.
const LOADED_TASKS: usize = 16;

/// Whom a worker serves. It never serves another.
#[derive(Clone)]
pub(super) struct Owner {
    pub user: String,
    pub artifacts: Artifacts,
}

pub(super) struct Worker {
    pub owner: Owner,
    process: Process,
    channel: Channel,
    timeout: Option<Duration>,
    python_version: String,
    /// The ids of tasks, the least recently run first.
    loaded: VecDeque<u64>,
    /// Whether a frame was left half read or half written, or the process has failed.
    is_torn: bool,
}

impl Owner {
    pub fn is_same(&self, other: &Self) -> bool {
        self.user == other.user && self.artifacts.is_same(&other.artifacts)
    }
}

impl Worker {
    pub async fn greet(
        (process, channel): (Process, UnixStream),
        owner: Owner,
        timeout: Option<Duration>,
    ) -> Result<Self> {
        let (channel, artifacts) = (BufStream::new(channel), owner.artifacts.clone());
        let (python_version, loaded, is_torn) = Default::default();
        let mut worker = Self { owner, process, channel, timeout, python_version, loaded, is_torn };
        let sources: Map<_, _> =
            MODULES.iter().map(|(name, text)| ((*name).to_owned(), (*text).into())).collect();
        worker.send(frames::SOURCE, Value::Object(sources).to_string().as_bytes()).await?;
        for file in artifacts.files() {
            worker.send(frames::FILE, file.name.as_bytes()).await?;
            for start in (0..file.bytes).step_by(FILE_CHUNK_BYTES) {
                let chunk = file.read(start, FILE_CHUNK_BYTES).map_err(not_kept)?;
                worker.send(frames::BYTES, &chunk).await?;
            }
            worker.send(frames::END, &[]).await?;
        }
        worker.send(frames::END, &[]).await?;
        let (frames::READY, version) = worker.receive().await? else {
            return Err(garbled("it is no greeting"));
        };
        worker.python_version = String::from_utf8_lossy(&version).into_owned();
        Ok(worker)
    }

    pub fn is_torn(&self) -> bool {
        self.is_torn
    }

    /// An idle worker says nothing, so anything to read is its end.
    pub fn is_alive(&self) -> bool {
        let peeked = rustix::io::read(self.channel.get_ref(), &mut [0]);
        peeked == Err(rustix::io::Errno::AGAIN)
    }

    pub fn check_version(&self, task: &Task) -> Result<()> {
        let wanted = &task.pickled.python_version;
        if *wanted == self.python_version {
            Ok(())
        } else {
            Err(wrong_version(wanted, &self.python_version))
        }
    }

    pub fn has_loaded(&self, task: &Task) -> bool {
        self.loaded.contains(&task.id)
    }

    /// `details` is an object with whatever differs between the runs of one task.
    pub async fn begin(&mut self, task: &Task, details: Value) -> Result<()> {
        self.process.forget_output();
        if !self.has_loaded(task) {
            let forget =
                self.loaded.len().checked_sub(LOADED_TASKS).and_then(|_| self.loaded.pop_front());
            let load = json!({"id": task.id, "forget": forget, "task": task.description});
            self.send(frames::LOAD, load.to_string().as_bytes()).await?;
            self.send(frames::BYTES, &task.pickled.command).await?;
        }
        self.loaded.retain(|id| *id != task.id);
        self.loaded.push_back(task.id);
        let run = json!({"id": task.id, "details": details});
        self.send(frames::RUN, run.to_string().as_bytes()).await
    }

    pub async fn send(&mut self, tag: u8, body: &[u8]) -> Result<()> {
        self.tear()?;
        let sent = within(self.timeout, frames::write(&mut self.channel, tag, body)).await?;
        self.mend(sent).await
    }

    pub async fn receive(&mut self) -> Result<(u8, Vec<u8>)> {
        self.tear()?;
        let frame = within(self.timeout, frames::read(&mut self.channel)).await?;
        self.mend(frame).await
    }

    fn tear(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.is_torn, true) {
            true => Err(worker_failed("The Python worker was lost in an earlier call.")),
            false => Ok(()),
        }
    }

    async fn mend<T>(&mut self, outcome: io::Result<T>) -> Result<T> {
        self.is_torn = outcome.is_err();
        match outcome {
            Ok(value) => Ok(value),
            Err(cause) => Err(self.failure(cause).await),
        }
    }

    async fn failure(&mut self, cause: io::Error) -> Error {
        if cause.kind() == io::ErrorKind::InvalidData {
            return garbled(cause);
        }
        let when = if self.python_version.is_empty() { "could not start: it " } else { "" };
        worker_failed(format!("The Python worker {when}{}", self.process.obituary().await))
    }
}

async fn within<T>(limit: Option<Duration>, work: impl Future<Output = T>) -> Result<T> {
    let Some(limit) = limit else { return Ok(work.await) };
    tokio::time::timeout(limit, work).await.map_err(|_| timed_out(limit))
}
