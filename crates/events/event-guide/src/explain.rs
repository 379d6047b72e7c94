//! What an event or a metric means on one CPU, or what comes closest there.

use serde::Serialize;
use stallscope_catalog::{EventInfo, Layer, MetricInfo, PartKind, elsewhere, key};
use stallscope_event_syntax::{Event, Pool, Source};
use stallscope_formulas::{Formula, select};

use crate::list::obstacle_of_metric;
use crate::{Encoded, Error, Guide};

#[derive(Debug, Default, Serialize)]
pub struct Explanation {
    pub name: String,
    /// `event` or `metric`.
    pub kind: &'static str,
    /// The type of core of a metric, on a hybrid CPU.
    pub pmu: Option<String>,
    pub description: Option<String>,
    pub source: Option<Layer>,
    /// Why this CPU lacks it.
    pub absence: Option<String>,
    /// Why it cannot be counted on this machine, although its CPU has it.
    pub obstacle: Option<String>,
    pub caveats: Vec<String>,
    pub encodings: Vec<Encoded>,
    /// Other names of the same code.
    pub same_as: Vec<String>,
    pub precise: Option<bool>,
    pub counters: Option<String>,
    pub parts: Vec<String>,
    pub formula: Option<String>,
    pub unit: Option<String>,
    pub suspect: Option<String>,
    pub events: Vec<String>,
    pub related: Vec<Relative>,
    pub closest: Option<Relative>,
}

#[derive(Debug, Serialize)]
pub struct Relative {
    pub name: String,
    pub same_as: Option<String>,
    pub config: Option<String>,
    pub description: String,
}

fn present(text: &str) -> Option<String> {
    Some(text.to_owned()).filter(|text| !text.is_empty())
}

impl Guide<'_> {
    /// Several for a group of metrics, or a metric on a hybrid CPU.
    pub fn explain(&self, name: &str) -> Result<Vec<Explanation>, Error> {
        let unknown = match self.resolver().one(name) {
            Ok(event) if event.pool() != Pool::Core || !self.encoded(&event).is_empty() => {
                return Ok(vec![self.of_event(&event)?]);
            }
            Ok(event) => return Ok(vec![self.of_absent(event.generic_name().unwrap_or(name))?]),
            Err(error) => error,
        };
        let known = elsewhere(name);
        let is_meant = |metric: &MetricInfo| known.as_ref().is_none_or(|known| known.instead != Some(&metric.name));
        match select(self.catalog, &[name.into()]) {
            Ok(metrics) if metrics.iter().all(is_meant) => {
                metrics.iter().map(|metric| self.of_metric(metric)).collect()
            }
            _ if known.is_some() => Ok(vec![self.of_absent(name)?]),
            Err(error)
                if error.to_string().contains("did you mean") && !unknown.to_string().contains("did you mean") =>
            {
                Err(error.into())
            }
            _ => Err(unknown.into()),
        }
    }

    fn of_event(&self, event: &Event) -> Result<Explanation, Error> {
        let (resolver, encodings) = (self.resolver(), self.encoded(event));
        let mut named: Vec<EventInfo> = match event.generic_name() {
            Some(name) => {
                Vec::from_iter(self.catalog.generic_events().iter().filter(|known| known.name == name).cloned())
            }
            None => {
                let typed = key(event.name.rsplit("::").next().unwrap_or_default());
                let all = [
                    self.catalog.generic_events().into(),
                    self.catalog.event(&typed)?,
                    self.catalog.events_starting(&typed)?,
                ]
                .concat();
                Vec::from_iter(all.into_iter().filter(|known| key(&known.name) == typed))
            }
        };
        let (is_named, mut same_as) = (!named.is_empty(), Vec::new());
        for raw in resolver.raw_encodings(event).iter().filter(|raw| raw.pool == Pool::Core) {
            let decoded = resolver.decode(raw.config[0], raw.config[1])?.into_iter();
            let names = decoded
                .filter(|decoded| !raw.pmu.starts_with("cpu_") || decoded.pmu == raw.pmu)
                .flat_map(|decoded| decoded.names);
            for (other, terms) in names.filter(|(other, _)| key(&other.name) != key(&event.name)) {
                let name = if terms.is_empty() { other.name.clone() } else { format!("{} with {terms}", other.name) };
                same_as.extend((!same_as.contains(&name)).then_some(name));
                named.extend(
                    (!is_named || event.generic_name().is_some() && other.layer != Layer::Kernel).then_some(other),
                );
            }
        }
        let mut caveats: Vec<String> = Vec::new();
        for caveat in named.iter().filter_map(|known| present(&known.caveat)) {
            caveats.extend((!caveats.contains(&caveat)).then_some(caveat));
        }
        let in_core = named.iter().filter(|known| event.pool() == Pool::Core && known.layer != Layer::Kernel);
        let here = self.host.and_then(|host| match host.event(&event.name) {
            Some(event) => host.quick_obstacle(&event).map(|reason| reason.to_string()),
            None => Some("this kernel does not list it.".into()),
        });
        let is_listed =
            !is_named && same_as.is_empty() && !matches!(event.source, Source::Absent(_)) && !event.name.contains('=');
        Ok(Explanation {
            name: event.name.clone(),
            kind: "event",
            description: named.first().and_then(|known| present(&known.about)),
            source: named
                .first()
                .map(|known| known.layer)
                .or((is_listed && event.pool() != Pool::Core).then_some(Layer::Sysfs)),
            obstacle: here,
            precise: in_core.map(|known| known.is_precise).max(),
            counters: named.iter().find_map(|known| present(&known.counters)),
            parts: if key(&event.name).trim_end_matches(['_', '0', '1']) == "OFFCORE_RESPONSE" {
                self.parts()?
            } else {
                Vec::new()
            },
            caveats,
            encodings,
            same_as,
            ..Explanation::default()
        })
    }

    fn parts(&self) -> Result<Vec<String>, Error> {
        let parts = self.catalog.offcore_parts("")?;
        let kinds = [
            (PartKind::Request, "requests"),
            (PartKind::Response, "responses"),
            (PartKind::Supplier, "suppliers"),
            (PartKind::Snoop, "snoop results"),
        ];
        let lists = kinds.into_iter().filter_map(|(kind, title)| {
            let names = Vec::from_iter(parts.iter().filter(|part| part.kind == kind).map(|part| &*part.names[0]));
            (!names.is_empty()).then(|| format!("{title}: {}", names.join(", ")))
        });
        Ok(lists.collect())
    }

    fn of_metric(&self, metric: &MetricInfo) -> Result<Explanation, Error> {
        let resolver = self.resolver();
        Ok(Explanation {
            name: metric.name.clone(),
            kind: "metric",
            pmu: Some(metric.pmu.clone()).filter(|pmu| pmu.starts_with("cpu_")),
            description: present(&metric.about),
            source: Some(metric.layer),
            obstacle: self.host.and_then(|host| obstacle_of_metric(host, metric)).map(|brief| brief + "."),
            caveats: Vec::from_iter(present(&metric.caveat)),
            formula: Some(metric.expression.clone()),
            unit: present(&metric.unit),
            suspect: present(&metric.suspect),
            events: Formula::of(metric, &resolver, &self.machine(&resolver))?.inputs,
            ..Explanation::default()
        })
    }

    fn of_absent(&self, name: &str) -> Result<Explanation, Error> {
        let Some(known) = elsewhere(name) else {
            let absence = Some("The kernel maps it to no event on this PMU.".into());
            return Ok(Explanation {
                name: name.into(),
                kind: "event",
                absence,
                related: self.siblings(name),
                ..Explanation::default()
            });
        };
        let is_generic = self.resolver().one(known.name).is_ok_and(|event| event.generic_name().is_some());
        let models = known.models.join(", ");
        let absence = match () {
            () if is_generic && !self.catalog.model().is_known() => {
                "What the kernel maps it to on this CPU is not known.".into()
            }
            () if is_generic => "The kernel maps it to no event on this PMU.".into(),
            () if !known.gone.is_empty() => format!("{} It is for {models}.", known.gone),
            () => format!(
                "The built-in tables have it for {models}. {}",
                self.catalog.missing_tables().unwrap_or_default()
            )
            .trim_end()
            .into(),
        };
        let further = known.closest.iter().filter_map(|name| elsewhere(name)?.instead);
        Ok(Explanation {
            name: known.name.into(),
            kind: if known.is_event { "event" } else { "metric" },
            description: Some(known.about.into()),
            absence: Some(absence),
            related: if is_generic { self.siblings(known.name) } else { Vec::new() },
            closest: known.closest.iter().copied().chain(further).find_map(|name| self.relative(name)),
            ..Explanation::default()
        })
    }

    /// The other generic events of the same cache.
    fn siblings(&self, name: &str) -> Vec<Relative> {
        let cache = |name: &'_ str| {
            ["-load", "-store", "-prefetch"].iter().find_map(|operation| Some(name.split_once(operation)?.0.to_owned()))
        };
        let mut names = Vec::from_iter(self.catalog.generic_events().iter().map(|known| &*known.name));
        names.dedup();
        names
            .into_iter()
            .filter(|other| cache(name).is_some() && cache(other) == cache(name))
            .filter_map(|other| self.relative(other))
            .collect()
    }

    fn relative(&self, name: &str) -> Option<Relative> {
        if let Some(metric) = self.catalog.built_in_metrics().iter().find(|metric| metric.name == name) {
            let description = format!("A metric, for `stat -M`. {} {}", metric.about, metric.caveat).trim_end().into();
            return Some(Relative { name: name.into(), same_as: None, config: None, description });
        }
        let event = self
            .resolver()
            .one(name)
            .ok()
            .filter(|event| event.pool() != Pool::Core || !self.encoded(event).is_empty())?;
        let Explanation { description, caveats, encodings, same_as, .. } = self.of_event(&event).ok()?;
        Some(Relative {
            name: name.into(),
            same_as: same_as.into_iter().find(|other| !other.contains('-')).filter(|_| event.generic_name().is_some()),
            config: encodings.into_iter().next().map(|encoded| encoded.config).filter(|_| event.pool() == Pool::Core),
            description: Vec::from_iter(description.into_iter().chain(caveats.into_iter().take(1))).join(" "),
        })
    }
}
