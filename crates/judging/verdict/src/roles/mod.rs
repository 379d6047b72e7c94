//! What each call stack is there for, and what each blocked thread waits for.

pub(crate) mod calls;
pub(crate) mod mpi;
mod role;
mod semaphores;
mod stacks;
mod waits;

use stallscope_evidence::{Recording, Slice, StackId, ThreadId, Wait};

use crate::Policy;
use waits::WaitKinds;

pub(crate) use role::{Duty, Role};

pub(crate) struct Roles {
    stacks: Vec<Role>,
    waits: WaitKinds,
}

impl Roles {
    pub fn of(recording: &Recording, policy: &Policy) -> Self {
        let mut roles = stacks::of_each(recording);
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
