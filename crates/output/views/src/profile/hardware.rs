//! The memory view and the branch view.

use serde_json::{Value, json};
use stallscope_evidence::Level;
use stallscope_hotspots::{Hotspots, Key};
use stallscope_verdict::Location;
use stallscope_verdict::study::{BranchView, EdgeRow, MemoryRow, MemoryView, RowKey, SharedLine};

use super::table::report_document;
use super::{Style, heading};
use crate::grid::{Cell, Grid, file_name};
use crate::lines::{BOLD, wrapped};
use crate::units::count;
use crate::wording::clues::object_name;

const MOST_ROWS: usize = 15;

fn headed<const N: usize>(cells: [(bool, &str, Cell); N]) -> Vec<(String, Cell)> {
    cells.into_iter().filter(|(is_used, ..)| *is_used).map(|(_, heading, cell)| (heading.into(), cell)).collect()
}

/// A line has several branches and accesses, so its address goes with it.
fn exactly(location: &Location) -> Cell {
    Cell::Text(match (location.line, location.module.as_deref().zip(location.offset)) {
        (Some(_), Some((module, offset))) => format!("{location} ({}+{offset:#x})", file_name(module)),
        _ => location.to_string(),
    })
}

pub(crate) fn memory_summary(view: &MemoryView) -> String {
    let accesses = count(view.accesses, "access");
    match view.is_measured {
        _ if view.objects.iter().any(|row| row.latency.is_some()) => {
            format!("{accesses} were sampled. Shares are of their latency.")
        }
        true => format!("{accesses} were sampled."),
        false => format!(
            "{accesses} that timer samples stalled on, with addresses from registers. Level and latency take PEBS or IBS."
        ),
    }
}

pub(crate) fn memory_grids(view: &MemoryView, most: usize) -> Vec<Grid> {
    let (has_latency, has_levels) = (view.objects.iter().any(|row| row.latency.is_some()), !view.levels.is_empty());
    let grid = |title: &str, rows: &[MemoryRow], [level, data, code]: [bool; 3]| {
        Grid::of(
            title,
            rows,
            |rank, _| rank < most,
            |row| {
                headed([
                    (true, "Share", Cell::Share(Some(row.share))),
                    (true, "Accesses", Cell::Count(row.accesses as u64)),
                    (has_latency, "Cycles", Cell::Number(row.latency)),
                    (has_levels && level, "Mostly", row.level.map(Level::name).into()),
                    (!level, "Level", Cell::Text(row_name(row))),
                    (data, "Data", Cell::Text(object_name(&row.data))),
                    (code, "Code", exactly(&row.location)),
                ])
            },
        )
    };
    let shared = Grid::of(
        "Cache lines that threads share and write",
        &view.shared_lines,
        |rank, _| rank < most,
        |line| {
            headed([
                (true, "Accesses", Cell::Count(line.accesses as u64)),
                (true, "Writes", Cell::Count(line.writes as u64)),
                (has_levels, "From other cores", Cell::Count(line.from_other_cores.unwrap_or(0) as u64)),
                (true, "Sharing", Some(if line.is_false { "false" } else { "true" }).into()),
                (true, "Line", Cell::Text(format!("{:#x} in {}", line.address, object_name(&line.data)))),
                (true, "Threads at offsets", Cell::Text(offsets(line))),
                (true, "Code", Cell::Text(line.location.to_string())),
            ])
        },
    );
    vec![
        grid("By level", &view.levels, [false, false, false]),
        grid("By data", &view.objects, [true, true, false]),
        grid("By instruction", &view.instructions, [true, true, true]),
        shared,
    ]
}

fn row_name(row: &MemoryRow) -> String {
    match row.key {
        RowKey::Level(level) => level.map_or("unknown", Level::name).into(),
        RowKey::Data => object_name(&row.data),
        RowKey::Instruction { address } => format!("{address:#x}"),
    }
}

fn memory_json(view: &MemoryView) -> Value {
    let with = |mut values: Value, key: &str, words: String| {
        values[key] = words.into();
        values
    };
    let row = |row: &MemoryRow| with(with(json!(row), "name", row_name(row)), "object", object_name(&row.data));
    let [levels, objects, instructions] =
        [&view.levels, &view.objects, &view.instructions].map(|rows| Vec::from_iter(rows.iter().map(row)));
    let lines =
        Vec::from_iter(view.shared_lines.iter().map(|line| with(json!(line), "object", object_name(&line.data))));
    json!({
        "accesses": view.accesses, "is_measured": view.is_measured, "levels": levels, "objects": objects,
        "instructions": instructions, "shared_lines": lines,
    })
}

fn offsets(line: &SharedLine) -> String {
    let threads = line
        .offsets
        .iter()
        .map(|(tid, offsets)| format!("{tid} at {}", Vec::from_iter(offsets.iter().map(u64::to_string)).join(",")));
    Vec::from_iter(threads).join("; ")
}

pub(crate) fn branch_summary(view: &BranchView) -> String {
    let missed = view.mispredicted.map_or("The hardware does not say which were mispredicted".into(), |share| {
        format!("{:.1}% of them were mispredicted", 100.0 * share)
    });
    format!("{} of taken branches. {missed}.", count(view.taken as usize, "record"))
}

pub(crate) fn branch_grids(view: &BranchView, most: usize) -> Vec<Grid> {
    let edges = |title: &str, rows: &[&EdgeRow]| {
        Grid::of(
            title,
            rows,
            |rank, _| rank < most,
            |edge| {
                headed([
                    (true, "Share", Cell::Share(Some(edge.share))),
                    (true, "Taken", Cell::Count(edge.taken)),
                    (view.mispredicted.is_some(), "Mispredicted", Cell::Share(edge.mispredicted)),
                    (true, "From", exactly(&edge.from)),
                    (true, "To", exactly(&edge.to)),
                ])
            },
        )
    };
    let mut missed = Vec::from_iter(view.edges.iter().filter(|edge| edge.mispredicted > Some(0.0)));
    let misses = |edge: &EdgeRow| edge.taken as f64 * edge.mispredicted.unwrap_or(0.0);
    missed.sort_by(|a, b| misses(b).total_cmp(&misses(a)));
    let is_timed = view.blocks.iter().any(|block| block.cycles.is_some());
    let blocks = Grid::of(
        if is_timed { "Blocks by cycles" } else { "Hot blocks" },
        &view.blocks,
        |rank, _| rank < most,
        |block| {
            headed([
                (true, "Share", Cell::Share(Some(block.share))),
                (true, "Runs", Cell::Count(block.runs)),
                (is_timed, "Cycles each", Cell::Number(block.cycles)),
                (true, "From", exactly(&block.start)),
                (true, "To", exactly(&block.end)),
            ])
        },
    );
    vec![edges("Hot edges", &Vec::from_iter(&view.edges)), edges("Most mispredicted", &missed), blocks]
}

fn text(hotspots: &Hotspots, summary: &str, grids: Vec<Grid>, notes: &[String]) -> String {
    let grids = grids.into_iter().filter(|grid| !grid.rows.is_empty());
    let grids = grids.map(|grid| format!("\n{BOLD}{}{BOLD:#}\n{}", grid.title, grid.text(|_| String::new())));
    heading(hotspots) + &wrapped(summary, "", "") + &grids.collect::<String>() + &crate::notes(notes)
}

/// As CSV, the table by instruction.
pub fn memory(hotspots: &Hotspots, view: &MemoryView, notes: &[String], style: Style) -> String {
    match style {
        Style::Text => text(hotspots, &memory_summary(view), memory_grids(view, MOST_ROWS), notes),
        Style::Json => report_document(
            hotspots,
            notes,
            json!({ "rows": hotspots.table(&[Key::Function]), "memory": memory_json(view) }),
        ),
        Style::Csv => memory_grids(view, usize::MAX)[2].csv(),
    }
}

/// As CSV, the table of edges.
pub fn branches(hotspots: &Hotspots, view: &BranchView, notes: &[String], style: Style) -> String {
    match style {
        Style::Text => text(hotspots, &branch_summary(view), branch_grids(view, MOST_ROWS), notes),
        Style::Json => {
            report_document(hotspots, notes, json!({ "rows": hotspots.table(&[Key::Function]), "branches": view }))
        }
        Style::Csv => branch_grids(view, usize::MAX)[0].csv(),
    }
}
