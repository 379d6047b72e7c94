//! Reads a log for the CPU that was named, or for those that its events' names allow.

use stallscope_catalog::{ANY_CORE, Catalog, CpuId, Model};
use stallscope_event_syntax::{Resolver, TracefsGap};
use stallscope_evidence::{CounterLog, Counters};

use crate::combine::combine;
use crate::counts::{Counts, average};
use crate::{LogError, likwid, observations, remedy, runs, toplev};

/// Slower than any busy core, so that whole CPUs are not taken for idler than they were.
const SLOWEST_HERTZ: f64 = 1e9;
const IDLE_CPUS: f64 = 0.25;

/// A log as read for one CPU, and how many of its names are that CPU's own.
type Reading = (CounterLog, usize);

pub fn read(text: &str, catalog: Option<&Catalog>) -> Result<CounterLog, LogError> {
    let parsed = toplev::parse(text).or_else(|| likwid::parse(text)).unwrap_or_else(|| runs::parse(text));
    let runs::Log { tool, runs, aliases, cpu, bandwidth, mut notes } = parsed?;
    let (run, totals) = combine(runs, &mut notes);
    let command =
        run.title.as_deref().and_then(|title| Some(title.strip_prefix('\'')?.rsplit_once('\'')?.0.to_owned()));
    let software = |names: &[&str]| {
        let is_meant = |name: &str| names.contains(&&*name.split(':').next().unwrap_or_default().to_lowercase());
        average(totals.iter().filter(|(name, _)| is_meant(name)).map(|(_, total)| total.value))
    };
    let names_cpus = |command: &String| command == "system wide" || command.starts_with("CPU(s) ");
    let is_of_cpus = run.is_by_cpu || command.as_ref().map_or(software(&["cpu-clock"]).is_some(), names_cpus);
    let by_clock = || Some(software(&["task-clock", "cpu-clock"])? / run.cpus_utilized.filter(|cpus| *cpus > 0.0)?);
    let seconds = run.elapsed.or(software(&["duration_time"]).or_else(by_clock).map(|time| time / 1e9));
    let times = run.user.zip(run.system).filter(|_| !is_of_cpus);
    let common = CounterLog {
        command: command.filter(|_| !is_of_cpus),
        tool,
        events: totals.len(),
        seconds,
        is_of_cpus,
        cpu_seconds: software(&["task-clock"])
            .map(|time| time / 1e9)
            .or(times.map(|(user, system)| user + system))
            .filter(|_| !is_of_cpus),
        kernel_share: times.map(|(user, system)| system / (user + system)).filter(|share| share.is_finite()),
        faults: software(&["page-faults", "faults"]),
        notes,
        ..CounterLog::default()
    };

    let read_for = |catalog: &Catalog| {
        let resolver = &Resolver { pmus: &catalog.core_pmus(), find_tracefs: || Err(TracefsGap::Unmounted), catalog };
        let (counts, mut log, model) = (Counts::new(resolver, &totals, &aliases), common.clone(), catalog.model());
        let core = counts.busiest_core();
        let mut metrics = counts.metrics(core, &run, &totals, seconds, &mut log.notes);
        metrics.extend(bandwidth.map(|rate| ("memory_bandwidth".into(), rate)));
        log.observations = observations::sentences(&run, &totals, seconds, core, |name| counts.is_used(core, name));
        log.counters = Counters { metrics, core: (core != ANY_CORE).then(|| core.into()), core_share: None };
        // On a hybrid CPU, the other type of core has next to no time.
        let own = totals
            .iter()
            .filter(|(name, total)| total.value > 0.0 && (!name.starts_with("cpu_") || name.starts_with(core)));
        log.coverage = own.map(|(_, total)| total.counted / total.value).fold(1.0, f64::min);
        log.kernel_share = log.kernel_share.or(counts.kernel_share(core));
        let busy_seconds = counts.value(core, "cycles").map(|cycles| cycles / SLOWEST_HERTZ).filter(|_| is_of_cpus);
        log.cpu_seconds =
            log.cpu_seconds.or(busy_seconds.filter(|busy| seconds.is_some_and(|all| *busy < IDLE_CPUS * all)));
        log.fuller_command =
            remedy::fuller_command(resolver, core, log.command.as_deref(), |name| counts.value(core, name).is_some());
        log.cpu = model.is_known().then(|| model.title.clone());
        if let (Some(cpu), [first, others @ ..]) = (&log.cpu, &counts.unknown[..]) {
            let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            log.notes.push(format!("Not used, since the tables at hand for {cpu} lack them: {first}{more}."));
        }
        (log, counts.recognised)
    };
    let named = cpu.map(Catalog::of_cpu);
    Ok(catalog.or(named.as_ref()).map_or_else(|| by_names(read_for), |catalog| read_for(catalog).0))
}

/// Of the CPUs that know the most of its names, only what they all agree on is kept.
fn by_names(read_for: impl Fn(&Catalog) -> Reading) -> CounterLog {
    let readings = Vec::from_iter(Model::all().map(|(_, cpu)| read_for(&Catalog::of_cpu(cpu))));
    let most = readings.iter().map(|(_, recognised)| *recognised).max().unwrap_or(0).max(1);
    let mut fitting =
        Vec::from_iter(readings.into_iter().filter(|(_, recognised)| *recognised == most).map(|(log, _)| log));
    if fitting.len() == 1 {
        return fitting.remove(0);
    }
    let (mut common, _) =
        read_for(&Catalog::of_cpu(CpuId::X86 { vendor: String::new(), family: 0, model: 0, stepping: 0 }));
    if let Some(first) = fitting.first() {
        for (name, value) in &first.counters.metrics {
            let agrees = |other: &CounterLog| {
                other.counters.metrics.get(name).is_some_and(|other| (other - value).abs() <= 0.01 * value.abs())
            };
            common.counters.metrics.extend(fitting.iter().all(agrees).then(|| (name.clone(), *value)));
        }
        (common.counters.core, common.coverage) = (first.counters.core.clone(), first.coverage);
        if first.counters.metrics.len() == common.counters.metrics.len() {
            common.observations.clone_from(&first.observations);
        }
    }
    let advice =
        "The log does not show which CPU it is from. Add --cpu-model, as in --cpu-model skylake, to get more from it.";
    common.notes.extend((common.events > 0).then(|| advice.into()));
    common
}
