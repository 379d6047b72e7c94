//! The general registers, between perf's numbering and the order of their encoding in instructions.

use stallscope_machine::Arch;
use stallscope_perf_data::Registers;

/// The general registers and the instruction pointer.
pub const fn mask(arch: Arch) -> u64 {
    match arch {
        Arch::X86_64 => 0xff_01ff,
        Arch::Arm64 => (1 << 33) - 1,
    }
}

/// perf's number for each of our registers, and then for the instruction pointer.
pub(crate) fn numbers(arch: Arch) -> impl Iterator<Item = u32> {
    const X86_64: [u32; 17] = [0, 2, 3, 1, 7, 6, 4, 5, 16, 17, 18, 19, 20, 21, 22, 23, 8];
    (0..=arch.register_count()).map(move |place| if arch == Arch::X86_64 { X86_64[place] } else { place as u32 })
}

/// The instruction pointer and the others. None for 32-bit code, or if any was not sampled.
pub fn general(arch: Arch, sampled: Registers) -> Option<(u64, Box<[u64]>)> {
    let mut all: Vec<u64> = numbers(arch).map(|number| sampled.get(number)).collect::<Option<_>>()?;
    Some((all.pop().filter(|_| sampled.is_64_bit)?, all.into()))
}
