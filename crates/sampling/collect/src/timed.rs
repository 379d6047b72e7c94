//! The samples of our own timers.

use stallscope_evidence::{Context, ThreadId};
use stallscope_machine::Arch;
use stallscope_perf_data::{Attr, Mode, Raw, Sample, flag, kind, sample_bit};
use stallscope_perf_sys::Timer;
use stallscope_profile::{RawSample, registers};

const STACK_BYTES: u32 = 8192;

pub(crate) struct Timed {
    /// It is on the monotonic clock.
    pub time_ns: u64,
    pub pid: u32,
    pub tid: u32,
    pub context: Context,
    pub ip: u64,
    registers: Box<[u64]>,
    stack: Vec<u8>,
}

pub(crate) fn layout() -> Attr {
    let sample_type = sample_bit::TID | sample_bit::TIME | sample_bit::REGS_USER | sample_bit::STACK_USER;
    Attr { sample_type, flags: flag::SAMPLE_ID_ALL, user_registers: registers::mask(Arch::HOST), ..Attr::default() }
}

/// Returns a timer with that layout, which has yet to get a period.
pub(crate) fn timer() -> Timer {
    let Attr { sample_type, user_registers, .. } = layout();
    Timer { sample_type, user_registers, stack_bytes: STACK_BYTES, ..Timer::default() }
}

impl Timed {
    /// Returns None for any other record, and for a sample of 32-bit code.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let raw = Raw::first_of(bytes).filter(|raw| raw.kind == kind::SAMPLE)?;
        let Sample { time_ns, pid, tid, mode, user_registers, stack, .. } = Sample::parse(raw, &layout())?;
        let (ip, registers) = registers::general(Arch::HOST, user_registers?)?;
        let context = if mode == Mode::User { Context::User } else { Context::Kernel };
        Some(Self { time_ns, pid, tid, context, ip, registers, stack: stack.to_vec() })
    }

    /// `time_ns` is on the recording's clock.
    pub fn as_raw(&self, time_ns: u64, thread: ThreadId) -> RawSample<'_> {
        let Self { pid, context, ip, ref registers, ref stack, .. } = *self;
        RawSample { time_ns, running_ns: None, pid, thread, context, ip, registers: registers.clone(), stack }
    }
}
