//! Sums up what each thread did over its whole life.

use std::collections::BTreeMap;

use stallscope_evidence::{ModuleId, Recording, Wait};

use super::moment::{Moment, Part, Waited};
use super::waits::holds_up_a_worker;
use super::work::Work;
use crate::places::is_runtime_library;
use crate::roles::Roles;
use crate::stalls::Stalls;

/// One thread's whole run, in nanoseconds.
#[derive(Clone, Default)]
pub(crate) struct Life {
    pub lived: f64,
    pub useful: f64,
    /// The useful time of each moment's busiest thread.
    pub busiest: f64,
    pub sleeping: f64,
    pub parked: f64,
    pub listening: f64,
    /// A child, or a pipe.
    pub awaiting: f64,
    /// All programs call the C library, so its code comes with the program that called it.
    pub by_code: BTreeMap<(usize, Option<ModuleId>), f64>,
    pub in_region: f64,
    pub in_generated_code: f64,
    /// It waits for a disk, a reply or the end of a sleep.
    pub held_up: f64,
    pub joining: f64,
    /// It ran in this many moments.
    pub wakeful_moments: usize,
    /// It spins, or sleeps at a lock or a barrier.
    pub meeting: f64,
    /// Whether it started in the same function as the busiest thread.
    pub is_pooled: bool,
}

pub(crate) fn lives(recording: &Recording, stalls: &Stalls, roles: &Roles, moments: &[Moment]) -> Vec<Life> {
    let mut lives = vec![Life::default(); recording.threads.len()];
    let is_common = Vec::from_iter(recording.modules.iter().map(|module| is_runtime_library(&module.path)));
    for moment in moments {
        let useful = |part: &Part| part.useful_amount() * moment.length_ns;
        let busiest = moment.parts.iter().map(useful).fold(0.0, f64::max);
        for part in &moment.parts {
            let life = &mut lives[part.thread.index()];
            let lived = part.lived().min(1.0);
            let meets = |it: &&Waited| it.wait == Wait::Lock || it.stack.is_some_and(|stack| roles.at(stack).barrier);
            let asleep: f64 = part.waits.iter().filter(meets).map(|waited| waited.amount).sum();
            life.meeting += (asleep + part.running - part.useful_amount()) * moment.length_ns;
            life.wakeful_moments += usize::from(part.running > 0.0);
            life.joining += part.waited(|wait| matches!(wait, Wait::Join | Wait::Child)) * moment.length_ns;
            life.held_up += part.waited(holds_up_a_worker) * moment.length_ns;
            life.lived += lived * moment.length_ns;
            life.useful += useful(part);
            life.busiest += busiest * lived;
            life.sleeping += part.waited(|wait| matches!(wait, Wait::Sleep | Wait::TimedCondition)) * moment.length_ns;
            life.awaiting += part.waited(|wait| matches!(wait, Wait::Child | Wait::Pipe)) * moment.length_ns;
            life.parked +=
                part.waited(|wait| matches!(wait, Wait::Condition | Wait::TimedCondition)) * moment.length_ns;
            life.listening +=
                part.waited(|wait| matches!(wait, Wait::Requests | Wait::RequestsOrReply)) * moment.length_ns;
            for (index, time) in part.useful().filter_map(|work| Some((work.sample?, work.amount * moment.length_ns))) {
                let sample = &recording.samples[index];
                let leaf = recording.frames_of(sample.stack).next().map(|leaf| leaf.module.index());
                // A thread without samples borrows others', which say nothing of another program's code.
                let [own, lender] = [part.thread, sample.thread].map(|thread| &recording.threads[thread.index()]);
                if let Some(code) =
                    stalls.samples[index].code.filter(|_| own.pid == lender.pid || own.name == lender.name)
                {
                    let program = recording.images[sample.image.index()].mappings.first().map(|it| it.module);
                    let caller = program.filter(|_| leaf.is_some_and(|module| is_common[module]));
                    *life.by_code.entry((code, caller)).or_default() += time;
                }
                let is_generated = leaf.is_some_and(|module| recording.modules[module].generated);
                life.in_generated_code += if is_generated { time } else { 0.0 };
            }
            let in_region =
                |work: &&Work| work.sample.is_some_and(|index| roles.at(recording.samples[index].stack).region);
            life.in_region +=
                part.work.iter().filter(in_region).map(|work| work.amount).sum::<f64>() * moment.length_ns;
        }
    }
    lives
}
