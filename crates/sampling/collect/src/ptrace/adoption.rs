//! Takes in the threads of a program that was already running, for a user who accepts the risk.
//!
//! Each needs one interrupt that may land in a system call. To keep that rare, a thread is taken only when it is seen
//! running, so those that sleep throughout are never touched.

use std::collections::HashSet;

use stallscope_evidence::Release;
use stallscope_process::clock::MILLISECOND;
use stallscope_process::tree::threads_under;

use super::programs::{Objection, is_our_fork};
use super::request::Tid;
use super::status::{self, Status};
use super::tracer::Tracer;

const LISTING_NS: u64 = 250 * MILLISECOND;
const MOST_LOOKS_AT_ONCE: usize = 16;

pub(super) struct Adoption {
    root: u32,
    /// A thread is taken once, and so stays free after it has been let go.
    tried: HashSet<Tid>,
    /// Process and thread IDs.
    waiting: Vec<(u32, Tid)>,
    next_listing_ns: u64,
}

impl Adoption {
    pub fn of(root: u32) -> Self {
        Self { root, tried: HashSet::new(), waiting: Vec::new(), next_listing_ns: 0 }
    }

    pub fn proceed(&mut self, tracer: &mut Tracer, now_ns: u64) {
        if now_ns >= self.next_listing_ns {
            self.next_listing_ns = now_ns + LISTING_NS;
            let all = Vec::from_iter(threads_under(self.root).into_iter().map(|(pid, tid)| (pid, Tid(tid))));
            self.tried.extend(all.iter().map(|&(_, tid)| tid).filter(|&tid| tracer.follows(tid)));
            self.waiting = all.into_iter().filter(|(_, tid)| !self.tried.contains(tid)).collect();
        }
        for (pid, tid) in Vec::from_iter(self.waiting.drain(..self.waiting.len().min(MOST_LOOKS_AT_ONCE))) {
            if status::is_asleep(tid) {
                self.waiting.push((pid, tid));
                continue;
            }
            match objection_to(tracer, tid) {
                Some(reason) => tracer.report_release(tid, reason),
                None => _ = tracer.adopt(pid, tid),
            }
            self.tried.insert(tid);
        }
    }
}

fn objection_to(tracer: &mut Tracer, tid: Tid) -> Option<Release> {
    match tracer.programs.objection_to(tid) {
        // `doctor` watches a fork of ours, which has our calls of ptrace and makes none.
        Some(Objection::Debugger) if !is_our_fork(tid) => Some(Release::UsesPtrace),
        // A program that is already running has its privileges.
        Some(Objection::Other(reason)) if reason != Release::Privileged => Some(reason),
        _ => (Status::of(tid)?.filters != tracer.conditions.filters).then_some(Release::OwnFilter),
    }
}
