//! The table of hot spots, and the trees of callers and callees.

use serde::Serialize;
use stallscope_hotspots::{Column, Hotspots, Key, Measure, Row, Tree};
use stallscope_verdict::OffCpuSummary;

use super::{Style, column_cells, heading};
use crate::data::document;
use crate::grid::{Cell, Grid, file_name};
use crate::lines::{BOLD, DIM, function_name, wrapped};
use crate::{WithMethod, printable};

/// Rows that get their callers under them.
const MOST_WITH_CALLERS: usize = 20;
const DEEPEST: usize = 64;

pub struct Table<'a> {
    pub hotspots: &'a Hotspots<'a>,
    pub keys: &'a [Key],
    pub rows: &'a [Row],
    /// Rows and branches with a smaller share are left out.
    pub least_share: f64,
    /// A row with this total is shown whatever its own share.
    pub least_total: f64,
    pub with_callers: bool,
    pub notes: &'a [String],
    /// For a table of blocked time.
    pub off_cpu: Option<&'a WithMethod<OffCpuSummary>>,
}

#[derive(Serialize)]
struct Report<'a, T> {
    samples: u64,
    lost: u64,
    throttled: u64,
    command: &'a [String],
    events: Vec<&'a str>,
    columns: &'a [Column],
    notes: &'a [String],
    #[serde(flatten)]
    content: T,
}

/// With the fields that every report has.
pub(super) fn report_document(hotspots: &Hotspots, notes: &[String], content: impl Serialize) -> String {
    let profile = hotspots.profile;
    document(Report {
        samples: profile.samples,
        lost: profile.lost,
        throttled: profile.throttled,
        command: &profile.command,
        events: hotspots.main_events().iter().map(|&event| profile.events[event].name.as_str()).collect(),
        columns: hotspots.columns(),
        notes,
        content,
    })
}

#[derive(Serialize)]
struct Rows<'a> {
    rows: Vec<&'a Row>,
    #[serde(skip_serializing_if = "Option::is_none")]
    off_cpu: Option<&'a WithMethod<OffCpuSummary>>,
}

impl Table<'_> {
    pub fn render(&self, style: Style) -> String {
        match style {
            Style::Json => {
                let rows = self.rows.iter().filter(|row| self.is_shown(row)).collect();
                report_document(self.hotspots, self.notes, Rows { rows, off_cpu: self.off_cpu })
            }
            Style::Csv => self.grid(usize::MAX, true).csv(),
            Style::Text if self.rows.is_empty() => heading(self.hotspots) + &crate::notes(self.notes),
            Style::Text => {
                let shown = Vec::from_iter(self.rows.iter().filter(|row| self.is_shown(row)));
                let callers = |index: usize| {
                    let function =
                        shown[index].function_index.filter(|_| self.with_callers && index < MOST_WITH_CALLERS);
                    let tree = function.map(|function| self.hotspots.callers(&[function], true));
                    tree.map(|tree| branches(self.hotspots, &tree, 0, self.least_share, "          ", "<-"))
                        .unwrap_or_default()
                };
                let table = self.grid(usize::MAX, false).text(callers);
                let threads = self.off_cpu.map(|it| {
                    format!("\n{}{}", crate::parts::threads(it, 20).plain(), wrapped(&it.method, "  ", "  "))
                });
                let table = table + &threads.unwrap_or_default();
                format!("{}{}\n{table}{}", heading(self.hotspots), self.overall(), crate::notes(self.notes))
            }
        }
    }

    fn is_shown(&self, row: &Row) -> bool {
        let columns = self.hotspots.columns().iter().zip(&row.values);
        let of_events = columns.filter(|(column, _)| column.measure == Measure::Event).filter_map(|(_, share)| *share);
        of_events.fold(row.share, f64::max) >= self.least_share || row.total >= Some(self.least_total)
    }

    fn overall(&self) -> String {
        let columns = self.hotspots.columns();
        let values = Vec::from_iter(columns.iter().map(|column| column.overall));
        let ratios = column_cells(columns, &values).zip(columns).filter(|(_, column)| column.measure != Measure::Event);
        let ratios = Vec::from_iter(ratios.map(|((name, cell), _)| format!("{name} {}", cell.shown())));
        if ratios.is_empty() { String::new() } else { wrapped(&format!("Overall: {}.", ratios.join(", ")), "", "") }
    }

    /// With `is_exact`, paths are whole and each figure has a column of its own.
    pub(crate) fn grid(&self, most_rows: usize, is_exact: bool) -> Grid {
        let by = |key| self.keys.contains(&key);
        let blocked_seconds = super::blocked_seconds(self.hotspots);
        let is_blocked = blocked_seconds.is_some();
        let path = |path: Option<&str>| Cell::from(path.map(|path| if is_exact { path } else { file_name(path) }));
        Grid::of(
            "",
            self.rows,
            |rank, row| rank < most_rows && self.is_shown(row),
            |row| {
                let line = row.file.as_deref().zip(row.line).map(|(file, line)| format!("{}:{line}", file_name(file)));
                let label = row.label.as_ref().map(|it| if is_exact { it.clone() } else { function_name(it) });
                let is_placed = by(Key::Module) || by(Key::Function) || by(Key::Line);
                let figures = [
                    (true, if is_exact { "Share" } else { "Self" }, Cell::Share(Some(row.share))),
                    (row.total.is_some(), "Total", Cell::Share(row.total)),
                    (!is_blocked, "Samples", Cell::Count(row.samples)),
                    (
                        is_blocked,
                        "Seconds",
                        Cell::Number(blocked_seconds.map(|all| all * row.total.unwrap_or(row.share))),
                    ),
                ];
                let names = [
                    (by(Key::Cpu), "CPU", row.cpu.into()),
                    (by(Key::Process) || by(Key::Thread), "PID", row.pid.map(|pid| pid as i32).into()),
                    (by(Key::Thread), "TID", row.tid.map(|tid| tid as i32).into()),
                    (row.name.is_some(), "Name", row.name.as_ref().into()),
                    (is_placed, "Module", path(row.module.as_deref())),
                    (by(Key::Line) && is_exact, "File", path(row.file.as_deref())),
                    (by(Key::Line), "Line", if is_exact { row.line.into() } else { line.into() }),
                    (row.label.is_some(), "Function", label.as_ref().into()),
                ];
                let used = |(is_used, heading, cell): (bool, &str, Cell)| is_used.then(|| (heading.to_owned(), cell));
                let figures =
                    figures.into_iter().filter_map(used).chain(column_cells(self.hotspots.columns(), &row.values));
                figures.chain(names.into_iter().filter_map(used)).collect()
            },
        )
    }
}

/// A chain without forks stays at one depth.
fn branches(hotspots: &Hotspots, tree: &Tree, mut node: usize, least_share: f64, indent: &str, arrow: &str) -> String {
    let mut out = String::new();
    let line = |node: usize| {
        let label = printable(&function_name(&hotspots.functions()[tree.nodes[node].function].label(hotspots.profile)));
        format!("{indent}{DIM}{:>5.1}% {arrow}{DIM:#} {label}\n", 100.0 * tree.nodes[node].share)
    };
    for _ in 0..DEEPEST {
        match Vec::from_iter(tree.nodes[node].children.iter().filter(|&&it| tree.nodes[it].share >= least_share))[..] {
            [&only] => (out, node) = (out + &line(only), only),
            ref several if indent.len() < 2 * DEEPEST => {
                let deeper = format!("{indent}    ");
                out.extend(
                    several
                        .iter()
                        .map(|&&child| line(child) + &branches(hotspots, tree, child, least_share, &deeper, arrow)),
                );
                break;
            }
            _ => break,
        }
    }
    out
}

#[derive(Serialize)]
struct Branch<'a> {
    share: f64,
    function: Option<&'a str>,
    module: &'a str,
    /// 1 for those that call, or are called by, the function itself.
    depth: usize,
}

/// The callers or callees of one function.
pub struct Relatives<'a> {
    pub hotspots: &'a Hotspots<'a>,
    pub name: &'a str,
    pub tree: &'a Tree,
    pub are_callers: bool,
    pub least_share: f64,
    pub notes: &'a [String],
}

impl Relatives<'_> {
    pub fn render(&self, style: Style) -> String {
        let Self { hotspots, tree, least_share, .. } = *self;
        let (mut rows, mut waiting) = (Vec::new(), vec![(0, 0)]);
        while let Some((node, depth)) = waiting.pop() {
            let (node, function) = (&tree.nodes[node], &hotspots.functions()[tree.nodes[node].function]);
            let module = function.module_path(hotspots.profile);
            rows.extend((depth > 0).then_some(Branch {
                share: node.share,
                function: function.name.as_deref(),
                module,
                depth,
            }));
            let shown = node.children.iter().rev().filter(|&&child| tree.nodes[child].share >= least_share);
            waiting.extend(shown.map(|&child| (child, depth + 1)));
        }
        let (title, arrow) = if self.are_callers { ("Callers", "<-") } else { ("Callees", "->") };
        match style {
            Style::Json => {
                report_document(hotspots, self.notes, serde_json::json!({ "total": tree.nodes[0].share, "rows": rows }))
            }
            Style::Csv => Grid::of(
                "",
                &rows,
                |_, _| true,
                |row| {
                    let cells = [
                        Cell::Share(Some(row.share)),
                        Cell::Count(row.depth as u64),
                        Some(row.module).into(),
                        row.function.into(),
                    ];
                    ["share", "depth", "module", "function"].map(String::from).into_iter().zip(cells).collect()
                },
            )
            .csv(),
            Style::Text => format!(
                "{}\n{BOLD}{title} of {}{BOLD:#}, which has {:.1}% in total:\n{}{}",
                heading(hotspots),
                printable(self.name),
                100.0 * tree.nodes[0].share,
                if rows.is_empty() { "  none\n".into() } else { branches(hotspots, tree, 0, least_share, "  ", arrow) },
                crate::notes(self.notes)
            ),
        }
    }
}
