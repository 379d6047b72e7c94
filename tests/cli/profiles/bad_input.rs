use std::fs;

use stallscope_perf_data::{encode, kind};
use stallscope_testkit::MadeUp;

use super::report::usual;

#[test]
fn a_cut_file_gives_what_it_holds_with_a_warning() {
    let program = usual();
    let bytes = fs::read(program.scratch.path("perf.data")).unwrap();
    fs::write(program.scratch.path("cut"), &bytes[..bytes.len() / 2]).unwrap();
    let report = program.json("stallscope report -i cut");
    assert!((40..55).contains(&report["samples"].as_u64().unwrap()) && report["rows"][0]["function"] == "leaf");
    for view in ["--samples", "-o out.csv", "--format folded"] {
        program.scratch.run(&format!("stallscope report -i cut {view}")).expect(0, "The file is cut short");
    }
    assert!(program.text("stallscope diagnose -i cut").contains("The file is cut short"));
}

#[test]
fn what_is_no_recording_is_refused_by_its_cause() {
    let program = usual();
    let mut bomb = MadeUp { compression: Some(3), ..MadeUp::clock(0) };
    bomb.records = encode::record(kind::FINISHED_ROUND, 0, &[]).repeat(4 << 20);
    bomb.write(&program.scratch.path("bomb"));
    program.scratch.run("touch empty; head -c 50 perf.data >stub; printf 2ELIFREP >big").expect(0, "");
    let causes = [
        ("absent", "no such file"),
        (".", "a folder"),
        ("empty", "it is empty"),
        ("calls", "not a recording"),
        ("/dev/zero", "it is empty"),
        ("stub", "cut short"),
        ("big", "big-endian"),
        ("bomb", "unpacks to far more"),
    ];
    for (file, cause) in causes {
        for command in ["report", "report --samples", "annotate"] {
            program.scratch.run(&format!("stallscope {command} -i {file}")).expect(1, cause);
        }
    }
}

#[test]
fn a_view_that_the_recording_cannot_give_says_how_to_get_it() {
    let program = usual();
    program.scratch.run("stallscope report -b").expect(1, "record -b");
    program.scratch.run("stallscope report --mem").expect(1, "record --mem");
    program.scratch.run("stallscope annotate solve").expect(1, "no sampled function is named `solve`");
    program.scratch.run("stallscope report --samples -o out.html").expect(2, "writes no html");
    program.scratch.run("stallscope report -o perf.data --format text").expect(1, "would overwrite perf.data");
    program.scratch.run("stallscope report --time 5-2").expect(2, "ends after it starts");
}
