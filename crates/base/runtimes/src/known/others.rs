//! Runtimes whose cause is named, though not the line of their scripts.
//!
//! Distributions strip them, so their collectors go by the exported functions that start one.

use crate::Kind::{Compiler, Interpreter};
use crate::{Advice, Naming, Runtime};

const fn named_by(language: &'static str, flags: &'static [&'static str], variable: &'static str) -> Option<Naming> {
    Some(Naming { language, flags, variable, proviso: "" })
}

pub const RUBY: Runtime = Runtime {
    collector: &[
        "gc_start",
        "gc_marks",
        "gc_sweep",
        "garbage_collect",
        "rb_gc_mark",
        "rb_gc_start",
        "rb_gc_impl_mark",
        "rb_wb_protected_newobj_of",
        "rb_ec_wb_protected_newobj_of",
        "rb_wb_unprotected_newobj_of",
    ],
    has_hidden_global_lock: true,
    exceptions: &["rb_exc_raise", "rb_raise", "rb_f_raise", "rb_make_exception"],
    naming: Some(Naming {
        language: "Ruby",
        flags: &["--yjit", "--yjit-perf"],
        variable: "RUBYOPT",
        proviso: " (3.3 or later)",
    }),
    advice: &[
        Advice::on(
            "gc",
            "make fewer objects (frozen strings, << for +), or start with a larger heap (RUBY_GC_HEAP_INIT_SLOTS, RUBY_GC_HEAP_GROWTH_FACTOR).",
        ),
        Advice::on("locks:interpreter", "only one thread runs Ruby at a time. Use processes (fork) or Ractors."),
        Advice::on(
            "compute:interpreter",
            "run it with --yjit (3.1 or later), and look up in a Hash or Set. stackprof or rbspy shows the lines.",
        ),
    ],
    ..Runtime::new("Ruby", Interpreter, &["ruby", "libruby"])
};

pub const PHP: Runtime = Runtime {
    collector: &["zend_gc_collect_cycles"],
    exceptions: &["zend_throw_exception", "zend_fetch_debug_backtrace"],
    naming: named_by("PHP", &["-d", "opcache.jit_debug=0x10"], ""),
    advice: &[
        Advice::on("gc", "call gc_disable() while building large structures, or keep fewer objects alive."),
        Advice::on(
            "compute:interpreter",
            "turn on the JIT compiler (opcache.enable_cli=1, opcache.jit=tracing, opcache.jit_buffer_size=64M), and look up by key instead of in_array. Xdebug's profiler shows the lines.",
        ),
    ],
    ..Runtime::new("PHP", Interpreter, &["php", "libphp"])
};

pub const PERL: Runtime = Runtime {
    exceptions: &["Perl_die_unwind", "Perl_vcroak"],
    advice: &[Advice::on(
        "compute:interpreter",
        "look up in a hash instead of with grep, compile patterns once (qr//), and move work out of loops. Devel::NYTProf shows the lines.",
    )],
    has_collector: false,
    ..Runtime::new("Perl", Interpreter, &["perl", "libperl"])
};

pub const LUA: Runtime = Runtime {
    collector: &["luaC_step", "luaC_fullgc", "lua_gc$", "lj_gc_"],
    advice: &[
        Advice::on("gc", "reuse tables, join strings with table.concat, or call collectgarbage(\"generational\")."),
        Advice::on("allocator", "reuse tables, and join strings with table.concat."),
        Advice::on("compute:interpreter", "keep functions and fields in locals, reuse tables, or run it with LuaJIT."),
    ],
    ..Runtime::new("Lua", Interpreter, &["lua", "luajit", "liblua"])
};

pub const R: Runtime = Runtime {
    collector: &["R_gc", "RunGenCollect", "Rf_allocVector3", "Rf_cons$", "Rf_allocSExp"],
    advice: &[
        Advice::on(
            "gc",
            "make vectors at their full length first instead of growing them, or start with a larger heap (R_GC_MEM_GROW=3).",
        ),
        Advice::on("page-faults", "make vectors at their full length first instead of growing them, and copy less."),
        Advice::on(
            "compute:interpreter",
            "replace loops with operations on whole vectors, or move the loop to Rcpp. Rprof() shows the lines.",
        ),
    ],
    ..Runtime::new("R", Interpreter, &["libR."])
};

pub const JULIA: Runtime = Runtime {
    collector: &["ijl_gc_collect", "jl_gc_collect", "jl_gc_mark_threadfun", "jl_parallel_gc_threadfun"],
    collected_allocation: &[
        "ijl_gc_small_alloc",
        "ijl_gc_pool_alloc",
        "ijl_gc_alloc",
        "jl_gc_alloc",
        "ijl_gc_managed_malloc",
        "ijl_box_",
    ],
    thread_counts: &["JULIA_NUM_THREADS"],
    advice: &[
        Advice::on(
            "gc",
            "allocate less: work in place (.=, mul!), take @views of slices, and keep hot code in functions with stable types.",
        ),
        Advice::on(
            "allocator",
            "allocate less: work in place (.=, mul!), take @views of slices, and keep hot code in functions with stable types.",
        ),
        Advice::on(
            "compute",
            "keep hot code in functions, without untyped globals (@code_warntype shows them). @profile shows the lines.",
        ),
    ],
    ..Runtime::new("Julia", Compiler, &["libjulia"])
};

pub const DOTNET: Runtime = Runtime {
    collector: &["WKS::gc_heap::", "WKS::GCHeap::GarbageCollect", "SVR::gc_heap::"],
    collector_threads: &[".NET BGC", ".NET Server GC"],
    collector_files: &["libcoreclr.", "libclrgc"],
    naming: named_by(".NET", &[], "DOTNET_PerfMapEnabled=1"),
    advice: &[
        Advice::on(
            "gc",
            "allocate less (Span, ArrayPool, structs), or give the youngest generation more room (DOTNET_GCgen0size).",
        ),
        Advice::on("compute", "make the hot method do less, and build with -c Release. dotnet-trace shows the lines."),
    ],
    ..Runtime::new(".NET", Compiler, &["libcoreclr.", "libclrjit.", "libclrgc"])
};

pub const MONO: Runtime =
    Runtime { naming: named_by("Mono", &["--jitmap"], ""), ..Runtime::new("Mono", Compiler, &["mono", "libmono"]) };

pub const BEAM: Runtime = Runtime {
    naming: named_by("Erlang", &["+JPperf", "true"], "ERL_FLAGS"),
    ..Runtime::new("BEAM", Compiler, &["beam.smp"])
};

pub const WASMTIME: Runtime = Runtime {
    naming: named_by("WebAssembly", &["--profile=perfmap"], ""),
    has_collector: false,
    ..Runtime::new("Wasmtime", Compiler, &["wasmtime"])
};
