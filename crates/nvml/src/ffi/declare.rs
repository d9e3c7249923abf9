//! The macros that declare our types together with their conversions.
//!
//! With serde, an enum, a mask or an id is written as its number, which means the same in every
//! release.

/// What every enum from `enums!` has.
pub(crate) trait OpenEnum: Copy + std::fmt::Debug + Into<u32> + 'static {
    const KNOWN: &'static [Self];

    fn c_name(self) -> Option<&'static str>;
}

/// Declares open enums. The type after the colon is the C enum, or `u32` for a set of macros.
macro_rules! enums {
    ($($(#[$meta:meta])* pub enum $name:ident: $raw:ident $variants:tt)+) => {$(
        enums! { @define $raw $name $variants $(#[$meta])* }
        $crate::ffi::convert::from_raw! {
            |raw: u32| -> $name { raw.into() }
            |raw: u8| -> $name { u32::from(raw).into() }
        }
        $crate::ffi::convert::into_raw! { |value: $name| -> u32 { value.into() } }
        impl $crate::ffi::declare::OpenEnum for $name {
            const KNOWN: &'static [Self] = Self::KNOWN;

            fn c_name(self) -> Option<&'static str> {
                self.c_name()
            }
        }
    )+};
    (@define u32 $name:ident $variants:tt $(#[$meta:meta])*) => {
        nvkit_core::open_enum! { $(#[$meta])* pub enum $name: u32 $variants }
    };
    (@define $raw:ident $name:ident $variants:tt $(#[$meta:meta])*) => {
        nvkit_core::open_enum! {
            $(#[$meta])*
            #[doc = concat!("\n\nIn C: `", stringify!($raw), "`.")]
            pub enum $name $variants
        }
        $crate::ffi::convert::from_raw! {
            |raw: $raw| -> $name { u32::from_ne_bytes(raw.0.to_ne_bytes()).into() }
        }
        $crate::ffi::convert::into_raw! { |value: $name| -> $raw { $raw(u32::from(value) as _) } }
    };
}
pub(crate) use enums;

/// Declares open masks.
macro_rules! flags {
    ($($(#[$meta:meta])* pub struct $name:ident: $bits:ty { $($flags:tt)+ })+) => {$(
        nvkit_core::open_flags! { $(#[$meta])* pub struct $name: $bits { $($flags)+ } }
        $crate::ffi::convert::from_raw! { |raw: $bits| -> $name { Self::from_bits_retain(raw) } }
        $crate::ffi::convert::into_raw! { |flags: $name| -> $bits { flags.bits() } }
    )+};
}
pub(crate) use flags;

/// Declares output structs. With `from NAME: RAW | RAW`, each field says where it comes from.
macro_rules! records {
    ($(
        $(#[$meta:meta])*
        pub struct $name:ident $(from $raw:tt: $($source:ty)|+)? { $($fields:tt)+ }
    )+) => {$(
        records!(@each $(#[$meta])* $name { $($fields)+ } $($raw $($source)|+)?);
    )+};
    (@each $(#[$meta:meta])* $name:ident $fields:tt $($raw:tt $($source:ty)|+)?) => {
        records!(@struct $(#[$meta])* $name $fields);
        records!(@sources $name $fields $($raw $($source)|+)?);
    };
    (@sources $name:ident $fields:tt) => {};
    (@sources $name:ident $fields:tt $raw:tt $($source:ty)|+) => {
        $(records!(@from $name $raw $source, $fields);)+
    };
    (
        @struct $(#[$meta:meta])* $name:ident
        { $($(#[$doc:meta])* $field:ident: $ty:ty $(= $value:expr)?,)+ }
    ) => {
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$doc])* pub $field: $ty,)+
        }
    };
    (
        @from $name:ident $raw:tt $source:ty,
        { $($(#[$doc:meta])* $field:ident: $ty:ty = $value:expr,)+ }
    ) => {
        $crate::ffi::convert::from_raw! {
            |$raw: $source| -> $name {
                Self { $($field: $crate::ffi::convert::FromRaw::from_raw($value),)+ }
            }
        }
    };
}
pub(crate) use records;

/// Gives an id type its constants and their names. The generated files call this.
macro_rules! ids {
    ($ty:ty; $(const $name:ident = $c:expr;)+) => {
        impl $ty {
            $(
                #[doc = concat!("`", stringify!($c), "`")]
                pub const $name: Self = Self($c);
            )+

            /// Every id that this crate has a name for.
            pub const KNOWN: &'static [Self] = &[$(Self::$name),+];
            const NAMES: &'static [&'static str] = &[$(stringify!($name)),+];

            /// The name of this id's constant.
            pub fn name(self) -> Option<&'static str> {
                Some(Self::NAMES[Self::KNOWN.iter().position(|&id| id == self)?])
            }

            /// The id whose constant has this name, in either case.
            pub fn from_name(name: &str) -> Option<Self> {
                let is_it = |known: &&str| known.eq_ignore_ascii_case(name);
                Some(Self::KNOWN[Self::NAMES.iter().position(is_it)?])
            }

            #[cfg(feature = "serde")]
            pub(crate) fn read<'de, D: serde::Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
                use nvkit_core::names::{Choice, Names};
                const CHOICES: &[Choice] = &[$(Choice {
                    number: $c as u64,
                    name: stringify!($name),
                    c_expression: stringify!($c),
                    text: None,
                }),+];
                let type_name = stringify!($ty).rsplit([':', ' ']).next().unwrap_or_default();
                Names { type_name, choices: CHOICES, is_mask: false }.read(from)
            }
        }

        impl std::fmt::Display for $ty {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self.name() {
                    Some(name) => f.pad(name),
                    None => f.pad(&format!("unrecognized ({})", self.0)),
                }
            }
        }

        impl std::fmt::Debug for $ty {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    };
}
pub(crate) use ids;
