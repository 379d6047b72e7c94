//! The library on a PMU, through the C interface.

use crate::guest::{Files, under_both_kernels};

fn count(files: &Files, file: &str, region: &str) -> f64 {
    let rows = files.rows(file);
    rows.iter().find(|row| row[0] == region && row[3].starts_with("instructions")).unwrap()[1].parse().unwrap()
}

#[test]
#[ignore = "needs the lab"]
fn counts_are_exact_and_reads_stay_in_user_space_where_that_is_allowed() {
    let script = "sysctl -w kernel.perf_event_paranoid=2; marked instructions instructions >calls.json
        sysctl -w kernel.perf_user_access=1; marked instructions instructions >direct.json
        su nobody -c 'marked instructions,ipc ipc' >metric.json
        marked r8,r8,r8,r8,r8,r8,r8,r8,r8,r8,r8,instructions instructions >shared.json
        stallscope stat -x, -o with-kernel -e instructions marked
        su nobody -c 'stallscope stat -x, -o user -e instructions,cycles,context-switches marked'";
    under_both_kernels(script, |files| {
        let figure = |file, name| files.json(file)[name].as_f64().unwrap();
        // These include the kernel's instructions, so a system call would show.
        assert!(figure("direct.json", "read") <= 60.0 && figure("calls.json", "read") > 300.0, "{files:?}");
        assert_eq!((figure("metric.json", "many") * 1000.0).round(), 500.0);
        assert!(
            (0.3..0.7).contains(&figure("shared.json", "coverage"))
                && (figure("shared.json", "many") / 4e8 - 1.0).abs() < 0.02
        );

        let [none, short, long] = ["none", "short", "long"].map(|region| count(files, "user", region));
        // A read that an interrupt falls into is made again.
        assert!((short - none - 4e7).abs() < 500.0 && (long - none - 8e7).abs() < 500.0, "{files:?}");
        // Each of the ten empty regions counts far less than one system call would add.
        assert!(count(files, "with-kernel", "none") / 10.0 < figure("calls.json", "read") / 2.0, "{files:?}");
    });
}
