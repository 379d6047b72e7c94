//! A diagnosis with its words. Its serialized fields are the JSON output, which `docs/diagnose.md` describes.

use std::ops::Deref;

use serde::Serialize;
use stallscope_evidence::Location;
use stallscope_verdict::{
    Basis, Cause, Confidence, DataShare, Detail, Diagnosis, Fact, Finding, MemoryAnswer, Named, OffCpuSummary,
    Parallelism, Policy, ProcessSummary, Ranks, RegionSummary, Roofline, RunSummary, Saving, Step, TopDown, Verdict,
};

use crate::units::percent;
use crate::wording::{
    advice, causes, changes, clues, counters, data, doubts, facts, memory, method, notes, places, withheld,
};

/// The page and the browser have room for every finding with this share.
pub(crate) const WORTH_TELLING: f64 = 0.05;
const TUNE: &str = "`stallscope tune` measures the settings that may help without a rebuild.";

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub verdict: WordedVerdict,
    pub findings: Vec<WordedFinding>,
    pub memory: Summarized<MemoryAnswer>,
    pub run: WithMethod<RunSummary>,
    pub notes: Vec<String>,
    pub topdown: Option<TopDown>,
    pub roofline: Option<Roofline>,
    pub regions: Vec<RegionSummary>,
    pub off_cpu: Option<WithMethod<OffCpuSummary>>,
    pub ranks: Option<WordedRanks>,
    pub path: Vec<Step>,
    pub processes: Vec<ProcessSummary>,
    #[serde(skip)]
    pub parallelism: Option<Parallelism>,
    pub next_command: Option<String>,
    /// This sentence has the main figures from hardware counters.
    #[serde(skip)]
    pub counted: Option<String>,
}

pub type WordedRanks = Ranks<String, String>;

#[derive(Clone, Debug, Serialize)]
pub struct WordedVerdict {
    pub cause: Cause,
    pub detail: Option<Detail>,
    pub confidence: Confidence,
    pub doubts: Vec<String>,
    pub summary: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct WordedFinding {
    pub cause: Cause,
    pub detail: Option<Detail>,
    pub share: f64,
    pub basis: Basis,
    pub location: Location,
    pub evidence: Vec<String>,
    pub advice: String,
    pub data: Vec<Datum>,
    pub saving: Option<Saving>,
    /// This is the advice together with what it should save.
    #[serde(skip)]
    pub proposal: String,
    #[serde(skip)]
    pub data_lines: Vec<String>,
    #[serde(skip)]
    pub is_tunable: bool,
    #[serde(skip)]
    pub summary: String,
    /// This is the evidence that belongs to no one place.
    #[serde(skip)]
    pub background: Option<String>,
    #[serde(skip)]
    pub places: Vec<WordedPlace>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Datum {
    pub name: String,
    pub field: Option<String>,
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    pub bytes: Option<u64>,
    pub share: f64,
    pub allocated_at: Option<Location>,
    pub alias: Option<String>,
}

#[derive(Clone, Debug)]
pub struct WordedPlace {
    pub name: String,
    pub location: Location,
    pub share: f64,
    pub clue: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Summarized<T> {
    pub summary: String,
    #[serde(flatten)]
    pub values: T,
}

#[derive(Clone, Debug, Serialize)]
pub struct WithMethod<T> {
    #[serde(flatten)]
    pub values: T,
    pub method: String,
}

impl From<Diagnosis> for Report {
    fn from(diagnosis: Diagnosis) -> Self {
        let verdict = WordedVerdict::new(&diagnosis.verdict, diagnosis.leading().map(causes::headline));
        let Diagnosis {
            findings,
            memory,
            run,
            notes,
            counters,
            roofline,
            regions,
            off_cpu,
            ranks,
            next_command,
            path,
            processes,
            parallelism,
            ..
        } = diagnosis;
        Self {
            verdict,
            findings: findings.into_iter().map(WordedFinding::from).collect(),
            memory: Summarized { summary: memory::of_run(memory.reading), values: memory },
            run: WithMethod { method: format!("Based on {}.", method::evidence(&run)), values: run },
            notes: notes::sentences(&notes),
            topdown: counters.as_ref().and_then(TopDown::of),
            roofline,
            regions,
            off_cpu: off_cpu.map(WithMethod::from),
            ranks: ranks.map(|ranks| ranks.map(advice::advice, |notes| notes::sentences(&notes))),
            path,
            processes,
            parallelism,
            next_command,
            counted: counters.as_ref().and_then(counters::summary),
        }
    }
}

impl Report {
    /// Returns the finding that the verdict is about.
    pub fn leading(&self) -> Option<&WordedFinding> {
        self.findings.iter().find(|finding| finding.cause == self.verdict.cause)
    }

    /// Points to `tune` if that has something to try for a finding that is worth it.
    pub(crate) fn tuning_hint(&self) -> Option<&'static str> {
        let is_notable = |it: &WordedFinding| it.share >= Policy::USUAL.notable_share;
        self.findings.iter().any(|it| it.is_tunable && is_notable(it)).then_some(TUNE)
    }

    /// Returns the other findings that have at least a share, with the one that would save the most first.
    pub(crate) fn others(&self, share: f64) -> Vec<&WordedFinding> {
        let mut all =
            Vec::from_iter(self.findings.iter().filter(|it| it.cause != self.verdict.cause && it.share >= share));
        let worth = |finding: &WordedFinding| finding.saving.map_or(0.0, Saving::middle);
        all.sort_by(|a, b| worth(b).total_cmp(&worth(a)));
        all
    }
}

impl WordedVerdict {
    /// `summary` is used unless the verdict is withheld.
    pub(crate) fn new(verdict: &Verdict, summary: Option<String>) -> Self {
        let Verdict { cause, detail, confidence, .. } = *verdict;
        let summary = verdict.withheld.as_ref().map(withheld::summary).or(summary).unwrap_or_default();
        Self { cause, detail, confidence, doubts: verdict.doubts.iter().map(doubts::words).collect(), summary }
    }

    /// Returns the doubts as a sentence. An inconclusive verdict's summary already says why it is.
    pub(crate) fn doubts_in_words(&self) -> Option<String> {
        let is_said = self.doubts.is_empty() || self.cause == Cause::Inconclusive;
        (!is_said).then(|| {
            format!("{}: {}.", if self.doubts.len() == 1 { "Doubt" } else { "Doubts" }, self.doubts.join("; "))
        })
    }
}

impl From<Finding> for WordedFinding {
    fn from(finding: Finding) -> Self {
        let Finding { cause, detail, share, basis, .. } = finding;
        let places = finding.places.iter().map(|it| WordedPlace {
            name: places::name(it),
            location: it.location.clone(),
            share: it.share,
            clue: clues::at_place(it),
        });
        let places = Vec::from_iter(places);
        let (rates, others): (Vec<_>, Vec<_>) = finding.facts.iter().partition(|it| matches!(it, Fact::Streams { .. }));
        let elsewhere = [others, rates].into_iter().filter_map(|some| facts::sentences(some, cause));
        let advice = causes::advice_for_form(&finding)
            .map_or_else(|| advice::advice(finding.class(), finding.advice.clone()), String::from);
        let tune = finding.is_tunable.then(|| TUNE.to_owned());
        let joined = |parts: &[Option<String>]| Vec::from_iter(parts.iter().flatten().cloned()).join(" ");
        Self {
            cause,
            detail,
            share,
            basis,
            location: finding.location(),
            evidence: places.iter().map(WordedPlace::sentence).chain(elsewhere).collect(),
            summary: causes::summary(&finding),
            background: facts::sentences(&finding.facts, cause),
            proposal: joined(&[Some(advice.clone()), changes::saving(&finding)]),
            advice: joined(&[Some(advice), tune]),
            saving: finding.saving,
            is_tunable: finding.is_tunable,
            data_lines: data::lines(&finding.data),
            data: finding.data.into_iter().map(Datum::from).collect(),
            places,
        }
    }
}

impl From<DataShare> for Datum {
    fn from(DataShare { variable, share }: DataShare) -> Self {
        let Named { name, alias, field, element, bytes, allocated_at, .. } = variable;
        Self {
            name,
            field: field.map(|(name, _)| name),
            type_name: element.type_name,
            bytes,
            share,
            allocated_at,
            alias,
        }
    }
}

impl WordedPlace {
    fn sentence(&self) -> String {
        let clue = self.clue.as_ref().map(|clue| format!(": {clue}")).unwrap_or_default();
        format!("{} of the time in {}{clue}", percent(self.share), self.name)
    }
}

impl From<OffCpuSummary> for WithMethod<OffCpuSummary> {
    fn from(mut values: OffCpuSummary) -> Self {
        values.threads.iter_mut().filter(|thread| thread.tid == 0).for_each(|thread| thread.name = "others".into());
        Self { method: method::of_waits(&values), values }
    }
}

impl<T> Deref for Summarized<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.values
    }
}

impl<T> Deref for WithMethod<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.values
    }
}
