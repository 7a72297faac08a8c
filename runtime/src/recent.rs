//! A map that keeps only what was asked for last.

use std::borrow::Borrow;
use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Entries that are kept. Past this, the one asked for longest ago is let go.
const CAPACITY: usize = 1024;

pub(crate) struct Recent<K, V> {
    /// Each with the number of the request that last asked for it.
    entries: FxHashMap<K, (V, u64)>,
    requests: u64,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Recent { entries: FxHashMap::default(), requests: 0 }
    }
}

impl<K: Hash + Eq + Clone, V: Clone> Recent<K, V> {
    pub fn get<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.requests += 1;
        let (value, asked) = self.entries.get_mut(key)?;
        *asked = self.requests;
        Some(value.clone())
    }

    /// Gives the value that had to make room. Dropping a module waits for the GPU, so it is best done with no lock held.
    #[must_use]
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        self.requests += 1;
        self.entries.insert(key, (value, self.requests));
        let oldest = (self.entries.len() > CAPACITY)
            .then(|| self.entries.iter().min_by_key(|(_, (_, asked))| *asked))??;
        self.remove(&oldest.0.clone())
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.entries.remove(key).map(|(value, _)| value)
    }
}
