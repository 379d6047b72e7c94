//! Machine code, as a recording may hold it.
#![no_main]

use stallscope_disasm::{Function, disassemble};
use stallscope_machine::Arch;

libfuzzer_sys::fuzz_target!(|input: (u64, &[u8])| {
    let (start, bytes) = input;
    for arch in [Arch::X86_64, Arch::Arm64] {
        disassemble(arch, start, bytes);
        let function = Function::decode(arch, start, bytes);
        for index in 0..function.instructions.len() {
            function.cycle_through(index);
            function.updates(index);
            function.syscall_number(index);
        }
    }
});
