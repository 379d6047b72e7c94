//! Guesses what a team waits for from the kinds of its threads' waits, where no critical path is followed.

use stallscope_evidence::{Recording, Wait};

use super::moment::{Moment, Part, Waited};
use super::team::Team;
use super::{Ledger, waits};
use crate::Policy;
use crate::order::set_of;

pub(super) struct Outside<'a> {
    pub recording: &'a Recording,
    pub team: &'a Team,
    pub policy: &'a Policy,
}

impl Outside<'_> {
    /// Returns how much of `most` they explain.
    fn charge_waits<'m>(
        &self,
        waits: impl Iterator<Item = &'m Waited>,
        most: f64,
        weight: f64,
        ledger: &mut Ledger,
    ) -> f64 {
        let charges =
            Vec::from_iter(waits.map(|waited| (waits::charge(waited, &self.recording.run.limits), waited.amount)));
        let taken = most.min(charges.iter().map(|(_, amount)| amount).sum());
        ledger.spread(weight * taken, charges.into_iter());
        taken
    }

    /// The other end of a pipe is most likely another of its processes, whose own wait is then the reason.
    fn behind_pipes<'m>(&self, moment: &'m Moment) -> impl Iterator<Item = &'m Waited> {
        let pid = |part: &Part| self.recording.threads[part.thread.index()].pid;
        let at_pipes = moment.waits().filter(|(_, waited)| waited.wait == Wait::Pipe).map(|(part, _)| pid(part));
        let at_pipes = set_of(at_pipes);
        let is_beyond = move |(part, waited): &(&Part, &Waited)| {
            waits::holds_up_a_worker(waited.wait) && !at_pipes.contains(&pid(part))
        };
        moment.waits().filter(is_beyond).map(|(_, waited)| waited)
    }

    /// Workers' waits come before helpers', and then by how likely each kind is the reason.
    pub fn charge(&self, moment: &Moment, mut fraction: f64, weight: f64, ledger: &mut Ledger) {
        let kinds = |of_workers: bool| waits::BY_BLAME.into_iter().map(move |wait| (of_workers, wait));
        let is_disk = |(_, wait): &(bool, Wait)| matches!(wait, Wait::Paging | Wait::Disk);
        let order = kinds(false).filter(is_disk).chain(kinds(true)).chain(kinds(false).filter(|kind| !is_disk(kind)));
        let order =
            order.filter(|&(of_workers, wait)| !self.team.is_server || of_workers && waits::holds_up_a_worker(wait));
        // A helper that never wakes is not what the others wait for, unless nothing ever does.
        for must_have_run in [true, false] {
            for (of_workers, wait) in order.clone() {
                let chosen = moment.waits().filter(|(part, waited)| {
                    waited.wait == wait
                        && self.team.counts(part.thread) == of_workers
                        && (of_workers || part.running > 0.0) == must_have_run
                });
                if wait == Wait::Pipe && chosen.clone().next().is_some() {
                    fraction -= self.charge_waits(self.behind_pipes(moment), fraction, weight, ledger);
                }
                fraction -= self.charge_waits(chosen.map(|(_, waited)| waited), fraction, weight, ledger);
            }
        }
        // Nothing outside is in sight: a signal, a process that we cannot see, or a deadlock.
        if fraction > self.policy.mostly {
            ledger.spread(
                weight * fraction,
                moment.waits().map(|(_, waited)| (waits::charge(waited, &self.recording.run.limits), waited.amount)),
            );
        }
    }
}
