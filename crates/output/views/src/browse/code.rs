//! The screens of a function's source and of its assembly. Each opens at the address given, or else where most time goes.

use std::collections::BTreeMap;

use stallscope_hotspots::{Annotated, Annotation, Hotspots};

use super::screen::{Line, Link, Screen, Tone};
use crate::grid::file_name;
use crate::profile::annotation::{HOT, caveats, place, quoted, remark, source_line, weight};

/// Source lines on each side of one that has code.
const CONTEXT: u32 = 4;

/// Returns None if no line of its source can be read.
pub fn source(hotspots: &Hotspots, annotation: &Annotation, address: Option<u64>) -> Option<Screen> {
    let mut by_line = BTreeMap::<_, Vec<&Annotated>>::new();
    for (place, instruction) in annotation.instructions.iter().filter_map(|it| Some((place(it)?, it))) {
        by_line.entry(place).or_default().push(instruction);
    }
    by_line.keys().find(|&&place| source_line(annotation, place).is_some())?;
    for (file, line) in Vec::from_iter(by_line.keys().copied()) {
        let around = (line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT)).map(|line| (file, line));
        around.filter(|&it| source_line(annotation, it).is_some()).for_each(|it| _ = by_line.entry(it).or_default());
    }
    let chosen = first_instruction(annotation, address).and_then(place);
    let (mut screen, mut before) = (empty(hotspots, annotation, "Source"), None);
    for (here @ (file, number), own) in by_line {
        if before.replace(here) != Some((file, number.wrapping_sub(1))) {
            screen.lines.push(Line { tone: Tone::Quiet, ..Line::row(format!("{:15}{}", "", file_name(file)), None) });
        }
        if chosen == Some(here) {
            screen.start = screen.lines.len();
        }
        let code = source_line(annotation, here).unwrap_or_default().replace('\t', "    ");
        let link = heaviest(annotation, own.iter().copied())
            .map(|it| Link::Assembly(annotation.function, Some(it.listed.address)));
        screen.lines.push(line(annotation, &own, format!("{number:>5} {code}"), link));
    }
    Some(Screen { keys: "Enter assembly  c callers  f functions  / search  Esc back  q quit", ..screen })
}

pub fn assembly(hotspots: &Hotspots, annotation: &Annotation, address: Option<u64>) -> Screen {
    let chosen = first_instruction(annotation, address).map(|it| it.listed.address);
    let (mut screen, mut latest) = (empty(hotspots, annotation, "Assembly"), None);
    for it in &annotation.instructions {
        if let Some(place) = place(it).filter(|&place| latest.replace(place) != Some(place)) {
            screen
                .lines
                .push(Line { tone: Tone::Quiet, ..Line::row(format!("{:15}{}", "", quoted(annotation, place)), None) });
        }
        if chosen == Some(it.listed.address) {
            screen.start = screen.lines.len();
        }
        let code = format!("{:x} {} {}", it.listed.address, if it.is_looped { '│' } else { ' ' }, it.listed.text);
        screen.lines.push(line(
            annotation,
            &[it],
            code,
            Some(Link::Source(annotation.function, Some(it.listed.address))),
        ));
        screen.lines.extend(remark(it).map(|remark| Line::sentence(format!("{:15}^ {remark}", ""), Tone::Strong)));
    }
    Screen { keys: "Enter source  c callers  f functions  / search  Esc back  q quit", ..screen }
}

fn empty(hotspots: &Hotspots, annotation: &Annotation, what: &str) -> Screen {
    Screen {
        title: format!("{what} of {}", hotspots.functions()[annotation.function].label(hotspots.profile)),
        heading: "  Self  Calls  Both are shares of all the samples.".into(),
        lines: caveats(annotation).iter().map(|caveat| Line::sentence(caveat, Tone::Quiet)).collect(),
        function: Some(annotation.function),
        ..Screen::default()
    }
}

fn line(annotation: &Annotation, instructions: &[&Annotated], code: String, link: Option<Link>) -> Line {
    let sum = |share: fn(&Annotated) -> f64| instructions.iter().map(|it| share(it)).sum::<f64>();
    let (own, in_calls) = (sum(|it| it.share) * annotation.share, sum(|it| it.in_calls));
    let [own_text, calls_text] =
        [own, in_calls].map(|it| if it > 0.0 { format!("{:.1}%", 100.0 * it) } else { String::new() });
    let tone = if own + in_calls >= HOT { Tone::Strong } else { Tone::Plain };
    Line { tone, ..Line::row(format!("{own_text:>6} {calls_text:>6}  {code}"), link) }
}

fn first_instruction<'a>(annotation: &'a Annotation, address: Option<u64>) -> Option<&'a Annotated<'a>> {
    let all = &annotation.instructions;
    let is_inside = |address: &u64| all.last().is_some_and(|last| *address <= last.listed.address);
    let given = address.filter(is_inside).and_then(|address| all.iter().rfind(|it| it.listed.address <= address));
    given.or_else(|| heaviest(annotation, all.iter()))
}

/// Of equals, it is the first.
fn heaviest<'a>(annotation: &Annotation, some: impl Iterator<Item = &'a Annotated<'a>>) -> Option<&'a Annotated<'a>> {
    some.min_by(|a, b| weight(annotation, b).total_cmp(&weight(annotation, a)))
}
