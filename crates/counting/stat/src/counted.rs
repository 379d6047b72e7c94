//! What one pass over the command counted.

use std::collections::BTreeMap;

use stallscope_pmu::Group;
use stallscope_readings::{Count, Place, Reason, RegionCounts, Row, Table};

pub(super) struct Counted {
    pub table: Table,
    pub user_and_system_ns: Option<[u64; 2]>,
    pub regions: Vec<RegionCounts>,
}

impl Counted {
    pub fn add_pass(&mut self, other: &Self) {
        self.table.rows.extend(other.table.rows.iter().cloned());
        self.table.notes.extend(other.table.notes.iter().cloned());
        let theirs = BTreeMap::from_iter(other.regions.iter().map(|region| (&region.path, &region.table.rows)));
        for region in &mut self.regions {
            region.table.rows.extend(theirs.get(&region.path).copied().into_iter().flatten().cloned());
        }
    }

    pub fn skip_passes(&mut self, passes: &[Vec<Group>]) {
        let place = self.table.rows.first().map_or(Place::Whole, |row| row.place.clone());
        let events = passes.iter().flatten().flatten();
        self.table.rows.extend(events.map(|&event| Row::new(event, place.clone(), Count::missing(Reason::NeverOn))));
    }
}
