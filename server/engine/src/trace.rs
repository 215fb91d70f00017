//! What a statement planned, noted for those who watch it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::physical_plan::ExecutionPlan;
use deltawire_delta::scan::{FileCounts, file_counts};
use parking_lot::Mutex;

use crate::cluster::ClusterExec;
use crate::execution::drawing;

const MAX_PLAN_BYTES: usize = 16 << 10;
const MAX_PLACEMENTS: usize = 8;

tokio::task_local! {
    static TRACE: Arc<Trace>;
}

/// It keeps text, as a plan that has run holds on to its hash tables.
#[derive(Default)]
pub struct Trace {
    noted: Mutex<(String, FileCounts)>,
    placements: Mutex<Vec<String>>,
    is_withheld: AtomicBool,
}

impl Trace {
    pub async fn follow<T>(self: &Arc<Self>, work: impl Future<Output = T>) -> T {
        TRACE.scope(Arc::clone(self), work).await
    }

    /// The physical plans so far. A write may have several.
    pub fn plans(&self) -> String {
        self.noted.lock().0.clone()
    }

    /// Where the plans run and why, if the server has a cluster.
    pub fn placement(&self) -> Option<String> {
        let placements = self.placements.lock();
        (!placements.is_empty()).then(|| placements.join(" "))
    }

    pub fn files(&self) -> FileCounts {
        self.noted.lock().1
    }

    /// For a statement that reads through a view what its user may not read directly.
    pub(crate) fn withhold_plans() {
        let _ = TRACE.try_with(|trace| trace.is_withheld.store(true, Ordering::Relaxed));
    }

    pub(crate) fn note_placement(placement: &str) {
        let _ = TRACE.try_with(|trace| {
            let mut placements = trace.placements.lock();
            let is_new =
                placements.len() < MAX_PLACEMENTS && !placements.iter().any(|it| it == placement);
            if is_new && !trace.is_withheld.load(Ordering::Relaxed) {
                placements.push(placement.to_owned());
            }
        });
    }

    pub(crate) fn note(plan: &Arc<dyn ExecutionPlan>, placement: Option<&str>) {
        placement.into_iter().for_each(Self::note_placement);
        let _ = TRACE.try_with(|trace| {
            if trace.is_withheld.load(Ordering::Relaxed) {
                return;
            }
            let room = MAX_PLAN_BYTES.saturating_sub(trace.noted.lock().0.len());
            let drawn = drawing::physical_within(plan, room);
            let (plans, files) = &mut *trace.noted.lock();
            if room > 0 {
                plans.extend([if plans.is_empty() { "" } else { "\n" }, &drawn]);
            }
            let shipped = placement.into_iter().flat_map(|_| ClusterExec::plans_in(plan));
            for counts in shipped.chain([plan]).map(file_counts) {
                files.read += counts.read;
                files.skipped += counts.skipped;
            }
        });
    }
}
