//! Perf maps and kallsyms.
#![no_main]

use stallscope_profile::{read_kallsyms, read_perf_map};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for table in [read_perf_map(bytes), read_kallsyms(bytes, "_text").0] {
        for address in [0, 0x10, 0x1000, u64::MAX - 1, u64::MAX] {
            assert!(table.function_at(address).is_none_or(|symbol| symbol.addresses.contains(&address)));
        }
    }
});
