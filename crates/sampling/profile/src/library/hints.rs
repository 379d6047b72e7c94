//! The flag with which each runtime writes the names of the code that it compiles or interprets.

pub(super) struct Runtime {
    /// How the names of its files begin.
    files: &'static [&'static str],
    pub language: &'static str,
    pub remedy: &'static str,
    /// Whether its programs run inside its own functions, and not as generated code.
    pub interprets: bool,
}

const fn compiler(files: &'static [&'static str], language: &'static str, remedy: &'static str) -> Runtime {
    Runtime { files, language, remedy, interprets: false }
}

const RUNTIMES: &[Runtime] = &[
    compiler(
        &["libjvm."],
        "Java",
        "`-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer` (JDK 17 or later)",
    ),
    compiler(&["node", "libnode."], "JavaScript", "`node --perf-basic-prof --interpreted-frames-native-stack`"),
    compiler(&["deno"], "JavaScript", "`deno run --v8-flags=--perf-basic-prof`"),
    compiler(&["libcoreclr."], ".NET", "`DOTNET_PerfMapEnabled=1`"),
    compiler(&["mono", "libmono"], "Mono", "`mono --jitmap`"),
    compiler(&["beam.smp"], "Erlang", "`erl +JPperf true`"),
    compiler(&["wasmtime"], "WebAssembly", "`wasmtime --profile=perfmap`"),
    compiler(&["ruby", "libruby"], "Ruby", "`ruby --yjit --yjit-perf` (3.3 or later)"),
    compiler(&["php", "libphp"], "PHP", "`php -d opcache.jit_debug=0x10`"),
    Runtime {
        interprets: true,
        ..compiler(&["python", "libpython"], "Python", "`python -X perf` (3.12 or later), recorded with -g,")
    },
];

pub(super) fn runtime_of(file_name: &str) -> Option<&'static Runtime> {
    let is_its = |start: &&str| {
        let rest = file_name.strip_prefix(start);
        rest.is_some_and(|rest| start.starts_with("lib") || !rest.starts_with(|c: char| c.is_alphabetic() || c == '_'))
    };
    RUNTIMES.iter().find(|runtime| runtime.files.iter().any(is_its))
}
