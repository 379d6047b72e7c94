//! The page of a sweep over thread counts.

use askama::Template;
use stallscope_verdict::Cause;

use super::chart::{Axis, Chart, Line};
use super::phrases::{capitalized, halves, shown};
use crate::ScalingReport;
use crate::labels::label;
use crate::scaling::{leading, losses, outlook, points, pop};
use crate::scaling_report::Point;

#[derive(Template)]
#[template(path = "scaling.html")]
struct Markup<'a> {
    scaling: &'a ScalingReport,
    title: String,
    charts: Vec<Chart>,
    /// That any point loses to.
    causes: Vec<Cause>,
}

pub fn of_scaling(scaling: &ScalingReport) -> String {
    let charts = [speedup(scaling), efficiency(scaling)]
        .into_iter()
        .chain(scaling.roofline.iter().map(Chart::of_roofline))
        .collect();
    let causes = std::collections::BTreeSet::from_iter(
        scaling.points.iter().flat_map(crate::scaling::notable).map(|loss| loss.cause),
    );
    let markup = Markup { scaling, title: scaling.command.join(" "), charts, causes: causes.into_iter().collect() };
    markup.render().expect("the template only formats text")
}

fn line(
    scaling: &ScalingReport,
    name: &str,
    hue: &'static str,
    is_bound: bool,
    height: impl Fn(&Point) -> f64,
) -> Line {
    Line {
        name: name.into(),
        hue,
        is_bound,
        points: scaling.points.iter().map(|it| [it.threads.into(), height(it)]).collect(),
    }
}

fn chart(title: &'static str, caption: &str, lines: Vec<Line>) -> Chart {
    let most = |axis: usize| lines.iter().flat_map(|line| &line.points).map(|point| point[axis]).fold(1.0, f64::max);
    Chart {
        title: title.into(),
        caption: caption.into(),
        x: Axis::up_to("Threads", most(0), 1.0),
        y: Axis::up_to(title, most(1), 0.0),
        lines,
    }
}

fn speedup(scaling: &ScalingReport) -> Chart {
    let ideal = |it: &Point| it.speedup / it.efficiency;
    let fixed = scaling.best_fix.as_ref().map(|fix| {
        line(scaling, "with the best fix", fix.cause.name(), true, |it| it.speedup * it.gain_without(fix.cause))
    });
    let lines = [line(scaling, "ideal", "idle", true, ideal)].into_iter().chain(fixed);
    chart(
        "Speed-up",
        "Against the fewest threads that ran.",
        lines.chain([line(scaling, "measured", "compute", false, |it| it.speedup)]).collect(),
    )
}

fn efficiency(scaling: &ScalingReport) -> Chart {
    let lines = vec![
        line(scaling, "ideal", "idle", true, |_| 100.0),
        line(scaling, "measured", "compute", false, |it| 100.0 * it.efficiency),
    ];
    chart("Efficiency in %", "The speed-up, as a share of the ideal.", lines)
}

/// A part of a point's speed-up, in percent of the ideal.
fn width(point: &Point, part: &f64) -> String {
    format!("{:.2}", (100.0 * part * point.efficiency / point.speedup).min(100.0))
}

fn threads(point: &Point) -> String {
    crate::units::count(point.threads as usize, "thread")
}
