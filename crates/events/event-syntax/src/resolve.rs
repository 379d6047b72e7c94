//! Looks up the names of an event list on one machine.

use stallscope_catalog::{Catalog, CpuId, suggestion};
use stallscope_machine::Pmu;

use crate::error::Fault;
use crate::generic::{self, Generic};
use crate::syntax::{self, Item, Term, Word};
use crate::{
    Absence, Encoding, Event, EventError, FindTracefs, Modifiers, Origin, Pool, Role, Source, terms, tracepoints,
};

/// Enough for every tracepoint of a kernel.
const MOST_EVENTS: usize = 8192;
/// PMUs that other machines have, so that their absence is explained and not taken for a typo.
const CORE_PMUS: &str = "cpu cpu_core cpu_atom cpu_lowpower armv8_* armv9_* apple_*_pmu";
const UNCORE_PMUS: &str = "uncore_* imc* cha cha_* cbox* arb* pcu* upi* qpi* iio* m2m* amd_* power";
const OTHER_PMUS: &str =
    "ibs_* arm_* hisi_* nvidia_* smmuv3_* power_core msr cstate_* intel_pt intel_bts i915 kprobe uprobe";

pub struct Resolver<'a> {
    pub pmus: &'a [Pmu],
    pub find_tracefs: FindTracefs,
    pub catalog: &'a Catalog,
}

pub(crate) fn event(name: &str, source: Source, origin: Origin) -> Event {
    let (unit, scale) = match (&source, &origin) {
        (Source::Tool(_), _) => ("ns", 1.0),
        (_, Origin::Generic(name)) if name.ends_with("-clock") => ("msec", 1e-6),
        _ => ("", 1.0),
    };
    let (name, unit, modifiers) = (name.to_owned(), unit.to_owned(), Modifiers::default());
    Event { name, source, modifiers, origin, unit, scale, group: None, cgroup: None, period: None, is_narrowed: false }
}

fn is_among(patterns: &str, name: &str) -> bool {
    patterns.split_whitespace().any(|known| glob::Pattern::new(known).is_ok_and(|known| known.matches(name)))
}

fn origin_of(generic: Generic) -> Origin {
    generic.name().map_or(Origin::Code, Origin::Generic)
}

impl Resolver<'_> {
    /// Adds the events of one `-e`.
    pub fn extend(&self, events: &mut Vec<Event>, list: &str) -> Result<(), EventError> {
        let mut add_all = || {
            for entry in syntax::parse_list(list)? {
                let group = entry.is_group.then_some(events.len());
                for item in &entry.items {
                    for mut event in self.item(item)? {
                        entry.modifiers.iter().try_for_each(|letters| event.modifiers.add(letters))?;
                        events.push(Event { group, ..event });
                    }
                    if events.len() > MOST_EVENTS {
                        return Fault::at(&item.whole.span, format!("more than {MOST_EVENTS} events; count fewer"));
                    }
                }
            }
            Ok(())
        };
        add_all().map_err(|fault| EventError { list: list.to_owned(), fault })
    }

    /// For a name that must be of one event.
    pub fn one(&self, name: &str) -> Result<Event, EventError> {
        let mut events = Vec::new();
        self.extend(&mut events, name)?;
        let fault = Fault { span: 0..name.len(), message: format!("expected one event, and found {}", events.len()) };
        events.pop().filter(|_| events.is_empty()).ok_or(EventError { list: name.into(), fault })
    }

    /// As `one`, without the cost of explaining a name that is unknown.
    pub fn known(&self, name: &str) -> Option<Event> {
        let item = syntax::parse_list(name).ok()?.pop()?.items.pop()?;
        let is_plain = item.terms.is_none() && self.built_in(&item.name, name).ok()?.is_none();
        if is_plain && self.named(&item, &[]).ok()?.is_none() { None } else { self.one(name).ok() }
    }

    /// As in perf, `slots` joins top-down events that lack it.
    pub fn add_slots_leaders(&self, events: &mut Vec<Event>) {
        for index in 0..events.len() {
            let share = &events[index];
            // The small cores of a hybrid CPU have events of the same names, which need no leader.
            let leader = share.encodings().iter().find_map(Encoding::needed_leader);
            if let Some(leader) = leader.filter(|_| !events.iter().any(|other| other.leads_share(share))) {
                let name = if leader.pmu == "cpu" { "slots".into() } else { format!("{}/slots/", leader.pmu) };
                events.push(Event { name, source: Source::Counters(vec![leader]), ..share.clone() });
            }
        }
    }

    fn item(&self, item: &Item) -> Result<Vec<Event>, Fault> {
        let terms = item.terms.as_deref().unwrap_or_default();
        let (mut events, used_parts) = self.look_up(item, terms)?;
        if let Some(extra) = item.parts.get(used_parts + 1) {
            return Fault::at(&extra.span, "write all modifiers after one colon, as in `cycles:uk`");
        }
        for event in &mut events {
            item.parts
                .get(used_parts)
                .into_iter()
                .chain(&item.modifiers)
                .try_for_each(|word| event.modifiers.add(word))?;
            for term in terms.iter().filter(|term| terms::is_common(term)) {
                match (term.name.text, &term.value) {
                    ("name", Some(name)) if !name.text.is_empty() => event.name = name.text.to_owned(),
                    ("period", Some(period)) => event.period = Some(period.number()?),
                    (name, _) => return Fault::at(&term.name.span, format!("`{name}` needs a value")),
                }
            }
        }
        Ok(events)
    }

    /// Also says how many of the parts between colons belong to the event's name.
    fn look_up(&self, item: &Item, terms: &[Term]) -> Result<(Vec<Event>, usize), Fault> {
        let (name, whole) = (&item.name, item.whole.text);
        let pmus = if item.terms.is_some() && item.parts.is_empty() { self.pmus_named(name)? } else { Vec::new() };
        if !pmus.is_empty() {
            return Ok((vec![self.on_pmus(whole, &pmus, terms)?], 0));
        }
        let tracepoint = item.parts.first().filter(|part| !Modifiers::could_be(part.text));
        let is_listed = || item.cpu.is_none() && self.pmus.iter().any(|pmu| pmu.alias(name.text).is_some());
        // `ITLB` and `L1D` are generic events, and also start libpfm's names.
        let has_mask = tracepoint.is_some() && name.text.contains(char::is_uppercase);
        let found = if let Some(event) = self.built_in(name, whole)?.filter(|_| !has_mask || name.text.contains('-')) {
            (vec![event], 0)
        } else if name.text == "mem" && !item.parts.is_empty() {
            breakpoint(item)?
        } else if (tracepoint.is_some() || !is_listed())
            && let Some((event, used_parts)) = self.named(item, terms)?
        {
            return Ok((vec![event], used_parts));
        } else if item.cpu.is_some() || has_mask {
            let masks = item.parts.iter().take_while(|part| part.text.len() > 2 && !part.text.contains('='));
            let span = name.span.start..masks.last().unwrap_or(name).span.end;
            return self.unknown(&Word { text: &whole[span.start - item.whole.span.start..][..span.len()], span });
        } else if let Some(tracepoint) = tracepoint {
            (self.tracepoints(name, tracepoint, &whole[tracepoint.span.end - name.span.start..])?, 1)
        } else {
            return Ok((self.listed_or_absent(item, terms)?, 0));
        };
        match terms.iter().find(|term| !terms::is_common(term)) {
            Some(term) => Fault::at(
                &term.name.span,
                "this event takes only name= and period=; other terms need a PMU, as in cpu/event=0xc0/",
            ),
            None => Ok(found),
        }
    }

    fn built_in(&self, name: &Word, whole: &str) -> Result<Option<Event>, Fault> {
        let (source, origin) = match (generic::tool(name.text), Generic::find(name.text), name.raw_code()) {
            (Some(tool), ..) => (Source::Tool(tool), Origin::Listed),
            (_, Some(found @ Generic { kind: generic::SOFTWARE, config }), _) => {
                (Source::Counters(vec![Encoding::software("software", found.kind, config)]), origin_of(found))
            }
            (_, Some(found), _) => (self.on_all_cores(found), origin_of(found)),
            (.., Some(code)) => (self.on_all_cores(Generic { kind: generic::RAW, config: code? }), Origin::Code),
            _ => return Ok(None),
        };
        Ok(Some(event(whole, source, origin)))
    }

    fn cores(&self) -> impl Iterator<Item = &Pmu> {
        self.pmus.iter().filter(|pmu| pmu.is_core)
    }

    fn on_all_cores(&self, event: Generic) -> Source {
        let mut encodings: Vec<_> = self.cores().map(|pmu| self.on_core(pmu, event)).collect();
        if encodings.is_empty() {
            // With sysfs hidden there may be a PMU all the same, so the kernel gets to answer.
            encodings.push(Encoding { pool: Pool::Core, ..Encoding::software("cpu", event.kind, event.config) });
        }
        Source::Counters(encodings)
    }

    /// With several types of core, the PMU's number goes in the upper half of a generic config.
    fn on_core(&self, pmu: &Pmu, Generic { kind, config }: Generic) -> Encoding {
        let (kind, config) = match pmu.number().filter(|_| self.cores().count() > 1) {
            Some(number) if kind == generic::RAW => (number, config),
            Some(number) => match self.arm_code(pmu, Generic { kind, config }) {
                Some(code) => (number, code),
                None => (kind, config | u64::from(number) << 32),
            },
            None => (kind, config),
        };
        self.encoding(pmu, kind, [config, 0, 0, 0])
    }

    /// Arm's driver refuses a PMU's number in a generic config before Linux 6.6. So where the PMU lists the event that the
    /// driver would choose, this gives that event's code.
    fn arm_code(&self, pmu: &Pmu, event: Generic) -> Option<u64> {
        let name = event.name().filter(|_| matches!(self.catalog.cpu(), CpuId::Arm { .. }))?;
        let code_of = |terms: &str| u64::from_str_radix(terms.split_once("=0x")?.1, 16).ok();
        let code = code_of(&self.catalog.generic_events().iter().find(|known| known.name == name)?.terms)?;
        let mut same = self.catalog.built_in_events().iter().filter(|known| code_of(&known.terms) == Some(code));
        same.any(|known| pmu.alias(&known.name).is_some()).then_some(code)
    }

    pub(crate) fn encoding(&self, pmu: &Pmu, kind: u32, config: [u64; 4]) -> Encoding {
        let cpus = if pmu.is_core && self.cores().count() == 1 { None } else { pmu.cpus() };
        let only_samples = Pmu::is_spe(&pmu.name) || pmu.name.starts_with("ibs_");
        let pool = match (pmu.is_core, &cpus) {
            (true, _) => Pool::Core,
            (false, Some(_)) if !only_samples => Pool::Uncore,
            (false, _) => Pool::Software,
        };
        let is_intel = || pmu.is_core && self.catalog.cpu().is_intel();
        let role = match config[0] {
            _ if only_samples => Role::OnlySamples,
            Encoding::SLOTS if is_intel() => Role::Slots,
            code if code & !0x700 == 0x8000 && is_intel() => Role::ShareOfSlots,
            _ => Role::Plain,
        };
        Encoding { pmu: pmu.name.clone(), pool, kind, config, breakpoint_access: 0, cpus, role }
    }

    fn pmus_named(&self, name: &Word) -> Result<Vec<Pmu>, Fault> {
        let pattern = tracepoints::pattern(name)?;
        let matches = |known: &str| pattern.matches(known) || pattern.matches(&format!("uncore_{known}"));
        let is_meant = |pmu: &&Pmu| matches(pmu.name.trim_start_matches("uncore_")) || matches(pmu.family());
        let found = Vec::from_iter(self.pmus.iter().filter(is_meant).cloned());
        if found.is_empty() && !self.catalog.is_at_hand() && is_among("armv8_* armv9_*", name.text) {
            // Arm's core PMU has another name on every machine.
            return Ok(self.cores().filter(|pmu| pmu.name.starts_with("armv")).cloned().collect());
        }
        // The kernel's own PMUs have names that no table knows.
        let is_imagined = found.is_empty() && !self.catalog.is_at_hand() && is_among(UNCORE_PMUS, name.text);
        Ok(if is_imagined { vec![self.catalog.pmu(name.text.trim_start_matches("uncore_"))] } else { found })
    }

    fn on_pmus(&self, name: &str, pmus: &[Pmu], terms: &[Term]) -> Result<Event, Fault> {
        let (mut encodings, mut last) = (Vec::new(), None);
        for pmu in pmus {
            let (applied, kind) =
                (terms::apply(pmu, terms, &|name| self.terms_on(pmu, name))?, pmu.number().unwrap_or(u32::MAX));
            encodings.push(match applied.generic {
                Some(generic) if !applied.is_listed => self.on_core(pmu, generic),
                _ => self.encoding(pmu, kind, applied.config),
            });
            last = Some((applied, kind));
        }
        let (applied, kind) = last.unwrap_or_default();
        let origin = match applied.generic {
            Some(generic) => origin_of(generic),
            None if kind == generic::SOFTWARE => origin_of(Generic { kind, config: applied.config[0] }),
            None if applied.is_listed && !(pmus[0].is_core && self.always_counts(terms)) => Origin::Listed,
            None => Origin::Code,
        };
        let event = event(name, Source::Counters(encodings), origin);
        Ok(Event {
            scale: applied.scale.unwrap_or(event.scale),
            unit: applied.unit.unwrap_or(event.unit.clone()),
            ..event
        })
    }

    fn always_counts(&self, terms: &[Term]) -> bool {
        let [term] = terms else { return false };
        self.catalog
            .built_in_events()
            .iter()
            .any(|known| known.always_counts && known.name.eq_ignore_ascii_case(term.name.text))
    }

    fn tracepoints(&self, subsystem: &Word, name: &Word, suffix: &str) -> Result<Vec<Event>, Fault> {
        let listed = |name: &str, source| event(&format!("{name}{suffix}"), source, Origin::Listed);
        let counter = |number| Source::Counters(vec![Encoding::software("tracepoint", generic::TRACEPOINT, number)]);
        Ok(match (self.find_tracefs)() {
            Ok(folder) => tracepoints::find(&folder, subsystem, name)?
                .iter()
                .map(|(name, id)| listed(name, counter(*id)))
                .collect(),
            Err(gap) => {
                vec![listed(&format!("{}:{}", subsystem.text, name.text), Source::Absent(Absence::Tracefs(gap)))]
            }
        })
    }

    /// An event that some PMU lists, or one of a PMU that this machine lacks.
    fn listed_or_absent(&self, item: &Item, terms: &[Term]) -> Result<Vec<Event>, Fault> {
        let Word { text: name, span } = &item.name;
        let owners: Vec<Pmu> = self.pmus.iter().filter(|pmu| pmu.alias(name).is_some()).cloned().collect();
        let families: Vec<_> = owners.chunk_by(|a, b| a.family() == b.family() || a.is_core && b.is_core).collect();
        if !families.is_empty() {
            let terms = [&[Term { name: item.name.clone(), value: None }], terms].concat();
            let label = |pmu: &Pmu| match families.len() {
                1 => item.whole.text.to_owned(),
                _ => format!("{} [{}]", item.whole.text, pmu.family()),
            };
            families.iter().map(|pmus| self.on_pmus(&label(&pmus[0]), pmus, &terms)).collect()
        } else if item.terms.is_none() {
            self.unknown(&item.name)
        } else if [CORE_PMUS, UNCORE_PMUS, OTHER_PMUS].iter().any(|list| is_among(list, name)) {
            terms::check_numbers(terms)?;
            let absence = Absence::Pmu { name: (*name).to_owned(), is_core: is_among(CORE_PMUS, name) };
            Ok(vec![event(item.whole.text, Source::Absent(absence), Origin::Code)])
        } else {
            let mut here: Vec<String> = self.pmus.iter().map(|pmu| pmu.family().to_owned()).collect();
            here.dedup();
            let advice = suggestion(name, here.iter().cloned().chain(["cpu".into()]).chain(generic::all_names()));
            let advice = advice.unwrap_or_else(|| format!("this machine has {}", here.join(", ")));
            Fault::at(span, format!("unknown PMU `{name}`; {advice}"))
        }
    }
}

/// `mem:ADDR[/LEN][:rwx]`.
fn breakpoint(item: &Item) -> Result<(Vec<Event>, usize), Fault> {
    const READ_WRITE: u32 = 3;
    const EXECUTE: u32 = 4;
    let access = item.parts.get(1).filter(|part| !Modifiers::could_be(part.text));
    let mut bits = if access.is_some() { 0 } else { READ_WRITE };
    if let Some(Word { text, span }) = access {
        bits = text.chars().map(|letter| "rwx".find(letter).map_or(u32::MAX, |bit| 1 << bit)).fold(bits, |a, b| a | b);
        if bits > EXECUTE {
            return Fault::at(span, "the access is r, w, rw or x");
        }
    }
    let length = match &item.length {
        Some(word) if !(1..=8).contains(&word.number()?) => return Fault::at(&word.span, "the length is 1 to 8 bytes"),
        Some(word) => word.number()?,
        None if bits == EXECUTE && cfg!(target_arch = "x86_64") => 8,
        None => 4,
    };
    let encoding = Encoding {
        config: [0, item.parts[0].number()?, length, 0],
        breakpoint_access: bits,
        ..Encoding::software("breakpoint", generic::BREAKPOINT, 0)
    };
    Ok((
        vec![event(item.whole.text, Source::Counters(vec![encoding]), Origin::Code)],
        1 + usize::from(access.is_some()),
    ))
}
