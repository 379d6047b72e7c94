//! The JVM of OpenJDK.

use crate::Kind::Compiler;
use crate::{Advice, Naming, Runtime, When};

const EXECUTOR_PLUMBING: &[&str] =
    &["concurrent/ThreadPoolExecutor", "concurrent/FutureTask", "BlockingQueue.java", "concurrent/SynchronousQueue"];

pub const HOTSPOT: Runtime = Runtime {
    extensions: &[".java", ".kt", ".scala", ".groovy", ".clj"],
    standard_packages: &["java", "javax", "jdk", "sun", "com.sun", "kotlin", "scala"],
    locks: &[
        "ObjectMonitor::enter",
        "ObjectSynchronizer::enter",
        "java.util.concurrent.locks.ReentrantLock.lock",
        "java.util.concurrent.locks.ReentrantLock.unlock",
        "java.util.concurrent.locks.ReentrantLock$Sync.lock",
        "java.util.concurrent.locks.ReentrantReadWriteLock$ReadLock.lock",
        "java.util.concurrent.locks.ReentrantReadWriteLock$WriteLock.lock",
        "java.util.concurrent.locks.StampedLock.acquire",
    ],
    barriers: &["java.util.concurrent.CyclicBarrier.", "java.util.concurrent.Phaser."],
    collector: &[
        "G1CollectedHeap::attempt_allocation_slow",
        "G1CollectedHeap::attempt_allocation_humongous",
        "G1CollectedHeap::do_collection_pause",
        "GenCollectedHeap::mem_allocate",
        "SerialHeap::mem_allocate",
        "ParallelScavengeHeap::mem_allocate",
        "ZPageAllocator::alloc_page_stall",
        "JVM_GC$",
    ],
    collected_allocation: &[
        "MemAllocator::allocate",
        "OptoRuntime::new_",
        "InterpreterRuntime::_new",
        "Runtime1::new_",
    ],
    background_collector: &[
        "GangWorker::run",
        "WorkerThread::run",
        "ConcurrentGCThread::run",
        "VM_Gen",
        "VM_Serial",
        "VM_Parallel",
        "VM_G1",
        "VM_Z",
        "VM_Shenandoah",
    ],
    collector_threads: &["GC Thread#", "G1 Conc#", "G1 Refine#", "G1 Main Marker", "ZWorker", "Shenandoah"],
    pauses: &["SafepointSynchronize::block"],
    exceptions: &[
        "JVM_FillInStackTrace",
        "java_lang_Throwable::fill_in_stack_trace",
        "OptoRuntime::handle_exception_C",
        "OptoRuntime::rethrow_C",
        "SharedRuntime::exception_handler_for_return_address",
        "SharedRuntime::raw_exception_handler",
        "InterpreterRuntime::exception_handler_for_exception",
        "Runtime1::exception_handler_for_pc",
    ],
    naming: Some(Naming {
        language: "Java",
        flags: &["-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "-XX:+PreserveFramePointer"],
        variable: "JDK_JAVA_OPTIONS",
        proviso: " (JDK 17 or later)",
    }),
    advice: &[
        Advice {
            cause: Advice::ANY_CAUSE,
            when: When::MostlyIn(EXECUTOR_PLUMBING),
            text: "the threads spend more on handing tasks over than on doing them. Submit larger tasks, and several before waiting for any.",
        },
        Advice::on_patterns(&["java.util.regex."]),
        Advice {
            cause: "gc",
            when: When::HeapIsFull,
            text: "the heap is at its limit, so each collection frees little. Raise -Xmx to two or three times the live data, or keep less alive.",
        },
        Advice::on(
            "gc",
            "allocate less at this place, or give the young generation more room (-Xmn, with -Xms and -Xmx above it). For a batch job, -XX:+UseParallelGC collects faster.",
        ),
        Advice::on(
            "allocator",
            "allocate less at this place: reuse buffers, size collections first, build strings in a StringBuilder, and avoid boxing.",
        ),
        Advice::on(
            "page-faults",
            "allocate less, keep the heap at one size (-Xms as -Xmx), and use huge pages (-XX:+UseTransparentHugePages).",
        ),
        Advice::on(
            "locks",
            "do the work before the synchronized block or the lock, or share less: ConcurrentHashMap, LongAdder, or data for each thread.",
        ),
        Advice::on(
            "compute:exceptions",
            "return a value for the common case instead of throwing, or build the exception without a stack trace (writableStackTrace).",
        ),
    ],
    ..Runtime::new("HotSpot", Compiler, &["libjvm."])
};
