//! Each thread's stacks over time, as the JSON trace events that Perfetto and Chromium's tracing open.

use std::collections::HashMap;
use std::io::{self, Write};
use std::rc::Rc;

use serde_json::json;
use stallscope_evidence::profile::{Label, Single};
use stallscope_perf_data::Sample;

use crate::grid::file_name;

/// A sample of any other event than a clock stands for the time until the next, up to this.
const LONGEST_SAMPLE_NS: u64 = 2_000_000;

pub struct Trace<W> {
    out: W,
    threads: HashMap<(u32, u32), Thread>,
    is_empty: bool,
}

#[derive(Default)]
struct Thread {
    name: String,
    /// The frames of its latest sample, outermost first, each with the time since which it has been on the stack.
    open: Vec<(Rc<Label>, u64)>,
    /// When that sample's time is up.
    end_ns: u64,
}

impl<W: Write> Trace<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        write!(out, "{{\"displayTimeUnit\":\"ms\",\"traceEvents\":[")?;
        Ok(Self { out, threads: HashMap::new(), is_empty: true })
    }

    /// Samples must come in order of time.
    pub fn add(&mut self, single: &Single, sample: &Sample, is_clock: bool) -> io::Result<()> {
        let ids @ (pid, tid) = (sample.pid, sample.tid);
        let mut thread = self.threads.remove(&ids).unwrap_or_default();
        if thread.name != single.thread {
            thread.name = single.thread.into();
            for kind in ["thread_name", "process_name"].into_iter().take(1 + usize::from(pid == tid)) {
                self.write(
                    json!({ "ph": "M", "name": kind, "pid": pid, "tid": tid, "args": { "name": thread.name } }),
                )?;
            }
        }
        let length_ns = if is_clock { single.period } else { LONGEST_SAMPLE_NS };
        // A timer is seldom on time, so only a gap of a whole sample means that the thread was off the CPU.
        let goes_on = sample.time_ns <= thread.end_ns.saturating_add(if is_clock { length_ns } else { 0 });
        let frames = || single.frames.iter().rev();
        let same =
            thread.open.iter().zip(frames()).take_while(|((open, _), new)| goes_on && name(open) == name(new)).count();
        thread.end_ns = if goes_on { sample.time_ns } else { thread.end_ns };
        self.close(ids, &mut thread, same)?;
        thread.open.extend(frames().skip(same).map(|label| (Rc::clone(label), sample.time_ns)));
        thread.end_ns = sample.time_ns.saturating_add(length_ns);
        self.threads.insert(ids, thread);
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        std::mem::take(&mut self.threads)
            .into_iter()
            .try_for_each(|(ids, mut thread)| self.close(ids, &mut thread, 0))?;
        writeln!(self.out, "\n]}}")
    }

    /// Of slices that begin together, readers take the first for the outermost. So each begins a nanosecond after its caller.
    fn close(&mut self, (pid, tid): (u32, u32), thread: &mut Thread, kept: usize) -> io::Result<()> {
        for (depth, (label, since_ns)) in (kept as u64..).zip(thread.open.drain(kept..)) {
            let length_ns = thread.end_ns.saturating_sub(since_ns).saturating_sub(2 * depth);
            let (start, length) = (since_ns.saturating_add(depth) as f64 / 1e3, length_ns as f64 / 1e3);
            let (name, module) = (name(&label), file_name(&label.module));
            self.write(
                json!({ "ph": "X", "name": name, "cat": module, "pid": pid, "tid": tid, "ts": start, "dur": length }),
            )?;
        }
        Ok(())
    }

    fn write(&mut self, event: serde_json::Value) -> io::Result<()> {
        write!(self.out, "{}\n{event}", if std::mem::take(&mut self.is_empty) { "" } else { "," })
    }
}

fn name(label: &Label) -> &str {
    label.symbol.as_ref().map_or(file_name(&label.module), |(name, _)| name)
}
