//! What to try, in words that follow "Try:".

use stallscope_verdict::{Advice, Class};

use super::causes::words;
use super::changes::change;
use crate::units::{bytes, count};

pub(crate) const SPREAD: &str = "give each thread a core: OMP_PLACES=cores OMP_PROC_BIND=spread, or a wider CPU list for \
    taskset or the MPI launcher.";

pub(crate) fn advice(class: Class, advice: Advice) -> String {
    match advice {
        Advice::Usual { level2 } => {
            let cache = level2.map_or("the L2 cache".into(), |size| format!("the {} L2", bytes(size)));
            words(class).advice.replace("{cache}", &cache)
        }
        Advice::Change(it) => change(&it),
        Advice::OfRuntime(advice) => advice.text.into(),
        Advice::StartFewerProcesses => "start fewer threads and processes: keep a pool, or give each more to do.".into(),
        Advice::SpreadThreads => SPREAD.into(),
        Advice::RunFewerThreads { cpus, variable, fills_them } => {
            let threads = count(cpus as usize, "busy thread") + &variable.map(|it| format!(" ({it})")).unwrap_or_default();
            match fills_them {
                true => format!("allow it more CPUs, since its work keeps these busy. Cutting it to {threads} would save only the cost of switching."),
                false => format!("run no more than {threads}, or allow it more CPUs."),
            }
        }
        Advice::DiagnoseLive => "run it under `stallscope diagnose`, which also sees registers and waits.".into(),
        Advice::LiveLonger => "its threads or processes end too soon to be sampled; give each more to do, or diagnose one alone.".into(),
        Advice::AskLessOfInstalledCode { is_named } => {
            let names = if is_named { "" } else { " Its debug package, or DEBUGINFOD_URLS, would name the function." };
            format!("this code came installed, so ask less of it: a cheaper setting, fewer calls, or more threads if it has them.{names}")
        }
        Advice::DoLessThere => "make this code do less or run less often: a better algorithm or data structure, results that are kept, or more cores.".into(),
        Advice::SendAtOnce => "set TCP_NODELAY on the sender's socket, or write each message in one call. If the waits stay, the peer or the network itself takes that long.".into(),
        Advice::WaitOutsideLock => "the lock is held across that wait. Do the I/O or the sleeping outside it, and hold it only to update the shared data.".into(),
        Advice::CopyLess => "the calls are large already, so the time goes to the data itself. Move less of it, and keep what you will need again.".into(),
        Advice::SyncLessOften => "sync less often: put many writes into one transaction or batch, and sync once for all of them.".into(),
        Advice::WakeLessOften => "its threads wake each other too often. Hand over larger pieces of work, or run fewer threads.".into(),
        Advice::FindTheWait => "find out whether it sleeps, does I/O or is short of CPU.".into(),
        Advice::DoLessWork => "do less work, vectorize it, or use more cores.".into(),
        Advice::RunLongerJob => "give the job more to do, since starting MPI takes as long in a job of any length.".into(),
        Advice::EvenOutRanks => "divide the work more evenly among the ranks, or hand it out as they become free. If their work is equal, look at the slow ranks' hosts and bindings.".into(),
        Advice::UseWholeCores => "each core is slower when more are busy: SMT siblings, a lower clock, or a VM's shared cores. Try whole cores (OMP_PLACES=cores), or a quieter host.".into(),
        Advice::Worded(words) => words,
    }
}
