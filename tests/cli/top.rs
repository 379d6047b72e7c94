//! `top`, on processes of the test's own.

use stallscope_testkit::{Ability, may_use};

use crate::support::{Scratch, status_field};
use crate::terminal::Tmux;

#[test]
fn a_process_is_shown_with_its_function_then_browsed_and_then_gone() {
    let scratch = Scratch::with(&["busy"]);
    let busy = scratch.start("./busy 100 \"$(printf '\\033[2J')\"");
    let line = format!("stallscope top -p {}", busy.pid());
    let Some(tmux) = Tmux::run(&scratch, &line).filter(|_| may_use(Ability::Perf)) else { return };
    tmux.shows("divide_a_lot ./busy 100");
    assert!(tmux.shows("Hottest function").contains("[2J"));
    tmux.press("Enter", "All functions");
    assert_eq!(status_field(busy.pid(), "TracerPid"), "0");
    tmux.press("f", "busy divide_a_lot");
    tmux.press("BSpace BSpace", "Hottest function");
    tmux.order("resize-window -x 10 -y 3");
    tmux.shows("Too small");
    tmux.order("resize-window -x 120 -y 40");
    drop(busy);
    tmux.shows("0 processes");
    tmux.press("Enter Down q", "ended");
    tmux.is_restored();
}

#[test]
fn without_a_terminal_it_prints_one_screen() {
    let scratch = Scratch::with(&[]);
    let parent = scratch.start("sh -c 'sleep 4; :'");
    let screen = scratch.run(&format!("stallscope top -p {}", parent.pid())).expect(0, "").stdout.clone();
    let row = screen.lines().find(|line| line.ends_with(" sleep 4")).unwrap_or_else(|| panic!("{screen}"));
    assert!(screen.contains("2 processes") && row.split_whitespace().any(|word| word == "idle"), "{screen}");
    scratch.run("stallscope top -p 4194000").expect(1, "4194000");
    scratch.run("stallscope top -G no/such/group").expect(1, "no/such/group");
    scratch.run("stallscope top -p 1 -G x").expect(2, "cannot be used with");
}
