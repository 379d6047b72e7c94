//! Works out from the flags which events and metrics are counted, and whose.

use anyhow::{Result, bail, ensure};
use stallscope_catalog::{Catalog, MetricInfo};
use stallscope_event_syntax::{Event, Pool};
use stallscope_formulas::{Metric, select, topdown};
use stallscope_pmu::{Host, Split};
use stallscope_stat::{Target, in_cgroups, in_each_cgroup};

use super::Stat;

const SOFTWARE: &str = "context-switches,cpu-migrations,page-faults";
const DETAILED: [&str; 3] = [
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses",
];

pub fn target(flags: &Stat) -> Result<(Target, Split)> {
    let splits = [
        (flags.per_thread, Split::Thread, "--per-thread"),
        (flags.no_aggr, Split::Cpu, "-A"),
        (flags.per_core, Split::Core, "--per-core"),
        (flags.per_die, Split::Die, "--per-die"),
        (flags.per_socket, Split::Socket, "--per-socket"),
        (flags.per_node, Split::Node, "--per-node"),
    ];
    let (_, split, name) = splits.into_iter().find(|(is_given, ..)| *is_given).unwrap_or((false, Split::Whole, ""));
    let has_cgroups = !flags.cgroup.is_empty() || !flags.for_each_cgroup.is_empty();
    let target = match flags.whose.named() {
        Some(target) => target,
        None if !flags.whose.all_cpus && !has_cgroups && !flags.command.is_empty() => Target::Command,
        None if flags.every.is_some() => bail!("--every needs a command, -p or -t"),
        None if split == Split::Thread => Target::AllThreads,
        None => Target::Cpus(None),
    };
    match (&target, split) {
        (Target::Command, Split::Thread) if flags.every.is_some() => {}
        (Target::Command | Target::Cpus(_), Split::Thread) => bail!("--per-thread needs -p, -t, -a or --every"),
        (Target::Cpus(_), _) | (_, Split::Whole | Split::Thread) => {}
        _ => bail!("{name} divides by CPU, so it needs -a or -C, and no -p or -t"),
    }
    Ok((target, split))
}

pub fn metrics(flags: &Stat, named: Vec<String>, catalog: &Catalog) -> Result<Vec<MetricInfo>> {
    let level = flags.td_level.or(flags.topdown.then_some(1));
    let mut names = level.map(|level| topdown(catalog, level.max(1))).transpose()?.unwrap_or_default();
    names.extend(named);
    if names.is_empty() && flags.metric_only {
        names.extend(["ipc", "branch_miss_rate"].map(String::from));
    }
    Ok(select(catalog, &names)?)
}

pub fn events(flags: &Stat, host: &Host, target: &Target, wanted: &[MetricInfo]) -> Result<(Vec<Event>, Vec<Metric>)> {
    let (mut events, resolver) = (Vec::new(), host.resolver());
    if let Some(every) = &flags.every {
        resolver.extend(&mut events, &every.event)?;
        ensure!(events.len() == 1, "--every is led by one event, and `{}` names {}", every.event, events.len());
        ensure!(!every.is_time || events[0].is_clock(), "a time suits only a clock, as in --every 1ms:task-clock");
    }
    let defaults = (flags.event.is_empty() && wanted.is_empty()).then(|| default_list(flags, host, target));
    let detailed = DETAILED.into_iter().take(flags.detailed.into());
    for list in flags.event.iter().chain(&defaults).map(String::as_str).chain(detailed) {
        resolver.extend(&mut events, list)?;
    }
    if flags.null {
        events.clear();
    } else if flags.every.is_some() {
        let leader = events.remove(0);
        events.retain(|event| (&event.source, event.modifiers) != (&leader.source, leader.modifiers));
        events.insert(0, leader);
    }
    resolver.add_slots_leaders(&mut events);
    let mut metrics = host.schedule(wanted, matches!(target, Target::Cpus(_)), &mut events)?;
    if let Some(levels) = flags.modes.levels() {
        events.iter_mut().for_each(|event| event.modifiers.levels = Some(levels));
    }
    ensure!(flags.cgroup.len() < 2 || metrics.is_empty(), "metrics take one cgroup with -G; use --for-each-cgroup");
    in_cgroups(&mut events, &flags.cgroup)?;
    if !flags.for_each_cgroup.is_empty() {
        let size = events.len().max(1);
        events = in_each_cgroup(&events, &flags.for_each_cgroup)?;
        let copies = events.iter().enumerate().step_by(size).flat_map(|(first, event)| {
            let label =
                move |metric: &Metric| format!("{} [{}]", metric.label, event.cgroup.as_deref().unwrap_or_default());
            let (events, own) = (&events, metrics.iter());
            own.filter_map(move |metric| {
                match metric.events.iter().any(|&event| events[event].pool() == Pool::Uncore) {
                    // It is of the whole machine, so it stands once.
                    true => (first == 0).then(|| metric.clone()),
                    false => Some(metric.moved(first, label(metric))),
                }
            })
        });
        metrics = copies.collect();
    }
    if !matches!(target, Target::Cpus(_)) && !events.is_empty() {
        host.narrow_to_what_is_allowed(&mut events);
    }
    if flags.no_merge && flags.every.is_none() {
        events = events.into_iter().flat_map(Event::unmerged).collect();
    }
    Ok((events, metrics))
}

fn default_list(flags: &Stat, host: &Host, target: &Target) -> String {
    if flags.every.is_some() {
        return if host.cores().next().is_some() { "cycles,instructions" } else { "task-clock,page-faults" }.into();
    }
    let clock = if matches!(target, Target::Cpus(_) | Target::AllThreads) { "cpu-clock" } else { "task-clock" };
    let hardware = host.default_events(flags.field_separator.is_some() || flags.json_output);
    format!("{clock},{SOFTWARE},{}", hardware.join(","))
}
