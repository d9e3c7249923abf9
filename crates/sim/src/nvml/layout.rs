//! C types as data, so that one piece of code can record and replay every function.

use std::ffi::c_void;

use nvml::raw::sys::*;

#[derive(Debug)]
pub(crate) enum Type {
    Integer {
        size: usize,
        is_signed: bool,
    },
    /// Four bytes, and the values if there are only a few.
    Enum(&'static [u32]),
    Float,
    Array(&'static Type, usize),
    Struct(Struct),
    Pointer {
        to: &'static Type,
        is_const: bool,
    },
    /// What a handle points to, by the word that its objects' names start with.
    Object(&'static str),
}

#[derive(Debug)]
pub(crate) struct Struct {
    pub(crate) size: usize,
    pub(crate) is_union: bool,
    /// What its first field must hold.
    pub(crate) version: Option<u32>,
    pub(crate) fields: &'static [Field],
}

#[derive(Debug)]
pub(crate) struct Field {
    pub(crate) name: &'static str,
    pub(crate) offset: usize,
    pub(crate) ty: &'static Type,
}

impl Type {
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Integer { size, .. } | Self::Struct(Struct { size, .. }) => *size,
            Self::Enum(_) => 4,
            Self::Float | Self::Pointer { .. } => 8,
            Self::Array(item, length) => item.size() * length,
            Self::Object(_) => 0,
        }
    }

    /// The kind of object, if this is a handle.
    pub(crate) fn handle(&self) -> Option<&'static str> {
        match self {
            Self::Pointer {
                to: Self::Object(kind),
                ..
            } => Some(kind),
            _ => None,
        }
    }

    /// What this points to, unless it is a handle or no pointer.
    pub(crate) fn target(&self) -> Option<&'static Type> {
        match self {
            Self::Pointer { to, .. } if self.handle().is_none() => Some(to),
            _ => None,
        }
    }

    pub(crate) fn version(&self) -> Option<u32> {
        match self {
            Self::Struct(layout) => layout.version,
            _ => None,
        }
    }
}

impl Struct {
    /// The fields but for `version`, which is no part of an answer.
    pub(crate) fn data(&self) -> &'static [Field] {
        &self.fields[usize::from(self.version.is_some())..]
    }
}

impl Field {
    /// The header's name, without the underscore that keeps a Rust keyword out of the way.
    pub(crate) fn c_name(&self) -> &'static str {
        self.name.trim_end_matches('_')
    }
}

pub(crate) trait Reflect {
    const TYPE: &'static Type;
}

/// A value that fits in a register. Every NVML argument is one.
pub(crate) trait Word: Copy {
    fn to_word(self) -> *mut u8;
    fn from_word(word: *mut u8) -> Self;
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl Reflect for $integer {
            const TYPE: &'static Type = &Type::Integer {
                size: size_of::<Self>(),
                is_signed: Self::MIN != 0,
            };
        }

        impl Word for $integer {
            fn to_word(self) -> *mut u8 {
                std::ptr::without_provenance_mut(self as usize)
            }
            fn from_word(word: *mut u8) -> Self {
                word.addr() as Self
            }
        }
    )*};
}
integers!(u8 i8 u16 u32 i32 u64 i64);

macro_rules! pointers {
    ($($kind:tt $is_const:literal;)*) => {$(
        impl<T: Reflect> Reflect for *$kind T {
            const TYPE: &'static Type = &Type::Pointer { to: T::TYPE, is_const: $is_const };
        }

        impl<T> Word for *$kind T {
            fn to_word(self) -> *mut u8 {
                self as *mut u8
            }
            fn from_word(word: *mut u8) -> Self {
                word.cast::<T>()
            }
        }
    )*};
}
pointers!(const true; mut false;);

macro_rules! plain {
    ($($name:ty = $ty:expr;)*) => {$(
        impl Reflect for $name {
            const TYPE: &'static Type = &$ty;
        }
    )*};
}
plain! {
    f64 = Type::Float;
    c_void = Type::Integer { size: 1, is_signed: false };
    nvmlDevice_st = Type::Object("gpu");
    nvmlUnit_st = Type::Object("unit");
    nvmlGpuInstance_st = Type::Object("gi");
    nvmlComputeInstance_st = Type::Object("ci");
    nvmlEventSet_st = Type::Object(RESOURCE);
    nvmlSystemEventSet_st = Type::Object(RESOURCE);
    nvmlGpmSample_st = Type::Object(RESOURCE);
}

/// The kind of a handle that a caller allocates and frees, and that has no answers.
pub(crate) const RESOURCE: &str = "resource";

impl<T: Reflect, const N: usize> Reflect for [T; N] {
    const TYPE: &'static Type = &Type::Array(T::TYPE, N);
}

macro_rules! enums {
    ($($name:ident { $($value:ident)* })*) => {
        use $crate::nvml::layout::{Reflect, Type, Word};
        $(
            impl Reflect for $name {
                const TYPE: &'static Type = &Type::Enum(&[$($value.0 as u32),*]);
            }

            impl Word for $name {
                fn to_word(self) -> *mut u8 {
                    self.0.to_word()
                }
                fn from_word(word: *mut u8) -> Self {
                    Self(Word::from_word(word))
                }
            }
        )*
    };
}
pub(crate) use enums;

macro_rules! structs {
    ($($keyword:tt $name:ident $(= $version:ident)? { $($field:ident: $ty:ty,)* })*) => {$(
        const _: () = {
            use $crate::nvml::layout::{Field, Reflect, Struct, Type};
            impl Reflect for $name {
                const TYPE: &'static Type = &Type::Struct(Struct {
                    size: size_of::<Self>(),
                    is_union: matches!(stringify!($keyword).as_bytes(), b"union"),
                    version: [$(Some($version),)? None][0],
                    fields: &[$(Field {
                        name: stringify!($field),
                        offset: std::mem::offset_of!(Self, $field),
                        ty: <$ty>::TYPE,
                    }),*],
                });
            }
        };
    )*};
}
pub(crate) use structs;
