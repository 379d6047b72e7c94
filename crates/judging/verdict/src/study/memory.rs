//! Sampled accesses by the level that served them, by data, by code, and by shared cache line.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use stallscope_evidence::{DataAccess, Level};

use super::{Study, heap};
use crate::data_names::is_kernel_address;
use crate::order::{Order, grouped, set_of};
use crate::significance::Precision;
use crate::sorting::commonest;
use crate::{DataName, Location};

pub struct MemoryView {
    pub accesses: usize,
    /// False if the addresses come from the registers of timer samples, which give no level or latency.
    pub is_measured: bool,
    pub levels: Vec<MemoryRow>,
    pub objects: Vec<MemoryRow>,
    pub instructions: Vec<MemoryRow>,
    pub shared_lines: Vec<SharedLine>,
}

#[derive(Serialize)]
pub struct MemoryRow {
    #[serde(skip)]
    pub key: RowKey,
    pub accesses: usize,
    /// Of the latency of all accesses, or of their number where they have none.
    pub share: f64,
    /// The mean, in cycles.
    pub latency: Option<f64>,
    /// The one that costs most.
    pub level: Option<Level>,
    /// The commonest among its accesses.
    pub location: Location,
    #[serde(skip)]
    pub data: Object,
}

#[derive(Serialize)]
pub struct SharedLine {
    pub address: u64,
    #[serde(skip)]
    pub data: Object,
    pub accesses: usize,
    pub writes: usize,
    pub from_other_cores: Option<usize>,
    /// Whether no two threads were seen to use the same place in it.
    pub is_false: bool,
    /// For each thread, the offsets that it uses.
    pub offsets: BTreeMap<u32, BTreeSet<u64>>,
    pub location: Location,
}

/// What the accesses of a row have in common.
#[derive(Clone, Debug)]
pub enum RowKey {
    Level(Option<Level>),
    Data,
    Instruction { address: u64 },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Object {
    OnHeap {
        start: u64,
        bytes: u64,
    },
    #[default]
    ElsewhereOnHeap,
    Named(DataName),
}

type Named<'a> = (&'a DataAccess, &'a Object);

impl Study<'_> {
    pub fn memory(&self) -> MemoryView {
        let (accesses, is_measured) = self.accesses();
        let objects = self.objects(&accesses);
        let named = Vec::from_iter(accesses.iter().zip(&objects));
        let has_latency = accesses.iter().any(|access| access.latency.is_some());
        let cost = |access: &DataAccess| if has_latency { access.latency.unwrap_or(0).into() } else { 1.0 };
        let all_cost: f64 = accesses.iter().map(cost).sum();
        let row = |key: RowKey, own: &[Named]| {
            let latencies = Vec::from_iter(own.iter().filter_map(|(access, _)| access.latency).map(f64::from));
            let levels = grouped(own.iter().filter_map(|(access, _)| Some((access.level?, cost(access)))));
            let weight = |(_, costs): &(Level, Vec<f64>)| (costs.iter().sum::<f64>() as u64, costs.len());
            MemoryRow {
                key,
                accesses: own.len(),
                share: own.iter().map(|(access, _)| cost(access)).sum::<f64>() / all_cost,
                latency: (!latencies.is_empty()).then(|| latencies.iter().sum::<f64>() / latencies.len() as f64),
                level: levels.into_iter().max_by_key(weight).map(|(level, _)| level),
                location: self.usual_location(own),
                data: commonest(own.iter().map(|(_, object)| *object)).map(|(it, _)| it.clone()).unwrap_or_default(),
            }
        };
        let ranked = |mut rows: Vec<MemoryRow>| {
            rows.order_by(|a, b| b.share.total_cmp(&a.share).then(b.accesses.cmp(&a.accesses)));
            rows
        };
        let by_level = grouped(named.iter().map(|&it| ((it.0.level.is_none(), it.0.level), it)));
        let by_level = by_level.into_iter().filter(|_| accesses.iter().any(|access| access.level.is_some()));
        let by_object = grouped(named.iter().map(|&it| (it.1, it)));
        let by_code = grouped(named.iter().map(|&it| (it.0.instruction, it)));
        MemoryView {
            accesses: accesses.len(),
            is_measured,
            levels: by_level.map(|((_, level), own)| row(RowKey::Level(level), &own)).collect(),
            objects: ranked(by_object.into_values().map(|own| row(RowKey::Data, &own)).collect()),
            instructions: ranked(
                by_code.into_iter().map(|(at, own)| row(RowKey::Instruction { address: at.address }, &own)).collect(),
            ),
            shared_lines: self.shared_lines(&named),
        }
    }

    fn usual_location(&self, own: &[Named]) -> Location {
        let instruction = commonest(own.iter().map(|(access, _)| access.instruction));
        instruction.map(|(instruction, _)| Location::at(self.recording, instruction)).unwrap_or_default()
    }

    /// A name for each access's data.
    fn objects(&self, accesses: &[DataAccess]) -> Vec<Object> {
        let line_bytes = self.analysis.points.core.line_bytes;
        let mut names = Vec::from_iter(accesses.iter().map(|access| {
            Object::Named(self.analysis.points.data.of_access(access.instruction, access.image, access.address))
        }));
        unite_variables(&mut names);
        let on_heap = (0..accesses.len()).filter(|&index| names[index] == Object::Named(DataName::Heap));
        for indexes in grouped(on_heap.map(|index| (self.pid_of(&accesses[index]), index))).into_values() {
            let objects =
                heap::objects(indexes.iter().map(|&index| (accesses[index].instruction, accesses[index].address)));
            for index in indexes {
                let address = accesses[index].address;
                let object = objects.get(objects.partition_point(|object| *object.end() < address));
                names[index] = match object.filter(|object| object.contains(&address)).map(|it| (it.start(), it.end()))
                {
                    Some((&start, last)) => Object::OnHeap {
                        start,
                        bytes: (last - start).saturating_add(line_bytes) / line_bytes * line_bytes,
                    },
                    None => Object::ElsewhereOnHeap,
                };
            }
        }
        names
    }

    fn pid_of(&self, access: &DataAccess) -> u32 {
        if is_kernel_address(access.address) { 0 } else { self.recording.images[access.image.index()].pid }
    }

    fn shared_lines(&self, named: &[Named]) -> Vec<SharedLine> {
        let line_bytes = self.analysis.points.core.line_bytes;
        let lines = grouped(named.iter().map(|&it| ((self.pid_of(it.0), it.0.address / line_bytes), it)));
        let shared = lines.into_iter().filter_map(|((_, line), own)| {
            let count =
                |is_counted: fn(&DataAccess) -> bool| own.iter().filter(|(access, _)| is_counted(access)).count();
            let (writes, taken) =
                (count(|access| access.writes), count(|access| access.level == Some(Level::OtherCore)));
            let uses =
                own.iter().map(|(it, _)| (self.recording.threads[it.thread.index()].tid, it.address % line_bytes));
            let offsets = BTreeMap::from_iter(grouped(uses).into_iter().map(|(tid, all)| (tid, set_of(all))));
            let distinct = set_of(offsets.values().flatten()).len();
            (offsets.len() > 1 && (taken > 0 || writes > 0 && Precision::Least.is_met_by(own.len()))).then(|| {
                SharedLine {
                    address: line * line_bytes,
                    data: own[0].1.clone(),
                    accesses: own.len(),
                    writes,
                    from_other_cores: (count(|access| access.level.is_some()) > 0).then_some(taken),
                    is_false: distinct == offsets.values().map(BTreeSet::len).sum::<usize>(),
                    offsets,
                    location: self.usual_location(&own),
                }
            })
        });
        let mut shared = Vec::from_iter(shared);
        shared.order_by_key(|line| Reverse((line.from_other_cores, line.accesses)));
        shared
    }
}

/// Looks at one array differ in what else they saw. Each gets the commonest description, so that each of its fields has one row.
fn unite_variables(names: &mut [Object]) {
    /// Only so many of the commonest take in others.
    const MOST_ARRAYS: usize = 256;
    let variables = names.iter().enumerate().filter_map(|(index, name)| match name {
        Object::Named(DataName::Variable(variable)) => Some((variable.clone(), index)),
        _ => None,
    });
    let mut all = Vec::from_iter(grouped(variables));
    all.order_by_key(|(_, indexes)| Reverse(indexes.len()));
    for (variable, indexes) in &all {
        let usual =
            all.iter().take(MOST_ARRAYS).map(|(it, _)| it).find(|it| it.is_same_array_as(variable)).unwrap_or(variable);
        let united = DataName::Variable(crate::Named { field: variable.field.clone(), ..(**usual).clone() }.into());
        indexes.iter().for_each(|&index| names[index] = Object::Named(united.clone()));
    }
}
