//! The browser of `report --tui` and `top`: from a recording's verdict to its functions, callers and code.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use stallscope_evidence::{Filter, Frame};
use stallscope_hotspots::Hotspots;
use stallscope_profile::{Audience, Detail};
use stallscope_terminal::{Action, Pager, Terminal};
use stallscope_verdict::study::{Insight, Study};
use stallscope_views::Report;
use stallscope_views::browse::{Link, Screen, code, functions, verdict};

use crate::recorded::{Recorded, notes_of};

pub const NO_TERMINAL: &str = "cannot use the terminal";

struct Browser<'a> {
    recorded: &'a Recorded,
    hotspots: &'a Hotspots<'a>,
    report: Report,
    insights: BTreeMap<Frame, Insight>,
    notes: Vec<String>,
}

pub fn file(open: impl FnOnce() -> Result<Recorded>, filter: &Filter, inline: bool) -> Result<()> {
    ensure!(Terminal::is_there(), "--tui needs a terminal; without one, leave it out or use -o FILE.html");
    with_browser(&open()?, filter, inline, |browser| {
        let mut terminal = Terminal::open().context(NO_TERMINAL)?;
        while browser.run(&mut terminal)? != Action::Quit {}
        Ok(())
    })
}

/// Returns how it was left: by going back from its first screen, or by quitting.
pub fn recording(terminal: &mut Terminal, recorded: &Recorded) -> Result<Action> {
    with_browser(recorded, &Filter::default(), false, |browser| browser.run(terminal))
}

fn with_browser<T>(
    recorded: &Recorded,
    filter: &Filter,
    inline: bool,
    act: impl FnOnce(&Browser) -> Result<T>,
) -> Result<T> {
    let recording = recorded.evidence(&Filter::default())?;
    let study = Study::of(&recording);
    let profile = recorded.profile(filter, Detail { callers: true, lines: inline, cpus: false })?;
    let mut notes = notes_of(&profile);
    notes.extend(
        (*filter != Filter::default()).then(|| "The verdict is of the whole recording, without the filters.".into()),
    );
    let (hotspots, report) = (&Hotspots::of(&profile, inline), study.diagnosis().into());
    act(&Browser { recorded, hotspots, report, insights: study.insights(), notes })
}

impl Browser<'_> {
    fn run(&self, terminal: &mut Terminal) -> Result<Action> {
        let mut pagers = Vec::from_iter(self.screen(Link::Verdict).map(Pager::new));
        while let Some(pager) = pagers.last_mut() {
            match terminal.step(pager).context(NO_TERMINAL)? {
                Some(Action::Follow(link)) => match self.screen(link) {
                    Some(screen) => pagers.push(Pager::new(screen)),
                    None => pager.say(Some(
                        "Its code is not at hand, as that of the kernel or a JIT is not; c shows callers.".into(),
                    )),
                },
                Some(Action::Back) => _ = pagers.pop(),
                Some(Action::Quit) => return Ok(Action::Quit),
                None => {}
            }
        }
        Ok(Action::Back)
    }

    fn screen(&self, link: Link) -> Option<Screen> {
        let hotspots = self.hotspots;
        match link {
            Link::Verdict => Some(verdict::screen(&self.report, hotspots, &self.notes)),
            Link::Functions => Some(functions::all(hotspots)),
            Link::Relatives(function) => Some(functions::relatives(hotspots, function)),
            Link::Source(function, address) | Link::Assembly(function, address) => {
                let parts = hotspots.code_holding(&[function]);
                let holder = parts.iter().find(|(.., addresses)| address.is_some_and(|it| addresses.contains(&it)));
                let part = holder.or(parts.first())?.clone();
                let (function, listing) = self.recorded.listings(&[part], Audience::User).pop()?;
                let annotation = hotspots.annotate(function, &listing, &self.insights);
                let wants_source = matches!(link, Link::Source(..)) || listing.code.is_empty();
                let source = wants_source.then(|| code::source(hotspots, &annotation, address)).flatten();
                source.or_else(|| Some(code::assembly(hotspots, &annotation, address)))
            }
            Link::Process(_) => None,
        }
    }
}
