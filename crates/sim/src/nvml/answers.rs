//! The answers of one object, by query.
//!
//! A query is a function's name, followed by its inputs in brackets if it has any.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nvml::raw::sys::*;
use serde_json::{Value, json};

use super::layout::{Reflect, Type};
use super::protocol::Protocol;
use super::rules::{Convention, MOST_UNBOUNDED};
use super::wire::{Finder, Writer, expected};

/// What a function gives, or the status that it fails with.
pub(super) type Outcome<T = ()> = Result<T, nvmlReturn_t>;

/// No status of NVML's: the call is to be tried again in a moment, with the machine unlocked.
pub(super) const BLOCKED: nvmlReturn_t = nvmlReturn_enum(u32::MAX);

pub(super) type Map = BTreeMap<String, Value>;

/// The recorded answers are shared, so that a simulator or a copy of a GPU is cheap to make.
#[derive(Debug, Clone, Default)]
pub(super) struct Answers {
    pub(super) recorded: Arc<Map>,
    pub(super) scripted: Map,
    /// The queries whose present answers a script has given by the function's name.
    pub(super) named: BTreeSet<String>,
    /// Statuses that hide answers for a while. A key is a function, or a query up to the end of its
    /// first input.
    pub(super) failing: BTreeMap<String, nvmlReturn_t>,
}

impl Answers {
    pub(super) fn get(&self, query: &str) -> Option<&Value> {
        (self.scripted.get(query)).or_else(|| self.recorded.get(query))
    }

    /// The answer, unless it is absent or an error.
    pub(super) fn value(&self, query: &str) -> Option<&Value> {
        self.get(query).filter(|answer| status_of(answer).is_none())
    }

    pub(super) fn number(&self, query: &str) -> Option<u64> {
        self.value(query)?.as_u64()
    }

    pub(super) fn put(&mut self, query: impl Into<String>, answer: impl Into<Value>) {
        let query = query.into();
        self.named.remove(&query);
        self.scripted.insert(query, answer.into());
    }

    /// Replaces the answers that tell of one reading. Those that the GPU lacks stay so, unless it
    /// lacks them all.
    pub(super) fn assign(&mut self, places: impl IntoIterator<Item = (String, Value)>) {
        let (present, lacking): (Vec<_>, Vec<_>) =
            (places.into_iter()).partition(|(query, _)| self.value(query).is_some());
        self.extend(if present.is_empty() { lacking } else { present });
    }

    pub(super) fn extend(&mut self, places: impl IntoIterator<Item = (String, Value)>) {
        (places.into_iter()).for_each(|(query, answer)| self.put(query, answer));
    }

    /// A list's entries, which are none if it is absent or an error.
    pub(super) fn list(&self, query: &str) -> Vec<Value> {
        let list = self.value(query).and_then(Value::as_array);
        list.cloned().unwrap_or_default()
    }

    /// The status that hides a query's answer.
    pub(super) fn failure_of(&self, query: &str) -> Option<nvmlReturn_t> {
        let with_input = query.split([',', ')']).next()?;
        let status = self.failing.get(function_of(query));
        status.or(self.failing.get(with_input)).copied()
    }

    /// Changes an answer, unless it is absent or an error.
    pub(super) fn edit(&mut self, query: &str, change: impl FnOnce(&mut Value)) {
        if let Some(mut answer) = self.value(query).cloned() {
            change(&mut answer);
            self.put(query, answer);
        }
    }

    /// Adds to a list, unless it is there already.
    pub(super) fn append(&mut self, query: &str, item: impl Into<Value>) {
        let (mut list, item) = (self.list(query), item.into());
        list.extend((!list.contains(&item)).then_some(item));
        self.put(query, list);
    }

    /// Each query that has an answer, twice if a script has replaced it.
    pub(super) fn queries(&self) -> impl Iterator<Item = &String> {
        self.recorded.keys().chain(self.scripted.keys())
    }

    pub(super) fn merged(&self) -> Map {
        let mut all = Map::clone(&self.recorded);
        all.extend(self.scripted.clone());
        for (query, answer) in &mut all {
            if let Some(status) = self.failure_of(query) {
                *answer = failure(status);
            }
        }
        all
    }
}

pub(super) fn query(function: &str, inputs: &[Value]) -> String {
    match &Vec::from_iter(inputs.iter().map(Value::to_string))[..] {
        [] => function.into(),
        inputs => format!("{function}({})", inputs.join(", ")),
    }
}

pub(super) fn function_of(query: &str) -> &str {
    query
        .split_once('(')
        .map_or(query, |(function, _)| function)
}

pub(super) fn inputs_of(query: &str) -> Option<Vec<Value>> {
    match query.split_once('(') {
        None => Some(Vec::new()),
        Some((_, rest)) => serde_json::from_str(&format!("[{}]", rest.strip_suffix(')')?)).ok(),
    }
}

pub(super) fn failure(status: nvmlReturn_t) -> Value {
    json!({ "error": status.0 })
}

pub(super) fn status_of(answer: &Value) -> Option<nvmlReturn_t> {
    Some(nvmlReturn_enum(
        answer.get("error")?.as_u64()?.try_into().ok()?,
    ))
}

/// The query in its usual spelling, once it and `answer` are known to suit an object of `kind`.
pub(super) fn checked(
    protocol: &'static Protocol,
    kind: Option<&str>,
    (text, answer): (&str, &Value),
    find: Finder<'_>,
) -> Result<String, String> {
    let (protocol, writer) = (
        protocol.canonical(),
        Writer {
            find,
            is_strict: true,
        },
    );
    let inputs = inputs_of(text).ok_or("its inputs are not JSON values in brackets")?;
    let labelled = |form: &&super::protocol::Form| {
        form.label
            .is_none_or(|label| inputs.last().is_some_and(|last| *last == label))
    };
    let form = (protocol.forms.iter().find(labelled))
        .ok_or("its last input must be a version of its struct")?;
    let (owner, types): (_, Vec<_>) = match (protocol.stores(), protocol.special()) {
        (Some((is_gpu, count, _)), _) => (is_gpu.then_some("gpu"), vec![u32::TYPE; count]),
        (None, Some(_)) => return Err("it has no stored answer; use `fail`".into()),
        (None, None) => (protocol.subject, form.input_types().collect()),
    };
    if owner != kind {
        let [owner, kind] = [owner, kind].map(|kind| kind.unwrap_or("system"));
        return Err(format!("it is a query of a {owner}, not of a {kind}"));
    }
    if inputs.len() != types.len() {
        return Err(format!(
            "it has {} inputs, not {}",
            types.len(),
            inputs.len()
        ));
    }
    for (ty, input) in types.into_iter().zip(&inputs) {
        match ty.target() {
            Some(_) if input.is_string() => {}
            _ => drop(writer.to_bytes(ty, input)?),
        }
    }

    if answer.get("error").is_some() {
        let status = status_of(answer).filter(|status| ![NVML_SUCCESS, BLOCKED].contains(status));
        status.ok_or_else(|| expected("a status other than zero or all ones", answer))?;
    } else if let Some((_, _, ty)) = protocol.stores() {
        writer.to_bytes(ty, answer)?;
    } else {
        let mut lengths = Vec::new();
        for (place, part) in form.outputs.iter().zip(form.split(answer)?) {
            let Some(part) = part else { continue };
            lengths.extend(place.ty.target().and(part.as_array()).map(Vec::len));
            (bytes(writer, form.array, place.ty, part))
                .map_err(|problem| format!("{}: {problem}", place.name))?;
        }
        if lengths.windows(2).any(|pair| pair[0] != pair[1]) {
            return Err("its lists differ in length".into());
        }
        if form.array == Some(Convention::Unbounded) && lengths.first() > Some(&MOST_UNBOUNDED) {
            return Err(format!("its list has over {MOST_UNBOUNDED} entries"));
        }
    }
    Ok(query(protocol.name, &inputs))
}

/// One part of an answer, as C has it. For an array, `ty` is the pointer to it.
pub(super) fn bytes(
    writer: Writer<'_>,
    convention: Option<Convention>,
    ty: &Type,
    part: &Value,
) -> Result<Vec<u8>, String> {
    match ty.target() {
        Some(item) if convention == Some(Convention::Blob) => writer.to_bytes(item, part),
        Some(item) => writer.list_to_bytes(item, part),
        None => writer.to_bytes(ty, part),
    }
}
