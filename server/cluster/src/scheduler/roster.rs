//! The workers that attend, and whose tasks they hold.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;

#[derive(Default)]
pub struct Roster(Mutex<HashMap<String, Member>>);

struct Member {
    cores: u32,
    /// The job of each task that it was sent and has not reported on.
    tasks: Vec<String>,
    ended_jobs: UnboundedSender<String>,
}

pub struct Size {
    pub workers: u64,
    pub cores: u64,
    pub tasks: u64,
}

impl Roster {
    pub fn add(&self, worker: &str, cores: u32, ended_jobs: UnboundedSender<String>) {
        self.0.lock().insert(worker.to_owned(), Member { cores, tasks: Vec::new(), ended_jobs });
    }

    pub fn remove(&self, worker: &str) {
        self.0.lock().remove(worker);
    }

    pub fn start_task(&self, worker: &str, job: &str) {
        if let Some(member) = self.0.lock().get_mut(worker) {
            member.tasks.push(job.to_owned());
        }
    }

    pub fn end_task(&self, worker: &str, job: &str) {
        if let Some(Member { tasks, .. }) = self.0.lock().get_mut(worker)
            && let Some(index) = tasks.iter().position(|held| held == job)
        {
            tasks.swap_remove(index);
        }
    }

    pub fn free_cores(&self, worker: &str) -> u32 {
        self.0.lock().get(worker).map_or(0, |it| it.cores.saturating_sub(it.tasks.len() as u32))
    }

    pub fn holds_task_of(&self, job: &str) -> bool {
        self.0.lock().values().flat_map(|member| &member.tasks).any(|held| held == job)
    }

    pub fn forget(&self, job: &str) {
        for member in self.0.lock().values() {
            // A worker that is leaving forgets everything.
            let _ = member.ended_jobs.send(job.to_owned());
        }
    }

    pub fn size(&self) -> Size {
        let members = self.0.lock();
        Size {
            workers: members.len() as u64,
            cores: members.values().map(|member| u64::from(member.cores)).sum(),
            tasks: members.values().map(|member| member.tasks.len() as u64).sum(),
        }
    }
}
