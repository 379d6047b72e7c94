//! Limits events to cgroups.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use regex_lite::Regex;
use stallscope_event_syntax::Event;
use stallscope_process::Error;

/// perf reads a name with one of these as a pattern.
const PATTERN_CHARACTERS: [char; 12] = ['{', '}', '[', ']', '(', ')', '|', '*', '+', '?', '^', '$'];

/// As `-G`: one name is for all events, several are for one each, and an empty one is for none.
pub fn in_cgroups(events: &mut [Event], names: &[String]) -> Result<(), Error> {
    if names.len() > events.len().max(1) {
        let message = format!(
            "-G names {} cgroups for {} events; to count each event in each, use --for-each-cgroup",
            names.len(),
            events.len()
        );
        return Err(Error::Impossible(message));
    }
    for (index, event) in events.iter_mut().enumerate() {
        event.cgroup = names.get(if names.len() == 1 { 0 } else { index }).filter(|name| !name.is_empty()).cloned();
    }
    Ok(())
}

/// As `--for-each-cgroup`: a copy of the events for each cgroup that is named or matched.
pub fn in_each_cgroup(events: &[Event], names: &[String]) -> Result<Vec<Event>, Error> {
    let mut cgroups: Vec<String> = Vec::new();
    for name in names {
        let found = if name.contains(PATTERN_CHARACTERS) { matching(name)? } else { vec![name.clone()] };
        cgroups.extend(found.into_iter().filter(|name| !cgroups.contains(name)).collect::<Vec<_>>());
    }
    let copies =
        |cgroup: String| events.iter().map(move |event| Event { cgroup: Some(cgroup.clone()), ..event.clone() });
    Ok(cgroups.into_iter().flat_map(copies).collect())
}

pub(super) fn open_folders(events: &[Event]) -> Result<BTreeMap<String, File>, Error> {
    let mut names: Vec<&String> = events.iter().filter_map(|event| event.cgroup.as_ref()).collect();
    names.dedup();
    let Some(top) = (!names.is_empty()).then(top).transpose()? else { return Ok(BTreeMap::new()) };
    let open = |name: &String| {
        let path = Path::new(name);
        let folder = top.join(path.strip_prefix(&top).or(path.strip_prefix("/")).unwrap_or(path));
        let fail =
            |error| Error::Impossible(format!("cannot open the cgroup `{name}` under {}: {error}", top.display()));
        Ok((name.clone(), File::open(folder.join("")).map_err(fail)?))
    };
    names.into_iter().map(open).collect()
}

fn matching(pattern: &str) -> Result<Vec<String>, Error> {
    let search = CgroupSearch::new(&[pattern.into()])?;
    let found = Vec::from_iter(search.find().into_iter().map(|(name, _)| name));
    let none = || Error::Impossible(format!("no cgroup under {} matches `{pattern}`", search.top.display()));
    Some(found).filter(|found| !found.is_empty()).ok_or_else(none)
}

/// Finds cgroups by names and patterns, as they come and go.
pub struct CgroupSearch {
    top: PathBuf,
    patterns: Vec<Regex>,
    deepest: usize,
}

impl CgroupSearch {
    pub fn new(names: &[String]) -> Result<Self, Error> {
        let top = top()?;
        let pattern = |name: &String| {
            let plain = Path::new(name).strip_prefix(&top).map_or(name.into(), Path::to_string_lossy);
            let exact = format!(
                "^{}$",
                regex_lite::escape(Some(plain.trim_matches('/')).filter(|it| !it.is_empty()).unwrap_or("/"))
            );
            let regex = Regex::new(if name.contains(PATTERN_CHARACTERS) { name } else { &exact });
            regex.map_err(|error| Error::Impossible(format!("`{name}` is not a pattern: {error}")))
        };
        Ok(Self { patterns: names.iter().map(pattern).collect::<Result<_, _>>()?, top, deepest: usize::MAX })
    }

    pub fn top_level() -> Result<Self, Error> {
        Ok(Self { deepest: 1, ..Self::new(&["^[^/]+$".into()])? })
    }

    /// Each name with its folder.
    pub fn find(&self) -> Vec<(String, PathBuf)> {
        let (mut waiting, mut found) = (vec![(String::new(), 0)], Vec::new());
        while let Some((name, depth)) = waiting.pop() {
            let folder = self.top.join(&name);
            let entries =
                (depth < self.deepest).then(|| fs::read_dir(&folder).ok()).flatten().into_iter().flatten().flatten();
            let below = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            let below = BTreeSet::from_iter(
                below.map(|entry| Path::new(&name).join(entry.file_name()).to_string_lossy().into_owned()),
            );
            waiting.extend(below.into_iter().rev().map(|name| (name, depth + 1)));
            let name = if name.is_empty() { "/".into() } else { name };
            found.extend(self.patterns.iter().any(|pattern| pattern.is_match(&name)).then_some((name, folder)));
        }
        found
    }
}

/// The perf_event controller is on the unified hierarchy unless an older one has it.
fn top() -> Result<PathBuf, Error> {
    let mounts = stallscope_machine::cgroup_mounts("/".as_ref(), "/proc/self".as_ref());
    let version1 = mounts.iter().find(|mount| !mount.is_unified && mount.options.iter().any(|it| it == "perf_event"));
    let mount = version1.or_else(|| mounts.iter().find(|mount| mount.is_unified));
    let none =
        || Error::Impossible("no cgroup filesystem is mounted; try `sudo mount -t cgroup2 none /sys/fs/cgroup`".into());
    mount.map(|mount| mount.point.clone()).ok_or_else(none)
}
