//! What to type for those of perf's commands that go by another name here.

const EQUIVALENTS: [(&[&str], &str); 15] = [
    (&["diff"], "`stallscope compare A.data B.data`"),
    (&["script"], "`stallscope report --samples`, or `stallscope report -o flame.svg` for a flame graph"),
    (
        &["trace"],
        "`stallscope diagnose -- COMMAND`, which names the system calls that take the time; strace lists each call",
    ),
    (&["sched", "kwork"], "`stallscope record --off-cpu -- COMMAND` and then `stallscope report --off-cpu`"),
    (&["lock"], "`stallscope diagnose -- COMMAND`, which names the lock and who holds it"),
    (&["mem", "c2c"], "`stallscope record --mem -- COMMAND` and then `stallscope report --mem`"),
    (&["timechart"], "`stallscope diagnose -o run.html -- COMMAND`"),
    (&["evlist"], "`stallscope report --header-only`"),
    (&["data"], "`stallscope report --samples --format csv`, or `stallscope report -o run.trace` for Perfetto"),
    (&["bench"], "`stallscope machine --measure`"),
    (&["test", "check"], "`stallscope doctor`"),
    (&["version"], "`stallscope --version`"),
    (
        &["archive", "buildid-cache", "buildid-list"],
        "`stallscope diagnose --save FILE`, which keeps the names and code that it needs",
    ),
    (&["daemon"], "`stallscope serve`"),
    (&["iostat"], "`stallscope diagnose -a`"),
];
const WITHOUT_EQUIVALENT: [&str; 7] = ["config", "ftrace", "inject", "kallsyms", "kmem", "kvm", "probe"];

/// Returns None for a word that is no such command.
pub fn answer(word: &str) -> Option<String> {
    match EQUIVALENTS.iter().find(|(names, _)| names.contains(&word)) {
        Some((_, ours)) => Some(format!("for `perf {word}`, use {ours}")),
        None => WITHOUT_EQUIVALENT
            .contains(&word)
            .then(|| format!("nothing here does what `perf {word}` does; use perf for it")),
    }
}
