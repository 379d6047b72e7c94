//! Names the data that the instructions around one sample use.

use std::fs::File;
use std::sync::Arc;

use foldhash::HashMap;
use stallscope_disasm::{Function, Snapshot};
use stallscope_evidence::{Element, Frame, Holder, ModuleId, Sighting};
use stallscope_machine::Arch;

use crate::choice::{Use, choose};
use crate::evaluate::Context;
use crate::memory::Memory;
use crate::scopes::Owner;
use crate::search::{Linked, Search};
use crate::stack::{Activation, Mapped, Module, unwind};
use crate::{allocation, blocks};

/// A sample lands at most this many instructions after the access that held it up.
const SKID: usize = 4;
const MOST_USES: usize = 48;
/// Debug information is opened for no more modules, since each may take its own allowance of memory.
const MOST_MODULES: usize = 64;
const MOST_FUNCTIONS: usize = 64;

/// A sample, with what is needed to look at it.
pub struct Look {
    pub ip: u64,
    pub registers: Box<[u64]>,
    pub stack: Vec<u8>,
    /// These are the first address and the bytes of the sampled function.
    pub code: (Frame, Arc<[u8]>),
    /// The stack goes through these.
    pub modules: Vec<Mapped>,
}

pub struct Inspector {
    arch: Arch,
    modules: HashMap<ModuleId, Option<Module>>,
    functions: HashMap<Frame, Function>,
}

impl Inspector {
    pub fn new(arch: Arch) -> Self {
        Self { arch, modules: HashMap::default(), functions: HashMap::default() }
    }

    fn prepare(&mut self, look: &Look) {
        for mapped in &look.modules {
            if self.modules.len() < MOST_MODULES {
                self.modules.entry(mapped.mapping.module).or_insert_with(|| Module::open(mapped));
            }
        }
        let (start, bytes) = &look.code;
        if self.functions.len() > MOST_FUNCTIONS {
            self.functions.clear();
        }
        self.functions.entry(*start).or_insert_with(|| Function::decode(self.arch, start.address, bytes));
    }

    /// `process` is its memory, as /proc has it.
    pub fn look(&mut self, look: &Look, process: &File) -> Vec<Sighting> {
        self.prepare(look);
        let function = &self.functions[&look.code.0];
        let memory = Memory::new(process, look.registers[self.arch.stack_pointer()], &look.stack);
        let frames = unwind(self.arch, (look.ip, &look.registers), function, &memory, |ip| {
            let Mapped { mapping, .. } =
                look.modules.iter().find(|it| (it.mapping.start..it.mapping.end).contains(&ip))?;
            Some((self.modules.get(&mapping.module)?.as_ref()?, *mapping))
        });
        let Some(leaf) = frames.first() else { return Vec::new() };
        let (uses, stalled) = uses(function, leaf, &look.registers);
        let addresses = Vec::from_iter(uses.iter().map(|it| it.address));
        let contexts = Vec::from_iter((0..frames.len()).filter_map(|depth| Context::of(&frames[depth..], &memory)));
        let (mut search, size_of_block) =
            (Search::new(&addresses), |start| blocks::size_at(start, |it| memory.word(it)));
        let receivers = add_locals(&mut search, &contexts, stalled);

        // Each further step costs more, and is taken only while some address has no size.
        let is_open = |search: &Search| {
            uses.iter().any(|&it| choose(&search.found, it, &size_of_block).is_none_or(|it| it.whole.bytes.is_none()))
        };
        search.run();
        if is_open(&search) {
            for (index, &context) in contexts.iter().enumerate() {
                if contexts[..index].iter().all(|earlier| !std::ptr::eq(earlier.scopes, context.scopes)) {
                    context
                        .scopes
                        .all_globals()
                        .iter()
                        .flat_map(|it| &it.globals)
                        .for_each(|it| search.add(context, it, usize::MAX));
                }
            }
            search.run();
        }
        if is_open(&search) {
            search.run_through_tables(size_of_block);
        }

        let container = receivers.and_then(|receivers| container(&search, &receivers));
        let sightings = uses.iter().filter_map(|&used| {
            let instruction = Frame { module: leaf.mapping.module, address: used.instruction };
            let Some(choice) = choose(&search.found, used, &size_of_block) else {
                let (start, path, type_) = container.filter(|_| Some(used.instruction) == stalled)?;
                let nearest = Holder { name: path.name()?, start: *start, bytes: None, rows: 1 };
                let element = Element { type_name: type_.name.as_deref().map(String::from), ..Element::default() };
                return Some(Sighting {
                    instruction,
                    nearest,
                    whole: None,
                    field: None,
                    is_past_first: false,
                    element,
                    allocation: None,
                    times: 1,
                });
            };
            let ((element, field), nearest) = (choice.nearest.element_at(used.address), choice.nearest.holder()?);
            let (whole, allocation) =
                (choice.whole.holder().filter(|it| *it != nearest), allocation::find(self.arch, &choice.aliases));
            let is_past_first = used.address - nearest.start >= element.bytes;
            Some(Sighting { instruction, nearest, whole, field, is_past_first, element, allocation, times: 1 })
        });
        sightings.collect()
    }
}

/// Without the object that its code runs on, a container is known only if the nearest function has no other.
fn container<'a, 'b>(search: &'b Search<'a>, receivers: &[u64]) -> Option<&'b Linked<'a>> {
    let known =
        receivers.iter().rev().find_map(|receiver| search.linked.iter().find(|(address, ..)| address == receiver));
    let nearest = search.linked.iter().min_by_key(|(_, path, _)| path.distance)?;
    let is_rival = |(address, path, _): &Linked| {
        *address != nearest.0
            && (path.context.frames.len() == nearest.1.context.frames.len() || path.distance == usize::MAX)
    };
    known.or(Some(nearest).filter(|_| !search.linked.iter().any(is_rival)))
}

/// Adds the user's variables. If `stalled` is in the code of a container of nodes, it returns the objects on which the
/// library's methods run there, the innermost first.
fn add_locals<'a>(search: &mut Search<'a>, contexts: &[Context<'a>], stalled: Option<u64>) -> Option<Vec<u64>> {
    const RECEIVERS: [&str; 2] = ["this", "self"];
    let (mut distance, mut receivers, mut is_in_library, mut is_in_container) = (0, Vec::new(), true, false);
    for (depth, &context) in contexts.iter().enumerate() {
        let Some((routine, here)) = context.frame().routine.as_ref().zip(Some(context.frame().address)) else {
            continue;
        };
        let access = stalled.filter(|_| depth == 0 && routine.scopes[0].contains(stalled.unwrap_or(0))).unwrap_or(here);
        for scope in routine.scopes.iter().rev().filter(|scope| scope.contains(access) || scope.contains(here)) {
            let (variables, is_around) = (scope.variables(&context.scopes.program), scope.contains(access));
            is_in_library &= scope.owner != Owner::User || !is_around || scope.ranges.is_empty();
            // A variable that has one place for all of its scope has nothing there outside it.
            let valid = variables.iter().filter(|it| scope.contains(here) || it.locations.at(0).is_none());
            if scope.owner == Owner::User {
                valid.for_each(|variable| search.add(context, variable, distance));
            } else if is_in_library && is_around {
                is_in_container |= scope.owner == Owner::Container;
                let own = valid.filter(|variable| RECEIVERS.contains(&&*variable.name));
                receivers.extend(own.filter_map(|it| context.place(&it.locations)?.number(8, context.memory)));
            }
            distance += 1;
        }
        if contexts[..depth]
            .iter()
            .all(|it| it.frame().routine.as_ref().is_none_or(|it| !std::rc::Rc::ptr_eq(&it.index, &routine.index)))
        {
            routine.index.globals.iter().for_each(|global| search.add(context, global, usize::MAX));
        }
    }
    is_in_container.then_some(receivers)
}

/// Returns the accesses of the sampled loop or just before the sample, and the last of those before it.
fn uses(function: &Function, leaf: &Activation, registers: &[u64]) -> (Vec<Use>, Option<u64>) {
    let Some(next) = function.index_of(leaf.address) else { return (Vec::new(), None) };
    let (snapshot, cycle) = (Snapshot { next, registers, bias: leaf.mapping.bias }, function.cycle_through(next));
    let before = std::iter::successors(Some(next), |&it| {
        function.fallen_from(it).filter(|&it| !function.instructions[it].is_call())
    });
    let before = Vec::from_iter(before.skip(1).take(SKID).filter(|&it| function.instructions[it].access.is_some()));
    let ahead = cycle.as_ref().map(|cycle| snapshot.addresses_ahead(function, cycle, 1)).unwrap_or_default();
    let later = |site| ahead.iter().find(|(other, _)| *other == site).map(|(_, address)| *address);
    // Where the index is lost, the start of the array says which it is.
    let past = before.iter().filter_map(|&site| {
        Some((
            site,
            snapshot
                .address_used(function, site)
                .or_else(|| later(site))
                .or_else(|| snapshot.address_without_index(function, site))?,
        ))
    });
    let mut all = Vec::from_iter(past.chain(snapshot.address_next(function).map(|address| (next, address))));
    let moving = ahead.iter().filter(|(site, _)| !function.is_on_stack(*site));
    all.extend(Vec::from_iter(moving.filter(|(site, _)| all.iter().all(|(other, _)| other != site)).take(MOST_USES)));
    let of = |(site, address): (usize, u64)| Use {
        instruction: function.instructions[site].address,
        address,
        base: snapshot.base_of(function, site),
    };
    (all.into_iter().map(of).collect(), before.first().map(|&site| function.instructions[site].address))
}
