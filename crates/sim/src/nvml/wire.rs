//! C values as the JSON of a capture.
//!
//! A struct is an object, in which an absent field is zero. An array leaves out its trailing
//! zeros. Bytes are a string if they are text. A handle is its object's name. A union is its bits,
//! or in a script an object with one member.

use std::ffi::CStr;

use serde_json::{Map, Value};

use super::layout::{Field, Struct, Type};

/// Turns a handle into a name.
pub(super) type Namer<'a> = &'a mut dyn FnMut(&'static str, usize) -> Value;

/// Turns a name into a handle.
pub(super) type Finder<'a> = &'a dyn Fn(&str) -> Option<usize>;

/// # Safety
///
/// `from` must point to a `ty`, in which each `const char *` is null or a string.
pub(super) unsafe fn read(ty: &Type, from: *const u8, name: Namer<'_>) -> Value {
    // SAFETY: the caller's promise, here and below. Padding is never read.
    let bytes = || unsafe { std::slice::from_raw_parts(from, ty.size()) };
    match ty {
        Type::Integer {
            is_signed: true,
            size,
        } => {
            let unused = 64 - 8 * size;
            (number(bytes()).cast_signed() << unused >> unused).into()
        }
        Type::Integer { .. } | Type::Enum(_) => number(bytes()).into(),
        Type::Float => f64::from_bits(number(bytes())).into(),
        Type::Struct(Struct {
            is_union: true,
            size: 8,
            ..
        }) => number(bytes()).into(),
        Type::Array(
            Type::Integer {
                size: 1,
                is_signed: true,
            },
            _,
        ) => text(until_nul(bytes())),
        Type::Array(Type::Integer { size: 1, .. }, _)
        | Type::Struct(Struct { is_union: true, .. }) => {
            let used = bytes().iter().rposition(|&byte| byte != 0);
            text(&bytes()[..used.map_or(0, |last| last + 1)])
        }
        Type::Array(item, length) => {
            // SAFETY: as above.
            let each = |index| unsafe { read(item, from.add(index * item.size()), name) };
            let mut items: Vec<_> = (0..*length).map(each).collect();
            while items.pop_if(|item| is_zero(item)).is_some() {}
            items.into()
        }
        Type::Struct(layout) => {
            let each = |field: &Field| {
                // SAFETY: as above.
                let value = unsafe { read(field.ty, from.add(field.offset), name) };
                (field.c_name().to_owned(), value)
            };
            Map::from_iter(layout.data().iter().map(each)).into()
        }
        Type::Pointer { to, is_const } => {
            // SAFETY: as above.
            let pointer = unsafe { from.cast::<*const u8>().read_unaligned() };
            match to {
                _ if pointer.is_null() => Value::Null,
                Type::Object(kind) => name(kind, pointer.addr()),
                Type::Integer { size: 1, .. } if *is_const => {
                    // SAFETY: as above.
                    text(unsafe { CStr::from_ptr(pointer.cast()) }.to_bytes())
                }
                _ => Value::Null,
            }
        }
        Type::Object(_) => Value::Null,
    }
}

/// Writes values into zeroed memory.
#[derive(Clone, Copy)]
pub(super) struct Writer<'a> {
    pub(super) find: Finder<'a>,
    /// Whether a field that the struct lacks is an error. An older version of a function takes
    /// what it has of a newer one's answer.
    pub(super) is_strict: bool,
}

impl Writer<'_> {
    pub(super) fn to_bytes(self, ty: &Type, value: &Value) -> Result<Vec<u8>, String> {
        let mut bytes = vec![0; ty.size()];
        self.write(ty, value, &mut bytes).map(|()| bytes)
    }

    /// The entries of a list, one after another.
    pub(super) fn list_to_bytes(self, item: &Type, list: &Value) -> Result<Vec<u8>, String> {
        if item.size() == 1 {
            return bytes_of(list);
        }
        let items = list.as_array().ok_or_else(|| expected("a list", list))?;
        // So that a short file cannot ask for a vast buffer.
        if items.len().saturating_mul(item.size()) > 64 << 20 {
            return Err("the list is too long".into());
        }
        let each = items.iter().map(|value| self.to_bytes(item, value));
        Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn write(self, ty: &Type, value: &Value, to: &mut [u8]) -> Result<(), String> {
        let mut put = |bytes: &[u8]| {
            let (have, room) = (bytes.len(), to.len());
            let start = to.get_mut(..have);
            start
                .ok_or_else(|| format!("{have} bytes do not fit into {room}"))?
                .copy_from_slice(bytes);
            Ok(())
        };
        match (ty, value) {
            (Type::Struct(layout), Value::Object(fields)) => self.write_fields(layout, fields, to),
            (
                Type::Struct(Struct {
                    is_union: true,
                    size: 8,
                    ..
                }),
                _,
            ) => put(&integer(value, 8, false)?),
            (Type::Struct(Struct { is_union: true, .. }), _) => put(&bytes_of(value)?),
            (Type::Struct(_), _) => Err(expected("an object", value)),
            (Type::Integer { size, is_signed }, _) => put(&integer(value, *size, *is_signed)?),
            (Type::Enum(_), _) => put(&integer(value, 4, false)?),
            // JSON has no NaN.
            (Type::Float, Value::Null) => put(&f64::NAN.to_le_bytes()),
            (Type::Float, _) => {
                put(&(value.as_f64().ok_or_else(|| expected("a number", value))?).to_le_bytes())
            }
            (Type::Array(item, _), _) => put(&self.list_to_bytes(item, value)?),
            (_, Value::Null) => Ok(()),
            (
                Type::Pointer {
                    to: Type::Object(_),
                    ..
                },
                Value::String(name),
            ) => {
                let handle = (self.find)(name).ok_or_else(|| format!("there is no {name:?}"))?;
                put(&handle.to_le_bytes())
            }
            _ => Err(expected("the name of an object", value)),
        }
    }

    fn write_fields(
        self,
        layout: &Struct,
        fields: &Map<String, Value>,
        to: &mut [u8],
    ) -> Result<(), String> {
        if let Some(version) = layout.version {
            to[..4].copy_from_slice(&version.to_le_bytes());
        }
        for (name, value) in fields {
            match layout.data().iter().find(|field| field.c_name() == name) {
                Some(field) => self
                    .write(field.ty, value, &mut to[field.offset..][..field.ty.size()])
                    .map_err(|problem| format!("{name}: {problem}"))?,
                None if self.is_strict => {
                    return Err(no_field(name, layout.data().iter().map(Field::c_name)));
                }
                None => {}
            }
        }
        Ok(())
    }
}

pub(super) fn no_field<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    format!(
        "there is no field {name:?}, only {}",
        Vec::from_iter(known).join(", ")
    )
}

pub(super) fn expected(what: &str, found: &Value) -> String {
    format!("expected {what}, but found {:.40}", found.to_string())
}

pub(super) fn until_nul(bytes: &[u8]) -> &[u8] {
    CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes)
}

pub(super) fn text(bytes: &[u8]) -> Value {
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains(char::is_control) => text.into(),
        _ => bytes.into(),
    }
}

fn bytes_of(value: &Value) -> Result<Vec<u8>, String> {
    let byte = |value: &Value| u8::try_from(value.as_u64()?).ok();
    let listed = || value.as_array()?.iter().map(byte).collect();
    let bytes = value.as_str().map(Vec::from).or_else(listed);
    bytes.ok_or_else(|| expected("text or bytes", value))
}

pub(super) fn number(bytes: &[u8]) -> u64 {
    const { assert!(cfg!(target_endian = "little") || !nvml::raw::sys::LAYOUTS_ARE_CHECKED) };
    bytes
        .iter()
        .rev()
        .fold(0, |high, &byte| high << 8 | u64::from(byte))
}

fn integer(value: &Value, size: usize, is_signed: bool) -> Result<Vec<u8>, String> {
    let values = 1i128 << (8 * size);
    let lowest = if is_signed { -values / 2 } else { 0 };
    let range = lowest..=lowest + values - 1;
    match value.as_number().and_then(|number| number.as_i128()) {
        Some(number) if range.contains(&number) => Ok(number.to_le_bytes()[..size].into()),
        _ => Err(expected(
            &format!("an integer from {lowest} to {}", range.end()),
            value,
        )),
    }
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(is_zero),
        Value::Object(fields) => fields.values().all(is_zero),
        _ => *value == 0 || *value == "",
    }
}
