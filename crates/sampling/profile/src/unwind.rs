//! Walks a copy of a thread's stack by `.eh_frame`. Where there is none it goes by Go's table, by the code itself, or by
//! frame pointers.

use std::rc::Rc;
use std::sync::Arc;

use framehop::aarch64::{CacheAarch64, PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64};
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, FrameAddress, Unwinder as _};
use stallscope_disasm::FrameLayout;
use stallscope_evidence::{Frame, Mapping, ModuleId, SourceFrame};
use stallscope_inspect::hotspot::{Position, Unwound};
use stallscope_machine::Arch;

use crate::Library;

const DEEPEST_STACK: usize = 64;
const MOST_GUESSES: usize = 4;
const MOST_LAYOUTS: usize = 1 << 16;

/// Every module gets a range of its own in one made-up address space, so that all processes
/// share one unwinder and its cache, wherever they load the module.
const MODULE_SPAN: u64 = 1 << 32;

/// The registers that unwinding needs; 0 where they are unknown.
#[derive(Clone, Copy, Debug, Default)]
pub struct UnwindStart {
    pub ip: u64,
    pub stack_pointer: u64,
    pub frame_pointer: u64,
    pub link_register: u64,
    /// Whether the frame pointer must be looked for on the stack, should a frame need it.
    pub lacks_frame_pointer: bool,
}

/// The bytes from the stack pointer up.
pub type StackCopy<'a> = &'a [u8];

pub(crate) struct Unwinder {
    of_arch: ArchUnwinder,
    /// These modules have been given to it, if they have tables.
    loaded: foldhash::HashSet<ModuleId>,
    layouts: foldhash::HashMap<(Frame, u64), Option<FrameLayout>>,
}

enum ArchUnwinder {
    X86_64(UnwinderX86_64<Arc<[u8]>>, CacheX86_64),
    Arm64(UnwinderAarch64<Arc<[u8]>>, CacheAarch64),
}

impl UnwindStart {
    /// None for 32-bit code, or if a register that is needed was not sampled.
    pub(crate) fn of_registers(arch: Arch, sampled: stallscope_perf_data::Registers) -> Option<Self> {
        let get = |ours: usize| sampled.get(crate::registers::numbers(arch).nth(ours)?);
        Some(Self {
            ip: get(arch.register_count()).filter(|_| sampled.is_64_bit)?,
            stack_pointer: get(arch.stack_pointer())?,
            frame_pointer: get(arch.frame_pointer())?,
            link_register: if arch == Arch::Arm64 { get(30)? } else { 0 },
            lacks_frame_pointer: false,
        })
    }

    pub(crate) fn of_sample(arch: Arch, ip: u64, registers: &[u64]) -> Self {
        let link_register = if arch == Arch::Arm64 { registers[30] } else { 0 };
        Self {
            ip,
            stack_pointer: registers[arch.stack_pointer()],
            frame_pointer: registers[arch.frame_pointer()],
            link_register,
            lacks_frame_pointer: false,
        }
    }

    /// /proc shows only these two registers of a blocked thread.
    pub fn of_blocked(ip: u64, stack_pointer: u64) -> Self {
        Self { ip, stack_pointer, lacks_frame_pointer: true, ..Self::default() }
    }
}

impl Unwinder {
    pub fn new(arch: Arch) -> Self {
        let of_arch = match arch {
            Arch::X86_64 => ArchUnwinder::X86_64(UnwinderX86_64::new(), CacheX86_64::new()),
            Arch::Arm64 => ArchUnwinder::Arm64(UnwinderAarch64::new(), CacheAarch64::new()),
        };
        Self { of_arch, loaded: Default::default(), layouts: Default::default() }
    }

    /// A module's tables are read when a stack first passes through it.
    fn load(&mut self, id: ModuleId, library: &Library) {
        let Some(tables) = self.loaded.insert(id).then(|| library.unwind_tables(id)).flatten() else { return };
        let (eh_frame_hdr_svma, eh_frame_hdr) = tables.eh_frame_hdr.clone().unzip();
        let (eh_frame_svma, eh_frame) = Some(tables.eh_frame.clone()).unzip();
        let sections = ExplicitModuleSectionInfo {
            eh_frame_svma,
            eh_frame,
            eh_frame_hdr_svma,
            eh_frame_hdr,
            ..Default::default()
        };
        let base = shared_address(Frame { module: id, address: 0 });
        let module = framehop::Module::new(String::new(), base..base + MODULE_SPAN, base, sections);
        match &mut self.of_arch {
            ArchUnwinder::X86_64(unwinder, _) => unwinder.add_module(module),
            ArchUnwinder::Arm64(unwinder, _) => unwinder.add_module(module),
        }
    }
}

fn shared_address(frame: Frame) -> u64 {
    (frame.module.index() as u64 + 1) * MODULE_SPAN + frame.address % MODULE_SPAN
}

/// Later mappings replace earlier ones at the same address.
pub(crate) fn locate(mappings: &[Mapping], address: u64) -> Option<Frame> {
    let mapping = mappings.iter().rev().find(|mapping| (mapping.start..mapping.end).contains(&address))?;
    Some(Frame { module: mapping.module, address: address.wrapping_sub(mapping.bias) })
}

/// A frame of a live process.
pub(crate) struct Found {
    /// It is as mapped. For a caller it is the last byte of its call.
    pub address: u64,
    pub frame: Frame,
    /// A virtual machine knows these for the code that it generated.
    pub methods: Option<Rc<[SourceFrame]>>,
}

/// Returns the frames innermost first. `ask_runtime` is tried on each frame in generated code.
pub(crate) fn unwind(
    library: &Library,
    unwinder: &mut Unwinder,
    mappings: &[Mapping],
    mut walk: Walk,
    mut ask_runtime: impl FnMut(&Walk) -> Option<Unwound>,
) -> Vec<Found> {
    let steps = std::iter::from_fn(move || {
        let address = walk.address?;
        let frame = locate(mappings, address)?;
        if let Some(Unwound { methods, caller }) =
            library.entries[frame.module.index()].module.generated.then(|| ask_runtime(&walk)).flatten()
        {
            walk.go_to(caller);
            return Some(Found { address, frame, methods: Some(methods) });
        }
        let before = (walk.lacks_frame_pointer && cfg!(target_arch = "x86_64")).then(|| walk.clone());
        walk.leave(frame, unwinder, library);
        if let Some(before) = before.filter(|before| walk.address.is_none() && before.x86_64.bp() == 0) {
            let mut guesses = before.with_frame_pointers(mappings).take(MOST_GUESSES).map(|mut guess| {
                guess.leave(frame, unwinder, library);
                (guess.clone().goes_on(unwinder, library, mappings), guess)
            });
            walk = guesses.find(|(goes_on, _)| *goes_on).map_or(walk.clone(), |(_, guess)| guess);
        }
        Some(Found { address, frame, methods: None })
    });
    steps.take(DEEPEST_STACK).collect()
}

/// A way up a stack, for as far as its copy reaches.
#[derive(Clone)]
pub(crate) struct Walk<'a> {
    /// The mapped address in the current frame: for a caller, the last byte of its call.
    pub address: Option<u64>,
    is_innermost: bool,
    lacks_frame_pointer: bool,
    stack: StackCopy<'a>,
    stack_start: u64,
    x86_64: UnwindRegsX86_64,
    arm64: UnwindRegsAarch64,
}

impl<'a> Walk<'a> {
    pub fn new(start: UnwindStart, stack: StackCopy<'a>) -> Self {
        let UnwindStart { ip, stack_pointer, frame_pointer, link_register, lacks_frame_pointer } = start;
        let x86_64 = UnwindRegsX86_64::new(ip, stack_pointer, frame_pointer);
        let user_addresses = PtrAuthMask::from_max_known_address((1 << 48) - 1);
        let arm64 =
            UnwindRegsAarch64::new_with_ptr_auth_mask(user_addresses, link_register, stack_pointer, frame_pointer);
        Self {
            address: Some(ip),
            is_innermost: true,
            lacks_frame_pointer,
            stack,
            stack_start: stack_pointer,
            x86_64,
            arm64,
        }
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.wrapping_sub(self.stack_start)).ok()?;
        self.stack.get(offset..)?.first_chunk().map(|word| u64::from_le_bytes(*word))
    }

    pub fn position(&self, arch: Arch) -> Position {
        let (ip, is_innermost) =
            (self.address.unwrap_or(0).wrapping_add((!self.is_innermost).into()), self.is_innermost);
        let (stack_pointer, frame_pointer, link_register) = match arch {
            Arch::X86_64 => (self.x86_64.sp(), self.x86_64.bp(), 0),
            Arch::Arm64 => (self.arm64.sp(), self.arm64.fp(), self.arm64.lr()),
        };
        Position { ip, stack_pointer, frame_pointer, link_register, is_innermost }
    }

    /// With None it ends.
    fn go_to(&mut self, caller: Option<Position>) {
        (self.address, self.is_innermost) = (caller.map(|caller| caller.ip.wrapping_sub(1)), false);
        let Some(Position { ip, stack_pointer, frame_pointer, .. }) = caller else { return };
        self.x86_64 = UnwindRegsX86_64::new(ip, stack_pointer, frame_pointer);
        self.arm64.set_lr(ip);
        self.arm64.set_sp(stack_pointer);
        self.arm64.set_fp(frame_pointer);
    }

    fn caller_by(&self, FrameLayout { return_address, saved_frame_pointer }: FrameLayout) -> Option<Position> {
        let at = self.position(Arch::X86_64);
        let slot = at.stack_pointer.checked_add(return_address)?;
        let frame_pointer =
            saved_frame_pointer.and_then(|it| self.word(at.stack_pointer.wrapping_add(it))).unwrap_or(at.frame_pointer);
        Some(Position { ip: self.word(slot)?, stack_pointer: slot.checked_add(8)?, frame_pointer, ..at })
    }

    /// Go gives its smallest functions no frame pointer, but its table has the size of every frame.
    fn caller_in_go(&self, arch: Arch, frame_bytes: u64) -> Option<Position> {
        let at = self.position(arch);
        let end = at.stack_pointer.checked_add(frame_bytes)?;
        Some(match (arch, frame_bytes) {
            (Arch::X86_64, 0) => Position { ip: self.word(end)?, stack_pointer: end.checked_add(8)?, ..at },
            (Arch::X86_64, _) => Position {
                ip: self.word(end)?,
                stack_pointer: end.checked_add(8)?,
                frame_pointer: self.word(end.wrapping_sub(8))?,
                ..at
            },
            (Arch::Arm64, 0) => Some(Position { ip: at.link_register, ..at }).filter(|_| at.is_innermost)?,
            (Arch::Arm64, _) => Position {
                ip: self.word(at.stack_pointer)?,
                stack_pointer: end,
                frame_pointer: end.wrapping_sub(8),
                ..at
            },
        })
    }

    /// Returns it with each frame pointer that it may have on x86-64. One points just below its frame's return address.
    fn with_frame_pointers(self, mappings: &[Mapping]) -> impl Iterator<Item = Self> {
        let start = self.x86_64.sp();
        let above = self.stack.get(start.wrapping_sub(self.stack_start) as usize..).unwrap_or_default();
        let words = above.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).skip(1);
        (start..).step_by(8).zip(words).filter(|&(_, word)| locate(mappings, word).is_some()).map(
            move |(address, _)| {
                let mut guess = self.clone();
                guess.x86_64.set_bp(address);
                guess
            },
        )
    }

    /// Whether it leads to two more callers. An old return address that was left on the stack seldom does.
    fn goes_on(mut self, unwinder: &mut Unwinder, library: &Library, mappings: &[Mapping]) -> bool {
        (0..3).all(|_| {
            let frame = self.address.and_then(|address| locate(mappings, address));
            frame.map(|frame| self.leave(frame, unwinder, library)).is_some()
        })
    }

    /// Goes to the caller. `frame` is where `address` lies.
    pub fn leave(&mut self, frame: Frame, unwinder: &mut Unwinder, library: &Library) {
        if let Some(frame_bytes) = library.go_table(frame.module).and_then(|go| go.frame_bytes_at(frame.address)) {
            let arch = if matches!(unwinder.of_arch, ArchUnwinder::X86_64(..)) { Arch::X86_64 } else { Arch::Arm64 };
            return self.go_to(self.caller_in_go(arch, frame_bytes));
        }
        let next = frame.address.wrapping_add((!self.is_innermost).into());
        if unwinder.layouts.len() > MOST_LAYOUTS {
            unwinder.layouts.clear();
        }
        if let Some(layout) =
            *unwinder.layouts.entry((frame, next)).or_insert_with(|| library.layout_without_tables(frame, next))
        {
            return self.go_to(self.caller_by(layout));
        }
        unwinder.load(frame.module, library);
        let mut read = |address: u64| {
            let offset = usize::try_from(address.wrapping_sub(self.stack_start)).map_err(drop)?;
            self.stack.get(offset..).and_then(<[u8]>::first_chunk).map(|word| u64::from_le_bytes(*word)).ok_or(())
        };
        let address = match FrameAddress::from_return_address(shared_address(frame) + 1) {
            Some(return_address) if !self.is_innermost => return_address,
            _ => FrameAddress::from_instruction_pointer(shared_address(frame)),
        };
        let caller = match &mut unwinder.of_arch {
            ArchUnwinder::X86_64(unwinder, cache) => unwinder.unwind_frame(address, &mut self.x86_64, cache, &mut read),
            ArchUnwinder::Arm64(unwinder, cache) => unwinder.unwind_frame(address, &mut self.arm64, cache, &mut read),
        };
        self.address = caller.ok().flatten().map(|return_address| return_address.wrapping_sub(1));
        self.is_innermost = false;
    }
}
