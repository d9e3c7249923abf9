//! Lists of timed samples. A capture holds each one's age in microseconds as its `timeStamp`.

use nvml::raw::sys::NVML_ERROR_NOT_FOUND;
use serde_json::Value;

use super::answers::Outcome;
use super::machine::now;

const TIME: &str = "timeStamp";

/// The list in an answer, whether it is the whole answer or a part.
fn samples(answer: &mut Value) -> Option<&mut Vec<Value>> {
    let is_whole = answer
        .as_array()
        .is_some_and(|list| list.iter().all(Value::is_object));
    match (is_whole, answer) {
        (true, answer) => answer.as_array_mut(),
        (_, Value::Array(parts)) => parts.iter_mut().find_map(Value::as_array_mut),
        (_, Value::Object(fields)) => fields.values_mut().find_map(Value::as_array_mut),
        _ => None,
    }
}

fn time(sample: &Value) -> u64 {
    sample[TIME].as_u64().unwrap_or(0)
}

/// Turns times into ages.
pub(super) fn record(answer: &mut Value) {
    let now = now();
    for sample in samples(answer).into_iter().flatten() {
        sample[TIME] = now.saturating_sub(time(sample)).into();
    }
}

/// Plays the samples in a loop, so that they never run dry and no timestamp ever moves.
pub(super) fn replay(answer: &mut Value, born: u64, since: u64) -> Outcome {
    let samples = samples(answer).ok_or(NVML_ERROR_NOT_FOUND)?;
    let oldest = samples.iter().map(time).max().unwrap_or(0);
    let gap = oldest / samples.len().max(1) as u64;
    let (period, now) = (oldest.saturating_add(gap).max(1), now());
    for sample in samples.iter_mut() {
        let age = now.saturating_sub(born).saturating_add(time(sample)) % period;
        sample[TIME] = now.saturating_sub(age).into();
    }
    samples.retain(|sample| time(sample) > since);
    samples.sort_by_key(time);
    samples.first().map(drop).ok_or(NVML_ERROR_NOT_FOUND)
}
