//! Makes one run of a log's several, without mixing counts that cannot be of the same work.

use std::collections::BTreeMap;

use crate::runs::{Run, Total};

/// Repeats of a measurement differ by less.
const LARGEST_RATIO: f64 = 1.3;
/// An event's counts in several groups differ by less, even for a program with phases.
const LARGEST_GROUP_RATIO: f64 = 3.0;

/// By name.
pub(crate) type Totals = BTreeMap<String, Total>;

fn are_close(a: f64, b: f64, ratio: f64) -> bool {
    a.max(b) <= ratio * a.min(b)
}

/// The last run, with the events that only earlier runs of the same work have.
pub(crate) fn combine(mut runs: Vec<Run>, notes: &mut Vec<String>) -> (Run, Totals) {
    let (all, mut last) = (runs.len(), runs.pop().unwrap_or_default());
    let mut totals = merged_groups(&last, notes);
    let mut joined = 1;
    for earlier in runs.into_iter().rev().filter(|run| run.subject() == last.subject()).collect::<Vec<_>>() {
        let theirs = merged_groups(&earlier, &mut Vec::new());
        let sizes =
            ["cycles", "cycles:u"].iter().filter_map(|name| Some((totals.get(*name)?.value, theirs.get(*name)?.value)));
        let is_alike =
            sizes.chain(last.elapsed.zip(earlier.elapsed)).all(|(own, other)| are_close(own, other, LARGEST_RATIO));
        if is_alike
            && (theirs.keys().any(|name| !totals.contains_key(name))
                || earlier.shares.keys().any(|name| !last.shares.contains_key(name)))
        {
            joined += 1;
            theirs.into_iter().for_each(|(name, total)| _ = totals.entry(name).or_insert(total));
            earlier.shares.into_iter().for_each(|(name, share)| _ = last.shares.entry(name).or_insert(share));
        }
    }
    let others = if joined > 1 { format!(", with further events from {} like it", joined - 1) } else { String::new() };
    notes.extend((all > 1).then(|| format!("The log has {all} runs, and this is about the last{others}.")));
    (last, totals)
}

fn merged_groups(run: &Run, notes: &mut Vec<String>) -> Totals {
    let rows = Vec::from_iter(&run.counts);
    let merge = |rows: &[(&(String, usize), &Total)]| {
        let ((name, _), last) = rows[rows.len() - 1];
        let alike = Vec::from_iter(
            rows.iter()
                .map(|(_, total)| total.whole())
                .filter(|total| are_close(total.value, last.whole().value, LARGEST_GROUP_RATIO)),
        );
        if alike.len() < rows.len() && last.value > 1e3 {
            notes.push(format!("The log has very different counts of {name}, and the last is used."));
        }
        let mean = |part: fn(&Total) -> f64| alike.iter().map(part).sum::<f64>() / alike.len() as f64;
        (
            name.clone(),
            Total { value: mean(|total| total.value), counted: mean(|total| total.counted), ..Total::default() },
        )
    };
    rows.chunk_by(|a, b| a.0.0 == b.0.0).map(merge).collect()
}
