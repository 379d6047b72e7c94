//! The page, in Chromium. A script is added to a copy, and leaves what it found in the title.

use std::fs;

use serde_json::{Value, json};
use stallscope_perf_data::{Map, sample_bit};
use stallscope_testkit::{MadeUp, MadeUpSample, is_installed};

use super::report::usual;
use super::{PID, Program};
use crate::support::Scratch;

const BEFORE: &str = "<script>const faults = []; onerror = (text) => faults.push(text);
    addEventListener('securitypolicyviolation', (event) => faults.push(event.blockedURI));</script>";
const HELPERS: &str =
    "const $ = (query) => document.querySelector(query), all = (query) => [...document.querySelectorAll(query)];
    const press = (key) => document.activeElement.dispatchEvent(new KeyboardEvent('keydown', { key, bubbles: true }));
    const find = (text) => { $('#search').value = text; $('#search').dispatchEvent(new Event('input')); return $('#matched').textContent; };
    const point = (element, kind, at = {}) => element.dispatchEvent(new PointerEvent(kind, at));
    const rows = (query) => all(query + ' tbody tr').map((row) => [...row.cells].map((it) => it.textContent.trim()).join(' '));
    const frame = (name) => all('#flame button').find((it) => it.ariaLabel.startsWith(name + ','));";

/// The value of the script's last line. None without Chromium.
pub fn probe(scratch: &Scratch, script: &str) -> Option<Value> {
    probe_at(1200, scratch, script)
}

/// `width` is the window's, in pixels.
pub fn probe_at(width: u32, scratch: &Scratch, script: &str) -> Option<Value> {
    is_installed("chromium").then_some(())?;
    let page = scratch.read("out.html").replacen("<title>", &format!("{BEFORE}<title>"), 1);
    let (steps, last) = script.rsplit_once('\n').unwrap_or(("", script));
    let outcome = "[found, faults, performance.getEntriesByType('resource').length]";
    let report = format!("document.title = JSON.stringify([...new TextEncoder().encode(JSON.stringify({outcome}))])");
    let after = format!("<script>{HELPERS} {steps}; const found = {last}; {report}</script>");
    fs::write(scratch.path("probe.html"), page + &after).unwrap();
    let flags = "--headless --no-sandbox --disable-background-networking --host-resolver-rules='MAP * ~NOTFOUND'";
    let dom = scratch
        .run(&format!("chromium {flags} --user-data-dir=browser --window-size={width},900 --dump-dom probe.html"))
        .stdout;
    let title = dom.split("title>").nth(1).unwrap().trim_end_matches("</");
    let bytes: Vec<u8> = serde_json::from_str(title).unwrap_or_else(|_| panic!("the script failed: {title}"));
    let outcome: Value = serde_json::from_slice(&bytes).unwrap();
    assert_eq!((&outcome[1], &outcome[2]), (&json!([]), &json!(0)), "faults and requests");
    Some(outcome[0].clone())
}

#[test]
fn the_keyboard_zooms_searches_and_reaches_the_code() {
    let Program { scratch, .. } = usual();
    scratch.run("stallscope report -o out.html").expect(0, "");
    let script = "const seen = [$('main section').id], widths = () => all('#flame button').map((it) => it.textContent + ' ' + it.style.width).sort().join();
        $('#flame [tabindex=\"0\"]').focus(); press('ArrowDown'); press('ArrowDown'); press('ArrowRight');
        seen.push(document.activeElement.textContent); document.activeElement.click(); seen.push(widths());
        press('c'); seen.push($('#function').selectedOptions[0].textContent, document.activeElement.id, $('#source').textContent.includes('leaf(10000)'));
        press('/'); document.activeElement.value = 'hea.y'; document.activeElement.dispatchEvent(new Event('input'));
        seen.push($('#matched').textContent); $('#flame [tabindex=\"0\"]').focus(); press('Escape'); seen.push(all('#flame button').length);
        $('#timeline').focus(); press('Home'); seen.push($('#moment').textContent.split(' at ')[0]);
        const paper = () => getComputedStyle(document.body).backgroundColor, light = paper(); $('#theme').click(); seen.push(paper() !== light);
        seen";
    let Some(seen) = probe(&scratch, script) else { return };
    let zoomed = "all 100%,leaf 100%,light 100%,main 100%";
    let expected = json!([
        "verdict",
        "light",
        zoomed,
        "10.0%  light  (calls)",
        "assembly",
        true,
        "2 frames, 60.0% of all",
        8,
        "calls 77",
        true
    ]);
    assert_eq!(seen, expected);
}

#[test]
fn names_stay_text() {
    const NAME: &str = "</script><!--<img src=x onerror=\"faults.push(1)\">'&amp;";
    let (program, mut file) = (Program::new(), MadeUp::clock(sample_bit::CALLCHAIN).from_host("elsewhere"));
    file.events[0].0 = NAME.into();
    file.name(0, PID, PID, "=<b>\x1b[2J");
    file.map(0, PID, &Map { start: 0x1000, end: 0x2000, path: "//anon".into(), ..Map::default() });
    file.map(0, PID, &Map { start: 0x8000, end: 0x9000, path: format!("/{NAME}"), ..Map::default() });
    (0..400).for_each(|index| {
        file.sample(&MadeUpSample { stack: vec![0x1010 + index % 2 * 0x7000], ..program.sample(index, &[]) })
    });
    program.save(&file);
    fs::write(program.scratch.path("perf-77.map"), format!("1000 20 {NAME}\n")).unwrap();
    assert!(!program.text("stallscope report --sort thread; stallscope report --samples").contains('\x1b'));
    assert!(program.text("stallscope report --sort thread --format csv").contains(",'=<b>"));
    program.scratch.run("stallscope report --symfs . -o out.html").expect(0, "");
    let script = "[all('img, svg b').length, ...['#flame button', 'td'].map((query) => all(query).filter((it) => it.textContent.startsWith('<')).map((it) => it.textContent))]";
    probe(&program.scratch, script).inspect(|seen| assert_eq!(*seen, json!([0, [NAME], [NAME]])));
}

#[test]
fn many_stacks_with_long_names_stay_under_five_megabytes() {
    const FUNCTIONS: u64 = 40_000;
    let (program, mut file) = (Program::new(), MadeUp::clock(sample_bit::CALLCHAIN).from_host("elsewhere"));
    file.map(0, PID, &Map { start: 0, end: 1 << 30, path: "//anon".into(), ..Map::default() });
    let names = (1..=FUNCTIONS).map(|index| format!("{:x} 10 f{index}{}\n", index << 4, "<T>".repeat(100)));
    fs::write(program.scratch.path("perf-77.map"), String::from_iter(names)).unwrap();
    let first = program.sample(0, &[]);
    for index in 1..100_000u64 {
        let stack = [1, 7, 49].map(|part| (1 + index * index % 99_991 / part % FUNCTIONS) << 4 | 4).to_vec();
        file.sample(&MadeUpSample { stack, tid: PID + index as u32 % 200, time_ns: index * 250_000, ..first.clone() });
    }
    program.save(&file);
    program.scratch.run("stallscope report --symfs . -o out.html").expect(0, "");
    assert!((500_000..5_000_000).contains(&program.scratch.read("out.html").len()));
}

#[test]
fn diagnose_and_stat_write_pages() {
    let Some(Program { scratch, .. }) = Program::to_record() else { return };
    scratch.run("stallscope diagnose -o out.html ./calls 600").expect(0, "confidence");
    let script = "showCodeAt(all('.places a').find((it) => it.textContent.startsWith('leaf')).hash);
        [$('#source [aria-selected=true]').textContent.includes('sum +='), !!$('#timeline .working'), all('#plots svg').length]";
    probe(&scratch, script).inspect(|seen| assert_eq!(*seen, json!([true, true, 3])));

    scratch.run("stallscope stat -I 50 -e task-clock,page-faults --format html -o out.html ./calls").expect(0, "");
    assert!(scratch.read("out.html").trim_start().starts_with("<!doctype html>"));
    assert!(!scratch.read("out.html").contains("Inconclusive"));
    let script = "all('#plots figure').map((it) => [it.firstChild.textContent.split(/[ :]/)[0], it.querySelectorAll('path[stroke]').length])";
    probe(&scratch, script).inspect(|seen| assert_eq!(*seen, json!([["task-clock", 1], ["page-faults", 1]])));
}

#[test]
fn a_search_shows_the_narrowest_frames_and_steps_through_them() {
    let (program, mut file) = (Program::new(), MadeUp::clock(sample_bit::CALLCHAIN).from_host("elsewhere"));
    file.map(0, PID, &Map { start: 0, end: 1 << 20, path: "//anon".into(), ..Map::default() });
    let names = (1..=2000).map(|index| format!("{:x} 10 caller{index}\n", index << 4));
    let names = String::from_iter(names) + "10000 10 copy\n10010 10 solve [parallel]\n";
    fs::write(program.scratch.path("perf-77.map"), names).unwrap();
    for index in 1..=4000 {
        let stack = if index <= 2000 { vec![0x10004, index << 4 | 4] } else { vec![0x10014] };
        file.sample(&MadeUpSample { stack, ..program.sample(index, &[]) });
    }
    program.save(&file);
    program.scratch.run("stallscope report --symfs . -o out.html").expect(0, "");
    let script = "const seen = [find('[parallel]'), find('[absent.so]'), find('copy'), all('#flame .match').filter((it) => it.offsetWidth > 1).length];
        const step = () => { $('#next').click(); return all('#flame .above')[1].textContent; };
        seen.push(step() !== step()); $('#invert').click(); seen.push(find('copy'), frame('copy').style.width, frame('copy').style.top);
        seen";
    let expected = json!([
        "1 frame, 50.0% of all",
        "0 frames, 0.00% of all",
        "2000 frames, 50.0% of all",
        2000,
        true,
        "1 frame, 50.0% of all",
        "50%",
        "22px"
    ]);
    probe(&program.scratch, script).inspect(|seen| assert_eq!(*seen, expected));
}

#[test]
fn the_frame_under_the_pointer_opens_and_the_address_keeps_the_choice() {
    let Program { scratch, .. } = usual();
    scratch.run("stallscope report -o out.html").expect(0, "");
    let script = "const pages = history.length; frame('leaf').focus(); point($('#flame'), 'pointerenter'); point(frame('light'), 'pointerenter');
        press('c'); const seen = [location.hash, $('#function').selectedOptions[0].textContent, history.length - pages];
        point(frame('main'), 'pointerenter'); point($('#flame'), 'pointerleave'); seen.push($('#frame a').hash);
        $('#function').value = 0; $('#function').dispatchEvent(new Event('change')); seen.push(location.hash);
        const box = $('#timeline').getBoundingClientRect(); point($('#timeline'), 'pointerdown', { clientX: box.right - 1, clientY: box.top + 40 });
        $('#timeline').focus(); $('#theme').click(); seen.push($('#moment').textContent.split(' at ')[0], localStorage['stallscope-theme']);
        seen";
    let expected = json!(["#code-1", "10.0%  light  (calls)", 1, "#code-0", "#code-0", "helper 78", "dark"]);
    probe(&scratch, script).inspect(|seen| assert_eq!(*seen, expected));
}
