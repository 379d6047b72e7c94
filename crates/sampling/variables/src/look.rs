//! Names the data that the instructions around one sample use.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use stallscope_disasm::{Function, Snapshot};
use stallscope_evidence::{Frame, ModuleId, Sighting};
use stallscope_machine::Arch;

use crate::choice::choose;
use crate::elimination::only_suspect;
use crate::evaluate::Context;
use crate::memory::Memory;
use crate::outer::OuterNames;
use crate::paged::{self, Allowance};
use crate::scopes::Owner;
use crate::search::{Linked, Search};
use crate::stack::{Mapped, Module, unwind};
use crate::uses::{self, Use};
use crate::{blocks, sighting};

/// Files are opened for no more modules.
const MOST_MODULES: usize = 64;
const MOST_FUNCTIONS: usize = 64;

/// A sample, with what is needed to look at it.
pub struct Look {
    /// Its instruction should have had this many looks by now.
    pub due: u32,
    /// After this, the heap may have little to do with its registers.
    pub until: Option<Instant>,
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
    allowance: Allowance,
    modules: HashMap<ModuleId, Option<Module>>,
    functions: HashMap<Frame, Function>,
    /// So many looks have covered each instruction.
    looks: HashMap<Frame, u32>,
    outer_names: OuterNames,
}

impl Inspector {
    pub fn new(arch: Arch) -> Self {
        Self {
            arch,
            allowance: paged::full_allowance(),
            modules: HashMap::default(),
            functions: HashMap::default(),
            looks: HashMap::default(),
            outer_names: OuterNames::default(),
        }
    }

    fn prepare(&mut self, look: &Look) {
        for mapped in &look.modules {
            if self.modules.len() < MOST_MODULES {
                self.modules.entry(mapped.mapping.module).or_insert_with(|| Module::open(mapped, &self.allowance));
            }
        }
        let (start, bytes) = &look.code;
        if self.functions.len() > MOST_FUNCTIONS {
            self.functions.clear();
            self.looks.retain(|_, looks| *looks > 1);
        }
        self.functions.entry(*start).or_insert_with(|| Function::decode(self.arch, start.address, bytes));
    }

    /// The process must still run.
    pub fn look(&mut self, look: &Look, pid: u32) -> Vec<Sighting> {
        self.try_look(look, pid).unwrap_or_default()
    }

    /// Adds what the other looks at the process have shown.
    pub fn complete(&self, pid: u32, sighting: Sighting) -> Sighting {
        self.outer_names.complete(pid, sighting)
    }

    fn try_look(&mut self, look: &Look, pid: u32) -> Option<Vec<Sighting>> {
        self.prepare(look);
        let (start, function) = (look.code.0, &self.functions[&look.code.0]);
        let bias = look.modules.iter().find(|it| (it.mapping.start..it.mapping.end).contains(&look.ip))?.mapping.bias;
        let snapshot =
            Snapshot { next: function.index_of(look.ip.wrapping_sub(bias))?, registers: &look.registers, bias };
        // One look serves all accesses of a loop, so most of its samples need none.
        let awaited = Frame { address: uses::awaited(function, snapshot.next)?, ..start };
        (self.looks.get(&awaited).copied().unwrap_or(0) < look.due).then_some(())?;
        let memory = Memory::of(pid, look.registers[self.arch.stack_pointer()], &look.stack);
        let frames = unwind(self.arch, (look.ip, &look.registers), function, &memory, |ip| {
            let Mapped { mapping, .. } =
                look.modules.iter().find(|it| (it.mapping.start..it.mapping.end).contains(&ip))?;
            Some((self.modules.get(&mapping.module)?.as_ref()?, *mapping))
        });

        // Opening the debug information may have taken long.
        look.until.is_none_or(|until| Instant::now() < until).then_some(())?;
        let (uses, stalled) = uses::around(function, snapshot);
        for address in uses.iter().map(|it| it.instruction).filter(|&it| it != awaited.address).chain([awaited.address])
        {
            *self.looks.entry(Frame { address, ..start }).or_default() += 1;
        }

        let addresses = Vec::from_iter(uses.iter().map(|it| it.address));
        let contexts = Vec::from_iter((0..frames.len()).filter_map(|depth| Context::of(&frames[depth..], &memory)));
        let (mut search, size_of_block) =
            (Search::new(&addresses), |start| blocks::size_at(start, |it| memory.word(it)));
        let receivers = add_locals(&mut search, &contexts, stalled);
        widen(&mut search, &contexts, &uses, &size_of_block);

        let sightings = uses.iter().filter_map(|&used| {
            let instruction = Frame { address: used.instruction, ..start };
            match (choose(&search.found, used, &size_of_block), &receivers) {
                (Some(choice), _) => {
                    self.outer_names.learn(pid, &choice);
                    sighting::of_choice(self.arch, instruction, used, &choice)
                }
                (None, Some(receivers)) => sighting::of_container(
                    instruction,
                    container(&search, receivers).filter(|_| Some(used.instruction) == stalled)?,
                ),
                (None, None) => sighting::of_suspect(
                    instruction,
                    used,
                    only_suspect(Context::of(&frames, &memory)?, used, &search.found)?,
                ),
            }
        });
        Some(sightings.collect())
    }
}

/// Each further step costs more, and is taken only while some address has no size.
fn widen<'a>(
    search: &mut Search<'a>,
    contexts: &[Context<'a>],
    uses: &[Use],
    size_of_block: &impl Fn(u64) -> Option<u64>,
) {
    let is_open = |search: &Search| {
        uses.iter().any(|&it| choose(&search.found, it, size_of_block).is_none_or(|it| it.whole.bytes.is_none()))
    };
    search.run();
    if is_open(search) {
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
    if is_open(search) {
        search.run_through_tables(size_of_block);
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
