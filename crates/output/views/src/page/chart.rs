//! Plots of a few points, as SVG in the markup.

use askama::Template;
use stallscope_verdict::Roofline;

use super::phrases::shown;
use crate::units::{count, rounded};

/// The left, right, top and bottom of the plot's area.
const AREA: [f64; 4] = [46.0, 484.0, 10.0, 230.0];

#[derive(Template)]
#[template(path = "chart.html")]
pub(super) struct Chart {
    pub title: String,
    pub caption: String,
    pub x: Axis,
    pub y: Axis,
    pub lines: Vec<Line>,
}

pub(super) struct Axis {
    pub title: &'static str,
    /// The first and last are its ends.
    pub ticks: Vec<f64>,
    pub is_logarithmic: bool,
}

pub(super) struct Line {
    pub name: String,
    /// The class that gives its colour.
    pub hue: &'static str,
    /// A bound is dashed, and has no dots.
    pub is_bound: bool,
    pub points: Vec<[f64; 2]>,
}

impl Axis {
    /// From 0, in round steps of at least `least_step`.
    pub fn up_to(title: &'static str, most: f64, least_step: f64) -> Self {
        let magnitude = 10f64.powf((most / 6.0).log10().floor());
        let step = [1.0, 2.0, 5.0, 10.0]
            .map(|it| it * magnitude)
            .into_iter()
            .find(|step| most / step <= 6.0)
            .unwrap_or(1.0)
            .max(least_step);
        let steps = ((most / step - 1e-9).ceil() as u32).clamp(1, 10);
        Self { title, ticks: (0..=steps).map(|index| f64::from(index) * step).collect(), is_logarithmic: false }
    }

    fn decades(title: &'static str, values: impl Iterator<Item = f64> + Clone) -> Self {
        let powers = values.map(|value| value.log10().clamp(-6.0, 9.0));
        let (first, last) =
            (powers.clone().fold(9.0, f64::min).floor() as i32, powers.fold(-6.0, f64::max).floor() as i32 + 1);
        Self {
            title,
            ticks: (first..=last.max(first + 1)).map(|power| 10f64.powi(power)).collect(),
            is_logarithmic: true,
        }
    }

    fn position(&self, value: f64, from: f64, to: f64) -> f64 {
        let [first, last, value] = [self.ticks[0], self.ticks[self.ticks.len() - 1], value]
            .map(|it| if self.is_logarithmic { it.ln() } else { it });
        (10.0 * (from + (to - from) * (value - first) / (last - first))).round() / 10.0
    }
}

impl Chart {
    pub fn of_roofline(roof: &Roofline) -> Self {
        let ridge = roof.peak_gflops / roof.gb_per_second;
        let x = Axis::decades("FLOPs a byte", roof.loops.iter().map(|it| it.flops_per_byte).chain([ridge]));
        let corners = [x.ticks[0], ridge, x.ticks[x.ticks.len() - 1]]
            .map(|at| [at, (at * roof.gb_per_second).min(roof.peak_gflops)]);
        let y =
            Axis::decades("GFLOP/s", roof.loops.iter().map(|it| it.gflops).chain(corners.map(|[_, height]| height)));
        let name = format!(
            "{} GB/s and {} GFLOP/s with {}",
            rounded(roof.gb_per_second),
            rounded(roof.peak_gflops),
            count(roof.threads as usize, "thread")
        );
        let loops = roof.loops.iter().zip(["memory", "sharing", "frontend", "branches"]).map(|(it, hue)| Line {
            name: it.location.to_string(),
            hue,
            is_bound: false,
            points: vec![[it.flops_per_byte, it.gflops]],
        });
        let lines =
            [Line { name, hue: "idle", is_bound: true, points: corners.into() }].into_iter().chain(loops).collect();
        Self {
            title: "Roofline".into(),
            caption: "A loop on the slope gains only from moving less data.".into(),
            x,
            y,
            lines,
        }
    }

    fn across(&self, value: &f64) -> f64 {
        self.x.position(*value, AREA[0], AREA[1])
    }

    fn down(&self, value: &f64) -> f64 {
        self.y.position(*value, AREA[3], AREA[2])
    }
}

fn figure(value: &f64) -> f64 {
    (value * 1e3).round() / 1e3
}
