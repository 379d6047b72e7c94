//! Says what went wrong with the regions that a program marked.

use stallscope_evidence::Gap;
use stallscope_region_channel::{DEEPEST, Heard, MOST_IN_A_LANE, RegionTotals};

/// `times_open_calls` says whether the report has the time of calls that are still open.
pub fn notes(heard: &Heard, times_open_calls: bool) -> impl Iterator<Item = Gap> + use<> {
    let names = |has: fn(&RegionTotals) -> bool| {
        let all = Vec::from_iter(heard.regions.iter().filter(|region| has(region)).map(|region| region.path.clone()));
        (!all.is_empty()).then_some(all)
    };
    let unended = names(|region| region.unended > 0).map(Gap::UnendedRegions);
    let open = names(|region| region.open > 0).filter(|_| !times_open_calls).map(Gap::OpenRegions);
    let stray = (heard.stray_ends > 0).then_some(Gap::StrayEnds(heard.stray_ends));
    let skipped = (heard.skipped > 0).then_some(Gap::SkippedRegions {
        calls: heard.skipped,
        levels: DEEPEST,
        regions: MOST_IN_A_LANE,
    });
    [unended, open, stray, skipped].into_iter().flatten()
}
