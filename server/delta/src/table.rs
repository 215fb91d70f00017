//! Tables by location, and the cache of their snapshots.

use std::sync::Arc;
use std::time::{Duration, Instant};

use deltawire_storage::{Location, Store};
use deltawire_types::Result;
use indexmap::IndexMap;
use parking_lot::Mutex;

use crate::Snapshot;
use crate::background::Background;
use crate::clustering::FiltersSeen;
use crate::errors::missing_table;
use crate::log::{self, Listing};

const DEFAULT_CACHE_BYTES: usize = 1 << 30;
const MOST_CACHED_TABLES: usize = 1024;

tokio::task_local! {
/// Set while a task has its turn at a table.
static IN_TURN: ();
}

/// What the sessions of one server share about tables.
#[derive(Clone, Debug)]
pub struct Tables {
    /// Least recently used first.
    known: Arc<Mutex<IndexMap<Location, Arc<Shared>>>>,
    cache_bytes: usize,
    background: Background,
}

/// A place that may hold a Delta table.
#[derive(Clone, Debug)]
pub struct Table {
    store: Store,
    /// Whom its commits name.
    pub(crate) user: Option<Arc<str>>,
    tables: Tables,
    pub(crate) shared: Arc<Shared>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AsOf {
    Latest,
    Version(i64),
    /// Microseconds since 1970.
    Timestamp(i64),
}

#[derive(Debug, Default)]
pub(crate) struct Shared {
    cached: Mutex<Cached>,
    /// Held while the log is read, so that many askers cause one reading.
    reading: tokio::sync::Mutex<()>,
    /// Writers in this process take turns, and race only with other processes.
    pub(crate) committing: tokio::sync::Mutex<()>,
    /// Held by a statement that runs again after a conflict. See [`Table::in_turn`].
    turn: tokio::sync::Mutex<()>,
    /// Shared by the tasks that write checksums.
    pub(crate) following_up: Arc<tokio::sync::RwLock<()>>,
    /// When the next checkpoint may start in the background.
    pub(crate) rest_until: tokio::sync::Mutex<Option<tokio::time::Instant>>,
    pub(crate) checkpointing: tokio::sync::Mutex<()>,
    pub(crate) next_checkpoint: Mutex<Option<Arc<Snapshot>>>,
    pub(crate) conversions: crate::uniform::Conversions,
    filters_seen: Arc<FiltersSeen>,
    commits: tokio::sync::watch::Sender<()>,
}

#[derive(Clone, Debug, Default)]
struct Cached {
    latest: Option<Arc<Snapshot>>,
    /// The version that was last asked for by number.
    past: Option<Arc<Snapshot>>,
    /// When the reading of the log that gave `latest` began.
    read_at: Option<Instant>,
    /// When this process last committed.
    written_at: Option<Instant>,
}

impl Default for Tables {
    fn default() -> Self {
        Self::with_cache_bytes(DEFAULT_CACHE_BYTES)
    }
}

impl Tables {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with_cache_bytes(cache_bytes: usize) -> Self {
        Self { known: Arc::default(), cache_bytes, background: Background::default() }
    }

    pub fn table(&self, store: Store) -> Table {
        let mut known = self.known.lock();
        let shared = known.shift_remove(store.location()).unwrap_or_default();
        known.insert(store.location().clone(), Arc::clone(&shared));
        if known.len() > MOST_CACHED_TABLES
            && let Some(idle) = known.values().position(|it| Arc::strong_count(it) == 1)
        {
            known.shift_remove_index(idle);
        }
        Table { store, user: None, tables: self.clone(), shared }
    }

    /// The memory that cached snapshots hold.
    pub fn cached_bytes(&self) -> usize {
        self.known.lock().values().map(|shared| shared.cached.lock().bytes()).sum()
    }

    /// Waits for the checksums, checkpoints and conversions that are due.
    pub async fn finish_background_work(&self) {
        self.background.finish().await;
    }

    /// Forgets the least recently used snapshots that don't fit. The newest always stays.
    fn trim(&self) {
        let mut total = 0;
        for (age, shared) in self.known.lock().values().rev().enumerate() {
            let mut cached = shared.cached.lock();
            total += cached.bytes();
            if total > self.cache_bytes && age > 0 {
                (cached.latest, cached.past) = (None, None);
            }
        }
    }
}

impl Cached {
    fn bytes(&self) -> usize {
        self.latest.iter().chain(&self.past).map(|snapshot| snapshot.memory_bytes()).sum()
    }
}

impl Table {
    #[must_use]
    pub fn used_by(self, user: Option<&str>) -> Self {
        Self { user: user.map(Into::into), ..self }
    }

    /// A version of this table that uses this handle's store. As the cache has it, it would read
    /// and write with the privileges of whoever loaded it.
    pub fn own(&self, snapshot: Arc<Snapshot>) -> Arc<Snapshot> {
        if !self.store.is_scoped() {
            return snapshot;
        }
        Arc::new(Snapshot { store: self.store.clone(), ..Arc::unwrap_or_clone(snapshot) })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn location(&self) -> &Location {
        self.store.location()
    }

    pub(crate) fn background(&self) -> &Background {
        &self.tables.background
    }

    pub fn filters_seen(&self) -> &Arc<FiltersSeen> {
        &self.shared.filters_seen
    }

    /// Whether there is a log here, even one that we could not read.
    pub async fn exists(&self) -> Result<bool> {
        Ok(Listing::for_reading(&self.store, None).await?.latest_version().is_some())
    }

    /// The newest version. `None` if there is no table here.
    pub async fn latest(&self) -> Result<Option<Arc<Snapshot>>> {
        let _alone = self.shared.reading.lock().await;
        let (started, cached) = (Instant::now(), self.shared.cached.lock().latest.clone());
        let followed = match &cached {
            Some(cached) => log::follow(&self.store, cached, None).await?,
            None => None,
        };
        let latest = match followed {
            Some(latest) => Some(latest),
            None => log::load(&self.store, None).await?.map(Arc::new),
        };
        if latest.as_ref().map(Arc::as_ptr) != cached.as_ref().map(Arc::as_ptr) {
            self.shared.cached.lock().latest.clone_from(&latest);
            self.tables.trim();
        }
        self.shared.cached.lock().read_at = Some(started);
        Ok(latest.map(|latest| self.own(latest)))
    }

    /// The cached version if it was the newest no longer than `limit` ago, in which case the log is
    /// read in the background. It is never older than what this process has committed.
    pub async fn recent(&self, limit: Duration) -> Result<Arc<Snapshot>> {
        let Cached { latest, read_at, written_at, .. } = self.shared.cached.lock().clone();
        let fresh = read_at > written_at && read_at.is_some_and(|at| at.elapsed() < limit);
        let Some(snapshot) = latest.filter(|_| fresh) else { return self.require_latest().await };
        // It may be of a table that was dropped since, and that this user could not read.
        let anchor = &snapshot.anchor;
        if self.store.is_scoped()
            && self.store.head(&anchor.location).await?.as_ref() != Some(anchor)
        {
            return self.require_latest().await;
        }
        if self.shared.reading.try_lock().is_ok() {
            let table = self.clone();
            // A failure shows once the limit has passed and a query reads the log itself.
            tokio::spawn(async move { table.latest().await.map(drop) });
        }
        Ok(self.own(snapshot))
    }

    pub(crate) fn note_commit(&self) {
        self.shared.cached.lock().written_at = Some(Instant::now());
        self.shared.commits.send_replace(());
    }

    /// Changes whenever this process has tried to commit, for as long as this handle lives.
    pub fn commits(&self) -> tokio::sync::watch::Receiver<()> {
        self.shared.commits.subscribe()
    }

    pub async fn require_latest(&self) -> Result<Arc<Snapshot>> {
        self.latest().await?.ok_or_else(|| self.missing())
    }

    pub async fn snapshot(&self, as_of: AsOf) -> Result<Arc<Snapshot>> {
        let version = match as_of {
            AsOf::Latest => return self.require_latest().await,
            AsOf::Version(version) => version,
            AsOf::Timestamp(micros) => self.version_at(micros).await?,
        };
        let Cached { latest, past, .. } = self.shared.cached.lock().clone();
        let usable = latest.into_iter().chain(past).filter(|it| it.version <= version);
        let followed = match usable.max_by_key(|snapshot| snapshot.version) {
            Some(nearest) => log::follow(&self.store, &nearest, Some(version)).await?,
            None => None,
        };
        let snapshot = match followed {
            Some(snapshot) => snapshot,
            None => {
                log::load(&self.store, Some(version)).await?.ok_or_else(|| self.missing())?.into()
            }
        };
        self.shared.cached.lock().past = Some(Arc::clone(&snapshot));
        self.tables.trim();
        Ok(self.own(snapshot))
    }

    /// Runs `work` while no other task of this process commits anything but a plain append, so
    /// that work which has lost a race once does not keep losing it.
    pub async fn in_turn<T>(&self, work: impl Future<Output = T>) -> T {
        let _turn = self.wait_for_turn().await;
        IN_TURN.scope((), work).await
    }

    /// A task that has a turn waits for no other, at any table, so turns cannot deadlock.
    pub(crate) async fn wait_for_turn(&self) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        match IN_TURN.try_with(|()| ()) {
            Ok(()) => None,
            Err(_) => Some(self.shared.turn.lock().await),
        }
    }

    /// Deletes the table's folder, once no commit or checkpoint of this process is writing to it.
    pub async fn delete(&self) -> Result<()> {
        let _no_commit = self.shared.committing.lock().await;
        let _no_checksum = self.shared.following_up.write().await;
        let _no_checkpoint = self.shared.checkpointing.lock().await;
        let _no_conversion = self.shared.conversions.running.lock().await;
        let deleted = self.store.delete_folder(self.store.root()).await;
        *self.shared.cached.lock() =
            Cached { written_at: Some(Instant::now()), ..Cached::default() };
        deleted
    }

    fn missing(&self) -> deltawire_types::Error {
        missing_table(self.location())
    }
}
