//! The frames of a CPython thread.

mod awaits;
mod code;
mod layout;
mod lines;
#[cfg(test)]
mod tests;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use stallscope_evidence::{SourceFrame, Unread};

use crate::Peek;
use crate::memory::Remembering;
use awaits::{Awaits, Types};
use code::{Code, Codes};
use layout::Layout;

/// `Python::new` takes the addresses of these.
pub const EXPORTS: [&str; 2] = ["_PyRuntime", "Py_Version"];
/// Each frame costs the program two reads' worth of time.
pub const DEEPEST: usize = 128;
const MOST_THREADS: usize = 4096;
/// glibc and musl keep a thread's TID at these offsets from its `pthread_t`, on x86-64 and on arm64.
const TID_OFFSETS: [u64; 2] = if cfg!(target_arch = "x86_64") { [720, 48] } else { [208, 32] };

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stack {
    /// The innermost comes first. Each group is run by one native frame of the interpreter.
    pub groups: Vec<Vec<SourceFrame>>,
    pub is_collecting: bool,
    /// Whether it goes on beyond `DEEPEST` frames.
    pub is_cut: bool,
}

pub struct Python {
    layout: Layout,
    runtime: u64,
    codes: Codes,
    types: Types,
    /// By TID, this is each thread's state and the ID that it had there.
    threads: HashMap<u32, (u64, u64)>,
    /// In the stack that was read last, this frame started an event loop.
    starter: Option<u64>,
}

impl Python {
    /// Before 3.11 only the name of the interpreter's file gives its version.
    pub fn new(memory: &impl Peek, [runtime, version]: [Option<u64>; 2], file_name: &str) -> Result<Self, Unread> {
        let runtime = runtime.ok_or(Unread::Embedded)?;
        memory.word(runtime, 0).ok_or(Unread::Refused)?;
        let exported = version.and_then(|address| memory.array(address, 0)).map(|[_, _, minor, major]| (major, minor));
        let version = exported.or_else(|| version_in(file_name)).ok_or(Unread::Layout)?;
        Ok(Self {
            layout: Layout::of(memory, runtime, version)?,
            runtime,
            codes: Codes::default(),
            types: Types::default(),
            threads: HashMap::default(),
            starter: None,
        })
    }

    /// The thread must stand still meanwhile. `tid` is its ID in its own namespace. One that runs no script has an empty
    /// stack, and a reading that is torn gives none.
    pub fn stack(&mut self, memory: &impl Peek, tid: u32) -> Option<Stack> {
        self.codes.take_new();
        let stack = self.read_stack(memory, tid);
        let mut new = self.codes.take_new();
        // A thread that ran on may have freed a code object before we read its name, which is then another's.
        if new.is_empty() || stack.is_some() && self.read_stack(memory, tid) == stack {
            return stack;
        }
        new.append(&mut self.codes.take_new());
        self.codes.forget(&new);
        None
    }

    fn read_stack(&mut self, memory: &impl Peek, tid: u32) -> Option<Stack> {
        let layout = self.layout;
        let length = layout.thread_id.max(layout.thread_frame).max(layout.thread_interpreter) + 8;
        let read = |&(address, id): &(u64, u64)| {
            let state = memory.bytes(address, 0, length).filter(|state| state.word(0, layout.thread_id) == Some(id))?;
            let frame = state.word(0, layout.thread_frame)?;
            let frame = layout.c_frame_frame.map_or(Some(frame), |offset| memory.word(frame, offset))?;
            (frame != 0).then_some((frame, state.word(0, layout.thread_interpreter)?))
        };
        let found = self.threads.get(&tid).and_then(read).or_else(|| {
            if self.threads.len() >= 4 * MOST_THREADS {
                self.threads.clear();
            }
            // The newest come first. Those on the way are kept, or finding each of many would take a search of them all.
            let states =
                states_in(memory, &layout, self.runtime).inspect(|&(own, state)| _ = self.threads.insert(own, state));
            // A thread has a state in each interpreter that it has entered.
            states.filter(|(own, _)| *own == tid).find_map(|(_, state)| read(&state))
        });
        let Some((frame, interpreter)) = found else { return Some(Stack::default()) };
        let stack = self.follow(&Remembering::new(memory), frame)?;
        Some(Stack { is_collecting: self.is_collecting(memory, interpreter) == Some(true), ..stack })
    }

    /// As `stack`, for a thread that is blocked. If it is an idle event loop, the frames of its main task come first.
    pub fn stack_of_blocked(&mut self, memory: &impl Peek, tid: u32) -> Option<Stack> {
        // Another thread may be collecting meanwhile.
        let mut stack = Stack { is_collecting: false, ..self.stack(memory, tid)? };
        let innermost = stack.groups.first_mut()?;
        let is_idle = innermost
            .first()?
            .file
            .as_ref()
            .is_some_and(|it| it.ends_with("/selectors.py") || it.ends_with("/asyncio/runners.py"));
        if let Some(starter) = self.starter.filter(|_| is_idle) {
            let layout = &self.layout;
            let frames = Awaits { memory, layout, types: &self.types }.frames_under(starter).into_iter();
            let sources = frames.map_while(|at| {
                source_of(memory, layout, &mut self.codes, &memory.bytes(at, 0, layout.frame_bytes())?)
            });
            innermost.splice(..0, Vec::from_iter(sources).into_iter().rev());
        }
        Some(stack)
    }

    fn follow(&mut self, memory: &impl Peek, mut address: u64) -> Option<Stack> {
        const FIRST_OWNER_THAT_IS_C: u8 = 3;
        self.starter = None;
        let (layout, mut stack, mut group, mut depth) = (&self.layout, Stack::default(), Vec::new(), 0);
        while address != 0 && depth < DEEPEST {
            let frame = memory.bytes(address, 0, layout.frame_bytes())?;
            let kind = frame.byte(0, layout.frame_kind)?;
            let stands_for_c = layout.minor > 11 && kind >= FIRST_OWNER_THAT_IS_C;
            if !stands_for_c {
                let source = source_of(memory, layout, &mut self.codes, &frame)?;
                let (function, file) = (source.function.as_deref()?, source.file.as_deref()?);
                self.starter = self.starter.or(awaits::starts_main_task(function, file).then_some(address));
                // The interpreter has a few frames of its own, as the one that ends a call of `__init__`.
                group.extend((function != file || layout.minor < 13).then_some(source));
            }
            depth += usize::from(!stands_for_c || group.is_empty());
            if (stands_for_c || layout.minor < 11 || layout.minor == 11 && kind != 0) && !group.is_empty() {
                stack.groups.push(std::mem::take(&mut group));
            }
            address = frame.word(0, layout.frame_previous)?;
        }
        stack.groups.extend((!group.is_empty()).then_some(group));
        (!stack.groups.is_empty()).then_some(Stack { is_cut: address != 0, ..stack })
    }

    fn is_collecting(&self, memory: &impl Peek, interpreter: u64) -> Option<bool> {
        let is_set = memory.int(interpreter, self.layout.interpreter_collecting)? == 1;
        // A patched build may have its collector elsewhere.
        let is_there = |(pointer, first)| memory.word(interpreter, pointer) == Some(interpreter.wrapping_add(first));
        Some(is_set && self.layout.interpreter_generation.is_none_or(is_there))
    }
}

/// Returns each thread's TID, with its state and the ID that it has there.
fn states_in(memory: &impl Peek, layout: &Layout, runtime: u64) -> impl Iterator<Item = (u32, (u64, u64))> {
    let list = move |owner: u64, first: u64, next: u64| {
        let link = move |from: u64, offset: u64| memory.word(from, offset).filter(|&address| address != 0);
        std::iter::successors(link(owner, first), move |&address| link(address, next)).take(MOST_THREADS)
    };
    let interpreters = list(runtime, layout.runtime_interpreters, layout.interpreter_next);
    let states =
        interpreters.flat_map(move |it| list(it, layout.interpreter_threads, layout.thread_next)).take(MOST_THREADS);
    states.filter_map(|state| Some((state, memory.word(state, layout.thread_id)?))).flat_map(|(state, id)| {
        let tids = match layout.minor {
            ..=10 => TID_OFFSETS.map(|offset| memory.int(id, offset).map(|tid| tid as u32)),
            _ => [id.try_into().ok(), None],
        };
        tids.into_iter().flatten().map(move |tid| (tid, (state, id)))
    })
}

fn source_of(memory: &impl Peek, layout: &Layout, codes: &mut Codes, frame: &[u8]) -> Option<SourceFrame> {
    const TAG_BITS: u64 = 3;
    let address = frame.word(0, layout.frame_code)? & !TAG_BITS;
    let code = codes.at(memory, layout, address)?;
    let line = lines::line_at(&code.lines, offset_in(memory, layout, frame, code, address)?);
    Some(SourceFrame { function: Some(code.function.clone()), file: Some(code.file.clone()), line, outlined: false })
}

/// Returns how far into its bytecode a frame has got, in bytes. It fails if the frame is not of that code.
fn offset_in(memory: &impl Peek, layout: &Layout, frame: &[u8], code: &Code, code_address: u64) -> Option<u32> {
    if layout.minor < 11 {
        let index = frame.int(0, layout.frame_instruction).filter(|index| (-1..1 << 24).contains(index))?;
        return Some(index.max(0) as u32 * if layout.minor == 10 { 2 } else { 1 });
    }
    let start = match layout.bytecode_copies {
        Some((index, list)) => {
            memory.word(code.fields.word(0, list)?, 8 + 8 * u64::from(frame.int(0, index)? as u32))?
        }
        None => code_address.wrapping_add(layout.code_end),
    };
    // A frame that has yet to start points just before its code.
    let offset = frame.word(0, layout.frame_instruction)?.wrapping_sub(start) as i64;
    let length = code.fields.word(0, layout.object_size)?.saturating_mul(2).min(u32::MAX.into());
    (-2..=length as i64).contains(&offset).then_some(offset.max(0) as u32)
}

fn version_in(file_name: &str) -> Option<(u8, u8)> {
    let (major, rest) = file_name.split_once("python")?.1.split_once('.')?;
    Some((major.parse().ok()?, rest.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()?))
}
