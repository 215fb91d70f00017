//! Syncs that run side by side, as a disk does several in about the time of one.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use object_store::Extensions;
use parking_lot::Mutex;

/// Each takes a thread. Further files are synced as they are written.
const MOST_PENDING: usize = 16;

/// Files on disk that have their names, and may not be durable yet. That suits only files which mean
/// nothing until another names them. Write that one with [`crate::Store::put_if_absent_after`].
#[derive(Clone, Debug, Default)]
pub struct Syncs(Arc<Mutex<Vec<Receiver<io::Result<()>>>>>);

/// Among the extensions of a put.
#[derive(Clone)]
pub(super) enum Part {
    Joins(Syncs),
    Awaits(Syncs),
}

impl Syncs {
    /// Extensions with which a put may return early, and leave its syncs here.
    pub fn joining(&self) -> Extensions {
        Part::Joins(self.clone()).into()
    }

    pub(crate) fn awaiting(&self) -> Extensions {
        Part::Awaits(self.clone()).into()
    }

    /// How many nobody has waited for.
    pub fn pending(&self) -> usize {
        self.0.lock().len()
    }

    pub(super) fn has_room(&self) -> bool {
        self.pending() < MOST_PENDING
    }

    pub(super) fn start(&self, sync: impl FnOnce() -> io::Result<()> + Send + 'static) {
        let (sender, outcome) = channel();
        self.0.lock().push(outcome);
        tokio::task::spawn_blocking(move || sender.send(sync()));
    }

    /// Blocks.
    pub(super) fn wait(&self) -> io::Result<()> {
        let pending = std::mem::take(&mut *self.0.lock());
        pending.into_iter().try_for_each(|outcome| {
            let synced = outcome.recv().map_err(io::Error::other).flatten();
            synced
                .map_err(|it| io::Error::other(format!("a file that it names is not synced: {it}")))
        })
    }
}

impl From<Part> for Extensions {
    fn from(part: Part) -> Self {
        let mut extensions = Self::new();
        extensions.insert(part);
        extensions
    }
}
