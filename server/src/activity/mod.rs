//! What the server is doing and has done: for the console, the audit log and the metrics.

mod audit;
pub mod counters;
mod record;

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use deltawire_types::{Error, Result};
use parking_lot::Mutex;
use serde_json::json;

use self::audit::Audit;
use self::counters::Counters;
pub use self::record::{Kind, Origin, Record};
use crate::config::Config;

const REMEMBERED: usize = 1000;
/// So that one busy user does not push everybody's past out.
const REMEMBERED_PER_USER: usize = 250;
/// So that a stranger cannot fill the disk.
const REFUSALS_LOGGED_PER_MINUTE: u64 = 100;

pub struct Activity {
    audit: Audit,
    pub counters: Counters,
    records: Mutex<Records>,
    /// When the current minute began, and the refusals in it.
    refusals: Mutex<(Instant, u64)>,
}

#[derive(Default)]
struct Records {
    unfinished: BTreeMap<u64, Arc<Record>>,
    past: VecDeque<Arc<Record>>,
    last_number: u64,
}

/// A statement under way. If it is dropped before its end, the statement was cancelled.
pub struct Entry {
    activity: Arc<Activity>,
    pub record: Arc<Record>,
}

impl Activity {
    pub fn new(config: &Config) -> crate::server::Result<Self> {
        Ok(Self {
            audit: Audit::open(config)?,
            counters: Counters::default(),
            records: Mutex::default(),
            refusals: Mutex::new((Instant::now(), 0)),
        })
    }

    pub fn begin(self: &Arc<Self>, origin: Origin, kind: Kind) -> Entry {
        let mut records = self.records.lock();
        records.last_number += 1;
        let record = Arc::new(Record::new(records.last_number, origin, kind));
        records.unfinished.insert(record.number, Arc::clone(&record));
        Entry { activity: Arc::clone(self), record }
    }

    /// Unfinished ones first, and in each part the newest first.
    pub fn records(&self) -> Vec<Arc<Record>> {
        let records = self.records.lock();
        records.unfinished.values().rev().chain(&records.past).cloned().collect()
    }

    /// A write that cannot be recorded must not run.
    pub fn note_write(&self, record: &Record) -> Result<()> {
        record.set_kind(Kind::Write);
        self.audit.write("started", || record.for_audit())
    }

    pub fn note_cancel(&self, by: &str, owner: &str, id: uuid::Uuid) {
        let details = || json!({"user": by, "operation": id.to_string(), "owner": owner});
        let _ = self.audit.write("cancel", details);
    }

    pub fn note_refusal(&self, peer: Option<SocketAddr>, error: &Error) {
        self.counters.count_refusal();
        if self.may_log_refusal() {
            let details = || json!({"peer": peer, "reason": error.message()});
            let _ = self.audit.write("refused", details);
        }
    }

    fn may_log_refusal(&self) -> bool {
        let (since, count) = &mut *self.refusals.lock();
        if since.elapsed() >= Duration::from_secs(60) {
            (*since, *count) = (Instant::now(), 0);
        }
        *count += 1;
        *count <= REFUSALS_LOGGED_PER_MINUTE
    }

    fn end(&self, record: &Arc<Record>, error: Option<&Error>) {
        if !record.end(error) {
            return;
        }
        self.counters.count(record);
        let _ = self.audit.write("ended", || record.for_audit());
        tracing::debug!(
            user = record.origin.user,
            operation = %record.origin.id,
            condition = error.map(Error::condition),
            seconds = record.took().as_secs_f64(),
            "statement ended"
        );
        let mut records = self.records.lock();
        records.unfinished.remove(&record.number);
        // Clients ask about every plan before they run it.
        if record.kind() != Kind::Analysis || error.is_some() {
            records.remember(record);
        }
    }
}

impl Records {
    fn remember(&mut self, record: &Arc<Record>) {
        self.past.push_front(Arc::clone(record));
        let mut own = (0..).zip(&self.past).filter(|(_, it)| it.origin.user == record.origin.user);
        if let Some((oldest, _)) = own.nth(REMEMBERED_PER_USER) {
            self.past.remove(oldest);
        }
        self.past.truncate(REMEMBERED);
    }
}

impl Entry {
    pub fn end<T>(self, outcome: &Result<T>) {
        self.activity.end(&self.record, outcome.as_ref().err());
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        if !self.record.has_ended() {
            self.activity.end(&self.record, Some(&crate::errors::cancelled(false)));
        }
    }
}
