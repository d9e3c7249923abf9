//! Giving a row's method the names of its C functions as doc aliases.
//!
//! An alias must be a literal, which `stringify!` is not. So a generated table pairs each name
//! with its string, and becomes the rules of a macro.

/// Declares `aliased! { [SHAPE FUNCTION..] ITEM }`. `$d` is a dollar sign, for that inner macro.
macro_rules! function_names {
    ($d:tt $($function:ident $name:literal)+) => {
        macro_rules! aliased {
            ([] $d item:item) => { $d item };
            // This repeats the function before it.
            ([cast $d same:ident $d($d rest:ident)*] $d item:item) => {
                $crate::ffi::aliases::aliased! { [$d($d rest)*] $d item }
            };
            $(([$d shape:ident $function $d($d rest:ident)*] $d item:item) => {
                $crate::ffi::aliases::aliased! { [$d($d rest)*] #[doc(alias = $name)] $d item }
            };)+
        }
        pub(crate) use aliased;
    };
}

include!("generated/function_names.rs");
