//! What commits leave to be written later, which a server waits for when it stops.

use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Clone, Debug, Default)]
pub(crate) struct Background {
    tasks: TaskTracker,
    finishing: CancellationToken,
}

impl Background {
    pub fn spawn<R: Send + 'static>(
        &self,
        work: impl Future<Output = R> + Send + 'static,
    ) -> JoinHandle<R> {
        self.tasks.spawn(work)
    }

    /// Ends early once somebody waits in [`Self::finish`].
    pub async fn rest_until(&self, time: Instant) {
        self.finishing.run_until_cancelled(tokio::time::sleep_until(time)).await;
    }

    pub async fn finish(&self) {
        self.finishing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
