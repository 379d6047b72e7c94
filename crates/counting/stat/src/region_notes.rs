//! Says what went wrong with the regions that a program marked.

use stallscope_region_channel::{DEEPEST, Heard, MOST_IN_A_LANE, RegionTotals};

/// `times_open_calls` says whether the report has the time of calls that are still open.
pub fn notes(heard: &Heard, times_open_calls: bool) -> impl Iterator<Item = String> + use<> {
    let names = |has: fn(&RegionTotals) -> bool| {
        let all = Vec::from_iter(heard.regions.iter().filter(|region| has(region)).map(|region| &*region.path));
        let more = if all.len() > 3 { format!(" and {} more", all.len() - 3) } else { String::new() };
        (!all.is_empty()).then(|| all[..all.len().min(3)].join(", ") + &more)
    };
    let unended = names(|region| region.unended > 0).map(|names| {
        format!("Regions that lacked an end, and ran on until an outer one or their thread ended: {names}.")
    });
    let open = names(|region| region.open > 0)
        .filter(|_| !times_open_calls)
        .map(|names| format!("Regions that were open when counting ended, whose last calls are left out: {names}."));
    let stray = (heard.stray_ends > 0)
        .then(|| format!("Ends that matched no open region of their thread, and were ignored: {}.", heard.stray_ends));
    let skipped = (heard.skipped > 0).then(|| {
        format!(
            "Calls of regions past the limits of {DEEPEST} levels and {MOST_IN_A_LANE} regions a thread, which count for the \
             region around them: {}.",
            heard.skipped
        )
    });
    [unended, open, stray, skipped].into_iter().flatten()
}
