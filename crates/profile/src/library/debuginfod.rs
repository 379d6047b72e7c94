//! Downloads binaries, debug files and sources by build ID, and keeps them in the cache.

use std::fs::{self, File};
use std::io;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use stallscope_web::{Agent, Error};
use tempfile::NamedTempFile;

use super::finding::cached;
use crate::symbols::lists::open;

const LARGEST_FILE: u64 = 4 << 30;

pub(super) struct Servers {
    /// Each with the failure after which it is not asked again.
    all: Vec<(String, OnceLock<String>)>,
    agent: LazyLock<Agent>,
}

impl Servers {
    pub fn new(urls: &[String]) -> Self {
        let all = urls.iter().map(|url| (url.trim_end_matches('/').into(), OnceLock::new())).collect();
        Self { all, agent: LazyLock::new(|| stallscope_web::agent(Duration::from_secs(600))) }
    }

    /// `name` is `executable`, `debuginfo`, or what `source` gives. Only a file that `is_it` approves is kept.
    pub fn fetch(&self, build_id: &[u8], name: &str, is_it: impl Fn(File) -> bool) -> Option<File> {
        let path = cached(build_id, &name.replace('/', "#"))?;
        let download = |(server, failure): &(String, OnceLock<String>)| {
            let url = format!("{server}/buildid/{}/{name}", hex::encode(build_id));
            let saved = self.agent.get(url).call().and_then(|reply| {
                let folder = path.parent().unwrap_or(&path);
                let mut draft = fs::create_dir_all(folder).and_then(|()| NamedTempFile::new_in(folder))?;
                io::copy(&mut reply.into_body().into_with_config().limit(LARGEST_FILE).reader(), &mut draft)?;
                Ok(draft)
            });
            match saved {
                Ok(draft) if is_it(draft.reopen().ok()?) => draft.persist(&path).ok().and_then(|_| open(&path)),
                Ok(_) | Err(Error::StatusCode(404)) => None,
                Err(error) => failure.set(error.to_string()).ok().and(None),
            }
        };
        let kept = open(&path).filter(|_| open(&path).is_some_and(&is_it));
        kept.or_else(|| self.all.iter().filter(|(_, failure)| failure.get().is_none()).find_map(download))
    }

    pub fn source(&self, build_id: &[u8], path: &str) -> Option<File> {
        let encoded = percent_encoding::utf8_percent_encode(path.strip_prefix('/')?, RESERVED);
        self.fetch(build_id, &format!("source/{encoded}"), |_| true)
    }

    pub fn failures(&self) -> impl Iterator<Item = String> {
        let failed = self.all.iter().filter_map(|(server, failure)| Some((server, failure.get()?)));
        // A URL may hold a password.
        failed.map(|(server, failure)| {
            let host = server.rsplit('@').next().unwrap_or_default();
            format!("The debuginfod server {host} failed ({failure}); check DEBUGINFOD_URLS.")
        })
    }
}

const RESERVED: &percent_encoding::AsciiSet =
    &percent_encoding::NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
