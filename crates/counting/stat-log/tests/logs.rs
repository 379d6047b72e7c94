//! One run, in every form in which people paste it.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stallscope_catalog::{Catalog, Model};
use stallscope_evidence::CounterLog;

/// Each half of a run of 2 s: its value, unit and event.
const HALF: [(f64, &str, &str); 4] = [
    (1000.25, "msec", "task-clock"),
    (2_000_000_000.0, "", "cycles:u"),
    (500_000_000.0, "", "instructions:u"),
    (1_200_000_000.0, "", "cpu/event=0xa3,umask=0x6,cmask=6/u"),
];

fn read(text: &str, cpu: Option<&str>) -> Result<CounterLog, String> {
    let catalog = cpu.map(|cpu| Catalog::of_cpu(Model::find_cpu(cpu).unwrap()));
    stallscope_stat_log::read(text, catalog.as_ref()).map_err(|error| error.to_string())
}

#[track_caller]
fn expect_the_run(text: &str) {
    let log = read(text, Some("skylakex")).unwrap_or_else(|error| panic!("{error}:\n{text}"));
    let metrics = ["ipc", "l3_miss_stalls"].map(|name| log.counters.metrics.get(name).copied());
    assert_eq!((metrics, log.events), ([Some(0.25), Some(0.6)], 4), "{text}");
    assert!(log.cpu_seconds.is_none_or(|time| (time - 2.0005).abs() < 1e-9) && log.coverage == 0.5, "{log:?}\n{text}");
}

fn number(value: f64, decimals: usize, [group, point]: [&str; 2]) -> String {
    let text = format!("{value:.decimals$}");
    let (whole, fraction) =
        text.split_once('.').map_or((&*text, String::new()), |(whole, rest)| (whole, format!("{point}{rest}")));
    Vec::from_iter(whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy)).join(group) + &fraction
}

/// `starts` has what precedes the values of each half, with `|` between its fields.
fn lines(starts: [&str; 2], point: &str, line: impl Fn(&[String], f64, &str, &str) -> String) -> String {
    let halves = if starts[0].is_empty() { vec![("", 2.0)] } else { starts.map(|start| (start, 1.0)).into() };
    let rows = halves
        .into_iter()
        .flat_map(|(start, times)| HALF.map(|(value, unit, event)| (start, value * times, unit, event)));
    let fields = |start: &str| {
        Vec::from_iter(start.split('|').filter(|field| !field.is_empty()).map(|field| field.replace('.', point)))
    };
    rows.map(|(start, value, unit, event)| line(&fields(start), value, unit, event) + "\n").collect()
}

const STARTS: [[&str; 2]; 6] = [
    ["", ""],
    ["1.000100200", "2.000200300"],
    ["CPU0", "CPU1"],
    ["1.000100200|CPU10", "1.000100200|CPU11"],
    ["S0-D0-C0|2", "S0-D0-C1|2"],
    ["1.000100200|worker-71", "1.000100200|worker-72"],
];

#[test]
fn text_in_every_locale_and_layout() {
    for locale in [["", "."], [",", "."], [".", ","], [" ", ","], ["\u{202f}", ","], ["\u{a0}", ","], ["'", "."]] {
        for (starts, [open, close]) in STARTS.into_iter().zip([["(", ")"], ["[", "]"]].into_iter().cycle()) {
            let rows = lines(starts, locale[1], |start, value, unit, event| {
                let (value, percent) =
                    (number(value, if unit.is_empty() { 0 } else { 2 }, locale), number(50.0, 2, locale));
                format!(
                    "  {}  {value:>18} {unit:4} {event:32} #    1.5 M/sec  ( +-  0.10% )  {open}{percent}%{close}",
                    start.join("   ")
                )
            });
            let elapsed = number(2.0, 9, locale);
            expect_the_run(&rows);
            expect_the_run(&format!(
                "$ perf stat ./a\n7 cycles:u\n Performance counter stats for './a':\n\n{rows}  <not counted>  branches:u  (0.00%)\n\n  {elapsed} seconds time elapsed\n\n9 instructions:u\n$ "
            ).replace('\n', "\r\n"));
        }
    }
}

#[test]
fn csv_and_json_with_any_separator_and_decimal_mark() {
    for (starts, point) in STARTS.into_iter().flat_map(|starts| [(starts, "."), (starts, ",")]) {
        let plain = |value, decimals| number(value, decimals, ["", point]);
        for (separator, spread) in [(",", false), (",", true), (";", false), ("\t", true), ("|", false)] {
            expect_the_run(&lines(starts, point, |start, value, unit, event| {
                let count = [plain(value, if unit.is_empty() { 0 } else { 2 }), unit.into(), event.into()];
                let spread = Vec::from_iter(spread.then(|| plain(1.25, 2) + "%"));
                let rest = ["1000250000".into(), plain(50.0, 2), plain(0.524, 3), "CPUs utilized".into()];
                [start, &count, &spread, &rest].concat().join(separator)
            }));
        }
        expect_the_run(&lines(starts, point, |start, value, unit, event| {
            let start = start.iter().map(|field| {
                if field.starts_with(char::is_numeric) && field.len() > 1 {
                    format!("\"interval\" : {field}, ")
                } else {
                    format!("\"thread\" : \"{field}\", ")
                }
            });
            let (start, value, percent) = (String::from_iter(start), plain(value, 6), plain(50.0, 2));
            format!(
                r#"{{{start}"counter-value" : "{value}", "unit" : "{unit}", "event" : "{event}", "event-runtime" : 1, "pcnt-running" : {percent}, "metric-value" : 0, "metric-unit" : ""}}"#
            )
        }));
    }
}

#[test]
fn csv_that_a_spreadsheet_saved_again() {
    for cycles in ["\"2,000,000,000\"", "2E+09", "2000000000.0", "2 000 000 000"] {
        let log =
            read(&format!("{cycles},,cycles,{cycles},100,,\n500000000,,instructions,1,100,,\n#N/A,,cs,1,100,,"), None)
                .unwrap();
        assert!(
            log.counters.metrics["ipc"] == 0.25 && log.notes.concat().contains("Line 3 could not be read"),
            "{log:?}"
        );
    }
}

#[test]
fn repeated_events_are_averaged_and_modes_never_mixed() {
    let log = read("100 cycles:u\n50 instructions:u\n300 cpu-cycles:u\n9000 cycles:k\n", Some("zen3")).unwrap();
    assert_eq!(log.counters.metrics["ipc"], 0.25);
}

#[test]
fn runs_of_one_command_are_joined_and_others_left_out() {
    let run = |command: &str, row: &str| {
        format!(" Performance counter stats for '{command}':\n\n {row}\n\n 1.0 seconds time elapsed\n")
    };
    let log =
        read(&[run("b", "1 cycles"), run("a", "400 cycles"), run("a", "100 instructions")].concat(), None).unwrap();
    assert!(log.counters.metrics["ipc"] == 0.25 && log.notes[0].contains("has 3 runs"), "{log:?}");
    let before_and_after = [run("a", "9000 cycles\n900 instructions"), run("a", "1000 cycles\n2 branches")].concat();
    assert!(read(&before_and_after, None).unwrap().counters.metrics.is_empty());
    let prompts = "$ perf stat -x, a\n9000,,cycles,1,100.00\n$ perf stat -x, b\n100,,instructions,1,100.00\n";
    assert!(read(prompts, None).unwrap().counters.metrics.is_empty());
}

#[test]
fn older_layouts_prefixes_and_gaps_give_the_same_ipc() {
    for text in [
        "4000,cycles\n1000,instructions",
        "2025-01-31T10:00:00.1Z  4,000 cycles\n[node1] > 1,000 instructions",
        "25 cycles\n4000000 cycles\n1000000 instructions",
        "CPU0,4000,,cycles,1,100.00\nCPU1,4000,,cycles,1,100.00\nCPU0,1000,,instructions,1,100.00\nCPU1,<not counted>,,instructions,0,0.00",
        "4000 armv8_pmuv3_0/cpu_cycles/\n1000 armv8_pmuv3_0/inst_retired/",
    ] {
        assert_eq!(read(text, None).unwrap().counters.metrics["ipc"], 0.25, "{text}");
    }
    for clock in
        ["2000.000000 task-clock # 0.5 CPUs utilized", "2,000,000,000 task-clock", "2000.00,,task-clock,1,100.00"]
    {
        assert_eq!(read(clock, None).unwrap().cpu_seconds, Some(2.0), "{clock}");
    }
    assert_eq!(read("2000.00,msec,task-clock,1,100.00,0.500,CPUs utilized", None).unwrap().seconds, Some(4.0));
}

#[test]
fn printed_metrics_serve_where_there_are_no_counts() {
    for text in [
        "   1,000  slots  #  61.0 %  tma_backend_bound\n      #  20.0 %  tma_retiring  (50.00%)\n",
        "1000,,slots,5,100.00,61.0,%  tma_backend_bound\n,,,,,20.0,%  tma_retiring\n",
        r#"{"%  tma_backend_bound" : "61.0", "%  tma_retiring" : "20.0"}"#,
        "100 topdown-total-slots\n20 topdown-slots-retired\n25 topdown-slots-issued\n10 topdown-fetch-bubbles\n4 topdown-recovery-bubbles",
        " %  tma_backend_bound %  tma_retiring\n    61,0    20,0\n",
        "            retiring      backend bound\nS0-C0  2   10.0%   51.0%\nS0-C1  2   30.0%   71.0%\n",
    ] {
        let metrics = read(text, None).unwrap().counters.metrics;
        assert!((metrics["backend_bound"] - 0.61).abs() + (metrics["retiring"] - 0.2).abs() < 1e-9, "{text}");
    }
}

#[test]
fn a_hybrid_log_is_of_the_cores_that_ran_most() {
    let text = "9000 cpu_core/cycles:u/ (1.00%)\n9000 cpu_core/instructions:u/ (1.00%)\n4000 cpu_atom/cycles:u/ (99.00%)\n1000 cpu_atom/instructions:u/ (99.00%)";
    for cpu in [Some("alderlake"), None] {
        let counters = read(text, cpu).unwrap().counters;
        assert_eq!((counters.metrics["ipc"], counters.core.as_deref()), (0.25, Some("cpu_atom")));
    }
}

#[test]
fn without_a_model_only_what_all_fitting_cpus_agree_on_is_used() {
    let text = "1000 cycles\n600 CYCLE_ACTIVITY.STALLS_L3_MISS\n2000 IDQ_UOPS_NOT_DELIVERED.CORE";
    let log = read(text, None).unwrap();
    assert_eq!(Vec::from_iter(log.counters.metrics.keys()), ["l3_miss_stalls"]);
    assert!(log.notes[0].contains("--cpu-model"));
    assert_eq!(read(text, Some("skylake")).unwrap().counters.metrics["frontend_bound"], 0.5);
}

#[test]
fn the_command_that_it_offers_gives_a_log_with_all_of_top_down() {
    for cpu in ["ivybridge", "skylake", "icelakex", "sapphirerapids", "alderlake", "zen4", "zen5", "neoverse-v2"] {
        let command = read("1000 cycles", Some(cpu)).unwrap().fuller_command.unwrap();
        let list = command.split('\'').nth(1).unwrap().replace(['{', '}'], "");
        let mut slashes = 0;
        let events = list.split(|character| {
            slashes += usize::from(character == '/');
            character == ',' && slashes % 2 == 0
        });
        let row = |event: &str| {
            let name = event.split_once("name=").map_or(event, |(_, name)| name.trim_end_matches('/'));
            let count = if ["cycles", "slots"].iter().any(|whole| name.contains(whole) && !name.contains('.')) {
                100_000
            } else {
                100
            };
            format!("{count} {name}\n")
        };
        let metrics = read(&events.map(row).collect::<String>(), Some(cpu)).unwrap().counters.metrics;
        assert!(
            ["frontend_bound", "bad_speculation", "retiring", "memory_bound"]
                .iter()
                .all(|name| metrics.contains_key(*name)),
            "{command}: {metrics:?}"
        );
    }
}

#[test]
fn what_cannot_be_read_is_named() {
    assert!(read("hello\n", None).unwrap_err().contains("nor the output of `perf stat`"));
    assert!(
        read("\n1,234 msec task-clock\n", None).unwrap_err().starts_with("line 2: `1,234` may have a decimal mark")
    );
    assert!(
        read("1000 cycles\n9000 IDQ_UOPS_NOT_DELIVERED.CORE", Some("skylake")).unwrap().notes[0]
            .contains("225%, which is impossible")
    );
    let hostile = read(" Performance counter stats for 'a; rm -r x':\n1 cycles", Some("zen4")).unwrap();
    assert!(hostile.fuller_command.unwrap().ends_with("-- COMMAND"));
}

#[test]
fn a_missing_value_shifts_no_column() {
    let header = "core,cpus,retiring,bad speculation,frontend bound,backend bound";
    for separator in [",", ";", "\t"] {
        let metrics =
            read(&format!("{header}\nS0-C0,1,72.0,,26.0,,").replace(',', separator), None).unwrap().counters.metrics;
        assert_eq!(metrics, [("frontend_bound".into(), 0.26), ("retiring".into(), 0.72)].into());
    }
    for (first, value) in [("time", "1.0003"), ("cpu", "3"), ("", "0"), ("", "")] {
        let text = format!("{first},retiring,bad speculation,frontend bound,backend bound\n{value},72.0,,26.0,");
        let metrics = read(&text, None).unwrap().counters.metrics;
        assert_eq!(metrics, [("frontend_bound".into(), 0.26), ("retiring".into(), 0.72)].into(), "{text}");
    }
    let remarked = read(&format!("{header},Remarks\nS0-C0,1,72.0,3.9,26.0,,checked,"), None).unwrap();
    assert_eq!(remarked.counters.metrics["frontend_bound"], 0.26);
    let damaged = read(&format!("{header}\nS0-C0,1,72.0,#DIV/0!,26.0,2.0"), None).unwrap_err();
    assert!(damaged.to_string().starts_with("line 2"), "{damaged}");
    let spaced =
        "   retiring   bad speculation   frontend bound\nS0-C0  2   72.0%   2.0%   26.0%\nS0-C1  2   10.0%   26.0%";
    let log = read(spaced, None).unwrap();
    assert!(
        log.counters.metrics["retiring"] == 0.72 && log.notes[0].starts_with("Line 3 could not be read"),
        "{log:?}"
    );
}

#[test]
fn an_exponent_is_no_time_and_a_damaged_row_is_named() {
    let log = read("1.23457E+09,,cycles,1000,100,,\n2.46914E+09,,instructions,1000,100,,", None).unwrap();
    assert_eq!((log.counters.metrics["ipc"], log.seconds), (2.0, None));
    for damaged in ["12x4,,cycles,1000,50.00,,", "1234,cycles,1000,50.00,,", "1,2x4 cycles"] {
        let log = read(&format!("{damaged}\n500,,instructions,1000,50.00,,"), None).unwrap();
        assert!(log.notes.concat().contains("Line 1 could not be read"), "{damaged}: {log:?}");
    }
}

#[test]
fn a_label_before_every_line_changes_nothing() {
    let text = " Performance counter stats for 'a':\n\n 4,000 cycles # 1.0 GHz\n 1,000 instructions\n\n 2.0 seconds time elapsed";
    for label in ["0: ", " 12: ", "web-1  | ", "Jan 31 10:00:00 node7 sh[412]: ", "# ", "// ", "[1,0]<stderr>:"] {
        for (log, seconds) in [(text, Some(2.0)), ("4000,,cycles,1,100.00,,\n1000,,instructions,1,100.00,,", None)] {
            let log = read(&String::from_iter(log.lines().map(|line| format!("{label}{line}\n"))), None).unwrap();
            assert_eq!((log.counters.metrics["ipc"], log.seconds), (0.25, seconds), "{label}");
        }
    }
    // Two ranks write at once, and the second does half as much in each cycle.
    let mixed = text.lines().map(|line| format!("0: {line}\n1: {}\n", line.replace("4,000", "8,000")));
    let log = read(&String::from_iter(mixed), None).unwrap();
    assert!(log.counters.metrics["ipc"] == 0.125 && log.notes[0].contains("has 2 runs"), "{log:?}");
}

#[test]
fn rows_and_titles_that_end_like_labels_are_kept() {
    let rows =
        "4000||cycles|1000|100.00||\n1000||instructions|1000|100.00|0.25|insn per cycle\n50||faults|1000|100.00||";
    let title = " Performance counter stats for './a.out':\n 4,000 cycles\n 1,000 instructions";
    for text in [rows.into(), rows.replace('|', ":"), "Time taken for this step: 1\n".repeat(9) + title] {
        assert_eq!(read(&text, None).unwrap().counters.metrics["ipc"], 0.25, "{text}");
    }
}

#[test]
fn a_node_that_toplev_leaves_out_of_most_intervals_is_small() {
    let row = |second: u32, place: &str, path: &str| format!("0: {second}.000341466,{place},{path},60.0,% Slots,,\n");
    let later =
        (2..=10).map(|second| row(second, "C0", "Backend_Bound") + &row(second, "C0-T0", "Backend_Bound.Memory_Bound"));
    let log = read(&(row(1, "C0", "Frontend_Bound") + &String::from_iter(later)), None).unwrap();
    let shares = ["frontend_bound", "backend_bound"].map(|name| (100.0 * log.counters.metrics[name]).round());
    assert_eq!((shares, log.notes.len()), ([6.0, 54.0], 0), "{log:?}");
    let two = read(&(row(1, "C0", "Frontend_Bound") + &row(1, "C1", "Backend_Bound")), None).unwrap();
    assert!(two.counters.metrics["backend_bound"] == 0.3 && two.notes[0].contains("mean of 2 CPUs"), "{two:?}");
}

#[test]
fn what_no_metric_uses_is_still_said() {
    let said = |text: &str| read(text, None).unwrap().observations.join(" ");
    let misses = said("2000000 instructions\n20000 LLC-loads\n15000 LLC-load-misses");
    assert!(
        misses.contains("75% of the loads that reach the last-level cache miss (7.5 in 1,000 instructions)"),
        "{misses}"
    );
    let aliases = said(
        " Performance counter stats for 'a':\n 90,000,000 ld_blocks_partial.address_alias:u\n 0.5 seconds time elapsed",
    );
    assert!(
        aliases.contains("address_alias, 180 million a second: loads that waited for a store to the same offset"),
        "{aliases}"
    );
    assert_eq!(said("4000 cycles\n1000 instructions"), "");
}

#[test]
fn toplevs_layouts_give_its_shares() {
    let nodes = [
        ("BE", "Backend_Bound", "80.5"),
        ("BE/Mem", "Backend_Bound.Memory_Bound", "61.0"),
        ("BE/Mem", "Backend_Bound.Memory_Bound.L3_Bound", "40.0"),
    ];
    let layouts: [fn(&str, &str, &str) -> String; 5] = [
        |area, path, value| {
            format!("C0    {area:8} {path:40} % Slots   {value}    [ 8.0%]<==\n\tThis is a description.")
        },
        |area, path, value| format!("S0-C0-T0 {area} {path}:   {value} +-     0.00 % Slots below"),
        |area, path, value| format!("core {area} {path} % Slots {value}\natom {area} {path} % Slots 1.0"),
        |_, path, value| format!("1.000341466,S0-C0,{path},{value},% Slots,,,0.0,100.0,,"),
        |_, path, value| format!("{path};{};% Slots <;;;0,0;100,0;;", value.replace('.', ",")),
    ];
    for layout in layouts {
        let text = Vec::from_iter(nodes.map(|(area, path, value)| layout(area, path, value))).join("\n");
        let log = read(&text, None).unwrap();
        assert_eq!(
            log.counters.metrics,
            [("backend_bound".into(), 0.805), ("memory_bound".into(), 0.61)].into(),
            "{text}"
        );
        assert_eq!(
            (log.tool, &*log.observations.concat(), log.notes.len()),
            ("toplev", "Its other large shares are l3_bound 40%.", 0)
        );
        // What was slow before a fix is left out after it, and must not come back.
        let fixed = read(&format!("{text}\n$ toplev -l2 ./a\n{}", layout("RET", "Retiring", "90.0")), None).unwrap();
        assert_eq!(Vec::from_iter(fixed.counters.metrics.keys()), ["retiring"]);
    }
}

#[test]
fn likwids_tables_are_summed_over_threads_for_the_longest_region() {
    let region = |name: &str, seconds: f64, stalls: u64| {
        format!(
            "Region {name}, Group 1: CYCLE_STALLS
            +---+---+---+---+
            | Event | Counter | HWThread 0 | HWThread 1 |
            | INSTR_RETIRED_ANY | FIXC0 | 400 | 600 |
            | CPU_CLK_UNHALTED_CORE | FIXC1 | 1.0e+03 | 3000 |
            | CYCLE_ACTIVITY_STALLS_L3_MISS | PMC0 | {stalls} | {stalls} |
            | Event | Counter | Sum | Min | Max | Avg |
            | INSTR_RETIRED_ANY STAT | FIXC0 | 1000 | 400 | 600 | 500 |
            | Metric | HWThread 0 | HWThread 1 |
            | Runtime (RDTSC) [s] | {seconds} | {seconds} |
            | Retiring [%] | 30 | 10 |
            | Memory bandwidth [MBytes/s] | 12500 | 0 |
            | Metric | Sum | Min | Max | Avg |
            | Runtime (RDTSC) [s] STAT | 99 | 1 | 1 | 1 |\n"
        )
    };
    let drawn =
        format!("CPU type:\tIntel Skylake SP processor\n{}{}", region("solve", 3.0, 1200), region("print", 0.1, 10));
    let csv = String::from_iter(drawn.lines().map(|line| line.trim().trim_matches('|').replace(" | ", ",") + "\n"));
    let labelled = String::from_iter(csv.lines().map(|line| format!("0: {}\r", line.replace(',', "\t"))));
    let grouped = csv.replace(",3000", ",\"3,000\",checked").replace("Event,Counter", "EVENT,COUNTER");
    for text in [&drawn, &csv, &labelled.replace("solve\t", "solve,"), &grouped] {
        let log = read(text, None).unwrap();
        let shares = ["ipc", "l3_miss_stalls", "retiring", "memory_bandwidth"]
            .map(|name| (log.counters.metrics[name] * 100.0).round());
        assert_eq!((shares, log.seconds), ([25.0, 60.0, 15.0, 1250.0], Some(3.0)), "{log:?}");
        assert!(
            log.cpu.as_deref() == Some("Intel Skylake-SP") && log.notes[0].contains("solve, which took longest"),
            "{log:?}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_text_of_other_tools_gives_finite_metrics_or_an_error(
        text in r"(\| Event \| Counter \| |\| Metric \||Sum|Region|PMC0|CPU_CYCLES|Runtime \(RDTSC\) \[s\]|Retiring|\.Base|% Slots|toplev|0: |1e999|7|[-,;:|# \n\té]){0,24}",
    ) {
        prop_assert!(read(&text, Some("skylake")).ok().is_none_or(|log| log.counters.metrics.values().all(|value| value.is_finite())));
    }

    #[test]
    fn any_text_gives_finite_metrics_or_an_error(
        text in r#"(cycles|instructions|msec|CPU0|<not counted>|000|1|\.000000000| seconds time|retiring  backend bound|\{"counter-value" :|name=|[-,.;:%#()/ \n\u{a0}é]){0,24}"#,
    ) {
        prop_assert!(read(&text, Some("skylake")).ok().is_none_or(|log| log.counters.metrics.values().all(|value| value.is_finite())));
    }
}
