//! Which causes and functions take more or less time, from one watched run of each side.

use std::collections::BTreeMap;

use serde::Serialize;
use stallscope_evidence::without_type_arguments;

use crate::order::Order;
use crate::{Account, Cause};

/// Of the longer run.
const LEAST_CHANGE: f64 = 0.03;
/// Standard errors of sampling, which alone is known of a single run's noise.
const LEAST_ERRORS: f64 = 4.0;
const MOST_FUNCTIONS: usize = 8;

#[derive(Debug, Default, Serialize)]
pub struct Changes {
    /// The verdict on each side.
    pub verdicts: Option<[Cause; 2]>,
    /// Waits are in elapsed seconds, and the rest in seconds of work.
    pub causes: Vec<Change>,
    /// In seconds of work, over all threads.
    pub functions: Vec<Change>,
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub name: String,
    pub a: f64,
    pub b: f64,
}

impl Changes {
    /// Each side comes with the seconds that it usually takes.
    pub fn between(sides: [(&Account, f64); 2]) -> Self {
        let causes = sides.map(|(account, seconds)| {
            let waits = account
                .diagnosis
                .findings
                .iter()
                .map(|it| (it.cause, it.share))
                .filter(|(cause, _)| cause.is_wait() && *cause != Cause::Idle);
            let work = account.work.iter().map(|((_, class), spent)| (class.cause, spent.amount));
            let all = waits.chain(work.filter(|(cause, _)| *cause != Cause::Inconclusive));
            Vec::from_iter(all.map(|(cause, amount)| (cause.name().to_owned(), amount * seconds)))
        });
        // Two builds have their code in different files and places, so only names can be matched.
        let functions = sides.map(|(account, seconds)| {
            let named = account.work.iter().filter_map(|(((function, module, _), _), spent)| {
                let in_module = || Some(format!("[{}]", module.as_ref()?.rsplit('/').next()?));
                Some((function.as_deref().map(without_type_arguments).or_else(in_module)?, spent.amount * seconds))
            });
            Vec::from_iter(named)
        });
        let each_sample =
            sides.map(|(account, seconds)| account.working() * seconds / account.diagnosis.run.samples.max(1) as f64);
        let longer = sides[0].1.max(sides[1].1);
        let is_timed = |name: &str| Cause::ALL.iter().any(|cause| cause.is_wait() && cause.name() == name);
        let notable = |lists: [Vec<(String, f64)>; 2], are_causes: bool| {
            let mut all = BTreeMap::<String, [f64; 2]>::new();
            for (side, list) in lists.into_iter().enumerate() {
                list.into_iter().for_each(|(name, seconds)| all.entry(name).or_default()[side] += seconds);
            }
            all.retain(|name, [a, b]| {
                let error =
                    if are_causes && is_timed(name) { 0.0 } else { (*a * each_sample[0] + *b * each_sample[1]).sqrt() };
                (*b - *a).abs() > (LEAST_CHANGE * longer).max(LEAST_ERRORS * error)
            });
            let mut all = Vec::from_iter(all.into_iter().map(|(name, [a, b])| Change { name, a, b }));
            all.order_by(|one, other| (other.b - other.a).abs().total_cmp(&(one.b - one.a).abs()));
            all.truncate(MOST_FUNCTIONS);
            all
        };
        Self {
            verdicts: Some(sides.map(|(account, _)| account.diagnosis.verdict.cause)),
            causes: notable(causes, true),
            functions: notable(functions, false),
        }
    }
}
