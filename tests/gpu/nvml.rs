//! Every NVML query against nvidia-ml-py, on a busy GPU.

use std::fmt::Write;
use std::time::Duration;
use std::{fs, thread};

use nvkit_sim::{Identifiers, NvmlSim};
use nvkit_tests::catalog::{self, Context, Failure, Row};
use nvkit_tests::read_only;
use nvkit_tests::reference::{Reference, Verdict, python};
use nvkit_tests::workload::Workload;
use nvml::Error;

/// Where the verdicts go. `cargo xtask coverage` reads the copy in this folder.
const RESULTS: &str = "nvml-results.tsv";

fn context(row: &Row) -> Context {
    let nvml = read_only::nvml_without(row.without).unwrap();
    // As the judge does. Until a GPU is open, the vGPU driver's capabilities are an unknown error.
    nvml.device_by_index(0).unwrap();
    Context { nvml, sim: None }
}

/// The row's verdict, as a word and a status.
fn judge(reference: &mut Reference, row: &Row) -> Result<(&'static str, String), String> {
    let first = context(row);
    let result = (row.run)(&first);
    if !read_only::has(nvml::raw::api(&first.nvml), row.function) {
        return Ok(("absent", String::new()));
    }
    // The driver takes one registration for the system's events in each session.
    drop(first);
    if row.function.starts_with("nvmlSystem") && row.function.contains("Event") {
        *reference = Reference::start(python());
    }
    if let Err(Failure::Nvml(Error::Call(error))) = result
        && error.function != row.function
        && !is_fallback(error.function, row.function)
    {
        return Ok(("unreached", String::new()));
    }
    // Power and clocks move between the two readings, and PCIe traffic comes in bursts.
    Ok(match reference.compare(row, &context(row), 20) {
        Verdict::SameValue => ("equal", String::new()),
        Verdict::SameError(status) => ("equal", status),
        Verdict::NotCompared(status) => ("uncompared", status.unwrap_or_default()),
        Verdict::NoObject => ("unreached", String::new()),
        Verdict::Different(how) => return Err(how),
    })
}

fn is_fallback(later: &str, first: &str) -> bool {
    catalog::queries().any(|row| row.function == later && row.without.contains(&first))
}

#[test]
#[ignore = "needs a GPU and nvidia-ml-py"]
fn every_query_agrees_with_nvidia_ml_py() {
    let nvml = read_only::nvml().unwrap();
    let name = nvml.device_by_index(0).unwrap().name().unwrap();
    let mut results = format!("{name}, driver {}\n", nvml.driver_version().unwrap());
    drop(nvml);
    let (mut reference, mut different) = (Reference::start(python()), Vec::new());
    let all = || {
        // Until the load shows in the driver's averages.
        thread::sleep(Duration::from_secs(2));
        for row in catalog::queries() {
            let (verdict, status) = judge(&mut reference, row).unwrap_or_else(|how| {
                different.push(format!("{}: {how}", row.function));
                ("different", String::new())
            });
            let line = format!("{}\t{verdict}\t{status}", row.function);
            writeln!(results, "{}", line.trim_end()).unwrap();
        }
    };
    Workload::new().unwrap().busy(all).unwrap();
    fs::write(RESULTS, &results).unwrap();
    assert!(different.is_empty(), "{different:#?}");
    let equal = results.lines().filter(|line| line.ends_with("equal"));
    assert!(equal.count() > 100, "{results}");
}

#[test]
#[ignore = "needs a GPU"]
fn a_capture_replays_whatever_holds_still() {
    let nvml = read_only::nvml().unwrap();
    let real = Context { nvml, sim: None };
    let rows: Vec<_> = catalog::queries()
        .filter(|row| row.without.is_empty())
        .collect();
    let read = |context| Vec::from_iter(rows.iter().map(|row| (row.run)(context).ok()));
    let before = read(&real);
    let capture = nvkit_sim::capture(&real.nvml, Identifiers::Keep).unwrap();
    let after = read(&real);

    let nvml = NvmlSim::from_json(&capture).unwrap().init().unwrap();
    let replay = Context { nvml, sim: None };
    let (mut same, mut changed) = (0, Vec::new());
    for (((row, before), after), replayed) in rows.iter().zip(before).zip(after).zip(read(&replay))
    {
        match before {
            Some(_) if before != after => {}
            Some(_) if before == replayed => same += 1,
            Some(value) => changed.push((row.function, value, replayed)),
            None => {}
        }
    }
    println!("{same} values came back, and these did not: {changed:#?}");
    // A live value can return to where it was, and a capture leaves out what is slow or secret.
    assert!(same > 100 && changed.len() < 10);
}
