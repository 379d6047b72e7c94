//! Hands each stop to the thread that it belongs to, and lets that thread go on.

use stallscope_evidence::Release;
use stallscope_perf_sys::own::monotonic_ns;
use stallscope_process::clock::MILLISECOND;

use super::message::Message;
use super::request::{Resume, Stop, Tid};
use super::stops::Visit;
use super::thread::{Held, Leaving, Phase};
use super::tracer::Tracer;

/// A thread waits no longer than this for us to let go of others.
const LONGEST_HOLD_NS: u64 = 500 * MILLISECOND;

impl Tracer {
    pub fn handle(&mut self, tid: Tid, stop: Stop) {
        // One that is held reports again only if it was killed.
        self.held.retain(|held| held.tid != tid);
        let known = self.threads.remove(&tid);
        let known = match stop {
            Stop::Gone => {
                self.send(&Message::Ended { time_ns: monotonic_ns(), tid: tid.0 });
                return known.into_iter().for_each(|thread| self.forget(tid, &thread));
            }
            Stop::Exec(former) => {
                self.processes.remove(&tid.0);
                self.threads.remove(&former).or(known)
            }
            _ => known,
        };
        let mut thread = known.unwrap_or_else(|| self.welcome(tid));
        if !std::mem::replace(&mut self.has_tried_kernel, true) && tid.call_info().is_err() {
            self.report_release(tid, Release::OldKernel);
            thread.leaving = Some(Leaving::Because(Release::OldKernel));
            self.end(Some(Release::OldKernel));
        }
        let ran_unseen = matches!(thread.phase, Phase::Timed);
        let mut visit = Visit { tracer: self, tid, thread: &mut thread, now_ns: monotonic_ns() };
        let (how, signal) = visit.handle(stop);
        let (pid, is_last) = (visit.thread.pid, visit.thread.leaving == Some(Leaving::Last));
        let makes_fragile_calls = visit.thread.leaving == Some(Leaving::Because(Release::FragileCalls));
        if (how, signal) == (Resume::Detached, 0)
            && (is_last || makes_fragile_calls && visit.tracer.goes_after_addressees(pid, tid))
        {
            visit.tracer.held.push(Held { tid, pid, since_ns: visit.now_ns, is_last });
        } else {
            tid.resume(how, signal);
        }
        // The rest can be done while the thread gets going again.
        visit.tracer.send_samples(tid);
        if how == Resume::Detached {
            return self.forget(tid, &thread);
        }
        if ran_unseen {
            visit.status();
        }
        self.threads.insert(tid, thread);
    }

    pub fn free_held(&mut self, now_ns: u64) {
        for held in std::mem::take(&mut self.held) {
            let waits = held.is_last || self.goes_after_addressees(held.pid, held.tid);
            if waits && now_ns < held.since_ns + LONGEST_HOLD_NS {
                self.held.push(held);
            } else {
                held.tid.resume(Resume::Detached, 0);
            }
        }
    }
}
