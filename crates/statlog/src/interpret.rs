//! Works out the built-in metrics from a log's raw counts, whatever they are called there.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use stallscope_catalog::{ANY_CORE, Catalog, CpuId, Model};
use stallscope_events::{Event, Levels, Pool, Resolver, TracefsGap};
use stallscope_evidence::{CounterLog, Counters};
use stallscope_metrics::{Formula, Metric, World, resolve_on};

use crate::runs::{self, Run, Total};
use crate::{LogError, remedy};

/// The same for every spelling of an event: its PMU and its bits, or its generic name where those are unknown.
type Identity = Result<(String, [u64; 4]), String>;

/// A log as read for one CPU.
struct Reading {
    title: &'static str,
    counters: Counters,
    /// How many of the log's names are this CPU's own.
    recognised: usize,
    fuller_command: String,
    notes: Vec<String>,
}

struct Counts<'a> {
    resolver: &'a Resolver<'a>,
    by_identity: HashMap<Identity, Vec<Total>>,
    seconds: Option<f64>,
    assumed_no_smt: Cell<bool>,
}

/// Without a catalog, the CPU is told from the names of the events.
pub fn read(text: &str, catalog: Option<&Catalog>) -> Result<CounterLog, LogError> {
    let runs::Log { mut runs, aliases, unread } = runs::parse(text)?;
    let (all, title) = (runs.len(), runs.last().and_then(|run| run.title.clone()));
    runs.retain(|run| run.title == title);
    let command = title.as_deref().and_then(|title| Some(title.strip_prefix('\'')?.rsplit_once('\'')?.0.to_owned()));
    let is_of_cpus = |command: &String| command == "system wide" || command.starts_with("CPU(s) ");
    let is_of_program = !command.as_ref().is_some_and(is_of_cpus) && !runs.iter().any(|run| run.is_by_cpu);
    let command = command.filter(|command| !is_of_cpus(command));

    let mean = |value: &dyn Fn(&Run) -> Option<f64>| average(runs.iter().filter_map(value));
    let software = |names: &[&str]| {
        let is_meant = |name: &str| names.contains(&&*name.split(':').next().unwrap_or_default().to_lowercase());
        average(
            runs.iter()
                .flat_map(|run| &run.counts)
                .filter(|((name, _), _)| is_meant(name))
                .map(|(_, total)| total.value),
        )
    };
    let seconds = mean(&|run| run.elapsed).or(software(&["duration_time"]).map(|time| time / 1e9));
    let times = mean(&|run| run.user).zip(mean(&|run| run.system)).map(<[f64; 2]>::from).filter(|_| is_of_program);
    let cpu_seconds = software(&["task-clock"]).map(|time| time / 1e9).or(times.map(|[user, system]| user + system));

    let read_for = |catalog: &Catalog| Reading::new(catalog, &runs, &aliases, seconds, command.as_deref());
    let (mut reading, cpu) = match catalog {
        Some(catalog) => (read_for(catalog), Some(catalog.model().title.clone())),
        None => Reading::by_names(read_for),
    };
    let unread = unread
        .first()
        .map(|first| format!("Line {first} could not be read, and is left out ({} in all).", unread.len()));
    reading.notes.extend(unread);
    if runs.len() < all {
        let own = command.as_ref().map_or("the last".into(), |command| format!("the last, `{command}`"));
        reading.notes.insert(0, format!("The log has runs of several commands, and this is about {own}."));
    }
    let totals = || runs.iter().flat_map(|run| &run.counts).filter(|(_, total)| total.value > 0.0);
    // On a hybrid CPU, the other type of core has next to no time.
    let is_of_busiest = |name: &str| {
        !name.starts_with("cpu_") || reading.counters.core.as_ref().is_none_or(|core| name.starts_with(core))
    };
    Ok(CounterLog {
        events: BTreeSet::from_iter(runs.iter().flat_map(|run| run.counts.keys()).map(|(name, _)| name)).len(),
        coverage: totals()
            .filter(|((name, _), _)| is_of_busiest(name))
            .map(|(_, total)| total.counted / total.value)
            .fold(1.0, f64::min),
        counters: reading.counters,
        cpu_seconds: cpu_seconds.filter(|_| is_of_program),
        user_and_system_seconds: times,
        faults: software(&["page-faults", "faults"]),
        fuller_command: reading.fuller_command,
        notes: reading.notes,
        command,
        seconds,
        cpu,
    })
}

fn average(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, number) = values.fold((0.0, 0.0), |(sum, number), value| (sum + value, number + 1.0));
    (number > 0.0).then(|| sum / number)
}

impl Reading {
    /// Of the CPUs that know the most of its names, only what they all agree on is kept.
    fn by_names(read_for: impl Fn(&Catalog) -> Self) -> (Self, Option<String>) {
        let mut readings = Vec::from_iter(Model::all().map(|(_, cpu)| read_for(&Catalog::of_cpu(cpu))));
        let most = readings.iter().map(|reading| reading.recognised).max().unwrap_or(0);
        readings.retain(|reading| reading.recognised == most && most > 0);
        if let [only] = &readings[..] {
            let title = only.title.into();
            return (readings.remove(0), Some(title));
        }
        let unknown = CpuId::X86 { vendor: String::new(), family: 0, model: 0, stepping: 0 };
        let mut common = read_for(&Catalog::of_cpu(unknown));
        for (name, value) in readings.first().iter().flat_map(|first| &first.counters.metrics) {
            let agrees = |other: &Self| {
                other.counters.metrics.get(name).is_some_and(|other| (other - value).abs() <= 0.01 * value.abs())
            };
            common.counters.metrics.extend(readings.iter().all(agrees).then(|| (name.clone(), *value)));
        }
        common.counters.core = readings.first().and_then(|first| first.counters.core.clone());
        common.notes.push("The log does not show which CPU it is from. Add --cpu-model, as in --cpu-model skylake, to get more from it.".into());
        (common, None)
    }

    fn new(
        catalog: &Catalog,
        runs: &[Run],
        aliases: &HashMap<String, String>,
        seconds: Option<f64>,
        command: Option<&str>,
    ) -> Self {
        let resolver = &Resolver { pmus: &catalog.core_pmus(), find_tracefs: || Err(TracefsGap::Unmounted), catalog };
        let mut resolved: HashMap<&str, Option<Event>> = HashMap::new();
        for (name, _) in runs.iter().flat_map(|run| run.counts.keys()) {
            resolved.entry(name).or_insert_with(|| resolve(resolver, name, aliases));
        }
        let rows = runs
            .iter()
            .flat_map(|run| &run.counts)
            .filter_map(|((name, _), total)| Some((resolved[&**name].as_ref()?, *total)));

        // Counts of user and kernel mode do not divide, so those of the commonest mode are taken.
        let levels =
            |event: &Event| event.modifiers.levels.unwrap_or(Levels { user: true, kernel: true, hypervisor: true });
        let in_core = || rows.clone().map(|(event, _)| event).filter(|event| event.pool() == Pool::Core);
        let modes = [(true, true), (true, false), (false, true)];
        let is_in = |event: &Event, mode| (levels(event).user, levels(event).kernel) == mode;
        let mode = modes
            .into_iter()
            .rev()
            .max_by_key(|&mode| in_core().filter(|event| is_in(event, mode)).count())
            .unwrap_or(modes[0]);
        let mut counts = Counts { resolver, by_identity: HashMap::new(), seconds, assumed_no_smt: false.into() };
        for (event, total) in rows.clone().filter(|(event, _)| event.pool() != Pool::Core || is_in(event, mode)) {
            counts.by_identity.entry(identity(resolver, event)).or_default().push(total);
        }

        let cores = BTreeSet::from_iter(catalog.built_in_metrics().iter().map(|metric| &*metric.pmu));
        let cycles = |core: &&str| {
            counts
                .totals(core, "cycles")
                .or(counts.totals(core, "instructions"))
                .map_or(0.0, |totals| totals[0].counted)
        };
        let core = cores.into_iter().max_by(|a, b| cycles(a).total_cmp(&cycles(b))).unwrap_or(ANY_CORE);
        let (metrics, notes) = counts.metrics(core, runs);
        let is_named = |name: &str| name.contains(['_', '.']) && !name.contains('=') || name.contains("topdown-");
        let is_own =
            |name: &str| resolve(resolver, name, &HashMap::new()).is_some_and(|event| event.pool() != Pool::Software);
        let recognised = resolved.keys().filter(|name| is_named(name) && is_own(name));
        Self {
            title: &catalog.model().title,
            counters: Counters { metrics, core: (core != ANY_CORE).then(|| core.into()), core_share: None },
            recognised: recognised.count(),
            fuller_command: remedy::fuller_command(resolver, core, command),
            notes,
        }
    }
}

fn resolve(resolver: &Resolver, name: &str, aliases: &HashMap<String, String>) -> Option<Event> {
    // On a hybrid CPU, perf prints the modifiers inside the slashes.
    let name = name.replace(":u/", "/u").replace(":k/", "/k");
    let (base, modifiers) = name.split_once(':').unwrap_or((&name, ""));
    let defined = aliases.get(base).and_then(|event| resolver.known(&format!("{event}{modifiers}")));
    defined.filter(|event| !event.encodings().is_empty()).or_else(|| resolver.known(&name))
}

/// On a hybrid CPU, an event without its PMU is taken for the big cores'.
fn identity(resolver: &Resolver, event: &Event) -> Identity {
    let raw = resolver.raw_encodings(event).into_iter().next();
    raw.map(|raw| (raw.pmu, raw.config)).ok_or_else(|| event.generic_name().unwrap_or(&event.name).into())
}

impl Counts<'_> {
    fn totals(&self, core: &str, name: &str) -> Option<&Vec<Total>> {
        self.by_identity.get(&identity(self.resolver, &resolve_on(self.resolver, core, name).ok()?))
    }

    /// From the raw counts where they suffice, and else as perf printed them.
    fn metrics(&self, core: &str, runs: &[Run]) -> (BTreeMap<String, f64>, Vec<String>) {
        let (mut metrics, mut notes, mut assumes) = (BTreeMap::new(), Vec::new(), false);
        for info in
            self.resolver.catalog.built_in_metrics().iter().filter(|info| info.pmu == core && !info.groups.is_empty())
        {
            let count = |name: &String| match &**name {
                "duration_time" => self.seconds.map(|seconds| seconds * 1e9),
                _ => average(self.totals(core, name)?.iter().map(|total| total.value)),
            };
            self.assumed_no_smt.set(false);
            let Ok(formula) = Formula::of(info, self.resolver, self) else { continue };
            match Metric::value(
                info,
                &formula,
                &Vec::from_iter(formula.inputs.iter().map(|name| count(name).unwrap_or(f64::NAN))),
            ) {
                Ok(value) => {
                    assumes |= self.assumed_no_smt.get();
                    metrics.insert(info.name.clone(), value);
                }
                Err(Some(share)) => {
                    notes.push(format!("Its counts give {} as {:.0}%, which is impossible.", info.name, 100.0 * share))
                }
                Err(None) => {}
            }
        }
        let mut printed: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
        let is_own = |own: &str| own.is_empty() || own == core || (own, core) == ("cpu_core", ANY_CORE);
        for ((_, name), (sum, number)) in runs.iter().flat_map(|run| &run.shares).filter(|((own, _), _)| is_own(own)) {
            if let Some(metric) = stallscope_catalog::elsewhere(name).filter(|known| known.is_share) {
                printed.entry(metric.name).or_default().push(sum / number);
            }
        }
        for (name, share) in printed.into_iter().filter_map(|(name, shares)| Some((name, average(shares.into_iter())?)))
        {
            match (-0.03..=1.03).contains(&share) {
                true => drop(metrics.entry(name.into()).or_insert(share.clamp(0.0, 1.0))),
                false => notes.push(format!("It has {name} as {:.0}%, which is impossible.", 100.0 * share)),
            }
        }
        notes.extend(assumes.then(|| "The shares of issue slots assume that each thread had a core to itself.".into()));
        (metrics, notes)
    }
}

impl World for Counts<'_> {
    fn literal(&self, name: &str) -> Option<f64> {
        let shows_smt = self.has_event(ANY_CORE, "CPU_CLK_UNHALTED.ONE_THREAD_ACTIVE")
            && self.has_event(ANY_CORE, "CPU_CLK_UNHALTED.REF_XCLK");
        self.assumed_no_smt.set(!shows_smt);
        (name == "smt_on").then(|| shows_smt.into())
    }

    fn has_event(&self, core: &str, name: &str) -> bool {
        self.totals(core, name).is_some()
    }
}
