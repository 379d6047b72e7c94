//! The file being written, and what has gone into it.

use std::io;

use stallscope_perf_data::encode::{self, words};
use stallscope_perf_data::{Attr, Body, Raw, Record, Writer, feature, kind};
use stallscope_profile::{Circumstances, Keeper};

use super::Summary;
use super::open_events::OpenEvents;
use super::scripts::Scripts;
use super::waits::Waits;

pub(super) struct OutputFile {
    writer: Writer,
    pub keeper: Keeper,
    /// Records that are not yet written.
    pub round: Vec<u8>,
    pub waits: Option<Waits>,
    pub scripts: Option<Scripts>,
    summary: Summary,
}

impl OutputFile {
    pub fn new(writer: Writer, waits: Option<Waits>) -> Self {
        Self { writer, keeper: Keeper::default(), round: Vec::new(), waits, scripts: None, summary: Summary::default() }
    }

    /// Moves what the rings hold into the file.
    pub fn advance(&mut self, open_events: &mut OpenEvents, is_last: bool) -> io::Result<()> {
        let mut samples = 0;
        open_events.drain(|bytes| {
            let Some(raw) = Raw::first_of(bytes) else { return };
            if !matches!(raw.kind, kind::SWITCH | kind::SWITCH_CPU_WIDE) {
                self.round.extend_from_slice(bytes);
            }
            if raw.kind == kind::SAMPLE {
                return samples += 1;
            }
            self.waits.iter_mut().for_each(|waits| waits.hear(raw));
            match Record::parse(raw, &Attr::default()) {
                Some(Record { pid, body: Body::Map(map), .. }) => {
                    self.keeper.note(pid, &map);
                    self.scripts
                        .iter_mut()
                        .filter(|_| !map.is_data)
                        .for_each(|scripts| scripts.note_mapping(pid, &map.path));
                }
                Some(Record { body: Body::Lost(count) | Body::LostSamples(count), .. }) => self.summary.lost += count,
                Some(Record { body: Body::Throttle, .. }) => self.summary.throttled += 1,
                _ => {}
            }
        });
        self.scripts.iter_mut().for_each(Scripts::drain);
        samples += self.waits.as_mut().map_or(0, |waits| waits.end_round(is_last, &mut self.round));
        if !self.round.is_empty() {
            let written = self.writer.append_round(&mut self.round);
            self.round.clear();
            written?;
        }
        self.summary.samples += samples;
        Ok(())
    }

    /// The kernel reports a loss with the next record that fits, so the last loss shows only in `lost`.
    pub fn note_lost(&mut self, lost: u64, trailer: &[u8]) {
        if lost > self.summary.lost {
            self.summary.lost = lost;
            self.round.extend(encode::record(kind::LOST_SAMPLES, 0, &[&words(&[lost]), trailer].concat()));
        }
    }

    pub fn finish(self, mut circumstances: Circumstances) -> (Summary, io::Result<()>) {
        let Self { writer, keeper, waits, scripts, mut summary, .. } = self;
        let (scripts, notes) = scripts.map(Scripts::finish).unwrap_or_default();
        summary.notes.extend(notes.iter().map(ToString::to_string));
        circumstances.scripts = scripts;
        circumstances.notes.extend(notes);
        circumstances.off_cpu = waits.map(Waits::finish);
        let without_bpf = circumstances.off_cpu.as_ref().and_then(|it| it.without_bpf.as_ref());
        summary
            .notes
            .extend(without_bpf.map(|why| format!("Waits are from switch records and have no wakers, because {why}.")));
        if let Err(error) = keeper.keep_hidden() {
            summary.notes.push(format!(
                "Binaries from a container could not be copied to the cache ({}); report with --symfs.",
                error.kind()
            ));
        }
        summary.bytes = writer.data_bytes();
        let (maps, refusals) = keeper.perf_maps();
        circumstances.perf_maps = maps;
        summary.notes.extend(refusals.iter().take(3).map(ToString::to_string));
        let build_ids = (feature::BUILD_IDS, keeper.build_ids().iter().flat_map(encode::build_id).collect());
        (summary, circumstances.section().and_then(|ours| writer.finish(vec![build_ids, ours])))
    }
}
