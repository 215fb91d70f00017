//! Decides which footers stay in memory, after the 2Q algorithm.
//!
//! A stream or a MERGE reads most files once and never again. So a new footer waits in a short queue,
//! and only one that is asked for after it has left that queue is kept for long.

use std::collections::HashSet;
use std::hash::{BuildHasher, Hash, RandomState};

use datafusion::execution::cache::lru_queue::LruQueue;

const MOST_ON_TRIAL: usize = 512;
/// The keys that have left the short queue are remembered as hashes, in two generations of this size.
const MOST_REMEMBERED: usize = 1 << 16;

pub(super) struct Cache<K: Clone + Eq + Hash, V> {
    on_trial: LruQueue<K, (V, usize)>,
    proven: LruQueue<K, (V, usize)>,
    /// The newer generation first.
    passed: [HashSet<u64>; 2],
    hasher: RandomState,
    bytes: usize,
    bytes_on_trial: usize,
    most_bytes: usize,
}

impl<K: Clone + Eq + Hash, V: Clone> Cache<K, V> {
    pub(super) fn new(most_bytes: usize) -> Self {
        Self {
            on_trial: LruQueue::new(),
            proven: LruQueue::new(),
            passed: Default::default(),
            hasher: RandomState::new(),
            bytes: 0,
            bytes_on_trial: 0,
            most_bytes,
        }
    }

    pub(super) fn get(&mut self, key: &K) -> Option<V> {
        let (value, _) = self.proven.get(key).or_else(|| self.on_trial.get(key))?;
        Some(value.clone())
    }

    pub(super) fn put(&mut self, key: K, value: V, bytes: usize) {
        // Two scans may have read the file at the same time.
        if self.get(&key).is_some() {
            return;
        }
        let hash = self.hasher.hash_one(&key);
        if self.passed.iter().any(|hashes| hashes.contains(&hash)) {
            self.proven.put(key, (value, bytes));
        } else {
            self.on_trial.put(key, (value, bytes));
            self.bytes_on_trial += bytes;
        }
        self.bytes += bytes;
        while self.on_trial.len() > MOST_ON_TRIAL || self.bytes > self.most_bytes {
            let is_too_long =
                self.on_trial.len() > MOST_ON_TRIAL || self.bytes_on_trial > self.most_bytes / 4;
            let queue = if is_too_long { &mut self.on_trial } else { &mut self.proven };
            let Some((key, (_, bytes))) = queue.pop() else { break };
            self.bytes -= bytes;
            self.bytes_on_trial -= if is_too_long { bytes } else { 0 };
            self.remember(&key);
        }
    }

    fn remember(&mut self, key: &K) {
        let [newer, older] = &mut self.passed;
        if newer.len() >= MOST_REMEMBERED {
            *older = std::mem::take(newer);
        }
        newer.insert(self.hasher.hash_one(key));
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    /// Asks twice for each file, as a scan does. Returns how many had to be read.
    fn scan(cache: &mut Cache<usize, usize>, files: Range<usize>) -> usize {
        let mut reads = 0;
        for file in files.flat_map(|file| [file, file]) {
            match cache.get(&file) {
                Some(footer) => assert_eq!(footer, file),
                None => {
                    cache.put(file, file, 10);
                    reads += 1;
                }
            }
        }
        reads
    }

    #[test]
    fn a_small_table_is_read_once_and_a_large_one_twice() {
        let mut cache = Cache::new(1 << 20);
        assert_eq!([0; 2].map(|_| scan(&mut cache, 0..512)), [512, 0]);
        assert_eq!([0; 3].map(|_| scan(&mut cache, 1000..6000)), [5000, 4488, 0]);
    }

    #[test]
    fn files_that_are_read_once_neither_pile_up_nor_push_out_others() {
        let mut cache = Cache::new(1 << 20);
        assert_eq!([0; 2].map(|_| scan(&mut cache, 0..2000)), [2000, 1488]);
        scan(&mut cache, 2000..200_000);
        assert_eq!(cache.bytes, (1488 + MOST_ON_TRIAL) * 10);
        assert!(cache.passed.iter().all(|hashes| hashes.len() <= MOST_REMEMBERED));
        assert_eq!(scan(&mut cache, 0..1488), 0);
    }

    #[test]
    fn a_full_cache_makes_room_for_the_table_now_in_use() {
        let mut cache = Cache::new(1000);
        for table in [0..70, 100..170, 0..70, 200..270, 100..170] {
            let reads = [0; 3].map(|_| scan(&mut cache, table.clone()));
            assert!(reads[0] <= 70 && reads[2] == 0 && cache.bytes <= 1000, "{table:?}: {reads:?}");
        }
    }
}
