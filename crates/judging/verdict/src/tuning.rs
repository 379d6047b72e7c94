//! Which settings are worth a try, and what the trials of one say.

use serde::Serialize;
use stallscope_evidence::Recording;
use stallscope_runtimes::settings::{Needs, SETTINGS, Setting};
use stallscope_runtimes::{Kind, RUNTIMES, language_of, runtime_of};

use crate::comparison::Series;
use crate::{Finding, Policy};

/// The size of the environment alone can move a program by a percent or two, so a smaller speed-up is no gain.
pub const LEAST_GAIN: f64 = 1.025;
/// No noise makes a helpful setting look this slow.
const HOPELESS: f64 = 0.7;

/// Returns the settings that bear on some findings.
pub fn settings_for(recording: &Recording, findings: &[Finding]) -> Vec<&'static Setting> {
    let notable = Vec::from_iter(findings.iter().filter(|it| it.share >= Policy::USUAL.negligible));
    let bears = |setting: &&Setting| {
        notable.iter().any(|finding| setting.causes.iter().any(|name| finding.class().is_named(name)))
    };
    SETTINGS.iter().filter(bears).filter(|setting| can_take(recording, setting)).collect()
}

fn can_take(recording: &Recording, setting: &Setting) -> bool {
    let mapped = || recording.modules.iter().filter_map(|module| runtime_of(&module.path));
    let written_in = |name: &str| {
        let mut sources = recording.modules.iter().flat_map(|module| module.source.values().flatten());
        RUNTIMES.iter().any(|it| it.name == name && it.files.is_empty())
            && sources.any(|source| source.file.as_deref().and_then(language_of).is_some_and(|it| it.name == name))
    };
    let has_own_heap = || mapped().any(|it| matches!(it.kind, Kind::Allocator | Kind::Compiler)) || written_in("Go");
    let uses_every_cpu =
        || recording.threads.iter().filter(|thread| thread.pid != 0).count() == recording.run.limits.cpus as usize;
    let changes_nothing = setting.variables.iter().any(|(_, value)| match *value {
        "{cpus}" => uses_every_cpu(),
        "{half}" => recording.run.limits.cpus < 2,
        _ => false,
    });
    !changes_nothing
        && match setting.needs {
            Needs::Glibc | Needs::Library(_) => {
                recording.modules.iter().any(|it| it.file_name() == "libc.so.6") && !has_own_heap()
            }
            Needs::Runtime(name) => mapped().any(|it| it.name == name) || written_in(name),
            Needs::SeveralNodes => !recording.run.limits.placement.runs_by_node.is_empty(),
        }
}

/// How many times as fast B is as A. Its serialized fields are part of the JSON output.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Speedup {
    pub speedup: Option<f64>,
    /// It has 99% confidence.
    pub interval: Option<[f64; 2]>,
    pub differs: Option<bool>,
    pub pairs: usize,
}

impl Speedup {
    pub fn of(times: &Series) -> Self {
        let (measure, inverse) = (times.measure(), |change: f64| 1.0 / (1.0 + change).max(1e-6));
        let interval = measure.interval.map(|[low, high]| [inverse(high), inverse(low)]);
        Self { speedup: measure.change.map(inverse), interval, differs: measure.differs, pairs: times.pairs.len() }
    }

    /// Whether it seems a gain, which may yet be chance.
    pub fn is_promising(self) -> bool {
        self.speedup >= Some(LEAST_GAIN)
    }

    /// Only runs that had no part in choosing the setting can prove it.
    pub fn is_proved(self) -> bool {
        self.is_promising() && self.differs == Some(true)
    }

    /// Whether enough pairs for an interval still leave a large gain open.
    pub fn is_too_noisy(self) -> bool {
        const TELLING_PAIRS: usize = 6;
        const LARGE_GAIN: f64 = 1.5;
        self.pairs >= TELLING_PAIRS && self.interval.is_some_and(|[low, high]| low < 1.0 && high > LARGE_GAIN)
    }

    pub fn is_ruled_out(self) -> bool {
        self.speedup.is_some_and(|it| it < HOPELESS) || self.interval.is_some_and(|[_, high]| high < LEAST_GAIN)
    }
}
