//! Huge pages speed large statements up. But each thread's first allocations take megabytes of them,
//! and while they are on, the kernel slowly fills in what the allocator has given back. So they are
//! on only while a long statement runs.

use std::time::Duration;

use parking_lot::Mutex;

pub const LONG_STATEMENT: Duration = Duration::from_millis(25);
/// A stream has batches without end, so with the lower bar it would fill every page in time.
pub const LONG_BATCH: Duration = Duration::from_secs(1);

/// `None` if huge pages are not ours to switch.
static LONG_STATEMENTS: Mutex<Option<usize>> = Mutex::new(None);

struct Long;

/// Leaves them off for good if whoever started the process did so.
pub fn postpone() {
    #[cfg(target_os = "linux")]
    if rustix::thread::transparent_huge_pages_are_disabled() == Ok(false) {
        *LONG_STATEMENTS.lock() = Some(0);
        count_by(0);
    }
}

pub async fn allow_after<T>(long: Duration, mut work: impl Future<Output = T> + Unpin) -> T {
    if let Ok(outcome) = tokio::time::timeout(long, &mut work).await {
        return outcome;
    }
    count_by(1);
    let _long = Long;
    work.await
}

impl Drop for Long {
    fn drop(&mut self) {
        count_by(-1);
    }
}

fn count_by(change: isize) {
    if let Some(count) = &mut *LONG_STATEMENTS.lock() {
        *count = count.saturating_add_signed(change);
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::disable_transparent_huge_pages(*count == 0);
    }
}
