//! Gathers all that a recording's HTML page shows.

use anyhow::Result;
use stallscope_evidence::Filter;
use stallscope_hotspots::Hotspots;
use stallscope_profile::{Audience, Detail};
use stallscope_verdict::study::Study;
use stallscope_views::Report;
use stallscope_views::page::{MOST_LISTINGS, Page};

use crate::recorded::{Recorded, notes_of};

pub fn of(recorded: &Recorded, filter: &Filter, inline: bool) -> Result<(Report, String)> {
    let recording = recorded.evidence(&Filter::default())?;
    let study = Study::of(&recording);
    let (diagnosis, insights) = (Report::from(study.diagnosis()), study.insights());
    let profile = recorded.profile(filter, Detail { callers: true, lines: inline, cpus: false })?;
    let hotspots = Hotspots::of(&profile, inline);
    let listings =
        recorded.listings(&Vec::from_iter(hotspots.sampled_code().into_iter().take(MOST_LISTINGS)), Audience::Others);
    let annotations = Vec::from_iter(listings.iter().map(|(function, it)| hotspots.annotate(*function, it, &insights)));

    let mut notes = notes_of(&profile);
    let filtered =
        "The filters apply to the functions, the flame graph and the code. The rest is of the whole recording.";
    notes.extend((*filter != Filter::default()).then(|| filtered.into()));
    let page = Page {
        title: profile.command.join(" "),
        machine: profile.cpu.as_deref(),
        diagnosis: Some(&diagnosis),
        study: Some(&study),
        hotspots: Some(&hotspots),
        annotations: &annotations,
        plots: Vec::new(),
        notes,
    };
    let html = page.html();
    Ok((diagnosis, html))
}
