//! A value made from files, and made again when they change, so that no restart is needed.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use crate::server::Result;

type Load<T> = Box<dyn Fn() -> Result<T> + Send + Sync>;

pub struct Watched<T> {
    files: Vec<PathBuf>,
    load: Load<T>,
    state: Mutex<State<T>>,
}

struct State<T> {
    stamps: Vec<Option<Stamp>>,
    last_good: Arc<T>,
    is_broken: bool,
}

#[derive(PartialEq)]
struct Stamp {
    modified: Option<SystemTime>,
    size: u64,
    /// Tells a replaced file from the old one within one tick of the clock.
    inode: u64,
}

impl<T> Watched<T> {
    pub fn new(
        files: Vec<PathBuf>,
        load: impl Fn() -> Result<T> + Send + Sync + 'static,
    ) -> Result<Self> {
        let state =
            State { stamps: stamps(&files), last_good: Arc::new(load()?), is_broken: false };
        Ok(Self { files, load: Box::new(load), state: Mutex::new(state) })
    }

    /// `None` while the files cannot be used.
    pub fn current(&self) -> Option<Arc<T>> {
        let (value, is_broken) = self.refresh();
        (!is_broken).then_some(value)
    }

    pub fn last_good(&self) -> Arc<T> {
        self.refresh().0
    }

    fn refresh(&self) -> (Arc<T>, bool) {
        let mut state = self.state.lock();
        let stamps = stamps(&self.files);
        let changed = stamps != state.stamps;
        // The cause, such as a lack of file descriptors, may pass while the files stay the same.
        if changed || state.is_broken {
            let loaded = (self.load)();
            (state.stamps, state.is_broken) = (stamps, loaded.is_err());
            match loaded {
                Ok(value) => state.last_good = Arc::new(value),
                Err(error) if changed => tracing::error!("{error}"),
                Err(_) => {}
            }
        }
        (Arc::clone(&state.last_good), state.is_broken)
    }
}

fn stamps(files: &[PathBuf]) -> Vec<Option<Stamp>> {
    let stamp = |file: &PathBuf| {
        let metadata = std::fs::metadata(file).ok()?;
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(&metadata);
        #[cfg(not(unix))]
        let inode = 0;
        Some(Stamp { modified: metadata.modified().ok(), size: metadata.len(), inode })
    };
    files.iter().map(stamp).collect()
}
