//! Finds the place in the user's own code that a stack stands for.

mod callee;
mod origin;

use stallscope_evidence::{Frame, Recording, SourceFrame, StackId};
use stallscope_runtimes::{Kind, language_of, runtime_of};

use crate::Location;
use crate::charge::Site;
use crate::roles::mpi;

use origin::Surroundings;
pub use origin::is_system_source;
pub(crate) use origin::{Origin, is_goroutines_code, is_installed, is_runtime_library, is_system};

#[derive(Default)]
pub(crate) struct Found {
    pub location: Location,
    pub origin: Origin,
    /// The function or module, for adding up the sites of one place. An interpreter's line is a place by itself.
    pub group: (Option<String>, Option<String>, u64),
    /// The library function that was called from there.
    pub through: Option<String>,
}

pub(crate) fn locate(recording: &Recording, site: Site) -> Option<Found> {
    locate_beyond(recording, site, 0)
}

/// The innermost `foreign` frames are known not to be the user's, whatever their names.
pub(crate) fn locate_beyond(recording: &Recording, site: Site, foreign: usize) -> Option<Found> {
    let frames = recording.frames_of(site.stack).enumerate().map(|(depth, &frame)| Frame {
        address: frame.address.saturating_sub(u64::from(depth == 0 && site.just_before)),
        ..frame
    });
    // What an MPI library calls in turn is no more the user's than it is.
    let (mut skipped, mut around, mut latest) = (foreign, Surroundings::default(), None);
    for (depth, Frame { module: id, address }) in frames.clone().enumerate() {
        let (module, known) = (recording.module(id), latest.filter(|(same, _)| *same == id));
        let (_, is_mpi) = *latest.insert(known.unwrap_or_else(|| (id, mpi::is_library(module.file_name()))));
        skipped = if is_mpi { depth.max(skipped) } else { skipped };
        if known.is_none() {
            around.add_module(module);
        }
        around.add(module, address);
    }
    let steps = frames.skip(skipped).flat_map(|frame| {
        let module = recording.module(frame.module);
        let source = module.source_at(frame.address);
        source.iter().map(Some).chain(source.is_empty().then_some(None)).map(move |source| (frame, (module, source)))
    });
    let mut inside = Vec::new();
    let mut best: Option<(Origin, usize, Frame)> = None;
    for (frame, step @ (module, source)) in steps {
        // Entry code is all that a deep stack's copy may have missed the user's frames for.
        let only_starts =
            source.is_some_and(|it| it.function.as_deref() == Some("_start") || is_launcher(it, best.map(|it| it.0)));
        let origin = if only_starts { Origin::Runtime } else { origin::of(module, source, around) };
        // A runtime's own script says more than its native code does.
        let has_line =
            |(module, source): callee::Step| module.is_script() && source.is_some_and(|it| it.file.is_some());
        // A goroutine that a library started goes by its outermost function, but for the closure that calls that.
        let is_closure = |name: &str| name.contains(".func") || name.contains(".gowrap");
        let names_goroutine =
            source.is_some_and(|it| is_goroutines_code(it) && !it.function.as_deref().is_some_and(is_closure));
        let says_more = |at: usize| has_line(step) && !has_line(inside[at]) || names_goroutine;
        if best.is_none_or(|(known, at, _)| {
            origin < known || origin == Origin::Runtime && known == origin && says_more(at)
        }) {
            best = Some((origin, inside.len(), frame));
        }
        inside.push(step);
        if origin == Origin::Own {
            break;
        }
    }
    let (origin, at, frame) = best?;
    let (module, source) = inside[at];
    let is_opaque = source.is_none() && is_installed(&module.path) && runtime_of(&module.path).is_none();
    let entry = is_opaque.then(|| named_caller(recording, site, frame)).flatten();
    let start_of = |frame: Frame| module.code_at(frame.address).map_or(frame.address, |(start, _)| start);
    let unnamed = entry.map(|_| Location::of(module, start_of(frame), None).to_string());
    let (frame, source) = entry.map_or((frame, source), |(frame, source)| (frame, Some(source)));
    let location = Location::of(module, frame.address, source);
    let is_interpreted = module.is_script()
        && location.file.as_deref().and_then(language_of).is_none_or(|it| it.kind == Kind::Interpreter);
    let start = match location.function {
        Some(_) if is_interpreted => location.line.unwrap_or(0).into(),
        Some(_) => 0,
        None if module.generated => 0,
        None => start_of(frame),
    };
    let group =
        (location.function.clone(), if module.is_script() { &location.file } else { &location.module }.clone(), start);
    let through = if around.under_script { callee::of_script(&inside[..at]) } else { callee::of_native(&inside[..at]) };
    Some(Found { location, origin, group, through: through.or(unnamed) })
}

/// Nobody can look up an offset in a library that came installed and stripped. The exported function that led there at least says what it was asked to do.
fn named_caller(recording: &Recording, site: Site, unnamed: Frame) -> Option<(Frame, &SourceFrame)> {
    let of_module = recording.frames_of(site.stack).filter(|frame| frame.module == unnamed.module);
    let callers = of_module.skip_while(|frame| frame.address.abs_diff(unnamed.address) > 1);
    let mut named =
        callers.filter_map(|&frame| Some((frame, recording.module(frame.module).source_at(frame.address).first()?)));
    named.next().filter(|(_, source)| !matches!(source.function.as_deref(), None | Some("main" | "_start")))
}

/// An installer writes a few lines into a `bin` folder for each command of a package. They only call the package.
fn is_launcher(source: &SourceFrame, callee: Option<Origin>) -> bool {
    let is_command = |file: &str| file.rsplit('/').nth(1) == Some("bin") && language_of(file).is_none();
    callee == Some(Origin::Package)
        && source.function.as_deref() == Some("<module>")
        && source.file.as_deref().is_some_and(is_command)
}

/// The parallel region that a stack is in, or else the user's code that called its innermost function.
pub(crate) fn context(recording: &Recording, stack: StackId) -> Option<(Location, bool)> {
    let steps = recording.frames_of(stack).flat_map(|frame| {
        let module = recording.module(frame.module);
        module.source_at(frame.address).iter().map(move |source| (module, frame.address, source))
    });
    let own = steps
        .filter(|(module, _, source)| !is_system(module, Some(source)) && source.function.as_deref() != Some("_start"));
    let (module, address, source) = own.clone().find(|(.., source)| source.outlined).or_else(|| own.clone().nth(1))?;
    Some((Location::of(module, address, Some(source)), source.outlined))
}
