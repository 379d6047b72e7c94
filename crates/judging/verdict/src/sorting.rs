//! Medians and majorities.

use crate::order::grouped;

/// The middle value, or the upper of two.
pub(crate) fn median<T: Copy + PartialOrd>(mut values: Vec<T>) -> Option<T> {
    let middle = values.len().checked_sub(1)?.div_ceil(2);
    Some(*values.select_nth_unstable_by(middle, |a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal)).1)
}

pub(crate) fn heaviest<K: Ord>(weighted: impl Iterator<Item = (K, f64)>) -> Option<K> {
    let totals = grouped(weighted).into_iter().map(|(key, weights)| (key, weights.iter().sum::<f64>()));
    totals.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(key, _)| key)
}

/// The key that comes up most often, and how often.
pub(crate) fn commonest<K: Ord>(keys: impl Iterator<Item = K>) -> Option<(K, usize)> {
    grouped(keys.map(|key| (key, ()))).into_iter().map(|(key, all)| (key, all.len())).max_by_key(|(_, count)| *count)
}
