//! The parts of the page that only some runs have, drawn in Chromium from kept evidence.

use std::fs::File;

use serde_json::json;
use stallscope_evidence::Recording;
use stallscope_perf_data::sample_bit;
use stallscope_profile::perf_data;
use stallscope_testkit::{MadeUp, MadeUpSample, in_project};

use super::page::{probe, probe_at};
use super::report::usual;
use super::{PID, Program};
use crate::support::Scratch;

fn kept(name: &str) -> Recording {
    perf_data::read_section(File::open(in_project(&format!("tests/replay/{name}.evidence"))).unwrap()).unwrap()
}

fn page_of(recording: &Recording) -> Scratch {
    let scratch = Scratch::with(&[]);
    perf_data::write(recording, File::create(scratch.path("run.data")).unwrap()).unwrap();
    scratch.run("stallscope diagnose -i run.data -o out.html").expect(0, "");
    scratch
}

#[test]
fn a_streaming_loop_stands_under_its_roof() {
    let script = "const roof = $('.single .bound polyline'), dot = $('.single circle').getBBox(), length = roof.getTotalLength();
        const above = Array.from({ length: 200 }, (_, step) => roof.getPointAtLength(length * step / 200)).find((it) => it.x >= dot.x);
        [$('.single figcaption').textContent.startsWith('Roofline'), above.y < dot.y + dot.height, $('.single .legend').textContent.includes('65 GB/s and 235 GFLOP/s')]";
    probe(&page_of(&kept("roofed.kernel")), script).inspect(|seen| assert_eq!(*seen, json!([true, true, true])));
}

#[test]
fn a_thread_has_one_colour_and_one_name_in_every_plot() {
    let script = "const legends = all('#tracks .legend li').map((it) => [it.textContent, it.style.getPropertyValue('--hue')]);
        const lanes = all('#timeline text').map((it) => it.textContent), distinct = (items) => new Set(items.map(String)).size;
        [all('#tracks figure').length > 1, distinct(legends), distinct(legends.map(([name]) => name)), legends.every(([name]) => lanes.includes(name))]";
    probe(&page_of(&kept("passes-slow.timer")), script).inspect(|seen| assert_eq!(*seen, json!([true, 2, 2, true])));
}

#[test]
fn every_blocked_step_says_what_it_waits_for() {
    let script = "const said = []; $('#timeline').focus();
        for (const lane of data.timeline.lanes) { press('Home'); for (const _ of lane.steps) { said.push($('#moment').textContent); press('ArrowRight'); } press('ArrowDown'); }
        const blocked = said.filter((it) => it.includes('% blocked'));
        [blocked.length > 20, blocked.filter((it) => !/\\(.+\\)$/.test(it) || /\\d\\d% blocked \\(too briefly/.test(it))]";
    probe(&page_of(&kept("bystander-slow-peer.timer")), script).inspect(|seen| assert_eq!(*seen, json!([true, []])));
}

#[test]
fn the_ranks_of_a_job_have_a_table() {
    let scratch = Scratch::with(&[]);
    crate::formats::unpack_into(&scratch);
    scratch.run("stallscope diagnose -i formats/rank-0.json formats/rank-1.json -o out.html").expect(0, "");
    let expected =
        json!(["1 localhost 1.72 s 286 ms outlier relax, ranks.c:12", "0 localhost 253 ms 1.76 s  relax, ranks.c:12"]);
    probe(&scratch, "rows('#ranks')").inspect(|seen| assert_eq!(*seen, expected));
}

#[test]
fn of_128_threads_the_busiest_are_drawn_and_the_rest_are_counted() {
    let program = Program::new();
    let mut file = program.started(MadeUp::clock(sample_bit::CALLCHAIN));
    for index in 0..19_200 {
        // The later half of the threads gets twice the samples.
        let tid = PID + if index % 192 < 128 { index % 192 } else { index % 192 - 64 };
        file.sample(&MadeUpSample { tid, ..program.sample(index.into(), &["leaf", "main"]) });
    }
    program.save(&file);
    program.scratch.run("stallscope report -o out.html").expect(0, "");
    let script = "[all('#timeline .working').length, Math.min(...data.timeline.lanes.map((it) => it.thread.tid)), $('#moment').textContent]";
    let expected = json!([64, PID + 64, "The 64 busiest threads; 64 more are left out."]);
    probe(&program.scratch, script).inspect(|seen| assert_eq!(*seen, expected));
}

#[test]
fn a_narrow_screen_shows_the_names_and_the_chosen_instruction() {
    let Program { scratch, .. } = usual();
    scratch.run("stallscope report -o out.html").expect(0, "");
    let script = "document.documentElement.style.scrollBehavior = 'auto';
        const fits = (element) => { const box = element.getBoundingClientRect(); return box.left >= 0 && box.left < innerWidth - 40; };
        const names = all('.functions td:last-child').every(fits); showCodeAt('#code-0');
        const chosen = $('#assembly [aria-selected=true]').getBoundingClientRect();
        [innerWidth <= 600, document.documentElement.scrollWidth <= innerWidth, names, chosen.top >= 0 && chosen.bottom <= innerHeight + 1]";
    probe_at(390, &scratch, script).inspect(|seen| assert_eq!(*seen, json!([true, true, true, true])));
}
