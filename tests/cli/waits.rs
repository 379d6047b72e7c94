//! Who waits for whom: chains of waits, locks, deadlocks, steps and system calls, on live programs.

use serde_json::Value;
use stallscope_testkit::{Ability, may_use};

use crate::support::{Scratch, all_sources, finding, sampling_sources};

#[track_caller]
fn assert_says(finding: &Value, words: &[&str]) {
    let evidence = finding["evidence"].to_string();
    assert!(words.iter().all(|word| evidence.contains(word)), "{words:?}: {finding:#}");
}

#[test]
fn every_kind_of_call_leads_to_the_thread_that_ends_it() {
    let scratch = Scratch::with(&["blocking"]);
    let futexes = ["futex_waitv", "futex_wait"].map(|mode| (mode, "wake_late"));
    let pipes = ["preadv2", "epoll_pwait2", "reused"].map(|mode| (mode, "from_sleeper"));
    for (source, (mode, function)) in
        all_sources().into_iter().flat_map(|it| futexes.into_iter().chain(pipes).map(move |case| (it, case)))
    {
        let diagnosis = scratch.diagnose(source, &format!("./blocking {mode}"));
        let found = finding(&diagnosis, "waiting");
        assert_eq!(
            [&found["detail"], &found["location"]["function"]],
            ["sleep", function],
            "{source} {mode}: {diagnosis:#}"
        );
    }
}

#[test]
fn a_restarted_poll_on_a_peer_outside_the_job_is_a_wait_for_that_pipe() {
    let scratch = Scratch::with(&["blocking"]);
    scratch.run("sleep 2 | stallscope diagnose --source os -o out.json ./blocking restarted").expect(0, "");
    let diagnosis = scratch.json("out.json");
    assert_eq!(finding(&diagnosis, "waiting")["detail"], "pipe", "{diagnosis:#}");
}

#[test]
fn a_lock_is_named_with_what_its_holder_does() {
    let scratch = Scratch::with(&["blocking"]);
    for source in all_sources() {
        let diagnosis = scratch.diagnose(source, "./blocking held-lock");
        let found = finding(&diagnosis, "locks");
        assert_eq!(found["location"]["function"], "transfer", "{source}: {diagnosis:#}");
        assert_says(found, &["`accounts`", "its holder sleeps at settle"]);
    }
}

#[test]
fn a_deadlock_is_called_one_and_its_threads_are_named() {
    let scratch = Scratch::with(&["blocking"]);
    for source in all_sources() {
        for (mode, words) in
            [("two-locks", ["a lock that auditor", "take_both"]), ("full-pipe", ["at a pipe", "to end"])]
        {
            let diagnosis = scratch.diagnose(source, &format!("timeout 1.5 ./blocking {mode}"));
            assert!(
                diagnosis["verdict"]["summary"].as_str().unwrap().starts_with("Deadlock"),
                "{source}: {diagnosis:#}"
            );
            assert_says(&diagnosis["findings"][0], &words);
        }
    }
    for job in ["sleep 5 | cat", "mkfifo orders; exec 3<>orders; cat <&3; :", "./blocking parked"] {
        let diagnosis = scratch.diagnose("os", &format!("timeout 1 sh -c '{job}'"));
        assert!(
            !diagnosis.to_string().contains("Deadlock") && !diagnosis.to_string().contains("a deadlock"),
            "{diagnosis:#}"
        );
    }
}

#[test]
fn the_path_of_a_script_has_the_steps_that_it_waits_for_and_no_others() {
    let scratch = Scratch::with(&["busy"]);
    for source in all_sources() {
        let diagnosis = scratch.diagnose(source, "sh -c './busy 0.2 & sleep 1.2; sleep 0.5 | cat; wait'");
        let length = |step: &Value| step["to_seconds"].as_f64().unwrap() - step["from_seconds"].as_f64().unwrap();
        let steps = diagnosis["path"].as_array().unwrap().iter().filter(|step| length(step) > 0.3);
        assert_eq!(
            Vec::from_iter(steps.map(|step| &step["command"])),
            ["sleep 1.2", "sleep 0.5"],
            "{source}: {diagnosis:#}"
        );
        assert_eq!(finding(&diagnosis, "waiting")["location"]["command"], "sleep 1.2");
        let processes = diagnosis["processes"].as_array().unwrap();
        assert!(
            processes.iter().any(|it| it["command"] == "./busy 0.2" && it["cpu_seconds"].as_f64() > Some(0.0)),
            "{diagnosis:#}"
        );
    }
}

#[test]
fn a_command_line_stays_text_on_the_page() {
    let scratch = Scratch::with(&[]);
    scratch
        .run(r#"stallscope diagnose -o out.html sh -c 'sh -c "sleep 0.3; :" "<img src=x>\"&"; sleep 0.3'"#)
        .expect(0, "");
    let page = scratch.read("out.html");
    assert!(page.contains(r#"<ol class="lanes">"#) && page.contains("img src=x") && !page.contains("<img src=x"));
}

#[test]
fn small_writes_are_counted_with_their_size_and_file() {
    let scratch = Scratch::with(&[]);
    for source in sampling_sources() {
        let diagnosis = scratch.diagnose(source, "dd if=/dev/zero of=/dev/null ibs=4096 obs=1 count=1500");
        assert_says(finding(&diagnosis, "syscalls"), &["million writes of 1 byte", "a second"]);
        if cfg!(target_arch = "x86_64") {
            assert_says(finding(&diagnosis, "syscalls"), &["to /dev/null"]);
        }
    }
}

#[test]
fn two_thousand_idle_threads_do_not_hide_the_one_that_matters() {
    let scratch = Scratch::with(&["blocking"]);
    let diagnosis = scratch.diagnose(all_sources()[0], "./blocking crowd 2000");
    assert!(diagnosis["run"]["threads"].as_u64() > Some(1000) || !may_use(Ability::Perf), "{diagnosis:#}");
    assert_eq!(finding(&diagnosis, "waiting")["location"]["function"], "wake_late", "{diagnosis:#}");
}

#[test]
fn a_survey_is_refused_for_a_missing_cgroup_and_with_flags_that_are_for_one_program() {
    let scratch = Scratch::with(&[]);
    scratch.run("stallscope diagnose -G no/such.slice").expect(1, "there is no cgroup `no/such.slice`");
    for flags in ["-a --save run.data", "-a -G x", "-a -- true", "-G x --source ptrace"] {
        scratch.run(&format!("stallscope diagnose {flags}")).expect(2, "cannot be used with");
    }
}
