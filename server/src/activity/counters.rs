//! Totals since the server started.

use parking_lot::Mutex;

use super::Record;
use super::record::Phase;

pub const DURATION_BOUNDS_SECONDS: [f64; 9] =
    [0.001, 0.01, 0.1, 0.5, 1.0, 10.0, 60.0, 600.0, 3600.0];

#[derive(Default)]
pub struct Counters(Mutex<Totals>);

#[derive(Clone, Default)]
pub struct Totals {
    pub succeeded: u64,
    pub failed: u64,
    pub cancelled: u64,
    /// How many took no longer than each of [`DURATION_BOUNDS_SECONDS`].
    pub within: [u64; DURATION_BOUNDS_SECONDS.len()],
    pub seconds: f64,
    pub rows: u64,
    pub files_read: u64,
    pub files_skipped: u64,
    pub refused: u64,
}

impl Counters {
    pub fn totals(&self) -> Totals {
        self.0.lock().clone()
    }

    pub(super) fn count(&self, record: &Record) {
        let (seconds, files) = (record.took().as_secs_f64(), record.trace.files());
        let totals = &mut *self.0.lock();
        match record.phase() {
            Phase::Succeeded => totals.succeeded += 1,
            Phase::Cancelled => totals.cancelled += 1,
            _ => totals.failed += 1,
        }
        for (count, bound) in totals.within.iter_mut().zip(DURATION_BOUNDS_SECONDS) {
            *count += u64::from(seconds <= bound);
        }
        totals.seconds += seconds;
        totals.rows += record.rows();
        totals.files_read += files.read as u64;
        totals.files_skipped += files.skipped as u64;
    }

    pub(super) fn count_refusal(&self) {
        self.0.lock().refused += 1;
    }
}
