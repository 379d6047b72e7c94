//! Gives each frame its role from the runtimes' records, and each stack one from those of its frames.

use stallscope_evidence::{Frame, Recording, SourceFrame};
use stallscope_runtimes::{Kind, RUNTIMES, Runtime, is_among, runtime_of};

use super::mpi;
use super::role::{Duty, Role};

/// The wrappers of a lock that are compiled into the program lie within this many frames of the leaf.
const WRAPPER_FRAMES: usize = 5;

type Names = fn(&Runtime) -> &[&str];

const DUTIES: [(Duty, Names); 8] = [
    (Duty::Scheduling, |it| it.scheduler),
    (Duty::Allocation, |it| it.allocator),
    (Duty::CollectedAllocation, |it| it.collected_allocation),
    (Duty::Exceptions, |it| it.exceptions),
    (Duty::Pause, |it| it.pauses),
    (Duty::Collection, |it| it.collector),
    (Duty::BackgroundCollection, |it| it.background_collector),
    (Duty::DeviceWait, |it| it.device_waits),
];

pub(super) fn of_each(recording: &Recording) -> Vec<Role> {
    let owners = Vec::from_iter(recording.modules.iter().map(|module| runtime_of(&module.path)));
    // A role follows from the module and the names alone, which the frames of one function share.
    let mut known = foldhash::HashMap::default();
    let of_frames = Vec::from_iter(recording.frames.iter().map(|frame| {
        let source = recording.module(frame.module).source_at(frame.address);
        let names = Vec::from_iter(source.iter().map(|source| (&source.function, source.outlined)));
        *known.entry((frame.module, names)).or_insert_with(|| of_frame(recording, *frame, owners[frame.module.index()]))
    }));
    let roles = recording.stacks.iter().map(|stack| {
        let is_script = |depth: usize| recording.module(recording.frames[stack[depth].index()].module).is_script();
        let frames = Vec::from_iter(stack.iter().map(|id| of_frames[id.index()]));
        of_stack(&frames, (0..stack.len()).find(|&depth| is_script(depth)))
    });
    roles.collect()
}

fn of_frame(recording: &Recording, frame: Frame, owner: Option<&'static Runtime>) -> Role {
    let module = recording.module(frame.module);
    let source = module.source_at(frame.address);
    let names = || source.iter().filter_map(|source| source.function.as_deref());
    let is = |list: Names| names().any(|name| RUNTIMES.iter().any(|it| is_among(name, list(it))));
    let is_of_kind = |kind: Kind| owner.is_some_and(|runtime| runtime.kind == kind);

    // A script may call its functions what it likes.
    let is_free_text = module.is_script() || module.generated;
    let linked_in = RUNTIMES.iter().filter(|it| (it.files.is_empty() || it.is_often_linked_in) && !is_free_text);
    let has = |list: Names| names().any(|name| linked_in.clone().chain(owner).any(|it| is_among(name, list(it))));
    let named = DUTIES.into_iter().filter(|(_, list)| has(*list)).map(|(duty, _)| duty);
    let is_in_collectors_file =
        owner.iter().flat_map(|it| it.collector_files).any(|it| module.file_name().starts_with(it));
    let shown = [
        (is_in_collectors_file && names().next().is_none()).then_some(Duty::LikelyCollection),
        is_of_kind(Kind::Allocator).then_some(Duty::Allocation),
        names().any(|name| name == SourceFrame::COLLECTOR).then_some(Duty::Collection),
    ];
    Role {
        lock: is(|it| it.locks),
        global_lock: owner.is_some_and(|runtime| runtime.has_global_lock),
        barrier: is(|it| it.barriers),
        condition: is(|it| it.conditions),
        semaphore: is(|it| it.semaphores),
        threading: is(|it| it.threading),
        in_openmp: is_of_kind(Kind::OpenMp),
        in_library: owner.is_some_and(Runtime::is_system),
        region: is_of_kind(Kind::OpenMp) || is(|it| it.regions) || source.iter().any(|source| source.outlined),
        mpi: mpi::is_inside(module, frame.address),
        duty: named.chain(shown.into_iter().flatten()).max(),
        duty_depth: 0,
        in_interpreter: is_of_kind(Kind::Interpreter),
        device: is_of_kind(Kind::Device),
        unnamed_runtime: names().next().is_none() && owner.is_some_and(|runtime| runtime.has_collector),
        task: is(|it| it.task_roots),
        channel: has(|it| it.channels),
        task_sleep: has(|it| it.task_sleeps),
        task_poll: has(|it| it.task_polls),
    }
}

/// `first_script` is the depth of the innermost frame that was read from a runtime.
fn of_stack(frames: &[Role], first_script: Option<usize>) -> Role {
    let (leaf, any) = (frames.first().copied().unwrap_or_default(), |has: fn(&Role) -> bool| frames.iter().any(has));
    let in_libraries = frames.iter().take_while(|role| role.in_library).count();
    // Wrappers lie close to the leaf. A name further out is a caller that holds the lock. A virtual machine and Go have many
    // frames inside theirs, and run none of the program's code under them.
    let depth = match first_script {
        _ if any(|role| role.task) => frames.len(),
        Some(first) if !any(|role| role.global_lock) => first + 2 * WRAPPER_FRAMES,
        _ => in_libraries.max(WRAPPER_FRAMES),
    };
    let near = |has: fn(&Role) -> bool| frames.iter().take(depth).any(has);
    let (barrier, condition, lock) = (near(|it| it.barrier), near(|it| it.condition), near(|it| it.lock));
    let global_lock = (lock || condition) && frames.get(in_libraries).is_some_and(|role| role.global_lock);
    Role {
        lock: lock && !barrier || global_lock,
        global_lock,
        barrier,
        condition,
        semaphore: near(|role| role.semaphore),
        threading: frames.iter().take(in_libraries.max(1)).any(|role| role.threading || role.in_openmp),
        region: any(|role| role.region),
        mpi: any(|role| role.mpi),
        // Every thread of such a runtime starts in that file.
        duty: frames
            .iter()
            .enumerate()
            .filter_map(|(depth, it)| it.duty.filter(|&it| it != Duty::LikelyCollection || depth <= in_libraries))
            .max(),
        duty_depth: frames
            .iter()
            .rposition(|role| role.duty.is_some_and(|it| it != Duty::LikelyCollection))
            .unwrap_or(0),
        device: any(|role| role.device),
        unnamed_runtime: leaf.unnamed_runtime && first_script.is_none(),
        task: any(|role| role.task),
        channel: any(|role| role.channel),
        task_sleep: any(|role| role.task_sleep),
        task_poll: any(|role| role.task_poll),
        ..leaf
    }
}
