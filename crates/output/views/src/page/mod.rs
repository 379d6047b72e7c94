//! One HTML page that needs nothing else. Text and tables are in the markup; the script draws the
//! rest from JSON, and puts users' text only into text nodes.

mod chart;
mod code;
mod flame;
mod phrases;
mod plots;
mod processes;
mod scaling;

use askama::Template;
use phrases::{capitalized, halves, shown};
use serde_json::{Value, json};
use stallscope_evidence::SourceFrame;
use stallscope_hotspots::{Annotation, Hotspots, Key};
use stallscope_verdict::study::{BranchView, Study};
use stallscope_verdict::{Cause, Location};

use crate::grid::Grid;
use crate::labels::label;
use crate::lines::clipped;
use crate::profile::hardware::{branch_grids, branch_summary, memory_grids, memory_summary};
use crate::profile::table::Table;
use crate::report::{WORTH_TELLING, WordedFinding};
use crate::text::method;
use crate::units::percent;
use crate::{Report, printable};

pub use plots::{Plot, Plots};
pub use scaling::of_scaling;

const LARGEST_PAGE: usize = 4_500_000;
const MOST_ROWS: usize = 25;
const LEAST_ROW: f64 = 0.005;
const MOST_HARDWARE_ROWS: usize = 8;
/// Functions that get their source and assembly.
pub const MOST_LISTINGS: usize = 40;

#[derive(Default)]
pub struct Page<'a> {
    pub title: String,
    pub machine: Option<&'a str>,
    pub diagnosis: Option<&'a Report>,
    pub study: Option<&'a Study<'a>>,
    pub hotspots: Option<&'a Hotspots<'a>>,
    pub annotations: &'a [Annotation<'a>],
    pub plots: Vec<Plot>,
    pub notes: Vec<String>,
}

#[derive(Template)]
#[template(path = "page.html")]
struct Markup<'a> {
    page: &'a Page<'a>,
    functions: Option<(String, Grid, Vec<Option<usize>>)>,
    /// Each with its anchor, title and summary.
    sections: Vec<(&'static str, &'static str, String, Vec<Grid>)>,
    roofline: Option<chart::Chart>,
    processes: Option<processes::Processes>,
    data: &'a Value,
}

impl Page<'_> {
    pub fn html(&self) -> String {
        // Long names can make even the usual amount of detail too large.
        let mut drafts = [1, 3, 10, 100].into_iter().map(|thinning| self.draft(thinning));
        drafts.find(|html| html.len() < LARGEST_PAGE).unwrap_or_else(|| self.draft(1000))
    }

    fn draft(&self, thinning: usize) -> String {
        let tracks = self.study.into_iter().flat_map(|study| {
            study.tracks().into_iter().map(|it| plots::of_track(&it, study.recording, self.listing_at(&it.location)))
        });
        let own_plots = self.study.map(|study| plots::of_run(study.recording)).unwrap_or_default();
        let data = json!({
            "timeline": self.study.map(Study::timeline).filter(|timeline| !timeline.lanes.is_empty()),
            "flame": self.hotspots.filter(|it| !it.profile.tallies.is_empty()).map(|it| flame::of(it, self.annotations, thinning)),
            "tracks": Vec::from_iter(tracks),
            "plots": Vec::from_iter(self.plots.iter().chain(&own_plots)),
            "code": self.hotspots.map_or(Vec::new(), |it| self.annotations.iter().map(|own| code::of(it, own, thinning)).collect()),
        });
        let roofline = self.diagnosis.and_then(|it| it.roofline.as_ref()).map(chart::Chart::of_roofline);
        let processes = self.diagnosis.and_then(processes::Processes::of);
        let markup = Markup {
            page: self,
            roofline,
            processes,
            functions: self.functions(),
            sections: self.sections(),
            data: &data,
        };
        markup.render().expect("the template only formats text")
    }

    fn functions(&self) -> Option<(String, Grid, Vec<Option<usize>>)> {
        let (hotspots, keys) = (self.hotspots?, &[Key::Function]);
        let mut rows = hotspots.table(keys);
        rows.retain(|row| row.samples > 0);
        let table = Table {
            hotspots,
            keys,
            rows: &rows,
            least_share: 0.0,
            least_total: 0.0,
            with_callers: false,
            notes: &[],
            off_cpu: None,
        };
        let listing = |function| self.annotations.iter().position(|annotation| Some(annotation.function) == function);
        let shown = rows.partition_point(|row| row.share >= LEAST_ROW).clamp(1, MOST_ROWS);
        let links = rows.iter().take(shown).map(|row| listing(row.function_index)).collect();
        (!rows.is_empty()).then(|| (crate::profile::extent(hotspots), table.grid(shown, false), links))
    }

    fn sections(&self) -> Vec<(&'static str, &'static str, String, Vec<Grid>)> {
        let parts = self.diagnosis.into_iter().flat_map(|diagnosis| {
            let method = |anchor| diagnosis.off_cpu.iter().filter(move |_| anchor == "waits").map(|it| &*it.method);
            let grids = crate::parts::grids(diagnosis, true).into_iter();
            grids.map(move |(anchor, title, grids)| (anchor, title, method(anchor).collect(), grids))
        });
        let Some(study) = self.study else { return parts.collect() };
        let (memory, branches) = (study.memory(), BranchView::of(study.recording));
        let is_telling = memory.is_measured || !memory.shared_lines.is_empty();
        let memory = is_telling
            .then(|| ("memory", "Memory", memory_summary(&memory), memory_grids(&memory, MOST_HARDWARE_ROWS)));
        let branches = (branches.taken > 0)
            .then(|| ("branches", "Branches", branch_summary(&branches), branch_grids(&branches, MOST_HARDWARE_ROWS)));
        parts.chain(memory).chain(branches).collect()
    }

    /// The link to a place's instruction, if its function is listed.
    fn listing_at(&self, location: &Location) -> Option<String> {
        let modules = &self.hotspots?.profile.modules;
        let Some(offset) = location.offset else {
            return self.annotations.iter().enumerate().find_map(|(index, Annotation { listing, .. })| {
                let is_here =
                    |it: &SourceFrame| (it.file.as_deref(), it.line) == (location.file.as_deref(), location.line);
                let line =
                    listing.instructions.iter().find(|it| listing.code.is_empty() && it.source.iter().any(is_here))?;
                Some(format!("#code-{index}-{:x}", line.address))
            });
        };
        let index = self.annotations.iter().position(|Annotation { listing, .. }| {
            location.module.as_ref() == Some(&modules[listing.start.module.index()].path)
                && offset.wrapping_sub(listing.start.address) < listing.code.len() as u64
        })?;
        Some(format!("#code-{index}-{offset:x}"))
    }
}

impl Markup<'_> {
    /// Nothing in it can end the script element or open a comment.
    fn json(&self) -> String {
        self.data.to_string().replace('<', "\\u003c")
    }

    fn has(&self, part: &str) -> bool {
        !self.data[part].is_null() && self.data[part].as_array().is_none_or(|all| !all.is_empty())
    }

    fn notes(&self) -> Vec<String> {
        let of_diagnosis = self.page.diagnosis.into_iter().flat_map(|diagnosis| &diagnosis.notes);
        Vec::from_iter(indexmap::IndexSet::<_>::from_iter(
            of_diagnosis.chain(&self.page.notes).map(|note| clipped(&printable(note), 1000)),
        ))
    }

    fn others(&self) -> Vec<&WordedFinding> {
        self.page.diagnosis.map(|diagnosis| diagnosis.others(WORTH_TELLING)).unwrap_or_default()
    }
}

fn is_verdict(diagnosis: &Report) -> bool {
    diagnosis.verdict.cause != Cause::Inconclusive
}
