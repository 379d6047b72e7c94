//! The charges that the detectors have made so far. A sample belongs to the first that claims it.

use std::collections::BTreeSet;

use stallscope_evidence::Context;

use super::judged::Streaming;
use crate::charge::{Charge, ClueId, Site};
use crate::points::Points;
use crate::roles::Roles;
use crate::{Class, Clue, Policy};

pub(super) struct Claims<'a> {
    pub points: &'a Points<'a>,
    pub policy: &'a Policy,
    pub roles: &'a Roles,
    pub charges: Vec<Option<Charge>>,
    pub working_sets: Vec<Option<u64>>,
    pub streaming: Vec<Option<Streaming>>,
    /// Points that may be waiting for memory, though it could not be shown.
    pub in_doubt: Vec<bool>,
    /// These points stalled on an access that moves steadily, fast or slowly.
    pub steady: BTreeSet<usize>,
    pub clues: Vec<Clue>,
}

impl<'a> Claims<'a> {
    pub fn new(points: &'a Points<'a>, roles: &'a Roles, policy: &'a Policy) -> Self {
        let count = points.all.len();
        Self {
            points,
            policy,
            roles,
            charges: vec![None; count],
            working_sets: vec![None; count],
            streaming: vec![None; count],
            in_doubt: vec![false; count],
            steady: BTreeSet::new(),
            clues: Vec::new(),
        }
    }

    /// Whether `bytes` of data are at least `times` the size of the core's own cache.
    pub fn outgrows_cache(&self, bytes: u64, times: f64) -> bool {
        bytes as f64 > times * self.points.private_cache() as f64
    }

    pub fn is_open(&self, point: usize) -> bool {
        self.charges[point].is_none()
    }

    pub fn open(&self, points: &[usize]) -> Vec<usize> {
        points.iter().copied().filter(|&point| self.is_open(point)).collect()
    }

    pub fn clue(&mut self, clue: Clue) -> Option<ClueId> {
        self.clues.push(clue);
        Some(self.clues.len() - 1)
    }

    pub fn charge(&mut self, point: usize, class: impl Into<Class>, clue: Option<ClueId>, sure: bool) -> Charge {
        let at = &self.points.all[point];
        let follows = at.stall.zip(at.position).is_some_and(|(stall, (_, next))| stall.site + 1 == next);
        let just_before = at.syscall.is_some() || follows && at.sample.context == Context::User;
        let site = Some(Site { stack: at.sample.stack, just_before });
        *self.charges[point].insert(Charge { class: class.into(), site, clue, process: None, sure })
    }

    /// Charges a fraction of the points, spread evenly over them.
    pub fn charge_part(
        &mut self,
        points: &[usize],
        fraction: f64,
        class: impl Into<Class>,
        clue: Option<ClueId>,
        sure: bool,
    ) {
        let class = class.into();
        let due = |count: usize| (count as f64 * fraction).round();
        for (_, &point) in points.iter().enumerate().filter(|&(count, _)| due(count + 1) > due(count)) {
            self.charge(point, class, clue, sure);
        }
    }
}
