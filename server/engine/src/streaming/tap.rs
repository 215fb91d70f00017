//! The marks of a stream in a plan, which also count the rows that pass them.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{self, AtomicBool};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, TimestampMicrosecondArray};
use arrow::buffer::NullBuffer;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_expr::PhysicalExprRef;
use deltawire_types::{Error, Result};
use parking_lot::Mutex;

use super::Operator;
use crate::execution::{Action, Step};

/// Equal only to its clones.
#[derive(Clone)]
pub(crate) struct Tap(Arc<Shared>);

struct Shared {
    role: Role,
    /// Only a running stream opens its taps, so no other query can read through one.
    is_open: AtomicBool,
    seen: Mutex<Seen>,
}

pub(crate) enum Role {
    Source(usize),
    Watermark {
        delay_millis: i64,
    },
    /// Over the rows that the operator emits.
    Operator(Operator),
    Output,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Seen {
    pub rows: u64,
    pub times: Option<Times>,
}

/// Event times, in milliseconds since 1970.
#[derive(Clone, Copy)]
pub(super) struct Times {
    pub earliest: i64,
    pub latest: i64,
    sum: i128,
    count: i128,
}

impl Tap {
    pub fn new(role: Role) -> Self {
        Self(Arc::new(Shared { role, is_open: AtomicBool::new(false), seen: Mutex::default() }))
    }

    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        if let Action::Tap(tap) = &Step::of(plan)?.action { Some(tap) } else { None }
    }

    pub fn over(self, time: Option<Expr>, input: LogicalPlan) -> Result<LogicalPlan> {
        let keys = time.into_iter().map(|time| time.sort(true, true)).collect();
        Ok(Step::plan(Action::Tap(self), keys, input)?)
    }

    pub fn role(&self) -> &Role {
        &self.0.role
    }

    pub fn open(&self) {
        self.0.is_open.store(true, atomic::Ordering::Relaxed);
    }

    pub fn require_open(&self) -> Result<()> {
        if self.0.is_open.load(atomic::Ordering::Relaxed) {
            return Ok(());
        }
        let message = "A stream has no end, so its rows cannot be read all at once. Queries with \
                       streaming sources must be executed with writeStream.start().";
        Err(Error::analysis("STREAM_READ_AS_BATCH", "0A000", message))
    }

    pub fn watch(&self, batch: RecordBatch, time: Option<&PhysicalExprRef>) -> Result<RecordBatch> {
        let mut times = None;
        if let Some(time) = time {
            let micros = event_times(&time.evaluate(&batch)?.into_array(batch.num_rows())?)?;
            times =
                micros.iter().flatten().map(|it| Times::of(it.div_euclid(1000))).reduce(Times::and);
        }
        let mut seen = self.0.seen.lock();
        seen.rows += batch.num_rows() as u64;
        seen.times = seen.times.into_iter().chain(times).reduce(Times::and);
        Ok(batch)
    }

    pub(super) fn seen(&self) -> Seen {
        *self.0.seen.lock()
    }

    fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl Times {
    fn of(millis: i64) -> Self {
        Self { earliest: millis, latest: millis, sum: millis.into(), count: 1 }
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            earliest: self.earliest.min(other.earliest),
            latest: self.latest.max(other.latest),
            sum: self.sum + other.sum,
            count: self.count + other.count,
        }
    }

    pub fn mean(self) -> i64 {
        (self.sum / self.count) as i64
    }
}

/// Timestamps as they are, or the ends of windows.
pub(super) fn event_times(column: &ArrayRef) -> Result<TimestampMicrosecondArray> {
    let times = column.as_struct_opt().map_or(Some(column), |window| window.columns().get(1));
    let times: Option<&TimestampMicrosecondArray> = times.and_then(|it| it.as_primitive_opt());
    let times = times.ok_or_else(|| Error::internal("An event time is no timestamp."))?;
    let nulls = NullBuffer::union(column.nulls(), times.nulls());
    Ok(TimestampMicrosecondArray::try_new(times.values().clone(), nulls)?)
}

impl fmt::Display for Tap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.role() {
            Role::Source(number) => write!(f, "StreamSource {number}"),
            Role::Watermark { delay_millis } => write!(f, "EventTimeWatermark {delay_millis}ms"),
            Role::Operator(operator) => write!(f, "StreamState {}", operator.name()),
            Role::Output => f.write_str("StreamOutput"),
        }
    }
}

impl fmt::Debug for Tap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} at {:x}", self.address())
    }
}

impl PartialEq for Tap {
    fn eq(&self, other: &Self) -> bool {
        self.address() == other.address()
    }
}

impl Eq for Tap {}

impl PartialOrd for Tap {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.address().partial_cmp(&other.address())
    }
}

impl Hash for Tap {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.address().hash(state);
    }
}
