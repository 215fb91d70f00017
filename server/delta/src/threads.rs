//! Threads for work that grows with the number of a table's files.

use std::thread;

use datafusion::common::utils::get_available_parallelism;
use deltawire_types::{Error, Result};

/// Does `work` for each item, with the items dealt out over the cores. The results keep their order.
pub(crate) fn map_on_all_cores<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let each = |items: &[T]| items.iter().map(&work).collect::<Result<Vec<_>>>();
    let mut shares = items.chunks(items.len().div_ceil(get_available_parallelism()).max(1));
    let own = shares.next().unwrap_or_default();
    thread::scope(|scope| {
        let start = |share| thread::Builder::new().spawn_scoped(scope, move || each(share));
        let others: Vec<_> = shares.map(start).collect::<Result<_, _>>().map_err(cannot_start)?;
        let mut results = each(own)?;
        for other in others {
            results.extend(other.join().map_err(|_| stopped())??);
        }
        Ok(results)
    })
}

/// Does `work` on a thread that gives way to those which serve requests.
pub(crate) async fn giving_way<R: Send + 'static>(
    work: impl FnOnce() -> Result<R> + Send + 'static,
) -> Result<R> {
    on_new_thread(move || {
        // Elsewhere this would slow the whole process.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::nice(10);
        work()
    })
    .await
}

/// Does `work`, and its small reads, on a thread that ends with it. The allocator keeps spare memory
/// for each living thread, so in a pool every thread would come to hold as much as this work needs.
pub(crate) async fn apart<R: Send + 'static>(
    work: impl Future<Output = Result<R>> + Send + 'static,
) -> Result<R> {
    let runtime = tokio::runtime::Handle::current();
    // A runtime that shuts down drops its tasks, and its timers panic if they are used after that.
    let (_waiting, abandoned) = tokio::sync::oneshot::channel::<()>();
    let work = async move {
        tokio::select! {
            biased;
            _ = abandoned => Err(stopped()),
            outcome = work => outcome,
        }
    };
    on_new_thread(move || deltawire_storage::on_own_thread(|| runtime.block_on(work))).await
}

async fn on_new_thread<R: Send + 'static>(
    work: impl FnOnce() -> Result<R> + Send + 'static,
) -> Result<R> {
    let (sender, result) = tokio::sync::oneshot::channel();
    let run = move || drop(sender.send(work()));
    thread::Builder::new().name("upkeep".into()).spawn(run).map_err(cannot_start)?;
    result.await.map_err(|_| stopped())?
}

fn cannot_start(cause: std::io::Error) -> Error {
    Error::internal(format!("Cannot start a thread: {cause}"))
}

fn stopped() -> Error {
    Error::internal("Work on the Delta log stopped.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_apart_ends_when_nobody_waits_for_it() {
        let (held, dropped) = tokio::sync::oneshot::channel::<()>();
        let endless = apart::<()>(async move {
            let _held = held;
            std::future::pending().await
        });
        assert!(futures::FutureExt::now_or_never(endless).is_none());
        let patience = std::time::Duration::from_secs(60);
        assert!(matches!(tokio::time::timeout(patience, dropped).await, Ok(Err(_))));
    }
}
