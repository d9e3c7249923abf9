//! Every wrapper, against a driver that works, one that fails, and one that lacks the function.

use nvkit_sim::NvmlSim;
use nvkit_tests::catalog::{self, Context, Expectation, Failure, Row, everything};
use nvkit_tests::read_only::is_query;
use nvml::{Error, Status};

fn rows() -> impl Iterator<Item = &'static Row> {
    catalog::queries().chain(catalog::changes())
}

/// Runs a row on a machine of its own, once `prepare` has scripted that.
fn run(row: &Row, prepare: impl Fn(&NvmlSim)) -> (NvmlSim, Result<String, Failure>) {
    let sim = everything(0);
    (row.without.iter()).for_each(|hidden| sim.remove_symbol(hidden).unwrap());
    prepare(&sim);
    let (nvml, own) = (sim.init().unwrap(), Some(sim.clone()));
    let result = (row.run)(&Context { nvml, sim: own });
    assert_eq!(sim.sessions(), 0, "{}", row.function);
    (sim, result)
}

/// A drop has nobody to report to.
fn is_silent(row: &Row) -> bool {
    row.function.ends_with("Free")
}

#[test]
fn each_wrapper_reaches_its_function_with_the_right_struct_version_and_arguments() {
    for row in rows() {
        let (function, (sim, result)) = (row.function, run(row, |_| {}));
        assert!(result.is_ok(), "{function}: {result:?}");
        assert!(sim.calls(function).unwrap() > 0, "{function}");
        assert_eq!(
            (sim.breaches(), sim.allocations()),
            (vec![], 0),
            "{function}"
        );

        let expected = match row.expectation {
            Expectation::Python(_) => None,
            Expectation::Sends(sent) => Some(match sent.split_once(' ') {
                Some((object, arguments)) => format!("{object}: {function}({arguments})"),
                None => format!("{sent}: {function}"),
            }),
        };
        assert_eq!(sim.changes().pop(), expected);
    }
}

#[test]
fn each_failure_carries_its_function_and_status_known_or_not() {
    for row in rows().filter(|row| row.function != "nvmlErrorString") {
        for status in [Status::GpuLost, Status::from(4242)] {
            let (sim, result) = run(row, |sim| sim.fail(row.function, status).unwrap());
            match result {
                Ok(_) if is_silent(row) => continue,
                Err(Failure::Nvml(Error::Call(error))) => {
                    assert_eq!((error.function, error.status), (row.function, status));
                }
                other => panic!("{}: {other:?}", row.function),
            }
            assert_eq!(sim.allocations(), 0, "{}", row.function);
        }
    }
}

#[test]
fn a_missing_symbol_is_unsupported_unless_there_is_a_fallback() {
    for row in rows() {
        let has_fallback = rows().any(|other| other.without.contains(&row.function));
        match run(row, |sim| sim.remove_symbol(row.function).unwrap()).1 {
            Ok(_) => assert!(has_fallback || is_silent(row), "{}", row.function),
            Err(Failure::Nvml(error @ Error::MissingSymbol(missing))) => {
                let is_named =
                    missing.function == row.function || row.without.contains(&missing.function);
                assert!(
                    is_named && error.is_unsupported(),
                    "{}: {error}",
                    row.function
                );
            }
            Err(other) => panic!("{}: {other:?}", row.function),
        }
    }
}

#[test]
fn no_answer_of_the_right_form_makes_a_wrapper_panic_or_fail() {
    for seed in 1..6 {
        let sim = everything(seed);
        let (nvml, sim) = (sim.init().unwrap(), Some(sim));
        let context = Context { nvml, sim };
        // GPM's rows wait for the counters, and a fallback needs a table of its own.
        let is_plain = |row: &&Row| !row.function.starts_with("nvmlGpm") && row.without.is_empty();
        for row in catalog::queries().filter(is_plain) {
            assert_eq!(
                (row.run)(&context).err(),
                None,
                "{} with seed {seed}",
                row.function
            );
        }
    }
}

#[test]
fn the_table_of_the_gpu_suite_has_every_query_and_no_setter() {
    for row in rows() {
        let only_reads = matches!(row.expectation, Expectation::Python(_));
        assert_eq!(is_query(row.function), only_reads, "{}", row.function);
    }
    // What has no row, such as a deprecated setter.
    let verbs = [
        "Set", "Reset", "Clear", "Create", "Destroy", "Remove", "Modify", "Freeze", "Write",
    ];
    for name in NvmlSim::functions().filter(|name| is_query(name)) {
        let nouns = ["EventSetCreate", "EventSet", "GpuSet", "Settings"];
        let rest = nouns
            .iter()
            .fold(name.to_owned(), |rest, noun| rest.replace(noun, ""));
        assert!(!verbs.iter().any(|verb| rest.contains(verb)), "{name}");
    }
}
