//! Loads any bytes as a capture, and replays it through the safe API.
//!
//! An input is an ordinary capture. Its `scripted` labels name what is to be done with it, so that
//! it can be small, and a run quick.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use nvkit_sim::{Error, Identifiers, NvmlSim};
use nvkit_tests::catalog::{self, Context, Row, everything};
use nvml::snapshot::{Metrics, Sampler, Series};
use nvml::{Celsius, Nvml, Percent, ThrottleReasons};
use serde_json::{Value, json};

const MOST_LABELS: usize = 3;

/// A use that is no row of the catalogue: its label, words of the queries that it reads, and it.
type Script = (&'static str, &'static str, fn(&NvmlSim) -> Option<()>);

const SCRIPTS: &[Script] = &[
    ("devices", "Mig Instance", |sim| {
        for gpu in sim.init().ok()?.devices().ok()?.into_iter().flatten() {
            let _ = (gpu.mig_devices(), gpu.nvlinks(), gpu.active_vgpus());
            for instance in gpu.gpu_instances().into_iter().flatten() {
                let parts = instance.compute_instances().into_iter().flatten();
                parts.for_each(|part| _ = part.mig_device());
            }
        }
        Some(())
    }),
    ("capture", "Mig Vgpus Processes Unit Serial", |sim| {
        NvmlSim::from_json(&sim.capture(Identifiers::Replace).ok()?).unwrap();
        Some(())
    }),
    ("split", "Mig Instance", |sim| {
        sim.gpu(1).ok()?.split(&["3g.40gb", "1g.10gb"]).ok()
    }),
    ("add a GPU", "Pci Serial Minor Topology P2P", |sim| {
        sim.add_gpu().ok()?;
        sim.list_gpus(&[1, 0]).ok()
    }),
    ("script", "Fan Temperature Reasons Vgpus", |sim| {
        let gpu = sim.gpu(0).ok()?;
        gpu.add_fan(Percent(30));
        gpu.add_vgpu("type", 1 << 30);
        gpu.set_temperature(Celsius(80));
        gpu.throttle(ThrottleReasons::all());
        gpu.suspend();
        Some(())
    }),
];

/// Returns whether it is a capture, on which all that it names has succeeded.
pub(crate) fn run(bytes: &[u8]) -> bool {
    let loaded = str::from_utf8(bytes).map_or_else(|_| from_file(bytes), NvmlSim::from_json);
    let sim = match loaded {
        Ok(sim) => sim,
        Err(Error::Capture { .. }) => return false,
        Err(other) => panic!("{other}"),
    };
    let labels = sim.scripted().into_iter().take(MOST_LABELS);
    let failures = labels.filter(|it| replay(&sim, it).is_none()).count();
    assert_eq!((sim.sessions(), sim.allocations()), (0, 0));
    let saved = sim.to_json().unwrap();
    assert!(NvmlSim::from_json(&saved).unwrap().to_json().unwrap() == saved);
    failures == 0
}

fn from_file(bytes: &[u8]) -> nvkit_sim::Result<NvmlSim> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    NvmlSim::from_file(&file)
}

fn rows() -> impl Iterator<Item = &'static Row> {
    catalog::queries().chain(catalog::changes())
}

/// A label is a function of the catalogue, a flag of [`Metrics`], or a script.
fn replay(sim: &NvmlSim, label: &str) -> Option<()> {
    for row in rows().filter(|row| row.function == label) {
        (row.without.iter()).for_each(|hidden| sim.remove_symbol(hidden).unwrap());
        let (nvml, sim) = (sim.init().ok()?, Some(sim.clone()));
        forgive_the_catalogue(|| (row.run)(&Context { nvml, sim }).ok())?;
    }
    if let Some(metrics) = Metrics::from_name(label) {
        poll(&sim.init().ok()?, metrics);
    }
    for (_, _, script) in SCRIPTS.iter().filter(|script| script.0 == label) {
        script(sim)?;
    }
    Some(())
}

fn poll(nvml: &Nvml, metrics: Metrics) {
    let builder = Sampler::builder(metrics).deadline(None);
    let mut sampler = builder.gpus(nvml, [0]);
    for snapshot in sampler.poll().into_iter().chain(sampler.poll()) {
        let _ = snapshot.health();
        for series in Series::all() {
            series.for_each(&snapshot, |_, _| {});
        }
    }
}

/// Its rows take a sane machine for granted. Only their own panics are let pass.
fn forgive_the_catalogue(run: impl FnOnce() -> Option<String>) -> Option<String> {
    thread_local!(static IS_FORGIVEN: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| match info.location() {
            Some(at) if at.file().contains("catalog") => IS_FORGIVEN.set(true),
            _ => report(info),
        }));
    });
    panic::catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|payload| match IS_FORGIVEN.take() {
        true => None,
        false => panic::resume_unwind(payload),
    })
}

fn labels() -> BTreeSet<&'static str> {
    let metrics = Metrics::all().iter_names().map(|it| it.0);
    rows().map(|row| row.function).chain(metrics).collect()
}

/// The objects of a machine that has an answer for every query of the catalogue.
pub(crate) fn whole() -> Value {
    let sim = everything(0);
    let mut queries = Vec::from_iter(catalog::queries());
    queries.sort_by_key(|row| row.without.len());
    queries
        .iter()
        .for_each(|row| _ = replay(&sim, row.function));
    serde_json::from_str::<Value>(&sim.to_json().unwrap()).unwrap()["objects"].take()
}

/// Whether a query is one of those that find a GPU, or that say what it can do.
pub(crate) fn is_in_every_seed(query: &str) -> bool {
    let words = "GetCount HandleByIndex UUID PciInfo_v3 MigMode DeviceSupport EventTypes Reasons";
    words.split(' ').any(|it| query.contains(it))
}

/// For each label, a capture with those answers of `whole` that it is likely to read.
pub(crate) fn seeds(whole: &Value) -> Vec<Value> {
    let seed = |label: &str, words: &[&str]| {
        let is_read =
            |query: &str| is_in_every_seed(query) || words.iter().any(|it| query.contains(it));
        let objects = whole.as_object().unwrap().iter().map(|(name, answers)| {
            let answers = answers.as_object().unwrap().iter();
            let read = answers.filter(|it| is_read(it.0));
            (
                name,
                Value::from_iter(read.map(|(query, it)| (query, it.clone()))),
            )
        });
        json!({
            "format": "nvkit-nvml-capture", "version": 1,
            "scripted": [label], "objects": Value::from_iter(objects),
        })
    };
    let of_calls = labels().into_iter().map(|label| {
        let sim = everything(0);
        replay(&sim, label);
        let called = NvmlSim::functions().filter(|name| sim.calls(name).unwrap() > 0);
        seed(label, &Vec::from_iter(called.map(subject)))
    });
    let of_scripts = (SCRIPTS.iter()).map(|it| seed(it.0, &Vec::from_iter(it.1.split(' '))));
    of_calls.chain(of_scripts).collect()
}

/// What a function's versions share with each other, and a setter with its getter.
fn subject(function: &str) -> &str {
    if function.contains("Fan") {
        return "Fan";
    }
    let name = function.split('_').next().unwrap_or(function);
    let verbs = ["Get", "Set", "Create"].into_iter();
    let mut after = verbs.filter_map(|verb| Some(name.split_once(verb)?.1));
    after.find(|it| !it.is_empty()).unwrap_or(name)
}
