//! Whether the PMU's precise samples and branch records really arrive.

use std::io;
use std::num::NonZeroU64;

use stallscope_event_syntax::Event;
use stallscope_perf_sys::{Kernel, Request, Ring, Sampling, Site, exercise};
use stallscope_pmu::Host;
use stallscope_readings::{Check, Reason, Status};

use crate::trial::event;

const PERIOD: u64 = 200_003;
const ROUNDS: NonZeroU64 = NonZeroU64::new(5_000_000).unwrap();
const SAMPLE: [u8; 4] = 9u32.to_ne_bytes();
/// The header, the thread, the time and the stream come before the number of branches.
const BRANCH_COUNT_AT: usize = 32;

pub(super) fn precise(host: &Host) -> Check {
    const NAME: &str = "precise samples";
    let try_level = |event: &Event, precision| {
        let taken = samples(host, event, Sampling { precision, ..Sampling::default() }).ok()?.len();
        (taken > 0).then(|| {
            Check::new(NAME, Status::Works, format!("{} took {taken} samples at precision {precision}", event.name))
        })
    };
    let found = working_cycles(host).map(|cycles| {
        // AMD's IBS cannot leave out the kernel, and Atom cores are precise on instructions alone.
        let events = [Some(cycles), host.event("cycles"), host.event("instructions:u")];
        events.iter().flatten().find_map(|event| (1..=3).rev().find_map(|precision| try_level(event, precision)))
    });
    let own_pmu = host.pmus.iter().find(|pmu| ["ibs_op", "arm_spe"].contains(&pmu.family()));
    match (found, own_pmu) {
        (Ok(Some(check)), _) if cfg!(target_arch = "x86_64") => check,
        (Err(reason), _) => without_counters(NAME, &reason),
        (_, Some(pmu)) => Check::new(
            NAME,
            Status::Limited,
            format!("the kernel lists {}, which was not tried or is closed to this user", pmu.name),
        )
        .fixed_by("sudo sysctl kernel.perf_event_paranoid=0"),
        // Arm's core PMU accepts the request, and is no more precise for it.
        _ => absent(host, NAME, "PEBS, IBS or SPE"),
    }
}

pub(super) fn branches(host: &Host) -> Check {
    const NAME: &str = "branch records";
    let deepest = working_cycles(host).map(|cycles| {
        let taken = samples(host, &cycles, Sampling { branches: true, ..Sampling::default() }).unwrap_or_default();
        taken.iter().filter_map(|sample| Some(u64::from_ne_bytes(*sample.get(BRANCH_COUNT_AT..)?.first_chunk()?))).max()
    });
    match deepest {
        Ok(Some(depth @ 1..)) => Check::new(NAME, Status::Works, format!("a sample holds the last {depth} branches")),
        Ok(_) => absent(host, NAME, "LBR, BRS or BRBE"),
        Err(reason) => without_counters(NAME, &reason),
    }
}

fn working_cycles(host: &Host) -> Result<Event, Reason> {
    event(host, "cycles:u").and_then(|cycles| host.obstacle(&cycles, Site::THIS_THREAD).map_or(Ok(cycles), Err))
}

fn without_counters(name: &'static str, reason: &Reason) -> Check {
    Check { finding: format!("they need hardware counters ({})", reason.brief()), ..Check::missing(name, reason) }
}

fn absent(host: &Host, name: &'static str, features: &str) -> Check {
    match host.platform().is_virtual {
        true => Check::new(name, Status::Missing, format!("none arrive: this VM exposes no {features}"))
            .fixed_by("use bare metal"),
        false => Check::new(name, Status::Missing, format!("none arrive: this CPU or kernel has no {features}")),
    }
}

fn samples(host: &Host, event: &Event, sampling: Sampling) -> io::Result<Vec<Vec<u8>>> {
    let encoding = event.encodings().first().ok_or(io::ErrorKind::NotFound)?;
    let request =
        Request { sampling: Some(Sampling { period: PERIOD, ..sampling }), ..Request::new(encoding, event.modifiers) };
    let mut ring = Ring::map(host.kernel.open(&request, Site::THIS_THREAD, None)?, 64 << 10)?;
    ring.owner().set_enabled(true)?;
    exercise::on_one_of(encoding.cpus.as_deref(), || exercise::count_down(ROUNDS));
    ring.owner().set_enabled(false)?;
    let mut taken = Vec::new();
    ring.drain(|record| taken.extend(record.starts_with(&SAMPLE).then(|| record.to_vec())));
    Ok(taken)
}
