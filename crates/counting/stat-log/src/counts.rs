//! A run's counts as one CPU would mean them, and the built-in metrics that follow from them.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};

use stallscope_catalog::{ANY_CORE, elsewhere};
use stallscope_event_syntax::{Event, Pool, Resolver};
use stallscope_formulas::{Formula, MachineFacts, Metric, as_share, resolve_on};

use crate::combine::Totals;
use crate::runs::{Run, Total};

/// The same for every spelling of an event: its PMU and its bits, or its generic name where those are unknown.
type Identity = Result<(String, [u64; 4]), String>;
/// Whether user mode and the kernel are counted.
type Mode = (bool, bool);

const BOTH: Mode = (true, true);
const USER: Mode = (true, false);
const KERNEL: Mode = (false, true);

pub(crate) struct Counts<'a> {
    resolver: &'a Resolver<'a>,
    by_identity: HashMap<(Identity, Mode), Vec<Total>>,
    /// Counts of different modes do not divide, so those of the commonest are taken.
    mode: Mode,
    assumed_no_smt: Cell<bool>,
    /// The events that went into a metric.
    used: RefCell<Vec<Identity>>,
    /// The log's names that are this CPU's own, and those that it does not know.
    pub recognised: usize,
    pub unknown: Vec<String>,
}

pub(crate) fn average(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, number) = values.fold((0.0, 0.0), |(sum, number), value| (sum + value, number + 1.0));
    (number > 0.0).then(|| sum / number)
}

fn resolve(resolver: &Resolver, name: &str) -> Option<Event> {
    // On a hybrid CPU, perf prints the modifiers inside the slashes.
    resolver
        .known(&name.replace(":u/", "/u").replace(":k/", "/k"))
        .filter(|event| !event.encodings().is_empty() || !name.contains('/'))
}

/// On a hybrid CPU, an event without its PMU is taken for the big cores'.
fn identity(resolver: &Resolver, event: &Event) -> Identity {
    let raw = resolver.raw_encodings(event).into_iter().next();
    raw.map(|raw| (raw.pmu, raw.config)).ok_or_else(|| event.generic_name().unwrap_or(&event.name).into())
}

impl<'a> Counts<'a> {
    pub fn new(resolver: &'a Resolver, totals: &Totals, aliases: &HashMap<String, String>) -> Self {
        let (mut by_identity, mut modes) = (HashMap::<_, Vec<Total>>::new(), Vec::new());
        let (mut recognised, mut unknown) = (0, Vec::new());
        for (name, total) in totals {
            let (base, modifiers) = name.split_once(':').unwrap_or((name, ""));
            let (own, defined) = (
                resolve(resolver, name),
                aliases.get(base).and_then(|event| resolve(resolver, &format!("{event}{modifiers}"))),
            );
            let is_named = name.contains(['_', '.']) && !name.contains('=') || name.contains("topdown-");
            recognised += usize::from(is_named && own.as_ref().is_some_and(|event| event.pool() != Pool::Software));
            let Some(event) = defined.or(own) else {
                unknown.extend(
                    (is_named && !name.starts_with("topdown-") || name == "topdown-retiring").then(|| name.clone()),
                );
                continue;
            };
            let mode = event
                .modifiers
                .levels
                .filter(|_| event.pool() == Pool::Core)
                .map_or(BOTH, |levels| (levels.user, levels.kernel));
            modes.extend((event.pool() == Pool::Core).then_some(mode));
            by_identity.entry((identity(resolver, &event), mode)).or_default().push(*total);
        }
        let mode = [KERNEL, USER, BOTH]
            .into_iter()
            .max_by_key(|mode| modes.iter().filter(|own| *own == mode).count())
            .unwrap_or(BOTH);
        Self {
            resolver,
            by_identity,
            mode,
            assumed_no_smt: false.into(),
            used: RefCell::default(),
            recognised,
            unknown,
        }
    }

    fn in_mode(&self, core: &str, name: &str, mode: Mode) -> Option<&Vec<Total>> {
        let event = resolve_on(self.resolver, core, name).ok()?;
        self.by_identity.get(&(identity(self.resolver, &event), if event.pool() == Pool::Core { mode } else { BOTH }))
    }

    pub fn value(&self, core: &str, name: &str) -> Option<f64> {
        average(self.in_mode(core, name, self.mode)?.iter().map(|total| total.value))
    }

    /// For after `metrics`.
    pub fn is_used(&self, core: &str, name: &str) -> bool {
        let event = self.resolver.known(name).and_then(|_| resolve_on(self.resolver, core, name).ok());
        name.contains("topdown-")
            || event.is_some_and(|event| self.used.borrow().contains(&identity(self.resolver, &event)))
    }

    /// The type of core that ran the most.
    pub fn busiest_core(&self) -> &'a str {
        let cores = BTreeSet::from_iter(self.resolver.catalog.built_in_metrics().iter().map(|metric| &*metric.pmu));
        let size = |core: &&str| {
            let counted = ["cycles", "instructions"].into_iter().find_map(|name| self.in_mode(core, name, self.mode));
            counted.map_or(0.0, |totals| totals[0].counted)
        };
        cores.into_iter().max_by(|a, b| size(a).total_cmp(&size(b))).unwrap_or(ANY_CORE)
    }

    /// Of the cycles, if the log has them in two modes.
    pub fn kernel_share(&self, core: &str) -> Option<f64> {
        let share =
            match [BOTH, USER, KERNEL].map(|mode| self.in_mode(core, "cycles", mode).map(|totals| totals[0].value)) {
                [_, Some(user), Some(kernel)] => kernel / (user + kernel),
                [Some(all), Some(user), _] => 1.0 - user / all,
                [Some(all), _, Some(kernel)] => kernel / all,
                _ => return None,
            };
        Some(share.clamp(0.0, 1.0)).filter(|share| share.is_finite())
    }

    /// From the raw counts where they suffice, and else as perf printed them.
    pub fn metrics(
        &self,
        core: &str,
        run: &Run,
        totals: &Totals,
        seconds: Option<f64>,
        notes: &mut Vec<String>,
    ) -> BTreeMap<String, f64> {
        let (mut metrics, mut assumes) = (BTreeMap::new(), false);
        for info in self
            .resolver
            .catalog
            .built_in_metrics()
            .iter()
            .filter(|info| info.pmu == core && !info.groups.is_empty() && !info.is_estimate)
        {
            let count = |name: &String| {
                if name == "duration_time" { seconds.map(|seconds| seconds * 1e9) } else { self.value(core, name) }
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
                    let events = formula.inputs.iter().filter_map(|name| resolve_on(self.resolver, core, name).ok());
                    self.used.borrow_mut().extend(events.map(|event| identity(self.resolver, &event)));
                }
                Err(Some(share)) => {
                    notes.push(format!("Its counts give {} as {:.0}%, which is impossible.", info.name, 100.0 * share))
                }
                Err(None) => {}
            }
        }
        let is_own = |own: &str| own.is_empty() || own == core || (own, core) == ("cpu_core", ANY_CORE);
        let printed = run.shares.iter().filter(|((own, _), _)| is_own(own));
        let printed = printed.filter_map(|((_, name), (sum, number))| {
            Some((elsewhere(name).filter(|known| known.is_share)?.name, sum / number))
        });
        for (name, share) in from_slot_events(totals).into_iter().flatten().chain(printed) {
            match as_share(share) {
                Some(share) => _ = metrics.entry(name.into()).or_insert(share),
                None => notes.push(format!("It has {name} as {:.0}%, which is impossible.", 100.0 * share)),
            }
        }
        notes.extend(assumes.then(|| "The shares of issue slots assume that each thread had a core to itself.".into()));
        notes.extend((self.mode == KERNEL).then(|| "Its counts are of the kernel alone.".into()));
        metrics
    }
}

/// Before Ice Lake the kernel lists five events, which perf prints already scaled to slots.
fn from_slot_events(totals: &Totals) -> Option<[(&'static str, f64); 4]> {
    let slots = |kind: &str| {
        totals.iter().find(|(name, _)| name.contains(&format!("topdown-{kind}"))).map(|(_, total)| total.value)
    };
    let all = slots("total-slots").filter(|all| *all > 0.0)?;
    let (frontend, retiring) = (slots("fetch-bubbles")? / all, slots("slots-retired")? / all);
    let wasted = (slots("slots-issued")? + slots("recovery-bubbles")?) / all - retiring;
    let backend = 1.0 - frontend - retiring - wasted;
    Some([
        ("frontend_bound", frontend),
        ("retiring", retiring),
        ("bad_speculation", wasted),
        ("backend_bound", backend),
    ])
}

impl MachineFacts for Counts<'_> {
    fn literal(&self, name: &str) -> Option<f64> {
        let shows_smt = ["ONE_THREAD_ACTIVE", "REF_XCLK"]
            .iter()
            .all(|mask| self.has_event(ANY_CORE, &format!("CPU_CLK_UNHALTED.{mask}")));
        self.assumed_no_smt.set(!shows_smt);
        (name == "smt_on").then(|| shows_smt.into())
    }

    fn has_event(&self, core: &str, name: &str) -> bool {
        self.value(core, name).is_some()
    }
}
