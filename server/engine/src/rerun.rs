//! Runs a statement again when it loses a race with another writer.
//!
//! A conflict commits nothing, so the second run is as if the statement had come later.

use std::time::{Duration, Instant};

use deltawire_storage::Location;
use deltawire_types::{Error, ErrorKind, Result};

use crate::Session;
use crate::access::Need;

pub(crate) const MOST_RERUNS: &str = "spark.deltawire.conflict.maxReruns";
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

impl Session {
    pub(crate) fn most_reruns(&self) -> u64 {
        self.settings().get(MOST_RERUNS).and_then(|it| it.parse().ok()).unwrap_or(0)
    }

    pub(crate) async fn rerun_on_conflict<T, F: Future<Output = Result<T>>>(
        &self,
        run: impl Fn() -> F,
    ) -> Result<T> {
        let started = Instant::now();
        let mut outcome = run().await;
        let reruns = self.most_reruns();
        let Some(location) = contested_table(&outcome).filter(|_| reruns > 0) else {
            return outcome;
        };
        let pause = (started.elapsed() / 2).min(LONGEST_PAUSE).mul_f64(rand::random());

        // Rivals in this process now wait in line. A rival in another process that has been losing
        // for longer does not pause again, and so gains on each newcomer until it wins.
        let table =
            self.access().for_upkeep(&location, Need::Read).delta_table(&location, Need::Read)?;
        let in_turn = table.in_turn(async {
            tokio::time::sleep(pause).await;
            for _ in 0..reruns {
                outcome = run().await;
                if contested_table(&outcome).is_none() {
                    break;
                }
            }
        });
        in_turn.await;
        outcome
    }
}

fn contested_table<T>(outcome: &Result<T, Error>) -> Option<Location> {
    let error = outcome.as_ref().err().filter(|it| matches!(it.kind(), ErrorKind::Conflict(_)))?;
    let (_, location) = error.parameters().iter().find(|(name, _)| *name == "tableName")?;
    Location::parse(location).ok()
}
