//! A session's caches: which plans it asked to hold, and what their rows were computed from.
//!
//! Nothing tells a cache of a write. Each use checks what it [`Read`] instead, so that a write by
//! any session or server counts.

mod requests;
mod signature;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use deltawire_storage::Location;
use deltawire_syntax::plan::{Plan, StorageLevel};
use deltawire_types::Literal;
use object_store::ObjectMeta;
use parking_lot::{Mutex, RwLock};
pub(crate) use signature::{Signature, Sources};

use crate::access::Grounds;
use crate::catalog::{DatabaseName, Object, TableName};
use crate::held::Held;
use crate::observation::Observation;
use crate::resolve::Namespace;
use crate::views::{View, ViewName};

#[derive(Default)]
pub(crate) struct Caches(RwLock<Vec<Arc<Cache>>>);

pub(crate) struct Cache {
    pub key: Key,
    pub level: StorageLevel,
    state: Mutex<Arc<State>>,
}

/// What is known to be the cached plan without resolving it. Any other plan needs its signature.
pub(crate) enum Key {
    /// A DataFrame, under its tag.
    Frame(Plan),
    View(Arc<View>),
    Stored(TableName),
    None,
}

/// The cached plan as it was last resolved.
#[derive(Clone)]
pub(crate) struct State {
    pub names: Namespace,
    pub signature: Signature,
    /// In the resolver's parts.
    pub size: usize,
    pub environment: Environment,
    pub variables: HashMap<String, Literal>,
    pub reads: Vec<Read>,
    pub observations: Vec<Arc<Observation>>,
    pub grounds: Grounds,
    /// `None` after a refresh.
    pub rows: Option<Arc<Held>>,
    /// Those of the statement that planned `rows`, which may have been another.
    pub row_grounds: Grounds,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Environment {
    pub database: DatabaseName,
    pub settings: BTreeMap<String, String>,
}

/// Something outside a plan that its rows depend on, as it was found.
#[derive(Clone)]
pub(crate) enum Read {
    /// `within` is the view whose query has the name. With `None`, it is wherever the cache is used.
    Temporary {
        name: ViewName,
        within: Option<Arc<View>>,
        found: Option<Arc<View>>,
    },
    Stored(TableName, Arc<Object>),
    Delta {
        location: Location,
        id: String,
        version: i64,
    },
    /// Every write of plain files ends by replacing the `_SUCCESS` marker of its folder.
    Folder {
        location: Location,
        marker: Option<ObjectMeta>,
    },
}

impl Caches {
    pub fn all(&self) -> Vec<Arc<Cache>> {
        self.0.read().clone()
    }

    pub fn insert(&self, cache: Arc<Cache>) {
        self.0.write().push(cache);
    }

    pub fn remove(&self, chosen: impl Fn(&Arc<Cache>) -> bool) {
        self.0.write().retain(|cache| !chosen(cache));
    }

    /// Forgets the table or permanent view, and all that was computed from it.
    pub fn remove_stored(&self, chosen: impl Fn(&TableName) -> bool) {
        self.remove(|cache| cache.reads(|read| matches!(read, Read::Stored(it, _) if chosen(it))));
    }

    /// Forgets a temporary view that is gone, and all that was computed from it by its name.
    pub fn remove_view(&self, view: &Arc<View>) {
        self.remove(|cache| match &cache.key {
            Key::View(own) if Arc::ptr_eq(own, view) => true,
            _ if view.built_on.is_some() => false,
            _ => cache.reads(|read| read.is_of_view(view)),
        });
    }

    pub fn rename(&self, from: &TableName, to: &TableName) {
        for cache in self.0.write().iter_mut() {
            if matches!(&cache.key, Key::Stored(name) if name == from) {
                *cache = Cache::new(Key::Stored(to.clone()), cache.level, cache.state());
            }
        }
    }

    /// Drops the rows that came from a chosen source. They are computed again when next read.
    pub fn refresh(&self, chosen: impl Fn(&Read) -> bool) {
        for cache in self.all().iter().filter(|cache| cache.reads(&chosen)) {
            cache.set(State { rows: None, ..State::clone(&cache.state()) });
        }
    }
}

impl Clone for Caches {
    fn clone(&self) -> Self {
        Self(RwLock::new(self.all()))
    }
}

impl Cache {
    pub fn new(key: Key, level: StorageLevel, state: Arc<State>) -> Arc<Self> {
        Arc::new(Self { key, level, state: Mutex::new(state) })
    }

    pub fn state(&self) -> Arc<State> {
        Arc::clone(&self.state.lock())
    }

    pub fn set(&self, state: State) -> Arc<State> {
        let state = Arc::new(state);
        *self.state.lock() = Arc::clone(&state);
        state
    }

    pub fn reads(&self, chosen: impl Fn(&Read) -> bool) -> bool {
        self.state().reads.iter().any(chosen)
    }
}

impl Key {
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (_, Self::Frame(plan)) => self.is_frame(plan),
            (Self::View(left), Self::View(right)) => Arc::ptr_eq(left, right),
            (Self::Stored(left), Self::Stored(right)) => left == right,
            _ => false,
        }
    }

    /// Two clients of one session may give the same id to different plans.
    pub fn is_frame(&self, plan: &Plan) -> bool {
        matches!((self, plan), (Self::Frame(own @ Plan::Tagged { id: own_id, .. }), Plan::Tagged { id, .. })
            if own_id == id && own == plan)
    }
}

impl Read {
    pub fn location(&self) -> Option<&Location> {
        match self {
            Self::Delta { location, .. } | Self::Folder { location, .. } => Some(location),
            Self::Temporary { .. } | Self::Stored(..) => None,
        }
    }

    fn is_of_view(&self, view: &Arc<View>) -> bool {
        matches!(self, Self::Temporary { found: Some(found), .. } if Arc::ptr_eq(found, view))
    }
}
