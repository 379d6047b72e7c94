//! Counting on machines that we do not have.

mod drivers;
mod metrics;
mod reasons;
mod reports;
mod sampling;
mod scheduling;
mod stand_in;
mod vendors;

use std::collections::BTreeMap;
use std::fs::File;

use stallscope_event_syntax::TracefsGap;
use stallscope_formulas::{Metric, select};
use stallscope_pmu::{Group, Host, Meter, Plan, Scope, Span, Split, Subject};
use stallscope_readings::{Table, Value};
use stallscope_testkit::FakeRoot;
use stand_in::{Behaviour, SECOND, StandIn};

struct Job {
    subject: Subject,
    split: Split,
    exact: bool,
    scales: bool,
    cgroup: Option<&'static str>,
    metrics: &'static str,
    tables: Vec<stallscope_catalog::Table>,
}

struct Counted {
    passes: Vec<Vec<Group>>,
    table: Table,
    metrics: Vec<Metric>,
}

fn command() -> Job {
    let subject = Subject::Threads(vec![(7, "program".into())]);
    Job { subject, split: Split::Whole, exact: false, scales: true, cgroup: None, metrics: "", tables: Vec::new() }
}

impl Job {
    fn count(&self, root: &FakeRoot, behaviour: Behaviour, list: &str) -> Counted {
        let (mut host, mut events) =
            (Host::new(StandIn::new(behaviour), root.path(), || Err(TracefsGap::Unmounted)), Vec::new());
        host.resolver().extend(&mut events, list).unwrap();
        host.catalog.extra_tables.clone_from(&self.tables);
        host.resolver().add_slots_leaders(&mut events);
        let wanted = select(&host.catalog, &Vec::from_iter(self.metrics.split_whitespace().map(String::from))).unwrap();
        let metrics = host.schedule(&wanted, false, &mut events).unwrap();
        host.narrow_to_what_is_allowed(&mut events);
        events.iter_mut().for_each(|event| event.cgroup = self.cgroup.map(String::from));
        let cgroups = BTreeMap::from_iter(self.cgroup.map(|name| (name.into(), File::open("/").unwrap())));
        let Plan { passes, notes } = Plan::new(&host, &events, self.exact);
        let mut table = Table { notes, elapsed_ns: SECOND, ..Table::default() };
        for groups in &passes {
            let scope = Scope {
                subject: self.subject.clone(),
                split: self.split,
                inherit: true,
                starts_at_exec: false,
                scales: self.scales,
                cgroups: &cgroups,
                descriptor_limit: 20,
            };
            let mut meter = Meter::open(&host, &events, groups, scope);
            meter.start().and_then(|()| meter.read()).unwrap();
            let part = meter.table(Span::Total, SECOND);
            table.rows.extend(part.rows);
            table.notes.extend(part.notes);
        }
        table.sort();
        Counted { passes, table, metrics }
    }
}

impl Counted {
    fn values(&self) -> Vec<Value> {
        self.table.rows.iter().map(|row| row.count.value.clone()).collect()
    }

    #[track_caller]
    fn expect_note(&self, words: &str) {
        assert!(self.table.notes.iter().any(|note| note.text.contains(words)), "{:#?}", self.table.notes);
    }
}
