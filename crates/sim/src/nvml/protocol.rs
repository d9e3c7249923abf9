//! A function's signature and its rules, put together: which arguments choose an answer, and where
//! the parts of the answer go.

use std::collections::HashMap;
use std::sync::LazyLock;

use nvml::raw::sys::*;
use serde_json::Value;

use super::layout::{RESOURCE, Reflect, Type};
use super::rules::{Code, Convention, RULES, Rule};
use super::signature::{SIGNATURES, Signature};
use super::wire::{expected, no_field};

pub(super) static PROTOCOLS: LazyLock<Vec<Protocol>> =
    LazyLock::new(|| SIGNATURES.iter().map(Protocol::new).collect());

static BY_NAME: LazyLock<HashMap<&str, &Protocol>> =
    LazyLock::new(|| PROTOCOLS.iter().map(|each| (each.name, each)).collect());

#[derive(Debug)]
pub(super) struct Protocol {
    pub(super) name: &'static str,
    pub(super) parameters: &'static [(&'static str, &'static Type)],
    /// The kind of object that its first argument is, or `None` if it asks the system.
    pub(super) subject: Option<&'static str>,
    pub(super) is_change: bool,
    /// One for each version of its struct, oldest first.
    pub(super) forms: Vec<Form>,
    rules: Vec<Rule>,
}

#[derive(Debug, Default)]
pub(super) struct Form {
    /// The version's own number, which is the last input of a function that has several.
    pub(super) label: Option<u32>,
    /// Each argument that starts with a version, and what that must be.
    pub(super) versions: Vec<(usize, u32)>,
    pub(super) inputs: Vec<Place>,
    /// The arrays among them are pointers.
    pub(super) outputs: Vec<Place>,
    pub(super) array: Option<Convention>,
    pub(super) count: Option<Place>,
    pub(super) since: Option<Place>,
}

/// An argument, what it points to, or a field of that.
#[derive(Debug, Clone, Copy)]
pub(super) struct Place {
    pub(super) name: &'static str,
    pub(super) ty: &'static Type,
    pub(super) argument: usize,
    /// Within what the argument points to, or `None` for the argument itself.
    pub(super) offset: Option<usize>,
    is_field: bool,
}

impl Place {
    /// # Safety
    ///
    /// `words` must be the function's arguments, with no null pointer that this is within.
    pub(super) unsafe fn address(&self, words: &mut [*mut u8]) -> *mut u8 {
        match self.offset {
            // SAFETY: the caller's promise.
            Some(offset) => unsafe { words[self.argument].add(offset) },
            None => (&raw mut words[self.argument]).cast(),
        }
    }
}

/// The first rule of a protocol that matches a pattern.
macro_rules! rule {
    ($protocol:expr, $pattern:pat => $value:expr) => {
        $protocol.rules.iter().find_map(|rule| match *rule {
            $pattern => Some($value),
            _ => None,
        })
    };
}

impl Protocol {
    pub(super) fn named(name: &str) -> Option<&'static Self> {
        BY_NAME.get(name).copied()
    }

    /// The function whose answers this one gives.
    pub(super) fn canonical(&'static self) -> &'static Self {
        let other = rule!(self, Rule::SameAs(name) => Self::named(&format!("nvml{name}")));
        other.flatten().unwrap_or(self)
    }

    pub(super) fn special(&self) -> Option<Code> {
        rule!(self, Rule::Special(code) => code)
    }

    /// For a special function: whether a GPU has its answers, their inputs, and their type.
    pub(super) fn stores(&self) -> Option<(bool, usize, &'static Type)> {
        rule!(self, Rule::Stores(is_gpu, inputs, ty) => (is_gpu, inputs, ty))
    }

    pub(super) fn otherwise(&self) -> nvmlReturn_t {
        rule!(self, Rule::Otherwise(status) => status).unwrap_or(NVML_ERROR_NOT_SUPPORTED)
    }

    pub(super) fn is_structural(&self) -> bool {
        rule!(self, Rule::Structural => ()).is_some()
    }

    /// Whether a capture may call it with no code of its own.
    pub(super) fn is_recorded(&self) -> bool {
        let is_exempt = rule!(self, Rule::Unrecorded | Rule::Special(_) | Rule::SameAs(_) => ());
        !self.is_change && is_exempt.is_none()
    }

    fn new(signature: &Signature) -> Self {
        let Signature { name, parameters } = *signature;
        let rows = RULES
            .iter()
            .filter(|(names, _)| is_among(&name[4..], names));
        let mut this = Self {
            name,
            parameters,
            subject: (parameters.first())
                .and_then(|(_, ty)| ty.handle())
                .filter(|&kind| kind != RESOURCE),
            is_change: false,
            forms: Vec::new(),
            rules: rows.flat_map(|(_, rules)| rules.iter().copied()).collect(),
        };
        let questions = [
            "Get",
            "Query",
            "DeviceIs",
            "DeviceOn",
            "DeviceValidate",
            "ErrorString",
        ];
        this.is_change = match this.special() {
            Some(_) => rule!(this, Rule::Changes => ()).is_some(),
            None => !questions.iter().any(|word| name.contains(word)),
        };
        this.forms = match rule!(this, Rule::Versions(versions) => versions) {
            Some(versions) => versions.iter().map(|&ty| this.form(Some(ty))).collect(),
            None => vec![this.form(None)],
        };
        this
    }

    fn form(&self, version: Option<&'static Type>) -> Form {
        let mut form = Form {
            label: version.and_then(Type::version).map(|word| word >> 24),
            ..Form::default()
        };
        let ignored = rule!(self, Rule::Ignores(names) => names).unwrap_or("");
        let inputs = rule!(self, Rule::Inputs(names) => names).unwrap_or("");
        let outputs = rule!(self, Rule::Outputs(names) => names).unwrap_or("");
        let (convention, count, arrays) = self.array();
        form.array = convention;

        let is_whole = |name| is_among(name, arrays) || is_among(name, ignored);
        let is_struct = |&&(name, ty): &&(&'static str, &'static Type)| {
            matches!(ty.target(), Some(Type::Struct(_))) && !is_whole(name)
        };
        // The fields of a function's only struct stand for parameters.
        let flattens = self.parameters.iter().filter(is_struct).count() == 1;
        let own = self.parameters.iter().enumerate();
        for (argument, parameter) in own.skip(self.subject.iter().count()) {
            let &(name, ty) = parameter;
            let place = |name, ty, offset, is_field| Place {
                name,
                ty,
                argument,
                offset,
                is_field,
            };
            let is_const = matches!(ty, Type::Pointer { is_const: true, .. });
            let target = ty
                .target()
                .filter(|to| !is_whole(name) && to.size() > 1 || is_struct(&parameter));
            let places =
                match target.map(|to| version.filter(|_| is_struct(&parameter)).unwrap_or(to)) {
                    None => vec![place(name, ty, None, false)],
                    Some(to) => {
                        let mut fields = match to {
                            Type::Struct(layout) if flattens => layout.data(),
                            _ => &[],
                        };
                        // GPM's versions are plain numbers.
                        if self.name == "nvmlGpmQueryDeviceSupport" {
                            form.versions.push((argument, NVML_GPM_SUPPORT_VERSION));
                            fields = &fields[1..];
                        }
                        form.versions
                            .extend(to.version().map(|word| (argument, word)));
                        match fields {
                            [] => vec![place(name, to, Some(0), false)],
                            _ => Vec::from_iter(
                                fields
                                    .iter()
                                    .map(|f| place(f.c_name(), f.ty, Some(f.offset), true)),
                            ),
                        }
                    }
                };
            for place in places {
                let is_input = match self.is_change {
                    true => !is_among(place.name, outputs),
                    false => is_const || place.offset.is_none() || is_among(place.name, inputs),
                };
                match place.name {
                    name if is_among(name, ignored) => {}
                    name if name == count => form.count = Some(place),
                    name if is_among(name, arrays) => form.outputs.push(place),
                    "lastSeenTimeStamp" if rule!(self, Rule::History => ()).is_some() => {
                        form.since = Some(place);
                    }
                    _ if is_input => form.inputs.push(place),
                    _ => form.outputs.push(place),
                }
            }
        }
        form
    }

    /// The convention, the name of the count, and the names of the arrays.
    fn array(&self) -> (Option<Convention>, &'static str, &'static str) {
        let is_text = |ty: &Type| {
            matches!(
                ty,
                Type::Pointer {
                    to: Type::Integer { size: 1, .. },
                    is_const: false
                }
            )
        };
        let text = self.parameters.windows(2).find(|pair| is_text(pair[0].1));
        rule!(self, Rule::Array(convention, count, arrays) => (Some(convention), count, arrays))
            .or(text.map(|pair| (Some(Convention::Text), pair[1].0, pair[0].0)))
            .unwrap_or((None, "", ""))
    }
}

impl Form {
    /// The types of the inputs in a query.
    pub(super) fn input_types(&self) -> impl Iterator<Item = &'static Type> {
        let label = self.label.map(|_| u32::TYPE);
        self.inputs.iter().map(|place| place.ty).chain(label)
    }

    /// One output is the answer itself, fields make an object, and parameters make a list.
    pub(super) fn join(&self, mut parts: Vec<Value>) -> Value {
        let names = self.outputs.iter().map(|place| place.name);
        match parts.len() {
            0 | 1 => parts.pop().unwrap_or_default(),
            _ if self.is_object() => names.zip(parts).collect(),
            _ => parts.into(),
        }
    }

    /// Each output's part of `answer`. A field may be absent.
    pub(super) fn split<'a>(&self, answer: &'a Value) -> Result<Vec<Option<&'a Value>>, String> {
        let names = || self.outputs.iter().map(|place| place.name);
        match (self.outputs.len(), answer) {
            (0, Value::Null) => Ok(Vec::new()),
            (0, _) => Err(expected("null", answer)),
            (1, _) => Ok(vec![Some(answer)]),
            (_, Value::Object(fields)) if self.is_object() => {
                match fields.keys().find(|key| names().all(|name| name != *key)) {
                    Some(unknown) => Err(no_field(unknown, names())),
                    None => Ok(names().map(|name| fields.get(name)).collect()),
                }
            }
            (length, Value::Array(parts)) if !self.is_object() && parts.len() == length => {
                Ok(parts.iter().map(Some).collect())
            }
            _ => {
                let kind = if self.is_object() {
                    "an object"
                } else {
                    "a list"
                };
                Err(expected(
                    &format!("{kind} of {}", Vec::from_iter(names()).join(", ")),
                    answer,
                ))
            }
        }
    }

    fn is_object(&self) -> bool {
        self.outputs.iter().all(|place| place.is_field)
    }
}

fn is_among(name: &str, names: &str) -> bool {
    names.split_whitespace().any(|each| each == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_names_a_function_and_places_that_it_has() {
        for name in RULES.iter().flat_map(|(names, _)| names.split_whitespace()) {
            let protocol = Protocol::named(&format!("nvml{name}")).expect(name);
            let (convention, count, arrays) = protocol.array();
            let form = protocol.forms.last().unwrap();
            let has = |places: &[Place], name| places.iter().any(|place| place.name == name);
            assert_eq!(
                form.count.is_some(),
                convention.is_some() && !count.is_empty(),
                "{name}"
            );
            let outputs = rule!(protocol, Rule::Outputs(names) => names).unwrap_or("");
            for output in arrays.split_whitespace().chain(outputs.split_whitespace()) {
                assert!(has(&form.outputs, output), "{name} {output}");
            }
            let inputs = rule!(protocol, Rule::Inputs(names) => names).unwrap_or("");
            assert!(
                inputs
                    .split_whitespace()
                    .all(|input| has(&form.inputs, input)),
                "{name}"
            );
        }
    }

    #[test]
    fn no_array_is_left_without_a_rule() {
        for protocol in PROTOCOLS.iter().filter(|each| each.special().is_none()) {
            for form in protocol.forms.iter().filter(|form| form.array.is_none()) {
                let is_array = |place: &Place| place.ty.target().is_some();
                assert!(!form.outputs.iter().any(is_array), "{}", protocol.name);
            }
        }
    }
}
