//! Sorting that is compiled once.
//!
//! The standard library makes a new copy of its sort for each comparison, and of its B-tree for each type. With a hundred of
//! each, those were most of this crate's build time. Here one sort orders indexes, and everything else is built on that.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::ops::Index;

/// Both are stable.
pub(crate) trait Order<T> {
    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering);
    fn order_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K);
}

impl<T> Order<T> for [T] {
    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        for (a, b) in swaps(self.len(), &|a, b| compare(&self[a], &self[b])) {
            self.swap(a, b);
        }
    }

    fn order_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        self.order_by(|a, b| key(a).cmp(&key(b)));
    }
}

/// Returns the swaps that put so many items in order.
fn swaps(length: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<(usize, usize)> {
    let (mut sources, mut swaps) = (Vec::from_iter(0..length), Vec::new());
    sources.sort_by(|&a, &b| compare(a, b));
    for start in 0..length {
        let mut at = start;
        while sources[at] != start && sources[at] != at {
            let source = std::mem::replace(&mut sources[at], at);
            swaps.push((at, source));
            at = source;
        }
        sources[at] = at;
    }
    swaps
}

/// `BTreeSet::from_iter` would bring a sort of its own.
pub(crate) fn set_of<T: Ord>(items: impl IntoIterator<Item = T>) -> BTreeSet<T> {
    let mut set = BTreeSet::new();
    set.extend(items);
    set
}

/// Items by their key, in the order of the keys. Within a group they keep their own order.
#[derive(Clone, Debug)]
pub(crate) struct Groups<K, V>(Vec<(K, Vec<V>)>);

pub(crate) fn grouped<K: Ord, V>(items: impl IntoIterator<Item = (K, V)>) -> Groups<K, V> {
    Groups::of(Vec::from_iter(items))
}

impl<K: Ord, V> Groups<K, V> {
    fn of(mut items: Vec<(K, V)>) -> Self {
        items.order_by(|a, b| a.0.cmp(&b.0));
        let mut groups = Vec::<(K, Vec<V>)>::new();
        for (key, value) in items {
            match groups.last_mut().filter(|(latest, _)| *latest == key) {
                Some((_, group)) => group.push(value),
                None => groups.push((key, vec![value])),
            }
        }
        Self(groups)
    }

    pub fn get(&self, key: &K) -> Option<&Vec<V>> {
        self.0.binary_search_by(|(other, _)| other.cmp(key)).ok().map(|index| &self.0[index].1)
    }

    pub fn contains_key(&self, key: &K) -> bool {
        self.get(key).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&K, &Vec<V>)> + Clone {
        self.0.iter().map(|(key, group)| (key, group))
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> + Clone {
        self.0.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl Iterator<Item = &Vec<V>> + Clone {
        self.0.iter().map(|(_, group)| group)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Vec<V>> {
        self.0.iter_mut().map(|(_, group)| group)
    }

    pub fn into_values(self) -> impl Iterator<Item = Vec<V>> {
        self.0.into_iter().map(|(_, group)| group)
    }
}

impl<K: Ord, V> Index<&K> for Groups<K, V> {
    type Output = Vec<V>;

    /// Like that of a map, it panics for a key that has no group.
    fn index(&self, key: &K) -> &Vec<V> {
        self.get(key).unwrap()
    }
}

impl<K, V> Default for Groups<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K, V> IntoIterator for Groups<K, V> {
    type Item = (K, Vec<V>);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_is_that_of_a_stable_sort() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in 0..200 {
            let mut ours = Vec::from_iter((0..length).map(|place| (random.u8(..20), place)));
            let (mut theirs, groups) = (ours.clone(), grouped(ours.clone()));
            ours.order_by_key(|it| it.0);
            theirs.sort_by_key(|it| it.0);
            assert_eq!(ours, theirs);
            assert!(groups.keys().flat_map(|key| groups.get(key).unwrap()).eq(theirs.iter().map(|it| &it.1)));
        }
    }
}
