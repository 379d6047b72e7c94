//! A recording, a binary or a perf map from someone else never leads to a private file.

use stallscope_perf_data::Map;
use stallscope_testkit::{Ability, MadeUp, MadeUpSample, may_use};

use super::{PID, Program};

const SECRET: &str = "made_up_secret";

/// A recording from another host, whose binary says that `leaf` is in `source`.
fn pointing_at(source: &str) -> Program {
    let mut program = Program::new();
    let calls = stallscope_testkit::in_project("tests/programs/calls.c");
    let build = format!(
        "mkdir theirs; (echo \"#line 1 \\\"$PWD/{source}\\\"\"; cat '{}') | cc -O1 -g -fPIE -pie -Wl,--build-id -xc - -o theirs/calls
        rm calls; chmod 755 .; yes {SECRET} | head -30 >secret",
        calls.display()
    );
    program.scratch.run(&build).expect(0, "");
    program.elf = std::fs::read(program.scratch.path("theirs/calls")).unwrap();
    let mut file = program.started(MadeUp::clock(0).from_host("elsewhere"));
    (0..50).for_each(|index| file.sample(&program.sample(index, &["leaf"])));
    program.save(&file);
    program
}

#[test]
fn a_page_shows_public_sources_and_no_other_file() {
    for (source, set_up, is_shown) in [
        ("public.c", "cp secret public.c; chmod 644 public.c", true),
        ("private.c", "cp secret private.c; chmod 600 private.c", false),
        ("secret", "chmod 644 secret", false),
        ("theirs/link.c", "chmod 600 secret; ln -s ../secret theirs/link.c", false),
        ("theirs/../private.c", "cp secret private.c; chmod 600 private.c", false),
        ("closed/a.c", "mkdir -m 700 closed; cp secret closed/a.c; chmod 644 closed/a.c", false),
    ] {
        let program = pointing_at(source);
        program.scratch.run(&format!("{set_up}; stallscope report --symfs theirs -o page.html")).expect(0, "");
        let page = program.scratch.read("page.html");
        assert!(page.contains("leaf") && page.contains(SECRET) == is_shown, "{source}");
    }
}

#[test]
fn a_map_among_their_files_is_not_followed_through_a_link() {
    let (program, mut file) = (Program::new(), MadeUp::clock(0).from_host("elsewhere"));
    file.map(0, PID, &Map { start: 0x1000, end: 0x2000, path: "//anon".into(), ..Map::default() });
    file.sample(&MadeUpSample { stack: vec![0x1010], ..program.sample(0, &[]) });
    program.save(&file);
    let set_up =
        format!("umask 77; echo '1000 20 {SECRET}' >secret; mkdir theirs; ln -s ../secret theirs/perf-{PID}.map");
    assert!(!program.text(&format!("{set_up}; stallscope report --symfs theirs")).contains(SECRET));
}

#[test]
fn a_map_in_tmp_is_used_only_if_its_process_can_have_written_it() {
    if !may_use(Ability::Perf) {
        return;
    }
    let scratch = crate::support::Scratch::with(&["generate"]);
    for (tampering, why) in [
        ("touch -d \"1 year ago\" $map", "another process"),
        ("mv $map private; ln -s $PWD/private $map", "it is a link"),
        ("ln $map second", "it is a link"),
    ] {
        let script = format!(
            "map=/tmp/perf-$$.map; echo $map >made; echo \"0 7fffffffffff {SECRET}\" >$map; {tampering}; exec ./generate"
        );
        let ran = scratch.run(&format!("stallscope record -- sh -c '{script}' && stallscope report; rm $(cat made)"));
        assert!(!ran.expect(0, why).stdout.contains(SECRET), "{ran:#?}");
    }
}
