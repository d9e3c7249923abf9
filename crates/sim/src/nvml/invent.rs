//! Made-up answers, which have the right form and no meaning.

use std::hash::{DefaultHasher, Hash, Hasher};

use nvml::raw::sys::NVML_ERROR_NOT_SUPPORTED;
use serde_json::Value;

use super::answers::{Answers, Outcome, function_of, status_of};
use super::layout::{Reflect, Struct, Type};
use super::machine::{Machine, kind_of};
use super::protocol::Protocol;
use super::rules::Convention;

impl Machine {
    /// An object's answer to a query, which is made up first if that is asked for.
    pub(super) fn answer(&mut self, index: usize, query: &str) -> Outcome<Value> {
        let protocol = Protocol::named(function_of(query)).ok_or(NVML_ERROR_NOT_SUPPORTED)?;
        if let Some(status) = self.objects[index].answers.failure_of(query) {
            return Err(status);
        }
        if let Some(seed) = self.invents
            && !protocol.is_structural()
            && !self.objects[index].answers.scripted.contains_key(query)
        {
            let answer = invent(self, seed, protocol, query);
            self.objects[index].answers.put(query, answer);
        }
        let answer = self.objects[index].answers.get(query);
        let answer = answer.ok_or(protocol.otherwise())?;
        status_of(answer).map_or_else(|| Ok(answer.clone()), Err)
    }
}

fn invent(machine: &mut Machine, seed: u64, protocol: &Protocol, query: &str) -> Value {
    let mut state = DefaultHasher::new();
    (seed, query).hash(&mut state);
    let mut inventor = Inventor { machine, state };
    if let Some((_, _, ty)) = protocol.stores() {
        return inventor.value("", ty);
    }
    let is_asked = |label: u32| query.ends_with(&format!("{label})"));
    let forms = &protocol.forms;
    let form = (forms.iter().find(|form| form.label.is_some_and(is_asked))).unwrap_or(&forms[0]);
    let parts = form.outputs.iter().map(|place| match place.ty.target() {
        Some(item) if form.array == Some(Convention::Blob) => inventor.value(place.name, item),
        Some(item) => inventor.list(place.name, item, 3),
        None => inventor.value(place.name, place.ty),
    });
    form.join(parts.collect())
}

struct Inventor<'a> {
    machine: &'a mut Machine,
    state: DefaultHasher,
}

impl Inventor<'_> {
    fn below(&mut self, limit: u64) -> u64 {
        self.state.write_u8(0);
        self.state.finish() % limit
    }

    fn value(&mut self, name: &str, ty: &Type) -> Value {
        match ty {
            // The tag of a union, whose other types would make its number no count.
            Type::Enum(_) if ["sampleValType", "outputType"].contains(&name) => 1.into(),
            // Days old, so that the loop of samples does not come round.
            _ if name == "timeStamp" => ((1 << 36) + self.below(1 << 36)).into(),
            // nvidia-ml-py has room for 256 bytes, whatever the size.
            _ if name == "opaqueDataSize" => self.below(64).into(),
            Type::Enum([]) => 0.into(),
            Type::Enum(values) => values[self.below(values.len() as u64) as usize].into(),
            // Often zero or small, since many integers are truths, codes or counts.
            Type::Integer { size, .. } => match self.below(4) {
                0 => 0,
                1 => self.below(4),
                _ => self.below(if *size == 1 { 100 } else { 1000 }),
            }
            .into(),
            Type::Struct(Struct {
                is_union: true,
                size: 8,
                ..
            }) => self.below(100).into(),
            Type::Struct(layout) if layout.is_union => self.list(name, u8::TYPE, 8),
            Type::Float => (self.below(1000) as f64 / 8.0).into(),
            Type::Array(item, length) => self.list(name, item, (*length).min(3)),
            Type::Struct(layout) => {
                let each = layout.data().iter();
                each.map(|field| (field.c_name(), self.value(field.name, field.ty)))
                    .collect()
            }
            _ => ty.handle().map(|kind| self.object(kind)).into(),
        }
    }

    fn list(&mut self, name: &str, item: &Type, length: usize) -> Value {
        match item.size() {
            1 => String::from_iter((0..length).map(|_| char::from(b'a' + self.below(26) as u8)))
                .into(),
            _ => (0..length).map(|_| self.value(name, item)).collect(),
        }
    }

    /// The first object of a kind, which is made if there is none.
    fn object(&mut self, kind: &str) -> String {
        let mut objects = self.machine.live();
        let found = objects.find(|(_, object)| kind_of(&object.name) == Some(kind));
        let found = found.map(|(index, _)| index);
        drop(objects);
        let index =
            found.unwrap_or_else(|| self.machine.add(format!("{kind}0"), Answers::default()));
        self.machine.objects[index].name.clone()
    }
}
