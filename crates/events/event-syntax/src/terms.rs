//! Turns the terms between a PMU's slashes into the bits of its config words.

use stallscope_catalog::suggestion;
use stallscope_machine::{Alias, Pmu};

use crate::error::Fault;
use crate::generic::{self, Generic};
use crate::syntax::{Term, Word, parse_terms};

const WORDS: [&str; 4] = ["config", "config1", "config2", "config3"];

/// Where a term's value goes: the bits of one config word, lowest first.
#[derive(Debug, PartialEq)]
struct Field {
    word: usize,
    mask: u64,
}

#[derive(Default)]
pub(crate) struct Applied {
    pub config: [u64; 4],
    /// As in `cpu_core/cycles/`.
    pub generic: Option<Generic>,
    pub is_listed: bool,
    pub scale: Option<f64>,
    pub unit: Option<String>,
}

impl Field {
    /// From a layout such as `config:0-7,32-35`.
    fn parse(layout: &str) -> Option<Self> {
        let (word, ranges) = layout.split_once(':')?;
        let mut mask = 0;
        for range in ranges.split(',') {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            let (low, high): (u32, u32) = (low.parse().ok()?, high.parse().ok()?);
            mask |= u64::MAX.checked_shl(low)? & u64::MAX >> 63u32.checked_sub(high)?;
        }
        Some(Self { word: WORDS.iter().position(|known| *known == word)?, mask })
    }

    /// None if the value is too wide.
    fn spread(&self, mut value: u64) -> Option<u64> {
        let mut bits = 0;
        for position in (0..64).filter(|position| self.mask >> position & 1 == 1) {
            bits |= (value & 1) << position;
            value >>= 1;
        }
        (value == 0).then_some(bits)
    }
}

/// Whether the term is about the event's presentation or sampling, which every PMU takes.
pub(crate) fn is_common(term: &Term) -> bool {
    matches!(term.name.text, "name" | "period")
}

/// Gives the terms of an event that the catalog knows and sysfs does not.
pub(crate) type Define<'a> = &'a dyn Fn(&Word) -> Result<Option<String>, Fault>;

/// The bits of a catalog's event, refined by typed fields.
pub(crate) fn apply_definition(pmu: &Pmu, name: &Word, definition: &str, typed: &[Term]) -> Result<[u64; 4], Fault> {
    let mut applied = Applied::default();
    applied.set_defined(pmu, name, definition, typed)?;
    for term in typed.iter().filter(|term| !is_common(term)) {
        if !applied.set_word(term)? {
            applied.set_field(pmu, term)?;
        }
    }
    Ok(applied.config)
}

/// The bits of a field of the first config word.
pub(crate) fn mask(layout: &str) -> Option<u64> {
    Field::parse(layout).filter(|field| field.word == 0).map(|field| field.mask)
}

/// The value of a field of the first config word, and where it starts.
pub(crate) fn extract(layout: &str, config: u64) -> Option<(u64, u32)> {
    let field = Field::parse(layout).filter(|field| field.word == 0)?;
    let positions = (0..64).filter(|position| field.mask >> position & 1 == 1);
    Some((
        (0..).zip(positions).map(|(bit, position)| (config >> position & 1) << bit).sum(),
        field.mask.trailing_zeros(),
    ))
}

pub(crate) fn apply(pmu: &Pmu, terms: &[Term], define: Define) -> Result<Applied, Fault> {
    let mut applied = Applied::default();
    // Whole words and named events come first, so that fields refine them in any order.
    let (fields, bases): (Vec<_>, Vec<_>) =
        terms.iter().filter(|term| !is_common(term)).partition(|term| layout_of(pmu, term.name.text).is_some());
    for term in bases {
        if !applied.set_word(term)? {
            applied.set_named(pmu, term, terms, define)?;
        }
    }
    let refines = !fields.is_empty();
    fields.into_iter().try_for_each(|term| applied.set_field(pmu, term))?;
    applied.generic = applied.generic.filter(|_| !(refines && applied.is_listed));
    Ok(applied)
}

/// Finds what is wrong whatever the PMU is.
pub(crate) fn check_numbers(terms: &[Term]) -> Result<(), Fault> {
    let values = terms.iter().filter(|term| term.name.text != "name").filter_map(|term| term.value.as_ref());
    values.into_iter().try_for_each(|value| value.number().map(drop))
}

fn value_of(term: &Term) -> Result<u64, Fault> {
    term.value.as_ref().map_or(Ok(1), Word::number)
}

impl Applied {
    fn set_word(&mut self, term: &Term) -> Result<bool, Fault> {
        match (WORDS.iter().position(|word| *word == term.name.text), term.name.raw_code()) {
            (Some(word), _) => self.config[word] = value_of(term)?,
            (None, Some(code)) => self.config[0] = code?,
            (None, None) => return Ok(false),
        }
        Ok(true)
    }

    fn set_field(&mut self, pmu: &Pmu, term: &Term) -> Result<(), Fault> {
        let Word { text: name, span } = &term.name;
        let Some(layout) = layout_of(pmu, name) else { return Fault::at(span, unknown(pmu, name)) };
        let Some(field) = Field::parse(&layout) else {
            return Fault::at(span, format!("the kernel's layout of `{name}` cannot be read; give config= instead"));
        };
        let Some(bits) = field.spread(value_of(term)?) else {
            let width = field.mask.count_ones();
            let message = format!("too wide for `{name}`, which has {width} bits: at most {:#x}", (1u128 << width) - 1);
            return Fault::at(term.value.as_ref().map_or(span, |value| &value.span), message);
        };
        self.config[field.word] = self.config[field.word] & !field.mask | bits;
        Ok(())
    }

    fn set_named(&mut self, pmu: &Pmu, term: &Term, typed: &[Term], define: Define) -> Result<(), Fault> {
        let (Word { text: name, span }, is_flag) = (&term.name, term.value.is_none());
        self.generic = Generic::find(name).filter(|found| is_flag && found.kind != generic::SOFTWARE && pmu.is_core);
        let alias = match pmu.alias(name).filter(|_| is_flag) {
            Some(alias) => alias,
            None if self.generic.is_some() => return Ok(()),
            None => match Generic::find(name).filter(|found| pmu.name == "software" && found.kind == generic::SOFTWARE)
            {
                Some(found) => Alias { terms: format!("config={}", found.config), scale: None, unit: None },
                None => {
                    let terms = is_flag.then(|| define(&term.name)).transpose()?.flatten();
                    Alias {
                        terms: terms.map_or_else(|| Fault::at(span, unknown(pmu, name)), Ok)?,
                        scale: None,
                        unit: None,
                    }
                }
            },
        };
        (self.is_listed, self.scale, self.unit) = (true, alias.scale, alias.unit);
        self.set_defined(pmu, &term.name, &alias.terms, typed)
    }

    fn set_defined(&mut self, pmu: &Pmu, name: &Word, definition: &str, typed: &[Term]) -> Result<(), Fault> {
        let blame =
            |fault: Fault| Fault { span: name.span.clone(), message: format!("in {definition}: {}", fault.message) };
        for part in parse_terms(definition).map_err(blame)?.iter().filter(|part| !is_common(part)) {
            if part.value.as_ref().is_some_and(|value| value.text == "?") {
                if !typed.iter().any(|given| given.name.text == part.name.text) {
                    return Fault::at(&name.span, format!("`{}` needs a value for `{}`", name.text, part.name.text));
                }
            } else if !self.set_word(part).map_err(blame)? {
                self.set_field(pmu, part).map_err(blame)?;
            }
        }
        Ok(())
    }
}

/// Each uncore PMU has one of three names for its threshold, and the vendors' tables do not keep to them.
fn layout_of(pmu: &Pmu, name: &str) -> Option<String> {
    const THRESHOLDS: [&str; 3] = ["thresh", "threshold", "cmask"];
    let others = THRESHOLDS.into_iter().filter(|_| !pmu.is_core && THRESHOLDS.contains(&name));
    [name].into_iter().chain(others).find_map(|name| pmu.field_layout(name))
}

fn unknown(pmu: &Pmu, name: &str) -> String {
    let mut terms = pmu.field_names();
    terms.extend(["config", "config1", "config2", "name", "period"].map(String::from));
    let advice = suggestion(name, terms.iter().cloned().chain(pmu.alias_names()));
    let advice = advice.unwrap_or_else(|| format!("its terms are {}", terms.join(", ")));
    format!("the PMU `{}` has no term or event `{name}`; {advice}", pmu.name)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_value_fits_its_field_or_is_refused(low in 0..70u32, high in 0..70u32, value: u64, shift in 0..64u32) {
            let (field, value) = (Field::parse(&format!("config1:{low}-{high}")), value >> shift);
            prop_assert_eq!(field.is_some(), low < 64 && high < 64);
            if let Some(field) = field.filter(|_| low <= high) {
                let fits = u128::from(value) >> (high - low + 1) == 0;
                prop_assert_eq!(field.spread(value), fits.then(|| value << low));
            }
        }
    }
}
