//! V8, in Node and in Deno.

use crate::Kind::Compiler;
use crate::{Advice, Naming, Runtime};

pub const NODE: Runtime = Runtime {
    extensions: &[".js", ".mjs", ".cjs", ".ts"],
    source_folders: &["node:"],
    package_folders: &["/node_modules/"],
    namespaces: &["Builtin:", "BytecodeHandler:", "Stub:", "Handler:", "RegExp:", "RegExp."],
    script_tags: &["JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"],
    collector: &[
        "v8::internal::Heap::CollectGarbage",
        "v8::internal::Heap::CollectAll",
        "v8::internal::Heap::PerformGarbageCollection",
        "v8::internal::IncrementalMarking::",
        "v8::internal::Scavenger",
        "v8::internal::MarkCompactCollector",
        "v8::internal::Sweeper::",
    ],
    background_collector: &["v8::internal::ConcurrentMarking", "v8::internal::Sweeper::SweeperJob"],
    exceptions: &[
        "v8::internal::Isolate::Throw",
        "v8::internal::Isolate::UnwindAndFindHandler",
        "v8::internal::Isolate::CaptureAndSetErrorStack",
        "v8::internal::ErrorUtils::Construct",
    ],
    naming: Some(Naming {
        language: "JavaScript",
        flags: &["--perf-basic-prof", "--interpreted-frames-native-stack"],
        variable: "NODE_OPTIONS",
        proviso: "",
    }),
    advice: &[
        Advice::on(
            "gc",
            "make fewer short-lived objects and arrays here, or give them more room (--max-semi-space-size=128). If the heap is nearly full, raise --max-old-space-size.",
        ),
        Advice::on("page-faults", "make fewer large strings, arrays and buffers, or reuse them."),
        Advice::on(
            "compute:exceptions",
            "return a value for the common case instead of throwing, or set Error.stackTraceLimit = 0.",
        ),
        Advice::on_patterns(&["RegExp:", "RegExp.", "Builtins_RegExp", "v8::internal::Runtime_RegExpExec"]),
        Advice::on(
            "compute",
            "make this function do less or run less often. Where it handles data, change objects in place instead of copying them, look up in a Map or Set, and keep numbers in typed arrays.",
        ),
    ],
    ..Runtime::new("Node", Compiler, &["node", "libnode."])
};

pub const DENO: Runtime = Runtime {
    name: "Deno",
    files: &["deno"],
    naming: Some(Naming {
        language: "JavaScript",
        flags: &[],
        variable: "DENO_V8_FLAGS=--perf-basic-prof",
        proviso: "",
    }),
    ..NODE
};
