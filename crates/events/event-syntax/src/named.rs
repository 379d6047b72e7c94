//! Events that the catalog names, in the vendor's spelling or in libpfm's: `[cpu::]EVENT[:UMASK...][:u][:c=1][:i]`.

use stallscope_catalog::{ANY_CORE, EventInfo, Layer, Model, elsewhere, suggestion};
use stallscope_machine::Pmu;

use crate::error::{Fault, at};
use crate::resolve::event;
use crate::syntax::{Item, Term, Word};
use crate::{Absence, Event, Levels, Modifiers, Origin, Resolver, Source, generic, offcore, terms};

const LIBPFM_TERMS: &[(&str, &str)] = &[("c", "cmask"), ("i", "inv"), ("e", "edge"), ("t", "any"), ("ldlat", "ldlat")];

impl Resolver<'_> {
    /// One for each PMU that has the name.
    pub(crate) fn definitions(&self, name: &Word) -> Result<Vec<EventInfo>, Fault> {
        let mut found = at(&name.span, self.catalog.event(name.text))?;
        found.retain(|definition| {
            !definition.needs_listing || !self.catalog.is_at_hand() || self.homes(definition).is_empty()
        });
        let words: Vec<Word> = name.text.split('.').map(|text| Word { text, span: name.span.clone() }).collect();
        if found.is_empty() && offcore::is_base(words[0].text) {
            self.compose(&words[0], &words[1..])
        } else {
            Ok(found)
        }
    }

    /// None if the catalog knows nothing of the name. Also says how many of the item's parts it used.
    pub(crate) fn named(&self, item: &Item, typed: &[Term]) -> Result<Option<(Event, usize)>, Fault> {
        let core = item.cpu.as_ref().map(|cpu| self.core_of_prefix(cpu)).transpose()?.flatten();
        let has_mask = |part: &Word| {
            let is_named = || {
                self.catalog.event(&format!("{}.{}", item.name.text, part.text)).is_ok_and(|found| !found.is_empty())
            };
            !is_modifier(part.text) || !matches!(part.text.as_bytes(), [b'a'..=b'z']) && is_named()
        };
        let (masks, modifiers) = item.parts.split_at(item.parts.iter().take_while(|part| has_mask(part)).count());
        let mut definitions =
            if masks.is_empty() { self.definitions(&item.name)? } else { self.masked(&item.name, masks)? };
        definitions.retain(|definition| core.is_none_or(|core| definition.pmu == core));
        if definitions.is_empty() {
            return Ok(None);
        }
        let is_libpfms =
            item.cpu.is_some() || !masks.is_empty() || modifiers.iter().any(|part| !Modifiers::could_be(part.text));
        let (mut terms, mut flags) = (typed.to_vec(), Modifiers::default());
        for modifier in modifiers.iter().filter(|_| is_libpfms) {
            terms.extend(libpfm_modifier(modifier, &mut flags)?);
        }
        if flags.levels == Some(Levels::default()) {
            return Fault::at(&item.whole.span, "this counts in no mode; name the one that you want, with :u or :k");
        }
        let event = Event { modifiers: flags, ..self.defined(item, &definitions, &terms)? };
        Ok(Some((event, if is_libpfms { item.parts.len() } else { 0 })))
    }

    /// The type of core that libpfm's name of a PMU means, if the CPU has several.
    fn core_of_prefix(&self, prefix: &Word) -> Result<Option<&'static str>, Fault> {
        let (own, named) = (self.catalog.model(), Model::find_cpu(prefix.text));
        match named.map(|cpu| Model::of(&cpu)) {
            Ok(model) if model.name == own.name => {
                let cores = [("_glc", "cpu_core"), ("_grt", "cpu_atom")];
                Ok(cores.into_iter().find(|(end, _)| prefix.text.ends_with(end)).map(|(_, core)| core))
            }
            Ok(model) => Fault::at(&prefix.span, format!("this is for {}, and the CPU is {}", model.title, own.title)),
            Err(_) if prefix.text.contains("_unc") => {
                Fault::at(&prefix.span, "leave out the name of an uncore box; all its boxes are summed")
            }
            Err(error) => Fault::at(&prefix.span, error.to_string()),
        }
    }

    /// The unit masks of one event add up.
    fn masked(&self, name: &Word, masks: &[Word]) -> Result<Vec<EventInfo>, Fault> {
        let find = |masks: &[Word]| {
            let whole = Vec::from_iter([name].into_iter().chain(masks).map(|word| word.text)).join(".");
            let found = at(&name.span, self.catalog.event(&whole))?.into_iter();
            let as_libpfm = |found: EventInfo| EventInfo {
                terms: found.libpfm_terms.clone().unwrap_or(found.terms.clone()),
                ..found
            };
            Ok(Vec::from_iter(found.map(as_libpfm)))
        };
        let whole = find(masks)?;
        if !whole.is_empty() {
            return Ok(whole);
        } else if offcore::is_base(name.text) {
            return self.compose(name, masks);
        }
        let start = format!("{}.", name.text.to_uppercase());
        let mut family = at(&name.span, self.catalog.events_starting(&start))?;
        family.retain(|known| known.name.to_uppercase().starts_with(&start));
        let mut sum: Vec<EventInfo> = Vec::new();
        for mask in masks.iter().filter(|_| !family.is_empty()) {
            let found = find(std::slice::from_ref(mask))?;
            if found.is_empty() {
                let known = family.iter().map(|known| known.name[start.len()..].to_owned());
                let advice = suggestion(mask.text, known)
                    .unwrap_or(format!("`stallscope events list {}` shows them", name.text));
                let message =
                    format!("`{}` has no unit mask `{}`; {advice}{}", name.text, mask.text, self.about_tables());
                return Fault::at(&mask.span, message);
            }
            sum = if sum.is_empty() { found } else { add_masks(sum, &found, mask)? };
        }
        Ok(sum)
    }

    /// This machine's PMUs for an entry, or those that the CPU would have.
    fn homes(&self, definition: &EventInfo) -> Vec<Pmu> {
        let is_home = |pmu: &&Pmu| match &*definition.pmu {
            ANY_CORE => pmu.is_core,
            // In a guest, a hybrid CPU has a plain `cpu`.
            "cpu_core" if pmu.name == "cpu" => true,
            // Before Ice Lake, the uncore's clock is on the first cache box.
            "clock" if pmu.name == "uncore_cbox_0" => self.pmus.iter().all(|other| other.name != "uncore_clock"),
            own => pmu.name.trim_start_matches("uncore_") == own || pmu.family() == own,
        };
        let homes = Vec::from_iter(self.pmus.iter().filter(is_home).cloned());
        if homes.is_empty() && !self.catalog.is_at_hand() { vec![self.catalog.pmu(&definition.pmu)] } else { homes }
    }

    /// For the name of an event between a PMU's slashes.
    pub(crate) fn terms_on(&self, pmu: &Pmu, name: &Word) -> Result<Option<String>, Fault> {
        let is_here = |definition: &EventInfo| {
            definition.pmu == pmu.family() || self.homes(definition).iter().any(|home| home.name == pmu.name)
        };
        Ok(self.definitions(name)?.into_iter().find(is_here).map(|definition| definition.terms))
    }

    fn defined(&self, item: &Item, definitions: &[EventInfo], typed: &[Term]) -> Result<Event, Fault> {
        let (mut encodings, first) = (Vec::new(), &definitions[0]);
        for definition in definitions {
            for pmu in self.homes(definition) {
                let config = terms::apply_definition(&pmu, &item.name, &definition.terms, typed)?;
                encodings.push(self.encoding(&pmu, pmu.number().unwrap_or(u32::MAX), config));
            }
        }
        let absence = Absence::Pmu { name: first.pmu.clone(), is_core: first.is_in_core() };
        let source = if encodings.is_empty() { Source::Absent(absence) } else { Source::Counters(encodings) };
        Ok(event(item.whole.text, source, if first.always_counts { Origin::Code } else { Origin::Listed }))
    }

    pub(crate) fn unknown<T>(&self, Word { text: name, span }: &Word) -> Result<T, Fault> {
        let title = &self.catalog.model().title;
        let advice = if let Some(other) =
            elsewhere(name).or_else(|| elsewhere(name.split(':').next()?)).filter(|other| other.is_event)
        {
            format!(
                "the tables for {title} lack it, and `stallscope events explain {}` says what comes closest, or which CPUs have it",
                other.name
            )
        } else if at(span, self.catalog.metric_within(Layer::User, ANY_CORE, name))?.is_some() {
            format!("it is a metric, which `stat -M {name}` counts")
        } else {
            let listed = at(span, self.catalog.events())?.into_iter().map(|event| event.name);
            let known = generic::all_names().chain(self.pmus.iter().flat_map(Pmu::alias_names)).chain(listed);
            let looks_generic = !name.contains(['.', '_']) && !name.contains(char::is_uppercase);
            let advice = suggestion(name, known).unwrap_or("`stallscope events list WORD` searches the names".into());
            advice + &if looks_generic { String::new() } else { self.about_tables() }
        };
        Fault::at(span, format!("unknown event `{name}`; {advice}"))
    }

    /// A sentence to end a message with, if the full tables are missing.
    pub(crate) fn about_tables(&self) -> String {
        self.catalog.missing_tables().map(|text| format!("\n{text}")).unwrap_or_default()
    }
}

fn is_modifier(text: &str) -> bool {
    text.contains('=') || Modifiers::could_be(text) || LIBPFM_TERMS.iter().any(|(known, _)| *known == text)
}

fn libpfm_modifier<'a>(part: &Word<'a>, flags: &mut Modifiers) -> Result<Option<Term<'a>>, Fault> {
    let word = |text| Word { text, span: part.span.clone() };
    let (name, value) = part.text.split_once('=').map_or((part.text, None), |(name, value)| (name, Some(word(value))));
    match LIBPFM_TERMS.iter().find(|(known, _)| *known == name) {
        Some((_, term)) => Ok(Some(Term { name: word(term), value })),
        None if ["period", "freq", "precise"].contains(&name) => Ok(None),
        None if Modifiers::could_be(name) => match value.map_or(Ok(1), |value| value.number())? {
            0 => {
                flags.levels = flags.levels.or("ukh".contains(name).then(Levels::default));
                Ok(None)
            }
            _ => flags.add(&word(name)).map(|()| None),
        },
        None => Fault::at(&part.span, "expected one of libpfm's modifiers: u, k, h, c=N, i, e, t or ldlat=N"),
    }
}

fn add_masks(mut sum: Vec<EventInfo>, more: &[EventInfo], mask: &Word) -> Result<Vec<EventInfo>, Fault> {
    let split = |terms: &str| {
        let (umasks, rest): (Vec<_>, Vec<_>) = terms.split(',').partition(|term| term.starts_with("umask=0x"));
        (umasks.first().and_then(|term| u64::from_str_radix(&term[8..], 16).ok()).unwrap_or(0), rest.join(","))
    };
    sum.retain(|own| more.iter().any(|other| other.pmu == own.pmu));
    for (own, other) in
        sum.iter_mut().filter_map(|own| more.iter().find(|other| other.pmu == own.pmu).map(|other| (own, other)))
    {
        let ((first, rest), (second, other_rest)) = (split(&own.terms), split(&other.terms));
        if rest != other_rest {
            return Fault::at(
                &mask.span,
                "this unit mask has another code or threshold than the first, so count it apart",
            );
        }
        own.terms = format!("{rest},umask={:#x}", first | second);
    }
    Ok(sum)
}
