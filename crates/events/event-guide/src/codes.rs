//! From names to register values, and back.

use serde::Serialize;
use stallscope_event_syntax::{Event, Source};
use stallscope_machine::Pmu;

use crate::{Error, Guide};

/// Numbers are in hexadecimal, as `0x1b7`.
#[derive(Clone, Debug, Serialize)]
pub struct Encoded {
    pub name: String,
    pub pmu: String,
    pub config: String,
    pub config1: String,
    pub perfevtsel: Option<String>,
    pub perf: String,
}

#[derive(Debug, Serialize)]
pub struct Decoding {
    pub pmu: String,
    pub config: String,
    pub config1: String,
    pub fields: Vec<Field>,
    pub names: Vec<Name>,
}

#[derive(Debug, Serialize)]
pub struct Field {
    pub name: String,
    pub bits: String,
    pub value: String,
}

#[derive(Debug, Serialize)]
pub struct Name {
    pub name: String,
    /// What is set beyond the event's own bits.
    pub terms: Option<String>,
    pub description: String,
}

pub(crate) fn hex(number: u64) -> String {
    format!("{number:#x}")
}

impl Guide<'_> {
    pub fn encode(&self, list: &str) -> Result<Vec<Encoded>, Error> {
        let mut events = Vec::new();
        self.resolver().extend(&mut events, list)?;
        let encode = |event: &Event| {
            let (name, title) = (&event.name, &self.catalog.model().title);
            let why = match event.source {
                Source::Tool(_) => format!("`{name}` is a time that the tool takes itself, and has no code"),
                Source::Absent(_) => format!("`{name}` has no code on {title}: its PMU or tracepoint is not at hand"),
                _ => format!(
                    "the kernel maps `{name}` to no event on {title}; `stallscope events explain {name}` says what comes closest"
                ),
            };
            Some(self.encoded(event)).filter(|encoded| !encoded.is_empty()).ok_or(Error::Question(why))
        };
        Ok(events.iter().map(encode).collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// One for each type of core, and one for all boxes of an uncore PMU.
    pub(crate) fn encoded(&self, event: &Event) -> Vec<Encoded> {
        let resolver = self.resolver();
        let mut raws = resolver.raw_encodings(event);
        raws.dedup_by(|a, b| Pmu::family_of(&a.pmu) == Pmu::family_of(&b.pmu) && a.config == b.config);
        let encoded = raws.iter().map(|raw| Encoded {
            name: event.name.clone(),
            pmu: raw.pmu.clone(),
            config: hex(raw.config[0]),
            config1: hex(raw.config[1]),
            perfevtsel: resolver.perfevtsel(event, raw).map(hex),
            perf: resolver.perf_spelling(event, raw),
        });
        encoded.collect()
    }

    /// `code` is a register's value, or an event in any spelling.
    pub fn decode(&self, code: &str, extra: Option<&str>) -> Result<Vec<Decoding>, Error> {
        let resolver = self.resolver();
        let (register, own_extra, pmu) = match code.contains('/') {
            false => (number(code)?, 0, None),
            true => {
                let event = resolver.one(code)?;
                let raw = resolver
                    .raw_encodings(&event)
                    .into_iter()
                    .find(|raw| resolver.pmus.iter().any(|pmu| pmu.is_core && pmu.name == raw.pmu));
                let raw = raw.ok_or_else(|| Error::Question("only events of the cores can be decoded".into()))?;
                (raw.config[0], raw.config[1], Some(raw.pmu).filter(|pmu| pmu.starts_with("cpu_")))
            }
        };
        let decoded = resolver.decode(register, extra.map_or(Ok(own_extra), number)?)?;
        let decodings =
            decoded.into_iter().filter(|one| pmu.as_ref().is_none_or(|pmu| *pmu == one.pmu)).map(|one| Decoding {
                pmu: one.pmu,
                config: hex(one.config[0]),
                config1: hex(one.config[1]),
                fields: Vec::from_iter(one.fields.into_iter().map(|field| Field {
                    name: field.name,
                    bits: field.bits,
                    value: hex(field.value),
                })),
                names: Vec::from_iter(one.names.into_iter().map(|(event, terms)| Name {
                    name: event.name,
                    terms: Some(terms).filter(|terms| !terms.is_empty()),
                    description: event.about,
                })),
            });
        Ok(decodings.collect())
    }
}

fn number(text: &str) -> Result<u64, Error> {
    let lower = text.trim().to_ascii_lowercase();
    let marked = ["r0x", "0x", "r"].iter().find_map(|start| lower.strip_prefix(start)).or(lower.strip_suffix('h'));
    if marked.is_none() && lower.len() > 1 && lower.bytes().all(|byte| byte.is_ascii_digit()) {
        let as_decimal =
            lower.parse().map(|number| format!(", or {} if it is decimal", hex(number))).unwrap_or_default();
        return Err(Error::Question(format!(
            "`{text}` is ambiguous; write 0x{lower} if it is hexadecimal{as_decimal}"
        )));
    }
    let expected = || Error::Question(format!("`{text}` is not a number of up to 64 bits, such as 0x5301b7 or r1b7"));
    u64::from_str_radix(marked.unwrap_or(&lower), 16).map_err(|_| expected())
}
