//! Gives up one feature after another, until a group opens.

use std::io;

use stallscope_event_syntax::Modifiers;
use stallscope_machine::online_cpus;
use stallscope_perf_abi::{branch_bit, read_bit, sample_bit};
use stallscope_perf_sys::{Kernel, Site};
use stallscope_readings::Reason;

use super::{SamplePlan, Sampler, Wish};
use crate::Host;

/// What is left out of a trial. The order of the fields is from the most missed to the least.
#[derive(Clone, Copy)]
struct Sacrifice {
    branches: bool,
    inherit: bool,
    /// The highest precision that is kept.
    precision: u8,
    lost_count: bool,
}

impl<K: Kernel> Host<K> {
    pub(super) fn settle(
        &self,
        group: Vec<Sampler>,
        wish: &Wish,
        plan: &mut SamplePlan,
    ) -> Result<Vec<Sampler>, String> {
        let has = |bit: u64| group.iter().any(|sampler| sampler.layout.sample_type & bit != 0);
        let either = |applies: bool| [false, true].into_iter().take(1 + usize::from(applies));
        let highest = group.iter().map(|sampler| sampler.layout.precision).max().unwrap_or(0);
        let mut refusal = None;
        for branches in either(has(sample_bit::BRANCH_STACK)) {
            // Before Linux 6.12, an inherited event cannot read its group.
            for inherit in either(has(sample_bit::READ) && wish.inherit) {
                for (precision, lost_count) in (0..=highest).rev().flat_map(|level| [(level, false), (level, true)]) {
                    let sacrifice = Sacrifice { branches, inherit, precision, lost_count };
                    let trial = Vec::from_iter(group.iter().map(|sampler| sacrifice.applied_to(sampler)));
                    match self.try_group(&trial, wish) {
                        Ok(()) => {
                            let sampling = group.iter().filter(|sampler| sampler.layout.period > 0);
                            sampling.for_each(|sampler| sacrifice.explain(sampler, group.len() > 1, plan));
                            return Ok(trial);
                        }
                        Err(error) => refusal = Some(error),
                    }
                }
            }
        }
        let (index, error) = refusal.expect("there is at least one trial");
        let Sampler { event, .. } = &group[index];
        let (site, encoding) = (self.site_of(&group[index], wish), group[index].encoding());
        let why = match self.refusal_at(event, encoding, site) {
            None => format!("it can be counted, but the kernel refuses to sample it in this way ({}).", error.kind()),
            Some(_) if encoding.pmu.starts_with("ibs_") && error.kind() != io::ErrorKind::PermissionDenied => {
                self.explain_ibs_refusal(&group[index], wish, &error)
            }
            Some(Reason::OnlySamples) => self.explain(event, encoding, site, &error, [0, 0]).to_string(),
            Some(reason) => reason.to_string(),
        };
        let refusal = format!("{} cannot be sampled: {why}", event.name);
        // The others of its group may do without it.
        let mut others = group.clone();
        others.remove(index);
        let is_led = others.first_mut().filter(|_| index > 0).map(|first| first.leads = true).is_some();
        let settled = is_led.then(|| self.settle(others, wish, plan).ok()).flatten();
        settled.inspect(|_| plan.note(refusal.clone())).ok_or(refusal)
    }

    fn site_of(&self, sampler: &Sampler, wish: &Wish) -> Site<'static> {
        let cpus = wish.whole_cpus.clone().unwrap_or_else(|| online_cpus(&self.root));
        let cpu = cpus.into_iter().find(|&cpu| sampler.encoding().covers(cpu)).unwrap_or(0);
        if wish.whole_cpus.is_some() { Site::Cpu(cpu) } else { Site::ThreadOnCpu(0, cpu) }
    }

    /// The error comes with the place of the event that was refused.
    pub(super) fn try_group(&self, group: &[Sampler], wish: &Wish) -> Result<(), (usize, io::Error)> {
        let (site, mut opened) = (self.site_of(&group[0], wish), Vec::new());
        for (index, sampler) in group.iter().enumerate() {
            let counter = self.kernel.open(&sampler.request(false), site, opened.first());
            opened.push(counter.map_err(|error| (index, error))?);
        }
        Ok(())
    }
}

impl Sacrifice {
    fn applied_to(self, sampler: &Sampler) -> Sampler {
        let mut layout = sampler.layout;
        layout.precision = layout.precision.min(self.precision);
        if self.branches {
            (layout.branch_filter, layout.sample_type) = (0, layout.sample_type & !sample_bit::BRANCH_STACK);
        }
        if self.lost_count {
            layout.read_format &= !read_bit::LOST;
        }
        Sampler { layout, inherit: sampler.inherit && !self.inherit, ..sampler.clone() }
    }

    fn explain(self, Sampler { event, layout, .. }: &Sampler, is_in_group: bool, plan: &mut SamplePlan) {
        let name = &event.name;
        if self.branches && layout.branch_filter != 0 {
            let instead = if layout.branch_filter & branch_bit::CALL_STACK == 0 {
                ""
            } else {
                "; frame pointers give its stacks"
            };
            plan.note(format!("{name} has no branch records here (they take LBR, BRS or BRBE){instead}."));
        }
        if self.inherit {
            plan.note("Threads and processes that start later are not sampled, since before Linux 6.12 :S cannot follow them. Use -a, or leave out :S.".into());
        }
        match event.modifiers.precision {
            wanted if wanted <= self.precision => {}
            _ if self.precision == 0 => {
                let place = if is_in_group { "in this group" } else { "here" };
                plan.note(format!("{name} is not precise {place}, so its samples land a little late."))
            }
            Modifiers::HIGHEST_PRECISION => {}
            _ => plan.note(format!("{name} has precision {} here, which is the most there is.", self.precision)),
        }
    }
}
