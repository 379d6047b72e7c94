//! The screens of all functions, and of one's callers and callees.

use stallscope_hotspots::{Hotspots, Key, Tree};

use super::screen::{Line, Link, Screen, Tone};
use crate::grid::{Cell, file_name};
use crate::lines::{clipped, function_name};
use crate::profile::{column_cells, extent};

const MODULE_WIDTH: usize = 16;

pub fn all(hotspots: &Hotspots) -> Screen {
    let widths = Vec::from_iter(hotspots.columns().iter().map(|column| column.name.chars().count().max(6)));
    let text = |figures: [&str; 2], others: Vec<String>, module: &str, name: &str| {
        let others = String::from_iter(others.iter().zip(&widths).map(|(text, width)| format!(" {text:>width$}")));
        format!("{:>6} {:>6}{others}  {:MODULE_WIDTH$} {name}", figures[0], figures[1], clipped(module, MODULE_WIDTH))
    };
    let lines = hotspots.table(&[Key::Function]).into_iter().map(|row| {
        let [own, total] = [Some(row.share), row.total].map(|share| Cell::Share(share).shown());
        let others = column_cells(hotspots.columns(), &row.values).map(|(_, cell)| cell.shown()).collect();
        let (module, name) = (
            file_name(row.module.as_deref().unwrap_or_default()),
            &function_name(row.label.as_deref().unwrap_or_default()),
        );
        Line::row(text([&own, &total], others, module, name), row.function_index.map(|it| Link::Source(it, None)))
    });
    Screen {
        title: format!("Functions: {}", extent(hotspots)),
        heading: text(
            ["Self", "Total"],
            hotspots.columns().iter().map(|it| it.name.clone()).collect(),
            "Module",
            "Function",
        ),
        lines: lines.collect(),
        keys: "Enter source  c callers  a assembly  v verdict  / search  Esc back  q quit",
        ..Screen::default()
    }
}

pub fn relatives(hotspots: &Hotspots, function: usize) -> Screen {
    let label = |function: usize| function_name(&hotspots.functions()[function].label(hotspots.profile));
    let (callers, callees) = (hotspots.callers(&[function], false), hotspots.callees(&[function]));
    let section = |title: &str, tree: &Tree| {
        let rows = tree.nodes[0].children.iter().map(|&child| &tree.nodes[child]).map(|node| {
            Line::row(
                format!("{:>6.1}%  {}", 100.0 * node.share, label(node.function)),
                Some(Link::Relatives(node.function)),
            )
        });
        let none = tree.nodes[0].children.is_empty().then(|| Line::sentence("  none", Tone::Quiet));
        Vec::from_iter([Line::sentence(title, Tone::Strong)].into_iter().chain(rows).chain(none))
    };
    let lines = match hotspots.profile.has_stacks {
        true => [section("Called by", &callers), vec![Line::default()], section("Calls", &callees)]
            .into_iter()
            .flatten()
            .collect(),
        false => {
            vec![Line::sentence("The recording has no call stacks; record with -g or --call-graph dwarf.", Tone::Plain)]
        }
    };
    Screen {
        title: format!("Callers of {}: {:.1}% in total", label(function), 100.0 * callers.nodes[0].share),
        start: lines.iter().position(|line| line.link.is_some()).unwrap_or(0),
        lines,
        function: Some(function),
        keys: "Enter go there  s source  a assembly  f functions  / search  Esc back  q quit",
        ..Screen::default()
    }
}
