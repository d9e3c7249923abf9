/// Declares masks that keep the bits that a newer library may set. With serde, one is written as
/// its number, and read from that or from the names of its flags.
///
/// It expands to the caller's `bitflags`, and asks for the caller's `serde` feature.
#[macro_export]
macro_rules! open_flags {
    ($(
        $(#[$meta:meta])*
        pub struct $name:ident: $bits:ty { $($(#[doc = $doc:expr])* $flag:ident = $c:expr;)+ }
    )+) => {$(
        bitflags::bitflags! {
            $(#[$meta])*
            #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
            pub struct $name: $bits {
                $($(#[doc = $doc])* const $flag = $c;)+
                const _ = !0;
            }
        }

        #[cfg(feature = "serde")]
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                self.bits().serialize(to)
            }
        }

        #[cfg(feature = "serde")]
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                const NAMES: $crate::names::Names = $crate::names::Names {
                    type_name: stringify!($name),
                    choices: &[$($crate::names::Choice {
                        number: $name::$flag.bits() as u64,
                        name: stringify!($flag),
                        c_expression: stringify!($c),
                        text: None,
                    }),+],
                    is_mask: true,
                };
                NAMES.read(from).map(Self::from_bits_retain)
            }
        }
    )+};
}
