//! What all sessions of a server share.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use deltawire_delta::{Tables, column_statistics};
use deltawire_storage::{Location, Storage, Store};
use deltawire_types::Result;
use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};
use uuid::Uuid;

use crate::access::Gate;
use crate::catalog::TableName;
use crate::cluster::{Cluster, Link};
use crate::execution::Executor;
use crate::held::Memory;
use crate::memory::Resources;
use crate::views::Views;
use crate::{Identity, Options, Session, Settings};

pub struct Engine {
    pub(crate) gate: Arc<Gate>,
    pub(crate) warehouse: Location,
    pub(crate) default_settings: Settings,
    pub(crate) executor: Executor,
    pub(crate) cache_memory: Arc<Memory>,
    pub(crate) column_statistics: column_statistics::Cache,
    pub(crate) python: Arc<crate::python::Pool>,
    pub(crate) running_streams: Mutex<HashSet<Uuid>>,
    global_views: Mutex<HashMap<Option<String>, Arc<Views>>>,
    names_in_creation: Mutex<HashMap<TableName, Weak<AsyncMutex<()>>>>,
}

impl Engine {
    pub async fn open(options: &Options) -> Result<Arc<Self>> {
        let storage = Storage::configured(&options.storage)?;
        let warehouse = Location::parse(&options.warehouse)?;
        let resources = Resources::new(options)?;
        let cache_memory = Memory::new(options.cache_bytes, &resources.pool);
        Ok(Arc::new(Self {
            default_settings: Settings::new(&warehouse, storage.clone()),
            gate: Gate::open(storage, Tables::new(), &warehouse, options).await?,
            warehouse,
            executor: Executor::new(resources),
            cache_memory,
            python: crate::python::Pool::new(&options.python),
            running_streams: Mutex::default(),
            global_views: Mutex::default(),
            column_statistics: column_statistics::Cache::default(),
            names_in_creation: Mutex::default(),
        }))
    }

    /// From now on, plans that read at least `min_bytes` run there. Only the first call counts.
    pub fn use_cluster(&self, cluster: Arc<dyn Cluster>, min_bytes: u64) {
        self.executor.cluster.get_or_init(|| Link::new(cluster, min_bytes));
    }

    pub fn new_session(self: &Arc<Self>, identity: Arc<Identity>) -> Arc<Session> {
        Arc::new(Session::new(Arc::clone(self), identity))
    }

    /// Waits for what commits have left to be written later.
    pub async fn finish_background_work(&self) {
        self.gate.finish_background_work().await;
    }

    /// A folder of the warehouse for the server's own files.
    pub fn own_folder(&self, name: &str) -> Result<Store> {
        self.gate.unchecked_store(&self.warehouse.join(name)?)
    }

    /// The bytes that running statements and caches have reserved.
    pub fn memory_in_use(&self) -> usize {
        self.executor.resources.pool.used()
    }

    /// `usize::MAX` if there is none.
    pub fn memory_limit(&self) -> usize {
        self.executor.resources.pool.limit()
    }

    /// All that has been written to spill files since the start.
    pub fn spilled_bytes(&self) -> u64 {
        self.executor.resources.spilled_bytes()
    }

    /// Where privileges are checked, each user has their own, as a view can hold rows.
    pub(crate) fn global_views(&self, who: &Identity) -> Arc<Views> {
        let user = self.gate.checks_privileges().then(|| who.user.clone());
        Arc::clone(self.global_views.lock().entry(user).or_default())
    }

    /// Waits until no other statement of this server is creating a table of this name. A table's
    /// files come before its catalog entry, so a second creator would write its own in vain.
    pub(crate) async fn turn_to_create(&self, name: &TableName) -> OwnedMutexGuard<()> {
        let turn = {
            let mut names = self.names_in_creation.lock();
            names.retain(|_, turn| turn.strong_count() > 0);
            let turn = names.get(name).and_then(Weak::upgrade).unwrap_or_default();
            names.insert(name.clone(), Arc::downgrade(&turn));
            turn
        };
        turn.lock_owned().await
    }

    pub(crate) fn cores(&self) -> usize {
        self.executor.cores()
    }
}
