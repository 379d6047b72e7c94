//! Says why threads were not sampled.

use std::collections::BTreeSet;

use super::message::Reason;

/// Words that follow "because".
pub(super) fn explain(reasons: impl Iterator<Item = Reason>) -> Option<String> {
    let words = Vec::from_iter(BTreeSet::from_iter(reasons).into_iter().map(words_for));
    (!words.is_empty()).then(|| words.join(", and "))
}

fn words_for(reason: Reason) -> &'static str {
    match reason {
        Reason::OldKernel => "this kernel lacks the ptrace of Linux 5.3, which safe sampling needs",
        Reason::InheritedFilter => "a seccomp filter forbids restart_syscall, which a traced program can need",
        Reason::OwnFilter => "the program has a seccomp filter of its own, which tracing could set off",
        Reason::Has32Bits => "ptrace cannot sample 32-bit code safely",
        Reason::UsesPtrace => "the program uses ptrace itself",
        Reason::Privileged => "a setuid program would lose its privileges under ptrace",
        Reason::Protected => "the program's memory may not be read",
        Reason::FragileCalls => {
            "the program keeps making calls that ptrace could disturb, such as epoll_wait or writes to a socket, a pipe \
             or a terminal (`-p PID --source ptrace` takes that risk)"
        }
        Reason::ManyCalls => "stopping at each of the program's system calls would have slowed it too much",
        Reason::ManySignals => "stopping at each of the program's signals would have slowed it too much",
        Reason::ManyBirths => "following each of the program's new threads and processes would have slowed it too much",
        Reason::BlocksTimer => "the program blocks the signal of the sampling timer",
    }
}
