//! The `scale` command: decides which run comes next, and keeps each as it comes.

mod arguments;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, bail};
use stallscope_collect::rerun::Runner;
use stallscope_machine::Measured;
use stallscope_machine_limits::Allowance;
use stallscope_verdict::scaling::Sweep;
use stallscope_verdict::study::Study;
use stallscope_views::units::{count, precise_seconds, seconds};
use stallscope_views::{Failure, ScalingReport, SweepLog, scaling as views};

use crate::exit;
use crate::output::{Format, Outlet};
use crate::progress::Status;
use crate::rerun::{USUAL_BUDGET, failure, unfinished_work};
use crate::streams::tell;

pub use arguments::Scale;

pub fn run(flags: &Scale) -> ExitCode {
    exit::after(scale(flags))
}

fn scale(flags: &Scale) -> Result<()> {
    let report = flags.output.open()?;
    let allowance = Allowance::here();
    let counts = flags.threads.clone().map_or_else(|| allowance.thread_counts(), |counts| counts.0);
    let (mut sweep, mut log) = (Sweep::default(), SweepLog::default());
    log.command = flags.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    (sweep.is_of_lines, sweep.has_placeholder, sweep.cores) =
        (flags.pace.progress.is_some(), flags.has_placeholder(), allowance.cores);
    let cpus = allowance.most_threads();
    if cpus == 1 {
        log.notes
            .push("Affinity or the cgroup allows it a single CPU, so more threads cannot run at once here.".into());
    }
    let measured = stallscope_machine_limits::recall(|| allowance);
    let mut job = Sweeper {
        flags,
        report: &report,
        runner: Runner::new()?,
        sweep,
        log,
        measured,
        cpus,
        started: Instant::now(),
        costs: BTreeMap::new(),
    };
    let outcome = job.first_pass(&counts).and_then(|()| job.repeat());

    let Sweeper { sweep, mut log, runner, .. } = job;
    log.notes
        .extend(runner.is_interrupted().then(|| "It was interrupted; this covers the runs that had ended.".into()));
    let Some(scaling) = sweep.judge() else {
        outcome?;
        match log.failures.first() {
            Some(Failure { threads, reason }) => {
                bail!(
                    "no run succeeded. With {} it {reason}. Run it alone to see why",
                    count(*threads as usize, "thread")
                )
            }
            None => bail!("it was interrupted before any run had ended; for a long job, use --duration and --progress"),
        }
    };
    let scaling = ScalingReport::new(scaling, log);
    report.finish(&render(&scaling, report.format), &views::verdict(&scaling), &views::text(&scaling)).and(outcome)
}

fn render(scaling: &ScalingReport, format: Format) -> String {
    match format {
        Format::Json => views::json(scaling),
        Format::Csv => views::csv(scaling),
        Format::Html => stallscope_views::page::of_scaling(scaling),
        _ => views::text(scaling),
    }
}

struct Sweeper<'a> {
    flags: &'a Scale,
    report: &'a Outlet,
    runner: Runner,
    sweep: Sweep,
    log: SweepLog,
    measured: Option<Measured>,
    cpus: u32,
    started: Instant,
    /// The seconds that the last run took, for each count that has not failed.
    costs: BTreeMap<u32, f64>,
}

impl Sweeper<'_> {
    /// The widest comes first, since it is the quickest and shows what the rest will cost.
    fn first_pass(&mut self, counts: &[u32]) -> Result<()> {
        let listed = Vec::from_iter(counts.iter().rev().map(u32::to_string)).join(", ");
        let reset = self.flags.repeats.reset_hint();
        tell(&[format!("The command is run again and again, with its output hidden. Threads: {listed}.{reset}")]);
        for (index, &threads) in counts.iter().enumerate().rev() {
            let narrowest = self.costs.first_key_value().map(|(&wider, cost)| self.longest(*cost, wider, counts[0]));
            // The narrowest run is what all others are held against, so its time is set aside.
            let must_skip = self.flags.repeats.budget.is_some()
                && index > 0
                && narrowest.is_some_and(|cost| 1.5 * cost > self.time_left());
            if must_skip {
                self.log.notes.push(format!("The budget left no time for {}.", count(threads as usize, "thread")));
                continue;
            }
            let was_first = self.costs.is_empty();
            self.run_once(threads)?;
            if let Some(&cost) = self.costs.get(&threads).filter(|_| was_first && index > 0) {
                let [least, most] = [
                    cost * index as f64,
                    counts[..index].iter().map(|&fewer| self.longest(cost, threads, fewer)).sum(),
                ]
                .map(seconds);
                let range = if least == most { most } else { format!("{least} to {most}") };
                let budget = seconds(self.flags.repeats.budget.unwrap_or(USUAL_BUDGET).as_secs_f64());
                tell(&[format!(
                    "Running each of the other counts once will take about {range}. Repeats stop when steady, or at {budget} (--budget)."
                )]);
            }
        }
        Ok(())
    }

    /// In turns, so that a machine that drifts treats all counts alike.
    fn repeat(&mut self) -> Result<()> {
        while self.costs.len() > 1 && !self.runner.is_interrupted() {
            let open = Vec::from_iter(self.costs.iter().rev().filter(|(threads, _)| !self.sweep.is_steady(**threads)));
            if open.is_empty() || open.iter().map(|(_, cost)| **cost).sum::<f64>() > self.time_left() {
                break;
            }
            Vec::from_iter(open.into_iter().map(|(threads, _)| *threads))
                .into_iter()
                .try_for_each(|threads| self.run_once(threads))?;
        }
        Ok(())
    }

    /// What a run with `fewer` threads takes if the program scales ideally.
    fn longest(&self, cost: f64, threads: u32, fewer: u32) -> f64 {
        (cost * f64::from(threads.min(self.cpus)) / f64::from(fewer.min(self.cpus)))
            .min(self.flags.pace.duration.map_or(f64::MAX, |it| it.as_secs_f64().max(cost)))
    }

    fn time_left(&self) -> f64 {
        self.flags.repeats.budget.unwrap_or(USUAL_BUDGET).as_secs_f64() - self.started.elapsed().as_secs_f64()
    }

    fn run_once(&mut self, threads: u32) -> Result<()> {
        let (Scale { repeats, pace, .. }, started) = (self.flags, Instant::now());
        if !repeats.get_ready(&self.runner)? {
            return Ok(());
        }
        let (name, status) = (count(threads as usize, "thread"), Status::new());
        let mut show = |it: stallscope_collect::Progress| {
            status.show(&format!("{name}, {} s. Ctrl-C reports.", it.elapsed.as_secs()))
        };
        let mut ran =
            self.runner.watch(&self.flags.job(threads), repeats.source.map(Into::into), pace.duration, &mut show)?;
        drop(status);
        if self.runner.is_interrupted() {
            return Ok(());
        }
        if let Some(reason) = unfinished_work(ran.leftovers.as_ref(), false).filter(|_| failure(&ran).is_none()) {
            bail!("the command {reason}");
        }
        match failure(&ran).map_or_else(|| pace.unit_of_work(ran.marks, ran.measured.elapsed_ns()), Err) {
            Err(reason) => {
                tell(&[format!("With {name} it {reason}")]);
                self.costs.remove(&threads);
                self.log.failures.push(Failure { threads, reason });
            }
            Ok((from_ns, nanoseconds)) => {
                ran.measured.run.machine.adopt(self.measured.clone());
                self.sweep.add(threads, nanoseconds / 1e9, Study::of(&ran.measured).account(threads, from_ns));
                if self.costs.insert(threads, started.elapsed().as_secs_f64()).is_none() {
                    let unit = if pace.progress.is_some() { " a line" } else { "" };
                    tell(&[format!("{name}: {}{unit}.", precise_seconds(nanoseconds / 1e9))]);
                }
            }
        }
        // A failure shows again when the last report is written.
        if self.report.file.as_ref().is_some_and(|file| file.is_replaced_whole())
            && let Some(scaling) = self.sweep.judge()
        {
            let _ = self.report.deliver(&render(&ScalingReport::new(scaling, self.log.clone()), self.report.format));
        }
        Ok(())
    }
}
