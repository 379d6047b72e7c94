//! Says what kind of wait a blocked call is, from its name and what it refers to.

use stallscope_evidence::{Awaited, BlockedCall, Futex, LastWord, Side, Timeout, Wait};

const PRIVATE: i32 = 128;
const REALTIME: i32 = 256;

pub(crate) fn kind_of(call: &BlockedCall) -> Wait {
    if let Some(futex) = call.futex() {
        return at_futex(futex, call.timeout);
    }
    match call.name.as_deref().unwrap_or_default() {
        "nanosleep" | "clock_nanosleep" => Wait::Sleep,
        "wait4" | "waitid" | "clone" | "clone3" | "vfork" | "rt_sigsuspend" | "rt_sigtimedwait" | "pause" => {
            Wait::Child
        }
        "accept" | "accept4" => Wait::Requests,
        "connect" => Wait::Reply,
        "flock" | "fcntl" => Wait::Lock,
        "semop" | "semtimedop" => Wait::Condition,
        "msgrcv" | "msgsnd" | "mq_timedreceive" | "mq_timedsend" => Wait::Pipe,
        "fsync" | "fdatasync" | "sync" | "syncfs" | "msync" | "sync_file_range" | "io_getevents" | "io_pgetevents" => {
            Wait::Disk
        }
        "mmap" | "munmap" | "mprotect" | "mremap" | "brk" | "madvise" => Wait::AddressSpace,
        // These wait for other threads to die.
        "exit" | "exit_group" => Wait::Unknown,
        "write" | "writev" | "pwritev2" | "sendto" | "sendmsg" | "sendmmsg" | "sendfile" => match at_one(call) {
            Wait::Requests => Wait::Reply,
            Wait::Terminal => Wait::Pipe,
            other => other,
        },
        "splice" | "tee" if !call.is_uninterruptible => at_any(call),
        "poll" | "ppoll" | "select" | "pselect6" => at_any(call),
        // An event loop always watches a channel of its own, which may be a pair of sockets.
        "epoll_wait" | "epoll_pwait" | "epoll_pwait2" => match call.objects[..] {
            [Awaited::Socket { side: Side::Unnamed, .. }] if call.timeout != Timeout::Never => Wait::TimedCondition,
            _ => at_any(call),
        },
        "restart_syscall" if call.channel.as_ref().is_some_and(|it| it.contains("poll")) => at_any(call),
        _ if !call.objects.is_empty() => at_one(call),
        _ => by_channel(call),
    }
}

pub(crate) fn is_private(futex: &Futex) -> bool {
    futex.operation & PRIVATE != 0
}

/// A mutex sleeps on the value that means "locked, with waiters": 2 in glibc, Rust and Go, and its owner with the top bit
/// set in musl.
fn at_futex(futex: &Futex, timeout: Timeout) -> Wait {
    const WAIT: i32 = 0;
    const LOCK_PI: i32 = 6;
    const LOCK_PI2: i32 = 13;
    const TOP_BIT: u32 = 1 << 31;
    match (futex.operation & !(PRIVATE | REALTIME), futex.value) {
        (LOCK_PI | LOCK_PI2, _) => Wait::Lock,
        // Futures and semaphores set the top bit too, alone or with all the others.
        (WAIT, value) if value > TOP_BIT && value != u32::MAX && is_private(futex) => Wait::Lock,
        _ if timeout != Timeout::Never => Wait::TimedCondition,
        // Each waiter at one of musl's condition variables sleeps on a 2 of its own.
        (WAIT, 2) if futex.is_on_own_stack && futex.owner.is_none() => Wait::Condition,
        (_, 2) if futex.operation & REALTIME == 0 => Wait::Lock,
        // The kernel announces a thread's exit on a shared futex.
        (_, 1..TOP_BIT) if !is_private(futex) => Wait::Join,
        _ => Wait::Condition,
    }
}

fn at_one(call: &BlockedCall) -> Wait {
    match call.objects.first() {
        Some(Awaited::File { .. }) => Wait::Disk,
        Some(Awaited::Pipe(_)) => Wait::Pipe,
        Some(Awaited::Terminal) => Wait::Terminal,
        Some(Awaited::Socket { side: Side::Listening | Side::Accepted, .. }) => Wait::Requests,
        Some(Awaited::Socket { .. }) => Wait::Reply,
        Some(Awaited::Timer) => Wait::Sleep,
        Some(Awaited::Ring { polled }) => at_ring(polled),
        _ if call.is_uninterruptible => Wait::Disk,
        _ => Wait::Condition,
    }
}

/// A ring lists neither its timeouts nor its reads of files, so with nothing listed it waits for one of those.
fn at_ring(polled: &[u8]) -> Wait {
    const ACCEPT: u8 = 13;
    /// These are sendmsg, recvmsg, connect, send, recv and the two sends without a copy.
    const OF_SOCKETS: [u8; 7] = [9, 10, 16, 26, 27, 47, 48];
    match (polled.contains(&ACCEPT), polled.iter().any(|code| OF_SOCKETS.contains(code))) {
        (true, true) => Wait::RequestsOrReply,
        (true, false) => Wait::Requests,
        (false, true) => Wait::Reply,
        (false, false) if polled.is_empty() => Wait::TimedCondition,
        (false, false) => Wait::Pipe,
    }
}

fn at_any(call: &BlockedCall) -> Wait {
    let has = |is: fn(&Awaited) -> bool| call.objects.iter().any(is);
    let words = |wanted: Side| {
        call.objects.iter().filter_map(move |object| match *object {
            Awaited::Socket { side, last_word, .. } if side == wanted => Some(last_word),
            _ => None,
        })
    };
    let (serves, asks) =
        (words(Side::Listening).chain(words(Side::Accepted)).count() > 0, words(Side::Connected).count() > 0);
    let has_request = words(Side::Accepted).any(|word| word.is_none_or(|word| word == LastWord::Theirs));
    let has_asked = words(Side::Connected).any(|word| matches!(word, Some(LastWord::Ours | LastWord::OnlyOurs)));
    match () {
        () if serves && has_request && has_asked => Wait::Reply,
        () if serves && asks && words(Side::Connected).all(|word| word.is_none()) => Wait::RequestsOrReply,
        () if serves => Wait::Requests,
        () if asks || call.objects.len() == 1 && words(Side::Unnamed).count() == 1 => Wait::Reply,
        () if has(|it| matches!(it, Awaited::Child { .. })) => Wait::Child,
        () if has(|it| *it == Awaited::Terminal) => Wait::Terminal,
        () if call.objects.is_empty() && call.awaits_signals => Wait::Child,
        () if !has(|it| *it != Awaited::Timer) => Wait::Sleep,
        () if has(|it| matches!(it, Awaited::Pipe(_)))
            && !has(|it| matches!(it, Awaited::Other | Awaited::Signals)) =>
        {
            Wait::Pipe
        }
        // An event loop with only its own wake-up channels is waiting for a timer or another thread.
        () if call.timeout == Timeout::Never && !has(|it| *it == Awaited::Timer) => Wait::Condition,
        () => Wait::TimedCondition,
    }
}

/// Without a telling call, the kernel function in which the thread sleeps still says something.
fn by_channel(call: &BlockedCall) -> Wait {
    const CHANNELS: [(&[&str], Wait); 7] = [
        (&["futex"], Wait::Condition),
        (&["nanosleep"], Wait::Sleep),
        (&["pipe", "fifo_open", "wait_for_partner"], Wait::Pipe),
        (&["do_wait", "sigsuspend", "kernel_clone"], Wait::Child),
        (&["accept"], Wait::Requests),
        (&["n_tty"], Wait::Terminal),
        (&["_vma", "vm_mmap", "vm_munmap", "user_addr_fault", "mmap_read_lock"], Wait::AddressSpace),
    ];
    let channel = call.channel.as_deref().unwrap_or_default();
    match CHANNELS.iter().find(|(names, _)| names.iter().any(|name| channel.contains(name))) {
        Some((_, wait)) => *wait,
        None if call.name.as_deref() == Some("restart_syscall") => Wait::TimedCondition,
        None if !call.is_uninterruptible => Wait::Unknown,
        None if call.name.is_none() && !call.is_hidden => Wait::Paging,
        None => Wait::Disk,
    }
}
