//! Totals, and where they are written.

use super::number;
use crate::support::Scratch;

#[test]
fn cpu_time_and_switches_are_counted_with_or_without_perf_events() {
    let scratch = Scratch::with(&["busy", "refuse"]);
    let job = "sh -c './busy 0.2; for nap in $(seq 20); do sleep 0.001; done'";
    for wrapper in ["", "./refuse perf"] {
        let ran = scratch.run(&format!("{wrapper} stallscope stat --strict -x, -o out -e task-clock,cs -- {job}"));
        assert_eq!(ran.expect(0, "").stdout, "done\n");
        let rows = scratch.rows("out");
        assert!(number(&rows[0][0]) >= 190.0 && number(&rows[1][0]) >= 20.0, "{rows:?}");
    }
}

#[test]
fn a_missing_value_has_its_reason_in_text_and_only_perfs_placeholder_in_csv() {
    let scratch = Scratch::with(&["refuse"]);
    let line = |flags: &str| format!("./refuse perf stallscope stat -e alignment-faults {flags} -- true");
    scratch.run(&line("")).expect(0, "blocked by seccomp").expect(0, "--cap-add PERFMON");
    assert_eq!(scratch.run(&line("-x,")).stderr, "<not supported>,,alignment-faults,0,100.00,,\n");
    scratch.run(&line("-x, -o out")).expect(0, "a seccomp filter blocks");
    scratch.run(&line("--strict")).expect(125, "no value for alignment-faults (blocked by seccomp)");
}

#[test]
fn counts_go_to_a_file_its_end_or_a_descriptor() {
    let (scratch, stat) = (Scratch::with(&[]), "stallscope stat -x, -e task-clock");
    scratch.run(&format!("{stat} -o out true; {stat} -o out true; {stat} -o out --append true")).expect(0, "");
    scratch.run(&format!("{stat} --log-fd 3 true 3>>out")).expect(0, "");
    assert_eq!(scratch.rows("out").len(), 3);
}

#[test]
fn each_repeat_has_its_pre_and_post() {
    let scratch = Scratch::with(&[]);
    let ran = scratch.run("stallscope stat -n -r 2 --pre 'echo pre' --post 'echo post' -- echo run");
    assert_eq!(ran.expect(0, "(2 runs)").stdout, "pre\nrun\npost\npre\nrun\npost\n");
}

#[test]
fn control_counts_only_between_enable_and_disable() {
    let scratch = Scratch::with(&["busy"]);
    let job = "say() { echo $1 >ctl; head -c5 ack >/dev/null; }; ./busy 0.5; say enable; ./busy 0.05; say disable; ./busy 0.5";
    let flags = "-x, -o out -e task-clock -D -1 --control fifo:ctl,ack";
    scratch.run(&format!("mkfifo ctl ack; stallscope stat {flags} -- sh -c '{job}'")).expect(0, "");
    let milliseconds = number(&scratch.rows("out")[0][0]);
    assert!((30.0..450.0).contains(&milliseconds), "{milliseconds}");
}

#[test]
fn a_name_stays_one_field_and_no_formula() {
    let scratch = Scratch::with(&[]);
    let ran = scratch.run(r#"stallscope stat -x, -e "software/config=1,name='=a,b'/" true"#);
    assert!(ran.stderr.contains(r#","'=a,b"#), "{ran:?}");
}
