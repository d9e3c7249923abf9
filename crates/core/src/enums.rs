/// Declares the Rust face of a C enum, open to values that a newer library may return.
///
/// A row is the variant, its enumerator (a `u32` newtype that is in scope), and its `Display`
/// text. After `pub enum NAME: u32`, the constants are plain numbers instead. With the caller's
/// `serde` feature, a value is written as its number, and read from that or from its name.
///
/// Users cannot make an `Unrecognized`, but they can change the number in one. So unsafe code must
/// go by `u32::from`, and never by the variant.
///
/// ```
/// # struct color_t(u32);
/// # const COLOR_RED: color_t = color_t(1);
/// nvkit_core::open_enum! {
///     /// A colour.
///     pub enum Color {
///         Red = COLOR_RED "red",
///     }
/// }
///
/// assert_eq!(Color::from(1), Color::Red);
/// assert_eq!(Color::Red.c_name(), Some("COLOR_RED"));
/// assert_eq!(u32::from(Color::from(7)), 7);
/// assert_eq!(Color::from(7).to_string(), "unrecognized (7)");
/// ```
#[macro_export]
macro_rules! open_enum {
    (
        $(#[$meta:meta])*
        pub enum $name:ident {
            $($(#[$variant_meta:meta])* $variant:ident = $c:ident $text:literal,)+
        }
    ) => {
        $crate::open_enum! {
            @define $(#[$meta])* $name $(; $(#[$variant_meta])* $variant $c ($c.0 as u32) $text)+
        }
    };
    (
        $(#[$meta:meta])*
        pub enum $name:ident: u32 {
            $($(#[$variant_meta:meta])* $variant:ident = $c:ident $text:literal,)+
        }
    ) => {
        $crate::open_enum! {
            @define $(#[$meta])* $name $(; $(#[$variant_meta])* $variant $c ($c) $text)+
        }
    };
    (
        @define $(#[$meta:meta])* $name:ident
        $(; $(#[$variant_meta:meta])* $variant:ident $c:ident ($number:expr) $text:literal)+
    ) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[derive($crate::num_enum::FromPrimitive, $crate::num_enum::IntoPrimitive)]
        #[num_enum(crate = $crate::num_enum)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize), serde(into = "u32"))]
        #[non_exhaustive]
        #[repr(u32)]
        pub enum $name {
            $(
                $(#[$variant_meta])*
                #[doc = concat!("`", stringify!($c), "`: ", $text, ".")]
                $variant = $number,
            )+
            /// A value that is newer than this crate. `u32::from` gives its number.
            #[num_enum(catch_all)]
            #[non_exhaustive]
            // Explicit, because the last row need not have the largest value.
            Unrecognized(u32) = 0x7fff_fffe,
        }

        impl $name {
            /// Every value that this crate has a name for.
            pub const KNOWN: &'static [Self] = &[$(Self::$variant),+];

            /// The name of this value in NVIDIA's header.
            #[inline]
            pub const fn c_name(self) -> Option<&'static str> {
                match self {
                    $(Self::$variant => Some(stringify!($c)),)+
                    Self::Unrecognized(_) => None,
                }
            }
        }

        #[cfg(feature = "serde")]
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(
                from: D,
            ) -> ::core::result::Result<Self, D::Error> {
                const NAMES: $crate::names::Names = $crate::names::Names {
                    type_name: stringify!($name),
                    choices: &[$($crate::names::Choice {
                        number: $number as u64,
                        name: stringify!($variant),
                        c_expression: stringify!($c),
                        text: Some($text),
                    }),+],
                    is_mask: false,
                };
                NAMES.read::<u32, D>(from).map(Self::from)
            }
        }

        impl ::core::fmt::Display for $name {
            #[inline]
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                match self {
                    $(Self::$variant => f.pad($text),)+
                    Self::Unrecognized(number) => f.pad(&format!("unrecognized ({number})")),
                }
            }
        }
    };
}

#[cfg(test)]
mod tests {
    struct Raw(u32);
    const HIGH: Raw = Raw(19);
    const LOW: Raw = Raw(18);
    const ALL_ONES: Raw = Raw(u32::MAX);

    open_enum! {
        #[allow(unreachable_pub)]
        pub enum Unordered {
            AllOnes = ALL_ONES "all ones",
            High = HIGH "high",
            Low = LOW "low",
        }
    }

    #[test]
    fn every_number_survives_a_round_trip() {
        for number in [0, 18, 19, 20, 0x7fff_fffe, u32::MAX] {
            let value = Unordered::from(number);
            assert_eq!(u32::from(value), number);
            assert_eq!(Unordered::KNOWN.contains(&value), value.c_name().is_some());
        }
        assert_eq!(Unordered::from(19), Unordered::High);
        assert_eq!(Unordered::from(20), Unordered::Unrecognized(20));
    }

    #[test]
    fn display_honours_width() {
        assert_eq!(format!("{:>5}", Unordered::Low), "  low");
    }
}
