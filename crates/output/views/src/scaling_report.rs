//! The answer to a sweep, with its words. Its serialized fields are the JSON output.

use serde::Serialize;
use stallscope_evidence::Location;
use stallscope_verdict::scaling::{self, Fix, Memory, Pop, Scaling};
use stallscope_verdict::{Cause, Roofline};

use crate::report::{Report, Summarized, WordedVerdict};
use crate::units::{count, percent};
use crate::wording::{advice, causes, facts, memory, method, notes};

pub(crate) type Point = scaling::Point<String>;
pub(crate) type Loss = scaling::Loss<String>;

#[derive(Debug, Serialize)]
pub struct ScalingReport {
    pub verdict: WordedVerdict,
    pub points: Vec<Point>,
    pub memory: Summarized<Memory>,
    pub best_fix: Option<Fix>,
    pub stops_paying_at: Option<u32>,
    pub pop: Option<Pop>,
    pub roofline: Option<Roofline>,
    pub failures: Vec<Failure>,
    pub command: Vec<String>,
    pub method: String,
    pub notes: Vec<String>,
}

/// What the one who ran the sweep knows of it.
#[derive(Clone, Debug, Default)]
pub struct SweepLog {
    pub command: Vec<String>,
    pub failures: Vec<Failure>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    pub threads: u32,
    /// These words follow "it".
    pub reason: String,
}

impl ScalingReport {
    pub fn new(scaling: Scaling, SweepLog { command, failures, notes: remarks }: SweepLog) -> Self {
        let verdict = WordedVerdict::new(&scaling.verdict, summary(&scaling));
        let Scaling { points, memory, best_fix, stops_paying_at, pop, widest, notes, .. } = scaling;
        let runs = count(points.iter().map(|it| it.runs).sum(), "run");
        let method = format!("{runs}. The widest has {}.", method::evidence(&widest.run));
        let widest = Report::from(widest);
        let instead =
            (verdict.cause == Cause::Inconclusive && widest.verdict.cause != Cause::Inconclusive).then(|| {
                let place =
                    widest.leading().and_then(|it| it.places.first()).map(|it| format!(" It is in {}.", it.location));
                format!("Of the widest run, `diagnose` says: {}{}", widest.verdict.summary, place.unwrap_or_default())
            });
        let failed = failures
            .iter()
            .map(|it| format!("With {} it {}.", count(it.threads as usize, "thread"), it.reason.trim_end_matches('.')));
        let traffic = facts::sentences(&memory.facts, Cause::Memory).map(|it| format!(" {it}")).unwrap_or_default();
        Self {
            points: points.into_iter().map(|point| point.map_advice(advice::advice)).collect(),
            memory: Summarized { summary: memory::of_sweep(memory.role) + &traffic, values: memory },
            notes: failed.chain(instead).chain(notes::sentences(&notes)).chain(remarks).collect(),
            roofline: widest.roofline,
            verdict,
            best_fix,
            stops_paying_at,
            pop,
            failures,
            command,
            method,
        }
    }
}

fn summary(Scaling { verdict, points, .. }: &Scaling) -> Option<String> {
    let (first, last, title) = (points.first()?, points.last()?, causes::words(verdict.class()).title);
    let pace = format!("{} threads are {:.2} times as fast as {}", last.threads, last.speedup, first.threads);
    let missing = last.speedup / last.efficiency - last.speedup;
    Some(match last.losses.iter().find(|loss| loss.cause == verdict.cause) {
        Some(loss) => format!("{title}: {pace}. Of the {missing:.2} that is missing, this costs {:.2}.", loss.speedup),
        None => format!("{title}: {pace}, an efficiency of {}.", percent(last.efficiency)),
    })
}

/// Returns words such as `spin, common.h:9, in the parallel region at skewed.c:8`.
pub fn place_of(loss: &Loss) -> String {
    let line = |at: &Location| Location { function: None, ..at.clone() };
    match (&loss.region, &loss.caller) {
        _ if loss.location.module.is_none() => String::new(),
        (Some(region), _) if region.function == loss.location.function => {
            format!("{}, in a parallel region", loss.location)
        }
        (Some(region), _) => format!("{}, in the parallel region at {}", loss.location, line(region)),
        (None, Some(caller)) => format!("{}, from {caller}", loss.location),
        (None, None) => loss.location.to_string(),
    }
}
