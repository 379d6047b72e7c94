//! Jobs of several ranks: exact verdicts on modelled accounts, and Open MPI for real.

use std::fs;

use serde_json::{Value, json};
use stallscope_testkit::{in_project, is_installed};

use crate::support::Scratch;

const MPIRUN: &str = "mpirun --allow-run-as-root --oversubscribe -n 2 --mca btl self,vader --mca oob_tcp_if_include lo";

fn judge(size: usize, ranks: &[&[(&str, u32, f64)]]) -> Value {
    judge_starved(size, ranks, &[])
}

fn judge_starved(size: usize, ranks: &[&[(&str, u32, f64)]], starved_shares: &[f64]) -> Value {
    judge_changed(size, ranks, starved_shares, |_| {})
}

/// Ranks of a ten-second job, each with its seconds in calls at lines. The rest is computing.
fn judge_changed(
    size: usize,
    ranks: &[&[(&str, u32, f64)]],
    starved_shares: &[f64],
    change: impl Fn(&mut Value),
) -> Value {
    let scratch = Scratch::with(&[]);
    for (rank, calls) in ranks.iter().enumerate() {
        let at = |function, line| json!({"function": function, "file": "a.c", "line": line, "module": "a"});
        let inside: f64 = calls.iter().map(|call| call.2).sum();
        let calls = calls
            .iter()
            .map(|(call, line, seconds)| json!({"call": call, "location": at("main", *line), "seconds": seconds}));
        let starved = starved_shares.get(rank).copied().unwrap_or(0.0);
        let findings = [("compute", (1.0 - inside / 10.0) * (1.0 - starved)), ("cpu-starved", starved)].map(|(cause, share)| {
            json!({"cause": cause, "share": share, "basis": "timer-samples", "location": at("work", 1), "location_share": 1, "advice": ""})
        });
        let mut account = json!({"rank": rank, "size": size, "host": format!("node{}", rank / 8), "command": ["a"], "seconds": 10, "mpi_seconds": inside,
            "calls": Vec::from_iter(calls), "findings": findings, "confidence": "high", "basis": "timer-samples", "samples": 9000, "notes": []});
        change(&mut account);
        let report = json!({"schema": 1, "verdict": {}, "ranks": {"outliers": [], "each": [account]}});
        fs::write(scratch.path(format!("run-{rank}.json")), report.to_string()).unwrap();
    }
    scratch.answer("stallscope diagnose --format json -i run-*.json")
}

fn verdict(report: &Value) -> (&str, &str, f64, u64) {
    let leading =
        report["findings"].as_array().unwrap().iter().find(|it| it["cause"] == report["verdict"]["cause"]).unwrap();
    let [cause, confidence] = ["cause", "confidence"].map(|field| report["verdict"][field].as_str().unwrap());
    (
        cause,
        confidence,
        (100.0 * leading["share"].as_f64().unwrap()).round(),
        leading["location"]["line"].as_u64().unwrap(),
    )
}

#[test]
fn one_slow_rank_among_many_is_the_outlier() {
    let mut ranks = vec![&[("MPI_Allreduce", 7, 7.5)][..]; 32];
    ranks[19] = &[("MPI_Allreduce", 7, 0.5)];
    let report = judge(32, &ranks);
    assert_eq!((verdict(&report), &report["ranks"]["outliers"]), (("imbalance", "high", 70.0, 7), &json!([19])));
    assert!(report["findings"][0]["evidence"].to_string().contains("Rank 19 on node2 works for 9.5 s"));
}

#[test]
fn time_that_all_ranks_spend_in_mpi_is_communication_wherever_each_spends_it() {
    let report = judge(2, &[&[("MPI_Send", 3, 7.0)], &[("MPI_Recv", 5, 7.1)]]);
    assert_eq!(
        (verdict(&report).0, verdict(&report).2, &report["ranks"]["outliers"]),
        ("communication", 70.0, &json!([]))
    );
    assert_eq!(verdict(&judge(2, &[&[("MPI_Allreduce", 3, 7.0)], &[("MPI_Allreduce", 5, 7.0)]])).0, "communication");
    assert_eq!(verdict(&judge(2, &[&[("MPI_Barrier", 3, 7.0)][..]; 2])), ("communication", "low", 70.0, 3));
}

#[test]
fn phases_with_different_slow_ranks_are_imbalance_and_even_work_is_not() {
    let phases = |first, second| [("MPI_Barrier", 3, first), ("MPI_Barrier", 5, second)];
    assert_eq!(verdict(&judge(2, &[&phases(4.0, 0.1), &phases(0.1, 3.9)])), ("imbalance", "high", 77.0, 3));
    assert_eq!(verdict(&judge(2, &[&phases(0.2, 0.1), &phases(0.1, 0.2)])), ("compute", "high", 96.0, 1));
}

#[test]
fn waiting_for_a_rank_that_lacks_a_cpu_is_starvation() {
    let ranks: [&[_]; 2] = [&[("MPI_Allreduce", 7, 7.0)], &[]];
    assert_eq!(verdict(&judge_starved(2, &ranks, &[0.0, 0.7])), ("cpu-starved", "high", 70.0, 1));
    assert_eq!(verdict(&judge_starved(2, &ranks, &[0.5, 0.0])), ("imbalance", "high", 85.0, 7));
    assert_eq!(verdict(&judge_starved(2, &ranks, &[0.1, 0.1])), ("imbalance", "high", 63.0, 7));
}

#[test]
fn a_job_is_no_surer_than_the_evidence_of_its_ranks() {
    let (even, uneven): ([&[_]; 2], [&[_]; 2]) = ([&[], &[]], [&[("MPI_Allreduce", 7, 8.0)], &[]]);
    let doubts = |ranks: [&[_]; 2], starved: &[f64], change: fn(&mut Value)| {
        judge_changed(2, &ranks, starved, change)["verdict"]["doubts"].take()
    };
    let second_is_unsure = |account: &mut Value| {
        account["findings"][0]["cause"] = "imbalance".into();
        if account["rank"] == 1 {
            account["confidence"] = "medium".into();
        }
    };
    assert_eq!(doubts(even, &[], second_is_unsure), json!(["the ranks' own verdicts have medium confidence"]));
    assert_eq!(doubts(uneven, &[], |account| account["confidence"] = "medium".into()), json!([]));
    assert_eq!(doubts(uneven, &[], |account| account["samples"] = 12.into()), json!(["there are only 12 samples"]));
    let steal = |account: &mut Value| account["findings"][1]["detail"] = "steal".into();
    assert_eq!(doubts(uneven, &[0.0, 0.15], steal), json!(["the hypervisor took 15% of the time"]));
}

#[test]
fn missing_ranks_are_warned_of_and_lower_the_confidence() {
    let report = judge(16, &[&[("MPI_Allreduce", 7, 8.0)][..]; 8]);
    assert_eq!(verdict(&report), ("communication", "low", 80.0, 7));
    assert!(report["notes"][0].as_str().unwrap().starts_with("It covers 8 of the job's 16 ranks"));
}

#[test]
fn each_launchers_rank_names_the_files_and_strangers_are_refused() {
    let scratch = Scratch::with(&[]);
    let flags = "stallscope diagnose -o 'run-{rank}.json' --save 'run-{rank}.data' sleep 0.2";
    scratch
        .run(&format!("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=3 {flags} && SLURM_PROCID=0 PMI_RANK=2 PMI_SIZE=3 {flags}"))
        .expect(0, "rank 2 of 3 alone");
    assert!(
        scratch.answer("stallscope diagnose -i run-0.json -i run-2.data --format json")["notes"]
            .to_string()
            .contains("2 of the job's 3")
    );
    scratch.run("stallscope diagnose -i run-0.json -i run-0.data").expect(1, "rank 0 is there twice");
    scratch
        .run("stallscope diagnose --save plain.data true; stallscope diagnose -i run-0.json -i plain.data")
        .expect(1, "plain.data is not of a rank");
    scratch
        .run("head -c 900 run-2.json >cut.json; stallscope diagnose -i run-0.json -i cut.json")
        .expect(1, "cannot read cut.json");
    scratch.run(flags).expect(2, "only under a launcher");
    scratch.run("PMI_RANK=1 stallscope stat -o 'counts-{rank}' true && test -s counts-1").expect(0, "");
}

#[test]
fn a_planted_imbalance_is_found_under_open_mpi() {
    if !is_installed("mpicc") {
        return;
    }
    let scratch = Scratch::with(&[]);
    scratch
        .run(&format!("mpicc -O1 -g '{}' -o ranks", in_project("tests/programs/linked/ranks.c").display()))
        .expect(0, "");
    scratch.run(&format!("stallscope diagnose --save all.data {MPIRUN} ./ranks uneven")).expect(0, "2 ranks on 1 host");
    scratch.run(&format!("{MPIRUN} stallscope diagnose -o 'run-{{rank}}.json' ./ranks uneven")).expect(0, "");
    for files in ["all.data", "run-0.json -i run-1.json"] {
        let report = scratch.answer(&format!("stallscope diagnose --format json -i {files}"));
        // Other tests may keep the ranks from the CPUs.
        let own =
            report["findings"].as_array().unwrap().iter().find(|finding| finding["cause"] != "cpu-starved").unwrap();
        assert!(
            own["cause"] == "imbalance"
                && own["location"]["function"] == "agree"
                && report["ranks"]["outliers"] == json!([1]),
            "{report:#}"
        );
        assert_eq!(report["ranks"]["each"][0]["calls"][0]["call"], "MPI_Allreduce");
    }
}
