//! A shell in a tmux of its own, to type into and read from.

use std::time::{Duration, Instant};

use stallscope_testkit::is_met;

use crate::support::Scratch;

pub struct Tmux<'a>(&'a Scratch);

impl<'a> Tmux<'a> {
    /// The window is 80 by 24. When the line has ended, its status and whether the terminal is as before are shown.
    pub fn run(scratch: &'a Scratch, line: &str) -> Option<Self> {
        is_met(scratch.run("tmux -V").status == 0, "tmux is not installed").then_some(())?;
        let script = format!(
            "before=$(stty -g)\necho first words\nsh -c 'echo $$ >pid; exec {line}'\nstatus=$?\n\
             [ $before = $(stty -g) ] && echo ended with $status and restored\nsleep 60"
        );
        std::fs::write(scratch.path("session"), script).unwrap();
        let tmux = Self(scratch);
        tmux.order("-u -f /dev/null new-session -d -x 80 -y 24 sh session");
        Some(tmux)
    }

    pub fn order(&self, words: &str) -> String {
        self.0.run(&format!("LC_ALL=C.UTF-8 tmux -S socket {words}")).expect(0, "").stdout.clone()
    }

    /// Returns the screen once it shows the text.
    #[track_caller]
    pub fn shows(&self, text: &str) -> String {
        let started = Instant::now();
        loop {
            let screen = self.order("capture-pane -p");
            if screen.split_whitespace().collect::<Vec<_>>().join(" ").contains(text) {
                return screen;
            }
            assert!(started.elapsed() < Duration::from_secs(60), "no {text:?} in:\n{screen}");
            std::thread::sleep(Duration::from_millis(30));
        }
    }

    #[track_caller]
    pub fn press(&self, keys: &str, outcome: &str) -> String {
        self.order(&format!("send-keys {keys}"));
        self.shows(outcome)
    }

    #[track_caller]
    pub fn is_restored(&self) {
        self.shows("first words ended with 0 and restored");
        assert_eq!(self.order("display -p '#{alternate_on} #{cursor_flag}'"), "0 1\n");
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.0.run("tmux -S socket kill-server");
    }
}
