//! Times a command under several settings in turn, each against the same round's run without any.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use stallscope_collect::rerun::Runner;
use stallscope_evidence::Ending;
use stallscope_verdict::comparison::{Series, Unit};
use stallscope_verdict::tuning::Speedup;
use stallscope_views::tuning::{Best, Prefix, Trial};
use stallscope_views::units::{count, seconds};

use super::arguments::Tune;
use crate::progress::Status;
use crate::rerun::{failure, unfinished_work};

pub struct Entrant {
    pub prefix: Prefix,
    pub times: Series,
    memory: Series,
    pub failure: Option<String>,
}

/// How long one stage goes on.
pub struct Stage {
    pub name: &'static str,
    /// It has the first number of rounds whatever they cost, and never more than the second.
    pub rounds: [usize; 2],
    /// No round starts that would end later.
    pub until: Instant,
    pub goes_on: fn(&Entrant) -> bool,
    /// A run under some setting is ended after this long, since it may never end.
    pub patience: Duration,
}

impl Entrant {
    pub fn new(prefix: Prefix) -> Self {
        Self {
            prefix,
            times: Series::new("time", Unit::Seconds),
            memory: Series::new("memory", Unit::Bytes),
            failure: None,
        }
    }

    pub fn result(&self) -> Speedup {
        if self.failure.is_some() { Speedup::default() } else { Speedup::of(&self.times) }
    }

    pub fn trial(&self) -> Trial {
        Trial { setting: self.prefix.words(), result: self.result(), failure: self.failure.clone() }
    }

    pub fn as_best(&self) -> Best {
        let both = |series: &Series| Some(series.measure()).and_then(|it| Some([it.a?, it.b?]));
        let memory_bytes = both(&self.memory).map(|sizes| sizes.map(|size| size as u64));
        Best { prefix: self.prefix.clone(), result: self.result(), seconds: both(&self.times), memory_bytes }
    }
}

/// Returns early if we are asked to end.
pub fn run(flags: &Tune, runner: &Runner, stage: &Stage, entrants: &mut [Entrant]) -> Result<()> {
    let (status, mut one_run) = (Status::new(), Duration::ZERO);
    for round in 0..stage.rounds[1] {
        let open = (0..entrants.len()).filter(|&it| entrants[it].failure.is_none() && (stage.goes_on)(&entrants[it]));
        let mut order = Vec::from_iter(open.map(Some).chain([None]));
        let runs = order.len() as u32;
        if runs == 1 || round >= stage.rounds[0] && Instant::now() + runs * one_run > stage.until {
            break;
        }
        status.show(&format!(
            "{} {}, round {}. Ctrl-C reports.",
            stage.name,
            count(order.len() - 1, "setting"),
            round + 1
        ));
        fastrand::shuffle(&mut order);
        let (started, mut plain, mut others) = (Instant::now(), None, Vec::new());
        for index in order {
            let prefix = index.map(|it| entrants[it].prefix.clone()).unwrap_or_default();
            let Some(outcome) = once(flags, runner, &prefix, index.map(|_| stage.patience))? else {
                break;
            };
            match (index, outcome) {
                (None, Ok(values)) => plain = Some(values),
                (None, Err(reason)) => bail!("without any setting, the command {reason}"),
                (Some(index), Ok(values)) => others.push((index, values)),
                (Some(index), Err(reason)) => entrants[index].failure = Some(reason),
            }
        }
        for ((index, own), plain) in others.into_iter().zip(plain.into_iter().cycle()) {
            entrants[index].times.pairs.push([plain.0, own.0]);
            entrants[index].memory.pairs.extend(plain.1.zip(own.1).map(<[f64; 2]>::from));
        }
        if runner.is_interrupted() {
            break;
        }
        one_run = started.elapsed() / runs;
    }
    Ok(())
}

/// It has the seconds and the peak memory, or else words on how the command failed.
type Outcome = Result<(f64, Option<f64>), String>;

fn once(flags: &Tune, runner: &Runner, prefix: &Prefix, patience: Option<Duration>) -> Result<Option<Outcome>> {
    if !flags.repeats.get_ready(runner)? {
        return Ok(None);
    }
    let ran = runner.time_for(&flags.job(prefix), None, flags.pace.duration.or(patience))?;
    let memory = Some(ran.measured.peak_resident_bytes as f64).filter(|&bytes| bytes > 0.0);
    let outcome = match failure(&ran).or_else(|| unfinished_work(ran.leftovers.as_ref(), true)) {
        Some(reason) => Err(reason),
        None if ran.ending == Ending::StillRunning && flags.pace.duration.is_none() => {
            Err(format!("was ended after {}, many times its usual time", seconds(ran.measured.elapsed_ns as f64 / 1e9)))
        }
        None => flags
            .pace
            .unit_of_work(ran.marks, ran.measured.elapsed_ns)
            .map(|(_, nanoseconds)| (nanoseconds / 1e9, memory)),
    };
    Ok((!runner.is_interrupted()).then_some(outcome))
}
