//! `scale`, live. Commands that sleep keep their times on a busy machine.

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use stallscope_testkit::build;

use crate::profiles::page::probe;
use crate::support::{Scratch, await_that};

const SCALE: &str = "stallscope scale --format json --budget 1ms";

fn column(answer: &Value, list: &str, field: &str) -> Value {
    answer[list].as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[test]
fn the_count_reaches_the_command_one_way_or_the_other_and_the_widest_runs_first() {
    let scratch = Scratch::with(&[]);
    let line = "--threads 1,3 --prepare 'echo reset >>log' sh -c 'echo N $OMP_NUM_THREADS $RAYON_NUM_THREADS >>log; echo hidden; sleep 0.1'";
    for word in ["", "{n}/{n}"] {
        let answer = scratch.answer(&format!(
            "env -u OMP_NUM_THREADS -u RAYON_NUM_THREADS {SCALE} {}",
            line.replace(" N ", &format!(" {word} "))
        ));
        assert_eq!(column(&answer, "points", "threads"), json!([1, 3]));
    }
    assert_eq!(scratch.read("log"), "reset\n3 3\nreset\n1 1\nreset\n3/3\nreset\n1/1\n");
}

#[test]
fn a_program_that_ignores_the_count_is_told_so() {
    let answer = Scratch::with(&[]).answer(&format!("{SCALE} --threads 1,2 sleep 1"));
    assert!(answer["verdict"]["summary"].as_str().unwrap().starts_with("It ignores the thread count"), "{answer:#}");
    assert_eq!(answer["memory"]["is_limit"], false);
}

#[test]
fn a_lock_costs_its_part_of_losses_that_add_up() {
    let scratch = Scratch::with(&[]);
    build("workloads/crews.rs", "", &scratch.path(""));
    let answer = scratch.answer(&format!("{SCALE} --threads 1,4 ./crews slow locks {{n}}"));
    let widest = &answer["points"][1];
    let losses = column(widest, "losses", "speedup");
    let all = losses.as_array().unwrap().iter().chain([&widest["speedup"]]).map(|it| it.as_f64().unwrap()).sum::<f64>();
    assert!(
        (all - 4.0).abs() < 1e-6 && column(widest, "losses", "cause").as_array().unwrap().contains(&json!("locks")),
        "{answer:#}"
    );
}

#[test]
fn a_failure_keeps_the_other_points_and_says_which() {
    let scratch = Scratch::with(&[]);
    let answer = scratch.answer("stallscope scale --format json --threads 1-3 --budget 1s sh -c '[ {n} = 3 ] && echo no room >&2 && exit 4; true'");
    assert_eq!(column(&answer, "points", "threads")[0], 1);
    assert_eq!(answer["failures"], json!([{"threads": 3, "reason": "exited with status 4, after saying: no room"}]));
    scratch.run("stallscope scale false").expect(1, "no run succeeded");
    scratch.run("stallscope scale ./nothing").expect(1, "no such file");
    scratch.run("stallscope scale --prepare false true").expect(1, "--prepare exited with status 1");
    for flags in ["--threads 0,1", "--threads two", "--duration 1s", "--progress '('"] {
        scratch.run(&format!("stallscope scale {flags} true")).expect(2, "error");
    }
}

#[test]
fn a_single_cpu_is_named_as_the_reason() {
    let cpu = crate::support::status_field(std::process::id(), "Cpus_allowed_list");
    let answer =
        Scratch::with(&[]).answer(&format!("taskset -c {} {SCALE} sleep 0.1", cpu.split([',', '-']).next().unwrap()));
    assert!(
        answer["verdict"]["cause"] == "inconclusive" && answer["notes"].to_string().contains("a single CPU"),
        "{answer:#}"
    );
}

#[test]
fn rates_of_lines_stand_for_a_job_that_never_ends() {
    let scratch = Scratch::with(&[]);
    // sed holds its lines back from a pipe.
    let job = "sh -c 'echo $$ >pid; while sleep 0.$((5 - {n} * 2)); do echo step; echo other; done | sed s/step/done/'";
    let answer = scratch.answer(&format!("{SCALE} --threads 1,2 --duration 2.5s --progress ^done {job}"));
    let rates = column(&answer, "points", "lines_per_second");
    let [slow, fast] = [0, 1].map(|index| rates[index].as_f64().unwrap());
    assert!(slow < 3.6 && fast > 1.5 * slow, "{answer:#}");
    assert!(!std::path::Path::new("/proc").join(scratch.read("pid").trim()).exists());
    scratch
        .run("stallscope scale --threads 1 --duration 0.2s --progress x sleep 9")
        .expect(1, "lines that match --progress");
}

#[test]
fn each_point_is_kept_as_it_comes_and_an_interrupt_reports() {
    let scratch = Scratch::with(&[]);
    let sweep =
        scratch.start("stallscope scale --threads 1,2 -o out.json sh -c '[ {n} = 2 ] || { touch second; sleep 60; }'");
    await_that(|| scratch.path("second").exists());
    assert_eq!(column(&scratch.json("out.json"), "points", "threads"), json!([2]));
    sweep.signal(Signal::SIGINT);
    assert!(sweep.finish().expect(0, "").stdout.contains("interrupted"));
}

#[test]
fn the_page_has_its_plots_and_a_command_stays_text() {
    let scratch = Scratch::with(&[]);
    scratch
        .run("stallscope scale --budget 1ms --threads 1,2 -o out.html sh -c 'sleep 0.1' '</script><img src=x>'")
        .expect(0, "");
    let Some(seen) =
        probe(&scratch, "[all('svg').length, all('circle').length, all('img').length, $('.command').textContent]")
    else {
        return;
    };
    assert_eq!(seen, json!([2, 4, 0, "sh -c sleep 0.1 </script><img src=x>"]));
}
