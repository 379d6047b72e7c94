//! Sampling by ptrace on arm64 and older kernels, under Yama, and beside setuid programs.

use stallscope_testkit::FRAGILE_CALLS;

use crate::guest::{self, KERNELS, OLD_KERNEL};

/// Runs as an ordinary user, for whom Debian refuses perf events, and keeps the output and the report.
const TRY: &str = r#"sysctl -qw kernel.yama.ptrace_scope=1
    try() { name=$1; shift; su nobody -c "stallscope diagnose -o $name.json -- $*" >$name 2>/dev/null || echo status $? >>$name; }"#;

fn all_kernels() -> impl Iterator<Item = &'static str> {
    [OLD_KERNEL].into_iter().chain(KERNELS)
}

#[test]
#[ignore = "needs the lab"]
fn neither_samples_nor_ignored_signals_break_a_call() {
    let script = format!(
        "{TRY}
        for call in {}; do
            try calls \"sh -c 'fragile $call calls 0.3; fragile $call work 0.3 winch'\"; cat calls >>broken
        done",
        FRAGILE_CALLS.join(" ")
    );
    for kernel in all_kernels() {
        let files = guest::run(kernel, 2, &script);
        assert_eq!(files.text("broken"), "", "Linux {kernel}");
        assert_eq!(files.json("calls.json")["run"]["basis"], "ptrace-samples");
    }
}

#[test]
#[ignore = "needs the lab"]
fn timers_filters_and_narrow_programs_are_respected() {
    let script = format!(
        "{TRY}
        for mode in timers fork filter late-filter; do try $mode wary $mode 0.8; done
        try narrow 'narrow | wc -c'"
    );
    for kernel in all_kernels() {
        let files = guest::run(kernel, 1, &script);
        for mode in ["timers", "fork", "filter", "late-filter"] {
            assert_eq!(files.text(mode), "done\n", "{mode} under Linux {kernel}");
        }
        for sampled in ["timers.json", "fork.json"].map(|name| files.json(name)) {
            assert!(
                sampled["run"]["samples"].as_u64() > Some(30) && sampled.to_string().contains("work_and_call"),
                "{sampled:#}"
            );
        }
        files.expect("filter.json", "a seccomp filter of its own");
        assert_eq!(files.text("narrow").trim(), "30000000");
        files.expect("narrow.json", "32-bit");
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_setuid_program_keeps_its_privileges_however_it_is_started() {
    let script = format!(
        "{TRY}
        chmod 4755 /bin/effective
        try direct effective a b; try exec wary exec 0.3 /bin/effective a b; try spawn wary spawn 0.3 /bin/effective a b
        chmod 4111 /bin/effective
        try sealed effective a b; try sealed-spawn wary spawn 0.3 /bin/effective a b"
    );
    for kernel in all_kernels() {
        let files = guest::run(kernel, 1, &script);
        for name in ["direct", "exec", "spawn", "sealed", "sealed-spawn"] {
            assert_eq!(files.text(name).trim_end_matches("done\n"), "0 a b\n", "{name} under Linux {kernel}");
        }
        files.expect("direct.json", "a setuid program would lose its privileges");
    }
}
