//! An event as the hardware's registers hold it, and back from there to names.

use stallscope_catalog::{ANY_CORE, CpuId, EventInfo, StoreError};
use stallscope_machine::Pmu;

use crate::syntax::Word;
use crate::{Encoding, Event, Modifiers, Pool, Resolver, generic, offcore, terms};

/// The bits of PERFEVTSEL that the kernel sets itself.
const CONTROLS: [(&str, u32); 4] = [("usr", 16), ("os", 17), ("int", 20), ("enable", 22)];
const CONTROL_MASK: u64 = 0x53_0000;
/// The event's code and its unit mask, without thresholds.
const SELECTION: u64 = 0xff0f_0000_ffff;

#[derive(Debug)]
pub struct Decoded {
    pub pmu: String,
    pub config: [u64; 2],
    pub fields: Vec<Field>,
    /// Events that are just this, and those that differ only in the terms given with them.
    pub names: Vec<(EventInfo, String)>,
}

#[derive(Debug)]
pub struct Field {
    pub name: String,
    pub bits: String,
    pub value: u64,
}

impl Resolver<'_> {
    /// What the hardware is told. Generic events are mapped as the kernel maps them, and dropped where it does not.
    pub fn raw_encodings(&self, event: &Event) -> Vec<Encoding> {
        let raw = |encoding: &Encoding| {
            let mut raw = encoding.clone();
            if encoding.pool == Pool::Core && [generic::HARDWARE, generic::CACHE].contains(&encoding.kind) {
                let is_meant = |known: &&EventInfo| {
                    Some(&*known.name) == event.generic_name() && [ANY_CORE, &encoding.pmu].contains(&&*known.pmu)
                };
                let mapped = self.catalog.generic_events().iter().find(is_meant)?;
                (raw.kind, raw.config) = (generic::RAW, config_of(&self.catalog.pmu(&encoding.pmu), mapped)?);
            }
            raw.config[0] &= if self.has_perfevtsel(&raw) { !CONTROL_MASK } else { u64::MAX };
            Some(raw)
        };
        event.encodings().iter().filter_map(raw).collect()
    }

    fn has_perfevtsel(&self, encoding: &Encoding) -> bool {
        encoding.pool == Pool::Core && !matches!(self.catalog.cpu(), CpuId::Arm { .. })
    }

    /// As libpfm prints it: switched on, with interrupts.
    pub fn perfevtsel(&self, event: &Event, raw: &Encoding) -> Option<u64> {
        let levels = event.modifiers.levels.map_or([true; 2], |levels| [levels.user, levels.kernel]);
        let set = CONTROLS.iter().zip([levels[0], levels[1], true, true]).filter(|(_, is_set)| *is_set);
        self.has_perfevtsel(raw).then(|| set.fold(raw.config[0], |value, ((_, bit), _)| value | 1 << bit))
    }

    /// What any perf takes for it, whatever tables that has.
    pub fn perf_spelling(&self, event: &Event, raw: &Encoding) -> String {
        let is_alias =
            self.catalog.built_in_events().iter().any(|known| known.needs_listing && known.name == event.name);
        if event.generic_name().is_some() || raw.pool == Pool::Software || is_alias && raw.pool == Pool::Core {
            return event.name.clone();
        }
        let mut terms = vec![format!("config={:#x}", raw.config[0])];
        let extra = raw.config.iter().enumerate().skip(1).filter(|(_, value)| **value != 0);
        terms.extend(extra.map(|(index, value)| format!("config{index}={value:#x}")));
        let is_plain = |character: char| character.is_ascii_alphanumeric() || "_.".contains(character);
        let name = event.name.rsplit("::").next().unwrap_or_default().split(':');
        let is_name = |part: &&str| part.len() > 2 && part.chars().all(is_plain) && !Modifiers::could_be(part);
        let name = Vec::from_iter(name.take_while(is_name)).join(".");
        // A name must not stand for other bits than it does here, or a log would mislead its reader.
        let is_faithful =
            self.known(&name).is_some_and(|named| named.encodings().iter().any(|one| one.config == raw.config));
        terms.extend((is_faithful && name.contains(['_', '.'])).then(|| format!("name={name}")));
        let letters = event.modifiers.letters();
        let pmu = if raw.pool == Pool::Core || raw.pmu.ends_with("_0") && event.encodings().len() == 1 {
            &raw.pmu
        } else {
            Pmu::family_of(&raw.pmu)
        };
        format!("{pmu}/{}/{letters}", terms.join(","))
    }

    /// One for each type of core.
    pub fn decode(&self, register: u64, extra: u64) -> Result<Vec<Decoded>, StoreError> {
        let known = [self.catalog.events()?, self.catalog.generic_events().into()].concat();
        self.catalog.core_pmus().iter().map(|pmu| self.decode_on(pmu, &known, register, extra)).collect()
    }

    fn decode_on(&self, pmu: &Pmu, known: &[EventInfo], register: u64, extra: u64) -> Result<Decoded, StoreError> {
        let is_x86 = !matches!(self.catalog.cpu(), CpuId::Arm { .. });
        let config = if is_x86 { register & !CONTROL_MASK } else { register };
        let layouts = pmu.field_names().into_iter().filter_map(|name| Some((pmu.field_layout(&name)?, name)));
        let controls =
            CONTROLS.iter().filter(|_| config != register).map(|(name, bit)| (format!("config:{bit}"), (*name).into()));
        let fields = layouts.chain(controls).filter_map(|(layout, name): (String, String)| {
            let (value, lowest) = terms::extract(&layout, register)?;
            Some((lowest, Field { name, bits: format!("bits {}", layout.strip_prefix("config:")?), value }))
        });
        let mut fields = Vec::from_iter(fields);
        fields.sort_by_key(|(lowest, _)| *lowest);
        let mut fields = Vec::from_iter(fields.into_iter().map(|(_, field)| field));

        let named = pmu
            .field_names()
            .into_iter()
            .filter_map(|name| terms::mask(&pmu.field_layout(&name)?))
            .fold(0, |all, mask| all | mask);
        fields.extend((config & !named != 0).then(|| Field {
            name: "unnamed".into(),
            bits: "bits of no field".into(),
            value: config & !named,
        }));

        let own = known.iter().filter(|event| [ANY_CORE, &pmu.name].contains(&&*event.pmu));
        let own = Vec::from_iter(own.filter_map(|event| Some((event, config_of(pmu, event)?))));
        let same = own.iter().filter(|(_, other)| other[..2] == [config, extra]);
        let mut names = Vec::from_iter(same.map(|(event, _)| ((*event).clone(), String::new())));
        let thresholds =
            fields.iter().filter(|field| field.value != 0 && ["edge", "any", "inv", "cmask"].contains(&&*field.name));
        let thresholds = Vec::from_iter(thresholds.map(|field| format!("{}={}", field.name, field.value))).join(",");
        let bases = own.iter().filter(|(_, other)| other[..2] == [config & SELECTION, 0]).map(|(event, _)| *event);
        for base in bases {
            if offcore::is_base(&base.name) && base.name.ends_with(['0', '1']) && extra != 0 {
                let parts = self.catalog.offcore_parts(&base.pmu)?;
                let (parts, rest) = offcore::take_apart(&parts, extra);
                let name =
                    Vec::from_iter([&*base.name].into_iter().chain(parts.iter().map(|part| &*part.names[0]))).join(":");
                let bits = |kind: &str| format!("{kind} of config1").to_lowercase();
                fields.extend(parts.iter().map(|part| Field {
                    name: part.names.join(" or "),
                    bits: bits(&format!("{:?}", part.kind)),
                    value: part.bits,
                }));
                fields.extend((rest != 0).then(|| Field { name: "unnamed".into(), bits: bits("bits"), value: rest }));
                names.extend((rest == 0).then(|| (EventInfo { name, ..base.clone() }, thresholds.clone())));
            } else if extra == 0 && !thresholds.is_empty() && names.iter().all(|(_, terms)| !terms.is_empty()) {
                names.push((base.clone(), thresholds.clone()));
            }
        }
        let mut seen = std::collections::HashSet::new();
        names.retain(|(event, _)| seen.insert(event.name.to_uppercase()));
        Ok(Decoded { pmu: pmu.name.clone(), config: [config, extra], fields, names })
    }
}

fn config_of(pmu: &Pmu, event: &EventInfo) -> Option<[u64; 4]> {
    terms::apply_definition(pmu, &Word { text: &event.name, span: 0..0 }, &event.terms, &[]).ok()
}
