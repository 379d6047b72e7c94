//! Compares two commands, by running them in pairs.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use stallscope_collect::rerun::Runner;
use stallscope_evidence::Ending;
use stallscope_formulas::select;
use stallscope_machine::CpuTime;
use stallscope_machine_limits::Allowance;
use stallscope_pmu::Host;
use stallscope_process::Job;
use stallscope_stat::Counting;
use stallscope_verdict::comparison::{Changes, Series, Unit};
use stallscope_verdict::study::Study;
use stallscope_views::comparison::ComparisonReport;
use stallscope_views::units::{count, seconds};
use stallscope_views::wording::steal_note;

use super::Compare;
use super::series::{add_pair, usual_series, usual_values};
use crate::progress::Status;
use crate::rerun::{USUAL_BUDGET, failure, note_on_leftovers, unfinished_work};
use crate::streams::tell;

/// Whatever they cost, unless the user set the budget. Fewer give too wide an interval to use.
const FEWEST_PAIRS: usize = 6;
/// A first pair that is briefer is dropped, since it filled the caches. A longer one has made up for that.
const LONGEST_WARM_UP: Duration = Duration::from_secs(10);

/// A failure after some pairs comes with what those showed.
pub fn compare(flags: &Compare) -> Result<(ComparisonReport, Result<()>)> {
    let mut series = usual_series();
    let counting = counting(flags, &mut series)?;
    let judged = flags.judged_among(&series)?;
    let jobs = [&flags.a, &flags.b].map(|line| Job::shell(line));
    let mut pairs = Pairs { flags, runner: Runner::new()?, jobs, counting, leftovers: [None, None] };
    let before = CpuTime::now();
    let outcome = pairs.repeat(&mut series, judged);
    if series[0].pairs.is_empty() {
        return Err(outcome.err().unwrap_or(anyhow!("it was interrupted before both commands had run")));
    }
    let mut notes = Vec::from_iter(steal_note(before.and_then(CpuTime::steal_since)));
    notes.extend(pairs.leftovers.iter().flatten().cloned());
    let time = series[0].measure();
    let times = time
        .a
        .zip(time.b)
        .map(<[f64; 2]>::from)
        .filter(|[a, b]| a.max(*b) >= stallscope_verdict::Policy::USUAL.shortest_seconds);
    let differs = [0, 1, judged].iter().any(|&index| series[index].measure().differs != Some(false));
    let changes = times.filter(|_| differs && outcome.is_ok()).map(|times| pairs.changes(times)).transpose();
    notes.extend(changes.as_ref().err().map(|error| format!("What changed is not known: {error}.")));
    notes.extend(
        pairs.runner.is_interrupted().then(|| "It was interrupted; this covers the pairs that had ended.".into()),
    );
    Ok((flags.conclude(series, changes.ok().flatten().flatten().unwrap_or_default(), notes)?, outcome))
}

/// Adds a series for each event and metric.
fn counting(flags: &Compare, series: &mut Vec<Series>) -> Result<Option<(Counting, usize)>> {
    if flags.event.is_empty() && flags.metrics.is_empty() {
        return Ok(None);
    }
    let (mut host, mut events) = (Host::live(), Vec::new());
    let names = flags.metrics.add_to(&mut host.catalog)?;
    flags.event.iter().try_for_each(|list| host.resolver().extend(&mut events, list))?;
    let typed = events.len();
    let metrics = host.schedule(&select(&host.catalog, &names)?, false, &mut events)?;
    host.narrow_to_what_is_allowed(&mut events);
    series.extend(events[..typed].iter().map(|event| Series::new(&event.name, Unit::Other(event.unit.clone()))));
    series.extend(metrics.iter().map(|metric| Series::new(&metric.label, Unit::Other(metric.info.unit.clone()))));
    Ok(Some((Counting::new(host, events, metrics), typed)))
}

struct Pairs<'a> {
    flags: &'a Compare,
    runner: Runner,
    jobs: [Job; 2],
    /// With how many of its events were typed. The rest serve the metrics.
    counting: Option<(Counting, usize)>,
    /// For each command, a note on what outlived it.
    leftovers: [Option<String>; 2],
}

type Values = Vec<Result<f64, String>>;

impl Pairs<'_> {
    fn repeat(&mut self, series: &mut [Series], judged: usize) -> Result<()> {
        let (started, budget) = (Instant::now(), self.flags.repeats.budget);
        let Some(first) = self.pair(true)? else { return Ok(()) };
        let (cost, limit) = (started.elapsed(), budget.unwrap_or(USUAL_BUDGET));
        let fewest = if budget.is_some() { 0 } else { FEWEST_PAIRS };
        if cost > LONGEST_WARM_UP || budget.is_some_and(|budget| budget < 3 * cost) {
            add_pair(series, first);
        }
        let most = limit.as_secs_f64().max(fewest as f64 * cost.as_secs_f64());
        tell(&[format!(
            "Both commands are run again and again, with their output hidden, for up to about {} (--budget).",
            seconds(most)
        )]);
        let (status, mut a_first) = (Status::new(), true);
        loop {
            let done = series[0].pairs.len();
            let is_settled =
                done > 0 && series[0].is_settled() && (series[judged].is_settled() || series[judged].missing.is_some());
            if is_settled || done >= fewest.max(1) && started.elapsed() + cost > limit {
                return Ok(());
            }
            status.show(&format!("{}. Ctrl-C reports.", count(done, "pair")));
            // Each order comes once in two pairs, so that going first favours neither.
            a_first = if done.is_multiple_of(2) { fastrand::bool() } else { !a_first };
            let Some(values) = self.pair(a_first)? else { return Ok(()) };
            add_pair(series, values);
        }
    }

    /// None if we were asked to end.
    fn pair(&mut self, a_first: bool) -> Result<Option<[Values; 2]>> {
        let mut values = [Values::new(), Values::new()];
        for side in if a_first { [0, 1] } else { [1, 0] } {
            if !self.flags.repeats.get_ready(&self.runner)? {
                return Ok(None);
            }
            let ran = self.runner.time(&self.jobs[side], self.counting.as_ref().map(|(counting, _)| counting))?;
            if self.runner.is_interrupted() {
                return Ok(None);
            }
            let name = ["A", "B"][side];
            if let Some(reason) = failure(&ran) {
                let remedy = match ran.ending {
                    Ending::Exited(126 | 127) => "Give a command, or a file of `diagnose --save`",
                    _ => "If that is expected, end the line with `; true`",
                };
                bail!("{name} {reason}. {remedy}");
            }
            if let Some(reason) = unfinished_work(ran.leftovers.as_ref(), true) {
                bail!("{name} {reason}");
            }
            if let Some(leftovers) = &ran.leftovers {
                self.leftovers[side] = Some(note_on_leftovers(name, leftovers));
            }
            let mut timing = ran.measured;
            if let Some((counting, typed)) = &self.counting {
                timing.counts.drain(*typed..counting.event_count());
            }
            values[side] = usual_values(timing.elapsed_ns, Some(timing.usage), timing.peak_resident_bytes)
                .into_iter()
                .chain(timing.counts)
                .collect();
        }
        Ok(Some(values))
    }

    /// From one more run of each, which is watched and so not timed.
    fn changes(&self, times: [f64; 2]) -> Result<Option<Changes>> {
        let (mut accounts, status) = (Vec::new(), Status::new());
        status.show("looking for what changed. Ctrl-C reports.");
        for job in &self.jobs {
            if self.flags.repeats.get_ready(&self.runner)? {
                let mut ran = self.runner.watch(job, self.flags.repeats.source.map(Into::into), None, &mut |_| {})?;
                ran.measured.run.machine.adopt(stallscope_machine_limits::recall(Allowance::here));
                match failure(&ran).or_else(|| unfinished_work(ran.leftovers.as_ref(), false)) {
                    _ if self.runner.is_interrupted() => {}
                    Some(reason) => bail!("a watched run {reason}"),
                    None => accounts.push(Study::of(&ran.measured).account(1, 0)),
                }
            }
        }
        Ok((accounts.len() == 2).then(|| Changes::between([0, 1].map(|side| (&accounts[side], times[side])))))
    }
}
