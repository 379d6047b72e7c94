//! Topology from snapshots of real machines, against hwloc's reading of them.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use stallscope_machine::{Position, entry_names, online_cpus};
use stallscope_testkit::in_corpus;

#[test]
fn cpus_cores_and_sockets_are_those_that_hwloc_finds() {
    let Some(snapshots) = in_corpus("machines/hwloc") else { return };
    for name in ["128arm-2pa2n8cluster4co", "20em64t-hybrid-1p6c2t+2ca4co1t", "32intel64-2p8co2t+8ve"] {
        let scratch = tempfile::tempdir().unwrap();
        let mut unpack = Command::new("tar");
        unpack.arg("-xf").arg(snapshots.join(format!("{name}.tar.bz2"))).current_dir(&scratch);
        assert!(unpack.status().unwrap().success());
        let root = scratch.path().join(&entry_names(scratch.path())[0]);
        let positions = Vec::from_iter(online_cpus(&root).into_iter().map(|cpu| Position::read(&root, cpu)));
        let distinct = |key: fn(&Position) -> [i32; 3]| BTreeSet::from_iter(positions.iter().map(key)).len();
        let ours = [positions.len(), distinct(|at| [at.socket, at.die, at.core]), distinct(|at| [at.socket; 3])];

        let reading = fs::read_to_string(snapshots.join(format!("{name}.console"))).unwrap();
        let theirs = ["PU L#", "Core L#", "Package L#"]
            .map(|kind| reading.lines().filter(|line| line.trim_start().starts_with(kind)).count());
        assert_eq!(ours, theirs, "{name}");
    }
}
