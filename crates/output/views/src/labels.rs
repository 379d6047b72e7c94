//! The short names of causes.

use stallscope_verdict::Cause;

pub(crate) fn label(cause: Cause) -> String {
    match cause {
        Cause::Inconclusive => "unexplained".into(),
        _ => cause.name().replace('-', "\u{a0}"),
    }
}
