//! What a test needs of the machine. It is found out without the product, which could otherwise excuse its own faults.

use std::io::Write;
use std::process::Command;
use std::sync::OnceLock;

use crate::build;

/// Where this variable is set, as in CI, a test fails instead of skipping anything.
const STRICT: &str = "STALLSCOPE_NO_SKIPS";

#[derive(Clone, Copy, Debug)]
pub enum Ability {
    /// Perf events on the user code of our own threads.
    Perf,
    Pmu,
    /// Tracing a child.
    Ptrace,
    /// Tracing another process of ours.
    Attach,
}

/// For a test that has a right answer either way.
pub fn allows(ability: Ability) -> bool {
    static ANSWERS: OnceLock<[bool; 4]> = OnceLock::new();
    let ask = || {
        let folder = tempfile::tempdir().expect("a scratch folder");
        let probe = build("tests/programs/allowed.c", "", folder.path());
        ["perf", "pmu", "ptrace", "attach"]
            .map(|what| Command::new(&probe).arg(what).status().expect("a probe").success())
    };
    ANSWERS.get_or_init(ask)[ability as usize]
}

/// For a test that skips a check without it.
#[track_caller]
pub fn may_use(ability: Ability) -> bool {
    is_met(allows(ability), &format!("this user may not use {ability:?}"))
}

#[track_caller]
pub fn is_installed(tool: &str) -> bool {
    let works = ["--version", "version"]
        .iter()
        .any(|it| Command::new(tool).arg(it).output().is_ok_and(|it| it.status.success()));
    is_met(works, &format!("{tool} is not installed"))
}

/// Every skip goes through this. `otherwise` says what is lacking.
#[track_caller]
pub fn is_met(condition: bool, otherwise: &str) -> bool {
    if !condition {
        assert!(std::env::var_os(STRICT).is_none(), "{otherwise}, and {STRICT} forbids skipping");
        say_skipped(otherwise);
    }
    condition
}

/// The test harness would hide what `eprintln!` says in a test that passes.
#[track_caller]
pub(crate) fn say_skipped(why: &str) {
    let _ = writeln!(std::io::stderr(), "skipped at {}: {why}", std::panic::Location::caller());
}
