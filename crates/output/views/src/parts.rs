//! The tables under a diagnosis: its ranks, its regions and its waits.

use stallscope_verdict::{
    Cause, OffCpuSummary, RankAccount, Ranks, RegionSummary, WaitBasis, Waits, WakerKind, WokenBy,
};

use crate::Report;
use crate::grid::{Cell, Grid};
use crate::labels::label;
use crate::report::WordedRanks;
use crate::units::{percent, precise_seconds};

/// Each with its anchor and title. A screen has room for fewer rows than a page, and for waits only if they matter.
pub(crate) fn grids(diagnosis: &Report, is_page: bool) -> Vec<(&'static str, &'static str, Vec<Grid>)> {
    let most = if is_page { 50 } else { 8 };
    let ranks = diagnosis.ranks.iter().filter(|ranks| ranks.each.len() > 1).map(|it| ranks(it, most));
    let waits = diagnosis.off_cpu.iter().flat_map(|off_cpu| match is_page {
        true => vec![stacks(off_cpu, 10, |_| true), threads(off_cpu, 10)],
        false => Vec::from_iter(waits_that_matter(diagnosis, off_cpu)),
    });
    let all = [
        ("ranks", "Ranks", ranks.collect()),
        ("regions", "Regions", vec![regions(&diagnosis.regions, 2 * most)]),
        ("waits", "Off the CPU", waits.collect::<Vec<_>>()),
    ];
    all.into_iter().filter(|(.., grids)| grids.iter().any(|grid| !grid.rows.is_empty())).collect()
}

fn waits_that_matter(diagnosis: &Report, off_cpu: &OffCpuSummary) -> Option<Grid> {
    let matters = |cause| {
        diagnosis.verdict.cause == cause || diagnosis.findings.iter().any(|it| it.cause == cause && it.share >= 0.15)
    };
    match () {
        // Without eBPF, they add nothing to the findings.
        () if off_cpu.basis != WaitBasis::Ebpf => None,
        () if matters(Cause::CpuStarved) => Some(threads(off_cpu, 4)),
        () if off_cpu.places.is_empty() && matters(Cause::Inconclusive) => Some(threads(off_cpu, 4)),
        () if matters(Cause::Locks) || matters(Cause::Waiting) => {
            Some(Grid { hidden: 0, ..stacks(off_cpu, 3, |is_blamed| is_blamed) })
        }
        () => None,
    }
}

fn headed<const N: usize>(cells: [(&str, Cell); N]) -> Vec<(String, Cell)> {
    cells.map(|(heading, cell)| (heading.into(), cell)).into()
}

fn time(seconds: f64) -> Cell {
    Cell::Amount(if seconds == 0.0 { "0".into() } else { precise_seconds(seconds) })
}

fn ranks(Ranks { each, outliers, .. }: &WordedRanks, most: usize) -> Grid {
    let mut sorted = Vec::from_iter(each);
    sorted.sort_by(|a, b| {
        outliers.contains(&b.rank).cmp(&outliers.contains(&a.rank)).then(b.work_seconds().total_cmp(&a.work_seconds()))
    });
    let row = |account: &&RankAccount<String, String>| {
        headed([
            ("Rank", Cell::Count(account.rank.into())),
            ("Host", Cell::Text(account.host.clone())),
            ("Work", time(account.work_seconds())),
            ("In MPI", account.mpi_seconds.map_or(Cell::Number(None), time)),
            ("", outliers.contains(&account.rank).then_some("outlier").into()),
            ("Works mostly in", account.busiest_place().into()),
        ])
    };
    Grid::of("The outliers, and then the slowest first", &sorted, |rank, _| rank < most, row)
}

fn regions(all: &[RegionSummary], most: usize) -> Grid {
    let mut times = Vec::from_iter(all.iter().map(|region| region.seconds));
    times.sort_by(|a, b| b.total_cmp(a));
    let too_short = times.get(most).copied().unwrap_or(-1.0);
    let row = |region: &RegionSummary| {
        let cause = region.cause.zip(region.cause_share).map(|(cause, share)| {
            let detail = region.detail.map(|detail| format!(" ({})", detail.name())).unwrap_or_default();
            format!("{}{detail} {}", label(cause).replace('\u{a0}', " "), percent(share))
        });
        headed([
            ("Region", Cell::Text(region.name.clone())),
            ("Share", Cell::Share(Some(region.share))),
            ("Time", time(region.seconds)),
            ("Calls", Cell::Count(region.calls)),
            ("Threads", Cell::Count(region.threads as u64)),
            ("Mostly", cause.into()),
        ])
    };
    Grid::of("Times are of the busiest thread, and include inner regions", all, |_, it| it.seconds > too_short, row)
}

fn stacks(off_cpu: &OffCpuSummary, most: usize, is_wanted: fn(bool) -> bool) -> Grid {
    let telling = off_cpu.places.iter().filter(|it| is_wanted(it.is_blamed) && it.waits.blocked_seconds >= 0.001);
    Grid::of(
        "Where threads block",
        &Vec::from_iter(telling),
        |rank, _| rank < most,
        |stack| {
            let call = stack.call.as_ref().map(|call| format!(" in {call}")).unwrap_or_default();
            with_waits(("Blocks at", Cell::Text(format!("{}{call}", stack.location))), &stack.waits, off_cpu)
        },
    )
}

pub(crate) fn threads(off_cpu: &OffCpuSummary, most: usize) -> Grid {
    let telling = off_cpu.threads.iter().filter(|it| it.waits.blocked_seconds + it.waits.queued_seconds >= 0.001);
    Grid::of(
        "Each thread's waits",
        &Vec::from_iter(telling),
        |rank, _| rank < most,
        |thread| with_waits(("Thread", Cell::Text(format!("{} {}", thread.name, thread.tid))), &thread.waits, off_cpu),
    )
}

fn with_waits(first: (&str, Cell), waits: &Waits, off_cpu: &OffCpuSummary) -> Vec<(String, Cell)> {
    let main = waits.wakers.iter().take(2).filter(|waker| waker.seconds > 0.1 * waits.blocked_seconds);
    let wakers =
        Vec::from_iter(main.map(|waker| format!("{} {}", name(waker), percent(waker.seconds / waits.blocked_seconds))));
    let mut cells = headed([
        first,
        ("Blocked", time(waits.blocked_seconds)),
        ("Queued", time(waits.queued_seconds)),
        ("Waits", waits.count.map_or(Cell::Blank, Cell::Count)),
        ("Woken by", Cell::Text(wakers.join(", "))),
    ]);
    cells.truncate(if off_cpu.basis == WaitBasis::Ebpf { 5 } else { 3 });
    cells
}

fn name(waker: &WokenBy) -> String {
    match (&waker.name, waker.tid, waker.kind) {
        (Some(name), Some(tid), _) => format!("{name} ({tid})"),
        (Some(name), None, _) => name.clone(),
        (_, _, WakerKind::Timer) => "a timer".into(),
        (_, _, WakerKind::Interrupt) => "an interrupt".into(),
        (_, _, WakerKind::Network) => "the network".into(),
        (_, _, WakerKind::Disk) => "the disk".into(),
        (_, _, WakerKind::Thread) => "a thread".into(),
    }
}
