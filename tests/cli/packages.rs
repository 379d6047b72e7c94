//! The .deb and the wheel, made from the build under test. `packaging/check` tries the release builds.

use std::path::Path;

use stallscope_testkit::{in_project, is_installed, is_met};

use crate::support::{STALLSCOPE, Scratch};

#[test]
fn the_deb_has_a_binary_manuals_completions_and_a_library_that_work() {
    if !is_installed("dpkg-shlibdeps") {
        return;
    }
    let (scratch, libraries) = (Scratch::with(&[]), Path::new(STALLSCOPE).with_file_name("deps"));
    let [script, example] = ["packaging/deb", "crates/capi/examples/count.c"].map(in_project);
    let build = format!("'{}' '{STALLSCOPE}' '{}' && dpkg-deb -x *.deb .", script.display(), libraries.display());
    scratch.run(&build).expect(0, "");
    scratch.run("usr/bin/stallscope diagnose -- sleep 0.3").expect(0, "waiting");
    scratch
        .run(&format!(
            "cc '{}' -Iusr/include -Lusr/lib -lstallscope && LD_LIBRARY_PATH=usr/lib ./a.out",
            example.display()
        ))
        .expect(0, "");
    let page = scratch.run("zcat usr/share/man/man1/stallscope-events-encode.1.gz").stdout;
    assert!(page.contains(r"\-\-cpu\-model") && page.contains(".SH EXAMPLES"), "{page}");
    let complete = ". usr/share/bash-completion/completions/stallscope; COMP_WORDS=(stallscope diagnose --so); COMP_CWORD=2; \
                    _stallscope stallscope --so diagnose; echo $COMPREPLY";
    assert_eq!(scratch.run(&format!("bash -c '{complete}'")).stdout, "--source\n");
}

#[test]
fn the_wheel_installs_a_binary_that_works() {
    let scratch = Scratch::with(&[]);
    if !is_met(
        scratch.run("/usr/bin/python3 -c 'import wheel, ensurepip'").status == 0,
        "python3-wheel or python3-venv is missing",
    ) {
        return;
    }
    let (script, arch) = (in_project("packaging/wheel"), std::env::consts::ARCH);
    scratch.run(&format!("PATH=/usr/bin:$PATH '{}' {arch} '{STALLSCOPE}'", script.display())).expect(0, "");
    scratch
        .run("/usr/bin/python3 -m venv home && home/bin/pip install --no-index --disable-pip-version-check *.whl")
        .expect(0, "");
    scratch.run("home/bin/stallscope diagnose -- sleep 0.3").expect(0, "waiting");
}
