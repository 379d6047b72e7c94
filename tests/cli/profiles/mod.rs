//! `record`, `report`, `annotate` and the page. Exact figures come from made-up files of a real binary.

mod bad_input;
mod browser;
mod corpus;
mod difference;
mod habits;
mod hardware;
pub mod page;
mod page_parts;
mod privacy;
mod record;
mod report;
mod symbols;

use std::fs;

use object::{Object, ObjectSymbol};
use serde_json::Value;
use stallscope_perf_data::Map;
use stallscope_testkit::{Ability, MadeUp, MadeUpSample, build, may_use};

use crate::support::Scratch;

const PID: u32 = 77;
const BASE: u64 = 0x5500_0000_0000;
const PERIOD: u64 = 250_000;

/// `tests/programs/calls.c`, built in a scratch folder.
struct Program {
    scratch: Scratch,
    elf: Vec<u8>,
}

impl Program {
    fn new() -> Self {
        let scratch = Scratch::with(&[]);
        let flags = "-O1 -g -fno-omit-frame-pointer -fPIE -pie -Wl,--build-id";
        Self { elf: fs::read(build("tests/programs/calls.c", flags, &scratch.path(""))).unwrap(), scratch }
    }

    /// None where perf events are not allowed.
    fn to_record() -> Option<Self> {
        may_use(Ability::Perf).then(Self::new)
    }

    fn build_id(&self) -> Vec<u8> {
        object::File::parse(&*self.elf).unwrap().build_id().unwrap().unwrap().to_vec()
    }

    /// Just inside a function, so that it also serves as a return address.
    fn at(&self, name: &str) -> u64 {
        BASE + object::File::parse(&*self.elf).unwrap().symbol_by_name(name).unwrap().address() + 1
    }

    fn mapping(&self) -> Map {
        let path = self.scratch.path("calls").display().to_string();
        Map { start: BASE, end: BASE + (1 << 20), path, build_id: self.build_id(), ..Map::default() }
    }

    fn started(&self, mut file: MadeUp) -> MadeUp {
        file.name(0, PID, PID, "calls");
        file.name(0, PID, PID + 1, "helper");
        file.map(0, PID, &self.mapping());
        file
    }

    /// The `index`th of a steady run of the first event, in the first thread.
    fn sample(&self, index: u64, stack: &[&str]) -> MadeUpSample {
        let stack = stack.iter().map(|name| self.at(name)).collect();
        MadeUpSample {
            pid: PID,
            tid: PID,
            time_ns: (4000 + index) * PERIOD,
            period: PERIOD,
            stack,
            ..Default::default()
        }
    }

    fn save(&self, file: &MadeUp) {
        file.write(&self.scratch.path("perf.data"));
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        self.scratch.answer(&format!("{line} --format json"))
    }

    #[track_caller]
    fn text(&self, line: &str) -> String {
        self.scratch.run(line).expect(0, "").stdout.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

/// The named fields of each item, as in `leaf 0.5, main 0.25`.
fn listed(items: &Value, fields: &[&str]) -> String {
    let field = |item: &Value, name: &str| item[name].to_string().replace('"', "");
    let items = items.as_array().unwrap().iter();
    Vec::from_iter(items.map(|item| Vec::from_iter(fields.iter().map(|name| field(item, name))).join(" "))).join(", ")
}
