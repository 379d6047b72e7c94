//! What is known of each instruction that samples stalled on.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use stallscope_disasm::Motion;
use stallscope_evidence::{DataAccess, Frame};

use super::Study;
use crate::order::{Order, grouped};
use crate::significance::Precision;
use crate::sorting::{commonest, median};
use crate::stalls::footprint::LONGEST_ORDERLY_LINES;
use crate::{Cause, DataName, Location};

/// An instruction needs this share of the accesses to be drawn.
const LEAST_TRACK: f64 = 0.04;
const MOST_TRACKS: usize = 4;
const MOST_MARKS: usize = 2500;

#[derive(Clone, Debug, Default)]
pub struct Insight {
    pub cause: Option<Cause>,
    pub pattern: Option<Pattern>,
    /// The size of the data among which a thread's accesses lie.
    pub working_set: Option<u64>,
    pub data: Option<DataName>,
}

/// How an access's address moves from one iteration to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    Fixed,
    InOrder {
        step: u64,
    },
    /// The stride is None if it is only known at run time.
    Strided {
        stride: Option<u64>,
    },
    FollowsLinks,
    Scattered,
}

impl Pattern {
    pub fn of(motion: Motion, line_bytes: u64) -> Self {
        match motion {
            Motion::Fixed => Self::Fixed,
            Motion::Stride(step) if step.unsigned_abs() <= LONGEST_ORDERLY_LINES * line_bytes => {
                Self::InOrder { step: step.unsigned_abs() }
            }
            Motion::Stride(step) => Self::Strided { stride: Some(step.unsigned_abs()) },
            Motion::Regular => Self::Strided { stride: None },
            Motion::Irregular => Self::Scattered,
        }
    }
}

/// The addresses that one instruction used.
pub struct Track {
    pub instruction: Frame,
    pub location: Location,
    /// Of all sampled accesses.
    pub share: f64,
    pub insight: Insight,
    /// In order of time.
    pub marks: Vec<DataAccess>,
}

impl Study<'_> {
    pub fn insights(&self) -> BTreeMap<Frame, Insight> {
        let points = &self.analysis.points;
        let stalls =
            points.all.iter().enumerate().filter_map(|(index, point)| Some((points.stalled_at(point)?, index)));
        let sites = grouped(stalls).into_iter().filter(|(_, members)| Precision::Rough.is_met_by(members.len()));
        sites.map(|(instruction, members)| (instruction, self.insight(&members))).collect()
    }

    fn insight(&self, members: &[usize]) -> Insight {
        let (points, judged) =
            (&self.analysis.points, || members.iter().map(|&point| self.analysis.stalls.samples[point]));
        let stalls = || members.iter().filter_map(|&point| Some((&points.all[point], points.all[point].stall?)));
        let motion = stalls().find_map(|(point, stall)| {
            let looped = &points.loops[point.looped?];
            let walker = looped.walkers.iter().find(|walker| walker.sites.contains(&stall.site));
            match (looped.cycle.motion_of(stall.site)?, walker.and_then(|walker| walker.stride)) {
                (Motion::Regular | Motion::Irregular, Some(stride)) => Some(Motion::Stride(stride as i64)),
                (motion, _) => Some(motion),
            }
        });
        let addresses =
            Vec::from_iter(stalls().filter_map(|(point, stall)| Some((stall.vicinity?, point.sample.image))));
        Insight {
            cause: commonest(judged().map(|it| it.charge.class.cause)).map(|(cause, _)| cause),
            pattern: motion.map(|motion| match Pattern::of(motion, points.core.line_bytes) {
                Pattern::Scattered if stalls().any(|(_, it)| it.address.is_none() && it.vicinity.is_some()) => {
                    Pattern::FollowsLinks
                }
                other => other,
            }),
            working_set: median(judged().filter_map(|it| it.working_set).collect()),
            data: median(addresses).map(|(address, image)| points.data_of(members, image, address)),
        }
    }

    /// The hardware's, or else those that the registers of timer samples imply. True for the first kind.
    pub(super) fn accesses(&self) -> (Vec<DataAccess>, bool) {
        if !self.recording.hardware.accesses.is_empty() {
            return (self.recording.hardware.accesses.clone(), true);
        }
        let inferred = self.analysis.points.all.iter().filter_map(|point| {
            let (stall, sample) = (point.stall.filter(|stall| stall.access.is_some())?, point.sample);
            Some(DataAccess {
                time_ns: sample.time_ns,
                thread: sample.thread,
                image: sample.image,
                instruction: self.analysis.points.stalled_at(point)?,
                address: stall.address.or(stall.vicinity)?,
                writes: stall.updates,
                level: None,
                latency: None,
                period: None,
            })
        });
        (inferred.collect(), false)
    }

    /// Of the most sampled accesses.
    pub fn tracks(&self) -> Vec<Track> {
        let ((accesses, _), mut insights) = (self.accesses(), self.insights());
        let mut sites = Vec::from_iter(grouped(accesses.iter().map(|access| (access.instruction, *access))));
        sites.retain(|(_, own)| {
            own.len() >= ((LEAST_TRACK * accesses.len() as f64) as usize).max(Precision::Fair.samples())
        });
        sites.order_by_key(|(_, own)| Reverse(own.len()));
        let tracks = sites.into_iter().take(MOST_TRACKS).map(|(instruction, own)| Track {
            instruction,
            location: Location::at(self.recording, instruction),
            share: own.len() as f64 / accesses.len() as f64,
            insight: insights.remove(&instruction).unwrap_or_default(),
            marks: own.iter().copied().step_by(own.len().div_ceil(MOST_MARKS)).collect(),
        });
        tracks.collect()
    }
}
