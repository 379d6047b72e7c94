//! Measured bandwidth, latency and FLOP/s.

use stallscope_machine::{Caches, Latency, Measured};

use super::sections::{joined, section};
use crate::grid::{Cell, Grid};
use crate::lines::{DIM, wrapped};
use crate::units::{bytes, percent};

const LONGEST_BAR: f64 = 48.0;

pub(super) fn sections(measured: &Measured) -> [String; 3] {
    let mut rows = measured.bandwidth.clone();
    rows.sort_by_key(|it| (it.level as u8, it.threads));
    let bandwidth = Grid::whole(&rows, |it| {
        [
            ("From", Cell::Text(it.level.name().into())),
            ("Threads", Cell::Count(it.threads.into())),
            ("Read", Cell::Number(Some(it.read))),
            ("Triad", Cell::Number(Some(it.triad))),
            ("With streaming stores", it.streaming_triad.map_or(Cell::Blank, |rate| Cell::Number(Some(rate)))),
        ]
    });
    let peak = Grid::whole(&measured.peak, |it| {
        [("Threads", Cell::Count(it.threads.into())), ("GFLOP/s", Cell::Number(Some(it.gflops)))]
    });
    let Caches { level1_data, level2, last_level } = measured.caches;
    let steps = [("L1", level1_data), ("L2", level2), ("L3", last_level)]
        .map(|(name, size)| Some(format!("{name} {}", bytes(size?))));
    let steps = Some(joined(steps, ", "))
        .filter(|it| !it.is_empty())
        .map(|it| format!("The steps show caches of about: {it}."));
    let steal =
        measured.steal.map(|steal| format!("  {DIM}The hypervisor took {} of the time.{DIM:#}\n", percent(steal)));
    [
        section(&format!("Bandwidth in GB/s, with {}", measured.vectors), bandwidth),
        section("Latency of a load", latency(&measured.latency)) + &wrapped(&steps.unwrap_or_default(), "  ", "  "),
        section("Peak in double precision", peak) + &steal.unwrap_or_default(),
    ]
}

/// The bars are logarithmic, so that every step shows.
fn latency(curve: &[Latency]) -> Grid {
    let times = || curve.iter().map(|it| it.nanoseconds);
    let (least, most) = (times().fold(f64::MAX, f64::min), times().fold(0.0, f64::max));
    let shown = Vec::from_iter(curve.iter().filter(|it| it.bytes.is_power_of_two()));
    Grid::whole(&shown, |it| {
        let length = (LONGEST_BAR * (it.nanoseconds / least).ln() / (most / least).ln()).clamp(0.0, LONGEST_BAR);
        [
            ("Data", Cell::Amount(bytes(it.bytes))),
            ("ns", Cell::Number(Some(it.nanoseconds))),
            ("", Cell::Text("■".repeat(1 + length as usize))),
        ]
    })
}
