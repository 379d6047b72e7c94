//! Downloads one CPU's tables, from their makers or from a mirror.

use std::collections::BTreeSet;
use std::time::Duration;

use regex_lite::Regex;
use stallscope_catalog::{CpuId, Table};
use stallscope_http::{Client, Limits};

use crate::tree::{Error, LARGEST_FILE, Tree};
use crate::{arm, linux, perfmon};

/// Where a vendor keeps its tables. `{}` stands for a revision.
#[derive(Clone, Copy)]
struct Home {
    maker: &'static str,
    in_mirror: &'static str,
    files: &'static str,
    listings: &'static str,
    /// A fixed revision, so that a change of layout cannot break the download, and then the branch for newer CPUs.
    revisions: [&'static str; 2],
}

const LINUX: Home = Home {
    maker: "Linux",
    in_mirror: "linux-pmu-events/arch",
    files: "https://raw.githubusercontent.com/torvalds/linux/{}/tools/perf/pmu-events/arch/",
    listings: "https://api.github.com/repos/torvalds/linux/contents/tools/perf/pmu-events/arch/{folder}?ref={}",
    revisions: ["v7.0", "master"],
};
const PERFMON: Home = Home {
    maker: "Intel",
    in_mirror: "intel-perfmon",
    files: "https://raw.githubusercontent.com/intel/perfmon/{}/",
    listings: "https://api.github.com/repos/intel/perfmon/contents/{folder}?ref={}",
    revisions: ["6dadedf3aa48", "main"],
};
const ARM: Home = Home {
    maker: "Arm",
    in_mirror: "arm-telemetry-solution/data/pmu/cpu",
    files: "https://gitlab.arm.com/telemetry-solution/telemetry-solution/-/raw/{}/data/pmu/cpu/",
    listings: "https://gitlab.arm.com/api/v4/projects/telemetry-solution%2Ftelemetry-solution/repository/tree?per_page=100&ref={}&path=data/pmu/cpu/{folder}",
    revisions: ["34322c02e1b54bad316728a283b3b2c774cc0c20", "main"],
};

pub struct Fetched {
    pub tables: Vec<Table>,
    /// What was left out or not pinned, each a sentence.
    pub notes: Vec<String>,
}

struct Server<'a> {
    agent: &'a Client,
    files: String,
    listings: String,
    progress: &'a dyn Fn(&str),
}

impl Server<'_> {
    fn get(&self, url: &str) -> Result<Option<String>, Error> {
        (self.progress)(url);
        let body = self.agent.get(url);
        match body.and_then(|mut reply| reply.body_mut().with_config().limit(LARGEST_FILE).read_to_string()) {
            Ok(text) => Ok(Some(text)),
            Err(stallscope_http::Error::StatusCode(404)) => Ok(None),
            Err(error) => {
                let step = match error {
                    stallscope_http::Error::StatusCode(401 | 403 | 429) => {
                        "the server refuses, perhaps for too many requests; try later, or"
                    }
                    stallscope_http::Error::StatusCode(_) => "the server has a fault; try later, or",
                    _ => "without a network,",
                };
                Err(Error {
                    place: url.into(),
                    problem: format!("{error}; {step} copy the tables here and use `stallscope catalog import`"),
                })
            }
        }
    }
}

impl Tree for Server<'_> {
    fn place(&self, path: &str) -> String {
        format!("{}{path}", self.files)
    }

    fn read(&self, path: &str) -> Result<Option<String>, Error> {
        self.get(&self.place(path))
    }

    /// Names stand in quotes both in a web server's index and in the JSON of GitHub and GitLab.
    fn list(&self, folder: &str) -> Result<Vec<String>, Error> {
        let listing = self.get(&self.listings.replace("{folder}", folder))?.unwrap_or_default();
        let names = Regex::new(r#"["/]([\w.-]+\.json)""#).expect("a pattern");
        Ok(Vec::from_iter(BTreeSet::from_iter(names.captures_iter(&listing).map(|found| found[1].to_owned()))))
    }
}

pub fn fetch(cpu: &CpuId, mirror: Option<&str>, progress: &dyn Fn(&str)) -> Result<Fetched, Error> {
    let agent = Client::new(Limits { whole: Some(Duration::from_secs(300)), silence: Some(Duration::from_secs(60)) });
    let server = |home: Home, revision: &str| {
        let mirrored = mirror.map(|url| format!("{}/{}/", url.trim_end_matches('/'), home.in_mirror));
        let listings =
            mirrored.as_ref().map_or_else(|| home.listings.replace("{}", revision), |top| format!("{top}{{folder}}"));
        Server {
            agent: &agent,
            files: mirrored.unwrap_or_else(|| home.files.replace("{}", revision)),
            listings,
            progress,
        }
    };
    let mut fetched = Fetched { tables: Vec::new(), notes: Vec::new() };
    let mut take = |home: Home, read: &dyn Fn(&Server) -> Result<Vec<Table>, Error>| {
        let ([pinned, branch], maker) = (home.revisions, home.maker);
        let mut tables = read(&server(home, pinned))?;
        if tables.is_empty() && mirror.is_none() {
            tables = read(&server(home, branch))?;
            fetched.notes.extend((!tables.is_empty()).then(|| {
                format!("{maker}'s tables are from its branch {branch}, since {pinned} has none for this CPU.")
            }));
        }
        fetched.notes.extend(tables.is_empty().then(|| format!("No tables of {maker}'s were found for {cpu}.")));
        fetched.tables.extend(tables);
        Ok::<_, Error>(())
    };
    let is_arm = matches!(cpu, CpuId::Arm { .. });
    take(LINUX, &|server| linux::read(server, if is_arm { "arm64" } else { "x86" }, Some(cpu)))?;
    if is_arm {
        take(ARM, &|server| {
            arm::read_mapped(server, Some(cpu))?.map_or_else(|| arm::read(server, "neoverse", Some(cpu)), Ok)
        })?;
    } else if cpu.is_intel() {
        take(PERFMON, &|server| perfmon::read(server, Some(cpu)))?;
    }
    let none = || server(LINUX, LINUX.revisions[1]).error("", format!("no vendor has tables for {cpu}"));
    if fetched.tables.is_empty() { Err(none()) } else { Ok(fetched) }
}
