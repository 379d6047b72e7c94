//! The first pass: counts the samples, and keeps every other record that matters.

use std::ops::Range;

use foldhash::HashSet;
use stallscope_perf_data::{Body, Damage, Error, Header, Record, kind, records};

use super::deferred::DeferredChains;
use super::parts::Parts;

/// Samples in a row, for which the earliest time is kept.
pub(super) const BLOCK: u64 = 4096;
/// A build of a large project makes a tenth of these.
const MOST_SIDEBAND: usize = 8 << 20;
const MOST_TEXT: usize = 1 << 30;

#[derive(Default)]
pub(super) struct Survey {
    pub samples: u64,
    pub span_ns: Range<u64>,
    /// The process and thread of every sample.
    pub threads: HashSet<(u32, u32)>,
    /// For each block, the earliest time in it and in all later ones.
    pub horizons_ns: Vec<u64>,
    pub lost: u64,
    pub throttled: u64,
    pub deferred: DeferredChains,
    has_other_parts: bool,
    damage: Option<Damage>,
    trace_bytes: u64,
    full_traces: u64,
}

impl Survey {
    /// Also completes the header, with what a pipe carries as records.
    pub fn take(parts: &Parts, header: &mut Header) -> Result<(Self, Vec<Record>), Error> {
        let without_packets = Self::read(parts, header)?;
        header.look_for_spe();
        if header.spe.is_some() { Self::read(parts, header) } else { Ok(without_packets) }
    }

    fn read(parts: &Parts, header: &mut Header) -> Result<(Self, Vec<Record>), Error> {
        let (mut survey, mut sideband, mut text) = (Self::default(), Vec::new(), 0);
        let (mut stream, mut chunk) = (parts.records(header)?, Vec::new());
        let (mut latest_thread, mut dropped, mut totalled) = (None, 0u64, 0u64);
        while stream.next_chunk(&mut chunk)? {
            for raw in records(&chunk) {
                if raw.kind == kind::SAMPLE {
                    let (pid, tid, time_ns) = header.events.stamp_of_sample(raw).unwrap_or((u32::MAX, u32::MAX, 0));
                    // perf stamps its sums of blocked time with the end of time.
                    survey.count_sample(if time_ns >> 63 == 0 { time_ns } else { survey.span_ns.end });
                    if latest_thread.replace((pid, tid)) != Some((pid, tid)) {
                        survey.threads.insert((pid, tid));
                    }
                    continue;
                }
                if header.spe.is_none() {
                    header.features.add_record(raw, &mut header.events)?;
                }
                let Some(record) = header.events.record(raw) else { continue };
                match record.body {
                    Body::LostSamples(count) if record.time_ns == 0 => totalled = totalled.saturating_add(count),
                    Body::Lost(count) | Body::LostSamples(count) => dropped = dropped.saturating_add(count),
                    Body::Trace { was_full, .. } => survey.full_traces += u64::from(was_full),
                    Body::Throttle => survey.throttled += 1,
                    Body::DeferredChain { cookie, chain } => survey.deferred.add(record.tid, cookie, &chain),
                    Body::SwitchIn | Body::SwitchOut { .. } | Body::Exit => {}
                    _ => {
                        text += raw.body.len();
                        sideband.push(record)
                    }
                }
            }
            if sideband.len().max(survey.threads.len()) > MOST_SIDEBAND || text + survey.deferred.bytes > MOST_TEXT {
                return Err(Error::TooLarge("8 million records of threads and mappings, or 1 GiB of them"));
            }
        }
        if header.events.all.is_empty() {
            return Err(if stream.damage.is_some() {
                Error::Truncated
            } else {
                Error::Damaged("it describes no event")
            });
        }
        for block in (1..survey.horizons_ns.len()).rev() {
            survey.horizons_ns[block - 1] = survey.horizons_ns[block - 1].min(survey.horizons_ns[block]);
        }
        // perf's total at the end counts the same losses again.
        Ok((
            Self {
                lost: dropped.max(totalled),
                damage: stream.damage,
                trace_bytes: stream.trace_bytes,
                has_other_parts: parts.has_others(),
                ..survey
            },
            sideband,
        ))
    }

    #[inline]
    fn count_sample(&mut self, time_ns: u64) {
        match self.horizons_ns.last_mut().filter(|_| !self.samples.is_multiple_of(BLOCK)) {
            Some(earliest) => *earliest = time_ns.min(*earliest),
            None => self.horizons_ns.push(time_ns),
        }
        self.samples += 1;
        let Range { start, end } = self.span_ns;
        if time_ns != 0 {
            self.span_ns = if end == 0 { time_ns } else { start.min(time_ns) }..end.max(time_ns);
        }
    }

    /// What is missing from the file, or was left out.
    pub fn notes(&self, header: &Header) -> Vec<String> {
        let damage = match self.damage {
            Some(Damage::BadRecord(at) | Damage::BadCompression(at)) => {
                Some(format!("The file is damaged at byte {at}; this covers the records before that."))
            }
            _ if header.is_cut_short || self.damage.is_some() => {
                Some("The file is cut short, or its writer was killed; this covers what it holds.".into())
            }
            _ => None,
        };
        let tracer =
            header.features.tracer.filter(|_| header.spe.is_none()).or((self.trace_bytes > 0).then_some("hardware"));
        let trace = tracer.map(|tracer| {
            format!(
                "Its {tracer} trace ({} bytes) was skipped; `perf inject --itrace` turns a trace into samples.",
                self.trace_bytes
            )
        });
        let apart =
            "It was recorded with --threads, so its samples are in the other files of its folder; give -i that folder.";
        let lacks_parts = header.features.threads_apart && !self.has_other_parts && self.samples == 0;
        let gaps = (self.full_traces > 0 && trace.is_none()).then(|| {
            format!(
                "SPE's buffer ran full (times: {}), so samples are missing; record with a larger -c or -m.",
                self.full_traces
            )
        });
        damage.into_iter().chain(trace).chain(gaps).chain(lacks_parts.then(|| apart.into())).collect()
    }
}
