//! What each call stack is there for, and what each blocked thread waits for.

pub(crate) mod calls;
pub(crate) mod mpi;
mod role;
mod semaphores;
mod waits;

use stallscope_evidence::{Frame, Recording, Slice, StackId, ThreadId, Wait};
use stallscope_runtimes::{Kind, RUNTIMES, Runtime, runtime_of};

use crate::Policy;
use crate::places::{bare, is_system};
use waits::WaitKinds;

pub(crate) use role::Role;

/// The wrappers of a lock that are compiled into the program lie within this many frames of the leaf.
const WRAPPER_FRAMES: usize = 5;

pub(crate) struct Roles {
    stacks: Vec<Role>,
    waits: WaitKinds,
}

impl Roles {
    pub fn of(recording: &Recording, policy: &Policy) -> Self {
        let runtimes = Vec::from_iter(recording.modules.iter().map(|module| runtime_of(&module.path)));
        let role_of = |frame: &Frame| {
            let module = recording.module(frame.module);
            let source = module.source_at(frame.address);
            let names = || source.iter().filter_map(|source| source.function.as_deref()).map(bare);
            let is = |role: fn(&Runtime) -> &[&str]| {
                names().any(|name| RUNTIMES.iter().flat_map(role).any(|prefix| name.starts_with(prefix)))
            };
            let owner = runtimes[frame.module.index()];
            let in_openmp = owner.is_some_and(|runtime| runtime.kind == Kind::OpenMp);
            let keepers =
                || RUNTIMES.iter().filter(|it| it.files.is_empty()).chain(owner).flat_map(|it| it.housekeeping);
            let region = in_openmp || is(|it| it.regions) || source.iter().any(|source| source.outlined);
            Role {
                lock: is(|it| it.locks),
                barrier: is(|it| it.barriers),
                condition: is(|it| it.conditions),
                semaphore: is(|it| it.semaphores),
                threading: is(|it| it.threading),
                in_openmp,
                in_library: is_system(module, None),
                region,
                mpi: mpi::is_inside(module, frame.address),
                housekeeping: names().any(|name| keepers().any(|prefix| name.starts_with(prefix))),
                unnamed_runtime: names().next().is_none()
                    && owner.is_some_and(|runtime| matches!(runtime.kind, Kind::Interpreter | Kind::Compiler)),
                task: is(|it| it.task_roots),
            }
        };
        // A role follows from the module and the names alone, which the frames of one function share.
        let mut known = foldhash::HashMap::default();
        let of_frame = Vec::from_iter(recording.frames.iter().map(|frame| {
            let source = recording.module(frame.module).source_at(frame.address);
            let names = Vec::from_iter(source.iter().map(|source| (&source.function, source.outlined)));
            *known.entry((frame.module, names)).or_insert_with(|| role_of(frame))
        }));
        let roles = recording.stacks.iter().map(|stack| {
            let frames = || stack.iter().map(|id| of_frame[id.index()]);
            // Wrappers lie close to the leaf. A name further out is a caller that holds the lock.
            let depth = frames().take_while(|role| role.in_library).count().max(WRAPPER_FRAMES);
            let near = |has: fn(&Role) -> bool| frames().take(depth).any(|role| has(&role));
            let (barrier, condition) = (near(|role| role.barrier), near(|role| role.condition));
            let region = frames().any(|role| role.region);
            Role {
                lock: near(|role| role.lock) && !barrier,
                barrier,
                condition,
                semaphore: near(|role| role.semaphore),
                threading: frames()
                    .take(frames().take_while(|role| role.in_library).count().max(1))
                    .any(|role| role.threading || role.in_openmp),
                region,
                mpi: frames().any(|role| role.mpi),
                housekeeping: frames().any(|role| role.housekeeping),
                task: frames().any(|role| role.task),
                ..frames().next().unwrap_or_default()
            }
        });
        let mut roles: Vec<Role> = roles.collect();
        for stack in semaphores::used_as_locks(recording, policy, |stack| roles[stack.index()].semaphore) {
            roles[stack.index()].lock = true;
        }
        Self { stacks: roles, waits: WaitKinds::of(recording) }
    }

    pub fn at(&self, stack: StackId) -> Role {
        self.stacks[stack.index()]
    }

    /// Returns None if the thread is not blocked.
    pub fn wait_of(&self, slice: &Slice) -> Option<Wait> {
        self.waits.of_slice(slice, slice.state.stack().map(|stack| self.at(stack)).unwrap_or_default())
    }

    pub fn serves_one_client(&self, thread: ThreadId) -> bool {
        self.waits.serves_one_client(thread)
    }
}
