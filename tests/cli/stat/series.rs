//! `-I` and `--every`.

use stallscope_testkit::{Ability, allows, may_use};

use super::number;
use crate::support::Scratch;

#[test]
fn intervals_are_never_early_and_add_up_to_the_summary() {
    let scratch = Scratch::with(&["busy"]);
    scratch.run("stallscope stat -x, -o out -e page-faults -I 1 --summary -- ./busy 0.1").expect(0, "");
    let rows = scratch.rows("out");
    let (summary, intervals) = rows.split_last().unwrap();
    let whole = &intervals[..intervals.len() - 1];
    assert!((1..).zip(whole).all(|(due, row)| number(&row[0]) >= f64::from(due) / 1e3), "{rows:?}");
    let sum: f64 = intervals.iter().filter_map(|row| row[1].parse::<f64>().ok()).sum();
    // rusage, which stands in for the total without perf events, has the faults of the exit too.
    assert!(summary[0] == "summary" && sum > 20.0 && (sum - number(&summary[1])).abs() < 10.0, "{rows:?}");
}

#[test]
fn every_n_faults_covers_children_and_its_rest_completes_the_total() {
    let scratch = Scratch::with(&[]);
    if may_use(Ability::Perf) {
        let job = "sh -c 'dd if=/dev/zero of=/dev/null bs=1M count=1 status=none; head -c 1 /dev/zero'";
        scratch
            .run(&format!("stallscope stat -x, -o out --every 10:page-faults -e minor-faults -- {job}"))
            .expect(0, "");
        let rows = scratch.rows("out");
        let (rest, stretches): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row[7] == "rest");
        let led = Vec::from_iter(stretches.iter().filter(|row| row[3].starts_with("page-faults")));
        assert!(rest.len() == 2 && led.len() >= 3 && led.iter().all(|row| row[1] == "10"), "{rows:?}");
    }
}

#[test]
fn a_leader_that_cannot_count_or_would_throttle_gets_an_alternative() {
    let scratch = Scratch::with(&[]);
    if allows(Ability::Perf) && !allows(Ability::Pmu) {
        scratch.run("stallscope stat --every 1M:cycles -- touch ran").expect(125, "--every 1ms:task-clock");
        assert!(!scratch.path("ran").exists());
    }
    if may_use(Ability::Perf) {
        scratch.run("stallscope stat --every 100:task-clock -- true").expect(0, ":task-clock would work");
    }
}
