//! Finds where a variable got its room, if the function that allocated it has not yet returned.

use stallscope_disasm::{Function, Home};
use stallscope_evidence::{Allocation, Frame, SourceFrame};
use stallscope_machine::Arch;
use stallscope_runtimes::{RUNTIMES, is_among};

use crate::evaluate::{Place, callee_of};
use crate::search::Candidate;
use crate::stack::dwarf_number;

/// So much of the code after a call is read, to see where its result goes.
const REACH: u64 = 160;

/// The candidates all start at one address.
pub(crate) fn find(arch: Arch, aliases: &[Candidate]) -> Option<Allocation> {
    let by_call = aliases.iter().find_map(|candidate| call(arch, candidate, candidate.slot.as_ref()?));
    // A local container mostly gets its room where it is defined.
    let has_room = |it: &&Candidate| {
        it.path.hops == 0
            && (it.slot.is_none() || it.is_owner && it.path.length() == 0 && it.path.distance < usize::MAX)
    };
    by_call.map(Allocation::Call).or_else(|| aliases.iter().rev().filter(has_room).find_map(definition))
}

fn definition(Candidate { path, .. }: &Candidate) -> Option<Allocation> {
    let entry = path.root.link.read(&path.context.scopes.program).filter(|it| it.tag() == gimli::DW_TAG_variable)?;
    let line = entry.number(gimli::DW_AT_decl_line)?.try_into().ok();
    let file =
        entry.file().or_else(|| path.context.frame().routine.as_ref()?.scopes[0].link.read(entry.program)?.file())?;
    Some(Allocation::Definition(SourceFrame { file: Some(file.into()), line, ..SourceFrame::default() }))
}

/// A variable that is given several blocks has no one such call.
fn call(arch: Arch, Candidate { path, .. }: &Candidate, slot: &Place) -> Option<Frame> {
    let context = path.context;
    let frames = context.frames.iter().filter(|frame| frame.mapping == context.frame().mapping);
    let mut calls = frames.enumerate().flat_map(|(depth, frame)| {
        let allocates = |name: &str| {
            RUNTIMES.iter().any(|it| is_among(name.trim_start_matches("__builtin_"), it.allocator))
                && !name.contains("free")
                && !name.contains("delete")
        };
        let calls = frame.routine.iter().flat_map(|routine| &routine.calls);
        let homes_after = move |after: u64| {
            let code =
                (0..REACH).map_while(|at| context.memory.number((after + at).wrapping_add(frame.mapping.bias), 1));
            Function::decode(arch, after, &Vec::from_iter(code.map(|byte| byte as u8))).homes_of_result()
        };
        calls.filter(move |call| {
            let homes = call.homes_of_block.get_or_init(|| {
                let is_allocation = callee_of(context.scopes, &call.link).is_some_and(|name| allocates(&name));
                if is_allocation { homes_after(call.returns_to) } else { Vec::new() }
            });
            homes.iter().any(|&home| match home {
                Home::Global(address) => slot.address() == Some(address.wrapping_add(frame.mapping.bias)),
                Home::Stack { register, offset } => {
                    let base = dwarf_number(arch, register).and_then(|number| frame.registers[number]);
                    base.is_some_and(|base| slot.address() == Some(base.wrapping_add_signed(offset)))
                }
                Home::Register { register, at } => {
                    let locations = &path.root.locations;
                    let first =
                        locations.at(at).and_then(|it| it.clone().operations(locations.unit.encoding()).next().ok()?);
                    let is_it = |own: gimli::Register| Some(usize::from(own.0)) == dwarf_number(arch, register);
                    depth == 0
                        && path.length() == 0
                        && matches!(first, Some(gimli::Operation::Register { register }) if is_it(register))
                }
            })
        })
    });
    let after = calls.next().filter(|_| calls.next().is_none())?.returns_to;
    Some(Frame { module: context.frame().mapping.module, address: after.checked_sub(1)? })
}
