//! Whatever an output's name leads to, nothing that was there is lost, and a recording is private.

use std::fs;
use std::os::unix::fs::MetadataExt;

use nix::sys::signal::Signal;
use stallscope_testkit::{Ability, may_use};

use crate::support::{Scratch, await_that};

/// Every way to get a file from a run, up to the file's name.
fn writers() -> Vec<&'static str> {
    ["diagnose -o", "diagnose --save", "stat -o"]
        .into_iter()
        .chain(may_use(Ability::Perf).then_some("record -o"))
        .collect()
}

#[test]
fn a_log_that_we_were_given_open_keeps_its_lines_and_the_programs() {
    let scratch = Scratch::with(&[]);
    for writer in ["diagnose -o", "stat -o"] {
        for (name, redirection) in [("/dev/stdout", ""), ("/proc/self/fd/3", "3>&1"), ("link", ""), ("log", "")] {
            let line = format!("stallscope {writer} {name} -- echo precious >>log {redirection}");
            scratch.run(&format!("ln -sf /dev/fd/1 link; echo earlier >log; {line}")).expect(0, "");
            let log = scratch.read("log");
            assert!(log.starts_with("earlier\n") && log.contains("precious\n") && log.len() > 60, "{line}: {log}");
        }
    }
}

#[test]
fn a_pipe_that_nobody_reads_does_not_keep_us_from_ending() {
    let scratch = Scratch::with(&[]);
    scratch.run("mkfifo pipe").expect(0, "");
    for writer in ["diagnose -o", "diagnose --save", "stat -o"] {
        let mut running = scratch.start(&format!("stallscope {writer} pipe -- true"));
        await_that(|| {
            std::thread::sleep(std::time::Duration::from_millis(200));
            running.signal(Signal::SIGTERM);
            running.0.as_mut().unwrap().try_wait().unwrap().is_some()
        });
        let ran = scratch.run(&format!("stallscope {writer} pipe -- true & wc -c <pipe; wait $!"));
        assert!(ran.expect(0, "").stdout.trim().parse::<u32>().unwrap() > 100, "{ran:?}");
    }
}

#[test]
fn a_recording_is_private_even_where_a_public_file_or_a_link_was() {
    let scratch = Scratch::with(&[]);
    for writer in writers().into_iter().filter(|it| it.contains("save") || it.contains("record")) {
        for (before, name) in [
            ("echo x >file", "file"),
            (": >file", "file"),
            ("echo x >file; ln -s file link", "link"),
            ("ln -s file link", "link"),
        ] {
            scratch
                .run(&format!("rm -f file* link; umask 0; {before}; stallscope {writer} {name} -- true"))
                .expect(0, "");
            let status = fs::metadata(scratch.path("file")).unwrap();
            assert!(status.mode() & 0o077 == 0 && status.len() > 100, "{writer} after {before}");
            assert_eq!(scratch.path("link").is_symlink(), name == "link");
        }
    }
}

#[test]
fn without_room_the_earlier_file_stays_under_its_name() {
    let scratch = Scratch::with(&[]);
    for writer in writers() {
        let ran = scratch.run(&format!("echo earlier >file; ulimit -f 0; stallscope {writer} file -- true"));
        assert!(ran.status != 0 && ran.stderr.contains("make room"), "{writer}: {ran:?}");
        assert_eq!(scratch.run("ls -A | grep -v cache; cat file").stdout, "file\nearlier\n", "{writer}");
    }
}

#[test]
fn runs_that_record_to_one_name_at_once_each_keep_their_samples_or_do_not_start() {
    if !may_use(Ability::Perf) {
        return;
    }
    let scratch = Scratch::with(&[]);
    let record =
        |run| format!("stallscope record -- sh -c 'touch began-{run}; until [ -e go ]; do sleep 0.02; done' {run}");
    let mut runs = [1, 2, 3].map(|run| scratch.start(&record(run)));
    for (run, running) in (1..).zip(&mut runs) {
        await_that(|| {
            scratch.path(format!("began-{run}")).exists() || running.0.as_mut().unwrap().try_wait().unwrap().is_some()
        });
    }
    scratch.run("touch go").expect(0, "");
    let ended = runs.map(|running| running.finish());
    assert!(ended.iter().any(|ran| ran.status == 0), "{ended:#?}");
    for (run, ran) in (1..).zip(ended) {
        if !scratch.path(format!("began-{run}")).exists() {
            ran.expect(125, "another");
            continue;
        }
        let name = ran.stderr.split([' ', '\n', '`']).find(|word| word.starts_with("perf.data")).unwrap();
        let report =
            scratch.answer(&format!("stallscope report --format json -i {}", name.trim_end_matches(['.', ',', ':'])));
        assert!(report.to_string().contains(&format!("began-{run}")), "{ran:?}");
    }
}

#[test]
fn a_suggested_command_can_be_pasted_whatever_the_files_name() {
    if !may_use(Ability::Perf) {
        return;
    }
    let scratch = Scratch::with(&["calls"]);
    for name in ["a b;touch ran;.data", "it's $(touch ran)", "-dash", "new\nline"] {
        let said =
            scratch.command("stallscope record --output=\"$NAME\" -- ./calls 30").env("NAME", name).output().unwrap();
        let said = String::from_utf8(said.stderr).unwrap();
        let pasted =
            scratch.command("bash -c \"$LINE\"").env("LINE", said.rsplit('`').nth(1).unwrap()).output().unwrap();
        assert!(
            String::from_utf8_lossy(&pasted.stdout).contains("leaf") && !scratch.path("ran").exists(),
            "{said}{pasted:?}"
        );
    }
}

#[test]
fn a_report_never_takes_the_place_of_a_recording_or_a_program() {
    let scratch = Scratch::with(&["busy"]);
    scratch.run("stallscope diagnose --save run -- true; cp run run.kept; cp busy busy.kept").expect(0, "");
    for line in ["stat -o run", "diagnose -o run", "stat -o busy", "diagnose -o busy", "diagnose --save busy"] {
        scratch.run(&format!("stallscope {line} -- ./busy 0")).expect(125, "would overwrite");
    }
    scratch.run("cmp run run.kept && cmp busy busy.kept").expect(0, "");
}
