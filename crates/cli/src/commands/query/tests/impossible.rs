//! Each number that the driver gives is made junk in turn, and must reach no field and no series.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use nvml::FieldId;
use nvml::snapshot::{Metrics, Sampler, Series};

use super::*;
use crate::commands::query::outcome::Outcome;
use crate::commands::query::poll::{Query, RowReader};

/// The first that fits is used: -1 in each unsigned width, or the largest signed number.
const JUNK: [u64; 4] = [u64::MAX, u32::MAX as u64, i32::MAX as u64, u8::MAX as u64];

/// Any bits are an address or an id.
const IDENTIFIERS: [&str; 2] = ["pci.", "fabric.cliqueId"];

type Numbers = BTreeMap<String, f64>;

static EVERY_FIELD: LazyLock<Arc<Query>> = LazyLock::new(|| {
    let names = Vec::from_iter(names("").split(',').map(String::from));
    Arc::new(Query::new(Subject::Gpus, names.iter()).unwrap())
});

/// Every number that a query or a poll gives, by its name.
fn numbers(sim: &NvmlSim) -> Numbers {
    let nvml = sim.init().unwrap();
    let mut reader = RowReader::new(EVERY_FIELD.clone(), &nvml, None, Duration::MAX).unwrap();
    let row = reader.poll(&mut Outcome::new(Dialect::Nvkit)).remove(0);
    let cells = EVERY_FIELD.columns().zip(row);
    let mut numbers = Numbers::from_iter(cells.filter_map(|(field, cell)| {
        let value = cell.ok()?;
        // A version is text, and still a number.
        let number = value.json.as_f64().or(value.text.parse().ok())?;
        Some((field.name().into(), number))
    }));
    // The last two follow the clock.
    let metrics = Metrics::all() - Metrics::ENERGY - Metrics::PCIE_RATES;
    let builder = Sampler::builder(metrics).deadline(None);
    let gpu = builder.gpus(&nvml, [0]).poll().remove(0);
    for (position, series) in Series::all().iter().enumerate() {
        series.for_each(&gpu, |label, value| {
            let part = label.map(|(_, it)| it.to_string()).unwrap_or_default();
            let name = format!("series {position} {part}: {}", series.help());
            numbers.insert(name, value.to_f64().unwrap());
        });
    }
    numbers
}

fn answers(sim: &NvmlSim) -> serde_json::Map<String, Value> {
    let mut capture: Value = serde_json::from_str(&sim.to_json().unwrap()).unwrap();
    serde_json::from_value(capture["objects"]["gpu0"].take()).unwrap()
}

/// What is asked of a GPU, with the recorded one's answer, or else with a made-up one.
fn asked() -> Vec<(String, Value)> {
    let system = json!({ "nvmlDeviceGetCount_v2": 1, "nvmlDeviceGetHandleByIndex_v2(0)": "gpu0" });
    let objects = json!({ "system": system, "gpu0": {} });
    let capture = json!({ "format": "nvkit-nvml-capture", "version": 1, "objects": objects });
    let blank = NvmlSim::from_json(&capture.to_string()).unwrap();
    blank.invent_answers(0);
    numbers(&blank);
    let recorded = answers(&NvmlSim::new().unwrap());
    let best = |(query, invented): (String, Value)| {
        let real = recorded.get(&query).filter(|it| it.get("error").is_none());
        (query, real.cloned().unwrap_or(invented))
    };
    answers(&blank).into_iter().map(best).collect()
}

/// The JSON pointers of the numbers in an answer.
fn places(answer: &Value, start: String) -> Vec<String> {
    let inner = |key: &dyn ToString, part| places(part, format!("{start}/{}", key.to_string()));
    match answer {
        Value::Array(all) => (0..).zip(all).flat_map(|(i, it)| inner(&i, it)).collect(),
        Value::Object(all) => all.iter().flat_map(|(key, it)| inner(key, it)).collect(),
        Value::Number(_) => vec![start],
        _ => Vec::new(),
    }
}

/// The numbers that have changed to something too large for a flag.
fn junk(before: &Numbers, after: &Numbers) -> Vec<String> {
    let is_junk = |&(name, number): &(&String, &f64)| {
        before.get(name) != Some(number)
            && !(0.0..u8::MAX.into()).contains(number)
            && !IDENTIFIERS.iter().any(|start| name.starts_with(start))
    };
    let found = after.iter().filter(is_junk);
    found.map(|(name, it)| format!("{name} = {it}")).collect()
}

#[test]
fn junk_in_any_number_of_any_answer_is_not_passed_on() {
    let (sim, asked) = (NvmlSim::new().unwrap(), asked());
    let gpu = sim.gpu(0).unwrap();
    for (query, answer) in &asked {
        gpu.set(query, answer).unwrap();
    }
    let before = numbers(&sim);
    let (mut passed_on, mut dropped) = (Vec::new(), BTreeSet::new());
    for (query, answer) in &asked {
        for place in places(answer, String::new()) {
            let fits = |junk: &u64| {
                let mut answer = answer.clone();
                *answer.pointer_mut(&place).unwrap() = json!(junk);
                gpu.set(query, answer).is_ok()
            };
            assert!(JUNK.iter().any(fits), "{query} {place}");
            let after = numbers(&sim);
            passed_on.extend(junk(&before, &after));
            dropped.extend(before.keys().filter(|name| !after.contains_key(*name)));
        }
        gpu.set(query, answer).unwrap();
    }
    assert_eq!(passed_on, [""; 0]);
    assert!(dropped.len() > 150, "only {} were reached", dropped.len());
}

#[test]
fn junk_of_any_type_in_a_field_value_is_not_passed_on() {
    let with_every_field = |answer: Value| {
        let sim = NvmlSim::new().unwrap();
        let ids = FieldId::KNOWN.iter().map(|id| id.0);
        // The scopes are those of the GPU, its module, its base power and the active profile.
        for (id, scope) in ids.flat_map(|id| [0, 1, 3, 5].map(|scope| (id, scope))) {
            let query = format!("nvmlDeviceGetFieldValues({id}, {scope})");
            sim.gpu(0).unwrap().set(&query, &answer).unwrap();
        }
        numbers(&sim)
    };
    let without = with_every_field(json!({ "error": u32::from(Status::NotSupported) }));
    let with = with_every_field(json!({ "value": 1, "valueType": 1 }));
    assert!(with.len() > without.len() + 50, "{with:#?}");
    let doubles = [f64::NAN, -1e9, 1e300].map(|it| (0, it.to_bits()));
    let integers = [(1, u64::MAX), (3, u64::MAX), (4, -1000_i64 as u64)];
    for (value_type, bits) in doubles.into_iter().chain(integers) {
        let after = with_every_field(json!({ "value": bits, "valueType": value_type }));
        assert_eq!(junk(&without, &after), [""; 0], "{bits:#x} as {value_type}");
    }
}

#[test]
fn an_impossible_cell_is_told_from_a_lowest_limit_of_zero_and_an_override_that_is_not_set() {
    let sim = NvmlSim::new().unwrap();
    let set = |query, answer| sim.gpu(0).unwrap().set(query, answer).unwrap();
    set("nvmlDeviceGetFanSpeed_v2(0)", json!(255));
    set(
        "nvmlDeviceGetPowerManagementLimitConstraints",
        json!([0, 0]),
    );
    set(
        "nvmlDeviceGetInforomImageVersion",
        json!("\u{fffd}\u{fffd}"),
    );
    set_field(&sim, 255, 0, 20_001);
    set_field(&sim, 256, 0, 101);
    let fields = "fan.speed,power.min_limit,power.max_limit,inforom.img,power_smoothing.tmp_floor,\
                  power_smoothing.max_percent_tmp_floor";
    let cells = "[N/A], 0.00 W, [N/A], [N/A], [N/A], [N/A]";
    assert_eq!(values(&sim, fields), cells);
    let (_, text) = query(&sim, &format!("--query-gpu={fields} --format=json"));
    assert_eq!(text.matches("impossible").count(), 5, "{text}");
    set_field(&sim, 266, 0, u32::MAX.into());
    let field = "power_smoothing.admin_override.ramp_up_rate";
    let (_, text) = query(&sim, &format!("--query-gpu={field} --format=json"));
    assert!(text.contains("unsupported"), "{text}");
}
