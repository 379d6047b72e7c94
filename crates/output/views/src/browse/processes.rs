//! The screen of `top`.

use stallscope_verdict::Cause;

use super::screen::{Line, Link, Screen};
use crate::labels::label;
use crate::lines::clipped;
use crate::printable;
use crate::units::{bytes, count};
use crate::wording::places;

const FUNCTION_WIDTH: usize = 22;

pub struct Process {
    pub pid: u32,
    pub command: String,
    /// It kept this many CPUs busy.
    pub cpus: f64,
    pub resident_bytes: u64,
    pub cause: Option<Cause>,
    pub function: Option<String>,
}

pub fn screen(scope: &str, processes: &[Process]) -> Screen {
    let text = |[pid, cpu, memory, cause, function, command]: [&str; 6]| {
        format!("{pid:>7} {cpu:>5} {memory:>7}  {cause:12} {function:FUNCTION_WIDTH$} {command}")
    };
    let lines = processes.iter().map(|it| {
        let (cpu, cause) =
            (format!("{:.0}%", 100.0 * it.cpus), it.cause.map_or("-".into(), label).replace('\u{a0}', " "));
        let function = clipped(it.function.as_deref().unwrap_or("-"), FUNCTION_WIDTH);
        let cells =
            [&it.pid.to_string(), &cpu, &bytes(it.resident_bytes), &cause, &function, &places::command(&it.command)];
        Line::row(printable(&text(cells.map(String::as_str))), Some(Link::Process(it.pid)))
    });
    let busy = processes.iter().fold(0.0, |sum, it| sum + it.cpus);
    Screen {
        title: printable(&format!("{scope}: {}, {busy:.1} CPUs busy", count(processes.len(), "process"))),
        heading: text(["PID", "CPU", "Memory", "Limit", "Hottest function", "Command"]),
        lines: lines.collect(),
        keys: "Enter diagnose it  / search  q quit",
        ..Screen::default()
    }
}

/// For where there is no terminal.
pub fn plain(screen: &Screen) -> String {
    let lines = [&screen.title, &screen.heading].into_iter().chain(screen.lines.iter().map(|line| &line.text));
    lines.map(|line| format!("{line}\n")).collect()
}
