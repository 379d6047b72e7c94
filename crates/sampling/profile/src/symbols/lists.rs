//! Symbols that come as text: the kernel's kallsyms, and the perf maps of JIT compilers.

use std::io::{BufRead, BufReader, Read};

use super::table::SymbolTable;

/// A long-lived JVM's map reaches tens of megabytes.
const LARGEST_LIST: u64 = 512 << 20;
const LONGEST_LINE: u64 = 1 << 16;
/// kallsyms gives no sizes, and no function in the kernel is longer.
const LONGEST_KERNEL_FUNCTION: u64 = 1 << 17;

/// Lines of `START SIZE NAME`, in hex.
pub fn read_perf_map(file: impl Read) -> SymbolTable {
    let mut table = SymbolTable::default();
    each_line(file, |start, size, name| {
        if let Some(size) = hex(size).filter(|_| !name.is_empty()) {
            table.add_function(start..start.saturating_add(size), name);
        }
    });
    table.prefer_latest();
    table
}

/// The lines of a perf map that name code, and nothing else that the file may hold.
pub(crate) fn copy_perf_map(file: impl Read) -> String {
    let mut copy = String::new();
    each_line(file, |start, size, name| copy.extend(hex(size).map(|size| format!("{start:x} {size:x} {name}\n"))));
    copy
}

/// Lines of `ADDRESS TYPE NAME [MODULE]`. Also returns the address of `anchor`. Where the kernel
/// hides its addresses they are all 0, and the table is empty.
pub fn read_kallsyms(file: impl Read, anchor: &str) -> (SymbolTable, Option<u64>) {
    let (mut table, mut anchor_address) = (SymbolTable::default(), None);
    each_line(file, |start, kind, rest| {
        let name = rest.split([' ', '\t']).next().unwrap_or_default();
        anchor_address = anchor_address.or((name == anchor && start != 0).then_some(start));
        let is_label = name.starts_with("__pfx_") || name.starts_with('$');
        if matches!(kind, "t" | "T" | "w" | "W") && start != 0 && !is_label {
            table.add_function(start..start.saturating_add(LONGEST_KERNEL_FUNCTION), name);
        }
    });
    table.prefer_public_names();
    (table, anchor_address)
}

fn each_line(file: impl Read, mut visit: impl FnMut(u64, &str, &str)) {
    let (mut reader, mut bytes) = (BufReader::with_capacity(1 << 16, file.take(LARGEST_LIST)), Vec::new());
    while reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes).is_ok_and(|length| length > 0) {
        let line = String::from_utf8_lossy(&bytes);
        let (first, rest) = first_word(line.trim_start_matches('\u{feff}'));
        let (second, rest) = first_word(rest);
        if let Some(start) = hex(first) {
            visit(start, second, rest.trim_ascii());
        }
        bytes.clear();
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.trim_ascii_start().split_once([' ', '\t']).unwrap_or_default()
}

fn hex(word: &str) -> Option<u64> {
    u64::from_str_radix(word.strip_prefix("0x").or(word.strip_prefix("0X")).unwrap_or(word), 16).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn name_at(table: &SymbolTable, address: u64) -> Option<&str> {
        table.function_at(address).map(|symbol| symbol.name)
    }

    #[test]
    fn a_kernel_function_reaches_to_the_next_and_hidden_addresses_name_nothing() {
        let text = "1000 T _text\n1000 T start\n1030 t __pfx_fault\n1040 t fault\t[ext4]\n1050 D data\n";
        let (table, anchor) = read_kallsyms(text.as_bytes(), "_text");
        assert_eq!(
            (name_at(&table, 0x102f), name_at(&table, 0x1040), anchor),
            (Some("start"), Some("fault"), Some(0x1000))
        );
        assert!(read_kallsyms("0000 T _text\n0000 T start\n".as_bytes(), "_text").0.is_empty());
    }

    #[test]
    fn a_later_line_wins_wherever_it_overlaps() {
        let table = read_perf_map("100 100 old\n180 10 inside\n90 f8 new\n300 0 empty\n".as_bytes());
        let names = [0x90, 0x100, 0x187, 0x188, 0x190, 0x300].map(|address| name_at(&table, address));
        assert_eq!(names, [Some("new"), Some("new"), Some("new"), Some("inside"), Some("old"), None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_spelling_of_a_map_gives_the_latest_name(
            start in 1..u64::MAX / 2,
            prefix in "|0x|0X",
            gap in " |  |\t",
            end in "\n|\r\n|\n\n",
            title in "|\u{feff}|Symbols of a run\n",
        ) {
            let line = |name: &str| format!("{prefix}{start:X}{gap}{prefix}1a{gap}{name}{end}");
            let table = read_perf_map(format!("{title}{}{}", line("old"), line("JS:*run a.js:3")).as_bytes());
            prop_assert_eq!((name_at(&table, start + 0x19), name_at(&table, start + 0x1a)), (Some("JS:*run a.js:3"), None));
        }
    }
}
