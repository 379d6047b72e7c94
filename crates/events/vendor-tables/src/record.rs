//! An event or metric in the JSON that Linux and Intel share.

use serde_json::{Map, Value};
use stallscope_catalog::{ANY_CORE, EventInfo, MetricInfo};

/// Keys that become a term as they are.
const TERMS: &[(&str, &str)] = &[
    ("EdgeDetect", "edge"),
    ("Invert", "inv"),
    ("Equal", "eq"),
    ("AnyThread", "any"),
    ("PortMask", "ch_mask"),
    ("FCMask", "fc_mask"),
    ("RdWrMask", "rdwrmask"),
    ("EnAllCores", "enallcores"),
    ("EnAllSlices", "enallslices"),
    ("SliceId", "sliceid"),
    ("ThreadMask", "threadmask"),
];
const REGISTERS: &[(u64, &str)] =
    &[(0x1a6, "offcore_rsp"), (0x1a7, "offcore_rsp"), (0x3f6, "ldlat"), (0x3f7, "frontend")];
/// Units whose PMU is not just their name in lower case.
const PMUS: &[(&str, &str)] = &[
    ("", ANY_CORE),
    ("CBO", "cbox"),
    ("SBO", "sbox"),
    ("QPI LL", "qpi"),
    ("UPI LL", "upi"),
    ("iMPH-U", "arb"),
    ("NCU", "clock"),
    ("L3PMC", "amd_l3"),
    ("DFPMC", "amd_df"),
    ("UMCPMC", "amd_umc"),
];
/// The kernel's numbers for free-running counters, which Intel's files leave out, by a word of the name.
const FREE_RUNNING: &[(&str, u64)] =
    &[("BANDWIDTH_IN", 0x20), ("BANDWIDTH_OUT", 0x30), ("RDCAS", 0x20), ("WRCAS", 0x30), ("", 0x10)];

#[derive(Clone, Default)]
pub(crate) struct Record(pub Map<String, Value>);

/// The objects of a file that is a list, or has one under `key`.
pub(crate) fn records(file: &Value, key: &str) -> Option<Vec<Record>> {
    let list = file.as_array().or_else(|| file.get(key)?.as_array())?;
    list.iter().map(|entry| entry.as_object().cloned().map(Record)).collect()
}

/// Linux's tables put each part of a top-down metric in such a group.
pub(crate) fn group_under(parent: &str) -> Option<String> {
    (!parent.is_empty()).then(|| format!("{parent}_group"))
}

/// Linux's tables end a description so. `events` has semicolons between them.
pub(crate) fn with_events_to_sample(about: String, events: &str) -> String {
    if ["", "#NA"].contains(&events) {
        about
    } else {
        format!("{}. Sample with: {events}", about.trim_end_matches('.'))
    }
}

impl Record {
    /// Empty if it is missing, or has one of the words that vendors use for that.
    pub fn text(&self, key: &str) -> String {
        match self.0.get(key) {
            Some(Value::String(text)) if !["null", "na", "n/a"].contains(&&*text.to_lowercase()) => text.trim().into(),
            Some(Value::Number(number)) => number.to_string(),
            _ => String::new(),
        }
    }

    /// The first of a list, and 0 if it is missing.
    pub fn number(&self, key: &str) -> Result<u64, String> {
        let text = self.text(key).to_lowercase();
        let first = text.split(',').next().unwrap_or_default().trim();
        let parsed = first.strip_prefix("0x").map_or_else(|| first.parse(), |hex| u64::from_str_radix(hex, 16));
        if first.is_empty() { Ok(0) } else { parsed.map_err(|_| format!("{key} is `{text}`, which is not a number")) }
    }

    /// Keys are sometimes misspelt, so any that starts right will do.
    pub fn about(&self) -> String {
        let texts =
            |start: &str| Vec::from_iter(self.0.keys().filter(|key| key.starts_with(start)).map(|key| self.text(key)));
        [texts("PublicDescr"), texts("BriefDescr")]
            .concat()
            .into_iter()
            .find(|text| !text.is_empty())
            .unwrap_or_default()
    }

    fn pmu(&self, core: &str) -> String {
        let unit = self.text("Unit");
        let pmu = PMUS.iter().find(|(known, _)| *known == unit).map_or(unit.to_lowercase(), |(_, pmu)| (*pmu).into());
        if pmu == ANY_CORE { core.into() } else { pmu }
    }

    pub fn event(&self, core: &str, topic: &str) -> Result<EventInfo, String> {
        let name = self.text("EventName");
        let mut event =
            EventInfo { pmu: self.pmu(core), topic: topic.into(), about: self.about(), name, ..EventInfo::default() };
        let mut fill = || {
            event.terms = self.terms(&mut event)?;
            event.is_precise = self.number("PEBS")? + self.number("Precise")? + self.number("Data_LA")? > 0;
            let errata = self.text("Errata");
            let caveats = [
                (self.number("Deprecated")? > 0).then(|| "The vendor has deprecated it.".to_owned()),
                (self.number("Experimental")? > 0).then(|| "The vendor has not validated it.".into()),
                (self.number("TakenAlone")? > 0).then(|| "It must be sampled alone.".into()),
                (!["", "0"].contains(&&*errata)).then(|| format!("See the errata {errata}.")),
            ];
            event.caveat = Vec::from_iter(caveats.into_iter().flatten()).join(" ");
            Ok(())
        };
        fill().map_err(|problem: String| format!("in {}, {problem}", self.text("EventName")))?;
        Ok(EventInfo {
            counters: self.text("Counter"),
            latency: self.text("RetirementLatencyMean").parse().ok(),
            ..event
        })
    }

    fn terms(&self, event: &mut EventInfo) -> Result<String, String> {
        let (code, umask) = self.code(event)?;
        let threshold = if event.is_in_core() { "cmask" } else { "thresh" };
        let mut terms = vec![("umask", umask), (threshold, self.number("CounterMask")?)];
        for (key, term) in TERMS {
            terms.push((term, self.number(key)?));
        }
        let register = self.number("MSRIndex")?;
        if let Some((_, term)) = REGISTERS.iter().find(|(known, _)| *known == register) {
            terms.push((term, self.number("MSRValue")?));
        }
        // A CHA's second filter register is the upper half of config1, which Linux's tables overlook.
        let filter = self.text("Filter");
        let second = match filter.strip_prefix("config1=0x").and_then(|hex| u32::from_str_radix(hex, 16).ok()) {
            Some(value) if event.pmu == "cha" => value.into(),
            _ if filter.eq_ignore_ascii_case("Filter1") => self.number("FILTER_VALUE")?,
            _ => 0,
        };
        terms.push(("config1", second << 32));
        let terms =
            terms.into_iter().filter(|(_, value)| *value != 0).map(|(term, value)| format!(",{term}={value:#x}"));
        let rest = (second == 0 && filter.contains('=')).then(|| format!(",{filter}"));
        Ok(format!("event={code:#x}{}", String::from_iter(terms.chain(rest))))
    }

    /// Counters that count one thing have no code of their own, and the kernel has its conventions for them.
    fn code(&self, event: &mut EventInfo) -> Result<(u64, u64), String> {
        let has_masks = self.number("PortMask")? | self.number("FCMask")? != 0;
        let extension = if has_masks { 0 } else { self.number("UMaskExt")? };
        let code = self.number("EventCode")? | self.number("ConfigCode")? | self.number("ExtSel")? << 8;
        let (umask, counter) = (self.number("UMask")? | extension << 8, self.text("Counter").to_lowercase());
        if self.text("CounterType") == "FREERUN" {
            let (_, first) = FREE_RUNNING.iter().find(|(word, _)| event.name.contains(word)).unwrap_or(&("", 0));
            let digit = |before: &str| event.name.split_once(before)?.1.chars().next()?.to_digit(10);
            let controller = digit("UNC_MC").map(|number| format!("_{number}")).unwrap_or_default();
            event.pmu = format!("{}_free_running{controller}", event.pmu);
            return Ok((0xff, first + u64::from(digit("PART").unwrap_or(0))));
        }
        Ok(match (event.is_in_core(), code, umask) {
            (false, ..) if counter == "fixed" => (0xff, 0),
            (true, 0, 1) if counter.starts_with("fixed") && !event.name.contains("PREC_DIST") => (0xc0, 0),
            (true, 0, 2) if counter.starts_with("fixed") => (0x3c, 0),
            _ => (code, umask),
        })
    }

    pub fn metric(&self) -> MetricInfo {
        let scale_and_unit = self.text("ScaleUnit");
        let splits = (1..=scale_and_unit.len().min(32)).rev().filter_map(|at| scale_and_unit.split_at_checked(at));
        let (scale, unit) = splits.into_iter().find_map(|(scale, unit)| Some((scale.parse().ok()?, unit))).unzip();
        let core = Some(self.text("Unit")).filter(|unit| unit.starts_with("cpu_"));
        MetricInfo {
            name: self.text("MetricName"),
            pmu: core.unwrap_or(ANY_CORE.into()),
            expression: self.text("MetricExpr"),
            groups: self.groups(),
            scale,
            unit: unit.unwrap_or_default().into(),
            about: self.about(),
            suspect: self.text("MetricThreshold"),
            ..MetricInfo::default()
        }
    }

    pub fn groups(&self) -> Vec<String> {
        self.text("MetricGroup").split(';').filter(|group| !group.is_empty()).map(String::from).collect()
    }
}
