//! Endless loops with one slow instruction at a known address, each run in a child and watched.

use std::arch::global_asm;
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, fork, getppid};
use stallscope_collect::{Options, SourceChoice, Target};
use stallscope_evidence::Recording;
use stallscope_process::Error;
use stallscope_process::child::allow_tracing_by;

/// The loads go by the top 22 bits of a random number.
const TABLE_WORDS: usize = 1 << 22;
const NOP_BYTES: u64 = if cfg!(target_arch = "x86_64") { 1 } else { 4 };

// Each slow instruction needs the last one's result. Sixteen quick ones follow it, so that few
// samples land just after it by chance.
#[cfg(target_arch = "x86_64")]
global_asm!(
    ".globl stallscope_divide, stallscope_after_divide, stallscope_load, stallscope_after_load, stallscope_loops_end",
    "stallscope_divide: mov ecx, 3",
    "2: bts rax, 63; xor edx, edx; div rcx",
    "stallscope_after_divide: .fill 16, 1, 0x90; jmp 2b",
    "stallscope_load: movabs rcx, 0x5851f42d4c957f2d",
    "3: imul rax, rcx; mov rdx, rax; shr rdx, 42; add rax, [rdi + 8 * rdx]",
    "stallscope_after_load: .fill 16, 1, 0x90; jmp 3b",
    "stallscope_loops_end: ud2",
);
#[cfg(target_arch = "aarch64")]
global_asm!(
    ".globl stallscope_divide, stallscope_after_divide, stallscope_load, stallscope_after_load, stallscope_loops_end",
    ".balign 4",
    "stallscope_divide: mov x2, #3",
    "2: orr x1, x1, #0x8000000000000000; udiv x1, x1, x2",
    "stallscope_after_divide: .fill 16, 4, 0xd503201f; b 2b",
    "stallscope_load: mov x2, #0x7f2d; movk x2, #0x4c95, lsl 16; movk x2, #0xf42d, lsl 32; mov x3, #1",
    "3: madd x1, x1, x2, x3; lsr x4, x1, #42; ldr x3, [x0, x4, lsl 3]",
    "stallscope_after_load: .fill 16, 4, 0xd503201f; b 3b",
    "stallscope_loops_end: udf #0",
);

unsafe extern "C" {
    fn stallscope_divide() -> !;
    fn stallscope_after_divide() -> !;
    fn stallscope_load(table: *const u64) -> !;
    fn stallscope_after_load() -> !;
    fn stallscope_loops_end() -> !;
}

#[derive(Clone, Copy)]
pub(super) enum Loop {
    Divide,
    Load,
}

impl Loop {
    /// Its code, and the two places at which the analysis would blame the slow instruction.
    pub fn addresses(self) -> (Range<u64>, RangeInclusive<u64>) {
        let marks = match self {
            Self::Divide => [stallscope_divide as *const (), stallscope_after_divide as _, stallscope_load as _],
            Self::Load => [stallscope_load as *const (), stallscope_after_load as _, stallscope_loops_end as _],
        };
        let [start, after, end] = marks.map(|mark| mark as u64);
        (start..end, after..=after + NOP_BYTES)
    }

    pub fn watch(self, source: SourceChoice, duration: Duration) -> Result<Recording, Error> {
        let table = vec![1u64; if let Self::Load = self { TABLE_WORDS } else { 0 }];
        // SAFETY: this process has one thread, so the child's copy of it is whole.
        let ForkResult::Parent { child } = unsafe { fork() }? else {
            let _ = nix::sys::prctl::set_pdeathsig(Signal::SIGKILL);
            allow_tracing_by(getppid().as_raw());
            // SAFETY: neither loop returns or writes memory, and the loads stay within the table.
            unsafe {
                match self {
                    Self::Divide => stallscope_divide(),
                    Self::Load => stallscope_load(table.as_ptr()),
                }
            }
        };
        let target = Target::Process(child.as_raw() as u32);
        let watched = stallscope_collect::watch(
            &Options {
                target,
                source: Some(source),
                delay: Duration::ZERO,
                duration: Some(duration),
                wants_waits: true,
                debuginfod: Default::default(),
            },
            &mut |_| {},
        );
        let _ = kill(child, Signal::SIGKILL).and(waitpid(child, None));
        watched.map(|watched| watched.recording)
    }
}
