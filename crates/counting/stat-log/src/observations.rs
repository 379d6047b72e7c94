//! Says what a log shows beyond the metrics that a verdict rests on.

use stallscope_catalog::elsewhere;

use crate::combine::Totals;
use crate::runs::Run;

/// An event of misses, the one of all such accesses, and what those are.
const MISS_RATES: [(&str, &str, &str); 6] = [
    ("LLC-load-misses", "LLC-loads", "loads that reach the last-level cache"),
    ("LLC-store-misses", "LLC-stores", "stores that reach the last-level cache"),
    ("cache-misses", "cache-references", "cache references"),
    ("L1-dcache-load-misses", "L1-dcache-loads", "loads from L1"),
    ("dTLB-load-misses", "dTLB-loads", "lookups in the data TLB"),
    ("branch-misses", "branches", "guesses at branches"),
];
/// Parts of the names of events that point to a cause, and what each counts.
const MEANINGS: [(&[&str], &str); 10] = [
    (&["address_alias", "4k_alias"], "loads that waited for a store to the same offset in another 4 KB page"),
    (&["store_forward", "bad_status2.stli"], "loads that waited for a store of another size or alignment"),
    (&["hitm", "xsnp_fwd"], "loads of a line that another core had changed"),
    (&["memory_ordering"], "flushes because another core wrote a line that this one was reading"),
    (&["split_loads", "split_stores", "misal"], "accesses that cross a cache line"),
    (&["lock_loads"], "atomic instructions"),
    (&["fp_assist", "assists.fp"], "microcode for denormal numbers"),
    (&["stalled-cycles-backend"], "cycles in which the back end stalled"),
    (&["stalled-cycles-frontend"], "cycles in which the front end had nothing"),
    (&["causes_a_walk", "walk_completed"], "page-table walks"),
];
/// These only say how much work there was.
const MEASURES: [&str; 11] = [
    "cycles",
    "cpu-cycles",
    "ref-cycles",
    "instructions",
    "task-clock",
    "cpu-clock",
    "duration_time",
    "user_time",
    "system_time",
    "slots",
    "branches",
];
const MOST_LISTED: usize = 8;
const NOTABLE_SHARE: f64 = 0.1;
/// Even a program that only computes has some switches and faults.
const NOTABLE_A_SECOND: f64 = 1000.0;

/// Without its PMU and its mode.
fn bare(name: &str) -> &str {
    let inner = name.split('/').nth(1).filter(|inner| !inner.contains('=')).unwrap_or(name);
    inner.split(':').next().unwrap_or(inner)
}

fn is_software(name: &str) -> bool {
    ["faults", "switches", "migrations", "cs"]
        .contains(&name.split(':').next().and_then(|it| it.rsplit(['-', '/']).next()).unwrap_or(name))
}

fn amount(value: f64) -> String {
    let (size, word) =
        [(1e9, " billion"), (1e6, " million")].into_iter().find(|(size, _)| value >= *size).unwrap_or((1.0, ""));
    let decimals =
        [(10.0, 0), (0.1, 1), (0.001, 3)].into_iter().find(|(least, _)| value / size >= *least).map_or(0, |it| it.1);
    format!("{:.decimals$}{word}", value / size)
}

/// `is_used` says whether an event went into a metric. `core` is the type of core that the log is read for.
pub(crate) fn sentences(
    run: &Run,
    totals: &Totals,
    seconds: Option<f64>,
    core: &str,
    is_used: impl Fn(&str) -> bool,
) -> Vec<String> {
    let own = Vec::from_iter(
        totals.iter().filter(|(name, _)| !name.starts_with("cpu_") || name.starts_with(core) || !name.contains('/')),
    );
    let value = |wanted: &str| {
        own.iter().find(|(name, _)| bare(name) == wanted).map(|(_, total)| total.value).filter(|it| *it > 0.0)
    };
    let rate = |name: &str, count: f64| match (value("instructions"), value("cycles"), seconds.filter(|it| *it > 0.0)) {
        (_, Some(cycles), _) if name.contains("cycle") || name.contains("stall") => {
            format!("{}% of the cycles", amount(100.0 * count / cycles))
        }
        (Some(instructions), ..) if count * 1e6 >= instructions && !is_software(name) => {
            format!("{} in 1,000 instructions", amount(1e3 * count / instructions))
        }
        (.., Some(seconds)) => format!("{} a second", amount(count / seconds)),
        _ => amount(count),
    };
    let mut told = Vec::new();
    let misses = Vec::from_iter(MISS_RATES.iter().filter_map(|(missed, all, what)| {
        let (count, share) = (value(missed)?, value(missed)? / value(all)?);
        told.extend([*missed, *all]);
        Some(format!("{}% of the {what} miss ({})", amount(100.0 * share), rate("", count))).filter(|_| share <= 1.0)
    }));

    let mut others = Vec::from_iter(own.iter().filter_map(|(name, total)| {
        let (name, lower) = (bare(name), name.to_lowercase());
        let meaning =
            MEANINGS.iter().find(|(parts, _)| parts.iter().any(|part| lower.contains(part))).map(|(_, it)| it);
        let is_slight =
            total.value == 0.0 || is_software(name) && seconds.is_none_or(|time| total.value < NOTABLE_A_SECOND * time);
        let is_said = MEASURES.contains(&name) || told.contains(&name) || meaning.is_none() && is_used(name);
        let text =
            format!("{name}, {}{}", rate(&lower, total.value), meaning.map(|it| format!(": {it}")).unwrap_or_default());
        (!is_slight && !is_said).then_some((meaning.is_none(), total.value, text))
    }));
    others.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));

    let printed = run.shares.iter().filter(|((own, name), _)| {
        (own.is_empty() || own == core || own == "cpu_core") && name.starts_with("tma_") && elsewhere(name).is_none()
    });
    let mut deeper = Vec::from_iter(
        printed.map(|((_, name), (sum, number))| (sum / number, name)).filter(|(share, _)| *share >= NOTABLE_SHARE),
    );
    deeper.sort_by(|a, b| b.0.total_cmp(&a.0));
    let deeper =
        deeper.into_iter().map(|(share, name)| format!("{} {:.0}%", name.trim_start_matches("tma_"), 100.0 * share));

    let lists = [
        ("In the log,", misses),
        ("The log counts", others.into_iter().map(|(.., text)| text).collect()),
        ("Its other large shares are", deeper.collect()),
    ];
    let sentence = |(start, items): (&str, Vec<String>)| {
        let more =
            if items.len() > MOST_LISTED { format!("; and {} more", items.len() - MOST_LISTED) } else { String::new() };
        (!items.is_empty()).then(|| format!("{start} {}{more}.", items[..items.len().min(MOST_LISTED)].join("; ")))
    };
    lists.into_iter().filter_map(sentence).collect()
}
