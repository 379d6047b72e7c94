//! The flags of `record`, which keep perf's names and meanings.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, value_parser};
use stallscope_perf_data::branch_bit;
use stallscope_pmu::CallGraph;

use crate::flags::{Metrics, Modes, Whose, parse_positive_time};

const EXAMPLES: &str = "Examples:
  stallscope record -- ./program args                     then `stallscope report`
  stallscope record --call-graph dwarf -- ./program       with callers; -g needs frame pointers
  stallscope record -g -p 1234 --duration 10s             a running process
  stallscope record --mem -- ./program                    loads and stores, for `report --mem`
  stallscope record -M ipc -- ./program                   IPC for each function";

const EVENTS: &str = "Events";
const CONTENT: &str = "What a sample holds";
const TARGET: &str = "What to sample";
const OUTPUT: &str = "Output";

#[derive(Args)]
#[command(before_help = EXAMPLES, args_override_self = true, arg_required_else_help = true)]
#[command(override_usage = "stallscope record [OPTIONS] [--] [COMMAND]...")]
pub struct Record {
    /// The program to run, and its arguments. With another target, it sets how long to sample
    #[arg(trailing_var_arg = true)]
    pub command: Vec<OsString>,

    /// Events in perf's syntax, such as cycles:pp or '{cycles,instructions}:S' [default: cycles, else a timer]
    #[arg(short, long, value_name = "LIST", help_heading = EVENTS)]
    pub event: Vec<String>,
    /// Samples a second, or `max` [default: 4000]
    #[arg(short = 'F', long, value_name = "N", value_parser = parse_frequency, help_heading = EVENTS)]
    pub freq: Option<u64>,
    /// Sample once in N events instead
    #[arg(short, long, value_name = "N", conflicts_with = "freq", value_parser = value_parser!(u64).range(1..1 << 63), help_heading = EVENTS)]
    pub count: Option<u64>,
    /// Also sample loads and stores, with PEBS or IBS; without those, addresses come from registers
    #[arg(long, help_heading = EVENTS)]
    pub mem: bool,
    /// Also sum the time off the CPU: by stack, by waker and in the run queue
    #[arg(long, help_heading = EVENTS)]
    pub off_cpu: bool,
    #[command(flatten, next_help_heading = EVENTS)]
    pub modes: Modes,
    #[command(flatten, next_help_heading = "Metrics, which become columns of the report")]
    pub metrics: Metrics,

    /// Call stacks, by frame pointers
    #[arg(short = 'g', help_heading = CONTENT)]
    pub stacks: bool,
    /// Call stacks by fp, by dwarf[,BYTES] from a copy of the stack, or by lbr
    #[arg(long, value_name = "METHOD", value_parser = parse_call_graph, help_heading = CONTENT)]
    pub call_graph: Option<CallGraph>,
    /// The data address, and where the data came from
    #[arg(short, long, help_heading = CONTENT)]
    pub data: bool,
    /// The weight, such as a load's latency
    #[arg(short = 'W', long, help_heading = CONTENT)]
    pub weight: bool,
    /// The latest taken branches
    #[arg(short, long, help_heading = CONTENT)]
    pub branch_any: bool,
    /// Only some branches, such as any_call,u
    #[arg(short = 'j', long, value_name = "LIST", value_parser = parse_branches, conflicts_with = "branch_any", help_heading = CONTENT)]
    pub branch_filter: Option<u64>,
    /// Leave out the registers, which show working sets and access patterns
    #[arg(long, help_heading = CONTENT)]
    pub no_registers: bool,
    // Every sample has these.
    #[arg(long, hide = true)]
    sample_cpu: bool,
    #[arg(short = 'T', long, hide = true)]
    timestamp: bool,

    #[command(flatten, next_help_heading = TARGET)]
    pub whose: Whose,
    /// Stop sampling after this long, such as 500ms or 30s, and let the program run on
    #[arg(long, value_name = "TIME", value_parser = parse_positive_time, help_heading = TARGET)]
    pub duration: Option<Duration>,

    /// An existing file is kept as FILE.old
    #[arg(short, long, value_name = "FILE", default_value = "perf.data", value_parser = crate::rank_files::parser(), help_heading = OUTPUT)]
    pub output: PathBuf,
    /// Compress with zstd, at level 1 to 22
    #[arg(short = 'z', long, value_name = "LEVEL", num_args = 0..=1, require_equals = true, default_missing_value = "1")]
    #[arg(value_parser = value_parser!(i32).range(1..=22), help_heading = OUTPUT)]
    pub compression_level: Option<i32>,
    /// The buffer for each CPU, in pages or as 512K or 8M
    #[arg(short, long, value_name = "SIZE", value_parser = parse_buffer, help_heading = OUTPUT)]
    pub mmap_pages: Option<usize>,
    /// Print only errors and losses
    #[arg(short, long, help_heading = OUTPUT)]
    pub quiet: bool,
}

fn parse_frequency(text: &str) -> Result<u64, &'static str> {
    let number = if text.eq_ignore_ascii_case("max") { Some(u64::MAX) } else { text.parse().ok() };
    number.filter(|&number| number > 0).ok_or("expected a number above 0, or `max`")
}

fn parse_call_graph(text: &str) -> Result<CallGraph, &'static str> {
    const USUAL_STACK_BYTES: u32 = 8192;
    match text.to_lowercase().split(',').map(str::trim).collect::<Vec<_>>()[..] {
        ["fp"] => Ok(CallGraph::FramePointers),
        ["lbr"] => Ok(CallGraph::Branches),
        ["dwarf"] => Ok(CallGraph::Dwarf(USUAL_STACK_BYTES)),
        ["dwarf", bytes] => {
            let bytes = bytes.parse::<u32>().ok().filter(|bytes| (1..=65528).contains(bytes));
            bytes.map(|bytes| CallGraph::Dwarf(bytes.next_multiple_of(8))).ok_or("a stack's copy has up to 65528 bytes")
        }
        _ => Err("expected fp, dwarf, dwarf,BYTES or lbr"),
    }
}

/// In the order of their bits in `branch_sample_type`.
const BRANCH_KINDS: [&str; 19] = [
    "u",
    "k",
    "hv",
    "any",
    "any_call",
    "any_ret",
    "ind_call",
    "abort_tx",
    "in_tx",
    "no_tx",
    "cond",
    "stack",
    "ind_jmp",
    "call",
    "no_flags",
    "no_cycles",
    "save_type",
    "hw_index",
    "priv",
];

fn parse_branches(text: &str) -> Result<u64, String> {
    let bits = text.split(',').try_fold(0, |bits, name| {
        let bit = BRANCH_KINDS.iter().position(|known| known.eq_ignore_ascii_case(name.trim()));
        bit.map(|bit| bits | 1 << bit).ok_or_else(|| format!("`{name}` is none of {}", BRANCH_KINDS.join(", ")))
    })?;
    let levels = branch_bit::USER | branch_bit::KERNEL | branch_bit::HYPERVISOR;
    Ok(if bits & !levels == 0 { bits | branch_bit::ANY } else { bits })
}

fn parse_buffer(text: &str) -> Result<usize, &'static str> {
    let text = text.to_uppercase();
    let (digits, unit) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    let shift = [("", 12), ("B", 0), ("K", 10), ("M", 20), ("G", 30)].into_iter().find(|(name, _)| *name == unit);
    let bytes = digits.parse::<usize>().ok().zip(shift).and_then(|(number, (_, shift))| number.checked_mul(1 << shift));
    bytes
        .filter(|bytes| (1..=1 << 30).contains(bytes))
        .ok_or("expected a number of pages, or a size up to 1G such as 512K")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn branch_filters_are_the_kernels_bits() {
        assert_eq!(parse_branches("any_call,u"), Ok(0x11));
        assert_eq!(parse_branches("K"), Ok(branch_bit::KERNEL | branch_bit::ANY));
        assert_eq!(parse_branches("stack,hw_index"), Ok(branch_bit::CALL_STACK | branch_bit::HW_INDEX));
        assert!(parse_branches("any,calls").is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn sizes_agree_in_every_unit_or_are_refused(pages in 0..600_000usize) {
            let expected = Some(pages << 12).filter(|bytes| (1..=1 << 30).contains(bytes));
            prop_assert_eq!(parse_buffer(&pages.to_string()).ok(), expected);
            prop_assert_eq!(parse_buffer(&format!("{}k", pages * 4)).ok(), expected);
            let is_whole_words = |graph| matches!(graph, CallGraph::Dwarf(bytes @ 8..=65528) if bytes % 8 == 0);
            prop_assert_eq!(parse_call_graph(&format!("DWARF, {pages}")).is_ok_and(is_whole_words), (1..=65528).contains(&pages));
        }
    }
}
