//! The flags of `stat`, which keep perf's names and meanings.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Args, FromArgMatches, value_parser};

use crate::flags::{Metrics, Modes, Whose, parse_time};

const EXAMPLES: &str = "Examples:
  stallscope stat -- ./program args                          the usual counts
  stallscope stat -e cycles,instructions -r 5 -- ./program   means of five runs
  stallscope stat --td-level 2 -M Cache -- ./program         top-down and cache metrics
  stallscope stat -a -A -I 1000 -x,                          each CPU, each second, as CSV
  stallscope stat --every 1000000:cycles -e instructions -p 1234";

const EVENTS: &str = "Events";
const METRICS: &str = "Metrics";
const TARGET: &str = "What to count";
const TIME: &str = "When to count";
const OUTPUT: &str = "Output";

#[derive(Args)]
#[command(before_help = EXAMPLES, args_override_self = true, group(ArgGroup::new("split")))]
#[command(group(ArgGroup::new("derived").args(["metrics", "metric", "metric_file"]).multiple(true).conflicts_with_all(["every", "null", "no_merge"])))]
#[command(override_usage = "stallscope stat [OPTIONS] [--] [COMMAND]...")]
pub struct Stat {
    /// The program to run, and its arguments. With another target, it sets how long to count
    #[arg(trailing_var_arg = true)]
    pub command: Vec<OsString>,

    /// Events in perf's syntax, such as cycles:u,r1a8,{branches,branch-misses},cpu/event=0xd0,umask=0x21/
    #[arg(short, long, value_name = "LIST", help_heading = EVENTS)]
    pub event: Vec<String>,
    /// Add cache events; twice for TLBs too, three times for prefetches
    #[arg(short, long, action = ArgAction::Count, help_heading = EVENTS)]
    pub detailed: u8,
    /// Count no events, and only take the time
    #[arg(short, long, conflicts_with = "every", help_heading = EVENTS)]
    pub null: bool,
    #[command(flatten, next_help_heading = EVENTS)]
    pub modes: Modes,
    /// Rerun the command in as few passes as it takes to avoid multiplexing
    #[arg(long, requires = "command", conflicts_with_all = ["interval_print", "every", "pid", "tid"], help_heading = EVENTS)]
    pub exact: bool,
    /// Make a missing value an error
    #[arg(long, help_heading = EVENTS)]
    pub strict: bool,

    #[command(flatten, next_help_heading = METRICS)]
    pub metrics: Metrics,
    /// Divide the core's issue slots among the front end, wrong paths, the back end and work
    #[arg(long, group = "derived", help_heading = METRICS)]
    pub topdown: bool,
    /// Divide them further, down to level N. With the vendor's tables it follows what crosses its threshold, and 0 means all levels
    #[arg(long, value_name = "N", group = "derived", help_heading = METRICS)]
    pub td_level: Option<u8>,
    /// Print the metrics in columns, without the counts
    #[arg(long, group = "derived", help_heading = METRICS)]
    pub metric_only: bool,

    #[command(flatten, next_help_heading = TARGET)]
    pub whose: Whose,
    /// One cgroup for all events, or one for each
    #[arg(short = 'G', long, value_name = "LIST", value_delimiter = ',', conflicts_with_all = ["pid", "tid", "per_thread"], help_heading = TARGET)]
    pub cgroup: Vec<String>,
    /// Every event in each of these cgroups; a name may be a regular expression
    #[arg(long, value_name = "LIST", value_delimiter = ',', conflicts_with_all = ["pid", "tid", "per_thread", "cgroup"], help_heading = TARGET)]
    pub for_each_cgroup: Vec<String>,

    /// Print the counts of each MS milliseconds
    #[arg(short = 'I', long, value_name = "MS", value_parser = parse_milliseconds, help_heading = TIME)]
    pub interval_print: Option<u32>,
    /// Stop after N intervals
    #[arg(long, value_name = "N", requires = "interval_print", help_heading = TIME)]
    pub interval_count: Option<u64>,
    /// Print the totals after the intervals
    #[arg(long, help_heading = TIME)]
    pub summary: bool,
    /// Print each thread's counts for every N of an event, as in 1000000:cycles or 1ms:task-clock
    #[arg(long, value_name = "N:EVENT", value_parser = super::every::parse, help_heading = TIME)]
    #[arg(conflicts_with_all = ["interval_print", "repeat", "summary", "all_cpus", "cpu", "cgroup", "for_each_cgroup"])]
    pub every: Option<super::every::Every>,
    /// Start counting after MS milliseconds, or a time such as 2s; -1 leaves it to --control
    #[arg(short = 'D', long, value_name = "MS", allow_negative_numbers = true, value_parser = parse_delay, help_heading = TIME)]
    pub delay: Option<i32>,
    /// Take `enable` and `disable` from fd:CTL[,ACK] or fifo:CTL[,ACK]
    #[arg(long, value_name = "CHANNEL", help_heading = TIME)]
    pub control: Option<String>,
    /// Stop after MS milliseconds, and send the command SIGTERM
    #[arg(long, value_name = "MS", value_parser = parse_milliseconds, help_heading = TIME)]
    pub timeout: Option<u32>,
    /// Run the command N times and print means; 0 repeats until Ctrl-C
    #[arg(short, long, value_name = "N", help_heading = TIME)]
    pub repeat: Option<u32>,
    /// A shell line to run before each run
    #[arg(long, value_name = "LINE", help_heading = TIME)]
    pub pre: Option<OsString>,
    /// A shell line to run after each run
    #[arg(long, value_name = "LINE", help_heading = TIME)]
    pub post: Option<OsString>,

    /// A row for each CPU
    #[arg(short = 'A', long, group = "split", help_heading = OUTPUT)]
    pub no_aggr: bool,
    /// A row for each thread
    #[arg(long, group = "split", help_heading = OUTPUT)]
    pub per_thread: bool,
    /// A row for each core
    #[arg(long, group = "split", help_heading = OUTPUT)]
    pub per_core: bool,
    /// A row for each die
    #[arg(long, group = "split", help_heading = OUTPUT)]
    pub per_die: bool,
    /// A row for each socket
    #[arg(long, group = "split", help_heading = OUTPUT)]
    pub per_socket: bool,
    /// A row for each NUMA node
    #[arg(long, group = "split", help_heading = OUTPUT)]
    pub per_node: bool,
    /// A row for each uncore box and each type of core
    #[arg(long, help_heading = OUTPUT)]
    pub no_merge: bool,
    /// Leave multiplexed counts unscaled
    #[arg(long, overrides_with = "scale", help_heading = OUTPUT)]
    pub no_scale: bool,
    #[arg(long, hide = true)]
    scale: bool,
    /// Print CSV with this separator
    #[arg(short = 'x', long, value_name = "SEP", allow_hyphen_values = true, value_parser = clap::builder::NonEmptyStringValueParser::new(), help_heading = OUTPUT)]
    pub field_separator: Option<String>,
    /// Print a JSON object on each line
    #[arg(short, long, conflicts_with = "field_separator", help_heading = OUTPUT)]
    pub json_output: bool,
    /// With html, write one page with a plot of each event and metric; it needs -I
    #[arg(long, value_name = "html", value_parser = parse_format, requires = "interval_print", help_heading = OUTPUT)]
    #[arg(conflicts_with_all = ["field_separator", "json_output", "append"])]
    pub format: Option<String>,
    /// Write the counts to FILE instead of standard error
    #[arg(short, long, value_name = "FILE", value_parser = crate::rank_files::parser(), help_heading = OUTPUT)]
    pub output: Option<PathBuf>,
    /// Add to the end of that file
    #[arg(long, help_heading = OUTPUT)]
    pub append: bool,
    /// Write the counts to this open descriptor
    #[arg(long, value_name = "FD", conflicts_with = "output", value_parser = value_parser!(i32).range(0..), help_heading = OUTPUT)]
    pub log_fd: Option<i32>,
    /// Group digits in threes [default on a terminal, and outside the C locale]
    #[arg(short = 'B', long, overrides_with = "no_big_num", help_heading = OUTPUT)]
    pub big_num: bool,
    /// Never group digits
    #[arg(long, help_heading = OUTPUT)]
    pub no_big_num: bool,
    /// Also show each event's encoding and group, and all reasons
    #[arg(short, long, action = ArgAction::Count, help_heading = OUTPUT)]
    pub verbose: u8,

    #[command(flatten)]
    pub refused: RefusedFlags,
}

fn parse_delay(text: &str) -> Result<i32, &'static str> {
    let delay = if text == "-1" { Some(-1) } else { parse_milliseconds(text).ok().and_then(|it| it.try_into().ok()) };
    delay.ok_or("expected milliseconds, a time such as 2s, or -1")
}

/// perf's other flags, known only so that each can be refused by name. It holds the first refusal.
pub struct RefusedFlags(pub Option<String>);

const REFUSED: &[(&str, Option<char>, &str)] = &[
    ("group", Some('g'), "put the events in braces: -e '{a,b}'"),
    ("sync", Some('S'), "use --pre sync"),
    ("transaction", Some('T'), "name the transaction events with -e"),
    ("metric-no-group", None, "leave it out; groups that do not fit are split"),
    ("metric-no-merge", None, "leave it out, or use --exact"),
    ("metric-no-threshold", None, "leave it out; thresholds add no events"),
    ("smi-cost", None, "count msr/smi/ and msr/aperf/"),
    ("iostat", None, "name the uncore_iio events with -e"),
    ("cputype", None, "name the PMU, as in cpu_core/cycles/"),
    ("hybrid-merge", None, "types of core are summed unless --no-merge is given"),
    ("filter", None, "tracepoints are counted unfiltered"),
    ("interval-clear", None, "leave it out"),
    ("no-csv-summary", None, "leave it out, and cut off the first column"),
    ("percore-show-thread", None, "use -A or --per-core"),
    ("per-cache", None, "use --per-core or --per-die"),
    ("per-cluster", None, "use --per-core or --per-die"),
    ("table", None, "use -r 0, or run the command in a loop"),
    ("quiet", None, "use -o /dev/null"),
    ("pfm-events", None, "-e takes libpfm's spelling too"),
    ("bpf-prog", Some('b'), "BPF programs cannot be counted"),
    ("bpf-counters", None, "leave it out"),
    ("bpf-attr-map", None, "leave it out"),
];

impl Args for RefusedFlags {
    fn augment_args(command: clap::Command) -> clap::Command {
        let flag = |&(long, short, _): &(&'static str, Option<char>, &str)| {
            Arg::new(long).long(long).short(short).hide(true).num_args(0..=1).default_missing_value("")
        };
        command.args(REFUSED.iter().map(flag))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for RefusedFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let refusal = REFUSED.iter().find(|(long, ..)| matches.contains_id(long)).map(|(long, short, advice)| {
            let short = short.map(|short| format!("-{short}, ")).unwrap_or_default();
            format!("perf's {short}--{long} is not supported; {advice}")
        });
        Ok(Self(refusal))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}

/// As in perf, or with a unit.
fn parse_milliseconds(text: &str) -> Result<u32, &'static str> {
    let with_unit = || {
        text.ends_with(char::is_alphabetic)
            .then(|| parse_time(text).ok()?.as_micros().div_ceil(1000).try_into().ok())?
    };
    text.parse().ok().or_else(with_unit).ok_or("expected milliseconds, or a time such as 100ms or 2s")
}

fn parse_format(name: &str) -> Result<String, &'static str> {
    name.eq_ignore_ascii_case("html")
        .then(|| name.into())
        .ok_or("it can only be html; as in perf, -x, gives CSV and -j JSON")
}
