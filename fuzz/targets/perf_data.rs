//! A file of samples, through every view.
#![no_main]

use std::io::{Write, sink};

use stallscope_evidence::Filter;
use stallscope_hotspots::{Hotspots, Key};
use stallscope_profile::{Detail, SampleFile, Search, perf_data};
use stallscope_verdict::study::{BranchView, Study};
use stallscope_views::page::Page;
use stallscope_views::profile::samples::Script;
use stallscope_views::profile::{Style, exports, hardware};

fn view(bytes: &[u8]) -> Option<()> {
    let mut file = tempfile::tempfile().ok()?;
    file.write_all(bytes).ok()?;
    let saved = perf_data::read(&file);
    // Reading this kernel's symbols would take most of the time.
    let search = Search { kallsyms: Some("/dev/null".into()), ..Search::default() };
    let (samples, all) = (SampleFile::open(file, search).ok()?, Filter::default());
    let script = Script::new(samples.events());
    let _ = samples.each_single(&all, |single, sample| script.write(&mut sink(), single, sample));

    let profile = samples.profile(&all, Detail { callers: true, ..Detail::default() }).ok()?;
    let hotspots = Hotspots::of(&profile, false);
    hotspots.table(&[Key::Thread, Key::Function]);
    exports::folded(&hotspots, &mut sink()).ok()?;
    exports::pprof(&hotspots, &mut sink()).ok()?;

    let recording = saved.or_else(|_| samples.evidence(&all)).ok()?;
    let study = Study::of(&recording);
    hardware::memory(&hotspots, &study.memory(), &[], Style::Text);
    hardware::branches(&hotspots, &BranchView::of(&recording), &[], Style::Text);
    let diagnosis = study.diagnosis().into();
    Page { diagnosis: Some(&diagnosis), study: Some(&study), hotspots: Some(&hotspots), ..Page::default() }.html();
    Some(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    view(bytes);
});
