//! What to try for a finding.

use crate::Change;

#[derive(Clone, Debug, PartialEq)]
pub enum Advice {
    /// The cause's own advice serves. `level2` is the size of the cache that it may name.
    Usual {
        level2: Option<u64>,
    },
    Change(Box<Change>),
    OfRuntime(&'static stallscope_runtimes::Advice),
    StartFewerProcesses,
    SpreadThreads,
    /// `variable` sets its number of threads, and `fills_them` says that its own work keeps the CPUs busy.
    RunFewerThreads {
        cpus: u32,
        variable: Option<&'static str>,
        fills_them: bool,
    },
    DiagnoseLive,
    LiveLonger,
    /// Advice on how to write a loop is of no use to someone who only runs it.
    AskLessOfInstalledCode {
        is_named: bool,
    },
    /// No flag of a compiler reaches a script or generated code.
    DoLessThere,
    /// A socket's waits last as long as a delayed acknowledgement takes.
    SendAtOnce,
    /// The holder of a lock waits for something else while it has it.
    WaitOutsideLock,
    /// Its reads or writes are large already.
    CopyLess,
    SyncLessOften,
    WakeLessOften,
    FindTheWait,
    DoLessWork,
    RunLongerJob,
    EvenOutRanks,
    UseWholeCores,
    /// A rank's report holds the words themselves.
    Worded(String),
}
