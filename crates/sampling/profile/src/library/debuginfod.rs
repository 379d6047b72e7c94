//! Downloads binaries, debug files and sources by build ID, and keeps them in the cache.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use stallscope_evidence::Gap;
use stallscope_http::{Client, Error, Limits};
use tempfile::NamedTempFile;

use crate::build_ids::{cached, has_build_id};
use crate::held_file::open;

/// A server may have the file soon after a release, so a miss is believed only for this long.
const MISS_HOLDS: Duration = Duration::from_secs(600);

/// The settings of elfutils' client, under its names.
#[derive(Clone, Debug, Default)]
pub struct Debuginfod {
    urls: Vec<String>,
    limits: Limits,
    largest_file: u64,
    /// Tells the user of a wait for this server.
    announce: Option<fn(&str)>,
}

impl Debuginfod {
    /// `setting` is given the name of an environment variable.
    pub fn from(setting: impl Fn(&str) -> Option<String>, announce: fn(&str)) -> Self {
        const USUAL_TIMEOUT: u64 = 20;
        const LARGEST_FILE: u64 = 4 << 30;
        // 0 or less means no limit.
        let number = |name| setting(name).and_then(|text| text.trim().parse::<i64>().ok()).map(|it| it.max(0) as u64);
        let seconds =
            |limit: Option<u64>| limit.filter(|&it| it > 0).map(|it| Duration::from_secs(it.min(u32::MAX.into())));
        let urls = setting("DEBUGINFOD_URLS").unwrap_or_default();
        Self {
            urls: urls
                .split_whitespace()
                .filter(|it| it.contains("://"))
                .map(|it| it.trim_end_matches('/').into())
                .collect(),
            limits: Limits {
                silence: seconds(number("DEBUGINFOD_TIMEOUT").or(Some(USUAL_TIMEOUT))),
                whole: seconds(number("DEBUGINFOD_MAXTIME")),
            },
            largest_file: number("DEBUGINFOD_MAXSIZE").filter(|&it| it > 0).unwrap_or(LARGEST_FILE),
            announce: Some(announce),
        }
    }
}

pub(crate) struct Servers {
    settings: Debuginfod,
    /// For each server, the failure after which it is not asked again.
    failures: Vec<OnceLock<String>>,
    too_large: Mutex<usize>,
    client: OnceLock<Client>,
}

impl Servers {
    pub fn new(settings: &Debuginfod) -> Self {
        let failures = settings.urls.iter().map(|_| OnceLock::new()).collect();
        Self { settings: settings.clone(), failures, too_large: Mutex::new(0), client: OnceLock::new() }
    }

    /// `name` is `executable`, `debuginfo`, or what `source` gives. Only a file that `is_it` approves is kept.
    pub fn fetch(&self, build_id: &[u8], name: &str, is_it: impl Fn(File) -> bool) -> Option<File> {
        let path = cached(build_id, &name.replace('/', "#"))?;
        let download = |(server, failure): (&String, &OnceLock<String>)| {
            let miss =
                path.with_file_name(format!("missed-{:08x}", crc32fast::hash(format!("{server}/{name}").as_bytes())));
            let age = fs::metadata(&miss).and_then(|file| file.modified()).ok().and_then(|when| when.elapsed().ok());
            if failure.get().is_some() || age.is_some_and(|age| age < MISS_HOLDS) {
                return None;
            }
            match self.download(server, &format!("buildid/{}/{name}", hex::encode(build_id)), &path) {
                Ok(draft) if is_it(draft.reopen().ok()?) => return draft.persist(&path).ok().and_then(|_| open(&path)),
                Ok(_) | Err(Error::StatusCode(404)) => _ = fs::write(miss, ""),
                Err(Error::BodyExceedsLimit(_)) => *self.too_large.lock().ok()? += 1,
                Err(error) => _ = failure.set(error.to_string()),
            }
            None
        };
        let kept = open(&path).filter(|_| open(&path).is_some_and(&is_it));
        kept.or_else(|| self.settings.urls.iter().zip(&self.failures).find_map(download))
    }

    fn download(&self, server: &str, resource: &str, path: &Path) -> Result<NamedTempFile, Error> {
        let Debuginfod { limits, largest_file, announce, .. } = self.settings;
        let folder = path.parent().unwrap_or(path);
        let mut draft = fs::create_dir_all(folder).and_then(|()| NamedTempFile::new_in(folder))?;
        let client = self.client.get_or_init(|| Client::new(limits));
        std::thread::scope(|scope| {
            let (_running, ended) = std::sync::mpsc::channel::<()>();
            scope.spawn(move || {
                let is_slow =
                    ended.recv_timeout(Duration::from_secs(2)) == Err(std::sync::mpsc::RecvTimeoutError::Timeout);
                announce.filter(|_| is_slow).into_iter().for_each(|announce| announce(host_of(server)));
            });
            let body = client.get(&format!("{server}/{resource}"))?.into_body();
            if body.content_length().is_some_and(|length| length > largest_file) {
                return Err(Error::BodyExceedsLimit(largest_file));
            }
            Ok(io::copy(&mut body.into_with_config().limit(largest_file + 1).reader(), &mut draft)?)
        })?;
        Ok(draft)
    }

    pub fn debug_file(&self, build_id: &[u8]) -> Option<File> {
        self.fetch(build_id, "debuginfo", |file| has_build_id(&file, build_id))
    }

    pub fn source(&self, build_id: &[u8], path: &str) -> Option<File> {
        let encoded = percent_encoding::utf8_percent_encode(path.strip_prefix('/')?, RESERVED);
        self.fetch(build_id, &format!("source/{encoded}"), |_| true)
    }

    pub fn failures(&self) -> impl Iterator<Item = Gap> {
        let failed = self.settings.urls.iter().zip(&self.failures).filter_map(|(server, failure)| {
            Some(Gap::ServerFailed { host: host_of(server).into(), error: failure.get()?.clone() })
        });
        let too_large = self.too_large.lock().map(|count| *count).ok().filter(|&count| count > 0);
        failed.chain(too_large.map(Gap::TooLargeToDownload))
    }
}

/// A URL may hold a password.
fn host_of(server: &str) -> &str {
    server.rsplit('@').next().unwrap_or_default()
}

const RESERVED: &percent_encoding::AsciiSet =
    &percent_encoding::NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
