//! Groups and medians.

use std::collections::BTreeMap;

/// The middle value, or the upper of two.
pub(crate) fn median<T: Copy + PartialOrd>(mut values: Vec<T>) -> Option<T> {
    let middle = values.len().checked_sub(1)?.div_ceil(2);
    Some(*values.select_nth_unstable_by(middle, |a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal)).1)
}

/// Items by their key, in a fixed order.
pub(crate) fn grouped<K: Ord, V>(items: impl IntoIterator<Item = (K, V)>) -> BTreeMap<K, Vec<V>> {
    let mut groups = BTreeMap::<K, Vec<V>>::new();
    for (key, value) in items {
        groups.entry(key).or_default().push(value);
    }
    groups
}
