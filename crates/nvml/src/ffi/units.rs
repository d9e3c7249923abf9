//! Numbers that carry their unit, to and from C.

pub use nvkit_core::units::{
    Celsius, KilobytesPerSecond, Megahertz, MegahertzOffset, Millijoules, Milliwatts, Percent, Rpm,
};

use crate::ffi::convert::{from_raw, into_raw};

macro_rules! convert {
    ($($name:ident($number:ty))+) => {
        from_raw! { $(|raw: $number| -> $name { Self(raw) })+ }
        into_raw! { $(|value: $name| -> $number { value.0 })+ }
    };
}

convert! {
    Celsius(i32) KilobytesPerSecond(u32) Megahertz(u32) MegahertzOffset(i32) Millijoules(u64)
    Milliwatts(u32) Percent(u32) Rpm(u32)
}

// The older temperature functions put a signed value in an unsigned integer.
from_raw! { |raw: u32| -> Celsius { Self(raw.cast_signed()) } }
