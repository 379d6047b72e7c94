//! The events that will be sampled, and how.

use stallscope_event_syntax::{Encoding, Event};
use stallscope_perf_sys::{Layout, Request};

#[derive(Clone, Debug)]
pub struct Sampler {
    /// It has one encoding.
    pub event: Event,
    pub layout: Layout,
    /// Members follow their leader.
    pub leads: bool,
    pub inherit: bool,
    /// Its place among the events that were wished for.
    pub origin: Option<usize>,
}

#[derive(Debug, Default)]
pub struct SamplePlan {
    pub samplers: Vec<Sampler>,
    /// Each a sentence on what was given up, and why.
    pub notes: Vec<String>,
}

impl Sampler {
    pub fn encoding(&self) -> &Encoding {
        &self.event.encodings()[0]
    }

    pub fn request(&self, starts_at_exec: bool) -> Request<'_> {
        let plain = Request::new(self.encoding(), self.event.modifiers);
        Request { inherit: self.inherit, starts_at_exec, layout: Some(self.layout), ..plain }
    }

    pub fn is_tracepoint(&self) -> bool {
        self.encoding().kind == TRACEPOINT
    }
}

impl SamplePlan {
    pub(super) fn note(&mut self, text: String) {
        if !self.notes.contains(&text) {
            self.notes.push(text);
        }
    }
}

pub(super) const TRACEPOINT: u32 = 2;
