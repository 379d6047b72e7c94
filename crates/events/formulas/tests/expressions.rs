//! The expression language, and users' own metrics.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stallscope_catalog::{Catalog, Model};
use stallscope_event_syntax::{Resolver, TracefsGap};
use stallscope_formulas::{Formula, Machine, check_syntax, parse_definitions};

/// The first metric of a file, on a Skylake.
fn compile(file: &str) -> Result<Formula, String> {
    let mut catalog = Catalog::of_cpu(Model::find_cpu("skylake").unwrap());
    catalog.user_metrics = parse_definitions(file, "own.txt").map_err(|error| error.to_string())?;
    let resolver =
        &Resolver { pmus: &catalog.core_pmus(), find_tracefs: || Err(TracefsGap::Unmounted), catalog: &catalog };
    let machine = Machine { resolver, root: None, counts_whole_cpus: false };
    Formula::of(&catalog.user_metrics[0], resolver, &machine).map_err(|error| error.to_string())
}

fn value(expression: &str) -> Option<f64> {
    compile(&format!("m = {expression}")).unwrap().value(&[])
}

#[test]
fn operators_bind_as_in_perf() {
    for (expression, expected) in [
        ("1 + 2 * 3 - 4 / 8", Some(6.5)),
        ("8 - 2 - 1", Some(5.0)),
        ("-2 * -3", Some(6.0)),
        ("7 % 4 + 1e3 + .5 + 2E-1 + 0x10", Some(1019.7)),
        ("1 | 1 ^ 1", Some(1.0)),
        ("1 ^ 1 & 0", Some(1.0)),
        ("2 & 4", Some(1.0)),
        ("1 < 2 + 3 & 3 > = 3", Some(1.0)),
        ("1 if 0 | 0 else 2 if 1 else 3", Some(2.0)),
        ("min(3, max(1, 2)) + d_ratio(1, 0)", Some(2.0)),
        ("1 / 0", None),
        ("max(1 / 0, 5)", None),
        ("#NA if 0 > 2 else #SMT_on + #num_Packages", Some(1.0)),
        ("has_event(L1D.REPLACEMENT) + 2 * has_event(no_such) + 4 * strcmp_cpuid_str(0x410fd493)", Some(1.0)),
    ] {
        assert_eq!(value(expression), expected, "{expression}");
    }
}

#[test]
fn names_become_events_and_a_dead_branch_leaves_none() {
    for (expression, events) in [
        (r"cpu@L1D.REPLACEMENT\,cmask\=2@u / L1\-dcache\-loads:u", "cpu/L1D.REPLACEMENT,cmask=2/u L1-dcache-loads:u"),
        ("branch-misses/branches", "branch-misses branches"),
        ("cycles-instructions", "cycles instructions"),
        ("cycles if #smt_on else ipc + ipc", "instructions cycles"),
        ("cs if cycles > 1 else faults", "cycles cs faults"),
    ] {
        assert_eq!(compile(&format!("m = {expression}")).unwrap().inputs.join(" "), events);
    }
    assert_eq!(compile("rate = cs / duration_time").unwrap().value(&[6.0, 2e9]), Some(3.0));
    assert_eq!(compile("some = 1 if cycles > 0 else cs").unwrap().value(&[5.0, f64::NAN]), Some(1.0));
}

#[test]
fn a_mistake_names_its_file_line_and_spot() {
    let chain = String::from_iter((0..40).map(|n| format!("m{n} = m{}\n", n + 1)));
    let nest = |depth: usize, inner: &str| format!("{}{inner}{}", "(1+".repeat(depth), ")".repeat(depth));
    let deep_chain = String::from_iter((0..30).map(|n| format!("m{n} = {}\n", nest(90, &format!("m{}", n + 1)))));
    for (file, message) in [
        (
            "# Mine\r\n\r\nm = 1,000 * cs",
            "(own.txt:3): expected an operator; numbers take a decimal point and no commas\n  1,000 * cs\n   ^",
        ),
        ("m = (cs", "expected `)`"),
        ("m = cs if 1", "expected `else`"),
        ("m = sqrt(cs)", "the functions are"),
        ("m = #cores", "`#cores` is not a literal"),
        ("a = b + 1\nb = 2 * a", "(own.txt:1) is circular: a uses b uses a"),
        ("a = 1\nA = 2", "(own.txt:2): it is already defined at own.txt:1"),
        ("cycles / 2", "own.txt:1: expected a name"),
        (&format!("m = {}", nest(5000, "1")), "nests more than 100 deep"),
        (&format!("m = {}1", "-".repeat(5000)), "nests more than 100 deep"),
        (&chain, "leads through more than 32 others"),
        (&deep_chain, "nests more than 1000 deep"),
    ] {
        assert!(compile(file).unwrap_err().contains(message), "{:?}", compile(file));
    }
}

#[test]
fn a_metric_that_is_used_twice_at_each_level_is_worked_out_once() {
    let file = String::from_iter((0..30).map(|n| format!("m{n} = m{0} + m{0}\n", n + 1))) + "m30 = cs";
    assert_eq!(compile(&file).unwrap().value(&[1.0]), Some(f64::from(1 << 30)));
}

fn arithmetic() -> impl Strategy<Value = (String, f64)> {
    (1..100u8).prop_map(|number| (number.to_string(), f64::from(number))).prop_recursive(5, 30, 2, |inner| {
        (inner.clone(), 0..4, inner).prop_map(|((left, a), operator, (right, b))| match operator {
            0 => (format!("{left} + {right}"), a + b),
            1 => (format!("{left}-({right})"), a - b),
            2 => (format!("({left}) * ( {right} )"), a * b),
            _ => (format!("max({left},{right})"), a.max(b)),
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn arithmetic_gives_its_value((text, expected) in arithmetic()) {
        prop_assert!((value(&text).unwrap() - expected).abs() <= 1e-9 * expected.abs());
    }

    #[test]
    fn any_text_parses_or_has_its_spot_marked(text in r"(min|if|else|cs|1e|0x|[-+*/()#@\\,.=<> 1é_]){0,12}") {
        prop_assert!(check_syntax(&text).err().is_none_or(|error| error.to_string().ends_with('^')));
    }
}
