//! What an operator or a source remembers between batches: values by key, each perhaps with the
//! event time at which it expires.

mod codec;
mod files;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::DataType as Arrow;
use deltawire_types::Result;
use indexmap::{IndexMap, IndexSet};

use self::codec::Codec;
pub(super) use self::codec::Encoded;
use self::files::StateFile;
pub(super) use self::files::{Saved, other_operators};
use crate::memory::{Lease, Pool};

/// What an entry takes beside its bytes: its slots in the tables, and two allocations.
const ENTRY_BYTES: usize = 128;

pub(super) type Key = Arc<[u8]>;
/// A key and its value.
pub(super) type Pair = (Key, Arc<[u8]>);

/// A query goes on from a checkpoint only if all of this is the same.
#[derive(Clone)]
pub(crate) struct Layout {
    pub operator: &'static str,
    pub functions: Vec<String>,
    pub keys: Vec<Arrow>,
    pub values: Vec<Arrow>,
}

pub(crate) struct State {
    pub(super) keys: Codec,
    pub(super) values: Codec,
    layout: Layout,
    entries: IndexMap<Key, Entry>,
    expiring: BTreeMap<i64, Vec<Key>>,
    /// Put since the last save.
    changed: IndexSet<Key>,
    /// No entry that expires up to here is left.
    evicted_until: Option<i64>,
    /// Read in order, they give the entries as they were last saved, and some that have expired.
    files: Vec<StateFile>,
    bytes: usize,
    memory: Lease,
}

struct Entry {
    value: Arc<[u8]>,
    expiry: Option<i64>,
}

impl State {
    pub(super) fn new(layout: Layout, pool: &Arc<Pool>) -> Result<Self> {
        Ok(Self {
            keys: Codec::new(&layout.keys)?,
            values: Codec::new(&layout.values)?,
            layout,
            entries: IndexMap::new(),
            expiring: BTreeMap::new(),
            changed: IndexSet::new(),
            evicted_until: None,
            files: Vec::new(),
            bytes: 0,
            memory: Lease::new(pool, "A stream's state, which a watermark can bound,"),
        })
    }

    pub(super) fn operator(&self) -> &'static str {
        self.layout.operator
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.memory.bytes()
    }

    pub(super) fn get(&self, key: &[u8]) -> Option<&[u8]> {
        self.entries.get(key).map(|entry| &*entry.value)
    }

    /// A key that is there keeps its expiry. Call [`Self::account`] after some of these.
    pub(super) fn put(&mut self, key: &[u8], value: &[u8], expiry: Option<i64>) {
        let value: Arc<[u8]> = if value.is_empty() { Arc::default() } else { value.into() };
        self.bytes += value.len();
        if let Some((_, key, entry)) = self.entries.get_full_mut(key) {
            self.bytes -= std::mem::replace(&mut entry.value, value).len();
            self.changed.insert(Arc::clone(key));
            return;
        }
        let key: Key = key.into();
        self.bytes += key.len() + ENTRY_BYTES;
        if let Some(expiry) = expiry {
            self.expiring.entry(expiry).or_default().push(Arc::clone(&key));
        }
        self.changed.insert(Arc::clone(&key));
        self.entries.insert(key, Entry { value, expiry });
    }

    /// Fails if the entries no longer fit the server's memory.
    pub(super) fn account(&mut self) -> Result<()> {
        self.memory.resize(self.bytes)
    }

    /// Takes out what expires up to `watermark`, the earliest first.
    pub(super) fn evict(&mut self, watermark: i64) -> Vec<Pair> {
        self.evicted_until = Some(watermark);
        let mut evicted = Vec::new();
        while let Some(due) = self.expiring.first_entry().filter(|due| *due.key() <= watermark) {
            evicted.extend(due.remove().iter().filter_map(|key| self.remove(key)));
        }
        if self.entries.capacity() > 4 * self.entries.len().max(1024) {
            self.entries.shrink_to_fit();
        }
        evicted
    }

    pub(super) fn all(&self) -> impl Iterator<Item = Pair> {
        self.entries.iter().map(|(key, entry)| (Arc::clone(key), Arc::clone(&entry.value)))
    }

    pub(super) fn changed(&self) -> impl ExactSizeIterator<Item = Pair> {
        let value =
            |key: &Key| self.entries.get(key).map(|it| Arc::clone(&it.value)).unwrap_or_default();
        self.changed.iter().map(move |key| (Arc::clone(key), value(key)))
    }

    fn remove(&mut self, key: &[u8]) -> Option<Pair> {
        let (key, Entry { value, .. }) = self.entries.swap_remove_entry(key)?;
        self.changed.swap_remove(&key);
        self.bytes -= key.len() + value.len() + ENTRY_BYTES;
        Some((key, value))
    }
}
