//! Answers about events and metrics.

use anstyle::Style;
use serde::Serialize;
use stallscope_event_guide::{Decoding, Encoded, Explanation, Listed, Relative};

use crate::data::document;
use crate::lines::{WIDTH, wrapped};
use crate::printable;

const BOLD: Style = Style::new().bold();
const WIDEST_NAME: usize = 44;

#[derive(Serialize)]
struct Answer<'a, T> {
    cpu: &'a str,
    events: &'a [T],
}

pub fn json<T: Serialize>(cpu: &str, events: &[T]) -> String {
    document(Answer { cpu, events })
}

fn heading(text: &str) -> String {
    format!("{BOLD}{}{BOLD:#}\n", printable(text))
}

fn labelled(label: &str, text: &str) -> String {
    wrapped(text, &format!("  {label:12}"), &" ".repeat(14))
}

/// What is meant to be pasted stays on one line.
fn unwrapped(label: &str, text: &str) -> String {
    format!("  {label:12}{}\n", printable(text))
}

pub fn list(cpu: &str, all: &[Listed]) -> String {
    let section =
        |listed: &Listed| (listed.kind, listed.topics.first().map_or("other".into(), |topic| topic.to_lowercase()));
    let mut all = Vec::from_iter(all);
    all.sort_by_cached_key(|listed| section(listed));
    let width = all.iter().map(|listed| listed.name.len()).max().unwrap_or(0).min(WIDEST_NAME);
    let mut out = format!("{}\n", printable(cpu));
    for own in all.chunk_by(|a, b| section(a) == section(b)) {
        let topic = own[0].topics.first().map_or("other", String::as_str);
        out += &format!("\n{}", heading(&format!("{topic} {}s", own[0].kind)));
        for listed in own {
            let mark = listed.works.map_or("", |works| if works { "+ " } else { "- " });
            let start = format!("  {mark}{:width$}  ", printable(&listed.name));
            let room = WIDTH.saturating_sub(start.len()).max(20);
            let sentence = listed.description.split(". ").next().unwrap_or_default().trim_end_matches('.');
            let cut = if sentence.chars().count() > room {
                sentence.chars().take(room - 1).chain(['…']).collect()
            } else {
                sentence.to_owned()
            };
            out += &format!("{}\n", format!("{start}{}", printable(&cut)).trim_end());
        }
    }
    let mut reasons = Vec::from_iter(all.iter().filter_map(|listed| listed.reason.as_deref()));
    reasons.sort_unstable();
    reasons.dedup();
    let legend = all.iter().any(|listed| listed.works.is_some()).then(|| match reasons.is_empty() {
        true => "+ opens here. ".to_owned(),
        false => format!("+ opens here, and - does not ({}). ", reasons.join("; ")),
    });
    out + "\n" + &wrapped(&format!("{}`stallscope events explain NAME` says more.", legend.unwrap_or_default()), "", "")
}

fn encoding(encoded: &Encoded) -> String {
    let config1 = Some(&encoded.config1).filter(|value| *value != "0x0");
    let lines = [
        ("PMU", Some(&encoded.pmu)),
        ("config", Some(&encoded.config)),
        ("config1", config1),
        ("PERFEVTSEL", encoded.perfevtsel.as_ref()),
        ("perf", Some(&encoded.perf)),
    ];
    lines.into_iter().filter_map(|(label, value)| Some(unwrapped(label, value?))).collect()
}

pub fn encode(cpu: &str, all: &[Encoded]) -> String {
    Vec::from_iter(all.iter().map(|encoded| heading(&format!("{} on {cpu}", encoded.name)) + &encoding(encoded)))
        .join("\n")
}

pub fn decode(cpu: &str, all: &[Decoding]) -> String {
    let one = |Decoding { pmu, config, config1, fields, names }: &Decoding| {
        let extra = if config1 == "0x0" { String::new() } else { format!(",config1={config1}") };
        let mut out = heading(&format!("{pmu}/config={config}{extra}/ on {cpu}"));
        let width = fields.iter().map(|field| field.name.len()).max().unwrap_or(0);
        out.extend(
            fields
                .iter()
                .map(|field| format!("  {:width$}  {:>12}   {}\n", printable(&field.name), field.value, field.bits)),
        );
        out += if names.is_empty() { "\n  No event in the catalog has this code.\n" } else { "\n" };
        for name in names {
            let terms = name.terms.as_ref().map(|terms| format!(" with {terms}")).unwrap_or_default();
            out += &format!("  {}", heading(&format!("{}{terms}", name.name)));
            out += &wrapped(&name.description, "    ", "    ");
        }
        out
    };
    Vec::from_iter(all.iter().map(one)).join("\n")
}

fn relative(Relative { name, same_as, config, description }: &Relative) -> String {
    let same_as = same_as.as_ref().map(|other| format!(" is {other}")).unwrap_or_default();
    format!(
        "{name}{same_as}{}. {description}",
        config.as_ref().map(|config| format!(" ({config})")).unwrap_or_default()
    )
}

pub fn explain(cpu: &str, all: &[Explanation]) -> String {
    let one = |it: &Explanation| {
        let core = it.pmu.as_ref().map(|pmu| format!(" [{pmu}]")).unwrap_or_default();
        let mut out = heading(&format!("{}{core} on {cpu}", it.name));
        out += &wrapped(it.description.as_deref().unwrap_or_default(), "  ", "  ");
        out += "\n";
        let precise =
            it.precise.map(|precise| if precise { "yes: with :p, a sample names the very instruction" } else { "no" });
        out.extend(it.absence.iter().map(|text| labelled("Absent", text)));
        out.extend(it.obstacle.iter().map(|text| labelled("Not here", text)));
        out.extend(it.caveats.iter().map(|text| labelled("Caveat", text)));
        out.extend(it.encodings.iter().map(encoding));
        out += &labelled("Same as", &it.same_as.join(", "));
        out.extend(precise.map(|text| labelled("Precise", text)));
        out.extend(it.counters.iter().map(|text| labelled("Counters", text)));
        out.extend(it.parts.iter().map(|text| labelled("Parts", text)));
        out.extend(it.formula.iter().map(|text| labelled("Formula", text)));
        out.extend(it.unit.iter().map(|text| labelled("Unit", text)));
        out.extend(it.suspect.iter().map(|text| labelled("Suspect", &format!("when {text}"))));
        out += &labelled("Events", &it.events.join(", "));
        out.extend(it.related.iter().map(|other| labelled("Related", &relative(other))));
        out.extend(it.closest.iter().map(|other| labelled("Closest", &relative(other))));
        out.extend(it.source.map(|source| labelled("Source", source.title())));
        out
    };
    Vec::from_iter(all.iter().map(one)).join("\n")
}
