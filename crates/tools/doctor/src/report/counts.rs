//! Counts of known loops: single events, metrics, and the sets of events that our commands ask for.

use std::collections::BTreeMap;

use stallscope_catalog::MetricInfo;
use stallscope_event_syntax::{Event, Levels, Pool};
use stallscope_formulas::{Metric, for_diagnosis, select};
use stallscope_perf_sys::Site;
use stallscope_perf_sys::exercise::varied_work;
use stallscope_pmu::{Host, Meter, Plan, Scope, Span, Split, Subject};
use stallscope_readings::{Table, Trial, metric_rows};

use crate::known_work::Work::{self, *};
use crate::known_work::for_a_while;

/// An event or a metric that is a sum of events, and how many of it a round should have.
const PER_ROUND: [(&str, Work, [f64; 2]); 5] = [
    ("instructions", Counting, [1.98, 2.02]),
    ("branches", Counting, [0.99, 1.01]),
    ("branch-misses", Guessing, [0.4, 0.7]),
    ("flops", Adding, [0.95, 1.1]),
    ("lines_from_memory", Chasing, [0.3, 2.5]),
];
/// A metric, and the values that it may have. Shares are from 0 to 1.
const METRICS: [(&str, Work, [f64; 2]); 12] = [
    ("ipc", Counting, [0.9, 6.0]),
    ("ipc", Chasing, [0.0, 0.3]),
    ("retiring", Chasing, [0.0, 0.1]),
    ("backend_bound", Chasing, [0.7, 1.0]),
    ("backend_bound", Adding, [0.2, 1.0]),
    ("memory_bound", Chasing, [0.6, 1.0]),
    ("memory_bound", Adding, [0.0, 0.1]),
    ("l2_miss_stalls", Chasing, [0.5, 1.0]),
    ("frontend_bound", Adding, [0.0, 0.15]),
    ("bad_speculation", Guessing, [0.15, 1.0]),
    ("bad_speculation", Adding, [0.0, 0.1]),
    ("mispredict_cost", Guessing, [0.3, 1.0]),
];
const GROUPS: [&str; 8] = ["TopdownL1", "TopdownL2", "TopdownL3", "Cache", "TLB", "Branch", "Flops", "Summary"];

struct Counted {
    events: Vec<Event>,
    metrics: Vec<Metric>,
    table: Table,
    /// How often the work ran.
    repeats: u64,
}

pub(super) fn trials(host: &Host) -> Vec<Trial> {
    if host.cores().next().is_none() {
        return Vec::new();
    }
    let loops = [Counting, Guessing, Adding, Chasing].map(|work| (work, work.prepare()));
    let loop_of = |wanted: Work| &loops.iter().find(|(work, _)| *work == wanted).expect("each is prepared").1;
    let mut trials = Vec::new();
    for (name, work, expected) in PER_ROUND {
        let per_round = |(count, repeats): (f64, u64)| count / (repeats * work.rounds()) as f64;
        let seen = value_of(host, name, loop_of(work)).map(|counted| counted.map(per_round));
        trials.extend(seen.map(|seen| Trial::new(format!("{name} in a round"), work.name(), expected, seen)));
    }
    for (name, work, expected) in METRICS {
        let seen = value_of(host, name, loop_of(work)).map(|counted| counted.map(|(value, _)| value));
        trials.extend(seen.map(|seen| Trial::new(name, work.name(), expected, seen)));
    }
    let many = count(host, &["instructions"; 24].join(","), &[], loop_of(Counting));
    let scaled = many.and_then(|it| Ok(number(&it.table, 23)? / (it.repeats * Counting.rounds()) as f64));
    trials.push(Trial::new("instructions in a round, multiplexed", Counting.name(), [1.6, 2.4], scaled));
    trials.extend(sets(host));
    trials.extend(single_events(host));
    trials
}

/// With how often the work ran. None if this CPU has no such event or metric.
fn value_of(host: &Host, name: &str, work: impl Fn()) -> Option<Result<(f64, u64), String>> {
    if host.resolver().known(name).is_some() {
        return Some(count(host, name, &[], work).and_then(|it| Ok((number(&it.table, 0)?, it.repeats))));
    }
    let counted = count(host, "", &select(&host.catalog, &[name.into()]).ok()?, work);
    Some(counted.and_then(|Counted { metrics, table, repeats, .. }| {
        // On a hybrid CPU, the type of core that ran the loop has the value.
        let best = metric_rows(&metrics, &table).into_iter().max_by(|a, b| a.coverage.total_cmp(&b.coverage));
        Ok((best.ok_or("it has no events here")?.value?, repeats))
    }))
}

fn number(table: &Table, event: usize) -> Result<f64, String> {
    let count = &table.rows.iter().find(|row| row.event == event).ok_or("it has no row")?.count;
    count.number().ok_or_else(|| count.reason().map(|reason| reason.brief()).unwrap_or_default())
}

/// Every event of each set must open and get a counter.
fn sets(host: &Host) -> Vec<Trial> {
    let own = [
        ("stat", host.default_events(false).join(","), Vec::new()),
        ("diagnose", String::new(), for_diagnosis(&host.catalog)),
    ];
    let groups =
        GROUPS.into_iter().filter_map(|name| Some((name, String::new(), select(&host.catalog, &[name.into()]).ok()?)));
    let trial = |(name, list, metrics): (&str, String, Vec<MetricInfo>)| {
        let least = count(host, &list, &metrics, varied_work).and_then(|Counted { events, table, .. }| {
            let rows = table.rows.iter().filter(|row| events[row.event].pool() == Pool::Core);
            rows.map(|row| match row.count.reason() {
                Some(reason) => Err(format!("{}: {}", events[row.event].name, reason.brief())),
                None => Ok(row.count.coverage),
            })
            .try_fold(1.0, |least: f64, coverage| coverage.map(|coverage| least.min(coverage)))
        });
        let lowest = if name == "stat" { 1.0 } else { 0.05 };
        Trial::new(format!("least time on a counter, of {name}'s events"), "varied work", [lowest, 1.0], least)
    };
    own.into_iter().chain(groups).map(trial).collect()
}

/// A hypervisor's filter, or a wrong code of ours, shows as an event that does not open or does not move.
fn single_events(host: &Host) -> Vec<Trial> {
    let mut known =
        Vec::from_iter(host.catalog.built_in_events().iter().filter(|it| it.is_in_core() && it.always_counts));
    known.dedup_by_key(|it| &it.name);
    let trial = |name: &String| {
        let event = host.event(&format!("{name}:u")).filter(|event| !event.encodings().is_empty())?;
        let seen = match host.refusal_at(&event, &event.encodings()[0], Site::THIS_THREAD) {
            Some(reason) => Err(reason.brief()),
            None => host.try_alone(&event.encodings()[0]).map(|it| it.count as f64).ok_or("never scheduled".into()),
        };
        Some(Trial::new(name, "varied work", [1.0, 1e9], seen))
    };
    known.iter().filter_map(|it| trial(&it.name)).collect()
}

/// In user mode, on this thread.
fn count(host: &Host, list: &str, wanted: &[MetricInfo], work: impl Fn()) -> Result<Counted, String> {
    let mut events = Vec::new();
    if !list.is_empty() {
        host.resolver().extend(&mut events, list).map_err(|error| error.to_string())?;
    }
    let metrics = host.schedule(wanted, false, &mut events).map_err(|error| error.to_string())?;
    events.iter_mut().filter(|it| it.pool() == Pool::Core).for_each(|it| it.modifiers.levels = Some(Levels::USER));
    let (subject, cgroups) = (Subject::Threads(vec![(0, String::new())]), &BTreeMap::new());
    let scope = Scope {
        subject,
        split: Split::Whole,
        inherit: false,
        starts_at_exec: false,
        scales: true,
        cgroups,
        descriptor_limit: 0,
    };
    let mut meter = Meter::open(host, &events, &Plan::new(host, &events, false).passes.concat(), scope);
    let start = std::time::Instant::now();
    meter.start().map_err(|error| error.to_string())?;
    let repeats = for_a_while(work);
    meter.set_enabled(false).and_then(|()| meter.read()).map_err(|error| error.to_string())?;
    let table = meter.table(Span::Total, start.elapsed().as_nanos() as u64);
    drop(meter);
    Ok(Counted { events, metrics, table, repeats })
}
