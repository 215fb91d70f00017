//! Huge pages speed large queries up, but each thread's first allocations take megabytes of them.
//! So the process does without, until it has work that is worth them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

const WORTHWHILE: Duration = Duration::from_millis(20);

static POSTPONED: AtomicBool = AtomicBool::new(false);

/// Leaves them off for good if whoever started the process did so.
pub fn postpone() {
    #[cfg(target_os = "linux")]
    if rustix::thread::transparent_huge_pages_are_disabled() == Ok(false) {
        let disabled = rustix::thread::disable_transparent_huge_pages(true).is_ok();
        POSTPONED.store(disabled, Ordering::Relaxed);
    }
}

pub async fn allow_if_long<T>(mut work: impl Future<Output = T> + Unpin) -> T {
    if POSTPONED.load(Ordering::Relaxed) {
        if let Ok(outcome) = tokio::time::timeout(WORTHWHILE, &mut work).await {
            return outcome;
        }
        POSTPONED.store(false, Ordering::Relaxed);
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::disable_transparent_huge_pages(false);
    }
    work.await
}
