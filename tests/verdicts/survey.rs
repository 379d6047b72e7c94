//! Which resource a machine or a cgroup lacks, on modelled figures.

use stallscope_evidence::{Pressure, Quota, Survey, Surveyed};
use stallscope_verdict::{Cause, Confidence, Detail, Fact, diagnose_survey};

fn process(command: &str, change: impl Fn(&mut Surveyed)) -> Surveyed {
    let mut process = Surveyed { command: vec![command.into()], is_inside: true, seconds: 1.0, ..Surveyed::default() };
    change(&mut process);
    process
}

fn survey(pressure: Option<[f64; 3]>, processes: Vec<Surveyed>) -> Survey {
    let pressure = pressure.map(|[cpu, memory, io]| Pressure { cpu, memory, io });
    Survey { seconds: 1.0, cpus: 2, pressure, processes, ..Survey::default() }
}

/// Returns the verdict's detail, who uses the most and who suffers the most.
fn judged(survey: &Survey) -> (Option<Detail>, String, String) {
    let diagnosis = diagnose_survey(survey, None);
    let leading = diagnosis.leading().unwrap();
    let Fact::Sufferers(sufferers) = &leading.facts[0] else { panic!("{leading:#?}") };
    (diagnosis.verdict.detail, leading.location().command.unwrap(), sufferers[0].0.clone())
}

#[test]
fn each_shortage_names_its_user_and_its_sufferer_with_pressure_files_or_without() {
    let cases = [
        (
            Detail::Oversubscribed,
            [0.7, 0.0, 0.0],
            [process("user", |it| it.cpu_seconds = 1.8), process("victim", |it| it.queued_seconds = 0.8)],
        ),
        (
            Detail::Capacity,
            [0.0, 0.6, 0.7],
            [
                process("user", |it| it.resident_bytes = 1 << 33),
                process("victim", |it| (it.major_faults, it.uninterruptible_seconds) = (900, 0.6)),
            ],
        ),
        (
            Detail::Disk,
            [0.0, 0.0, 0.7],
            [
                process("user", |it| it.disk_bytes = Some(1 << 30)),
                process("victim", |it| it.uninterruptible_seconds = 0.7),
            ],
        ),
    ];
    for (detail, pressure, processes) in cases {
        for pressure in [Some(pressure), None] {
            let survey = survey(pressure, processes.to_vec());
            assert_eq!(judged(&survey), (Some(detail), "user".into(), "victim".into()));
            assert_eq!(diagnose_survey(&survey, None).verdict.confidence == Confidence::High, pressure.is_some());
        }
    }
}

#[test]
fn a_cgroup_is_held_back_by_its_quota_or_by_those_outside() {
    let inner = process("service", |it| (it.cpu_seconds, it.queued_seconds) = (0.3, 0.7));
    let outer = process("backup", |it| (it.cpu_seconds, it.is_inside) = (1.7, false));
    let mut survey = survey(Some([0.7, 0.0, 0.0]), vec![inner, outer]);
    assert_eq!(judged(&survey), (Some(Detail::Neighbour), "backup".into(), "service".into()));
    survey.quota = Some(Quota { cpus: 0.3, periods: 10, throttled_periods: 9 });
    assert_eq!(judged(&survey), (Some(Detail::Quota), "service".into(), "service".into()));
}

#[test]
fn a_busy_machine_on_which_nothing_queues_is_short_of_nothing() {
    let diagnosis =
        diagnose_survey(&survey(Some([0.02, 0.0, 0.0]), vec![process("solver", |it| it.cpu_seconds = 1.0)]), None);
    assert_eq!(diagnosis.verdict.cause, Cause::Idle);
    assert!(diagnosis.findings.iter().map(|finding| finding.share).sum::<f64>() <= 1.0);
}
