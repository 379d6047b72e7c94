//! One CPU's catalog. A name is looked for among the built-in entries first, and nothing is read before it is needed.

use std::cell::{Cell, LazyCell, OnceCell};
use std::path::{Path, PathBuf};

use stallscope_machine::Pmu;

use crate::store::Shelved;
use crate::table::Entry;
use crate::{
    ANY_CORE, CpuId, EventInfo, Heading, Layer, MetricInfo, Model, Part, Store, StoreError, Table, built_in, key,
};

/// Reading a whole table takes about as long as this many searches in its file.
const LOOKUPS_ON_DISK: usize = 16;

pub struct Catalog {
    cpu: LazyCell<CpuId, Box<dyn FnOnce() -> CpuId>>,
    root: Option<PathBuf>,
    pub stores: Vec<Store>,
    /// They come before the installed ones.
    pub extra_tables: Vec<Table>,
    /// They come before all others.
    pub user_metrics: Vec<MetricInfo>,
    model: OnceCell<&'static Model>,
    generic: OnceCell<Vec<EventInfo>>,
    events: OnceCell<Vec<EventInfo>>,
    metrics: OnceCell<Vec<MetricInfo>>,
    tables: OnceCell<Result<Vec<Chosen>, StoreError>>,
}

struct Chosen {
    heading: Heading,
    shelved: Option<Shelved>,
    table: OnceCell<Result<Table, StoreError>>,
    lookups: Cell<usize>,
}

impl Chosen {
    fn entries<T: Entry>(&self, start: &str) -> Result<Vec<T>, StoreError> {
        let shelved = || self.shelved.as_ref().expect("a table is shelved unless it was given");
        let lookups = self.lookups.replace(self.lookups.get() + 1);
        let table = if self.table.get().is_none() && lookups < LOOKUPS_ON_DISK {
            &shelved().read_starting(&T::line_start(start))?
        } else {
            self.table.get_or_init(|| shelved().read()).as_ref().map_err(Clone::clone)?
        };
        table.entries(start).map_err(|error| match &self.shelved {
            Some(shelved) => shelved.store.damage(error),
            None => Store { path: self.heading.name.clone().into() }.damage(error),
        })
    }
}

impl Catalog {
    pub fn of_machine(root: &Path) -> Self {
        let own = root.to_owned();
        Self::new(Box::new(move || CpuId::read(&own)), Some(root.into()))
    }

    pub fn of_cpu(cpu: CpuId) -> Self {
        Self::new(Box::new(|| cpu), None)
    }

    fn new(cpu: Box<dyn FnOnce() -> CpuId>, root: Option<PathBuf>) -> Self {
        let (stores, extra_tables, user_metrics, model, generic, events, metrics, tables) = Default::default();
        Self {
            cpu: LazyCell::new(cpu),
            root,
            stores,
            extra_tables,
            user_metrics,
            model,
            generic,
            events,
            metrics,
            tables,
        }
    }

    pub fn cpu(&self) -> &CpuId {
        &self.cpu
    }

    /// Whether sysfs shows this CPU's PMUs.
    pub fn is_at_hand(&self) -> bool {
        self.root.is_some()
    }

    pub fn model(&self) -> &'static Model {
        self.model.get_or_init(|| self.root.iter().fold(Model::of(self.cpu()), |model, root| model.on_machine(root)))
    }

    /// Of the vendors' tables in use.
    pub fn headings(&self) -> Result<Vec<&Heading>, StoreError> {
        Ok(self.tables()?.iter().map(|chosen| &chosen.heading).collect())
    }

    /// A sentence for one who misses a name, if there are no vendor's tables.
    pub fn missing_tables(&self) -> Option<String> {
        self.tables().is_ok_and(<[Chosen]>::is_empty).then(|| {
            let hidden = Store::out_of_sight().map(|store| {
                let path = store.path.display();
                format!(" Under sudo, your own catalog in {path} is out of sight; add --system to install one for all users.")
            });
            format!(
                "Only the built-in names are known. The vendor's full tables have far more: `stallscope catalog fetch` installs them.{}",
                hidden.unwrap_or_default()
            )
        })
    }

    /// One of each vendor.
    fn tables(&self) -> Result<&[Chosen], StoreError> {
        let choose = || {
            let given = self.extra_tables.iter().filter(|table| table.heading.covers(self.cpu())).map(|table| Chosen {
                heading: table.heading.clone(),
                shelved: None,
                table: Ok(table.clone()).into(),
                lookups: Cell::new(0),
            });
            let mut all = Vec::from_iter(given);
            for store in &self.stores {
                for shelved in store.shelves()?.into_iter().filter(|shelved| shelved.heading.covers(self.cpu())) {
                    all.push(Chosen {
                        heading: shelved.heading.clone(),
                        shelved: Some(shelved),
                        table: OnceCell::new(),
                        lookups: Cell::new(0),
                    });
                }
            }
            // The latest revision that is not later than the CPU's, else the earliest.
            let own = self.cpu().revision();
            all.sort_by_key(|Chosen { heading, .. }| {
                (heading.layer, heading.revision > own, heading.revision.abs_diff(own))
            });
            all.dedup_by_key(|chosen| chosen.heading.layer);
            Ok(all)
        };
        self.tables.get_or_init(choose).as_deref().map_err(Clone::clone)
    }

    fn in_tables<T: Entry>(&self, start: &str) -> Result<Vec<T>, StoreError> {
        let found: Result<Vec<_>, _> = self.tables()?.iter().map(|chosen| chosen.entries(start)).collect();
        Ok(found?.into_iter().flatten().collect())
    }

    /// Those that the kernel maps to something on this CPU.
    pub fn generic_events(&self) -> &[EventInfo] {
        self.generic.get_or_init(|| built_in::generic_events(self.model()))
    }

    pub fn built_in_events(&self) -> &[EventInfo] {
        self.events.get_or_init(|| built_in::events(self.model()))
    }

    pub fn built_in_metrics(&self) -> &[MetricInfo] {
        self.metrics.get_or_init(|| built_in::metrics(self.model()))
    }

    /// Of every layer but the kernel's.
    pub fn events(&self) -> Result<Vec<EventInfo>, StoreError> {
        self.events_starting("")
    }

    pub fn events_starting(&self, start: &str) -> Result<Vec<EventInfo>, StoreError> {
        let start = key(start);
        let built_in = self.built_in_events().iter().filter(|event| key(&event.name).starts_with(&start)).cloned();
        Ok(built_in.chain(self.in_tables(&start)?).collect())
    }

    /// One for each PMU that has it, from the first layer that does.
    pub fn event(&self, name: &str) -> Result<Vec<EventInfo>, StoreError> {
        let wanted = key(name);
        let is_meant = |event: &&EventInfo| {
            event.name.len() == name.len() && key(&event.name) == wanted || event.libpfm_names.contains(&wanted)
        };
        let mut found: Vec<_> = self.built_in_events().iter().filter(is_meant).cloned().collect();
        // On a hybrid CPU, the built-in tables may have it for one type of core alone.
        let is_whole = |found: &[EventInfo]| {
            found.len() >= self.model().cores.len()
                || found.iter().any(|event| !event.is_in_core() || event.needs_listing)
        };
        // A vendor's own table comes before Linux's, which has lost the upper bits of some uncore codes.
        for chosen in if is_whole(&found) { &[] } else { self.tables()? }.iter().rev() {
            for event in chosen.entries::<EventInfo>(&format!("{wanted}\t"))? {
                if found.iter().all(|known| known.pmu != event.pmu) {
                    found.push(event);
                }
            }
            if is_whole(&found) {
                break;
            }
        }
        Ok(found)
    }

    pub fn metrics(&self) -> Result<Vec<MetricInfo>, StoreError> {
        Ok([&self.user_metrics, self.built_in_metrics(), &self.in_tables("")?].concat())
    }

    /// What a name means inside a metric of `layer`. Vendors reuse each other's names in other units.
    pub fn metric_within(&self, layer: Layer, core: &str, name: &str) -> Result<Option<MetricInfo>, StoreError> {
        let is_meant =
            |metric: &MetricInfo| metric.name.eq_ignore_ascii_case(name) && [core, ANY_CORE].contains(&&*metric.pmu);
        let wanted = format!("{}\t", key(name));
        let own = self.user_metrics.iter().filter(|_| layer == Layer::User);
        let built_in = self.built_in_metrics().iter().filter(|_| matches!(layer, Layer::User | Layer::BuiltIn));
        let mut found = own.chain(built_in).find(|metric| is_meant(metric)).cloned();
        for chosen in if found.is_some() || layer == Layer::BuiltIn { &[] } else { self.tables()? } {
            if found.is_none() && [chosen.heading.layer, Layer::User].contains(&layer) {
                found = chosen.entries(&wanted)?.into_iter().find(is_meant);
            }
        }
        Ok(found)
    }

    /// The vendor's come last.
    pub fn offcore_parts(&self, core: &str) -> Result<Vec<Part>, StoreError> {
        Ok([built_in::offcore_parts(self.tags(core)), self.in_tables("")?].concat())
    }

    /// The core PMUs that Linux would list on this CPU.
    pub fn core_pmus(&self) -> Vec<Pmu> {
        self.model().cores.keys().map(|name| self.pmu(name)).collect()
    }

    /// A PMU as Linux would list it on this CPU. The kernel numbers most of them at boot, so that is made up.
    pub fn pmu(&self, name: &str) -> Pmu {
        let position = self.model().cores.get_index_of(name).or((name == ANY_CORE).then_some(0));
        let kind = if position.is_some() { "core" } else { "uncore" };
        let fields = built_in::fields([kind, Pmu::family_of(name)], self.tags(name));
        Pmu::described(name, position.map(|position| position as u32), fields)
    }

    fn tags(&self, core: &str) -> &'static str {
        let cores = &self.model().cores;
        cores.get(core).unwrap_or(&cores[0])
    }
}
