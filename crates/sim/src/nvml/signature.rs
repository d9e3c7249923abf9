//! The name and the parameters of each C function.

use std::ffi::*;

use nvml::raw::sys::*;

use super::generated::functions::functions;
use super::layout::{Reflect, Type};

/// The signature of one function.
#[derive(Debug)]
pub(super) struct Signature {
    pub(super) name: &'static str,
    pub(super) parameters: &'static [(&'static str, &'static Type)],
}

macro_rules! signatures {
    ($([$($tag:tt)+] fn $name:ident($($arg:ident: $ty:ty),*) -> $output:ty;)*) => {
        pub(super) static SIGNATURES: &[Signature] = &[$(Signature {
            name: stringify!($name),
            parameters: &[$((stringify!($arg), <$ty>::TYPE)),*],
        }),*];
    };
}

functions!(signatures);
