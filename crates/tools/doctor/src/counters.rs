//! The hardware's counters: in the cores, outside them, and of energy.

use std::num::NonZeroU64;
use std::time::Duration;

use stallscope_event_syntax::{Event, Pool};
use stallscope_machine::{Arch, Cpu, Pmu};
use stallscope_perf_sys::{Site, exercise};
use stallscope_pmu::{Host, Plan};
use stallscope_readings::{Check, Reason, Status};

use crate::trial::{count_during, event};

const ROUNDS: NonZeroU64 = NonZeroU64::new(5_000_000).unwrap();
const TOLERATED_ERROR: f64 = 0.01;
/// More than any core has.
const MOST_COUNTERS: usize = 32;
const USUAL_EVENTS: [&str; 7] =
    ["cycles", "ref-cycles", "branches", "branch-misses", "cache-references", "cache-misses", "L1-dcache-load-misses"];
/// Events of each uncore PMU that are tried before it is taken for dead.
const ALIASES_TRIED: usize = 4;

pub(super) fn hardware(host: &Host) -> Check {
    const NAME: &str = "hardware counters";
    let counted = event(host, "instructions:u").and_then(|instructions| {
        let types = instructions.unmerged();
        let on_each_type = types.iter().filter_map(|one| {
            let cpus = one.encodings().first()?.cpus.as_deref();
            exercise::on_one_of(cpus, || count_during(host, one, Site::THIS_THREAD, || exercise::count_down(ROUNDS)))
        });
        on_each_type.collect::<Result<Vec<u64>, Reason>>()
    });
    let due = 2 * ROUNDS.get();
    let worst = match counted.map(|counts| counts.into_iter().max_by_key(|count| count.abs_diff(due))) {
        Ok(Some(count)) => count,
        Ok(None) => return Check::missing(NAME, &Reason::OtherCores),
        Err(reason) => return Check::missing(NAME, &reason),
    };
    let loop_result = format!("a loop of {due} instructions counts {worst}");
    if worst.abs_diff(due) as f64 > TOLERATED_ERROR * due as f64 {
        return Check::new(NAME, Status::Limited, format!("not to be trusted: {loop_result}"))
            .fixed_by("use bare metal");
    }
    let is_lacking = |name: &&str| {
        event(host, &format!("{name}:u")).is_ok_and(|event| host.obstacle(&event, Site::THIS_THREAD).is_some())
    };
    let lacking: Vec<&str> = USUAL_EVENTS.into_iter().filter(is_lacking).collect();
    let lacking = if lacking.is_empty() { String::new() } else { format!("; this CPU lacks {}", lacking.join(", ")) };
    let check = Check::new(NAME, Status::Works, format!("{}; {loop_result}{lacking}", describe_counters(host)));
    match host.watchdog_holds_a_counter() {
        true => Check {
            finding: format!("{}; the NMI watchdog holds one more", check.finding),
            fix: Reason::Watchdog.fix(),
            ..check
        },
        false => check,
    }
}

/// Branches have no fixed counter, so as many fit as there are general ones. On Arm, nor have instructions.
fn describe_counters(host: &Host) -> String {
    let general = ["branches:u", "instructions:u"].into_iter().filter_map(|name| host.event(name));
    let general = general.into_iter().find(|event| host.obstacle(event, Site::THIS_THREAD).is_none());
    let describe = |event: Event| {
        let fit =
            (1..=MOST_COUNTERS).take_while(|&count| Plan::fits_at_once(host, &vec![event.clone(); count])).count();
        format!("{fit} general counters free on {}", event.encodings().first().map_or("", |encoding| &encoding.pmu))
    };
    general.into_iter().flat_map(Event::unmerged).map(describe).collect::<Vec<_>>().join(", ")
}

pub(super) fn uncore(host: &Host, cpu: &Cpu) -> Check {
    let is_uncore = |pmu: &&Pmu| !pmu.is_core && pmu.cpus().is_some() && !pmu.name.starts_with("power");
    let mut families: Vec<&Pmu> = host.pmus.iter().filter(is_uncore).collect();
    families.dedup_by_key(|pmu| pmu.family());
    let stream = || drop(std::hint::black_box(vec![1u8; 16 << 20]));
    let driver = match cpu.arch {
        Arch::Arm64 => "arm_cmn",
        _ if cpu.vendor == "GenuineIntel" => "intel_uncore",
        _ => "amd_uncore",
    };
    outside_the_cores(host, "uncore", Some(driver), &families, stream)
}

pub(super) fn energy(host: &Host, cpu: &Cpu) -> Check {
    // A guest can have the PMU with no event in it.
    let meters: Vec<&Pmu> =
        host.pmus.iter().filter(|pmu| pmu.name == "power" && !pmu.alias_names().is_empty()).collect();
    let driver = (cpu.arch != Arch::Arm64).then_some("rapl");
    outside_the_cores(host, "energy", driver, &meters, || std::thread::sleep(Duration::from_millis(20)))
}

fn outside_the_cores(host: &Host, name: &'static str, driver: Option<&str>, pmus: &[&Pmu], work: fn()) -> Check {
    let outcomes: Vec<_> = pmus.iter().map(|pmu| (pmu.family(), moves(host, pmu, work))).collect();
    let named = |wanted| {
        Vec::from_iter(outcomes.iter().filter(|(_, moves)| *moves == Ok(wanted)).map(|(name, _)| *name)).join(", ")
    };
    match (named(true), named(false), outcomes.iter().find_map(|(_, outcome)| outcome.as_ref().err())) {
        (moving, still, _) if !moving.is_empty() => {
            let still =
                if still.is_empty() { still } else { format!("; {still} open, with no named event that moved") };
            Check::new(name, Status::Works, format!("these count: {moving}{still}"))
        }
        (_, still, _) if !still.is_empty() => {
            Check::new(name, Status::Limited, format!("{still} open, with no named event that moved"))
        }
        (.., Some(reason)) => Check::missing(name, reason),
        _ if host.platform().is_virtual => Check {
            finding: format!("this VM exposes no {name} counters"),
            ..Check::missing(name, &Reason::NoSuchPmu { name: name.into(), is_virtual: true })
        },
        _ => {
            let finding =
                format!("the kernel lists no {name} counters: the CPU has none, or their driver is not loaded");
            Check {
                fix: driver.map(|driver| format!("sudo modprobe {driver}")),
                ..Check::new(name, Status::Missing, finding)
            }
        }
    }
}

/// Whether one of its named events counts during `work`. A PMU that names none is only opened.
fn moves(host: &Host, pmu: &Pmu, work: fn()) -> Result<bool, Reason> {
    let site = Site::Cpu(pmu.cpus().and_then(|cpus| cpus.first().copied()).unwrap_or(0));
    let mut outcome = Ok(false);
    for terms in
        pmu.alias_names().into_iter().take(ALIASES_TRIED).chain(pmu.alias_names().is_empty().then(|| "config=0".into()))
    {
        let Some(event) = host.event(&format!("{}/{terms}/", pmu.name)).filter(|event| event.pool() == Pool::Uncore)
        else {
            continue;
        };
        outcome = count_during(host, &event, site, work).map(|count| count > 0);
        if outcome == Ok(true) {
            break;
        }
    }
    outcome
}
