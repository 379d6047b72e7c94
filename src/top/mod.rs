//! The `top` command.

mod watcher;

use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use stallscope_collect::{Monitor, Options, Target};
use stallscope_machine_limits::Allowance;
use stallscope_process::descriptors::DescriptorLimit;
use stallscope_terminal::{Action, Pager, Terminal};
use stallscope_views::browse::{Link, Screen, processes};
use watcher::Watcher;

use crate::browse::{self, NO_TERMINAL};
use crate::exit;
use crate::recorded::{Recorded, Symbols};
use crate::streams::print;

const EXAMPLES: &str = "Examples:
  stallscope top -a                   every process, with what limits it
  stallscope top -p 1234              one process and its descendants
  stallscope top -G system.slice      a cgroup, such as a container's";

const DIAGNOSIS_TIME: Duration = Duration::from_secs(2);

#[derive(Args)]
#[command(before_help = EXAMPLES)]
#[group(multiple = false)]
pub struct Top {
    /// Only these processes and their descendants
    #[arg(short, long, value_name = "LIST", value_delimiter = ',', value_parser = value_parser!(u32).range(1..))]
    pid: Vec<u32>,
    /// Only a cgroup, such as a container's or system.slice/cron.service
    #[arg(short = 'G', long, value_name = "NAME")]
    cgroup: Option<String>,
    /// Every process in sight [default]
    #[arg(short, long)]
    all_cpus: bool,
}

pub fn run(flags: &Top) -> ExitCode {
    exit::after(top(flags))
}

fn top(flags: &Top) -> Result<()> {
    // Two watches may overlap, and the first to end would lower it under the other.
    let _descriptors = DescriptorLimit::raise();
    let mut watcher = Watcher::new(Monitor::start(&flags.pid, flags.cgroup.as_deref())?);
    let scope = match &flags.cgroup {
        Some(name) => name.clone(),
        None if flags.pid.is_empty() => "This machine".into(),
        None => format!("PID {}", Vec::from_iter(flags.pid.iter().map(u32::to_string)).join(", ")),
    };
    if !Terminal::is_there() {
        return print(&processes::plain(&processes::screen(&scope, &watcher.once())), false);
    }
    let mut terminal = Terminal::open().context(NO_TERMINAL)?;
    // With no room for a screen, the watcher rests while a process is being browsed.
    let (sender, screens) = mpsc::sync_channel(0);
    let mut pager = Pager::new(Screen { title: format!("{scope}: looking"), ..processes::screen(&scope, &[]) });
    let watch = move || watcher.repeat(&mut |all| sender.send(processes::screen(&scope, all)).is_ok());
    std::thread::Builder::new().spawn(watch).context("cannot start a thread")?;
    loop {
        screens.try_recv().into_iter().for_each(|screen| pager.replace(screen));
        let action = match terminal.step(&mut pager).context(NO_TERMINAL)? {
            Some(Action::Follow(Link::Process(pid))) => Some(open(pid, &mut terminal, &mut pager)?),
            other => other,
        };
        if action == Some(Action::Quit) {
            return Ok(());
        }
    }
}

/// Like `diagnose -p`, this attaches by no ptrace.
fn open(pid: u32, terminal: &mut Terminal, pager: &mut Pager) -> Result<Action> {
    pager.say(Some(format!("Watching {pid} for {} s.", DIAGNOSIS_TIME.as_secs())));
    terminal.show(pager).context(NO_TERMINAL)?;
    let options = Options { duration: Some(DIAGNOSIS_TIME), ..Options::of(Target::Process(pid)) };
    let watched = stallscope_collect::watch(&options, &mut |_| {});
    pager.say(watched.as_ref().err().map(|error| format!("It could not be watched: {error}.")));
    let Ok(mut recording) = watched.map(|it| it.recording) else { return Ok(Action::Back) };
    recording.run.machine.adopt(stallscope_machine_limits::recall(Allowance::here));
    browse::recording(terminal, &Recorded::of_evidence(recording, None, &Symbols::default()))
}
