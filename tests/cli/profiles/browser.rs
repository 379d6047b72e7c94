//! `report --tui`, in tmux.

use stallscope_perf_data::{Map, sample_bit};
use stallscope_testkit::{MadeUp, MadeUpSample};

use super::report::usual;
use super::{PID, Program};
use crate::support::await_that;
use crate::terminal::Tmux;

#[test]
fn keys_lead_from_the_verdict_to_functions_callers_source_and_assembly() {
    let Program { scratch, .. } = usual();
    scratch.run("stallscope report --tui").expect(1, "needs a terminal");
    let Some(tmux) = Tmux::run(&scratch, "stallscope report --tui") else { return };
    tmux.shows("All functions");
    tmux.press("C-z", "All functions");
    tmux.press("f", "90.0% 90.0% calls leaf 10.0% 40.0% calls light");
    tmux.press("c", "Callers of leaf: 90.0% in total Called by 60.0% heavy 30.0% light");
    tmux.press("Down Enter", "Called by 30.0% main Calls 30.0% leaf");
    tmux.press("f / n o t h i n g Enter", "No line has \"nothing\"");
    tmux.press("/ L I G Enter Enter", "Source of light");
    tmux.shows("10.0% 30.0% 15 __attribute__((noinline)) long light(void)");
    tmux.press("Enter", "Assembly of light");
    tmux.shows("<leaf>");
    tmux.order("resize-window -x 30 -y 6");
    tmux.press("End Home PageDown Right Left v", "Enter open");
    tmux.order("resize-window -x 80 -y 24");
    tmux.press("BSpace", "Assembly of light");
    tmux.press("q", "ended");
    tmux.is_restored();
}

#[test]
fn the_terminal_is_restored_however_it_is_ended() {
    for ending in ["tmux -S socket send-keys C-c", "kill $(cat pid)", "kill -QUIT $(cat pid)"] {
        let Program { scratch, .. } = usual();
        let Some(tmux) = Tmux::run(&scratch, "stallscope report --tui -i - <perf.data") else { return };
        tmux.shows("All functions");
        scratch.run(ending).expect(0, "");
        tmux.is_restored();
    }
}

#[test]
fn it_ends_with_its_terminal() {
    let Program { scratch, .. } = usual();
    let Some(tmux) = Tmux::run(&scratch, "env --ignore-signal=HUP stallscope report --tui") else { return };
    tmux.shows("All functions");
    drop(tmux);
    let program = format!("/proc/{}/exe", scratch.read("pid").trim());
    await_that(|| std::fs::read_link(&program).is_err());
}

#[test]
fn names_with_escape_codes_stay_text() {
    let (program, mut file) = (Program::new(), MadeUp::clock(sample_bit::CALLCHAIN).from_host("elsewhere"));
    file.map(0, PID, &Map { start: 0x1000, end: 0x2000, path: "//anon".into(), ..Map::default() });
    (0..50).for_each(|index| file.sample(&MadeUpSample { stack: vec![0x1010], ..program.sample(index, &[]) }));
    program.save(&file);
    std::fs::write(program.scratch.path("perf-77.map"), "1000 20 wipe\x1b[2J\x1b]2;title\x07d\n").unwrap();
    let Some(tmux) = Tmux::run(&program.scratch, "stallscope report --tui --symfs .") else { return };
    tmux.shows("All functions");
    tmux.press("f", "wipe\u{fffd}[2J\u{fffd}]2;title\u{fffd}d");
    tmux.press("Enter", "not at hand");
}
