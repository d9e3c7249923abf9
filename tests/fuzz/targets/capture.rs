//! Fuzzes the reader of captures, and their replay.
//!
//! Changes to bytes seldom get past the reader, so most changes are made to the JSON: first a
//! fixed list of extremes, and then random ones.

#![no_main]

#[path = "../capture.rs"]
mod capture;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use fastrand::Rng;
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use serde_json::{Value, json};

static WHOLE: LazyLock<Value> = LazyLock::new(capture::whole);
static SEEDS: LazyLock<Vec<Value>> = LazyLock::new(|| capture::seeds(&WHOLE));

thread_local! {
    static EXTREMES: RefCell<Vec<Edit>> = RefCell::new(SEEDS.iter().flat_map(extremes).collect());
}

fuzz_target!(|bytes: &[u8]| {
    capture::run(bytes);
});

fuzz_mutator!(|bytes: &mut [u8], size: usize, room: usize, seed: u32| {
    let rng = &mut Rng::with_seed(seed.into());
    let capture = if let Some((seed, pointer, value)) = EXTREMES.with_borrow_mut(Vec::pop) {
        let mut capture = seed.clone();
        *capture.pointer_mut(&pointer).unwrap() = value;
        capture
    } else {
        let parsed = serde_json::from_slice::<Value>(&bytes[..size]).ok();
        let mut capture = match (rng.u8(..16), parsed.filter(Value::is_object)) {
            (0, _) => SEEDS[rng.usize(..SEEDS.len())].clone(),
            (1..=3, _) | (_, None) => return fuzzer_mutate(bytes, size, room),
            (_, Some(capture)) => capture,
        };
        edit(&mut capture, rng);
        capture
    };
    let mut text = capture.to_string();
    let saved = if rng.u8(..) == 0 {
        text.insert(0, '\u{feff}');
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    } else {
        text.into_bytes()
    };
    let size = saved.len().min(room);
    bytes[..size].copy_from_slice(&saved[..size]);
    size
});

/// A seed, a JSON pointer into it, and what to put there.
type Edit = (&'static Value, String, Value);

/// Each part of each function's answer, at each of its limits. Chance would be slow to find them.
fn extremes(seed: &'static Value) -> Vec<Edit> {
    let mut by_function = BTreeMap::new();
    for (name, answers) in seed["objects"].as_object().unwrap() {
        let answers = answers.as_object().unwrap().iter();
        for (query, answer) in answers.filter(|it| !capture::is_in_every_seed(it.0)) {
            let pointer = format!("/objects/{}/{query}", name.replace('/', "~1"));
            if answer.get("error").is_none() && seed.pointer(&pointer).is_some() {
                (by_function.entry(query.split('(').next())).or_insert((pointer, answer));
            }
        }
    }
    let (mut parts, mut edits) = (Vec::from_iter(by_function.into_values()), Vec::new());
    while let Some((pointer, part)) = parts.pop() {
        let values = match part {
            Value::Object(fields) => {
                parts.extend(
                    fields
                        .iter()
                        .map(|(name, it)| (format!("{pointer}/{name}"), it)),
                );
                continue;
            }
            Value::Array(items) => {
                let first = items.iter().take(2).enumerate();
                parts.extend(first.map(|(index, it)| (format!("{pointer}/{index}"), it)));
                let item = items.first().cloned().unwrap_or(json!({}));
                [0, 65, 257]
                    .map(|length| vec![item.clone(); length].into())
                    .into()
            }
            Value::String(_) => [0, 16, 32, 64, 80, 96, 256]
                .map(|it| "9".repeat(it).into())
                .into(),
            _ => vec![0.into(), i32::MIN.into(), u32::MAX.into(), u64::MAX.into()],
        };
        edits.extend(values.into_iter().map(|it| (seed, pointer.clone(), it)));
    }
    edits
}

fn entry<'a>(map: &'a Value, rng: &mut Rng) -> Option<(&'a String, &'a Value)> {
    rng.choice(map.as_object()?)
}

fn edit(capture: &mut Value, rng: &mut Rng) -> Option<()> {
    let name = entry(&capture["objects"], rng)?.0.clone();
    match rng.u8(..32) {
        0 => capture["lost"] = json!([name]),
        1 => {
            let label = rng.choice(&*SEEDS)?["scripted"][0].clone();
            capture["scripted"].as_array_mut()?.push(label);
        }
        2 => {
            let objects = capture["objects"].as_object_mut()?;
            let answers = objects.remove(&name)?;
            objects.insert(object_name(rng), answers);
        }
        3 => capture["objects"][object_name(rng)] = capture["objects"][&name].clone(),
        4 | 5 => {
            let (query, answer) = entry(WHOLE.get(&name)?, rng)?;
            (capture["objects"][&name].as_object_mut()?).insert(query.clone(), answer.clone());
        }
        _ => {
            let (name, query) = choose_answer(&capture["objects"], rng)?;
            let answers = capture["objects"][&name].as_object_mut()?;
            match rng.u8(..16) {
                0 => _ = answers.remove(&query),
                1 => answers[&query] = json!({ "error": rng.u8(..34) }),
                2..=4 => set_every_number(&mut answers[&query], &number(rng)?),
                _ => change(&mut answers[&query], rng)?,
            }
        }
    }
    Some(())
}

/// An object and one of its queries, which is mostly not one that every seed has.
fn choose_answer(objects: &Value, rng: &mut Rng) -> Option<(String, String)> {
    let is_any = rng.u8(..8) == 0;
    let mut all = Vec::new();
    for (name, answers) in objects.as_object()? {
        let is_wanted = |query: &&String| is_any || !capture::is_in_every_seed(query);
        all.extend((answers.as_object()?.keys().filter(is_wanted)).map(|query| (name, query)));
    }
    (rng.choice(all)).map(|(name, query)| (name.clone(), query.clone()))
}

fn object_name(rng: &mut Rng) -> String {
    let parts = [
        "system", "gpu0", "gpu1", "gpu2", "gi0", "gi1", "ci0", "mig0", "unit0", "",
    ];
    Vec::from_iter((0..rng.u8(1..4)).map(|_| parts[rng.usize(..parts.len())])).join("/")
}

/// Lengths around those of buffers.
fn length(rng: &mut Rng) -> usize {
    (1 << rng.u8(..10)) + rng.usize(..3) - 1
}

/// Changes one part of an answer, mostly to another of its type.
fn change(value: &mut Value, rng: &mut Rng) -> Option<()> {
    match value {
        _ if rng.u8(..32) == 0 => {
            *value = rng.choice([json!(null), json!([]), json!({}), json!([{}]), json!([255])])?;
        }
        Value::Object(fields) => change(rng.choice(fields.values_mut())?, rng)?,
        Value::Array(items) if rng.bool() => change(rng.choice(items)?, rng)?,
        Value::Array(items) => items.resize(length(rng), items.last().cloned().unwrap_or_default()),
        Value::String(text) => {
            *text = match rng.u8(..4) {
                0 => object_name(rng),
                1 => rng
                    .choice(["9", "é", "-", ".", "/", " ", ";", "="])?
                    .repeat(length(rng)),
                _ => {
                    let (mut bytes, size) = (text.clone().into_bytes(), text.len());
                    bytes.resize(size + 16, 0);
                    let size = fuzzer_mutate(&mut bytes, size, size + 16);
                    String::from_utf8_lossy(&bytes[..size]).into()
                }
            };
        }
        _ => *value = number(rng)?,
    }
    Some(())
}

/// Sums and products overflow only where several parts are large.
fn set_every_number(value: &mut Value, to: &Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|it| set_every_number(it, to)),
        Value::Array(items) => items.iter_mut().for_each(|it| set_every_number(it, to)),
        Value::Number(_) => value.clone_from(to),
        _ => {}
    }
}

fn number(rng: &mut Rng) -> Option<Value> {
    let edge = u64::MAX >> rng.choice([0, 1, 32, 32, 32, 33, 48, 56])?;
    Some(match rng.u8(..12) {
        0 => 0.into(),
        1 | 2 => rng.u8(..10).into(),
        3 => length(rng).into(),
        4 => (!edge).cast_signed().into(),
        5 => rng.u64(..=edge).into(),
        6 => f64::from_bits(rng.u64(..)).into(),
        _ => (edge - rng.u64(..2)).into(),
    })
}
