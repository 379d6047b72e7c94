//! A diagnosis on one screen. The styles are stripped where the output is not a terminal.

use stallscope_verdict::{Cause, Method, RunSummary};

use crate::grid::Grid;
use crate::labels::label;
use crate::lines::{DIM, WIDTH, bold, wrapped};
use crate::report::{WordedFinding, WordedPlace, WordedVerdict};
use crate::units::{count, percent, seconds};
use crate::{Report, WithMethod, notes, printable};

const LONGEST_NAME: usize = 60;
/// Findings after the leading one are spelled out if they have this share, up to this many.
const SECONDARY: (f64, usize) = (0.15, 2);

/// The verdict with its first place and its advice, and any notes that qualify it.
pub fn verdict(diagnosis: &Report) -> String {
    let leading = diagnosis.leading().map(|finding| details(finding, 1) + &advice(finding));
    headline(&diagnosis.verdict) + &leading.unwrap_or_default() + &notes(&diagnosis.notes)
}

pub fn text(diagnosis: &Report) -> String {
    let mut paragraphs = vec![headline(&diagnosis.verdict)];
    paragraphs.extend(diagnosis.leading().map(|finding| details(finding, usize::MAX) + &advice(finding)));
    paragraphs.extend(diagnosis.others(SECONDARY.0).into_iter().take(SECONDARY.1).map(|finding| {
        let is_said = diagnosis.leading().is_some_and(|leading| leading.advice == finding.advice);
        let advice = if is_said { String::new() } else { advice(finding) };
        wrapped(&format!("Also: {}", finding.summary), "  ", "  ") + &details(finding, 1) + &advice
    }));

    paragraphs.extend(diagnosis.tuning_hint().map(|hint| wrapped(hint, "  ", "  ")));
    paragraphs.extend(crate::steps::text(diagnosis));
    paragraphs.extend(crate::parts::grids(diagnosis, false).iter().flat_map(|(.., grids)| grids).map(Grid::plain));

    let shares =
        diagnosis.findings.iter().map(|finding| format!("{}\u{a0}{}", label(finding.cause), percent(finding.share)));
    let shares = wrapped(&shares.collect::<Vec<_>>().join("   "), "  ", "  ").replace('\u{a0}', " ");
    let memory = if diagnosis.verdict.cause == Cause::Memory {
        String::new()
    } else {
        wrapped(&diagnosis.memory.summary, "  ", "  ")
    };

    let lost_waits = diagnosis.off_cpu.iter().filter(|it| it.lost > 0).map(|it| format!(" {}", it.method));
    let method = wrapped(&(method(&diagnosis.run) + &String::from_iter(lost_waits)), "  ", "  ");
    let counted = wrapped(diagnosis.counted.as_deref().unwrap_or_default(), "  ", "  ");
    paragraphs.push(format!("{shares}{memory}{counted}{DIM}{method}{DIM:#}{}", notes(&diagnosis.notes)));
    let command = diagnosis.next_command.iter();
    paragraphs.extend(
        command.map(|command| format!("  To settle it, run this and diagnose its output:\n  {}\n", printable(command))),
    );
    paragraphs.join("\n")
}

/// How large the run was, and what the evidence is.
pub(crate) fn method(run: &WithMethod<RunSummary>) -> String {
    let processes =
        run.processes.filter(|&number| number > 1).map(|number| format!(" in {}", count(number, "process")));
    let threads = run.threads.map(|number| count(number, "thread") + &processes.unwrap_or_default());
    let threads = threads
        .or(run.processes.filter(|_| matches!(run.evidence, Method::Survey { .. })).map(|it| count(it, "process")));
    let size = Vec::from_iter(threads.into_iter().chain(run.seconds.map(seconds))).join(", ");
    if size.is_empty() { run.method.clone() } else { format!("{size}; {}.", crate::wording::method::evidence(run)) }
}

pub(crate) fn headline(verdict: &WordedVerdict) -> String {
    let sentence = match verdict.cause {
        Cause::Inconclusive => verdict.summary.clone(),
        _ => format!("{}   confidence:\u{a0}{}", verdict.summary, verdict.confidence.name()),
    };
    bold(&sentence) + &wrapped(&verdict.doubts_in_words().unwrap_or_default(), "  ", "  ")
}

fn details(finding: &WordedFinding, most_places: usize) -> String {
    let places: Vec<(&WordedPlace, String)> =
        finding.places.iter().take(most_places).map(|place| (place, shortened(&place.name))).collect();
    let width = places.iter().map(|(_, name)| name.chars().count()).max().unwrap_or(0);
    let mut out = String::new();
    for (place, name) in places {
        let start = format!("  {name:width$}  {:>4}   ", percent(place.share));
        let hanging = " ".repeat(start.chars().count());
        out += &match &place.clue {
            None => format!("{}\n", start.trim_end()),
            Some(clue) if hanging.len() <= WIDTH / 2 => wrapped(clue, &start, &hanging),
            Some(clue) => format!("{}\n{}", start.trim_end(), wrapped(clue, "      ", "      ")),
        };
    }
    let labels = ["  Data: "].into_iter().chain(std::iter::repeat("        "));
    out.extend(
        finding.data_lines.iter().take(most_places).zip(labels).map(|(line, label)| wrapped(line, label, "          ")),
    );
    out.extend(finding.background.iter().filter(|_| most_places > 1).map(|background| wrapped(background, "  ", "  ")));
    out
}

fn advice(finding: &WordedFinding) -> String {
    wrapped(&finding.proposal, "  Try: ", "       ")
}

/// Keeps the end, which has the innermost name and the line.
fn shortened(name: &str) -> String {
    let name = printable(name);
    match name.chars().count().checked_sub(LONGEST_NAME) {
        Some(excess @ 1..) => format!("…{}", name.chars().skip(excess + 1).collect::<String>()),
        _ => name,
    }
}
