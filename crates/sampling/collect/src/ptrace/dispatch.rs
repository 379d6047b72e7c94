//! Hands each stop to the thread that it belongs to, and lets that thread go on.

use stallscope_evidence::Release;
use stallscope_perf_sys::own::monotonic_ns;

use super::request::{Resume, Stop, Tid};
use super::stops::Visit;
use super::thread::{Leaving, Phase};
use super::tracer::Tracer;

impl Tracer {
    pub fn handle(&mut self, tid: Tid, stop: Stop) {
        let known = self.threads.remove(&tid);
        let known = match stop {
            Stop::Gone => return known.into_iter().for_each(|thread| self.forget(tid, &thread)),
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
        match how {
            Resume::Detached if visit.thread.leaving == Some(Leaving::Last) && signal == 0 => {
                visit.tracer.held.push(tid)
            }
            _ => tid.resume(how, signal),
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
}
