//! Self and total shares, by any mix of thread, process, module, function, line and CPU.

use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexSet;
use serde::Serialize;
use stallscope_evidence::profile::Tally;
use stallscope_evidence::{FrameId, ModuleId};

use super::Hotspots;
use super::columns::Amount;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Process,
    Thread,
    /// Threads of the same name together.
    Name,
    Cpu,
    Module,
    Function,
    Line,
}

/// What was not sorted by is None.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Row {
    pub share: f64,
    pub samples: u64,
    pub function: Option<Arc<str>>,
    pub module: Option<String>,
    /// With all that it calls. None without call stacks.
    pub total: Option<f64>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    /// Of the thread, or else of the process.
    pub name: Option<String>,
    pub cpu: Option<u16>,
    /// One for each column.
    pub values: Vec<Option<f64>>,
    /// The function in words, even if it has no name.
    pub label: Option<String>,
    /// An index into `Hotspots::functions`.
    #[serde(skip)]
    pub function_index: Option<usize>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Place {
    module: Option<(ModuleId, Option<Arc<str>>)>,
    function: Option<u32>,
    file: Option<Arc<str>>,
    line: Option<u32>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Runner<'a> {
    pid: Option<u32>,
    tid: Option<u32>,
    name: Option<&'a str>,
}

#[derive(Default)]
struct Sums {
    share: f64,
    total: f64,
    samples: u64,
    amounts: Vec<Amount>,
    /// The last tally that added to `total`, so that recursion counts once.
    counted: Option<usize>,
}

impl Hotspots<'_> {
    /// The largest own share first.
    pub fn table(&self, keys: &[Key]) -> Vec<Row> {
        let (profile, by) = (self.profile, |key| keys.contains(&key));
        let mut places = IndexSet::<Place, foldhash::fast::RandomState>::default();
        let of_spots = Vec::from_iter((0..profile.spots.len()).map(|spot| {
            Box::<[u32]>::from_iter(
                self.places(FrameId::new(spot), keys).map(|place| places.insert_full(place).0 as u32),
            )
        }));
        let mut runners = IndexSet::new();
        let of_tasks = Vec::from_iter(profile.tasks.iter().map(|task| {
            let name = if by(Key::Thread) || by(Key::Name) {
                Some(&task.thread.name)
            } else {
                by(Key::Process).then_some(&task.process)
            };
            let (pid, tid) = (
                (by(Key::Process) || by(Key::Thread)).then_some(task.thread.pid),
                by(Key::Thread).then_some(task.thread.tid),
            );
            runners.insert_full(Runner { pid, tid, name: name.map(String::as_str) }).0 as u32
        }));

        let has_totals = profile.has_stacks && (by(Key::Module) || by(Key::Function) || by(Key::Line));
        let by_script_lines = by(Key::Line) && profile.has_scripts();
        let mut sums = HashMap::<(u32, u32, Option<u16>), Sums>::default();
        for (index, tally @ Tally { origin, .. }) in profile.tallies.iter().enumerate() {
            let key = |place: u32| (place, of_tasks[origin.task.index()], origin.cpu.filter(|_| by(Key::Cpu)));
            let mut stack = profile.stack(origin.call).flat_map(|spot| &of_spots[spot.index()]).peekable();
            let Some(&&leaf) = stack.peek() else { continue };
            let line = by_script_lines.then(|| profile.script_line(tally)).flatten();
            let leaf = line.map_or(leaf, |spot| of_spots[spot.index()][0]);
            let (own, share) = (sums.entry(key(leaf)).or_default(), self.columns.share(tally));
            own.share += share.unwrap_or(0.0);
            own.samples += if profile.events[usize::from(origin.event)].is_read { 0 } else { tally.samples };
            if !self.columns.all.is_empty() {
                self.columns.add(&mut own.amounts, tally);
            }
            let Some(share) = share.filter(|_| has_totals) else { continue };
            for &place in stack.skip_while(|&&place| place != leaf) {
                let above = sums.entry(key(place)).or_default();
                above.total += if above.counted.replace(index) == Some(index) { 0.0 } else { share };
            }
        }

        let mut rows = Vec::from_iter(sums.into_iter().map(|((place, runner, cpu), sums)| {
            let (Place { module, function, file, line }, Runner { pid, tid, name }) =
                (places[place as usize].clone(), runners[runner as usize]);
            let function_index = function.map(|index| index as usize);
            let function = function_index.map(|index| &self.functions.all[index]);
            Row {
                share: rounded(sums.share),
                samples: sums.samples,
                total: has_totals.then_some(rounded(sums.total)),
                function: function.and_then(|function| function.name.clone()),
                label: function.map(|function| function.label(profile)),
                module: module.map(|(module, script)| {
                    script.map_or_else(|| profile.modules[module.index()].path.clone(), |it| it.to_string())
                }),
                name: name.map(String::from),
                values: self.columns.values(&sums.amounts),
                function_index,
                file,
                line,
                pid,
                tid,
                cpu,
            }
        }));
        rows.sort_by(|a, b| {
            let by_size = (b.share, b.samples, b.total).partial_cmp(&(a.share, a.samples, a.total));
            by_size.unwrap_or(std::cmp::Ordering::Equal).then_with(|| a.identity().cmp(&b.identity()))
        });
        rows
    }

    /// Innermost first, and never empty.
    fn places(&self, spot: FrameId, keys: &[Key]) -> impl Iterator<Item = Place> {
        let (by_line, source) = (keys.contains(&Key::Line), &self.profile.spots[spot.index()].source);
        let by_function = by_line || keys.contains(&Key::Function);
        let by_module = by_function || keys.contains(&Key::Module);
        self.functions.at(spot).iter().enumerate().map(move |(depth, &function)| {
            let source = source.get(depth).filter(|_| by_line);
            Place {
                module: by_module
                    .then(|| &self.functions.all[function as usize])
                    .map(|it| (it.module, it.script.clone())),
                function: by_function.then_some(function),
                file: source.and_then(|source| source.file.clone()),
                line: source.and_then(|source| source.line),
            }
        })
    }
}

impl Row {
    fn identity(&self) -> impl Ord {
        (&self.label, &self.module, &self.file, self.line, self.pid, self.tid, &self.name, self.cpu)
    }
}

/// The order of adding differs from run to run, and must not show.
pub(super) fn rounded(share: f64) -> f64 {
    ((share * 1e9).round() / 1e9).min(1.0)
}
