//! Rewrites Intel's formulas, which are over aliases, in perf's expression language.

use std::collections::HashMap;

use regex_lite::{Captures, Regex};
use serde_json::Value;
use stallscope_catalog::MetricInfo;

use crate::record::{Record, group_under, records, with_events_to_sample};

const RENAMED: &[(&str, &str)] = &[
    ("PERF_METRICS.RETIRING", r"topdown\-retiring"),
    ("PERF_METRICS.BAD_SPECULATION", r"topdown\-bad\-spec"),
    ("PERF_METRICS.FRONTEND_BOUND", r"topdown\-fe\-bound"),
    ("PERF_METRICS.BACKEND_BOUND", r"topdown\-be\-bound"),
    ("PERF_METRICS.HEAVY_OPERATIONS", r"topdown\-heavy\-ops"),
    ("PERF_METRICS.BRANCH_MISPREDICTS", r"topdown\-br\-mispredict"),
    ("PERF_METRICS.FETCH_LATENCY", r"topdown\-fetch\-lat"),
    ("PERF_METRICS.MEMORY_BOUND", r"topdown\-mem\-bound"),
    ("TSC", "msr@tsc@"),
    // Intel's formulas expect the register's own unit of 2^-14 J, and the kernel's is 2^-32 J.
    ("FREERUN_PKG_ENERGY_STATUS", r"(power@energy\-pkg@ / 262144)"),
    ("UNC_PKG_ENERGY_STATUS", r"(power@energy\-pkg@ / 262144)"),
    ("FREERUN_DRAM_ENERGY_STATUS", r"(power@energy\-ram@ / 65536)"),
    ("HYPERTHREADING_ON", "#smt_on"),
    ("THREADS_PER_CORE", "(#num_cpus_online / #num_cores)"),
    ("DURATIONTIMEINSECONDS", "duration_time"),
    ("DURATIONTIMEINMILLISECONDS", "(duration_time * 1000)"),
    ("SYSTEM_TSC_FREQ", "#system_tsc_freq"),
    ("SOCKET_COUNT", "#num_packages"),
    ("CORES_PER_SOCKET", "(#num_cores / #num_packages)"),
    ("CHAS_PER_SOCKET", "source_count(UNC_CHA_CLOCKTICKS)"),
    ("system.sockets[0].cpus.count * system.socket_count", "#num_cpus_online"),
];

pub(crate) fn convert(all: &[Record], core: &str) -> Vec<MetricInfo> {
    let names: HashMap<_, _> =
        all.iter().map(|record| (record.text("LegacyName"), record.text("MetricName"))).collect();
    let words = Regex::new(r"#?\b[A-Za-z_]\w*(\[0\])?").expect("a pattern");
    let rewrite = |formula: &str, aliases: HashMap<String, String>| {
        let replace = |found: &Captures| {
            let alias = found[0].trim_end_matches("[0]");
            let meaning = aliases.get(alias).cloned().unwrap_or_else(|| operand(alias));
            if found.get(1).is_some() { one_unit(&meaning) } else { meaning }
        };
        words.replace_all(formula, replace).into_owned()
    };
    // The small cores' thresholds name metrics in full, take them as shares, and double their logical signs.
    let full_names = Regex::new(r"metric_TMA_[.\w]*\(%\)").expect("a pattern");
    let with_short_names = |threshold: &str| {
        let short = |found: &Captures| names.get(&found[0]).map_or(found[0].into(), |name| format!("({name} / 100)"));
        full_names.replace_all(threshold, short).replace("&&", "&").replace("||", "|")
    };
    let metric = |(place, record): (usize, &Record)| {
        let (whole, threshold) =
            (Value::Object(record.0.clone()), record.0.get("Threshold").cloned().unwrap_or_default());
        let operands = ["Events", "Constants"].into_iter().flat_map(|key| records(&whole, key)).flatten();
        let operands = operands.map(|one| (one.text("Alias"), operand(&one.text("Name"))));
        let limits = records(&threshold, "ThresholdMetrics").into_iter().flatten();
        let limits = limits.filter_map(|one| Some((one.text("Alias"), names.get(&one.text("Value"))?.clone())));
        MetricInfo {
            name: record.text("MetricName"),
            pmu: core.into(),
            expression: rewrite(&record.text("Formula"), operands.collect()),
            groups: record.groups().into_iter().chain(group_under(&parent(record, &all[..place]))).collect(),
            unit: record.text("UnitOfMeasure").replace("percent", "%"),
            about: with_events_to_sample(record.about(), &record.text("LocateWith")),
            suspect: rewrite(&with_short_names(threshold["Formula"].as_str().unwrap_or_default()), limits.collect()),
            ..MetricInfo::default()
        }
    };
    all.iter().enumerate().map(metric).collect()
}

/// A few nodes name none. The file is in the order of the tree, so it is the last of the level above.
fn parent(record: &Record, earlier: &[Record]) -> String {
    let (named, level) = (record.text("ParentCategory"), record.number("Level").unwrap_or(0));
    if !named.is_empty() || level < 2 {
        return named;
    }
    let above = earlier.iter().rfind(|other| other.number("Level") == Ok(level - 1));
    above.map(|other| other.text("MetricName")).unwrap_or_default()
}

fn one_unit(event: &str) -> String {
    format!("({event} / source_count({event}) / #num_packages)")
}

/// A constant, or an event with Intel's suffixes.
fn operand(text: &str) -> String {
    let mut parts = text.split(':');
    let name = parts.next().unwrap_or_default();
    let mut operand = RENAMED.iter().find(|(known, _)| *known == name).map_or(name, |(_, renamed)| renamed).to_owned();
    let (mut terms, mut suffix, mut is_one_unit) = (Vec::new(), "", false);
    for part in parts {
        let numbered =
            |letter| part.strip_prefix(letter).filter(|rest| rest.starts_with(|first: char| first.is_ascii_digit()));
        match (part, part.split_once('=')) {
            ("SUP" | "sup", _) => suffix = ":k",
            ("USER", _) => suffix = ":u",
            ("retire_latency", _) => suffix = ":R",
            ("one_unit", _) => is_one_unit = true,
            ("perf_metrics" | "percore", _) => {}
            (_, Some(("ocr_msr_val", value))) => terms.push(format!(r"offcore_rsp\={value}")),
            (_, Some(("filter1", value))) => terms.push(format!(r"config1\={value}00000000")),
            _ => {
                let known = [("c", "cmask"), ("e", "edge"), ("eq", "eq"), ("i", "inv"), ("u", "umask")];
                let term = known.into_iter().find_map(|(letter, term)| Some(format!(r"{term}\={}", numbered(letter)?)));
                terms.push(term.unwrap_or_else(|| part.replace('=', r"\=")));
            }
        }
    }
    if !terms.is_empty() {
        operand += &format!("@{}@", terms.join(r"\,"));
    }
    operand += suffix;
    if is_one_unit { one_unit(&operand) } else { operand }
}
