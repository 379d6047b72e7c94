//! Source and assembly together.

use std::collections::BTreeMap;

use serde_json::json;
use stallscope_hotspots::{Annotated, Annotation, Hotspots, NoFunction};

use super::table::report_document;
use super::{Style, column_cells, heading};
use crate::grid::{Cell, Grid, file_name};
use crate::lines::clipped;
use crate::lines::{BOLD, DIM, wrapped};
use crate::printable;
use crate::units::{bytes, count};
use crate::wording::clues::{data_name, pattern_name};

/// Instructions shown on each side of one that has samples.
const CONTEXT: usize = 3;
pub(crate) const HOT: f64 = 0.05;
const LEAST_IN_CALLS: f64 = 0.005;
const MOST_HOT_LINES: usize = 5;

pub(crate) fn place<'a>(instruction: &Annotated<'a>) -> Option<(&'a str, u32)> {
    instruction.source.and_then(|source| source.file.as_deref().zip(source.line))
}

pub(crate) fn source_line<'a>(annotation: &Annotation<'a>, (file, line): (&str, u32)) -> Option<&'a str> {
    annotation.listing.files.get(file)?.lines.get((line as usize).checked_sub(1)?).map(String::as_str)
}

pub(crate) fn line_shares<'a>(annotation: &Annotation<'a>) -> BTreeMap<(&'a str, u32), f64> {
    sum_by_line(annotation, |it| it.share)
}

fn sum_by_line<'a>(annotation: &Annotation<'a>, share: fn(&Annotated) -> f64) -> BTreeMap<(&'a str, u32), f64> {
    let mut shares = BTreeMap::new();
    for (place, share) in annotation.instructions.iter().filter_map(|it| Some((place(it)?, share(it)))) {
        *shares.entry(place).or_default() += share;
    }
    shares
}

/// "memory: scattered, over 256 MB of the heap"
pub(crate) fn remark(instruction: &Annotated) -> Option<String> {
    let data = match (instruction.working_set.map(bytes), instruction.data.as_ref().map(data_name)) {
        (Some(size), Some(data)) => Some(format!("working set {size}, in {data}")),
        (Some(size), None) => Some(format!("working set {size}")),
        (None, data) => data.as_ref().map(|data| format!("in {data}")),
    };
    let facts = Vec::from_iter(instruction.pattern.map(pattern_name).into_iter().chain(data)).join("; ");
    let parts = instruction.cause.map(|cause| cause.name().to_owned()).into_iter().chain([facts]);
    let parts = in_calls(instruction).into_iter().chain(parts);
    Some(Vec::from_iter(parts.filter(|part| !part.is_empty())).join(": ")).filter(|text| !text.is_empty())
}

/// Returns the share of the whole profile that an instruction stands for, with what it calls.
pub(crate) fn weight(annotation: &Annotation, instruction: &Annotated) -> f64 {
    instruction.share * annotation.share + instruction.in_calls
}

/// Any other instruction than a call has callees through a fault, a system call or an interrupt.
fn in_calls(instruction: &Annotated) -> Option<String> {
    let is_call = ["call", "bl ", "blr"].iter().any(|start| instruction.listed.text.starts_with(start));
    let place = if is_call { "in this call" } else { "in code that is entered here" };
    (instruction.in_calls >= LEAST_IN_CALLS).then(|| format!("{:.1}% of all is {place}", 100.0 * instruction.in_calls))
}

/// Which instructions to show: those in sampled loops and near samples, the hottest first up to about `most`.
pub(crate) fn worth_showing(annotation: &Annotation, most: usize) -> Vec<bool> {
    let all = &annotation.instructions;
    let mut hottest =
        Vec::from_iter((0..all.len()).filter(|&index| all[index].samples > 0 || all[index].in_calls >= LEAST_IN_CALLS));
    hottest.sort_by(|&a, &b| weight(annotation, &all[b]).total_cmp(&weight(annotation, &all[a])));
    let near = hottest.into_iter().flat_map(|index| index.saturating_sub(CONTEXT)..all.len().min(index + CONTEXT + 1));
    let (mut is_shown, mut room) = (vec![false; all.len()], most);
    for index in near.chain((0..all.len()).filter(|&index| all[index].is_looped)) {
        if room > 0 && !std::mem::replace(&mut is_shown[index], true) {
            room -= 1;
        }
    }
    is_shown
}

/// Why source is missing or may mislead.
pub(crate) fn caveats(annotation: &Annotation) -> Vec<String> {
    let shares = line_shares(annotation);
    let hot = std::collections::BTreeSet::from_iter(
        shares.iter().filter(|(_, share)| **share > 0.0).map(|((file, _), _)| *file),
    );
    let files = hot.into_iter().filter_map(|path| match annotation.listing.files.get(path) {
        None if annotation.listing.withheld.contains(path) => {
            Some(format!("{path} is left out, since it may be private; to show it, give --symfs a folder that has it."))
        }
        None => Some(format!("{path} was not found; give --symfs a folder that has it.")),
        Some(file) => {
            let how = if annotation.listing.code.is_empty() {
                "has changed since it ran"
            } else {
                "is newer than the binary"
            };
            file.is_newer_than_binary.then(|| format!("{path} {how}, so its lines may have moved."))
        }
    });
    let no_lines =
        shares.is_empty().then(|| "It has no source lines; build it with -g, or install its debug package.".into());
    no_lines.into_iter().chain(files.take(3)).collect()
}

/// With `is_whole`, also the code far from any sample.
pub fn render(
    hotspots: &Hotspots,
    annotations: &[Annotation],
    notes: &[String],
    is_whole: bool,
    style: Style,
) -> String {
    let label = |annotation: &Annotation| hotspots.functions()[annotation.function].label(hotspots.profile);
    let module = |annotation: &Annotation| hotspots.functions()[annotation.function].module_path(hotspots.profile);
    match style {
        Style::Text => {
            let parts = annotations.iter().map(|annotation| {
                let ratios = column_cells(hotspots.columns(), &annotation.values)
                    .map(|(name, cell)| format!(", {name} {}", cell.shown()));
                let figures = format!(
                    "{:.1}% of all, {}{}",
                    100.0 * annotation.share,
                    count(annotation.samples as usize, "sample"),
                    ratios.collect::<String>()
                );
                let title = format!(
                    "\n{BOLD}{}{BOLD:#} in {}: {}\n",
                    printable(&label(annotation)),
                    printable(file_name(module(annotation))),
                    printable(&figures)
                );
                let calling = hottest_lines(annotation, |it| it.in_calls, "of all is in calls from ");
                let body = match annotation.listing.code.is_empty() {
                    true => script_lines(annotation) + &calling,
                    false => {
                        hottest_lines(annotation, |it| it.share, "")
                            + &calling
                            + "\n"
                            + &listing(hotspots, annotation, is_whole)
                    }
                };
                title + &body + &crate::notes(&caveats(annotation))
            });
            heading(hotspots) + &parts.collect::<String>() + &crate::notes(notes)
        }
        Style::Json => {
            let instruction = |it: &Annotated| {
                let (file, line) = place(it).unzip();
                json!({
                    "offset": it.listed.address, "text": it.listed.text, "file": file, "line": line, "share": it.share,
                    "samples": it.samples, "in_calls": it.in_calls, "values": it.values, "cause": it.cause, "pattern": it.pattern.map(pattern_name),
                    "working_set": it.working_set, "data": it.data.as_ref().map(data_name),
                })
            };
            let functions = annotations.iter().map(|it| {
                json!({
                    "function": hotspots.functions()[it.function].name, "label": label(it), "module": module(it), "share": it.share,
                    "samples": it.samples, "values": it.values, "instructions": Vec::from_iter(it.instructions.iter().map(instruction)),
                })
            });
            report_document(hotspots, notes, json!({ "functions": Vec::from_iter(functions) }))
        }
        Style::Csv => {
            let all = Vec::from_iter(
                annotations.iter().flat_map(|whole| whole.instructions.iter().map(move |it| (whole, it))),
            );
            let grid = Grid::of(
                "",
                &all,
                |_, _| true,
                |(whole, it)| {
                    let (file, line) = place(it).unzip();
                    let cells = [
                        ("function", Some(label(whole)).into()),
                        ("offset", Cell::Text(format!("{:#x}", it.listed.address))),
                        ("text", Some(&it.listed.text).into()),
                        ("file", file.into()),
                        ("line", line.into()),
                        ("share", Cell::Share(Some(it.share))),
                        ("samples", Cell::Count(it.samples)),
                        ("pattern", it.pattern.map(pattern_name).into()),
                        ("working_set", it.working_set.into()),
                    ];
                    cells
                        .into_iter()
                        .map(|(name, cell)| (name.into(), cell))
                        .chain(column_cells(hotspots.columns(), &it.values))
                        .chain([("in_calls".into(), Cell::Share(Some(it.in_calls)))])
                        .collect()
                },
            );
            grid.csv()
        }
    }
}

pub(crate) fn quoted(annotation: &Annotation, place: (&str, u32)) -> String {
    let text = source_line(annotation, place).unwrap_or_default().trim().replace('\t', " ");
    printable(format!("{}:{}  {}", file_name(place.0), place.1, clipped(&text, 100)).trim_end())
}

/// `lead` stands between a line's share and its text.
fn hottest_lines(annotation: &Annotation, share: fn(&Annotated) -> f64, lead: &str) -> String {
    let mut lines = Vec::from_iter(sum_by_line(annotation, share).into_iter().filter(|(_, share)| *share >= HOT));
    lines.sort_by(|a, b| b.1.total_cmp(&a.1));
    let lines = lines.into_iter().take(MOST_HOT_LINES);
    lines.map(|(place, share)| format!("  {:>5.1}%  {lead}{}\n", 100.0 * share, quoted(annotation, place))).collect()
}

fn script_lines(annotation: &Annotation) -> String {
    let lines = line_shares(annotation).into_iter().filter(|(_, share)| *share > 0.0);
    lines.map(|(place, share)| format!("  {:>5.1}%  {}\n", 100.0 * share, quoted(annotation, place))).collect()
}

fn listing(hotspots: &Hotspots, annotation: &Annotation, is_whole: bool) -> String {
    const MOST_SHOWN: usize = 400;
    let all = &annotation.instructions;
    let is_shown = if is_whole { vec![true; all.len()] } else { worth_showing(annotation, MOST_SHOWN) };
    let mut grid = Grid::of(
        "",
        all,
        |_, _| true,
        |it| {
            let figures = [("Share".into(), Cell::Share(Some(it.share)))]
                .into_iter()
                .chain(column_cells(hotspots.columns(), &it.values));
            let code = format!("{:x} {} {}", it.listed.address, if it.is_looped { '│' } else { ' ' }, it.listed.text);
            figures.chain([("Code".into(), Cell::Text(code))]).collect()
        },
    );
    for (row, _) in grid.rows.iter_mut().zip(all).filter(|(_, it)| it.samples == 0) {
        row.iter_mut().filter(|cell| !cell.is_text()).for_each(|cell| *cell = Cell::Blank);
    }
    let lines = grid.lines();
    let indent = " ".repeat(lines[0].chars().count().saturating_sub("Code\n".len()));
    let (mut out, mut latest) = (format!("{DIM}{}{DIM:#}\n", lines[0].trim_end()), None);
    for stretch in Vec::from_iter(0..all.len()).chunk_by(|&a, &b| is_shown[a] == is_shown[b]) {
        if !is_shown[stretch[0]] {
            out += &format!("{DIM}{indent}… {}{DIM:#}\n", count(stretch.len(), "instruction"));
            latest = None;
            continue;
        }
        for &index in stretch {
            if let Some(place) = place(&all[index]).filter(|&place| latest.replace(place) != Some(place)) {
                out += &format!("{DIM}{indent}{}{DIM:#}\n", quoted(annotation, place));
            }
            let (style, line) =
                (if all[index].share >= HOT { BOLD } else { anstyle::Style::new() }, lines[index + 1].trim_end());
            out += &match remark(&all[index]) {
                Some(remark) if line.chars().count() + remark.len() < 120 => {
                    format!("{style}{line}{style:#}   <- {}\n", printable(&remark))
                }
                Some(remark) => format!(
                    "{style}{line}{style:#}\n{}",
                    wrapped(&remark, &format!("{indent}    ^ "), &format!("{indent}      "))
                ),
                None => format!("{style}{line}{style:#}\n"),
            };
        }
    }
    out
}

pub fn no_function(typed: &str, why: &NoFunction) -> String {
    match why {
        NoFunction::Several(names) => format!("`{typed}` fits several functions, such as {}.", names.join(", ")),
        NoFunction::Unknown(hottest) if hottest.is_empty() => "there are no samples.".into(),
        NoFunction::Unknown(hottest) => {
            format!("no sampled function is named `{typed}`; the hottest are {}.", hottest.join(", "))
        }
    }
}
