//! What `diagnose` does when watching would cost the program too much.

use stallscope_testkit::{Ability, may_use};

use crate::support::{Scratch, finding};

#[test]
fn constant_switching_is_watched_in_windows_and_what_follows_it_in_full() {
    let scratch = Scratch::with(&["storm"]);
    if !may_use(Ability::Perf) {
        return;
    }
    let diagnosis = scratch.diagnose("perf", "--save run.data ./storm");
    let compute = finding(&diagnosis, "compute");
    assert!(compute["location"]["function"] == "afterwards" && compute["share"].as_f64() < Some(0.45), "{diagnosis:#}");
    // On a crowded machine it may not get to switch often enough.
    let switches = diagnosis["notes"].to_string().contains("sampled for only");
    let queued = diagnosis["findings"].as_array().unwrap().iter().any(|it| it["cause"] == "cpu-starved");
    assert!(switches || queued, "{diagnosis:#}");
    assert!(!switches || diagnosis["off_cpu"]["basis"] == "switch-records", "{diagnosis:#}");
    let rows = scratch.answer("stallscope report -i run.data --format json -S afterwards")["rows"].clone();
    assert!(rows[0]["share"].as_f64().unwrap() < 0.5, "{rows:#}");
    assert_eq!(scratch.answer("stallscope diagnose -i run.data --format json"), diagnosis);
}
