//! The first screen: the verdict, with a way from each place to its code.

use std::ops::Range;

use stallscope_evidence::ModuleId;
use stallscope_hotspots::Hotspots;
use stallscope_verdict::{Cause, Location};

use super::screen::{Line, Link, Screen, Tone};
use crate::Report;
use crate::report::{WORTH_TELLING, WordedFinding};
use crate::units::percent;

/// These are the stretches of `Hotspots::sampled_code`.
type Code = [(usize, ModuleId, Range<u64>)];

pub fn screen(report: &Report, hotspots: &Hotspots, notes: &[String]) -> Screen {
    let (verdict, code) = (&report.verdict, &hotspots.sampled_code());
    let mut lines = vec![Line::sentence(&verdict.summary, Tone::Strong)];
    if verdict.cause != Cause::Inconclusive {
        let doubts = verdict.doubts_in_words().unwrap_or_default();
        lines.push(Line::sentence(format!("Confidence: {}. {doubts}", verdict.confidence.name()), Tone::Quiet));
    }
    lines.extend(
        report
            .leading()
            .into_iter()
            .flat_map(|leading| [Line::default()].into_iter().chain(details(leading, hotspots, code))),
    );
    // The cursor opens on the verdict's own place, or else on the verdict.
    let start = lines.iter().position(|line| line.link.is_some()).unwrap_or(0);
    for other in report.others(WORTH_TELLING) {
        lines.extend([Line::default(), Line::sentence(format!("Also: {}", other.summary), Tone::Strong)]);
        lines.extend(details(other, hotspots, code));
    }
    lines.extend([Line::default(), Line::row("> All functions".into(), Some(Link::Functions)), Line::default()]);
    lines.push(Line::sentence(crate::text::method(&report.run), Tone::Quiet));
    let notes = indexmap::IndexSet::<_>::from_iter(report.notes.iter().chain(notes));
    lines.extend(notes.into_iter().map(|note| Line::sentence(format!("Note: {note}"), Tone::Quiet)));
    Screen {
        title: hotspots.profile.command.join(" "),
        start,
        lines,
        keys: "Enter open  f functions  c callers  a assembly  / search  Esc back  q quit",
        ..Screen::default()
    }
}

fn details(finding: &WordedFinding, hotspots: &Hotspots, code: &Code) -> Vec<Line> {
    let places = finding.places.iter().map(|place| {
        let (link, clue) = (link_to(&place.location, hotspots, code), place.clue.as_deref().unwrap_or_default());
        let text =
            format!("{} {}  {}  {clue}", if link.is_some() { '>' } else { ' ' }, percent(place.share), place.name);
        Line { link, ..Line::sentence(text, Tone::Plain) }
    });
    let data = finding.data_lines.iter().map(|line| format!("  Data: {line}"));
    let rest = data
        .chain(finding.background.iter().map(|it| format!("  {it}")))
        .chain([format!("  Try: {}", finding.proposal)]);
    places.chain(rest.map(|text| Line::sentence(text, Tone::Plain))).collect()
}

/// The address is tried first, since the name may be that of an inlined function.
fn link_to(location: &Location, hotspots: &Hotspots, code: &Code) -> Option<Link> {
    let holder = code.iter().find(|(_, module, addresses)| {
        location.module.as_ref() == Some(&hotspots.profile.modules[module.index()].path)
            && location.offset.is_some_and(|offset| addresses.contains(&offset))
    });
    let named = || hotspots.find(location.function.as_ref()?).ok()?.first().copied();
    Some(Link::Source(holder.map(|(function, ..)| *function).or_else(named)?, location.offset))
}
