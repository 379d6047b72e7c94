//! Runs the command as often as repeats and passes need, and combines the results.

use std::ffi::OsString;
use std::rc::Rc;

use stallscope_evidence::Ending;
use stallscope_pmu::{Host, Plan};
use stallscope_process::Error;
use stallscope_process::child::Child;
use stallscope_process::descriptors::DescriptorLimit;
use stallscope_process::signals::Signals;
use stallscope_readings::{Average, Note};

use super::regions::Regions;
use super::run::Run;
use super::{Listener, Options, Outcome, Target, Update, cgroups, every, pass};
use crate::counted::Counted;

/// It holds the signals, for any number of measurements in a row.
pub struct Session(Rc<Signals>);

impl Session {
    pub fn start() -> Result<Self, Error> {
        Ok(Self(Rc::new(Signals::take_over()?)))
    }

    /// What was counted before an error is still reported, and `outcome` is filled in either way.
    pub fn count(
        &self,
        host: &Host,
        options: &Options,
        listener: &mut Listener,
        outcome: &mut Outcome,
    ) -> Result<(), Error> {
        options.target.check()?;
        let mut series =
            Series { options, signals: self.0.clone(), listener, outcome, lingering: None, is_over: false };
        let counted = match options.every {
            Some(period) => series.run(None, |run, listener| every::count(host, period, run, listener)),
            None => series.repeat(host),
        };
        series.outcome.was_told_to_end = series.is_over;
        counted.and(series.settle())
    }
}

struct Series<'a, 'b> {
    options: &'a Options,
    signals: Rc<Signals>,
    listener: &'a mut Listener<'b>,
    outcome: &'a mut Outcome,
    /// The last run's command. The report does not wait for one that runs on.
    lingering: Option<Option<Child>>,
    is_over: bool,
}

impl Series<'_, '_> {
    fn repeat(&mut self, host: &Host) -> Result<(), Error> {
        let options = self.options;
        let folders = {
            let _many = DescriptorLimit::raise();
            cgroups::open_folders(&options.events)?
        };
        let plan = Plan::new(host, &options.events, options.exact);
        self.is_over = (self.listener)(Update::Planned(&plan)).is_break();
        let (mut average, mut failure) = (Average::default(), Ok(()));
        while !self.is_over && failure.is_ok() && options.runs.is_none_or(|runs| average.runs() < runs) {
            let mut whole: Option<Counted> = None;
            for (done, groups) in plan.passes.iter().enumerate() {
                let regions = Regions::offer(host, options, groups);
                let counted =
                    self.run(regions.as_ref(), |run, listener| pass::count(host, groups, &folders, run, listener));
                match counted
                    .map(|counted| regions.into_iter().fold(counted, |counted, it| it.add_to(counted, host, options)))
                {
                    Ok(counted) if done == 0 => whole = Some(counted),
                    Ok(counted) => whole.iter_mut().for_each(|whole| whole.add_pass(&counted)),
                    Err(error) => failure = Err(error),
                }
                if self.is_over || failure.is_err() {
                    whole
                        .iter_mut()
                        .for_each(|whole| whole.skip_passes(&plan.passes[done + usize::from(failure.is_ok())..]));
                    break;
                }
            }
            // A run that was broken off would drag the mean down.
            if let Some(mut whole) = whole.filter(|_| !self.is_over || average.runs() == 0) {
                whole.table.notes.extend(plan.notes.iter().cloned());
                whole.regions.into_iter().for_each(|region| average.add_region(region));
                average.add(whole.table, whole.user_and_system_ns);
            }
            if options.runs.is_none() {
                self.report(std::mem::take(&mut average));
            }
        }
        self.report(average);
        failure
    }

    fn report(&mut self, average: Average) {
        if average.runs() > 0 {
            self.is_over |= (self.listener)(Update::Total(&average.summary())).is_break();
        }
    }

    fn run<T>(
        &mut self,
        regions: Option<&Regions>,
        count: impl FnOnce(&mut Run, &mut Listener) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.settle()?;
        self.shell("--pre", self.options.pre.as_ref())?;
        let mut run = Run::prepare(self.options, &self.signals, regions)?;
        let counted = count(&mut run, self.listener);
        self.is_over |= run.is_last;
        self.tell_of_departures(&run);
        let has_started = run.has_started;
        let child = run.into_child();
        if has_started {
            self.lingering = Some(child);
        }
        counted
    }

    /// Waits for the last command, and runs what follows it.
    fn settle(&mut self) -> Result<(), Error> {
        let Some(child) = self.lingering.take() else { return Ok(()) };
        let ending = child.map(Child::wait);
        self.outcome.ending = self.outcome.ending.filter(|&first| first != Ending::Exited(0)).or(ending);
        self.shell("--post", self.options.post.as_ref())
    }

    fn shell(&self, flag: &str, line: Option<&OsString>) -> Result<(), Error> {
        let Some(line) = line else { return Ok(()) };
        let (child, gate) = Child::fork(&["/bin/sh".into(), "-c".into(), line.clone()], self.signals.clone())?;
        gate.open()?;
        match child.wait() {
            Ending::Exited(0) => Ok(()),
            Ending::Exited(status) => {
                Err(Error::Impossible(format!("the command of {flag} failed with status {status}")))
            }
            _ => Err(Error::Impossible(format!("the command of {flag} was killed"))),
        }
    }

    fn tell_of_departures(&mut self, run: &Run) {
        let options = self.options;
        let is_timed = options.timeout.is_some() || options.interval_count.is_some() || !options.command.is_empty();
        let kind = if matches!(options.target, Target::Threads(_)) { "thread" } else { "process" };
        for (id, at_ns) in &run.departed {
            let text = format!("{kind} {id} exited after {:.2} s, and its counts end there", *at_ns as f64 / 1e9);
            self.outcome.was_cut_short |= is_timed;
            let note = Note::general(format!("The {text}."));
            let _ = (self.listener)(if is_timed { Update::Warning(&text) } else { Update::Note(&note) });
        }
    }
}
