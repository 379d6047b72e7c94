//! Internal to stallscope: turns evidence into a verdict. It does no I/O, and its results are values, never words.
//!
//! `points` reads the code under each sample, `stalls` says what held each sample up, `elapsed` divides the elapsed
//! time among those causes and the threads' waits, and `counters` holds that against the hardware's counts. `answer`
//! ranks the findings, and `confidence` says how far to trust the first. `study` has what people look at after the
//! verdict, and `ranks`, `scaling` and `comparison` hold runs against each other. `docs/verdicts.md` has the ideas.
#![forbid(unsafe_code)]

mod account;
mod advice;
mod analysis;
mod answer;
mod cause;
mod ceilings;
mod change;
mod charge;
mod clue;
pub mod comparison;
mod confidence;
mod counters;
mod data_names;
mod diagnosis;
mod elapsed;
mod finding;
mod log;
mod note;
mod off_cpu;
mod order;
mod placement;
mod places;
mod points;
mod policy;
mod processes;
mod ranks;
mod regions;
mod roles;
mod saving;
pub mod scaling;
mod significance;
mod sorting;
mod stalls;
mod statistics;
pub mod study;
mod survey;
pub mod tuning;
mod variables;
mod verdict;

pub use account::Account;
pub use advice::Advice;
pub use cause::{Cause, Class, Detail, Spent};
pub use ceilings::{Bandwidth, RoofedLoop, Roofline};
pub use change::Change;
pub use clue::{Clue, Extent, Fields, Order};
pub use confidence::{Confidence, Doubt};
pub use counters::{TopDown, is_impossible};
pub use data_names::DataName;
pub use diagnosis::{
    CounterUse, Diagnosis, MemoryAnswer, MemoryReading, Method, PreciseCounts, RunSummary, WorkingSet,
};
pub use finding::{Basis, Callee, DataShare, Fact, Finding, Form, Holding, Place, Saving, Stuck};
pub use log::diagnose_log;
pub use note::{Note, RanksError};
pub use off_cpu::{OffCpuSummary, WaitBasis, Waits, WakerKind, WokenBy};
pub use placement::{CrowdedCore, RemoteMemory};
pub use places::is_system_source;
pub use points::{Blocked, culprit};
pub use policy::Policy;
pub use processes::{Parallelism, ProcessSummary, Step};
pub use ranks::{MpiCall, RankAccount, RankFinding, Ranks, diagnose_ranks};
pub use regions::RegionSummary;
pub use stallscope_evidence::Location;
pub use study::diagnose;
pub use survey::diagnose_survey;
pub use variables::Named;
pub use verdict::{NoVerdict, StallHint, Verdict};
