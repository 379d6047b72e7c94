//! The loop of the tracer's process.
//!
//! It is a process of its own so that it answers a stop at once whatever we are busy with, and so that it is still
//! there to let the program go in good order if we are killed.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, setpgid};
use stallscope_evidence::Release;
use stallscope_perf_sys::own::monotonic_ns;
use stallscope_process::clock::{MILLISECOND, PromptWaking, nanoseconds};

use super::Start;
use super::adoption::Adoption;
use super::message::Message;
use super::request::{Tid, next_stop};
use super::schedule::Schedule;
use super::tracer::Tracer;

/// In a burst of calls, as at a program's start, the next stop comes within this time. Catching it awake spares the
/// thread our wake-up, and yielding lets one that shares our CPU get to its stop.
const PATIENCE_NS: u64 = 40_000;
/// So many stops in a row, with gaps below this, make a burst. Otherwise we sleep at once: while we hold a CPU, the
/// scheduler puts two threads that wake on another one together, and takes milliseconds to part them.
const BURST: (usize, u64) = (10, 150_000);
const PATROL_NS: u64 = 50 * MILLISECOND;
/// With many threads, a patrol takes about one part in fifty of our time.
const PATROL_NS_A_THREAD: u64 = MILLISECOND;

pub(super) fn serve(line: UnixStream, pid: u32, start: Start) -> io::Result<()> {
    // In a group of its own, it goes on when the job is stopped or killed as a whole.
    setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
    let _prompt = PromptWaking::start();
    let stops = SignalFd::with_flags(&SigSet::from(Signal::SIGCHLD), SfdFlags::SFD_NONBLOCK)?;
    line.set_nonblocking(true)?;
    let (delay, mut adoption) = match start {
        Start::BeforeExec { delay } => (delay, None),
        Start::AtRisk => (Duration::ZERO, Some(Adoption::of(pid))),
    };
    let schedule = Schedule::starting_at(monotonic_ns().saturating_add(nanoseconds(delay)));
    let mut tracer = Tracer::new(schedule, adoption.is_some());
    let attached = match adoption {
        _ if !tracer.conditions.may_restart => {
            tracer.is_ending = true;
            Ok(())
        }
        // The command is still our own code, which waits for its start in a sturdy call.
        None => tracer.adopt(pid, Tid(pid)),
        Some(_) => Ok(()),
    };
    tracer.send(&Message::Attached { errno: attached.err().map_or(0, |errno| errno as i32) });
    if tracer.is_ending {
        tracer.report_release(Tid(pid), Release::InheritedFilter);
    }

    let (mut line, mut next_patrol_ns, mut next_poll_ns, mut active_ns) = (Some(line), 0, 0, 0);
    let mut stops_in_a_row = 0;
    loop {
        // All that are waiting get their turn before any gets a second one.
        let stopped = Vec::from_iter(std::iter::from_fn(|| next_stop().ok()?));
        stopped.iter().for_each(|&(tid, stop)| tracer.handle(tid, stop));
        let now_ns = monotonic_ns();
        if !stopped.is_empty() {
            stops_in_a_row = if now_ns - active_ns < BURST.1 { stops_in_a_row + 1 } else { 0 };
            active_ns = now_ns;
        }
        if now_ns >= tracer.schedule.next_round_ns && !tracer.is_ending {
            adoption.iter_mut().for_each(|adoption| adoption.proceed(&mut tracer, now_ns));
            tracer.start_round(now_ns);
        }
        if now_ns >= next_patrol_ns {
            next_patrol_ns = now_ns + PATROL_NS.max(tracer.patrol() as u64 * PATROL_NS_A_THREAD);
        }
        tracer.free_held(now_ns);
        let is_patient = stops_in_a_row >= BURST.0 && now_ns < active_ns + PATIENCE_NS;
        if is_patient && now_ns < next_poll_ns {
            std::thread::yield_now();
            continue;
        }
        next_poll_ns = now_ns + MILLISECOND;

        flush(line.as_ref(), &mut tracer);
        if tracer.may_exit() {
            return finish(line, &mut tracer);
        }
        let wake_ns = if tracer.is_ending { next_patrol_ns } else { next_patrol_ns.min(tracer.schedule.next_round_ns) };
        let timeout = Duration::from_nanos(if is_patient { 0 } else { wake_ns.saturating_sub(monotonic_ns()) });
        if is_told_to_end(&stops, line.as_ref(), timeout) {
            tracer.end(None);
            let _ = finish(line.take(), &mut tracer);
        }
    }
}

/// Waits for a stop, or for the other side to hang up, as it also does by dying.
fn is_told_to_end(stops: &SignalFd, line: Option<&UnixStream>, timeout: Duration) -> bool {
    let all = [stops.as_fd()].into_iter().chain(line.map(AsFd::as_fd));
    let mut ready = Vec::from_iter(all.map(|descriptor| PollFd::new(descriptor, PollFlags::POLLIN)));
    let _ = ppoll(&mut ready, Some(timeout.into()), None);
    if ready[0].any() == Some(true) {
        let _ = stops.read_signal();
    }
    ready.get(1).is_some_and(|line| line.any() == Some(true))
}

fn flush(line: Option<&UnixStream>, tracer: &mut Tracer) {
    let Some(mut line) = line else { return tracer.unsent.clear() };
    while let (front @ [_, ..], _) = tracer.unsent.as_slices()
        && let Ok(written) = line.write(front)
    {
        tracer.unsent.drain(..written);
    }
}

/// Hands over what is left, if the other side takes it soon.
fn finish(line: Option<UnixStream>, tracer: &mut Tracer) -> io::Result<()> {
    let Some(mut line) = line else { return Ok(()) };
    line.set_nonblocking(false)?;
    line.set_write_timeout(Some(Duration::from_nanos(PATROL_NS)))?;
    line.write_all(std::mem::take(&mut tracer.unsent).make_contiguous())
}
