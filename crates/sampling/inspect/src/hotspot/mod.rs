//! Names and unwinds the frames of HotSpot's generated code.
//!
//! A sample has the stack as it was. Code and methods outlast it, so those can be read from the process a moment later.

mod blobs;
mod methods;
mod monitors;
mod stream;
mod structs;

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use stallscope_evidence::{SourceFrame, Unread};

use crate::Peek;
use blobs::Blob;
use methods::Method;
use monitors::Monitors;
pub use structs::EXPORTS;
use structs::Structs;

const OLDEST_VERSION: u64 = 17;
const MOST_KNOWN: usize = 50_000;
/// Code is freed only after a collection has found it on no stack, which takes longer than this.
const TRUSTED_NS: u64 = 20_000_000;
/// A class that is unloaded leaves its methods' addresses to others. That takes a full collection, so it is seldom.
const METHODS_TRUSTED_NS: u64 = 1_000_000_000;
const STUB_FRAME_BYTES: u64 = 256;
/// These are in words below an interpreted frame's pointer. The two architectures keep the bytecode's address apart.
const CALLERS_STACK_SLOT: u64 = 1;
const METHOD_SLOT: u64 = 3;
const BYTECODE_SLOT: u64 = if cfg!(target_arch = "x86_64") { 8 } else { 9 };

/// The registers of a frame.
#[derive(Clone, Copy)]
pub struct Position {
    pub ip: u64,
    pub stack_pointer: u64,
    pub frame_pointer: u64,
    /// On arm64, the innermost frame may have its return address here.
    pub link_register: u64,
    pub is_innermost: bool,
}

pub struct Unwound {
    /// The innermost inlined method comes first. A stub has none.
    pub methods: Rc<[SourceFrame]>,
    pub caller: Option<Position>,
}

struct Known {
    blob: Blob,
    checked_ns: u64,
    frames: HashMap<(u64, bool), Rc<[SourceFrame]>>,
}

pub struct HotSpot {
    structs: Structs,
    skips_zero: bool,
    interpreter: Range<u64>,
    /// By their first address.
    blobs: BTreeMap<u64, Known>,
    methods: HashMap<u64, Rc<Method>>,
    methods_since_ns: u64,
    monitors: Monitors,
}

impl HotSpot {
    /// Returns Ok(None) while the machine is still starting.
    pub fn new(memory: &impl Peek, exports: [Option<u64>; 11]) -> Result<Option<Self>, Unread> {
        memory.word(exports[0].ok_or(Unread::Embedded)?, 0).ok_or(Unread::Refused)?;
        let structs = Structs::read(memory, exports).ok_or(Unread::Layout)?;
        let queue = structs.word(memory, 0, "AbstractInterpreter._code").unwrap_or(0);
        let Some(start) = structs.word(memory, queue, "StubQueue._stub_buffer") else { return Ok(None) };
        let length = structs.int(memory, queue, "StubQueue._buffer_limit").ok_or(Unread::Layout)?;
        match structs.int(memory, 0, "Abstract_VM_Version._vm_major_version").ok_or(Unread::Layout)? {
            version @ ..OLDEST_VERSION => Err(Unread::Version(version.to_string())),
            // The interpreter's room is trimmed once it is written, and Java threads come after that.
            _ if structs
                .word(memory, 0, "ThreadsSMRSupport._java_thread_list")
                .and_then(|it| structs.int(memory, it, "ThreadsList._length"))
                < Some(1) =>
            {
                Ok(None)
            }
            version => Ok(Some(Self {
                skips_zero: version >= 20,
                interpreter: start..start.saturating_add(length),
                monitors: Monitors::new(memory, &structs),
                blobs: BTreeMap::new(),
                methods: HashMap::default(),
                methods_since_ns: 0,
                structs,
            })),
        }
    }

    pub fn heap_limit(&self, memory: &impl Peek) -> Option<u64> {
        memory.word(self.structs.flag(memory, "MaxHeapSize")?, 0)
    }

    /// Returns the class of the object whose monitor a thread waits to enter. `tid` is its ID in its own namespace.
    pub fn awaited_monitor(&mut self, memory: &impl Peek, tid: u32) -> Option<String> {
        self.monitors.awaited_by(memory, &self.structs, tid)
    }

    /// `stack` gives the words of the thread's stack as it was. Returns None outside the code cache.
    pub fn unwind(
        &mut self,
        memory: &impl Peek,
        stack: impl Fn(u64) -> Option<u64>,
        at: Position,
        now_ns: u64,
    ) -> Option<Unwound> {
        let Position { ip, stack_pointer, frame_pointer, link_register, is_innermost } = at;
        let caller = |ip, stack_pointer, frame_pointer| Position {
            ip,
            stack_pointer,
            frame_pointer,
            link_register: 0,
            is_innermost: false,
        };
        let slot = |words: u64| stack(frame_pointer.wrapping_sub(8 * words));
        let below = |end: u64| Some(caller(stack(end.wrapping_sub(8))?, end, stack(end.wrapping_sub(16))?));
        let by_frame_pointer = || below(frame_pointer.wrapping_add(16));
        if self.interpreter.contains(&ip) {
            let frame = slot(METHOD_SLOT)
                .zip(slot(BYTECODE_SLOT))
                .and_then(|(method, at)| self.interpreted(memory, method, at));
            let caller = frame
                .as_ref()
                .and_then(|_| Some(Position { stack_pointer: slot(CALLERS_STACK_SLOT)?, ..by_frame_pointer()? }));
            return Some(Unwound { methods: frame.into_iter().collect(), caller });
        }

        let blob = &self.blob_at(memory, ip, now_ns)?.blob;
        let whole = (blob.frame_bytes > 0).then(|| below(stack_pointer.wrapping_add(blob.frame_bytes))).flatten();
        let is_sure = !is_innermost && blob.frame_bytes > 0;
        // A sample may find a frame half built or half gone, and a stub may have none.
        let unbuilt = match cfg!(target_arch = "x86_64") {
            true => stack(stack_pointer).map(|ip| caller(ip, stack_pointer.wrapping_add(8), frame_pointer)),
            false => Some(caller(link_register, stack_pointer, frame_pointer)),
        };
        // A stub that copies or hashes sets the frame pointer first. Its callers describe no such call, since it never pauses.
        let is_in_stub =
            is_innermost && blob.frame_bytes == 0 && frame_pointer.wrapping_sub(stack_pointer) < STUB_FRAME_BYTES;
        let guesses = match () {
            () if is_sure => [whole, None, None],
            () if blob.frame_bytes == 0 => [unbuilt.filter(|_| is_innermost), by_frame_pointer(), None],
            () if ip < blob.frame_is_whole_from => [unbuilt, below(stack_pointer.wrapping_add(16)), whole],
            () => [whole, unbuilt, below(stack_pointer.wrapping_add(16))],
        };
        let caller =
            guesses.into_iter().flatten().find(|guess| is_sure || self.may_return_to(memory, guess.ip, now_ns));
        let is_compiled = |it: &Known| it.blob.compiled.is_some();
        let of_stub = || {
            by_frame_pointer()
                .filter(|guess| is_in_stub && self.blob_at(memory, guess.ip, now_ns).is_some_and(is_compiled))
        };
        let caller = caller.or_else(of_stub);
        Some(Unwound { methods: self.compiled(memory, ip, !is_innermost).unwrap_or_default(), caller })
    }

    fn may_return_to(&mut self, memory: &impl Peek, ip: u64, now_ns: u64) -> bool {
        self.interpreter.contains(&ip)
            || self
                .blob_at(memory, ip, now_ns)
                .and_then(|it| it.blob.compiled.as_ref())
                .is_some_and(|it| it.may_return_to(ip))
    }

    fn blob_at(&mut self, memory: &impl Peek, ip: u64, now_ns: u64) -> Option<&Known> {
        if now_ns > self.methods_since_ns + METHODS_TRUSTED_NS {
            (self.methods, self.methods_since_ns) = (HashMap::default(), now_ns);
        }
        let found = self.blobs.range_mut(..=ip).next_back().filter(|(_, known)| known.blob.addresses.contains(&ip));
        let is_known = found.is_some_and(|(_, known)| {
            let is_there = now_ns < known.checked_ns + TRUSTED_NS || known.blob.is_still_there(memory, &self.structs);
            known.checked_ns =
                if is_there && now_ns >= known.checked_ns + TRUSTED_NS { now_ns } else { known.checked_ns };
            is_there
        });
        if !is_known {
            let blob = Blob::around(memory, &self.structs, ip)?;
            let Range { start, end } = blob.addresses;
            let replaced = self.blobs.range(..end).rev().take_while(|(_, known)| known.blob.addresses.end > start);
            for start in Vec::from_iter(replaced.map(|(start, _)| *start)) {
                self.blobs.remove(&start);
                self.methods.clear();
            }
            if self.blobs.len() >= MOST_KNOWN {
                self.blobs.clear();
            }
            self.blobs.insert(start, Known { blob, checked_ns: now_ns, frames: HashMap::default() });
        }
        self.blobs.range(..=ip).next_back().map(|(_, known)| known)
    }

    fn compiled(&mut self, memory: &impl Peek, ip: u64, is_return: bool) -> Option<Rc<[SourceFrame]>> {
        let (&start, known) =
            self.blobs.range(..=ip).next_back().filter(|(_, known)| known.blob.addresses.contains(&ip))?;
        if let Some(frames) = known.frames.get(&(ip, is_return)) {
            return Some(Rc::clone(frames));
        }
        let compiled = known.blob.compiled.as_ref()?;
        let (scopes, own) = (compiled.scopes_at(memory, self.skips_zero, ip, is_return), compiled.method);
        let inlined: Option<Rc<[_]>> =
            scopes.iter().map(|&(method, index)| Some(self.method(memory, method)?.frame_at(index))).collect();
        let without_line = || Some([SourceFrame { line: None, ..self.method(memory, own)?.frame_at(0) }].into());
        let frames = inlined.filter(|frames| !frames.is_empty()).or_else(without_line)?;
        self.blobs.get_mut(&start)?.frames.insert((ip, is_return), Rc::clone(&frames));
        Some(frames)
    }

    /// A frame that is still being built has no method whose bytecode it points into.
    fn interpreted(&mut self, memory: &impl Peek, method: u64, bytecode: u64) -> Option<SourceFrame> {
        let method = self.method(memory, method)?;
        let is_inside = method.bytecode.contains(&bytecode)
            || method.bytecode.is_empty() && [0, method.bytecode.start].contains(&bytecode);
        is_inside.then(|| method.frame_at(bytecode.saturating_sub(method.bytecode.start) as i32))
    }

    fn method(&mut self, memory: &impl Peek, address: u64) -> Option<Rc<Method>> {
        if !self.methods.contains_key(&address) {
            let method = Method::read(memory, &self.structs, self.skips_zero, address)?;
            if self.methods.len() >= MOST_KNOWN {
                self.methods.clear();
            }
            self.methods.insert(address, method.into());
        }
        self.methods.get(&address).cloned()
    }
}
