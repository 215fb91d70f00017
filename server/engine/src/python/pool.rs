//! The server's workers: how many may live, and those that wait for work.

use std::sync::{Arc, Weak};
use std::time::Duration;

use deltawire_types::Result;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{Instant, sleep_until, timeout};

use super::Options;
use super::errors::{over_limit, worker_failed};
use super::process::{Process, interpreter};
use super::task::Task;
use super::worker::{Owner, Worker};

/// Statements that each hold a worker and want another would wait for ever.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub(crate) struct Pool {
    options: Options,
    /// One for each process that may yet be started.
    places: Arc<Semaphore>,
    /// The longest idle first, each with the time of its return.
    idle: Mutex<Vec<(Instant, Worker)>>,
    returned: Notify,
    /// Started with the first worker, and stopped by dropping the sender.
    runtime: Mutex<Option<(Handle, oneshot::Sender<()>)>>,
}

impl Pool {
    pub fn new(options: &Options) -> Arc<Self> {
        Arc::new(Self {
            options: options.clone(),
            places: Arc::new(Semaphore::new(options.workers)),
            idle: Mutex::default(),
            returned: Notify::new(),
            runtime: Mutex::default(),
        })
    }

    /// The workers' sockets and timers have a thread of their own, as every thread of the queries
    /// may be waiting for one of them.
    pub(super) fn runtime(self: &Arc<Self>) -> Result<Handle> {
        let mut started = self.runtime.lock();
        if let Some((handle, _)) = &*started {
            return Ok(handle.clone());
        }
        let failed = |cause| worker_failed(format!("Python workers cannot be watched: {cause}."));
        let runtime = Builder::new_current_thread().enable_all().build().map_err(failed)?;
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        let thread = std::thread::Builder::new().name("python-workers".to_owned());
        thread.spawn(move || drop(runtime.block_on(stopped))).map_err(failed)?;
        handle.spawn(Self::end_idle_workers(Arc::downgrade(self)));
        *started = Some((handle.clone(), stop));
        Ok(handle)
    }

    pub(super) async fn take(self: &Arc<Self>, task: &Task) -> Result<Worker> {
        let patience = self.options.timeout.map_or(LONGEST_WAIT, |it| it.min(LONGEST_WAIT));
        let mut place = std::pin::pin!(Arc::clone(&self.places).acquire_owned());
        loop {
            let returned = self.returned.notified();
            if let Some(worker) = self.take_idle(task) {
                return Ok(worker);
            }
            if self.places.available_permits() == 0 {
                self.end_longest_idle(&task.owner);
            }
            tokio::select! {
                Ok(place) = &mut place => return self.start(&task.owner, place).await,
                woken = timeout(patience, returned) => if woken.is_err() {
                    return Err(over_limit(format!(
                        "All {} Python workers, the server's --python-workers, stayed busy for \
                         {} seconds.",
                        self.options.workers,
                        patience.as_secs()
                    )));
                },
            }
        }
    }

    pub(super) fn give_back(&self, worker: Worker) {
        self.idle.lock().push((Instant::now(), worker));
        self.returned.notify_waiters();
    }

    async fn end_idle_workers(pool: Weak<Self>) {
        while let Some(next) = pool.upgrade().map(|pool| pool.end_expired()) {
            sleep_until(next).await;
        }
    }

    /// Gives the time at which the next may expire.
    fn end_expired(&self) -> Instant {
        let (mut idle, limit) = (self.idle.lock(), self.options.idle_timeout);
        idle.retain(|(since, _)| since.elapsed() < limit);
        let since = idle.first().map_or_else(Instant::now, |(since, _)| *since);
        since + limit.max(Duration::from_secs(1))
    }

    /// The one used last, so that the others grow old, unless another has the task loaded.
    fn take_idle(&self, task: &Task) -> Option<Worker> {
        let mut idle = self.idle.lock();
        loop {
            let own = idle.iter().enumerate().filter(|(_, (_, it))| it.owner.is_same(&task.owner));
            let (position, _) = own.max_by_key(|(_, (_, it))| it.has_loaded(task))?;
            let (_, worker) = idle.remove(position);
            if worker.is_alive() {
                return Some(worker);
            }
        }
    }

    /// One of the asker's own has only just come back, and is about to be taken.
    fn end_longest_idle(&self, asker: &Owner) {
        let mut idle = self.idle.lock();
        if let Some(position) = idle.iter().position(|(_, it)| !it.owner.is_same(asker)) {
            idle.remove(position);
        }
    }

    async fn start(self: &Arc<Self>, owner: &Owner, place: OwnedSemaphorePermit) -> Result<Worker> {
        let interpreter = interpreter(self.options.interpreter.as_deref());
        let started = {
            let runtime = self.runtime()?;
            let _inside = runtime.enter();
            Process::start(&interpreter, &owner.user, place)
        };
        let started = started.map_err(|cause| {
            worker_failed(format!(
                "The server cannot run {}: {cause}. Its --python names the interpreter for Python \
                 functions.",
                interpreter.display()
            ))
        })?;
        Worker::greet(started, owner.clone(), self.options.timeout).await
    }
}
