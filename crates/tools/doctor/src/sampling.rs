//! Whether the PMU's precise samples and branch records really arrive.

use stallscope_collect::{Taken, sample_own_work};
use stallscope_perf_data::branch_bit;
use stallscope_perf_sys::Site;
use stallscope_pmu::{Host, Wish};
use stallscope_readings::{Check, Reason, Status};

use crate::known_work::{Work, for_a_while};
use crate::trial::event;

/// What arrives during `work`, and the notes on what was given up for it.
pub(super) fn sample(host: &Host, wish: &Wish, work: impl FnOnce()) -> (Vec<Taken>, Vec<String>) {
    let planned = host.plan_sampling(wish);
    let taken =
        planned.and_then(|plan| Ok((sample_own_work(&plan.samplers, work).map_err(|it| it.to_string())?, plan.notes)));
    taken.unwrap_or_else(|refusal| (Vec::new(), vec![refusal]))
}

pub(super) fn precise(host: &Host) -> Check {
    const NAME: &str = "precise samples";
    if let Err(reason) = cycles_count(host) {
        return without_counters(NAME, &reason);
    }
    // Older Atom cores are precise on instructions alone.
    let events = Vec::from_iter(["cycles:P", "instructions:P"].into_iter().filter_map(|name| host.event(name)));
    let wishes = [Wish { events, ..Wish::default() }, Wish { memory: true, ..Wish::default() }];
    let (mut opened, mut refusal) = (None, None);
    for wish in wishes {
        let (taken, notes) = sample(host, &wish, || _ = for_a_while(Work::Guessing.prepare()));
        let precise = Vec::from_iter(taken.into_iter().filter(|taken| taken.is_precise));
        if let Some(Taken { name, addresses, .. }) = precise.iter().find(|taken| !taken.addresses.is_empty()) {
            return Check::new(NAME, Status::Works, format!("{name} took {} precise samples", addresses.len()));
        }
        opened = opened.or(precise.into_iter().next());
        refusal = notes.into_iter().find(|note| note.contains("cannot be sampled"));
    }
    match (opened, refusal) {
        (Some(taken), _) => none_arrive(host, NAME, &format!("{} opens, but no sample arrives", taken.name)),
        (_, Some(refusal)) => Check::new(NAME, Status::Limited, refusal.trim_end_matches('.')),
        _ => absent(host, NAME, "PEBS, IBS or SPE"),
    }
}

pub(super) fn branches(host: &Host) -> Check {
    const NAME: &str = "branch records";
    if let Err(reason) = cycles_count(host) {
        return without_counters(NAME, &reason);
    }
    let (taken, notes) = sample(host, &branch_wish(host), || _ = for_a_while(Work::Guessing.prepare()));
    match taken.iter().map(|taken| taken.most_branches).max() {
        Some(depth @ 1..) => Check::new(NAME, Status::Works, format!("a sample holds the last {depth} branches")),
        Some(_) if notes.is_empty() => none_arrive(host, NAME, "they can be asked for, but none arrive"),
        _ => absent(host, NAME, "LBR, BRS or BRBE"),
    }
}

pub(super) fn branch_wish(host: &Host) -> Wish {
    let (events, levels) = (Vec::from_iter(host.event("cycles")), Some(stallscope_event_syntax::Levels::USER));
    Wish { events, levels, branches: branch_bit::ANY | branch_bit::USER, ..Wish::default() }
}

fn cycles_count(host: &Host) -> Result<(), Reason> {
    event(host, "cycles:u").and_then(|cycles| host.obstacle(&cycles, Site::THIS_THREAD).map_or(Ok(()), Err))
}

fn without_counters(name: &'static str, reason: &Reason) -> Check {
    Check { finding: format!("they need hardware counters ({})", reason.brief()), ..Check::missing(name, reason) }
}

fn absent(host: &Host, name: &'static str, features: &str) -> Check {
    let lack = if host.platform().is_virtual { "this VM exposes" } else { "this CPU or kernel has" };
    none_arrive(host, name, &format!("none arrive: {lack} no {features}"))
}

fn none_arrive(host: &Host, name: &'static str, finding: &str) -> Check {
    let check = Check::new(name, Status::Missing, finding);
    if host.platform().is_virtual { check.fixed_by("use bare metal") } else { check }
}
